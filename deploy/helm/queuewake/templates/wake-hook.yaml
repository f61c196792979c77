{{- if .Values.wakeBeforeUninstall }}
{{- $labels := dict "app.kubernetes.io/name" "queuewake-wake" "app.kubernetes.io/instance" .Release.Name }}
{{- $hook := dict "helm.sh/hook" "pre-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded" }}
{{- $metadata := dict "name" "queuewake-wake" "labels" $labels "annotations" $hook }}
# These exist only during an uninstall. Without queuewake, a sleeper would stay at zero for good.
apiVersion: v1
kind: ServiceAccount
metadata:
  namespace: {{ .Release.Namespace | quote }}
  {{- toYaml $metadata | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- toYaml $metadata | nindent 2 }}
rules:
  - {apiGroups: [queuewake.dev], resources: [queuesignals], verbs: [list, patch]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list]}
  - {apiGroups: ["*"], resources: ["*/scale"], verbs: [get, patch]}
  - {apiGroups: [""], resources: [pods], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{- toYaml $metadata | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queuewake-wake}
subjects:
  - {kind: ServiceAccount, namespace: {{ .Release.Namespace | quote }}, name: queuewake-wake}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: queuewake-wake
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- toYaml $labels | nindent 4 }}
  annotations: {{- merge (dict "helm.sh/hook-weight" "1") $hook | toYaml | nindent 4 }}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {{- toYaml $labels | nindent 8 }}
    spec:
      serviceAccountName: queuewake-wake
      restartPolicy: Never
      enableServiceLinks: false
      {{- with .Values.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      containers:
        - name: wake
          image: {{ include "queuewake.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/queuewake, wake, --all]
          {{- range $field := list "resources" "securityContext" }}
          {{- with get $.Values $field }}
          {{ $field }}: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
{{- end }}
