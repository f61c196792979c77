use std::sync::LazyLock;

use proptest::prelude::*;
use regex::Regex;

use super::*;

#[test]
fn reads_and_writes_durations_as_kubernetes_does() {
    for (text, nanos, written) in [
        ("0s", 0, "0s"),
        ("1ns", 1, "1ns"),
        ("250us", 250_000, "250us"),
        ("500ms", 500_000_000, "500ms"),
        ("0.1s", 100_000_000, "100ms"),
        ("090s", 90_000_000_000, "1m30s"),
        ("1m1ms", 60_001_000_000, "1m1ms"),
        ("1.5h", 5_400_000_000_000, "1h30m"),
        ("30m1h", 5_400_000_000_000, "1h30m"),
        ("1.9ns", 1, "1ns"),
        ("9007199254740993ns", 9_007_199_254_740_993, "2501h59m59s254ms740us993ns"),
        ("5m0s", 300_000_000_000, "5m"),
        ("8760h", 31_536_000_000_000_000, "8760h"),
    ] {
        let period: GoDuration = text.parse().unwrap();
        assert_eq!((period.0, period.to_string().as_str()), (Duration::from_nanos(nanos), written), "{text}");
    }
}

#[test]
fn refuses_what_is_no_duration() {
    let too_long = ["2562048h", "2562047h2562047h", "99999999999999999999999h"];
    let misspelled =
        ["", "5", "s", ".s", "1d", "1S", "-1s", "1 s", " 1s", "1s ", "1,5s", "1.2.3s", "1e3s", "1m30", "１s"];
    for text in misspelled.into_iter().chain(too_long) {
        assert_eq!(text.parse::<GoDuration>(), Err(NotADuration), "{text:?}");
    }
}

proptest! {
    #![proptest_config(queuewake_fuzz::seeded(256))]

    #[test]
    fn what_is_written_fits_the_schema_and_reads_back(nanos in 0..=i64::MAX as u64, shift in 0..64) {
        let period = GoDuration(Duration::from_nanos(nanos >> shift));
        let text = period.to_string();
        prop_assert!(text.len() <= 32 && Regex::new(SYNTAX).unwrap().is_match(&text), "{text}");
        prop_assert_eq!(text.parse(), Ok(period));
    }

    #[test]
    fn parts_add_up_in_any_order(parts in prop::collection::vec((0..1000_u64, 0..10_u64, 0..5_usize), 1..5)) {
        let text: String = parts.iter().map(|(whole, tenths, unit)| format!("{whole}.{tenths}{}", UNITS[*unit].0)).collect();
        let nanos = parts.iter().map(|(whole, tenths, unit)| (whole * 10 + tenths) * (UNITS[*unit].1 / 10)).sum();
        prop_assert_eq!(text.parse(), Ok(GoDuration(Duration::from_nanos(nanos))));
    }
}

#[test]
fn fuzz_duration() {
    static ALLOWED: LazyLock<Regex> = LazyLock::new(|| Regex::new(SYNTAX).unwrap());
    let examples = &["90s", "1h30m", "0.25ms7us1ns", "2562047.5h", "9007199254740993ns"];
    queuewake_fuzz::Inputs { examples, words: "0 1 9 999999 . h m s ms us ns - e" }.check_text(|text| {
        let parsed = text.parse::<GoDuration>().ok();
        // Longer numbers would overflow the model.
        if text.len() <= 26 && ALLOWED.is_match(text) {
            assert_eq!(parsed.map(|period| period.0.as_nanos()), exact_nanos(text));
        }
        parsed.inspect(|period| assert_eq!(period.to_string().parse(), Ok(*period))).is_some()
    });
}

/// In whole numbers. As in Go, each part drops what is finer than a nanosecond.
fn exact_nanos(text: &str) -> Option<u128> {
    static PART: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\d+)\.?(\d*)([a-z]+)").unwrap());
    let mut parts = PART.captures_iter(text).map(|part| part.extract().1);
    let total = parts.try_fold(0, |total, [whole, fraction, unit]| {
        let unit = u128::from(UNITS.iter().find(|(name, _)| *name == unit)?.1);
        let digits: u128 = format!("{whole}{fraction}").parse().ok()?;
        Some(total + digits.checked_mul(unit)? / 10_u128.pow(fraction.len() as u32))
    });
    total.filter(|total| *total <= i64::MAX as u128)
}
