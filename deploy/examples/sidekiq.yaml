# Sidekiq workers on two queues.
apiVersion: v1
kind: Secret
metadata:
  name: sidekiq-broker
stringData:
  password: change-me
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueBroker
metadata:
  name: sidekiq
spec:
  redis:
    url: redis://redis:6379/0
    passwordFrom: {secretKeyRef: {name: sidekiq-broker, key: password}}
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueSignal
metadata:
  name: sidekiq
spec:
  broker: sidekiq
  source:
    sidekiq:
      queues: [critical, default] # The worker's -q options.
  maxWait: 1m # The HPA gets the fewest pods that keep each wait within this.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: sidekiq
spec:
  # No replicas here: the HPA owns that field.
  selector:
    matchLabels: {app: sidekiq}
  template:
    metadata:
      labels: {app: sidekiq}
    spec:
      # Longer than Sidekiq's -t, after which it puts unfinished jobs back. A killed process loses them.
      terminationGracePeriodSeconds: 35
      containers:
        - name: worker
          image: registry.example/shop:1.0 # Your application.
          command: [bundle, exec, sidekiq, -q, critical, -q, default, -c, "5", -t, "25"]
          env:
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: sidekiq-broker, key: password}}
            - {name: REDIS_URL, value: "redis://:$(REDIS_PASSWORD)@redis:6379/0"}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: sidekiq
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: sidekiq}
  minReplicas: 0
  # Set by the weakest downstream: the database takes 50 connections, at 5 a pod.
  maxReplicas: 10
  metrics: # The value is the replicas, so the target stays 1.
    - type: External
      external:
        metric:
          name: desired_replicas
          selector: {matchLabels: {signal: sidekiq}}
        target: {type: AverageValue, averageValue: "1"}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300 # Replicas fall only after 5 minutes of lower proposals.
