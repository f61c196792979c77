//! The TLS listeners of a node.

use std::net::SocketAddr;
use std::path::Path;

use crate::{Authority, Port, scratch};

/// A node's `amqps` and `https` listeners. Both take a client with no certificate, and refuse one of another CA.
#[derive(Debug)]
pub struct RabbitMqTls {
    /// Signs the node's certificate, and those of the clients that it trusts.
    pub authority: Authority,
    amqps: Port,
    https: Port,
}

impl RabbitMqTls {
    /// The node's certificate bears this name and `127.0.0.1`, but not `localhost`.
    pub const NAME: &str = "rabbit.test";

    /// Lines for [`start_with`](super::RabbitMq::start_with) that make both listeners demand a client certificate.
    pub const MUTUAL: &str = "ssl_options.fail_if_no_peer_cert = true\nmanagement.ssl.fail_if_no_peer_cert = true";

    pub(super) fn new() -> Self {
        Self { authority: Authority::new("lab-rabbitmq-ca"), amqps: Port::reserve(), https: Port::reserve() }
    }

    /// Where it listens for AMQP over TLS.
    pub fn amqps_address(&self) -> SocketAddr {
        self.amqps.address()
    }

    /// Where the management API listens for HTTPS.
    pub fn https_address(&self) -> SocketAddr {
        self.https.address()
    }

    /// Writes the certificates to `folder`, and returns the lines for `rabbitmq.conf`.
    pub(super) fn configure(&self, folder: &Path) -> String {
        let ca = scratch::write(folder, "ca.crt", self.authority.certificate());
        let (certificate, key) = self.authority.server(&[Self::NAME, "127.0.0.1"]).write(folder, "server");
        let [ca, certificate, key] = [&ca, &certificate, &key].map(|path| path.display());
        let options = ["ssl_options", "management.ssl"].map(|section| {
            format!(
                "{section}.cacertfile = {ca}\n\
                 {section}.certfile = {certificate}\n\
                 {section}.keyfile = {key}\n\
                 {section}.verify = verify_peer\n\
                 {section}.fail_if_no_peer_cert = false\n"
            )
        });
        let (amqps, https) = (self.amqps.address(), &self.https);
        format!(
            "listeners.ssl.1 = {amqps}\nmanagement.ssl.ip = 127.0.0.1\nmanagement.ssl.port = {https}\n\
             auth_mechanisms.1 = PLAIN\nauth_mechanisms.2 = AMQPLAIN\nauth_mechanisms.3 = EXTERNAL\n\
             ssl_cert_login_from = common_name\n{}",
            options.concat()
        )
    }
}
