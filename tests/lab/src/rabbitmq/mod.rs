//! A real RabbitMQ node with the management plugin.

mod cluster;
mod tls;
mod vhost;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;

use anyhow::ensure;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde_json::{Value, json};
use tempfile::TempDir;
use tokio::net::TcpStream;

pub use self::tls::RabbitMqTls;
pub use self::vhost::{QueueType, Vhost};
use crate::{Port, Process, Shared, programs, runtime, scratch, server, unique};

const ADMIN: &str = "guest";

const PLUGINS: &str = "[rabbitmq_management,rabbitmq_federation,rabbitmq_auth_mechanism_ssl].\n";

/// A real RabbitMQ node with the management plugin. Its administrator is `guest`, with the password `guest`.
#[derive(Debug)]
pub struct RabbitMq {
    process: Process,
    setup: NodeSetup,
    http: reqwest::Client,
}

/// What lasts across a restart.
#[derive(Debug)]
struct NodeSetup {
    amqp: Port,
    management: Port,
    distribution: Port,
    epmd: Arc<Epmd>,
    tls: RabbitMqTls,
    folder: TempDir,
    /// The start script. Its own Erlang is beside it.
    program: PathBuf,
}

/// Where Erlang nodes find each other. Left to itself, Erlang starts it as a daemon that outlives them.
#[derive(Debug)]
struct Epmd {
    _process: Process,
    port: Port,
}

impl Epmd {
    async fn start() -> Arc<Self> {
        let (port, mut command) = (Port::reserve(), Command::new(server("epmd")));
        let process = Process::spawn("epmd", command.args(["-address", "127.0.0.1", "-port", &port.to_string()]));
        process.ready(async || Ok(TcpStream::connect(port.address()).await?)).await;
        Arc::new(Self { _process: process, port })
    }
}

impl RabbitMq {
    /// Starts a node of your own. That costs some ten seconds of CPU, so prefer [`shared`](Self::shared).
    pub async fn start() -> Self {
        Self::start_with("").await
    }

    /// Starts a node with more lines for `rabbitmq.conf`.
    pub async fn start_with(configuration: &str) -> Self {
        Self::start_program(server("rabbitmq-server"), configuration).await
    }

    /// The same for another release that the installer pins, such as `rabbitmq-3.13`.
    pub async fn start_release(release: &str, configuration: &str) -> Self {
        Self::start_program(programs::released(release, "rabbitmq-server"), configuration).await
    }

    async fn start_program(program: PathBuf, configuration: &str) -> Self {
        let setup = NodeSetup::new(program, Epmd::start().await);
        setup.configure(configuration);
        let node = Self { process: setup.launch(), setup, http: runtime::http() };
        node.ready().await;
        node
    }

    /// The node that all tests share. Keep to a [`new_vhost`](Self::new_vhost).
    pub async fn shared() -> &'static Self {
        static SHARED: Shared<RabbitMq> = Shared::new();
        SHARED.get(Self::start).await
    }

    async fn ready(&self) {
        let serving = async || {
            ensure!(self.process.logs().contains("Server startup complete"), "still starting");
            self.try_api(Method::GET, &["vhosts"], Value::Null).await
        };
        self.process.ready(serving).await;
    }

    /// Where it listens for AMQP.
    pub fn amqp_address(&self) -> SocketAddr {
        self.setup.amqp.address()
    }

    /// Where the management API listens.
    pub fn management_address(&self) -> SocketAddr {
        self.setup.management.address()
    }

    /// Its TLS listeners.
    pub fn tls(&self) -> &RabbitMqTls {
        &self.setup.tls
    }

    /// The administrator's URL for the vhost `/`.
    pub fn amqp_url(&self) -> String {
        self.default_vhost().amqp_url()
    }

    /// `http://127.0.0.1:PORT`, without a login.
    pub fn management_url(&self) -> String {
        format!("http://{}", self.management_address())
    }

    /// The vhost `/`.
    pub fn default_vhost(&self) -> Vhost<'_> {
        Vhost::new(self, "/")
    }

    /// Creates a vhost with a unique name.
    pub async fn new_vhost(&self) -> Vhost<'_> {
        self.add_vhost(&unique("vhost")).await
    }

    /// Creates a vhost in which the administrator may do anything.
    pub async fn add_vhost(&self, name: &str) -> Vhost<'_> {
        self.api(Method::PUT, &["vhosts", name], json!({})).await;
        let vhost = Vhost::new(self, name);
        vhost.permit(ADMIN, ".*").await;
        vhost
    }

    /// Creates or changes a user. `tags` is such as `"management"`, or empty. See [`Vhost::permit`] for permissions.
    pub async fn add_user(&self, name: &str, password: &str, tags: &str) {
        self.api(Method::PUT, &["users", name], json!({"password": password, "tags": tags})).await;
    }

    /// Calls the management API as the administrator. `path` is the unescaped segments after `/api`, and a null
    /// stands for no body, in either direction.
    pub async fn api(&self, method: Method, path: &[&str], body: Value) -> Value {
        self.try_api(method, path, body).await.unwrap_or_else(|error| panic!("RabbitMQ refused {path:?}: {error:#}"))
    }

    async fn try_api(&self, method: Method, path: &[&str], body: Value) -> anyhow::Result<Value> {
        let request = self.request(method, path);
        let response = if body.is_null() { request } else { request.json(&body) }.send().await?;
        let (status, text) = (response.status(), response.text().await?);
        ensure!(status.is_success(), "{status}: {text}");
        Ok(if text.is_empty() { Value::Null } else { serde_json::from_str(&text)? })
    }

    fn request(&self, method: Method, path: &[&str]) -> reqwest::RequestBuilder {
        let path: Vec<_> = path.iter().map(|segment| escape(segment)).collect();
        let url = format!("{}/api/{}", self.management_url(), path.join("/"));
        self.http.request(method, url).basic_auth(ADMIN, Some(ADMIN))
    }

    /// Stops the node in good order. Its ports stay reserved.
    pub async fn stop(&mut self) {
        self.process.terminate().await;
    }

    /// Stops the node if it runs, and starts it on the same ports with the same data.
    pub async fn restart(&mut self) {
        self.stop().await;
        self.process = self.setup.launch();
        self.ready().await;
    }

    /// The node's process.
    pub fn process(&self) -> &Process {
        &self.process
    }
}

