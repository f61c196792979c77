"""Adapter: queuewake's own health, and the control plane's view of gates and of our admission policies."""

from grafana_foundation_sdk.models.dashboard import Dashboard

from .parts import BY_SIGNAL, Panel, drill, graph, listing, page, steps
from .promql import NAMESPACE, counted, p99, rate, signal_gauge

BY_BROKER = "{{namespace}}/{{broker}}"
# The form that is loaded from disk has the longer names.
OUR_POLICIES = 'policy=~".+[.]queuewake[.]dev([.]static[.]k8s[.]io)?"'
CHECKS = "apiserver_validating_admission_policy_check"


def build() -> Dashboard:
    """The dashboard."""
    rows = {
        "Replicas": _replicas(),
        "Broker reads": _brokers(),
        "Metrics APIs": _metrics_apis(),
        "Kubernetes client": _client(),
        "Control plane": _control_plane(),
    }
    description = "The health of queuewake. Namespace and signal narrow only the broker reads."
    return page("adapter", "Adapter", description, rows, by_hpa=False)


def _replicas() -> list[Panel]:
    return [
        steps(
            "Replicas and leaders",
            "Every replica serves and may wake. Exactly one should lead: it writes status and Events.",
            {"replicas": "count(queuewake_leader)", "leaders": "sum(queuewake_leader)"},
            width=8,
        ),
        listing(
            "APIServices",
            "1 where the APIService is ours and correct. Empty without --register-apis.",
            "max by (api_service) (queuewake_api_registered)",
            value=("registered", "none"),
            width=8,
        ),
        listing(
            "Certificates",
            "The time until the first replica's certificate expires.",
            "min by (certificate) (queuewake_certificate_expiry_timestamp_seconds) - time()",
            value=("left", "s"),
            width=8,
        ),
    ]


def _brokers() -> list[Panel]:
    labels = ("namespace", "broker")
    reads = graph(
        "Reads",
        "The load on each broker. Every replica reads for itself, and this is their sum.",
        "reqps",
        {BY_BROKER: rate(f"queuewake_broker_reads_total{{{NAMESPACE}}}", *labels)},
    )
    errors = graph(
        "Failed reads",
        "A read and its retry count once.",
        "reqps",
        {BY_BROKER + " {{reason}}": rate(f"queuewake_broker_read_errors_total{{{NAMESPACE}}}", *labels, "reason")},
    )
    latency = graph(
        "Read latency, p99",
        "A broker has 3 s for each answer.",
        "s",
        {BY_BROKER: p99(f"queuewake_broker_read_duration_seconds_bucket{{{NAMESPACE}}}", *labels)},
    )
    age = graph(
        "Sample age",
        "The time since the last good read, on the replica that is furthest behind.",
        "s",
        {BY_SIGNAL: signal_gauge("queuewake_sample_age_seconds")},
    )
    return [*(drill(panel, "queues") for panel in [reads, errors, latency]), drill(age, "queues", "signal")]


def _metrics_apis() -> list[Panel]:
    requests = "queuewake_api_request_duration_seconds"
    return [
        graph(
            "Requests served",
            "A 503 is a hold: the HPA keeps its replicas.",
            "reqps",
            {"{{api}} {{code}}": rate(f"{requests}_count", "api", "code")},
        ),
        graph("API latency, p99", "How long an answer took.", "s", {"{{api}}": p99(f"{requests}_bucket", "api")}),
    ]


def _client() -> list[Panel]:
    return [
        graph(
            "Requests sent",
            "Each attempt. The code `error` means that there was no answer.",
            "reqps",
            {"{{code}}": rate("queuewake_kube_requests_total", "code")},
            width=8,
        ),
        graph(
            "429 rate",
            "Attempts that the API server turned away for load.",
            "reqps",
            {"429": rate('queuewake_kube_requests_total{code="429"}')},
            width=8,
        ),
        graph(
            "Request latency, p99",
            "How long the API server took.",
            "s",
            {"p99": p99("queuewake_kube_request_duration_seconds_bucket")},
            width=8,
        ),
        steps(
            "Workqueue and retry queue length",
            "Keys that wait for their turn, and keys that wait out a backoff, on the replica that has most.",
            {
                "{{queue}} waiting": "max by (queue) (queuewake_workqueue_depth)",
                "{{queue}} retrying": "max by (queue) (queuewake_workqueue_retrying)",
            },
            width=8,
        ),
        graph(
            "Workqueue oldest age",
            "If this rises with the 429 rate, the API server is holding queuewake back.",
            "s",
            {"{{queue}}": "max by (queue) (queuewake_workqueue_oldest_age_seconds)"},
            width=8,
        ),
        graph(
            "Reconcile latency, p99",
            "How long the work for one key took.",
            "s",
            {"{{queue}}": p99("queuewake_reconcile_duration_seconds_bucket", "queue")},
            width=8,
        ),
    ]


def _control_plane() -> list[Panel]:
    # A binding that denies or warns also audits, so one breach is in two series.
    unaudited = counted(f'{CHECKS}_total{{{OUR_POLICIES}, enforcement_action!="audit"}}')
    durations = counted(f"{CHECKS}_duration_seconds_bucket{{{OUR_POLICIES}}}")
    plugin = 'apiserver_admission_controller_admission_duration_seconds_bucket{name="ValidatingAdmissionPolicy"}'
    return [
        steps(
            "Gated pods",
            "Pods of the whole cluster that wait behind a scheduling gate. Needs kube-scheduler's metrics.",
            {"gated": 'max(scheduler_pending_pods{queue="gated"})'},
            width=8,
        ),
        _breaches("denials", "deny", "Writes that one of queuewake's policies refused."),
        _breaches("warnings", "warn", "Writes that a policy let through, and would refuse if it were enforced."),
        steps(
            "Admission errors in $window",
            "compile_error and out_of_budget are faults of a policy. The API server files both a plain breach and an "
            "expression that failed as invalid_error.",
            {"{{policy}} {{error_type}}": f"sum by (policy, error_type) {unaudited}"},
        ),
        graph(
            "Admission latency, p99",
            "The API server times one policy only when a write breaks it, so those lines cover breaches in the window. "
            "The line for all policies covers every write, and others' policies too.",
            "s",
            {
                "{{policy}}": f"histogram_quantile(0.99, sum by (le, policy) {durations})",
                "all policies": p99(plugin),
            },
        ),
    ]


def _breaches(title: str, action: str, description: str) -> Panel:
    breaches = counted(f'{CHECKS}_total{{{OUR_POLICIES}, enforcement_action="{action}"}}')
    queries = {"{{policy}}": f"sum by (policy) {breaches}"}
    return steps(f"Admission {title} in $window", f"{description} Needs kube-apiserver's metrics.", queries, width=8)
