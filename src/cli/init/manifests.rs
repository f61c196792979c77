//! Writes the four objects, with a comment on each choice.

use serde_json::{Map, Value};

use super::Scaling;
use super::broker::Broker;
use super::source::Source;
use crate::api::{API_VERSION, GoDuration};
use crate::cli::output::yaml_string as text;
use crate::scaling::rule::SHORT_LINGER;

pub struct Plan<'a> {
    pub name: &'a str,
    pub namespace: Option<&'a str>,
    pub kind: &'static str,
    pub workload: &'a str,
    pub broker: &'a Broker,
    pub source: &'a Source,
    pub scaling: &'a Scaling,
    pub longest_job: Option<GoDuration>,
}

impl Plan<'_> {
    pub fn yaml(&self) -> String {
        [self.queue_broker(), self.queue_signal(), self.hpa(), self.canary_policy()].join("---\n")
    }

    /// What the user has to do about the longest job.
    pub fn longest_job_note(&self) -> Option<String> {
        if let Some(linger) = self.linger() {
            let seconds = linger.0.as_secs_f64().ceil();
            return Some(format!(
                "Set terminationGracePeriodSeconds: {seconds} in the worker's pod template, so that a pod that is \
                 stopped can finish its job."
            ));
        }
        let why = self.why_unseen()?;
        Some(format!(
            "warning: {why}, so workers stay for 30 minutes after each job; give --longest-job to shorten that"
        ))
    }

    /// Never less than the default, which also covers the lag of a broker's counts.
    fn linger(&self) -> Option<GoDuration> {
        self.longest_job.map(|longest| GoDuration(longest.0.max(SHORT_LINGER)))
    }

    fn why_unseen(&self) -> Option<&'static str> {
        if self.broker.is_rabbitmq() && !self.broker.has_management() {
            Some("without --management-url running jobs cannot be seen")
        } else {
            self.source.why_unseen()
        }
    }

    fn head(&self, api_version: &str, kind: &str) -> String {
        let namespace = self.namespace.map(|namespace| format!("  namespace: {}\n", text(namespace)));
        let (name, namespace) = (text(self.name), namespace.unwrap_or_default());
        format!("apiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {name}\n{namespace}spec:\n")
    }

    fn queue_broker(&self) -> String {
        let Broker { kind, fields, .. } = self.broker;
        let mut yaml = self.head(API_VERSION, "QueueBroker")
            + &format!("  {kind}: # queuewake's pods must be able to reach it.\n");
        yaml += &block(fields, "    ");
        if self.broker.is_rabbitmq() && !self.broker.has_management() {
            yaml += "    # Add managementUrl: without it, a running job cannot be seen.\n";
        }
        yaml
    }

    fn queue_signal(&self) -> String {
        let Source { kind, fields, .. } = self.source;
        let mut yaml = self.head(API_VERSION, "QueueSignal") + &format!("  broker: {}\n  source:\n", text(self.name));
        yaml += &format!("    {kind}: # Must cover every queue that the worker reads.\n{}", block(fields, "      "));
        yaml.extend(self.source.warning().map(|warning| format!("      # {warning}\n")));
        if let Some(linger) = self.linger() {
            yaml += &format!(
                "  linger: {linger} # The longest job. Give the pods a terminationGracePeriodSeconds as long.\n"
            );
        } else if self.why_unseen().is_some() {
            yaml += "  # Running jobs cannot be seen, so linger is 30m. Set it to the longest job.\n";
        }
        if self.broker.is_rabbitmq() {
            yaml += "  whenMissing: Wake # A queue that does not exist starts a worker, which can declare it.\n";
        }
        yaml + "  whenStale: Hold # While the broker cannot be read, the replicas stay as they are.\n"
    }

    fn hpa(&self) -> String {
        let Scaling { concurrency, max_replicas, .. } = *self.scaling;
        let minimum = if self.scaling.baseline_first {
            "1 # The CanaryPolicy records a baseline. After about a week, set 0 to start its run."
        } else {
            "0 # The worker sleeps while there is no work."
        };
        let api = if self.scaling.beside_keda { " Object metrics leave the external metrics API to KEDA." } else { "" };
        let lines = [
            "  # Remove replicas from the workload's own manifest: the HPA owns that field.".into(),
            format!("  scaleTargetRef: {{apiVersion: apps/v1, kind: {}, name: {}}}", self.kind, text(self.workload)),
            format!("  minReplicas: {minimum}"),
            format!("  maxReplicas: {max_replicas} # Set it by the weakest service that the worker calls."),
            format!("  metrics: # The larger proposal wins.{api}"),
            format!("    # The target is a pod's concurrency: replicas = ceil(depth / {concurrency})."),
            self.metric("queue_depth", concurrency),
            "    # replicas = ceil(age / 30): an oldest wait of 100 s asks for 4, however short the queue is.".into(),
            self.metric("oldest_message_age_seconds", 30),
            "  behavior:\n    scaleDown:".into(),
            "      stabilizationWindowSeconds: 300 # Replicas fall only after 5 minutes of lower proposals.\n".into(),
        ];
        self.head("autoscaling/v2", "HorizontalPodAutoscaler") + &lines.join("\n")
    }

    fn metric(&self, metric: &str, target: i32) -> String {
        let name = text(self.name);
        let lines = if self.scaling.beside_keda {
            [
                "    - type: Object\n      object:".into(),
                format!("        describedObject: {{apiVersion: {API_VERSION}, kind: QueueSignal, name: {name}}}"),
                format!("        metric: {{name: {metric}}}"),
            ]
        } else {
            [
                "    - type: External\n      external:".into(),
                format!("        metric:\n          name: {metric}"),
                format!("          selector: {{matchLabels: {{signal: {name}}}}}"),
            ]
        };
        lines.join("\n") + &format!("\n        target: {{type: AverageValue, averageValue: \"{target}\"}}")
    }

    fn canary_policy(&self) -> String {
        let lines = [
            format!("  hpa: {} # A run of 24 hours starts when its minReplicas is 0.", text(self.name)),
            format!("  slo: {} # The longest that a message may wait.", text(&self.scaling.slo)),
            "  onFailure: Report # KeepAwake would keep one worker up after a failed run.\n".into(),
        ];
        self.head(API_VERSION, "CanaryPolicy") + &lines.join("\n")
    }
}

fn block(fields: &Map<String, Value>, indent: &str) -> String {
    fields.iter().map(|(field, value)| format!("{indent}{}: {}\n", text(field), flow(value))).collect()
}

fn flow(value: &Value) -> String {
    match value {
        Value::String(string) => text(string),
        Value::Array(items) => format!("[{}]", items.iter().map(flow).collect::<Vec<_>>().join(", ")),
        Value::Object(fields) => {
            let fields: Vec<_> =
                fields.iter().map(|(field, value)| format!("{}: {}", text(field), flow(value))).collect();
            format!("{{{}}}", fields.join(", "))
        }
        other => other.to_string(),
    }
}
