//! The manual's ACL for each source grants all that the source runs, and nothing else.

use std::collections::BTreeSet;

use queuewake_lab::RedisRelease;
use queuewake_redis::Score;

use crate::fixture::*;

fn grants(source: &str) -> BTreeSet<String> {
    permissions_of(source).split(' ').filter_map(|word| word.strip_prefix('+')).map(str::to_owned).collect()
}

#[tokio::test]
async fn each_source_runs_exactly_the_commands_that_it_is_granted() {
    let mut all = BTreeSet::from(["select".to_owned()]);
    for (source, work, queries) in [
        ("redisList", "LPUSH jobs:a x", vec![list(1, "jobs:a"), list(2, "jobs:absent")]),
        (
            "redisStream",
            "XGROUP CREATE jobs:s g 0 MKSTREAM; XADD jobs:s * k v; XADD jobs:s * k v; \
             XREADGROUP GROUP g c COUNT 1 STREAMS jobs:s >; ZADD jobs:s__queue 4000000000000 x",
            vec![stream(1, "jobs:s")],
        ),
        (
            "redisSortedSet",
            "ZADD jobs:z 1700000000 x",
            vec![sorted_set(1, "jobs:z", Score::UnixSeconds), sorted_set(2, "jobs:z", Score::None)],
        ),
    ] {
        all.extend(grants(source));
        for release in RedisRelease::ALL {
            let redis = Fixture::on(release, source, &[]).await;
            redis.run(&format!("{work}; SET jobs:text x; CONFIG RESETSTAT")).await;
            assert_eq!(redis.queue(&queries[0]).await.waiting(), 1);
            for query in &queries {
                let sample = redis.sample(query).await;
                assert!(reasons(&sample).iter().all(|&reason| reason == "InFlightUnknown"), "{release:?}: {sample:?}");
            }
            let mistyped = match source {
                "redisList" => list(3, "jobs:text"),
                "redisStream" => stream(3, "jobs:text"),
                _ => sorted_set(3, "jobs:text", Score::None),
            };
            assert!(read(&redis.client, &mistyped).await.unwrap_err().message.contains("is a string"));
            // Refused commands are listed too.
            let stats: String = redis.server.query(&["INFO", "commandstats"]).await;
            let run = stats.lines().filter_map(|line| line.strip_prefix("cmdstat_")?.split(':').next());
            let run = run.filter(|name| !["hello", "config|resetstat", "client|setinfo"].contains(name));
            // A source runs EXISTS once it rests, which `rest.rs` tests with these grants.
            assert_eq!(
                run.chain(["exists"]).map(str::to_owned).collect::<BTreeSet<_>>(),
                grants(source),
                "{source} on {release:?}"
            );
        }
    }
    assert_eq!(grants(ANY_SOURCE), all);
}
