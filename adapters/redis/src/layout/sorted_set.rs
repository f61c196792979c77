//! Sorted sets: `ZCOUNT` says what is due, and the lowest scores say since when, and what comes next.

use futures::future::{BoxFuture, join};
use queuewake_core::{ErrorKind, Flow, QueueSample, ReadError, Warning};
use redis::Value;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Layout, SamplesResult, presence, warn_of_unseen_work};
use crate::command::command;
use crate::reader::{KeysVersion, Reader};
use crate::watches::WatchedKey;
use crate::{errors, reply, time};

const NO_IN_FLIGHT: &str = "a sorted set does not show work in flight, so a running job cannot be seen; \
    set linger to the longest job, or lower if workers remove a member only when its job is done";

/// Scores from here on are markers for "never", such as the largest 64-bit integer, and no time in any unit.
const NEVER: f64 = 5e18;

/// A Redis sorted set.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct SortedSetSource {
    /// The sorted set.
    #[schemars(length(min = 1, max = 1024))]
    pub key: String,
    /// What a member's score means.
    #[serde(default)]
    pub score: Score,
}

/// What the score of a sorted set's member means.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Score {
    /// The time at which it is due, in seconds since 1970.
    #[default]
    UnixSeconds,
    /// The time at which it is due, in milliseconds since 1970.
    UnixMillis,
    /// No time: every member is ready.
    None,
}

/// How scores stand for times.
struct ScoreUnit {
    per_second: f64,
    /// Ranges of scores that are plainly times in another unit, each with the fix.
    wrong_units: &'static [(f64, f64, &'static str)],
}

const SECONDS: ScoreUnit = ScoreUnit {
    per_second: 1.0,
    wrong_units: &[(1e12, NEVER, "too large for seconds; set score: UnixMillis if they are milliseconds")],
};

const MILLIS: ScoreUnit = ScoreUnit {
    per_second: 1e3,
    wrong_units: &[
        (1e9, 1e10, "too small for milliseconds; set score: UnixSeconds if they are seconds"),
        (1e15, NEVER, "too large for milliseconds; write them in seconds or milliseconds"),
    ],
};

#[derive(Clone, Copy, Default, PartialEq)]
struct MemberCounts {
    members: u64,
    due: u64,
    overdue: u64,
}

#[derive(Clone, Copy)]
struct Member {
    fingerprint: u64,
    score: f64,
}

#[derive(Clone, Copy, Default)]
struct Edges {
    /// The first member that waits.
    head: Option<Member>,
    /// The first that is not due yet.
    next: Option<Member>,
}

#[derive(Clone, Copy)]
struct SortedSetState {
    version: Option<KeysVersion>,
    counts: MemberCounts,
    edges: Option<Edges>,
}

impl Layout for SortedSetSource {
    fn names(&self) -> &[String] {
        std::slice::from_ref(&self.key)
    }

    fn keys(&self) -> Vec<WatchedKey> {
        // A member that is due as it is added can be gone before any read.
        vec![WatchedKey::new(&self.key, true)]
    }

    fn read<'a>(&'a self, reader: &'a Reader) -> BoxFuture<'a, SamplesResult> {
        let unit = match self.score {
            Score::UnixSeconds => Some(&SECONDS),
            Score::UnixMillis => Some(&MILLIS),
            Score::None => None,
        };
        Box::pin(read(&self.key, unit, reader))
    }
}

