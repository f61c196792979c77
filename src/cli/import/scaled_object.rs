//! One ScaledObject becomes an HPA, and the resources of its triggers. It is converted whole or not at all:
//! without one of its triggers, the workload could sleep while that trigger's work waits.

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};

use super::annotations;
use super::args::Args;
use super::environment::Environment;
use super::fields::{Mapping, Notes, items, safe_name};
use super::inline::InlineValues;
use super::input::ImportInput;
use super::signals::{self, SignalOptions, shortened};
use super::sleep::KedaScaling;
use super::trigger::{self, TriggerContext};
use crate::api::names::is_object_name;
use crate::cli::manifest::ManifestObject;

pub const HPA: &str = "HorizontalPodAutoscaler";

const DEFAULT_MAX_REPLICAS: i32 = 100;
/// Under KEDA every sync of the HPA reads the broker, so a longer interval would serve it older numbers than before.
const MAX_POLL_SECONDS: i32 = 15;

pub fn convert(source: &ManifestObject, input: &ImportInput, args: &Args, notes: &mut Notes) -> Result<Vec<Value>> {
    ensure!(
        source.kind == "ScaledObject",
        "an HPA cannot start Jobs: leave it to KEDA, or run the worker as a Deployment"
    );
    ensure!(is_object_name(&source.key.name), "metadata.name: write lower-case letters, digits, '-' and '.'");
    let mut root = Mapping::new(String::new(), source.value.clone())?;
    let mut metadata = root.mapping("metadata")?;
    let mut spec = root.mapping("spec")?;
    for key in ["apiVersion", "kind", "status"] {
        root.take(key);
    }
    root.finish(notes);
    let namespace = metadata.text("namespace")?.or(args.namespace.clone());
    let pin = annotations::pin(metadata, notes)?;

    let (target, environment) = scale_target(&mut spec, input, &source.key.namespace, notes)?;
    let (min, max) = replica_range(&mut spec)?;
    let idle = spec.count("idleReplicaCount")?;
    ensure!(idle.is_none_or(|idle| idle == 0 || idle < min), "spec.idleReplicaCount: write less than minReplicaCount");
    let cooldown = spec.count("cooldownPeriod")?;
    let mut behavior = advanced(spec.mapping("advanced")?, notes)?;
    let poll_seconds = poll_seconds(&mut spec, notes)?;
    spec.leave_out("initialCooldownPeriod", "the first sleep waits no longer than any other", notes);
    let instead =
        "while the broker cannot be read, replicas are held; whenStale: KeepOne also wakes a sleeping workload";
    spec.leave_out("fallback", instead, notes);

    let list_names = items(&source.value["spec"]["triggers"]).iter();
    let list_names = list_names.filter_map(|trigger| trigger["metadata"]["listName"].as_str()).map(str::trim).collect();
    let mut inline = InlineValues::new(shortened(source.key.name.clone()));
    let context = TriggerContext { environment, list_names };
    let triggers = trigger::convert_all(spec.mappings("triggers")?, &context, &mut inline, notes)?;
    spec.finish(notes);
    ensure!(
        !triggers.queues.is_empty(),
        "spec.triggers: none reads Redis or RabbitMQ: check the spelling, or use a plain HPA"
    );

    let has_resource_metric = !triggers.resource_metrics.is_empty();
    let scaling = KedaScaling { min, idle, cooldown, pin, has_resource_metric, behavior: &behavior };
    let sleep = scaling.plan(args.sleep, notes)?;
    if let Some(window) = sleep.window {
        // Any other form is reported when the HPA is validated.
        let rules = behavior.as_object_mut().map(|fields| fields.entry("scaleDown").or_insert(json!({})));
        if let Some(Value::Object(rules)) = rules {
            rules.insert("stabilizationWindowSeconds".into(), json!(window));
        }
    }
    let options = SignalOptions { name: &source.key.name, poll_seconds, beside_keda: args.beside_keda, pin, sleep };
    let (resources, mut metrics) = signals::build(triggers.queues, triggers.warm_windows, &options, notes);
    metrics.extend(triggers.resource_metrics);
    let mut hpa =
        json!({"scaleTargetRef": target, "minReplicas": sleep.min_replicas, "maxReplicas": max, "metrics": metrics});
    if behavior != json!({}) {
        hpa["behavior"] = behavior;
    }
    let mut objects: Vec<_> = inline.printed_secret().into_iter().chain(resources).collect();
    objects
        .push(json!({"apiVersion": "autoscaling/v2", "kind": HPA, "metadata": {"name": source.key.name}, "spec": hpa}));
    if let Some(namespace) = namespace {
        objects.iter_mut().for_each(|object| object["metadata"]["namespace"] = json!(namespace));
    }
    Ok(objects)
}

fn poll_seconds(spec: &mut Mapping, notes: &mut Notes) -> Result<Option<i32>> {
    let poll_seconds = spec.count("pollingInterval")?;
    if poll_seconds.is_some_and(|seconds| seconds > MAX_POLL_SECONDS) {
        spec.note(
            "pollingInterval",
            &format!("now {MAX_POLL_SECONDS}s, because the HPA is served these readings too"),
            notes,
        );
    }
    Ok(poll_seconds.map(|seconds| seconds.clamp(1, MAX_POLL_SECONDS)))
}

fn scale_target<'a>(
    spec: &mut Mapping,
    input: &'a ImportInput<'a>,
    namespace: &'a str,
    notes: &mut Notes,
) -> Result<(Value, Environment<'a>)> {
    let mut target = spec.mapping("scaleTargetRef")?;
    let api_version = target.text("apiVersion")?.unwrap_or("apps/v1".into());
    let kind = target.text("kind")?.unwrap_or("Deployment".into());
    let name = target.required("name")?;
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let environment = Environment {
        input,
        namespace,
        title: format!("{} {}", safe_name(&kind), safe_name(&name)),
        workload: input.find(group, &kind, namespace, &name),
        container: target.text("envSourceContainerName")?,
    };
    target.finish(notes);
    Ok((json!({"apiVersion": api_version, "kind": kind, "name": name}), environment))
}

fn replica_range(spec: &mut Mapping) -> Result<(i32, i32)> {
    let min = spec.count("minReplicaCount")?.unwrap_or(0);
    let max = spec.count("maxReplicaCount")?.unwrap_or(DEFAULT_MAX_REPLICAS);
    ensure!(max >= min.max(1), "spec.maxReplicaCount: write at least {}", min.max(1));
    Ok((min, max))
}

/// Returns the HPA's behavior.
fn advanced(mut advanced: Mapping, notes: &mut Notes) -> Result<Value> {
    let mut modifiers = advanced.mapping("scalingModifiers")?;
    if modifiers.take("formula").is_some() {
        bail!(
            "{}: formulas have no equivalent: remove it, and the trigger that asks for most wins",
            modifiers.path_of("formula")
        );
    }
    modifiers.finish(notes);
    advanced.leave_out(
        "restoreToOriginalReplicaCount",
        "KEDA resets the replicas when you delete the ScaledObject",
        notes,
    );
    let mut config = advanced.mapping("horizontalPodAutoscalerConfig")?;
    config.leave_out("name", "that HPA is KEDA's, so the new one has the ScaledObject's name", notes);
    let behavior = config.take("behavior").unwrap_or(json!({}));
    config.finish(notes);
    advanced.finish(notes);
    Ok(behavior)
}
