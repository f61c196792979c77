//! `queuewake status`.
//!
//! ```text
//! fetch, leader ──▶ signal ──▶ view, arithmetic ──▶ page (table, detail or json)
//! ```
//!
//! Only `fetch` and `leader` call the cluster. Its text is kept unescaped, and each output format escapes it.

mod arithmetic;
mod cells;
mod detail;
mod fetch;
mod json;
mod leader;
mod page;
mod signal;
mod table;
mod view;
mod watch;
mod waterfall;

use std::process::ExitCode;

use jiff::Timestamp;

use self::fetch::StatusReader;
use self::leader::LeaseName;
use self::page::{Format, StatusPage};
use super::{connection, output};
use crate::k8s::ScaleClient;

const AFTER_HELP: &str = "\
Examples:
  queuewake status -n shop           # one line a signal
  queuewake status -A --watch        # every namespace, kept live
  queuewake status orders -n shop    # its queues, the HPA's arithmetic and its wakes
  queuewake status -o json

Exit status: 0 fine, 1 a signal is Stale, cannot scale, or has a status that is out of date, \
2 bad usage, an unknown name, no CRD or no cluster.";

#[derive(Debug, clap::Args)]
#[command(after_help = AFTER_HELP)]
pub struct Args {
    /// A QueueSignal to show in full [default: list those of the namespace]
    name: Option<String>,
    /// List the signals of every namespace
    #[arg(short = 'A', long, conflicts_with = "name")]
    all_namespaces: bool,
    /// The output format
    #[arg(short, long, value_enum, default_value_t = Format::Table)]
    output: Format,
    /// Keep it live: redraw on a terminal, and print each change in a pipe
    #[arg(short, long)]
    watch: bool,
    /// The adapter's Lease, which shows whether anything keeps the statuses current
    #[arg(long, value_name = "[NAMESPACE/]NAME", default_value = "queuewake")]
    lease: LeaseName,
    #[command(flatten)]
    connection: connection::Args,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let connection = args.connection.connect().await?;
    let reader = StatusReader {
        scales: ScaleClient::new(connection.client.clone()),
        client: connection.client,
        namespace: if args.all_namespaces { None } else { Some(connection.namespace) },
        name: args.name,
        lease: args.lease,
    };
    let snapshot = reader.read().await?;
    if args.watch {
        return watch::run(&reader, snapshot, args.output).await;
    }
    let page = StatusPage::new(&reader, &snapshot, args.output, Timestamp::now())?;
    output::print(&page.text)?;
    page.notes.iter().for_each(|note| output::note(note));
    Ok(if page.is_fine { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
