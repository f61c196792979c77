//! Goes through structures whose entries must be read to be counted, once for all signals.
//!
//! A pass goes on from poll to poll until it is whole, whatever changes meanwhile. It is then kept until its key changes.

mod progress;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use queuewake_core::ReadError;
use redis::{Cmd, Value};
use tokio::time::Instant;

pub use self::progress::{Entry, Found, Shape, Structure};
use self::progress::{Progress, Stop};
use crate::errors;
use crate::payloads::{Missed, REST};

/// A structure that keeps changing is scanned again no sooner than this rate allows...
const BYTES_A_SECOND: f64 = (4 << 20) as f64;

/// ...or than this, which bounds how late a wake can be.
const LONGEST_PAUSE: Duration = Duration::from_secs(10);

/// Of a key that has changed since, an older pass gives only a lower bound.
const OLDEST_PASS: Duration = Duration::from_secs(60);

/// No read has gone on with an unfinished pass for this long, so its key was empty, and what it saw is gone.
const ABANDONED_AFTER: Duration = Duration::from_secs(300);

/// The name of a structure, and its key.
pub type ScanId = (&'static str, String);

/// The scan of one key. The sources that read it keep it alive.
#[derive(Default)]
pub struct Scan(tokio::sync::Mutex<Passes>);

#[derive(Default)]
struct Passes {
    latest: Option<Pass>,
    /// The one before, which stands in while the latest is under way.
    previous: Option<Pass>,
}

struct Pass {
    server: u64,
    began: Instant,
    /// When it had first gone far enough.
    ended: Option<Instant>,
    /// When the read that started it began. A key pushes once and then stays silent until a read touches it, so after
    /// any later push there may be changes that neither a push nor this pass saw.
    armed: Instant,
    /// The key's length then. Not every change pushes: `SWAPDB` does not.
    length: u64,
    /// When a page last failed to come.
    missed: Option<Instant>,
    progress: Progress,
}

/// How recent a scan must be to serve one read.
#[derive(Clone, Copy)]
pub struct Need {
    /// Stands for the server that holds the key now. What another showed is never used.
    pub server: u64,
    /// A scan that began after this saw the key as it was during this look.
    pub look_began: Instant,
    /// The latest push, where pushes work.
    pub changed_at: Option<Instant>,
    pub read_began: Instant,
    /// How many entries this read counted in the key.
    pub length: u64,
    /// Set while a fall to zero is being confirmed: a pass that began earlier may have missed a job on the move.
    pub not_before: Option<Instant>,
    /// In a set that is scored by time, later entries do not matter.
    pub horizon: f64,
}

#[derive(Default)]
pub struct Scans(Mutex<HashMap<ScanId, Weak<Scan>>>);

impl Scans {
    pub fn get(&self, id: &ScanId) -> Arc<Scan> {
        let mut scans = self.0.lock();
        scans.get(id).and_then(Weak::upgrade).unwrap_or_else(|| {
            let scan = Arc::default();
            scans.insert(id.clone(), Arc::downgrade(&scan));
            scan
        })
    }

    pub fn drop_unused(&self) {
        self.0.lock().retain(|_, scan| scan.strong_count() > 0);
    }
}

impl Scan {
    /// `fetch` is given each page's command and its likely size.
    pub async fn run<F: Future<Output = Result<Value, Missed>>>(
        &self,
        structure: &Structure,
        key: &str,
        need: Need,
        fetch: impl Fn(Cmd, usize) -> F,
    ) -> Result<Found, ReadError> {
        let Passes { latest, previous } = &mut *self.0.lock().await;
        // A pass that has got nothing yet may as well start now.
        latest.take_if(|pass| pass.server != need.server || (pass.progress.bytes == 0 && pass.began < need.look_began));
        latest.take_if(|pass| pass.ended.is_none() && pass.missed.is_some_and(|at| at.elapsed() > ABANDONED_AFTER));
        if let Some(outdated) = latest.take_if(|pass| pass.is_outdated(need)) {
            *previous = Some(outdated);
        }
        let pass = latest.get_or_insert_with(|| Pass {
            server: need.server,
            began: Instant::now(),
            ended: None,
            armed: need.read_began,
            length: need.length,
            missed: None,
            progress: Progress::default(),
        });
        while pass.missed.is_none_or(|missed| missed < need.read_began)
            && let Some((command, size)) = pass.progress.next_page(structure, key, need.horizon)
        {
            let verb = structure.shape.verb();
            match fetch(command, size).await {
                Ok(Value::ServerError(error)) => return Err(errors::refusal(&error, verb, key)),
                Ok(page) => pass.progress.take_page(structure, &page).ok_or_else(|| errors::bad_reply(verb))?,
                Err(Missed::TooLarge) => pass.progress.page_was_too_large(),
                Err(Missed::Unavailable) => pass.missed = Some(Instant::now()),
            }
        }
        if pass.progress.next_page(structure, key, need.horizon).is_none() {
            pass.ended.get_or_insert_with(Instant::now);
            *previous = None;
        }
        let found = pass.found(need);
        let stand_in = previous.as_mut().map(|previous| previous.found(need)).filter(|found| found.is_complete);
        Ok(stand_in.unwrap_or(found))
    }
}

impl Pass {
    /// It shows the key as it is during this read.
    fn is_current(&self, need: Need) -> bool {
        let is_unchanged =
            need.changed_at.is_some_and(|changed_at| changed_at <= self.armed) && need.length == self.length;
        self.began >= need.look_began || is_unchanged
    }

    fn pause(&self) -> Duration {
        Duration::from_secs_f64(self.progress.bytes as f64 / BYTES_A_SECOND).min(LONGEST_PAUSE)
    }

    /// Whether it is time for a new pass.
    fn is_outdated(&self, need: Need) -> bool {
        let age = self.began.elapsed();
        match self.progress.stop {
            Some(Stop::TooLarge) => age >= REST,
            _ if self.ended.is_none() || self.is_current(need) => false,
            Some(Stop::Bound) => age >= OLDEST_PASS,
            _ => age >= self.pause() || need.not_before > Some(self.began),
        }
    }

    /// A large key that keeps changing is never seen as it is now. So a pass counts as complete for as long as the
    /// next one should take to replace it.
    fn is_recent_enough(&self, need: Need) -> bool {
        let Some(ended) = self.ended else { return false };
        let lifetime = (2 * self.pause() + 3 * (ended - self.began)).min(OLDEST_PASS);
        self.began.elapsed() < lifetime && need.not_before <= Some(self.began)
    }

    fn found(&mut self, need: Need) -> Found {
        let mut found = self.progress.found(need.horizon);
        found.is_complete &= self.server == need.server && (self.is_current(need) || self.is_recent_enough(need));
        found
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn a_push_between_the_count_and_the_scan_leaves_the_scan_in_doubt() {
        let structure = Structure { name: "jobs", shape: Shape::Schedule, parse: |_| Entry::default() };
        let (scan, pages) = (Scan::default(), Cell::new(0));
        let pages_after = async |server, read_began, changed_at| {
            let need = Need {
                server,
                look_began: read_began,
                changed_at: Some(changed_at),
                read_began,
                length: 0,
                not_before: Some(read_began),
                horizon: 0.0,
            };
            let fetch = |_, _| {
                pages.set(pages.get() + 1);
                async { Ok(Value::Array(Vec::new())) }
            };
            scan.run(&structure, "key", need, fetch).await.unwrap();
            pages.get()
        };
        let (pushed, hour) = (Instant::now(), Duration::from_secs(3600));
        assert_eq!(pages_after(1, pushed - Duration::from_millis(1), pushed).await, 1);
        assert_eq!(pages_after(1, pushed + hour, pushed).await, 2);
        assert_eq!(pages_after(1, pushed + 2 * hour, pushed).await, 2);
        assert_eq!(pages_after(2, pushed + 3 * hour, pushed).await, 3, "another server holds the key");
    }
}
