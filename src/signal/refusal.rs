//! The words of a refusal, and how to recognise them again.
//!
//! The HPA copies them into its `ScalingActive` condition. Reading them back is how any replica, or a
//! restarted one, tells a hold from a blind period and learns when that hold ends.

use std::fmt;

use jiff::Timestamp;

const SIGNAL: &str = "QueueSignal ";
const STALE: &str = " is stale, so replicas are held: ";
const INCOMPLETE: &str = " is read only in part, so replicas are held until a read is whole";
const NO_RATE: &str = " is without a rate, so replicas are held: not every item of the last 10 s could be counted";
const RECOVERING: &str = " is recovering from a blind period, so scale-down waits until ";
const NO_MATCH: &str = "no QueueSignal";

/// Why a metric is not served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Withheld {
    Stale { signal: String, cause: String },
    Incomplete { signal: String },
    NoRate { signal: String },
    Recovering { signal: String, until: Timestamp },
}

impl Withheld {
    pub fn signal(&self) -> &str {
        match self {
            Self::Stale { signal, .. }
            | Self::Incomplete { signal }
            | Self::NoRate { signal }
            | Self::Recovering { signal, .. } => signal,
        }
    }
}

impl fmt::Display for Withheld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Stale { signal, cause } => write!(f, "{SIGNAL}{signal}{STALE}{cause}"),
            Self::Incomplete { signal } => write!(f, "{SIGNAL}{signal}{INCOMPLETE}"),
            Self::NoRate { signal } => write!(f, "{SIGNAL}{signal}{NO_RATE}"),
            Self::Recovering { signal, until } => write!(f, "{SIGNAL}{signal}{RECOVERING}{until}"),
        }
    }
}

/// Why an HPA did not get one of our metrics, as its condition tells it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Refusal {
    Withheld(Withheld),
    /// Its selector matched no signal.
    NoMatch,
    /// The words are not ours, so the request never reached a signal.
    Unreachable,
}

impl Refusal {
    pub fn recognise(message: &str) -> Self {
        let ours = message.match_indices(SIGNAL).find_map(|(start, _)| {
            let rest = &message[start + SIGNAL.len()..];
            let (signal, rest) = rest.split_at(rest.find(' ')?);
            let signal = signal.to_owned();
            if let Some(cause) = rest.strip_prefix(STALE) {
                return Some(Withheld::Stale { signal, cause: cause.to_owned() });
            }
            if rest.starts_with(INCOMPLETE) {
                return Some(Withheld::Incomplete { signal });
            }
            if rest.starts_with(NO_RATE) {
                return Some(Withheld::NoRate { signal });
            }
            let until = rest.strip_prefix(RECOVERING)?.split_inclusive('Z').next()?.parse().ok()?;
            Some(Withheld::Recovering { signal, until })
        });
        match ours {
            Some(withheld) => Self::Withheld(withheld),
            None if message.contains(NO_MATCH) => Self::NoMatch,
            None => Self::Unreachable,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INPUTS: queuewake_fuzz::Inputs = queuewake_fuzz::Inputs {
        examples: &[
            "unable to fetch metrics: QueueSignal a is stale, so replicas are held: no QueueSignal b",
            "QueueSignal a.b is recovering from a blind period, so scale-down waits until 2026-03-02T10:00:00Z; 5",
            "the server is currently unable to handle the request",
        ],
        words: "QueueSignal no Z : - . 9999 +01:00 [UTC]",
    };

    #[test]
    fn fuzz_refusal() {
        INPUTS.check_text(|text| {
            // A broker's words are part of a cause, and must not change what is recognised.
            let stale = Withheld::Stale { signal: "orders".into(), cause: text.into() };
            assert_eq!(Refusal::recognise(&format!("cannot get the metric: {stale}")), Refusal::Withheld(stale));
            let Refusal::Withheld(found) = Refusal::recognise(text) else { return false };
            assert!(text.contains(&format!("{SIGNAL}{} is ", found.signal())), "{found:?}");
            assert_eq!(Refusal::recognise(&found.to_string()), Refusal::Withheld(found));
            true
        });
    }
}
