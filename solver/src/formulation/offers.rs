//! What one chassis can offer the compute side of a job, given how many nodes its rabbit serves.

use super::{Item, Task};
use crate::bounds::Threshold;
use crate::classes::Survey;
use warren_model::machine::ChassisId;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Offer {
    /// `instances` of an item, as instances of `leaf` on the chassis's `nodes` roomiest nodes.
    Fixed {
        item: Item,
        instances: u64,
        leaf: usize,
        nodes: u64,
    },
    /// Any of its nodes, up to `room` compute nodes. Further columns say which.
    Open { room: u64 },
}

/// How a request's needs can meet within one chassis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// One need, so a chassis is known by how many instances it holds.
    OneLeaf,
    /// Chassis that each hold one need, and never two of them.
    NamedChassis,
    /// Several needs that no chassis vertex binds together.
    Open,
}

/// What choosing a chassis's `nodes` roomiest nodes loses against the roomiest of the whole machine.
fn loss(capacities: &[u64], nodes: usize, threshold: Threshold) -> u64 {
    let (taken, left) = capacities.split_at(nodes);
    let short = taken
        .iter()
        .map(|capacity| threshold.capacity.saturating_sub(*capacity));
    short
        .chain(
            left.iter()
                .map(|capacity| capacity.saturating_sub(threshold.capacity)),
        )
        .fold(0, u64::saturating_add)
}

/// `eligible` lists the chassis needs that this chassis could be an instance of.
pub(super) fn offers(
    form: Form,
    survey: &Survey<'_>,
    task: &Task<'_>,
    chassis: ChassisId,
    room: u64,
    eligible: &[usize],
    threshold: Option<Threshold>,
) -> Vec<Offer> {
    let (demand, copies) = (task.demand, survey.copies);
    if form == Form::Open {
        let nodes = |rabbit: bool| {
            survey
                .entries(chassis)
                .iter()
                .filter(|entry| survey.classes[entry.class].is_rabbit == rabbit)
                .map(|entry| entry.count)
                .sum::<u64>()
        };
        let room = room.min(nodes(false));
        return (room + nodes(true) > 0)
            .then_some(Offer::Open { room })
            .into_iter()
            .collect();
    }
    let mut offers = Vec::new();
    for (leaf, need) in demand.nodes.iter().enumerate() {
        let held = survey.holds(leaf, chassis, room);
        let enough = |instances: u64| {
            crate::classes::largest(0, instances.min(room), |nodes| {
                survey.holds(leaf, chassis, nodes) < instances
            }) + 1
        };
        let total = demand.total(need).saturating_mul(copies);
        match need.parent.filter(|_| form == Form::NamedChassis) {
            _ if held == 0 => {}
            Some(parent) => {
                let instances = (held / need.count).min(if demand.groups[parent].exclusive {
                    1
                } else {
                    copies
                });
                offers.extend((instances > 0 && eligible.contains(&parent)).then(|| {
                    Offer::Fixed {
                        item: Item::Group(parent),
                        instances,
                        leaf,
                        nodes: enough(instances * need.count),
                    }
                }));
            }
            // The number of nodes is then fixed, or of no concern, so fewer are never better.
            None if !need.floating || copies > 1 => offers.push(Offer::Fixed {
                item: Item::Leaf(leaf),
                instances: held.min(total),
                leaf,
                nodes: held.min(room).min(total),
            }),
            None => {
                let each = survey
                    .capacities(leaf, chassis)
                    .into_iter()
                    .flat_map(|(capacity, count)| std::iter::repeat_n(capacity, count as usize));
                let served: Vec<u64> = each.take(room.try_into().unwrap_or(usize::MAX)).collect();
                let useful = (1..=enough(held.min(total))).filter(|&nodes| {
                    threshold.is_none_or(|threshold| {
                        loss(&served, nodes as usize, threshold) <= threshold.spare
                    })
                });
                offers.extend(useful.map(|nodes| Offer::Fixed {
                    item: Item::Leaf(leaf),
                    instances: survey.holds(leaf, chassis, nodes).min(total),
                    leaf,
                    nodes,
                }));
            }
        }
    }
    offers
}
