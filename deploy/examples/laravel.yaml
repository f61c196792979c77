# Laravel workers on two queues of the redis driver.
apiVersion: v1
kind: Secret
metadata:
  name: laravel-broker
stringData:
  password: change-me
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueBroker
metadata:
  name: laravel
spec:
  redis:
    url: redis://redis:6379/0
    passwordFrom: {secretKeyRef: {name: laravel-broker, key: password}}
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueSignal
metadata:
  name: laravel
spec:
  broker: laravel
  source:
    laravel:
      queues: [high, default] # The worker's --queue.
      prefix: shop-database- # The application's REDIS_PREFIX.
  maxWait: 1m # The HPA gets the fewest pods that keep each wait within this.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: laravel
spec:
  # No replicas here: the HPA owns that field.
  selector:
    matchLabels: {app: laravel}
  template:
    metadata:
      labels: {app: laravel}
    spec:
      # On SIGTERM the worker finishes its job, which may take as long as --timeout.
      terminationGracePeriodSeconds: 70
      containers:
        - name: worker
          image: registry.example/shop:1.0 # Your application.
          command: [php, artisan, "queue:work", redis, "--queue=high,default", --timeout=60]
          env:
            - {name: REDIS_HOST, value: redis}
            - {name: REDIS_PREFIX, value: shop-database-}
            - name: REDIS_PASSWORD
              valueFrom: {secretKeyRef: {name: laravel-broker, key: password}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: laravel
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: laravel}
  minReplicas: 0
  # Set by the weakest downstream: the mail relay takes 10 connections, at 1 a pod.
  maxReplicas: 10
  metrics: # The value is the replicas, so the target stays 1.
    - type: External
      external:
        metric:
          name: desired_replicas
          selector: {matchLabels: {signal: laravel}}
        target: {type: AverageValue, averageValue: "1"}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300 # Replicas fall only after 5 minutes of lower proposals.
