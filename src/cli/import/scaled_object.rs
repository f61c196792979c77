//! One ScaledObject becomes an HPA, and the resources of its triggers. It is converted whole or not at all:
//! without one of its triggers, the workload could sleep while that trigger's work waits.

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::autoscaling::v2::HPAScalingRules;
use ring::digest::{SHA256, digest};
use serde_json::{Value, json};

use super::args::Args;
use super::environment::Environment;
use super::fields::{Mapping, Notes, safe_name};
use super::input::ImportInput;
use super::trigger::{self, ConvertedTrigger, TriggerContext};
use crate::api::names::is_object_name;
use crate::cli::manifest::ManifestObject;
use crate::scaling::workload::ScaleUp;

pub const HPA: &str = "HorizontalPodAutoscaler";

const DEFAULT_MAX_REPLICAS: i32 = 100;
/// Under KEDA every sync of the HPA reads the broker, so a longer interval would serve it older numbers than before.
const MAX_POLL_SECONDS: i32 = 15;
/// A signal's name is a label value.
const MAX_NAME: usize = 63;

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
    let asleep = is_paused_at_zero(metadata, notes)?;

    let (target, environment) = scale_target(&mut spec, input, &source.key.namespace, notes)?;
    let (min, max) = replica_range(&mut spec, notes)?;
    let min = if asleep { 0 } else { min };
    let mut hpa = json!({"scaleTargetRef": target, "minReplicas": min, "maxReplicas": max});
    if let Some(behavior) = advanced(spec.mapping("advanced")?, notes)? {
        if min == 0 {
            check_leaves_zero(&behavior["scaleUp"], notes)?;
        }
        hpa["behavior"] = behavior;
    }
    let signal = signal_spec(&mut spec, min, asleep, notes)?;
    let poll_seconds = poll_seconds(&mut spec, notes)?;
    let context = TriggerContext { environment, poll_seconds, signal, beside_keda: args.beside_keda };

    let triggers = spec.mappings("triggers")?;
    spec.finish(notes);
    let converted = all_triggers(triggers, &source.key.name, &context, notes)?;
    hpa["metrics"] = converted.iter().map(|trigger| trigger.metric.clone()).collect();
    let mut objects: Vec<_> = converted.into_iter().flat_map(|trigger| trigger.objects).collect();
    ensure!(!objects.is_empty(), "spec.triggers: none reads Redis or RabbitMQ: check the spelling, or use a plain HPA");
    objects
        .push(json!({"apiVersion": "autoscaling/v2", "kind": HPA, "metadata": {"name": source.key.name}, "spec": hpa}));
    if let Some(namespace) = namespace {
        objects.iter_mut().for_each(|object| object["metadata"]["namespace"] = json!(namespace));
    }
    Ok(objects)
}

