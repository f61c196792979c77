//! One trigger becomes an HPA metric, and the resources that serve it.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::environment::Environment;
use super::fields::{Fields, Notes, shown};
use super::settings::Settings;
use super::{rabbitmq, redis};
use crate::api::API_VERSION;

pub const ANY_WORK_WAKES: &str = "there is no activation threshold, so one message wakes the workload";

const REDIS: [&str; 6] =
    ["redis", "redis-cluster", "redis-sentinel", "redis-streams", "redis-cluster-streams", "redis-sentinel-streams"];

/// The specs that a broker's trigger amounts to.
pub struct Queue {
    pub broker: Value,
    pub source: Value,
    /// Messages a pod.
    pub target: f64,
}

/// What all triggers of a ScaledObject have in common.
pub struct Shared<'a> {
    pub environment: Environment<'a>,
    pub poll_seconds: Option<i32>,
    /// A QueueSignal's spec, without its broker and source.
    pub signal: Value,
    pub beside_keda: bool,
}

/// Returns the metric, and the objects that it needs.
pub fn convert(mut trigger: Fields, name: &str, shared: &Shared, notes: &mut Notes) -> Result<(Value, Vec<Value>)> {
    let kind = trigger.required("type")?;
    trigger.leave_out("name", &format!("triggers have no names; this one's resources are called {name}"), notes);
    trigger.leave_out("useCachedMetrics", "the HPA is always answered from the latest reading", notes);
    let converted = match kind.as_str() {
        "cpu" | "memory" => (resource_metric(&kind, &mut trigger, notes)?, Vec::new()),
        _ if kind == "rabbitmq" || REDIS.contains(&kind.as_str()) => queue(&kind, &mut trigger, name, shared, notes)?,
        _ => bail!(
            "{}: {} has no equivalent: leave this workload to KEDA, or remove the trigger",
            trigger.at("type"),
            shown(&kind)
        ),
    };
    trigger.finish(notes);
    Ok(converted)
}

fn queue(
    kind: &str,
    trigger: &mut Fields,
    name: &str,
    shared: &Shared,
    notes: &mut Notes,
) -> Result<(Value, Vec<Value>)> {
    if trigger.text("metricType")?.is_some_and(|kind| kind != "AverageValue") {
        trigger.note("metricType", "now AverageValue, so the target is a depth for each pod: check it", notes);
    }
    let mut settings = Settings::new(trigger, name, &shared.environment, notes)?;
    let Queue { mut broker, source, target } =
        if kind == "rabbitmq" { rabbitmq::convert(&mut settings)? } else { redis::convert(kind, &mut settings)? };
    let users = std::mem::take(&mut settings.users);
    settings.finish();
    ensure!(target >= 0.001, "{}: the target must be at least 0.001", trigger.at("metadata"));

    if let Some(seconds) = shared.poll_seconds {
        broker["pollInterval"] = json!(format!("{seconds}s"));
    }
    let mut signal = shared.signal.clone();
    signal["broker"] = json!(name);
    signal["source"] = source;
    let mut objects = Vec::new();
    if !users.is_empty() {
        let metadata = json!({"name": format!("{name}-queuewake-user")});
        objects.push(json!({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": users}));
    }
    for (kind, spec) in [("QueueBroker", broker), ("QueueSignal", signal)] {
        objects.push(json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name}, "spec": spec}));
    }
    let target = json!({"type": "AverageValue", "averageValue": target.to_string()});
    let metric = if shared.beside_keda {
        let signal = json!({"apiVersion": API_VERSION, "kind": "QueueSignal", "name": name});
        json!({"type": "Object", "object": {"describedObject": signal, "metric": {"name": "queue_depth"}, "target": target}})
    } else {
        let metric = json!({"name": "queue_depth", "selector": {"matchLabels": {"signal": name}}});
        json!({"type": "External", "external": {"metric": metric, "target": target}})
    };
    Ok((metric, objects))
}

fn resource_metric(kind: &str, trigger: &mut Fields, notes: &mut Notes) -> Result<Value> {
    let mut metadata = trigger.mapping("metadata")?;
    let target = match trigger.text("metricType")?.or(metadata.text("type")?).as_deref() {
        Some("Utilization") => {
            let percent = metadata.count("value")?.unwrap_or(0);
            ensure!(percent > 0, "{}: write a percentage above 0", metadata.at("value"));
            json!({"type": "Utilization", "averageUtilization": percent})
        }
        Some("AverageValue") => json!({"type": "AverageValue", "averageValue": metadata.required("value")?}),
        _ => bail!("{}: write Utilization or AverageValue", trigger.at("metricType")),
    };
    let metric = match metadata.text("containerName")? {
        Some(name) => {
            json!({"type": "ContainerResource", "containerResource": {"name": kind, "container": name, "target": target}})
        }
        None => json!({"type": "Resource", "resource": {"name": kind, "target": target}}),
    };
    trigger.note(
        "type",
        &format!("the HPA's own {kind} metric keeps the workload awake: remove it to reach zero"),
        notes,
    );
    metadata.finish(notes);
    Ok(metric)
}
