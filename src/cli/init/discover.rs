//! `init --discover`: the queues on a broker, each read as a signal would read it.

use std::process::ExitCode;

use anyhow::ensure;
use queuewake_core::{ReadError, Reading};
use queuewake_rabbitmq::RabbitMq;
use queuewake_redis::{Discovered, Discovery, Redis};
use serde_json::{Value, json};

use super::broker::BrokerConfig;
use super::source::SourceConfig;
use crate::api::{Connection, QueueSignalSpec};
use crate::cli::output;
use crate::runtime::poller::read_once;

const MAX_QUEUES: usize = 500;

/// The queues of one read share its deadline.
const QUEUES_AT_ONCE: usize = 100;

struct QueueRow {
    queue: Discovered,
    reading: Result<Reading, String>,
}

pub async fn run(broker: &BrokerConfig, as_json: bool) -> anyhow::Result<ExitCode> {
    ensure!(!broker.has_only_amqp(), "AMQP cannot list queues: add --management-url, as in http://rabbitmq:15672");
    let Discovery { mut queues, complete } = match list(broker.connection.clone()).await {
        Ok(discovery) => discovery,
        Err(error) => {
            output::note(&format!("error: cannot list the queues: {error}"));
            return Ok(ExitCode::FAILURE);
        }
    };
    let complete = complete && queues.len() <= MAX_QUEUES;
    // Sort plain keys last, so that they are the ones that are cut: a cache may have thousands.
    queues.sort_by_key(|queue| queue.source.starts_with("redis"));
    queues.truncate(MAX_QUEUES);
    let mut rows = Vec::new();
    for queues in queues.chunks(QUEUES_AT_ONCE) {
        rows.extend(read(&broker.connection, queues).await);
    }

    if as_json {
        let queues: Vec<_> = rows.iter().map(json_row).collect();
        output::print(&output::json(&json!({"queues": queues, "complete": complete}))?)?;
    } else if rows.is_empty() {
        output::note("No queues found. An empty Redis queue may leave no key; also check the URL's database or vhost.");
    } else {
        output::print(&output::table(["SOURCE", "QUEUE", "DEPTH", "FLAGS", "NOTE"], rows.iter().map(table_row)))?;
    }
    if !complete {
        output::note(
            "warning: the scan stopped at its limit or lacked permission for a key, so there may be more queues",
        );
    }
    Ok(ExitCode::SUCCESS)
}

async fn list(connection: Connection) -> Result<Discovery, ReadError> {
    match connection {
        Connection::Redis(settings) => Redis::new(settings).discover().await,
        Connection::RabbitMq(settings) => {
            let names = RabbitMq::new(settings).queue_names().await?;
            let queues =
                names.into_iter().map(|name| Discovered { source: "rabbitmq", name, prefix: None, group: None });
            Ok(Discovery { queues: queues.collect(), complete: true })
        }
    }
}

async fn read(connection: &Connection, queues: &[Discovered]) -> Vec<QueueRow> {
    let signals: Vec<_> = queues.iter().map(signal).collect();
    let readable: Vec<_> = signals.iter().flatten().collect();
    let mut readings = read_once(connection.clone(), &readable).await.into_iter();
    let rows = queues.iter().zip(&signals).map(|(queue, signal)| {
        let reading = if signal.is_some()
            && let Some(read) = readings.next()
        {
            read.map_err(|error| error.message)
        } else {
            Err("no consumer group was found".into())
        };
        QueueRow { queue: queue.clone(), reading }
    });
    rows.collect()
}

/// `None` for a stream with no group.
fn signal(queue: &Discovered) -> Option<QueueSignalSpec> {
    let SourceConfig { kind, mut fields, .. } =
        SourceConfig::of_queues(queue.source, std::slice::from_ref(&queue.name)).ok()?;
    fields.extend(queue.prefix.iter().map(|prefix| ("prefix".into(), json!(prefix))));
    fields.extend(queue.group.iter().map(|group| ("group".into(), json!(group))));
    if kind == "redisSortedSet" {
        // What the scores mean is unknown, so every member counts.
        fields.insert("score".into(), json!("None"));
    }
    serde_json::from_value(json!({"broker": "discover", "source": {kind: fields}})).ok()
}

fn json_row(QueueRow { queue, reading }: &QueueRow) -> Value {
    let error = reading.as_ref().err();
    let reading = reading.as_ref().ok();
    json!({
        "source": queue.source, "queue": queue.name, "prefix": queue.prefix, "group": queue.group,
        "depth": reading.map(|reading| reading.depth().least()), "ready": reading.map(|reading| reading.ready.least()),
        "inFlight": reading.and_then(|reading| reading.in_flight.reported()),
        "due": reading.map(|reading| reading.due.least()),
        "error": error,
    })
}

fn table_row(QueueRow { queue, reading }: &QueueRow) -> [String; 5] {
    let flags = [("prefix", &queue.prefix), ("group", &queue.group)].into_iter();
    let flags: Vec<_> =
        flags.filter_map(|(flag, value)| Some(format!("--{flag}={}", shell_word(value.as_ref()?)))).collect();
    let (depth, note) = match reading {
        Ok(reading) if reading.depth().is_unread() => (reading.depth().least().to_string(), "or more".into()),
        Ok(reading) => (reading.depth().least().to_string(), String::new()),
        Err(error) => ("?".into(), error.clone()),
    };
    [queue.source.into(), queue.name.clone(), depth, flags.join(" "), note]
}

fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
