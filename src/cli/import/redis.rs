//! The six Redis triggers: lists and streams, on one server, a cluster or behind Sentinels.

use anyhow::{Context, Result, bail, ensure};
use serde_json::{Value, json};

use super::queue::{ANY_WORK_WAKES, QueueTrigger};
use super::settings::SettingOrigin::{Auth, Env, Metadata};
use super::settings::TriggerSettings;

/// KEDA's default for `listLength` and `pendingEntriesCount`.
const DEFAULT_TARGET: f64 = 5.0;

pub fn convert(kind: &str, settings: &mut TriggerSettings) -> Result<QueueTrigger> {
    let (source, target) = if kind.ends_with("-streams") { stream(settings)? } else { list(settings)? };
    Ok(QueueTrigger { broker: json!({"redis": broker(kind, settings)?}), source, target })
}

fn list(TriggerSettings { metadata, notes, .. }: &mut TriggerSettings) -> Result<(Value, f64)> {
    let key = metadata.required("listName")?;
    metadata.leave_out("activationListLength", ANY_WORK_WAKES, notes);
    let note =
        "read as a list: for a sorted set or a job framework's queue, change the source; sets and hashes have none";
    metadata.note("listName", note, notes);
    Ok((json!({"redisList": {"keys": [key]}}), metadata.number("listLength")?.unwrap_or(DEFAULT_TARGET)))
}

fn stream(TriggerSettings { metadata, notes, .. }: &mut TriggerSettings) -> Result<(Value, f64)> {
    let key = metadata.required("stream")?;
    let Some(group) = metadata.text("consumerGroup")? else {
        bail!("{}: a stream's length has no equivalent: name the workers' group", metadata.path_of("consumerGroup"));
    };
    metadata.leave_out("activationLagCount", ANY_WORK_WAKES, notes);
    let (field, target) = match metadata.number("lagCount")?.filter(|lag| *lag > 0.0) {
        Some(lag) => ("lagCount", lag),
        None => ("pendingEntriesCount", metadata.number("pendingEntriesCount")?.unwrap_or(DEFAULT_TARGET)),
    };
    metadata.note(field, "the target now applies to unread and pending entries together", notes);
    Ok((json!({"redisStream": {"key": key, "group": group}}), target))
}

fn broker(kind: &str, settings: &mut TriggerSettings) -> Result<Value> {
    let addresses = addresses(settings)?;
    settings.note_short_hosts(addresses.iter().map(String::as_str));
    let mut spec = json!({});
    if kind.contains("-cluster") {
        spec["cluster"] = json!({"addresses": addresses});
        settings.metadata.leave_out("databaseIndex", "a cluster has only database 0", settings.notes);
    } else if kind.contains("-sentinel") {
        let master = settings.text(&["sentinelMaster"], &[Metadata, Auth, Env])?;
        let master = master.with_context(|| format!("{}: required", settings.metadata.path_of("sentinelMaster")))?;
        let mut sentinel = json!({"master": master, "addresses": addresses});
        settings.credential(&mut sentinel, "usernameFrom", "sentinelUsername", &[Metadata, Auth, Env])?;
        settings.credential(&mut sentinel, "passwordFrom", "sentinelPassword", &[Metadata, Auth, Env])?;
        spec["sentinel"] = sentinel;
    } else {
        spec["url"] = json!(format!("redis://{}", addresses[0]));
        if addresses.len() > 1 {
            settings.metadata.note("addresses", "only the first is used by this type of trigger", settings.notes);
        }
    }
    settings.credential(&mut spec, "usernameFrom", "username", &[Metadata, Env, Auth])?;
    settings.credential(&mut spec, "passwordFrom", "password", &[Metadata, Env, Auth])?;
    if let Some(database) = settings.metadata.count("databaseIndex")? {
        spec["database"] = json!(database);
    }
    if settings.metadata.flag("enableTLS")? || settings.tls_enabled()? {
        spec["tls"] = settings.certificates()?;
    }
    Ok(spec)
}

/// At least one `host:port`.
fn addresses(settings: &mut TriggerSettings) -> Result<Vec<String>> {
    let path = settings.metadata.path.clone();
    let split = |text: Option<String>| -> Vec<String> {
        text.iter().flat_map(|text| text.split(',')).map(|part| part.trim().to_owned()).collect()
    };
    let mut addresses = split(settings.text(&["address", "addresses"], &[Metadata, Auth, Env])?);
    if addresses.is_empty() {
        let hosts = split(settings.text(&["host", "hosts"], &[Metadata, Env, Auth])?);
        let ports = split(settings.text(&["port", "ports"], &[Metadata, Env, Auth])?);
        ensure!(!hosts.is_empty() && hosts.len() == ports.len(), "{path}: give an address, or a port for each host");
        let join = |(host, port): (&String, &String)| {
            if host.contains(':') && !host.starts_with('[') {
                format!("[{host}]:{port}")
            } else {
                format!("{host}:{port}")
            }
        };
        addresses = hosts.iter().zip(&ports).map(join).collect();
    }
    // An address is printed, so refuse any with a part that could hold a password.
    let plain = |address: &String| {
        let Some((host, port)) = address.rsplit_once(':') else { return false };
        port.parse::<u16>().is_ok() && !host.contains(['@', '/', '?', '#', '%']) && url::Host::parse(host).is_ok()
    };
    ensure!(addresses.iter().all(plain), "{path}: write each address as host:port, with no scheme or login");
    Ok(addresses)
}
