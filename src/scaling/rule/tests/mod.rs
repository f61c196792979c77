//! What the tests of the rule share.

mod holds;
mod promises;
mod values;

use std::time::Duration;

use queuewake_core::{Age, Count, ErrorKind, History, Presence, QueueSample, ReadError, Reading, Sample};

use super::withheld::Withheld;
use super::*;
use crate::api::{Metric, Milli, Now, Pin, State, WhenMissing, WhenStale};
use crate::scaling::Target;

fn at(seconds: u64) -> Now {
    Now::at(Duration::from_secs(seconds))
}

fn refused() -> ReadError {
    ReadError::new(ErrorKind::Connection, "connection refused")
}

const DEFAULTS: Policy = Policy {
    max_sample_age: Duration::from_secs(60),
    recovery: Duration::from_secs(300),
    linger: None,
    when_stale: WhenStale::Hold,
    pin: None,
};

/// A complete reading, with an age of two seconds for each item.
pub fn reading(depth: u64) -> Reading {
    let age = Age::exact(Duration::from_secs(depth * 2));
    Reading { ready: Count::exactly(depth), in_flight: Count::ZERO, due: Count::ZERO, age, ..Reading::default() }
}

fn lower_bound(depth: u64) -> Reading {
    Reading { ready: Count::read(depth, false), ..reading(depth) }
}

fn unseen(depth: u64) -> Reading {
    Reading { in_flight: Count::UNSEEN, ..reading(depth) }
}

fn take(rule: &mut Rule, reading: &Reading, second: u64) {
    rule.read(reading, None, at(second).mono, at(second).mono);
}

fn read(rule: &mut Rule, depth: u64, second: u64) {
    take(rule, &reading(depth), second);
}

fn fresh(policy: Policy, depth: u64) -> Rule {
    let mut rule = Rule::new(policy, at(0).mono);
    read(&mut rule, depth, 0);
    rule
}

fn stale(policy: Policy) -> Rule {
    let mut rule = fresh(policy, 0);
    rule.fail(refused(), at(0).mono);
    rule
}

/// Failing for the first 40 s, then reading `depth`.
fn recovering(depth: u64) -> Rule {
    let mut rule = stale(DEFAULTS);
    read(&mut rule, depth, 40);
    rule
}

fn hpa(replicas: u32) -> Reader<'static> {
    Reader {
        hpa: "worker",
        target: Target::AverageValue(Milli::count(10)),
        min_replicas: 0,
        replicas: Some(replicas),
        working_pods: replicas,
        busy_replicas: 0,
        is_just_woken: false,
        has_failed_canary: false,
    }
}

fn served(rules: &[&Rule], metric: Metric, readers: &[Reader], second: u64) -> Result<Vec<u64>, Withheld> {
    let signals: Vec<_> = ["a", "b", "c"].into_iter().zip(rules.iter().copied()).collect();
    Ok(answer(&signals, metric, readers, at(second))?.iter().map(|item| item.value.whole()).collect())
}

fn depth(rule: &Rule, replicas: u32, second: u64) -> Option<u64> {
    served(&[rule], Metric::Depth, &[hpa(replicas)], second).ok().map(|items| items[0])
}
