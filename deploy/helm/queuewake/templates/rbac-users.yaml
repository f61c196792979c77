{{- if .Values.rbac.create }}
{{- $view := dict }}
{{- $edit := dict }}
{{- if .Values.rbac.aggregate }}
{{- $view = dict "rbac.authorization.k8s.io/aggregate-to-view" "true" }}
{{- $edit = dict "rbac.authorization.k8s.io/aggregate-to-edit" "true" "rbac.authorization.k8s.io/aggregate-to-admin" "true" }}
{{- end -}}
{{ include "queuewake.role" (list . "queuewake-metrics-reader" "") }}
rules:
  - {apiGroups: [external.metrics.k8s.io, custom.metrics.k8s.io], resources: ["*"], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "queuewake.metadata" (list . "queuewake-metrics-reader" "") }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queuewake-metrics-reader}
subjects:
  - {kind: ServiceAccount, namespace: kube-system, name: horizontal-pod-autoscaler}
---
{{ include "queuewake.role" (list . "queuewake-view" "" (dict "labels" $view)) }}
rules:
  - {apiGroups: [queuewake.dev], resources: [queuebrokers, queuesignals, canarypolicies, jobwakers], verbs: [get, list, watch]}
---
{{ include "queuewake.role" (list . "queuewake-edit" "" (dict "labels" $edit)) }}
rules:
  - apiGroups: [queuewake.dev]
    resources: [queuebrokers, queuesignals, canarypolicies, jobwakers]
    verbs: [get, list, watch, create, update, patch, delete, deletecollection]
{{- end }}
