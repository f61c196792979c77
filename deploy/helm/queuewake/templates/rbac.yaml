{{- if .Values.rbac.create -}}
{{ include "queuewake.role" (list . "queuewake" "") }}
rules:
  {{- if not .Values.watchNamespaces }}
  {{- include "queuewake.workloadRules" . | nindent 2 }}
  {{- end }}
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
{{- range .Values.watchNamespaces }}
---
{{ include "queuewake.role" (list $ "queuewake-workloads" .) }}
rules:
  {{- include "queuewake.workloadRules" $ | nindent 2 }}
  {{- if or (has "*" $.Values.rbac.secretNamespaces) (has . $.Values.rbac.secretNamespaces) }}
  {{- include "queuewake.secretRules" $ | nindent 2 }}
  {{- end }}
  {{- if $.Values.rbac.jobs }}
  {{- include "queuewake.jobRules" $ | nindent 2 }}
  {{- end }}
---
{{ include "queuewake.binding" (list $ "queuewake-workloads" . "Role" "queuewake-workloads") }}
{{- else }}
---
{{ include "queuewake.role" (list . "queuewake-secrets" "") }}
rules:
  {{- include "queuewake.secretRules" . | nindent 2 }}
{{- range .Values.rbac.secretNamespaces }}
---
{{ include "queuewake.binding" (list $ "queuewake-secrets" (trimAll "*" .) "ClusterRole" "queuewake-secrets") }}
{{- end }}
{{- end }}
{{- if .Values.rbac.jobs }}
---
{{ include "queuewake.role" (list . "queuewake-jobs" "") }}
rules:
  {{- if not .Values.watchNamespaces }}
  {{- include "queuewake.jobRules" . | nindent 2 }}
  {{- end }}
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
{{- if .Values.watchNamespaces }}
---
# An Event about an APIService, which has no namespace, goes to default.
{{ include "queuewake.role" (list . "queuewake-registration" "default") }}
rules:
  - {apiGroups: [""], resources: [events], verbs: [create]}
---
{{ include "queuewake.binding" (list . "queuewake-registration" "default" "Role" "queuewake-registration") }}
{{- end }}
{{- end }}
{{- end }}
