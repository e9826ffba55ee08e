{{- $file := eq (include "appliance.mode" .) "file" }}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "appliance.metadata" (list . "gitops-reverser") | nindent 2 }}
spec:
  replicas: 1
  serviceName: gitops-reverser
  # The default would wait for a broken pod to be ready before replacing it.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "appliance.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{ merge (include "appliance.labels" . | fromYaml) .Values.podLabels | toJson }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: gitops-reverser
      # A Service called reverser would otherwise set variables that are read as flags.
      enableServiceLinks: false
      # The appliance spends up to half a minute on pushing what it has.
      terminationGracePeriodSeconds: 40
      securityContext: {{ toJson .Values.podSecurityContext }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: appliance
          image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | toJson }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - run
            - --namespace={{ .Release.Namespace }}
            - --data-dir=/var/lib/gitops-reverser
            - --metrics-listen=:8080
            - --status-listen=127.0.0.1:8081
            {{- if $file }}
            - --config=/etc/gitops-reverser/config/config.yaml
            {{- end }}
            {{- if .Values.audit.enabled }}
            - --author-attribution
            - --author-attribution-grace={{ include "appliance.grace" . }}
            - --command-author-capture
            - --listen=:8443
            - --token-file=/etc/gitops-reverser/audit/token
            - --tls-cert=/etc/gitops-reverser/audit/tls.crt
            - --tls-key=/etc/gitops-reverser/audit/tls.key
            {{- with compact (list .Values.audit.tokenSecretName .Values.audit.tlsSecretName) }}
            - --own-secrets={{ join "," (uniq .) }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ toJson . }}
            {{- end }}
          {{- with .Values.extraEnv }}
          env: {{ toJson . }}
          {{- end }}
          ports:
            - name: metrics
              containerPort: 8080
            {{- if .Values.audit.enabled }}
            - name: audit
              containerPort: 8443
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: metrics}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - {name: data, mountPath: /var/lib/gitops-reverser}
            - {name: tmp, mountPath: /tmp}
            {{- if $file }}
            - {name: config, mountPath: /etc/gitops-reverser/config, readOnly: true}
            {{- end }}
            {{- if .Values.audit.enabled }}
            - {name: audit, mountPath: /etc/gitops-reverser/audit, readOnly: true}
            {{- end }}
      volumes:
        - name: tmp
          emptyDir: {}
        {{- if $file }}
        - name: config
          configMap:
            name: gitops-reverser
        {{- end }}
        {{- if .Values.audit.enabled }}
        - name: audit
          projected:
            sources:
              - secret:
                  name: {{ .Values.audit.tokenSecretName | default "gitops-reverser-audit" | quote }}
                  items:
                    - {key: token, path: token}
              - secret:
                  name: {{ .Values.audit.tlsSecretName | default "gitops-reverser-audit" | quote }}
                  items:
                    - {key: tls.crt, path: tls.crt}
                    - {key: tls.key, path: tls.key}
        {{- end }}
  volumeClaimTemplates:
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        volumeMode: Filesystem
        {{- with .Values.storage.className }}
        storageClassName: {{ toJson . }}
        {{- end }}
        resources:
          requests:
            storage: {{ .Values.storage.size | quote }}
