//! Lets a sleeping source rest: its last sample is repeated, and one `EXISTS` confirms that for a thousand sources.
//!
//! Redis has no empty lists, sets or hashes. So while all of a source's keys are absent, `EXISTS` is as good as a full
//! read, even if pushes are lost or the database is swapped. It cannot show a change within a key that exists, so such
//! a source rests only on a connection that has been seen to push, and is read in full more often.

use std::sync::Arc;
use std::time::Duration;

use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use parking_lot::Mutex;
use queuewake_core::{QueueSample, ReadError, Sample};
use redis::Cmd;

use crate::batch::Batch;
use crate::reply;
use crate::watches::{Rest, SourceState};

/// A job that has just passed through may show in a framework's records this much later.
const QUIET_FOR: Duration = Duration::from_secs(15);

/// The time between full reads while no key exists. They only renew the warnings.
const WITHOUT_KEYS: Duration = Duration::from_secs(60);

/// The same while some key exists. It bounds how late a change is seen that Redis does not push.
const WITH_KEYS: Duration = Duration::from_secs(15);

/// One `EXISTS` ends with the source that reaches this many keys, which take Redis under a millisecond.
const KEYS_IN_A_CHECK: usize = 2048;

/// Whether the keys of some resting sources are as they were.
pub type Check = Shared<BoxFuture<'static, Result<bool, ReadError>>>;

/// For each source, the check that can replace its read. Pass `None` for a source that is not asleep.
pub fn checks<'a>(
    batch: &Arc<Batch>,
    sources: impl Iterator<Item = Option<&'a Mutex<SourceState>>>,
) -> Vec<Option<Check>> {
    let mut commands = Vec::<(Cmd, u64)>::new();
    let mut places = Vec::new();
    for state in sources {
        let place = state.and_then(|state| {
            let state = state.lock();
            let existing = state.rest.as_ref().filter(|rest| rest.holds(state.changes))?.existing?;
            if commands.last().is_none_or(|(command, _)| command.args_iter().len() > KEYS_IN_A_CHECK) {
                commands.push((redis::cmd("EXISTS"), 0));
            }
            let (command, expected) = commands.last_mut()?;
            add_keys(command, &state);
            *expected += existing;
            Some(commands.len() - 1)
        });
        places.push(place);
    }
    let check = |(command, expected)| {
        let batch = batch.clone();
        async move { Ok(count(&batch, command).await? == Some(expected)) }.boxed().shared()
    };
    let checks: Vec<Check> = commands.into_iter().map(check).collect();
    places.into_iter().map(|place| Some(checks[place?].clone())).collect()
}

/// The sample of a resting source whose check has ended. `None` ends the rest.
pub fn repeat(state: &mut SourceState, is_confirmed: bool) -> Option<Sample> {
    // Redis sends a push before any later reply, so the count of pushes is up to date.
    state.rest.take_if(|rest| !is_confirmed || rest.changes != state.changes);
    let rest = state.rest.as_ref()?;
    let mut sample = rest.sample.clone();
    for queue in &mut sample.queues {
        queue.next_due_in = queue.next_due_in.map(|wait| wait.saturating_sub(rest.read_at.elapsed()));
    }
    Some(sample)
}

/// Begins a rest, if the full read that gave this sample allows one.
pub async fn begin(batch: &Batch, state: &Mutex<SourceState>, before: Option<Box<Rest>>, sample: &Sample) {
    let mut command = redis::cmd("EXISTS");
    let (changes, known) = {
        let mut state = state.lock();
        let is_quiet = state.changed_at.is_some_and(|at| at + QUIET_FOR <= batch.began);
        // In a cluster, a key can be made on another node while its slot moves, and no push says so.
        if !is_quiet || !is_idle(sample) || batch.routing.servers.is_cluster() {
            return;
        }
        let before = before.filter(|rest| rest.changes == state.changes);
        if before.as_ref().is_some_and(|rest| rest.existing.is_none() && rest.holds(state.changes)) {
            state.rest = before;
            return;
        }
        add_keys(&mut command, &state);
        (state.changes, before.and_then(|rest| rest.existing))
    };
    let existing = match known {
        Some(known) => Some(known),
        None => count(batch, command).await.unwrap_or(None),
    };
    let existing = existing.filter(|&existing| existing == 0 || batch.watches.has_pushed());
    let longest = if existing > Some(0) { WITH_KEYS } else { WITHOUT_KEYS };
    // Sources that began together should not all be read in one poll.
    let longest = longest.mul_f64(1.0 - fastrand::f64() / 4.0);
    let length = sample.queues.iter().filter_map(|queue| queue.next_due_in).fold(longest, Duration::min);
    let rest = Rest { changes, read_at: batch.began, until: batch.began + length, existing, sample: sample.clone() };
    state.lock().rest = Some(Box::new(rest));
}

fn is_idle(sample: &Sample) -> bool {
    let is_empty = |queue: &QueueSample| queue.ready == 0 && !queue.has_work() && !queue.depth().is_unread();
    // A fetch that failed may have been of the next due time.
    let is_whole = sample.warnings.iter().all(|warning| warning.reason != "ItemsUnread");
    sample.queues.iter().all(is_empty) && is_whole && !sample.missed_pushes
}

fn add_keys(command: &mut Cmd, state: &SourceState) {
    for key in &state.keys {
        command.arg(&*key.name);
    }
}

async fn count(batch: &Batch, command: Cmd) -> Result<Option<u64>, ReadError> {
    batch.routing.prepare().await?;
    let (replies, _) = batch.request(vec![command]).await?;
    Ok(replies.first().and_then(reply::count))
}
