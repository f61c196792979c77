//! `queuewake init`: prints the manifests that let one worker sleep, or lists the queues on a broker.
//!
//! ```text
//! flags ─▶ broker ─┬─▶ source ─▶ manifests ─▶ the API server's checks ─▶ YAML or JSON
//!                  └─▶ discover
//! ```

mod broker;
mod discover;
mod manifests;
mod source;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, bail, ensure};
use serde_json::{Value, json};

use self::broker::Broker;
use self::manifests::Plan;
use super::output;
use crate::api::names::{is_namespace, is_object_name};
use crate::api::{CanaryPolicy, GoDuration, QueueBroker, QueueSignal};
use crate::cli::manifest::{Problems, Validator};
use crate::k8s;

const EXAMPLES: &str = "\
Examples:
  # See what is on a broker
  queuewake init --broker redis://localhost:6379/0 --discover

  # A Celery worker that runs four tasks at once
  queuewake init --broker redis://redis:6379/0 --source celery --queue celery \\
    --workload deployment/worker --concurrency 4 | kubectl apply -f -

  # RabbitMQ, beside KEDA, with one replica kept while a baseline is recorded
  queuewake init --broker \"$AMQP_URL\" --management-url http://rabbitmq:15672 --queue reports \\
    --workload reports --beside-keda --baseline-first";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(flatten)]
    broker: broker::Args,
    /// List the broker's queues with their source and depth, and print no manifests
    #[arg(long, conflicts_with_all = ["workload", "source", "queues", "pattern"])]
    discover: bool,
    #[command(flatten)]
    source: source::Args,
    #[command(flatten)]
    scaling: Scaling,
    /// The namespace to write into the manifests [default: none, so that kubectl chooses]
    #[arg(short, long, help_heading = "Output")]
    namespace: Option<String>,
    /// Take the namespace from this kubeconfig
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    kubeconfig: Option<PathBuf>,
    /// Take the namespace from this context
    #[arg(long, value_name = "NAME", help_heading = "Output")]
    context: Option<String>,
    /// The output format [default: yaml, or table with --discover]
    #[arg(short, long, value_enum, help_heading = "Output")]
    output: Option<Format>,
    /// Taken only to be refused: the parser's own refusal would quote it, and it may be a login.
    #[arg(hide = true)]
    stray: Vec<String>,
}

