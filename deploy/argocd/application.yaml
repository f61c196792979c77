# The chart, from your own copy of this repository. Fill in the three values in capitals.
#
# There is no resources finalizer, so deleting this Application leaves queuewake running. Removing it would strand
# every workload that sleeps: see docs/guides/runbooks.md.
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata:
  name: queuewake
  namespace: argocd
spec:
  # The project must allow cluster-wide objects: CRDs, a PriorityClass, and ClusterRoles and
  # ValidatingAdmissionPolicies with their bindings.
  project: default
  source:
    repoURL: YOUR-GIT-URL
    targetRevision: YOUR-TAG-OR-COMMIT
    path: deploy/helm/queuewake
    helm:
      valuesObject:
        image:
          repository: YOUR-IMAGE-REPOSITORY
  destination:
    name: in-cluster
    namespace: queuewake
  # queuewake makes its APIServices, its CA Secret and its Lease itself. They are in no manifest, so nothing drifts.
  syncPolicy:
    automated: {prune: true, selfHeal: true}
    syncOptions: [CreateNamespace=true, ServerSideApply=true]
    managedNamespaceMetadata:
      labels:
        pod-security.kubernetes.io/enforce: restricted
