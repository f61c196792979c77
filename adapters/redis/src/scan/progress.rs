//! One scan, page by page: what to ask for next, and what the pages showed. No job is kept, only its label and time.

use std::collections::BTreeMap;
use std::sync::Arc;

use queuewake_core::Warning;
use redis::{Cmd, Value};

use crate::layout::command;
use crate::payloads::Missed;
use crate::reply;

/// Each takes eight bytes of memory, and a new label what this many entries do, beside its text.
const MOST_ENTRIES: usize = 1_000_000;
const LABEL_OVERHEAD: usize = 16;

/// What a reply that was cut off has cost.
const CUT_OFF_BYTES: usize = 4 << 20;

/// Pages are small enough to take Redis under a millisecond, and the first assumes large jobs.
const FIRST_PAGE: usize = 8;
const PAGE_ENTRIES: usize = 1000;
const PAGE_BYTES: usize = 256 << 10;

/// No queue or routing key is longer.
const LONGEST_LABEL: usize = 2048;

/// A kind of key, and how to read its entries.
pub struct Structure {
    /// Tells it from others, should two frameworks be pointed at one key.
    pub name: &'static str,
    pub shape: Shape,
    /// What is not understood should be the default, which counts as work.
    pub parse: fn(&[u8]) -> Entry,
}

/// Each is walked in a way that skips nothing while producers and workers change it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    /// A list that workers take from on the right.
    List,
    /// The values of a hash.
    Hash,
    /// A sorted set scored by due time in seconds. It is read only as far as the look-ahead.
    Schedule,
}

impl Shape {
    pub(super) fn verb(self) -> &'static str {
        match self {
            Self::List => "LRANGE",
            Self::Hash => "HSCAN",
            Self::Schedule => "ZRANGEBYSCORE",
        }
    }
}

/// What matters of one job.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Entry {
    /// Whose it is. `None` could be any queue's.
    pub label: Option<String>,
    /// In seconds since 1970. `None` is due since an unknown time. A schedule's score wins over it.
    pub due: Option<f64>,
}

/// Due times in rising order, by label.
#[derive(Clone, Default)]
struct Times {
    labelled: BTreeMap<String, Vec<f64>>,
    unlabelled: Vec<f64>,
}

/// What a scan showed.
#[derive(Clone)]
pub struct Found {
    times: Arc<Times>,
    /// Nothing that is due was left unread.
    pub is_complete: bool,
    /// In a schedule, nothing unread is due before this.
    pub frontier: Option<f64>,
    stop: Option<Stop>,
}

impl Found {
    /// In rising order. A job with no due time has minus infinity.
    pub fn times(&self, label: Option<&str>) -> &[f64] {
        label.map_or(&self.times.unlabelled, |label| self.times.labelled.get(label).map_or(&[], Vec::as_slice))
    }

