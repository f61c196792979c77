image:
  # Such as mirror.example.com/team. It replaces the host in the repository, or goes before a repository that has none.
  registry: ""
  # No image is published. Build one, push it, and name it here. The default finds only an image loaded onto the nodes.
  repository: localhost/queuewake
  # The chart's appVersion by default.
  tag: ""
  # Such as sha256:…. It wins over the tag.
  digest: ""
  pullPolicy: IfNotPresent
imagePullSecrets: []

replicas: 2
# An old pod stops only once a new one is ready. With type: Recreate, nothing wakes in between.
strategy:
  type: RollingUpdate
  rollingUpdate:
    maxUnavailable: 0
    maxSurge: 1

# The namespaces to serve, which must exist. queuewake gets a Role in each, and cannot see others. Empty means all.
# Before you leave one out, run `queuewake wake --all --namespace NAME`, or its sleepers stay at zero.
watchNamespaces: []

# The metrics APIs that queuewake registers. One that another adapter has, or has had, is left alone.
apis:
  external: true
  custom: true
  # Such as [external]: take these once they are free, since the other adapter is gone for good.
  claim: []

# Runs `queuewake wake --all` before an uninstall. Turn it off if you apply the output of `helm template` with its hooks.
wakeBeforeUninstall: true

crds:
  # They are upgraded with the chart, and kept on uninstall.
  install: true

serviceAccount:
  create: true
  # Empty means queuewake. Share it with nothing else, since it gets queuewake's roles and its admission policies.
  name: ""
  labels: {}
  annotations: {}

rbac:
  # Without it, the chart makes no role and no binding.
  create: true
  # Where queuewake may get Secrets: ["*"] for all that it serves, or namespaces that exist, or [] for nowhere.
  secretNamespaces: ["*"]
  # Adds queuewake's resources to the built-in view, edit and admin roles.
  aggregate: true
  # Lets JobWakers work: queuewake may then read and patch Jobs, in every namespace that it serves.
  jobs: false
  # Lets queuewake patch pods, to set the deletion cost of busy ones. Without it, a long job keeps every replica.
  markPods: true

# Lets queuewake's account scale only from or to zero, change only a pod's deletion cost, and only suspend,
# resume and resize labelled Jobs.
admissionPolicy:
  enabled: true
  # [Audit] records a violation and lets it through.
  validationActions: [Deny, Audit]

certificates:
  # SelfMade: queuewake keeps a CA in a Secret, and rotates it.
  # CertManager: the chart asks cert-manager for a certificate.
  # Secret: you keep tls.crt, tls.key and ca.crt in the Secret that secretName names.
  source: SelfMade
  # How long the serving certificate and the CA last, such as 720h. Empty means the default of whoever makes them.
  lifetime: ""
  caLifetime: ""
  # With CertManager: an issuer that fills in ca.crt, such as {kind: ClusterIssuer, name: ca}. Empty makes a CA.
  issuerRef: {}
  secretName: ""

# For 1,000 busy workloads. docs/reference/performance.md has the rule for other fleets.
resources:
  requests:
    cpu: 150m
    memory: 128Mi
  # No CPU limit: throttling would delay wakes.
  limits:
    memory: 256Mi

priorityClass:
  create: true
  # With create, empty means queuewake. Without it, name a class that exists, or leave it empty for none.
  name: ""
  # Above the workers that it wakes, below the system's classes. A class's value is fixed: change the name with it.
  value: 1000000

podDisruptionBudget:
  enabled: true

nodeSelector:
  kubernetes.io/os: linux
affinity: {}
tolerations: []
# A constraint with no labelSelector gets the one for queuewake's pods.
topologySpreadConstraints:
  - {topologyKey: kubernetes.io/hostname, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, matchLabelKeys: [pod-template-hash]}
  - {topologyKey: topology.kubernetes.io/zone, maxSkew: 1, whenUnsatisfiable: ScheduleAnyway, matchLabelKeys: [pod-template-hash]}

# These two meet the restricted Pod Security level. Where the platform picks the ids, set those to null.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  seccompProfile:
    type: RuntimeDefault
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

# For every object of the chart. Pods get the labels too.
commonLabels: {}
commonAnnotations: {}
deploymentAnnotations: {}
podLabels: {}
podAnnotations: {}
service:
  labels: {}
  annotations: {}

# Your fields are merged into these, and null removes a probe.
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

# Empty means the pod's own addresses, IPv4 and IPv6. kubectl port-forward needs 0.0.0.0 or "::".
bindAddress: ""
ports:
  https: 6443
  metrics: 8080
# For a control plane that cannot reach the pod network. It needs the privileged Pod Security level, and a spare node
# for each rolling update.
hostNetwork: false

# How long a stopping pod goes on answering, while the Service forgets it.
shutdownDelaySeconds: 5

log:
  # error, warn, info, debug or trace, or any RUST_LOG filter. Empty means queuewake's default.
  level: ""
  format: text

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []

# The next two need the Prometheus Operator. kube-prometheus-stack selects by the label `release: ITS-RELEASE-NAME`.
serviceMonitor:
  enabled: false
  # The release's by default.
  namespace: ""
  labels: {}
  annotations: {}
  interval: 15s
  relabelings: []
  metricRelabelings: []

prometheusRule:
  enabled: false
  # The release's by default.
  namespace: ""
  labels: {}
  annotations: {}
  # Where your people can read this page of the repository. Each alert's runbook_url is this and its anchor.
  runbookUrl: docs/guides/alerts.md

# A ConfigMap for each Grafana dashboard, for Grafana's sidecar to load.
dashboards:
  enabled: false
  # The release's by default.
  namespace: ""
  labels:
    grafana_dashboard: "1"
  annotations: {}

networkPolicy:
  enabled: false
  # Who may reach each port, as NetworkPolicy peers. Empty means anyone.
  httpsFrom: []
  metricsFrom: []
  # Egress rules, which must cover DNS, the API server, every broker and any canary's Prometheus. Empty means no limit.
  egress: []
