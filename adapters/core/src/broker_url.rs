//! Splits a broker's URL, and reads its login and its host.
//!
//! Hosts go through the `url` crate, but the whole text cannot. That would read `redis://user:12/34@host` as port 12 of
//! the host `user`, turn the vhost `..` into `/`, and refuse a list of hosts.

use std::fmt;
use std::net::Ipv4Addr;

use percent_encoding::percent_decode_str;
use url::Host;

/// The cause of a bad setting, and the fix. Being static, it cannot quote a secret.
pub type Problem = &'static str;

/// The parts of a URL, still percent-encoded.
#[derive(Default)]
pub struct UrlParts<'a> {
    /// In lower case. If the text has no `://`, this and all other parts are empty.
    pub scheme: String,
    /// `None` if there is no login.
    pub username: Option<&'a str>,
    /// `None` if the login has no `:`.
    pub password: Option<&'a str>,
    /// `host[:port]`, or a list of them.
    pub hosts: &'a str,
    /// Empty, or starts with a slash.
    pub path: &'a str,
    /// What follows the `?`.
    pub query: &'a str,
    /// What follows the `#`.
    pub fragment: Option<&'a str>,
}

impl<'a> UrlParts<'a> {
    /// Fails if it is unclear where the login ends.
    pub fn split(url: &'a str) -> Result<Self, Problem> {
        let Some((scheme, rest)) = url.split_once("://") else { return Ok(Self::default()) };
        let (login, rest) = rest.rsplit_once('@').unwrap_or(("", rest));
        if login.contains(['#', '/', '?']) {
            // All three are named, because naming one would give away a character of the password.
            return Err("has a raw '#', '/' or '?' before its last '@', so the host is unclear; in a password write \
                them as %23, %2F and %3F, or use passwordFrom; after the host write '@' as %40");
        }
        let (username, password) = split_off(login, ':');
        let (rest, fragment) = split_off(rest, '#');
        let (rest, query) = split_off(rest, '?');
        let (hosts, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        Ok(Self {
            scheme: scheme.to_ascii_lowercase(),
            username: if login.is_empty() { None } else { Some(username) },
            password,
            hosts,
            path,
            query: query.unwrap_or_default(),
            fragment,
        })
    }

    /// Each name and value of the query.
    pub fn options(&self) -> impl Iterator<Item = (&'a str, &'a str)> {
        let options = self.query.split('&').filter(|option| !option.is_empty());
        options.map(|option| option.split_once('=').unwrap_or((option, "")))
    }
}

fn split_off(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

/// Undoes percent-encoding. A `%` that starts no escape, as in `100%`, means itself.
pub fn percent_decoded(text: &str) -> Result<String, Problem> {
    let decoded = percent_decode_str(text).decode_utf8();
    decoded.map(String::from).or(Err("has percent escapes that are not UTF-8; write a '%' that means itself as %25"))
}

/// A host and port.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Address {
    /// It prints as in a URL, with an IPv6 address in brackets.
    pub host: Host,
    /// Never 0.
    pub port: u16,
}

/// The part of `host[:port]` that is not valid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AddressError {
    /// It is no DNS name, and no IP address in its usual spelling.
    Host,
    /// It is not a number from 1 to 65535.
    Port,
}

impl Address {
    /// Reads `host[:port]`.
    pub fn parse(text: &str, default_port: u16) -> Result<Self, AddressError> {
        let is_bare_ipv6 = text.ends_with(']');
        let (name, port) = if is_bare_ipv6 { (text, "") } else { text.rsplit_once(':').unwrap_or((text, "")) };
        let host = Host::parse(name).or(Err(AddressError::Host))?;
        let is_valid = match host {
            Host::Domain(_) => name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c)),
            // `url` also takes `6379`, `10.0.1` and the octal `010.0.0.1` for addresses.
            Host::Ipv4(_) => name.parse::<Ipv4Addr>().is_ok(),
            Host::Ipv6(_) => true,
        };
        if !is_valid {
            return Err(AddressError::Host);
        }
        if port.is_empty() {
            return Ok(Self { host, port: default_port });
        }
        match port.parse() {
            Ok(0) | Err(_) => Err(AddressError::Port),
            Ok(port) => Ok(Self { host, port }),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}
