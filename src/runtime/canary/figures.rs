//! Figures as a status and a report write them.

use super::distribution::{Bounds, UNBOUNDED};
use crate::api::GoDuration;

/// Such as `41ms`, `6.2s` or `1h30m`.
pub fn time(seconds: f64) -> String {
    let tenths = (seconds * 10.0).round() / 10.0;
    if seconds > 0.0 && seconds < 0.9995 {
        format!("{:.0}ms", seconds * 1000.0)
    } else if tenths < 60.0 {
        format!("{tenths}s")
    } else {
        GoDuration::seconds(seconds.round() as u64).to_string()
    }
}

/// One time, or the range in which it lies.
pub fn range(bounds: Bounds) -> String {
    match (time(bounds.low), time(bounds.high)) {
        _ if bounds.high >= UNBOUNDED && bounds.low <= 0.0 => "unknown".into(),
        (low, _) if bounds.high >= UNBOUNDED => format!("{low} or more"),
        (low, high) if low == high => low,
        (low, high) => format!("{low} to {high}"),
    }
}

/// A number to four significant digits.
pub fn number(value: f64) -> String {
    match significant(value) {
        huge if huge.abs() >= 1e15 => format!("{huge:e}"),
        value => value.to_string(),
    }
}

pub fn significant(value: f64) -> f64 {
    format!("{value:.3e}").parse().ok().filter(|rounded: &f64| rounded.is_finite()).unwrap_or(value)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_of_which_nothing_is_known_is_not_shown_as_zero() {
        let bounds = [(0.0, UNBOUNDED), (2.0, UNBOUNDED), (0.0, 2.0), (0.0, 0.0)];
        assert_eq!(bounds.map(|(low, high)| range(Bounds { low, high })), ["unknown", "2s or more", "0s to 2s", "0s"]);
    }
}
