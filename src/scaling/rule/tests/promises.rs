//! The rule against a small model of the HPA, over random histories of readings, failures and restarts.

use proptest::prelude::*;

use super::*;

const SYNC: u64 = 15;
const PER_POD: u64 = 10;
const MAX_SAMPLE_AGE: u64 = 60;

/// A stretch of time in which nothing but the clock changes.
#[derive(Clone, Copy, Debug)]
struct Stretch {
    seconds: u64,
    depth: u64,
    fault: Fault,
    /// A rolling restart as it begins.
    restart: bool,
    /// The HPA is answered by a release whose messages have no token.
    has_no_token: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum Fault {
    None,
    BrokerDown,
    /// Each read counts a quarter of the depth, and says that it is a lower bound.
    PartlyRead,
    /// No read ends at all, well or badly.
    ReadsStall,
    AdapterDown,
    /// The adapter reads on, but the HPA cannot reach it.
    AdapterCutOff,
}

#[derive(Clone, Copy, Debug)]
struct Setup {
    recovery: u64,
    linger: Option<u64>,
    /// The source does not show running jobs.
    unseen: bool,
    window: u64,
    keep_one: bool,
    replicas: u32,
}

impl Setup {
    fn linger(self) -> u64 {
        self.linger.unwrap_or(if self.unseen { 30 * 60 } else { 30 })
    }
}

/// One sync of the HPA, with what was true at the time.
#[derive(Clone, Debug)]
struct Sync {
    second: u64,
    before: u32,
    after: u32,
    value: Option<u64>,
    reached: bool,
    /// The adapter's latest read, if it succeeded and is young enough.
    reading: Option<u64>,
    /// That read was a lower bound.
    is_partial: bool,
    /// No replica may be lost before this second, by the test's own account of the blind periods.
    made_up_at: u64,
}

#[derive(Default)]
struct Hpa {
    replicas: u32,
    recommendations: Vec<(u64, u32)>,
    /// `ScalingActive=False`: since when, and the message.
    failing: Option<(u64, String)>,
}

impl Hpa {
    fn sync(&mut self, second: u64, window: u64, value: Result<u64, String>) {
        match value {
            Err(message) => self.failing = Some((self.failing.take().map_or(second, |(since, _)| since), message)),
            Ok(value) => {
                self.failing = None;
                self.recommendations.retain(|(made, _)| made + window > second);
                let wanted = value.div_ceil(PER_POD) as u32;
                self.recommendations.push((second, wanted));
                let stable = self.recommendations.iter().map(|(_, wanted)| *wanted).max().unwrap();
                let limit = (self.replicas * 2).max(4);
                self.replicas = if wanted > self.replicas { wanted.min(limit) } else { stable.min(self.replicas) };
            }
        }
    }

