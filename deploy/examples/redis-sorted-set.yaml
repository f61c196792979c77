# Timers in a Redis sorted set. Producers run: ZADD timers DUE_UNIX_SECONDS MESSAGE
apiVersion: v1
kind: Secret
metadata:
  name: timers-broker
stringData:
  password: change-me
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueBroker
metadata:
  name: timers
spec:
  redis:
    url: redis://redis:6379/0
    passwordFrom: {secretKeyRef: {name: timers-broker, key: password}}
---
apiVersion: queuewake.dev/v1alpha1
kind: QueueSignal
metadata:
  name: timers
spec:
  broker: timers
  source:
    redisSortedSet:
      key: timers
      score: UnixSeconds
  linger: 30s # A claimed timer cannot be seen, so this covers the longest job (20 s).
  lookAhead: 30s # Longer than a cold start, so that a worker is up when a timer comes due.
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: timers
spec:
  # No replicas here: the HPA owns that field.
  selector:
    matchLabels: {app: timers}
  template:
    metadata:
      labels: {app: timers}
    spec:
      # A scale-down may pick a busy pod. A claimed timer no longer counts, so allow for the longest job (20 s).
      terminationGracePeriodSeconds: 30
      containers:
        - name: worker
          image: redis:8-alpine
          env:
            - {name: REDIS_URL, value: "redis://redis:6379/0"}
            - name: REDISCLI_AUTH
              valueFrom: {secretKeyRef: {name: timers-broker, key: password}}
          # A stand-in for your worker. On SIGTERM it finishes its job and takes no other.
          command:
            - sh
            - -c
            - |
              redis() { redis-cli -e -u "$REDIS_URL" "$@"; }
              trap 'stopping=1' TERM
              until [ "$stopping" ]; do
                job=$(redis ZRANGE timers -inf "$(date +%s)" BYSCORE LIMIT 0 1) || exit
                [ "$job" ] || { sleep 1; continue; }
                [ "$(redis ZREM timers "$job")" = 1 ] || continue # Another pod claimed it.
                echo "working on $job"; sleep 1
              done
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: timers
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: timers}
  minReplicas: 0
  # Set by the weakest downstream: the push service allows 50 requests a second, at 10 a pod.
  maxReplicas: 5
  metrics: # The larger proposal wins.
    # A pod runs one timer at a time, so each due timer asks for one. Later timers do not count.
    - type: External
      external:
        metric:
          name: queue_depth
          selector: {matchLabels: {signal: timers}}
        target: {type: AverageValue, averageValue: "1"}
    # replicas = ceil(age / 30): an oldest wait of 100 s asks for 4, however short the queue is.
    - type: External
      external:
        metric:
          name: oldest_message_age_seconds
          selector: {matchLabels: {signal: timers}}
        target: {type: AverageValue, averageValue: "30"}
  behavior:
    scaleDown:
      stabilizationWindowSeconds: 300 # Replicas fall only after 5 minutes of lower proposals.
