//! Tells from the names and types of keys which queues they make up. It does no I/O.

use std::collections::{BTreeMap, BTreeSet};

const BINDING: &str = "_kombu.binding.";
const KOMBU_SEPARATOR: &str = "\x06\x16";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyType {
    List,
    Stream,
    SortedSet,
    Set,
    Other,
}

impl KeyType {
    pub fn name(self) -> Option<&'static str> {
        match self {
            Self::List => Some("list"),
            Self::Stream => Some("stream"),
            Self::SortedSet => Some("zset"),
            Self::Set => Some("set"),
            Self::Other => None,
        }
    }
}

pub struct ScannedKey {
    pub kind: KeyType,
    /// A stream's groups, or a registry's members.
    pub members: Vec<String>,
}

type ScannedKeys = BTreeMap<String, ScannedKey>;

/// Something that looks like a queue.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Discovered {
    /// The field of a signal's `source` that reads it.
    pub source: &'static str,
    /// The queue, or the key.
    pub name: String,
    /// The framework's key prefix, unless it is the default.
    pub prefix: Option<String>,
    /// One of a stream's consumer groups.
    pub group: Option<String>,
}

/// The frameworks' queues, and the keys that belong to them and so are not plain queues.
#[derive(Default)]
struct Recognised {
    queues: BTreeSet<Discovered>,
    keys: BTreeSet<String>,
    key_prefixes: BTreeSet<String>,
}

/// Whether a set of this name may list queues: those of Sidekiq, RQ and Celery do.
pub fn is_registry(key: &str) -> bool {
    key == "queues" || key.ends_with(":queues") || key.contains(BINDING)
}

pub fn queues(keys: ScannedKeys) -> Vec<Discovered> {
    let mut recognised = Recognised::default();
    for (name, key) in &keys {
        recognised.bull(name, &keys);
        recognised.celery(name, key);
        recognised.sidekiq_or_rq(name, key, &keys);
        recognised.laravel(name, key);
        recognised.dramatiq(name, key);
        recognised.arq(name, key);
    }
    let unrecognised: Vec<_> = keys.iter().filter(|(name, _)| !recognised.covers(name)).collect();
    for (name, key) in unrecognised {
        let (source, groups) = match key.kind {
            KeyType::List => ("redisList", vec![None]),
            KeyType::SortedSet => ("redisSortedSet", vec![None]),
            KeyType::Stream if key.members.is_empty() => ("redisStream", vec![None]),
            KeyType::Stream => ("redisStream", key.members.iter().cloned().map(Some).collect()),
            KeyType::Set | KeyType::Other => continue,
        };
        let found = groups.into_iter().map(|group| Discovered { source, name: name.clone(), prefix: None, group });
        recognised.queues.extend(found);
    }
    recognised.queues.into_iter().filter(|queue| !queue.name.is_empty()).collect()
}

impl Recognised {
    fn add(&mut self, source: &'static str, name: &str, prefix: &str, default_prefix: &str) {
        let prefix = if prefix == default_prefix { None } else { Some(prefix.to_owned()) };
        self.queues.insert(Discovered { source, name: name.to_owned(), prefix, group: None });
    }

    fn covers(&self, key: &str) -> bool {
        self.keys.contains(key)
            || key.match_indices([':', '\x16']).any(|(at, _)| self.key_prefixes.contains(&key[..=at]))
    }

    fn bull(&mut self, name: &str, keys: &ScannedKeys) {
        let Some(base) = name.strip_suffix(":id").or_else(|| name.strip_suffix(":meta")) else { return };
        let has = |part: &str| keys.contains_key(&format!("{base}:{part}"));
        // Many applications have keys that end in :id, so another prefix needs a second key as proof.
        let other_parts = ["wait", "delayed", "prioritized", "marker", "stalled-check", "completed"];
        let (prefix, queue) = if let Some(queue) = base.strip_prefix("bull:") {
            ("bull", queue)
        } else if other_parts.into_iter().any(has)
            && let Some(both) = base.rsplit_once(':')
        {
            both
        } else {
            return;
        };
        self.add(if has("meta") { "bullmq" } else { "bull" }, queue, prefix, "bull");
        self.key_prefixes.insert(format!("{base}:"));
    }

