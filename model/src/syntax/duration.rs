//! RFC 23 durations.

use crate::Result;
use crate::error::{excerpt, refuse};

const UNITS: [(&str, f64); 5] = [
    ("ms", 0.001),
    ("s", 1.0),
    ("m", 60.0),
    ("h", 3600.0),
    ("d", 86400.0),
];

/// Seconds in the largest unit that takes no fraction.
pub fn exact_duration(seconds: f64) -> String {
    let whole = UNITS[1..].iter().rfind(|(_, unit)| seconds % unit == 0.0);
    let (name, unit) = whole.unwrap_or(&UNITS[1]);
    format!("{}{name}", seconds / unit)
}

/// Seconds; infinite for `inf`.
pub fn parse_duration(text: &str) -> Result<f64> {
    let lower = text.trim().to_ascii_lowercase();
    let (number, unit) = UNITS
        .iter()
        .find_map(|&(end, unit)| Some((lower.strip_suffix(end)?, unit)))
        .unwrap_or((&lower, 1.0));
    match number.parse::<f64>() {
        Ok(value) if value >= 0.0 && (value.is_finite() || number == lower) => Ok(value * unit),
        _ => {
            refuse!("{:?} is not a duration", excerpt(text); "write a number and one of ms, s, m, h or d, such as 90s or 1.5h")
        }
    }
}
