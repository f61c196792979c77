//! Keeps out of the output what the API server would refuse, and what would overwrite an earlier object.

use std::collections::BTreeSet;

use anyhow::{Result, anyhow, ensure};
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscaler;
use serde::Deserialize;
use serde_json::Value;

use crate::api::{QueueBroker, QueueBrokerSpec, QueueSignal};
use crate::cli::manifest::Validator;

pub struct OutputValidator {
    validator: Validator,
    /// The objects and the scale targets of the ScaledObjects that were accepted so far.
    taken: BTreeSet<String>,
}

impl OutputValidator {
    pub fn new() -> Self {
        let validator = Validator::default().with::<QueueBroker>().with::<QueueSignal>();
        Self { validator: validator.with::<HorizontalPodAutoscaler>(), taken: BTreeSet::new() }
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
            if kind == "QueueBroker"
                && let Ok(spec) = QueueBrokerSpec::deserialize(&object["spec"])
            {
                spec.check_inline().map_err(|error| anyhow!("its QueueBroker would be invalid: {}", error.message))?;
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
}
