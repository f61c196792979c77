//! Turns the source's flags into a QueueSignal's `source`.

use anyhow::{Context, bail, ensure};
use clap::builder::PossibleValuesParser;
use serde_json::{Map, Value, json};

use super::broker::BrokerKind;
use crate::api::{QueueSignal, SourceSpec};

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Queues")]
pub struct Args {
    /// What the worker reads with [default: rabbitmq, on RabbitMQ]
    #[arg(long, value_parser = PossibleValuesParser::new(names()), ignore_case = true)]
    source: Option<String>,
    /// A queue, or the key of a list, stream or sorted set. May be repeated, or separated by commas
    #[arg(long = "queue", visible_alias = "queues", value_name = "NAME", value_delimiter = ',')]
    queues: Vec<String>,
    /// On RabbitMQ, a regular expression in place of --queue
    #[arg(long, value_name = "REGEX", conflicts_with = "queues")]
    pattern: Option<String>,
    /// The consumer group of a redisStream
    #[arg(long, value_name = "NAME")]
    group: Option<String>,
    /// The framework's key prefix, if the application sets one
    #[arg(long)]
    prefix: Option<String>,
    /// Any other field of the source, as in acksLate=true. The value is JSON, or else text. May be repeated
    #[arg(long = "set", value_name = "FIELD=VALUE")]
    settings: Vec<String>,
}

/// The fields of `spec.source`, from the resource itself so that a new framework needs nothing here.
fn names() -> Vec<&'static str> {
    static NAMES: std::sync::LazyLock<Vec<String>> = std::sync::LazyLock::new(|| {
        let schema = schemars::generate::SchemaSettings::openapi3().with(|settings| settings.inline_subschemas = true);
        let schema = schema.into_generator().into_root_schema_for::<QueueSignal>().to_value();
        let sources = schema["properties"]["spec"]["properties"]["source"]["properties"].as_object();
        sources.into_iter().flat_map(Map::keys).cloned().collect()
    });
    NAMES.iter().map(String::as_str).collect()
}

pub struct SourceConfig {
    pub kind: &'static str,
    pub fields: Map<String, Value>,
    is_celery_on_rabbitmq: bool,
}

impl Args {
    pub fn build(&self, broker: BrokerKind) -> anyhow::Result<SourceConfig> {
        let typed = self.source.as_deref().unwrap_or_default();
        let given = names().into_iter().find(|name| name.eq_ignore_ascii_case(typed));
        let kind = match broker {
            BrokerKind::Redis => match given {
                None => bail!("give --source, such as celery or redisList: --discover shows what is on the broker"),
                Some("rabbitmq") => bail!("--source rabbitmq needs an amqp:// or amqps:// --broker"),
                Some(kind) => kind,
            },
            BrokerKind::RabbitMq => match given {
                // Celery's queues on RabbitMQ are ordinary ones.
                None | Some("rabbitmq" | "celery") => "rabbitmq",
                Some(kind) => bail!("--source {kind} reads Redis, and --broker is a RabbitMQ: use --source rabbitmq"),
            },
        };
        // In `--queue "a, b"` the second would be " b", which reads as empty for ever.
        ensure!(
            self.queues.iter().all(|queue| queue.trim() == queue),
            "--queue: a name starts or ends with a space: separate names by commas alone, as in a,b"
        );

        let mut source = match &self.pattern {
            Some(_) if broker != BrokerKind::RabbitMq => {
                bail!("--pattern is for RabbitMQ: name each queue with --queue")
            }
            Some(pattern) => SourceConfig::new(kind, "pattern", json!(pattern)),
            None => SourceConfig::of_queues(kind, &self.queues)?,
        };
        source.is_celery_on_rabbitmq = broker == BrokerKind::RabbitMq && given == Some("celery");
        ensure!(self.group.is_some() == (kind == "redisStream"), "--source redisStream and --group go together");
        source.fields.extend(self.group.iter().map(|group| ("group".into(), json!(group))));
        source.fields.extend(self.prefix.iter().map(|prefix| ("prefix".into(), json!(prefix))));
        for setting in &self.settings {
            let (field, value) = setting.split_once('=').context("--set: write FIELD=VALUE, as in acksLate=true")?;
            let earlier =
                source.fields.insert(field.into(), serde_json::from_str(value).unwrap_or_else(|_| json!(value)));
            ensure!(earlier.is_none(), "--set names a field that another flag has set: remove one of them");
        }
        Ok(source)
    }
}

impl SourceConfig {
    pub fn of_queues(kind: &'static str, queues: &[String]) -> anyhow::Result<Self> {
        let (field, value) = match (kind, queues) {
            (_, []) => bail!("give at least one --queue: --discover lists those on the broker"),
            ("redisStream" | "redisSortedSet", [key]) => ("key", json!(key)),
            ("redisStream" | "redisSortedSet", _) => bail!("--source {kind} reads one key: give one --queue"),
            ("redisList", _) => ("keys", json!(queues)),
            _ => ("queues", json!(queues)),
        };
        Ok(Self::new(kind, field, value))
    }

    fn new(kind: &'static str, field: &str, value: Value) -> Self {
        Self { kind, fields: Map::from_iter([(field.into(), value)]), is_celery_on_rabbitmq: false }
    }

    /// Why running jobs cannot be seen, where the flags show that.
    pub fn why_unseen(&self) -> Option<&'static str> {
        if self.is_celery_on_rabbitmq && self.fields.get("acksLate") != Some(&json!(true)) {
            return Some("on RabbitMQ a running Celery task shows only with task_acks_late and --set acksLate=true");
        }
        serde_json::from_value::<SourceSpec>(json!({self.kind: self.fields})).ok()?.why_unseen()
    }

    /// Warns of a default that is wrong for some workers, which would then not be woken.
    pub fn warning(&self) -> Option<&'static str> {
        let lacks = |field| !self.fields.contains_key(field);
        Some(match self.kind {
            "redisSortedSet" if lacks("score") => {
                "warning: scores are read as due times in seconds; otherwise add --set score=UnixMillis or score=None"
            }
            "laravel" if lacks("prefix") => {
                "warning: most Laravel applications set REDIS_PREFIX; give it with --prefix, or the queue is never found"
            }
            _ => return None,
        })
    }
}
