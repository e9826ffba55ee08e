{{- if eq (include "appliance.mode" .) "file" }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "appliance.metadata" (list . "gitops-reverser") | nindent 2 }}
data:
  config.yaml: |
    {{- include "appliance.config" . | trim | nindent 4 }}
{{- else if .Values.git.url }}
{{- include "appliance.config" . }}
{{- end }}
