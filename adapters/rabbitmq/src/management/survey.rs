//! Looks for the marks that job frameworks leave in a vhost, in the background.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::client::{Lane, Reply, Visit};
use super::rows::{NAMES_QUERY, Named};

/// Well within the short linger, so that a new worker's first job is still covered by it.
const INTERVAL: Duration = Duration::from_secs(10);

/// The wait after a survey is at least this many times as long as the survey, which spares a large vhost.
const REST_FACTOR: u32 = 20;
const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

const DEADLINE: Duration = Duration::from_secs(15);

/// Reads wait this long for the first survey, so that a single read is right too.
const FIRST_WAIT: Duration = Duration::from_secs(2);

/// A worker declares the first unless remote control is off, and the second unless heartbeats and gossip are.
const CELERY_EXCHANGES: [&str; 2] = ["celery.pidbox", "celeryev"];

#[derive(Clone, Debug, Default)]
pub(crate) struct Frameworks {
    pub has_celery: bool,
    /// Each `Q` that has both `Q.DQ` and `Q.XQ`.
    pub dramatiq_queues: HashSet<String>,
}

#[derive(Default)]
pub(super) struct Surveyor {
    /// `None` until the first survey has ended, well or not.
    latest: watch::Sender<Option<Arc<Frameworks>>>,
    due: Arc<Mutex<Option<Instant>>>,
    first_began: Mutex<Option<Instant>>,
}

impl Surveyor {
    /// What the latest survey found. It starts another if one is due, unless the broker has just failed.
    pub async fn frameworks(&self, visit: Option<Visit>) -> Arc<Frameworks> {
        let now = Instant::now();
        if let Some(visit) = visit {
            self.start_if_due(visit, now);
        }
        let first_began = *self.first_began.lock().get_or_insert(now);
        let _ = timeout_at(first_began + FIRST_WAIT, self.latest.subscribe().wait_for(Option::is_some)).await;
        self.latest.borrow().clone().unwrap_or_default()
    }

    fn start_if_due(&self, visit: Visit, now: Instant) {
        let mut due = self.due.lock();
        if due.is_some_and(|due| now < due) {
            return;
        }
        *due = Some(now + DEADLINE + INTERVAL);
        let (latest, due) = (self.latest.clone(), Arc::clone(&self.due));
        tokio::spawn(async move {
            let mut found = latest.borrow().as_deref().cloned().unwrap_or_default();
            let _ = timeout(DEADLINE, survey(&visit, &mut found)).await;
            latest.send_replace(Some(Arc::new(found)));
            *due.lock() = Some(Instant::now() + (now.elapsed() * REST_FACTOR).clamp(INTERVAL, LONGEST_INTERVAL));
        });
    }
}

/// What cannot be asked stays as it was. So does Celery once found, whose exchanges do not all outlive a restart.
async fn survey(visit: &Visit, found: &mut Frameworks) {
    for name in CELERY_EXCHANGES {
        if !found.has_celery {
            let path = ["exchanges", visit.vhost(), name];
            let reply = visit.get::<Named>(Lane::Survey, &path, "disable_stats=true&columns=name").await;
            found.has_celery = matches!(reply, Ok(Reply::Found { body, .. }) if body.name == name);
        }
    }
    let reply = visit.get::<Vec<Named>>(Lane::Survey, &["queues", visit.vhost()], NAMES_QUERY).await;
    if let Ok(Reply::Found { body, .. }) = reply {
        let with = |ending| body.iter().filter_map(|queue| queue.name.strip_suffix(ending)).collect::<HashSet<_>>();
        found.dramatiq_queues = with(".DQ").intersection(&with(".XQ")).map(ToString::to_string).collect();
    }
}
