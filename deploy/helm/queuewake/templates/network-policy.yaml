{{- with .Values.networkPolicy }}
{{- if .enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
{{ include "queuewake.metadata" (list $ "queuewake" $.Release.Namespace) }}
spec:
  podSelector:
    matchLabels: {{- include "queuewake.selector" $ | nindent 6 }}
  policyTypes: [Ingress, Egress]
  ingress:
    - ports: [{port: {{ $.Values.ports.https }}, protocol: TCP}]
      {{- with .httpsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
    - ports: [{port: {{ $.Values.ports.metrics }}, protocol: TCP}]
      {{- with .metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
  # An empty rule allows all, also in a namespace that denies by default.
  egress: {{- .egress | default (list dict) | toYaml | nindent 4 }}
{{- end }}
{{- end }}
