use queuewake_core::ErrorKind;
use queuewake_lab::{RedisSentinels, ensure, eventually, eventually_eq};
use queuewake_redis::{Sentinel, Setup};

use super::*;
use crate::fixture::list;

const MASTER: &str = RedisSentinels::MASTER;

/// Whether the first Sentinel names this server as the primary.
async fn named(lab: &RedisSentinels, server: usize) -> bool {
    let address = lab.sentinels[0].query(&["SENTINEL", "GET-MASTER-ADDR-BY-NAME", MASTER]).await;
    address.is_ok_and(|(_, port): (String, u16)| port == lab.servers[server].address().port())
}

async fn set_all(lab: &RedisSentinels, option: &str, value: &str) {
    for sentinel in &lab.sentinels {
        sentinel.query::<()>(&["SENTINEL", "SET", MASTER, option, value]).await.unwrap();
    }
}

async fn has_jobs(server: &Server, depth: u64) {
    eventually_eq("the replica has the jobs", Ok(depth), async || server.try_query(&["LLEN", "jobs:a"]).await).await;
}

#[tokio::test]
async fn a_signal_follows_the_primary_and_never_reads_a_former_one() {
    let lab = RedisSentinels::start().await;
    for server in &lab.servers {
        server.run(&words(&documented("redis.md", "+llen"))).await;
    }
    for sentinel in &lab.sentinels {
        sentinel.query::<()>(&words(&documented("redis.md", "+sentinel|"))).await.unwrap();
    }
    let sentinel = Sentinel {
        master: MASTER.into(),
        addresses: lab.sentinels.iter().map(|sentinel| sentinel.tls_address().to_string()).collect(),
        login: login("SENTINEL_PASSWORD"),
        tls: trusting(&lab.authority),
    };
    let through = |sentinel| connect(Setup { login: login("PASSWORD"), sentinel: Some(sentinel), ..Setup::default() });
    let signal = |client, depth| Signal { client, query: list(1, "jobs:a"), depth };

    let primary = vec![lab.servers[0].address().to_string()];
    let mistakes = [
        (Sentinel { login: login("PASSWORD"), ..sentinel.clone() }, ErrorKind::Login, "under sentinel"),
        (Sentinel { master: "other".into(), ..sentinel.clone() }, ErrorKind::Settings, "sentinel.master"),
        (Sentinel { tls: trusting(&Authority::new("other")), ..sentinel.clone() }, ErrorKind::Tls, "no Sentinel"),
        (Sentinel { addresses: primary, master: MASTER.into(), ..Sentinel::default() }, ErrorKind::Settings, "26379"),
    ];
    for (mistaken, kind, advice) in mistakes {
        Signal { client: &through(mistaken), query: list(1, "jobs:a"), depth: 0 }.fails(kind, advice).await;
    }

    let client = through(sentinel);
    let mut jobs = signal(&client, 0);
    jobs.is_woken_by(&lab.servers[0], "jobs:a").await;

    // The Sentinels cannot demote the first primary, so it goes on saying that it is one.
    has_jobs(&lab.servers[1], jobs.depth).await;
    lab.servers[0].run(&["ACL", "SETUSER", "sentinel", "-slaveof", "-replicaof"]).await;
    let failover = eventually("the first replica is promoted", async || {
        if !named(&lab, 1).await {
            lab.sentinels[0].query::<()>(&["SENTINEL", "FAILOVER", MASTER]).await?;
            bail!("only just begun");
        }
        Ok(())
    });
    jobs.is_right_or_fails_during(failover).await;
    lab.servers[0].run(&["DEL", "jobs:a"]).await;
    jobs.is_read().await;
    jobs.is_woken_by(&lab.servers[1], "jobs:a").await;
    assert!(lab.servers[0].query::<String>(&["INFO", "replication"]).await.contains("role:master"));
    let open =
        async |server: &Server| server.try_query::<String>(&["CLIENT", "LIST"]).await.map(|list| connections(&list));
    eventually_eq("the former primary is let go", Ok(0), async || open(&lab.servers[0]).await).await;

    // The second primary dies, and the Sentinels elect a third by themselves.
    has_jobs(&lab.servers[2], jobs.depth).await;
    for sentinel in &lab.sentinels {
        eventually("the failover has ended", async || {
            ensure!(sentinel.process().logs().contains("+switch-master"));
            Ok(())
        })
        .await;
    }
    lab.servers[0].process().kill().await;
    set_all(&lab, "failover-timeout", "5000").await;
    set_all(&lab, "down-after-milliseconds", "2000").await;
    lab.servers[1].process().kill().await;
    jobs.is_right_or_fails_during(eventually_eq("the last replica is promoted", true, async || named(&lab, 2).await))
        .await;
    jobs.is_woken_by(&lab.servers[2], "jobs:a").await;
    eventually("connections are constant", async || {
        ensure!(open(&lab.servers[2]).await? <= 2);
        ensure!(connections(&lab.sentinels[0].query::<String>(&["CLIENT", "LIST"]).await?) <= 1);
        Ok(())
    })
    .await;

    // One silent Sentinel is borne. One that is left alone cannot know of a failover.
    lab.sentinels[0].process().pause();
    jobs.is_read().await;
    lab.sentinels[1].process().pause();
    jobs.fails(ErrorKind::Unavailable, "no quorum").await;
    lab.sentinels[1].process().resume();
    jobs.is_read().await;
}
