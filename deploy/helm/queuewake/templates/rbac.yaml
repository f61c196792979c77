apiVersion: v1
kind: ServiceAccount
metadata:
  name: queuewake
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "queuewake.labels" . | nindent 4 }}
---
{{ include "queuewake.role" (list . "queuewake" "") }}
rules:
  - {apiGroups: [queuewake.dev], resources: [queuebrokers, queuesignals, canarypolicies], verbs: [list, watch]}
  - {apiGroups: [queuewake.dev], resources: [jobwakers], verbs: [get, list, watch]}
  - apiGroups: [queuewake.dev]
    resources: [queuebrokers/status, queuesignals/status, canarypolicies/status, jobwakers/status]
    verbs: [patch]
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  # The direct wake, for any kind that an HPA can scale.
  - {apiGroups: ["*"], resources: ["*/scale"], verbs: [get, patch]}
  # The timeline of a wake, and why one is stuck.
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [get]}
  - {apiGroups: [""], resources: [events], verbs: [create, list]}
  # Who calls the metrics APIs, and whether they may.
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
---
{{ include "queuewake.binding" (list . "queuewake" "" "ClusterRole" "queuewake") }}
---
{{ include "queuewake.binding" (list . "queuewake-authentication-reader" "kube-system" "Role" "extension-apiserver-authentication-reader") }}
---
{{ include "queuewake.role" (list . "queuewake" .Release.Namespace) }}
# RBAC cannot limit a plain create to a name.
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [queuewake], verbs: [get, update]}
  {{- if include "queuewake.apis" . }}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [queuewake-other-adapters], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [{{ .Release.Namespace | quote }}], verbs: [get]}
  {{- end }}
  {{- if eq .Values.certificates.source "SelfMade" }}
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [queuewake-ca], verbs: [get, update]}
  {{- end }}
---
{{ include "queuewake.binding" (list . "queuewake" .Release.Namespace "Role" "queuewake") }}
---
{{ include "queuewake.role" (list . "queuewake-secrets" "") }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
{{- range .Values.rbac.secretNamespaces }}
---
{{ include "queuewake.binding" (list $ "queuewake-secrets" (trimAll "*" .) "ClusterRole" "queuewake-secrets") }}
{{- end }}
{{- if .Values.rbac.jobs }}
---
{{ include "queuewake.role" (list . "queuewake-jobs" "") }}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [resourcequotas, limitranges], verbs: [list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list]}
---
{{ include "queuewake.binding" (list . "queuewake-jobs" "" "ClusterRole" "queuewake-jobs") }}
{{- end }}
{{- if include "queuewake.apis" . }}
---
# It owns the APIServices, so they go when it does, together with the permission to make them again.
{{ include "queuewake.role" (list . "queuewake-registration" "") }}
rules:
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames:
      - v1beta1.external.metrics.k8s.io
      - v1beta1.custom.metrics.k8s.io
      - v1beta2.custom.metrics.k8s.io
    # Some clusters, such as OpenShift, also ask for delete of whoever changes an owner reference.
    verbs: [get, list, watch, create, patch, delete]
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [queuewake-registration], verbs: [get]}
---
{{ include "queuewake.binding" (list . "queuewake-registration" "" "ClusterRole" "queuewake-registration") }}
{{- end }}
