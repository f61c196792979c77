//! Goes through structures whose entries must be read to be counted, once for all signals.
//!
//! A pass goes on from poll to poll until it is complete, whatever changes meanwhile.
//! It is then kept until its key changes.

mod progress;

use std::collections::HashMap;
use std::sync::{Arc, Weak};
use std::time::Duration;

use parking_lot::Mutex;
use queuewake_core::ReadError;
use redis::{Cmd, Value};
use tokio::time::Instant;

pub use self::progress::{KeyShape, ScanFormat, ScanResult, ScannedJob, WAKE_RATE};
use self::progress::{Progress, StopReason};
use crate::errors;
use crate::payloads::{FetchError, TOO_LARGE_PAUSE};

/// The longest pause between the passes over a key that keeps changing, which bounds how late a wake can be.
const MAX_PAUSE: Duration = Duration::from_secs(10);

/// Of a key that has changed since, an older pass gives only a lower bound.
const MAX_PASS_AGE: Duration = Duration::from_secs(60);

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
    /// The one before, which is used while the latest is under way.
    previous: Option<Pass>,
}

struct Pass {
    server: u64,
    began: Instant,
    /// When it had first gone far enough.
    ended: Option<Instant>,
    /// When the read that started it began. A key pushes once and then stays silent until a read touches it, so after
    /// any later push there may be changes that neither a push nor this pass saw.
    tracked_since: Instant,
    /// The key's length then. Not every change pushes: `SWAPDB` does not.
    length: u64,
    /// When a page last failed to come.
    missed: Option<Instant>,
    progress: Progress,
    bytes_per_second: usize,
}

/// How recent a scan must be to serve one read.
#[derive(Clone, Copy)]
pub struct ScanRequest {
    /// The serial of the connection to the key's server. A pass on another connection is never used.
    pub server: u64,
    /// A scan that began after this saw the key as it was during this read, or during its second read.
    pub fresh_after: Instant,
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
    pub async fn run<F: Future<Output = Result<Value, FetchError>>>(
        &self,
        format: &ScanFormat,
        key: &str,
        request: ScanRequest,
        fetch: impl Fn(Cmd, usize) -> F,
    ) -> Result<ScanResult, ReadError> {
        let Passes { latest, previous } = &mut *self.0.lock().await;
        // A pass that has got nothing yet may as well start now.
        latest.take_if(|pass| {
            pass.server != request.server || (pass.progress.bytes == 0 && pass.began < request.fresh_after)
        });
        latest.take_if(|pass| pass.ended.is_none() && pass.missed.is_some_and(|at| at.elapsed() > ABANDONED_AFTER));
        if let Some(outdated) = latest.take_if(|pass| pass.is_outdated(request)) {
            *previous = Some(outdated);
        }
        let pass = latest.get_or_insert_with(|| Pass {
            server: request.server,
            began: Instant::now(),
            ended: None,
            tracked_since: request.read_began,
            length: request.length,
            missed: None,
            progress: Progress::default(),
            bytes_per_second: format.bytes_per_second,
        });
        while pass.missed.is_none_or(|missed| missed < request.read_began)
            && let Some((command, size)) = pass.progress.next_page(format, key, request.horizon)
        {
            let verb = format.shape.verb();
            match fetch(command, size).await {
                Ok(Value::ServerError(error)) => return Err(errors::refusal(&error, verb, key)),
                Ok(page) => pass.progress.take_page(format, &page).ok_or_else(|| errors::bad_reply(verb))?,
                Err(FetchError::TooLarge) => pass.progress.page_was_too_large(),
                Err(FetchError::Unavailable) => pass.missed = Some(Instant::now()),
            }
        }
        if pass.progress.next_page(format, key, request.horizon).is_none() {
            pass.ended.get_or_insert_with(Instant::now);
            *previous = None;
        }
        let found = pass.found(request);
        let fallback = previous.as_mut().map(|previous| previous.found(request)).filter(|found| found.is_complete);
        Ok(fallback.unwrap_or(found))
    }
}

impl Pass {
    /// It shows the key as it is during this read.
    fn is_current(&self, request: ScanRequest) -> bool {
        let is_unchanged = request.changed_at.is_some_and(|changed_at| changed_at <= self.tracked_since)
            && request.length == self.length;
        self.began >= request.fresh_after || is_unchanged
    }

    fn pause(&self) -> Duration {
        Duration::from_secs_f64(self.progress.bytes as f64 / self.bytes_per_second as f64).min(MAX_PAUSE)
    }

    /// Whether it is time for a new pass.
    fn is_outdated(&self, request: ScanRequest) -> bool {
        let age = self.began.elapsed();
        if self.progress.stop == Some(StopReason::TooLarge) {
            return age >= TOO_LARGE_PAUSE;
        }
        if self.ended.is_none() || self.is_current(request) {
            return false;
        }
        if self.progress.stop == Some(StopReason::Bound) {
            return age >= MAX_PASS_AGE;
        }
        age >= self.pause() || request.not_before > Some(self.began)
    }

    /// A large key that keeps changing is never seen as it is now. So a pass counts as complete for as long as the
    /// next one should take to replace it.
    fn is_recent_enough(&self, request: ScanRequest) -> bool {
        let Some(ended) = self.ended else { return false };
        let lifetime = (2 * self.pause() + 3 * (ended - self.began)).min(MAX_PASS_AGE);
        self.began.elapsed() < lifetime && request.not_before <= Some(self.began)
    }

    fn found(&mut self, request: ScanRequest) -> ScanResult {
        let mut found = self.progress.found(request.horizon);
        found.is_complete &=
            self.server == request.server && (self.is_current(request) || self.is_recent_enough(request));
        found
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test]
    async fn a_push_between_the_count_and_the_scan_forces_another_scan() {
        let format = ScanFormat {
            name: "jobs",
            shape: KeyShape::Schedule,
            parse: |_| ScannedJob::default(),
            bytes_per_second: WAKE_RATE,
        };
        let (scan, pages) = (Scan::default(), Cell::new(0));
        let pages_after = async |server, read_began, changed_at| {
            let request = ScanRequest {
                server,
                fresh_after: read_began,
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
            scan.run(&format, "key", request, fetch).await.unwrap();
            pages.get()
        };
        let (pushed, hour) = (Instant::now(), Duration::from_secs(3600));
        assert_eq!(pages_after(1, pushed - Duration::from_millis(1), pushed).await, 1);
        assert_eq!(pages_after(1, pushed + hour, pushed).await, 2);
        assert_eq!(pages_after(1, pushed + 2 * hour, pushed).await, 2);
        assert_eq!(pages_after(2, pushed + 3 * hour, pushed).await, 3, "another server holds the key");
    }
}
