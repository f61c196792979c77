{{- if and .Values.wakeBeforeUninstall .Values.rbac.create }}
{{- range .Values.watchNamespaces | default (list "") }}
{{- $kind := ternary "ClusterRole" "Role" (empty .) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "queuewake.wakeMetadata" (list $ "queuewake-wake" . "0") }}
rules:
  - {apiGroups: [queuewake.dev], resources: [queuesignals], verbs: [list, patch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: ["*"], resources: ["*/scale"], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "queuewake.wakeMetadata" (list $ "queuewake-wake" . "0") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: queuewake-wake}
subjects:
  - {kind: ServiceAccount, namespace: {{ $.Release.Namespace | quote }}, name: queuewake-wake}
{{- end }}
{{- end }}
