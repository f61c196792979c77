//! What an unquoted scalar means to kubectl, which follows YAML 1.1: `no` is false and `010` is 8.

use serde_json::{Number, Value};

pub fn resolve(text: &str) -> Result<Value, &'static str> {
    Ok(match text {
        "" | "~" | "null" | "Null" | "NULL" => Value::Null,
        "y" | "Y" | "yes" | "Yes" | "YES" | "on" | "On" | "ON" | "true" | "True" | "TRUE" => true.into(),
        "n" | "N" | "no" | "No" | "NO" | "off" | "Off" | "OFF" | "false" | "False" | "FALSE" => false.into(),
        _ if matches!(text, ".nan" | ".NaN" | ".NAN") || matches!(unsigned(text), ".inf" | ".Inf" | ".INF") => {
            return Err("Kubernetes takes only finite numbers: put quotes around this value");
        }
        _ => number(text).map_or_else(|| text.into(), Value::Number),
    })
}

fn unsigned(text: &str) -> &str {
    text.strip_prefix(['+', '-']).unwrap_or(text)
}

fn number(text: &str) -> Option<Number> {
    if !text.starts_with(|c: char| c.is_ascii_digit() || matches!(c, '+' | '-' | '.')) {
        return None;
    }
    let text = text.replace('_', "");
    integer(&text).or_else(|| {
        let float = text.parse::<f64>().ok()?;
        // On its way through JSON, 2.0 becomes 2.
        if float.fract() == 0.0 && float.abs() < 9e15 { Some((float as i64).into()) } else { Number::from_f64(float) }
    })
}

fn integer(text: &str) -> Option<Number> {
    let (radix, digits) = match unsigned(text).split_at_checked(2) {
        Some(("0x" | "0X", digits)) => (16, digits),
        Some(("0o" | "0O", digits)) => (8, digits),
        Some(("0b" | "0B", digits)) => (2, digits),
        _ => (if unsigned(text).starts_with('0') { 8 } else { 10 }, unsigned(text)),
    };
    let size = i128::from(u64::from_str_radix(digits, radix).ok().filter(|_| !digits.starts_with('+'))?);
    Number::from_i128(if text.starts_with('-') { -size } else { size })
}
