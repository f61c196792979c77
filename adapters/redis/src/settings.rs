//! Turns a URL and the fields beside it into servers, a login, a database and TLS, or says why it cannot.

mod access;
mod address;
mod options;
mod parse;

use queuewake_core::{Address, Login, Problem, SettingsError, Tls, trim_and_unquote, trim_line_breaks};
use secrecy::{ExposeSecret, SecretString};
use url::Host;

pub(crate) use self::access::Access;
use self::address::{DEFAULT_PORT, SENTINEL_PORT};
use self::options::unanimous;
use self::parse::ParsedUrl;

/// A QueueBroker's `redis` as the user wrote it, with its Secrets read.
#[derive(Clone, Debug, Default)]
pub struct Setup {
    /// Beside `sentinel` or `cluster` it is optional, and gives only the login, the database and TLS.
    pub url: Option<SecretString>,
    /// Wins over the URL's.
    pub login: Login,
    /// Wins over the URL's.
    pub database: Option<u32>,
    /// Turns TLS on, as a `rediss` URL does.
    pub tls: Option<Tls>,
    /// Finds the primary through Sentinels.
    pub sentinel: Option<Sentinel>,
    /// Some nodes of a Redis Cluster. One string may hold several.
    pub cluster: Option<Vec<String>>,
}

/// The Sentinels that watch a primary.
#[derive(Clone, Debug, Default)]
pub struct Sentinel {
    /// Their name for the primary.
    pub master: String,
    /// One string may hold several. With none, those of a `sentinel://` URL are used.
    pub addresses: Vec<String>,
    /// For the Sentinels themselves.
    pub login: Login,
    /// The primary's, if not given.
    pub tls: Option<Tls>,
}

/// Where a Redis is and how to log in. Equal settings reach the same data as the same user.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Settings {
    pub(crate) topology: Topology,
    /// For the servers that hold the data.
    pub(crate) server: Access,
}

/// How the servers that hold the data are found. No list is empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Topology {
    Single(Address),
    Sentinel { master: String, addresses: Vec<Address>, access: Access },
    Cluster(Vec<Address>),
}

impl Settings {
    /// The hosts that it connects to first, as a URL spells them.
    pub fn hosts(&self) -> Vec<String> {
        let addresses = match &self.topology {
            Topology::Single(address) => std::slice::from_ref(address),
            Topology::Sentinel { addresses, .. } | Topology::Cluster(addresses) => addresses,
        };
        addresses.iter().map(|address| address.host.to_string()).collect()
    }

    /// Whether both lead to the same database, whatever their logins and TLS.
    pub fn has_same_place(&self, other: &Self) -> bool {
        let is_same_server = match (&self.topology, &other.topology) {
            (Topology::Sentinel { master, addresses, .. }, Topology::Sentinel { master: m, addresses: a, .. }) => {
                (master, addresses) == (m, a)
            }
            (ours, theirs) => ours == theirs,
        };
        is_same_server && self.server.database == other.server.database
    }

    /// Replaces each host name for which `rename` gives another. Certificates are still checked for the old name.
    pub fn rename_hosts(&mut self, mut rename: impl FnMut(&str) -> Option<String>) {
        let (addresses, mut sentinels) = match &mut self.topology {
            Topology::Single(address) => (std::slice::from_mut(address), None),
            Topology::Sentinel { addresses, access, .. } => (&mut addresses[..], Some(access)),
            Topology::Cluster(addresses) => (&mut addresses[..], None),
        };
        for address in addresses {
            if let Host::Domain(name) = &mut address.host
                && let Some(new) = rename(name)
            {
                let written = std::mem::replace(name, new.clone());
                let access = sentinels.as_deref_mut().unwrap_or(&mut self.server);
                if access.tls.is_some() {
                    access.written_names.insert(new, written);
                }
            }
        }
    }

