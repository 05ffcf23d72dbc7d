//! Which ranks hold which slots.

use super::emit::gather;
use super::{Grant, Placement, SlotEntry};
use crate::demand::Demand;
use crate::machine::{HardwareId, Machine, Share, Stretch};
use std::collections::BTreeMap;
use std::sync::Arc;

/// Seats that read alike: the need, the node's build, its grant, its slots, and a spanning slot's number.
type Key<'a> = (usize, HardwareId, &'a Arc<Grant>, u64, Option<u64>);

pub(super) fn entries(
    machine: &Machine,
    demand: &Demand,
    placement: &Placement,
) -> BTreeMap<Arc<str>, Vec<SlotEntry>> {
    let mut entries: BTreeMap<Arc<str>, Vec<SlotEntry>> = BTreeMap::new();
    let mut numbered: BTreeMap<&Arc<str>, u64> = BTreeMap::new();
    for (index, slot) in demand.slots.iter().enumerate() {
        let first = numbered.entry(&slot.label).or_default();
        let mut held: Vec<(Key<'_>, _)> = Vec::new();
        for need in 0..demand.nodes.len().min(placement.nodes.len()) {
            for_each_part(
                index,
                need,
                machine,
                demand,
                placement,
                |nodes, grant, count, number| {
                    let node = machine.like(nodes);
                    let spanning = number.map(|number| *first + number);
                    held.push((
                        (need, node.hardware, grant, count, spanning),
                        machine.ranks(nodes),
                    ));
                },
            );
        }
        *first += slot.total;
        let listed = entries.entry(slot.label.clone()).or_default();
        for ((need, hardware, grant, count, spanning), ranks) in gather(held.into_iter()) {
            let Share { cores, gpus, .. } = share_of(index, demand, need, grant)
                .unwrap_or_else(|| machine.hardware[hardware].all_of(0));
            listed.push(SlotEntry {
                ranks,
                count,
                cores,
                gpus,
                spanning,
            });
        }
    }
    entries
}

/// Tells of each seat of a need how many of a slot it holds, or which one it is a part of.
fn for_each_part<'a>(
    slot: usize,
    index: usize,
    machine: &Machine,
    demand: &Demand,
    placement: &'a Placement,
    mut tell: impl FnMut(Stretch, &'a Arc<Grant>, u64, Option<u64>),
) {
    let (need, seats) = (&demand.nodes[index], &placement.nodes[index]);
    if let Some(&(_, each)) = need.slots.iter().find(|(within, _)| *within == slot) {
        return seats
            .iter()
            .for_each(|seat| tell(seat.nodes, &seat.grant, each * seat.instances, None));
    }
    let slot = &demand.slots[slot];
    if !slot.spans.contains(&index) {
        return;
    }
    let mut each = seats
        .iter()
        .flat_map(|seat| seat.nodes.nodes().map(move |node| (node.into(), seat)));
    if let (Some(_), Some(parent)) = (need.fills, need.parent) {
        let per_slot = demand.instances(need.parent) / slot.total;
        for (position, &group) in (0..).zip(&placement.groups[parent]) {
            for (node, seat) in each.by_ref().take(machine.computes_in(group) as usize) {
                tell(node, &seat.grant, 1, Some(position / per_slot));
            }
        }
        return;
    }
    let (per_slot, mut seen) = (demand.total(need) / slot.total, 0);
    if per_slot <= 1 && slot.spans.len() <= 1 {
        return seats
            .iter()
            .for_each(|seat| tell(seat.nodes, &seat.grant, seat.instances, None));
    }
    for (node, seat) in each {
        let numbers = seen / per_slot..=(seen + seat.instances - 1) / per_slot;
        numbers.for_each(|number| tell(node, &seat.grant, 1, Some(number)));
        seen += seat.instances;
    }
}

/// The part of a grant that lies in a slot; `None` for the whole node.
fn share_of(slot: usize, demand: &Demand, need: usize, grant: &Grant) -> Option<Share> {
    let within = |inner: usize| {
        std::iter::successors(Some(inner), |&at| demand.slots[at].parent).any(|at| at == slot)
    };
    let need = &demand.nodes[need];
    // Flux's shell deals all of an exclusive node out to its slots.
    if need.slots.iter().all(|&(inner, _)| within(inner))
        && (need.exclusive || grant.slots.is_empty() || !demand.slots[slot].spans.is_empty())
    {
        return (!need.exclusive).then(|| grant.share.clone());
    }
    let mut share = Share::default();
    grant
        .slots
        .iter()
        .filter(|(inner, _)| within(*inner))
        .for_each(|(_, part)| share.add(part));
    Some(share)
}
