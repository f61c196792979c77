//! Whether a workload is queuewake's to take to zero.

use super::hpa::{Hpa, ScaleUp};
use crate::api::SleepMode;

/// Why `sleep: Direct` leaves a workload up.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum SleepBlock {
    /// The HPA goes to zero by itself.
    LeftToHpa,
    /// This signal of the same HPA has `sleep: HPA`.
    OtherSignal(String),
    /// One of the HPA's metrics stands for a signal that does not exist, and whose queue may have work.
    SignalMissing,
    /// It would never be woken.
    ScaleUpDisabled,
}

/// `signals` are the name and the mode of each that the HPA reads, and `all_match` is whether each metric selects one.
pub fn sleeps_directly(hpa: &Hpa, signals: &[(&str, SleepMode)], all_match: bool) -> Result<(), SleepBlock> {
    let mut named = hpa.metrics.iter().filter_map(|metric| metric.route.names()).flatten();
    if hpa.min_replicas == 0 {
        Err(SleepBlock::LeftToHpa)
    } else if let Some((name, _)) = signals.iter().find(|(_, mode)| *mode != SleepMode::Direct) {
        Err(SleepBlock::OtherSignal((*name).into()))
    } else if !all_match || !named.all(|named| signals.iter().any(|(name, _)| name == named)) {
        Err(SleepBlock::SignalMissing)
    } else if hpa.scale_up == ScaleUp::Disabled {
        Err(SleepBlock::ScaleUpDisabled)
    } else {
        Ok(())
    }
}

impl SleepBlock {
    pub fn reason(&self) -> &'static str {
        match self {
            Self::LeftToHpa => "LeftToHPA",
            Self::OtherSignal(_) => "OtherSignal",
            Self::SignalMissing => "SignalMissing",
            Self::ScaleUpDisabled => "ScaleUpBlocked",
        }
    }

    pub fn cause(&self, hpa: &str) -> String {
        match self {
            Self::LeftToHpa => format!("HPA {hpa} has minReplicas: 0, so it goes to zero by itself"),
            Self::OtherSignal(name) => format!("HPA {hpa} also reads QueueSignal {name}, which lacks sleep: Direct"),
            Self::SignalMissing => format!("a metric of HPA {hpa} is for a QueueSignal that does not exist"),
            Self::ScaleUpDisabled => format!("the scale-up of HPA {hpa} is Disabled, so it would not be woken"),
        }
    }

    pub fn fix(&self) -> &'static str {
        match self {
            Self::LeftToHpa => "set minReplicas to 1, or remove sleep: Direct",
            Self::OtherSignal(_) => "give every signal of the HPA sleep: Direct",
            Self::SignalMissing => "create the signal, or remove it from the HPA",
            Self::ScaleUpDisabled => "remove selectPolicy: Disabled from behavior.scaleUp",
        }
    }
}
