//! Totals of nodes, and of the cores, GPUs and pools in them.

use super::{Load, Totals, bits, family};
use crate::Deadline;
use crate::classes::Survey;
use crate::planning::member::Member;
use fixedbitset::FixedBitSet;
use itertools::Itertools;
use rayon::prelude::*;
use std::collections::BTreeSet;
use warren_model::demand::Requirement;
use warren_model::machine::describe_amount;
use warren_model::syntax::counted;
use warren_model::{Bytes, Cluster};

impl Totals {
    /// Whole nodes, within each set of nodes that some need is confined to.
    pub(super) fn add_nodes(&mut self, cluster: &Cluster, members: &[Member]) {
        let machine = &cluster.machine;
        let usable = |member: &Member| -> Vec<(FixedBitSet, u64)> {
            let demands = [&member.demand];
            let Some(survey) = Survey::new(cluster, &demands, 1, Bytes::ZERO, Deadline::NEVER)
            else {
                return Vec::new();
            };
            let hosts = survey
                .rooms(0)
                .zip(machine.chassis.indices())
                .filter_map(|(room, chassis)| Some((room?, survey.nodes(chassis))))
                .collect_vec();
            let whole = member
                .demand
                .nodes
                .iter()
                .enumerate()
                .filter(|(_, need)| need.exclusive);
            whole
                .map(|(leaf, need)| {
                    let nodes = hosts
                        .iter()
                        .filter(|(room, _)| *room > 0 || need.on_rabbit)
                        .flat_map(|(_, nodes)| nodes)
                        .filter(|(_, class)| survey.classes[*class].most[leaf] > 0);
                    (
                        bits(machine.nodes.len(), nodes.map(|(node, _)| node.index())),
                        member.demand.total(need),
                    )
                })
                .collect()
        };
        let needs: Vec<_> = members.par_iter().map(usable).collect();
        for nodes in family(needs.iter().flatten().map(|(nodes, _)| nodes)) {
            let usage = needs
                .iter()
                .map(|needs| {
                    needs
                        .iter()
                        .filter(|(own, _)| own.is_subset(&nodes))
                        .map(|(_, count)| count)
                        .sum()
                })
                .collect();
            let what = if nodes.count_ones(..) as u64 == cluster.idle_nodes() {
                "free nodes"
            } else {
                "free nodes that suit these jobs"
            };
            self.add(
                Requirement::Nodes,
                what.into(),
                usage,
                nodes.count_ones(..) as u64,
                false,
            );
        }
        let together = |member: &Member| {
            let in_chassis = member.demand.nodes.iter().filter(|need| {
                need.exclusive
                    && need.parent.is_some_and(|parent| {
                        machine.kind(&member.demand.groups[parent].kind).is_chassis
                    })
            });
            Load::of(
                in_chassis
                    .map(|need| (need.count, member.demand.instances(need.parent)))
                    .collect(),
            )
        };
        let idle = machine
            .chassis
            .indices()
            .map(|chassis| cluster.state(chassis).idle.into())
            .collect_vec();
        self.add_thresholds(
            Requirement::Uniformity,
            &idle,
            &members.iter().map(together).collect_vec(),
            |nodes| format!("blocks of {} in one chassis", counted(nodes, "free node")),
        );
    }

    /// Cores, GPUs and pools, where jobs share nodes or draw on a group's pool.
    pub(super) fn add_insides(&mut self, cluster: &Cluster, members: &[Member]) {
        let machine = &cluster.machine;
        let shared = members
            .iter()
            .flat_map(|member| &member.demand.nodes)
            .filter(|need| !need.exclusive);
        for kind in shared
            .flat_map(|need| need.inside.totals().into_keys())
            .collect::<BTreeSet<_>>()
        {
            let nodes = machine
                .nodes
                .indices()
                .filter(|&node| cluster.has_room(node));
            let whole = machine
                .hardware
                .iter()
                .map(|hardware| hardware.amount(&hardware.all_of(0), 0, &kind))
                .collect_vec();
            let held = |node| {
                cluster
                    .held_share(node)
                    .map_or(0, |held| machine.hardware_of(node).amount(held, 0, &kind))
            };
            let bins = nodes
                .map(|node| whole[machine.nodes[node].hardware.index()].saturating_sub(held(node)))
                .collect_vec();
            let smallest = whole.iter().copied().min().unwrap_or(0);
            let load = |member: &Member| {
                let each = |need: &warren_model::demand::NodeNeed| {
                    need.inside
                        .totals()
                        .get(&kind)
                        .copied()
                        .unwrap_or(0)
                        .max(if need.exclusive { smallest } else { 0 })
                };
                Load::of(
                    member
                        .demand
                        .nodes
                        .iter()
                        .filter(|_| member.demand.on.is_none())
                        .map(|need| (each(need), member.demand.total(need)))
                        .collect(),
                )
            };
            let loads = members.iter().map(load).collect_vec();
            let (usage, in_bytes) = (
                loads.iter().map(|load| load.in_units_of(1)).collect(),
                machine.kind(&kind).unit.is_some(),
            );
            self.add(
                Requirement::Resources,
                format!("free {kind}{}", if in_bytes { "" } else { "s" }),
                usage,
                bins.iter().copied().fold(0, u64::saturating_add),
                in_bytes,
            );
            self.add_thresholds(Requirement::Resources, &bins, &loads, |size| {
                format!(
                    "places for {} in one node",
                    describe_amount(machine, &kind, size)
                )
            });
        }
        for kind in members
            .iter()
            .flat_map(|member| &member.demand.pools)
            .map(|need| &need.kind)
            .collect::<BTreeSet<_>>()
        {
            let used = |member: &Member| {
                member
                    .demand
                    .pools
                    .iter()
                    .filter(|need| need.kind == *kind)
                    .map(|need| {
                        need.amount
                            .saturating_mul(member.demand.instances(need.parent))
                    })
                    .fold(0, u64::saturating_add)
            };
            self.add(
                Requirement::Resources,
                format!("free {kind}"),
                members.iter().map(used).collect(),
                machine.kind(kind).total,
                machine.kind(kind).unit.is_some(),
            );
        }
    }
}
