//! What comes of trying to place a job.

use crate::bounds::Infeasible;
use crate::program::Empty;
use std::sync::Arc;
use warren_model::demand::Demand;
use warren_model::plan::{Placement, Stop};

pub type Attempt<T> = Result<T, Miss>;

/// Why there is no placement. Only the first says anything about the job.
#[derive(Debug, Clone, Copy)]
pub enum Miss {
    Infeasible(Infeasible),
    GaveUp(Stop),
}

impl From<Infeasible> for Miss {
    fn from(proof: Infeasible) -> Self {
        Self::Infeasible(proof)
    }
}

impl From<Empty> for Miss {
    fn from(proof: Empty) -> Self {
        Self::Infeasible(proof.into())
    }
}

impl From<Stop> for Miss {
    fn from(stop: Stop) -> Self {
        Self::GaveUp(stop)
    }
}

/// The proof in an attempt, if it has one.
pub fn refuted<T>(attempt: &Attempt<T>) -> Option<Infeasible> {
    match attempt {
        Err(Miss::Infeasible(proof)) => Some(*proof),
        _ => None,
    }
}

/// A request, placed.
#[derive(Debug, Clone)]
pub struct Found {
    pub values: Vec<u64>,
    pub demand: Arc<Demand>,
    pub placement: Placement,
    /// What kept it from being proven best.
    pub stopped: Option<Stop>,
}

/// How much an attempt must find out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Effort {
    /// Only whether arithmetic rules the job out.
    Screen,
    /// Only whether it fits.
    Any,
    /// A placement, good or bad.
    Placement,
    Best,
}

/// What an attempt that did not miss has shown, by its effort.
pub(super) enum Pass<T> {
    NotRuledOut,
    Fits,
    /// With what kept it from being proven best.
    Placed(T, Option<Stop>),
}

impl<T> Pass<T> {
    pub fn map<U>(self, change: impl FnOnce(T) -> U) -> Pass<U> {
        match self {
            Self::NotRuledOut => Pass::NotRuledOut,
            Self::Fits => Pass::Fits,
            Self::Placed(found, stopped) => Pass::Placed(change(found), stopped),
        }
    }

    /// Notes that the search for something better may have stopped.
    pub fn after(self, earlier: Option<Stop>) -> Self {
        match self {
            Self::Placed(found, stopped) => Self::Placed(found, earlier.or(stopped)),
            other => other,
        }
    }
}
