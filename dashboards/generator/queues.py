"""Queues: the work, the workers, and what waking them did to a dependency, on one time axis."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from .parts import BY_HPA, BY_SIGNAL, Panel, drill, graph, listing, page, steps
from .promql import SIGNAL, signal_gauge, wake_quantile, workload_gauge


def build() -> Dashboard:
    """The dashboard."""
    rows = {"Work and workers": _work(), "Cold starts and dependencies": _cold_starts(), "Holds and pins": _holds()}
    return page("queues", "Queues", "The work that waits, and the workers that take it.", rows, by_hpa=True)


def _work() -> list[Panel]:
    depth = steps(
        "Depth by part",
        "Ready, in flight and due. A gap means that the signal was stale, not that the queue was empty.",
        {BY_SIGNAL + " {{part}}": signal_gauge("queuewake_queue_items", "part")},
    )
    age = graph(
        "Oldest age",
        "How long the oldest waiting item has waited.",
        "s",
        {BY_SIGNAL: signal_gauge("queuewake_oldest_message_age_seconds")},
    )
    rates = graph(
        "Arrivals and processing",
        "Items a second, over the last minute. A gap means that they could not be counted.",
        "short",
        {
            BY_SIGNAL + " in": signal_gauge("queuewake_arrival_rate"),
            BY_SIGNAL + " out": signal_gauge("queuewake_processing_rate"),
        },
    )
    replicas = steps(
        "Replicas",
        "What each workload asks for, and its Ready pods.",
        {BY_HPA: workload_gauge("queuewake_replicas"), BY_HPA + " ready": workload_gauge("queuewake_ready_pods")},
    )
    return [*(drill(panel, "wakes", "signal") for panel in (depth, age, rates)), drill(replicas, "wakes", "hpa")]


def _cold_starts() -> list[Panel]:
    cold_start = graph(
        "Cold start, p95 over $window",
        "From replicas raised to the first Ready pod. A wake that never got there counts as 15 minutes.",
        "s",
        {BY_HPA: wake_quantile(0.95, "queuewake_cold_start_seconds", "namespace", "hpa")},
    )
    errors = graph(
        "Dependency errors",
        "The result of a CanaryPolicy's errorRate query, in that query's own unit.",
        "short",
        {BY_HPA: workload_gauge("queuewake_dependency_error_rate")},
    )
    return [drill(cold_start, "wakes", "hpa"), drill(errors, "wakes", "hpa")]


def _holds() -> list[Panel]:
    holds = steps(
        "Holds",
        "1 while a signal is stale or recovering on any replica, so that scale-down waits.",
        {BY_SIGNAL: signal_gauge("queuewake_signal_held")},
    )
    pins = listing("Pinned now", "Signals with a pin.", signal_gauge("queuewake_signal_pinned", "pin"), width=6)
    never_seen = listing(
        "Never seen",
        "Signals of whose queue no replica has found a trace. Its name may be wrong.",
        f"min by (namespace, signal) (queuewake_signal_never_seen{{{SIGNAL}}}) == 1",
        width=6,
    )
    return [drill(holds, "adapter", "signal"), drill(pins, "wakes", "signal"), drill(never_seen, "adapter", "signal")]
