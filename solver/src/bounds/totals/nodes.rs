//! Totals of nodes and groups, and of the cores, GPUs and pools in them.

use super::{Load, Total, Totals, bits, family, wide_sum};
use crate::classes::{Survey, View};
use crate::deadline::Deadline;
use fixedbitset::FixedBitSet;
use itertools::Itertools;
use rayon::prelude::*;
use std::collections::BTreeSet;
use std::sync::Arc;
use warren_model::Cluster;
use warren_model::demand::{Demand, Inside, NodeNeed, Requirement};
use warren_model::machine::describe_amount;
use warren_model::syntax::counted;

/// For each need of whole nodes: the nodes that suit it, and how many it takes.
fn suitable(cluster: &Cluster, demand: &Demand, deadline: Deadline<'_>) -> Vec<(FixedBitSet, u64)> {
    let (machine, demands) = (&cluster.machine, [demand]);
    let whole = || {
        demand
            .nodes
            .iter()
            .enumerate()
            .filter(|(_, need)| need.exclusive)
    };
    let Ok(survey) = Survey::new(cluster, &demands, View::new(deadline)) else {
        let idle = machine
            .nodes
            .indices()
            .positions(|node| cluster.is_idle(node));
        let idle = bits(machine.nodes.len(), idle);
        return whole()
            .map(|(_, need)| (idle.clone(), demand.total(need)))
            .collect();
    };
    let rooms = survey.rooms(0).zip(machine.chassis.indices());
    let hosts = rooms
        .filter_map(|(room, chassis)| Some((room?, survey.nodes(chassis))))
        .collect_vec();
    let nodes_for = |(leaf, need): (usize, &NodeNeed)| {
        let served = hosts
            .iter()
            .filter(|(room, _)| *room > 0 || need.on_rabbit)
            .flat_map(|(_, nodes)| nodes);
        let nodes = served.filter(|(_, class)| survey.classes[*class].most[leaf] > 0);
        (
            bits(machine.nodes.len(), nodes.map(|(node, _)| node.index())),
            demand.total(need),
        )
    };
    whole().map(nodes_for).collect()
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
        deadline: Deadline<'_>,
    ) {
        let needs: Vec<_> = forms
            .par_iter()
            .map(|form| suitable(cluster, form, deadline))
            .collect();
        for nodes in family(needs.iter().flatten().map(|(nodes, _)| nodes)) {
            let usage = needs.iter().map(|needs| {
                wide_sum(
                    needs
                        .iter()
                        .filter(|(own, _)| own.is_subset(&nodes))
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
