{{/* A cluster has room for one queuewake, so names are fixed, and Helm refuses a second release. */}}

{{- define "queuewake.selector" -}}
app.kubernetes.io/name: queuewake
{{- end }}

{{/* Takes (list $ MORE-LABELS). The chart's own win. */}}
{{- define "queuewake.labelsWith" -}}
{{- $root := first . }}
{{- $own := include "queuewake.selector" $root | fromYaml }}
{{- $_ := set $own "app.kubernetes.io/instance" $root.Release.Name }}
{{- $_ := set $own "app.kubernetes.io/version" ($root.Chart.AppVersion | replace "+" "_") }}
{{- merge $own (last . | default dict) $root.Values.commonLabels | toYaml }}
{{- end }}

{{/* Takes (list $ NAME NAMESPACE), with "" for the whole cluster, and optionally a dict of labels and annotations. */}}
{{- define "queuewake.metadata" -}}
{{- $root := first . }}
{{- $more := index (append . dict) 3 -}}
metadata:
  name: {{ index . 1 | quote }}
  {{- with index . 2 }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "queuewake.labelsWith" (list $root $more.labels) | nindent 4 }}
  {{- with merge dict ($more.annotations | default dict) $root.Values.commonAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}

{{- define "queuewake.account" -}}
{{ .Values.serviceAccount.name | default "queuewake" }}
{{- end }}

{{/* The first part of a repository is a registry if it is localhost, or has a dot or a port. */}}
{{- define "queuewake.image" -}}
{{- with .Values.image }}
{{- $path := regexReplaceAll "^(localhost|[^/]*[.:][^/]*)/" .repository "" }}
{{- if .registry }}{{ .registry }}/{{ $path }}{{ else }}{{ .repository }}{{ end }}
{{- if .digest }}@{{ .digest }}{{ else }}:{{ .tag | default $.Chart.AppVersion }}{{ end }}
{{- end }}
{{- end }}

{{/* The pods' class, if any. Naming one that an upgrade deletes would leave the pods running, but irreplaceable. */}}
{{- define "queuewake.priorityClass" -}}
{{- with .Values.priorityClass }}
{{- .name | default (ternary "queuewake" "" .create) }}
{{- end }}
{{- end }}

{{/* The value of --register-apis. */}}
{{- define "queuewake.apis" -}}
{{ list (ternary "external" "" .Values.apis.external) (ternary "custom" "" .Values.apis.custom) | compact | join "," }}
{{- end }}

{{/* The Secret that holds the serving certificate, if there is one. */}}
{{- define "queuewake.tlsSecret" -}}
{{- with .Values.certificates }}
{{- if ne .source "SelfMade" }}{{ .secretName | default "queuewake-tls" }}{{ end }}
{{- end }}
{{- end }}
