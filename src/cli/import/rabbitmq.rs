//! The `rabbitmq` trigger.

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use url::Url;

use super::environment::Setting;
use super::fields::{Mapping, Notes, safe_name};
use super::queue::{ANY_WORK_WAKES, QueueTrigger};
use super::settings::SettingOrigin::{Auth, Env, Metadata};
use super::settings::TriggerSettings;
use crate::api::Metric;

/// KEDA's default for `queueLength`.
const DEFAULT_TARGET: f64 = 20.0;

pub fn convert(settings: &mut TriggerSettings) -> Result<QueueTrigger> {
    let TriggerSettings { metadata, notes, .. } = settings;
    let (metric, target) = metric_and_target(metadata, notes)?;
    metadata.leave_out("activationValue", ANY_WORK_WAKES, notes);
    metadata.leave_out("pageSize", "every matching queue is read", notes);
    metadata.leave_out("timeout", "reads have a fixed time limit", notes);
    let name = metadata.required("queueName")?;
    let is_pattern = metadata.flag("useRegex")?;
    if metadata.text("operation")?.is_some_and(|operation| operation != "sum") && is_pattern {
        metadata.note("operation", "left out: queues are always summed, which may ask for more replicas", notes);
    }
    let excludes_unacknowledged = metadata.flag("excludeUnacknowledged")?;
    if excludes_unacknowledged {
        let note = "left out: unacknowledged messages count, so that their workers stay";
        metadata.note("excludeUnacknowledged", note, notes);
    }
    let source = if is_pattern { json!({"pattern": pattern(&name, metadata)?}) } else { json!({"queues": [name]}) };
    let needs_http = [("useRegex", is_pattern), ("mode", metric != Metric::Depth)].into_iter().find(|(_, set)| *set);
    let broker = broker(settings, needs_http.is_some() || excludes_unacknowledged)?;
    let TriggerSettings { metadata, notes, .. } = settings;
    if broker.get("url").or(broker.get("urlFrom")).is_some() {
        if let Some((field, _)) = needs_http {
            bail!("{}: it needs an http host, as in KEDA: give one", metadata.path_of(field));
        }
        let note = if broker.get("kedaUrl").is_some() {
            "its Secret is not in the input, so it may be AMQP or HTTP; doctor takes it for AMQP: set protocol"
        } else {
            "AMQP does not show unacknowledged messages: add managementUrl to count them"
        };
        metadata.note("host", note, notes);
    }
    Ok(QueueTrigger { broker: json!({"rabbitmq": broker}), source: json!({"rabbitmq": source}), metric, target })
}

fn metric_and_target(metadata: &mut Mapping, notes: &mut Notes) -> Result<(Metric, f64)> {
    let value = metadata.number("value")?.filter(|value| *value > 0.0);
    let (metric, counted) = match metadata.text("mode")?.as_deref() {
        None | Some("QueueLength") => {
            let length = metadata.number("queueLength")?.filter(|length| *length > 0.0);
            return Ok((Metric::Depth, value.or(length).unwrap_or(DEFAULT_TARGET)));
        }
        Some("MessageRate") => (Metric::ArrivalRate, "published"),
        Some("DeliverGetRate") => (Metric::ProcessingRate, "finished, where KEDA counted deliveries,"),
        Some(other) => bail!(
            "{}: {} has no equivalent: use QueueLength, MessageRate or DeliverGetRate",
            metadata.path_of("mode"),
            safe_name(other)
        ),
    };
    let note = format!("now {}: messages {counted} a second over the last minute", metric.name());
    metadata.note("mode", &note, notes);
    Ok((metric, value.with_context(|| format!("{}: write a rate above 0", metadata.path_of("value")))?))
}

/// KEDA leaves the matching to RabbitMQ, which uses PCRE and ignores case.
fn pattern(text: &str, metadata: &Mapping) -> Result<String> {
    let mut in_class = false;
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        let differs = match c {
            '\\' => matches!(chars.next(), Some('<' | '>')),
            '[' if in_class && chars.peek() == Some(&':') => chars.find(|c| *c == ']').is_none(),
            '[' => std::mem::replace(&mut in_class, true),
            ']' => {
                in_class = false;
                false
            }
            '&' | '-' | '~' => in_class && chars.peek() == Some(&c),
            _ => false,
        };
        ensure!(
            !differs,
            r"{}: this would match other queues here: write < and > bare, and within [ ] escape [, &&, -- and ~~",
            metadata.path_of("queueName")
        );
    }
    Ok(format!("(?i){text}"))
}

/// `implies_http` says that the trigger has a setting that KEDA takes only with an HTTP host.
fn broker(settings: &mut TriggerSettings, implies_http: bool) -> Result<Value> {
    let field = settings.metadata.path_of("host");
    let host = settings.get(&["host"], &[Metadata, Auth, Env])?.with_context(|| format!("{field}: required"))?;
    // A protocol in a Secret that is not in the input is no loss: the URL's scheme says the same.
    let protocol = settings.get(&["protocol"], &[Metadata, Auth])?.and_then(|setting| setting.text);
    let protocol = protocol.as_deref().map(str::trim).filter(|protocol| *protocol != "auto");
    let mut spec = json!({});
    settings.credential(&mut spec, "usernameFrom", "username", &[Auth, Env])?;
    settings.credential(&mut spec, "passwordFrom", "password", &[Auth, Env])?;
    if let Some(vhost) = settings.text(&["vhostName"], &[Metadata, Auth])? {
        spec["vhost"] = json!(vhost);
    }
    let url = host.text.as_deref().map(parse).transpose().context(field.clone())?;
    settings.note_short_hosts(url.as_ref().and_then(Url::host_str));
    let in_url = url.as_ref().map(|url| url.scheme().trim_end_matches('s'));
    ensure!(
        protocol.is_none_or(|protocol| matches!(protocol, "amqp" | "http") && in_url.is_none_or(|it| it == protocol)),
        "{}: write auto, or amqp or http as the host's URL has it",
        settings.metadata.path_of("protocol")
    );
    let protocol = in_url.or(protocol).or(implies_http.then_some("http"));
    let name = if protocol == Some("http") { "managementUrl" } else { "url" };
    let may_be_http = protocol != Some("amqp");
    let plain_text = url.as_ref().is_some_and(|url| !url.scheme().ends_with('s'));
    match url {
        Some(url) if host.secret.is_none() => spec[name] = json!(strip_url(url, &mut spec, settings).context(field)?),
        _ => {
            spec[format!("{name}From")] = settings.reference("host", host);
            if may_be_http {
                spec["kedaUrl"] = json!(true);
            }
        }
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
        spec["passwordFrom"] = settings.reference("password", Setting::inline(&decoded(password)));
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
