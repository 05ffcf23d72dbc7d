//! Node patterns: the maximal combinations of needs that fit on one node.

use super::inside::{Lens, Room, Want};
use super::{Leaf, largest};
use crate::Deadline;
use itertools::Itertools;
use warren_model::demand::Demand;
use warren_model::machine::Hardware;

/// Past this many, a node's patterns could not be solved over anyway, and the answer is unknown.
const MOST_PATTERNS: usize = 200_000;

/// Nodes that the request cannot tell apart.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct NodeClass {
    /// Each gives the instances of every leaf.
    pub patterns: Vec<Vec<u64>>,
    /// The most instances of each leaf.
    pub most: Vec<u64>,
    pub is_rabbit: bool,
}

/// One node, as far as the request can see.
pub struct Sample<'a> {
    pub hardware: &'a Hardware,
    pub room: &'a Room,
    pub is_idle: bool,
    pub is_rabbit: bool,
    /// For each job, whether it may use the node.
    pub admitted: &'a [bool],
}

pub struct Patterns<'a> {
    pub demands: &'a [&'a Demand],
    pub leaves: &'a [Leaf<'a>],
    pub lens: &'a Lens,
    pub copies: u64,
    pub deadline: Deadline,
}

/// The wants of a node that holds these instances of each leaf, then those of each job's `per_node`.
pub fn wants<'a>(
    demands: &[&'a Demand],
    leaves: &[Leaf<'a>],
    instances: &[u64],
    is_rabbit: bool,
) -> Vec<Want<'a>> {
    let held = || leaves.iter().zip(instances);
    let once = demands.iter().enumerate().map(|(job, demand)| {
        let present = !is_rabbit
            && !demand.per_node.is_empty()
            && held().any(|(leaf, &times)| leaf.job == job && times > 0);
        Want {
            inside: &demand.per_node,
            times: present.into(),
            job,
        }
    });
    held()
        .map(|(leaf, &times)| Want {
            inside: &leaf.need.inside,
            times,
            job: leaf.job,
        })
        .chain(once)
        .collect()
}

impl Patterns<'_> {
    /// The class of a node; `None` if the time ran out.
    pub fn classify(&self, node: &Sample<'_>) -> Option<NodeClass> {
        let mut patterns = Vec::new();
        let mut instances = vec![0; self.leaves.len()];
        let mut shared = Vec::new();
        for (index, leaf) in
            self.leaves.iter().enumerate().filter(|(_, leaf)| {
                node.admitted[leaf.job] && leaf.need.on_rabbit == node.is_rabbit
            })
        {
            instances[index] = 1;
            match (self.fits(node, &instances), leaf.need.exclusive) {
                (true, true) if node.is_idle => patterns.push(instances.clone()),
                (true, false) => shared.push(index),
                _ => {}
            }
            instances[index] = 0;
        }
        self.extend(node, &shared, &shared, &mut instances, &mut patterns)?;
        let most = (0..self.leaves.len())
            .map(|leaf| {
                patterns
                    .iter()
                    .map(|pattern| pattern[leaf])
                    .max()
                    .unwrap_or(0)
            })
            .collect();
        Some(NodeClass {
            patterns,
            most,
            is_rabbit: node.is_rabbit,
        })
    }

    fn limit(&self, leaf: &Leaf<'_>) -> u64 {
        if leaf.need.floating {
            self.demands[leaf.job]
                .total(leaf.need)
                .saturating_mul(self.copies)
        } else {
            self.copies
        }
    }

    fn fits(&self, node: &Sample<'_>, instances: &[u64]) -> bool {
        let present = || {
            self.leaves
                .iter()
                .zip(instances)
                .filter(|(_, times)| **times > 0)
        };
        present().all(|(leaf, &times)| times <= self.limit(leaf))
            && present()
                .filter(|(leaf, _)| !leaf.need.floating)
                .map(|(leaf, _)| (leaf.job, leaf.need.family))
                .array_combinations()
                .all(|[a, b]| a != b)
            && self.lens.fits(
                node.hardware,
                node.room,
                &wants(self.demands, self.leaves, instances, node.is_rabbit),
            )
    }

    /// Tries every number of instances of the leaves in `open`.
    fn extend(
        &self,
        node: &Sample<'_>,
        shared: &[usize],
        open: &[usize],
        instances: &mut Vec<u64>,
        patterns: &mut Vec<Vec<u64>>,
    ) -> Option<()> {
        let Some((&leaf, rest)) = open.split_first() else {
            if instances.iter().any(|&times| times > 0)
                && shared
                    .iter()
                    .all(|&leaf| !self.could_grow(node, instances, leaf))
            {
                patterns.push(instances.clone());
            }
            return (patterns.len() < MOST_PATTERNS
                && (shared.len() < 2 || !self.deadline.has_passed()))
            .then_some(());
        };
        let fits = |times| {
            instances[leaf] = times;
            self.fits(node, instances)
        };
        let most = largest(0, self.limit(&self.leaves[leaf]), fits);
        // The last leaf takes all that it can, or is left out so that its job is not charged.
        let counts: Vec<u64> = match rest {
            [] if !self.is_charged_each(leaf) => [most, 0].into_iter().dedup().collect(),
            _ if most as usize >= MOST_PATTERNS => return None,
            _ => (0..=most).rev().collect(),
        };
        for times in counts {
            instances[leaf] = times;
            self.extend(node, shared, rest, instances, patterns)?;
        }
        Some(())
    }

    /// Copies of a job that share a node each pay for its storage.
    fn is_charged_each(&self, leaf: usize) -> bool {
        let leaf = &self.leaves[leaf];
        self.copies > 1
            && !leaf.need.floating
            && self.demands[leaf.job].sets.iter().any(|set| set.is_local())
    }

    /// Whether one more instance would fit at no further cost in storage.
    fn could_grow(&self, node: &Sample<'_>, instances: &mut [u64], leaf: usize) -> bool {
        let job = self.leaves[leaf].job;
        let is_present = self
            .leaves
            .iter()
            .zip(&*instances)
            .any(|(other, &times)| other.job == job && times > 0);
        instances[leaf] += 1;
        let grows = (is_present
            || self.demands[job].sets.is_empty() && self.demands[job].mounts.is_empty())
            && !self.is_charged_each(leaf)
            && self.fits(node, instances);
        instances[leaf] -= 1;
        grows
    }
}
