{{- if .Values.wakeBeforeUninstall -}}
# These exist only during an uninstall. Without queuewake, a sleeper would stay at zero for good.
apiVersion: v1
kind: ServiceAccount
{{ include "queuewake.wakeMetadata" (list . "queuewake-wake" .Release.Namespace "0") }}
automountServiceAccountToken: false
{{- range $index, $namespace := .Values.watchNamespaces | default (list "") }}
{{- /* By number, since a namespace's name alone may take all of a Job's 63 characters. */}}
{{- $name := ternary "queuewake-wake" (print "queuewake-wake-" $index) (empty $namespace) }}
---
apiVersion: batch/v1
kind: Job
{{ include "queuewake.wakeMetadata" (list $ $name $.Release.Namespace "1") }}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {{- include "queuewake.wakeLabels" $ | nindent 8 }}
    spec:
      serviceAccountName: queuewake-wake
      automountServiceAccountToken: true
      restartPolicy: Never
      enableServiceLinks: false
      {{- with $.Values.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: wake
          image: {{ include "queuewake.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [/queuewake, wake, --all{{ with $namespace }}, --namespace={{ . }}{{ end }}]
          {{- range $field := list "resources" "securityContext" }}
          {{- with get $.Values $field }}
          {{ $field }}: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
{{- end }}
{{- end }}
