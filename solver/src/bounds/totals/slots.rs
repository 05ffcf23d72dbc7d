//! A total for copies of a job whose slots share nodes, each copy paying for every node that it touches.

use crate::classes::{Survey, View};
use crate::deadline::Deadline;
use itertools::Itertools;
use warren_model::Cluster;
use warren_model::demand::Demand;
use warren_model::limits;

/// The most copies of a demand that has one floating need.
///
/// A payment serves one copy on one node, so it buys neither more slots than a copy has nor more
/// than the node has left. Each rabbit takes only so many, and does best with the largest.
pub fn most_paying_copies(
    cluster: &Cluster,
    demand: &Demand,
    deadline: Deadline<'_>,
) -> Option<u64> {
    let (demands, need) = ([demand], demand.nodes.first()?);
    let slots = demand.total(need);
    let view = View {
        copies: limits::COUNT,
        ..View::new(deadline)
    };
    let survey = Survey::new(cluster, &demands, view).ok()?;
    let mut bought = 0u128;
    for (chassis, room) in cluster.machine.chassis.indices().zip(survey.rooms(0)) {
        let nodes = survey.capacities(0, chassis).into_iter();
        let pieces = nodes.flat_map(|(holds, nodes)| {
            [
                (slots, (holds / slots).saturating_mul(nodes)),
                (holds % slots, nodes),
            ]
        });
        let mut payments = room.unwrap_or(0);
        for (size, count) in pieces.sorted().rev() {
            bought += u128::from(size) * u128::from(count.min(payments));
            payments -= count.min(payments);
        }
    }
    Some(super::narrow(bought / u128::from(slots)))
}
