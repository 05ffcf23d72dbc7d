//! Whether several jobs run at once, each with any placement that it could have alone.

use super::compute::{Compute, Use};
use super::effort::is_searchable;
use super::lower::Needs;
use super::settle::combinations;
use super::storage::{Counted, Load, possible_counts};
use crate::cases::Job;
use crate::cases::site::Site;
use itertools::Itertools;
use std::collections::{BTreeSet, HashSet};

/// A job with more placements than this is not searched.
const MOST_CLAIMS: usize = 20_000;
/// A search gives up after trying so many placements.
const MOST_STEPS: usize = 200_000;

/// What is taken of one chassis, other than its nodes.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
struct Part {
    load: Load,
    /// Those taken, and those that were free before any were.
    chunks: (u64, u64),
    has_nodes: bool,
    fenced: bool,
}

impl Part {
    fn is_used(&self) -> bool {
        self.has_nodes || self.fenced || !self.load.is_empty()
    }

    fn and(&self, more: &Self, site: &Site, chassis: usize) -> Option<Self> {
        if (self.fenced && more.is_used()) || (more.fenced && self.is_used()) {
            return None;
        }
        let mut both = Self {
            load: self.load.clone(),
            chunks: (
                self.chunks.0 + more.chunks.0,
                self.chunks.1.max(more.chunks.1),
            ),
            has_nodes: self.has_nodes || more.has_nodes,
            fenced: self.fenced || more.fenced,
        };
        both.load.add(&more.load);
        (both.load.fits(site, chassis) && both.chunks.0 <= both.chunks.1).then_some(both)
    }
}

/// What one job takes, or several.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Claim {
    nodes: Vec<Use>,
    chassis: Vec<Part>,
}

impl Claim {
    fn nothing(site: &Site) -> Self {
        Self {
            nodes: vec![Use::default(); site.nodes.len()],
            chassis: vec![Part::default(); site.rabbits.len()],
        }
    }

    fn of_compute(needs: &Needs<'_>, compute: &Compute, chunks: &[u64]) -> Self {
        let site = needs.site;
        let mut claim = Self::nothing(site);
        for (&node, taken) in &compute.nodes {
            claim.nodes[node] = taken.clone();
            claim.chassis[site.nodes[node].chassis].has_nodes = true;
        }
        for chassis in compute.fenced(site) {
            claim.chassis[chassis].fenced = true;
        }
        for (chassis, part) in claim.chassis.iter_mut().enumerate() {
            if let (Some(charge), Some(rabbit)) = (needs.charge, &site.rabbits[chassis]) {
                part.chunks = (chunks[chassis], charge.free_chunks(rabbit));
            }
        }
        claim
    }

    fn with_loads(&self, loads: &[Load]) -> Self {
        let mut claim = self.clone();
        for (part, load) in claim.chassis.iter_mut().zip(loads) {
            part.load = load.clone();
        }
        claim
    }

    fn and(&self, more: &Self, site: &Site) -> Option<Self> {
        let node = |rank: usize| match &more.nodes[rank] {
            unused if *unused == Use::default() => Some(self.nodes[rank].clone()),
            taken => self.nodes[rank].and(taken, &site.nodes[rank]),
        };
        let part = |at: usize| self.chassis[at].and(&more.chassis[at], site, at);
        Some(Self {
            nodes: (0..self.nodes.len()).map(node).collect::<Option<_>>()?,
            chassis: (0..self.chassis.len()).map(part).collect::<Option<_>>()?,
        })
    }
}

