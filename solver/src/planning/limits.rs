//! The pooled relaxation: totals that any set of jobs that run together must stay within.

use super::item::Item;
use crate::Deadline;
use crate::formulation::gcd;
use crate::program::{Outcome, Program, bounded, signed};
use crate::search::count_options;
use crate::survey::Survey;
use crate::survey::rabbits::stocks;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use warren_model::demand::{Strategy, describe_amount};
use warren_model::plan::Requirement;
use warren_model::syntax::counted;
use warren_model::{Bytes, Cluster};

/// The selection's search is cut off by nodes, not time, so that it repeats exactly.
const SELECTION_NODES: i32 = 300;
const MOST_THRESHOLDS: usize = 64;

/// `sum of usage(j) * copies(j) <= available`.
#[derive(Debug, Clone)]
pub(super) struct Limit {
    constraint: Requirement,
    what: String,
    usage: Vec<u64>,
    available: u64,
    in_bytes: bool,
}

/// The resource that is nearest to running out.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Binding {
    pub constraint: Requirement,
    pub message: String,
    pub needed: u64,
    pub available: u64,
}

pub(super) struct Limits {
    rows: Vec<Limit>,
}

/// Pieces of some sizes that each item puts in bins, and an amount that it may split as it likes.
#[derive(Clone)]
struct Load {
    pieces: Vec<(u64, u64)>,
    loose: u64,
}

impl Load {
    fn of(pieces: Vec<(u64, u64)>) -> Self {
        Self { pieces, loose: 0 }
    }

    fn in_units_of(&self, unit: u64) -> u64 {
        self.pieces
            .iter()
            .map(|(size, count)| (size / unit).saturating_mul(*count))
            .fold(if unit == 1 { self.loose } else { 0 }, u64::saturating_add)
    }
}

/// One bit for each node or rabbit.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Bits(Vec<u64>);

impl Bits {
    fn of(size: usize, members: impl Iterator<Item = usize>) -> Self {
        let mut words = vec![0; size.div_ceil(64)];
        members.for_each(|member| words[member / 64] |= 1 << (member % 64));
        Self(words)
    }

    fn has(&self, member: usize) -> bool {
        self.0[member / 64] >> (member % 64) & 1 == 1
    }

    fn count(&self) -> u64 {
        self.0.iter().map(|word| u64::from(word.count_ones())).sum()
    }

    fn lies_in(&self, other: &Self) -> bool {
        self.0.iter().zip(&other.0).all(|(ours, theirs)| ours & !theirs == 0)
    }

    /// The distinct sets among these, and their union.
    fn family<'a>(sets: impl Iterator<Item = &'a Self>) -> BTreeSet<Self> {
        let mut family: BTreeSet<Self> = sets.collect::<BTreeSet<_>>().into_iter().cloned().collect();
        family.extend(
            family
                .iter()
                .cloned()
                .reduce(|all, set| Self(all.0.iter().zip(set.0).map(|(a, b)| a | b).collect())),
        );
        family
    }
}

impl Limits {
    /// With `any_counts`, they hold whatever counts the open sets take.
    pub fn new(cluster: &Cluster, items: &[Item], any_counts: bool) -> Self {
        let mut limits = Self { rows: Vec::new() };
        limits.add_nodes(cluster, items);
        limits.add_insides(cluster, items);
        limits.add_rabbits(cluster, items, any_counts);
        limits
    }

    fn add(
        &mut self,
        constraint: Requirement,
        what: String,
        usage: Vec<u64>,
        available: u64,
        in_bytes: bool,
    ) {
        if usage.iter().any(|&used| used > 0) {
            self.rows.push(Limit { constraint, what, usage, available, in_bytes });
        }
    }

