//! The choices that stay outside the program: alternatives, ranges, `across` parents and counts.

mod counts;
mod values;

pub use counts::{Placer, count_options, wanted_counts};
pub use values::{Found, Search};

use crate::Deadline;
use warren_model::Bytes;
use warren_model::plan::Sizing;

/// How much an attempt must find out. Only the last two give a placement.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Effort {
    /// Only whether arithmetic rules the job out.
    Screen,
    /// Only whether it fits.
    Any,
    /// A placement, good or bad.
    Placement,
    /// The best placement.
    Best,
}

/// What came of trying to place a job.
#[derive(Debug)]
pub enum Attempt<T> {
    /// With whether it is proven best.
    Fits(T, bool),
    /// Proven not to fit.
    No,
    Unknown,
}

impl<T> Attempt<T> {
    pub fn is_no(&self) -> bool {
        matches!(self, Self::No)
    }

    pub fn fits(&self) -> bool {
        matches!(self, Self::Fits(..))
    }

    pub fn found(self) -> Option<T> {
        match self {
            Self::Fits(found, _) => Some(found),
            _ => None,
        }
    }

    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Attempt<U> {
        match self {
            Self::Fits(found, proven) => Attempt::Fits(change(found), proven),
            Self::No => Attempt::No,
            Self::Unknown => Attempt::Unknown,
        }
    }
}

/// The conditions on which a demand is placed.
#[derive(Debug, Clone, Copy)]
pub struct Conditions<'a> {
    pub effort: Effort,
    pub deadline: Deadline,
    /// A count for each set, in place of the nearest that fits.
    pub counts: Option<&'a [u64]>,
    /// The sizing of each set, in place of the one that the machine's present state gives.
    pub sizings: Option<&'a [Option<Sizing>]>,
    /// Places this many copies as one job.
    pub copies: u64,
    /// Bytes to leave on each rabbit for each of its nodes that stays idle.
    pub reserve: Bytes,
    pub pooling: bool,
    /// Gives up after so many combinations of allocation counts. Unlike a deadline, it repeats exactly.
    pub tries: u32,
}

impl Conditions<'_> {
    pub fn new(effort: Effort, deadline: Deadline) -> Self {
        Self {
            effort,
            deadline,
            counts: None,
            sizings: None,
            copies: 1,
            reserve: Bytes::ZERO,
            pooling: true,
            tries: u32::MAX,
        }
    }

    pub fn with(self, effort: Effort) -> Self {
        Self { effort, ..self }
    }
}

/// How many of the first `candidates` can be ruled out, by testing ever longer runs of them at once.
fn ruled_out(candidates: &[u64], mut rules_out: impl FnMut(&[u64]) -> bool) -> usize {
    let (mut done, mut step) = (0, 2);
    loop {
        let run = &candidates[done..candidates.len().min(done + step)];
        if run.len() < 2 || !rules_out(run) {
            return done;
        }
        (done, step) = (done + run.len(), step * 2);
    }
}
