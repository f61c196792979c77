//! Each rule passes a history just inside its bound, and fails one just outside.

use super::*;
use crate::history::{CanaryState, Job, Life, Measure, Message, Outage, Sample, Stop};
use crate::plan::{Action, Fault, Target};
use crate::queues::Broker;

const REDIS: Target = Target::Broker(Broker::Redis);
const SILENCE: Action = Action::CutOff { silently: true };

/// A sound run. A workload of each mode sleeps and wakes in its first seconds.
fn sound() -> History {
    let samples = (0..150).map(|turn| Sample { at: Time::from(turn * 2), process: 1, values: [20; 5] });
    let history = History { samples: samples.collect(), end: 300.0, ..Default::default() };
    let history = history.scaled(Queue::Quorum, &[(0.0, 0), (1.0, 1), (5.0, 0)]);
    history.scaled(Queue::Stream, &[(0.0, 0), (1.0, 2), (5.0, 0)]).sent(Queue::Stream, 1, 0.9, Some(2.0))
}

impl History {
    fn scaled(mut self, queue: Queue, counts: &[(Time, u32)]) -> Self {
        self.counts.extend(counts.iter().map(|&(at, replicas)| Count { queue, replicas, after: at, by: at }));
        self
    }

    fn sent(mut self, queue: Queue, count: usize, sent: Time, done: Option<Time>) -> Self {
        self.messages.extend(vec![Message { queue, body: "job".into(), sent, started: None, done }; count]);
        self
    }

    fn with(mut self, target: Target, action: Action, began: Time, over: Time) -> Self {
        self.outages.push(Outage { fault: Fault { target, action }, began, in_force: began, lifted: over, over });
        self
    }

    fn broken(&self) -> Vec<Rule> {
        check(self).violations.into_iter().map(|(rule, _)| rule).collect()
    }

    /// Those of these times at which the list may not fall to zero.
    fn forbidden(&self, times: &[Time]) -> Vec<Time> {
        let is_forbidden = |at: &Time| {
            let broken = self.clone().scaled(Queue::List, &[(0.0, 2), (*at, 0)]).broken();
            assert!(
                broken.iter().all(|rule| matches!(rule, Rule::BlindScaleDown | Rule::EarlyScaleDown)),
                "{broken:?}"
            );
            !broken.is_empty()
        };
        times.iter().copied().filter(is_forbidden).collect()
    }
}

#[test]
fn a_sound_run_passes_and_an_empty_one_does_not() {
    assert_eq!(sound().broken(), []);
    assert_eq!(History::default().broken(), [Rule::NoEvidence; 4]);
}

#[test]
fn a_long_run_must_have_a_hold_and_an_unhindered_wake_to_judge() {
    let long = History { end: 720.0, ..sound() }.scaled(Queue::List, &[(0.0, 1), (200.0, 0)]);
    assert_eq!(long.broken(), [Rule::NoEvidence]);
    let held = long.with(REDIS, SILENCE, 100.0, 120.0);
    assert_eq!(held.broken(), []);
    assert_eq!(held.with(Target::ApiServer, Action::Throttle, 0.5, 3.0).broken(), [Rule::NoEvidence]);
}

#[test]
fn a_fall_while_blind_is_told_from_one_that_comes_too_soon_after() {
    let fall = |at| sound().with(REDIS, SILENCE, 100.0, 114.0).scaled(Queue::List, &[(0.0, 2), (at, 0)]).broken();
    assert_eq!([fall(113.9), fall(114.1)].concat(), [Rule::BlindScaleDown, Rule::EarlyScaleDown]);
}

#[test]
fn replicas_may_not_fall_past_the_blind_bound_or_before_it_is_made_up_for() {
    for action in [Action::Kill, Action::Freeze, SILENCE, Action::Rotate] {
        let history = sound().with(REDIS, action, 100.0, 114.0);
        assert_eq!(history.forbidden(&[99.0, 109.9, 110.1, 119.9, 120.1]), [110.1, 119.9]);
    }
    assert_eq!(sound().with(REDIS, SILENCE, 100.0, 200.0).forbidden(&[209.9, 210.1]), [209.9]);
    assert!(sound().with(Target::Broker(Broker::RabbitMq), SILENCE, 100.0, 200.0).forbidden(&[150.0]).is_empty());
}

#[test]
fn one_replica_that_sees_is_enough() {
    let one_frozen = sound().with(Target::Replica(0), Action::Freeze, 100.0, 120.0);
    assert!(one_frozen.forbidden(&[115.0, 120.1]).is_empty());
    for action in [Action::Freeze, Action::Kill] {
        assert_eq!(one_frozen.clone().with(Target::Replica(1), action, 100.0, 125.0).forbidden(&[120.1]), [120.1]);
    }
}

#[test]
fn overlapping_faults_are_one_blind_period_whose_debt_a_new_process_may_forget() {
    let history = sound().with(REDIS, SILENCE, 100.0, 107.0).with(REDIS, Action::Kill, 106.0, 113.0);
    assert_eq!(history.forbidden(&[112.0, 115.0]), [112.0, 115.0]);
    assert_eq!(history.with(Target::Replica(0), Action::Kill, 101.0, 102.0).forbidden(&[112.0, 115.0]), [112.0]);
}

