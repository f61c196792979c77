//! Exact arithmetic on Kubernetes quantities.

use std::fmt;

use k8s_openapi::apimachinery::pkg::api::resource::Quantity;

const MILLI: i128 = 1_000_000;
const UNIT: i128 = 1_000_000_000;
/// Each is 1000 times the one before, from 10^-9.
const DECIMAL: [&str; 10] = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"];
/// Each is 1024 times the one before, from 1024.
const BINARY: [&str; 6] = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"];

/// A quantity, counted in billionths, the finest that Kubernetes keeps. Arithmetic saturates.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ExactQuantity(i128);

impl ExactQuantity {
    pub const ZERO: Self = Self(0);
    pub const ONE: Self = Self(UNIT);

    /// Reads a quantity, rounding away from zero as Kubernetes does. `None` if the text is not one.
    pub fn of(quantity: &Quantity) -> Option<Self> {
        Self::parse(&quantity.0)
    }

    pub fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let end = unsigned.find(|c: char| !c.is_ascii_digit() && c != '.').unwrap_or(unsigned.len());
        let (number, suffix) = unsigned.split_at(end);
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        if fraction.contains('.') || (whole.is_empty() && fraction.is_empty()) {
            return None;
        }
        let (factor, exponent) = scale(suffix)?;
        let digits = multiplied(whole.bytes().chain(fraction.bytes()), factor);
        let nanos = shifted(&digits, exponent.saturating_sub(i64::try_from(fraction.len()).ok()?));
        Some(Self(if text.starts_with('-') { -nanos } else { nanos }))
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    pub fn minus(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub fn times(self, count: u32) -> Self {
        Self(self.0.saturating_mul(count.into()))
    }

    pub fn is_multiple_of(self, step: Self) -> bool {
        self.0.checked_rem(step.0) == Some(0)
    }

    /// Rounded away from zero to a thousandth, as the API server stores a resource.
    pub fn stored(self) -> Self {
        let rest = self.0 % MILLI;
        Self((self.0 - rest).saturating_add(rest.signum() * MILLI))
    }

    /// Rounded up, as the HPA reads a target. `None` if it is negative.
    pub fn whole_thousandths(self) -> Option<u64> {
        if self.0 < 0 {
            return None;
        }
        Some(u64::try_from(self.stored().0 / MILLI).unwrap_or(u64::MAX))
    }

    pub fn thousandths(self) -> f64 {
        (self.0 / MILLI) as f64
    }
}

/// A suffix as a factor and a power of ten, which together give billionths.
fn scale(suffix: &str) -> Option<(u128, i64)> {
    if let Some((_, step)) = DECIMAL.iter().zip(0..).find(|(name, _)| **name == suffix) {
        return Some((1, 3 * step));
    }
    if let Some((_, step)) = BINARY.iter().zip(1..).find(|(name, _)| **name == suffix) {
        return Some((1024_u128.pow(step), 9));
    }
    let exponent: i64 = suffix.strip_prefix(['e', 'E'])?.parse().ok()?;
    Some((1, exponent.saturating_add(9)))
}

/// The digits of a product, lowest first. Long multiplication keeps a fraction of any length exact.
fn multiplied(ascii: impl DoubleEndedIterator<Item = u8>, factor: u128) -> Vec<u8> {
    let mut digits = Vec::new();
    let mut carry = 0;
    for digit in ascii.rev() {
        carry += u128::from(digit - b'0') * factor;
        digits.push((carry % 10) as u8);
        carry /= 10;
    }
    while carry > 0 {
        digits.push((carry % 10) as u8);
        carry /= 10;
    }
    digits
}

/// `digits`, lowest first, times ten to the `exponent`, rounded up.
fn shifted(digits: &[u8], exponent: i64) -> i128 {
    let cut = usize::try_from(exponent.min(0).unsigned_abs()).unwrap_or(usize::MAX);
    let (dropped, kept) = digits.split_at(cut.min(digits.len()));
    let value = kept.iter().rev().fold(0_i128, |sum, &digit| sum.saturating_mul(10).saturating_add(digit.into()));
    let power = 10_i128.saturating_pow(u32::try_from(exponent.max(0)).unwrap_or(u32::MAX));
    value.saturating_mul(power).saturating_add(dropped.iter().any(|&digit| digit != 0).into())
}

/// The shortest exact spelling with a whole number and a suffix.
impl fmt::Display for ExactQuantity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.0 == 0 {
            return f.pad("0");
        }
        let decimal = DECIMAL.iter().zip(0..).map(|(suffix, step)| (suffix, 1000_i128.pow(step)));
        let binary = BINARY.iter().zip(1..).map(|(suffix, step)| (suffix, UNIT * 1024_i128.pow(step)));
        let exact = decimal.chain(binary).filter(|(_, size)| self.0 % size == 0);
        let shortest = exact.map(|(suffix, size)| format!("{}{suffix}", self.0 / size)).min_by_key(String::len);
        f.pad(&shortest.unwrap_or_default())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::api::Milli;

