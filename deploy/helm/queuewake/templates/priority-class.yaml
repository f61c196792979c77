{{- if .Values.priorityClass.create -}}
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
{{ include "queuewake.metadata" (list . (include "queuewake.priorityClass" .) "") }}
value: {{ int .Values.priorityClass.value }}
description: For queuewake. While it is down, no sleeping worker wakes.
{{- end }}
