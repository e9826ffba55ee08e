{{- if .Values.audit.enabled }}
{{- $namespace := .Release.Namespace }}
{{- /* What an earlier revision made is used again, since the platform holds a copy. */}}
{{- $old := (lookup "v1" "Secret" $namespace "gitops-reverser-audit").data | default dict }}
{{- $own := dict }}
{{- $route := dict }}

{{- with .Values.audit.tokenSecretName }}
  {{- $route = merge $route (pick ((lookup "v1" "Secret" $namespace .).data | default dict) "token") }}
{{- else }}
  {{- $_ := set $own "token" ($old.token | default (randAlphaNum 48 | b64enc)) }}
{{- end }}

{{- if .Values.audit.tlsSecretName }}
  {{- $route = merge $route (pick ((lookup "v1" "Secret" $namespace .Values.audit.tlsSecretName).data | default dict) "ca.crt") }}
{{- else if get $old "tls.key" }}
  {{- $own = merge $own (pick $old "ca.crt" "tls.crt" "tls.key") }}
{{- else }}
  {{- $host := printf "gitops-reverser.%s.svc" $namespace }}
  {{- $ca := genCA "gitops-reverser" 3650 }}
  {{- /* Loopback is for kubectl port-forward. */}}
  {{- $cert := genSignedCert "appliance" (list "127.0.0.1") (list $host (printf "%s.cluster.local" $host) "localhost") 3650 $ca }}
  {{- $own = merge $own (dict "ca.crt" (b64enc $ca.Cert) "tls.crt" (b64enc $cert.Cert) "tls.key" (b64enc $cert.Key)) }}
{{- end }}

{{- with $own }}
apiVersion: v1
kind: Secret
metadata:
  {{- include "appliance.metadata" (list $ "gitops-reverser-audit") | nindent 2 }}
type: Opaque
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
---
# All that the platform's relay needs of this team. It holds no private key.
apiVersion: v1
kind: Secret
metadata:
  {{- include "appliance.metadata" (list . "gitops-reverser-route") | nindent 2 }}
type: Opaque
data:
  {{- toYaml (merge $route (pick $own "token" "ca.crt")) | nindent 2 }}
{{- end }}
