//! RFC 22 idsets.

use crate::error::{excerpt, refuse};
use crate::{InputError, Result};
use range_set_blaze::RangeSetBlaze;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;
use std::{fmt, ops::RangeInclusive, str::FromStr};

/// A set of ranks, cores or GPUs, kept as ranges.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash, schemars::JsonSchema)]
#[schemars(transparent)]
pub struct IdSet(#[schemars(with = "String")] RangeSetBlaze<u32>);

impl IdSet {
    /// `count` ids in a row.
    pub fn span(first: u32, count: u32) -> Self {
        Self(
            (count > 0)
                .then(|| first..=first + (count - 1))
                .into_iter()
                .collect(),
        )
    }

    #[inline]
    pub fn len(&self) -> u64 {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn contains(&self, id: u32) -> bool {
        self.0.contains(id)
    }

    pub fn iter(&self) -> impl Iterator<Item = u32> + '_ {
        self.ranges().flatten()
    }

    pub fn ranges(&self) -> impl Iterator<Item = RangeInclusive<u32>> + '_ {
        self.0.ranges()
    }

    pub fn insert(&mut self, id: u32) {
        self.0.insert(id);
    }

    pub fn add(&mut self, other: &Self) {
        self.0 |= &other.0;
    }

    pub fn without(&self, other: &Self) -> Self {
        Self(&self.0 - &other.0)
    }

    pub fn within(&self, other: &Self) -> Self {
        Self(&self.0 & &other.0)
    }

    pub fn is_subset(&self, other: &Self) -> bool {
        self.0.is_subset(&other.0)
    }

    pub fn is_disjoint(&self, other: &Self) -> bool {
        self.0.is_disjoint(&other.0)
    }

    /// The `count` lowest ids.
    pub fn lowest(&self, count: u64) -> Self {
        let mut left = count;
        let part = |range: RangeInclusive<u32>| {
            let taken = left.min(u64::from(range.end() - range.start()) + 1);
            left -= taken;
            Some(*range.start()..=range.start() + taken.checked_sub(1)? as u32)
        };
        self.ranges().map_while(part).collect()
    }
}

impl FromIterator<u32> for IdSet {
    fn from_iter<I: IntoIterator<Item = u32>>(ids: I) -> Self {
        Self(ids.into_iter().collect())
    }
}

impl FromIterator<RangeInclusive<u32>> for IdSet {
    fn from_iter<I: IntoIterator<Item = RangeInclusive<u32>>>(ranges: I) -> Self {
        Self(ranges.into_iter().collect())
    }
}

impl FromStr for IdSet {
    type Err = InputError;

    fn from_str(text: &str) -> Result<Self> {
        let body = super::unbracketed(text.trim());
        if body.is_empty() {
            return Ok(Self::default());
        }
        let mut ranges: Vec<RangeInclusive<u32>> = Vec::new();
        for part in body.split(',') {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let (Some(first), Some(last)) = (super::plain_number(first), super::plain_number(last))
            else {
                refuse!("{:?} is not an idset", excerpt(text); "write numbers and ranges without spaces or leading zeros, such as 0-3,8");
            };
            if last < first || ranges.last().is_some_and(|before| *before.end() >= first) {
                refuse!("the idset {:?} does not ascend at {part}", excerpt(text); "list each id once, lowest first");
            }
            ranges.push(first..=last);
        }
        Ok(Self(ranges.into_iter().collect()))
    }
}

impl fmt::Display for IdSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, range) in self.ranges().enumerate() {
            write!(f, "{}{}", if index == 0 { "" } else { "," }, range.start())?;
            if range.start() != range.end() {
                write!(f, "-{}", range.end())?;
            }
        }
        Ok(())
    }
}

impl Serialize for IdSet {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

impl<'de> Deserialize<'de> for IdSet {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        match Value::deserialize(deserializer)? {
            Value::String(text) => text.parse(),
            // YAML reads an unquoted `3` or `[3]` as a number or a list.
            other => other.to_string().parse(),
        }
        .map_err(InputError::into_serde)
    }
}
