//! The best placement of one job.

use super::compute::Footprint;
use super::lower::Needs;
use super::settle::combinations;
use super::storage::{Counted, LEAST_ALLOCATION, Layout, TARGETS, least_count, possible_counts};
use crate::cases::job::Set;
use crate::cases::site::Site;
use crate::cases::{GIB, Job, Strategy};
use itertools::Itertools;
use std::cmp::Reverse;

/// The goals of a placement, in order.
#[derive(Debug, Clone, PartialEq)]
pub struct Best {
    pub choices: Vec<u64>,
    /// The most OSTs on a rabbit, if the job has a budget.
    pub osts: Option<u64>,
    /// Of the sets whose count is open.
    pub counts: Vec<u64>,
    pub nodes: u64,
    pub chassis: u64,
    pub remote: u64,
}

pub fn best(site: &Site, job: &Job) -> Option<Best> {
    let mut combinations = combinations(site, job).into_iter();
    combinations.find_map(|values| {
        let needs = Needs::of(site, job, &values, 0)?;
        let stacked = |depths| {
            Needs {
                depths,
                ..needs.clone()
            }
            .best(values.clone())
        };
        needs.depths_to_try().into_iter().find_map(stacked)
    })
}

pub fn fits(site: &Site, job: &Job) -> bool {
    best(site, job).is_some()
}

fn is_open(set: &Set) -> bool {
    matches!(set.strategy, Strategy::Scale(_))
}

impl Needs<'_> {
    /// Within a budget, targets stack as deep as Flux's could: a fixed count, or one for each node.
    fn depths_to_try(&self) -> Vec<[u64; 2]> {
        let Some(ranks) = self.on.as_ref().filter(|_| self.budget.is_some()) else {
            return vec![[1, 1]];
        };
        let nodes = ranks
            .iter()
            .counts_by(|&rank| self.site.nodes[rank].chassis);
        let each = |set: &Set| match set.strategy {
            Strategy::Count(count) => count,
            Strategy::Scale(_) => *nodes.values().max().unwrap() as u64,
            _ => 1,
        };
        let [osts, mdts] = TARGETS.map(|labels| {
            let sets = self.sets.iter().filter(|set| labels.contains(&set.label));
            1..=sets.map(each).sum::<u64>().max(1)
        });
        osts.cartesian_product(mdts).map(Into::into).collect()
    }

    fn best(&self, choices: Vec<u64>) -> Option<Best> {
        let mut footprints = self.footprints(self.linked);
        footprints.retain(|footprint| self.chunks(footprint).is_some());
        if footprints.is_empty() {
            return None;
        }
        let (counts, (nodes, chassis, remote)) =
            self.preferred_counts()?.into_iter().find_map(|counts| {
                let goals = self.least_goals(&counts, &footprints)?;
                Some((counts, goals))
            })?;
        let open = self.sets.iter().positions(is_open);
        Some(Best {
            choices,
            osts: self.budget.as_ref().map(|_| self.depths[0]),
            counts: open.map(|set| counts[set]).collect(),
            nodes,
            chassis,
            remote,
        })
    }

    /// The chunks that Flux takes of each rabbit; `None` if one lacks them.
    pub fn chunks(&self, footprint: &Footprint) -> Option<Vec<u64>> {
        let taken = |(chassis, &nodes)| match self.charge {
            Some(charge) => charge.taken(self.site, chassis, nodes),
            None => Some(0),
        };
        footprint.hosts.iter().enumerate().map(taken).collect()
    }

    /// The fewest nodes, then chassis, then remote allocations.
    fn least_goals(&self, counts: &[u64], footprints: &[Footprint]) -> Option<(u64, u64, u64)> {
        let counted = Counted::new(self, &self.sets, counts);
        let goals = |footprint: &Footprint| {
            let layouts = counted.layouts(footprint);
            let remote = layouts.iter().map(|each| self.remote(each, footprint));
            let nodes = footprint.hosts.iter().sum();
            Some((nodes, footprint.chassis(), remote.min()?))
        };
        footprints.iter().filter_map(goals).min()
    }

    fn remote(&self, layout: &Layout, footprint: &Footprint) -> u64 {
        let sets = self.sets.iter().zip(layout);
        sets.filter(|(set, _)| set.physical == Some("bestEffort"))
            .flat_map(|(_, on)| on.iter().zip(&footprint.hosts))
            .filter(|(_, nodes)| **nodes == 0)
            .map(|(count, _)| count)
            .sum()
    }

    /// The fewest chassis that the nodes and their own storage need; `None` if those do not fit.
    fn span(&self) -> Option<u64> {
        let mut own = self.sets.clone();
        own.retain(|set| set.strategy == Strategy::PerCompute);
        let counts = vec![0; own.len()];
        let counted = Counted::new(self, &own, &counts);
        let footprints = self.footprints(!own.is_empty()).into_iter();
        footprints
            .filter(|footprint| !counted.layouts(footprint).is_empty())
            .map(|footprint| footprint.chassis())
            .min()
    }

    fn wanted(&self, set: &Set, span: u64) -> u64 {
        let lo = least_count(self.site, set);
        let Strategy::Scale(scale) = set.strategy else {
            return lo;
        };
        let is_local = |set: &Set| set.physical == Some("bestEffort");
        let shares = |set: &&Set| is_open(set) && is_local(set) && set.label == "ost";
        let all: u64 = self.sets.iter().filter(shares).map(|set| set.bytes).sum();
        let span = match span {
            0 => set.bytes.div_ceil(1024 * GIB),
            _ if shares(&set) => span * set.bytes / all,
            _ => span,
        };
        let hi = lo.max(span.min(set.bytes / LEAST_ALLOCATION));
        let part = (scale - 1) as f64 / if is_local(set) { 4.0 } else { 9.0 };
        lo + ((hi - lo) as f64 * part.min(1.0)).round() as u64
    }

    /// Every choice of counts, the preferred first.
    fn preferred_counts(&self) -> Option<Vec<Vec<u64>>> {
        let has_open = self.sets.iter().any(is_open);
        let span = if has_open { self.span()? } else { 0 };
        let nearest_first = |set: &Set| {
            let wanted = self.wanted(set, span);
            let mut counts = possible_counts(self.site, set, self.depths);
            counts.sort_by_key(|&count| (count.abs_diff(wanted), Reverse(count)));
            counts
        };
        let each = self.sets.iter().map(nearest_first);
        Some(each.multi_cartesian_product().collect())
    }
}
