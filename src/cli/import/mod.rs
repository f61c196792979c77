//! `queuewake import keda`: turns ScaledObjects into our resources and an HPA, with no cluster.
//!
//! ```text
//! input ──▶ scaled_object ──▶ trigger ──▶ redis, rabbitmq ──▶ review ──▶ yaml
//!                               └─ settings (metadata, authentication, environment)
//! ```
//!
//! A field is taken out of its mapping as it is converted, and what remains is named, so none is lost in silence.

mod environment;
mod fields;
mod input;
mod rabbitmq;
mod redis;
mod review;
mod scaled_object;
mod settings;
mod trigger;
mod yaml;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use serde_json::json;

use self::input::Input;
use self::review::Review;
use super::output;
use crate::cli::manifest::{Manifests, Problems, printable};

const HPA: &str = "HorizontalPodAutoscaler";

const EXAMPLES: &str = "\
Examples:
  queuewake import keda -f manifests/
  kubectl get scaledobjects,triggerauthentications,deployments -o yaml | queuewake import keda -f -
  queuewake import keda -f keda.yaml --beside-keda --without-hpa | kubectl apply -f -

Exit status: 0 all converted, 1 an object could not be converted, 2 bad input or usage.";

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Turn KEDA's ScaledObjects into QueueBrokers, QueueSignals and HPAs
    #[command(after_help = EXAMPLES)]
    Keda(Args),
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A manifest file, a folder of them, or - for standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The namespace of objects that name none [default: none is written]
    #[arg(short, long)]
    namespace: Option<String>,
    /// Use Object metrics, which work while KEDA owns the external metrics API
    #[arg(long)]
    beside_keda: bool,
    /// Leave the HPAs out, to see the signals work while KEDA still scales
    #[arg(long)]
    without_hpa: bool,
    /// Where the Secrets of ClusterTriggerAuthentications are
    #[arg(long, value_name = "NAMESPACE", default_value = "keda")]
    keda_namespace: String,
    /// The output format
    #[arg(short, long, value_enum, default_value_t = Format::Yaml)]
    output: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Yaml,
    Json,
}

pub fn run(Command::Keda(mut args): Command) -> anyhow::Result<ExitCode> {
    args.namespace.take_if(|name| name.is_empty());
    let mut problems = Problems::default();
    let manifests = Manifests::read(&args.files, args.namespace.as_deref(), &mut problems);
    problems.into_result()?;
    let mut sources = manifests.of_kind("keda.sh", "ScaledObject");
    sources.extend(manifests.of_kind("keda.sh", "ScaledJob"));
    ensure!(!sources.is_empty(), "the input holds no ScaledObject: pass the file that has one with -f");

    let input = Input::new(&manifests, &args.keda_namespace);
    let mut review = Review::new();
    let (mut text, mut items, mut status) = (String::new(), Vec::new(), ExitCode::SUCCESS);
    for &source in &sources {
        let mut notes = Vec::new();
        let converted = scaled_object::convert(source, &input, &args, &mut notes);
        let converted = converted.and_then(|objects| review.accept(objects, &source.key.namespace));
        let mut objects = converted.unwrap_or_else(|error| {
            notes.push(format!("not converted: {error:#}"));
            status = ExitCode::FAILURE;
            Vec::new()
        });
        objects.retain(|object| !args.without_hpa || object["kind"] != HPA);
        text += &yaml::comment(&format!("From {source}"));
        for note in &notes {
            output::note(&format!("{source}: {note}"));
            text += &yaml::comment(&format!("- {note}"));
        }
        text.extend(objects.iter().map(yaml::document));
        items.extend(objects);
    }
    for unused in input.unused_authentications(&sources) {
        let note = printable(&format!("{unused}: no trigger in the input uses it"));
        output::note(&note);
        text += &yaml::comment(&note);
    }
    output::print(&match args.output {
        Format::Yaml => text,
        Format::Json => output::json(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?,
    })?;
    Ok(status)
}