    #[test]
    fn every_form_of_quantity_is_read_and_shown_short() {
        for (text, nanos, shown) in [
            ("0", 0, "0"),
            ("-0Gi", 0, "0"),
            ("+4", 4 * UNIT, "4"),
            (" 007. ", 7 * UNIT, "7"),
            (".5", UNIT / 2, "500m"),
            ("-1.5", -1500 * MILLI, "-1500m"),
            ("2000m", 2 * UNIT, "2"),
            ("3u", 3000, "3u"),
            ("1.5Gi", (1536 << 20) * UNIT, "1536Mi"),
            ("1Ei", UNIT << 60, "1Ei"),
            ("1E", UNIT.pow(3), "1E"),
            ("1E3", 1000 * UNIT, "1k"),
            ("12e+6", 12_000_000 * UNIT, "12M"),
            ("25e-3", 25 * MILLI, "25m"),
            ("1.1n", 2, "2n"),
            ("-0.1n", -1, "-1n"),
            ("1e-9223372036854775808", 1, "1n"),
            ("0e9223372036854775807", 0, "0"),
            ("1.00000000000000000000000000000000000000000000001Ki", 1024 * UNIT + 1, "1024000000001n"),
            ("9e9223372036854775807", i128::MAX, "170141183460469231731687303715884105727n"),
        ] {
            assert_eq!(ExactQuantity::of(&Quantity(text.into())), Some(ExactQuantity(nanos)), "{text}");
            assert_eq!(ExactQuantity(nanos).to_string(), shown);
        }
    }

    #[test]
    fn other_text_is_no_quantity() {
        for text in ["", ".", "-", "Gi", "1K", "1ki", "1GB", "1 Gi", "1e", "1e1.5", "1e3m", "1.2.3", "--1", "1é", "NaN"]
        {
            assert_eq!(ExactQuantity::parse(text), None, "{text}");
        }
    }

    proptest! {
        #![proptest_config(queuewake_fuzz::seeded(2000))]

        #[test]
        fn what_is_shown_reads_back(base in any::<i64>(), tens in 0..10_u32, twos in 0..30_u32) {
            let amount = ExactQuantity((i128::from(base) * 10_i128.pow(tens)) << twos);
            prop_assert_eq!(ExactQuantity::parse(&amount.to_string()), Some(amount));
        }

        #[test]
        fn a_binary_fraction_is_rounded_up(whole in 0..1000_u128, part in 0..10_u128.pow(12), step in 1..=4_usize) {
            let nanos = ((whole * 10_u128.pow(12) + part) << (10 * step)).div_ceil(1000);
            let text = format!("{whole}.{part:012}{}", BINARY[step - 1]);
            prop_assert_eq!(ExactQuantity::parse(&text), Some(ExactQuantity(nanos.try_into().unwrap())));
        }

        #[test]
        fn any_text_is_refused_or_keeps_its_sign(text in "[-+]?[0-9.]{0,50}([eE]-?[0-9]{0,21}|[numkKMEié]{0,2})") {
            if let Some(amount) = ExactQuantity::parse(&text) {
                let large = amount.stored().times(u32::MAX).plus(amount);
                let kept = if text.starts_with('-') { large <= amount } else { large >= amount };
                prop_assert!(kept);
                prop_assert_eq!(ExactQuantity::parse(&amount.to_string()), Some(amount));
            }
        }
    }

    #[test]
    fn fuzz_quantity() {
        let examples = &["100", "500m", "1.5Gi", "-25e-3", "4400000.011", "0.1n"];
        queuewake_fuzz::Inputs { examples, words: "0 1 9 99999 . + - e E n u m k M Ki Ei i" }.check_text(|text| {
            let amount = ExactQuantity::parse(text);
            let thousandths = amount.and_then(|amount| u128::try_from(amount.0).ok()).map(|n| n.div_ceil(1_000_000));
            let target = thousandths.map(|thousandths| Milli(thousandths.try_into().unwrap_or(u64::MAX)));
            assert_eq!(Milli::from_quantity(text), target, "an HPA's target is the amount, rounded up");
            let Some(amount) = amount else { return false };
            assert_eq!(ExactQuantity::parse(&amount.to_string()), Some(amount));
            // Rust reads the same number, once its suffix is an exponent.
            let mut suffixes = "n u m k M G T P E".split(' ').zip([-9, -6, -3, 3, 6, 9, 12, 15, 18]);
            let plain = suffixes.find_map(|(suffix, power)| Some(format!("{}e{power}", text.strip_suffix(suffix)?)));
            if let Ok(float) = plain.as_deref().unwrap_or(text).parse::<f64>() {
                let nanos = (float * 1e9).clamp(i128::MIN as f64, i128::MAX as f64);
                assert!((amount.0 as f64 - nanos).abs() <= 1.0 + nanos.abs() * 1e-12, "{amount:?}, not {nanos}");
            }
            true
        });
    }
}
