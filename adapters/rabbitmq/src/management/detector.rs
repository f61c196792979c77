//! Detects Celery and Dramatiq by the exchanges and queues that they declare, in the background.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::client::{Reply, RequestKind, Requester};
use super::rows::{NAMES_QUERY, Named};

/// Well within the 30 s default linger, so that a new worker's first job is safe until its framework is detected.
const INTERVAL: Duration = Duration::from_secs(10);

/// The wait after a check is at least this many times as long as the check, which spares a large vhost.
const PAUSE_FACTOR: u32 = 20;
const MAX_INTERVAL: Duration = Duration::from_secs(60);

const DEADLINE: Duration = Duration::from_secs(15);

/// Reads wait this long for the first check, so that a single read is right too.
const FIRST_WAIT: Duration = Duration::from_secs(2);

/// A worker declares the first unless remote control is off, and the second unless heartbeats and gossip are.
const CELERY_EXCHANGES: [&str; 2] = ["celery.pidbox", "celeryev"];

#[derive(Clone, Debug, Default)]
pub(crate) struct DetectedFrameworks {
    pub has_celery: bool,
    /// Each `Q` that has both `Q.DQ` and `Q.XQ`.
    pub dramatiq_queues: HashSet<String>,
}

#[derive(Default)]
pub(super) struct FrameworkDetector {
    /// `None` until the first check has ended, even in failure.
    latest: watch::Sender<Option<Arc<DetectedFrameworks>>>,
    due: Arc<Mutex<Option<Instant>>>,
    first_began: Mutex<Option<Instant>>,
}

impl FrameworkDetector {
    /// What the latest check found. It starts another if one is due, unless the broker has just failed.
    pub async fn frameworks(&self, requester: Option<Requester>) -> Arc<DetectedFrameworks> {
        let now = Instant::now();
        if let Some(requester) = requester {
            self.start_if_due(requester, now);
        }
        let first_began = *self.first_began.lock().get_or_insert(now);
        let _ = timeout_at(first_began + FIRST_WAIT, self.latest.subscribe().wait_for(Option::is_some)).await;
        self.latest.borrow().clone().unwrap_or_default()
    }

    fn start_if_due(&self, requester: Requester, now: Instant) {
        let mut due = self.due.lock();
        if due.is_some_and(|due| now < due) {
            return;
        }
        *due = Some(now + DEADLINE + INTERVAL);
        let latest = self.latest.clone();
        let due = Arc::clone(&self.due);
        tokio::spawn(async move {
            let mut found = latest.borrow().as_deref().cloned().unwrap_or_default();
            let _ = timeout(DEADLINE, detect(&requester, &mut found)).await;
            latest.send_replace(Some(Arc::new(found)));
            *due.lock() = Some(Instant::now() + (now.elapsed() * PAUSE_FACTOR).clamp(INTERVAL, MAX_INTERVAL));
        });
    }
}

/// A failed request leaves `found` as it was. Celery stays found, since not all of its exchanges outlive a restart.
async fn detect(requester: &Requester, found: &mut DetectedFrameworks) {
    for name in CELERY_EXCHANGES {
        if !found.has_celery {
            let path = ["exchanges", requester.vhost(), name];
            let reply = requester.get::<Named>(RequestKind::Detection, &path, "disable_stats=true&columns=name").await;
            found.has_celery = matches!(reply, Ok(Reply::Found { body, .. }) if body.name == name);
        }
    }
    let reply = requester.get::<Vec<Named>>(RequestKind::Detection, &["queues", requester.vhost()], NAMES_QUERY).await;
    if let Ok(Reply::Found { body, .. }) = reply {
        let with = |ending| body.iter().filter_map(|queue| queue.name.strip_suffix(ending)).collect::<HashSet<_>>();
        found.dramatiq_queues = with(".DQ").intersection(&with(".XQ")).map(ToString::to_string).collect();
    }
}
