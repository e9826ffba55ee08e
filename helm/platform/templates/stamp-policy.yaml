{{- if .Values.stampPolicy.enabled }}
# Adds an object's identity, and none of its content, to the audit event of each write.
# The name is part of the annotation's key, which appliances look for.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: stamp.configbutler.ai
  labels:
    {{- include "platform.labels" . | nindent 4 }}
spec:
  # With no validations, and errors ignored, it cannot deny a request.
  failurePolicy: Ignore
  matchConstraints:
    resourceRules:
      - apiGroups: ["*"]
        apiVersions: ["*"]
        resources: ["*", "*/scale"]
        operations: [CREATE, UPDATE, DELETE]
        scope: Namespaced
    excludeResourceRules:
      - apiGroups: ["", events.k8s.io, coordination.k8s.io, discovery.k8s.io]
        apiVersions: ["*"]
        resources: [events, leases, endpointslices]
        operations: ["*"]
  auditAnnotations:
    # EFFECT/UID/PREVIOUS-VERSION/NAME. It is one annotation so that all
    # parts are from one attempt when the API server retries a write.
    - key: write
      valueExpression: >-
        (has(request.dryRun) && request.dryRun ? "dry-run/" : object == oldObject ? "unchanged/" : "changed/") +
        (oldObject == null
          ? string(object.metadata.uid) + "//" + string(object.metadata.name)
          : string(oldObject.metadata.uid) + "/" + string(oldObject.metadata.resourceVersion) + "/" + string(oldObject.metadata.name))
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: stamp.configbutler.ai
  labels:
    {{- include "platform.labels" . | nindent 4 }}
spec:
  policyName: stamp.configbutler.ai
  validationActions: [Audit]
{{- end }}
