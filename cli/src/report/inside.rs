//! Slots on the cores and GPUs of a node.

use super::map::colour;
use super::page::svg;
use itertools::Itertools;
use maud::{Markup, html};
use std::cmp::Reverse;
use warren_model::machine::{NodeId, Share};
use warren_model::plan::SlotEntry;
use warren_model::syntax::{IdSet, counted, hostlist};
use warren_model::{Cluster, Plan};

const MOST_LAYOUTS: usize = 6;
const MOST_CELLS: usize = 512;
const CELL: usize = 23;
const ACROSS: usize = 48;

/// One drawing for each of the commonest ways that the plan's nodes are laid out.
pub fn nodes(cluster: &Cluster, plan: &Plan) -> Option<Markup> {
    let machine = &cluster.machine;
    // An outer slot, such as flux-coral2's `rabbit`, would paint over the slots within it.
    let entries = plan
        .slots
        .iter()
        .flat_map(|(label, entries)| entries.iter().map(move |entry| (&**label, entry)))
        .sorted_by_key(|(label, entry)| {
            (entry.cores.len() / entry.count.max(1), *label == "rabbit")
        })
        .collect_vec();
    let layouts = layouts(cluster, &entries);
    (!layouts.is_empty()).then(|| html! {
        p { "Each box is a core or a GPU. A solid one shows its slot's number; a striped one is another job's; an empty one shows its id." }
        @for nodes in layouts.iter().take(MOST_LAYOUTS) {
            @let slots = nodes[0].1.iter().map(|&index| entries[index]).collect_vec();
            h3 {
                (hostlist::abridged(machine.hostlist(nodes.iter().map(|(node, _)| *node)), 60)) ": "
                (slots.iter().map(|(label, entry)| format!("{} of {label}", counted(entry.count, "slot"))).join(", "))
            }
            (node(cluster, nodes[0].0, &slots))
        }
        @if layouts.len() > MOST_LAYOUTS { p { "And " (counted((layouts.len() - MOST_LAYOUTS) as u64, "rarer layout")) "." } }
    })
}

/// Nodes that would be drawn alike, the commonest first. Each comes with its indices in `entries`.
fn layouts(cluster: &Cluster, entries: &[(&str, &SlotEntry)]) -> Vec<Vec<(NodeId, Vec<usize>)>> {
    let machine = &cluster.machine;
    let on_rank = entries
        .iter()
        .enumerate()
        .flat_map(|(index, (_, entry))| {
            entry
                .ranks
                .iter()
                .take(machine.nodes.len())
                .map(move |rank| (rank, index))
        })
        .into_group_map();
    let layout = |(rank, slots): (u32, Vec<usize>)| {
        let node = machine.ranked(rank)?;
        let look = |&index: &usize| {
            let (label, entry) = entries[index];
            (label, entry.count, &entry.cores, &entry.gpus)
        };
        let looks = slots.iter().map(look).collect_vec();
        let likeness = (
            looks,
            machine.nodes[node].hardware,
            cluster.held_share(node),
        );
        Some((likeness, (node, slots)))
    };
    on_rank
        .into_iter()
        .sorted()
        .filter_map(layout)
        .into_group_map()
        .into_values()
        .sorted_by_key(|nodes| (Reverse(nodes.len()), nodes[0].0))
        .collect_vec()
}

fn node(cluster: &Cluster, node: NodeId, slots: &[(&str, &SlotEntry)]) -> Markup {
    let (hardware, held) = (
        cluster.machine.hardware_of(node),
        cluster
            .held_share(node)
            .map_or(Share::default(), |held| (**held).clone()),
    );
    // Slots of one entry share its cores and GPUs equally, in order.
    let slot_of = |id: u32, ids: fn(&SlotEntry) -> &IdSet| {
        let (index, (_, entry)) = slots
            .iter()
            .find_position(|(_, entry)| ids(entry).contains(id))?;
        let position = ids(entry).iter().position(|other| other == id)? as u64;
        Some(
            slots[..index]
                .iter()
                .map(|(_, entry)| entry.count)
                .sum::<u64>()
                + position * entry.count / ids(entry).len(),
        )
    };
    let cells = |all: &IdSet, taken: &IdSet, ids: fn(&SlotEntry) -> &IdSet| {
        all.iter()
            .take(MOST_CELLS)
            .map(|id| (id, slot_of(id, ids), taken.contains(id)))
            .collect_vec()
    };
    let cores = cells(hardware.cores(), &held.cores, |entry| &entry.cores);
    let gpus = cells(hardware.gpus(), &held.gpus, |entry| &entry.gpus);
    let rows = cores
        .chunks(ACROSS)
        .map(|row| ("cores", row))
        .chain(gpus.chunks(ACROSS).map(|row| ("GPUs", row)))
        .collect_vec();
    let content = html! { @for (index, (kind, row)) in rows.iter().enumerate() {
        @let y = index * CELL + 1;
        text y=(y + 15) { (kind) }
        @for (column, (id, slot, taken)) in row.iter().enumerate() {
            @let x = 40 + column * CELL;
            @let class = slot.map_or(if *taken { "striped".into() } else { "free".into() }, |slot| format!("job {}", colour(slot as usize)));
            rect class=(class) x=(x) y=(y) width=(CELL - 2) height=(CELL - 2) rx=(if *kind == "GPUs" { 8 } else { 0 }) { title { (id) } }
            @if !taken { text class=(if slot.is_some() { "mark" } else { "id" }) x=(x + CELL / 2 - 1) y=(y + 15) { (slot.unwrap_or((*id).into())) } }
        }
    } };
    svg(
        41 + cores.len().max(gpus.len()).min(ACROSS) * CELL,
        rows.len() * CELL + 1,
        1.0,
        "The node's cores and GPUs",
        content,
    )
}