    /// How many entries were read, of any label.
    pub fn entries(&self) -> u64 {
        self.times.labelled.values().chain([&self.times.unlabelled]).map(|times| times.len() as u64).sum()
    }

    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.times.labelled.keys().map(String::as_str)
    }

    pub fn warning(&self, key: &str) -> Option<Warning> {
        const EFFECT: &str = "the depth is a lower bound and replicas are held";
        (!self.is_complete).then(|| match self.stop {
            Some(Stop::TooLarge) => Missed::TooLarge.warning(key, EFFECT),
            Some(Stop::Bound) => {
                Warning::new("ScanBounded", format!("{key:?} is read only up to {MOST_ENTRIES} entries, so {EFFECT}"))
            }
            Some(Stop::End) | None => Missed::Unavailable.warning(key, EFFECT),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stop {
    End,
    Bound,
    TooLarge,
}

#[derive(Default)]
pub(super) struct Progress {
    pub stop: Option<Stop>,
    pub bytes: usize,
    entries: usize,
    /// The memory of the labels, in entries.
    label_cost: usize,
    /// A sparse hash can answer with empty pages.
    pages: usize,
    /// A hash's cursor, or how many of a schedule's entries at the frontier were read.
    cursor: u64,
    frontier: Option<f64>,
    /// A page was too large, so entries come one at a time for this many more.
    singly: usize,
    times: Arc<Times>,
    unsorted: bool,
}

impl Progress {
    /// The command and its reply's likely size, or `None` if the scan has gone far enough.
    pub fn next_page(&self, structure: &Structure, key: &str, horizon: f64) -> Option<(Cmd, usize)> {
        if self.stop.is_some() || self.frontier > Some(horizon) {
            return None;
        }
        let (verb, count) = (structure.shape.verb(), self.page_length());
        let command = match structure.shape {
            Shape::List => command((verb, key, self.entries, self.entries + count - 1)),
            Shape::Hash => command((verb, key, self.cursor, "COUNT", count)),
            Shape::Schedule => {
                let from = self.frontier.map_or_else(|| "-inf".to_owned(), |score| score.to_string());
                command((verb, key, from, "+inf", "WITHSCORES", "LIMIT", self.cursor, count))
            }
        };
        Some((command, self.bytes.checked_div(self.entries).map_or(PAGE_BYTES, |each| each * count)))
    }

    fn page_length(&self) -> usize {
        match self.bytes.checked_div(self.entries) {
            _ if self.singly > 0 => 1,
            Some(each) => (PAGE_BYTES / each.max(1)).clamp(1, PAGE_ENTRIES.min(self.entries * FIRST_PAGE)),
            None => FIRST_PAGE,
        }
    }

    pub fn page_was_too_large(&mut self) {
        self.bytes += CUT_OFF_BYTES;
        self.stop = (self.singly > 0).then_some(Stop::TooLarge);
        self.singly = FIRST_PAGE;
    }

    /// `None` if the reply has another shape.
    pub fn take_page(&mut self, structure: &Structure, page: &Value) -> Option<()> {
        let (asked, items) = (self.page_length(), reply::items(page)?);
        let (jobs, ended): (Vec<(&[u8], Option<f64>)>, _) = match structure.shape {
            Shape::List => {
                let jobs = items.iter().map(|item| Some((reply::bytes(item)?, None)));
                (jobs.collect::<Option<_>>()?, items.len() < asked)
            }
            Shape::Hash => {
                let [cursor, fields] = items else { return None };
                let jobs = reply::pairs(fields)?.into_iter().map(|(_, value)| Some((reply::bytes(value)?, None)));
                let jobs = jobs.collect::<Option<_>>()?;
                self.cursor = reply::text(cursor)?.parse().ok()?;
                (jobs, self.cursor == 0)
            }
            Shape::Schedule => {
                let pairs = reply::pairs(page)?;
                let jobs = pairs.iter().map(|(job, score)| Some((reply::bytes(job)?, Some(reply::float(score)?))));
                (jobs.collect::<Option<_>>()?, pairs.len() < asked)
            }
        };
        (self.entries, self.pages) = (self.entries + jobs.len(), self.pages + 1);
        (self.bytes, self.singly) = (self.bytes + reply::size(page), self.singly.saturating_sub(1));
        jobs.into_iter().for_each(|(job, score)| self.add((structure.parse)(job), score));
        let is_bounded = self.entries.max(self.pages) + self.label_cost >= MOST_ENTRIES;
        self.stop = ended.then_some(Stop::End).or(is_bounded.then_some(Stop::Bound));
        Some(())
    }

    fn add(&mut self, entry: Entry, score: Option<f64>) {
        if score.is_some() {
            self.cursor = if score == self.frontier { self.cursor + 1 } else { 1 };
            self.frontier = score;
        }
        let times = Arc::make_mut(&mut self.times);
        let times = match entry.label.filter(|label| label.len() <= LONGEST_LABEL) {
            Some(label) => times.labelled.entry(label).or_insert_with_key(|label| {
                self.label_cost += LABEL_OVERHEAD + label.len() / size_of::<f64>();
                Vec::new()
            }),
            None => &mut times.unlabelled,
        };
        times.push(score.or(entry.due).filter(|due| !due.is_nan()).unwrap_or(f64::NEG_INFINITY));
        self.unsorted = true;
    }

    pub fn found(&mut self, horizon: f64) -> Found {
        if std::mem::take(&mut self.unsorted) {
            let Times { labelled, unlabelled } = Arc::make_mut(&mut self.times);
            labelled.values_mut().chain([unlabelled]).for_each(|times| times.sort_by(f64::total_cmp));
        }
        let ended = self.stop == Some(Stop::End);
        let (is_complete, frontier) = (ended || self.frontier > Some(horizon), self.frontier.filter(|_| !ended));
        Found { times: self.times.clone(), is_complete, frontier, stop: self.stop }
    }
}
