{{/* A policy's binding, and then the policy up to its rules. Takes (list $ NAME GROUP RESOURCE). */}}
{{- define "queuewake.policy" -}}
{{- $root := first . }}
{{- $metadata := include "queuewake.metadata" (list $root (index . 1) "") }}
{{- $prefix := print "system:serviceaccount:" $root.Release.Namespace ":" -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
{{ $metadata }}
spec:
  policyName: {{ index . 1 }}
  validationActions: {{ toJson $root.Values.admissionPolicy.validationActions }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
{{ $metadata }}
spec:
  failurePolicy: Fail
  matchConstraints:
    # The server's defaults, stated so that a GitOps tool sees no drift.
    matchPolicy: Equivalent
    namespaceSelector: {}
    objectSelector: {}
    resourceRules:
      - {apiGroups: [{{ index . 2 | quote }}], apiVersions: ["*"], resources: [{{ index . 3 | quote }}], operations: [UPDATE], scope: "*"}
  matchConditions:
    - name: is-queuewake
      expression: |-
        request.userInfo.username in [
          '{{ $prefix }}{{ include "queuewake.account" $root }}', '{{ $prefix }}queuewake-wake']
{{- end }}

{{/*
CEL for "two objects differ in no field but these". Naming what may change also covers fields that Kubernetes adds.
Takes (list NEW OLD FIELDS).
*/}}
{{- define "queuewake.sameExcept" -}}
{{- $new := index . 0 }}
{{- $old := index . 1 -}}
[{{ $new }}, {{ $old }}].all(side, side.all(field, field in {{ last . | toJson }} ||
  (field in {{ $new }} && field in {{ $old }} && {{ $new }}[field] == {{ $old }}[field])))
{{- end }}
