//! Takes exactly what a job asks for from what the solution supplied, which may be more.

use super::{Available, by_need};
use crate::formulation::Formulation;
use crate::program::Var;
use crate::rabbit::is_counted;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use warren_model::demand::Strategy;
use warren_model::machine::{ChassisId, GroupId, Machine, NodeId};
use warren_model::plan::{Layout, Placement};

/// Takes `count` for each parent from the candidates beneath it. Returns each pick's parent, candidate and amount.
fn pick(
    machine: &Machine,
    parents: Option<&[(GroupId, u64)]>,
    count: u64,
    copies: u64,
    candidates: impl Iterator<Item = (GroupId, u64)>,
) -> Vec<(usize, usize, u64)> {
    let positions: FxHashMap<GroupId, usize> = parents
        .iter()
        .flat_map(|parents| parents.iter().map(|(group, _)| *group).zip(0..))
        .collect();
    let mut short = parents.map_or(vec![count * copies], |parents| {
        parents.iter().map(|(_, times)| count * times).collect()
    });
    let mut picks = Vec::new();
    for (candidate, (group, mut amount)) in candidates.enumerate() {
        let around = machine
            .lineage(group)
            .take_while(|_| parents.is_some())
            .filter_map(|group| positions.get(&group).copied());
        for parent in around.chain(parents.is_none().then_some(0)) {
            let taken = amount.min(short[parent]);
            (amount, short[parent]) = (amount - taken, short[parent] - taken);
            picks.extend((taken > 0).then_some((parent, candidate, taken)));
        }
    }
    picks
        .into_iter()
        .coalesce(|a, b| {
            if a.1 == b.1 {
                Ok((a.0, a.1, a.2 + b.2))
            } else {
                Err((a, b))
            }
        })
        .collect()
}

