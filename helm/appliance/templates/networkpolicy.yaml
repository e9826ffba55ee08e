{{- if .Values.networkPolicy.enabled }}
{{- /* A rule without peers would admit everybody, so it is left out. */}}
{{- $rules := list }}
{{- with .Values.networkPolicy.metricsFrom }}
  {{- $rules = append $rules (dict "from" . "ports" (list (dict "port" 8080))) }}
{{- end }}
{{- with and .Values.audit.enabled .Values.networkPolicy.auditFrom }}
  {{- $rules = append $rules (dict "from" . "ports" (list (dict "port" 8443))) }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "appliance.metadata" (list . "gitops-reverser") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "appliance.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    {{- toYaml $rules | nindent 4 }}
{{- end }}
