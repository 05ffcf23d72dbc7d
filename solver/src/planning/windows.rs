//! Copies of a job that lies in a few racks or chassis, and that cannot be placed as one job.
//!
//! They are placed one at a time, each program seeing only as many groups as a copy takes.

use super::packing::{Packing, Within};
use super::spread::Layout;
use crate::rabbit::Allowance;
use itertools::Itertools;
use warren_model::Bytes;
use warren_model::demand::{Demand, GroupNeed};

/// The group need that holds all of a demand's nodes, if one does.
fn outermost(demand: &Demand) -> Option<&GroupNeed> {
    let tops = demand.groups.iter().filter(|need| need.parent.is_none());
    let holds_all = demand.nodes.iter().all(|need| need.parent.is_some());
    tops.exactly_one().ok().filter(|_| holds_all)
}

/// Fills the machine with copies of the only member, from its first group to its last.
pub(super) fn fill<'a>(empty: &Packing<'a>, demand: &Demand, most: u64) -> Option<Packing<'a>> {
    let (need, machine) = (outermost(demand)?, &empty.cluster.machine);
    let around = |chassis| {
        let mut lineage = machine.lineage(machine.group_of(chassis)?);
        let group = lineage.find(|&group| machine.groups[group].kind == need.kind)?;
        Some((group, chassis))
    };
    let by_group = machine
        .chassis
        .indices()
        .filter_map(around)
        .into_group_map();
    let groups = by_group.into_iter().sorted().collect_vec();
    let only = |nodes| Allowance {
        nodes,
        bytes: Bytes(u64::MAX),
    };
    let (mut packing, mut allowances) = (empty.clone(), vec![only(0); machine.chassis.len()]);
    for window in groups.windows(need.count.try_into().ok()?) {
        let chassis = || window.iter().flat_map(|(_, chassis)| chassis);
        chassis().for_each(|id| allowances[id.index()] = only(u64::MAX));
        while packing.copies[0] < most
            && packing.place_as(0, Layout::Nearest, Within::allowances(&allowances))
        {}
        chassis().for_each(|id| allowances[id.index()] = only(0));
    }
    while packing.copies[0] < most && packing.place(0) {}
    Some(packing)
}
