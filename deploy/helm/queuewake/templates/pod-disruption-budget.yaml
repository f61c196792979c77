{{- if .Values.podDisruptionBudget.enabled -}}
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "queuewake.metadata" (list . "queuewake" .Release.Namespace) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "queuewake.selector" . | nindent 6 }}
{{- end }}
