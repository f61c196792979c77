{{- with .Values.certificates }}
{{- if eq .source "CertManager" }}
{{- if not .issuerRef }}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "queuewake.metadata" (list $ "queuewake-self-signed" $.Release.Namespace) }}
spec:
  selfSigned: {}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "queuewake.metadata" (list $ "queuewake-issuer" $.Release.Namespace) }}
spec:
  isCA: true
  commonName: queuewake CA
  secretName: queuewake-issuer
  duration: {{ .caLifetime | default "43800h" }}
  # With the same key, the old CA and the renewed one each vouch for both replicas while their files differ.
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Never}
  issuerRef: {kind: Issuer, name: queuewake-self-signed}
---
apiVersion: cert-manager.io/v1
kind: Issuer
{{ include "queuewake.metadata" (list $ "queuewake" $.Release.Namespace) }}
spec:
  ca: {secretName: queuewake-issuer}
{{- end }}
---
apiVersion: cert-manager.io/v1
kind: Certificate
{{ include "queuewake.metadata" (list $ "queuewake" $.Release.Namespace) }}
spec:
  secretName: {{ include "queuewake.tlsSecret" $ | quote }}
  dnsNames: [queuewake.{{ $.Release.Namespace }}.svc]
  usages: [digital signature, server auth]
  {{- with .lifetime }}
  duration: {{ . }}
  {{- end }}
  privateKey: {algorithm: ECDSA, size: 256, rotationPolicy: Always}
  issuerRef: {{- .issuerRef | default (dict "kind" "Issuer" "name" "queuewake") | toYaml | nindent 4 }}
{{- end }}
{{- end }}
