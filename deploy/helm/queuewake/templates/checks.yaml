{{- /* Mistakes that span several values, where the schema's message would not name the fix. */}}
{{- with .Values.certificates }}
{{- if and (eq .source "Secret") (not .secretName) }}
{{- fail "certificates.source=Secret needs certificates.secretName: a Secret with tls.crt, tls.key and ca.crt" }}
{{- end }}
{{- if and (eq .source "SelfMade") .secretName }}
{{- fail "certificates.secretName needs certificates.source=Secret or CertManager" }}
{{- end }}
{{- if and (eq .source "Secret") (or .lifetime .caLifetime) }}
{{- fail "certificates.lifetime and caLifetime have no effect with certificates.source=Secret: leave them empty" }}
{{- end }}
{{- if and .issuerRef .caLifetime }}
{{- fail "certificates.caLifetime has no effect on the CA of certificates.issuerRef: leave it empty" }}
{{- end }}
{{- if and (ne .source "CertManager") .issuerRef }}
{{- fail "certificates.issuerRef needs certificates.source=CertManager" }}
{{- end }}
{{- end }}
{{- if and (has "*" .Values.rbac.secretNamespaces) (gt (len .Values.rbac.secretNamespaces) 1) }}
{{- fail "rbac.secretNamespaces holds \"*\" and namespaces: keep one or the other" }}
{{- end }}
{{- range without .Values.rbac.secretNamespaces "*" }}
{{- if and $.Values.watchNamespaces (not (has . $.Values.watchNamespaces)) }}
{{- fail (print "rbac.secretNamespaces holds " . ", which is not watched: remove it, or add it to watchNamespaces") }}
{{- end }}
{{- end }}
{{- if has .Values.serviceAccount.name (list "default" "queuewake-wake") }}
{{- fail "serviceAccount.name must be an account that nothing else uses: choose another than default or queuewake-wake" }}
{{- end }}
{{- with .Values.admissionPolicy.validationActions }}
{{- if and (has "Deny" .) (has "Warn" .) }}
{{- fail "admissionPolicy.validationActions holds Deny and Warn, which Kubernetes refuses: keep one or the other" }}
{{- end }}
{{- end }}
{{- if eq (int .Values.ports.https) (int .Values.ports.metrics) }}
{{- fail "ports.https and ports.metrics must differ" }}
{{- end }}
{{- with .Values.priorityClass }}
{{- if and .create (hasPrefix "system-" .name) }}
{{- fail "priorityClass.create needs a name of your own: for a system class, set priorityClass.create=false" }}
{{- end }}
{{- if .create }}
{{- $found := lookup "scheduling.k8s.io/v1" "PriorityClass" "" (include "queuewake.priorityClass" $) }}
{{- if and $found (ne (int $found.value) (int .value)) }}
{{- fail "a PriorityClass's value cannot change: set a new priorityClass.name with the new priorityClass.value" }}
{{- end }}
{{- end }}
{{- end }}
