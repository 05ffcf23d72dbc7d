//! Totals of nodes and groups, and of the cores, GPUs and pools in them.

use super::reach::Reach;
use super::{Load, Total, Totals, bits, family, wide_sum};
use crate::classes::{Survey, View};
use crate::deadline::Deadline;
use crate::rabbit::needs_links;
use fixedbitset::FixedBitSet;
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashMap;
use std::collections::BTreeSet;
use std::sync::Arc;
use warren_model::Cluster;
use warren_model::demand::{Demand, Inside, NodeNeed, Requirement};
use warren_model::machine::{Machine, NodeId, describe_amount};
use warren_model::syntax::counted;

/// A need of whole nodes.
#[derive(Clone, Copy)]
struct Whole<'a> {
    demand: &'a Demand,
    leaf: usize,
}

impl Whole<'_> {
    fn suits_the_same_nodes(&self, other: &Self) -> bool {
        let view = |&Self { demand, leaf }: &Self| {
            let need = &demand.nodes[leaf];
            (
                &need.inside,
                need.on_rabbit,
                &demand.per_node,
                &demand.filters,
                needs_links(demand),
            )
        };
        view(self) == view(other)
    }

    /// The nodes that suit it, whatever their rabbits hold.
    fn nodes(&self, cluster: &Cluster, deadline: Deadline<'_>) -> Vec<NodeId> {
        let (machine, demands) = (&cluster.machine, [self.demand]);
        let Ok(survey) = Survey::new(cluster, &demands, View::new(deadline)) else {
            let nodes = machine.nodes.indices();
            return nodes.filter(|&node| cluster.is_idle(node)).collect();
        };
        let usable = machine.chassis.indices().flat_map(|id| survey.nodes(id));
        let suitable = usable.filter(|(_, class)| survey.classes[*class].most[self.leaf] > 0);
        suitable.map(|(node, _)| node).collect()
    }
}

