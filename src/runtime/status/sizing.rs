//! What a signal's status says of `maxWait`.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::Condition;

use crate::api::{ConditionBuilder, SizingStatus};
use crate::scaling::sizing::{Basis, NotDraining, Sizing};
use crate::store::MaxWait;

pub fn status(max_wait: &MaxWait, is_fresh: bool) -> SizingStatus {
    let learned = max_wait.sizer.learned();
    SizingStatus {
        summary: max_wait.sizing.filter(|_| is_fresh).map(|sizing| summary(max_wait, sizing)),
        arrival_rate: rounded(max_wait.sizer.arrival_rate()),
        pod_rate: learned.map(|learned| rounded(learned.pod_rate)),
        job_seconds: learned.map(|learned| rounded(learned.job_seconds)),
        concurrency: learned.map(|learned| rounded(learned.concurrency)),
        slow_at_replicas: max_wait.sizer.slow_at().map(i64::from),
    }
}

fn summary(max_wait: &MaxWait, Sizing { replicas, basis, needed, not_draining }: Sizing) -> String {
    let pods = |count| if count == 1 { "1 pod".to_owned() } else { format!("{count} pods") };
    let sum = match basis {
        Basis::NoWork => return "no work → 0 pods".into(),
        Basis::Sum(sum) => format!(
            "({}/s arriving + {}/s for a backlog of {}) ÷ {}/s a pod",
            rounded(sum.arrival_rate),
            rounded(sum.backlog_rate),
            sum.backlog,
            rounded(sum.pod_rate)
        ),
        Basis::Step => "a pod's rate is not known, and the oldest item nears maxWait: one step up".into(),
        Basis::BusyPods => "a pod's rate is not known, and nothing has waited long: the busy pods".into(),
    };
    let why_changed = if replicas > needed {
        "raised for unfinished work"
    } else if not_draining.is_some() {
        "held since more would not help"
    } else if max_wait.sizer.slow_at().is_some() {
        "held until more pods are seen to help"
    } else {
        "held to the items, and to the present pods while nothing waits"
    };
    if replicas == needed {
        format!("{sum} → {}", pods(needed))
    } else {
        format!("{sum} → {}, {why_changed}: {replicas}", pods(needed))
    }
}

pub fn condition(max_wait: &MaxWait, builder: &ConditionBuilder) -> Condition {
    let Some(cause) = max_wait.sizing.and_then(|sizing| sizing.not_draining) else {
        if max_wait.sizer.cannot_count(builder.now.mono) {
            let message = "what leaves the queue cannot be counted, so a pod's rate is not known, and replicas rise by \
                           steps while items wait, also when that does not help; see the signal's warnings";
            return builder.condition("NotDraining", None, "DeparturesUncounted", message);
        }
        return builder.condition("NotDraining", Some(false), "Draining", "");
    };
    let why = match cause {
        NotDraining::PodsCrashing => "half or more of the pods crash: see their logs",
        NotDraining::PodsNotStarting => "no pod has taken an item since the wake: see the pods and their logs",
        NotDraining::NothingFinished => {
            "the pods have work and finish none of it: check what the worker calls, such as its database"
        }
        NotDraining::NoGain => {
            "the pods have become slow, and more of them finished no more: check what the worker calls, such as its \
             database"
        }
    };
    let message =
        format!("desired_replicas has stopped rising, and goes on by itself once work is done again, since {why}");
    builder.condition("NotDraining", Some(true), cause.reason(), &message)
}

/// To three significant digits.
fn rounded(number: f64) -> f64 {
    format!("{number:.2e}").parse().unwrap_or(number)
}
