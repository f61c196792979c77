//! What one signal remembers of its readings, failures and holds, and the state that follows.

use std::time::{Duration, Instant};

use queuewake_core::{ReadError, Reading};

use super::freshness::Freshness;
use super::hold::{FetchState, Hold};
use super::linger::Linger;
use super::peaks::Peaks;
use super::reader::Reader;
use super::values::Values;
use crate::api::{Metric, Milli, Now, Pin, QueueSignalSpec, State, Warm, WhenStale};

/// The part of a QueueSignal that the rule follows.
#[derive(Clone, Copy, Debug, Default)]
pub struct Policy {
    pub max_sample_age: Duration,
    pub recovery: Duration,
    pub linger: Option<Duration>,
    pub when_stale: WhenStale,
    pub pin: Option<Pin>,
}

impl From<&QueueSignalSpec> for Policy {
    fn from(spec: &QueueSignalSpec) -> Self {
        Self {
            max_sample_age: spec.max_sample_age.0,
            recovery: spec.recovery.0,
            linger: spec.linger.map(|linger| linger.0),
            when_stale: spec.when_stale,
            pin: spec.pin,
        }
    }
}

/// The serving state of one signal.
#[derive(Clone, Debug)]
pub struct Rule {
    policy: Policy,
    freshness: Freshness,
    hold: Hold,
    peaks: Peaks,
    /// The highest earlier reading that a failing HPA may have acted on. It may be very old, so it is never served.
    failing_hpa_peak: Values,
    linger: Linger,
    /// Every good read since then has given only a lower bound.
    unread_since: Option<Instant>,
    /// The condition `KeptAwake`.
    pub is_kept_awake: bool,
    /// `queuewake wake` has asked for a replica until then.
    pub awake_until: Option<Instant>,
    /// What `keepWarm` asks for now.
    pub warm: Option<Warm>,
}

/// Changes: readings, failures and HPAs as they are seen.
impl Rule {
    pub fn new(policy: Policy, now: Instant) -> Self {
        let mut linger = Linger::default();
        linger.configured = policy.linger;
        Self {
            policy,
            freshness: Freshness::new(policy.max_sample_age, now),
            hold: Hold::default(),
            peaks: Peaks::default(),
            failing_hpa_peak: Values::default(),
            linger,
            unread_since: None,
            is_kept_awake: false,
            awake_until: None,
            warm: None,
        }
    }

    /// Takes over the hold or the outage that an earlier process left in the status.
    pub fn resume(&mut self, recovering_until: Option<Instant>, stale_since: Option<Instant>, now: Instant) {
        if let Some(until) = recovering_until {
            self.hold.extend(until, now, self.policy.recovery);
        }
        if let Some(since) = stale_since {
            self.freshness.last_success = since.min(now);
            self.hold.begin_outage(self.freshness.last_success);
        }
    }

    /// Takes over the highest depth and `desired_replicas` of a hold that ended in another process.
    pub fn resume_peak(&mut self, depth: Milli, replicas: Option<Milli>, hold_ended: Instant, now: Instant) {
        self.peaks.inherit(Values::of_work(depth, replicas), hold_ended.min(now));
    }

    pub fn set_policy(&mut self, policy: Policy, now: Instant) {
        self.policy = policy;
        self.freshness.max_sample_age = policy.max_sample_age;
        self.linger.configured = policy.linger;
        self.hold.cap(now, policy.recovery);
    }

    /// The signal now reads other queues, so the last reading says nothing. Holds go on.
    pub fn change_source(&mut self, now: Instant) {
        if self.is_fresh(now) {
            self.freshness.last_success = now;
        }
        self.freshness.values = None;
        self.freshness.failure = None;
        self.unread_since = None;
        self.linger.saw_gap(now);
    }

