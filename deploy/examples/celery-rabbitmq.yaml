# Celery on a classic RabbitMQ queue. Producers run: app.send_task("job", [5])
# Before you use quorum queues with delayed tasks, read docs/reference/frameworks/celery.md.
apiVersion: v1
kind: Secret
metadata:
  name: celery-rabbitmq-broker
stringData:
  username: celery # Needs the management tag.
  password: change-me
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueBroker
metadata:
  name: celery-rabbitmq
spec:
  rabbitmq:
    url: amqp://rabbitmq:5672/%2f
    managementUrl: http://rabbitmq:15672 # Without it, prefetched and running tasks do not count.
    usernameFrom: {secretKeyRef: {name: celery-rabbitmq-broker, key: username}}
    passwordFrom: {secretKeyRef: {name: celery-rabbitmq-broker, key: password}}
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueSignal
metadata:
  name: celery-rabbitmq
spec:
  broker: celery-rabbitmq
  source:
    rabbitmq:
      queues: [celery]
      acksLate: true # As the worker sets it.
  whenMissing: Wake # The worker declares the queue.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: celery-rabbitmq
spec:
  # No replicas here: the HPA owns that field.
  selector:
    matchLabels: {app: celery-rabbitmq}
  template:
    metadata:
      labels: {app: celery-rabbitmq}
    spec:
      # A scale-down may pick a busy pod. Allow for the longest task (60 s) and a margin.
      terminationGracePeriodSeconds: 90
      containers:
        - name: worker
          image: python:3.13-slim
          env:
            - {name: BROKER_URL, value: "amqp://rabbitmq:5672/%2f"}
            - name: BROKER_USERNAME
              valueFrom: {secretKeyRef: {name: celery-rabbitmq-broker, key: username}}
            - name: BROKER_PASSWORD
              valueFrom: {secretKeyRef: {name: celery-rabbitmq-broker, key: password}}
          # A stand-in for your worker. No -B: beat must run where it is never scaled to zero.
          command: [sh, -c, 'pip install -q "celery==5.7.0" && exec python -u -c "$0"']
          args:
            - |
              import os, time, celery
              app = celery.Celery(broker=os.environ["BROKER_URL"])
              app.conf.broker_user = os.environ["BROKER_USERNAME"]
              app.conf.broker_password = os.environ["BROKER_PASSWORD"]
              app.conf.task_acks_late = True  # A task counts until it ends.
              app.conf.worker_prefetch_multiplier = 1  # Leaves waiting tasks to new pods.
              @app.task(name="job")
              def job(seconds):
                  time.sleep(seconds)
              app.worker_main(["worker", "--concurrency=4", "--loglevel=INFO"])
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: celery-rabbitmq
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: celery-rabbitmq}
  minReplicas: 0
  # Set by the weakest downstream: the database takes 40 connections, at 4 a pod.
  maxReplicas: 10
  metrics: # The larger proposal wins.
    # The target is a pod's concurrency. replicas = ceil(depth / 4): 9 tasks ask for 3.
    - type: External
      external:
        metric:
          name: queue_depth
          selector: {matchLabels: {signal: celery-rabbitmq}}
        target: {type: AverageValue, averageValue: "4"}
    # replicas = ceil(age / 30): an oldest wait of 100 s asks for 4, however short the queue is.
    - type: External
      external:
        metric:
          name: oldest_message_age_seconds
          selector: {matchLabels: {signal: celery-rabbitmq}}
        target: {type: AverageValue, averageValue: "30"}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300 # Replicas fall only after 5 minutes of lower proposals.
