//! The `name=value` options of other clients: which are used, which are harmless, and which are refused.

use queuewake_core::{Problem, Tls};

const BAD_SCHEME: Problem = "must start with redis://, or rediss:// for TLS, as in redis://host:6379/0";

/// They tune other clients and change nothing about what is read. Spelt as [`normalised_name`] gives them.
const IGNORED: &[&str] = &[
    "abortconnect",
    "allowadmin",
    "asynctimeout",
    "clientname",
    "commandtimeout",
    "connectionname",
    "connectretry",
    "connecttimeout",
    "decoderesponses",
    "dialtimeout",
    "enableofflinequeue",
    "enablereadycheck",
    "encoding",
    "family",
    "healthcheckinterval",
    "keepalive",
    "lazyconnect",
    "maxconnections",
    "maxretries",
    "maxretriesperrequest",
    "minidleconns",
    "persistent",
    "poolsize",
    "pooltimeout",
    "protocol",
    "readtimeout",
    "readwritetimeout",
    "retryontimeout",
    "socketconnecttimeout",
    "socketkeepalive",
    "sockettimeout",
    "synctimeout",
    "timeout",
    "visibilitytimeout",
    "writetimeout",
];

/// They tune or weaken another client's TLS. Ours always verifies, whatever their value.
const IGNORED_WITH_TLS: &[&str] = &[
    "checkcertificaterevocation",
    "insecure",
    "insecureskipverify",
    "rejectunauthorized",
    "skipverify",
    "sslallowselfsigned",
    "sslcertreqs",
    "sslcheckhostname",
    "sslciphers",
    "sslminversion",
    "sslprotocols",
    "sslverify",
    "sslverifymode",
    "sslverifypeer",
    "sslverifypeername",
    "tlsinsecure",
    "tlsinsecureskipverify",
    "tlsrejectunauthorized",
    "tlsskipverify",
    "verifypeer",
    "verifypeername",
];

/// What a URL's scheme and options say. Values are as written.
#[derive(Default)]
pub struct UrlOptions<'a> {
    pub usernames: Vec<&'a str>,
    pub passwords: Vec<&'a str>,
    pub databases: Vec<&'a str>,
    pub masters: Vec<&'a str>,
    /// Each time that TLS is turned on or off.
    pub tls_switches: Vec<bool>,
    server_names: Vec<&'a str>,
    tunes_tls: bool,
    names_ca_file: bool,
    names_identity_file: bool,
}

impl<'a> UrlOptions<'a> {
    pub fn add(&mut self, name: &str, value: &'a str) -> Result<(), Problem> {
        match normalised_name(name).as_str() {
            "username" | "user" => self.usernames.push(value),
            "password" => self.passwords.push(value),
            "db" | "database" | "defaultdatabase" => self.databases.push(value),
            "mastername" | "servicename" | "sentinelmasterid" => self.masters.push(value),
            "ssl" | "tls" => self.tls_switches.push(switch(value)?),
            "scheme" => self.tls_switches.push(scheme_has_tls(value)?),
            "sslhost" | "sslpeername" | "tlsservername" => self.server_names.push(value),
            "sslcacerts" | "sslcapath" | "sslcadata" | "sslcafile" | "tlsca" => self.names_ca_file = true,
            "sslcertfile" | "sslkeyfile" | "sslpassword" | "ssllocalcert" | "ssllocalpk" | "tlscert" | "tlskey" => {
                self.names_identity_file = true;
            }
            "prefix" | "keyprefix" | "globalkeyprefix" | "namespace" => {
                return Err(
                    "has an option that sets a key prefix; remove it, and give the prefix in the signal's source",
                );
            }
            name if IGNORED_WITH_TLS.contains(&name) => self.tunes_tls = true,
            name if IGNORED.contains(&name) => {}
            _ => {
                return Err("has an unknown option, which might change what is read; \
                    remove all but db, username, password and ssl");
            }
        }
        Ok(())
    }

    /// The TLS that these options and the `tls` field ask for together.
    pub fn tls(&self, field: Option<&Tls>) -> Result<Option<Tls>, Problem> {
        let both = "turns TLS both on and off; keep rediss:// or redis://, and remove the ssl option";
        if field.is_none() && unanimous(self.tls_switches.clone(), both)? != Some(true) {
            let has_options =
                self.tunes_tls || self.names_ca_file || self.names_identity_file || !self.server_names.is_empty();
            let unclear = "has TLS options but does not turn TLS on; write rediss://, or remove them";
            return if has_options { Err(unclear) } else { Ok(None) };
        }
        if self.names_ca_file && field.is_none() {
            return Err(
                "names a CA file, which is not read; give the CA in tls.caFrom, or set tls to {} for system roots",
            );
        }
        let mut tls = field.cloned().unwrap_or_default();
        if self.names_identity_file && tls.certificate.is_none() {
            return Err("names a client certificate's file, which is not read; set tls.certFrom and tls.keyFrom");
        }
        if tls.server_name.is_none() {
            let name = unanimous(self.server_names.clone(), "gives two names for the certificate; set tls.serverName")?;
            tls.server_name = name.filter(|name| !name.is_empty()).map(str::to_owned);
        }
        Ok(Some(tls))
    }
}

/// One spelling for `ssl_cert_reqs`, `abortConnect`, `ssl[verify_peer]` and `tls.rejectUnauthorized`.
pub fn normalised_name(name: &str) -> String {
    let name = percent_encoding::percent_decode_str(name).decode_utf8_lossy();
    name.trim().to_ascii_lowercase().replace(['_', '-', '.', '[', ']'], "")
}

fn switch(value: &str) -> Result<bool, Problem> {
    match value.to_ascii_lowercase().as_str() {
        "true" | "1" | "yes" | "on" => Ok(true),
        "false" | "0" | "no" | "off" => Ok(false),
        _ => Err("has an ssl or tls option that is neither true nor false; remove it, and write rediss:// for TLS"),
    }
}

pub fn scheme_has_tls(scheme: &str) -> Result<bool, Problem> {
    match scheme.to_ascii_lowercase().as_str() {
        "redis" | "valkey" | "tcp" | "sentinel" => Ok(false),
        "rediss" | "valkeys" | "tls" | "redis+ssl" | "redis+tls" => Ok(true),
        "unix" | "socket" | "redis+socket" | "redis+unix" | "redis-socket" => {
            Err("names a Unix socket, which only its own pod can reach; give redis://host:port")
        }
        other if other.contains("sentinel") => Err("has a Sentinel scheme whose login and path differ from client to \
            client; set sentinel.master and sentinel.addresses, and passwordFrom and database for the primary"),
        other if other.contains("cluster") => Err("has a Cluster scheme; list the hosts in cluster.addresses"),
        _ => Err(BAD_SCHEME),
    }
}

/// The value that all agree on, if there are any.
pub fn unanimous<T: PartialEq>(mut values: Vec<T>, disagreement: Problem) -> Result<Option<T>, Problem> {
    values.dedup();
    if values.len() > 1 { Err(disagreement) } else { Ok(values.pop()) }
}
