//! Every way to lay out a job's allocations.

use super::compute::Footprint;
use super::lower::Needs;
use crate::cases::job::Set;
use crate::cases::site::Site;
use crate::cases::{GIB, Strategy};
use itertools::Itertools;

pub const LEAST_ALLOCATION: u64 = 4 * GIB;

/// The labels of OSTs, and those of MDTs.
pub const TARGETS: [&[&str]; 2] = [&["ost"], &["mdt", "mgtmdt"]];

/// The allocations of each set on each rabbit.
pub type Layout = Vec<Vec<u64>>;

/// What is put on one rabbit.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Load {
    bytes: u64,
    allocations: u64,
    /// Once for each allocation that holds one.
    keys: Vec<&'static str>,
}

impl Load {
    pub fn is_empty(&self) -> bool {
        self.allocations == 0
    }

    pub fn add(&mut self, more: &Self) {
        self.bytes += more.bytes;
        self.allocations += more.allocations;
        self.keys.extend(&more.keys);
        self.keys.sort_unstable();
    }

    pub fn fits(&self, site: &Site, chassis: usize) -> bool {
        let Some(rabbit) = site.working_rabbit(chassis) else {
            return self.is_empty();
        };
        let allocations = self.allocations + rabbit.existing.len() as u64;
        let is_taken = |&key| rabbit.existing.iter().any(|each| each.key == Some(key));
        self.is_empty()
            || (self.bytes <= rabbit.free()
                && site.cap.is_none_or(|cap| allocations <= cap)
                && self.keys.iter().tuple_windows().all(|(a, b)| a != b)
                && !self.keys.iter().any(is_taken))
    }
}

/// The capacities of the rabbits that have the labels of any of these sets, in any state.
fn labelled(site: &Site, sets: &[&Set]) -> Vec<u64> {
    let rabbits = site.rabbits.iter().flatten();
    rabbits
        .filter(|rabbit| sets.iter().any(|set| rabbit.fast || !set.fast))
        .map(|rabbit| rabbit.capacity)
        .collect()
}

pub fn least_count(site: &Site, set: &Set) -> u64 {
    match set.strategy {
        Strategy::PerCompute => 0,
        Strategy::Single | Strategy::PerServer => 1,
        Strategy::Count(count) => count,
        Strategy::PerChassis { instances, .. } => instances,
        Strategy::Scale(_) => match labelled(site, &[set]).into_iter().max() {
            Some(largest @ 1..) => set.bytes.div_ceil(largest).max(1),
            _ => 1,
        },
    }
}

/// Every count that a set may have. Those that follow the job's nodes have only one, of no meaning.
pub fn possible_counts(site: &Site, set: &Set, depths: [u64; 2]) -> Vec<u64> {
    match set.strategy {
        Strategy::Scale(_) => (1..=site.rabbits.len() as u64 * depth(set, depths)).collect(),
        _ => vec![least_count(site, set)],
    }
}

fn depth(set: &Set, depths: [u64; 2]) -> u64 {
    let kind = TARGETS
        .iter()
        .position(|labels| labels.contains(&set.label));
    kind.map_or(1, |kind| depths[kind])
}

/// Some sets, each with its count.
pub struct Counted<'a> {
    site: &'a Site,
    sets: &'a [Set],
    counts: &'a [u64],
    /// Each lists sets of which a rabbit holds so many allocations in all.
    apart: Vec<(Vec<usize>, u64)>,
    depths: [u64; 2],
    budget: Option<&'a [u64]>,
}

impl<'a> Counted<'a> {
    pub fn new(needs: &'a Needs<'_>, sets: &'a [Set], counts: &'a [u64]) -> Self {
        let (site, depths) = (needs.site, needs.depths);
        let of_kind = |labels: &[&str]| {
            let is_of_kind = |set: &Set| labels.contains(&set.label);
            sets.iter().positions(is_of_kind).collect_vec()
        };
        let have_enough_rabbits = |kind: &Vec<usize>| {
            let kind = kind.iter().map(|&set| &sets[set]).collect_vec();
            let least: u64 = kind.iter().map(|set| least_count(site, set)).sum();
            least <= labelled(site, &kind).len() as u64
        };
        let kinds = TARGETS.into_iter().map(of_kind).zip(depths);
        Self {
            site,
            sets,
            counts,
            depths,
            budget: needs.budget.as_deref(),
            apart: kinds
                .filter(|(kind, depth)| *depth > 1 || have_enough_rabbits(kind))
                .collect(),
        }
    }

