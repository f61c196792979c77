//! `queuewake import keda`: turns ScaledObjects into our resources and an HPA, with no cluster.
//!
//! ```text
//! input ──▶ scaled_object ──▶ trigger ──▶ redis, rabbitmq, cron ──▶ sleep ──▶ signals ──▶ validate ──▶ YAML or JSON
//!                               └─ settings (metadata, authentication, environment)
//! ```
//!
//! A field is taken out of its mapping as it is converted, and what remains is named, so none is dropped silently.

mod annotations;
mod args;
mod cron;
mod environment;
mod fields;
mod framework;
mod inline;
mod input;
mod queue;
mod rabbitmq;
mod redis;
mod scaled_object;
mod settings;
mod signals;
mod sleep;
mod trigger;
mod validate;

use std::process::ExitCode;

use anyhow::ensure;
use serde_json::json;

use self::args::{Args, Format};
use self::input::ImportInput;
use self::scaled_object::HPA;
use self::validate::OutputValidator;
use super::output;
use crate::cli::manifest::{Manifests, Problems};
use crate::cli::output::printable;

const EXAMPLES: &str = "\
Examples:
  queuewake import keda -f manifests/
  queuewake import keda -f manifests/ --sleep direct
  kubectl get scaledobjects,triggerauthentications,deployments -o yaml | queuewake import keda -f -
  queuewake import keda -f keda.yaml --beside-keda --without-hpa | kubectl apply -f -

Exit status: 0 all converted, 1 an object could not be converted, 2 bad input or usage.";

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Turn KEDA's ScaledObjects into QueueBrokers, QueueSignals and HPAs
    #[command(after_help = EXAMPLES)]
    Keda(Args),
}

pub fn run(Command::Keda(mut args): Command) -> anyhow::Result<ExitCode> {
    args.namespace.take_if(|name| name.is_empty());
    let mut problems = Problems::default();
    let manifests = Manifests::read(&args.files, args.namespace.as_deref(), &mut problems);
    problems.into_result()?;
    let mut sources = manifests.of_kind("keda.sh", "ScaledObject");
    sources.extend(manifests.of_kind("keda.sh", "ScaledJob"));
    ensure!(!sources.is_empty(), "the input holds no ScaledObject: pass the file that has one with -f");

    let input = ImportInput::new(&manifests, &args.keda_namespace);
    let mut validator = OutputValidator::new(&manifests);
    let mut text = String::new();
    let mut items = Vec::new();
    let mut status = ExitCode::SUCCESS;
    for &source in &sources {
        let mut notes = Vec::new();
        let converted = scaled_object::convert(source, &input, &args, &mut notes);
        let converted = converted.and_then(|objects| validator.accept(objects, &source.key.namespace));
        let mut objects = converted.unwrap_or_else(|error| {
            // The other notes are about objects that are not printed.
            notes = vec![format!("not converted: {error:#}")];
            status = ExitCode::FAILURE;
            Vec::new()
        });
        objects.retain(|object| !args.without_hpa || object["kind"] != HPA);
        text += &comment(&format!("From {source}"));
        for note in &notes {
            output::note(&format!("{source}: {note}"));
            text += &comment(&format!("- {note}"));
        }
        for object in &objects {
            text += &output::yaml(object)?;
            text += "---\n";
        }
        items.extend(objects);
    }
    for unused in input.unused_authentications(&sources) {
        let note = format!("{unused}: no trigger in the input uses it");
        output::note(&note);
        text += &comment(&note);
    }
    output::print(&match args.output {
        Format::Yaml => text,
        Format::Json => output::json(&json!({"apiVersion": "v1", "kind": "List", "items": items}))?,
    })?;
    Ok(status)
}

fn comment(text: &str) -> String {
    format!("# {}\n", printable(text))
}
