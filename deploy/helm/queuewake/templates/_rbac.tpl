{{/* The head of a Role or ClusterRole. Takes what queuewake.metadata does. */}}
{{- define "queuewake.role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not (index . 2) }}Cluster{{ end }}Role
{{ include "queuewake.metadata" . }}
{{- end }}

{{/* A binding to queuewake's account. Takes (list $ NAME NAMESPACE ROLE-KIND ROLE-NAME). */}}
{{- define "queuewake.binding" -}}
{{- $root := first . -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ if not (index . 2) }}Cluster{{ end }}RoleBinding
{{ include "queuewake.metadata" (slice . 0 3) }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ index . 3 }}, name: {{ index . 4 }}}
subjects:
  - {kind: ServiceAccount, namespace: {{ $root.Release.Namespace | quote }}, name: {{ include "queuewake.account" $root | quote }}}
{{- end }}

{{/* The next three are granted in the whole cluster, or in each of watchNamespaces. */}}
{{- define "queuewake.workloadRules" -}}
- {apiGroups: [queuewake.dev], resources: [queuebrokers, queuesignals, canarypolicies], verbs: [list, watch]}
- {apiGroups: [queuewake.dev], resources: [jobwakers], verbs: [get, list, watch]}
- apiGroups: [queuewake.dev]
  resources: [queuebrokers/status, queuesignals/status, canarypolicies/status, jobwakers/status]
  verbs: [patch]
- {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
# The direct wake and sleep, for any kind that an HPA can scale.
- {apiGroups: ["*"], resources: ["*/scale"], verbs: [get, patch]}
# The timeline of a wake, and why one is stuck.
- {apiGroups: [""], resources: [pods], verbs: [list, watch]}
- {apiGroups: [apps], resources: [deployments, replicasets], verbs: [get]}
- {apiGroups: [""], resources: [events], verbs: [create, list]}
{{- if .Values.rbac.markPods }}
# The deletion cost of a busy pod. An admission policy confines the patch to that annotation.
- {apiGroups: [""], resources: [pods], verbs: [patch]}
{{- end }}
{{- end }}

{{- define "queuewake.secretRules" -}}
- {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- end }}

{{- define "queuewake.jobRules" -}}
- {apiGroups: [batch], resources: [jobs], verbs: [list, watch, patch]}
- {apiGroups: [""], resources: [resourcequotas, limitranges], verbs: [list]}
{{- end }}
