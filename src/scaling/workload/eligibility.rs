//! Who will wake a workload that is at zero, and if nobody, what to do about it.

use k8s_openapi::apimachinery::pkg::version::Info;
use serde_json::json;

use super::{Hpa, ScaleUp};
use crate::api::{Key, Pin, WakeMode};

/// One signal and one HPA that reads it.
#[derive(Clone, Copy, Debug)]
pub struct WakeEligibility<'a> {
    pub mode: WakeMode,
    pub pin: Option<Pin>,
    pub hpa: &'a Hpa,
    pub asleep: bool,
    /// The HPA took it to zero, whether or not the HPA still knows that.
    pub is_sleeper: bool,
    /// The HPA has an `AverageValue` target on this signal's depth.
    pub reads_depth: bool,
    /// The server is 1.36 or later, where an HPA wakes only what it put to sleep itself.
    pub needs_scaled_to_zero: bool,
}

/// Why queuewake or the HPA will not wake a workload.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BlockReason {
    Pinned,
    LeftToHpa,
    NoDepthTarget,
    MinReplicas,
    NotScaledToZero,
    ScaleUpBlocked,
    MetricsUnreachable,
}

impl WakeEligibility<'_> {
    /// Whether queuewake may write `/scale` when there is work.
    pub fn direct(&self) -> Result<(), BlockReason> {
        match (self.mode, self.given_up()) {
            _ if self.pin == Some(Pin::Asleep) => Err(BlockReason::Pinned),
            (WakeMode::Hpa, _) => Err(BlockReason::LeftToHpa),
            (WakeMode::Always, Some(_)) => Ok(()),
            (WakeMode::Direct, Some(obstacle)) if !self.is_sleeper => Err(obstacle),
            _ if self.hpa.scale_up == ScaleUp::Disabled => Err(BlockReason::ScaleUpBlocked),
            (WakeMode::Direct, Some(_)) => Ok(()),
            (WakeMode::Direct, None) if self.hpa.min_replicas > 0 => Err(BlockReason::MinReplicas),
            _ if !self.reads_depth => Err(BlockReason::NoDepthTarget),
            _ => Ok(()),
        }
    }

    /// Whether the HPA will wake it when there is work.
    pub fn by_hpa(&self) -> Result<(), BlockReason> {
        match self.given_up() {
            _ if self.pin == Some(Pin::Asleep) => Err(BlockReason::Pinned),
            Some(obstacle) => Err(obstacle),
            None if self.hpa.scale_up != ScaleUp::LeavesZero => Err(BlockReason::ScaleUpBlocked),
            None if self.hpa.cannot_reach_us() => Err(BlockReason::MetricsUnreachable),
            None => Ok(()),
        }
    }

    pub fn given_up(&self) -> Option<BlockReason> {
        self.hpa.given_up(self.asleep, self.needs_scaled_to_zero)
    }
}

impl Hpa {
    /// It takes a workload at zero for one that someone stopped, and reports `ScalingDisabled`.
    pub fn given_up(&self, asleep: bool, needs_scaled_to_zero: bool) -> Option<BlockReason> {
        // Only a controller that follows the newer rule writes the condition at all.
        let lacks_condition = self.scaled_to_zero.map_or(needs_scaled_to_zero, |scaled| !scaled);
        // From 1.36 it raises its own sleeper to a new minimum.
        if self.min_replicas > 0 && !(asleep && self.scaled_to_zero == Some(true)) {
            Some(BlockReason::MinReplicas)
        } else {
            (asleep && (lacks_condition || self.scaling_disabled)).then_some(BlockReason::NotScaledToZero)
        }
    }
}

/// See [`WakeEligibility::needs_scaled_to_zero`]. A server that emulates an older release is taken for the newer, to be safe.
pub fn needs_scaled_to_zero(version: &Info) -> bool {
    // A hosted cluster says "36+".
    let number = |text: &str| text.trim_end_matches(|c: char| !c.is_ascii_digit()).parse::<u32>().ok();
    number(&version.major).zip(number(&version.minor)).is_none_or(|release| release >= (1, 36))
}

impl BlockReason {
    pub fn reason(self) -> &'static str {
        match self {
            Self::Pinned => "Pinned",
            Self::LeftToHpa => "LeftToHPA",
            Self::NoDepthTarget => "NoDepthTarget",
            Self::MinReplicas => "MinReplicasAboveZero",
            Self::NotScaledToZero => "NotScaledToZero",
            Self::ScaleUpBlocked => "ScaleUpBlocked",
            Self::MetricsUnreachable => "MetricsUnreachable",
        }
    }

    pub fn cause(self, hpa: &str) -> String {
        match self {
            Self::Pinned => "the signal is pinned asleep".into(),
            Self::LeftToHpa => "spec.wake is HPA".into(),
            Self::NoDepthTarget => format!("HPA {hpa} has no AverageValue target on this signal's queue_depth"),
            Self::MinReplicas => {
                format!("HPA {hpa} has minReplicas above 0, so it takes a workload at zero for stopped")
            }
            Self::NotScaledToZero => {
                format!("HPA {hpa} is not known to have put it to sleep, so it counts as stopped (see wake: Always)")
            }
            Self::ScaleUpBlocked => format!("the scale-up policy of HPA {hpa} cannot leave zero: add one of type Pods"),
            Self::MetricsUnreachable => format!("HPA {hpa} cannot reach the metrics API: check its APIService"),
        }
    }

    /// The command that gets the waiting work done.
    pub fn fix(self, signal: &Key, hpa: &Hpa) -> String {
        let namespace = &signal.namespace;
        if self == Self::Pinned {
            let unpin = json!({"spec": {"pin": null}});
            format!("kubectl patch queuesignal {} -n {namespace} --type=merge -p '{unpin}'", signal.name)
        } else {
            format!("kubectl scale {} -n {namespace} --replicas=1", hpa.target.for_kubectl())
        }
    }
}

#[cfg(test)]
mod tests;
