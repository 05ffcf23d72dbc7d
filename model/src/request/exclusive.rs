//! A job under a node-exclusive match policy, where Fluxion gives it every node that it touches.

use crate::Result;
use crate::demand::{Demand, Inside, NodeNeed};
use crate::error::refuse;
use crate::machine::{Hardware, Machine};
use itertools::Itertools;

/// Makes every compute node of a demand exclusive. Slots with no node above them fill one node after another.
pub(super) fn take_whole_nodes(demand: &mut Demand, machine: &Machine) -> Result<()> {
    match demand
        .nodes
        .iter()
        .positions(|need| need.floating)
        .at_most_one()
    {
        Ok(Some(floating)) => fill_nodes(demand, floating, machine)?,
        Ok(None) => {}
        Err(_) => {
            refuse!("Flux cannot be predicted for sibling slots under a node-exclusive match policy"; "put them under a node vertex, or leave out --as-flux")
        }
    }
    let computes = demand.nodes.iter_mut().filter(|need| !need.on_rabbit);
    computes.for_each(|need| need.exclusive = true);
    Ok(())
}

fn fill_nodes(demand: &mut Demand, index: usize, machine: &Machine) -> Result<()> {
    let need = demand.nodes[index].clone();
    let usable = machine
        .nodes
        .iter_enumerated()
        .filter(|&(id, node)| !node.is_rabbit && demand.admits(machine, id));
    let builds = usable.map(|(_, node)| node.hardware).dedup().unique();
    let held =
        builds.map(|build| instances(&machine.hardware[build], &need.inside).min(need.count));
    let Ok(each) = held.filter(|&held| held > 0).unique().at_most_one() else {
        refuse!("Flux cannot be predicted for slots on nodes of different sizes under a node-exclusive match policy"; "give a number of nodes, or keep to one kind with -q or --requires");
    };
    let each = each.unwrap_or(1);
    let nodes = |count, instances| NodeNeed {
        count,
        floating: false,
        inside: need.inside.times(instances),
        slots: need
            .slots
            .iter()
            .map(|&(slot, own)| (slot, own * instances))
            .collect(),
        ..need.clone()
    };
    demand.nodes[index] = nodes(need.count / each, each);
    if !need.count.is_multiple_of(each) {
        let last = demand.nodes.len();
        demand.nodes.push(nodes(1, need.count % each));
        let around = demand
            .slots
            .iter_mut()
            .filter(|slot| slot.spans.contains(&index));
        around.for_each(|slot| slot.spans.push(last));
    }
    Ok(())
}

/// How often a node holds this.
fn instances(hardware: &Hardware, inside: &Inside) -> u64 {
    let all = hardware.all_of(0);
    let by_amount = inside
        .totals()
        .into_iter()
        .map(|(kind, amount)| (hardware.amount(&all, 0, &kind), amount));
    let by_domain = inside.domains.iter().map(|need| {
        let alike = hardware
            .domains
            .iter()
            .filter(|domain| domain.kind == need.kind);
        (alike.count() as u64, need.count)
    });
    by_amount
        .chain(by_domain)
        .filter_map(|(has, takes)| has.checked_div(takes))
        .min()
        .unwrap_or(u64::MAX)
}
