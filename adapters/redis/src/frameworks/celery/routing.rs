//! Kombu's bindings: which queue a held task belongs to, and whether the application's separator is the source's.

use std::collections::{BTreeMap, BTreeSet};

use futures::future::join_all;
use futures::try_join;
use queuewake_core::{ErrorKind, ReadError};

use crate::frameworks::kit::QueueReader;
use crate::reply;
use crate::scan::ScanResult;

/// Beyond these, the tasks sent through an exchange are not told apart. An application has a handful of each.
const MAX_EXCHANGES: usize = 16;
const MAX_BINDINGS: u64 = 1000;

/// Stands before the exchange and the routing key in a label. Such labels sort first, so that a thousand signals need
/// not each go through all the others.
const LABEL_SEPARATOR: char = '\0';

/// A queue that names no exchange is bound to this one.
const DEFAULT_EXCHANGE: &str = "celery";

/// For each queue, the size of the set of bindings when that last showed the right separator.
#[derive(Clone, Default)]
struct SeparatorChecks(BTreeMap<String, u64>);

/// A held task's label is its queue, or else its exchange and routing key.
pub fn label(exchange: &str, routing_key: String) -> String {
    if exchange.is_empty() { routing_key } else { format!("{LABEL_SEPARATOR}{exchange}{LABEL_SEPARATOR}{routing_key}") }
}

/// How an application's bindings are stored.
pub struct Exchanges<'a> {
    pub prefix: &'a str,
    pub separator: &'a str,
}

impl Exchanges<'_> {
    pub fn bindings(&self, exchange: &str) -> String {
        format!("{}_kombu.binding.{exchange}", self.prefix)
    }

    /// Fails if the queue is bound with another separator, since its prioritised tasks would then go unseen.
    /// Says whether an exchange of its name has bindings.
    pub async fn check_separator(&self, queue: &QueueReader<'_>) -> Result<bool, ReadError> {
        let [own, default] = [queue.name, DEFAULT_EXCHANGE].map(|exchange| self.bindings(exchange));
        // An ACL may leave out the default exchange.
        let of_default = || async { Ok(queue.count("SCARD", &default).await.unwrap_or(0)) };
        let (of_own, of_default) = try_join!(queue.count("SCARD", &own), queue.shared(&default, of_default))?;
        let (key, size) = if of_own > 0 { (&own, of_own) } else { (&default, *of_default) };
        let checked = || queue.reader.load_state::<SeparatorChecks>().unwrap_or_default();
        if queue.waking || !(1..=MAX_BINDINGS).contains(&size) || checked().0.get(queue.name) == Some(&size) {
            return Ok(of_own > 0);
        }
        if let Some(members) = queue.fetch("its separator", "SMEMBERS", key, None::<u8>).await {
            if let Some(other) =
                other_separator(&reply::texts(&members).unwrap_or_default(), queue.name, self.separator)
            {
                let message = format!(
                    "the application binds {:?} with another sep than this source's, so tasks with a priority would be \
                     missed; set separator to {}",
                    queue.name,
                    serde_json::Value::from(other)
                );
                return Err(ReadError::new(ErrorKind::Settings, message));
            }
            let mut checked = checked();
            checked.0.insert(queue.name.to_owned(), size);
            queue.reader.save_state(checked);
        }
        Ok(of_own > 0)
    }

    /// The labels that lead to this queue.
    pub async fn labels_of<'a>(&self, queue: &QueueReader<'a>, found: &'a ScanResult) -> Vec<&'a str> {
        let routed = || {
            let labels = found.labels().take_while(|label| label.starts_with(LABEL_SEPARATOR));
            labels.filter_map(|label| Some((label, label[1..].split_once(LABEL_SEPARATOR)?)))
        };
        let exchanges: BTreeSet<_> = routed().map(|(_, (exchange, _))| exchange).collect();
        let tables = exchanges.into_iter().take(MAX_EXCHANGES);
        let tables = join_all(tables.map(async |exchange| (exchange, self.routes(queue, exchange).await))).await;
        let ours = routed().filter(|(_, (exchange, key))| {
            let routes = tables.iter().find(|(known, _)| known == exchange).and_then(|(_, routes)| routes.as_ref());
            let Some(routes) = routes else {
                let message = "the bindings of an exchange are missing, unreadable or too many, so the tasks that \
                    workers hold from it count for every signal; allow SCARD and SMEMBERS on _kombu.binding.*";
                queue.warn("BindingsUnread", message);
                return queue.is_first;
            };
            routes.iter().any(|route| route.matches(key))
        });
        ours.map(|(label, _)| label).chain([queue.name]).collect()
    }

    /// The bindings of this queue to an exchange, if they can be read.
    async fn routes(&self, queue: &QueueReader<'_>, exchange: &str) -> Option<Vec<Binding>> {
        let key = self.bindings(exchange);
        let table = queue.reader.shared(format!("celery {key}"), || async {
            if !matches!(queue.count("SCARD", &key).await, Ok(1..=MAX_BINDINGS)) {
                return None;
            }
            queue.fetch("its bindings", "SMEMBERS", &key, None::<u8>).await
        });
        let table = table.await?;
        let members = reply::items(table.as_ref().as_ref()?)?.iter().filter_map(reply::text);
        Some(members.filter_map(|member| Binding::to(queue.name, member, self.separator)).collect())
    }
}

