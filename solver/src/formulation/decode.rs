//! From counts to names, deterministically. Any surplus that the program supplied is trimmed here.

use super::offers::Offer;
use super::pooled::{Block, Blocks};
use super::unpooled::Cell;
use super::{Chassis, Formulation, Scope, is_counted};
use crate::program::Var;
use crate::survey::Survey;
use crate::survey::patterns::wants;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;
use warren_model::demand::Strategy;
use warren_model::machine::{ChassisId, GroupId, Machine, NodeId};
use warren_model::plan::{Grant, Layout, Placement, Seat};

/// What the solution makes available, in order of preference.
#[derive(Default)]
struct Available {
    /// By leaf.
    nodes: Vec<Vec<(NodeId, u64)>>,
    /// By job and group need.
    groups: Vec<Vec<Vec<(GroupId, u64)>>>,
    /// By job and set.
    allocations: Vec<Vec<Vec<(ChassisId, u64)>>>,
}

/// Orders rabbits for allocations that may go anywhere: first those whose space free nodes need least.
pub(super) fn by_need(survey: &Survey<'_>, job: usize, chassis: ChassisId) -> (Reverse<u64>, ChassisId) {
    (
        Reverse(survey.stocks[job][chassis].free.0 / (2 * u64::from(survey.cluster.state(chassis).idle) + 1)),
        chassis,
    )
}

/// Takes `count` for each parent from the candidates beneath it. Returns each pick's parent, candidate and amount.
fn pick(
    machine: &Machine,
    parents: Option<&[(GroupId, u64)]>,
    count: u64,
    copies: u64,
    candidates: impl Iterator<Item = (GroupId, u64)>,
) -> Vec<(usize, usize, u64)> {
    let positions: FxHashMap<GroupId, usize> =
        parents.iter().flat_map(|parents| parents.iter().map(|(group, _)| *group).zip(0..)).collect();
    let mut short = parents
        .map_or(vec![count * copies], |parents| parents.iter().map(|(_, times)| count * times).collect());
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
        .coalesce(|a, b| if a.1 == b.1 { Ok((a.0, a.1, a.2 + b.2)) } else { Err((a, b)) })
        .collect()
}

