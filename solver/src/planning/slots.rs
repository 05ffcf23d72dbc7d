//! Copies of a job whose slots share nodes, and which each pay for every node that they touch.

use crate::choices::Found;
use crate::classes::largest;
use crate::rabbit::{rooms, stocks};
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use warren_model::demand::{Inside, Strategy};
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
    let (demand, machine, placement) = (&batch.demand, &after.machine, &mut batch.placement);
    let stocks = stocks(after, demand, Bytes::ZERO);
    let mut dealer = Dealer {
        rooms: rooms(demand, &stocks)
            .map(|room| room.unwrap_or(0))
            .collect(),
        splits: Vec::new(),
        slots: demand.nodes[0].count,
    };
    let taken: BTreeSet<_> = placement.groups.iter().flatten().collect();
    let seat = |seat: &Seat| {
        let node = &machine.nodes[seat.node];
        let parent = machine
            .lineage(node.group)
            .find(|group| taken.contains(group));
        (parent, (seat.instances, node.chassis))
    };
    let by_parent = placement.nodes[0]
        .iter()
        .map(seat)
        .into_group_map()
        .into_iter()
        .sorted();
    let filled = by_parent.map(|(_, seats)| dealer.fill(seats)).collect_vec();
    for (set, layout) in demand.sets.iter().zip(&mut placement.sets) {
        if set.strategy == Strategy::PerCompute {
            let counts = layout
                .counts
                .iter()
                .copied()
                .chain(dealer.splits.iter().map(|&id| (id, 1)));
            layout.counts = counts
                .into_grouping_map()
                .sum()
                .into_iter()
                .sorted()
                .collect();
        }
    }
    // A copy takes each group once at most.
    let parents = demand.instances(demand.nodes[0].parent);
    let suffice =
        |copies| filled.iter().map(|&times| times.min(copies)).sum::<u64>() >= copies * parents;
    largest(0, filled.iter().sum::<u64>() / parents, suffice)
}

struct Dealer {
    /// By chassis: how many more nodes its rabbit serves.
    rooms: Vec<u64>,
    splits: Vec<ChassisId>,
    /// What a copy has in one group, or in all if it names none.
    slots: u64,
}

impl Dealer {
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