/// The separator that a queue is bound with, unless it is also bound with `ours`. A binding to a direct exchange is the
/// routing key, the separator twice, and the queue.
fn other_separator<'a>(members: &'a [String], queue: &str, ours: &str) -> Option<&'a str> {
    if members.iter().any(|member| Binding::to(queue, member, ours).is_some()) {
        return None;
    }
    let separators = members.iter().filter_map(|member| {
        let rest = member.strip_suffix(queue)?;
        let twice = rest.strip_prefix(queue).or_else(|| rest.strip_prefix(DEFAULT_EXCHANGE))?;
        let (first, second) = twice.split_at_checked(twice.len() / 2)?;
        if first == second && (1..=16).contains(&first.len()) { Some(first) } else { None }
    });
    separators.min()
}

/// One binding of a queue to an exchange.
struct Binding {
    key: String,
    is_topic: bool,
    /// The kombu that made it lets `*` match several words.
    star_spans_words: bool,
}

impl Binding {
    /// A member is a key, the regular expression made from a topic key, and a queue.
    fn to(queue: &str, member: &str, separator: &str) -> Option<Self> {
        let (key, pattern) = member.strip_suffix(queue)?.strip_suffix(separator)?.split_once(separator)?;
        Some(Self { key: key.to_owned(), is_topic: !pattern.is_empty(), star_spans_words: pattern.contains(r"?[^\.]") })
    }

    fn matches(&self, routing_key: &str) -> bool {
        if !self.is_topic {
            return self.key == routing_key;
        }
        let parts: Vec<_> = self.key.split('.').collect();
        let spans = |part| part == "#" || (part == "*" && self.star_spans_words);
        // `matched[n]`: the first n parts match the words so far.
        let mut matched: Vec<_> = (0..=parts.len()).map(|count| count == 0).collect();
        for word in routing_key.split('.') {
            for (index, &part) in parts.iter().enumerate().rev() {
                let begins = matched[index] && (spans(part) || part == word || (part == "*" && !word.is_empty()));
                matched[index + 1] = begins || (matched[index + 1] && spans(part));
            }
            matched[0] = false;
        }
        matched[parts.len()]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_separator_shows_in_a_queues_own_bindings() {
        for (members, expected) in [
            (&["mail::mail"][..], Some(":")),
            (&["celery::celery", "celery::mail"], Some(":")),
            (&["mail::mail", "mail||mail"], None),
            (&["celery::email", "celery::video"], None),
            (&["mail.#|^mail$|mail"], None),
        ] {
            let members: Vec<_> = members.iter().map(ToString::to_string).collect();
            assert_eq!(other_separator(&members, "mail", "|"), expected, "{members:?}");
        }
    }

    #[test]
    fn bindings_match_as_in_kombu() {
        for (member, key, expected) in [
            ("a.*::q", "a.*", true),
            ("a.*::q", "a.b", false),
            ("a.*:^$:q", "a.b", true),
            ("a.*:^$:q", "a.b.c", false),
            ("a.*:^$:q", "a.", false),
            (r"a.*:^a\..*?[^\.]$:q", "a.b.c", true),
            ("a.#:^$:q", "a.b.c", true),
            ("a.#:^$:q", "a", false),
            ("#.c.#:^$:q", "a.c.b.c.d", true),
            ("#.c:^$:q", "a.c.b", false),
            ("#:^$:q", "", true),
            ("#:^$:other_q", "a", false),
        ] {
            assert_eq!(
                Binding::to("q", member, ":").is_some_and(|route| route.matches(key)),
                expected,
                "{member} {key}"
            );
        }
    }
}
