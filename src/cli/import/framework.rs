//! Tells from a `listName` alone whether it is one key of a job framework's queue.
//!
//! Each of these sources also counts the list that KEDA read, so a wrong guess hides no waiting work.

use serde_json::{Value, json};

const BULL_PARTS: [&str; 6] = ["wait", "active", "delayed", "prioritized", "priority", "paused"];
/// What stands between a Celery queue's name and a priority step.
const CELERY_SEPARATOR: &str = "\x06\x16";

pub struct FrameworkQueue<'a> {
    /// The field of a signal's `source`.
    pub kind: &'static str,
    queue: &'a str,
    /// `None` is the framework's default.
    prefix: Option<&'a str>,
}

impl<'a> FrameworkQueue<'a> {
    fn new(kind: &'static str, queue: &'a str) -> Self {
        Self { kind, queue, prefix: None }
    }

    pub fn source(&self) -> Value {
        let mut fields = json!({"queues": [self.queue]});
        if let Some(prefix) = self.prefix {
            fields["prefix"] = json!(prefix);
        }
        json!({self.kind: fields})
    }
}

/// `others` are the keys that the workload's triggers read.
pub fn recognise<'a>(key: &'a str, others: &[&str]) -> Option<FrameworkQueue<'a>> {
    let found = rq(key).or(dramatiq(key)).or(arq(key)).or(bull(key, others)).or(laravel(key)).or(celery(key));
    found.filter(|found| !found.queue.is_empty())
}

/// The note for a key that proves no framework.
pub fn suggestion(key: &str) -> &'static str {
    if key.starts_with("queue:") || key.contains(":queue:") {
        "counted alone, as in KEDA; if it is Sidekiq's, use the source sidekiq, which also sees running jobs and retries"
    } else {
        "counted alone, as in KEDA; if it is a queue of Celery or another framework, use that source, which sees more"
    }
}

fn bull<'a>(key: &'a str, others: &[&str]) -> Option<FrameworkQueue<'a>> {
    let (base, part) = key.rsplit_once(':').filter(|(_, part)| BULL_PARTS.contains(part))?;
    if let Some(queue) = base.strip_prefix("bull:") {
        return Some(FrameworkQueue::new("bullmq", queue));
    }
    let (prefix, queue) = base.rsplit_once(':')?;
    // Many applications have a key that ends in :active or :delayed.
    let is_proven = part == "wait" || prefix.contains("bull") || others.contains(&format!("{base}:wait").as_str());
    is_proven.then_some(FrameworkQueue { kind: "bullmq", queue, prefix: Some(prefix) })
}

fn rq(key: &str) -> Option<FrameworkQueue<'_>> {
    let queue = ["rq:queue:", "rq:wip:", "rq:scheduled:"].into_iter().find_map(|start| key.strip_prefix(start))?;
    Some(FrameworkQueue::new("rq", queue.strip_suffix(":intermediate").unwrap_or(queue)))
}

fn dramatiq(key: &str) -> Option<FrameworkQueue<'_>> {
    let list = key.strip_prefix("dramatiq:")?;
    let list = list.strip_suffix(".msgs").unwrap_or(list);
    // Dead letters and bookkeeping are no part of a queue's depth.
    let is_queue = !list.ends_with(".XQ") && !list.starts_with("__");
    is_queue.then(|| FrameworkQueue::new("dramatiq", list.strip_suffix(".DQ").unwrap_or(list)))
}

fn arq(key: &str) -> Option<FrameworkQueue<'_>> {
    (key == "arq:queue" || key.starts_with("arq:queue:")).then(|| FrameworkQueue::new("arq", key))
}

fn laravel(key: &str) -> Option<FrameworkQueue<'_>> {
    let (prefix, rest) = key.split_once("queues:")?;
    let queue = [":delayed", ":reserved", ":notify"].into_iter().find_map(|end| rest.strip_suffix(end));
    // Laravel's own prefix is the application's name and "database".
    let is_proven = prefix.is_empty() || ["database", "laravel", "horizon"].iter().any(|word| prefix.contains(word));
    let prefix = Some(prefix).filter(|prefix| !prefix.is_empty());
    is_proven.then_some(FrameworkQueue { kind: "laravel", queue: queue.unwrap_or(rest), prefix })
}

fn celery(key: &str) -> Option<FrameworkQueue<'_>> {
    let stepped = key.split_once(CELERY_SEPARATOR).filter(|(_, step)| step.len() == 1).map(|(queue, _)| queue);
    stepped.or((key == "celery").then_some(key)).map(|queue| FrameworkQueue::new("celery", queue))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_names_its_framework_only_where_it_proves_one() {
        for (key, kind, queue, prefix) in [
            ("bull:jobs:wait", "bullmq", "jobs", None),
            ("bull:{a:b}:prioritized", "bullmq", "{a:b}", None),
            ("{bull}:jobs:active", "bullmq", "jobs", Some("{bull}")),
            ("shop:eu:mail:wait", "bullmq", "mail", Some("shop:eu")),
            ("shop:sms:active", "bullmq", "sms", Some("shop")),
            ("rq:queue:default", "rq", "default", None),
            ("rq:wip:default", "rq", "default", None),
            ("dramatiq:default.DQ.msgs", "dramatiq", "default", None),
            ("arq:queue", "arq", "arq:queue", None),
            ("queues:default", "laravel", "default", None),
            ("shop_database_queues:mail:reserved", "laravel", "mail", Some("shop_database_")),
            ("celery", "celery", "celery", None),
            ("mail\x06\x163", "celery", "mail", None),
        ] {
            let found = recognise(key, &["shop:sms:wait"]).expect(key);
            assert_eq!((found.kind, found.queue, found.prefix), (kind, queue, prefix), "{key}");
        }
        let unproven = ["jobs", "queue:default", "jobs:wait", "shop:users:active", "bull:jobs:failed", "myqueues:a"];
        for key in unproven.into_iter().chain(["dramatiq:default.XQ", "rq:queue:", "celery-results"]) {
            assert!(recognise(key, &["shop:sms:wait"]).is_none(), "{key}");
        }
    }
}
