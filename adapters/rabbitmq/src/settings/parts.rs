//! Splits a URL as people type it. A general parser would take a password with a raw `/` for a host and a path.

use std::net::Ipv4Addr;

use queuewake_core::{SettingsError, percent_decoded, unquoted};
use url::{Host, Url};

use super::Address;

/// The pieces of a URL, still percent-encoded.
pub(super) struct Parts<'a> {
    /// The setting that it came from.
    pub field: &'static str,
    /// In lower case.
    pub scheme: String,
    pub username: Option<&'a str>,
    pub password: Option<&'a str>,
    host_and_port: &'a str,
    /// Empty, or starts with a slash.
    pub path: &'a str,
    pub query: &'a str,
    pub fragment: Option<&'a str>,
}

impl<'a> Parts<'a> {
    pub fn split(field: &'static str, url: &'a str) -> Result<Self, SettingsError> {
        let refuse = |problem: &str| Err(SettingsError::new(field, problem));
        let url = unquoted(url.trim_matches(|c: char| c.is_whitespace() || c == '\u{feff}'));
        if url.is_empty() {
            return refuse("is empty; give a URL, or leave the field out");
        }
        if url.contains(char::is_control) {
            return refuse("holds a line break or another control character; write one URL on one line");
        }
        let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
        let starts_a_url = |text: &str| {
            let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
            scheme.is_some_and(|scheme| scheme.contains("amqp") || scheme.starts_with("http"))
        };
        if rest.split([';', ',', ' ']).skip(1).any(starts_a_url) {
            return refuse("holds several URLs; give one, such as that of the cluster's Service");
        }
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        if rest.contains('@') && !scheme.is_empty() {
            // All three are named, because naming one would give away a character of the password.
            return refuse(
                "has a raw '#', '/' or '?' before its last '@', so the host is unclear; in a password write them as \
                 %23, %2F and %3F, or use passwordFrom; after the host write '@' as %40",
            );
        }
        let (rest, fragment) = split_off(rest, '#');
        let (path, query) = split_off(rest, '?');
        let (login, host_and_port) = authority.rsplit_once('@').unwrap_or(("", authority));
        let (username, password) = split_off(login, ':');
        Ok(Self {
            field,
            scheme: scheme.to_ascii_lowercase(),
            username: (!login.is_empty()).then_some(username),
            password,
            host_and_port,
            path,
            query: query.unwrap_or_default(),
            fragment,
        })
    }

    pub fn address(&self, default_port: u16) -> Result<Address, SettingsError> {
        let parse = || {
            // Under a scheme of no special meaning, the parser keeps port 80.
            let url = Url::parse(&format!("tcp://{}", self.host_and_port)).ok()?;
            let typed = url.host_str().filter(|host| !host.contains([',', ';']))?;
            // A URL parser also takes `5672`, `10.0.1` and the octal `010.0.0.1` for addresses.
            let is_no_guess = |host: &Host| !matches!(host, Host::Ipv4(_)) || typed.parse::<Ipv4Addr>().is_ok();
            let host = Host::parse(typed).ok().filter(is_no_guess)?;
            let port = url.port().unwrap_or(default_port);
            (port != 0).then(|| Address { host: host.to_string(), port })
        };
        let problem = "needs one host, and a port from 1 to 65535 or none, as in rabbit:5672 or [::1]:5672";
        parse().ok_or_else(|| SettingsError::new(self.field, problem))
    }
}

fn split_off(text: &str, mark: char) -> (&str, Option<&str>) {
    text.split_once(mark).map_or((text, None), |(before, after)| (before, Some(after)))
}

pub(super) fn decode(field: &'static str, text: &str) -> Result<String, SettingsError> {
    let problem = "holds a '%' that is no valid escape; write it as %25, or use usernameFrom, passwordFrom or vhost";
    percent_decoded(text).ok_or_else(|| SettingsError::new(field, problem))
}