impl Needs<'_> {
    /// Adds every placement, under any counts. `None` once there are too many.
    fn add_claims(&self, claims: &mut Vec<Claim>) -> Option<()> {
        let site = self.site;
        let computes = self.computes(self.linked).into_iter();
        let alike = computes.map(|each| (each.footprint(site), each));
        let mut alike = alike.into_group_map().into_iter().collect_vec();
        alike.sort_by(|a, b| a.1.cmp(&b.1));
        let counts = self
            .sets
            .iter()
            .map(|set| possible_counts(site, set, self.depths));
        let counts = counts.multi_cartesian_product().collect_vec();
        let mut steps = 5 * MOST_STEPS;
        for (footprint, computes) in alike {
            let Some(chunks) = self.chunks(&footprint) else {
                continue;
            };
            for counts in &counts {
                steps = steps
                    .checked_sub(1 + Counted::new(self, &self.sets, counts).effort(&footprint))?;
            }
            let loads = counts.iter().flat_map(|counts| {
                let counted = Counted::new(self, &self.sets, counts);
                let layouts = counted.layouts(&footprint).into_iter();
                let chassis = || 0..site.rabbits.len();
                layouts.map(move |each| chassis().map(|at| counted.load(at, &each)).collect_vec())
            });
            let loads = loads.unique().collect_vec();
            if claims.len() + loads.len() * computes.len() > MOST_CLAIMS {
                return None;
            }
            for compute in &computes {
                let bare = Claim::of_compute(self, compute, &chunks);
                claims.extend(loads.iter().map(|loads| bare.with_loads(loads)));
            }
        }
        Some(())
    }
}

/// Every placement of each of some jobs on one machine, with their ranges at the least values.
pub struct Claims<'a> {
    site: &'a Site,
    /// `None` for a job that has too many.
    of_job: Vec<Option<Vec<Claim>>>,
    /// Nodes that no job can tell apart, in groups.
    twins: Vec<Vec<usize>>,
}

impl<'a> Claims<'a> {
    /// `added` is a further allocation for each node of each job, in bytes, or 0.
    pub fn new(site: &'a Site, jobs: &[Job], added: u64) -> Self {
        let of_job = |job: &Job| {
            let (job, mut claims) = (job.least(), Vec::new());
            if !is_searchable(site, &job) {
                return None;
            }
            for values in combinations(site, &job) {
                if let Some(needs) = Needs::of(site, &job, &values, added) {
                    needs.add_claims(&mut claims)?;
                }
            }
            Some(claims.into_iter().unique().collect())
        };
        let avoided: BTreeSet<usize> = jobs.iter().filter_map(|job| job.avoids).collect();
        let first_twin = |&rank: &usize| {
            let first = site.nodes.iter().position(|node| *node == site.nodes[rank]);
            (first, avoided.get(&rank))
        };
        let twins = (0..site.nodes.len()).into_group_map_by(first_twin);
        Self {
            site,
            of_job: jobs.iter().map(of_job).collect(),
            twins: twins.into_values().collect(),
        }
    }

    /// Whether so many copies of each job run at once; `None` if that is too much to search.
    pub fn hold(&self, copies: &[u64]) -> Option<bool> {
        let each = self.of_job.iter().zip(copies);
        let each = each.flat_map(|(claims, &copies)| vec![claims.as_deref(); copies as usize]);
        let each = each.collect_vec();
        if each.iter().flatten().any(|claims| claims.is_empty()) {
            return Some(false);
        }
        let mut jobs: Vec<&[Claim]> = each.into_iter().collect::<Option<_>>()?;
        jobs.sort_by_key(|claims| claims.len());
        let mut search = Search {
            claims: self,
            failed: HashSet::new(),
            steps_left: MOST_STEPS,
        };
        search.completes(Claim::nothing(self.site), &jobs)
    }

    /// The same for all states that differ only in which twin has which use.
    fn canonical(&self, mut taken: Claim) -> Claim {
        for twins in &self.twins {
            let uses = twins.iter().map(|&rank| taken.nodes[rank].clone());
            for (&rank, each) in twins.iter().zip(uses.sorted()) {
                taken.nodes[rank] = each;
            }
        }
        taken
    }
}

struct Search<'a> {
    claims: &'a Claims<'a>,
    /// What was taken, and how many jobs were then left.
    failed: HashSet<(Claim, usize)>,
    steps_left: usize,
}

impl Search<'_> {
    fn completes(&mut self, taken: Claim, jobs: &[&[Claim]]) -> Option<bool> {
        let Some((next, rest)) = jobs.split_first() else {
            return Some(true);
        };
        let state = (self.claims.canonical(taken), jobs.len());
        if self.failed.contains(&state) {
            return Some(false);
        }
        for claim in *next {
            self.steps_left = self.steps_left.checked_sub(1)?;
            if let Some(both) = state.0.and(claim, self.claims.site)
                && self.completes(both, rest)?
            {
                return Some(true);
            }
        }
        self.failed.insert(state);
        Some(false)
    }
}
