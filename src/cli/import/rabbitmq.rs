//! The `rabbitmq` trigger.

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

use super::environment::Setting;
use super::fields::safe_name;
use super::queue::{ANY_WORK_WAKES, QueueTrigger};
use super::settings::SettingOrigin::{Auth, Env, Metadata};
use super::settings::TriggerSettings;

/// KEDA's default for `queueLength`.
const DEFAULT_TARGET: f64 = 20.0;

pub fn convert(settings: &mut TriggerSettings) -> Result<QueueTrigger> {
    let TriggerSettings { metadata, notes, .. } = settings;
    if let Some(mode) = metadata.text("mode")?.filter(|mode| mode != "QueueLength") {
        bail!(
            "{}: {} has no equivalent, as no rate is served: use QueueLength",
            metadata.path_of("mode"),
            safe_name(&mode)
        );
    }
    let target = match metadata.number("value")? {
        Some(value) => value,
        None => metadata.number("queueLength")?.unwrap_or(DEFAULT_TARGET),
    };
    metadata.leave_out("activationValue", ANY_WORK_WAKES, notes);
    metadata.leave_out("excludeUnacknowledged", "with the management API, unacknowledged messages count", notes);
    metadata.leave_out("pageSize", "every matching queue is read", notes);
    metadata.leave_out("timeout", "reads have a fixed time limit", notes);
    if metadata.text("operation")?.is_some_and(|operation| operation != "sum") {
        metadata.note("operation", "left out: queues are always summed, which may ask for more replicas", notes);
    }
    let name = metadata.required("queueName")?;
    let is_pattern = metadata.flag("useRegex")?;
    let broker = broker(settings)?;
    let TriggerSettings { metadata, notes, .. } = settings;
    let over_amqp = broker.get("url").or(broker.get("urlFrom")).is_some();
    if is_pattern {
        ensure!(
            !over_amqp,
            "{}: it needs an http host: give one, or add its Secret to the input",
            metadata.path_of("useRegex")
        );
        metadata.note(
            "useRegex",
            "while no queue matches, replicas are held: whenMissing: Empty reads 0 instead",
            notes,
        );
    } else if over_amqp {
        metadata.note("host", "AMQP does not show unacknowledged messages: add managementUrl to count them", notes);
    }
    let source = if is_pattern { json!({"pattern": name}) } else { json!({"queues": [name]}) };
    Ok(QueueTrigger { broker: json!({"rabbitmq": broker}), source: json!({"rabbitmq": source}), target })
}

fn broker(settings: &mut TriggerSettings) -> Result<Value> {
    let field = settings.metadata.path_of("host");
    let host = settings.get(&["host"], &[Metadata, Auth, Env])?.with_context(|| format!("{field}: required"))?;
    let protocol = settings.text(&["protocol"], &[Metadata, Auth])?.filter(|protocol| protocol != "auto");
    let mut spec = json!({});
    settings.credential(&mut spec, "usernameFrom", "username", &[Auth, Env])?;
    settings.credential(&mut spec, "passwordFrom", "password", &[Auth, Env])?;
    if let Some(vhost) = settings.text(&["vhostName"], &[Metadata, Auth])? {
        spec["vhost"] = json!(vhost);
    }
    let url = host.text.as_deref().map(parse).transpose().context(field.clone())?;
    settings.note_short_hosts(url.as_ref().and_then(Url::host_str));
    let over_http = url.as_ref().is_some_and(|url| url.scheme().starts_with("http"));
    let url_protocol = if over_http { "http" } else { "amqp" };
    match (protocol.as_deref(), &url) {
        // The wrong vhost could hold an empty queue of the same name.
        (Some("http"), None) => bail!("{field}: an http URL may end in a vhost: add its Secret to the input"),
        (None, None) => settings.notes.push(format!("{field}: assumed to be AMQP, as its Secret is not in the input")),
        (Some(protocol), _) if protocol != url_protocol => {
            bail!("{}: write auto, or amqp or http as the host's URL has it", settings.metadata.path_of("protocol"));
        }
        _ => {}
    }
    let plain_text = url.as_ref().is_some_and(|url| !url.scheme().ends_with('s'));
    let name = if over_http { "managementUrl" } else { "url" };
    let may_hold_vhost = |url: &Url| over_http && url.path() != "/";
    match url {
        Some(url) if host.secret.is_none() || may_hold_vhost(&url) => {
            if host.secret.is_some() {
                settings.notes.push(format!("{field}: read once from its Secret, to split the vhost from the URL"));
            }
            spec[name] = json!(strip_url(url, &mut spec, settings).context(field)?);
        }
        _ => spec[format!("{name}From")] = settings.reference("host", host),
    }
    if !plain_text && settings.tls_enabled()? {
        spec["tls"] = settings.certificates()?;
    }
    Ok(spec)
}

fn parse(text: &str) -> Result<Url> {
    let url = Url::parse(text.trim()).ok().filter(|url| ["amqp", "amqps", "http", "https"].contains(&url.scheme()));
    // An '@' after the host means that a raw '/', '?' or '#' has cut a password in two.
    let whole = |url: &Url| url.has_host() && !url[url::Position::BeforePath..].contains('@');
    url.filter(whole).context("write an amqp, amqps, http or https URL, with its password percent-encoded")
}

/// Moves the login, and an HTTP URL's vhost, into fields of their own. What is left may be printed.
fn strip_url(mut url: Url, spec: &mut Value, settings: &mut TriggerSettings) -> Result<String> {
    let decoded = |text: &str| percent_decode_str(text).decode_utf8_lossy().into_owned();
    if let Some(password) = url.password()
        && spec.get("passwordFrom").is_none()
    {
        spec["passwordFrom"] = settings.reference("password", Setting::inline(password));
    }
    if !url.username().is_empty() && spec.get("usernameFrom").is_none() {
        ensure!(spec.get("passwordFrom").is_some(), "the URL has a user but no password: give one");
        spec["usernameFrom"] = settings.reference("username", Setting::inline(&decoded(url.username())));
    }
    ensure!(url.set_password(None).and(url.set_username("")).is_ok(), "the URL needs a host");
    if url.query().or(url.fragment()).is_some() {
        settings.metadata.note("host", "left out: the URL's options, after '?' or '#'", settings.notes);
        url.set_query(None);
        url.set_fragment(None);
    }
    if url.scheme().starts_with("http") {
        let path = url.path().to_owned();
        let (prefix, vhost) = path.rsplit_once('/').unwrap_or_default();
        if !vhost.is_empty() && spec.get("vhost").is_none() {
            spec["vhost"] = json!(decoded(vhost));
        }
        url.set_path(prefix);
    }
    Ok(url.into())
}
