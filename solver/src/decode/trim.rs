//! Takes exactly what a job asks for from what the solution supplied, which may be more.

use super::{Available, by_need};
use crate::formulation::Formulation;
use crate::program::Var;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;
use warren_model::demand::{Demand, Strategy};
use warren_model::machine::{ChassisId, GroupId, Machine, NodeId};
use warren_model::plan::{Layout, Placement};

/// Works down one job's tree.
struct Picker<'a> {
    machine: &'a Machine,
    copies: u64,
    /// For each group need so far: its groups, and how often each stands for it.
    groups: Vec<Vec<(GroupId, u64)>>,
}

impl Picker<'_> {
    /// Takes `count` for each instance of a parent from the candidates beneath it and outside the fences.
    ///
    /// Returns each candidate that is taken and its amount, in order of parent.
    fn pick<T: Copy + Ord>(
        &self,
        parent: Option<usize>,
        count: impl Fn(Option<GroupId>) -> u64,
        fences: &FxHashSet<GroupId>,
        candidates: impl Iterator<Item = (T, GroupId, u64)>,
    ) -> Vec<(T, u64)> {
        let parents = parent.map_or(&[][..], |parent| &self.groups[parent]);
        let positions: FxHashMap<GroupId, usize> =
            parents.iter().map(|(group, _)| *group).zip(0..).collect();
        let mut short = match parent {
            Some(_) => parents
                .iter()
                .map(|&(group, times)| count(Some(group)) * times)
                .collect(),
            None => vec![count(None) * self.copies],
        };
        let mut picks = Vec::new();
        for (candidate, group, amount) in candidates {
            if !fences.is_empty()
                && self
                    .machine
                    .lineage(group)
                    .any(|above| fences.contains(&above))
            {
                continue;
            }
            let (mut first, mut left) = (None, amount);
            let mut give = |position: usize| {
                let taken = left.min(short[position]);
                (left, short[position]) = (left - taken, short[position] - taken);
                first = first.or((taken > 0).then_some(position));
            };
            match parent {
                Some(_) => self
                    .machine
                    .lineage(group)
                    .filter_map(|above| positions.get(&above).copied())
                    .for_each(give),
                None => give(0),
            }
            picks.extend(first.map(|position| (position, candidate, amount - left)));
        }
        picks.sort();
        picks
            .into_iter()
            .map(|(_, candidate, amount)| (candidate, amount))
            .collect()
    }
}

/// The job's chassis, each with the number of nodes that pay its rabbit.
fn hosts(
    machine: &Machine,
    demand: &Demand,
    seats: &[Vec<(NodeId, u64)>],
) -> BTreeMap<ChassisId, u64> {
    let mut paying = Vec::new();
    for (need, seats) in demand.nodes.iter().zip(seats) {
        let paid = |instances| {
            if need.on_rabbit {
                0
            } else if need.floating {
                1
            } else {
                instances
            }
        };
        paying.extend(
            seats
                .iter()
                .map(|&(node, instances)| (node, paid(instances))),
        );
    }
    paying.sort_unstable();
    paying.dedup_by_key(|(node, _)| *node);
    let chassis = |(node, _): &(NodeId, u64)| machine.nodes[*node].chassis;
    let mut hosts = BTreeMap::new();
    for run in paying.chunk_by(|a, b| chassis(a) == chassis(b)) {
        *hosts.entry(chassis(&run[0])).or_default() +=
            run.iter().map(|(_, paid)| paid).sum::<u64>();
    }
    hosts
}

impl Formulation<'_> {
    /// The exclusive groups that the solution marks, other than those of a job's needs that pass a test.
    ///
    /// All of them are avoided, which its rows have allowed for.
    fn fences(
        &self,
        job: usize,
        available: &Available,
        is_own: impl Fn(usize) -> bool,
    ) -> FxHashSet<GroupId> {
        let mut fences = FxHashSet::default();
        for (owner, (task, groups)) in self.tasks.iter().zip(&available.groups).enumerate() {
            for need in task.demand.groups.iter().positions(|need| need.exclusive) {
                if owner != job || !is_own(need) {
                    fences.extend(groups[need].iter().map(|(group, _)| *group));
                }
            }
        }
        fences
    }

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
        let fences = |from: Option<usize>| {
            self.fences(job, available, |need| demand.lineage(from).contains(&need))
        };
        let mut picker = Picker {
            machine,
            copies: survey.copies,
            groups: Vec::new(),
        };
        for (index, (need, candidates)) in
            demand.groups.iter().zip(&available.groups[job]).enumerate()
        {
            let candidates = candidates.iter().map(|&(group, times)| {
                (group, machine.groups[group].parent.unwrap_or(group), times)
            });
            let in_patterns = self.supplies[job].groups[index].is_empty();
            let fences = if in_patterns {
                fences(Some(index))
            } else {
                FxHashSet::default()
            };
            picker
                .groups
                .push(picker.pick(need.parent, |_| need.count, &fences, candidates));
        }
        let first = survey.leaves.partition_point(|leaf| leaf.job < job);
        for (leaf, need) in (first..).zip(&demand.nodes) {
            let candidates = available.nodes[leaf]
                .iter()
                .map(|&(node, instances)| (node, machine.nodes[node].group, instances));
            let count = |group: Option<GroupId>| {
                group.map_or(need.count, |group| need.count_in(group, machine))
            };
            seats[leaf] = picker.pick(need.parent, count, &fences(need.parent), candidates);
        }
        let mut placement = Placement::default();
        for (need, columns) in demand.pools.iter().zip(&self.supplies[job].pools) {
            let candidates = columns
                .iter()
                .map(|&(group, pool, column, unit)| ((group, pool), group, value(column) * unit));
            let picks = picker.pick(
                need.parent,
                |_| need.amount,
                &self.fences(job, available, |_| true),
                candidates,
            );
            placement.pools.push(
                picks
                    .into_iter()
                    .map(|((group, pool), amount)| (group, pool, amount))
                    .collect(),
            );
        }
        if !demand.sets.is_empty() {
            let hosts = hosts(machine, demand, &seats[first..]);
            let offered = available.allocations[job].iter().enumerate();
            placement.sets = offered
                .map(|(set, offered)| self.lay_out(job, set, &hosts, &picker.groups, offered))
                .collect();
        }
        placement.groups = picker
            .groups
            .iter()
            .map(|groups| groups.iter().map(|(group, _)| *group).collect())
            .collect();
        placement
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
        if task.demand.sets[set].is_counted() {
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
