//! `queuewake doctor`: follows the chain from broker to pod, and reports each fault.
//!
//! ```text
//! cluster or files ──▶ gather ──▶ inventory ──▶ checks (pure) ──▶ report
//! ```

mod checks;
mod gather;
mod inventory;
mod report;

use std::path::PathBuf;
use std::process::ExitCode;

use self::report::FindingName;
use super::{connection, output};
use crate::api::Key;
use crate::api::names::{is_namespace, is_object_name};

const EXAMPLES: &str = "\
Examples:
  queuewake doctor -n shop
  queuewake doctor -A -o json
  queuewake doctor -f deploy/ --ignore ServiceToSleeper

Exit status: 0 no finding, 1 a finding, 2 bad input or usage.";

#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Check a manifest file, a folder of them, or - for standard input, with no cluster. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE")]
    #[arg(conflicts_with_all = ["all_namespaces", "service_account", "kubeconfig", "context"])]
    files: Vec<PathBuf>,
    /// Check every namespace
    #[arg(short = 'A', long)]
    all_namespaces: bool,
    /// Leave out the findings of these names
    #[arg(long, value_name = "NAME", value_enum, value_delimiter = ',', hide_possible_values = true)]
    ignore: Vec<FindingName>,
    /// The adapter's account [default: its Deployment's, in the namespace that its APIService names]
    #[arg(long, value_name = "NAMESPACE/NAME", value_parser = account)]
    service_account: Option<Key>,
    /// The output format
    #[arg(short, long, value_enum, default_value_t = Format::Text)]
    output: Format,
    #[command(flatten)]
    connection: connection::Args,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

fn account(text: &str) -> Result<Key, &'static str> {
    let parts = text.split_once('/').filter(|(namespace, name)| is_namespace(namespace) && is_object_name(name));
    parts.map(|(namespace, name)| Key::new(namespace, name)).ok_or("write NAMESPACE/NAME, as in queuewake/queuewake")
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let inventory = if args.files.is_empty() {
        gather::from_cluster(&args.connection.connect().await?, args.all_namespaces, args.service_account).await?
    } else {
        gather::from_files(&args.files, args.connection.given_namespace())?
    };
    let mut report = checks::all(&inventory);
    report.ignore(&args.ignore);
    output::print(&match args.output {
        Format::Text => report.text(output::has_colour()),
        Format::Json => output::json(&report)?,
    })?;
    Ok(if report.findings.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
