//! Who will wake a workload that is at zero, and if nobody, what to do about it.

use k8s_openapi::apimachinery::pkg::version::Info;
use serde_json::json;

use super::hpa::{Hpa, ScaleUp};
use crate::api::{Key, Pin, WakeMode};

/// One signal and one HPA that reads it.
#[derive(Clone, Copy, Debug)]
pub struct WakeEligibility<'a> {
    pub mode: WakeMode,
    pub pin: Option<Pin>,
    pub hpa: &'a Hpa,
    pub asleep: bool,
    /// The HPA or queuewake took it to zero, whether or not the HPA knows that.
    pub is_sleeper: bool,
    /// The signal has `sleep: Direct`.
    pub sleeps_directly: bool,
    /// The HPA has an `AverageValue` target on this signal's depth or `desired_replicas`.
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
    Stopped,
    ScaleUpBlocked,
    MetricsUnreachable,
}

impl WakeEligibility<'_> {
    /// Whether queuewake may write `/scale` when there is work.
    pub fn direct(&self) -> Result<(), BlockReason> {
        if self.pin == Some(Pin::Asleep) {
            return Err(BlockReason::Pinned);
        }
        let is_ours = self.sleeps_directly && self.hpa.min_replicas > 0 && (self.is_sleeper || !self.asleep);
        let ignored_because = self.hpa_ignores_zero();
        match (self.mode, ignored_because) {
            (WakeMode::Hpa, _) => return Err(BlockReason::LeftToHpa),
            (WakeMode::Always, Some(_)) => return Ok(()),
            // A person may have stopped it.
            (WakeMode::Direct, Some(reason)) if !self.is_sleeper && !is_ours => return Err(reason),
            (WakeMode::Direct | WakeMode::Always, _) => {}
        }
        if self.hpa.scale_up == ScaleUp::Disabled {
            return Err(BlockReason::ScaleUpBlocked);
        }
        if is_ours || ignored_because.is_some() {
            // The HPA never knew this sleeper, or has forgotten it, so nothing else would wake it.
            return Ok(());
        }
        if self.mode == WakeMode::Direct && self.hpa.min_replicas > 0 {
            return Err(BlockReason::MinReplicas);
        }
        if !self.reads_depth {
            return Err(BlockReason::NoDepthTarget);
        }
        Ok(())
    }

    /// Whether the HPA will wake it when there is work.
    pub fn by_hpa(&self) -> Result<(), BlockReason> {
        if self.pin == Some(Pin::Asleep) {
            Err(BlockReason::Pinned)
        } else if let Some(reason) = self.hpa_ignores_zero() {
            Err(reason)
        } else if self.hpa.scale_up != ScaleUp::LeavesZero {
            Err(BlockReason::ScaleUpBlocked)
        } else if self.hpa.cannot_reach_us() {
            Err(BlockReason::MetricsUnreachable)
        } else {
            Ok(())
        }
    }

    pub fn hpa_ignores_zero(&self) -> Option<BlockReason> {
        match self.hpa.ignores_zero(self.asleep, self.needs_scaled_to_zero) {
            Some(BlockReason::MinReplicas) if self.sleeps_directly && !self.is_sleeper => Some(BlockReason::Stopped),
            reason => reason,
        }
    }
}

impl Hpa {
    /// Why it takes a workload at zero for one that someone stopped, and reports `ScalingDisabled`.
    pub fn ignores_zero(&self, asleep: bool, needs_scaled_to_zero: bool) -> Option<BlockReason> {
        // Only a controller that follows the newer rule writes the condition at all.
        let lacks_condition = self.scaled_to_zero.map_or(needs_scaled_to_zero, |scaled| !scaled);
        // From 1.36 it raises its own sleeper to a new minimum.
        let is_own_sleeper = asleep && self.scaled_to_zero == Some(true);
        if self.min_replicas > 0 && !is_own_sleeper {
            Some(BlockReason::MinReplicas)
        } else if asleep && (lacks_condition || self.scaling_disabled) {
            Some(BlockReason::NotScaledToZero)
        } else {
            None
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
            Self::Stopped => "Stopped",
            Self::ScaleUpBlocked => "ScaleUpBlocked",
            Self::MetricsUnreachable => "MetricsUnreachable",
        }
    }

    pub fn cause(self, hpa: &str) -> String {
        match self {
            Self::Pinned => "the signal is pinned asleep".into(),
            Self::LeftToHpa => "spec.wake is HPA".into(),
            Self::NoDepthTarget => {
                format!("HPA {hpa} has no AverageValue target on this signal's queue_depth or desired_replicas")
            }
            Self::MinReplicas => {
                format!("HPA {hpa} has minReplicas above 0, so it treats a workload at zero as stopped")
            }
            Self::NotScaledToZero => {
                format!("HPA {hpa} is not known to have put it to sleep, so it counts as stopped (see wake: Always)")
            }
            Self::Stopped => "queuewake did not take it to zero, so it counts as stopped (see wake: Always)".into(),
            Self::ScaleUpBlocked => format!("the scale-up policy of HPA {hpa} cannot leave zero: add one of type Pods"),
            Self::MetricsUnreachable => format!("HPA {hpa} cannot reach the metrics API: check its APIService"),
        }
    }

    /// The command that gets the waiting work done.
    pub fn fix(self, signal: &Key, hpa: &Hpa) -> String {
        let namespace = &signal.namespace;
        let raise =
            format!("kubectl scale {} -n {namespace} --replicas={}", hpa.target.for_kubectl(), hpa.least_awake());
        if self != Self::Pinned {
            return raise;
        }
        let unpin = json!({"spec": {"pin": null}});
        let unpin = format!("kubectl patch queuesignal {} -n {namespace} --type=merge -p '{unpin}'", signal.name);
        // With a minimum, a workload that was also stopped by hand stays at zero once the pin is gone.
        if hpa.min_replicas > 0 { format!("{unpin} && {raise}") } else { unpin }
    }
}

#[cfg(test)]
mod tests;
