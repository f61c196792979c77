//! Which queues a pattern stands for, and what it means when some of them cannot count.
//!
//! The matching is done here: the broker's own filter backtracks, and saves it little work.

use std::collections::HashSet;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use queuewake_core::{Count, ErrorKind, Presence, QueueSample, ReadError, Sample, Warning};
use regex::{Regex, RegexBuilder};

use crate::errors;
use crate::queue::{Observation, TrackedQueue};

pub(crate) const MAX_PATTERN_CHARS: usize = 1024;

/// Matching takes time in proportion to this at worst. It has room for twenty Unicode classes such as `\w`.
const MAX_COMPILED_BYTES: usize = 1 << 20;

/// An ordinary pattern gets through ten thousand names in a few milliseconds.
const MATCHING_LIMIT: Duration = Duration::from_secs(1);

type QueueResult = Result<Observation, ReadError>;

/// The names that were searched, and the matches among them.
type Search = (Weak<HashSet<String>>, Arc<[String]>);

pub(crate) struct Pattern {
    regex: Regex,
    last: Mutex<Search>,
}

impl Pattern {
    pub fn new(text: &str) -> Result<Self, ReadError> {
        let length = text.chars().count();
        if !(1..=MAX_PATTERN_CHARS).contains(&length) {
            return Err(refuse(&format!("write 1 to {MAX_PATTERN_CHARS} characters, not {length}")));
        }
        if text.contains(['\r', '\n']) {
            return Err(refuse("it holds a line break, which no queue's name can; remove it"));
        }
        let regex = RegexBuilder::new(text).size_limit(MAX_COMPILED_BYTES).build().map_err(|error| match error {
            // The lines before the last only repeat the pattern.
            regex::Error::Syntax(report) => {
                let cause = report.lines().last().unwrap_or_default().trim_start_matches("error: ");
                let not_a_glob = if text.starts_with('*') { ", not a glob" } else { "" };
                refuse(&format!(r"{cause}; write a regular expression such as ^orders\.{not_a_glob}"))
            }
            _ => too_costly(),
        })?;
        Ok(Self { regex, last: Mutex::default() })
    }

    /// The matching names, sorted. A costly pattern holds up no thread of the runtime.
    pub async fn matches(self: Arc<Self>, names: Arc<HashSet<String>>) -> Result<Arc<[String]>, ReadError> {
        let (searched, matches) = self.last.lock().clone();
        if searched.ptr_eq(&Arc::downgrade(&names)) {
            return Ok(matches);
        }
        let until = Instant::now() + MATCHING_LIMIT;
        tokio::task::spawn_blocking(move || self.search(&names, until)).await.unwrap_or_else(|_| Err(too_costly()))
    }

    fn search(&self, names: &Arc<HashSet<String>>, until: Instant) -> Result<Arc<[String]>, ReadError> {
        let mut matches = Vec::new();
        for name in names.iter() {
            if Instant::now() >= until {
                let fix = "simplify it, or give queuewake more CPU";
                let message = format!("pattern: matching the vhost's queues took over {MATCHING_LIMIT:?}; {fix}");
                return Err(ReadError::new(ErrorKind::Timeout, message));
            }
            if self.regex.is_match(name) {
                matches.push(name.clone());
            }
        }
        matches.sort_unstable();
        let matches = Arc::from(matches);
        *self.last.lock() = (Arc::downgrade(names), Arc::clone(&matches));
        Ok(matches)
    }
}

fn refuse(problem: &str) -> ReadError {
    ReadError::new(ErrorKind::Settings, format!("pattern: {problem}"))
}

fn too_costly() -> ReadError {
    refuse(r"it is too large once compiled; use + in place of a counted repeat, or [a-z0-9_] in place of \w")
}

pub(crate) fn needs_management() -> ReadError {
    refuse("AMQP cannot list queues; set managementUrl in the QueueBroker, or name the queues")
}

fn absent(name: String) -> QueueSample {
    QueueSample { name, presence: Presence::Missing, in_flight: Count::ZERO, ..QueueSample::default() }
}

/// Treats each stream as a missing queue, and returns the first one's name. Otherwise a stream that happens to match
/// would fail the read, and the work in the other queues would wake nobody.
pub(crate) fn ignore_streams(
    queues: &[Arc<TrackedQueue>],
    mut parts: Vec<QueueResult>,
) -> (Vec<QueueResult>, Option<String>) {
    let mut first = None;
    for (queue, part) in queues.iter().zip(&mut parts) {
        if part.as_ref().is_err_and(|error| *error == errors::stream(&queue.name)) {
            *part = Ok(Observation { queue: absent(queue.name.clone()), warnings: Vec::new() });
            first.get_or_insert_with(|| queue.name.clone());
        }
    }
    (parts, first)
}

/// Warns of ignored streams. If no queue matched, the sample gets one missing queue named after the pattern.
pub(crate) fn finish_sample(pattern: &str, mut sample: Sample, stream: Option<String>) -> Result<Sample, ReadError> {
    match (stream, sample.queues.is_empty()) {
        (Some(stream), true) => return Err(errors::stream(&stream)),
        (Some(stream), false) => {
            let risk = format!("the pattern matches streams, such as {stream:?}, whose messages are not counted");
            sample.warnings.push(Warning::new("StreamsIgnored", format!("{risk}; narrow the pattern")));
        }
        (None, true) => sample.queues.push(absent(format!("/{pattern}/"))),
        (None, false) => {}
    }
    Ok(sample)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Source;

    fn names(names: &[&str]) -> Arc<HashSet<String>> {
        Arc::new(names.iter().map(ToString::to_string).collect())
    }

    #[tokio::test]
    async fn a_pattern_matches_anywhere_in_a_name_and_minds_case() {
        let names = names(&["orders.é", "orders", "old.orders", "Orders", "mail"]);
        for (text, expected) in [
            ("orders", &["old.orders", "orders", "orders.é"][..]),
            ("(?i)^orders$", &["Orders", "orders"]),
            (r"^orders\.\w+$", &["orders.é"]),
            ("^$", &[]),
        ] {
            let pattern = Arc::new(Pattern::new(text).unwrap());
            assert_eq!(*Arc::clone(&pattern).matches(Arc::clone(&names)).await.unwrap(), *expected, "{text}");
        }
    }

    #[test]
    fn a_search_that_runs_out_of_time_gives_no_part_of_its_matches() {
        let error = Pattern::new("a").unwrap().search(&names(&["a"]), Instant::now()).unwrap_err();
        assert_eq!(error.kind, ErrorKind::Timeout);
    }

    #[test]
    fn a_bad_pattern_is_refused_in_one_line_with_its_cause() {
        for (queues, text, cause) in [
            (&[][..], "", "not 0"),
            (&[], &"a".repeat(1025), "not 1025"),
            (&[], "^orders\n", "line break"),
            (&[], "*.orders", "not a glob"),
            (&[], "(orders", "unclosed group"),
            (&[], "^(?!dead)", "look-around"),
            (&[], "((a{100}){100}){100}", "too large"),
            (&["orders".to_owned()], "orders", "exactly one of"),
        ] {
            let error = Source { queues: queues.to_vec(), pattern: Some(text.into()), acks_late: false }
                .pattern()
                .err()
                .unwrap();
            assert_eq!(error.kind, ErrorKind::Settings);
            assert!(error.message.contains(cause) && !error.message.contains('\n'), "{error}");
        }
    }
}
