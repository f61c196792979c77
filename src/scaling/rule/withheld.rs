//! The message that an HPA gets in place of a value, and the token at its end.
//!
//! The HPA copies the message into its `ScalingActive` condition. Reading the token back is how any replica, of any
//! release, tells a hold from an outage and learns when that hold ends. The words before it are for people.

use std::fmt;

use jiff::Timestamp;

const TOKEN: &str = "[queuewake:";

/// Ends the message of a request that selects no signal.
pub const NO_MATCH: &str = "[queuewake:NoMatch]";

/// Why a metric is not served.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Withheld {
    Stale { signal: String, cause: String },
    Incomplete { signal: String },
    NoRate { signal: String },
    NoMaxWait { signal: String },
    Recovering { signal: String, until: Timestamp },
}

impl fmt::Display for Withheld {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (reason, signal, words) = match self {
            Self::Stale { signal, cause } => ("Stale", signal, format!("is stale, so replicas are held: {cause}")),
            Self::Incomplete { signal } => (
                "LowerBound",
                signal,
                "could be read only in part, so scale-down is paused until a read is complete".into(),
            ),
            Self::NoRate { signal } => {
                let words = "has no rate, so replicas are held: not every item of the last 10 s could be counted";
                ("NoRate", signal, words.into())
            }
            Self::NoMaxWait { signal } => {
                ("NoMaxWait", signal, "serves no desired_replicas, so replicas are held: set its spec.maxWait".into())
            }
            Self::Recovering { signal, until } => {
                ("Recovering", signal, format!("is recovering from an outage, so scale-down is paused until {until}"))
            }
        };
        write!(f, "QueueSignal {signal} {words} {TOKEN}{reason} signal={signal}")?;
        if let Self::Recovering { until, .. } = self {
            write!(f, " until={until}")?;
        }
        f.write_str("]")
    }
}

/// Why an HPA did not get one of our metrics, as its condition tells it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum MetricError {
    /// A later release may give other reasons. Only a hold that ends by itself has an `until`.
    Withheld { reason: String, signal: String, until: Option<Timestamp> },
    /// Its selector matched no signal.
    NoMatch,
    /// There is no token, so the request is taken not to have reached us. That gives the longest hold.
    Unreachable,
}

impl MetricError {
    pub fn recognise(message: &str) -> Self {
        // The last one, since a broker's words come before it.
        let token = message.rsplit_once(TOKEN).and_then(|(_, rest)| rest.split_once(']'));
        let mut words = token.map_or("", |(token, _)| token).split(' ');
        let reason = words.next().unwrap_or_default();
        let field = |name: &str| words.clone().find_map(|word| word.strip_prefix(name));
        match field("signal=") {
            Some(signal) => Self::Withheld {
                reason: reason.into(),
                signal: signal.into(),
                until: field("until=").and_then(|until| until.parse().ok()),
            },
            None if reason == "NoMatch" => Self::NoMatch,
            None => Self::Unreachable,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INPUTS: queuewake_fuzz::Inputs = queuewake_fuzz::Inputs {
        examples: &[
            "unable to fetch metrics: QueueSignal a is stale [queuewake:Stale signal=a]",
            "QueueSignal a.b is recovering [queuewake:Recovering signal=a.b until=2026-03-02T10:00:00Z]; 5",
            "the server is currently unable to handle the request [queuewake:NoMatch]",
        ],
        words: "[queuewake: ] signal= until= Z : - . 9999 +01:00 [UTC]",
    };

    fn withheld(reason: &str, until: Option<Timestamp>) -> MetricError {
        MetricError::Withheld { reason: reason.into(), signal: "orders".into(), until }
    }

    #[test]
    fn fuzz_refusal() {
        INPUTS.check_text(|text| {
            // A broker's words are part of a cause, and must not change what is recognised.
            let stale = Withheld::Stale { signal: "orders".into(), cause: text.into() };
            assert_eq!(MetricError::recognise(&format!("cannot get the metric: {stale}")), withheld("Stale", None));
            let MetricError::Withheld { signal, .. } = MetricError::recognise(text) else { return false };
            assert!(text.contains(&format!(" signal={signal}")), "{signal}");
            true
        });
    }

    #[test]
    fn only_the_token_is_read() {
        let until = Timestamp::constant(1_800_000_000, 0);
        for (message, expected) in [
            (Withheld::Recovering { signal: "orders".into(), until }.to_string(), withheld("Recovering", Some(until))),
            (
                "other words [queuewake:Recovering signal=orders until=2027-01-15T08:00:00Z]".into(),
                withheld("Recovering", Some(until)),
            ),
            ("[queuewake:OfALaterRelease more=1 signal=orders]".into(), withheld("OfALaterRelease", None)),
            (format!("other words {NO_MATCH}"), MetricError::NoMatch),
            ("QueueSignal orders is stale, so replicas are held: no QueueSignal".into(), MetricError::Unreachable),
        ] {
            assert_eq!(MetricError::recognise(&format!("unable to fetch metrics: {message}")), expected);
        }
    }
}
