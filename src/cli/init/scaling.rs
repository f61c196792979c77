//! The flags that describe the worker and how it scales.

use anyhow::{bail, ensure};

use crate::api::names::is_object_name;

pub const NAME_RULE: &str = "lower-case letters, digits and '-', with a letter or digit at each end";

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Scaling")]
pub struct Args {
    /// The worker: deployment/NAME, statefulset/NAME, or a Deployment's name
    #[arg(long, value_name = "KIND/NAME", required_unless_present = "discover")]
    pub workload: Option<String>,
    /// The longest that a job should wait. queuewake then works out the replicas, and needs no --concurrency
    #[arg(long, value_name = "DURATION", conflicts_with = "concurrency")]
    pub max_wait: Option<String>,
    /// How many jobs one pod works on at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..))]
    pub concurrency: i32,
    /// The most pods that the weakest service behind the worker can bear
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(i32).range(1..))]
    pub max_replicas: i32,
    /// How long the longest job takes. It sets linger (30s at least), which is otherwise 30m where running jobs cannot be seen
    #[arg(long, value_name = "DURATION")]
    pub longest_job: Option<String>,
    /// The longest that a message may wait, for the CanaryPolicy [default: 2m, or twice --max-wait if that is more]
    #[arg(long, value_name = "DURATION")]
    pub slo: Option<String>,
    /// The name of the four objects [default: the workload's]
    #[arg(long)]
    pub name: Option<String>,
    /// Who takes the worker to zero
    #[arg(long, value_enum, ignore_case = true, default_value = "hpa")]
    pub sleep: Sleep,
    /// Keep one replica at first, so that the CanaryPolicy records a baseline first
    #[arg(long)]
    pub baseline_first: bool,
    /// Use Object metrics, which work where KEDA or another adapter owns the external metrics API
    #[arg(long)]
    pub beside_keda: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Sleep {
    /// The HPA, with minReplicas: 0. That needs Kubernetes 1.37, or the feature gate HPAScaleToZero
    Hpa,
    /// queuewake, from minReplicas: 1. That works on any cluster
    Direct,
}

pub struct WorkloadRef<'a> {
    pub kind: &'static str,
    pub name: &'a str,
}

impl Args {
    /// Takes the spellings that kubectl takes.
    pub fn workload(&self) -> anyhow::Result<WorkloadRef<'_>> {
        let text = self.workload.as_deref().unwrap_or_default();
        let (kind, name) = text.split_once('/').unwrap_or(("deployment", text));
        let kind = match kind.to_ascii_lowercase().trim_end_matches(".apps") {
            "deployment" | "deployments" | "deploy" => "Deployment",
            "statefulset" | "statefulsets" | "sts" => "StatefulSet",
            _ => bail!(
                "--workload: write deployment/NAME or statefulset/NAME; for another kind, edit scaleTargetRef afterwards"
            ),
        };
        ensure!(is_object_name(name), "--workload: a name has {NAME_RULE}");
        Ok(WorkloadRef { kind, name })
    }
}
