//! Durations as Kubernetes writes them: `500ms`, `90s`, `1h30m`.

use std::borrow::Cow;
use std::fmt;
use std::str::FromStr;
use std::time::Duration;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

const UNITS: [(&str, u64); 6] =
    [("h", 3_600_000_000_000), ("m", 60_000_000_000), ("s", 1_000_000_000), ("ms", 1_000_000), ("us", 1000), ("ns", 1)];

/// The spellings that a resource may use. [`GoDuration`], Go and CEL all read them alike.
pub const SYNTAX: &str = "^([0-9]+([.][0-9]+)?(h|m|s|ms|us|ns))+$";

/// A duration in a resource.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct GoDuration(pub Duration);

impl GoDuration {
    pub const fn seconds(seconds: u64) -> Self {
        Self(Duration::from_secs(seconds))
    }
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("not a duration: write numbers with the units h, m, s or ms, such as 500ms, 90s or 1h30m")]
pub struct NotADuration;

impl FromStr for GoDuration {
    type Err = NotADuration;

    fn from_str(text: &str) -> Result<Self, NotADuration> {
        let in_number = |c: char| c.is_ascii_digit() || c == '.';
        let mut rest = text;
        let mut total = Duration::ZERO;
        loop {
            let (number, after) = rest.split_at(rest.find(|c| !in_number(c)).ok_or(NotADuration)?);
            let (unit, after) = after.split_at(after.find(in_number).unwrap_or(after.len()));
            let (_, nanos) = UNITS.iter().find(|(name, _)| *name == unit).ok_or(NotADuration)?;
            total = total.saturating_add(Duration::from_nanos(scaled(number, *nanos).ok_or(NotADuration)?));
            rest = after;
            if rest.is_empty() {
                // Go's own limit, which also keeps every sum of a time and a duration in range.
                return if total.as_nanos() <= i64::MAX as u128 { Ok(Self(total)) } else { Err(NotADuration) };
            }
        }
    }
}

/// `number` times `unit`, rounded down as in Go. A float would lose nanoseconds beyond 104 days.
fn scaled(number: &str, unit: u64) -> Option<u64> {
    let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
    let digit = |c: char| c.to_digit(10).map(u64::from);
    let whole = if whole.is_empty() && !fraction.is_empty() { 0 } else { whole.parse::<u64>().ok()? };
    let fraction = fraction.chars().try_rfold(0, |finer, c| Some((finer + digit(c)? * unit) / 10))?;
    whole.checked_mul(unit)?.checked_add(fraction)
}

impl fmt::Display for GoDuration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut rest = self.0.as_nanos();
        if rest == 0 {
            return f.write_str("0s");
        }
        for (unit, nanos) in UNITS {
            let count = rest / u128::from(nanos);
            rest %= u128::from(nanos);
            if count > 0 {
                write!(f, "{count}{unit}")?;
            }
        }
        Ok(())
    }
}

impl TryFrom<String> for GoDuration {
    type Error = NotADuration;

    fn try_from(text: String) -> Result<Self, NotADuration> {
        text.parse()
    }
}

impl From<GoDuration> for String {
    fn from(duration: GoDuration) -> Self {
        duration.to_string()
    }
}

impl JsonSchema for GoDuration {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        "GoDuration".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        // Each field adds `rules::between`. A `pattern` here would be refused with a bare regular expression.
        json_schema!({"type": "string", "maxLength": 32})
    }
}

#[cfg(test)]
mod tests;
