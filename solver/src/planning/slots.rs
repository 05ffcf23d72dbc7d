//! Copies of a job whose slots share nodes, and which each pay for every node that they touch.

use crate::bounds::Division;
use crate::choices::{Counts, Found, Search};
use crate::classes::largest;
use crate::rabbit::{Allowance, rooms, stocks};
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use warren_model::demand::{Demand, Inside, Strategy};
use warren_model::machine::ChassisId;
use warren_model::plan::Seat;
use warren_model::{Bytes, Cluster};

/// The same layout with the slots in one node, or in one for each of its groups.
pub(super) fn in_one_node(layout: &Found) -> Found {
    let mut demand = (*layout.demand).clone();
    let mut all = Inside::default();
    for need in &demand.nodes {
        let Inside { takes, domains } = need.inside.times(need.count);
        all.takes.extend(takes);
        all.domains.extend(domains);
    }
    demand.nodes.truncate(1);
    let need = &mut demand.nodes[0];
    (need.inside, need.count, need.floating) = (all, 1, false);
    Found {
        demand: Arc::new(demand),
        ..layout.clone()
    }
}

/// Deals the slots of many copies that were placed as one job out to single copies, and returns how many get all theirs.
///
/// A node is split between two only if its rabbit has room `after` the batch, and is then paid for again.
pub(super) fn deal(batch: &mut Found, after: &Cluster) -> u64 {
    let (machine, mut dealer) = (&after.machine, Dealer::new(&batch.demand, after));
    let taken: BTreeSet<_> = batch.placement.groups.iter().flatten().collect();
    let seat = |seat: &Seat| {
        let node = machine.like(seat.nodes);
        let parent = machine
            .lineage(node.group)
            .find(|group| taken.contains(group));
        std::iter::repeat_n(
            (parent, (seat.instances, node.chassis)),
            seat.nodes.count() as usize,
        )
    };
    let by_parent = batch.placement.nodes[0]
        .iter()
        .flat_map(seat)
        .into_group_map()
        .into_iter()
        .sorted();
    let filled = by_parent.map(|(_, seats)| dealer.fill(seats)).collect_vec();
    dealer.pay(batch);
    most_copies(&batch.demand, &filled)
}

/// Places the nodes that the divisions cut as one job, and deals their pieces out. Also returns the number of copies.
pub(super) fn as_divided(
    search: Search<'_>,
    cluster: &Cluster,
    layout: &Found,
    divisions: &[Division],
) -> Option<(Found, u64)> {
    let (mut dealer, mut demand) = (
        Dealer::new(&layout.demand, cluster),
        (*layout.demand).clone(),
    );
    let (mut allowances, mut slots) = (vec![Allowance::default(); dealer.rooms.len()], 0);
    for &(chassis, ref cut) in divisions.iter().flat_map(|division| &division.cuts) {
        allowances[chassis.index()] = Allowance {
            nodes: cut.nodes as u64,
            bytes: Bytes(u64::MAX),
        };
        slots += cut.slots as u64;
        dealer.rooms[chassis.index()] -= cut.pieces.len().max(cut.nodes) as u64;
        dealer.splits.extend(std::iter::repeat_n(
            chassis,
            cut.pieces.len().saturating_sub(cut.nodes),
        ));
    }
    let filled = divisions
        .iter()
        .map(|division| dealer.join(division))
        .collect_vec();
    demand.groups.clear();
    (demand.nodes[0].parent, demand.nodes[0].count) = (None, 1);
    let one_slot = Found {
        demand: Arc::new(demand),
        ..layout.clone()
    };
    let mut search = search.counts(Counts::Kept(&one_slot)).copies(slots.max(1));
    search.view.allowances = &allowances;
    let mut batch = search.placement().ok()?;
    dealer.pay(&mut batch);
    Some((batch, most_copies(&layout.demand, &filled)))
}

/// The copies whose slots are there, if each group has them so often. A copy takes a group once at most.
pub(super) fn most_copies(demand: &Demand, times: &[u64]) -> u64 {
    let parents = demand.instances(demand.nodes[0].parent);
    let suffice =
        |copies| times.iter().map(|&times| times.min(copies)).sum::<u64>() >= copies * parents;
    largest(0, times.iter().sum::<u64>() / parents, suffice)
}

