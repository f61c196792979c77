//! How a wake's time divides, in numbers and in words.

use std::time::Duration;

use crate::api::{Trigger, WakeOutcome, WakeRecord};
use crate::instruments::Measure;

/// Long enough for a new node and a large image. A step that never came is counted as taking this long.
pub const WAKE_TIMEOUT: Duration = Duration::from_secs(15 * 60);

impl WakeRecord {
    /// The cold start for a percentile, in which a wake that failed must not vanish.
    pub fn judged_cold_start(&self) -> Option<f64> {
        self.cold_start_seconds.or(self.timeout_if_failed())
    }

    /// Until a pod is Ready, a read may still find when the work was enqueued.
    fn final_latency(&self) -> Option<f64> {
        let is_final = self.has_ended() || self.cold_start_seconds.is_some();
        if is_final { self.wake_latency_seconds } else { None }
    }

    fn judged_first_work(&self) -> Option<f64> {
        self.time_to_first_work_seconds.or(self.wake_latency_seconds.and(self.timeout_if_failed()))
    }

    fn timeout_if_failed(&self) -> Option<f64> {
        self.outcome.is_failure().then_some(WAKE_TIMEOUT.as_secs_f64())
    }

    /// What has become known since `before`, an earlier record of the same wake. Each comes once.
    pub fn measures_since(&self, before: Option<&Self>) -> Vec<Measure> {
        let new = |of: fn(&Self) -> Option<f64>| if before.and_then(of).is_some() { None } else { of(self) };
        let mut measures = Vec::new();
        measures.extend(new(Self::final_latency).map(Measure::WakeLatency));
        measures.extend(new(Self::judged_cold_start).map(Measure::ColdStart));
        measures.extend(new(Self::judged_first_work).map(Measure::FirstWork));
        if self.has_ended() && !before.is_some_and(Self::has_ended) {
            measures.extend(self.phases().into_iter().map(|(name, _, seconds)| Measure::Phase(name, seconds)));
            measures.extend(self.image_pull_seconds.map(|seconds| Measure::Phase("image_pull", seconds)));
            measures.push(Measure::Ended(self.trigger, self.outcome));
        }
        measures
    }

    /// Each phase whose start and end were both observed: its name, its start and its length.
    pub fn phases(&self) -> Vec<(&'static str, f64, f64)> {
        let t = &self.timeline;
        let spans = [
            ("notice", t.work_enqueued, t.work_seen),
            ("raise", t.work_seen, Some(0.0)),
            ("create", Some(0.0), t.pod_created),
            ("gates", t.pod_created, t.gates_removed),
            ("scheduling", t.gates_removed.or(t.pod_created), t.scheduled),
            ("init", t.scheduled, t.initialized),
            ("start", t.initialized.or(t.scheduled), t.started),
            ("readiness", t.started, t.ready),
            // A worker may well take work before its pod is Ready.
            ("first_work", t.ready, t.first_work.zip(t.ready).map(|(taken, ready)| taken.max(ready))),
        ];
        spans.into_iter().filter_map(|(name, from, to)| Some((name, from?, (to? - from?).max(0.0)))).collect()
    }
}

/// Such as "woke in 41 ms, ready in 6.2 s (scheduling 0.1 s, start 5.3 s), first work at 6.9 s".
pub fn summary(record: &WakeRecord) -> String {
    let by = match record.trigger {
        Trigger::Direct => &record.job.as_ref().map_or("woke".into(), |job| format!("Job {job} woke")),
        Trigger::Hpa => "woken by the HPA",
        Trigger::Other => "woken from outside",
    };
    let mut parts = vec![match record.wake_latency_seconds {
        Some(latency) => format!("{by} in {}", seconds_in_words(latency)),
        None => format!("{by} with no work waiting"),
    }];
    if let Some(cold_start) = record.cold_start_seconds {
        let of_the_pod = record.phases().into_iter().filter(|(name, from, _)| *from >= 0.0 && *name != "first_work");
        let all =
            of_the_pod.map(|(name, _, took)| (name, took)).chain(record.image_pull_seconds.map(|s| ("image pull", s)));
        let named = all.filter(|(_, took)| *took >= 0.05).map(|(name, took)| format!("{name} {took:.1} s"));
        let named = Some(named.collect::<Vec<_>>().join(", ")).filter(|named| !named.is_empty());
        let detail = named.map(|named| format!(" ({named})")).unwrap_or_default();
        parts.push(format!("ready in {}{detail}", seconds_in_words(cold_start)));
    }
    parts.extend(record.time_to_first_work_seconds.map(|at| format!("first work at {}", seconds_in_words(at))));
    let stuck = record.stuck.as_ref().map(|stuck| format!(" ({})", stuck.reason)).unwrap_or_default();
    parts.extend(match record.outcome {
        WakeOutcome::InProgress | WakeOutcome::Completed => None,
        WakeOutcome::Abandoned if record.job.is_some() => Some(format!("stopped before it took work{stuck}")),
        WakeOutcome::Abandoned => Some(format!("back at zero before it finished{stuck}")),
        WakeOutcome::TimedOut => Some(format!("not finished after {} min{stuck}", WAKE_TIMEOUT.as_secs() / 60)),
        WakeOutcome::Unobserved => Some("the pod's start was not observed".into()),
    });
    parts.join(", ")
}

pub fn seconds_in_words(seconds: f64) -> String {
    if seconds < 0.9995 { format!("{:.0} ms", seconds * 1000.0) } else { format!("{seconds:.1} s") }
}

pub(super) fn seconds(time: Duration) -> f64 {
    rounded(time.as_secs_f64())
}

/// To a tenth of a millisecond, which also reads back from JSON as the same number.
pub(super) fn rounded(seconds: f64) -> f64 {
    (seconds * 1e4).round() / 1e4
}
