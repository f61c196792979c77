use futures::{FutureExt, StreamExt};
use queuewake_core::{Broker, ErrorKind};
use queuewake_lab::{Proxy, ensure, eventually, eventually_eq};
use queuewake_redis::Score;

use crate::fixture::*;

#[tokio::test]
async fn an_idle_poll_is_one_pipeline_of_counts() {
    let redis = Fixture::start().await;
    redis.run(&format!("XADD jobs:s * k v; XGROUP CREATE jobs:s g $; ZADD jobs:later {} x", now() + 9000)).await;
    let timers = |id, key| sorted_set(id, key, Score::UnixSeconds);
    let queries =
        [list(1, "jobs:a"), list(2, "jobs:b"), stream(3, "jobs:s"), timers(4, "jobs:z"), timers(5, "jobs:later")];
    for query in &queries {
        redis.sample(query).await;
    }
    redis.commands().await;
    assert!(read_all(&redis.client, &queries).await.iter().all(Result::is_ok));
    assert_eq!(redis.commands().await, "llen=2 role=1 time=1 xinfo|groups=1 xlen=1 zcard=3 zcount=3");
}

#[tokio::test]
async fn ten_thousand_sources_and_dropped_reads_share_two_connections() {
    let redis = Fixture::start().await;
    let proxy = Proxy::start(redis.server.address()).await;
    let client = client(&format!("redis://{}", proxy.address()));
    let queries: Vec<_> = (0..10_000).map(|id| list(id, &format!("jobs:{id}"))).collect();
    redis.run(&(0..100).map(|id| format!("LPUSH jobs:{} x", id * 100)).collect::<Vec<_>>().join("; ")).await;
    assert_eq!(proxy.accepted(), 0, "it connects on first use");
    for _ in 0..20 {
        client.read(queries[..50].to_vec()).next().now_or_never();
        tokio::task::yield_now().await;
    }
    // Speed is not judged here: a read may time out on an overloaded machine, but may never be wrong.
    eventually("all are read in one poll", async || {
        for (id, answer) in read_all(&client, &queries).await.into_iter().enumerate() {
            assert!(answer.as_ref().err().is_none_or(|error| error.kind == ErrorKind::Timeout), "{answer:?}");
            assert_eq!(answer?.queues[0].ready, u64::from(id % 100 == 0), "source {id}");
        }
        Ok(())
    })
    .await;
    eventually_eq("two connections", 2, async || {
        read(&client, &queries[0]).await.unwrap();
        proxy.connections()
    })
    .await;
    drop(client);
    eventually_eq("no connections", 0, async || proxy.connections()).await;
}

#[tokio::test]
async fn huge_items_cost_only_their_own_age_and_are_then_left_alone() {
    let redis = Fixture::start().await;
    let huge = "x".repeat(6 << 20);
    redis.run(&format!("LPUSH jobs:l {huge} y; ZADD jobs:z {} {huge}; LPUSH jobs:small a b", now() - 1)).await;
    redis.run(&format!("XGROUP CREATE jobs:s g 0 MKSTREAM; XADD jobs:s * k {huge}; XADD jobs:s * k v")).await;
    redis.run(&format!("ZADD jobs:z {} y", now())).await;
    let queries =
        [list(1, "jobs:l"), stream(2, "jobs:s"), sorted_set(3, "jobs:z", Score::UnixSeconds), list(4, "jobs:small")];
    eventually("the huge items are known", async || {
        let samples: Vec<_> = read_all(&redis.client, &queries).await.into_iter().map(Result::unwrap).collect();
        assert!(samples.iter().all(|sample| sample.queues[0].waiting() == 2), "{samples:?}");
        ensure!(samples[..3].iter().all(|sample| reasons(sample).contains(&"ItemsTooLarge")), "{samples:?}");
        ensure!(samples[3].queues[0].head.is_some());
        Ok(())
    })
    .await;
    redis.commands().await;
    read_all(&redis.client, &queries[..3]).await;
    let commands = redis.commands().await;
    assert!(!commands.contains("range") && !commands.contains("lindex"), "{commands}");

    redis.run("XREADGROUP GROUP g c NOACK STREAMS jobs:s >").await;
    assert_eq!(redis.queue(&queries[1]).await.ready, 0);
}

#[tokio::test]
async fn among_many_small_items_only_the_one_that_grew_is_blamed() {
    let redis = Fixture::start().await;
    let queries: Vec<_> = (0..400).map(|id| list(id, &format!("jobs:{id}"))).collect();
    redis.run(&(0..400).map(|id| format!("LPUSH jobs:{id} x")).collect::<Vec<_>>().join("; ")).await;
    let blamed = async || {
        let samples: Vec<_> = read_all(&redis.client, &queries).await.into_iter().map(Result::unwrap).collect();
        ensure!(samples.iter().all(|sample| !reasons(sample).contains(&"ItemsUnread")));
        Ok((0..400).filter(|&id| samples[id].queues[0].head.is_none()).collect::<Vec<_>>())
    };
    assert!(eventually("all heads are read", blamed).await.is_empty());
    redis.run(&format!("RPUSH jobs:300 {}", "x".repeat(6 << 20))).await;
    assert_eq!(eventually("all other heads are read", blamed).await, [300]);
}

#[tokio::test]
async fn counts_stand_when_there_is_no_connection_for_items() {
    let redis = Fixture::start().await;
    redis.run("LPUSH jobs:l a b; XGROUP CREATE jobs:s g 0 MKSTREAM; XADD jobs:s * k v; XADD jobs:s * k v").await;
    redis.sample(&list(9, "jobs:empty")).await;
    redis.run("CONFIG SET maxclients 1").await;
    for answer in read_all(&redis.client, &[list(1, "jobs:l"), stream(2, "jobs:s")]).await {
        let sample = answer.unwrap();
        assert!(sample.queues[0].ready == 2 && reasons(&sample).contains(&"ItemsUnread"), "{sample:?}");
    }
}
