{{- /*
The appliance may not create Secrets, so it is given empty ones to generate its keys
into. They name no data, which leaves the keys alone on upgrade and rollback. One
that another release left behind is used as it is.
*/}}
{{- range compact (list (include "appliance.generatedSigningSecret" .) (include "appliance.generatedAgeSecret" .)) }}
{{- $existing := lookup "v1" "Secret" $.Release.Namespace . }}
{{- if or (not $existing) (eq (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $existing) $.Release.Name) }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "appliance.metadata" (list $ .) | nindent 2 }}
  annotations:
    helm.sh/resource-policy: keep
type: Opaque
{{- end }}
{{- end }}
