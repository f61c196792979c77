//! Keeps out of the output what the API server would refuse, what could never be read, and what would overwrite an earlier object.

use std::collections::BTreeSet;

use anyhow::{Result, bail, ensure};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use serde::Deserialize;
use serde_json::Value;

use crate::api::{Key, QueueBroker, QueueBrokerSpec, QueueSignal, SourceSpec};
use crate::cli::manifest::{Manifests, Validator, secret_fault, source_fault};

pub struct OutputValidator<'a> {
    input: &'a Manifests,
    validator: Validator,
    /// The objects and the scale targets of the ScaledObjects that were accepted so far.
    taken: BTreeSet<String>,
}

impl<'a> OutputValidator<'a> {
    pub fn new(input: &'a Manifests) -> Self {
        let validator = Validator::default().with::<QueueBroker>().with::<QueueSignal>();
        Self { input, validator: validator.with::<HorizontalPodAutoscaler>(), taken: BTreeSet::new() }
    }

    /// Takes all objects of one ScaledObject, or none.
    pub fn accept(&mut self, objects: Vec<Value>, namespace: &str) -> Result<Vec<Value>> {
        let title = |kind: &Value, name: &Value| {
            format!("{} {namespace}/{}", kind.as_str().unwrap_or_default(), name.as_str().unwrap_or_default())
        };
        let mut claims = Vec::new();
        for object in &objects {
            let kind = object["kind"].as_str().unwrap_or_default();
            let faults = self.validator.faults(object);
            ensure!(faults.is_empty(), "its {kind} would be invalid: {}", faults.join("; "));
            if let Some(fault) = self.read_fault(kind, &object["spec"], namespace) {
                bail!("its {kind} could never be read: {fault}");
            }
            claims.push(title(&object["kind"], &object["metadata"]["name"]));
            claims.extend(object["spec"].get("scaleTargetRef").map(|target| title(&target["kind"], &target["name"])));
        }
        for claim in &claims {
            ensure!(
                !self.taken.contains(claim),
                "an earlier ScaledObject has {claim} too: rename or remove one of them"
            );
        }
        self.taken.extend(claims);
        Ok(objects)
    }

    fn read_fault(&self, kind: &str, spec: &Value, namespace: &str) -> Option<String> {
        match kind {
            "QueueBroker" => {
                let spec = QueueBrokerSpec::deserialize(spec).ok()?;
                let inline = spec.check_inline().err().map(|error| error.message);
                inline.or_else(|| secret_fault(self.input, &Key::new(namespace, ""), &spec).ok()?)
            }
            "QueueSignal" => source_fault(&SourceSpec::deserialize(&spec["source"]).ok()?, None),
            _ => None,
        }
    }
}
