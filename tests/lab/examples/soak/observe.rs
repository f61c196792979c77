//! Follows the Deployments' replicas and the workers' journal.

use std::collections::HashMap;
use std::convert::Infallible;
use std::path::PathBuf;
use std::pin::pin;
use std::time::Duration;

use futures::TryStreamExt;
use k8s_openapi::api::apps::v1::Deployment;
use kube::ResourceExt;
use kube::api::WatchEvent;
use tokio::time::sleep;

use crate::history::{Count, Recorder, Stop, Time};
use crate::queues::Queue;
use crate::stack::Stack;

/// The library's watcher would back off, and so see less of the moments after an outage.
const RETRY_PAUSE: Duration = Duration::from_millis(200);

pub async fn follow_replicas(stack: &Stack, recorder: &Recorder) -> Infallible {
    let mut known_until = 0.0;
    loop {
        // It fails whenever the API server is away. The next list shows what changed since `known_until`.
        let _ = watch(stack, recorder, &mut known_until).await;
        sleep(RETRY_PAUSE).await;
    }
}

async fn watch(stack: &Stack, recorder: &Recorder, known_until: &mut Time) -> kube::Result<()> {
    let (deployments, asked) = (stack.namespace.api::<Deployment>(), recorder.now());
    let list = deployments.list(&Default::default()).await?;
    list.iter().for_each(|deployment| record(recorder, deployment, *known_until));
    *known_until = asked;
    let version = list.metadata.resource_version.unwrap_or_default();
    let mut events = pin!(deployments.watch(&Default::default(), &version).await?);
    while let Some(event) = events.try_next().await? {
        if let WatchEvent::Modified(deployment) = event {
            *known_until = recorder.now();
            record(recorder, &deployment, *known_until);
        }
    }
    Ok(())
}

fn record(recorder: &Recorder, deployment: &Deployment, after: Time) {
    let replicas = deployment.spec.replicas.unwrap_or(0).unsigned_abs();
    let Some(queue) = Queue::ALL.into_iter().find(|queue| queue.name() == deployment.name_any()) else {
        let mut history = recorder.history();
        let counts = history.framework_replicas.entry(deployment.name_any()).or_default();
        counts.push(replicas);
        return counts.dedup();
    };
    let counts = &mut recorder.history().counts;
    if counts.iter().rfind(|count| count.queue == queue).is_none_or(|last| last.replicas != replicas) {
        counts.push(Count { queue, replicas, after, by: recorder.now() });
    }
}

pub fn read_journal(stack: &Stack, recorder: &Recorder) {
    // A message may be delivered again, and its first start and its first end count.
    let first_times = |journal: PathBuf| -> HashMap<String, Time> {
        let journal = std::fs::read_to_string(journal).unwrap_or_default();
        let entries = journal.lines().filter_map(|line| {
            let (time, body) = line.split_once(' ')?;
            // A stream's entry comes with the name of its field.
            Some((body.trim_start_matches("body ").to_owned(), recorder.time_of(time.parse().ok()?)))
        });
        entries.rev().collect()
    };
    let (started, done) = (first_times(stack.journal().with_extension("started")), first_times(stack.journal()));
    let stop = |(text, at): (String, Time)| {
        let (seconds, body) = text.split_once(' ')?;
        let body = body.trim_start_matches("body ");
        let queue = Queue::ALL.into_iter().find(|queue| body.starts_with(queue.name()))?;
        Some(Stop { queue, body: body.to_owned(), started: at - seconds.parse::<Time>().ok()?, at })
    };
    recorder.history().stops =
        first_times(stack.journal().with_extension("stopped")).into_iter().filter_map(stop).collect();
    for message in &mut recorder.history().messages {
        message.started = started.get(&message.body).copied();
        message.done = done.get(&message.body).copied();
    }
}
