{{- with .Values.serviceMonitor }}
{{- if .enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "queuewake.metadata" (list $ "queuewake" (.namespace | default $.Release.Namespace) .) }}
spec:
  namespaceSelector:
    matchNames: [{{ $.Release.Namespace | quote }}]
  selector:
    matchLabels: {{- include "queuewake.selector" $ | nindent 6 }}
  endpoints:
    - port: metrics
      path: /metrics
      # Otherwise every signal's namespace label would become queuewake's own.
      honorLabels: true
      {{- with pick . "interval" "relabelings" "metricRelabelings" }}
      {{- range $field, $value := . }}
      {{- if $value }}
      {{- dict $field $value | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      {{- end }}
{{- end }}
{{- end }}
