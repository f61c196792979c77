//! Writes the four objects, with a comment on each choice.

use std::time::Duration;

use anyhow::Result;
use serde_json::{Map, Value};

use super::broker::{BrokerConfig, BrokerKind};
use super::scaling::{self, Sleep, WorkloadRef};
use super::source::SourceConfig;
use crate::api::{API_VERSION, GoDuration, Metric};
use crate::cli::output;
use crate::scaling::rule::SHORT_LINGER;

pub struct ManifestTemplate<'a> {
    pub name: &'a str,
    pub namespace: Option<&'a str>,
    pub workload: WorkloadRef<'a>,
    pub broker: &'a BrokerConfig,
    pub source: &'a SourceConfig,
    pub scaling: &'a scaling::Args,
    pub longest_job: Option<GoDuration>,
    pub max_wait: Option<GoDuration>,
}

impl ManifestTemplate<'_> {
    pub fn yaml(&self) -> Result<String> {
        Ok([self.queue_broker()?, self.queue_signal()?, self.hpa()?, self.canary_policy()?].join("---\n"))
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
        if self.broker.has_only_amqp() {
            Some("without --management-url running jobs cannot be seen")
        } else {
            self.source.why_unseen()
        }
    }

    fn head(&self, api_version: &str, kind: &str) -> Result<String> {
        let mut yaml = format!("apiVersion: {api_version}\nkind: {kind}\nmetadata:\n  name: {}\n", scalar(self.name)?);
        if let Some(namespace) = self.namespace {
            yaml += &format!("  namespace: {}\n", scalar(namespace)?);
        }
        Ok(yaml + "spec:\n")
    }

    fn queue_broker(&self) -> Result<String> {
        let BrokerConfig { kind, fields, .. } = self.broker;
        let mut yaml = self.head(API_VERSION, "QueueBroker")?
            + &format!("  {}: # queuewake's pods must be able to reach it.\n", kind.field());
        yaml += &indented(fields, "    ")?;
        if self.broker.has_only_amqp() {
            yaml += "    # Add managementUrl: without it, a running job cannot be seen.\n";
        }
        Ok(yaml)
    }

    fn queue_signal(&self) -> Result<String> {
        let SourceConfig { kind, fields, .. } = self.source;
        let mut yaml =
            self.head(API_VERSION, "QueueSignal")? + &format!("  broker: {}\n  source:\n", scalar(self.name)?);
        yaml +=
            &format!("    {kind}: # Must cover every queue that the worker reads.\n{}", indented(fields, "      ")?);
        yaml.extend(self.source.warning().map(|warning| format!("      # {warning}\n")));
        if let Some(wait) = self.max_wait {
            yaml +=
                &format!("  maxWait: {wait} # desired_replicas is the fewest pods that keep each wait within this.\n");
        }
        if let Some(linger) = self.linger() {
            yaml += &format!(
                "  linger: {linger} # The longest job, 30s at least. Give the pods a terminationGracePeriodSeconds as long.\n"
            );
        } else if self.why_unseen().is_some() {
            yaml += "  # Running jobs cannot be seen, so linger is 30m. Set it to the longest job.\n";
        }
        yaml += match self.broker.kind {
            BrokerKind::Redis => "",
            BrokerKind::RabbitMq => {
                "  whenMissing: Wake # A queue that does not exist starts a worker, which can declare it.\n"
            }
        };
        yaml += match (self.scaling.sleep, self.scaling.baseline_first) {
            (Sleep::Hpa, _) => "",
            (Sleep::Direct, false) => "  sleep: Direct # queuewake takes the last step, from the HPA's minimum to 0.\n",
            (Sleep::Direct, true) => {
                "  sleep: HPA # The CanaryPolicy records a baseline. After about a week, set Direct to start its run.\n"
            }
        };
        Ok(yaml + "  whenStale: Hold # While the broker cannot be read, the replicas stay as they are.\n")
    }

    fn hpa(&self) -> Result<String> {
        let max_replicas = self.scaling.max_replicas;
        let minimum = if self.scaling.sleep == Sleep::Direct {
            "1 # The HPA goes no lower. With sleep: Direct, queuewake takes the worker from here to 0 and back."
        } else if self.scaling.baseline_first {
            "1 # The CanaryPolicy records a baseline. After about a week, set 0 to start its run."
        } else {
            "0 # The worker sleeps while there is no work."
        };
        let lines = [
            "  # Remove replicas from the workload's own manifest: the HPA owns that field.".into(),
            format!(
                "  scaleTargetRef: {{apiVersion: apps/v1, kind: {}, name: {}}}",
                self.workload.kind,
                scalar(self.workload.name)?
            ),
            format!("  minReplicas: {minimum}"),
            format!("  maxReplicas: {max_replicas} # Set it by the weakest service that the worker calls."),
            self.metrics()?,
            "  behavior:\n    scaleDown:".into(),
            "      stabilizationWindowSeconds: 300 # Replicas fall only after 5 minutes of lower proposals.\n".into(),
        ];
        Ok(self.head("autoscaling/v2", "HorizontalPodAutoscaler")? + &lines.join("\n"))
    }

    fn metrics(&self) -> Result<String> {
        let api = if self.scaling.beside_keda { " Object metrics leave the external metrics API to KEDA." } else { "" };
        if self.max_wait.is_some() {
            let metric = self.metric(Metric::DesiredReplicas, 1)?;
            return Ok(format!("  metrics: # The value is the replicas, so the target stays 1.{api}\n{metric}"));
        }
        let concurrency = self.scaling.concurrency;
        let lines = [
            format!("  metrics: # The larger proposal wins.{api}"),
            format!("    # The target is a pod's concurrency: replicas = ceil(depth / {concurrency})."),
            self.metric(Metric::Depth, concurrency)?,
            "    # replicas = ceil(age / 30): an oldest wait of 100 s asks for 4, however short the queue is.".into(),
            self.metric(Metric::Age, 30)?,
        ];
        Ok(lines.join("\n"))
    }

    fn metric(&self, metric: Metric, target: i32) -> Result<String> {
        let metric = metric.name();
        let name = scalar(self.name)?;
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
        Ok(lines.join("\n") + &format!("\n        target: {{type: AverageValue, averageValue: \"{target}\"}}"))
    }

    fn canary_policy(&self) -> Result<String> {
        // The canary judges the longest wait, which a cold start can take past `maxWait`.
        let default = self.max_wait.map_or(Duration::ZERO, |wait| wait.0.saturating_mul(2)).max(Duration::from_mins(2));
        let slo = self.scaling.slo.clone().unwrap_or_else(|| GoDuration(default).to_string());
        let lines = [
            format!("  hpa: {} # A run of 24 hours starts once the worker may sleep.", scalar(self.name)?),
            format!("  slo: {} # The longest that a message may wait.", scalar(&slo)?),
            "  onFailure: Report # KeepAwake would keep one worker up after a failed run.\n".into(),
        ];
        Ok(self.head(API_VERSION, "CanaryPolicy")? + &lines.join("\n"))
    }
}

/// One value, quoted if it needs to be.
fn scalar(text: &str) -> Result<String> {
    Ok(output::yaml(&text)?.trim_end().to_owned())
}

fn indented(fields: &Map<String, Value>, indent: &str) -> Result<String> {
    Ok(output::yaml(fields)?.lines().map(|line| format!("{indent}{line}\n")).collect())
}