impl Formulation<'_> {
    /// Takes exactly what a job asks for, from the top of its tree down. Its nodes go into `seats`.
    pub(super) fn trim(
        &self,
        job: usize,
        available: &Available,
        value: &impl Fn(Var) -> u64,
        seats: &mut [Vec<(NodeId, u64)>],
    ) -> Placement {
        let (survey, demand, machine) = (
            self.survey,
            self.tasks[job].demand,
            &self.survey.cluster.machine,
        );
        // Every exclusive group that the solution marks is avoided, which its rows have allowed for.
        let fences = |parent: Option<usize>| -> FxHashSet<GroupId> {
            let all = self
                .tasks
                .iter()
                .zip(&available.groups)
                .enumerate()
                .flat_map(|(owner, (task, groups))| {
                    task.demand
                        .groups
                        .iter()
                        .zip(groups)
                        .enumerate()
                        .map(move |each| (owner, each))
                });
            let foreign = all.filter(|&(owner, (index, (need, _)))| {
                need.exclusive
                    && (owner != job || demand.lineage(parent).all(|above| above != index))
            });
            foreign
                .flat_map(|(_, (_, (_, groups)))| groups.iter().map(|(group, _)| *group))
                .collect()
        };
        let mut groups: Vec<Vec<(GroupId, u64)>> = Vec::new();
        let pick_from =
            |groups: &[Vec<(GroupId, u64)>],
             parent: Option<usize>,
             count,
             fences: FxHashSet<GroupId>,
             candidates: &mut dyn Iterator<Item = (GroupId, u64)>| {
                let is_open = |group| {
                    fences.is_empty()
                        || machine.lineage(group).all(|above| !fences.contains(&above))
                };
                pick(
                    machine,
                    parent.map(|parent| &groups[parent][..]),
                    count,
                    survey.copies,
                    candidates
                        .map(|(group, amount)| (group, if is_open(group) { amount } else { 0 })),
                )
            };
        for (index, (need, candidates)) in
            demand.groups.iter().zip(&available.groups[job]).enumerate()
        {
            let mut above = candidates
                .iter()
                .map(|&(group, times)| (machine.groups[group].parent.unwrap_or(group), times));
            let in_patterns = self.supplies[job].groups[index].is_empty();
            let picks = pick_from(
                &groups,
                need.parent,
                need.count,
                if in_patterns {
                    fences(Some(index))
                } else {
                    FxHashSet::default()
                },
                &mut above,
            );
            groups.push(
                picks
                    .into_iter()
                    .map(|(parent, at, times)| (parent, candidates[at].0, times))
                    .sorted()
                    .map(|(_, group, times)| (group, times))
                    .collect(),
            );
        }
        let mut hosts: BTreeMap<ChassisId, u64> = BTreeMap::new();
        let mut paying: Vec<(NodeId, u64)> = Vec::new();
        for (leaf, need) in survey
            .leaves
            .iter()
            .map(|leaf| (leaf.job, leaf.need))
            .enumerate()
            .filter(|(_, (of, _))| *of == job)
            .map(|(leaf, (_, need))| (leaf, need))
        {
            let candidates = &available.nodes[leaf];
            let picks = pick_from(
                &groups,
                need.parent,
                need.count,
                fences(need.parent),
                &mut candidates
                    .iter()
                    .map(|&(node, instances)| (machine.nodes[node].group, instances)),
            );
            seats[leaf] = picks
                .into_iter()
                .map(|(parent, at, instances)| (parent, candidates[at].0, instances))
                .sorted()
                .map(|(_, node, instances)| (node, instances))
                .collect();
            paying.extend(
                seats[leaf]
                    .iter()
                    .filter(|_| !demand.sets.is_empty())
                    .map(|&(node, instances)| (node, if need.floating { 1 } else { instances })),
            );
        }
        let paying = paying
            .into_iter()
            .sorted()
            .dedup_by(|a, b| a.0 == b.0)
            .map(|(node, paid)| {
                (
                    machine.nodes[node].chassis,
                    if machine.nodes[node].is_rabbit {
                        0
                    } else {
                        paid
                    },
                )
            });
        for (chassis, paid) in paying.coalesce(|a, b| {
            if a.0 == b.0 {
                Ok((a.0, a.1 + b.1))
            } else {
                Err((a, b))
            }
        }) {
            *hosts.entry(chassis).or_default() += paid;
        }
        let pools = demand
            .pools
            .iter()
            .zip(&self.supplies[job].pools)
            .map(|(need, columns)| {
                let foreign = fences(need.parent)
                    .into_iter()
                    .filter(|group| {
                        !available.groups[job]
                            .iter()
                            .flatten()
                            .any(|(own, _)| own == group)
                    })
                    .collect();
                let picks = pick_from(
                    &groups,
                    need.parent,
                    need.amount,
                    foreign,
                    &mut columns
                        .iter()
                        .map(|&(group, _, column, unit)| (group, value(column) * unit)),
                );
                picks
                    .into_iter()
                    .map(|(_, at, amount)| (columns[at].0, columns[at].1, amount))
                    .collect()
            });
        Placement {
            pools: pools.collect(),
            sets: (0..demand.sets.len())
                .map(|set| {
                    self.lay_out(job, set, &hosts, &groups, &available.allocations[job][set])
                })
                .collect(),
            groups: groups
                .iter()
                .map(|groups| groups.iter().map(|(group, _)| *group).collect())
                .collect(),
            nodes: Vec::new(),
        }
    }

    fn lay_out(
        &self,
        job: usize,
        set: usize,
        hosts: &BTreeMap<ChassisId, u64>,
        groups: &[Vec<(GroupId, u64)>],
        offered: &[(ChassisId, u64)],
    ) -> Layout {
        let (task, machine) = (&self.tasks[job], &self.survey.cluster.machine);
        let mut counts: BTreeMap<ChassisId, u64> = match task.demand.sets[set].strategy {
            Strategy::PerCompute => hosts.clone(),
            Strategy::PerChassis { family } => {
                let of_family = task
                    .demand
                    .groups
                    .iter()
                    .zip(groups)
                    .filter(|(need, _)| need.family == family);
                let named: FxHashMap<GroupId, u64> =
                    of_family.flat_map(|(_, groups)| groups).copied().collect();
                machine
                    .chassis
                    .iter_enumerated()
                    .filter_map(|(id, chassis)| Some((id, *named.get(&chassis.group?)?)))
                    .collect()
            }
            Strategy::PerServer => hosts.keys().map(|&chassis| (chassis, 1)).collect(),
            _ => BTreeMap::new(),
        };
        if is_counted(&task.demand.sets[set]) {
            // One on each of the job's rabbits comes first, then their stacks, then other rabbits.
            let (local, remote): (Vec<_>, Vec<_>) = offered
                .iter()
                .sorted()
                .partition(|(chassis, _)| hosts.contains_key(chassis));
            let firsts = local.iter().map(|&&(chassis, _)| (chassis, 1));
            let stacks = local.iter().map(|&&(chassis, count)| (chassis, count - 1));
            let mut left = task.allots[set].count;
            for (chassis, count) in firsts.chain(stacks).chain(
                remote
                    .into_iter()
                    .copied()
                    .sorted_by_key(|&(chassis, _)| by_need(self.survey, job, chassis)),
            ) {
                *counts.entry(chassis).or_default() += count.min(left);
                left -= count.min(left);
            }
        }
        Layout {
            size: task.allots[set].size,
            counts: counts.into_iter().filter(|(_, count)| *count > 0).collect(),
            sizing: None,
        }
    }
}
