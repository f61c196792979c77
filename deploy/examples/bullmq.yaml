# A BullMQ queue. Delayed jobs, retries and repeating jobs wake the worker too.
apiVersion: v1
kind: Secret
metadata:
  name: thumbnails-broker
stringData:
  password: change-me
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueBroker
metadata:
  name: thumbnails
spec:
  redis:
    url: redis://redis:6379/0
    passwordFrom: {secretKeyRef: {name: thumbnails-broker, key: password}}
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueSignal
metadata:
  name: thumbnails
spec:
  broker: thumbnails
  source:
    bullmq:
      queues: [thumbnails]
  lookAhead: 30s # About the time that a worker takes to start.
  maxWait: 1m # The HPA gets the fewest pods that keep each wait within this.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: thumbnails
spec:
  # No replicas here: the HPA owns that field.
  selector:
    matchLabels: {app: thumbnails}
  template:
    metadata:
      labels: {app: thumbnails}
    spec:
      # A scale-down may pick a busy pod. Allow for the longest job (20 s).
      terminationGracePeriodSeconds: 30
      containers:
        - name: worker
          image: thumbnails-worker # Yours: Node.js with bullmq and ioredis installed.
          env:
            - {name: REDIS_URL, value: "redis://redis:6379/0"}
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: thumbnails-broker, key: password}}
          # A stand-in for your worker. On SIGTERM it finishes its job and takes no other.
          command:
            - node
            - -e
            - |
              const { Worker } = require("bullmq");
              const connection = { url: process.env.REDIS_URL, password: process.env.REDIS_PASSWORD };
              const worker = new Worker("thumbnails", async (job) => console.log("working on", job.id), { connection });
              process.on("SIGTERM", () => worker.close().then(() => process.exit()));
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: thumbnails
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: thumbnails}
  minReplicas: 0
  # Set by the weakest downstream: the file store takes 10 connections, at 1 a pod.
  maxReplicas: 10
  metrics: # The value is the replicas, so the target stays 1.
    - type: External
      external:
        metric:
          name: desired_replicas
          selector: {matchLabels: {signal: thumbnails}}
        target: {type: AverageValue, averageValue: "1"}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300 # Replicas fall only after 5 minutes of lower proposals.
