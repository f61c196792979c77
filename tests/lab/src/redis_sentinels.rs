//! Redis servers watched by Sentinels.

use std::net::SocketAddr;
use std::process::Command;

use anyhow::ensure;
use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use crate::{Authority, LONG_TIMEOUT, Port, Process, Redis, eventually, scratch, server, with_long_timeout};

/// A primary, two replicas and three real Sentinels, which know each other.
///
/// No server is taken for down until `SENTINEL SET` lowers `down-after-milliseconds`, so a slow machine starts no
/// failover. The Sentinels log in to the servers as the user `sentinel`.
#[derive(Debug)]
pub struct RedisSentinels {
    /// The first begins as the primary, and the Sentinels promote the others in their order.
    pub servers: Vec<Redis>,
    /// They have a quorum of two.
    pub sentinels: Vec<Sentinel>,
    /// Signs the Sentinels' certificates, which are for `127.0.0.1`.
    pub authority: Authority,
}

/// One Sentinel, with a plain port and a TLS port.
#[derive(Debug)]
pub struct Sentinel {
    process: Process,
    port: Port,
    tls_port: Port,
    _folder: TempDir,
}

impl RedisSentinels {
    /// The Sentinels' name for the primary.
    pub const MASTER: &str = "mymaster";
    /// Of the Sentinels' default user. The servers' has none.
    pub const PASSWORD: &str = "lab-sentinel-password";

    /// Starts them all, and waits until a failover is possible.
    pub async fn start() -> Self {
        let mut servers: Vec<Redis> = Vec::new();
        for priority in ["3", "1", "2"] {
            let server = Redis::start_with(&["--repl-diskless-sync-delay", "0", "--replica-priority", priority]).await;
            server.run(&["ACL", "SETUSER", "sentinel", "on", ">watching", "allchannels", "+@all"]).await;
            if let Some(primary) = servers.first() {
                server.run(&["REPLICAOF", "127.0.0.1", &primary.address().port().to_string()]).await;
            }
            servers.push(server);
        }
        // A Sentinel looks for new replicas only every ten seconds.
        with_long_timeout(eventually("the replicas are in sync", async || {
            let info: String = servers[0].query(&["INFO", "replication"]).await;
            ensure!(info.matches("state=online").count() == 2, "{info}");
            Ok(())
        }))
        .await;
        let authority = Authority::new("lab-sentinel-ca");
        let sentinels: Vec<_> = (0..3).map(|_| Sentinel::spawn(servers[0].address(), &authority)).collect();
        for sentinel in &sentinels {
            let knows_all = async || {
                let logs = sentinel.process.logs();
                ensure!(["+slave ", "+sentinel "].iter().all(|event| logs.matches(event).count() >= 2), "not yet");
                Ok(())
            };
            sentinel.process.ready(knows_all).await;
        }
        Self { servers, sentinels, authority }
    }
}

impl Sentinel {
    fn spawn(primary: SocketAddr, authority: &Authority) -> Self {
        let (port, tls_port, folder) = (Port::reserve(), Port::reserve(), scratch("sentinel"));
        authority.server(&["127.0.0.1"]).write(folder.path(), "server");
        let (master, password, primary) = (RedisSentinels::MASTER, RedisSentinels::PASSWORD, primary.port());
        let settings = format!(
            "bind 127.0.0.1\nport {port}\nrequirepass {password}\n\
             tls-port {tls_port}\ntls-cert-file server.crt\ntls-key-file server.key\ntls-auth-clients no\n\
             sentinel monitor {master} 127.0.0.1 {primary} 2\nsentinel down-after-milliseconds {master} 600000\n\
             sentinel auth-user {master} sentinel\nsentinel auth-pass {master} watching\n"
        );
        scratch::write(folder.path(), "sentinel.conf", settings);
        let mut command = Command::new(server("redis-server"));
        let process = Process::spawn("sentinel", command.args(["sentinel.conf", "--sentinel"]).current_dir(&folder));
        Self { process, port, tls_port, _folder: folder }
    }

    /// Where it listens without TLS.
    pub fn address(&self) -> SocketAddr {
        self.port.address()
    }

    /// Where it listens for TLS.
    pub fn tls_address(&self) -> SocketAddr {
        self.tls_port.address()
    }

    /// Runs one command as the default user.
    ///
    /// # Errors
    ///
    /// If it refuses, as it does a failover while no replica is fit.
    pub async fn query<T: FromRedisValue>(&self, command: &[&str]) -> RedisResult<T> {
        let timeouts = redis::AsyncConnectionConfig::new()
            .set_connection_timeout(Some(LONG_TIMEOUT))
            .set_response_timeout(Some(LONG_TIMEOUT));
        let client = redis::Client::open(format!("redis://:{}@{}", RedisSentinels::PASSWORD, self.address()))?;
        let mut connection = client.get_multiplexed_async_connection_with_config(&timeouts).await?;
        redis::Cmd::new().arg(command).query_async(&mut connection).await
    }

    /// Its process.
    pub fn process(&self) -> &Process {
        &self.process
    }
}