#[test]
fn a_write_that_a_frozen_api_server_kept_waiting_is_dated_before_the_freeze() {
    let history = sound().with(REDIS, SILENCE, 100.0, 130.0).with(Target::ApiServer, Action::Freeze, 101.0, 120.0);
    assert_eq!(history.forbidden(&[120.5, 123.0]), [123.0]);
}

#[test]
fn replicas_may_not_fall_below_work_that_any_recent_reading_had() {
    let fall = |queue, messages, sent| {
        sound().scaled(queue, &[(0.0, 3), (100.0, 1), (200.0, 0)]).sent(queue, messages, sent, Some(101.0)).broken()
    };
    assert_eq!(fall(Queue::List, 5, 89.9), [Rule::ScaleDownBelowWork]);
    assert_eq!(fall(Queue::Quorum, 5, 84.9), [Rule::ScaleDownBelowWork]);
    assert_eq!([fall(Queue::List, 4, 89.9), fall(Queue::List, 5, 90.1), fall(Queue::Quorum, 5, 85.1)].concat(), []);
}

#[test]
fn the_step_to_zero_may_not_stop_a_job_that_a_reading_had_to_show() {
    let fall = |history: History, started| {
        let mut history = history.scaled(Queue::List, &[(0.0, 1), (100.0, 0)]).sent(Queue::List, 1, 95.0, Some(101.0));
        history.messages.last_mut().unwrap().started = Some(started);
        history.broken()
    };
    assert_eq!(fall(sound(), 96.9), [Rule::JobCutShort]);
    assert_eq!(fall(sound(), 97.1), []);
    assert_eq!(fall(sound().with(REDIS, Action::Slow, 80.0, 120.0), 96.9), []);
}

#[test]
fn a_slow_broker_and_large_payloads_blind_nobody() {
    for action in [Action::Slow, Action::LargePayloads] {
        assert!(sound().with(REDIS, action, 100.0, 130.0).forbidden(&[115.0, 131.0]).is_empty());
    }
}

#[test]
fn work_may_wait_at_zero_only_while_a_fault_hinders_both_replicas() {
    let is_slow = |history: &History, woken| {
        let history = history.clone().scaled(Queue::List, &[(0.0, 0), (woken, 1), (250.0, 0)]);
        history.sent(Queue::List, 1, 100.0, Some(woken + 1.0)).broken() == [Rule::SlowWake]
    };
    for (history, bound) in [
        (sound(), 107.25),
        (sound().with(Target::Replica(0), Action::Freeze, 90.0, 200.0), 107.25),
        (sound().with(REDIS, Action::Kill, 101.0, 120.0), 135.25),
        (sound().with(REDIS, Action::Rotate, 90.0, 120.0), 146.25),
        (sound().with(Target::ApiServer, Action::Throttle, 90.0, 120.0), 157.25),
    ] {
        assert_eq!((is_slow(&history, bound - 0.1), is_slow(&history, bound + 0.1)), (false, true), "{bound}");
    }
}

#[test]
fn a_direct_sleep_needs_a_read_where_an_hpa_may_go_by_the_last_one() {
    let sleep = |at| sound().with(REDIS, SILENCE, 100.0, 107.0).scaled(Queue::Stream, &[(50.0, 2), (at, 0)]).broken();
    assert_eq!([sleep(101.9), sleep(102.1), sleep(107.1)], [vec![], vec![Rule::BlindScaleDown], vec![]]);
}

#[test]
fn a_leader_that_thaws_may_not_put_a_busy_workload_to_sleep() {
    let sleep = |history: History, sent| {
        let counts = [(50.0, 2), (100.1, 0), (100.2, 2), (200.0, 0)];
        history.scaled(Queue::Stream, &counts).sent(Queue::Stream, 1, sent, Some(101.0)).broken()
    };
    let thawed = sound().with(Target::Replica(0), Action::Freeze, 80.0, 100.0);
    assert_eq!([sleep(thawed.clone(), 98.0), sleep(thawed, 98.2)], [vec![Rule::EarlySleep], vec![]]);
    assert_eq!(sleep(sound().with(REDIS, Action::Slow, 80.0, 120.0), 98.0), []);
}

#[test]
fn a_direct_sleep_waits_for_the_window_after_work_that_a_reading_had_to_show() {
    let sleep = |history: History, sent, at| {
        history.scaled(Queue::Classic, &[(0.0, 1), (at, 0)]).sent(Queue::Classic, 1, sent, Some(100.0)).broken()
    };
    assert_eq!(sleep(sound(), 97.9, 111.9), [Rule::EarlySleep]);
    assert_eq!([sleep(sound(), 97.9, 112.1), sleep(sound(), 98.1, 111.9)].concat(), []);
    let troubled = sound().with(Target::Replica(0), Action::Freeze, 90.0, 95.0);
    assert_eq!([sleep(troubled.clone(), 91.9, 111.9), sleep(troubled, 92.1, 111.9)], [vec![Rule::EarlySleep], vec![]]);
}

