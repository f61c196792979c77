{{/* Another name than queuewake's, so that its Service does not pick the hook's pod. */}}
{{- define "queuewake.wakeLabels" -}}
{{- $own := dict "app.kubernetes.io/name" "queuewake-wake" "app.kubernetes.io/instance" .Release.Name }}
{{- merge $own .Values.commonLabels | toYaml }}
{{- end }}

{{/* Of an object that exists only during an uninstall. Takes (list $ NAME NAMESPACE WEIGHT). */}}
{{- define "queuewake.wakeMetadata" -}}
{{- $root := first . }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" "helm.sh/hook-weight" (last .) -}}
metadata:
  name: {{ index . 1 }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "queuewake.wakeLabels" $root | nindent 4 }}
  annotations: {{- merge $hook $root.Values.commonAnnotations | toYaml | nindent 4 }}
{{- end }}