struct Dealer {
    /// By chassis: how many more nodes its rabbit serves.
    rooms: Vec<u64>,
    splits: Vec<ChassisId>,
    /// What a copy has in one group, or in all if it names none.
    slots: u64,
}

impl Dealer {
    fn new(demand: &Demand, cluster: &Cluster) -> Self {
        let stocks = stocks(cluster, demand, Bytes::ZERO);
        Self {
            rooms: rooms(demand, &stocks)
                .map(|room| room.unwrap_or(0))
                .collect(),
            splits: Vec::new(),
            slots: demand.nodes[0].count,
        }
    }

    fn pay(&self, batch: &mut Found) {
        for (set, layout) in batch.demand.sets.iter().zip(&mut batch.placement.sets) {
            if set.strategy == Strategy::PerCompute {
                let counts = layout
                    .counts
                    .iter()
                    .copied()
                    .chain(self.splits.iter().map(|&id| (id, 1)));
                layout.counts = counts
                    .into_grouping_map()
                    .sum()
                    .into_iter()
                    .sorted()
                    .collect();
            }
        }
    }

    /// How often a division's pieces make up a copy's slots: by its covers, and then as they come.
    fn join(&mut self, division: &Division) -> u64 {
        let cuts = division.cuts.iter();
        let pieces =
            cuts.flat_map(|(chassis, cut)| cut.pieces.iter().map(|&size| (size as u64, *chassis)));
        let (mut pieces, mut times) = (pieces.sorted().collect_vec(), 0);
        for (cover, often) in &division.covers {
            for _ in 0..*often {
                let mut take = |&size: &usize| {
                    let at = pieces.partition_point(|&(slots, _)| slots < size as u64);
                    (at < pieces.len()).then(|| pieces.remove(at))
                };
                let taken = cover.iter().rev().map_while(&mut take).collect_vec();
                if taken.len() < cover.len() {
                    pieces.extend(taken);
                    pieces.sort();
                    break;
                }
                times += 1;
            }
        }
        times + self.fill(pieces)
    }

    /// How often nodes with so many slots each make up a copy's.
    fn fill(&mut self, mut seats: Vec<(u64, ChassisId)>) -> u64 {
        // Nodes are taken from the end, so those that cannot be split go first.
        seats.sort_by_key(|(_, chassis)| Reverse(self.rooms[chassis.index()]));
        let mut pieces = BTreeMap::from_iter(seats.into_iter().into_group_map());
        let (mut times, mut short) = (0, self.slots);
        while let Some((slots, at)) = next_piece(&pieces, short, &self.rooms) {
            let alike = pieces.entry(slots).or_default();
            let chassis = alike.remove(at);
            if alike.is_empty() {
                pieces.remove(&slots);
            }
            if slots > short && self.rooms[chassis.index()] > 0 {
                self.rooms[chassis.index()] -= 1;
                self.splits.push(chassis);
                pieces.entry(slots - short).or_default().push(chassis);
            }
            short = short.saturating_sub(slots);
            if short == 0 {
                (times, short) = (times + 1, self.slots);
            }
        }
        times
    }
}

/// The largest piece that is needed whole, or else the smallest that can be split, or else the smallest.
fn next_piece(
    pieces: &BTreeMap<u64, Vec<ChassisId>>,
    short: u64,
    rooms: &[u64],
) -> Option<(u64, usize)> {
    let last = |(&slots, alike): (&u64, &Vec<ChassisId>)| (slots, alike.len() - 1);
    let splittable = |(&slots, alike): (&u64, &Vec<ChassisId>)| {
        Some((
            slots,
            alike
                .iter()
                .position(|chassis| rooms[chassis.index()] > 0)?,
        ))
    };
    let whole = pieces.range(..=short).next_back().map(last);
    whole
        .or_else(|| pieces.iter().find_map(splittable))
        .or_else(|| pieces.iter().next().map(last))
}
