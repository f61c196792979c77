use futures::{FutureExt, StreamExt};
use queuewake_core::{Broker, Hint, SourceId};
use queuewake_redis::{Score, Source};

use crate::fixture::*;

fn hint(id: u64, traffic: bool) -> Hint {
    Hint { id: SourceId(id), traffic }
}

/// Pushes come before the reply to any later command, so after a read all of them are in.
async fn pending(redis: &Fixture) -> Vec<Hint> {
    redis.sample(&list(99, "jobs:unused")).await;
    redis.client.forget(SourceId(99));
    let mut hints = redis.client.hints();
    let mut hints: Vec<_> = std::iter::from_fn(|| hints.next().now_or_never()?).collect();
    hints.sort_by_key(|hint| hint.id);
    hints
}

#[tokio::test]
async fn first_work_is_hinted_and_read_in_one_round_trip() {
    let redis = Fixture::start().await;
    redis.run("XADD jobs:s * k v; XGROUP CREATE jobs:s g $").await;
    for (query, write, traffic) in [
        (list(1, "jobs:l"), "LPUSH jobs:l x".to_owned(), true),
        (stream(2, "jobs:s"), "XADD jobs:s * k v".into(), true),
        (sorted_set(3, "jobs:p", Score::None), "ZADD jobs:p 1 x".into(), true),
        (sorted_set(4, "jobs:z", Score::UnixSeconds), format!("ZADD jobs:z {} x", now() - 1), true),
    ] {
        assert_eq!(redis.queue(&query).await.waiting(), 0);
        redis.commands().await;
        redis.run(&write).await;
        assert_eq!(redis.hint().await, hint(query.id.0, traffic));
        assert_eq!(redis.queue(&query).await.waiting(), 1);
        let commands = redis.commands().await;
        assert!(
            commands.contains("role=1") && !commands.contains("range") && !commands.contains("lindex"),
            "{commands}"
        );
        assert!(redis.queue(&query).await.head.is_some(), "the next read fetches the head");
    }
}

#[tokio::test]
async fn hints_reach_each_source_of_a_key_once_until_it_is_forgotten() {
    let redis = Fixture::start().await;
    let queries = [list(1, "jobs:a"), query(2, Source::List(lists(&["jobs:b"], &["jobs:a"]))), list(3, "jobs:c")];
    for _ in 0..3 {
        read_all(&redis.client, &queries).await;
        redis.run("LPUSH jobs:a x; RPOP jobs:a").await;
    }
    assert_eq!(pending(&redis).await, [hint(1, true), hint(2, false)]);
    read_all(&redis.client, &queries).await;
    redis.client.forget(SourceId(1));
    redis.run("LPUSH jobs:a x").await;
    assert_eq!(pending(&redis).await, [hint(2, false)]);
}

#[tokio::test]
async fn a_flush_or_a_lost_connection_hints_every_source_and_pushes_go_on() {
    let redis = Fixture::start().await;
    let queries = [list(1, "jobs:a"), list(2, "jobs:b")];
    for upset in ["FLUSHALL", "CLIENT KILL USER queuewake"] {
        read_all(&redis.client, &queries).await;
        redis.run(upset).await;
        let hints = [redis.hint().await, redis.hint().await];
        assert!(hints.contains(&hint(1, false)) && hints.contains(&hint(2, false)), "{upset}: {hints:?}");
        read_all(&redis.client, &queries).await;
        redis.run("LPUSH jobs:b x").await;
        assert_eq!(pending(&redis).await, [hint(2, true)], "{upset}");
    }
}

#[tokio::test]
async fn reading_only_when_hinted_misses_no_write() {
    let (redis, orders) = (Fixture::start().await, list(1, "jobs:a"));
    redis.sample(&orders).await;
    let write = async {
        for _ in 0..300 {
            redis.run("LPUSH jobs:a x").await;
        }
    };
    let follow = async {
        while redis.queue(&orders).await.ready < 300 {
            redis.hint().await;
        }
    };
    tokio::join!(write, follow);
}
