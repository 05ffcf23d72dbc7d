//! Capacity planning: many jobs at once, with proven bounds.
//!
//! A relaxation over the machine's totals ([`totals`]) selects jobs and bounds their value. Every
//! job is placed by the same program that [`solve`](crate::solve) uses, and small cases are closed
//! by that program over all jobs together.

mod fit;
mod grow;
mod joint;
mod lose;
mod member;
mod pack;
mod packing;
mod search;
mod size;
mod totals;

pub use fit::{Fit, fit};
pub use grow::with_chassis;
pub use pack::{Baselines, Pack, Placed, Rejected, Value, pack};
pub use size::{Find, Size, size};
pub use totals::Binding;

use crate::Deadline;

/// How long a run may take, and who hears how it is going.
#[derive(Clone, Copy)]
pub struct Run<'a> {
    pub deadline: Deadline,
    /// Answer for the worst so many rabbits failing.
    pub lose: u64,
    pub progress: &'a (dyn Fn(String) + Sync),
}

impl Run<'_> {
    pub fn until(deadline: Deadline) -> Self {
        Self {
            deadline,
            lose: 0,
            progress: &drop,
        }
    }
}
