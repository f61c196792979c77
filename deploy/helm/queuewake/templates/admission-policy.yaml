{{- if .Values.admissionPolicy.enabled -}}
# RBAC cannot limit what a patch changes. These policies do, for queuewake's own accounts and no others.
{{ include "queuewake.policy" (list . "queuewake-scale" "*" "*/scale") }}
  validations:
    # A Scale leaves out a count of 0.
    - expression: "[object, oldObject].exists(scale, scale.?spec.?replicas.orValue(0) == 0)"
      message: queuewake may scale a workload only from zero or to zero
      reason: Forbidden
---
{{- $cost := "controller.kubernetes.io/pod-deletion-cost" }}
{{ include "queuewake.policy" (list . "queuewake-pods" "" "pods") }}
  variables:
    - {name: pod, expression: dyn(object)}
    - {name: oldPod, expression: dyn(oldObject)}
    - {name: notes, expression: "object.metadata.?annotations.orValue({})"}
    - {name: oldNotes, expression: "oldObject.metadata.?annotations.orValue({})"}
  validations:
    - expression: |-
        variables.pod.spec == variables.oldPod.spec &&
        {{- include "queuewake.sameExcept" (list "variables.pod.metadata" "variables.oldPod.metadata" (list "annotations" "generation" "managedFields" "resourceVersion")) | nindent 8 }} &&
        {{- include "queuewake.sameExcept" (list "variables.notes" "variables.oldNotes" (list $cost)) | nindent 8 }}
      message: queuewake may change only a pod's annotation {{ $cost }}
      reason: Forbidden
    - expression: |-
        [variables.notes, variables.oldNotes].all(notes,
          notes[?'{{ $cost }}'].orValue('') in ['', '1000000101', '1000000102'])
      message: queuewake may set and remove only its own two deletion costs
      reason: Forbidden
---
{{ include "queuewake.policy" (list . "queuewake-jobs" "batch" "jobs") }}
  variables:
    - {name: job, expression: dyn(object)}
    - {name: oldJob, expression: dyn(oldObject)}
    - {name: pod, expression: dyn(object.spec.template.spec)}
    - {name: oldPod, expression: dyn(oldObject.spec.template.spec)}
  validations:
    - expression: "oldObject.metadata.?labels[?'queuewake.dev/waker'].hasValue()"
      message: queuewake may change only a Job with the label queuewake.dev/waker
      reason: Forbidden
    - expression: |-
        {{- include "queuewake.sameExcept" (list "variables.job.metadata" "variables.oldJob.metadata" (list "generation" "managedFields" "resourceVersion")) | nindent 8 }}
      message: queuewake may not change a Job's metadata
      reason: Forbidden
    - expression: |-
        {{- include "queuewake.sameExcept" (list "variables.job.spec" "variables.oldJob.spec" (list "suspend" "template")) | nindent 8 }} &&
        {{- include "queuewake.sameExcept" (list "variables.job.spec.template" "variables.oldJob.spec.template" (list "spec")) | nindent 8 }} &&
        {{- include "queuewake.sameExcept" (list "variables.pod" "variables.oldPod" (list "initContainers" "containers")) | nindent 8 }}
      message: queuewake may only suspend, resume and resize a Job
      reason: Forbidden
    {{- range list "initContainers" "containers" }}
    - expression: |-
        variables.pod.?{{ . }}.orValue([]).map(it, it.name) == variables.oldPod.?{{ . }}.orValue([]).map(it, it.name) &&
        variables.pod.?{{ . }}.orValue([]).all(now, variables.oldPod.{{ . }}.exists(was, now.name == was.name &&
          {{- include "queuewake.sameExcept" (list "now" "was" (list "resources")) | nindent 10 }} &&
          {{- include "queuewake.sameExcept" (list "now.resources" "was.resources" (list "requests" "limits")) | nindent 10 }}))
      message: queuewake may change only the requests and limits of a Job's {{ . }}
      reason: Forbidden
    {{- end }}
{{- end }}
