//! Parses the `Retry-After` header.

use std::time::Duration;

/// kube-apiserver asks for 32 s at most. A proxy that asks for an hour must not keep a wake waiting that long.
pub const LONGEST_RETRY_AFTER: Duration = Duration::from_secs(60);

/// The wait that a `Retry-After` header asks for, in seconds or as a date. `None` if it asks for none.
pub fn retry_after(value: &str, now: jiff::Timestamp) -> Option<Duration> {
    let asked = match value.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => {
            let date = jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(value).ok()?;
            date.duration_since(now).try_into().ok()?
        }
    };
    if asked.is_zero() { None } else { Some(asked.min(LONGEST_RETRY_AFTER)) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_is_bounded() {
        let now = "2026-03-02T10:00:00Z".parse().unwrap();
        for (value, seconds) in [
            ("3", Some(3)),
            ("Mon, 02 Mar 2026 10:00:07 GMT", Some(7)),
            ("18446744073709551615", Some(60)),
            ("Mon, 02 Mar 2026 09:00:00 GMT", None),
            ("0", None),
            ("-1", None),
            ("soon", None),
            ("", None),
        ] {
            assert_eq!(retry_after(value, now), seconds.map(Duration::from_secs), "{value}");
        }
    }
}