/// For each form and each of its needs of whole nodes: which of the distinct sets of nodes suits it, and how many it takes.
fn suitable(
    cluster: &Cluster,
    forms: &[&Demand],
    reaches: &[Arc<Reach>],
    deadline: Deadline<'_>,
) -> (Vec<FixedBitSet>, Vec<Vec<(usize, u64)>>) {
    let (mut needs, mut distinct) = (Vec::<Whole<'_>>::new(), FxHashMap::default());
    let mut taken = vec![Vec::new(); forms.len()];
    for ((&demand, reach), taken) in forms.iter().zip(reaches).zip(&mut taken) {
        for leaf in demand.nodes.iter().positions(|need| need.exclusive) {
            let (whole, need) = (Whole { demand, leaf }, &demand.nodes[leaf]);
            let known = needs.iter().position(|it| it.suits_the_same_nodes(&whole));
            let chassis = if need.on_rabbit {
                &reach.open
            } else {
                &reach.hosts
            };
            let (key, next) = ((known.unwrap_or(needs.len()), chassis), distinct.len());
            taken.push((*distinct.entry(key).or_insert(next), demand.total(need)));
            needs.extend(known.is_none().then_some(whole));
        }
    }
    let suited = needs.par_iter().map(|need| need.nodes(cluster, deadline));
    let (suited, nodes): (Vec<_>, _) = (suited.collect(), &cluster.machine.nodes);
    let served = |((need, chassis), _): ((usize, &FixedBitSet), usize)| {
        let suited = suited[need].iter();
        let served = suited.filter(|&&node| chassis.contains(nodes[node].chassis.index()));
        bits(nodes.len(), served.map(|node| node.index()))
    };
    let sets = distinct.into_iter().sorted_by_key(|(_, index)| *index);
    (sets.map(served).collect(), taken)
}

/// The fewest nodes that a form takes, given how much one node has.
pub fn least_nodes(demand: &Demand, machine: &Machine) -> u64 {
    let floating = demand
        .nodes
        .iter()
        .filter(|need| need.floating && !need.on_rabbit);
    let by_type = floating.flat_map(|need| {
        let amounts = need.inside.totals().into_iter();
        amounts.filter_map(|(kind, each)| {
            let builds = machine.hardware.iter();
            let most = builds.map(|build| build.amount(&build.all_of(0), 0, &kind));
            let in_one = most.max()?.checked_div(each)?;
            (in_one > 0).then(|| demand.total(need).div_ceil(in_one))
        })
    });
    by_type.fold(demand.least_nodes(), u64::max)
}

/// The type and number of the sockets and the like that are taken whole, at any depth.
fn whole_domains(inside: &Inside, times: u64, found: &mut Vec<(Arc<str>, u64)>) {
    for need in &inside.domains {
        let times = times.saturating_mul(need.count);
        if need.exclusive {
            found.push((need.kind.clone(), times));
        } else {
            whole_domains(&need.inside, times, found);
        }
    }
}

impl Totals {
    /// Whole nodes, within each set of nodes that some need is confined to.
    pub(super) fn add_nodes(
        &mut self,
        cluster: &Cluster,
        forms: &[&Demand],
        reaches: &[Arc<Reach>],
        deadline: Deadline<'_>,
    ) {
        let (sets, taken) = suitable(cluster, forms, reaches, deadline);
        for nodes in family(sets.iter()) {
            let is_within = sets.iter().map(|set| set.is_subset(&nodes)).collect_vec();
            let usage = taken.iter().map(|needs| {
                wide_sum(
                    needs
                        .iter()
                        .filter(|(set, _)| is_within[*set])
                        .map(|(_, count)| *count),
                )
            });
            let available = nodes.count_ones(..) as u64;
            let what = if available == cluster.idle_nodes() {
                "free nodes"
            } else {
                "free nodes that suit these jobs"
            };
            self.rows.push(Total::new(
                Requirement::Nodes,
                what.into(),
                usage,
                available,
            ));
        }
        let machine = &cluster.machine;
        let together = |form: &&Demand| {
            let is_chassis = |parent: usize| machine.kind(&form.groups[parent].kind).is_chassis;
            let needs = form.nodes.iter().filter(|need| {
                need.exclusive && !need.on_rabbit && need.parent.is_some_and(is_chassis)
            });
            Load::of(needs.map(|need| (need.count, form.instances(need.parent))))
        };
        let idle = machine
            .chassis
            .indices()
            .map(|chassis| cluster.state(chassis).idle.into())
            .collect_vec();
        let what = |nodes| format!("blocks of {} in one chassis", counted(nodes, "free node"));
        self.add_thresholds(
            Requirement::Uniformity,
            &idle,
            &forms.iter().map(together).collect_vec(),
            what,
        );
    }

    /// What is taken of each type, as `taken` lists it for a form.
    fn add_by_type(
        &mut self,
        constraint: Requirement,
        taken: &[Vec<(Arc<str>, u64)>],
        total: impl Fn(&str) -> (String, u64, bool),
    ) {
        for kind in taken
            .iter()
            .flatten()
            .map(|(kind, _)| kind)
            .collect::<BTreeSet<_>>()
        {
            let usage = taken.iter().map(|taken| {
                wide_sum(
                    taken
                        .iter()
                        .filter(|(of, _)| of == kind)
                        .map(|(_, amount)| *amount),
                )
            });
            let (what, available, in_bytes) = total(kind);
            self.rows
                .push(Total::new(constraint, what, usage, available).in_bytes(in_bytes));
        }
    }

    /// Groups and sockets that are taken whole, and the pools of groups.
    pub(super) fn add_groups(&mut self, cluster: &Cluster, forms: &[&Demand]) {
        let machine = &cluster.machine;
        let groups = |form: &&Demand| {
            let whole = form
                .groups
                .iter()
                .enumerate()
                .filter(|(_, need)| need.exclusive);
            whole
                .map(|(index, need)| (need.kind.clone(), form.instances(Some(index))))
                .collect()
        };
        self.add_by_type(
            Requirement::Uniformity,
            &forms.iter().map(groups).collect_vec(),
            |kind| {
                let free = machine
                    .groups
                    .iter()
                    .zip(cluster.barred_groups(true))
                    .filter(|(group, barred)| *group.kind == *kind && !barred);
                (
                    format!("each wholly free {kind}"),
                    free.count() as u64,
                    false,
                )
            },
        );
        let domains = |form: &&Demand| {
            let mut found = Vec::new();
            for need in form.nodes.iter().filter(|need| !need.exclusive) {
                whole_domains(&need.inside, form.total(need), &mut found);
            }
            found
        };
        let pools = |form: &&Demand| {
            let pools = form.pools.iter();
            pools
                .map(|need| {
                    (
                        need.kind.clone(),
                        need.amount.saturating_mul(form.instances(need.parent)),
                    )
                })
                .collect()
        };
        for taken in [
            forms.iter().map(domains).collect_vec(),
            forms.iter().map(pools).collect_vec(),
        ] {
            self.add_by_type(Requirement::Resources, &taken, |kind| {
                (
                    format!("the machine's {kind}"),
                    machine.kind(kind).total,
                    machine.kind(kind).unit.is_some(),
                )
            });
        }
    }

    /// Cores, GPUs and pools, where jobs share nodes.
    pub(super) fn add_insides(&mut self, cluster: &Cluster, forms: &[&Demand]) {
        let shared = forms
            .iter()
            .flat_map(|form| &form.nodes)
            .filter(|need| !need.exclusive);
        for kind in shared
            .flat_map(|need| need.inside.totals().into_keys())
            .collect::<BTreeSet<_>>()
        {
            self.add_inside(cluster, forms, &kind);
        }
    }

    fn add_inside(&mut self, cluster: &Cluster, forms: &[&Demand], kind: &str) {
        let machine = &cluster.machine;
        let whole = machine
            .hardware
            .iter()
            .map(|hardware| hardware.amount(&hardware.all_of(0), 0, kind))
            .collect_vec();
        let free = |node| {
            let held = cluster
                .held_share(node)
                .map_or(0, |held| machine.hardware_of(node).amount(held, 0, kind));
            whole[machine.nodes[node].hardware.index()].saturating_sub(held)
        };
        let bins = machine
            .nodes
            .indices()
            .filter(|&node| cluster.has_room(node))
            .map(free)
            .collect_vec();
        let smallest = whole.iter().copied().min().unwrap_or(0);
        let each = |need: &NodeNeed| {
            let named = need.inside.totals().get(kind).copied().unwrap_or(0);
            if need.exclusive {
                named.max(smallest)
            } else {
                named
            }
        };
        let load =
            |form: &&Demand| Load::of(form.nodes.iter().map(|need| (each(need), form.total(need))));
        let (loads, in_bytes) = (
            forms.iter().map(load).collect_vec(),
            machine.kind(kind).unit.is_some(),
        );
        let what = format!("free {kind}{}", if in_bytes { "" } else { "s" });
        let (usage, available) = (
            loads.iter().map(|load| load.in_units_of(1)),
            wide_sum(bins.iter().copied()),
        );
        self.rows
            .push(Total::new(Requirement::Resources, what, usage, available).in_bytes(in_bytes));
        let what = |size| {
            format!(
                "places for {} in one node",
                describe_amount(machine, kind, size)
            )
        };
        self.add_thresholds(Requirement::Resources, &bins, &loads, what);
    }
}
