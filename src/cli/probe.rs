//! `queuewake probe`: reads each QueueSignal in some files once, with no cluster.

mod report;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::ensure;
use futures::{StreamExt, stream};
use queuewake_core::Reading;

use self::report::{ProbeReport, SignalRow};
use super::output;
use crate::api::{Connection, Key, QueueBroker, QueueSignal, SecretValues};
use crate::cli::manifest::{Manifests, Problems};
use crate::runtime::poller::read_once;

/// Each broker takes a few sockets, and a shell's usual limit is 256 or 1024 open files.
const BROKERS_AT_ONCE: usize = 64;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// A manifest file, a folder of them, or - for standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", required = true)]
    files: Vec<PathBuf>,
    /// The namespace of objects that name none [default: the one that the others name, or "default"]
    #[arg(short, long)]
    namespace: Option<String>,
    /// The output format
    #[arg(short, long, value_enum, default_value_t = Format::Table)]
    output: Format,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Format {
    Table,
    Json,
}

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    let input = ProbeInput::load(&args)?;
    ensure!(!input.signals.is_empty(), "the input holds no QueueSignal: pass the file that has one with -f");
    let report = ProbeReport { signals: input.read().await };
    output::print(&match args.output {
        Format::Table => report.table(),
        Format::Json => output::json(&report)?,
    })?;
    Ok(if report.all_fresh() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// The valid resources of the files.
struct ProbeInput {
    signals: Vec<QueueSignal>,
    brokers: BTreeMap<Key, QueueBroker>,
    secrets: BTreeMap<String, SecretValues>,
}

impl ProbeInput {
    fn load(args: &Args) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let manifests = Manifests::read(&args.files, args.namespace.as_deref(), &mut problems);
        let mut brokers = BTreeMap::new();
        let mut wanted = BTreeSet::new();
        for (object, broker) in manifests.decode::<QueueBroker>(&mut problems) {
            if let Err(error) = broker.spec.check_inline() {
                problems.add(format!("{object}: {error}"));
            }
            wanted.extend(broker.spec.secret_names().into_iter().map(|name| object.key.sibling(name)));
            brokers.insert(object.key.clone(), broker);
        }
        let signals = manifests.decode(&mut problems).into_iter().map(|(_, signal)| signal).collect();
        let secrets = manifests.secrets(&wanted, &mut problems);
        problems.into_result().map(|()| Self { signals, brokers, secrets })
    }

    /// A row for each signal, in the order of the files.
    async fn read(&self) -> Vec<SignalRow> {
        let mut by_broker = BTreeMap::<_, Vec<_>>::new();
        for (index, signal) in self.signals.iter().enumerate() {
            by_broker.entry(Key::of(signal).sibling(&signal.spec.broker)).or_default().push(index);
        }
        let reads = stream::iter(by_broker).map(|(broker, indices)| async move {
            let results = self.read_broker(&broker, &indices).await;
            stream::iter(indices.into_iter().zip(results))
        });
        let results: BTreeMap<_, _> = reads.buffer_unordered(BROKERS_AT_ONCE).flatten().collect().await;
        results.into_iter().map(|(index, result)| SignalRow::new(Key::of(&self.signals[index]), result)).collect()
    }

    async fn read_broker(&self, broker: &Key, indices: &[usize]) -> Vec<Result<Reading, String>> {
        let specs: Vec<_> = indices.iter().map(|index| &self.signals[*index].spec).collect();
        match self.connection(broker) {
            Ok(connection) => read_once(connection, &specs)
                .await
                .into_iter()
                .map(|read| read.map_err(|error| error.message))
                .collect(),
            Err(error) => vec![Err(error); specs.len()],
        }
    }

    fn connection(&self, key: &Key) -> Result<Connection, String> {
        let Some(broker) = self.brokers.get(key) else {
            return Err(match self.brokers.keys().find(|other| other.name == key.name) {
                Some(other) => format!(
                    "QueueBroker {key} is not in the input, and {other} is in another namespace: put both in one"
                ),
                None => format!("QueueBroker {key} is not in the input: add its file with -f, or correct spec.broker"),
            });
        };
        let none = SecretValues::new();
        let secrets = self.secrets.get(&key.namespace).unwrap_or(&none);
        if let Some(name) = broker.spec.secret_names().into_iter().find(|name| !secrets.contains_key(*name)) {
            let secret = key.sibling(name);
            return Err(format!(
                "QueueBroker {key} needs Secret {secret}, which is not in the input: add its file with -f"
            ));
        }
        broker.spec.connection(secrets).map_err(|error| format!("QueueBroker {key}: {error}"))
    }
}
