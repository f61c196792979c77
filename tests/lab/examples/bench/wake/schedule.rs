//! When each message is sent.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use futures::future::try_join_all;
use tokio::time::sleep;

use super::report::Outcome;
use crate::fleet::Fleet;
use crate::latencies::Latencies;
use crate::scenario::{SETTLE, SLEEPERS, Scenario};

enum Turn {
    Message,
    BareWrite(String),
}

pub async fn measure(fleet: &Fleet<'_>, count: u32) -> Result<Outcome> {
    match fleet.scenario {
        Scenario::Redis | Scenario::Classic | Scenario::Quorum => in_turn(fleet, count, SLEEPERS).await,
        Scenario::KedaFast => in_turn(fleet, count, 1).await,
        Scenario::Hpa | Scenario::Keda => staggered(fleet, count).await,
    }
}

/// One wake at a time, each with exactly `sleepers` workloads asleep. A direct wake is paired with a bare write.
async fn in_turn(fleet: &Fleet<'_>, count: u32, sleepers: usize) -> Result<Outcome> {
    let (mut asleep, mut wakes, mut floor) = (VecDeque::new(), Latencies::default(), None::<Latencies>);
    for done in 1..=count {
        let bare = if fleet.scenario.is_keda() { None } else { Some(fleet.add_bare().await?) };
        while asleep.len() < sleepers {
            let name = fleet.add().await?;
            fleet.await_watched(&name).await?;
            asleep.push_back(name);
        }
        let name = asleep.pop_front().expect("at least one workload sleeps");
        let mut turns = vec![Turn::Message];
        turns.extend(bare.map(Turn::BareWrite));
        // So that neither always follows the same work.
        fastrand::shuffle(&mut turns);
        for turn in turns {
            sleep(SETTLE + random_phase(fleet)).await;
            match turn {
                Turn::Message => wakes.record(fleet.time_message(&name).await?),
                Turn::BareWrite(bare) => floor.get_or_insert_default().record(fleet.time_bare_write(&bare).await?),
            }
        }
        fleet.retire(&name).await?;
        // The run has failed, and each further loss would cost a minute.
        if wakes.lost() > 0 {
            break;
        }
        if done % 10 == 0 && done < count {
            println!("        {done} of {count}");
        }
    }
    for name in asleep {
        fleet.retire(&name).await?;
    }
    Ok(Outcome { scenario: fleet.scenario, wakes, floor })
}

/// Slow wakes wait side by side. An object is polled in step with its creation, so creating them evenly over one
/// period keeps their wakes apart.
async fn staggered(fleet: &Fleet<'_>, count: u32) -> Result<Outcome> {
    let wake = async |index| {
        sleep(fleet.scenario.period() * index / count).await;
        let name = fleet.add().await?;
        if fleet.scenario == Scenario::Hpa {
            // Its first sync may be a period away, and asking for all that time would load the API server.
            sleep(fleet.scenario.period()).await;
        }
        fleet.await_watched(&name).await?;
        sleep(random_phase(fleet)).await;
        let latency = fleet.time_message(&name).await?;
        fleet.retire(&name).await.map(|()| latency)
    };
    let wakes = try_join_all((0..count).map(wake)).await?.into_iter().collect();
    Ok(Outcome { scenario: fleet.scenario, wakes, floor: None })
}

fn random_phase(fleet: &Fleet<'_>) -> Duration {
    fleet.scenario.period().mul_f64(fastrand::f64())
}
