//! Queue triggers become a QueueBroker for each broker, a QueueSignal for each queue, and the HPA's metrics.

use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::{Value, json};

use super::fields::Notes;
use super::queue::QueueTrigger;
use super::sleep::SleepPlan;
use crate::api::{API_VERSION, Metric, Pin, SleepMode, SourceSpec, WarmWindow};

/// A signal's name is a label value.
const MAX_NAME: usize = 63;
/// A rate is 0 while a worker sleeps, so depth must wake it. With this target, a backlog asks for that one pod alone.
const WAKE_ONLY_TARGET: f64 = 1e6;

pub struct SignalOptions<'a> {
    /// The ScaledObject's.
    pub name: &'a str,
    pub poll_seconds: Option<i32>,
    pub beside_keda: bool,
    pub pin: Option<Pin>,
    pub sleep: SleepPlan,
}

/// The triggers on one queue.
struct Signal {
    /// The place of the first.
    index: usize,
    broker: Value,
    source: Value,
    targets: Vec<(Metric, f64)>,
}

/// The QueueBrokers and QueueSignals, and the metrics that read them.
pub fn build(
    triggers: Vec<(usize, QueueTrigger)>,
    warm_windows: Vec<WarmWindow>,
    options: &SignalOptions,
    notes: &mut Notes,
) -> (Vec<Value>, Vec<Value>) {
    let signals = fold(triggers, notes);
    let name =
        |index, several| shortened(if several { format!("{}-{index}", options.name) } else { options.name.into() });
    let several_brokers = signals.iter().any(|signal| signal.broker != signals[0].broker);
    let (mut objects, mut metrics) = (Vec::new(), Vec::new());
    for (position, signal) in signals.iter().enumerate() {
        let owner = signals.iter().find(|other| other.broker == signal.broker).unwrap_or(signal);
        let broker_name = name(owner.index, several_brokers);
        if owner.index == signal.index {
            let mut broker = signal.broker.clone();
            if let Some(seconds) = options.poll_seconds {
                broker["pollInterval"] = json!(format!("{seconds}s"));
            }
            objects.push(resource("QueueBroker", &broker_name, &broker));
        }
        let name = name(signal.index, signals.len() > 1);
        let mut spec = signal.spec(&broker_name, options, notes);
        if position == 0 && !warm_windows.is_empty() {
            spec["keepWarm"] = json!(warm_windows);
        }
        objects.push(resource("QueueSignal", &name, &spec));
        metrics.extend(signal.targets.iter().map(|target| hpa_metric(&name, *target, options.beside_keda)));
    }
    if options.sleep.sleeps && signals.iter().any(|signal| signal.broker.get("redis").is_some()) {
        notes
            .push("it stays awake until its Redis queue has been seen once, in case a key or database is wrong".into());
    }
    (objects, metrics)
}

fn fold(triggers: Vec<(usize, QueueTrigger)>, notes: &mut Notes) -> Vec<Signal> {
    let mut signals: Vec<Signal> = Vec::new();
    for (index, QueueTrigger { broker, source, metric, target }) in triggers {
        let Some(signal) = signals.iter_mut().find(|signal| signal.broker == broker && signal.source == source) else {
            signals.push(Signal { index, broker, source, targets: vec![(metric, target)] });
            continue;
        };
        let Some((_, shared)) = signal.targets.iter_mut().find(|(known, _)| *known == metric) else {
            signal.targets.push((metric, target));
            continue;
        };
        *shared = shared.min(target);
        notes.push(format!(
            "spec.triggers[{index}]: folded into spec.triggers[{}], which reads the same queue, with the lower target of \
             {shared} a pod",
            signal.index
        ));
    }
    for signal in signals.iter_mut().filter(|signal| signal.targets.iter().all(|(it, _)| *it != Metric::Depth)) {
        signal.targets.push((Metric::Depth, WAKE_ONLY_TARGET));
        notes.push(format!(
            "spec.triggers[{}]: added queue_depth with a target of {WAKE_ONLY_TARGET}, so that a backlog keeps one pod",
            signal.index
        ));
    }
    signals
}

impl Signal {
    fn spec(&self, broker: &str, options: &SignalOptions, notes: &mut Notes) -> Value {
        let SleepPlan { linger, linger_is_default, sleep_after, .. } = options.sleep;
        let mut spec = json!({"broker": broker, "source": self.source, "wake": "Always"});
        let path = format!("spec.triggers[{}]", self.index);
        let hides_running_jobs = self.hides_running_jobs();
        if hides_running_jobs || !linger_is_default {
            spec["linger"] = json!(format!("{linger}s"));
        } else {
            notes.push(format!("{path}: if its workers turn out to hide their running jobs, linger becomes 30m"));
        }
        if hides_running_jobs {
            notes.push(format!(
                "{path}: as under KEDA, running jobs are not seen, so a pod may be stopped during one: if a job can \
                 take over {linger} s, raise linger and terminationGracePeriodSeconds to the longest job"
            ));
        }
        if let Some(seconds) = sleep_after {
            spec["sleep"] = json!(SleepMode::Direct);
            spec["sleepAfter"] = json!(format!("{seconds}s"));
        }
        // KEDA reads 0 while no queue matches.
        if self.source["rabbitmq"].get("pattern").is_some() {
            spec["whenMissing"] = json!("Empty");
        }
        if let Some(pin) = options.pin {
            spec["pin"] = json!(pin);
        }
        spec
    }

    fn hides_running_jobs(&self) -> bool {
        let rabbitmq = &self.broker["rabbitmq"];
        rabbitmq.get("url").or(rabbitmq.get("urlFrom")).is_some()
            || SourceSpec::deserialize(&self.source).is_ok_and(|source| source.why_unseen().is_some())
    }
}

fn resource(kind: &str, name: &str, spec: &Value) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec})
}

fn hpa_metric(signal: &str, (metric, target): (Metric, f64), beside_keda: bool) -> Value {
    let target = json!({"type": "AverageValue", "averageValue": target.to_string()});
    let metric = metric.name();
    if beside_keda {
        let signal = json!({"apiVersion": API_VERSION, "kind": "QueueSignal", "name": signal});
        json!({"type": "Object", "object": {"describedObject": signal, "metric": {"name": metric}, "target": target}})
    } else {
        let metric = json!({"name": metric, "selector": {"matchLabels": {"signal": signal}}});
        json!({"type": "External", "external": {"metric": metric, "target": target}})
    }
}

pub fn shortened(name: String) -> String {
    if name.len() <= MAX_NAME {
        return name;
    }
    let hash: String =
        digest(&SHA256, name.as_bytes()).as_ref()[..4].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}-{hash}", name[..MAX_NAME - hash.len() - 1].trim_end_matches(['.', '-']))
}
