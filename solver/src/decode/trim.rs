//! Takes exactly what a job asks for from what the solution supplied, which may be more.

use super::{Available, by_need};
use crate::formulation::Formulation;
use crate::program::Var;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

use warren_model::demand::{Demand, Strategy};
use warren_model::machine::{ChassisId, GroupId, Machine, Stretch};
use warren_model::plan::{Layout, Placement};
use warren_model::syntax::summed;

/// Works down one job's tree.
struct Picker<'a> {
    machine: &'a Machine,
    copies: u64,
    /// For each group need so far: its groups, and how often each stands for it.
    groups: Vec<Vec<(GroupId, u64)>>,
}

/// What each instance of a parent still lacks.
struct Shortfall<'a> {
    machine: &'a Machine,
    /// `None` where the parent is the job.
    positions: Option<FxHashMap<GroupId, usize>>,
    short: Vec<u64>,
    fences: &'a FxHashSet<GroupId>,
}

impl Shortfall<'_> {
    /// The innermost instance around a group that lacks anything, unless the group is fenced off.
    fn lacking(&self, group: GroupId) -> Option<usize> {
        let mut lineage = self.machine.lineage(group);
        if !self.fences.is_empty()
            && self
                .machine
                .lineage(group)
                .any(|above| self.fences.contains(&above))
        {
            return None;
        }
        let lacks = |position: &usize| self.short[*position] > 0;
        match &self.positions {
            Some(positions) => {
                lineage.find_map(|above| positions.get(&above).copied().filter(lacks))
            }
            None => Some(0).filter(lacks),
        }
    }

    /// Takes what it can of an amount that lies in a group. Returns the first instance that got any, and the total.
    fn take(&mut self, group: GroupId, amount: u64) -> Option<(usize, u64)> {
        let (first, mut left) = (self.lacking(group).filter(|_| amount > 0)?, amount);
        while left > 0
            && let Some(position) = self.lacking(group)
        {
            let taken = left.min(self.short[position]);
            (left, self.short[position]) = (left - taken, self.short[position] - taken);
        }
        Some((first, amount - left))
    }

    /// Each candidate that is taken and its amount, in order of parent.
    fn pick<T: Ord>(
        mut self,
        candidates: impl Iterator<Item = (T, GroupId, u64)>,
    ) -> Vec<(T, u64)> {
        let take = |(candidate, group, amount)| {
            let (position, taken) = self.take(group, amount)?;
            Some((position, candidate, taken))
        };
        in_order(candidates.filter_map(take).collect())
    }

    /// The same for nodes, with the amount on each. A stretch is cut where a parent has enough.
    fn pick_nodes(mut self, candidates: &[(Stretch, u64)]) -> Vec<(Stretch, u64)> {
        let mut picks = Vec::with_capacity(candidates.len());
        for &(stretch, each) in candidates {
            let (group, mut rest) = (self.machine.like(stretch).group, Some(stretch));
            while let Some(stretch) = rest
                && let Some(position) = self.lacking(group)
            {
                let nodes;
                (nodes, rest) = stretch.split(self.short[position] / each);
                let taken = self.take(group, each * nodes.count());
                picks.extend(taken.map(|(_, taken)| (position, nodes, taken / nodes.count())));
            }
        }
        in_order(picks)
    }
}

fn in_order<T: Ord>(mut picks: Vec<(usize, T, u64)>) -> Vec<(T, u64)> {
    picks.sort();
    picks
        .into_iter()
        .map(|(_, candidate, amount)| (candidate, amount))
        .collect()
}

impl<'a> Picker<'a> {
    /// `count` for each instance of a parent, to be had beneath it and outside the fences.
    fn shortfall<'b>(
        &self,
        parent: Option<usize>,
        count: impl Fn(Option<GroupId>) -> u64,
        fences: &'b FxHashSet<GroupId>,
    ) -> Shortfall<'b>
    where
        'a: 'b,
    {
        let parents = parent.map(|parent| self.groups[parent].iter());
        Shortfall {
            machine: self.machine,
            positions: parents
                .clone()
                .map(|parents| parents.map(|(group, _)| *group).zip(0..).collect()),
            short: match parents {
                Some(parents) => parents
                    .map(|&(group, times)| count(Some(group)) * times)
                    .collect(),
                None => vec![count(None) * self.copies],
            },
            fences,
        }
    }
}

/// The job's chassis in order, each with the number of nodes that pay its rabbit.
fn hosts(
    machine: &Machine,
    demand: &Demand,
    seats: &[Vec<(Stretch, u64)>],
) -> Vec<(ChassisId, u64)> {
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
                .map(|&(nodes, instances)| (nodes, paid(instances))),
        );
    }
    paying.sort();
    paying.dedup_by_key(|(nodes, _)| *nodes);
    let by_chassis = |(nodes, paid)| (machine.like(nodes).chassis, paid * nodes.count());
    summed(paying.into_iter().map(by_chassis).collect())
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
        seats: &mut [Vec<(Stretch, u64)>],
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
            picker.groups.push(
                picker
                    .shortfall(need.parent, |_| need.count, &fences)
                    .pick(candidates),
            );
        }
        let first = survey.leaves.partition_point(|leaf| leaf.job < job);
        for (leaf, need) in (first..).zip(&demand.nodes) {
            let count = |group: Option<GroupId>| {
                group.map_or(need.count, |group| need.count_in(group, machine))
            };
            seats[leaf] = picker
                .shortfall(need.parent, count, &fences(need.parent))
                .pick_nodes(&available.nodes[leaf]);
        }
        let mut placement = Placement::default();
        for (need, columns) in demand.pools.iter().zip(&self.supplies[job].pools) {
            let candidates = columns
                .iter()
                .map(|&(group, pool, column, unit)| ((group, pool), group, value(column) * unit));
            let picks = picker
                .shortfall(
                    need.parent,
                    |_| need.amount,
                    &self.fences(job, available, |_| true),
                )
                .pick(candidates);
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
        hosts: &[(ChassisId, u64)],
        groups: &[Vec<(GroupId, u64)>],
        offered: &[(ChassisId, u64)],
    ) -> Layout {
        let (task, machine) = (&self.tasks[job], &self.survey.cluster.machine);
        let mut counts: Vec<(ChassisId, u64)> = match task.demand.sets[set].strategy {
            Strategy::PerCompute => hosts.to_vec(),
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
            Strategy::PerServer => hosts.iter().map(|&(chassis, _)| (chassis, 1)).collect(),
            _ => Vec::new(),
        };
        if task.demand.sets[set].is_counted() {
            // One on each of the job's rabbits comes first, then their stacks, then other rabbits.
            let (local, remote): (Vec<_>, Vec<_>) =
                offered.iter().sorted().partition(|(chassis, _)| {
                    hosts
                        .binary_search_by_key(chassis, |(host, _)| *host)
                        .is_ok()
                });
            let firsts = local.iter().map(|&&(chassis, _)| (chassis, 1));
            let stacks = local.iter().map(|&&(chassis, count)| (chassis, count - 1));
            let mut left = task.allots[set].count;
            for (chassis, count) in firsts.chain(stacks).chain(
                remote
                    .into_iter()
                    .copied()
                    .sorted_by_key(|&(chassis, _)| by_need(self.survey, job, chassis)),
            ) {
                counts.push((chassis, count.min(left)));
                left -= count.min(left);
            }
        }
        counts.retain(|(_, count)| *count > 0);
        Layout {
            size: task.allots[set].size,
            counts: summed(counts),
            sizing: None,
        }
    }
}
