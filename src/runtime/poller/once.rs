//! One reading of each signal, with no cluster.

use std::sync::Arc;
use std::time::Instant;

use futures::StreamExt;
use queuewake_core::{ErrorKind, History, Query, ReadError, Reading, SourceId};

use super::client::{Client, read};
use crate::api::{Connection, QueueSignalSpec};
use crate::scaling::rule::apply_when_missing;
use crate::scaling::workload::join_heartbeats;

/// A long scan goes on from read to read.
const MOST_READS: usize = 10;

/// Reads the signals of one broker as `serve` would, retry included. Results come in the order given.
pub async fn read_once(connection: Connection, signals: &[&QueueSignalSpec]) -> Vec<Result<Reading, ReadError>> {
    let client = Client::new(connection);
    let mut results = vec![Err(ReadError::new(ErrorKind::Settings, "give exactly one spec.source")); signals.len()];
    for reads in 0..MOST_READS {
        let is_open = |result: &Result<Reading, _>| result.as_ref().map_or(reads < 2, |it| it.depth().is_unread());
        let open = (0..).zip(signals).zip(&results).filter(|(_, result)| is_open(result));
        let queries = open.filter_map(|((id, spec), _)| {
            Some(Query {
                id: SourceId(id),
                source: Arc::new(spec.source.only()?),
                look_ahead: spec.look_ahead.0,
                urgency: Default::default(),
            })
        });
        let mut outcomes = read(&client, queries.collect());
        while let Some(outcome) = outcomes.next().await {
            let index = outcome.id.0 as usize;
            results[index] = outcome
                .result
                .and_then(|sample| apply_when_missing(sample, signals[index].when_missing))
                .map(|mut sample| {
                    join_heartbeats(&mut sample, None);
                    History::default().observe(sample, outcome.asked, Instant::now())
                });
        }
    }
    results
}
