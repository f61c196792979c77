# GPU renders, done by a Job that stays suspended until there are some. Producers run: LPUSH renders SCENE
# It needs the chart's rbac.jobs=true. See docs/guides/jobs.md.
apiVersion: v1
kind: Secret
metadata:
  name: renders-broker
stringData:
  password: change-me
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueBroker
metadata:
  name: renders
spec:
  redis:
    url: redis://redis:6379/0
    passwordFrom: {secretKeyRef: {name: renders-broker, key: password}}
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueSignal
metadata:
  name: renders
spec:
  broker: renders
  source:
    redisList:
      keys: [renders]
      processingKeys: ["renders:processing"] # A scene counts until its Job is done with it.
---
apiVersion: queuewake.dev/v1alpha1
kind: JobWaker
metadata:
  name: render
spec:
  signal: renders
  maxActive: 1 # The CronJob below supplies one Job at a time. For more, add CronJobs and set depthPerJob.
  stepDownAfter: 2m # With no pod scheduled by then, the next smaller tier is tried.
  whenResizeUnsupported: Resume # Before Kubernetes 1.36, the Job runs at the size of its template.
  tiers:
    - minDepth: 1
      containers:
        - name: main
          resources:
            requests: {cpu: "4", nvidia.com/gpu: "2"}
            limits: {nvidia.com/gpu: "2"}
    - minDepth: 1000
      containers:
        - name: main
          resources:
            requests: {cpu: "8", nvidia.com/gpu: "4"}
            limits: {nvidia.com/gpu: "4"}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: render
spec:
  schedule: "* * * * *"
  # To its CronJob a suspended Job is active. So Forbid keeps exactly one, and Allow would add one every minute.
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 120 # Of the runs that were skipped meanwhile, only a recent one is made up for.
  jobTemplate:
    metadata:
      labels: {queuewake.dev/waker: render}
    spec:
      suspend: true
      podReplacementPolicy: Failed # No new pod starts while an old one still holds its GPUs.
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: redis:8-alpine
              resources:
                requests: {cpu: "4", nvidia.com/gpu: "2"}
                limits: {nvidia.com/gpu: "2"}
              env:
                - {name: REDIS_URL, value: "redis://redis:6379/0"}
                - name: REDISCLI_AUTH
                  valueFrom: {secretKeyRef: {name: renders-broker, key: password}}
              # A stand-in for your renderer. It ends when the queue is empty. As the only worker, it first takes back
              # what an earlier pod left unfinished, so a scene must be safe to render twice.
              command:
                - sh
                - -ec
                - |
                  redis() { redis-cli -e -u "$REDIS_URL" "$@"; }
                  while [ "$(redis LMOVE renders:processing renders LEFT RIGHT)" ]; do :; done
                  while scene=$(redis LMOVE renders renders:processing RIGHT LEFT) || exit; [ "$scene" ]; do
                    echo "working on $scene"; sleep 1
                    redis LREM renders:processing 1 "$scene" >/dev/null
                  done
