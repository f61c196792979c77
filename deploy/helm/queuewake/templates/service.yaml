apiVersion: v1
kind: Service
{{ include "queuewake.metadata" (list . "queuewake" .Release.Namespace .Values.service) }}
spec:
  selector: {{- include "queuewake.selector" . | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https, protocol: TCP}
    - {name: metrics, port: 8080, targetPort: metrics, protocol: TCP}
