//! Puts back what a Redis worker took and never acknowledged, as job frameworks do and Redis does not.
//!
//! That happens when Redis dies before its answer is out, or a worker is stopped while Redis is away.

use std::convert::Infallible;
use std::time::Duration;

use anyhow::Result;
use redis::cmd;
use tokio::time::sleep;

use crate::queues::{Queue, STREAM_GROUP};
use crate::stack::Stack;
use crate::traffic::connect_redis;

/// Longer than the list's longest job. Twice this is longer than the stream's.
const REQUEUE_AFTER: Duration = Duration::from_secs(20);

/// A cursor, the entries with their one field, and the ids of deleted ones.
type Claimed = (String, Vec<(String, (String, String))>, Vec<String>);

pub async fn requeue(stack: &Stack) -> Infallible {
    let mut taken = Vec::new();
    loop {
        sleep(REQUEUE_AFTER).await;
        // While Redis is away, the next sweep will do.
        let _ = sweep(stack, &mut taken).await;
    }
}

async fn sweep(stack: &Stack, taken: &mut Vec<String>) -> Result<()> {
    let (mut redis, mut moves) = (connect_redis(stack).await?, redis::pipe());
    let (list, stream) = (Queue::List.name(), Queue::Stream.name());
    let processing = format!("{list}:processing");
    let before = std::mem::replace(taken, cmd("LRANGE").arg(&[&processing, "0", "-1"]).query_async(&mut redis).await?);
    for body in before.iter().filter(|body| taken.contains(body)) {
        moves.lrem(&processing, 1, body).rpush(list, body);
    }
    let idle = (2 * REQUEUE_AFTER).as_millis().to_string();
    let (_, entries, _): Claimed =
        cmd("XAUTOCLAIM").arg(&[stream, STREAM_GROUP, "requeue", &idle, "0"]).query_async(&mut redis).await?;
    for (id, (field, body)) in entries {
        moves.cmd("XACK").arg(&[stream, STREAM_GROUP, &id]).cmd("XADD").arg(&[stream, "*", &field, &body]);
    }
    if !moves.is_empty() {
        moves.atomic().exec_async(&mut redis).await?;
    }
    Ok(())
}
