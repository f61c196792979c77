//! What one signal remembers, and what it offers.

use std::time::{Duration, Instant};

use queuewake_core::{LONGEST_READ, READ_DEADLINE, ReadError, Reading};

use super::floor::Floor;
use super::hold::{Contact, Hold};
use super::linger::Linger;
use super::reader::Reader;
use super::values::Values;
use crate::api::{Metric, Milli, Now, Pin, QueueSignalSpec, State, WhenStale};

/// Off only in the faulty build with which `make soak-proof` tests the soak's checker.
const HOLDS: bool = !cfg!(feature = "without-hold");

#[cfg(all(feature = "without-hold", not(debug_assertions)))]
compile_error!("the feature without-hold lets replicas fall while blind, so it is refused in a release build");

/// A read and its retry, with a second to spare.
const READ_AND_RETRY: Duration = READ_DEADLINE.saturating_mul(2).saturating_add(Duration::from_secs(1));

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

/// What one signal contributes to an answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Offer {
    /// `None` while stale, unless a floor wakes a sleeping workload.
    pub value: Option<Milli>,
    pub floor: Option<Floor>,
    pub stale: bool,
}

/// The serving state of one signal.
#[derive(Clone, Debug)]
pub struct Rule {
    policy: Policy,
    /// When the last good read began, or else when we began to try.
    sighted_at: Instant,
    good: Option<Values>,
    /// How long after one read began the next must have ended, well or not.
    next_read_within: Option<Duration>,
    failure: Option<ReadError>,
    hold: Hold,
    /// The highest readings of the latest hold and of the one before, each with the end of its hold.
    peaks: [Option<(Values, Instant)>; 2],
    /// The same, as another process served it.
    inherited_peak: Option<(Values, Instant)>,
    /// The highest earlier reading that a blind HPA may have been served. It may be very old, so it is never served.
    blind_hpa_peak: Values,
    linger: Linger,
    /// Every good read since then has given only a lower bound.
    unread_since: Option<Instant>,
    /// How long the last good read took.
    read_took: Duration,
    /// How long the broker is expected to take over a read.
    slowness: Duration,
    kept_awake: bool,
    /// A job would be lost if its pod were stopped, and Kubernetes may choose any pod.
    pub has_long_job: bool,
    /// `queuewake wake` has asked for a replica until then.
    pub awake_until: Option<Instant>,
}

impl Rule {
    pub fn new(policy: Policy, now: Instant) -> Self {
        let mut linger = Linger::default();
        linger.set = policy.linger;
        Self {
            policy,
            sighted_at: now,
            good: None,
            next_read_within: None,
            failure: None,
            hold: Hold::default(),
            peaks: [None; 2],
            inherited_peak: None,
            blind_hpa_peak: Values::default(),
            linger,
            unread_since: None,
            read_took: Duration::ZERO,
            slowness: Duration::ZERO,
            kept_awake: false,
            has_long_job: false,
            awake_until: None,
        }
    }

    /// Takes over what an earlier process left in the status.
    pub fn resume(&mut self, recovering_until: Option<Instant>, stale_since: Option<Instant>, now: Instant) {
        if let Some(until) = recovering_until {
            self.hold.extend(until, now, self.policy.recovery);
        }
        if let Some(since) = stale_since {
            self.sighted_at = since.min(now);
            self.hold.lose_sight(self.sighted_at);
        }
    }

    /// Takes over the highest depth of a hold, which another process serves to refill the HPA's window.
    pub fn resume_peak(&mut self, depth: Milli, hold_ended: Instant, now: Instant) {
        self.inherited_peak = Some((Values::of_depth(depth), hold_ended.min(now)));
    }

    pub fn linger(&self) -> &Linger {
        &self.linger
    }

    /// When the floor for recent work or traffic ends, if that is later than now.
    pub fn lingers_until(&self, readers: &[Reader], now: Instant) -> Option<Instant> {
        self.linger.until(readers.iter().any(|reader| reader.replicas != Some(0)), now)
    }

