//! The defaults and limits that Flux applies to a job at submission (RFC 33).

/// What a job's size is counted in.
pub const MEASURES: [&str; 3] = ["node", "core", "GPU"];

/// A `policy` table. `None` leaves the value to the table beneath it.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Policy {
    /// In seconds, and infinite for no limit.
    pub default_duration: Option<f64>,
    /// In seconds, and infinite for no limit.
    pub longest: Option<f64>,
    /// Of each of [`MEASURES`].
    pub least: [Option<u64>; 3],
    /// Of each of [`MEASURES`].
    pub most: [Option<u64>; 3],
}

impl Policy {
    /// This table laid over another, key by key.
    pub fn over(self, base: Self) -> Self {
        Self {
            default_duration: self.default_duration.or(base.default_duration),
            longest: self.longest.or(base.longest),
            least: std::array::from_fn(|measure| self.least[measure].or(base.least[measure])),
            most: std::array::from_fn(|measure| self.most[measure].or(base.most[measure])),
        }
    }
}
