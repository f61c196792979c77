//! One scan, page by page: what to ask for next, and what the pages showed. No job is kept, only its label and time.

use std::collections::BTreeMap;
use std::sync::Arc;

use queuewake_core::Warning;
use redis::{Cmd, Value};

use crate::command::command;
use crate::payloads::FetchError;
use crate::reply;

/// Each takes eight bytes of memory.
const MAX_ENTRIES: usize = 1_000_000;
/// The memory of a label apart from its text, in entries.
const LABEL_OVERHEAD: usize = 16;

/// What a reply that was cut off has cost.
const CUT_OFF_BYTES: usize = 4 << 20;

/// Pages are small enough to take Redis under a millisecond, and the first assumes large jobs.
const FIRST_PAGE: usize = 8;
const PAGE_ENTRIES: usize = 1000;
const PAGE_BYTES: usize = 256 << 10;

/// No queue or routing key is longer.
const MAX_LABEL: usize = 2048;

/// The rate for a key in which a wake may have to find its job.
pub const WAKE_RATE: usize = 4 << 20;

/// A kind of key, and how to read its entries.
pub struct ScanFormat {
    /// Tells it from others, should two frameworks be pointed at one key.
    pub name: &'static str,
    pub shape: KeyShape,
    /// What is not understood should be the default, which counts as work.
    pub parse: fn(&[u8]) -> ScannedJob,
    /// A key that keeps changing is scanned again no sooner than this rate allows.
    pub bytes_per_second: usize,
}

/// Each is walked in a way that skips nothing while producers and workers change it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum KeyShape {
    /// A list that workers take from on the right.
    List,
    /// The values of a hash.
    Hash,
    /// A sorted set scored by due time in seconds. It is read only as far as the look-ahead.
    Schedule,
}

impl KeyShape {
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
pub struct ScannedJob {
    /// The queue or route that it belongs to. `None` could be any queue's.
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
pub struct ScanResult {
    times: Arc<Times>,
    /// Nothing that is due was left unread.
    pub is_complete: bool,
    /// In a schedule, nothing unread is due before this.
    pub frontier: Option<f64>,
    /// What it cost.
    pub bytes: usize,
    stop: Option<StopReason>,
}

impl ScanResult {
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
        if self.is_complete {
            return None;
        }
        Some(match self.stop {
            Some(StopReason::TooLarge) => FetchError::TooLarge.warning(key, EFFECT),
            Some(StopReason::Bound) => {
                Warning::new("ScanBounded", format!("{key:?} is read only up to {MAX_ENTRIES} entries, so {EFFECT}"))
            }
            Some(StopReason::End) | None => FetchError::Unavailable.warning(key, EFFECT),
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum StopReason {
    End,
    Bound,
    TooLarge,
}

#[derive(Default)]
pub(super) struct Progress {
    pub stop: Option<StopReason>,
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
    single_pages_left: usize,
    times: Arc<Times>,
    unsorted: bool,
}

impl Progress {
    /// The command and its reply's likely size, or `None` if the scan has gone far enough.
    pub fn next_page(&self, format: &ScanFormat, key: &str, horizon: f64) -> Option<(Cmd, usize)> {
        if self.stop.is_some() || self.frontier > Some(horizon) {
            return None;
        }
        let verb = format.shape.verb();
        let count = self.page_length();
        let command = match format.shape {
            KeyShape::List => command((verb, key, self.entries, self.entries + count - 1)),
            KeyShape::Hash => command((verb, key, self.cursor, "COUNT", count)),
            KeyShape::Schedule => {
                let from = self.frontier.map_or_else(|| "-inf".to_owned(), |score| score.to_string());
                command((verb, key, from, "+inf", "WITHSCORES", "LIMIT", self.cursor, count))
            }
        };
        Some((command, self.bytes.checked_div(self.entries).map_or(PAGE_BYTES, |each| each * count)))
    }

    fn page_length(&self) -> usize {
        if self.single_pages_left > 0 {
            return 1;
        }
        match self.bytes.checked_div(self.entries) {
            Some(each) => (PAGE_BYTES / each.max(1)).clamp(1, PAGE_ENTRIES.min(self.entries * FIRST_PAGE)),
            None => FIRST_PAGE,
        }
    }

    pub fn page_was_too_large(&mut self) {
        self.bytes += CUT_OFF_BYTES;
        // Even a single entry was too large.
        if self.single_pages_left > 0 {
            self.stop = Some(StopReason::TooLarge);
        }
        self.single_pages_left = FIRST_PAGE;
    }

    /// `None` if the reply has another shape.
    pub fn take_page(&mut self, format: &ScanFormat, page: &Value) -> Option<()> {
        let asked = self.page_length();
        let items = reply::items(page)?;
        let (jobs, ended): (Vec<(&[u8], Option<f64>)>, _) = match format.shape {
            KeyShape::List => {
                let jobs = items.iter().map(|item| Some((reply::bytes(item)?, None)));
                (jobs.collect::<Option<_>>()?, items.len() < asked)
            }
            KeyShape::Hash => {
                let [cursor, fields] = items else { return None };
                let jobs = reply::pairs(fields)?.into_iter().map(|(_, value)| Some((reply::bytes(value)?, None)));
                let jobs = jobs.collect::<Option<_>>()?;
                self.cursor = reply::text(cursor)?.parse().ok()?;
                (jobs, self.cursor == 0)
            }
            KeyShape::Schedule => {
                let pairs = reply::pairs(page)?;
                let jobs = pairs.iter().map(|(job, score)| Some((reply::bytes(job)?, Some(reply::float(score)?))));
                (jobs.collect::<Option<_>>()?, pairs.len() < asked)
            }
        };
        self.entries += jobs.len();
        self.pages += 1;
        self.bytes += reply::size(page);
        self.single_pages_left = self.single_pages_left.saturating_sub(1);
        for (job, score) in jobs {
            self.add((format.parse)(job), score);
        }
        if ended {
            self.stop = Some(StopReason::End);
        } else if self.entries.max(self.pages) + self.label_cost >= MAX_ENTRIES {
            self.stop = Some(StopReason::Bound);
        }
        Some(())
    }

    fn add(&mut self, entry: ScannedJob, score: Option<f64>) {
        if score.is_some() {
            self.cursor = if score == self.frontier { self.cursor + 1 } else { 1 };
            self.frontier = score;
        }
        let times = Arc::make_mut(&mut self.times);
        let times = match entry.label.filter(|label| label.len() <= MAX_LABEL) {
            Some(label) => times.labelled.entry(label).or_insert_with_key(|label| {
                self.label_cost += LABEL_OVERHEAD + label.len() / size_of::<f64>();
                Vec::new()
            }),
            None => &mut times.unlabelled,
        };
        times.push(score.or(entry.due).filter(|due| !due.is_nan()).unwrap_or(f64::NEG_INFINITY));
        self.unsorted = true;
    }

    pub fn found(&mut self, horizon: f64) -> ScanResult {
        if self.unsorted {
            self.unsorted = false;
            let Times { labelled, unlabelled } = Arc::make_mut(&mut self.times);
            labelled.values_mut().chain([unlabelled]).for_each(|times| times.sort_by(f64::total_cmp));
        }
        let ended = self.stop == Some(StopReason::End);
        let is_complete = ended || self.frontier > Some(horizon);
        let frontier = if ended { None } else { self.frontier };
        ScanResult { times: self.times.clone(), is_complete, frontier, bytes: self.bytes, stop: self.stop }
    }
}
