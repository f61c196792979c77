{{- $address := .Values.bindAddress | default "$(POD_IPS)" }}
{{- $tlsSecret := include "queuewake.tlsSecret" . -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: queuewake
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "queuewake.labels" . | nindent 4 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "queuewake.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "queuewake.labelsWith" (list . .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: queuewake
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
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 90
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          {{- range $field := list "resources" "securityContext" }}
          {{- with get $.Values $field }}
          {{ $field }}: {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
      {{- if $tlsSecret }}
          volumeMounts:
            - {name: tls, mountPath: /etc/queuewake/tls, readOnly: true}
      volumes:
        - {name: tls, secret: {secretName: {{ quote $tlsSecret }}}}
      {{- end }}
