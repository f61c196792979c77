use futures::{FutureExt, StreamExt};
use queuewake_core::{Broker, ErrorKind, Login, ReadError};
use queuewake_lab::{Mode, Proxy, eventually, eventually_eq};
use queuewake_redis::{Redis, Score, Settings, Setup};

use crate::fixture::*;

const NO_HELLO: &[&str] = &["--rename-command", "HELLO", ""];

async fn failure(client: &Redis) -> ReadError {
    read(client, &list(1, "jobs:a")).await.unwrap_err()
}

async fn recovers(client: &Redis) {
    eventually("a read succeeds", async || Ok(read(client, &list(1, "jobs:a")).await?)).await;
}

#[tokio::test]
async fn a_bad_key_fails_only_its_own_query() {
    let redis = Fixture::start().await;
    redis.run("SET jobs:text x; LPUSH jobs:a x").await;
    let set = |id, key| sorted_set(id, key, Score::UnixSeconds);
    let queries = [
        [list(1, "jobs:text"), stream(2, "jobs:text"), set(3, "jobs:text")],
        [list(4, "other"), stream(5, "other"), set(6, "other")],
        [list(7, "jobs:a"), stream(8, "jobs:s"), set(9, "jobs:z")],
    ];
    let answers = read_all(&redis.client, queries.as_flattened()).await;
    let kinds: Vec<_> = answers.iter().map(|answer| answer.as_ref().err().map(|error| error.kind)).collect();
    assert_eq!(kinds, [[Some(ErrorKind::WrongType); 3], [Some(ErrorKind::Permission); 3], [None; 3]].concat());

    redis.run("ACL SETUSER queuewake -xinfo|groups").await;
    assert!(read(&redis.client, &queries[2][1]).await.unwrap_err().message.contains("+xinfo|groups"));
}

#[tokio::test]
async fn logins_and_databases_work_with_and_without_hello() {
    for arguments in [&[][..], NO_HELLO] {
        let redis = Fixture::start_with(arguments).await;
        redis.run("SELECT 2; LPUSH jobs:a x; ACL SETUSER corp\\worker on >p@:/#% ~* +@all").await;
        redis.run("ACL SETUSER open on nopass ~* +@all; CONFIG SET requirepass p@:/#%").await;
        let address = redis.server.address();
        let login = Login { username: Some("corp\\worker\n".into()), password: Some("p@:/#%\n".into()) };
        let setup =
            Setup { url: Some(format!("redis://{address}/1\n").into()), login, database: Some(2), ..Setup::default() };
        for client in [
            Redis::new(Settings::from_setup(setup).unwrap()),
            client(&format!("redis://:p%40%3A%2F%23%25@{address}/2")),
            client(&format!("redis://open:@{address}/2")),
            client(&format!("redis://queuewake:PASSWORD@{address}/2")),
        ] {
            assert_eq!(read(&client, &list(1, "jobs:a")).await.unwrap().queues[0].ready, 1);
        }
        for (login, database, kind) in [
            ("", 0, ErrorKind::Login),
            (":hunter2@", 0, ErrorKind::Login),
            ("queuewake:hunter2@", 2, ErrorKind::Login),
            ("queuewake:PASSWORD@", 99, ErrorKind::Settings),
        ] {
            let error = failure(&client(&format!("redis://{login}{address}/{database}"))).await;
            assert!(error.kind == kind && !error.message.contains("hunter2"), "{login}: {error:?}");
        }
    }
}

#[tokio::test]
async fn refused_optional_commands_are_warnings() {
    for arguments in [&[][..], NO_HELLO] {
        let (redis, timers) = (Fixture::start_with(arguments).await, sorted_set(1, "jobs:z", Score::UnixSeconds));
        redis.run(&format!("ACL SETUSER queuewake -client|tracking -role -time; ZADD jobs:z {} x", now() - 500)).await;
        let sample = redis.sample(&timers).await;
        assert_eq!(
            reasons(&sample),
            ["TrackingRefused", "RoleRefused", "TimeRefused", "InFlightUnknown", "TrafficUnseen"]
        );
        assert_about(sample.queues[0].exact_age, 500);

        redis.run("ACL SETUSER queuewake +client|tracking +role +time -zrange").await;
        let sample = redis.sample(&timers).await;
        let with_pushes = ["InFlightUnknown", "AgeUnknown"];
        let without = ["TrackingRefused", "InFlightUnknown", "TrafficUnseen", "AgeUnknown"];
        assert_eq!(reasons(&sample), if arguments.is_empty() { &with_pushes[..] } else { &without });
        assert_eq!(sample.queues[0].overdue, 1);
    }
}

#[tokio::test]
async fn a_dead_network_has_one_stable_error_and_heals_on_a_new_connection() {
    let redis = Fixture::start().await;
    for (mode, kind) in [(Mode::Refuse, ErrorKind::Connection), (Mode::Silent, ErrorKind::Timeout)] {
        let proxy = Proxy::start(redis.server.address()).await;
        let client = client(&format!("redis://{}", proxy.address()));
        recovers(&client).await;
        proxy.set(mode).await;
        let (first, overlapping) = tokio::join!(failure(&client), failure(&client));
        assert_eq!(first.kind, kind);
        assert_eq!([&overlapping, &failure(&client).await], [&first; 2]);
        eventually_eq("nothing stays open", 0, async || proxy.connections()).await;
        proxy.set(Mode::Forward).await;
        recovers(&client).await;
        assert_eq!(proxy.connections(), 1);
    }
}

#[tokio::test]
async fn a_silent_connection_is_closed_even_if_the_read_is_dropped() {
    let redis = Fixture::start().await;
    let proxy = Proxy::start(redis.server.address()).await;
    let client = client(&format!("redis://{}", proxy.address()));
    recovers(&client).await;
    proxy.set(Mode::Silent).await;
    let mut answers = client.read(vec![list(1, "jobs:a")]);
    assert!(answers.next().now_or_never().is_none());
    tokio::task::yield_now().await;
    drop(answers);
    eventually_eq("it is closed", 0, async || proxy.connections()).await;
}

#[tokio::test]
async fn failed_logins_back_off_with_the_same_error() {
    let redis = Fixture::start().await;
    let proxy = Proxy::start(redis.server.address()).await;
    let client = client(&format!("redis://queuewake:wrong@{}", proxy.address()));
    let first = failure(&client).await;
    for _ in 0..200 {
        assert_eq!(failure(&client).await, first);
    }
    assert!(proxy.accepted() < 20, "{} attempts", proxy.accepted());
}

#[tokio::test]
async fn a_name_that_does_not_resolve_says_so() {
    // A label this long is not valid in DNS, so no query leaves the machine.
    let client = client(&format!("redis://{}.invalid", "x".repeat(64)));
    assert_eq!(failure(&client).await.kind, ErrorKind::Dns);
}
