use super::PollMethod::{Declare, List, Single};
use super::*;

const CLASSIC: AvailableMethods = AvailableMethods { declare: true, single: true, list: true };
/// A classic queue that may expire, refuses a declare or has no AMQP.
const HTTP_ONLY: AvailableMethods = AvailableMethods { declare: false, ..CLASSIC };
/// A quorum queue, or any queue with no management API.
const AMQP_ONLY: AvailableMethods = AvailableMethods { declare: true, single: false, list: false };
const NO_METHOD: AvailableMethods = AvailableMethods { declare: false, ..AMQP_ONLY };

fn settings(millis: u64, budget_percent: u32) -> WakePoll {
    WakePoll { interval: Duration::from_millis(millis), budget_percent }
}

#[test]
fn the_cheapest_methods_are_chosen_and_the_interval_fits_the_budget() {
    // Each group: how many queues, their available methods and the one expected.
    type Group = (usize, AvailableMethods, Option<PollMethod>);
    let cases: [(&[Group], Option<usize>, u32, u128); 14] = [
        (&[], Some(0), 10, 100),
        (&[(1, CLASSIC, Some(Declare))], Some(1), 10, 100),
        (&[(20, CLASSIC, Some(List))], Some(20), 10, 100),
        (&[(20, CLASSIC, Some(Declare))], Some(1000), 10, 100),
        (&[(20, CLASSIC, Some(Declare))], None, 10, 100),
        (&[(20, AMQP_ONLY, Some(Declare)), (500, NO_METHOD, None)], Some(20), 10, 100),
        (&[(19, CLASSIC, Some(Declare)), (1, HTTP_ONLY, Some(Single))], Some(1000), 10, 100),
        (&[(20, HTTP_ONLY, Some(List))], Some(128), 10, 100),
        (&[(20, HTTP_ONLY, Some(Single))], Some(1000), 10, 240),
        (&[(200, CLASSIC, Some(List))], Some(200), 10, 150),
        (&[(100, CLASSIC, Some(List)), (100, AMQP_ONLY, Some(Declare))], Some(200), 10, 350),
        (&[(200, AMQP_ONLY, Some(Declare))], None, 10, 400),
        (&[(200, AMQP_ONLY, Some(Declare))], None, 40, 100),
        (&[(10_000, CLASSIC, Some(List))], Some(10_000), 1, 70_100),
    ];
    for (groups, vhost_size, budget, millis) in cases {
        let (queues, methods): (Vec<_>, Vec<_>) =
            groups.iter().flat_map(|&(count, available, read)| std::iter::repeat_n((available, read), count)).unzip();
        let plan = PollPlan::new(&queues, vhost_size, settings(100, budget));
        assert_eq!((plan.methods, plan.interval.as_millis()), (methods, millis), "{groups:?} of {vhost_size:?}");
    }
}

#[test]
fn only_a_long_stretch_warns_and_the_warning_does_not_flap() {
    for (asked, planned, was, expected) in [
        (100, 400, false, false),
        (100, 401, false, true),
        (100, 301, true, true),
        (100, 300, true, false),
        (500, 1001, false, true),
        (5000, 5000, true, false),
    ] {
        let plan = PollPlan { methods: Vec::new(), interval: Duration::from_millis(planned) };
        assert_eq!(plan.is_stretched(settings(asked, 10), was), expected, "{asked} to {planned}");
    }
}
