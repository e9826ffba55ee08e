{{- define "platform.labels" -}}
app.kubernetes.io/name: gitops-reverser
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{- define "platform.relaySelector" -}}
app.kubernetes.io/name: gitops-reverser
app.kubernetes.io/component: relay
{{- end }}

{{/* The inside of the metadata of one of the relay's objects. Takes (list $ name). */}}
{{- define "platform.relayMetadata" -}}
{{- $root := index . 0 -}}
name: {{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "platform.labels" $root | nindent 2 }}
  app.kubernetes.io/component: relay
{{- end }}

{{/* The namespaces that have a route, as a JSON array. */}}
{{- define "platform.namespaces" -}}
{{- $namespaces := list -}}
{{- range .Values.relay.routes -}}
  {{- if has .namespace $namespaces -}}
    {{- fail (printf "relay.routes names %s twice; a namespace has one appliance, so remove one" .namespace) -}}
  {{- end -}}
  {{- $namespaces = append $namespaces .namespace -}}
{{- end -}}
{{- toJson $namespaces -}}
{{- end }}

{{- define "platform.relayHost" -}}
gitops-reverser-relay.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "platform.relayAddress" -}}
{{- $ip := .Values.relay.service.clusterIP -}}
{{- if contains ":" $ip }}{{ $ip = printf "[%s]" $ip }}{{ end -}}
{{- .Values.relay.address | default (printf "%s:8443" ($ip | default (include "platform.relayHost" .))) -}}
{{- end }}
