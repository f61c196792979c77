//! Which faults come when. The seed alone decides.

use std::fmt;

use fastrand::Rng;
use serde::Serialize;

use crate::queues::Broker;

/// The replica that is ended only early in a run, so that a leak has time to show in it.
const VETERAN: Target = Target::Replica(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Target {
    Broker(Broker),
    Replica(usize),
    ApiServer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Action {
    /// SIGKILL, and a start when the fault ends.
    Kill,
    /// SIGTERM, and a start a second after the exit.
    Restart,
    /// SIGSTOP.
    Freeze,
    /// Its links to queuewake, or a replica's links to the API server, drop packets or refuse connections.
    CutOff { silently: bool },
    /// The API server answers three of four calls with 429.
    Throttle,
    /// A broker takes only a new password, which reaches the Secret when the fault ends.
    Rotate,
    /// Each of a broker's answers to queuewake is late, but within the deadline.
    Slow,
    /// Each message sent to Redis is large, and the first too large to fetch.
    LargePayloads,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Fault {
    pub target: Target,
    pub action: Action,
}

impl fmt::Display for Fault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.action {
            Action::Kill => "kill ",
            Action::Restart => "restart ",
            Action::Freeze => "freeze ",
            Action::CutOff { silently: true } => "drop the packets of ",
            Action::CutOff { silently: false } => "refuse the connections of ",
            Action::Throttle => "send 429s from ",
            Action::Rotate => "rotate the password of ",
            Action::Slow => "delay the answers of ",
            Action::LargePayloads => "send large messages to ",
        })?;
        match self.target {
            Target::Broker(broker) => f.write_str(broker.name()),
            Target::Replica(replica) => write!(f, "replica {replica}"),
            Target::ApiServer => f.write_str("the API server"),
        }
    }
}

/// A fault, with its times in seconds.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub fault: Fault,
    pub delay: u64,
    pub lasts: u64,
}

/// Overlapping faults on different targets, and the calm after them.
#[derive(Debug, PartialEq)]
pub struct Episode {
    pub steps: Vec<Step>,
    pub calm: u64,
}

impl Episode {
    /// Until its last fault is lifted.
    pub fn seconds(&self) -> u64 {
        self.steps.iter().map(|step| step.delay + step.lasts).max().unwrap_or(0)
    }
}

/// Faults that begin and end together.
type Card = Vec<Fault>;

/// Endless. Faults are dealt from a shuffled deck, so none comes twice before all have come once.
pub fn episodes(seed: u64) -> impl Iterator<Item = Episode> {
    let mut rng = Rng::with_seed(seed);
    let mut deck = shuffled_deck(&mut rng);
    for card in [vec![Fault { target: VETERAN, action: Action::Restart }], both_replicas(Action::Kill)] {
        deck.insert(rng.usize(..6), card);
    }
    std::iter::repeat_with(move || {
        if deck.is_empty() {
            deck = shuffled_deck(&mut rng);
        }
        let mut steps: Vec<Step> = Vec::new();
        for _ in 0..rng.usize(2..=3) {
            let is_free = |fault: &Fault| steps.iter().all(|step| step.fault.target != fault.target);
            let Some(index) = deck.iter().position(|card| card.iter().all(is_free)) else { break };
            // Most outlast the blind bound by enough to be judged.
            let (delay, lasts) = (rng.u64(..=5), if rng.u8(..4) == 0 { rng.u64(1..=8) } else { rng.u64(14..=24) });
            let step =
                |fault: Fault| Step { fault, delay, lasts: if fault.action == Action::Restart { 1 } else { lasts } };
            steps.extend(deck.remove(index).into_iter().map(step));
        }
        Episode { steps, calm: rng.u64(8..=30) }
    })
}

fn shuffled_deck(rng: &mut Rng) -> Vec<Card> {
    let brokers = [Broker::Redis, Broker::RabbitMq].map(Target::Broker);
    let mut faults = vec![Fault { target: Target::ApiServer, action: Action::Throttle }];
    for action in [Action::Rotate, Action::Slow] {
        faults.extend(brokers.map(|target| Fault { target, action }));
    }
    faults.push(Fault { target: Target::Broker(Broker::Redis), action: Action::LargePayloads });
    for target in brokers.into_iter().chain([Target::Replica(0), VETERAN, Target::ApiServer]) {
        let ends = if target == VETERAN { &[][..] } else { &[Action::Kill, Action::Restart] };
        let actions = [Action::Freeze, Action::CutOff { silently: rng.bool() }].into_iter().chain(ends.iter().copied());
        faults.extend(actions.map(|action| Fault { target, action }));
    }
    let mut deck: Vec<_> = faults.into_iter().map(|fault| vec![fault]).chain([both_replicas(Action::Freeze)]).collect();
    rng.shuffle(&mut deck);
    deck
}

fn both_replicas(action: Action) -> Card {
    (0..2).map(|replica| Fault { target: Target::Replica(replica), action }).collect()
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;
    use std::mem::discriminant;

    use super::*;

    #[test]
    fn the_seed_alone_decides() {
        let plan = |seed| episodes(seed).take(20).collect::<Vec<_>>();
        assert_eq!(plan(7), plan(7));
        assert_ne!(plan(7), plan(8));
    }

    #[test]
    fn every_fault_comes_soon_and_no_target_has_two_at_once() {
        for seed in 0..200 {
            let mut kinds = HashSet::new();
            for Episode { steps, .. } in episodes(seed).take(16) {
                let targets: HashSet<_> = steps.iter().map(|step| format!("{:?}", step.fault.target)).collect();
                assert_eq!(targets.len(), steps.len(), "seed {seed}");
                let kind = |step: &Step| (format!("{:?}", step.fault.target), discriminant(&step.fault.action));
                kinds.extend(steps.iter().map(kind));
            }
            assert_eq!(kinds.len(), 5 * 4 + 6, "seed {seed}");
        }
    }
}
