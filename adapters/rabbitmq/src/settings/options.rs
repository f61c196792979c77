//! The options after the `?` of an AMQP URL, as other clients spell them. None opens a file or weakens verification.

use queuewake_core::{SettingsError, Tls, UrlParts};

use super::urls::{URL, decode};

/// These tune other clients and change neither what is read nor who reads it.
const TUNING: [&str; 10] = [
    "blocked_connection_timeout",
    "channel_max",
    "connection_attempts",
    "connection_timeout",
    "frame_max",
    "heartbeat",
    "locale",
    "retry_delay",
    "socket_timeout",
    "stack_timeout",
];

/// These say how strictly to verify. Whatever they say, the certificate and its name are verified.
const STRICTNESS: [&str; 6] =
    ["depth", "fail_if_no_peer_cert", "no_verify_ssl", "ssl_cert_reqs", "ssl_check_hostname", "verify"];

const CA_FILE: [&str; 4] = ["cacertfile", "cafile", "capath", "ssl_ca_certs"];
const IDENTITY_FILE: [&str; 4] = ["certfile", "keyfile", "ssl_certfile", "ssl_keyfile"];

/// What a URL's options ask of TLS.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct TlsOptions {
    ca_file: bool,
    identity_file: bool,
    /// The client certificate is the login.
    pub external: bool,
    pub server_name: Option<String>,
}

impl TlsOptions {
    pub(super) fn parse(url: &UrlParts) -> Result<Self, SettingsError> {
        let refuse = |problem: &str| Err(SettingsError::new(URL, problem));
        let mut options = Self::default();
        let amqps = url.scheme == "amqps";
        for (name, value) in url.options() {
            let is = |words: &[&str]| words.iter().any(|word| value.eq_ignore_ascii_case(word));
            match name {
                name if TUNING.contains(&name) => continue,
                "auth_mechanism" if is(&["plain", "amqplain"]) => continue,
                "auth_mechanism" if is(&["external"]) => options.external = true,
                "auth_mechanism" => {
                    return refuse(
                        "only a password or a client certificate can log in; remove the option auth_mechanism",
                    );
                }
                "ssl" if is(&["0", "false"]) && !amqps => continue,
                "ssl" if is(&["1", "true"]) => {}
                name if STRICTNESS.contains(&name) => {}
                name if CA_FILE.contains(&name) => options.ca_file = true,
                name if IDENTITY_FILE.contains(&name) => options.identity_file = true,
                // To Erlang, this also means that any name will do.
                "server_name_indication" if is(&["disable"]) => {}
                "server_name_indication" => options.server_name = Some(server_name(value)?),
                _ => {
                    return refuse(
                        "has an option after '?' that is not supported; remove it, or write a '?' in the vhost as %3F",
                    );
                }
            }
            // Every option that gets here is about TLS.
            if !amqps {
                return refuse("has a TLS option, but amqp:// is not encrypted; write amqps://, or remove the option");
            }
        }
        Ok(options)
    }

    /// The files that a URL names are on another machine, so `tls` must give what each holds.
    pub(super) fn check_files(&self, tls: &Tls) -> Result<(), SettingsError> {
        let problem = if self.ca_file && tls.ca.is_none() {
            "names a CA file, which is never opened; give the CA in tls.caFrom, or remove the option"
        } else if self.identity_file && tls.certificate.is_none() {
            "names a certificate or key file, which is never opened; give them in tls.certFrom and tls.keyFrom"
        } else if self.external && tls.certificate.is_none() {
            "has auth_mechanism=external, which needs a client certificate; give tls.certFrom and tls.keyFrom"
        } else {
            return Ok(());
        };
        Err(SettingsError::new(URL, problem))
    }
}

fn server_name(value: &str) -> Result<String, SettingsError> {
    let name = decode(URL, value)?;
    let checked = Tls { server_name: Some(name.clone()), ..Tls::default() }.server_name();
    let problem = "the option server_name_indication needs a host name, with no port";
    checked.map(|_| name).map_err(|_| SettingsError::new(URL, problem))
}
