use std::ops::Range;

use super::run::{Outcome, Scaling, run};
use super::traffic::{HOUR, Source, Trace, Trouble};
use crate::scaling::sizing::NotDraining;

const SOURCES: [Source; 5] =
    [Source::Stream, Source::RabbitMq, Source::UnlimitedPrefetch, Source::List, Source::BareList];

/// By then the first backlog is cleared, and the pods for it have left the HPA's window.
const SETTLED: u32 = 900;

fn replay(trace: &Trace) -> Outcome {
    run(trace, &trace.jobs(), Scaling::MaxWait)
}

fn steady(source: Source) -> Trace {
    Trace { source, seconds: HOUR, ..Trace::steady() }
}

impl Outcome {
    /// The fewest and the most replicas in these seconds.
    fn range(&self, seconds: Range<u32>) -> (u32, u32) {
        let replicas = || self.replicas[seconds.start as usize..seconds.end as usize].iter().copied();
        (replicas().min().unwrap(), replicas().max().unwrap())
    }
}

#[test]
fn a_flow_that_needs_four_pods_gets_from_three_to_five() {
    for source in SOURCES {
        for (job_seconds, concurrency, cold_start, seconds) in
            [(0.01, 1, 60, 1500), (1.0, 1, 60, HOUR), (2.0, 10, 15, HOUR)]
        {
            let trace = Trace { job_seconds, concurrency, cold_start, seconds, ..steady(source) };
            let outcome = replay(&trace);
            let (fewest, most) = outcome.range(SETTLED..seconds);
            assert!(fewest >= 3 && most <= 5, "from {fewest} to {most}: {trace:?}");
            assert!(outcome.not_draining.iter().all(Option::is_none), "{trace:?}");
        }
    }
}

#[test]
fn the_same_flow_swings_under_a_depth_target_of_100() {
    let trace = Trace { job_seconds: 0.05, ..steady(Source::Stream) };
    let (fewest, most) = run(&trace, &trace.jobs(), Scaling::DepthTarget(100)).range(SETTLED..HOUR);
    assert!(fewest < 3 && most > 5, "from {fewest} to {most}");
}

#[test]
fn jobs_of_ten_minutes_keep_the_wait_with_few_pods_to_spare() {
    for (source, concurrency) in [(Source::Stream, 1), (Source::RabbitMq, 10), (Source::List, 1), (Source::List, 10)] {
        let trace = Trace { job_seconds: 600.0, concurrency, seconds: 4 * HOUR, ..steady(source) };
        let Outcome { pod_seconds, p95_wait, .. } = replay(&trace);
        assert!(p95_wait <= 60.0 && pod_seconds < 6 * u64::from(trace.seconds), "{p95_wait}, {pod_seconds}: {trace:?}");
    }
}

#[test]
fn bursts_keep_the_wait() {
    for source in [Source::Stream, Source::RabbitMq, Source::List, Source::BareList] {
        let outcome = replay(&Trace { source, ..Trace::bursts() });
        assert!(outcome.p95_wait <= 60.0, "{source:?}: {}", outcome.p95_wait);
        assert!(outcome.range(2700..3300).1 <= 3, "{source:?}: the pods stay after a burst");
    }
}

#[test]
fn it_follows_a_worker_that_becomes_slower_or_faster() {
    for source in SOURCES {
        let slower = replay(&Trace { trouble: Trouble::Slower(1200, 3.0), ..steady(source) });
        let (fewest, most) = slower.range(3000..HOUR);
        // Where a prefetch hides the backlog, a pod is given up now and then to see whether it is needed.
        let least = if matches!(source, Source::UnlimitedPrefetch) { 9 } else { 10 };
        assert!(fewest >= least && most <= 13, "{source:?}: from {fewest} to {most} for a load of 10.5");
        assert!(slower.p95_wait <= 60.0, "{source:?}: {}", slower.p95_wait);

        let faster = replay(&Trace { load: |_| 11.0, trouble: Trouble::Slower(1200, 0.3), ..steady(source) });
        assert!(faster.range(3000..HOUR).1 <= 5, "{source:?}: {:?} for a load of 3.3", faster.range(3000..HOUR));
    }
}

#[test]
fn trouble_downstream_stops_the_rise_across_restarts_and_its_end_clears_the_backlog() {
    let during = 1200..3000;
    let troubles = [
        (Trouble::Outage(during.clone()), NotDraining::NothingFinished, 8),
        (Trouble::Bottleneck(during.clone(), 2.0), NotDraining::NoGain, 15),
    ];
    for (trouble, cause, most) in troubles {
        for (source, scaling) in SOURCES
            .map(|it| (it, Scaling::MaxWait))
            .into_iter()
            .chain([(Source::Stream, Scaling::MaxWaitWithRestarts(700))])
        {
            let trace = Trace { trouble: trouble.clone(), seconds: 5400, ..steady(source) };
            let outcome = run(&trace, &trace.jobs(), scaling);
            let case = format!("{source:?}, {trouble:?}, {scaling:?}");
            assert!(outcome.range(during.clone()).1 <= most, "{:?}: {case}", outcome.range(during.clone()));
            assert_eq!(outcome.not_draining[2000], Some(cause), "{case}");
            assert!(outcome.range(4800..5400).1 <= 6 && outcome.not_draining[4800].is_none(), "{case}");
        }
    }
}

#[test]
fn an_outage_before_any_job_has_ended_adds_a_pod_a_minute_and_then_none() {
    let outcome = replay(&Trace { trouble: Trouble::Outage(0..2400), ..steady(Source::Stream) });
    assert!(outcome.range(0..2400).1 <= 20, "{:?}", outcome.range(0..2400));
    assert_eq!(outcome.not_draining[1200], Some(NotDraining::NothingFinished));
    assert!(outcome.range(3300..HOUR).1 <= 5, "{:?}", outcome.range(3300..HOUR));
}

#[test]
fn an_outage_after_the_first_few_jobs_does_not_take_the_replicas_to_the_maximum() {
    // With an unlimited prefetch it still can: see the limits in docs/guides/max-wait.md.
    for source in SOURCES.into_iter().filter(|source| *source != Source::UnlimitedPrefetch) {
        for start in 20..30 {
            let (during, seconds) = (start..start + 240, start + 240);
            let trouble = Trouble::Outage(during.clone());
            let outcome = replay(&Trace { trouble, seconds, load: |_| 2.4, max_wait: 40, ..steady(source) });
            assert!(outcome.range(during.clone()).1 <= 12, "{source:?} from {start}: {:?}", outcome.range(during));
        }
    }
}

#[test]
fn a_restart_changes_nothing_on_a_steady_flow() {
    let trace = steady(Source::RabbitMq);
    assert_eq!(run(&trace, &trace.jobs(), Scaling::MaxWaitWithRestarts(100)).range(SETTLED..HOUR), (4, 4));
}