impl std::fmt::Debug for Args {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("Args(..)")
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Scaling")]
struct Scaling {
    /// The worker: deployment/NAME, statefulset/NAME, or a Deployment's name
    #[arg(long, value_name = "KIND/NAME", required_unless_present = "discover")]
    workload: Option<String>,
    /// How many jobs one pod works on at once
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(i32).range(1..))]
    concurrency: i32,
    /// The most pods that the weakest service behind the worker can bear
    #[arg(long, value_name = "N", default_value_t = 10, value_parser = clap::value_parser!(i32).range(1..))]
    max_replicas: i32,
    /// How long the longest job takes. It sets linger, which is otherwise 30m where running jobs cannot be seen
    #[arg(long, value_name = "DURATION")]
    longest_job: Option<String>,
    /// The longest that a message may wait, for the CanaryPolicy
    #[arg(long, value_name = "DURATION", default_value = "2m")]
    slo: String,
    /// The name of the four objects [default: the workload's]
    #[arg(long)]
    name: Option<String>,
    /// Start at minReplicas: 1, so that the CanaryPolicy records a baseline first
    #[arg(long)]
    baseline_first: bool,
    /// Use Object metrics, which work where KEDA or another adapter owns the external metrics API
    #[arg(long)]
    beside_keda: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
    Table,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    ensure!(args.stray.is_empty(), "init takes only flags: give the URL with --broker, and each queue with --queue");
    let as_json = args.output == Some(Format::Json);
    if args.discover {
        ensure!(args.output != Some(Format::Yaml), "--discover prints a table or JSON: use -o json, or leave -o out");
        return discover::run(&Broker::new(&args.broker, "discover")?, as_json).await;
    }
    ensure!(args.output != Some(Format::Table), "-o table is for --discover: use -o yaml or -o json");

    let (kind, workload) = workload(args.scaling.workload.as_deref().unwrap_or_default())?;
    let name = args.scaling.name.as_deref().unwrap_or(workload);
    ensure!(is_object_name(name) && name.len() <= 63, "give a --name of at most 63 {NAME_RULE}");
    ensure!(!args.scaling.slo.contains(':'), "--slo: write a duration, such as 90s or 2m");
    let longest_job =
        args.scaling.longest_job.as_deref().map(str::parse::<GoDuration>).transpose().context("--longest-job")?;
    let namespace = args.namespace().await?;
    let broker = Broker::new(&args.broker, name)?;
    let source = args.source.build(broker.is_rabbitmq())?;
    let namespace = namespace.as_deref();
    let plan =
        Plan { name, namespace, kind, workload, broker: &broker, source: &source, scaling: &args.scaling, longest_job };
    let yaml = plan.yaml();
    let items = check(&yaml)?;
    output::print(&if as_json {
        output::json(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?
    } else {
        yaml
    })?;
    broker.notes(namespace).iter().map(String::as_str).chain(source.warning()).for_each(output::note);
    plan.longest_job_note().as_deref().into_iter().for_each(output::note);
    if source.fields.contains_key("pattern") && !broker.has_management() {
        output::note(
            "warning: AMQP cannot list queues for a pattern; give --management-url, or name each with --queue",
        );
    }
    Ok(ExitCode::SUCCESS)
}

impl Args {
    /// No cluster is contacted.
    async fn namespace(&self) -> anyhow::Result<Option<String>> {
        let namespace = match self.namespace.clone().filter(|name| !name.is_empty()) {
            Some(namespace) => namespace,
            None if self.kubeconfig.is_none() && self.context.is_none() => return Ok(None),
            None => k8s::configure(self.kubeconfig.as_deref(), self.context.as_deref()).await?.default_namespace,
        };
        ensure!(is_namespace(&namespace), "--namespace: use at most 63 {NAME_RULE}");
        Ok(Some(namespace))
    }
}

const NAME_RULE: &str = "lower-case letters, digits and '-', with a letter or digit at each end";

/// The kind and the name, from the spellings that kubectl takes.
fn workload(text: &str) -> anyhow::Result<(&'static str, &str)> {
    let (kind, name) = text.split_once('/').unwrap_or(("deployment", text));
    let kind = match kind.to_ascii_lowercase().trim_end_matches(".apps") {
        "deployment" | "deployments" | "deploy" => "Deployment",
        "statefulset" | "statefulsets" | "sts" => "StatefulSet",
        _ => bail!(
            "--workload: write deployment/NAME or statefulset/NAME; for another kind, edit scaleTargetRef afterwards"
        ),
    };
    ensure!(is_object_name(name), "--workload: a name has {NAME_RULE}");
    Ok((kind, name))
}

/// The objects, once they have passed the checks that the API server would make.
fn check(yaml: &str) -> anyhow::Result<Vec<Value>> {
    // The parser's own message would quote the text.
    let objects: Vec<Value> = serde_saphyr::from_str_multiple(yaml)
        .ok()
        .context("--set: a field or its value is too long, or nests too deeply")?;
    let validator = Validator::default().with::<QueueBroker>().with::<QueueSignal>().with::<CanaryPolicy>();
    let mut problems = Problems::default();
    for object in &objects {
        let kind = object["kind"].as_str().unwrap_or_default();
        validator.faults(object).iter().for_each(|fault| problems.add(format!("{kind}: {fault}")));
    }
    problems.into_result().context("the flags give a manifest that a cluster would refuse")?;
    Ok(objects)
}