    /// For each size t of a piece, the bins hold at most `sum of floor(bin / t)` units of t.
    fn add_thresholds(
        &mut self,
        constraint: Requirement,
        bins: &[u64],
        loads: &[Load],
        what: impl Fn(u64) -> String,
    ) {
        let sizes = loads
            .iter()
            .flat_map(|load| &load.pieces)
            .map(|(size, _)| *size)
            .filter(|&size| size > 1)
            .sorted()
            .dedup()
            .collect_vec();
        let bins = bins.iter().sorted().dedup_with_count().collect_vec();
        for &size in sizes.iter().rev().step_by(sizes.len().div_ceil(MOST_THRESHOLDS).max(1)) {
            let available = bins
                .iter()
                .map(|&(count, bin)| (bin / size).saturating_mul(count as u64))
                .fold(0, u64::saturating_add);
            self.add(
                constraint,
                what(size),
                loads.iter().map(|load| load.in_units_of(size)).collect(),
                available,
                false,
            );
        }
    }

    /// Whole nodes, within each set of nodes that some need is confined to.
    fn add_nodes(&mut self, cluster: &Cluster, items: &[Item]) {
        let machine = &cluster.machine;
        let usable = |item: &Item| -> Vec<(Bits, u64)> {
            let demands = [&item.demand];
            let Some(survey) = Survey::new(cluster, &demands, 1, Bytes::ZERO, Deadline::NEVER) else {
                return Vec::new();
            };
            let hosts = survey
                .rooms(0)
                .zip(machine.chassis.indices())
                .filter_map(|(room, chassis)| Some((room?, survey.nodes(chassis))))
                .collect_vec();
            let whole = item.demand.nodes.iter().enumerate().filter(|(_, need)| need.exclusive);
            whole
                .map(|(leaf, need)| {
                    let nodes = hosts
                        .iter()
                        .filter(|(room, _)| *room > 0 || need.on_rabbit)
                        .flat_map(|(_, nodes)| nodes)
                        .filter(|(_, class)| survey.classes[*class].most[leaf] > 0);
                    (
                        Bits::of(machine.nodes.len(), nodes.map(|(node, _)| node.index())),
                        item.demand.total(need),
                    )
                })
                .collect()
        };
        let needs: Vec<_> = items.par_iter().map(usable).collect();
        for nodes in Bits::family(needs.iter().flatten().map(|(nodes, _)| nodes)) {
            let usage = needs
                .iter()
                .map(|needs| {
                    needs.iter().filter(|(own, _)| own.lies_in(&nodes)).map(|(_, count)| count).sum()
                })
                .collect();
            let what = if nodes.count() == cluster.idle_nodes() {
                "free nodes"
            } else {
                "free nodes that suit these jobs"
            };
            self.add(Requirement::Nodes, what.into(), usage, nodes.count(), false);
        }
        let together = |item: &Item| {
            let in_chassis = item.demand.nodes.iter().filter(|need| {
                need.exclusive
                    && need
                        .parent
                        .is_some_and(|parent| machine.kind(&item.demand.groups[parent].kind).is_chassis)
            });
            Load::of(in_chassis.map(|need| (need.count, item.demand.instances(need.parent))).collect())
        };
        let idle = machine.chassis.indices().map(|chassis| cluster.state(chassis).idle.into()).collect_vec();
        self.add_thresholds(
            Requirement::Uniformity,
            &idle,
            &items.iter().map(together).collect_vec(),
            |nodes| format!("blocks of {} in one chassis", counted(nodes, "free node")),
        );
    }

