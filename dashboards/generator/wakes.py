"""Wakes and canaries: how long waking takes, where it sticks, and whether sleeping pays."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from .parts import BY_HPA, Panel, drill, graph, listing, page, steps
from .promql import NAMESPACE, counted, signal_gauge, wake_quantile, waker_gauge, wakes_counted, workload_gauge


def build() -> Dashboard:
    """The dashboard."""
    rows = {"Wakes": _wakes(), "Trouble": _trouble(), "Canaries": _canaries(), "Jobs": _jobs()}
    return page("wakes", "Wakes and canaries", "How workloads wake, and whether they should sleep.", rows, by_hpa=True)


def _percentiles(title: str, description: str, histogram: str) -> Panel:
    queries = {"p50": wake_quantile(0.5, histogram), "p95": wake_quantile(0.95, histogram)}
    return graph(f"{title} over $window", description, "s", queries, width=8)


def _wakes() -> list[Panel]:
    phases = counted(f"queuewake_wake_phase_seconds_bucket{{{NAMESPACE}}}")
    return [
        _percentiles("Wake latency", "From work to replicas raised.", "queuewake_wake_latency_seconds"),
        _percentiles("Cold start", "From replicas raised to the first Ready pod.", "queuewake_cold_start_seconds"),
        _percentiles(
            "Time to first work", "From work to the first item taken.", "queuewake_time_to_first_work_seconds"
        ),
        graph(
            "Latency by phase, p95 over $window",
            "Of all workloads in the namespaces. Percentiles do not add up, and image_pull lies inside init and start.",
            "s",
            {"{{phase}}": f"histogram_quantile(0.95, sum by (le, phase) ({phases}))"},
        ),
        steps(
            "Wakes in $window",
            "Wakes that have ended, by who raised the replicas and how it went.",
            {"{{trigger}} {{outcome}}": wakes_counted("queuewake_wakes_total", "trigger", "outcome")},
        ),
    ]


def _trouble() -> list[Panel]:
    stuck = steps(
        "Stuck wakes",
        "1 while a wake is stuck. `kubectl get queuesignals` has the whole message.",
        {BY_HPA + " {{reason}}": workload_gauge("queuewake_wake_stuck", "reason")},
    )
    stranded = listing(
        "Stranded work",
        "Work waits at zero, and nothing will wake its workload.",
        signal_gauge("queuewake_work_stranded") + " == 1",
    )
    return [drill(stuck, "queues", "hpa"), drill(stranded, "queues", "signal")]


def _canaries() -> list[Panel]:
    phases = listing(
        "Phase",
        "Where each CanaryPolicy stands.",
        workload_gauge("queuewake_canary_phase", "policy", "phase") + " == 1",
        width=7,
    )
    checks = listing(
        "Checks",
        "Each check's present result. `queuewake canary report` has the evidence.",
        workload_gauge("queuewake_canary_check", "policy", "check", "result"),
        width=10,
    )
    asleep = listing(
        "Time asleep",
        "The share of the dashboard's time range at zero replicas, of the part that was observed.",
        f"avg_over_time(({workload_gauge('queuewake_scaled_to_zero')})[$__range:])",
        value=("asleep", "percentunit"),
        width=7,
    )
    return [drill(panel, "queues", "hpa") for panel in [phases, checks, asleep]]


def _jobs() -> list[Panel]:
    waker = "{{namespace}}/{{waker}}"
    return [
        steps(
            "Jobs",
            "Each JobWaker's Jobs: those that the depth calls for, that run, and that are suspended.",
            {f"{waker} {count}": waker_gauge(f"queuewake_jobs_{count}") for count in ["wanted", "active", "waiting"]},
            width=8,
        ),
        steps(
            "Backlog with no Job left",
            "The depth beyond what the active Jobs cover, while no suspended Job is left to resume.",
            {waker: waker_gauge("queuewake_jobs_unserved_depth")},
            width=8,
        ),
        listing(
            "Blocked JobWakers",
            "`kubectl get jobwakers` has the whole message.",
            waker_gauge("queuewake_jobs_blocked", "reason") + " == 1",
            width=8,
        ),
    ]
