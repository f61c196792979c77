//! What a cluster's node says of a key that it does not hold.

use queuewake_core::{Address, ErrorKind, ReadError};
use redis::Value;

use super::address::{endpoint, no_endpoint};
use crate::errors;

/// Enough for a slot that has moved and is moving again. More means that the nodes disagree.
pub const MAX_REDIRECTS: usize = 3;

#[derive(Debug, PartialEq)]
pub struct Redirect {
    pub to: Address,
    pub asking: bool,
}

impl Redirect {
    /// `None` if the reply is the command's own. An error if the cluster cannot answer for now.
    pub fn in_reply(reply: &Value, from: &Address) -> Result<Option<Self>, ReadError> {
        let Value::ServerError(error) = reply else { return Ok(None) };
        match error.code() {
            code @ ("MOVED" | "ASK") => {
                let to = error.details().and_then(|details| target(details, from)).ok_or_else(no_endpoint)?;
                Ok(Some(Self { to, asking: code == "ASK" }))
            }
            "TRYAGAIN" => Err(unsettled()),
            "CLUSTERDOWN" => {
                Err(errors::unavailable("Cluster is down; see CLUSTER INFO, and bring back its failed nodes"))
            }
            _ => Ok(None),
        }
    }

    /// Checks the reply to `ASKING`.
    pub fn check_asking(reply: &Value) -> Result<(), ReadError> {
        const REFUSED: &str = "Redis refuses ASKING, so a key cannot be read while its slot moves; grant +asking";
        let Value::ServerError(error) = reply else { return Ok(()) };
        Err(errors::server_state(error.code(), error.details())
            .unwrap_or_else(|| ReadError::new(ErrorKind::Permission, REFUSED)))
    }
}

/// From `3999 host:port`. No host means the one that said it.
fn target(details: &str, from: &Address) -> Option<Address> {
    let (host, port) = details.split_once(' ')?.1.rsplit_once(':')?;
    endpoint(host, port.parse().ok()?, from)
}

pub fn unsettled() -> ReadError {
    errors::unavailable(
        "Cluster is moving a key's slot and its nodes disagree; if it lasts, run redis-cli --cluster check",
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topology::address::announced;

    #[test]
    fn a_redirect_names_a_node_or_fails_the_read() {
        let from = announced("here", 1).unwrap();
        let read = |line: &str| {
            let reply = redis::parse_redis_value(format!("{line}\r\n").as_bytes()).unwrap();
            let redirect = Redirect::in_reply(&reply, &from).map_err(|error| error.kind)?;
            Ok(redirect.map(|Redirect { to, asking }| format!("{to} {asking}")))
        };
        for (line, expected) in [
            ("-MOVED 1 10.0.0.1:7000", "10.0.0.1:7000 false"),
            ("-ASK 1 redis-0.redis:7000", "redis-0.redis:7000 true"),
            ("-MOVED 1 ::1:7000", "[::1]:7000 false"),
            ("-MOVED 1 :7000", "here:7000 false"),
        ] {
            assert_eq!(read(line), Ok(Some(expected.to_owned())));
        }
        for line in ["-MOVED", "-MOVED 1", "-MOVED 1 ?:7000", "-ASK 1 host:0", "-ASK 1 host:70000"] {
            assert_eq!(read(line), Err(ErrorKind::BadReply), "{line}");
        }
        assert_eq!([read("-TRYAGAIN later"), read("-CLUSTERDOWN down")], [const { Err(ErrorKind::Unavailable) }; 2]);
        assert_eq!([read(":0"), read("-WRONGTYPE no")], [Ok(None), Ok(None)]);
    }
}
