//! Rabbits that are out for a while.

use std::str::FromStr;
use warren_model::syntax::parse_duration;
use warren_model::{InputError, Result};

/// Rabbits that take no new allocations for a while, in seconds after the first submission.
#[derive(Debug, Clone, PartialEq)]
pub struct Outage {
    pub rabbits: String,
    pub from: f64,
    pub to: f64,
}

impl FromStr for Outage {
    type Err = InputError;

    /// `rabbit[1-4]:2d:3d`.
    fn from_str(text: &str) -> Result<Self> {
        let bad = || {
            InputError::new(
                format!("{text:?} is not an outage"),
                "write RABBITS:FROM:TO with times after the first submission, such as rabbit[1-4]:2d:60h",
            )
        };
        let [rabbits, from, to] = text.split(':').collect::<Vec<_>>()[..] else {
            return Err(bad());
        };
        Some(Self {
            rabbits: rabbits.into(),
            from: parse_duration(from)?,
            to: parse_duration(to)?,
        })
        .filter(|outage| outage.from < outage.to)
        .ok_or_else(bad)
    }
}