    fn fetch_state(&self) -> FetchState {
        match self.failing.as_ref().map(|(since, message)| (since, MetricError::recognise(message))) {
            None => FetchState::Fine,
            Some((_, MetricError::Withheld { until: Some(until), .. })) => FetchState::Held { until },
            Some((since, _)) => FetchState::Failing { since: at(*since).wall },
        }
    }
}

/// Counts blind periods with none of the rule's code.
#[derive(Default)]
struct Ledger {
    blind_since: Option<u64>,
    made_up_at: u64,
}

impl Ledger {
    fn note(&mut self, blind: bool, second: u64, recovery: u64) {
        if blind {
            self.blind_since.get_or_insert(second);
        } else if let Some(since) = self.blind_since.take() {
            self.made_up_at = self.made_up_at.max(second + (second - since).min(recovery));
        }
    }
}

fn run(setup: Setup, history: &[Stretch]) -> Vec<Sync> {
    let policy = Policy {
        max_sample_age: Duration::from_secs(MAX_SAMPLE_AGE),
        recovery: Duration::from_secs(setup.recovery),
        linger: setup.linger.map(Duration::from_secs),
        when_stale: if setup.keep_one { WhenStale::KeepOne } else { WhenStale::Hold },
        pin: None,
    };
    let mut hpa = Hpa { replicas: setup.replicas, ..Hpa::default() };
    let (mut adapter, mut last_read, mut failed) = (None::<Rule>, None, false);
    let (mut recovering_until, mut stale_since) = (None, None);
    let (mut own, mut hpas) = (Ledger::default(), Ledger::default());
    let seconds = history.iter().flat_map(|stretch| (0..stretch.seconds).map(move |n| (stretch, n == 0)));
    let mut syncs = Vec::new();
    let mut is_partial = false;
    for (second, (stretch, begins)) in (0..).zip(seconds) {
        let now = at(second);
        if stretch.fault == Fault::AdapterDown || (begins && stretch.restart) {
            (adapter, last_read) = (None, None);
        }
        if stretch.fault != Fault::AdapterDown {
            let rule = adapter.get_or_insert_with(|| {
                let mut rule = Rule::new(policy, now.mono);
                rule.resume(recovering_until, stale_since, now.mono);
                rule
            });
            rule.observe_hpas(&[("worker", hpa.fetch_state())], now);
            match stretch.fault {
                Fault::BrokerDown => {
                    rule.fail(refused(), now.mono);
                    failed = true;
                }
                Fault::ReadsStall => {}
                fault => {
                    is_partial = fault == Fault::PartlyRead;
                    let depth = if is_partial { stretch.depth / 4 } else { stretch.depth };
                    let mut reading = if setup.unseen { unseen(depth) } else { reading(depth) };
                    if is_partial {
                        reading.ready = lower_bound(depth).ready;
                    }
                    rule.read(&reading, None, now.mono, now.mono);
                    (last_read, failed) = (Some((second, depth)), false);
                }
            }
            if rule.was_tried() {
                let stale = rule.state(now.mono) == State::Stale;
                recovering_until = rule.recovering_until(now.mono);
                stale_since = stale_since.or(Some(now.mono)).filter(|_| stale);
            }
        }
        let reading = last_read.filter(|(read, _)| !failed && second - read <= MAX_SAMPLE_AGE).map(|(_, depth)| depth);
        if last_read.is_some() || failed {
            own.note(reading.is_none(), second, setup.recovery);
        }
        if second % SYNC != 0 {
            continue;
        }
        let before = hpa.replicas;
        let target = Target::AverageValue(Milli::count(PER_POD));
        let reader = Reader {
            hpa: "worker",
            target,
            min_replicas: 0,
            replicas: Some(before),
            working_pods: before,
            busy_replicas: 0,
            is_just_woken: false,
            has_failed_canary: false,
        };
        let reached = adapter.as_mut().filter(|_| stretch.fault != Fault::AdapterCutOff);
        let value = match &reached {
            None => Err("the server is currently unable to handle the request".to_owned()),
            Some(rule) => answer(&[("orders", rule)], Metric::Depth, &[reader], now)
                .map(|items| items[0].value.whole())
                .map_err(|withheld| withheld.to_string())
                .map_err(|message| if stretch.has_no_token { message.replace("[queuewake:", "") } else { message }),
        };
        hpa.sync(second, setup.window, value.clone());
        hpas.note(reached.is_none(), second, setup.recovery);
        let reached = reached.is_some();
        if let Some(rule) = &mut adapter {
            rule.observe_hpas(&[("worker", hpa.fetch_state())], now);
            recovering_until = rule.recovering_until(now.mono).max(recovering_until);
        }
        let made_up_at = own.made_up_at.max(hpas.made_up_at);
        syncs.push(Sync {
            second,
            before,
            after: hpa.replicas,
            value: value.ok(),
            reached,
            reading,
            is_partial,
            made_up_at,
        });
    }
    syncs
}

fn setups() -> impl Strategy<Value = Setup> {
    let of = |values: &[u64]| prop::sample::select(values.to_vec());
    let lingers = prop::sample::select(vec![None, Some(0), Some(120)]);
    (of(&[0, 40, 300]), lingers, any::<bool>(), of(&[0, 60, 300]), any::<bool>(), 0..8u32).prop_map(
        |(recovery, linger, unseen, window, keep_one, replicas)| Setup {
            recovery,
            linger,
            unseen,
            window,
            keep_one,
            replicas,
        },
    )
}

fn histories() -> impl Strategy<Value = Vec<Stretch>> {
    use Fault::{AdapterCutOff, AdapterDown, BrokerDown, PartlyRead, ReadsStall};
    let faults =
        [Fault::None, Fault::None, Fault::None, BrokerDown, PartlyRead, ReadsStall, AdapterDown, AdapterCutOff];
    let stretch = (
        prop_oneof![1..20u64, 1..500u64],
        prop_oneof![Just(0), 1..100u64],
        prop::sample::select(faults.to_vec()),
        prop::bool::weighted(0.2),
        prop::bool::weighted(0.2),
    );
    let stretch = stretch.prop_map(|(seconds, depth, fault, restart, has_no_token)| Stretch {
        seconds,
        depth,
        fault,
        restart,
        has_no_token,
    });
    prop::collection::vec(stretch, 1..14)
}

fn calm(seconds: u64, depth: u64) -> Stretch {
    Stretch { seconds, depth, fault: Fault::None, restart: false, has_no_token: false }
}

proptest! {
    #![proptest_config(queuewake_fuzz::seeded(1000))]

    #[test]
    fn unknown_is_never_zero(setup in setups(), history in histories()) {
        for sync in run(setup, &history) {
            match (sync.reading, sync.value) {
                (None, Some(value)) => prop_assert_eq!((sync.before, value), (0, 1), "{:?}", sync),
                (Some(reading), Some(value)) => prop_assert!(value >= reading, "{sync:?}"),
                (_, None) => {}
            }
        }
    }

    #[test]
    fn scale_down_waits_for_evidence(setup in setups(), history in histories()) {
        for sync in run(setup, &history).iter().filter(|sync| sync.after < sync.before) {
            prop_assert!(sync.reading.is_some() && !sync.is_partial && sync.second >= sync.made_up_at, "{sync:?}");
        }
    }

    #[test]
    fn a_replica_stays_for_as_long_as_a_job_may_be_running_on_it_unseen(setup in setups(), history in histories()) {
        let setup = Setup { unseen: true, ..setup };
        let syncs = run(setup, &history);
        for sync in syncs.iter().filter(|sync| sync.after < sync.before) {
            let within_linger = |then: &&Sync| (then.second..then.second + setup.linger()).contains(&sync.second);
            // While nothing was read, any number of jobs may have begun.
            let most = syncs.iter().filter(within_linger).map(|then| then.reading.unwrap_or(u64::MAX)).max();
            prop_assert!(u64::from(sync.after) * PER_POD >= most.unwrap_or(0), "{sync:?} after {most:?}");
        }
    }

    #[test]
    fn fresh_work_always_counts(setup in setups(), history in histories()) {
        for sync in run(setup, &history).iter().filter(|sync| sync.reached) {
            if sync.reading.is_some_and(|depth| depth > u64::from(sync.before) * PER_POD) {
                prop_assert!(sync.after > sync.before, "{sync:?}");
            }
        }
    }

    #[test]
    fn every_hold_ends_even_across_rolling_restarts(setup in setups(), mut history in histories()) {
        let enough = setup.recovery + setup.linger() + setup.window + 4 * SYNC;
        // Each restart hides the jobs that began during it, so those that cannot be seen linger anew.
        history.extend((0..enough.div_ceil(20)).map(|_| Stretch { restart: !setup.unseen, ..calm(20, 0) }));
        prop_assert_eq!(run(setup, &history).last().map(|sync| sync.after), Some(0));
    }

    #[test]
    fn a_short_outage_costs_a_short_hold(outage in 1..100u64, phase in 0..SYNC, fault in 0..3usize) {
        let setup = Setup { recovery: 300, linger: Some(0), unseen: false, window: 0, keep_one: false, replicas: 5 };
        let fault = [Fault::BrokerDown, Fault::AdapterDown, Fault::AdapterCutOff][fault];
        let history = [calm(30 + phase, 50), Stretch { fault, ..calm(outage, 0) }, calm(outage + 3 * SYNC, 0)];
        prop_assert_eq!(run(setup, &history).last().map(|sync| sync.after), Some(0));
    }
}
