# A kind cluster whose API server sends its audit events to the relay. demo.sh fills
# the folder below, whose path is from the top of the checkout.
apiVersion: kind.x-k8s.io/v1alpha4
kind: Cluster
networking:
  # It holds the relay's address, which demo.sh fixes.
  serviceSubnet: 10.96.0.0/16
nodes:
  - role: control-plane
    extraMounts:
      - hostPath: .cache/kind/audit
        containerPath: /etc/kubernetes/audit
        readOnly: true
# kind applies only the patch whose apiVersion it uses for the node's Kubernetes.
kubeadmConfigPatches:
  - |
    apiVersion: kubeadm.k8s.io/v1beta3
    kind: ClusterConfiguration
    apiServer:
      extraArgs:
        audit-policy-file: /etc/kubernetes/audit/policy.yaml
        audit-webhook-config-file: /etc/kubernetes/audit/webhook.kubeconfig
        audit-webhook-batch-max-wait: 1s
      extraVolumes:
        - {name: audit, hostPath: /etc/kubernetes/audit, mountPath: /etc/kubernetes/audit, readOnly: true, pathType: Directory}
  - |
    apiVersion: kubeadm.k8s.io/v1beta4
    kind: ClusterConfiguration
    apiServer:
      extraArgs:
        - {name: audit-policy-file, value: /etc/kubernetes/audit/policy.yaml}
        - {name: audit-webhook-config-file, value: /etc/kubernetes/audit/webhook.kubeconfig}
        - {name: audit-webhook-batch-max-wait, value: 1s}
      extraVolumes:
        - {name: audit, hostPath: /etc/kubernetes/audit, mountPath: /etc/kubernetes/audit, readOnly: true, pathType: Directory}
