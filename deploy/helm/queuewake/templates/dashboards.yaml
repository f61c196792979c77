{{- if .Values.dashboards.enabled }}
{{- $namespace := .Values.dashboards.namespace | default .Release.Namespace }}
{{- range $path, $_ := .Files.Glob "files/dashboards/*.json" }}
{{- $name := print "queuewake-dashboard-" (base $path | trimSuffix ".json") }}
---
apiVersion: v1
kind: ConfigMap
{{ include "queuewake.metadata" (list $ $name $namespace $.Values.dashboards) }}
data:
  # The sidecar puts every chart's files in one folder, hence the prefix.
  queuewake-{{ base $path }}: | {{- $.Files.Get $path | trim | nindent 4 }}
{{- end }}
{{- end }}
