use std::sync::Arc;
use std::time::{Duration, SystemTime};

use futures::StreamExt;
use queuewake_core::{Broker, Hint, Query, QueueSample, ReadError, Sample, SourceId};
use queuewake_lab::{LONG_TIMEOUT, Redis as Server, RedisRelease, ensure, eventually};
use queuewake_redis::{ListSource, Redis, Score, Settings, Setup, SortedSetSource, Source, StreamSource};

pub const ANY_SOURCE: &str = "All three, in any database";

/// A server of the test's own, and a client with the permissions that the manual gives.
pub struct Fixture {
    pub server: Server,
    pub client: Redis,
}

impl Fixture {
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    pub async fn start_with(arguments: &[&str]) -> Self {
        Self::on(RedisRelease::Current, ANY_SOURCE, arguments).await
    }

    /// With the permissions that `docs/reference/redis.md` gives one source, such as `redisList`, or [`ANY_SOURCE`].
    pub async fn on(release: RedisRelease, source: &str, arguments: &[&str]) -> Self {
        Self::launch(Server::start_release(release, arguments).await, &permissions_of(source)).await
    }

    pub async fn for_source(source: &str) -> Self {
        Self::on(RedisRelease::Current, source, &[]).await
    }

    /// With the permissions that a page under `docs/reference/` gives, such as `frameworks/rq.md`.
    pub async fn documented_in(page: &str) -> Self {
        Self::launch(Server::start().await, &first_acl(&manual(page))).await
    }

    async fn launch(server: Server, acl: &str) -> Self {
        server.run(&acl.split(' ').collect::<Vec<_>>()).await;
        Self { client: client(&format!("redis://queuewake:PASSWORD@{}", server.address())), server }
    }

    /// Runs commands whose words hold no spaces, separated by `; `.
    pub async fn run(&self, commands: &str) {
        let mut pipeline = redis::pipe();
        for command in commands.split("; ") {
            pipeline.add_command(redis::Cmd::new().arg(command.split(' ').collect::<Vec<_>>()).clone());
        }
        pipeline.exec_async(&mut self.server.connect().await).await.unwrap();
    }

    /// Reads until items came in time, which on an overloaded machine they may not.
    pub async fn sample(&self, query: &Query<Source>) -> Sample {
        eventually("a full read", async || {
            let sample = read(&self.client, query).await.unwrap();
            ensure!(!reasons(&sample).contains(&"ItemsUnread"));
            Ok(sample)
        })
        .await
    }

    pub async fn queue(&self, query: &Query<Source>) -> QueueSample {
        self.sample(query).await.queues.remove(0)
    }

    pub async fn hint(&self) -> Hint {
        tokio::time::timeout(LONG_TIMEOUT, self.client.hints().next()).await.expect("a hint").unwrap()
    }

    /// The read commands run since the last call, such as `llen=2 role=1`. Each pipeline has one `role`.
    pub async fn commands(&self) -> String {
        let stats: String = self.server.query(&["INFO", "commandstats"]).await;
        self.run("CONFIG RESETSTAT").await;
        let calls = stats.lines().filter_map(|line| line.strip_prefix("cmdstat_")?.split(',').next());
        let others = ["client", "config", "hello", "info", "acl", "lpush", "xadd", "zadd"];
        let calls = calls.filter(|call| !others.iter().any(|other| call.starts_with(other)));
        let mut calls: Vec<_> = calls.map(|call| call.replace(":calls", "")).collect();
        calls.sort();
        calls.join(" ")
    }
}

fn manual(page: &str) -> String {
    std::fs::read_to_string(format!("{}/../../docs/reference/{page}", env!("CARGO_MANIFEST_DIR"))).expect(page)
}

fn first_acl(text: &str) -> String {
    text.lines().find(|line| line.starts_with("ACL SETUSER")).expect("the page has an ACL line").to_owned()
}

/// The ACL line under the comment that names `source`.
pub fn permissions_of(source: &str) -> String {
    first_acl(manual("redis.md").split_once(&format!("\n# {source}\n")).expect(source).1)
}

pub fn client(url: &str) -> Redis {
    Redis::new(Settings::from_setup(Setup { url: Some(url.into()), ..Setup::default() }).unwrap())
}

pub async fn read(client: &Redis, query: &Query<Source>) -> Result<Sample, ReadError> {
    read_all(client, std::slice::from_ref(query)).await.remove(0)
}

/// The answers, in the order of the ids.
pub async fn read_all(client: &Redis, queries: &[Query<Source>]) -> Vec<Result<Sample, ReadError>> {
    let mut answers: Vec<_> = client.read(queries.to_vec()).collect().await;
    answers.sort_by_key(|(id, _)| *id);
    assert!(answers.iter().map(|(id, _)| *id).eq(queries.iter().map(|query| query.id)), "one answer a query");
    answers.into_iter().map(|(_, answer)| answer).collect()
}

pub fn query(id: u64, source: Source) -> Query<Source> {
    Query {
        id: SourceId(id),
        source: Arc::new(source),
        look_ahead: Duration::from_secs(300),
        urgency: Default::default(),
    }
}

pub fn lists(keys: &[&str], processing: &[&str]) -> ListSource {
    let owned = |keys: &[&str]| keys.iter().map(|&key| key.to_owned()).collect();
    ListSource { keys: owned(keys), processing_keys: owned(processing), ..ListSource::default() }
}

pub fn list(id: u64, key: &str) -> Query<Source> {
    query(id, Source::List(lists(&[key], &[])))
}

pub fn stream(id: u64, key: &str) -> Query<Source> {
    query(id, Source::Stream(StreamSource { key: key.into(), group: "g".into(), delayed_key: None }))
}

pub fn sorted_set(id: u64, key: &str, score: Score) -> Query<Source> {
    query(id, Source::SortedSet(SortedSetSource { key: key.into(), score }))
}

pub fn reasons(sample: &Sample) -> Vec<&'static str> {
    sample.warnings.iter().map(|warning| warning.reason).collect()
}

pub fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

/// Within a minute, however slowly the test runs.
#[track_caller]
pub fn assert_about(duration: Option<Duration>, seconds: u64) {
    assert!(
        duration.is_some_and(|duration| duration.as_secs().abs_diff(seconds) < 60),
        "{duration:?}, not {seconds} s"
    );
}