    fn celery(&mut self, name: &str, key: &ScannedKey) {
        let Some((prefix, exchange)) = name.split_once(BINDING) else { return };
        let is_internal = exchange.ends_with("pidbox") || exchange == "celeryev";
        // A binding is a routing key, a pattern and a queue.
        for queue in key.members.iter().filter_map(|binding| Some(binding.rsplit_once(KOMBU_SEPARATOR)?.1)) {
            if !is_internal {
                self.add("celery", queue, prefix, "");
            }
            self.keys.extend([queue, "unacked_index"].map(|key| format!("{prefix}{key}")));
            self.key_prefixes.insert(format!("{prefix}{queue}{KOMBU_SEPARATOR}"));
        }
    }

    /// Both keep `queue:NAME` beside a set `queues`. RQ's set holds keys, and Sidekiq's holds names.
    fn sidekiq_or_rq(&mut self, name: &str, key: &ScannedKey, keys: &ScannedKeys) {
        let (Some(prefix), KeyType::Set) = (name.strip_suffix("queues"), key.kind) else { return };
        let lists = format!("{prefix}queue:");
        for member in &key.members {
            if let Some((queue, prefix)) = member.strip_prefix(&lists).zip(prefix.strip_suffix(':')) {
                self.add("rq", queue, prefix, "rq");
                let parts = ["queue", "wip", "scheduled", "finished", "failed", "deferred", "canceled", "results"];
                self.key_prefixes.extend(parts.map(|part| format!("{prefix}:{part}:")));
                continue;
            }
            let list = format!("{lists}{member}");
            let has_traces = keys.contains_key(&list) || keys.contains_key(&format!("{prefix}stat:processed"));
            // Resque's lists look the same, but its running jobs lie elsewhere.
            if prefix.is_empty() || (has_traces && prefix != "resque:") {
                self.add("sidekiq", member, prefix, "");
                self.keys.insert(list);
                self.keys.extend(["schedule", "retry", "dead"].map(|set| format!("{prefix}{set}")));
            }
        }
    }

    fn laravel(&mut self, name: &str, key: &ScannedKey) {
        let Some((prefix, rest)) = name.split_once("queues:") else { return };
        let queue = match key.kind {
            KeyType::List => rest.strip_suffix(":notify"),
            KeyType::SortedSet => rest.strip_suffix(":delayed").or_else(|| rest.strip_suffix(":reserved")),
            _ => None,
        };
        let Some(queue) = queue else { return };
        self.add("laravel", queue, prefix, "");
        self.keys.extend(["", ":notify", ":delayed", ":reserved"].map(|part| format!("{prefix}queues:{queue}{part}")));
    }

    fn dramatiq(&mut self, name: &str, key: &ScannedKey) {
        let (Some(list), KeyType::Other) = (name.strip_suffix(".msgs"), key.kind) else { return };
        let list = list.strip_suffix(".DQ").or_else(|| list.strip_suffix(".XQ")).unwrap_or(list);
        let Some((prefix, queue)) = list.rsplit_once(':') else { return };
        self.add("dramatiq", queue, prefix, "dramatiq");
        self.keys.extend(["", ".DQ", ".XQ"].map(|part| format!("{list}{part}")));
        self.keys.insert(format!("{prefix}:__heartbeats__"));
    }

    fn arq(&mut self, name: &str, key: &ScannedKey) {
        let queue = match key.kind {
            KeyType::SortedSet if name.starts_with("arq:queue") => Some(name),
            KeyType::Other => name.strip_suffix(":health-check"),
            _ => None,
        };
        if let Some(queue) = queue {
            self.add("arq", queue, "", "");
            self.keys.insert(queue.to_owned());
        }
    }
}