    /// Sets or lifts the floor of the condition `KeptAwake`.
    pub fn keep_awake(&mut self, kept_awake: bool) {
        self.kept_awake = kept_awake;
    }

    pub fn set_policy(&mut self, policy: Policy, now: Instant) {
        self.policy = policy;
        self.linger.set = policy.linger;
        self.hold.cap(now, policy.recovery);
    }

    /// The signal now reads other queues, so the last reading says nothing. Holds go on.
    pub fn change_source(&mut self, now: Instant) {
        if self.is_fresh(now) {
            self.sighted_at = now;
        }
        (self.good, self.failure, self.unread_since) = (None, None, None);
        self.linger.saw_gap(now);
    }

    /// A good read, which began at `asked`.
    pub fn read(&mut self, reading: &Reading, asked: Instant, now: Instant) {
        let depth = reading.depth();
        let values = Values::read(reading);
        if !self.is_fresh(now) {
            self.linger.saw_gap(now);
        }
        let expired_at = self.expires_at();
        if expired_at < now {
            self.hold.lose_sight(expired_at);
        }
        // One very late answer may have waited for a frozen process. Only a second shows that the broker is slow.
        let took = now.saturating_duration_since(asked).min(LONGEST_READ);
        self.slowness = if now <= asked + self.lifetime() { took } else { took.min(self.read_took) };
        self.read_took = took;
        // An answer that is too old as it arrives ends no blind period.
        if now <= asked + self.lifetime() {
            self.hold.regain_sight(now, self.policy.recovery);
        }
        if let Some(until) = self.recovering_until(now) {
            // A hold that had ended by the last good read is another hold, and hands down nothing.
            let ended = self.peaks[0].take_if(|(_, end)| *end <= self.sighted_at);
            let highest = self.peaks[0].map_or(values, |(peak, _)| peak.max(values));
            self.peaks = [Some((highest, until)), ended.or(self.peaks[1])];
        }
        if let Some(earlier) = self.good.filter(|_| self.blind_hpa().is_some() && self.is_fresh(now)) {
            self.blind_hpa_peak = self.blind_hpa_peak.max(earlier);
        }
        (self.sighted_at, self.good, self.failure) = (asked, Some(values), None);
        self.unread_since = depth.is_unread().then(|| self.unread_since.unwrap_or(asked));
        self.linger.read(values.depth, reading.in_flight, now);
        self.linger.saw_taken(reading.departed.max(reading.taken.into()), now);
    }

    /// A failed read, whose first try began at `asked`.
    pub fn fail(&mut self, error: ReadError, asked: Instant) {
        self.hold.lose_sight(asked.min(self.expires_at()));
        self.failure = Some(error);
    }

    /// A process that was frozen or starved has no failed read to show for it, only reads that never came.
    pub fn expect_reads_every(&mut self, interval: Duration) {
        self.next_read_within = Some(interval + READ_AND_RETRY);
    }

    pub fn saw_traffic(&mut self, at: Instant) {
        self.linger.saw_traffic(at);
    }

    /// Pushes were lost, and with them the only sign of a job that a waiting worker took.
    pub fn missed_pushes(&mut self, now: Instant) {
        self.linger.saw_gap(now);
    }

