{{- if .Values.monitoring.dashboard.enabled }}
{{- $namespace := .Release.Namespace }}
{{- $source := dict "type" "prometheus" "uid" "${datasource}" }}
{{- $panels := list }}
{{- range $i, $panel := .Files.Get "panels.yaml" | fromYamlArray }}
  {{- $queries := list }}
  {{- range $j, $query := $panel.queries }}
    {{- $expr := replace "NAMESPACE" $namespace $query.expr }}
    {{- $queries = append $queries (dict "refId" (substr $j (add1 $j | int) "ABCDEF") "datasource" $source "expr" $expr "legendFormat" $query.legend) }}
  {{- end }}
  {{- $panels = append $panels (dict
    "id" (add1 $i) "type" "timeseries" "title" $panel.title "datasource" $source "targets" $queries
    "gridPos" (dict "x" (mul 8 (mod $i 3)) "y" (mul 8 (div $i 3)) "w" 8 "h" 8)
    "fieldConfig" (dict "defaults" (dict "unit" ($panel.unit | default "short") "min" 0) "overrides" list)) }}
{{- end }}
{{- /* One Grafana may load every team's dashboard, so each has its own uid and file name. */}}
{{- $dashboard := dict
  "uid" (printf "gitops-reverser-%s" (sha256sum $namespace | trunc 16)) "title" (printf "GitOps Reverser: %s" $namespace)
  "tags" (list "gitops-reverser") "schemaVersion" 39 "refresh" "1m" "time" (dict "from" "now-6h" "to" "now") "panels" $panels
  "templating" (dict "list" (list (dict "name" "datasource" "label" "Data source" "type" "datasource" "query" "prometheus"))) }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "appliance.metadata" (list . "gitops-reverser-dashboard") | nindent 2 }}
    {{- with .Values.monitoring.dashboard.labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
data:
  gitops-reverser-{{ $namespace }}.json: |
    {{- toPrettyJson $dashboard | nindent 4 }}
{{- end }}
