# Short messages on a Redis stream. Producers run: XADD events * body MESSAGE
# The HPA reads Object metrics, which work even where another adapter owns the external metrics API.
apiVersion: v1
kind: Secret
metadata:
  name: events-broker
stringData:
  password: change-me
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueBroker
metadata:
  name: events
spec:
  redis:
    url: redis://redis:6379/0
    passwordFrom: {secretKeyRef: {name: events-broker, key: password}}
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueSignal
metadata:
  name: events
spec:
  broker: events
  source:
    redisStream: # Undelivered and pending entries both count.
      key: events
      group: workers
  maxWait: 1m # The HPA gets the fewest pods that keep each wait within this.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: events
spec:
  # No replicas here: the HPA owns that field.
  selector:
    matchLabels: {app: events}
  template:
    metadata:
      labels: {app: events}
    spec:
      # A scale-down may pick a busy pod. Allow for one wait (2 s) and the longest job (20 s).
      terminationGracePeriodSeconds: 30
      containers:
        - name: worker
          image: redis:8-alpine
          env:
            - {name: REDIS_URL, value: "redis://redis:6379/0"}
            - name: REDISCLI_AUTH
              valueFrom: {secretKeyRef: {name: events-broker, key: password}}
          # A stand-in for your worker. On SIGTERM it finishes its job and takes no other.
          command:
            - sh
            - -c
            - |
              redis() { redis-cli -e -u "$REDIS_URL" "$@"; }
              redis XGROUP CREATE events workers 0 MKSTREAM 2>&1 | grep -E '^(OK|BUSYGROUP)' || exit
              trap 'stopping=1' TERM
              until [ "$stopping" ]; do
                reply=$(redis XREADGROUP GROUP workers "$(hostname)" COUNT 1 BLOCK 2000 STREAMS events '>') || exit
                id=$(echo "$reply" | sed -n 2p)
                [ "$id" ] || continue
                echo "working on $id"; sleep 1
                redis XACK events workers "$id" >/dev/null
              done
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: events
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: events}
  minReplicas: 0
  # Set by the weakest downstream: the database spares 100 connections, at 5 a pod.
  maxReplicas: 20
  metrics: # The value is the replicas, so the target stays 1.
    - type: Object
      object:
        describedObject: {apiVersion: queuewake.dev/v1alpha1, kind: QueueSignal, name: events}
        metric: {name: desired_replicas}
        target: {type: AverageValue, averageValue: "1"}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300 # Replicas fall only after 5 minutes of lower proposals.
