//! Sentinel and Cluster, through failovers and resharding.

mod cluster;
mod sentinel;

use futures::{FutureExt, StreamExt};
use queuewake_core::{Broker, ErrorKind, Login, Query, ReadError, Tls};
use queuewake_lab::{Authority, LONG_TIMEOUT, Redis as Server, bail, ensure, eventually, steady};
use queuewake_redis::{Redis, Settings, Setup, Source};

use crate::fixture::{read, reasons};

/// A signal whose true depth the test knows. Any read that gives another fails the test at once.
struct Signal<'a> {
    client: &'a Redis,
    query: Query<Source>,
    depth: u64,
}

impl Signal<'_> {
    async fn read(&self) -> Result<(), ReadError> {
        let sample = read(self.client, &self.query).await?;
        let depth: u64 = sample.queues.iter().map(|queue| queue.ready + queue.in_flight.reported().unwrap_or(0)).sum();
        // A busy machine may leave a scan unfinished, which the sample then says.
        if sample.queues.iter().any(|queue| queue.lower_bound) || reasons(&sample).contains(&"ItemsUnread") {
            return Err(ReadError::new(ErrorKind::Timeout, format!("{sample:?}")));
        }
        assert_eq!(depth, self.depth, "{sample:?}");
        assert!(
            reasons(&sample).iter().all(|reason| !reason.ends_with("Refused") && *reason != "AgeUnknown"),
            "{sample:?}"
        );
        Ok(())
    }

    async fn is_read(&self) {
        eventually("the signal is read", async || Ok(self.read().await?)).await;
    }

    async fn fails(&self, kind: ErrorKind, words: &str) {
        eventually(&format!("the read fails with {words:?}"), async || match self.read().await {
            Err(error) if error.kind == kind && error.message.contains(words) => Ok(()),
            other => bail!("{other:?}"),
        })
        .await;
    }

    async fn is_right_or_fails_during(&self, upset: impl Future<Output = ()>) {
        let check = async || {
            let _ = self.read().await;
            Ok(())
        };
        steady("the signal is right or fails", upset, check).await;
    }

    /// Adds an item to the signal's list on `server`, and expects a push for it.
    async fn is_woken_by(&mut self, server: &Server, key: &str) {
        eventually("a write is pushed", async || {
            self.read().await?;
            while self.client.hints().next().now_or_never().is_some() {}
            // As a client does that was redirected. Outside a cluster it is refused, to no effect.
            let mut connection = server.try_connect().await?;
            let _ = redis::cmd("ASKING").exec_async(&mut connection).await;
            redis::cmd("LPUSH").arg(key).arg("job").exec_async(&mut connection).await?;
            self.depth += 1;
            loop {
                let hint = tokio::time::timeout(LONG_TIMEOUT, self.client.hints().next()).await?.unwrap();
                if hint.id == self.query.id {
                    ensure!(hint.traffic, "the connection was lost meanwhile");
                    return Ok(());
                }
            }
        })
        .await;
        self.is_read().await;
    }
}

/// The words of the first ACL line of a page under `docs/reference/` that holds `mark`.
fn documented(page: &str, mark: &str) -> Vec<String> {
    let text = std::fs::read_to_string(format!("{}/../../docs/reference/{page}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    let line = text.lines().find(|line| line.starts_with("ACL SETUSER") && line.contains(mark)).expect(mark);
    line.split(' ').map(str::to_owned).collect()
}

fn words(line: &[String]) -> Vec<&str> {
    line.iter().map(String::as_str).collect()
}

fn login(password: &str) -> Login {
    Login { username: Some("queuewake".into()), password: Some(password.into()) }
}

fn trusting(authority: &Authority) -> Option<Tls> {
    Some(Tls { ca: Some(authority.certificate().into()), ..Tls::default() })
}

fn connect(setup: Setup) -> Redis {
    Redis::new(Settings::from_setup(setup).unwrap())
}

/// How many connections queuewake has in a reply to `CLIENT LIST`.
fn connections(clients: &str) -> usize {
    clients.matches(" user=queuewake ").count()
}