impl Formulation<'_> {
    /// A placement for each job that runs.
    pub fn decode(&self, values: &[i64]) -> Vec<Option<Placement>> {
        let value = |column: Var| values[column.index()] as u64;
        let chosen = |columns: &Vec<(GroupId, Var)>| {
            columns
                .iter()
                .map(|&(group, column)| (group, value(column)))
                .filter(|(_, times)| *times > 0)
                .collect()
        };
        let mut available = Available {
            nodes: vec![Vec::new(); self.survey.leaves.len()],
            groups: self.supplies.iter().map(|supply| supply.groups.iter().map(chosen).collect()).collect(),
            allocations: self.tasks.iter().map(|task| vec![Vec::new(); task.allots.len()]).collect(),
        };
        match &self.chassis {
            Chassis::Pooled(blocks) => self.name_blocks(blocks, &value, &mut available),
            Chassis::Unpooled(cells) => self.name_cells(cells, &value, &mut available),
        }
        let mut seats = vec![Vec::new(); self.survey.leaves.len()];
        let runs = |job: usize| self.runs(job).is_none_or(|runs| value(runs) > 0);
        let mut placements = (0..self.tasks.len())
            .map(|job| runs(job).then(|| self.trim(job, &available, &value, &mut seats)))
            .collect_vec();
        self.grant(seats, &mut placements);
        placements
    }

    /// A chassis's usable nodes, the tightest fit first.
    fn nodes_by_fit(&self, chassis: ChassisId) -> Vec<(NodeId, usize)> {
        let (cluster, mut nodes) = (self.survey.cluster, self.survey.nodes(chassis));
        if cluster.state(chassis).irregular > 0 {
            nodes.sort_by_key(|&(node, _)| Reverse(cluster.held_share(node).map(|held| held.cores.len())));
        }
        nodes
    }

    fn name_blocks(&self, blocks: &Blocks, value: &impl Fn(Var) -> u64, available: &mut Available) {
        let survey = self.survey;
        let mut named: Vec<(ChassisId, &Block)> = Vec::new();
        let mut open: BTreeMap<(Scope, usize), Vec<NodeId>> = BTreeMap::new();
        for class in
            blocks.classes.iter().filter(|class| class.blocks.iter().any(|block| value(block.column) > 0))
        {
            let mut members = class.members.clone();
            for hosting in [true, false] {
                let used = class
                    .blocks
                    .iter()
                    .filter(|block| block.offer.is_some() == hosting && value(block.column) > 0)
                    .collect_vec();
                match (used.is_empty(), hosting) {
                    (true, _) => continue,
                    (_, true) => members.sort_by_cached_key(|&chassis| survey.looseness(chassis)),
                    (_, false) => members.sort_by_cached_key(|&chassis| by_need(survey, 0, chassis)),
                }
                for block in used {
                    let taken = members.drain(..value(block.column) as usize).collect_vec();
                    self.deal_nodes(block, &taken, value, &mut open);
                    named.extend(taken.into_iter().map(|chassis| (chassis, block)));
                }
            }
        }
        named.sort_by_cached_key(|&(chassis, _)| (survey.looseness(chassis), chassis));
        for (chassis, block) in named {
            block
                .targets
                .iter()
                .zip(&mut available.allocations[0])
                .filter(|(count, _)| **count > 0)
                .for_each(|(&count, on)| on.push((chassis, count)));
            let Some(Offer::Fixed { item, instances, leaf, nodes }) = block.offer else { continue };
            let mut left = instances;
            if let (super::Item::Group(need), Some(group)) =
                (item, survey.cluster.machine.chassis[chassis].group)
            {
                available.groups[0][need].push((group, instances));
                left *= survey.leaves[leaf].need.count;
            }
            let capacity = |class: usize| survey.classes[class].most[leaf];
            for (node, class) in self
                .nodes_by_fit(chassis)
                .into_iter()
                .sorted_by_key(|&(_, class)| Reverse(capacity(class)))
                .take(nodes as usize)
            {
                available.nodes[leaf].push((node, capacity(class).min(left)));
                left -= capacity(class).min(left);
            }
        }
        for ((scope, class), nodes) in open {
            self.apply_patterns(class, &blocks.patterns[&(scope, class)], nodes, value, available);
        }
    }

    /// Deals a block's nodes round its chassis, which keeps each within its members and its room.
    fn deal_nodes(
        &self,
        block: &Block,
        chassis: &[ChassisId],
        value: &impl Fn(Var) -> u64,
        open: &mut BTreeMap<(Scope, usize), Vec<NodeId>>,
    ) {
        let (survey, mut dealt) = (self.survey, 0);
        for &((scope, class), column) in
            block.nodes.iter().sorted_by_key(|((_, class), _)| survey.classes[*class].is_rabbit)
        {
            let (count, size) = (value(column), chassis.len() as u64);
            for (position, &chassis) in (0..).zip(chassis) {
                let share = count / size + u64::from((position + size - dealt % size) % size < count % size);
                let alike = self.nodes_by_fit(chassis).into_iter().filter(|&(node, of)| {
                    of == class && self.scope(survey.cluster.machine.nodes[node].group) == scope
                });
                open.entry((scope, class))
                    .or_default()
                    .extend(alike.take(share as usize).map(|(node, _)| node));
            }
            dealt += count;
        }
    }

    fn apply_patterns(
        &self,
        class: usize,
        columns: &[Var],
        nodes: Vec<NodeId>,
        value: &impl Fn(Var) -> u64,
        available: &mut Available,
    ) {
        let patterns = self.survey.classes[class]
            .patterns
            .iter()
            .zip(columns)
            .flat_map(|(pattern, &column)| std::iter::repeat_n(pattern, value(column) as usize));
        for (node, pattern) in nodes.into_iter().zip(patterns) {
            pattern
                .iter()
                .zip(&mut available.nodes)
                .filter(|(instances, _)| **instances > 0)
                .for_each(|(&instances, nodes)| nodes.push((node, instances)));
        }
    }

    fn name_cells(&self, cells: &[Cell], value: &impl Fn(Var) -> u64, available: &mut Available) {
        let machine = &self.survey.cluster.machine;
        for cell in cells {
            for (entry, columns) in self
                .survey
                .entries(cell.chassis)
                .iter()
                .zip(&cell.patterns)
                .filter(|(_, columns)| columns.iter().any(|&column| value(column) > 0))
            {
                let alike = self.nodes_by_fit(cell.chassis).into_iter().filter(|&(node, class)| {
                    class == entry.class && machine.nodes[node].group == entry.group
                });
                self.apply_patterns(
                    entry.class,
                    columns,
                    alike.map(|(node, _)| node).collect(),
                    value,
                    available,
                );
            }
            for (here, on) in
                cell.allocations.iter().flatten().zip(available.allocations.iter_mut().flatten())
            {
                on.extend(
                    here.iter()
                        .map(|&(column, _)| (cell.chassis, value(column)))
                        .filter(|(_, count)| *count > 0),
                );
            }
        }
    }

    /// Takes exactly what a job asks for, from the top of its tree down. Its nodes go into `seats`.
    fn trim(
        &self,
        job: usize,
        available: &Available,
        value: &impl Fn(Var) -> u64,
        seats: &mut [Vec<(NodeId, u64)>],
    ) -> Placement {
        let (survey, demand, machine) = (self.survey, self.tasks[job].demand, &self.survey.cluster.machine);
        // Every exclusive group that the solution marks is avoided, which its rows have allowed for.
        let fences = |parent: Option<usize>| -> FxHashSet<GroupId> {
            let all =
                self.tasks.iter().zip(&available.groups).enumerate().flat_map(|(owner, (task, groups))| {
                    task.demand.groups.iter().zip(groups).enumerate().map(move |each| (owner, each))
                });
            let foreign = all.filter(|&(owner, (index, (need, _)))| {
                need.exclusive && (owner != job || demand.lineage(parent).all(|above| above != index))
            });
            foreign.flat_map(|(_, (_, (_, groups)))| groups.iter().map(|(group, _)| *group)).collect()
        };
        let mut groups: Vec<Vec<(GroupId, u64)>> = Vec::new();
        let pick_from = |groups: &[Vec<(GroupId, u64)>],
                         parent: Option<usize>,
                         count,
                         fences: FxHashSet<GroupId>,
                         candidates: &mut dyn Iterator<Item = (GroupId, u64)>| {
            let is_open =
                |group| fences.is_empty() || machine.lineage(group).all(|above| !fences.contains(&above));
            pick(
                machine,
                parent.map(|parent| &groups[parent][..]),
                count,
                survey.copies,
                candidates.map(|(group, amount)| (group, if is_open(group) { amount } else { 0 })),
            )
        };
        for (index, (need, candidates)) in demand.groups.iter().zip(&available.groups[job]).enumerate() {
            let mut above = candidates
                .iter()
                .map(|&(group, times)| (machine.groups[group].parent.unwrap_or(group), times));
            let in_patterns = self.supplies[job].groups[index].is_empty();
            let picks = pick_from(
                &groups,
                need.parent,
                need.count,
                if in_patterns { fences(Some(index)) } else { FxHashSet::default() },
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
                &mut candidates.iter().map(|&(node, instances)| (machine.nodes[node].group, instances)),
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
        let paying = paying.into_iter().sorted().dedup_by(|a, b| a.0 == b.0).map(|(node, paid)| {
            (machine.nodes[node].chassis, if machine.nodes[node].is_rabbit { 0 } else { paid })
        });
        for (chassis, paid) in
            paying.coalesce(|a, b| if a.0 == b.0 { Ok((a.0, a.1 + b.1)) } else { Err((a, b)) })
        {
            *hosts.entry(chassis).or_default() += paid;
        }
        let pools = demand.pools.iter().zip(&self.supplies[job].pools).map(|(need, columns)| {
            let foreign = fences(need.parent)
                .into_iter()
                .filter(|group| !available.groups[job].iter().flatten().any(|(own, _)| own == group))
                .collect();
            let picks = pick_from(
                &groups,
                need.parent,
                need.amount,
                foreign,
                &mut columns.iter().map(|&(group, _, column, unit)| (group, value(column) * unit)),
            );
            picks.into_iter().map(|(_, at, amount)| (columns[at].0, columns[at].1, amount)).collect()
        });
        Placement {
            pools: pools.collect(),
            sets: (0..demand.sets.len())
                .map(|set| self.lay_out(job, set, &hosts, &groups, &available.allocations[job][set]))
                .collect(),
            groups: groups.iter().map(|groups| groups.iter().map(|(group, _)| *group).collect()).collect(),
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
                let of_family =
                    task.demand.groups.iter().zip(groups).filter(|(need, _)| need.family == family);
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
            let (local, remote): (Vec<_>, Vec<_>) =
                offered.iter().sorted().partition(|(chassis, _)| hosts.contains_key(chassis));
            let firsts = local.iter().map(|&&(chassis, _)| (chassis, 1));
            let stacks = local.iter().map(|&&(chassis, count)| (chassis, count - 1));
            let mut left = task.allots[set].count;
            for (chassis, count) in firsts.chain(stacks).chain(
                remote.into_iter().copied().sorted_by_key(|&(chassis, _)| by_need(self.survey, job, chassis)),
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

    /// Gives every seat its cores, GPUs and pools.
    fn grant(&self, seats: Vec<Vec<(NodeId, u64)>>, placements: &mut [Option<Placement>]) {
        let (survey, cluster) = (self.survey, self.survey.cluster);
        let ungranted = Arc::new(Grant::default());
        // The lists after those of the leaves are each job's `per_node`.
        let mut lists: Vec<Vec<Seat>> = seats
            .iter()
            .map(|seats| {
                seats
                    .iter()
                    .map(|&(node, instances)| Seat { node, instances, grant: ungranted.clone() })
                    .collect()
            })
            .collect();
        lists.resize(survey.leaves.len() + self.tasks.len(), Vec::new());
        let by_node = seats
            .iter()
            .enumerate()
            .flat_map(|(leaf, seats)| seats.iter().enumerate().map(move |(at, &(node, _))| (node, leaf, at)))
            .sorted()
            .collect_vec();
        let (mut known, mut last, mut instances) = (FxHashMap::default(), None, vec![0; survey.leaves.len()]);
        for here in by_node.chunk_by(|a, b| a.0 == b.0) {
            let (id, node) = (here[0].0, &cluster.machine.nodes[here[0].0]);
            if let Some(chosen) = &self.tasks[0].demand.on {
                lists[here[0].1][here[0].2].grant =
                    Arc::new(Grant { share: (*chosen.shares[&id]).clone(), slots: Vec::new() });
                continue;
            }
            instances.fill(0);
            here.iter().for_each(|&(_, leaf, at)| instances[leaf] = seats[leaf][at].1);
            let (state, held) = (
                (node.hardware, node.is_rabbit, cluster.held_share(id)),
                cluster.held_share(id).map(|held| &**held),
            );
            last.take_if(|(before, same, _)| (&*before, &*same) != (&state, &instances));
            let (.., grants): &(_, _, Vec<Option<Arc<Grant>>>) = last.get_or_insert_with(|| {
                let grants = known.entry((state, instances.clone())).or_insert_with(|| {
                    let wants = wants(survey.demands, &survey.leaves, &instances, node.is_rabbit);
                    let grants =
                        survey.lens.grant(cluster.machine.hardware_of(id), held, &wants).unwrap_or_default();
                    grants
                        .into_iter()
                        .zip(wants)
                        .map(|(grant, want)| (want.times > 0).then(|| Arc::new(grant)))
                        .collect_vec()
                });
                (state, instances.clone(), grants.clone())
            });
            here.iter().for_each(|&(_, leaf, at)| {
                lists[leaf][at].grant = grants.get(leaf).cloned().flatten().unwrap_or_default()
            });
            for (list, grant) in lists.iter_mut().zip(grants).skip(survey.leaves.len()) {
                list.extend(grant.clone().map(|grant| Seat { node: id, instances: 1, grant }));
            }
        }
        for (job, list) in survey.leaves.iter().map(|leaf| leaf.job).chain(0..self.tasks.len()).zip(lists) {
            placements[job].iter_mut().zip([list]).for_each(|(placement, list)| placement.nodes.push(list));
        }
    }
}