    /// Checks a setup.
    ///
    /// # Errors
    ///
    /// If it is not valid, or can be read in more than one way. The error quotes no part of it.
    pub fn from_setup(setup: Setup) -> Result<Self, SettingsError> {
        let urls = setup.url.as_ref().map(|url| parse::urls(url.expose_secret())).transpose().map_err(in_url)?;
        let urls = urls.unwrap_or_else(|| vec![ParsedUrl::default()]);
        let each = urls.iter().map(|url| url.access(trimmed(&setup.login), setup.database, setup.tls.as_ref()));
        let differ = "lists URLs whose logins, databases or TLS differ; write the same in each";
        let server =
            unanimous(each.collect::<Result<_, _>>().map_err(in_url)?, differ).map_err(in_url)?.unwrap_or_default();
        server.tls.as_ref().map(Tls::client_config).transpose()?;

        let topology = match (setup.sentinel, setup.cluster) {
            (Some(_), Some(_)) => return Err(SettingsError::new("sentinel", "is set beside cluster; remove one")),
            (Some(sentinel), None) => sentinel_topology(sentinel, &urls, &server)?,
            (None, _) if urls.iter().any(ParsedUrl::names_sentinels) => {
                return Err(in_url("names Sentinels; set sentinel.master and sentinel.addresses beside it"));
            }
            (None, Some(nodes)) => {
                let nodes = address::list(&nodes, DEFAULT_PORT, server.tls.is_some());
                Topology::Cluster(nodes.map_err(|problem| SettingsError::new("cluster.addresses", problem))?)
            }
            (None, None) if setup.url.is_none() => return Err(in_url("is missing; give a URL, sentinel or cluster")),
            (None, None) => Topology::Single(single_address(&urls, &server).map_err(in_url)?),
        };
        Ok(Self { topology, server })
    }
}

fn in_url(problem: Problem) -> SettingsError {
    SettingsError::new("url", problem)
}

fn single_address(urls: &[ParsedUrl], server: &Access) -> Result<Address, Problem> {
    let addresses = urls.iter().flat_map(|url| url.addresses(url.default_port(server.tls.is_some())));
    let several = "names several hosts; give one host, or list them in sentinel.addresses or cluster.addresses";
    unanimous(addresses.collect(), several)?.ok_or(address::BAD_HOST)
}

fn sentinel_topology(sentinel: Sentinel, urls: &[ParsedUrl], server: &Access) -> Result<Topology, SettingsError> {
    let master = trim_and_unquote(&sentinel.master);
    if master.is_empty() || master.contains(|c: char| c.is_whitespace() || c.is_control()) {
        return Err(SettingsError::new("sentinel.master", "must be one word; copy the name from SENTINEL MASTERS"));
    }
    if urls.iter().flat_map(|url| &url.options.masters).any(|named| *named != master) {
        return Err(in_url("names another primary than sentinel.master does; remove that option"));
    }
    if let Some(Err(error)) = sentinel.tls.as_ref().map(Tls::client_config) {
        return Err(SettingsError::new("sentinel", error.to_string()));
    }
    let tls = sentinel.tls.or_else(|| server.tls.clone());
    let mut texts = sentinel.addresses;
    if texts.is_empty() {
        let in_urls = urls.iter().filter(|url| url.names_sentinels()).flat_map(|url| url.addresses(SENTINEL_PORT));
        texts.extend(in_urls.map(|address| address.to_string()));
    }
    let addresses = address::list(&texts, SENTINEL_PORT, tls.is_some());
    let addresses = addresses.map_err(|problem| SettingsError::new("sentinel.addresses", problem))?;
    let access = Access { login: trimmed(&sentinel.login), tls, ..Access::default() };
    Ok(Topology::Sentinel { master: master.to_owned(), addresses, access })
}

/// An empty user or password counts as none.
fn trimmed(login: &Login) -> Login {
    let [username, password] = [&login.username, &login.password].map(|field| {
        let text = trim_line_breaks(field.as_ref()?.expose_secret());
        if text.is_empty() { None } else { Some(text.into()) }
    });
    Login { username, password }
}

#[cfg(test)]
mod fuzz;
#[cfg(test)]
mod tests;
