# arq workers that send emails. Replace the image with your own.
apiVersion: v1
kind: Secret
metadata:
  name: emails-broker
stringData:
  password: change-me
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueBroker
metadata:
  name: emails
spec:
  redis:
    url: redis://redis:6379/0
    passwordFrom: {secretKeyRef: {name: emails-broker, key: password}}
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueSignal
metadata:
  name: emails
spec:
  broker: emails
  source:
    arq:
      queues: ["arq:queue"]
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: emails
spec:
  # No replicas here: the HPA owns that field.
  selector:
    matchLabels: {app: emails}
  template:
    metadata:
      labels: {app: emails}
    spec:
      # A scale-down may pick a busy pod. Allow for the longest job (20 s). Set job_completion_wait to match.
      terminationGracePeriodSeconds: 30
      containers:
        - name: worker
          image: emails-worker:1.0
          env:
            - {name: REDIS_URL, value: "redis://redis:6379/0"}
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: emails-broker, key: password}}
          # Keep cron_jobs out of these settings: at zero replicas they are skipped.
          command: [arq, tasks.WorkerSettings]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: emails
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: emails}
  minReplicas: 0
  # Set by the weakest downstream: the mail relay takes 100 connections, at 10 a pod.
  maxReplicas: 10
  metrics: # The larger proposal wins.
    # The target is a pod's max_jobs: replicas = ceil(depth / 10).
    - type: External
      external:
        metric:
          name: queue_depth
          selector: {matchLabels: {signal: emails}}
        target: {type: AverageValue, averageValue: "10"}
    # replicas = ceil(age / 30): an oldest wait of 100 s asks for 4, however short the queue is.
    - type: External
      external:
        metric:
          name: oldest_message_age_seconds
          selector: {matchLabels: {signal: emails}}
        target: {type: AverageValue, averageValue: "30"}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300 # Replicas fall only after 5 minutes of lower proposals.