impl NodeSetup {
    fn new(program: PathBuf, epmd: Arc<Epmd>) -> Self {
        let [amqp, management, distribution] = std::array::from_fn(|_| Port::reserve());
        Self { amqp, management, distribution, epmd, tls: RabbitMqTls::new(), folder: scratch("rabbitmq"), program }
    }

    fn node_name(&self) -> String {
        format!("lab{}@localhost", self.amqp)
    }

    fn configure(&self, more: &str) {
        let (amqp, management) = (self.amqp.address(), &self.management);
        let tls = self.tls.configure(self.folder.path());
        let configuration = format!(
            "listeners.tcp.1 = {amqp}\n\
             management.tcp.ip = 127.0.0.1\n\
             management.tcp.port = {management}\n\
             distribution.listener.interface = 127.0.0.1\n\
             {tls}{more}\n"
        );
        scratch::write(self.folder.path(), "rabbitmq.conf", configuration);
        scratch::write(self.folder.path(), "enabled_plugins", PLUGINS);
    }

    fn launch(&self) -> Process {
        Process::spawn("rabbitmq", &mut self.command("rabbitmq-server"))
    }

    fn command(&self, program: &str) -> Command {
        let folder = self.folder.path();
        let programs = self.program.parent().expect("a program is in a folder");
        let inherited = std::env::var("PATH").unwrap_or_default();
        let mut command = Command::new(self.program.with_file_name(program));
        command
            .env_clear()
            .env("PATH", format!("{}:{inherited}", programs.display()))
            .env("LANG", "C.UTF-8")
            .env("HOME", folder)
            .env("ERL_CRASH_DUMP_SECONDS", "0")
            .env("ERL_EPMD_ADDRESS", "127.0.0.1")
            .env("ERL_EPMD_PORT", self.epmd.port.to_string())
            // These also reach the short-lived node that RabbitMQ runs in order to start epmd.
            .env("ERL_AFLAGS", "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}")
            // Idle schedulers would spin, and starve the other servers.
            .env("RABBITMQ_SERVER_ADDITIONAL_ERL_ARGS", "+S 2:2 +sbwt none +sbwtdcpu none +sbwtdio none")
            // Makes the start script replace itself with the node, so that signals reach it.
            .env("RUNNING_UNDER_SYSTEMD", "true")
            .env("RABBITMQ_NODENAME", self.node_name())
            .env("RABBITMQ_DIST_PORT", self.distribution.to_string())
            .env("RABBITMQ_CONFIG_FILE", folder.join("rabbitmq.conf"))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", folder.join("enabled_plugins"))
            .env("RABBITMQ_MNESIA_BASE", folder.join("data"))
            .env("RABBITMQ_LOG_BASE", folder.join("log"))
            .env("RABBITMQ_LOGS", "-");
        command
    }
}

fn escape(segment: &str) -> String {
    const RESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_');
    utf8_percent_encode(segment, RESERVED).to_string()
}
