//! The triggers of a ScaledObject, sorted by what they become.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::environment::Environment;
use super::fields::{Mapping, Notes, safe_name};
use super::inline::InlineValues;
use super::queue::QueueTrigger;
use super::settings::TriggerSettings;
use super::{cron, rabbitmq, redis};
use crate::api::WarmWindow;

const REDIS_TYPES: [&str; 6] =
    ["redis", "redis-cluster", "redis-sentinel", "redis-streams", "redis-cluster-streams", "redis-sentinel-streams"];

/// What all triggers of a ScaledObject have in common.
pub struct TriggerContext<'a> {
    pub environment: Environment<'a>,
    /// The `listName` of each.
    pub list_names: Vec<&'a str>,
}

#[derive(Default)]
pub struct Triggers {
    /// Each with its place among all triggers.
    pub queues: Vec<(usize, QueueTrigger)>,
    /// Items of the HPA's `metrics`.
    pub resource_metrics: Vec<Value>,
    pub warm_windows: Vec<WarmWindow>,
}

/// The error names every trigger that fails.
pub fn convert_all(
    triggers: Vec<Mapping>,
    context: &TriggerContext,
    inline: &mut InlineValues,
    notes: &mut Notes,
) -> Result<Triggers> {
    let mut converted = Triggers::default();
    let mut failures = Vec::new();
    for (index, trigger) in triggers.into_iter().enumerate() {
        if let Err(error) = converted.add(index, trigger, context, inline, notes) {
            failures.push(format!("{error:#}"));
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(converted)
}

impl Triggers {
    fn add(
        &mut self,
        index: usize,
        mut trigger: Mapping,
        context: &TriggerContext,
        inline: &mut InlineValues,
        notes: &mut Notes,
    ) -> Result<()> {
        let kind = trigger.required("type")?;
        trigger.leave_out("name", "triggers have no names", notes);
        trigger.leave_out("useCachedMetrics", "the HPA is always answered from the latest reading", notes);
        let is_resource = matches!(kind.as_str(), "cpu" | "memory");
        if !is_resource && trigger.text("metricType")?.is_some_and(|kind| kind != "AverageValue") {
            trigger.note("metricType", "now AverageValue, so the target is for each pod: check it", notes);
        }
        if is_resource {
            self.resource_metrics.push(resource_metric(&kind, &mut trigger, notes)?);
        } else if kind == "cron" {
            self.warm_windows.extend(cron::convert(trigger.mapping("metadata")?, notes)?);
        } else if kind == "rabbitmq" || REDIS_TYPES.contains(&kind.as_str()) {
            let mut settings = TriggerSettings::new(&mut trigger, inline, &context.environment, notes)?;
            let queue = match kind.as_str() {
                "rabbitmq" => rabbitmq::convert(&mut settings)?,
                _ => redis::convert(&kind, &context.list_names, &mut settings)?,
            };
            settings.finish();
            ensure!(queue.target >= 0.001, "{}: the target must be at least 0.001", trigger.path_of("metadata"));
            self.queues.push((index, queue));
        } else {
            bail!(
                "{}: {} has no equivalent: leave this workload to KEDA, or remove the trigger",
                trigger.path_of("type"),
                safe_name(&kind)
            );
        }
        trigger.finish(notes);
        Ok(())
    }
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
    metadata.finish(notes);
    Ok(metric)
}
