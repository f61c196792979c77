{{- /* A template, since Helm never upgrades what is in crds/. Deleting a CRD would delete every object of its kind. */}}
{{- if .Values.crds.install }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" }}
{{- $more := dict "annotations" (merge $keep .Values.commonAnnotations) }}
{{- with .Values.commonLabels }}
{{- $_ := set $more "labels" . }}
{{- end }}
{{- range .Files.Get "files/crds.yaml" | splitList "\n---\n" | rest }}
---
{{ replace "\nmetadata:\n" (print "\nmetadata:" (toYaml $more | nindent 2) "\n") . | trim }}
{{- end }}
{{- end }}
