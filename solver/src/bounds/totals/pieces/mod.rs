//! A total for copies of a job whose slots share nodes, each copy paying for every node that it touches.
//!
//! A payment buys a piece of one node, and a rabbit takes only so many. At any price for pieces of each
//! size, the copies are at most the best that the chassis can be cut into, over the cheapest copy.

mod tables;

use crate::classes::{Survey, View};
use crate::deadline::Deadline;
use crate::program::{Column, Linear, Optimum};
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use tables::{Covers, Cut, Cuts, Host};
use warren_model::demand::Demand;
use warren_model::machine::{ChassisId, GroupId, Machine};
use warren_model::{Cluster, limits};

/// Past this many slots in a copy or a node, or payments to a rabbit, the tables are too large.
const MOST: u64 = 512;
const MOST_ROUNDS: usize = 60;
/// Prices are whole numbers, so that the bound is exact. A copy costs about this much.
const COPY: f64 = 1e9;

/// How the chassis of one group, or of the machine, are best cut into pieces and those joined.
#[derive(Default)]
pub struct Division {
    /// They make up a copy's slots no more often.
    pub bound: u64,
    pub cuts: Vec<(ChassisId, Cut)>,
    /// Pieces that make up a copy's slots, and about how often the cuts have them.
    pub covers: Vec<(Vec<usize>, u64)>,
}

/// For a demand that has one floating need, in one level of groups or none. `None` if a chassis lies in two.
pub fn divide(cluster: &Cluster, demand: &Demand, deadline: Deadline<'_>) -> Option<Vec<Division>> {
    let (demands, need, machine) = ([demand], demand.nodes.first()?, &cluster.machine);
    let view = View {
        copies: limits::COUNT,
        ..View::new(deadline)
    };
    let survey = Survey::new(cluster, &demands, view).ok()?;
    let mut hosts = Vec::new();
    for (chassis, room) in machine.chassis.indices().zip(survey.rooms(0)) {
        let nodes = survey.capacities(0, chassis).into_iter();
        let nodes = nodes
            .flat_map(|(holds, nodes)| std::iter::repeat_n(holds, nodes as usize))
            .collect_vec();
        let room = nodes
            .iter()
            .copied()
            .fold(0, u64::saturating_add)
            .min(room.unwrap_or(0));
        (nodes
            .iter()
            .chain([&room, &need.count])
            .all(|&amount| amount <= MOST))
        .then_some(())?;
        let groups = survey.entries(chassis).iter().map(|entry| entry.group);
        let parents = groups.map(|group| {
            parents(machine, demand, group)
                .into_iter()
                .at_most_one()
                .ok()
        });
        let nodes = nodes
            .into_iter()
            .take(room as usize)
            .map(|holds| holds as usize);
        let host = Host {
            nodes: nodes.collect(),
            payments: room as usize,
        };
        if room > 0 {
            let parent = parents.dedup().exactly_one().ok()??;
            hosts.extend(
                (parent.is_some() == need.parent.is_some()).then_some((parent, (host, chassis))),
            );
        }
    }
    let by_parent = hosts
        .into_iter()
        .into_group_map()
        .into_iter()
        .sorted()
        .collect_vec();
    let divide = |(_, hosts)| Divider::new(hosts, need.count as usize).run(deadline);
    by_parent.into_par_iter().map(divide).collect()
}

/// The groups around one that are of a type that the demand names.
fn parents(machine: &Machine, demand: &Demand, group: GroupId) -> Vec<GroupId> {
    let is_named = |&group: &GroupId| {
        demand
            .groups
            .iter()
            .any(|need| need.kind == machine.groups[group].kind)
    };
    machine.lineage(group).filter(is_named).collect()
}

#[derive(Clone, PartialEq, Eq, Hash)]
enum Pattern {
    /// A piece serves as one of the next size down.
    Shrink(usize),
    /// Of a kind of chassis.
    Cut(usize, Cut),
    Cover(Vec<usize>),
}

/// The program that gives the prices. It has a row for each size of piece, and then one for each kind of chassis.
struct Divider {
    hosts: Vec<(Host, Vec<ChassisId>)>,
    slots: usize,
    /// The most slots and payments of any node and chassis.
    most: (usize, usize),
    sizes: usize,
}

impl Divider {
    fn new(hosts: Vec<(Host, ChassisId)>, slots: usize) -> Self {
        let most = hosts.iter().fold((0, 0), |most, (host, _)| {
            (host.nodes[0].max(most.0), host.payments.max(most.1))
        });
        Self {
            hosts: hosts
                .into_iter()
                .into_group_map()
                .into_iter()
                .sorted()
                .collect(),
            sizes: most.0.min(slots) + 1,
            slots,
            most,
        }
    }

