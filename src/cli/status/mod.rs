//! `queuewake status`.
//!
//! ```text
//! fetch, leader ──▶ Snapshot ──▶ view, arithmetic ──▶ table, detail, json
//! ```
//!
//! From `Snapshot` on it is all pure. It holds the cluster's text as it came, and each medium escapes it.

mod arithmetic;
mod detail;
mod fetch;
mod json;
mod leader;
mod style;
mod table;
mod view;
mod watch;
mod waterfall;

use std::process::ExitCode;

use jiff::Timestamp;

use self::fetch::{Snapshot, Source};
use self::leader::LeaseName;
use self::style::Style;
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

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Format {
    #[value(alias = "text")]
    Table,
    Json,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let connection = args.connection.connect().await?;
    let source = Source {
        scales: ScaleClient::new(connection.client.clone()),
        client: connection.client,
        namespace: (!args.all_namespaces).then_some(connection.namespace),
        name: args.name,
        lease: args.lease,
    };
    let snapshot = source.read().await?;
    if args.watch {
        return watch::run(&source, snapshot, args.output).await;
    }
    let page = Page::new(&source, &snapshot, args.output, Timestamp::now())?;
    output::print(&page.text)?;
    page.notes.iter().for_each(|note| output::note(note));
    Ok(if page.is_fine { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// What one look at the cluster prints.
struct Page {
    text: String,
    /// For standard error, so that a pipe gets only the table.
    notes: Vec<String>,
    is_fine: bool,
}

impl Page {
    fn new(source: &Source, snapshot: &Snapshot, format: Format, now: Timestamp) -> anyhow::Result<Self> {
        let (signals, style) = (view::signals(snapshot, now), Style { colour: output::has_colour(), now });
        let mut notes: Vec<_> = snapshot.warnings().map(|warning| format!("warning: {warning}")).collect();
        let text = match (format, signals.as_slice()) {
            (Format::Json, _) => output::json(&json::document(snapshot, &signals))?,
            (Format::Table, []) => {
                notes.push(format!("There is no QueueSignal in {}.", source.place()));
                String::new()
            }
            (Format::Table, [signal]) if source.name.is_some() => detail::page(signal, style),
            (Format::Table, _) => {
                notes.extend(table::footnotes(&signals));
                table::list(&signals, source.namespace.is_none(), style)
            }
        };
        Ok(Self { text, notes, is_fine: signals.iter().all(view::Signal::is_fine) })
    }
}
