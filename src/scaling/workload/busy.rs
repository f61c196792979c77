//! What keeps a scale-down off the busy pods: their deletion costs, and the replicas below which it may not go.

use std::time::Duration;

use super::jobs::Stake;
use super::members::{Member, Members, StopOrder};

/// The two costs that queuewake sets, by which it also knows its own. The chart's admission policy names them too.
const BUSY_COST: i32 = 1_000_000_101;
const AT_RISK_COST: i32 = 1_000_000_102;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BusyPods {
    /// The replicas that keep every pod that is at risk, with the costs as they are.
    pub replicas_kept: u32,
    /// The same once `marks` have been written.
    pub replicas_kept_once_marked: u32,
    /// The pods whose cost has to change. `None` removes ours.
    pub marks: Vec<(String, Option<i32>)>,
}

impl BusyPods {
    /// `stake` takes a pod's name and its grace period.
    pub fn of(members: &Members, stake: impl Fn(&str, Duration) -> Option<Stake>) -> Self {
        let (mut present, mut marked, mut marks) = (Vec::new(), Vec::new(), Vec::new());
        for (name, &member) in &members.by_name {
            let stake = stake(name, member.grace_period);
            let mut order = member.order;
            if let StopOrder::Cost(cost @ (None | Some(BUSY_COST | AT_RISK_COST))) = order {
                let wanted = stake.map(|stake| if stake == Stake::AtRisk { AT_RISK_COST } else { BUSY_COST });
                marks.extend((wanted != cost).then(|| (name.clone(), wanted)));
                order = StopOrder::Cost(wanted);
            }
            present.push((member, stake));
            marked.push((Member { order, ..member }, stake));
        }
        Self { replicas_kept: replicas_to_keep(&present), replicas_kept_once_marked: replicas_to_keep(&marked), marks }
    }
}

/// A pod at risk is safe while the replicas cover it, and every pod that would be stopped no sooner.
fn replicas_to_keep(pods: &[(Member, Option<Stake>)]) -> u32 {
    let rank = |member: &Member| match member.order {
        StopOrder::Cost(cost) => Some((member.is_ready, cost.unwrap_or(0))),
        StopOrder::Ordinal(_) | StopOrder::Unknown => None,
    };
    let at_risk = || pods.iter().filter(|(_, stake)| *stake == Some(Stake::AtRisk)).map(|(member, _)| member);
    let by_cost = at_risk().filter_map(rank).min().map_or(0, |lowest| {
        pods.iter().filter(|(other, _)| rank(other) >= Some(lowest)).count().try_into().unwrap_or(u32::MAX)
    });
    let by_other_order = |member: &Member| match member.order {
        StopOrder::Cost(_) => 0,
        StopOrder::Ordinal(ordinal) => ordinal.saturating_add(1),
        StopOrder::Unknown => u32::MAX,
    };
    at_risk().map(by_other_order).fold(by_cost, u32::max)
}

#[cfg(test)]
mod tests;
