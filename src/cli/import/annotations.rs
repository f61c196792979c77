//! A ScaledObject's metadata, whose annotations can pause it or keep it active.

use anyhow::{Result, ensure};

use super::fields::{Mapping, Notes};
use crate::api::Pin;

/// A pause at any count but 0 is refused, because the new HPA would silently end it.
pub fn pin(mut metadata: Mapping, notes: &mut Notes) -> Result<Option<Pin>> {
    let mut annotations = metadata.mapping("annotations")?;
    annotations.take("kubectl.kubernetes.io/last-applied-configuration");
    let mut pin = None;
    let key = "autoscaling.keda.sh/paused-replicas";
    if let Some(replicas) = annotations.count(key)? {
        ensure!(replicas == 0, "{}: an HPA cannot be paused: resume it first", annotations.path_of(key));
        annotations.note(key, "now pin: Asleep; to resume, import it again without this annotation", notes);
        pin = Some(Pin::Asleep);
    }
    for pause in ["paused", "paused-scale-in", "paused-scale-out"] {
        let key = format!("autoscaling.keda.sh/{pause}");
        ensure!(
            !annotations.flag(&key)? || pin.is_some(),
            "{}: an HPA cannot be paused: resume it first",
            annotations.path_of(&key)
        );
    }
    let key = "autoscaling.keda.sh/force-activation";
    if annotations.flag(key)? && pin.is_none() {
        annotations.note(key, "now pin: Awake", notes);
        pin = Some(Pin::Awake);
    }
    annotations.finish(notes);
    metadata.leave_out("labels", "add those that your tools need", notes);
    metadata.leave_out("ownerReferences", "its owner may create the ScaledObject again", notes);
    for key in ["name", "uid", "resourceVersion", "generation", "creationTimestamp", "finalizers", "managedFields"] {
        metadata.take(key);
    }
    metadata.finish(notes);
    Ok(pin)
}
