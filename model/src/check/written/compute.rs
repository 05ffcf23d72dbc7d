//! Whether R has the nodes, processors, groups and slots that the tree adds up to.

use super::{Asked, Role, Written, total};
use crate::check::{Case, Rule, Verdict, node_count};
use crate::formats::resource_set::Entry;
use crate::machine::{GroupId, Machine, Stretch};
use crate::syntax::{counted, grouped};
use itertools::Itertools;
use rustc_hash::FxHashMap;

/// The fewest and the most nodes.
type Bounds = (u64, u64);

pub(in crate::check) fn check(case: &Case<'_>, written: &Written<'_>, verdict: &mut Verdict) {
    let mut whole = Some((0u64, 0u64));
    let groups = written.vertices.iter().filter(|asked| is_group(asked));
    for kind in groups.map(|asked| &*asked.vertex.kind).unique() {
        let named = named_groups(case, written, kind, verdict);
        check_spread(case, written, kind, verdict);
        let more = check_whole_groups(case, written, kind, &named, verdict);
        whole = whole.zip(more).map(|(a, b)| (a.0 + b.0, a.1 + b.1));
    }
    // Without its whole groups, nothing says how many nodes the job has.
    if let Some(whole) = whole {
        check_nodes(case, written, whole, verdict);
    }
    check_processors(case, written, verdict);
}

impl Written<'_> {
    /// Task slots are those that tasks name, or else the innermost. Without any, each node is one.
    pub(in crate::check) fn nslots(&self, nodes: u64) -> u64 {
        let tasks = self.stated("/tasks");
        let is_named = |slot: &&Asked| {
            let label = slot.vertex.label.as_deref();
            tasks
                .iter()
                .any(|task| label.is_none_or(|label| task["slot"] == label))
        };
        let slots = self.vertices.iter().filter(|asked| asked.vertex.is_slot());
        let is_innermost = |slot: &&Asked| !slots.clone().any(|inner| self.lies_in(inner, slot));
        let named = total(slots.clone().filter(is_named));
        let innermost = total(slots.clone().filter(is_innermost));
        [named, innermost]
            .into_iter()
            .find(|&slots| slots > 0)
            .unwrap_or(nodes)
    }

    fn lies_in(&self, inner: &Asked, outer: &Asked) -> bool {
        self.above(inner)
            .any(|above| above.vertex.index == outer.vertex.index)
    }

    fn groups(&self, kind: &str) -> impl Iterator<Item = &Asked> {
        self.vertices
            .iter()
            .filter(move |asked| is_group(asked) && *asked.vertex.kind == *kind)
    }
}

fn is_group(asked: &Asked) -> bool {
    matches!(asked.role, Role::Group | Role::WholeGroup)
}

fn shortfall(given: u64, noun: &str, asked: u64) -> String {
    format!(
        "R has {}, but the job asks for {}",
        counted(given, noun),
        grouped(asked)
    )
}

/// The groups of a kind that the plan names. A bare R names none, so any with nodes will do.
fn named_groups(
    case: &Case<'_>,
    written: &Written<'_>,
    kind: &str,
    verdict: &mut Verdict,
) -> Vec<GroupId> {
    let machine = &case.cluster.machine;
    let is_of_kind = |group: &GroupId| *machine.groups[*group].kind == *kind;
    if case.plan.is_bare() {
        let all = machine.groups.indices().filter(is_of_kind);
        let (empty, others): (Vec<_>, Vec<_>) =
            all.partition(|&group| machine.computes_in(group) == 0);
        return if others.is_empty() { empty } else { others };
    }
    let names = case.plan.placement.groups.iter().flatten();
    let named = names
        .filter_map(|name| machine.group_named(name))
        .filter(is_of_kind)
        .collect_vec();
    let asked = total(written.groups(kind));
    if named.len() as u64 != asked {
        let (named, asked) = (counted(named.len() as u64, kind), grouped(asked));
        verdict.violate(
            Rule::Uniformity,
            format!("`placement` names {named}, but the job asks for {asked}"),
        );
    }
    named.into_iter().unique().collect()
}

