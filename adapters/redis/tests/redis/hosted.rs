//! Servers that refuse commands as hosted services do: by ACL, or by not knowing them.

use queuewake_core::ErrorKind;
use queuewake_lab::RedisRelease;
use queuewake_redis::Score;

use crate::fixture::*;

const COMMANDS: [&str; 5] = ["CLIENT", "HELLO", "ROLE", "TIME", "SELECT"];

#[derive(Clone, Copy, Debug, PartialEq)]
enum Refusal {
    Acl,
    Unknown,
}

#[tokio::test]
async fn refused_commands_cost_only_what_their_warning_says() {
    for release in RedisRelease::ALL {
        for refusal in [Refusal::Acl, Refusal::Unknown] {
            for refused in COMMANDS.chunks(1).chain([&COMMANDS[..]]) {
                check(release, refusal, refused).await;
            }
        }
    }
}

async fn check(release: RedisRelease, refusal: Refusal, refused: &[&str]) {
    let case = format!("{release:?}, {refusal:?} {refused:?}");
    let removed = refused.iter().filter(|_| refusal == Refusal::Unknown);
    let arguments: Vec<_> = removed.flat_map(|&command| ["--rename-command", command, ""]).collect();
    let server = queuewake_lab::Redis::start_release(release, &arguments).await;
    // An ACL cannot name a command that the server lacks.
    let permissions = permissions_of(ANY_SOURCE);
    let is_refused = |word: &str| refused.iter().any(|command| word.to_uppercase().starts_with(&format!("+{command}")));
    let mut acl: Vec<_> = permissions.split(' ').filter(|word| !is_refused(word)).collect();
    acl.extend((refusal == Refusal::Acl && refused.contains(&"HELLO")).then_some("-hello"));
    server.run(&acl).await;
    let url = format!("redis://queuewake:PASSWORD@{}", server.address());
    let redis = Fixture { client: client(&url), server };

    redis.run("LPUSH jobs:a x y; COPY jobs:a jobs:a DB 2; LPOP jobs:a; XGROUP CREATE jobs:s g 0 MKSTREAM").await;
    redis.run(&format!("XADD jobs:s {} k v; ZADD jobs:z {} x", (now() - 500) * 1000, now() - 500)).await;
    // No ACL can forbid HELLO, which is a way to log in.
    let no_pushes = refused.contains(&"CLIENT") || (refused.contains(&"HELLO") && refusal == Refusal::Unknown);
    let expected = [
        no_pushes.then_some("TrackingRefused"),
        refused.contains(&"ROLE").then_some("RoleRefused"),
        refused.contains(&"TIME").then_some("TimeRefused"),
    ];
    let expected: Vec<_> = expected.into_iter().flatten().collect();
    let of_the_source = ["InFlightUnknown", "TrafficUnseen"];
    for query in [list(1, "jobs:a"), stream(2, "jobs:s"), sorted_set(3, "jobs:z", Score::UnixSeconds)] {
        let sample = redis.sample(&query).await;
        let warned: Vec<_> = reasons(&sample).into_iter().filter(|reason| !of_the_source.contains(reason)).collect();
        assert_eq!((sample.queues[0].waiting(), &warned), (1, &expected), "{case}");
        if query.id.0 > 1 {
            assert_about(sample.queues[0].exact_age, 500);
        }
    }
    redis.run("XADD jobs:s * k v").await;
    if !no_pushes {
        assert_eq!(redis.hint().await.id.0, 2, "{case}");
    }
    assert_eq!(redis.queue(&stream(2, "jobs:s")).await.ready, 2, "{case}");

    // Database 0 holds one item, and database 2 two.
    let other = client(&format!("{url}/2"));
    for _ in 0..2 {
        let answer = read(&other, &list(1, "jobs:a")).await.map(|sample| sample.queues[0].ready);
        if refused.contains(&"SELECT") {
            let error = answer.expect_err(&case);
            let (kind, words) = match refusal {
                Refusal::Acl => (ErrorKind::Permission, "+select"),
                Refusal::Unknown => (ErrorKind::Settings, "refuses SELECT"),
            };
            assert!(error.kind == kind && error.message.contains(words), "{case}: {error:?}");
        } else {
            assert_eq!(answer, Ok(2), "{case}");
        }
    }
}
