//! What one chassis can offer the compute side of a job, given how many nodes its rabbit serves.

use super::Item;
use crate::bounds::Threshold;
use crate::classes::matching::Matching;
use crate::classes::{Survey, largest};
use itertools::Itertools;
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
    /// One instance of a chassis need whose several leaves take this many nodes, each its own.
    Matched { need: usize, nodes: u64 },
    /// Any of its nodes, up to `room` compute nodes. Further columns say which.
    Open { room: u64 },
}

/// How a request's needs can meet within one chassis.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Form {
    /// One need, so a chassis is known by how many instances it holds.
    OneLeaf,
    /// Chassis that each stand for one chassis need, and never for two.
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

/// One chassis whose rabbit serves `room` nodes.
pub(super) struct Host<'a> {
    pub survey: &'a Survey<'a>,
    pub chassis: ChassisId,
    pub room: u64,
}

impl Host<'_> {
    /// `eligible` lists the chassis needs that it could be an instance of.
    pub fn offers(
        &self,
        form: Form,
        eligible: &[usize],
        threshold: Option<Threshold>,
    ) -> Vec<Offer> {
        let leaves = 0..self.survey.leaves.len();
        match form {
            Form::Open => {
                let room = self.room.min(self.survey.usable(self.chassis, false));
                let has_nodes = room + self.survey.usable(self.chassis, true) > 0;
                has_nodes
                    .then_some(Offer::Open { room })
                    .into_iter()
                    .collect()
            }
            Form::NamedChassis => eligible
                .iter()
                .filter_map(|&need| self.as_group(need))
                .collect(),
            Form::OneLeaf => leaves
                .flat_map(|leaf| self.instances(leaf, threshold))
                .collect(),
        }
    }

    fn holds(&self, leaf: usize, nodes: u64) -> u64 {
        self.survey.holds(leaf, self.chassis, nodes)
    }

    /// The fewest nodes that hold so many instances.
    fn enough(&self, leaf: usize, instances: u64) -> u64 {
        largest(0, instances.min(self.room), |nodes| {
            self.holds(leaf, nodes) < instances
        }) + 1
    }

    fn as_group(&self, parent: usize) -> Option<Offer> {
        let (survey, machine) = (self.survey, &self.survey.cluster.machine);
        let leaves = survey
            .leaves
            .iter()
            .positions(|leaf| leaf.need.parent == Some(parent));
        let Ok(leaf) = leaves.exactly_one() else {
            let matching = Matching::new(survey, parent, self.chassis)?;
            let (need, nodes) = (parent, matching.nodes());
            return (nodes <= self.room && matching.exists())
                .then_some(Offer::Matched { need, nodes });
        };
        let need = survey.leaves[leaf].need;
        let count = need.count_in(machine.chassis[self.chassis].group?, machine);
        let most = if survey.demands[0].groups[parent].exclusive {
            1
        } else {
            survey.copies
        };
        let instances = (self.holds(leaf, self.room) / count).min(most);
        (instances > 0).then(|| Offer::Fixed {
            item: Item::Group(parent),
            instances,
            leaf,
            nodes: self.enough(leaf, instances * count),
        })
    }

    fn instances(&self, leaf: usize, threshold: Option<Threshold>) -> Vec<Offer> {
        let (survey, need) = (self.survey, self.survey.leaves[leaf].need);
        let total = survey.demands[0].most(need).saturating_mul(survey.copies);
        let held = self.holds(leaf, self.room).min(total);
        let offer = |instances, nodes| Offer::Fixed {
            item: Item::Leaf(leaf),
            instances,
            leaf,
            nodes,
        };
        if held == 0 {
            return Vec::new();
        }
        // The number of nodes is then fixed, or of no concern, so fewer are never better.
        if !need.floating || survey.copies > 1 {
            return vec![offer(held, held.min(self.room))];
        }
        let each = survey.capacities(leaf, self.chassis).into_iter();
        let each = each.flat_map(|(capacity, count)| std::iter::repeat_n(capacity, count as usize));
        let served: Vec<u64> = each
            .take(self.room.try_into().unwrap_or(usize::MAX))
            .collect();
        let is_useful = |&nodes: &u64| {
            threshold
                .is_none_or(|threshold| loss(&served, nodes as usize, threshold) <= threshold.spare)
        };
        let mut offers = Vec::new();
        let mut instances = 0u64;
        for (nodes, &capacity) in (1..).zip(&served) {
            instances = instances.saturating_add(capacity).min(total);
            offers.extend(is_useful(&nodes).then(|| offer(instances, nodes)));
            if instances == held {
                break;
            }
        }
        offers
    }
}