async fn read(key: &str, unit: Option<&ScoreUnit>, reader: &Reader) -> SamplesResult {
    let before = reader.load_state::<SortedSetState>();
    let expect_members = reader.hinted || before.is_some_and(|before| before.counts.members > 0);
    let counts = match unit {
        Some(unit) => count_by_time(key, unit, expect_members, reader).await?,
        None => count(key, reader).await.map(|members| MemberCounts { members, due: members, overdue: members })?,
    };
    warn_of_unseen_work(reader, NO_IN_FLIGHT);

    let version = reader.version();
    let unchanged = before.filter(|before| version.is_some() && before.version == version);
    let waking = counts.due > 0 && (reader.hinted || unchanged.is_some()) && before.is_some_and(|b| b.counts.due == 0);
    let edges = match unchanged.filter(|before| before.counts == counts).and_then(|before| before.edges) {
        Some(edges) => Some(edges),
        None if waking => None,
        None => fetch_edges(key, counts, reader).await,
    };
    reader.save_state(SortedSetState { version, counts, edges });

    let Edges { head, next } = edges.unwrap_or_default();
    let mut queue = QueueSample {
        name: key.to_owned(),
        presence: presence(counts.members > 0),
        head: head.map(|head| head.fingerprint),
        ..QueueSample::default()
    };
    let Some(unit) = unit else {
        let flow = Flow { is_unordered: true, ..Flow::default() };
        return Ok(vec![QueueSample { ready: counts.members, flow, ..queue }]);
    };
    let now = reader.now();
    queue.due = counts.due;
    queue.overdue = counts.overdue;
    queue.exact_age = head.and_then(|head| time::age(head.score / unit.per_second, now));
    queue.next_due_in = next
        .map(|next| next.score / unit.per_second)
        .filter(|&due| due < time::PLAUSIBLE.end)
        .map(|due| time::between(now + reader.look_ahead.as_secs_f64(), due));
    if head.is_some_and(|head| head.score / unit.per_second < time::PLAUSIBLE.start) {
        let message = format!(
            "the lowest score of {key:?} is not a time, so it counts as due and its age is estimated; \
             set score: None if scores are priorities"
        );
        reader.warn(Warning::new("TimestampUnreadable", message));
    }
    Ok(vec![queue])
}

async fn count(key: &str, reader: &Reader) -> Result<u64, ReadError> {
    let replies = reader.request(vec![command(("ZCARD", key))]).await?;
    reply::decode(replies.first(), "ZCARD", key, reply::count)
}

async fn count_by_time(
    key: &str,
    unit: &ScoreUnit,
    expect_members: bool,
    reader: &Reader,
) -> Result<MemberCounts, ReadError> {
    if !expect_members && count(key, reader).await? == 0 {
        return Ok(MemberCounts::default());
    }
    let clock_was_off = reader.check_clock();
    let counts = count_at(key, unit, reader.now(), reader).await?;
    if clock_was_off() { count_at(key, unit, reader.now(), reader).await } else { Ok(counts) }
}

async fn count_at(key: &str, unit: &ScoreUnit, now: f64, reader: &Reader) -> Result<MemberCounts, ReadError> {
    let up_to = |time: f64| command(("ZCOUNT", key, "-inf", time * unit.per_second));
    let mut commands = vec![command(("ZCARD", key)), up_to(now + reader.look_ahead.as_secs_f64()), up_to(now)];
    commands.extend(unit.wrong_units.iter().map(|&(low, high, _)| command(("ZCOUNT", key, low, high))));
    let replies = reader.request(commands).await?;

    let members = reply::decode(replies.first(), "ZCARD", key, reply::count)?;
    let counted = |index| reply::decode(replies.get(index), "ZCOUNT", key, reply::count);
    let due = counted(1)?;
    let overdue = counted(2)?;
    for (index, (.., fix)) in unit.wrong_units.iter().enumerate() {
        if counted(3 + index)? > 0 {
            let message = format!("{key:?} has scores that are {fix}, or score: None if they are not times");
            return Err(ReadError::new(ErrorKind::WrongType, message));
        }
    }
    // The set may change between two commands.
    let due = due.max(overdue);
    Ok(MemberCounts { members: members.max(due), due, overdue })
}

async fn fetch_edges(key: &str, counts: MemberCounts, reader: &Reader) -> Option<Edges> {
    let head = fetch_member(key, 0, (counts.overdue > 0).then_some(0), reader);
    let next = fetch_member(key, 1, (counts.members > counts.due).then_some(counts.due), reader);
    let (head, next) = join(head, next).await;
    match (head, next) {
        (Ok(head), Ok(next)) => Some(Edges { head, next }),
        (Err(warning), _) | (_, Err(warning)) => {
            reader.warn(warning);
            None
        }
    }
}

async fn fetch_member(key: &str, slot: usize, rank: Option<u64>, reader: &Reader) -> Result<Option<Member>, Warning> {
    let Some(rank) = rank else { return Ok(None) };
    match reader.fetch(slot, command(("ZRANGE", key, rank, rank, "WITHSCORES"))).await {
        Err(missed) => Err(missed.warning(key, "its age and next due time are not known")),
        Ok(Value::ServerError(error)) => {
            Err(Warning::new("AgeUnknown", errors::refusal(&error, "ZRANGE", key).message))
        }
        Ok(found) => Ok(reply::first_scored(&found)
            .map(|(member, score)| Member { fingerprint: reply::fingerprint((member, score.to_bits())), score })),
    }
}
