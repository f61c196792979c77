//! The six Redis triggers: lists and streams, on one server, a cluster or behind Sentinels.

use anyhow::{Context, Result, ensure};
use queuewake_core::Address;
use serde_json::{Value, json};

use super::framework;
use super::queue::{ANY_WORK_WAKES, QueueTrigger};
use super::settings::SettingOrigin::{self, Auth, Env, Metadata};
use super::settings::TriggerSettings;
use crate::api::{Metric, join_ports};
use crate::scaling::rule::{NOT_PATTERNS, looks_like_pattern};

/// KEDA's default for `listLength`, `pendingEntriesCount` and `streamLength`.
const DEFAULT_TARGET: f64 = 5.0;

pub fn convert(kind: &str, list_names: &[&str], settings: &mut TriggerSettings) -> Result<QueueTrigger> {
    let is_stream = kind.ends_with("-streams");
    let field = if is_stream { "stream" } else { "listName" };
    let key = settings.metadata.required(field)?;
    ensure!(!looks_like_pattern(&key), "{}: {NOT_PATTERNS}", settings.metadata.path_of(field));
    let (source, target) = if is_stream { stream(&key, settings)? } else { list(&key, list_names, settings)? };
    Ok(QueueTrigger { broker: json!({"redis": broker(kind, settings)?}), source, metric: Metric::Depth, target })
}

/// The size of a key of any type, which is what KEDA reads.
fn size_of(key: &str) -> Value {
    json!({"redisList": {"keys": [key], "anyType": true}})
}

fn list(key: &str, list_names: &[&str], settings: &mut TriggerSettings) -> Result<(Value, f64)> {
    let TriggerSettings { metadata, notes, .. } = settings;
    metadata.leave_out("activationListLength", ANY_WORK_WAKES, notes);
    let (source, note) = match framework::recognise(key, list_names) {
        Some(queue) => {
            let note = format!("now the source {}, which counts the queue's waiting, running and due jobs", queue.kind);
            (queue.source(), note)
        }
        None => (size_of(key), framework::suggestion(key).into()),
    };
    metadata.note("listName", &note, notes);
    Ok((source, metadata.number("listLength")?.unwrap_or(DEFAULT_TARGET)))
}

fn stream(key: &str, TriggerSettings { metadata, notes, .. }: &mut TriggerSettings) -> Result<(Value, f64)> {
    metadata.leave_out("activationLagCount", ANY_WORK_WAKES, notes);
    let Some(group) = metadata.text("consumerGroup")? else {
        metadata.note("consumerGroup", "not set, so as in KEDA every entry counts until it is deleted", notes);
        return Ok((size_of(key), metadata.number("streamLength")?.unwrap_or(DEFAULT_TARGET)));
    };
    let (field, target) = match metadata.number("lagCount")?.filter(|lag| *lag > 0.0) {
        Some(lag) => ("lagCount", lag),
        None => ("pendingEntriesCount", metadata.number("pendingEntriesCount")?.unwrap_or(DEFAULT_TARGET)),
    };
    let note = "the target now applies to unread and pending entries together; until the group exists, they count as 1";
    metadata.note(field, note, notes);
    Ok((json!({"redisStream": {"key": key, "group": group}}), target))
}

fn broker(kind: &str, settings: &mut TriggerSettings) -> Result<Value> {
    let mut spec = json!({});
    let addresses = addresses(&mut spec, settings)?;
    let mut nodes = if addresses.is_empty() { json!({}) } else { json!({"addresses": addresses}) };
    if kind.contains("-cluster") {
        spec["cluster"] = nodes;
        settings.metadata.leave_out("databaseIndex", "a cluster has only database 0", settings.notes);
    } else if kind.contains("-sentinel") {
        let master = settings.text(&["sentinelMaster"], &[Metadata, Auth, Env])?;
        let master = master.with_context(|| format!("{}: required", settings.metadata.path_of("sentinelMaster")))?;
        nodes["master"] = json!(master);
        login(&mut nodes, ["sentinelUsername", "sentinelPassword"], &[Metadata, Auth, Env], settings)?;
        spec["sentinel"] = nodes;
    } else if let Some(first) = addresses.first() {
        // KEDA too uses only the first.
        spec["url"] = json!(format!("redis://{first}"));
    }
    login(&mut spec, ["username", "password"], &[Metadata, Env, Auth], settings)?;
    if let Some(database) = settings.metadata.count("databaseIndex")?.filter(|database| *database > 0) {
        spec["database"] = json!(database);
    }
    if settings.metadata.flag("enableTLS")? || settings.tls_enabled()? {
        spec["tls"] = settings.certificates()?;
    }
    Ok(spec)
}

fn login(
    spec: &mut Value,
    [user, password]: [&str; 2],
    order: &[SettingOrigin],
    settings: &mut TriggerSettings,
) -> Result<()> {
    settings.credential(spec, "passwordFrom", password, order)?;
    if spec.get("passwordFrom").is_some() {
        settings.credential(spec, "usernameFrom", user, order)?;
    } else if settings.get(&[user], order)?.is_some() {
        settings.metadata.note(user, "left out: with no password, KEDA did not log in either", settings.notes);
    }
    Ok(())
}

/// Each `host:port`, or none if they are in a Secret, to which `spec` then refers.
fn addresses(spec: &mut Value, settings: &mut TriggerSettings) -> Result<Vec<String>> {
    let path = settings.metadata.path.clone();
    let incomplete = || format!("{path}: give an address, or a port for each host");
    let (hosts, ports) = match settings.get(&["address", "addresses"], &[Metadata, Auth, Env])? {
        Some(addresses) => (addresses, None),
        None => (
            settings.get(&["host", "hosts"], &[Metadata, Env, Auth])?.with_context(incomplete)?,
            Some(settings.get(&["port", "ports"], &[Metadata, Env, Auth])?.with_context(incomplete)?),
        ),
    };
    // A port that is not known yet must not keep the hosts from being checked: they may be printed.
    let any_ports = hosts.text.as_ref().map(|hosts| vec!["1"; hosts.split(',').count()].join(","));
    let known_ports = ports.as_ref().and_then(|ports| ports.text.clone().or(any_ports));
    let known = hosts.text.as_ref().map(|hosts| join_ports(hosts, known_ports.as_deref()).with_context(incomplete));
    let known = known.transpose()?.unwrap_or_default();
    let is_plain = |address: &String| Address::parse(address, 0).is_ok_and(|address| address.port > 0);
    let is_number = |port: &str| port.trim().parse::<u16>().is_ok();
    ensure!(
        known.iter().all(is_plain) && known_ports.iter().flat_map(|ports| ports.split(',')).all(is_number),
        "{path}: write each address as host:port, with no scheme or login"
    );
    settings.note_short_hosts(known.iter().map(String::as_str));
    if hosts.secret.is_none() && ports.as_ref().is_none_or(|ports| ports.secret.is_none()) {
        return Ok(known);
    }
    spec["addressFrom"] = settings.reference("host", hosts);
    if let Some(ports) = ports {
        spec["portFrom"] = settings.reference("port", ports);
    }
    Ok(Vec::new())
}
