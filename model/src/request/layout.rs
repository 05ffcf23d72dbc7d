//! `--osts` and `--scale`: another layout of a job's OSTs than its profile or breakdowns give.

use crate::demand::{AllocationSet, Demand, Strategy, Target};
use crate::error::refuse;
use crate::{Result, limits};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OstLayout {
    Count(u64),
    Scale(u64),
}

/// The OSTs of a tier under a chassis follow the job's chassis instead.
fn is_free(set: &AllocationSet) -> bool {
    set.target == Some(Target::Ost) && matches!(set.strategy, Strategy::Across { .. })
}

impl OstLayout {
    pub(super) fn of(osts: Option<u64>, scale: Option<u64>) -> Result<Option<Self>> {
        Ok(match (osts, scale) {
            (None, None) => None,
            (Some(count @ 1..=limits::ALLOCATIONS), None) => Some(Self::Count(count)),
            (None, Some(scale @ 1..=10)) => Some(Self::Scale(scale)),
            (Some(_), Some(_)) => {
                refuse!("the request gives both a number of OSTs and a scale"; "keep one")
            }
            _ => {
                refuse!("the number of OSTs or the scale is out of range"; "use a scale from 1 to 10, or from 1 to {} OSTs", limits::ALLOCATIONS)
            }
        })
    }

    pub(super) fn bears_on(demand: &Demand) -> bool {
        demand
            .file_systems
            .iter()
            .flat_map(|system| &system.sets)
            .any(is_free)
    }

    pub(super) fn apply(self, demand: &mut Demand) {
        let (count, scale) = match self {
            Self::Count(count) => (Some(count), 10),
            Self::Scale(scale) => (None, scale),
        };
        let sets = demand
            .file_systems
            .iter_mut()
            .flat_map(|system| &mut system.sets);
        for set in sets.filter(|set| is_free(set)) {
            set.strategy = Strategy::Across {
                count,
                scale,
                least: 1,
            };
        }
    }
}