/// The instances of one vertex are distinct, so R reaches into at least as many groups.
fn check_spread(case: &Case<'_>, written: &Written<'_>, kind: &str, verdict: &mut Verdict) {
    let machine = &case.cluster.machine;
    let on_nodes = written
        .with_role(Role::Node)
        .chain(written.with_role(Role::Floating))
        .filter(|asked| asked.total > 0);
    let with_nodes = written
        .groups(kind)
        .filter(|group| on_nodes.clone().any(|inner| written.lies_in(inner, group)));
    let Some(asked) = with_nodes.map(|group| group.total).max() else {
        return;
    };
    let reached = nodes_by_group(machine, case.members.iter().map(|member| member.nodes))
        .into_keys()
        .filter(|&group| *machine.groups[group].kind == *kind)
        .count() as u64;
    if reached < asked {
        let (reached, asked) = (counted(reached, kind), grouped(asked));
        verdict.violate(
            Rule::Uniformity,
            format!("R lies in {reached}, but the job asks for {asked}"),
        );
    }
}

/// Returns how many nodes the childless vertices of a kind come to, if the plan has them whole.
fn check_whole_groups(
    case: &Case<'_>,
    written: &Written<'_>,
    kind: &str,
    named: &[GroupId],
    verdict: &mut Verdict,
) -> Option<Bounds> {
    let machine = &case.cluster.machine;
    let asked = total(
        written
            .groups(kind)
            .filter(|asked| asked.role == Role::WholeGroup),
    );
    if asked == 0 {
        return Some((0, 0));
    }
    let whole_nodes = case.holding.whole_nodes.iter().copied();
    let held = nodes_by_group(
        machine,
        whole_nodes.filter(|&nodes| !machine.like(nodes).is_rabbit),
    );
    let sizes = named
        .iter()
        .map(|group| {
            (
                held.get(group).copied().unwrap_or(0),
                machine.computes_in(*group),
            )
        })
        .filter_map(|(held, size)| (held == size).then_some(size))
        .sorted()
        .collect_vec();
    if (sizes.len() as u64) < asked {
        let (found, asked) = (counted(sizes.len() as u64, kind), grouped(asked));
        verdict.violate(
            Rule::Nodes,
            format!("the plan holds all the nodes of {found}, but the job asks for {asked} whole"),
        );
        return None;
    }
    let smallest = sizes.iter().take(asked as usize);
    let largest = sizes.iter().rev().take(asked as usize);
    Some((smallest.sum(), largest.sum()))
}

/// How many of these nodes lie beneath each group, at any depth.
fn nodes_by_group(
    machine: &Machine,
    nodes: impl Iterator<Item = Stretch>,
) -> FxHashMap<GroupId, u64> {
    let mut counts = FxHashMap::default();
    for nodes in nodes {
        for above in machine.lineage(machine.like(nodes).group) {
            *counts.entry(above).or_default() += nodes.count();
        }
    }
    counts
}

/// Exclusive nodes add up. Other vertices may all share their nodes, or none of them.
fn check_nodes(case: &Case<'_>, written: &Written<'_>, whole: Bounds, verdict: &mut Verdict) {
    let nodes = written.with_role(Role::Node);
    let exclusive = total(nodes.clone().filter(|node| node.exclusive)).saturating_add(whole.0);
    let shared = nodes
        .clone()
        .filter(|node| !node.exclusive)
        .map(|node| node.total);
    let least = exclusive.saturating_add(shared.max().unwrap_or(0));
    let most = total(nodes.chain(written.with_role(Role::Floating))).saturating_add(whole.1);
    let (given, held) = (node_count(case.members), case.holding.whole_node_count());
    // A request for storage alone says nothing against the R beside which it is checked.
    let any_will_do = most == 0 && case.plan.is_bare();
    if !(least..=most).contains(&given) && !any_will_do {
        verdict.violate(
            Rule::Nodes,
            shortfall(given, "node", given.clamp(least, most)),
        );
    } else if held < exclusive && !case.plan.is_bare() {
        let (held, asked) = (counted(held, "exclusive node"), grouped(exclusive));
        verdict.violate(
            Rule::Holds,
            format!("`holds` has {held}, but the job asks for {asked}"),
        );
    }
}

fn check_processors(case: &Case<'_>, written: &Written<'_>, verdict: &mut Verdict) {
    let given = |each: fn(&Entry) -> u64| -> u64 {
        case.entries()
            .iter()
            .map(|entry| each(entry) * entry.rank.len())
            .sum()
    };
    let cores = given(|entry| entry.children.core.len());
    let gpus = given(|entry| entry.children.gpu.len());
    for (kind, given) in [("core", cores), ("gpu", gpus)] {
        let asked = total(
            written
                .vertices
                .iter()
                .filter(|asked| *asked.vertex.kind == *kind),
        );
        // Where only groups have them, they are a pool, which R does not list.
        let found = case.cluster.machine.kind(kind);
        if given < asked && (found.in_nodes || !found.in_groups) {
            verdict.violate(Rule::Resources, shortfall(given, kind, asked));
        }
    }
}
