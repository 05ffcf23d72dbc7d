//! The Servers that flux-coral2 0.36 would write.

use super::Layout;
use crate::demand::{AllocationSet, Strategy};
use crate::machine::ChassisId;
use crate::syntax::gcd;
use std::cmp::Reverse;

/// Lays a set out as flux-coral2 does, on rabbits that have these numbers of the job's nodes.
pub(super) fn flux_layout(set: &AllocationSet, rabbits: &[(ChassisId, u64)]) -> Layout {
    let each = |count: &dyn Fn(u64) -> u64| {
        rabbits
            .iter()
            .map(|&(rabbit, nodes)| (rabbit, count(nodes)))
            .collect()
    };
    let counts: Vec<_> = match (set.strategy, set.fixed_count()) {
        (Strategy::PerCompute, _) => each(&|nodes| nodes),
        (Strategy::PerServer | Strategy::PerChassis { .. }, _) => each(&|_| 1),
        (_, Some(count)) => {
            let mut busiest = rabbits.to_vec();
            busiest.sort_by_key(|&(_, nodes)| Reverse(nodes));
            let rounds = |position: u64| {
                (count + rabbits.len() as u64 - 1 - position) / rabbits.len() as u64
            };
            (0..count)
                .zip(busiest)
                .map(|(position, (rabbit, _))| (rabbit, rounds(position)))
                .collect()
        }
        _ => {
            let divisor = rabbits.iter().map(|&(_, nodes)| nodes).fold(0, gcd);
            each(&|nodes| nodes / divisor)
        }
    };
    Layout {
        size: set.size(counts.iter().map(|(_, count)| count).sum()),
        counts,
        sizing: None,
    }
}
