# RQ workers that send emails. Replace the image with your own.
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
    rq:
      queues: [emails]
  maxWait: 1m # The HPA gets the fewest pods that keep each wait within this.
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
      # A scale-down may pick a busy pod. Allow for the longest job (20 s).
      terminationGracePeriodSeconds: 30
      containers:
        - name: worker
          image: emails-worker:1.0
          env:
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: emails-broker, key: password}}
          # Without the scheduler, delayed jobs and retries never run.
          command: [rq, worker, --with-scheduler, --url, "redis://:$(REDIS_PASSWORD)@redis:6379/0", emails]
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: emails
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: emails}
  minReplicas: 0
  # Set by the weakest downstream: the mail relay takes 10 connections, at 1 a pod.
  maxReplicas: 10
  metrics: # The value is the replicas, so the target stays 1.
    - type: External
      external:
        metric:
          name: desired_replicas
          selector: {matchLabels: {signal: emails}}
        target: {type: AverageValue, averageValue: "1"}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300 # Replicas fall only after 5 minutes of lower proposals.
