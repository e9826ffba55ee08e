{{- /*
The appliance may not create Secrets, so it is given empty ones to generate its keys
into. Once one exists it is left out of the release, and its annotation keeps Helm from
deleting it: so not even a forced upgrade can empty it, and no key is in Helm's history.
*/}}
{{- range compact (list (include "appliance.generatedSigningSecret" .) (include "appliance.generatedAgeSecret" .)) }}
{{- if not (lookup "v1" "Secret" $.Release.Namespace .) }}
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
