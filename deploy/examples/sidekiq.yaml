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
  metrics: # The larger proposal wins.
    # replicas = ceil(depth / 100): 1 job asks for 1, and 250 ask for 3.
    - type: External
      external:
        metric:
          name: queue_depth
          selector: {matchLabels: {signal: sidekiq}}
        target: {type: AverageValue, averageValue: "100"}
    # replicas = ceil(age / 30): an oldest wait of 100 s asks for 4, however short the queue is.
    - type: External
      external:
        metric:
          name: oldest_message_age_seconds
          selector: {matchLabels: {signal: sidekiq}}
        target: {type: AverageValue, averageValue: "30"}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300 # Replicas fall only after 5 minutes of lower proposals.
