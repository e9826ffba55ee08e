{{/* Selectors and claim templates cannot change, so these labels hold no version. */}}
{{- define "appliance.selector" -}}
app.kubernetes.io/name: gitops-reverser
app.kubernetes.io/component: appliance
{{- end }}

{{- define "appliance.labels" -}}
{{ include "appliance.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end }}

{{/* The inside of metadata. Takes (list $ name). */}}
{{- define "appliance.metadata" -}}
{{- $root := index . 0 -}}
name: {{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "appliance.labels" $root | nindent 2 }}
{{- end }}

{{/* "resources" or "file". */}}
{{- define "appliance.mode" -}}
{{- if ne .Values.configMode "auto" -}}
{{ .Values.configMode }}
{{- else if .Capabilities.APIVersions.Has "configbutler.ai/v1alpha3" -}}
resources
{{- else -}}
file
{{- end -}}
{{- end }}

{{/* The Secrets into which the appliance generates a key, or nothing. */}}
{{- define "appliance.generatedSigningSecret" -}}
{{- if and .Values.signing.enabled (not .Values.signing.secretName) }}gitops-reverser-signing{{ end -}}
{{- end }}

{{- define "appliance.generatedAgeSecret" -}}
{{- with .Values.encryption }}{{ if and .enabled (not .secretName) (not .recipients) }}gitops-reverser-age{{ end }}{{ end -}}
{{- end }}

{{- define "appliance.grace" -}}
{{ .Values.audit.grace | default (get (dict "webhook" "3s" "gke" "2m" "eks" "15m" "aks" "15m") .Values.audit.source) }}
{{- end }}

{{/*
The watched types as a JSON array of plural.group. A Role needs each type's group and
a chart cannot ask the server for it, so those of built-in types are listed here.
*/}}
{{- define "appliance.types" -}}
{{- $core := list "*" "configmaps" "secrets" "services" "serviceaccounts" "persistentvolumeclaims" "pods" "podtemplates" "replicationcontrollers" "limitranges" "resourcequotas" -}}
{{- $groups := dict
  "deployments" "apps" "statefulsets" "apps" "daemonsets" "apps" "replicasets" "apps"
  "cronjobs" "batch" "jobs" "batch"
  "ingresses" "networking.k8s.io" "networkpolicies" "networking.k8s.io"
  "horizontalpodautoscalers" "autoscaling" "poddisruptionbudgets" "policy"
  "roles" "rbac.authorization.k8s.io" "rolebindings" "rbac.authorization.k8s.io" -}}
{{- $types := list -}}
{{- range .Values.watch -}}
  {{- if hasKey $groups . -}}
    {{- $types = append $types (printf "%s.%s" . (get $groups .)) -}}
  {{- else if or (has . $core) (and (regexMatch "^[a-z][-a-z0-9]*([.][a-z0-9][-a-z0-9]*)+$" .) (not (regexMatch "^[^.]+[.]v[0-9]+((alpha|beta)[0-9]+)?([.]|$)" .))) -}}
    {{- $types = append $types . -}}
  {{- else -}}
    {{- fail (printf "watch: write %q as its plural and API group, such as deployments.apps; kubectl api-resources --namespaced -o name lists them" .) -}}
  {{- end -}}
{{- end -}}
{{- if .Values.encryption.enabled -}}
  {{- $types = append $types "secrets" -}}
{{- else if has "secrets" $types -}}
  {{- fail "watch: Secrets are mirrored only encrypted; set encryption.enabled=true" -}}
{{- end -}}
{{- toJson (uniq $types) -}}
{{- end }}