    /// Every valid layout beside one placement of the job's trees.
    pub fn layouts(&self, footprint: &Footprint) -> Vec<Layout> {
        let chassis = 0..self.site.rabbits.len();
        (0..self.sets.len()).fold(vec![Vec::new()], |layouts: Vec<Layout>, set| {
            let spreads = self.spreads(set, footprint);
            let pairs = layouts.iter().cartesian_product(&spreads);
            pairs
                .map(|(layout, on)| layout.iter().chain([on]).cloned().collect())
                .filter(|layout| chassis.clone().all(|each| self.takes(each, layout)))
                .collect()
        })
    }

    /// How many layouts `layouts` may have to look at.
    pub fn effort(&self, footprint: &Footprint) -> usize {
        let each = (0..self.sets.len()).map(|set| self.spreads(set, footprint).len());
        each.fold(1, usize::saturating_mul)
    }

    /// Every way to put one set on the rabbits, whatever they hold.
    fn spreads(&self, index: usize, Footprint { hosts, holders }: &Footprint) -> Vec<Vec<u64>> {
        let (set, count) = (&self.sets[index], self.counts[index]);
        let stack = match set.strategy {
            Strategy::PerCompute => return vec![hosts.clone()],
            Strategy::PerServer => return vec![hosts.iter().map(|&nodes| nodes.min(1)).collect()],
            Strategy::PerChassis { vertex, .. } => {
                let holds = |chassis| holders.contains(&(vertex, chassis)).into();
                return vec![(0..hosts.len()).map(holds).collect()];
            }
            _ if depth(set, self.depths) > 1 => depth(set, self.depths).min(count),
            Strategy::Count(_) => count.div_ceil(labelled(self.site, &[set]).len().max(1) as u64),
            Strategy::Single | Strategy::Scale(_) => 1,
        };
        let least = |nodes: u64| u64::from(nodes > 0 && set.physical == Some("mandatory"));
        let is_barred = |chassis: usize| self.budget.is_some_and(|budget| budget[chassis] == 0);
        let each = hosts
            .iter()
            .enumerate()
            .map(|(chassis, &nodes)| least(nodes)..=if is_barred(chassis) { 0 } else { stack });
        each.multi_cartesian_product()
            .filter(|on| on.iter().sum::<u64>() == count)
            .collect()
    }

    /// `layout` may be of the first sets only.
    fn takes(&self, chassis: usize, layout: &Layout) -> bool {
        let here = |set: usize| layout.get(set).map_or(0, |on| on[chassis]);
        let is_fast = self.site.rabbits[chassis].iter().any(|rabbit| rabbit.fast);
        let is_few = |(kind, most): &(Vec<usize>, u64)| {
            kind.iter().map(|&set| here(set)).sum::<u64>() <= *most
        };
        let load = self.load(chassis, layout);
        (0..layout.len()).all(|set| here(set) == 0 || is_fast || !self.sets[set].fast)
            && self.apart.iter().all(is_few)
            && self
                .budget
                .is_none_or(|budget| load.bytes <= budget[chassis])
            && load.fits(self.site, chassis)
    }

    pub fn load(&self, chassis: usize, layout: &Layout) -> Load {
        let mut load = Load::default();
        for ((set, &count), on) in self.sets.iter().zip(self.counts).zip(layout) {
            let parts = match set.strategy {
                Strategy::Count(_) | Strategy::Scale(_) => count,
                _ => 1,
            };
            load.add(&Load {
                bytes: on[chassis] * set.bytes.div_ceil(parts).max(LEAST_ALLOCATION),
                allocations: on[chassis],
                keys: (0..on[chassis]).filter_map(|_| set.key).collect(),
            });
        }
        load
    }
}
