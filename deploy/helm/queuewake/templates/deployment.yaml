{{- $address := .Values.bindAddress | default "$(POD_IPS)" }}
{{- $tlsSecret := include "queuewake.tlsSecret" . }}
{{- $volumes := .Values.extraVolumes }}
{{- $mounts := .Values.extraVolumeMounts }}
{{- if $tlsSecret }}
{{- $volumes = prepend $volumes (dict "name" "tls" "secret" (dict "secretName" $tlsSecret)) }}
{{- $mounts = prepend $mounts (dict "name" "tls" "mountPath" "/etc/queuewake/tls" "readOnly" true) }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
{{ include "queuewake.metadata" (list . "queuewake" .Release.Namespace (dict "annotations" .Values.deploymentAnnotations)) }}
spec:
  replicas: {{ .Values.replicas }}
  {{- with .Values.strategy }}
  strategy: {{- ternary (omit . "rollingUpdate") . (eq .type "Recreate") | toYaml | nindent 4 }}
  {{- end }}
  selector:
    matchLabels: {{- include "queuewake.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "queuewake.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "queuewake.account" . | quote }}
      automountServiceAccountToken: true
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ add .Values.shutdownDelaySeconds 25 }}
      {{- with include "queuewake.priorityClass" . }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.podSecurityContext }}
      securityContext: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "affinity" "tolerations" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- end }}
      {{- with .Values.topologySpreadConstraints }}
      {{- $ours := dict "labelSelector" (dict "matchLabels" (include "queuewake.selector" $ | fromYaml)) }}
      topologySpreadConstraints:
        {{- range . }}
        - {{ ternary . (merge (deepCopy .) $ours) (hasKey . "labelSelector") | toYaml | indent 10 | trim }}
        {{- end }}
      {{- end }}
      containers:
        - name: queuewake
          image: {{ include "queuewake.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [/queuewake]
          args:
            - serve
            - --namespace={{ .Release.Namespace }}
            {{- with .Values.watchNamespaces }}
            - --watch-namespaces={{ join "," . }}
            {{- end }}
            - "--bind-address={{ $address }}"
            - --secure-port={{ .Values.ports.https }}
            - "--metrics-address=[{{ $address }}]:{{ .Values.ports.metrics }}"
            - --service-name=queuewake
            - --service-port=443
            - --lease-name=queuewake
            - --shutdown-delay={{ .Values.shutdownDelaySeconds }}s
            - --log-format={{ .Values.log.format }}
            {{- with include "queuewake.apis" . }}
            - --register-apis={{ . }}
            - --api-owner=queuewake-registration
            {{- with $.Values.apis.claim }}
            - --claim-apis={{ join "," . }}
            {{- end }}
            {{- end }}
            {{- if $tlsSecret }}
            - --tls-cert-file=/etc/queuewake/tls/tls.crt
            - --tls-private-key-file=/etc/queuewake/tls/tls.key
            {{- if include "queuewake.apis" . }}
            - --tls-ca-file=/etc/queuewake/tls/ca.crt
            {{- end }}
            {{- else }}
            - --ca-secret=queuewake-ca
            {{- with .Values.certificates.lifetime }}
            - --certificate-lifetime={{ . }}
            {{- end }}
            {{- with .Values.certificates.caLifetime }}
            - --ca-lifetime={{ . }}
            {{- end }}
            {{- end }}
            {{- range .Values.extraArgs }}
            - {{ quote . }}
            {{- end }}
          env:
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
            - {name: POD_IPS, valueFrom: {fieldRef: {fieldPath: status.podIPs}}}
            {{- with .Values.log.level }}
            - {name: RUST_LOG, value: {{ quote . }}}
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: https, containerPort: {{ .Values.ports.https }}, protocol: TCP}
            - {name: metrics, containerPort: {{ .Values.ports.metrics }}, protocol: TCP}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- range $field := list "startupProbe" "livenessProbe" "readinessProbe" "resources" "securityContext" }}
          {{- with get $.Values $field }}
          {{ $field }}: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
          {{- with $mounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with $volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
