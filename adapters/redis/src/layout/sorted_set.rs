//! Sorted sets: `ZCOUNT` says what is due, and the lowest scores say since when, and what comes next.

use futures::future::{BoxFuture, join};
use queuewake_core::{ErrorKind, Flow, QueueSample, ReadError, Warning};
use redis::Value;

use super::{Layout, Queues, command, presence, warn_of_unseen_work};
use crate::reader::{Reader, Version};
use crate::watches::WatchedKey;
use crate::{Score, SortedSetSource, errors, reply, time};

const NO_IN_FLIGHT: &str = "a sorted set does not show work in flight, so a running job cannot be seen; \
    set linger to the longest job, or lower if workers remove a member only when its job is done";

/// Scores from here on are markers for "never", such as the largest 64-bit integer, and no time in any unit.
const NEVER: f64 = 5e18;

/// How scores stand for times.
struct Unit {
    per_second: f64,
    /// Ranges of scores that are plainly times in another unit, each with the fix.
    mistakes: &'static [(f64, f64, &'static str)],
}

const SECONDS: Unit = Unit {
    per_second: 1.0,
    mistakes: &[(1e12, NEVER, "too large for seconds; set score: UnixMillis if they are milliseconds")],
};

const MILLIS: Unit = Unit {
    per_second: 1e3,
    mistakes: &[
        (1e9, 1e10, "too small for milliseconds; set score: UnixSeconds if they are seconds"),
        (1e15, NEVER, "too large for milliseconds; write them in seconds or milliseconds"),
    ],
};

#[derive(Clone, Copy, Default, PartialEq)]
struct Tally {
    members: u64,
    due: u64,
    overdue: u64,
}

#[derive(Clone, Copy)]
struct Member {
    fingerprint: u64,
    score: f64,
}

/// The first member that waits, and the first that is not due yet.
type Edges = (Option<Member>, Option<Member>);

#[derive(Clone, Copy)]
struct Memory {
    version: Option<Version>,
    tally: Tally,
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

    fn read<'a>(&'a self, reader: &'a Reader) -> BoxFuture<'a, Queues> {
        let unit = match self.score {
            Score::UnixSeconds => Some(&SECONDS),
            Score::UnixMillis => Some(&MILLIS),
            Score::None => None,
        };
        Box::pin(read(&self.key, unit, reader))
    }
}

async fn read(key: &str, unit: Option<&Unit>, reader: &Reader) -> Queues {
    let before = reader.recall::<Memory>();
    let expect_members = reader.hinted || before.is_some_and(|before| before.tally.members > 0);
    let tally = match unit {
        Some(unit) => count_by_time(key, unit, expect_members, reader).await?,
        None => count(key, reader).await.map(|members| Tally { members, due: members, overdue: members })?,
    };
    warn_of_unseen_work(reader, NO_IN_FLIGHT);

    let version = reader.version();
    let unwritten = before.filter(|before| version.is_some() && before.version == version);
    let waking = tally.due > 0 && (reader.hinted || unwritten.is_some()) && before.is_some_and(|b| b.tally.due == 0);
    let edges = match unwritten.filter(|before| before.tally == tally).and_then(|before| before.edges) {
        Some(edges) => Some(edges),
        None if waking => None,
        None => fetch_edges(key, tally, reader).await,
    };
    reader.remember(Memory { version, tally, edges });

    let (head, next) = edges.unwrap_or_default();
    let mut queue = QueueSample {
        name: key.to_owned(),
        presence: presence(tally.members > 0),
        head: head.map(|head| head.fingerprint),
        ..QueueSample::default()
    };
    let Some(unit) = unit else {
        let flow = Flow { is_unordered: true, ..Flow::default() };
        return Ok(vec![QueueSample { ready: tally.members, flow, ..queue }]);
    };
    let now = reader.now();
    (queue.due, queue.overdue) = (tally.due, tally.overdue);
    queue.exact_age = head.and_then(|head| time::age(head.score / unit.per_second, now));
    queue.next_due_in = next
        .map(|next| next.score / unit.per_second)
        .filter(|&due| due < time::PLAUSIBLE.end)
        .map(|due| time::between(now + reader.look_ahead.as_secs_f64(), due));
    if head.is_some_and(|head| head.score / unit.per_second < time::PLAUSIBLE.start) {
        let message = format!(
            "the lowest score of {key:?} is no time, so it counts as due and its age is estimated; \
             set score: None if scores are priorities"
        );
        reader.warn(Warning::new("TimestampUnreadable", message));
    }
    Ok(vec![queue])
}

async fn count(key: &str, reader: &Reader) -> Result<u64, ReadError> {
    let replies = reader.ask(vec![command(("ZCARD", key))]).await?;
    reply::decode(replies.first(), "ZCARD", key, reply::count)
}

async fn count_by_time(key: &str, unit: &Unit, expect_members: bool, reader: &Reader) -> Result<Tally, ReadError> {
    if !expect_members && count(key, reader).await? == 0 {
        return Ok(Tally::default());
    }
    let clock_was_off = reader.check_clock();
    let tally = count_at(key, unit, reader.now(), reader).await?;
    if clock_was_off() { count_at(key, unit, reader.now(), reader).await } else { Ok(tally) }
}

async fn count_at(key: &str, unit: &Unit, now: f64, reader: &Reader) -> Result<Tally, ReadError> {
    let up_to = |time: f64| command(("ZCOUNT", key, "-inf", time * unit.per_second));
    let mut commands = vec![command(("ZCARD", key)), up_to(now + reader.look_ahead.as_secs_f64()), up_to(now)];
    commands.extend(unit.mistakes.iter().map(|&(low, high, _)| command(("ZCOUNT", key, low, high))));
    let replies = reader.ask(commands).await?;

    let members = reply::decode(replies.first(), "ZCARD", key, reply::count)?;
    let counted = |index| reply::decode(replies.get(index), "ZCOUNT", key, reply::count);
    let (due, overdue) = (counted(1)?, counted(2)?);
    for (index, (.., fix)) in unit.mistakes.iter().enumerate() {
        if counted(3 + index)? > 0 {
            let message = format!("{key:?} has scores that are {fix}, or score: None if they are not times");
            return Err(ReadError::new(ErrorKind::WrongType, message));
        }
    }
    // The set may change between two commands.
    let due = due.max(overdue);
    Ok(Tally { members: members.max(due), due, overdue })
}

async fn fetch_edges(key: &str, tally: Tally, reader: &Reader) -> Option<Edges> {
    let head = fetch_member(key, 0, (tally.overdue > 0).then_some(0), reader);
    let next = fetch_member(key, 1, (tally.members > tally.due).then_some(tally.due), reader);
    let (head, next) = join(head, next).await;
    head.and_then(|head| Ok((head, next?))).map_err(|warning| reader.warn(warning)).ok()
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
