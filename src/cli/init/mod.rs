//! `queuewake init`: prints the manifests that let one worker sleep, or lists the queues on a broker.
//!
//! ```text
//! flags ─▶ broker ─┬─▶ source ─▶ manifests ─▶ the API server's checks ─▶ YAML or JSON
//!                  └─▶ discover
//! ```

mod broker;
mod discover;
mod manifests;
mod scaling;
mod source;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, ensure};
use serde_json::{Value, json};

use self::broker::BrokerConfig;
use self::manifests::ManifestTemplate;
use self::scaling::NAME_RULE;
use super::output;
use crate::api::names::{is_namespace, is_object_name};
use crate::api::{CanaryPolicy, GoDuration, QueueBroker, QueueSignal};
use crate::cli::manifest::{Problems, Validator};
use crate::k8s;

const SHORTEST_USEFUL_WAIT: Duration = Duration::from_secs(45);

const EXAMPLES: &str = "\
Examples:
  # See what is on a broker
  queuewake init --broker redis://localhost:6379/0 --discover

  # A Celery worker that runs four tasks at once
  queuewake init --broker redis://redis:6379/0 --source celery --queue celery \\
    --workload deployment/worker --concurrency 4 | kubectl apply -f -

  # The fewest pods with which no task waits for over a minute
  queuewake init --broker redis://redis:6379/0 --source celery --queue celery \\
    --workload deployment/worker --max-wait 1m | kubectl apply -f -

  # The first on a cluster that refuses minReplicas: 0, as most do before Kubernetes 1.37
  queuewake init --broker redis://redis:6379/0 --source celery --queue celery \\
    --workload deployment/worker --concurrency 4 --sleep direct | kubectl apply -f -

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
    scaling: scaling::Args,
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
        return discover::run(&BrokerConfig::new(&args.broker, "discover")?, as_json).await;
    }
    ensure!(args.output != Some(Format::Table), "-o table is for --discover: use -o yaml or -o json");

    let workload = args.scaling.workload()?;
    let name = args.scaling.name.as_deref().unwrap_or(workload.name);
    ensure!(is_object_name(name) && name.len() <= 63, "give a --name of at most 63 {NAME_RULE}");
    ensure!(
        !args.scaling.slo.as_ref().is_some_and(|slo| slo.contains(':')),
        "--slo: write a duration, such as 90s or 2m"
    );
    let longest_job =
        args.scaling.longest_job.as_deref().map(str::parse::<GoDuration>).transpose().context("--longest-job")?;
    let max_wait = args.scaling.max_wait.as_deref().map(str::parse::<GoDuration>).transpose().context("--max-wait")?;
    let namespace = args.namespace().await?;
    let broker = BrokerConfig::new(&args.broker, name)?;
    let source = args.source.build(broker.kind)?;
    let namespace = namespace.as_deref();
    let template = ManifestTemplate {
        name,
        namespace,
        workload,
        broker: &broker,
        source: &source,
        scaling: &args.scaling,
        longest_job,
        max_wait,
    };
    let yaml = template.yaml()?;
    let items = check(&yaml)?;
    output::print(&if as_json {
        output::json(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?
    } else {
        yaml
    })?;
    let mut notes = broker.notes(namespace);
    notes.extend(source.warning().map(String::from));
    notes.extend(template.longest_job_note());
    if max_wait.is_some_and(|wait| wait.0 < SHORTEST_USEFUL_WAIT) {
        notes.push(
            "warning: the HPA adds pods every 15 s, so a sudden rise in the work will overrun a --max-wait under 45s"
                .into(),
        );
    }
    if source.fields.contains_key("pattern") && broker.has_only_amqp() {
        notes.push(
            "warning: AMQP cannot list queues for a pattern; give --management-url, or name each with --queue".into(),
        );
    }
    notes.iter().for_each(|note| output::note(note));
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
