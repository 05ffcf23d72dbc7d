//! The rabbit failures that could be the worst.
//!
//! Of two chassis that the jobs cannot otherwise tell apart, losing the rabbit with more free
//! bytes and more idle nodes is never better. So only sets that lose such rabbits first need trying.

use super::member::Member;
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use warren_model::machine::ChassisId;
use warren_model::{Bytes, Cluster};

const MOST_SCENARIOS: usize = 4096;

pub(super) struct Failures {
    pub scenarios: Vec<Vec<ChassisId>>,
    /// The worst failure is among `scenarios`.
    pub complete: bool,
    /// Losing all of these at once is at least as bad as any failure.
    pub all_at_risk: Vec<ChassisId>,
}

/// Rabbits that are wholly interchangeable.
struct Class {
    members: Vec<ChassisId>,
    /// The earlier classes that are worse to lose.
    worse: Vec<usize>,
}

pub(super) fn without(cluster: &Cluster, rabbits: &[ChassisId]) -> Cluster {
    let mut cluster = cluster.clone();
    rabbits
        .iter()
        .for_each(|&rabbit| cluster.set_rabbit_down(rabbit, true));
    cluster
}

fn classes(cluster: &Cluster, members: &[Member]) -> Vec<Class> {
    let machine = &cluster.machine;
    let demands = || members.iter().map(|member| &member.demand);
    let names_groups =
        demands().any(|demand| !demand.groups.is_empty() || !demand.pools.is_empty());
    let filtered = demands()
        .filter(|demand| !demand.filters.is_empty() || demand.on.is_some())
        .collect_vec();
    let chunks = demands()
        .find_map(|demand| demand.flux)
        .map(|flux| cluster.free_chunks(flux.chunks));
    let kinship = |&id: &ChassisId| {
        let (chassis, state) = (&machine.chassis[id], cluster.state(id));
        // Where all idle nodes are alike to every job, having more of them only helps.
        let plain = chassis
            .uniform
            .filter(|_| !names_groups && filtered.is_empty() && state.irregular == 0)
            .map(|(build, _)| build);
        let usable = chassis
            .nodes
            .iter()
            .filter(|&&node| plain.is_none() && cluster.has_room(node));
        let nodes = usable.map(|&node| {
            let admitted = filtered
                .iter()
                .map(|demand| {
                    demand.admits(machine, node)
                        && demand
                            .on
                            .as_ref()
                            .is_none_or(|on| on.shares.contains_key(&node))
                })
                .collect_vec();
            let (built, inner) = (
                &machine.nodes[node],
                Some(machine.nodes[node].group)
                    .filter(|&group| names_groups && Some(group) != chassis.group),
            );
            (
                built.hardware,
                built.is_rabbit,
                inner,
                cluster.link_is_dead(node),
                cluster.held_share(node),
                admitted,
            )
        });
        let around = chassis.group.filter(|_| names_groups).map(|group| {
            (
                machine.groups[group].parent,
                &machine.groups[group].pools,
                state.allocations > 0,
                chassis.nodes.iter().any(|&node| cluster.is_held(node)),
            )
        });
        let mounted = demands()
            .flat_map(|demand| &demand.mounts)
            .map(|mount| mount.counts.get(&id))
            .collect_vec();
        let rabbit = (
            chassis.rabbit.as_ref().map(|rabbit| &rabbit.labels),
            state.keys.iter().sorted().dedup().collect_vec(),
            cluster.allocations_left(id),
            chunks.as_ref().map(|chunks| chunks[id]),
        );
        (plain, nodes.collect_vec(), around, mounted, rabbit)
    };
    let mut classes: Vec<Class> = Vec::new();
    for kin in machine
        .chassis
        .indices()
        .filter(|&id| cluster.rabbit_serves(id))
        .into_group_map_by(kinship)
        .into_values()
        .sorted()
    {
        let mut by_worth: BTreeMap<Reverse<(Bytes, u32)>, Vec<ChassisId>> = BTreeMap::new();
        kin.into_iter().for_each(|id| {
            by_worth
                .entry(Reverse((cluster.free_bytes(id), cluster.state(id).idle)))
                .or_default()
                .push(id)
        });
        let (first, idle) = (
            classes.len(),
            by_worth.keys().map(|worth| worth.0.1).collect_vec(),
        );
        for (index, members) in by_worth.into_values().enumerate() {
            classes.push(Class {
                members,
                worse: (0..index)
                    .filter(|&other| idle[other] >= idle[index])
                    .map(|other| first + other)
                    .collect(),
            });
        }
    }
    classes
}

impl Failures {
    pub fn of(cluster: &Cluster, members: &[Member], lose: u64) -> Self {
        let classes = if lose == 0 {
            Vec::new()
        } else {
            classes(cluster, members)
        };
        let lose = classes
            .iter()
            .map(|class| class.members.len())
            .sum::<usize>()
            .min(lose.try_into().unwrap_or(usize::MAX));
        let ahead = |class: &Class| {
            class
                .worse
                .iter()
                .map(|&other| classes[other].members.len())
                .sum::<usize>()
        };
        let at_risk = classes
            .iter()
            .map(|class| class.members.len().min(lose.saturating_sub(ahead(class))))
            .collect_vec();
        let all_at_risk = classes
            .iter()
            .zip(&at_risk)
            .flat_map(|(class, &count)| &class.members[..count])
            .copied()
            .sorted()
            .collect();
        let mut failures = Self {
            scenarios: Vec::new(),
            complete: true,
            all_at_risk,
        };
        let mut steps = 64 * MOST_SCENARIOS;
        failures.extend(
            &classes,
            &at_risk,
            &mut vec![0; classes.len()],
            0,
            lose,
            &mut steps,
        );
        failures
    }

    /// Takes `left` more rabbits from the classes from `first` on.
    fn extend(
        &mut self,
        classes: &[Class],
        at_risk: &[usize],
        taken: &mut [usize],
        first: usize,
        left: usize,
        steps: &mut usize,
    ) {
        if left == 0 {
            return self.scenarios.push(
                classes
                    .iter()
                    .zip(&*taken)
                    .flat_map(|(class, &count)| &class.members[..count])
                    .copied()
                    .sorted()
                    .collect(),
            );
        }
        for index in first..classes.len() {
            if at_risk[index] == 0
                || classes[index]
                    .worse
                    .iter()
                    .any(|&other| taken[other] < classes[other].members.len())
            {
                continue;
            }
            let later: usize = at_risk[index + 1..].iter().sum();
            for count in (left.saturating_sub(later).max(1)..=left.min(at_risk[index])).rev() {
                self.complete &= self.scenarios.len() < MOST_SCENARIOS && *steps > 0;
                if !self.complete {
                    return;
                }
                (taken[index], *steps) = (count, *steps - 1);
                self.extend(classes, at_risk, taken, index + 1, left - count, steps);
                taken[index] = 0;
            }
        }
    }
}
