//! Which ranks hold which slots.

use super::emit::gather;
use super::{Grant, Placement, Seat, SlotEntry};
use crate::demand::Demand;
use crate::machine::{HardwareId, Machine, Share};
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
        let mut held: Vec<(Key<'_>, u32)> = Vec::new();
        for (need, seats) in placement.nodes.iter().enumerate().take(demand.nodes.len()) {
            let key = |seat: &'_ Seat| {
                (
                    machine.nodes[seat.node].hardware,
                    machine.nodes[seat.node].rank,
                )
            };
            if let Some(&(_, each)) = demand.nodes[need]
                .slots
                .iter()
                .find(|(within, _)| *within == index)
            {
                held.extend(seats.iter().map(|seat| {
                    (
                        (need, key(seat).0, &seat.grant, each * seat.instances, None),
                        key(seat).1,
                    )
                }));
            } else if slot.spans.contains(&need) {
                let per_slot = demand.total(&demand.nodes[need]) / slot.total;
                let spans = per_slot > 1 || slot.spans.len() > 1;
                let mut seen = 0;
                for seat in seats {
                    let numbers = seen / per_slot..=(seen + seat.instances - 1) / per_slot;
                    seen += seat.instances;
                    if spans {
                        held.extend(numbers.map(|number| {
                            (
                                (need, key(seat).0, &seat.grant, 1, Some(*first + number)),
                                key(seat).1,
                            )
                        }));
                    } else {
                        held.push((
                            (need, key(seat).0, &seat.grant, seat.instances, None),
                            key(seat).1,
                        ));
                    }
                }
            }
        }
        *first += slot.total;
        entries.entry(slot.label.clone()).or_default().extend(
            gather(held.into_iter()).into_iter().map(
                |((need, hardware, grant, count, spanning), ranks)| {
                    let Share { cores, gpus, .. } = share_of(index, demand, need, grant)
                        .unwrap_or_else(|| machine.hardware[hardware].all_of(0));
                    SlotEntry {
                        ranks,
                        count,
                        cores,
                        gpus,
                        spanning,
                    }
                },
            ),
        );
    }
    entries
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
