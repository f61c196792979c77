use std::net::SocketAddr;
use std::process::Command;

use anyhow::ensure;
use redis::aio::MultiplexedConnection;
use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use crate::{LONG_TIMEOUT, Port, Process, RedisRelease, Shared, scratch};

/// A real Redis server with no password, which saves only when told to.
#[derive(Debug)]
pub struct Redis {
    process: Process,
    release: RedisRelease,
    arguments: Vec<String>,
    port: Port,
    folder: TempDir,
}

impl Redis {
    /// Starts a server of your own.
    pub async fn start() -> Self {
        Self::start_with(&[]).await
    }

    /// Starts a server with more arguments, such as `["--requirepass", "secret"]`.
    pub async fn start_with(arguments: &[&str]) -> Self {
        Self::start_release(RedisRelease::Current, arguments).await
    }

    /// Like [`Self::start_with`], for any release.
    pub async fn start_release(release: RedisRelease, arguments: &[&str]) -> Self {
        let (port, folder) = (Port::reserve(), scratch("redis"));
        let arguments: Vec<_> = arguments.iter().map(|&argument| argument.to_owned()).collect();
        Self { process: launch(release, &port, &folder, &arguments).await, release, arguments, port, folder }
    }

    /// The server that all tests share. Keep to keys from [`unique`](crate::unique).
    pub async fn shared() -> &'static Self {
        static SHARED: Shared<Redis> = Shared::new();
        SHARED.get(Self::start).await
    }

    /// Where it listens.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// `redis://127.0.0.1:PORT`.
    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    /// A new connection, as the default user.
    pub async fn connect(&self) -> MultiplexedConnection {
        self.try_connect().await.expect("connect to Redis")
    }

    /// Like [`Self::connect`], for a server that may drop its clients, as one does when a Sentinel reconfigures it.
    pub async fn try_connect(&self) -> RedisResult<MultiplexedConnection> {
        let timeouts = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(Some(LONG_TIMEOUT))
            .set_response_timeout(Some(LONG_TIMEOUT));
        let client = redis::Client::open(self.url()).expect("the lab's Redis URL is valid");
        client.get_multiplexed_async_connection_with_config(&timeouts).await
    }

    /// Runs one command, such as `["LLEN", "orders"]`, on a new connection.
    pub async fn query<T: FromRedisValue>(&self, command: &[&str]) -> T {
        self.try_query(command).await.unwrap_or_else(|error| panic!("Redis refused {command:?}: {error}"))
    }

    /// Like [`Self::query`], with the error returned.
    pub async fn try_query<T: FromRedisValue>(&self, command: &[&str]) -> RedisResult<T> {
        redis::Cmd::new().arg(command).query_async(&mut self.try_connect().await?).await
    }

    /// Runs one command for its effect.
    pub async fn run(&self, command: &[&str]) {
        self.query(command).await
    }

    /// Kills the server. Its port stays reserved.
    pub async fn stop(&mut self) {
        self.process.kill().await;
    }

    /// Kills the server if it runs, and starts it on the same port with whatever it had saved.
    pub async fn restart(&mut self) {
        self.stop().await;
        self.process = launch(self.release, &self.port, &self.folder, &self.arguments).await;
    }

    /// The server's process.
    pub fn process(&self) -> &Process {
        &self.process
    }
}

async fn launch(release: RedisRelease, port: &Port, folder: &TempDir, arguments: &[String]) -> Process {
    let mut command = Command::new(release.program());
    command
        .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
        .args(arguments)
        .current_dir(folder);
    let process = Process::spawn("redis", &mut command);
    // The log, unlike PING, tells the truth whatever login or TLS the arguments ask for.
    let listening = async || {
        ensure!(process.logs().contains("Ready to accept connections"), "still starting");
        Ok(())
    };
    process.ready(listening).await;
    process
}
