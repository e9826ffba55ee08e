# No document here spells out a default, so each is its own minimal form.
apiVersion: v1
kind: ServiceAccount
metadata: {name: robot}
automountServiceAccountToken: false
imagePullSecrets: [{name: registry}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: plain}
spec:
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: c, image: "app:1"}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: stopped}
spec:
  replicas: 0
  strategy: {type: Recreate}
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: c, image: "app:1"}]}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: rich, labels: {app.kubernetes.io/managed-by: Helm}}
spec:
  replicas: 3
  strategy: {rollingUpdate: {maxUnavailable: 0}}
  selector: {matchLabels: {app: a}}
  template:
    metadata:
      labels: {app: a}
      annotations: {kubectl.kubernetes.io/restartedAt: "2026-01-02T03:04:05Z", empty: ""}
    spec:
      serviceAccountName: robot
      enableServiceLinks: true
      terminationGracePeriodSeconds: 0
      initContainers:
        - {name: untagged, image: "registry.example:5000/app"}
        - {name: latest, image: "app:latest", imagePullPolicy: IfNotPresent}
        - {name: pinned, image: "app@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
        - {name: latest-pinned, image: "app:latest@sha256:0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef"}
        - {name: unparsable, image: PLACEHOLDER}
      containers:
        - name: web
          image: app:1
          imagePullPolicy: Always
          securityContext: {allowPrivilegeEscalation: false, runAsUser: 0}
          ports: [{containerPort: 80}, {containerPort: 53, protocol: UDP}]
          env:
            - {name: POD, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: CPU, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
            - {name: EMPTY}
          resources: {limits: {cpu: 500m}, requests: {cpu: 500m}}
          livenessProbe: {httpGet: {port: 80}}
          readinessProbe: {grpc: {port: 81}, periodSeconds: 5}
          startupProbe: {tcpSocket: {port: 80}, failureThreshold: 30}
          lifecycle: {preStop: {httpGet: {port: 80, path: /quit}}}
      volumes:
        - {name: scratch, emptyDir: {}}
        - {name: config, configMap: {name: settings}}
        - {name: secret, secret: {secretName: s, defaultMode: 256}}
        - {name: host, hostPath: {path: /data}}
        - {name: info, downwardAPI: {items: [{path: name, fieldRef: {fieldPath: metadata.name}}]}}
        - {name: token, projected: {sources: [{serviceAccountToken: {path: token}}]}}
        - {name: disk, iscsi: {targetPortal: "10.0.0.1:3260", iqn: "iqn.2001-04.com.example:disk", lun: 0}}
        - name: temporary
          ephemeral: {volumeClaimTemplate: {spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db}
spec:
  serviceName: db
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: c, image: "app:1"}]}
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
    - metadata: {name: raw}
      spec: {accessModes: [ReadWriteOnce], volumeMode: Block, resources: {requests: {storage: 1Gi}}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: typed-strategy}
