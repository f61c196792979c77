# Short messages on a Redis list. Producers run: LPUSH emails MESSAGE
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
    redisList:
      keys: [emails]
      processingKeys: ["emails:processing"] # A message counts until its worker is done with it.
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
      # A scale-down may pick a busy pod. Allow for one wait (2 s) and the longest job (20 s).
      terminationGracePeriodSeconds: 30
      containers:
        - name: worker
          image: redis:8-alpine
          env:
            - {name: REDIS_URL, value: "redis://redis:6379/0"}
            - name: REDISCLI_AUTH
              valueFrom: {secretKeyRef: {name: emails-broker, key: password}}
          # A stand-in for your worker. On SIGTERM it finishes its job and takes no other.
          command:
            - sh
            - -c
            - |
              redis() { redis-cli -e -u "$REDIS_URL" "$@"; }
              trap 'stopping=1' TERM
              until [ "$stopping" ]; do
                job=$(redis BLMOVE emails emails:processing RIGHT LEFT 2) || exit
                [ "$job" ] || continue
                echo "working on $job"; sleep 1
                redis LREM emails:processing 1 "$job" >/dev/null
              done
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
