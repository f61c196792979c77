# Prometheus rules for queuewake. docs/guides/alerts.md has a runbook for each.
# Every replica exports the same gauges, so each rule first folds them into one series.
groups:
  - name: queuewake.workloads
    rules:
      - alert: QueuewakeSignalHeld
        expr: max by (namespace, signal) (queuewake_signal_held) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.signal }} is held: its workers cannot scale down, and may not wake."
          runbook: docs/guides/alerts.md#queuewakesignalheld

      - alert: QueuewakeQueueNeverSeen
        expr: min by (namespace, signal) (queuewake_signal_never_seen) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.namespace }}/{{ $labels.signal }} has never been seen: its name may be wrong."
          runbook: docs/guides/alerts.md#queuewakequeueneverseen

      - alert: QueuewakeLastingPin
        expr: max by (namespace, signal, pin) (queuewake_signal_pinned) == 1
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.signal }} has been pinned {{ $labels.pin }} for hours."
          runbook: docs/guides/alerts.md#queuewakelastingpin

      - alert: QueuewakeWorkWaitingAtZero
        expr: |
          (
            max by (namespace, signal) (queuewake_queue_depth) > 0
            and
            max by (namespace, signal) (
              queuewake_hpa_info * on (namespace, hpa) group_left () max by (namespace, hpa) (queuewake_replicas)
            ) == 0
            or
            max by (namespace, signal) (queuewake_work_stranded) == 1
          )
          unless on (namespace, signal) queuewake_signal_pinned{pin="Asleep"}
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Work waits in {{ $labels.namespace }}/{{ $labels.signal }} while its workers are at zero."
          runbook: docs/guides/alerts.md#queuewakeworkwaitingatzero

      # The reason is left out: it can change during one wake, which would restart the wait.
      - alert: QueuewakeWakeStuck
        expr: max by (namespace, hpa) (queuewake_wake_stuck) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The wake of {{ $labels.namespace }}/{{ $labels.hpa }} is stuck."
          runbook: docs/guides/alerts.md#queuewakewakestuck

      - alert: QueuewakeAgeOverSLO
        expr: |
          max by (namespace, hpa) (
            queuewake_hpa_info * on (namespace, signal) group_left ()
            max by (namespace, signal) (queuewake_oldest_message_age_seconds)
          )
          > min by (namespace, hpa) (queuewake_canary_slo_seconds)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Work for {{ $labels.namespace }}/{{ $labels.hpa }} has waited {{ $value | humanizeDuration }}, which is over its SLO."
          runbook: docs/guides/alerts.md#queuewakeageoverslo

      # One burst that is being worked off is deeper than before for only five minutes.
      - alert: QueuewakeBacklogGrowing
        expr: |
          max by (namespace, signal) (queuewake_queue_depth) > max by (namespace, signal) (queuewake_queue_depth offset 5m)
          and
          max by (namespace, signal) (queuewake_oldest_message_age_seconds) > 120
          unless on (namespace, signal) queuewake_signal_pinned{pin="Asleep"}
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The backlog of {{ $labels.namespace }}/{{ $labels.signal }} grows faster than its workers clear it."
          runbook: docs/guides/alerts.md#queuewakebackloggrowing

      - alert: QueuewakePodsCrashing
        expr: max by (namespace, signal) (queuewake_pods_crashing) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The workers of {{ $labels.namespace }}/{{ $labels.signal }} crash while there is work."
          runbook: docs/guides/alerts.md#queuewakepodscrashing

      - alert: QueuewakeCanaryFailed
        expr: max by (namespace, hpa, policy) (queuewake_canary_phase{phase="Failed"}) == 1
        labels: {severity: warning}
        annotations:
          summary: "The canary {{ $labels.namespace }}/{{ $labels.policy }} has failed."
          runbook: docs/guides/alerts.md#queuewakecanaryfailed

      # Longer than a CronJob usually takes to supply the next Job.
      - alert: QueuewakeJobsNotResumed
        expr: |
          max by (namespace, waker) (queuewake_jobs_unserved_depth) > 0
          or
          max by (namespace, waker) (queuewake_jobs_blocked) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The JobWaker {{ $labels.namespace }}/{{ $labels.waker }} is blocked, or has a backlog and no Job left to resume."
          runbook: docs/guides/alerts.md#queuewakejobsnotresumed

  # These go by queuewake's own series, so the name of the scrape job does not matter.
  - name: queuewake.adapter
    rules:
      - alert: QueuewakeDown
        expr: absent(queuewake_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No replica of queuewake can be scraped. If none runs, sleeping workloads do not wake.
          runbook: docs/guides/alerts.md#queuewakedown

      - alert: QueuewakeLeaderless
        expr: max(queuewake_leader) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: No replica of queuewake leads, so status, Events and verdicts are not written.
          runbook: docs/guides/alerts.md#queuewakeleaderless

      - alert: QueuewakeThrottled
        expr: |
          sum(rate(queuewake_kube_requests_total{code="429"}[5m])) > 0.02
          and
          max(max_over_time(queuewake_workqueue_oldest_age_seconds[2m])) > 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The API server answers queuewake with 429, and its work is backing up.
          runbook: docs/guides/alerts.md#queuewakethrottled

      - alert: QueuewakeAPIOwnedElsewhere
        expr: max by (api_service, owner) (queuewake_api_owned_elsewhere) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.api_service }} belongs to {{ $labels.owner }}, so HPAs cannot reach queuewake through it."
          runbook: docs/guides/alerts.md#queuewakeapiownedelsewhere

      - alert: QueuewakeAPINotRegistered
        expr: |
          max by (api_service) (queuewake_api_registered) == 0
          unless on (api_service) queuewake_api_owned_elsewhere
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "queuewake cannot register {{ $labels.api_service }}."
          runbook: docs/guides/alerts.md#queuewakeapinotregistered

      - alert: QueuewakeCertificateExpiring
        expr: min by (certificate) (queuewake_certificate_expiry_timestamp_seconds) - time() < 3 * 24 * 3600
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "queuewake's {{ $labels.certificate }} certificate has less than three days left."
          runbook: docs/guides/alerts.md#queuewakecertificateexpiring
