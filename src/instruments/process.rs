//! Metrics of the process itself: its calls to the API server, its work queues, and the requests that it answers.

use std::sync::LazyLock;
use std::time::Duration;

use http::StatusCode;
use prometheus::proto::MetricFamily;
use prometheus::{Histogram, HistogramVec, IntCounterVec, Registry};
use tokio::time::Instant;

use super::register::{counter, histogram};

/// From an answer out of memory to the deadline of a call.
const BUCKETS: [f64; 12] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 5.0, 10.0];

const NO_ANSWER: &str = "error";

/// One for the process, since clients are made before the store and by commands that have none.
static METRICS: LazyLock<ProcessMetrics> = LazyLock::new(ProcessMetrics::new);

struct ProcessMetrics {
    registry: Registry,
    calls: IntCounterVec,
    call_time: Histogram,
    reconcile_time: HistogramVec,
    request_time: HistogramVec,
}

impl ProcessMetrics {
    fn new() -> Self {
        let registry = Registry::new();
        let seconds = |name, help, labels: &[&str]| histogram(&registry, name, help, labels, &BUCKETS);
        let calls = counter(&registry, "queuewake_kube_requests_total", "Attempts to call the API server.", &["code"]);
        // A rate misses the first increase of a series that did not start at 0.
        for code in ["200", "429", NO_ANSWER] {
            calls.with_label_values(&[code]);
        }
        let call_time = seconds("queuewake_kube_request_duration_seconds", "How long an attempt took.", &[]);
        Self {
            calls,
            call_time: call_time.with_label_values::<&str>(&[]),
            reconcile_time: seconds(
                "queuewake_reconcile_duration_seconds",
                "How long the work on one object took, retries within its deadline included.",
                &["queue"],
            ),
            request_time: seconds(
                "queuewake_api_request_duration_seconds",
                "How long a request to the metrics APIs took, its access review included.",
                &["api", "code"],
            ),
            registry,
        }
    }
}

pub fn gather_process_metrics() -> Vec<MetricFamily> {
    METRICS.registry.gather()
}

pub fn reconcile_time(queue: &str) -> Histogram {
    METRICS.reconcile_time.with_label_values(&[queue])
}

pub fn record_request(api: &'static str, code: StatusCode, took: Duration) {
    METRICS.request_time.with_label_values(&[api, code.as_str()]).observe(took.as_secs_f64());
}

/// One request to the API server. It is counted when dropped, so one that a deadline cuts short counts too.
pub struct Attempt {
    began: Instant,
    code: Option<StatusCode>,
}

impl Attempt {
    pub fn start() -> Self {
        Self { began: Instant::now(), code: None }
    }

    pub fn answered(mut self, code: StatusCode) {
        self.code = Some(code);
    }
}

impl Drop for Attempt {
    fn drop(&mut self) {
        METRICS.calls.with_label_values(&[self.code.as_ref().map_or(NO_ANSWER, StatusCode::as_str)]).inc();
        METRICS.call_time.observe(self.began.elapsed().as_secs_f64());
    }
}
