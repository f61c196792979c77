//! Hosts and ports, alone and in lists.

use queuewake_core::{Address, AddressError, Problem, trim_and_unquote};

use super::options::scheme_has_tls;

pub const DEFAULT_PORT: u16 = 6379;
pub const SENTINEL_PORT: u16 = 26379;

pub const BAD_HOST: Problem = "has no valid host; write one host, as in redis://host:6379/0 or redis://[::1]:6379/0";
pub const UNEXPANDED: Problem = "holds a variable or placeholder that was not expanded; write its value";

/// Each may have to be tried within one read's deadline.
const MAX_ADDRESSES: usize = 64;

/// Reads `host[:port]`.
pub fn parse(text: &str, default_port: u16) -> Result<Address, Problem> {
    if text.contains(['$', '{', '<']) {
        return Err(UNEXPANDED);
    }
    Address::parse(text, default_port).map_err(|error| match error {
        AddressError::Host => BAD_HOST,
        AddressError::Port => "has a port that is not a number from 1 to 65535",
    })
}

/// The distinct addresses in texts that may each hold several, in order. It fails if there is none.
pub fn list(texts: &[String], default_port: u16, tls: bool) -> Result<Vec<Address>, Problem> {
    let words = texts.iter().flat_map(|text| {
        without_list_brackets(trim_and_unquote(text)).split(|c: char| c.is_whitespace() || ",;\"'".contains(c))
    });
    let mut addresses = Vec::new();
    for word in words.filter(|word| !word.is_empty()) {
        let address = parse(without_scheme(word, tls)?, default_port).map_err(|problem| match problem {
            BAD_HOST => "has an entry that is no address; write each as host:port or [::1]:port",
            other => other,
        })?;
        if !addresses.contains(&address) {
            addresses.push(address);
        }
        if addresses.len() > MAX_ADDRESSES {
            return Err("has more than 64 addresses; a few are enough");
        }
    }
    if addresses.is_empty() { Err("is empty; give at least one host:port") } else { Ok(addresses) }
}

/// The inside of `["a:1", "b:2"]`. The quotes tell it from an IPv6 address.
fn without_list_brackets(text: &str) -> &str {
    let inside = text.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
    inside.filter(|inside| inside.contains(['"', '\''])).unwrap_or(text)
}

fn without_scheme(word: &str, tls: bool) -> Result<&str, Problem> {
    let rest = match word.split_once("://") {
        Some((scheme, rest)) => match scheme_has_tls(scheme) {
            Ok(true) if !tls => {
                return Err("has an entry that asks for TLS, which is off; set tls (tls: {} is enough)");
            }
            Ok(_) => rest.trim_end_matches('/'),
            Err(_) => return Err("has an entry with an unknown scheme; write each as host:port"),
        },
        None => word,
    };
    if rest.contains(['@', '/', '?', '=']) {
        return Err(
            "has an entry with a login, database or option; write host:port, and use passwordFrom and database",
        );
    }
    Ok(rest)
}
