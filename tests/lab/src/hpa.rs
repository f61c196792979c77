use std::fmt;
use std::time::Duration;

use serde_json::{Value, json};

/// The two ways in which an HPA can read a signal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MetricsApi {
    /// An `External` metric, selected by `signal=NAME`.
    External,
    /// An `Object` metric of the QueueSignal. The HPA learns of a new CRD within 30 s, and fails to read it until then.
    Custom,
}

/// An HPA, for [`Namespace::apply`](crate::Namespace::apply).
#[derive(Clone, Debug)]
pub struct Hpa {
    name: String,
    metrics: Vec<Value>,
    min_replicas: i32,
    max_replicas: i32,
    scale_down_window: Duration,
}

impl Hpa {
    /// An HPA for the Deployment of the same name. It needs at least one [`metric`](Self::metric).
    pub fn new(name: &str) -> Self {
        Self {
            name: name.to_owned(),
            metrics: Vec::new(),
            min_replicas: 0,
            max_replicas: 5,
            scale_down_window: Duration::ZERO,
        }
    }

    /// Adds a signal's metric, such as `queue_depth`, with an `AverageValue` target.
    pub fn metric(mut self, api: MetricsApi, signal: &str, metric: &str, per_replica: u32) -> Self {
        let target = json!({"type": "AverageValue", "averageValue": per_replica.to_string()});
        self.metrics.push(match api {
            MetricsApi::External => json!({"type": "External", "external": {
                "metric": {"name": metric, "selector": {"matchLabels": {"signal": signal}}},
                "target": target,
            }}),
            MetricsApi::Custom => json!({"type": "Object", "object": {
                "describedObject": {"apiVersion": "queuewake.dev/v1alpha1", "kind": "QueueSignal", "name": signal},
                "metric": {"name": metric},
                "target": target,
            }}),
        });
        self
    }

    /// The fewest replicas, 0 by default.
    pub fn min_replicas(self, min_replicas: i32) -> Self {
        Self { min_replicas, ..self }
    }

    /// The most replicas, 5 by default.
    pub fn max_replicas(self, max_replicas: i32) -> Self {
        Self { max_replicas, ..self }
    }

    /// The scale-down stabilization window, in whole seconds. None by default.
    pub fn scale_down_window(self, scale_down_window: Duration) -> Self {
        Self { scale_down_window, ..self }
    }

    /// The HorizontalPodAutoscaler, to change further. It is also how an `Hpa` displays.
    pub fn manifest(&self) -> Value {
        // The default steps, but each second: the default of 15 s would undo a short sync period.
        let scale_up = json!([
            {"type": "Pods", "value": 4, "periodSeconds": 1},
            {"type": "Percent", "value": 100, "periodSeconds": 1},
        ]);
        json!({
            "apiVersion": "autoscaling/v2",
            "kind": "HorizontalPodAutoscaler",
            "metadata": {"name": self.name},
            "spec": {
                "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": self.name},
                "minReplicas": self.min_replicas,
                "maxReplicas": self.max_replicas,
                "metrics": self.metrics,
                "behavior": {
                    "scaleUp": {"policies": scale_up},
                    "scaleDown": {"stabilizationWindowSeconds": self.scale_down_window.as_secs()},
                },
            },
        })
    }
}

impl fmt::Display for Hpa {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.manifest().fmt(f)
    }
}
