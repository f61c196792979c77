//! One trigger becomes an HPA metric, and the resources that serve it.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::environment::Environment;
use super::fields::{Mapping, Notes, safe_name};
use super::queue::QueueTrigger;
use super::settings::TriggerSettings;
use super::{rabbitmq, redis};
use crate::api::{API_VERSION, Metric};

/// What all triggers of a ScaledObject have in common.
pub struct TriggerContext<'a> {
    pub environment: Environment<'a>,
    pub poll_seconds: Option<i32>,
    /// A QueueSignal's spec, without its broker and source.
    pub signal: Value,
    pub beside_keda: bool,
}

pub struct ConvertedTrigger {
    /// An item of the HPA's `metrics`.
    pub metric: Value,
    /// The objects that serve the metric.
    pub objects: Vec<Value>,
}

pub fn convert(
    mut trigger: Mapping,
    name: &str,
    context: &TriggerContext,
    notes: &mut Notes,
) -> Result<ConvertedTrigger> {
    let kind = trigger.required("type")?;
    trigger.leave_out("name", &format!("triggers have no names; this one's resources are called {name}"), notes);
    trigger.leave_out("useCachedMetrics", "the HPA is always answered from the latest reading", notes);
    let converted = match kind.as_str() {
        "cpu" | "memory" => {
            ConvertedTrigger { metric: resource_metric(&kind, &mut trigger, notes)?, objects: Vec::new() }
        }
        "rabbitmq" => queue(rabbitmq::convert, &mut trigger, name, context, notes)?,
        "redis"
        | "redis-cluster"
        | "redis-sentinel"
        | "redis-streams"
        | "redis-cluster-streams"
        | "redis-sentinel-streams" => {
            queue(|settings| redis::convert(&kind, settings), &mut trigger, name, context, notes)?
        }
        _ => bail!(
            "{}: {} has no equivalent: leave this workload to KEDA, or remove the trigger",
            trigger.path_of("type"),
            safe_name(&kind)
        ),
    };
    trigger.finish(notes);
    Ok(converted)
}

fn queue(
    convert_settings: impl FnOnce(&mut TriggerSettings) -> Result<QueueTrigger>,
    trigger: &mut Mapping,
    name: &str,
    context: &TriggerContext,
    notes: &mut Notes,
) -> Result<ConvertedTrigger> {
    if trigger.text("metricType")?.is_some_and(|kind| kind != "AverageValue") {
        trigger.note("metricType", "now AverageValue, so the target is a depth for each pod: check it", notes);
    }
    let mut settings = TriggerSettings::new(trigger, name, &context.environment, notes)?;
    let QueueTrigger { mut broker, source, target } = convert_settings(&mut settings)?;
    let users = std::mem::take(&mut settings.users);
    settings.finish();
    ensure!(target >= 0.001, "{}: the target must be at least 0.001", trigger.path_of("metadata"));

    if let Some(seconds) = context.poll_seconds {
        broker["pollInterval"] = json!(format!("{seconds}s"));
    }
    let mut signal = context.signal.clone();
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
    let depth = Metric::Depth.name();
    let metric = if context.beside_keda {
        let signal = json!({"apiVersion": API_VERSION, "kind": "QueueSignal", "name": name});
        json!({"type": "Object", "object": {"describedObject": signal, "metric": {"name": depth}, "target": target}})
    } else {
        let metric = json!({"name": depth, "selector": {"matchLabels": {"signal": name}}});
        json!({"type": "External", "external": {"metric": metric, "target": target}})
    };
    Ok(ConvertedTrigger { metric, objects })
}

fn resource_metric(kind: &str, trigger: &mut Mapping, notes: &mut Notes) -> Result<Value> {
    let mut metadata = trigger.mapping("metadata")?;
    let target = match trigger.text("metricType")?.or(metadata.text("type")?).as_deref() {
        Some("Utilization") => {
            let percent = metadata.count("value")?.unwrap_or(0);
            ensure!(percent > 0, "{}: write a percentage above 0", metadata.path_of("value"));
            json!({"type": "Utilization", "averageUtilization": percent})
        }
        Some("AverageValue") => json!({"type": "AverageValue", "averageValue": metadata.required("value")?}),
        _ => bail!("{}: write Utilization or AverageValue", trigger.path_of("metricType")),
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
