//! Which server the Sentinels take for the primary.

use std::sync::Arc;

use queuewake_core::{Address, ErrorKind, ReadError};
use redis::{Pipeline, Value};

use super::address::announced;
use super::discovery_node::{Answers, DiscoveryNode, query_all};
use crate::settings::Access;
use crate::{errors, reply};

/// Only the configured ones. Those that they know of are never dialled.
pub struct Sentinels {
    master: String,
    discovery_nodes: Vec<Arc<DiscoveryNode>>,
}

/// What one Sentinel says.
#[derive(Clone, Debug)]
struct SentinelReport {
    primary: Address,
    /// Rises with each failover.
    epoch: u64,
    /// It is in touch with enough Sentinels that it learns of every failover.
    has_quorum: bool,
    /// The Sentinels agree that the primary is down, or this one is promoting a replica.
    is_replacing: bool,
}

impl Sentinels {
    pub fn new(master: String, addresses: Vec<Address>, access: &Access) -> Self {
        Self { master, discovery_nodes: addresses.iter().map(|address| DiscoveryNode::new(address, access)).collect() }
    }

    pub async fn primary(&self) -> Result<Address, ReadError> {
        let mut commands = Pipeline::new();
        for command in ["MASTER", "GET-MASTER-ADDR-BY-NAME", "CKQUORUM"] {
            commands.cmd("SENTINEL").arg(command).arg(&self.master);
        }
        let parse = |replies: &[Value], _: &Address| SentinelReport::parse(replies, &self.master);
        let enough = |reports: &[SentinelReport]| reports.iter().any(|report| report.has_quorum);
        match query_all(&self.discovery_nodes, commands, parse, enough).await {
            Answers { answers, failure: Some(failure) } if answers.is_empty() => Err(of_sentinel(failure)),
            Answers { answers, .. } => decide(&answers),
        }
    }
}

impl SentinelReport {
    fn parse(replies: &[Value], master: &str) -> Result<Self, ReadError> {
        for reply in replies {
            if let Value::ServerError(error) = reply
                && error.code() != "NOQUORUM"
            {
                return Err(refusal(error, master));
            }
        }
        Self::decode(replies).ok_or_else(|| errors::bad_reply("SENTINEL"))
    }

    fn decode(replies: &[Value]) -> Option<Self> {
        let [state, named, quorum] = replies else { return None };
        let address = |host, port| announced(reply::text(host)?, reply::text(port)?.parse().ok()?);
        let [host, port] = reply::items(named)? else { return None };
        let primary = address(host, port)?;
        // After a promotion the state shows the old primary until all replicas have followed, which can take minutes.
        let is_promoted = primary != address(reply::field(state, "ip")?, reply::field(state, "port")?)?;
        let mut flags = reply::text(reply::field(state, "flags")?)?.split(',');
        Some(Self {
            primary,
            epoch: reply::text(reply::field(state, "config-epoch")?)?.parse().ok()?,
            has_quorum: !matches!(quorum, Value::ServerError(_)),
            is_replacing: !is_promoted && flags.any(|flag| matches!(flag, "o_down" | "failover_in_progress")),
        })
    }
}

/// The latest epoch wins, as it does among the Sentinels.
fn decide(reports: &[SentinelReport]) -> Result<Address, ReadError> {
    let has_quorum = reports.iter().any(|report| report.has_quorum);
    let (true, Some(latest)) = (has_quorum, reports.iter().max_by_key(|report| report.epoch)) else {
        return Err(errors::unavailable(
            "Sentinel has no quorum, so its primary may have been replaced; see SENTINEL CKQUORUM, and bring back the others",
        ));
    };
    let current = || reports.iter().filter(|report| report.epoch == latest.epoch);
    if current().any(|report| report.is_replacing) {
        return Err(errors::unavailable("has a primary that is down or being replaced; wait for Sentinel's failover"));
    }
    if current().any(|report| report.primary != latest.primary) {
        return Err(errors::unavailable(
            "Sentinels name different primaries; check that all of sentinel.addresses watch the same servers",
        ));
    }
    Ok(latest.primary.clone())
}

fn refusal(error: &redis::ServerError, master: &str) -> ReadError {
    if error.code() == "NOPERM" {
        let message =
            "its user lacks a permission; grant +sentinel|master +sentinel|get-master-addr-by-name +sentinel|ckquorum";
        ReadError::new(ErrorKind::Permission, message)
    } else if error.details().is_some_and(|details| details.starts_with("No such master")) {
        let message =
            format!("it watches no primary named {master:?}; set sentinel.master to a name from SENTINEL MASTERS");
        ReadError::new(ErrorKind::Settings, message)
    } else {
        let message = "the server refuses SENTINEL; give the Sentinels' ports, commonly 26379, in sentinel.addresses";
        ReadError::new(ErrorKind::Settings, message)
    }
}

/// Says that the fault is on the way to a Sentinel, whose login and TLS are not the primary's.
fn of_sentinel(error: ReadError) -> ReadError {
    let cause = match error.kind {
        ErrorKind::Login => "it refused the login, or needs one; check the user and password under sentinel",
        _ => &error.message,
    };
    ReadError::new(error.kind, format!("no Sentinel named the primary: {cause}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fuzz_sentinel() {
        let examples = &[
            r#"[{"ip":"a","port":"1","flags":"master","config-epoch":"3"},["a","1"],"OK"]"#,
            r#"[{"ip":"::1","port":"1","flags":"master,o_down","config-epoch":"0"},["::1","1"],"OK"]"#,
        ];
        queuewake_fuzz::Inputs { examples, words: r#"" , - 0 9 65536 null ,o_down : ."# }.check_text(|text| {
            let Ok(json) = serde_json::from_str::<Vec<serde_json::Value>>(text) else { return false };
            let replies: Vec<_> = json.iter().map(super::super::fuzz::reply).collect();
            let Ok(report) = SentinelReport::parse(&replies, "main") else { return false };
            let Ok(primary) = decide(&[report]) else { return true };
            let (state, named) = (&json[0], &json[1]);
            assert_eq!(Some(primary.port), named[1].as_str().and_then(|port| port.parse().ok()));
            let is_down = state["flags"].as_str().is_some_and(|flags| flags.split(',').any(|flag| flag == "o_down"));
            assert!(!(is_down && (&state["ip"], &state["port"]) == (&named[0], &named[1])), "a primary that is down");
            true
        });
    }

    #[test]
    fn the_latest_epoch_wins_unless_the_sentinels_are_unsure() {
        let says = |host, epoch| SentinelReport {
            primary: announced(host, 1).unwrap(),
            epoch,
            has_quorum: true,
            is_replacing: false,
        };
        let alone = |report| SentinelReport { has_quorum: false, ..report };
        let replacing = |report| SentinelReport { is_replacing: true, ..report };
        for (reports, expected) in [
            (vec![says("old", 1), says("new", 2), says("old", 1)], Some("new:1")),
            (vec![replacing(says("old", 1)), alone(says("new", 2))], Some("new:1")),
            (vec![says("old", 1), replacing(says("old", 1))], None),
            (vec![alone(says("old", 1))], None),
            (vec![says("one", 0), says("other", 0)], None),
        ] {
            assert_eq!(decide(&reports).ok().map(|primary| primary.to_string()).as_deref(), expected, "{reports:?}");
        }
    }
}
