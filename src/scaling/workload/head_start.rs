//! The leader wakes first, since only the replica that writes `/scale` can time the wake exactly.

use std::time::{Duration, Instant};

/// Time for the leader to read, to write, and for the new pod to show.
const HEAD_START: Duration = Duration::from_millis(250);

/// Behind a slower poll, a prompt wake matters more than its record.
const LONGEST_POLL: Duration = Duration::from_secs(2);

/// Until when a follower leaves the wake to the leader, for work that it first saw at `seen`.
///
/// A hint from the broker reaches both replicas at once, but their polls are out of step.
pub fn leader_head_start(seen: Instant, hinted: Option<Instant>, asleep: Option<Instant>, poll: Duration) -> Instant {
    let by_hint = hinted.is_some_and(|hinted| hinted + HEAD_START >= seen);
    let leader_knows = if by_hint { seen } else { seen + poll.min(LONGEST_POLL) };
    asleep.map_or(leader_knows, |asleep| asleep.max(leader_knows)) + HEAD_START
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_leader_gets_time_to_see_both_the_work_and_the_sleep() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let ends =
            |hinted, asleep, poll| leader_head_start(at(9000), hinted, Some(at(asleep)), Duration::from_secs(poll));
        assert_eq!(ends(Some(at(8990)), 0, 1), at(9250));
        assert_eq!(ends(Some(at(100)), 0, 1), at(10_250));
        assert_eq!(ends(None, 0, 30), at(11_250));
        assert_eq!(ends(Some(at(8990)), 20_000, 1), at(20_250));
    }
}
