use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use futures::stream::{self, BoxStream};
use parking_lot::Mutex;
use queuewake_core::{Answer, ErrorKind, QueueSample, ReadError, Sample, SourceId, Urgency};

use super::*;

enum Script {
    Answers,
    /// Fails this many times first.
    Fails(AtomicUsize),
    Hangs,
    /// Always has work that comes due in a quarter of a second.
    Timer,
}

struct Scripted {
    in_bulk: bool,
}

impl Broker for Scripted {
    type Source = Script;

    fn read(&self, queries: Vec<Query<Script>>) -> BoxStream<'_, Answer> {
        let answers = queries.into_iter().filter_map(|query| match &*query.source {
            Script::Hangs => None,
            Script::Timer => {
                let queue = QueueSample { next_due_in: Some(Duration::from_millis(250)), ..QueueSample::default() };
                Some((query.id, Ok(Sample { queues: vec![queue], ..Sample::default() })))
            }
            Script::Fails(left)
                if left.try_update(Ordering::SeqCst, Ordering::SeqCst, |n| n.checked_sub(1)).is_ok() =>
            {
                Some((query.id, Err(ReadError::new(ErrorKind::Connection, "refused"))))
            }
            _ => Some((query.id, Ok(Sample::default()))),
        });
        stream::iter(answers).chain(stream::pending()).boxed()
    }

    /// The third source is written to every millisecond.
    fn hints(&self) -> BoxStream<'_, Hint> {
        let hint = Hint { id: SourceId(2), traffic: true };
        stream::repeat(hint).then(|hint| tokio::time::sleep(Duration::from_millis(1)).map(move |()| hint)).boxed()
    }

    fn reads_in_bulk(&self) -> bool {
        self.in_bulk
    }

    fn forget(&self, _: SourceId) {}
}

impl Sink for &Mutex<Vec<ReadOutcome>> {
    fn outcomes(&self, outcomes: Vec<ReadOutcome>) {
        self.lock().extend(outcomes);
    }

    fn hint(&self, _: Hint) -> bool {
        true
    }

    fn requests(&self) -> broadcast::Receiver<SourceId> {
        broadcast::channel(1).1
    }
}

async fn ten_seconds_of<const N: usize>(scripts: [Script; N]) -> [(Vec<ErrorKind>, usize); N] {
    outcomes_within(10, Scripted { in_bulk: false }, scripts).await
}

/// For each script, the errors among so many seconds of outcomes, and how many reads succeeded.
async fn outcomes_within<const N: usize>(
    seconds: u64,
    broker: Scripted,
    scripts: [Script; N],
) -> [(Vec<ErrorKind>, usize); N] {
    let urgency = Urgency::default();
    urgency.set(true);
    let query = |(id, script)| Query {
        id: SourceId(id),
        source: Arc::new(script),
        look_ahead: Duration::ZERO,
        urgency: urgency.clone(),
    };
    let plan = PollPlan {
        interval: Duration::from_secs(1),
        longest_interval: Duration::from_secs(20),
        queries: (0..).zip(scripts).map(query).collect(),
    };
    let ((_sender, plan), outcomes) = (watch::channel(plan), Mutex::new(Vec::new()));
    let _ = tokio::time::timeout(Duration::from_secs(seconds), poll(broker, plan, &outcomes)).await;
    let outcomes = outcomes.into_inner();
    std::array::from_fn(|index| {
        let results = outcomes.iter().filter(|outcome| outcome.id.0 == index as u64).map(|outcome| &outcome.result);
        (results.clone().filter_map(|r| Some(r.as_ref().err()?.kind)).collect(), results.flatten().count())
    })
}

#[tokio::test(start_paused = true)]
async fn one_failure_is_retried_unseen_and_two_are_reported() {
    let [once, twice] = ten_seconds_of([Script::Fails(1.into()), Script::Fails(2.into())]).await;
    assert_eq!((once.0, twice.0), (vec![], vec![ErrorKind::Connection]));
    assert!(once.1 >= 9 && twice.1 >= 9);
}

#[tokio::test(start_paused = true)]
async fn a_source_that_hangs_times_out_and_delays_no_other() {
    let [hanging, other] = outcomes_within(60, Scripted { in_bulk: false }, [Script::Hangs, Script::Answers]).await;
    assert_eq!(hanging, (vec![ErrorKind::Timeout], 0));
    assert!(other.0.is_empty() && other.1 >= 60, "{other:?}");
}

#[tokio::test(start_paused = true)]
async fn a_crowd_of_slow_reads_puts_off_only_a_poll_in_bulk_and_not_for_longer_than_a_read() {
    let script = |index| if index == 0 { Script::Answers } else { Script::Hangs };
    let [(_, beside_1000), ..] =
        outcomes_within::<1001>(10, Scripted { in_bulk: true }, std::array::from_fn(script)).await;
    let [(_, beside_1001), ..] =
        outcomes_within::<1002>(50, Scripted { in_bulk: true }, std::array::from_fn(script)).await;
    assert!(beside_1000 >= 10 && (3..=6).contains(&beside_1001), "{beside_1000} and {beside_1001} reads");
    let [(_, one_by_one), ..] = ten_seconds_of::<1002>(std::array::from_fn(script)).await;
    assert!(one_by_one >= 10, "{one_by_one} reads");
}

#[tokio::test(start_paused = true)]
async fn hints_and_due_times_bring_reads_forward_at_a_bounded_rate() {
    let [quiet, timer, hinted] = ten_seconds_of([Script::Answers, Script::Timer, Script::Answers]).await;
    assert!((10..=11).contains(&quiet.1), "{quiet:?}");
    assert!((40..=51).contains(&timer.1), "{timer:?}");
    assert!((190..=215).contains(&hinted.1), "{hinted:?}");
}

#[tokio::test(start_paused = true)]
async fn slowed_hints_wait_only_after_a_first_that_is_read_at_once() {
    let query =
        Query { id: SourceId(1), source: Arc::new(()), look_ahead: Duration::ZERO, urgency: Urgency::default() };
    let (mut schedule, now) = (Schedule::default(), Instant::now());
    schedule.replace(&[query], now);
    schedule.slow_hints(4.0);
    let waits = [(); 2].map(|()| {
        schedule.start_extras(now);
        let outcome = ReadOutcome {
            id: SourceId(1),
            asked: now.into_std(),
            interval: Duration::ZERO,
            result: Ok(Sample::default()),
        };
        schedule.finish(outcome, now);
        schedule.hint(SourceId(1), now);
        schedule.next_extra().unwrap() - now
    });
    assert_eq!(waits, [Duration::ZERO, Duration::from_millis(200)]);
}
