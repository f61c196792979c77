//! Follows one signal's running jobs from read to read, and says which pods are in a long one.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant};

use queuewake_core::{Holder, Holders};

/// A shorter job is never worth a write to its pod.
const SHORT_JOB: Duration = Duration::from_secs(5);

/// The longest job that has ended is remembered for this long.
const REMEMBERED_FOR: Duration = Duration::from_hours(1);

/// A holder can be a pod that we have not heard of yet, or one that has just gone.
const UNJOINED_AFTER: Duration = Duration::from_secs(20);

/// How much a pod stands to lose.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stake {
    /// Its job should end within the grace period, but an idle pod is still the better one to stop.
    Busy,
    /// Its job would not survive, as far as can be told.
    AtRisk,
}

#[derive(Clone, Copy, Debug)]
struct Job {
    since: Instant,
    /// The last time at which it was certain to be running.
    seen_at: Instant,
}

#[derive(Clone, Debug, Default)]
pub struct RunningJobs {
    /// `spec.protectBusyPodsFor`.
    pub protected_for: Duration,
    /// Why it is not known who holds them. `None` while it is.
    pub blindness: Option<Blindness>,
    /// By pod, and then by job.
    jobs: BTreeMap<String, HashMap<u64, Job>>,
    /// The jobs that are still held in the name of a pod that has gone.
    orphans: HashSet<u64>,
    /// What another process knew of each pod's oldest job, until that pod's first job is seen here.
    inherited: HashMap<String, Instant>,
    /// How long the latest job to end had run, and the longest.
    latest_ended: Duration,
    longest_ended: Option<(Duration, Instant)>,
    unjoined_since: Option<Instant>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Blindness {
    NotShown,
    Refused(&'static str),
    /// This holder is none of the workload's pods.
    NotJoined(String),
}

impl RunningJobs {
    pub fn resume(busy_since: impl Iterator<Item = (String, Instant)>) -> Self {
        Self { inherited: busy_since.collect(), ..Self::default() }
    }

    /// `pod_of` gives the pod that a holder's name stands for.
    pub fn read<'a>(&mut self, holders: &Holders, pod_of: impl Fn(&str) -> Option<&'a str>, now: Instant) {
        let (holders, blindness) = match holders {
            Holders::Unread => return,
            Holders::NotShown => (&[][..], Some(Blindness::NotShown)),
            Holders::Refused(why) => (&[][..], Some(Blindness::Refused(why))),
            Holders::Found(holders) => (&holders[..], None),
        };
        let mut before = std::mem::take(&mut self.jobs);
        let was_orphan = std::mem::take(&mut self.orphans);
        let mut stranger = None;
        for holder in holders {
            let Some(pod) = pod_of(&holder.name) else {
                if was_orphan.contains(&holder.job) || before.values().any(|jobs| jobs.contains_key(&holder.job)) {
                    self.orphans.insert(holder.job);
                } else {
                    stranger = stranger.into_iter().chain([&holder.name]).min();
                }
                continue;
            };
            let known = before.get_mut(pod).and_then(|jobs| jobs.remove(&holder.job));
            let job = self.follow(pod, holder, known, now);
            self.jobs.entry(pod.to_owned()).or_default().entry(holder.job).or_insert(job);
        }
        if let Some(length) = before.values().flat_map(HashMap::values).map(|job| job.length()).max() {
            self.note_end(length, now);
        }
        self.inherited.retain(|_, since| now < *since + self.protected_for);
        self.note_stranger(blindness, stranger, !holders.is_empty(), now);
    }

    fn follow(&mut self, pod: &str, holder: &Holder, known: Option<Job>, now: Instant) -> Job {
        let ago = |time| now.checked_sub(time).unwrap_or(now);
        // Where the age comes from watching, it starts anew with the process.
        let inherited = self.inherited.remove(pod).filter(|_| holder.busy_for < SHORT_JOB && !holder.lag.is_zero());
        let since = known.map(|job| job.since).or(inherited).unwrap_or(ago(holder.busy_for));
        Job { since, seen_at: ago(holder.lag) }
    }

    fn note_end(&mut self, length: Duration, now: Instant) {
        self.latest_ended = length;
        if self.longest_ended.is_none_or(|(longest, at)| length >= longest || now >= at + REMEMBERED_FOR) {
            self.longest_ended = Some((length, now));
        }
    }

    /// The verdict stands while nothing is in flight, and keeps its first name, so that the status does not flap.
    fn note_stranger(&mut self, blindness: Option<Blindness>, stranger: Option<&String>, has_jobs: bool, now: Instant) {
        let was_unjoined = matches!(self.blindness, Some(Blindness::NotJoined(_)));
        let was_refused = matches!(self.blindness, Some(Blindness::Refused(_)));
        match stranger {
            None if blindness.is_none() && !has_jobs && (was_unjoined || was_refused) => {}
            None if blindness.is_none() && !has_jobs => self.blindness = None,
            None => (self.blindness, self.unjoined_since) = (blindness, None),
            Some(name) if !was_unjoined && now >= *self.unjoined_since.get_or_insert(now) + UNJOINED_AFTER => {
                self.blindness = Some(Blindness::NotJoined(name.chars().take(253).collect()));
            }
            Some(_) => {}
        }
    }

    /// Each pod that has a job worth sparing, and since when it has had the oldest.
    pub fn busy_pods(&self, now: Instant) -> impl Iterator<Item = (&str, Instant)> {
        self.jobs.keys().filter_map(move |pod| {
            let oldest = self.protected(pod, now).filter(|job| job.length() >= SHORT_JOB).map(|job| job.since).min()?;
            Some((pod.as_str(), oldest))
        })
    }

    pub fn stake(&self, pod: &str, grace_period: Duration, now: Instant) -> Option<Stake> {
        let job = self.protected(pod, now).max_by_key(|job| job.length())?;
        let grace_period = grace_period.max(SHORT_JOB);
        // A young job is taken to be like the one before it.
        if self.latest_ended >= grace_period {
            return Some(Stake::AtRisk);
        }
        if job.length() < SHORT_JOB {
            return None;
        }
        // It is safe only where such jobs have ended, all of them in time, and it is no longer than they were.
        let longest = self.longest_ended.map_or(Duration::ZERO, |(longest, _)| longest);
        let may_have_run_for = now.saturating_duration_since(job.since);
        let is_usual = longest < grace_period && job.length() < longest + SHORT_JOB && may_have_run_for < grace_period;
        Some(if is_usual { Stake::Busy } else { Stake::AtRisk })
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    /// The pod's jobs, but for any that has run so long that it is taken to hang.
    fn protected(&self, pod: &str, now: Instant) -> impl Iterator<Item = &Job> {
        self.jobs.get(pod).into_iter().flat_map(HashMap::values).filter(move |job| now < job.since + self.protected_for)
    }
}

impl Job {
    /// For how long it is certain to have run.
    fn length(&self) -> Duration {
        self.seen_at.saturating_duration_since(self.since)
    }
}
