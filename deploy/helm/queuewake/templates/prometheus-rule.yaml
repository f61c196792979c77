{{- with .Values.prometheusRule }}
{{- if .enabled }}
{{- $page := .runbookUrl }}
{{- $spec := $.Files.Get "files/alerts.yaml" | required "the chart lacks files/alerts.yaml" | fromYaml }}
{{- range $spec.groups }}
{{- range .rules }}
{{- $_ := set .annotations "runbook_url" (print $page "#" (lower .alert)) }}
{{- end }}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "queuewake.metadata" (list $ "queuewake" (.namespace | default $.Release.Namespace) .) }}
spec: {{- toYaml $spec | nindent 2 }}
{{- end }}
{{- end }}