#[test]
fn a_direct_sleeper_goes_between_zero_and_its_minimum() {
    let broken = |replicas: &[u32]| {
        let counts: Vec<_> = (50..).map(Time::from).zip(replicas.iter().copied()).collect();
        sound().scaled(Queue::Stream, &counts).broken()
    };
    assert_eq!(broken(&[2, 3, 2, 0]), []);
    for replicas in [[1, 2, 0], [3, 2, 0], [2, 3, 0]] {
        assert_eq!(broken(&replicas), [Rule::MinimumIgnored], "{replicas:?}");
    }
}

#[test]
fn a_mode_whose_workloads_sleep_only_at_the_end_or_never_is_noticed() {
    let with_stream = |counts: &[(Time, u32)]| {
        let mut history = sound();
        history.counts.retain(|count| count.queue != Queue::Stream);
        history.scaled(Queue::Stream, counts).broken()
    };
    assert_eq!(with_stream(&[(0.0, 2), (290.0, 0)]), [Rule::NoEvidence]);
    assert_eq!(with_stream(&[(0.0, 2)]), [Rule::NoEvidence, Rule::NeverAsleep]);
}

#[test]
fn nothing_may_be_left_at_the_end() {
    assert_eq!(sound().sent(Queue::Classic, 1, 10.0, None).broken(), [Rule::NeverProcessed]);
    assert_eq!(sound().scaled(Queue::Classic, &[(0.0, 1)]).broken(), [Rule::NeverAsleep]);
}

#[test]
fn a_panic_a_crash_and_a_logged_password_are_found() {
    let broken = |log: &str, crash: Option<&str>| {
        let life = Life { replica: 0, end: 9.0, crash: crash.map(Into::into), log: log.into() };
        History { lives: vec![life], ..sound() }.broken()
    };
    assert_eq!(broken("INFO serving", None), []);
    assert_eq!(broken("thread 'main' panicked at src/lib.rs:1:1:\noh", None), [Rule::Panic]);
    assert_eq!(broken("INFO serving", Some("exit status: 1")), [Rule::Panic]);
    assert_eq!(broken(&format!("WARN redis://u:{PASSWORD}-7@host"), None), [Rule::PasswordInLog]);
}

#[test]
fn growth_is_what_a_process_keeps_and_not_what_passes() {
    for (index, measure) in Measure::ALL.into_iter().enumerate() {
        let raised_until = |end| {
            let mut history = sound().with(REDIS, Action::Kill, 50.0, 51.0);
            let raised = history.samples.iter_mut().filter(|sample| (100.0..end).contains(&sample.at));
            raised.for_each(|sample| sample.values[index] += 10_000);
            history.broken()
        };
        assert_eq!((raised_until(127.0), raised_until(131.0)), (vec![], vec![Rule::Growth]), "{measure:?}");
    }
}

#[test]
fn a_pod_may_be_stopped_only_in_a_job_too_young_to_be_known() {
    let stopped = |queue, started| {
        let mut history = sound().scaled(queue, &[(10.0, 2), (11.0, 3), (100.0, 2)]);
        history.stops.push(Stop { queue, body: "job".into(), started, at: 100.1 });
        history.broken().contains(&Rule::BusyPodStopped)
    };
    assert_eq!([92.0, 90.0].map(|started| stopped(Queue::Stream, started)), [false, true]);
    assert_eq!([72.0, 70.0].map(|started| stopped(Queue::Quorum, started)), [false, true]);
    assert!(!stopped(Queue::List, 20.0));
}

#[test]
fn a_frameworks_job_runs_once_and_its_worker_sleeps() {
    let broken = |starts, ends, replicas| {
        let jobs = vec![Job { framework: "rq", record: "job".into(), sent: 1.0, starts, ends }];
        History { jobs, framework_replicas: [("rq".into(), vec![1, 0, 1, replicas])].into(), ..sound() }.broken()
    };
    assert_eq!(broken(1, 1, 0), []);
    assert_eq!([broken(2, 1, 0), broken(1, 0, 0)], [[Rule::JobCutShort]; 2]);
    assert_eq!([broken(0, 0, 0), broken(1, 1, 1)], [[Rule::NeverProcessed], [Rule::NeverAsleep]]);
}

#[test]
fn a_canary_keeps_its_run_its_wakes_and_its_verdict() {
    let state = |start: &str, verdict: Option<&str>, wakes| CanaryState {
        started_at: Some(start.into()),
        verdict: verdict.map(Into::into),
        wakes,
    };
    let broken =
        |states: [CanaryState; 2]| History { canaries: [("a".into(), states.into())].into(), ..sound() }.broken();
    assert_eq!(broken([state("noon", None, 1), state("noon", Some("Passed"), 2)]), []);
    for after in [state("later", Some("Failed"), 2), state("noon", None, 2), state("noon", Some("Failed"), 1)] {
        assert_eq!(broken([state("noon", Some("Failed"), 2), after]), [Rule::EvidenceLost]);
    }
}
