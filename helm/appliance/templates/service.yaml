apiVersion: v1
kind: Service
metadata:
  {{- include "appliance.metadata" (list . "gitops-reverser") | nindent 2 }}
spec:
  # Audit events can be stored while the first sync is still running.
  publishNotReadyAddresses: true
  selector:
    {{- include "appliance.selector" . | nindent 4 }}
  ports:
    - name: metrics
      port: 8080
      targetPort: metrics
    {{- if .Values.audit.enabled }}
    - name: audit
      port: 8443
      targetPort: audit
      appProtocol: https
    {{- end }}