    /// Cores, GPUs and pools, where jobs share nodes or draw on a group's pool.
    fn add_insides(&mut self, cluster: &Cluster, items: &[Item]) {
        let machine = &cluster.machine;
        let shared = items.iter().flat_map(|item| &item.demand.nodes).filter(|need| !need.exclusive);
        for kind in shared.flat_map(|need| need.inside.totals().into_keys()).collect::<BTreeSet<_>>() {
            let nodes = machine
                .nodes
                .indices()
                .filter(|&node| !cluster.is_down(node) && !cluster.is_wholly_held(node));
            let whole = machine
                .hardware
                .iter()
                .map(|hardware| hardware.amount(&hardware.all_of(0), 0, &kind))
                .collect_vec();
            let held = |node| {
                cluster.held_share(node).map_or(0, |held| machine.hardware_of(node).amount(held, 0, &kind))
            };
            let bins = nodes
                .map(|node| whole[machine.nodes[node].hardware.index()].saturating_sub(held(node)))
                .collect_vec();
            let smallest = whole.iter().copied().min().unwrap_or(0);
            let load = |item: &Item| {
                let each = |need: &warren_model::demand::NodeNeed| {
                    need.inside.totals().get(&kind).copied().unwrap_or(0).max(if need.exclusive {
                        smallest
                    } else {
                        0
                    })
                };
                Load::of(
                    item.demand
                        .nodes
                        .iter()
                        .filter(|_| item.demand.on.is_none())
                        .map(|need| (each(need), item.demand.total(need)))
                        .collect(),
                )
            };
            let loads = items.iter().map(load).collect_vec();
            let (usage, in_bytes) =
                (loads.iter().map(|load| load.in_units_of(1)).collect(), machine.kind(&kind).unit.is_some());
            self.add(
                Requirement::Resources,
                format!("free {kind}{}", if in_bytes { "" } else { "s" }),
                usage,
                bins.iter().copied().fold(0, u64::saturating_add),
                in_bytes,
            );
            self.add_thresholds(Requirement::Resources, &bins, &loads, |size| {
                format!("places for {} in one node", describe_amount(machine, &kind, size))
            });
        }
        for kind in
            items.iter().flat_map(|item| &item.demand.pools).map(|need| &need.kind).collect::<BTreeSet<_>>()
        {
            let used = |item: &Item| {
                item.demand
                    .pools
                    .iter()
                    .filter(|need| need.kind == *kind)
                    .map(|need| need.amount.saturating_mul(item.demand.instances(need.parent)))
                    .fold(0, u64::saturating_add)
            };
            self.add(
                Requirement::Resources,
                format!("free {kind}"),
                items.iter().map(used).collect(),
                machine.kind(kind).total,
                machine.kind(kind).unit.is_some(),
            );
        }
    }

