//! Capacity planning: many jobs at once, with proven bounds.
//!
//! A relaxation over the machine's totals selects jobs and bounds their value. A configuration
//! program sets bytes aside for them. Every job is placed by the same program that
//! [`solve`](crate::solve) uses, and small cases are closed by that program over all jobs together.
//! A job may take whatever `solve` allows it, with its ranges at their least.

mod baselines;
mod climb;
mod copies;
mod fit;
mod grow;
mod joint;
mod ladder;
mod lose;
mod member;
mod mixes;
mod pack;
mod packing;
mod promises;
mod rejected;
mod scaling;
mod search;
mod size;
mod slots;
mod spread;
mod survivors;
mod windows;

pub use crate::bounds::Binding;
pub use baselines::Baselines;
pub use fit::{Fit, fit};
pub use grow::with_chassis;
pub use ladder::Find;
pub use pack::{Pack, pack};
pub use packing::Placed;
pub use rejected::Rejected;
pub use size::{Size, size};

use crate::{Error, TimeLimit};
use std::cmp::Ordering;
use warren_model::Status;

type Progress<'a> = &'a (dyn Fn(String) + Sync);

/// How long a run may take, and who hears how it is going.
#[derive(Clone)]
pub struct Run<'a> {
    pub limit: TimeLimit,
    /// Answer for the worst so many rabbits failing.
    pub lose: u64,
    pub progress: Progress<'a>,
}

impl Run<'_> {
    pub fn within(limit: TimeLimit) -> Self {
        Self {
            limit,
            lose: 0,
            progress: &drop,
        }
    }
}

/// The status of a value that is at most `bound`. A larger one shows that the bound was no proof.
fn status(value: u64, bound: u64, has_answer: bool) -> Result<Status, Error> {
    match value.cmp(&bound) {
        Ordering::Equal => Ok(Status::Optimal),
        Ordering::Less if has_answer => Ok(Status::Feasible),
        Ordering::Less => Ok(Status::Unknown),
        Ordering::Greater => Err(Error::Unsound(format!(
            "{value} is beyond its own bound of {bound}"
        ))),
    }
}