    /// Takes in every HPA that reads this signal.
    pub fn observe_hpas(&mut self, hpas: &[(&str, Contact)], now: Now) {
        self.hold.retain_hpas(|known| hpas.iter().any(|(hpa, _)| *hpa == known));
        for (hpa, contact) in hpas {
            self.hold.observe_hpa(hpa, *contact, now, self.policy.recovery);
        }
        // The status that ends an HPA's blind period also reports its replicas.
        if self.blind_hpa().is_none() {
            self.blind_hpa_peak = Values::default();
        }
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    /// A read has ended, well or not.
    pub fn was_tried(&self) -> bool {
        self.good.is_some() || self.failure.is_some()
    }

    pub fn failure(&self) -> Option<&ReadError> {
        self.failure.as_ref()
    }

    /// When the last good read began.
    pub fn read_at(&self) -> Option<Instant> {
        self.good.map(|_| self.sighted_at)
    }

    pub fn is_fresh(&self, now: Instant) -> bool {
        self.good.is_some() && self.failure.is_none() && now <= self.expires_at()
    }

    pub fn state(&self, now: Instant) -> State {
        if !self.is_fresh(now) {
            State::Stale
        } else if self.is_incomplete(now) || self.recovering_until(now).is_some() || self.blind_hpa().is_some() {
            State::Recovering
        } else {
            State::Fresh
        }
    }

    /// Its reading is a lower bound, which may add replicas and never removes one.
    pub fn is_incomplete(&self, now: Instant) -> bool {
        self.unread_since.is_some() && self.is_fresh(now) && self.policy.pin != Some(Pin::Asleep)
    }

    /// What is unread may be work, and has been unread for too long to wait for a whole read.
    pub fn is_unread_too_long(&self, now: Instant) -> bool {
        self.unread_since.is_some_and(|since| now >= since + self.policy.max_sample_age)
    }

    /// It offers 0, so its workload may be put to sleep at any moment.
    pub fn is_idle(&self, now: Instant) -> bool {
        self.good.is_some_and(|values| values.depth == Milli::ZERO) && self.linger.until(true, now).is_none()
    }

    /// Scale-down waits.
    pub fn is_held(&self, now: Instant) -> bool {
        self.state(now) != State::Fresh && self.policy.pin != Some(Pin::Asleep)
    }

    /// Why it is stale. The words stay the same for as long as the cause does.
    pub fn stale_cause(&self) -> &str {
        match (&self.failure, self.good) {
            (Some(error), _) => &error.message,
            (None, None) => "it has not been read yet",
            (None, Some(_)) if self.lifetime() < self.policy.max_sample_age => {
                "its next read is overdue: check whether queuewake was frozen or is short of CPU"
            }
            (None, Some(_)) => "its last good reading is older than maxSampleAge",
        }
    }

    pub fn recovering_until(&self, now: Instant) -> Option<Instant> {
        self.hold.until().filter(|until| *until > now)
    }

    /// An HPA whose blind period will have to be made up for.
    pub fn blind_hpa(&self) -> Option<&str> {
        self.hold.blind_hpa().filter(|_| !self.policy.recovery.is_zero())
    }

    /// Why the served depth is above the reading.
    pub fn floor(&self, readers: &[Reader], now: Instant) -> Option<Floor> {
        self.offer(Metric::Depth, readers, now).floor
    }

    /// When this HPA may lower its replicas on this signal's word, if that is later than now.
    pub(super) fn holds(&self, hpa: &str, now: Instant) -> Option<Instant> {
        self.hold.until_for(hpa, now, self.policy.recovery).filter(|_| HOLDS && self.policy.pin != Some(Pin::Asleep))
    }

    /// The highest reading of the hold or the HPA's blind period under way, and outside those the latest.
    pub(super) fn highest_in_hold(&self, metric: Metric, now: Instant) -> Milli {
        let peak = self.peaks[0].filter(|(_, end)| now < *end).map(|(peak, _)| peak);
        let counts = self.is_fresh(now) && self.policy.pin != Some(Pin::Asleep);
        peak.or(self.good).filter(|_| counts).map_or(Milli::ZERO, |values| values.max(self.blind_hpa_peak).of(metric))
    }

    /// The most jobs that may be running, seen or not. The replicas that they may be on are kept.
    pub(super) fn possible_jobs(&self, now: Instant) -> Milli {
        if self.policy.pin == Some(Pin::Asleep) || !self.is_fresh(now) {
            return Milli::ZERO;
        }
        if self.has_long_job {
            return Milli::count(u64::MAX);
        }
        self.linger.unseen_jobs(now).max(self.good.unwrap_or_default().depth)
    }

    /// It is read, but this metric cannot be worked out.
    pub(super) fn lacks(&self, metric: Metric, now: Instant) -> bool {
        self.policy.pin != Some(Pin::Asleep) && self.is_fresh(now) && self.good.is_some_and(|it| !it.knows(metric))
    }

    /// The items that pods could be busy with, where this many are at work and may hold jobs unseen.
    pub(super) fn items(&self, working_pods: u32, now: Instant) -> u64 {
        let depth = self.good.unwrap_or_default().depth.max(self.peak(now).depth).whole();
        depth.saturating_add(self.linger.taken_unseen(now).min(working_pods.into()))
    }

    pub(super) fn offer(&self, metric: Metric, readers: &[Reader], now: Instant) -> Offer {
        if self.policy.pin == Some(Pin::Asleep) {
            return Offer { value: Some(Milli::ZERO), floor: None, stale: false };
        }
        let one = self.reason_for_one(readers, now).filter(|_| metric == Metric::Depth);
        let Some(read) = self.good.filter(|_| !HOLDS || self.is_fresh(now)).map(|values| values.of(metric)) else {
            // Above zero, a 1 in place of the refusal would take the replicas down to one while blind.
            let floor = one.filter(|_| !readers.is_empty() && readers.iter().all(Reader::is_asleep));
            return Offer { value: floor.map(|_| Milli::ONE), floor, stale: true };
        };
        // The soak's faulty build takes a long silence for an empty queue.
        let read = if !HOLDS && now > self.sighted_at + Duration::from_secs(10) { Milli::ZERO } else { read };
        let peak = self.peak(now).of(metric);
        let (value, floor) = match one {
            _ if peak > read => (peak, Some(Floor::Peak)),
            Some(floor) if read < Milli::ONE => (Milli::ONE, Some(floor)),
            _ => (read, None),
        };
        Offer { value: Some(value), floor, stale: false }
    }

    fn reason_for_one(&self, readers: &[Reader], now: Instant) -> Option<Floor> {
        if self.policy.pin == Some(Pin::Awake) {
            Some(Floor::Pinned)
        } else if self.awake_until.is_some_and(|until| now < until) {
            Some(Floor::Requested)
        } else if readers.iter().any(|reader| reader.kept_awake) {
            Some(Floor::FailedCanary)
        } else if self.policy.when_stale == WhenStale::KeepOne && self.is_overdue(now) {
            Some(Floor::KeepOne)
        } else if self.kept_awake {
            Some(Floor::KeptAwake)
        } else if readers.iter().any(|reader| reader.woken) {
            Some(Floor::Woken)
        } else if self.lingers_until(readers, now).is_some() {
            Some(Floor::Linger)
        } else if self.is_unread_too_long(now) {
            Some(Floor::Unread)
        } else {
            None
        }
    }

    fn lifetime(&self) -> Duration {
        let next_read = self.next_read_within.filter(|_| self.good.is_some());
        // A slow broker took that long over this read, and will over the next.
        next_read.map_or(Duration::MAX, |within| within + 2 * self.slowness).min(self.policy.max_sample_age)
    }

    fn expires_at(&self) -> Instant {
        self.sighted_at + self.lifetime()
    }

    fn is_overdue(&self, now: Instant) -> bool {
        now > self.sighted_at + self.policy.max_sample_age
    }

    fn peak(&self, now: Instant) -> Values {
        let peaks = self.peaks.iter().flatten().chain(&self.inherited_peak);
        let served = peaks.filter(|(_, end)| (*end..*end + self.linger.without_jobs()).contains(&now));
        served.fold(Values::default(), |highest, (peak, _)| highest.max(*peak))
    }
}