    /// A good read, which began at `asked`, and the replicas that `maxWait` needs by it.
    pub fn read(&mut self, reading: &Reading, replicas: Option<u32>, asked: Instant, now: Instant) {
        let values = Values::read(reading, replicas);
        if !self.is_fresh(now) {
            self.linger.saw_gap(now);
        }
        self.end_outage(asked, now);
        self.remember_peaks(values, now);

        self.freshness.last_success = asked;
        self.freshness.values = Some(values);
        self.freshness.failure = None;
        if reading.depth().is_unread() {
            self.unread_since.get_or_insert(asked);
        } else {
            self.unread_since = None;
        }
        self.linger.read(values, reading, now);
        self.linger.saw_taken(reading.departed.max(reading.taken.into()), now);
    }

    fn end_outage(&mut self, asked: Instant, now: Instant) {
        // Reads that never came are an outage too, though none failed.
        let expired_at = self.freshness.expires_at();
        if expired_at < now {
            self.hold.begin_outage(expired_at);
        }
        let is_usable = self.freshness.time_read(asked, now);
        if is_usable {
            self.hold.end_outage(now, self.policy.recovery);
        }
    }

    fn remember_peaks(&mut self, values: Values, now: Instant) {
        if let Some(until) = self.recovering_until(now) {
            self.peaks.record(values, until, self.freshness.last_success);
        }
        if self.failing_hpa().is_some()
            && let Some(earlier) = self.fresh_values(now)
        {
            self.failing_hpa_peak = self.failing_hpa_peak.max(earlier);
        }
    }

    /// A failed read, whose first try began at `asked`.
    pub fn fail(&mut self, error: ReadError, asked: Instant) {
        self.hold.begin_outage(asked.min(self.freshness.expires_at()));
        self.freshness.failure = Some(error);
    }

    /// A process that was frozen or starved has no failed read to show for it, so an overdue read must count as one.
    pub fn expect_reads_every(&mut self, interval: Duration) {
        self.freshness.expect_reads_every(interval);
    }

    pub fn saw_traffic(&mut self, at: Instant) {
        self.linger.saw_traffic(at);
    }

    /// Pushes were lost, and with them the only sign of a job that a waiting worker took.
    pub fn missed_pushes(&mut self, now: Instant) {
        self.linger.saw_gap(now);
    }

    /// Takes in every HPA that reads this signal.
    pub fn observe_hpas(&mut self, hpas: &[(&str, FetchState)], now: Now) {
        self.hold.retain_hpas(|known| hpas.iter().any(|(hpa, _)| *hpa == known));
        for (hpa, state) in hpas {
            self.hold.observe_hpa(hpa, *state, now, self.policy.recovery);
        }
        // The status that ends an HPA's failure also reports its replicas.
        if self.failing_hpa().is_none() {
            self.failing_hpa_peak = Values::default();
        }
    }
}