spec:
  updateStrategy: {type: RollingUpdate}
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Delete}
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: c, image: "app:1"}]}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: partitioned}
spec:
  updateStrategy: {rollingUpdate: {partition: 2}}
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: c, image: "app:1"}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: agent}
spec:
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: c, image: "app:1"}]}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: on-delete}
spec:
  updateStrategy: {type: OnDelete}
  selector: {matchLabels: {app: a}}
  template:
    metadata: {labels: {app: a}}
    spec: {containers: [{name: c, image: "app:1"}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: once}
spec:
  template:
    spec: {restartPolicy: Never, containers: [{name: c, image: "app:1"}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: labelled}
spec:
  completions: 3
  template:
    metadata: {labels: {app: a}}
    spec: {restartPolicy: Never, containers: [{name: c, image: "app:1"}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: queue, labels: {tier: batch}}
spec:
  parallelism: 1
  backoffLimit: 0
  template:
    spec: {restartPolicy: Never, containers: [{name: c, image: "app:1"}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: wide}
spec:
  parallelism: 2
  completions: 1
  template:
    spec: {restartPolicy: Never, containers: [{name: c, image: "app:1"}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: indexed}
spec:
  completions: 2
  completionMode: Indexed
  backoffLimitPerIndex: 1
  podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}
  template:
    spec: {restartPolicy: Never, containers: [{name: c, image: "app:1"}]}
---
apiVersion: batch/v1
kind: Job
metadata: {name: manual}
spec:
  manualSelector: true
  selector: {matchLabels: {job-name: manual}}
  template:
    metadata: {labels: {job-name: manual}}
    spec: {restartPolicy: Never, containers: [{name: c, image: "app:1"}]}
---
apiVersion: batch/v1
kind: CronJob
metadata: {name: nightly}
spec:
  schedule: "0 3 * * *"
  jobTemplate:
    spec:
      backoffLimit: 6
      template:
        spec: {restartPolicy: Never, containers: [{name: c, image: "app:1"}]}
---
apiVersion: v1
kind: Pod
metadata: {name: plain}
spec: {containers: [{name: c, image: app}]}
---
apiVersion: v1
kind: Pod
metadata: {name: placed}
spec:
  nodeName: node-1
  hostNetwork: true
  serviceAccountName: robot
  tolerations: [{key: gpu, operator: Exists}]
  volumes: [{name: scratch, emptyDir: {}}]
  containers:
    - name: c
      image: app:1
      ports: [{containerPort: 80}]
      resources: {limits: {cpu: "1", memory: 1Gi}, requests: {cpu: 100m}}
---
apiVersion: v1
kind: Service
metadata: {name: cluster-ip}
spec: {selector: {app: a}, ports: [{name: a, port: 80}, {name: b, port: 81, targetPort: http}]}
---
apiVersion: v1
kind: Service
metadata: {name: chosen-ip}
spec: {clusterIP: 10.96.0.77, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: headless}
spec: {clusterIP: None, selector: {app: a}}
---
apiVersion: v1
kind: Service
metadata: {name: headless-manual}
spec: {clusterIP: None}
---
apiVersion: v1
kind: Service
metadata: {name: single-stack}
spec: {clusterIP: None, ipFamilyPolicy: SingleStack}
---
apiVersion: v1
kind: Service
metadata: {name: dual-stack}
spec: {ipFamilyPolicy: PreferDualStack, ipFamilies: [IPv4], ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: node-port}
spec: {type: NodePort, ports: [{name: chosen, port: 80, nodePort: 30011}, {name: allocated, port: 80, protocol: UDP}]}
---
apiVersion: v1
kind: Service
metadata: {name: balancer}
spec: {type: LoadBalancer, sessionAffinity: ClientIP, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: local}
spec: {type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: chosen-check}
spec: {type: LoadBalancer, externalTrafficPolicy: Local, healthCheckNodePort: 30012, ports: [{port: 80}]}
---
apiVersion: v1
kind: Service
metadata: {name: external}
spec: {type: ExternalName, externalName: db.example.com}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: plain}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: chosen}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  volumeMode: Block
  volumeName: disk-7
  storageClassName: ""
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {name: clone}
spec:
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
  storageClassName: standard
  dataSource: {kind: PersistentVolumeClaim, name: plain}
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: web}
spec:
  rules:
    - host: shop.example.com
      http: {paths: [{path: /, pathType: Prefix, backend: {service: {name: web, port: {number: 80}}}}]}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: plain}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: plain}
  maxReplicas: 5
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: calm}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: plain}
  maxReplicas: 5
  minReplicas: 2
  behavior: {scaleDown: {stabilizationWindowSeconds: 0}}
  metrics: [{type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 50}}}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: all}
spec: {maxUnavailable: 0, selector: {}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-in}
spec: {podSelector: {}}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: deny-all}
spec: {podSelector: {}, policyTypes: [Ingress, Egress]}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: open}
spec:
  podSelector: {matchLabels: {app: a}}
  ingress: [{}]
  egress: [{to: [{namespaceSelector: {}}], ports: [{port: 443}]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: reader}
rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: nothing}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: readers}
roleRef: {kind: Role, name: reader}
subjects: [{kind: User, name: alice}, {kind: Group, name: staff}, {kind: ServiceAccount, name: robot}]
---
apiVersion: v1
kind: ConfigMap
metadata: {name: settings}
data: {empty: "", status: "0", replicas: "1"}
binaryData: {blob: AAE=}
immutable: false
---
apiVersion: v1
kind: Secret
metadata: {name: opaque}
data: {key: dmFsdWU=}
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: bare}
spec: {}
---
apiVersion: example.com/v1
kind: Widget
metadata: {name: nested}
spec:
  enabled: false
  tls: {}
  retry: {backoff: {}}
  routes: [{path: /a}, {path: /a, method: PUT, weight: 0}]
  pools: {small: {}, large: {min: 4}}
  values: {size: 1, empty: {}}
---
apiVersion: v1
kind: ResourceQuota
metadata: {name: quota}
spec: {hard: {count/leases.coordination.k8s.io: "5"}}
---
apiVersion: v1
kind: LimitRange
metadata: {name: limits}
spec:
  limits:
    - {type: Container, max: {cpu: "2", memory: 2Gi}, default: {cpu: "1"}, min: {cpu: 10m, ephemeral-storage: 1Mi}}
    - {type: PersistentVolumeClaim, max: {storage: 10Gi}}