    /// Bytes, large allocations, keys and the site's cap, within each set of rabbits that some set is confined to.
    fn add_rabbits(&mut self, cluster: &Cluster, items: &[Item], any_counts: bool) {
        let machine = &cluster.machine;
        let Some(sample) = items.iter().find(|item| !item.demand.sets.is_empty()) else { return };
        let chunks = sample.demand.flux.map(|flux| cluster.free_chunks(flux.chunks));
        let frees = machine
            .chassis
            .indices()
            .map(|id| chunks.as_ref().map_or(cluster.free_bytes(id), |chunks| chunks[id].0 * chunks[id].1).0)
            .collect_vec();
        let sets_of = |item: &Item| -> Vec<SetLoad> {
            let stocks = stocks(cluster, &item.demand, Bytes::ZERO);
            let describe = |(index, set): (usize, &warren_model::demand::AllocationSet)| {
                let allowed = stocks.iter().positions(|stock| stock.allowed >> index & 1 == 1).collect_vec();
                let is_open = any_counts && item.sizings[index].is_some();
                let count = match set.strategy {
                    Strategy::PerCompute => item.nodes(),
                    Strategy::PerServer => u64::from(!item.demand.nodes.is_empty()),
                    _ if is_open => count_options(set, 1, machine).first().copied().unwrap_or(1),
                    _ => item.counts[index],
                };
                // Flux rounds each node's charge up to chunks.
                let size = if chunks.is_some() {
                    allowed.iter().map(|&at| stocks.raw[at].node_bytes).min().unwrap_or_default()
                } else {
                    set.size(count)
                };
                let load = if is_open {
                    Load { pieces: Vec::new(), loose: set.capacity.max(set.floor).0 }
                } else {
                    Load::of(vec![(size.0, count)])
                };
                SetLoad {
                    rabbits: Bits::of(frees.len(), allowed.into_iter()),
                    count,
                    load,
                    per_node: set.strategy == Strategy::PerCompute,
                    keys: set.keys.clone(),
                }
            };
            item.demand.sets.iter().enumerate().map(describe).collect()
        };
        let sets: Vec<_> = items.par_iter().map(sets_of).collect();
        for rabbits in Bits::family(sets.iter().flatten().map(|set| &set.rabbits)) {
            let inside = |sets: &'_ Vec<SetLoad>| {
                sets.iter().filter(|set| set.rabbits.lies_in(&rabbits)).cloned().collect_vec()
            };
            let confined = sets.iter().map(inside).collect_vec();
            let members = machine.chassis.indices().filter(|id| rabbits.has(id.index())).collect_vec();
            let bins = members.iter().map(|id| frees[id.index()]).collect_vec();
            let loads = confined.iter().map(|sets| SetLoad::merged(sets)).collect_vec();
            let which = if rabbits.count() == machine.rabbit_count() {
                "the rabbits"
            } else {
                "the rabbits that these jobs may use"
            };
            self.add(
                Requirement::Capacity,
                format!("free space on {which}"),
                loads.iter().map(|load| load.in_units_of(1)).collect(),
                bins.iter().copied().fold(0, u64::saturating_add),
                true,
            );
            self.add_thresholds(Requirement::Capacity, &bins, &loads, |size| {
                format!("places for {} on {which}", Bytes(size))
            });
            let counts = |test: &dyn Fn(&SetLoad) -> bool| {
                confined
                    .iter()
                    .map(|sets| sets.iter().filter(|set| test(set)).map(|set| set.count).sum())
                    .collect()
            };
            for key in confined.iter().flatten().flat_map(|set| &set.keys).collect::<BTreeSet<_>>() {
                let without =
                    members.iter().filter(|&&id| !cluster.state(id).keys.contains(key)).count() as u64;
                self.add(
                    Requirement::Colocation,
                    format!("rabbits without the key {key:?}"),
                    counts(&|set| set.keys.contains(key)),
                    without,
                    false,
                );
            }
            if cluster.site.max_allocations.is_some() && chunks.is_none() {
                self.add(
                    Requirement::Policy,
                    "allocations under the site's cap".into(),
                    counts(&|_| true),
                    members.iter().map(|&id| cluster.allocations_left(id)).fold(0, u64::saturating_add),
                    false,
                );
            }
            let per_node = confined
                .iter()
                .zip(items)
                .map(|(sets, item)| {
                    (
                        SetLoad::per_node(sets),
                        item.nodes() * u64::from(item.is_whole_nodes() && item.demand.on.is_none()),
                    )
                })
                .collect_vec();
            for size in per_node.iter().map(|(size, _)| *size).filter(|&size| size > 0).sorted().dedup() {
                let served = members
                    .iter()
                    .map(|id| (frees[id.index()] / size).min(cluster.state(*id).idle.into()))
                    .sum();
                let usage =
                    per_node.iter().map(|&(own, nodes)| if own >= size { nodes } else { 0 }).collect();
                self.add(
                    Requirement::Capacity,
                    format!("free nodes with {} on their own rabbit", Bytes(size)),
                    usage,
                    served,
                    false,
                );
            }
        }
    }

    fn used(row: &Limit, copies: &[u64]) -> u64 {
        row.usage
            .iter()
            .zip(copies)
            .map(|(usage, copies)| usage.saturating_mul(*copies))
            .fold(0, u64::saturating_add)
    }

    pub fn allow(&self, copies: &[u64]) -> bool {
        self.rows.iter().all(|row| Self::used(row, copies) <= row.available)
    }

    /// The most copies of one item by itself.
    pub fn most_copies(&self, item: usize) -> u64 {
        self.rows
            .iter()
            .filter_map(|row| row.available.checked_div(row.usage[item]))
            .min()
            .unwrap_or(u64::MAX)
    }

    /// For each kind of resource, the limit that these copies come nearest to; the fullest first.
    pub fn binding(&self, copies: &[u64]) -> Vec<Binding> {
        let fullness = |row: &Limit| Self::used(row, copies) as f64 / (row.available as f64).max(1e-9);
        let mut fullest: BTreeMap<Requirement, &Limit> = BTreeMap::new();
        for row in self.rows.iter().filter(|row| Self::used(row, copies) > 0) {
            fullest
                .entry(row.constraint)
                .and_modify(|known| *known = if fullness(row) > fullness(known) { row } else { known })
                .or_insert(row);
        }
        let describe = |row: &Limit| {
            let (needed, available) = (Self::used(row, copies), row.available);
            let spell = |amount| {
                if row.in_bytes { Bytes(amount).to_string() } else { warren_model::syntax::grouped(amount) }
            };
            Binding {
                constraint: row.constraint,
                message: format!("{}: {} of {}", row.what, spell(needed), spell(available)),
                needed,
                available,
            }
        };
        fullest
            .into_values()
            .rev()
            .sorted_by(|a, b| fullness(b).total_cmp(&fullness(a)))
            .map(describe)
            .collect()
    }

    /// The most valuable copies within the limits, and a bound on the value of any.
    ///
    /// `margin` holds back that share of the storage; the bound is then only of that smaller machine.
    pub fn select(&self, items: &[Item], margin: f64, deadline: Deadline) -> (Vec<u64>, u64) {
        let unit = items.iter().map(|item| item.weight).fold(0, gcd).max(1);
        let most = items
            .iter()
            .enumerate()
            .map(|(index, item)| item.copies.min(self.most_copies(index)))
            .collect_vec();
        let mut program = Program::default();
        let columns = most.iter().map(|&most| program.var(most, 0, String::new)).collect_vec();
        for row in &self.rows {
            let available = if row.constraint == Requirement::Capacity {
                row.available - (row.available as f64 * margin) as u64
            } else {
                row.available
            };
            let terms = columns
                .iter()
                .zip(&row.usage)
                .zip(&most)
                .filter(|((_, usage), most)| **usage > 0 && **most > 0)
                .map(|((&column, &usage), _)| (column, signed(usage)))
                .collect();
            if row.in_bytes {
                program.fit_in(terms, Bytes(available), String::new)
            } else {
                program.at_most(terms, signed(available), String::new)
            }
        }
        let all = items
            .iter()
            .zip(&most)
            .map(|(item, most)| (item.weight / unit).saturating_mul(*most))
            .fold(0, u64::saturating_add);
        program.minimise(
            columns.iter().zip(items).map(|(&column, item)| (column, -signed(item.weight / unit))).collect(),
            -signed(all),
        );
        match bounded(&program, SELECTION_NODES, deadline) {
            (Outcome::Found { values, .. }, bound) => (
                values.into_iter().map(|copies| copies as u64).collect(),
                bound.unsigned_abs().saturating_mul(unit),
            ),
            _ => (most, all.saturating_mul(unit)),
        }
    }
}

/// What one set puts on the rabbits.
#[derive(Clone)]
struct SetLoad {
    rabbits: Bits,
    count: u64,
    load: Load,
    per_node: bool,
    keys: Vec<std::sync::Arc<str>>,
}

impl SetLoad {
    /// What a node's per-compute sets take together, since they lie on one rabbit.
    fn per_node(sets: &[Self]) -> u64 {
        sets.iter()
            .filter(|set| set.per_node)
            .flat_map(|set| &set.load.pieces)
            .map(|(size, _)| *size)
            .fold(0, u64::saturating_add)
    }

    fn merged(sets: &[Self]) -> Load {
        let nodes = sets.iter().find(|set| set.per_node).map(|set| (Self::per_node(sets), set.count));
        let others = sets.iter().filter(|set| !set.per_node);
        Load {
            pieces: others.clone().flat_map(|set| set.load.pieces.iter().copied()).chain(nodes).collect(),
            loose: others.map(|set| set.load.loose).fold(0, u64::saturating_add),
        }
    }
}
