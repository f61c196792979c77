# What the adapter may do in the lab, and no more, so that a call beyond its permissions fails a test.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: queuewake}
rules:
  - {apiGroups: [queuewake.dev], resources: [queuebrokers, queuesignals, canarypolicies, jobwakers], verbs: [get, list, watch]}
  - apiGroups: [queuewake.dev]
    resources: [queuebrokers/status, queuesignals/status, canarypolicies/status, jobwakers/status]
    verbs: [patch]
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch, patch]}
  - {apiGroups: [apps], resources: [deployments, replicasets], verbs: [get]}
  - {apiGroups: [""], resources: [secrets], verbs: [get]}
  - {apiGroups: ["*"], resources: ["*/scale"], verbs: [get, patch]}
  - {apiGroups: ["", events.k8s.io], resources: [events], verbs: [create, patch, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: queuewake}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queuewake}
subjects: [{kind: ServiceAccount, namespace: queuewake, name: queuewake}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: queuewake-lease, namespace: queuewake}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [queuewake], verbs: [get, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: queuewake-lease, namespace: queuewake}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: queuewake-lease}
subjects: [{kind: ServiceAccount, namespace: queuewake, name: queuewake}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: queuewake-auth-delegator}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects: [{kind: ServiceAccount, namespace: queuewake, name: queuewake}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: queuewake-authentication-reader, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: extension-apiserver-authentication-reader}
subjects: [{kind: ServiceAccount, namespace: queuewake, name: queuewake}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: queuewake-ca, namespace: queuewake}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [create]}
  - {apiGroups: [""], resources: [secrets], resourceNames: [queuewake-ca], verbs: [get, update]}
  - {apiGroups: [""], resources: [configmaps], resourceNames: [queuewake-other-adapters], verbs: [get, create, patch]}
  - {apiGroups: [""], resources: [namespaces], resourceNames: [queuewake], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: queuewake-ca, namespace: queuewake}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: queuewake-ca}
subjects: [{kind: ServiceAccount, namespace: queuewake, name: queuewake}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: queuewake-registration}
rules:
  - apiGroups: [apiregistration.k8s.io]
    resources: [apiservices]
    resourceNames: [v1beta1.external.metrics.k8s.io, v1beta1.custom.metrics.k8s.io, v1beta2.custom.metrics.k8s.io]
    verbs: [get, list, watch, create, patch, delete]
  - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], resourceNames: [queuewake-registration], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: queuewake-registration}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queuewake-registration}
subjects: [{kind: ServiceAccount, namespace: queuewake, name: queuewake}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: queuewake-metrics-reader}
rules:
  - {apiGroups: [external.metrics.k8s.io, custom.metrics.k8s.io], resources: ["*"], verbs: [get, list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: queuewake-metrics-reader}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queuewake-metrics-reader}
subjects: [{kind: ServiceAccount, namespace: kube-system, name: horizontal-pod-autoscaler}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: queuewake-jobs}
rules:
  - {apiGroups: [batch], resources: [jobs], verbs: [list, watch, patch]}
  - {apiGroups: [""], resources: [resourcequotas, limitranges], verbs: [list]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], verbs: [list]}
  - {apiGroups: [resource.k8s.io], resources: [deviceclasses], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: queuewake-jobs}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: queuewake-jobs}
subjects: [{kind: ServiceAccount, namespace: queuewake, name: queuewake}]