/// The fields that the QueueSignals of all triggers share.
fn signal_spec(spec: &mut Mapping, min_replicas: i32, asleep: bool, notes: &mut Notes) -> Result<Value> {
    let may_sleep = min_replicas == 0 && !asleep;
    let mut signal = json!({"wake": "Always"});
    if asleep {
        signal["pin"] = json!("Asleep");
    }
    // KEDA's default cooldown says nothing about the longest job, so without one linger keeps its own default.
    if let Some(cooldown) = spec.count("cooldownPeriod")? {
        signal["linger"] = json!(format!("{cooldown}s"));
        if may_sleep {
            let note = format!(
                "now linger: {cooldown}s, after which the HPA's scale-down window (300 s by default) passes too"
            );
            spec.note("cooldownPeriod", &note, notes);
        }
    } else if may_sleep {
        let note = "not set, so linger is 30s, or 30m where running jobs cannot be seen; the HPA's scale-down window \
                    (300 s by default) follows it";
        spec.note("cooldownPeriod", note, notes);
    }
    spec.leave_out("initialCooldownPeriod", "only the HPA's scale-down window delays the first sleep", notes);
    let instead =
        "while the broker cannot be read, replicas are held; whenStale: KeepOne also wakes a sleeping workload";
    spec.leave_out("fallback", instead, notes);
    Ok(signal)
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

fn all_triggers(
    triggers: Vec<Mapping>,
    name: &str,
    context: &TriggerContext,
    notes: &mut Notes,
) -> Result<Vec<ConvertedTrigger>> {
    let several = triggers.len() > 1;
    let mut converted = Vec::new();
    let mut failures = Vec::new();
    for (index, fields) in triggers.into_iter().enumerate() {
        let name = shortened(if several { format!("{name}-{index}") } else { name.to_owned() });
        match trigger::convert(fields, &name, context, notes) {
            Ok(trigger) => converted.push(trigger),
            Err(error) => failures.push(format!("{error:#}")),
        }
    }
    ensure!(failures.is_empty(), "{}", failures.join("; "));
    Ok(converted)
}

fn shortened(name: String) -> String {
    if name.len() <= MAX_NAME {
        return name;
    }
    let hash: String =
        digest(&SHA256, name.as_bytes()).as_ref()[..4].iter().map(|byte| format!("{byte:02x}")).collect();
    format!("{}-{hash}", name[..MAX_NAME - hash.len() - 1].trim_end_matches(['.', '-']))
}

/// Reads the metadata. A pause at any count but 0 is refused, because the new HPA would silently end it.
fn is_paused_at_zero(mut metadata: Mapping, notes: &mut Notes) -> Result<bool> {
    let mut annotations = metadata.mapping("annotations")?;
    annotations.take("kubectl.kubernetes.io/last-applied-configuration");
    let key = "autoscaling.keda.sh/paused-replicas";
    let replicas = annotations.count(key)?;
    let asleep = replicas == Some(0);
    ensure!(asleep || replicas.is_none(), "{}: an HPA cannot be paused: resume it first", annotations.path_of(key));
    if asleep {
        annotations.note(key, "now pin: Asleep, with minReplicas: 0; undo both to resume", notes);
    }
    for pause in ["paused", "paused-scale-in", "paused-scale-out"] {
        let key = format!("autoscaling.keda.sh/{pause}");
        ensure!(
            !annotations.flag(&key)? || asleep,
            "{}: an HPA cannot be paused: resume it first",
            annotations.path_of(&key)
        );
    }
    annotations.finish(notes);
    metadata.leave_out("labels", "add those that your tools need", notes);
    metadata.leave_out("ownerReferences", "its owner may create the ScaledObject again", notes);
    for key in ["name", "uid", "resourceVersion", "generation", "creationTimestamp", "finalizers", "managedFields"] {
        metadata.take(key);
    }
    metadata.finish(notes);
    Ok(asleep)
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

/// The HPA's minReplicas and maxReplicas.
fn replica_range(spec: &mut Mapping, notes: &mut Notes) -> Result<(i32, i32)> {
    let min = spec.count("minReplicaCount")?.unwrap_or(0);
    let max = spec.count("maxReplicaCount")?.unwrap_or(DEFAULT_MAX_REPLICAS);
    ensure!(max >= min.max(1), "spec.maxReplicaCount: write at least {}", min.max(1));
    let Some(idle) = spec.count("idleReplicaCount")? else { return Ok((min, max)) };
    ensure!(idle <= min, "spec.idleReplicaCount: write less than minReplicaCount");
    let note = format!("now minReplicas: {idle}; with work, the depth sets the replicas, with no jump to {min}");
    spec.note("idleReplicaCount", &note, notes);
    Ok((idle, max))
}

/// KEDA makes the step from zero itself, so these rules did not apply to that step before.
fn check_leaves_zero(scale_up: &Value, notes: &mut Notes) -> Result<()> {
    let path = "spec.advanced.horizontalPodAutoscalerConfig.behavior.scaleUp";
    if let Some(seconds) = scale_up["stabilizationWindowSeconds"].as_u64().filter(|seconds| *seconds > 0) {
        notes.push(format!(
            "{path}.stabilizationWindowSeconds: where queuewake's own write does not wake the workload, \
             the step from zero now waits {seconds} s too: set it to 0"
        ));
    }
    let rules = json!({"selectPolicy": scale_up["selectPolicy"], "policies": scale_up["policies"]});
    // Malformed rules are reported later, when the whole HPA is validated.
    match ScaleUp::of(&serde_json::from_value::<HPAScalingRules>(rules).unwrap_or_default()) {
        ScaleUp::LeavesZero => {}
        ScaleUp::StaysAtZero => notes.push(format!(
            "{path}: a percentage of zero is zero, so only queuewake's own write wakes the workload: \
             add a policy of type Pods, with selectPolicy: Max"
        )),
        ScaleUp::Disabled => {
            bail!("{path}: with selectPolicy: Disabled nothing would wake it: remove that, and use maxReplicaCount")
        }
    }
    Ok(())
}

/// Returns the HPA's behavior.
fn advanced(mut advanced: Mapping, notes: &mut Notes) -> Result<Option<Value>> {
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
    let behavior = config.take("behavior");
    config.finish(notes);
    advanced.finish(notes);
    Ok(behavior)
}
