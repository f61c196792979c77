//! Times as producers write them. Here a time is seconds since 1970.

use std::time::{Duration, SystemTime};

use crate::json;

/// September 2001 to the year 2286. Its multiples by 1,000 do not overlap, so a number shows its own unit.
pub const PLAUSIBLE: std::ops::Range<f64> = 1e9..1e10;

/// Our own clock.
pub fn local() -> f64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64()
}

/// The time from `earlier` to `later`, or zero.
pub fn between(earlier: f64, later: f64) -> Duration {
    Duration::try_from_secs_f64(later - earlier).unwrap_or_default()
}

/// How long ago `then` was. `None` if it is no time, or further ahead than clocks commonly differ.
pub fn age(then: f64, now: f64) -> Option<Duration> {
    const SKEW: f64 = 5.0;
    if (PLAUSIBLE.start..now + SKEW).contains(&then) { Some(between(then, now)) } else { None }
}

/// The time at a JSON pointer: Unix time in s, ms, µs or ns, as a number or a string, or RFC 3339.
pub fn in_json(item: &[u8], pointer: &str) -> Option<f64> {
    let value = json::at(item, pointer)?;
    let text = serde_json::from_str::<String>(value).ok();
    let text = text.as_deref().unwrap_or(value).trim();
    match text.parse() {
        Ok(number) => unix(number),
        Err(_) => Some(text.parse::<jiff::Timestamp>().ok()?.as_duration().as_secs_f64()),
    }
}

fn unix(number: f64) -> Option<f64> {
    [1.0, 1e3, 1e6, 1e9].into_iter().map(|unit| number / unit).find(|seconds| PLAUSIBLE.contains(seconds))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timestamp_is_read_in_any_unit_and_never_guessed() {
        let read = |value: &str| {
            let item = format!(r#"{{"a/b": [{{"at": {value}}}]}}"#);
            in_json(item.as_bytes(), "/a~1b/0/at").map(|seconds| (seconds * 1e3).round() as u64)
        };
        for value in [
            "1700000000.5",
            "1700000000500",
            "1700000000500000",
            "1700000000500000000",
            "1.7000000005e12",
            r#""1700000000.5""#,
            r#"" 1700000000500 ""#,
            r#""2023-11-14T22:13:20.5Z""#,
            r#""2023-11-15 00:13:20.500+02:00""#,
        ] {
            assert_eq!(read(value), Some(1_700_000_000_500), "{value}");
        }
        for value in ["0", "-1700000000", "42", "17000000005", "1e300", "null", "true", "{}", "}", r#""NaN""#, r#""""#]
        {
            assert_eq!(read(value), None, "{value}");
        }
        assert_eq!(read(r#""2023-11-14T22:13:20""#), None, "a time with no offset could be in any zone");
        assert_eq!(in_json(&[b'['; 100_000], "/0"), None);
    }

    #[test]
    fn only_a_plausible_past_time_has_an_age() {
        let now = 1.7e9;
        assert_eq!(age(now - 30.0, now), Some(Duration::from_secs(30)));
        assert_eq!(age(now + 1.0, now), Some(Duration::ZERO));
        for then in [now + 60.0, 0.0, f64::NEG_INFINITY, f64::INFINITY, f64::NAN] {
            assert_eq!(age(then, now), None, "{then}");
        }
    }

    #[test]
    fn fuzz_timestamp() {
        let examples = &[
            r#"{"at": 1700000000.5, "args": [1, {"at": 2}]}"#,
            r#"{"a/b": [{"at": " 1700000000500 "}], "at": null}"#,
            r#"[0, "2023-11-15T00:13:20.5+02:00"]"#,
        ];
        let words = r#"{ } [ ] , : " "at": \u0061 0 000 9 . e3 e-3 - Z T null"#;
        queuewake_fuzz::Inputs { examples, words }.check_bytes(|item| {
            let whole = serde_json::from_slice::<serde_json::Value>(item).ok();
            let times = ["/at", "/a~1b/0/at", "/1", "/01"].map(|pointer| {
                let time = in_json(item, pointer);
                if let Some(whole) = &whole {
                    let expected = whole.pointer(pointer).and_then(by_its_digits);
                    let error = time.zip(expected).map(|(time, expected)| (time - expected).abs());
                    assert!(time == expected || error.is_some_and(|error| error < 1e-3), "{time:?}, not {expected:?}");
                }
                // An age is never longer than the time since 2001.
                assert!(time.and_then(|time| age(time, 1.8e9)) <= Some(Duration::from_secs(800_000_000)));
                time
            });
            times.iter().any(Option::is_some)
        });
    }

    /// A Unix time has 10, 13, 16 or 19 digits before its point.
    fn by_its_digits(value: &serde_json::Value) -> Option<f64> {
        let text = value.as_str().unwrap_or_default().trim();
        let Some(number) = value.as_f64().or(text.parse().ok()) else {
            return Some(text.parse::<jiff::Timestamp>().ok()?.as_nanosecond() as f64 / 1e9);
        };
        let extra = (number as u128).checked_ilog10()?.checked_sub(9).filter(|extra| [0, 3, 6, 9].contains(extra))?;
        Some(number / 10f64.powi(extra as i32))
    }
}
