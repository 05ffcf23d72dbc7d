//! Exact sizes.

use crate::error::{excerpt, refuse};
use crate::{InputError, Result, limits};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use std::{fmt, iter, ops, str::FromStr};

/// A size. Sums and products saturate, and a saturated size fits nowhere.
#[derive(
    Debug,
    Clone,
    Copy,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    schemars::JsonSchema,
)]
#[serde(transparent)]
pub struct Bytes(pub u64);

impl Bytes {
    pub const ZERO: Self = Self(0);
    pub const GIB: Self = Self(1 << 30);
    pub const TIB: Self = Self(1 << 40);

    /// One of `parts` equal shares that together hold all of it.
    #[inline]
    pub fn share(self, parts: u64) -> Self {
        Self(self.0.div_ceil(parts.max(1)))
    }

    /// How many pieces of `size` fit; without limit if they are empty.
    #[inline]
    pub fn holds(self, size: Self) -> u64 {
        self.0.checked_div(size.0).unwrap_or(u64::MAX)
    }

    /// How many pieces of `size` it takes to hold this.
    #[inline]
    pub fn pieces(self, size: Self) -> u64 {
        self.0.div_ceil(size.0.max(1))
    }

    /// As a `#DW` capacity: whole units, rounded up to KiB if it must be.
    pub fn as_directive(self) -> String {
        let units = ["TiB", "TB", "GiB", "GB", "MiB", "MB", "KiB", "KB"];
        let sized = units
            .into_iter()
            .filter_map(|unit| Some((unit, unit_size(unit)?)));
        let mut exact = sized.filter(|&(_, size)| self.0.is_multiple_of(size));
        let (unit, size) = exact.next().unwrap_or(("KiB", 1024));
        format!("{}{unit}", self.0.div_ceil(size))
    }

    /// In GiB throughout, for figures that are read side by side.
    pub fn in_gib(self) -> String {
        format!("{} GiB", decimal(self.0, Self::GIB.0))
    }
}

fn decimal(bytes: u64, unit: u64) -> String {
    let hundredths = (u128::from(bytes) * 100 + u128::from(unit / 2)) / u128::from(unit);
    let fraction = format!(".{:02}", hundredths % 100);
    let whole = super::grouped((hundredths / 100) as u64);
    format!(
        "{whole}{}",
        fraction.trim_end_matches('0').trim_end_matches('.')
    )
}

/// The bytes in a unit such as `GB`, `GiB`, `Gi` or `terabytes`, in any letter case.
pub fn unit_size(unit: &str) -> Option<u64> {
    const WORDS: [[&str; 3]; 6] = [
        ["k", "kilo", "kibi"],
        ["m", "mega", "mebi"],
        ["g", "giga", "gibi"],
        ["t", "tera", "tebi"],
        ["p", "peta", "pebi"],
        ["e", "exa", "exbi"],
    ];
    let unit = unit.trim().to_ascii_lowercase();
    let prefix = ["bytes", "byte", "b"]
        .iter()
        .find_map(|end| unit.strip_suffix(end))
        .unwrap_or(&unit);
    if prefix.is_empty() {
        return (!unit.is_empty()).then_some(1);
    }
    iter::zip(1.., WORDS).find_map(|(power, [letter, decimal, binary])| {
        if prefix == letter || prefix == decimal {
            Some(1000u64.pow(power))
        } else {
            (prefix == binary || prefix.strip_suffix('i') == Some(letter))
                .then(|| 1024u64.pow(power))
        }
    })
}

impl FromStr for Bytes {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        let (number, unit) = text.split_at(
            text.find(|c: char| !c.is_ascii_digit() && c != '.')
                .unwrap_or(text.len()),
        );
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let unit = if unit.is_empty() {
            Some(1)
        } else {
            unit_size(unit)
        };
        let (Some(unit), Some(scaled)) =
            (unit, super::digits::<u64>(&format!("{whole}{fraction}")))
        else {
            refuse!("{:?} is not a size", excerpt(text); "write a number and a unit, such as 500GiB or 1.5TB");
        };
        let scale = 10u128.saturating_pow(fraction.len().min(64) as u32);
        match u64::try_from((u128::from(scaled) * u128::from(unit)).div_ceil(scale)) {
            Ok(bytes) if bytes <= limits::BYTES => Ok(Self(bytes)),
            _ => {
                refuse!("{} is above the limit of 1 EiB", excerpt(text); "check the number and its unit")
            }
        }
    }
}

impl<'de> Deserialize<'de> for Bytes {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let text = match Value::deserialize(deserializer)? {
            Value::Number(number) => match number.as_u64() {
                Some(bytes) if bytes <= limits::BYTES => return Ok(Self(bytes)),
                _ => number.as_f64().unwrap_or(f64::NAN).to_string(),
            },
            Value::String(text) => text,
            other => other.to_string(),
        };
        text.parse().map_err(InputError::into_serde)
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog2() / 10) as usize;
        let unit = ["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"][power];
        f.pad(&format!("{} {unit}", decimal(self.0, 1 << (10 * power))))
    }
}

impl ops::Add for Bytes {
    type Output = Self;
    #[inline]
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::AddAssign for Bytes {
    #[inline]
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl ops::Sub for Bytes {
    type Output = Self;
    #[inline]
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

impl ops::Mul<u64> for Bytes {
    type Output = Self;
    #[inline]
    fn mul(self, count: u64) -> Self {
        Self(self.0.saturating_mul(count))
    }
}

impl iter::Sum for Bytes {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::ZERO, ops::Add::add)
    }
}
