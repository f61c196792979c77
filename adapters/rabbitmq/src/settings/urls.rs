//! What makes an AMQP URL or a management URL acceptable.

use queuewake_core::{Address, SettingsError, UrlParts, percent_decoded, trim_and_unquote};

pub(super) const URL: &str = "url";
pub(super) const MANAGEMENT_URL: &str = "managementUrl";

pub(super) fn split_amqp(text: &str) -> Result<UrlParts<'_>, SettingsError> {
    let refuse = |problem| Err(SettingsError::new(URL, problem));
    let url = split(URL, text)?;
    match url.scheme.as_str() {
        // The last two are how Celery names its AMQP clients.
        "amqp" | "amqps" | "pyamqp" | "librabbitmq" => {}
        "http" | "https" => {
            return refuse("this is an HTTP URL; put it in managementUrl, or start it with amqp:// or amqps://");
        }
        _ => return refuse("must start with amqp:// or amqps://, with nothing before it and not encoded again"),
    }
    if url.fragment.is_some() {
        return refuse("holds a raw '#'; write it as %23, or use passwordFrom or vhost");
    }
    Ok(url)
}

pub(super) fn split_http(text: &str) -> Result<UrlParts<'_>, SettingsError> {
    let refuse = |problem| Err(SettingsError::new(MANAGEMENT_URL, problem));
    let url = split(MANAGEMENT_URL, text)?;
    match url.scheme.as_str() {
        "http" | "https" => {}
        "amqp" | "amqps" => return refuse("this is an AMQP URL; put it in url, or start it with http:// or https://"),
        _ => return refuse("must start with http:// or https://, with nothing before it and not encoded again"),
    }
    // A URL copied from a browser ends in a page such as "#/queues".
    if url.fragment.is_some_and(|page| !page.is_empty() && !page.starts_with('/')) {
        return refuse("holds a raw '#'; write it as %23, or use passwordFrom");
    }
    if !url.query.is_empty() {
        return refuse("takes no options; remove the '?' and what follows it");
    }
    Ok(url)
}

fn split<'a>(field: &'static str, text: &'a str) -> Result<UrlParts<'a>, SettingsError> {
    let refuse = |problem| Err(SettingsError::new(field, problem));
    let text = trim_and_unquote(text);
    if text.is_empty() {
        return refuse("is empty; give a URL, or leave the field out");
    }
    if text.contains(char::is_control) {
        return refuse("holds a line break or another control character; write one URL on one line");
    }
    let after_scheme = text.split_once("://").map_or(text, |(_, rest)| rest);
    if after_scheme.split([';', ',', ' ']).skip(1).any(starts_with_scheme) {
        return refuse("holds several URLs; give one, such as that of the cluster's Service");
    }
    UrlParts::split(text).or_else(refuse)
}

fn starts_with_scheme(text: &str) -> bool {
    let scheme = text.split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    scheme.is_some_and(|scheme| scheme.contains("amqp") || scheme.starts_with("http"))
}

/// Whether this is the browser's page `#/queues/VHOST/QUEUE` of a vhost other than `/`. Reading `/` in its place could
/// find an empty queue of the same name.
pub(super) fn shows_another_vhost(url: &UrlParts) -> bool {
    let page = url.fragment.and_then(|page| page.strip_prefix("/queues/")?.split_once('/'));
    page.is_some_and(|(vhost, _)| !vhost.is_empty() && !vhost.eq_ignore_ascii_case("%2F"))
}

pub(super) fn parse_address(field: &'static str, url: &UrlParts, default_port: u16) -> Result<Address, SettingsError> {
    let problem = "needs one host, and a port from 1 to 65535 or none, as in rabbit:5672 or [::1]:5672";
    Address::parse(url.hosts, default_port).map_err(|_| SettingsError::new(field, problem))
}

pub(super) fn decode(field: &'static str, text: &str) -> Result<String, SettingsError> {
    percent_decoded(text).map_err(|problem| SettingsError::new(field, problem))
}
