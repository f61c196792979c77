# Cases for `promtool test rules`. The instances a and b are two replicas, which must give one alert between them.
rule_files: [alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a hold on any replica fires once it lasts
    interval: 1m
    input_series:
      - {series: 'queuewake_signal_held{instance="a", namespace="shop", signal="both"}', values: 1x20}
      - {series: 'queuewake_signal_held{instance="b", namespace="shop", signal="both"}', values: 1x20}
      - {series: 'queuewake_signal_held{instance="a", namespace="shop", signal="one"}', values: 0x20}
      - {series: 'queuewake_signal_held{instance="b", namespace="shop", signal="one"}', values: 1x20}
      - {series: 'queuewake_signal_held{instance="a", namespace="shop", signal="brief"}', values: 1x5 0 1x13}
    alert_rule_test:
      - {alertname: QueuewakeSignalHeld, eval_time: 9m}
      - alertname: QueuewakeSignalHeld
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, signal: both}
            exp_annotations:
              summary: "shop/both is held: its workers cannot scale down, and may not wake."
              runbook: docs/guides/alerts.md#queuewakesignalheld
          - exp_labels: {severity: warning, namespace: shop, signal: one}
            exp_annotations:
              summary: "shop/one is held: its workers cannot scale down, and may not wake."
              runbook: docs/guides/alerts.md#queuewakesignalheld

  - name: a queue that one replica has seen exists
    interval: 1m
    input_series:
      - {series: 'queuewake_signal_never_seen{instance="a", namespace="shop", signal="typo"}', values: 1x70}
      - {series: 'queuewake_signal_never_seen{instance="b", namespace="shop", signal="typo"}', values: 1x70}
      - {series: 'queuewake_signal_never_seen{instance="a", namespace="shop", signal="rare"}', values: 0x70}
      - {series: 'queuewake_signal_never_seen{instance="b", namespace="shop", signal="rare"}', values: 1x70}
    alert_rule_test:
      - {alertname: QueuewakeQueueNeverSeen, eval_time: 59m}
      - alertname: QueuewakeQueueNeverSeen
        eval_time: 61m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, signal: typo}
            exp_annotations:
              summary: "The queue of shop/typo has never been seen: its name may be wrong."
              runbook: docs/guides/alerts.md#queuewakequeueneverseen

  - name: a pin lasts across a change of pods
    interval: 1m
    input_series:
      - {series: 'queuewake_signal_pinned{instance="a", namespace="shop", signal="orders", pin="Awake"}', values: 1x120 stale}
      - {series: 'queuewake_signal_pinned{instance="b", namespace="shop", signal="orders", pin="Awake"}', values: _x120 1x130}
      - {series: 'queuewake_signal_pinned{instance="c", namespace="shop", signal="orders", pin="Awake"}', values: _x120 1x130}
      - {series: 'queuewake_signal_pinned{instance="a", namespace="shop", signal="lifted", pin="Asleep"}', values: 1x60 stale}
    alert_rule_test:
      - {alertname: QueuewakeLastingPin, eval_time: 239m}
      - alertname: QueuewakeLastingPin
        eval_time: 241m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, signal: orders, pin: Awake}
            exp_annotations:
              summary: shop/orders has been pinned Awake for hours.
              runbook: docs/guides/alerts.md#queuewakelastingpin

  - name: work at zero fires whether or not queuewake calls it stranded
    interval: 1m
    input_series:
      - {series: 'queuewake_queue_depth{instance="a", namespace="shop", signal="orders"}', values: 3x10}
      - {series: 'queuewake_queue_depth{instance="b", namespace="shop", signal="orders"}', values: 3x10}
      - {series: 'queuewake_hpa_info{instance="a", namespace="shop", signal="orders", hpa="workers"}', values: 1x10}
      - {series: 'queuewake_hpa_info{instance="b", namespace="shop", signal="orders", hpa="workers"}', values: 1x10}
      - {series: 'queuewake_replicas{instance="a", namespace="shop", hpa="workers"}', values: 0x10}
      - {series: 'queuewake_replicas{instance="b", namespace="shop", hpa="workers"}', values: 0x10}
      - {series: 'queuewake_work_stranded{instance="a", namespace="shop", signal="orders"}', values: 0x4 1x5}
      - {series: 'queuewake_work_stranded{instance="a", namespace="shop", signal="refunds"}', values: 0x4 1x5}
      - {series: 'queuewake_work_stranded{instance="b", namespace="shop", signal="refunds"}', values: 0x4 1x5}
    alert_rule_test:
      - {alertname: QueuewakeWorkWaitingAtZero, eval_time: 1m}
      - alertname: QueuewakeWorkWaitingAtZero
        eval_time: 3m
        exp_alerts:
          - &orders-wait
            exp_labels: {severity: critical, namespace: shop, signal: orders}
            exp_annotations:
              summary: Work waits in shop/orders while its workers are at zero.
              runbook: docs/guides/alerts.md#queuewakeworkwaitingatzero
      - alertname: QueuewakeWorkWaitingAtZero
        eval_time: 8m
        exp_alerts:
          - *orders-wait
          - exp_labels: {severity: critical, namespace: shop, signal: refunds}
            exp_annotations:
              summary: Work waits in shop/refunds while its workers are at zero.
              runbook: docs/guides/alerts.md#queuewakeworkwaitingatzero

  - name: an empty queue, a second workload that is up, and a pin are no work at zero
    interval: 1m
    input_series:
      - {series: 'queuewake_replicas{namespace="shop", hpa="asleep"}', values: 0x10}
      - {series: 'queuewake_replicas{namespace="shop", hpa="awake"}', values: 1x10}
      - {series: 'queuewake_queue_depth{namespace="shop", signal="empty"}', values: 0x10}
      - {series: 'queuewake_hpa_info{namespace="shop", signal="empty", hpa="asleep"}', values: 1x10}
      - {series: 'queuewake_queue_depth{namespace="shop", signal="shared"}', values: 3x10}
      - {series: 'queuewake_hpa_info{namespace="shop", signal="shared", hpa="asleep"}', values: 1x10}
      - {series: 'queuewake_hpa_info{namespace="shop", signal="shared", hpa="awake"}', values: 1x10}
      - {series: 'queuewake_queue_depth{namespace="shop", signal="pinned"}', values: 3x10}
      - {series: 'queuewake_hpa_info{namespace="shop", signal="pinned", hpa="asleep"}', values: 1x10}
      - {series: 'queuewake_work_stranded{namespace="shop", signal="pinned"}', values: 1x10}
      - {series: 'queuewake_signal_pinned{namespace="shop", signal="pinned", pin="Asleep"}', values: 1x10}
    alert_rule_test:
      - {alertname: QueuewakeWorkWaitingAtZero, eval_time: 10m}

  - name: a backlog that grows fires, and neither a burst that drains nor a young queue does
    interval: 1m
    input_series:
      - {series: 'queuewake_queue_depth{instance="a", namespace="shop", signal="orders"}', values: 0+900x30}
      - {series: 'queuewake_queue_depth{instance="b", namespace="shop", signal="orders"}', values: 0+900x30}
      - {series: 'queuewake_oldest_message_age_seconds{instance="a", namespace="shop", signal="orders"}', values: 0+45x30}
      - {series: 'queuewake_queue_depth{namespace="shop", signal="burst"}', values: 0x5 9000-100x24}
      - {series: 'queuewake_oldest_message_age_seconds{namespace="shop", signal="burst"}', values: 0x5 0+60x24}
      - {series: 'queuewake_queue_depth{namespace="shop", signal="young"}', values: 0+10x30}
      - {series: 'queuewake_oldest_message_age_seconds{namespace="shop", signal="young"}', values: 5x30}
    alert_rule_test:
      - {alertname: QueuewakeBacklogGrowing, eval_time: 14m}
      - alertname: QueuewakeBacklogGrowing
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, signal: orders}
            exp_annotations:
              summary: The backlog of shop/orders grows faster than its workers clear it.
              runbook: docs/guides/alerts.md#queuewakebackloggrowing

  - name: crashes fire once they last
    interval: 1m
    input_series:
      - {series: 'queuewake_pods_crashing{instance="a", namespace="shop", signal="orders"}', values: 1x10}
      - {series: 'queuewake_pods_crashing{instance="b", namespace="shop", signal="orders"}', values: 1x10}
      - {series: 'queuewake_pods_crashing{instance="a", namespace="shop", signal="once"}', values: 1x2 stale}
    alert_rule_test:
      - {alertname: QueuewakePodsCrashing, eval_time: 4m}
      - alertname: QueuewakePodsCrashing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, signal: orders}
            exp_annotations:
              summary: The workers of shop/orders crash while there is work.
              runbook: docs/guides/alerts.md#queuewakepodscrashing

  - name: a stuck wake fires although its reason changes
    interval: 1m
    input_series:
      - {series: 'queuewake_wake_stuck{instance="a", namespace="shop", hpa="orders", reason="Unschedulable"}', values: 1x2 stale}
      - {series: 'queuewake_wake_stuck{instance="a", namespace="shop", hpa="orders", reason="ImagePull"}', values: _x3 1x4 stale}
      - {series: 'queuewake_wake_stuck{instance="b", namespace="shop", hpa="orders", reason="ImagePull"}', values: _x3 1x4 stale}
    alert_rule_test:
      - {alertname: QueuewakeWakeStuck, eval_time: 4m}
      - alertname: QueuewakeWakeStuck
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, hpa: orders}
            exp_annotations:
              summary: The wake of shop/orders is stuck.
              runbook: docs/guides/alerts.md#queuewakewakestuck
      - {alertname: QueuewakeWakeStuck, eval_time: 9m}

  - name: age is held against the strictest SLO, and is not added up over replicas
    interval: 1m
    input_series:
      - {series: 'queuewake_oldest_message_age_seconds{instance="a", namespace="shop", signal="jobs"}', values: 100x5 180x5}
      - {series: 'queuewake_oldest_message_age_seconds{instance="b", namespace="shop", signal="jobs"}', values: 100x5 180x5}
      - {series: 'queuewake_hpa_info{instance="a", namespace="shop", signal="jobs", hpa="orders"}', values: 1x11}
      - {series: 'queuewake_hpa_info{instance="b", namespace="shop", signal="jobs", hpa="orders"}', values: 1x11}
      - {series: 'queuewake_hpa_info{instance="a", namespace="shop", signal="jobs", hpa="no-policy"}', values: 1x11}
      - {series: 'queuewake_canary_slo_seconds{instance="a", namespace="shop", hpa="orders", policy="strict"}', values: 120x11}
      - {series: 'queuewake_canary_slo_seconds{instance="b", namespace="shop", hpa="orders", policy="strict"}', values: 120x11}
      - {series: 'queuewake_canary_slo_seconds{instance="a", namespace="shop", hpa="orders", policy="lax"}', values: 600x11}
    alert_rule_test:
      - {alertname: QueuewakeAgeOverSLO, eval_time: 7m}
      - alertname: QueuewakeAgeOverSLO
        eval_time: 9m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, hpa: orders}
            exp_annotations:
              summary: Work for shop/orders has waited 3m 0s, which is over its SLO.
              runbook: docs/guides/alerts.md#queuewakeageoverslo

  - name: only the phase Failed fires
    interval: 1m
    input_series:
      - {series: 'queuewake_canary_phase{instance="a", namespace="shop", hpa="orders", policy="trial", phase="Running"}', values: 1x2 0x2}
      - {series: 'queuewake_canary_phase{instance="a", namespace="shop", hpa="orders", policy="trial", phase="Failed"}', values: 0x2 1x2}
      - {series: 'queuewake_canary_phase{instance="b", namespace="shop", hpa="orders", policy="trial", phase="Failed"}', values: 0x2 1x2}
    alert_rule_test:
      - {alertname: QueuewakeCanaryFailed, eval_time: 2m}
      - alertname: QueuewakeCanaryFailed
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, hpa: orders, policy: trial}
            exp_annotations:
              summary: The canary shop/trial has failed.
              runbook: docs/guides/alerts.md#queuewakecanaryfailed

  - name: the leader goes, the other takes over, loses the Lease, and goes too
    interval: 1m
    input_series:
      - {series: 'queuewake_leader{instance="a"}', values: 1x4 stale}
      - {series: 'queuewake_leader{instance="b"}', values: 0x5 1x3 0x4 stale}
    alert_rule_test:
      - {alertname: QueuewakeLeaderless, eval_time: 4m}
      - {alertname: QueuewakeLeaderless, eval_time: 5m}
      - alertname: QueuewakeLeaderless
        eval_time: 13m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: No replica of queuewake leads, so status, Events and verdicts are not written.
              runbook: docs/guides/alerts.md#queuewakeleaderless
      - {alertname: QueuewakeDown, eval_time: 13m}
      - {alertname: QueuewakeDown, eval_time: 16m}
      - alertname: QueuewakeDown
        eval_time: 18m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No replica of queuewake can be scraped. If none runs, sleeping workloads do not wake.
              runbook: docs/guides/alerts.md#queuewakedown
      - {alertname: QueuewakeLeaderless, eval_time: 18m}

  - name: 429s alone, then with a backlog, then the backlog alone
    interval: 1m
    input_series:
      - {series: 'queuewake_kube_requests_total{instance="a", code="200"}', values: 0+600x45}
      - {series: 'queuewake_kube_requests_total{instance="a", code="429"}', values: 0+30x30 900x14}
      - {series: 'queuewake_kube_requests_total{instance="b", code="429"}', values: 0+30x30 900x14}
      - {series: 'queuewake_workqueue_oldest_age_seconds{instance="a", queue="status"}', values: 20x15 90x29}
      - {series: 'queuewake_workqueue_oldest_age_seconds{instance="b", queue="status"}', values: 20x45}
    alert_rule_test:
      - {alertname: QueuewakeThrottled, eval_time: 15m}
      - {alertname: QueuewakeThrottled, eval_time: 19m}
      - alertname: QueuewakeThrottled
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: The API server answers queuewake with 429, and its work is backing up.
              runbook: docs/guides/alerts.md#queuewakethrottled
      - {alertname: QueuewakeThrottled, eval_time: 45m}

  - name: a JobWaker that stays starved or blocked fires once, though the reason changes
    interval: 1m
    input_series:
      - {series: 'queuewake_jobs_unserved_depth{instance="a", namespace="shop", waker="starved"}', values: 40+5x20}
      - {series: 'queuewake_jobs_unserved_depth{instance="b", namespace="shop", waker="starved"}', values: 40+5x20}
      - {series: 'queuewake_jobs_unserved_depth{instance="a", namespace="shop", waker="supplied"}', values: 9x8 0 9x10}
      - {series: 'queuewake_jobs_unserved_depth{instance="a", namespace="shop", waker="blocked"}', values: 0x20}
      - {series: 'queuewake_jobs_blocked{instance="a", namespace="shop", waker="blocked", reason="NoTierFits"}', values: 1x7 stale}
      - {series: 'queuewake_jobs_blocked{instance="a", namespace="shop", waker="blocked", reason="Refused"}', values: _x8 1x12}
    alert_rule_test:
      - {alertname: QueuewakeJobsNotResumed, eval_time: 14m}
      - alertname: QueuewakeJobsNotResumed
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, waker: blocked}
            exp_annotations:
              summary: The JobWaker shop/blocked is blocked, or has a backlog and no Job left to resume.
              runbook: docs/guides/alerts.md#queuewakejobsnotresumed
          - exp_labels: {severity: warning, namespace: shop, waker: starved}
            exp_annotations:
              summary: The JobWaker shop/starved is blocked, or has a backlog and no Job left to resume.
              runbook: docs/guides/alerts.md#queuewakejobsnotresumed

  - name: an API that another adapter owns is not also a failure to register
    interval: 1m
    input_series:
      - {series: 'queuewake_api_registered{instance="a", api_service="taken"}', values: 0x15}
      - {series: 'queuewake_api_owned_elsewhere{instance="a", api_service="taken", owner="keda/metrics"}', values: 1x15}
      - {series: 'queuewake_api_owned_elsewhere{instance="b", api_service="taken", owner="keda/metrics"}', values: 1x15}
      - {series: 'queuewake_api_registered{instance="a", api_service="refused"}', values: 0x15}
      - {series: 'queuewake_api_registered{instance="b", api_service="refused"}', values: 0x15}
      - {series: 'queuewake_api_registered{instance="a", api_service="ours"}', values: 1x15}
      - {series: 'queuewake_api_registered{instance="b", api_service="ours"}', values: 0x15}
    alert_rule_test:
      - {alertname: QueuewakeAPIOwnedElsewhere, eval_time: 9m}
      - {alertname: QueuewakeAPINotRegistered, eval_time: 9m}
      - alertname: QueuewakeAPIOwnedElsewhere
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, api_service: taken, owner: keda/metrics}
            exp_annotations:
              summary: taken belongs to keda/metrics, so HPAs cannot reach queuewake through it.
              runbook: docs/guides/alerts.md#queuewakeapiownedelsewhere
      - alertname: QueuewakeAPINotRegistered
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, api_service: refused}
            exp_annotations:
              summary: queuewake cannot register refused.
              runbook: docs/guides/alerts.md#queuewakeapinotregistered

  # The clock starts at 0, so 259500 is three days and five minutes away.
  - name: one replica that does not renew its certificate is enough
    interval: 1m
    input_series:
      - {series: 'queuewake_certificate_expiry_timestamp_seconds{instance="a", certificate="serving"}', values: 259500x20}
      - {series: 'queuewake_certificate_expiry_timestamp_seconds{instance="b", certificate="serving"}', values: 9000000x20}
      - {series: 'queuewake_certificate_expiry_timestamp_seconds{instance="a", certificate="ca"}', values: 9000000x20}
    alert_rule_test:
      - {alertname: QueuewakeCertificateExpiring, eval_time: 14m}
      - alertname: QueuewakeCertificateExpiring
        eval_time: 17m
        exp_alerts:
          - exp_labels: {severity: critical, certificate: serving}
            exp_annotations:
              summary: queuewake's serving certificate has less than three days left.
              runbook: docs/guides/alerts.md#queuewakecertificateexpiring
