//! The best placement of one job.

use super::compute::Footprint;
use super::lower::Needs;
use super::settle::combinations;
use super::storage::{Counted, LEAST_ALLOCATION, Layout, least_count, possible_counts};
use crate::cases::job::Set;
use crate::cases::site::Site;
use crate::cases::{GIB, Job, Strategy};
use itertools::Itertools;
use std::cmp::Reverse;

/// The goals of a placement, in order.
#[derive(Debug, Clone, PartialEq)]
pub struct Best {
    pub choices: Vec<u64>,
    /// Of the sets whose count is open.
    pub counts: Vec<u64>,
    pub nodes: u64,
    pub chassis: u64,
    pub remote: u64,
}

pub fn best(site: &Site, job: &Job) -> Option<Best> {
    let mut combinations = combinations(site, job).into_iter();
    combinations.find_map(|values| Needs::of(site, job, &values, 0)?.best(values))
}

pub fn fits(site: &Site, job: &Job) -> bool {
    best(site, job).is_some()
}

fn is_open(set: &Set) -> bool {
    matches!(set.strategy, Strategy::Scale(_))
}

impl Needs<'_> {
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
        let counted = Counted::new(self.site, &self.sets, counts);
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
        let counted = Counted::new(self.site, &own, &counts);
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
        let span = match span {
            0 => set.bytes.div_ceil(1024 * GIB),
            _ => span,
        };
        let hi = lo.max(span.min(set.bytes / LEAST_ALLOCATION));
        lo + ((hi - lo) as f64 * (scale - 1) as f64 / 9.0).round() as u64
    }

    /// Every choice of counts, the preferred first.
    fn preferred_counts(&self) -> Option<Vec<Vec<u64>>> {
        let has_open = self.sets.iter().any(is_open);
        let span = if has_open { self.span()? } else { 0 };
        let nearest_first = |set: &Set| {
            let wanted = self.wanted(set, span);
            let mut counts = possible_counts(self.site, set);
            counts.sort_by_key(|&count| (count.abs_diff(wanted), Reverse(count)));
            counts
        };
        let each = self.sets.iter().map(nearest_first);
        Some(each.multi_cartesian_product().collect())
    }
}
