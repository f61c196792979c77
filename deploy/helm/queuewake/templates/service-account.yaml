{{- if .Values.serviceAccount.create -}}
apiVersion: v1
kind: ServiceAccount
{{ include "queuewake.metadata" (list . (include "queuewake.account" .) .Release.Namespace .Values.serviceAccount) }}
# queuewake's own pods ask for the token.
automountServiceAccountToken: false
{{- end }}