/// Queries.
impl Rule {
    pub fn state(&self, now: Instant) -> State {
        if !self.is_fresh(now) {
            State::Stale
        } else if self.is_incomplete(now) || self.recovering_until(now).is_some() || self.failing_hpa().is_some() {
            State::Recovering
        } else {
            State::Fresh
        }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn linger(&self) -> &Linger {
        &self.linger
    }

    pub fn is_pinned_asleep(&self) -> bool {
        self.policy.pin == Some(Pin::Asleep)
    }

    /// A read has ended, well or not.
    pub fn was_tried(&self) -> bool {
        self.freshness.values.is_some() || self.freshness.failure.is_some()
    }

    pub fn failure(&self) -> Option<&ReadError> {
        self.freshness.failure.as_ref()
    }

    /// When the last good read began.
    pub fn read_at(&self) -> Option<Instant> {
        self.freshness.values.map(|_| self.freshness.last_success)
    }

    pub fn is_fresh(&self, now: Instant) -> bool {
        self.freshness.is_fresh(now)
    }

    pub fn stale_cause(&self) -> &str {
        self.freshness.stale_cause()
    }

    /// Its reading is a lower bound, which may add replicas and never removes one.
    pub fn is_incomplete(&self, now: Instant) -> bool {
        self.unread_since.is_some() && self.is_fresh(now) && !self.is_pinned_asleep()
    }

    /// What is unread may be work, and has been unread for too long to wait for a whole read.
    pub fn is_unread_too_long(&self, now: Instant) -> bool {
        self.unread_since.is_some_and(|since| now >= since + self.policy.max_sample_age)
    }

    /// It read 0 and does not linger, so its workload may be put to sleep at any moment.
    pub fn is_idle(&self, now: Instant) -> bool {
        let read_zero = self.freshness.values.is_some_and(|values| values.depth == Milli::ZERO);
        read_zero && self.linger.until(true, now).is_none()
    }

    /// Scale-down waits.
    pub fn is_held(&self, now: Instant) -> bool {
        self.state(now) != State::Fresh && !self.is_pinned_asleep()
    }

    pub fn recovering_until(&self, now: Instant) -> Option<Instant> {
        self.hold.until().filter(|until| *until > now)
    }

    /// An HPA that is failing to get this signal, and will be held afterwards.
    pub fn failing_hpa(&self) -> Option<&str> {
        if self.policy.recovery.is_zero() { None } else { self.hold.failing_hpa() }
    }

    /// When the floor for recent work or traffic ends, if that is later than now.
    pub fn lingers_until(&self, readers: &[Reader], now: Instant) -> Option<Instant> {
        let is_awake = readers.iter().any(|reader| !reader.is_asleep());
        self.linger.until(is_awake, now)
    }

    /// The replicas that `keepWarm` asks for now, which may be 0.
    pub fn warm_replicas(&self) -> u32 {
        if self.is_pinned_asleep() { 0 } else { self.warm.as_ref().map_or(0, |warm| warm.replicas) }
    }

    pub(super) fn exceeds_max_sample_age(&self, now: Instant) -> bool {
        now > self.freshness.last_success + self.policy.max_sample_age
    }

    pub(super) fn fresh_values(&self, now: Instant) -> Option<Values> {
        if self.is_fresh(now) { self.freshness.values } else { None }
    }

    /// The fresh values, unless a pin overrides them.
    fn effective_values(&self, now: Instant) -> Option<Values> {
        if self.is_pinned_asleep() { None } else { self.fresh_values(now) }
    }

    /// When this HPA may lower its replicas, if that is later than now.
    pub(super) fn holds_until(&self, hpa: &str, now: Instant) -> Option<Instant> {
        if self.is_pinned_asleep() { None } else { self.hold.until_for(hpa, now, self.policy.recovery) }
    }

    /// The highest reading of the hold or the HPA's failure under way, and outside those the latest.
    pub(super) fn highest_in_hold(&self, metric: Metric, now: Instant) -> Milli {
        let Some(latest) = self.effective_values(now) else { return Milli::ZERO };
        self.peaks.of_current_hold(now).unwrap_or(latest).max(self.failing_hpa_peak).of(metric)
    }

    pub(super) fn peak_after_hold(&self, now: Instant) -> Values {
        self.peaks.of_holds_just_ended(self.linger.without_jobs(), now)
    }

    /// The most that the metric would be if unseen jobs counted. The replicas that they may be on are kept.
    pub(super) fn possible_work(&self, metric: Metric, now: Instant) -> Milli {
        match self.effective_values(now) {
            None => Milli::ZERO,
            Some(values) => self.linger.unseen_work(metric, now).max(values.of(metric)),
        }
    }

    /// It is read, but this metric cannot be worked out.
    pub(super) fn lacks(&self, metric: Metric, now: Instant) -> bool {
        self.effective_values(now).is_some_and(|values| !values.knows(metric))
    }

    /// The items that pods could be busy with, where this many pods are at work and may hold jobs unseen.
    pub(super) fn items(&self, working_pods: u32, now: Instant) -> u64 {
        let depth = self.freshness.values.unwrap_or_default().depth.max(self.peak_after_hold(now).depth);
        let running_unseen = self.linger.taken_unseen(now).min(working_pods.into());
        depth.whole().saturating_add(running_unseen)
    }
}
