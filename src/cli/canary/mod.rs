//! `queuewake canary report`.
//!
//! ```text
//! fetch, wait ──▶ report ──▶ json
//!                    └──▶ prose ──▶ text, markdown, html
//! ```
//!
//! Only `fetch` and `wait` call the cluster. A `CanaryReport` holds the cluster's text unescaped, and each output
//! format escapes it.

mod fetch;
mod html;
mod json;
mod markdown;
mod prose;
mod report;
mod text;
mod wait;

use std::process::ExitCode;

use self::fetch::PolicyReader;
pub use self::json::wake as wake_json;
use self::report::{CanaryReport, all_passed};
use super::{connection, output};
use crate::api::GoDuration;

const AFTER_HELP: &str = "\
Examples:
  queuewake canary report orders -n shop
  queuewake canary report orders --wait --timeout 25h    # gate a pipeline
  queuewake canary report orders -o markdown             # for a pull request
  queuewake canary report orders -o html > orders.html   # with charts
  queuewake canary report -A                             # every policy

Exit status: 0 Passed (in a list: at least one policy, and all Passed), 1 anything else, \
2 bad usage, an unknown name, no CRD or no cluster.";

#[derive(Debug, clap::Subcommand)]
pub enum Command {
    /// Print a CanaryPolicy's verdict, its evidence and the next step
    #[command(after_help = AFTER_HELP)]
    Report(Args),
}

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The CanaryPolicy [default: list those of the namespace]
    name: Option<String>,
    /// List the policies of every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// The output format
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    /// Wait for the verdict, with progress on standard error
    #[arg(long)]
    wait: bool,
    /// Stop waiting after this long, such as 90s or 25h, and report how things stand
    #[arg(long, value_name = "DURATION", requires = "wait")]
    timeout: Option<GoDuration>,
    #[command(flatten)]
    connection: connection::Args,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    #[value(alias = "table")]
    Text,
    Json,
    #[value(alias = "md")]
    Markdown,
    Html,
}

pub async fn run(Command::Report(args): Command) -> anyhow::Result<ExitCode> {
    let connection = args.connection.connect().await?;
    let namespace = if args.all_namespaces { None } else { Some(connection.namespace) };
    let policies = PolicyReader { client: connection.client, namespace, name: args.name };
    let mut reports = policies.first_read().await?;
    if args.wait {
        reports = wait::for_verdicts(&policies, reports, args.timeout).await?;
    }
    if reports.is_empty() {
        output::note(&format!("There is no CanaryPolicy in {}.", policies.scope()));
    }
    output::print(&match (args.output, reports.as_slice()) {
        (Format::Text, [report]) if policies.name.is_some() => text::report(report, output::has_colour()),
        (Format::Text, reports) => text::list(reports),
        (Format::Json, reports) => output::json(&json::document(reports))?,
        (Format::Markdown, reports) => markdown::document(reports),
        (Format::Html, reports) => html::page(reports),
    })?;
    Ok(if all_passed(&reports) { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// A policy's phase, or the name of what keeps it from having one.
pub fn phase(policy: &kube::api::DynamicObject, now: jiff::Timestamp) -> &'static str {
    CanaryReport::new(policy, now).state.name()
}

#[cfg(test)]
mod tests;
