//! Node patterns: the maximal combinations of needs that fit on one node.

use super::inside::{Lens, Room, Want};
use super::{Leaf, View, largest};
use itertools::Itertools;
use warren_model::demand::{Demand, Inside};
use warren_model::machine::Hardware;
use warren_model::plan::Stop;

/// Past this many, a node's patterns could not be solved over anyway, and the answer is unknown.
const MOST_PATTERNS: usize = 200_000;

/// Nodes that the request cannot tell apart.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct NodeClass {
    pub patterns: Vec<Pattern>,
    /// The most instances of each leaf.
    pub most: Vec<u64>,
    pub is_rabbit: bool,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Pattern {
    /// Of every leaf.
    pub instances: Vec<u64>,
    /// Where the loose leaves mix in too many ways to list: what is left for them of each type.
    pub spare: Option<Vec<u64>>,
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
    pub view: View<'a>,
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
    pub fn classify(&self, node: &Sample<'_>) -> Result<NodeClass, Stop> {
        let (mut patterns, mut shared) = (Vec::new(), Vec::new());
        let mut instances = vec![0; self.leaves.len()];
        let mut most = instances.clone();
        for (index, leaf) in self.leaves.iter().enumerate() {
            let may_use = node.admitted[leaf.job] && leaf.need.on_rabbit == node.is_rabbit;
            if may_use && (node.is_idle || !leaf.need.exclusive) {
                most[index] = self.most(node, &mut instances, index);
            }
            if most[index] > 0 && leaf.need.exclusive {
                instances[index] = 1;
                patterns.push(Pattern {
                    instances: instances.clone(),
                    spare: None,
                });
            } else if most[index] > 0 {
                shared.push(index);
            }
            instances[index] = 0;
        }
        let (loose, listed): (Vec<_>, Vec<_>) = shared
            .iter()
            .partition(|&&leaf| self.leaves[leaf].is_loose());
        let most_listed = self.view.most_listed;
        let at_most = loose.iter().map(|&leaf| most[leaf] + 1).sorted().rev();
        if at_most.skip(1).fold(1, u64::saturating_mul) > most_listed
            && self.lens.has_one_spare(node.hardware, node.room)
            && self.ways(node, &loose, &mut instances, most_listed) > most_listed
        {
            let with_spare = |instances: &mut [u64]| self.with_spare(node, instances);
            self.list(
                node,
                &listed,
                true,
                &mut instances,
                &with_spare,
                &mut patterns,
            )?;
        } else {
            let if_maximal = |instances: &mut [u64]| self.if_maximal(node, &shared, instances);
            self.list(
                node,
                &shared,
                false,
                &mut instances,
                &if_maximal,
                &mut patterns,
            )?;
        }
        Ok(NodeClass {
            patterns,
            most,
            is_rabbit: node.is_rabbit,
        })
    }

    /// The most instances of a leaf that fit beside the others.
    fn most(&self, node: &Sample<'_>, instances: &mut [u64], leaf: usize) -> u64 {
        largest(0, self.limit(&self.leaves[leaf]), |times| {
            instances[leaf] = times;
            self.fits(node, instances)
        })
    }

    /// In how many ways the leaves mix, the last taking what is left. Counting stops past `enough`.
    fn ways(&self, node: &Sample<'_>, open: &[usize], instances: &mut [u64], enough: u64) -> u64 {
        let [leaf, _, ..] = *open else {
            return 1;
        };
        let mut ways = 0;
        for times in 0..=self.most(node, instances, leaf) {
            if ways > enough {
                break;
            }
            instances[leaf] = times;
            ways += self.ways(node, &open[1..], instances, enough - ways);
        }
        instances[leaf] = 0;
        ways
    }

    fn with_spare(&self, node: &Sample<'_>, instances: &[u64]) -> Option<Pattern> {
        let mut wants = wants(self.demands, self.leaves, instances, node.is_rabbit);
        // The loose leaves bring the job's `per_node` with them.
        wants.last_mut()?.times = 1;
        let spare = self.lens.spare(node.hardware, node.room, &wants)?;
        Some(Pattern {
            instances: instances.to_vec(),
            spare: Some(spare),
        })
    }

    fn if_maximal(
        &self,
        node: &Sample<'_>,
        shared: &[usize],
        instances: &mut [u64],
    ) -> Option<Pattern> {
        let is_maximal = instances.iter().any(|&times| times > 0)
            && shared
                .iter()
                .all(|&leaf| !self.could_grow(node, instances, leaf));
        is_maximal.then(|| Pattern {
            instances: instances.to_vec(),
            spare: None,
        })
    }

    /// The most of each of the lens's types that the jobs could take of one node.
    pub fn most_taken(&self) -> Vec<u64> {
        let leaves = self
            .leaves
            .iter()
            .map(|leaf| (&leaf.need.inside, self.limit(leaf)));
        let once = self.demands.iter().map(|demand| (&demand.per_node, 1));
        let mut most = self.lens.amounts(&Inside::default());
        for (inside, times) in leaves.chain(once) {
            for (most, each) in most.iter_mut().zip(self.lens.amounts(inside)) {
                *most = most.saturating_add(each.saturating_mul(times));
            }
        }
        most
    }

    fn limit(&self, leaf: &Leaf<'_>) -> u64 {
        if leaf.need.floating {
            self.demands[leaf.job]
                .total(leaf.need)
                .saturating_mul(self.view.copies)
        } else if leaf.need.exclusive {
            1
        } else {
            self.view.copies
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
    ///
    /// Unless it is to try `all`, the last one takes all that it can, or is left out so that its job is not charged.
    fn list(
        &self,
        node: &Sample<'_>,
        open: &[usize],
        all: bool,
        instances: &mut [u64],
        keep: &dyn Fn(&mut [u64]) -> Option<Pattern>,
        patterns: &mut Vec<Pattern>,
    ) -> Result<(), Stop> {
        let Some((&leaf, rest)) = open.split_first() else {
            patterns.extend(keep(instances));
            return Ok(());
        };
        let most = self.most(node, instances, leaf);
        let counts: Vec<u64> = if rest.is_empty() && !all && !self.is_charged_each(leaf) {
            [most, 0].into_iter().dedup().collect()
        } else if patterns.len() + most as usize >= MOST_PATTERNS {
            return Err(Stop::Patterns);
        } else {
            self.view.deadline.check()?;
            (0..=most).rev().collect()
        };
        for times in counts {
            instances[leaf] = times;
            self.list(node, rest, all, instances, keep, patterns)?;
        }
        Ok(())
    }

    /// Copies of a job that share a node each pay for its storage.
    fn is_charged_each(&self, leaf: usize) -> bool {
        let leaf = &self.leaves[leaf];
        self.view.copies > 1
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