    fn column(&self, pattern: &Pattern) -> Column {
        let counted = |pieces: &[usize], sign: f64| {
            let pieces = pieces.iter().dedup_with_count();
            pieces
                .map(|(count, &size)| (size, sign * count as f64))
                .collect_vec()
        };
        let (gain, terms) = match pattern {
            Pattern::Shrink(size) => (0.0, vec![(size - 1, -1.0), (*size, 1.0)]),
            Pattern::Cut(host, cut) => (
                0.0,
                [counted(&cut.pieces, -1.0), vec![(self.sizes + host, 1.0)]].concat(),
            ),
            Pattern::Cover(pieces) => (1.0, counted(pieces, 1.0)),
        };
        Column {
            gain,
            most: f64::INFINITY,
            terms,
        }
    }

    /// The bound at these prices, and the best patterns.
    fn price(&self, prices: &[f64]) -> (u64, Vec<Pattern>) {
        let prices = prices
            .iter()
            .map(|price| (price.min(1.0) * COPY) as u64)
            .collect_vec();
        let (cuts, covers) = (
            Cuts::new(&prices, self.most),
            Covers::new(&prices, self.slots),
        );
        let (mut worth, mut patterns) = (0, Vec::new());
        for (index, (host, members)) in self.hosts.iter().enumerate() {
            let cut = cuts.of(host);
            worth += members.len() as u128
                * super::wide_sum(cut.pieces.iter().map(|&size| prices[size]));
            patterns.push(Pattern::Cut(index, cut));
        }
        patterns.extend((1..self.sizes).map(|size| Pattern::Cover(covers.with(size))));
        (
            worth
                .checked_div(covers.least().into())
                .map_or(u64::MAX, super::narrow),
            patterns,
        )
    }

    fn run(self, deadline: Deadline<'_>) -> Option<Division> {
        let members = self.hosts.iter().map(|(_, members)| members.len() as f64);
        let mut patterns = (2..self.sizes).map(Pattern::Shrink).collect_vec();
        let mut linear = Linear::new(
            std::iter::repeat_n(0.0, self.sizes).chain(members.clone()),
            patterns.iter().map(|pattern| self.column(pattern)),
        );
        let mut prices = (0..self.sizes)
            .map(|size| size as f64 / self.slots as f64)
            .collect_vec();
        let (mut known, mut best, mut rounds) =
            (FxHashSet::default(), (u64::MAX, prices.clone()), 0);
        loop {
            let (bound, mut more) = self.price(&prices);
            if bound <= best.0 {
                best = (bound, prices);
            }
            more.retain(|pattern| known.insert(pattern.clone()));
            more.iter()
                .for_each(|pattern| linear.add(self.column(pattern)));
            // Halfway to the best so far, prices swing less.
            let weight = if more.is_empty() { 1.0 } else { 0.5 };
            patterns.extend(more);
            let Optimum {
                values,
                prices: duals,
            } = linear.solve(deadline)?;
            let reached: f64 = duals[self.sizes..]
                .iter()
                .zip(members.clone())
                .map(|(price, members)| price * members)
                .sum();
            rounds += 1;
            if reached * 1.001 >= best.0 as f64 || rounds == MOST_ROUNDS {
                return Some(self.rounded(patterns.into_iter().zip(values), best.0));
            }
            let both = duals.iter().zip(&best.1);
            prices = both
                .map(|(now, best)| weight * now + (1.0 - weight) * best)
                .collect();
        }
    }

    /// Whole values come first, and then the largest fractions.
    fn rounded(mut self, patterns: impl Iterator<Item = (Pattern, f64)>, bound: u64) -> Division {
        let mut division = Division {
            bound,
            ..Division::default()
        };
        let mut fractions = Vec::new();
        for (pattern, value) in patterns.filter(|(_, value)| *value > 1e-6) {
            let times = (value + 1e-6) as usize;
            match pattern {
                Pattern::Shrink(_) => {}
                Pattern::Cover(pieces) => division.covers.push((pieces, times as u64)),
                Pattern::Cut(host, cut) => {
                    let members = std::iter::from_fn(|| self.hosts[host].1.pop()).take(times);
                    division
                        .cuts
                        .extend(members.map(|chassis| (chassis, cut.clone())));
                    fractions.push((value - times as f64, host, cut));
                }
            }
        }
        for (_, host, cut) in fractions.into_iter().sorted_by(|a, b| b.0.total_cmp(&a.0)) {
            division
                .cuts
                .extend(self.hosts[host].1.pop().map(|chassis| (chassis, cut)));
        }
        division
    }
}
