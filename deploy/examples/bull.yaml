# A Bull queue. Delayed jobs, retries and repeating jobs wake the worker too.
apiVersion: v1
kind: Secret
metadata:
  name: invoices-broker
stringData:
  password: change-me
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueBroker
metadata:
  name: invoices
spec:
  redis:
    url: redis://redis:6379/0
    passwordFrom: {secretKeyRef: {name: invoices-broker, key: password}}
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueSignal
metadata:
  name: invoices
spec:
  broker: invoices
  source:
    bull:
      queues: [invoices]
  lookAhead: 30s # About the time that a worker takes to start.
  maxWait: 1m # The HPA gets the fewest pods that keep each wait within this.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: invoices
spec:
  # No replicas here: the HPA owns that field.
  selector:
    matchLabels: {app: invoices}
  template:
    metadata:
      labels: {app: invoices}
    spec:
      # A scale-down may pick a busy pod. Allow for the longest job (20 s).
      terminationGracePeriodSeconds: 30
      containers:
        - name: worker
          image: invoices-worker # Yours: Node.js with bull installed.
          env:
            - {name: REDIS_URL, value: "redis://redis:6379/0"}
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: invoices-broker, key: password}}
          # A stand-in for your worker. On SIGTERM it finishes its job and takes no other.
          command:
            - node
            - -e
            - |
              const Queue = require("bull");
              const queue = new Queue("invoices", process.env.REDIS_URL, { redis: { password: process.env.REDIS_PASSWORD } });
              queue.process(async (job) => console.log("working on", job.id));
              process.on("SIGTERM", () => queue.close().then(() => process.exit()));
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: invoices
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: invoices}
  minReplicas: 0
  # Set by the weakest downstream: the file store takes 10 connections, at 1 a pod.
  maxReplicas: 10
  metrics: # The value is the replicas, so the target stays 1.
    - type: External
      external:
        metric:
          name: desired_replicas
          selector: {matchLabels: {signal: invoices}}
        target: {type: AverageValue, averageValue: "1"}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300 # Replicas fall only after 5 minutes of lower proposals.
