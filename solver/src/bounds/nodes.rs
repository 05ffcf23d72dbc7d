//! What arithmetic alone says about a job's compute side: whether it can fit, and bounds if it can.

use crate::classes::Survey;
use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use warren_model::Cluster;
use warren_model::demand::{Demand, GroupNeed, Strategy};
use warren_model::machine::{ChassisId, GroupId};

#[derive(Default)]
pub struct Outlook {
    /// For each group need, the groups that could be an instance of it.
    pub candidates: Vec<Vec<GroupId>>,
    /// The fewest chassis that a candidate needs for the job's only leaf.
    pub chassis_in: FxHashMap<GroupId, u64>,
    pub least_chassis: u64,
    /// Whether the job's nodes, with their per-compute storage, do fit in `least_chassis`.
    pub least_is_span: bool,
    pub least_nodes: u64,
    pub threshold: Option<Threshold>,
}

/// The roomiest nodes that hold a floating need: the least that one holds, and their spare instances.
#[derive(Debug, Clone, Copy)]
pub struct Threshold {
    pub capacity: u64,
    pub spare: u64,
}

/// How many of these amounts, the largest first, reach `total`.
fn fewest(mut amounts: Vec<u64>, total: u64) -> u64 {
    if amounts.iter().any(|&amount| amount >= total) {
        return 1;
    }
    amounts.sort_unstable_by(|a, b| b.cmp(a));
    let mut reached = 0u64;
    let mut count = 0;
    while reached < total && count < amounts.len() {
        (reached, count) = (reached.saturating_add(amounts[count]), count + 1);
    }
    count as u64
}

/// The groups of a need's type that no other job bars it from.
fn open_groups(cluster: &Cluster, need: &GroupNeed) -> Vec<GroupId> {
    let barred = cluster.barred_groups(need.exclusive);
    cluster
        .machine
        .groups
        .iter_enumerated()
        .filter(|(id, group)| group.kind == need.kind && !barred[*id])
        .map(|(id, _)| id)
        .collect()
}

impl Outlook {
    /// `None` if the job's nodes, groups or pools cannot fit.
    pub fn new(survey: &Survey<'_>, job: usize) -> Option<Self> {
        let (demand, copies) = (survey.demands[job], survey.copies);
        let rooms: IndexVec<ChassisId, Option<u64>> = survey.rooms(job).collect();
        let leaves: Vec<usize> = (0..survey.leaves.len())
            .filter(|&leaf| survey.leaves[leaf].job == job)
            .collect();
        let mut outlook = Self::default();
        let mut holdings = Vec::new();
        for (&leaf, need) in leaves.iter().zip(&demand.nodes) {
            let held: Vec<u64> = rooms
                .iter_enumerated()
                .map(|(chassis, room)| room.map_or(0, |room| survey.holds(leaf, chassis, room)))
                .collect();
            let total = demand.total(need).saturating_mul(copies);
            if held.iter().copied().fold(0, u64::saturating_add) < total {
                return None;
            }
            outlook.least_chassis = outlook.least_chassis.max(fewest(held.clone(), total));
            holdings.push(held);
        }
        outlook.least_nodes = demand.least_nodes();
        if leaves.len() > 1 && copies == 1 {
            let computes = |chassis| {
                survey
                    .entries(chassis)
                    .iter()
                    .filter(|entry| !survey.classes[entry.class].is_rabbit)
                    .map(|entry| entry.count)
                    .sum::<u64>()
            };
            let nodes: Vec<u64> = rooms
                .iter_enumerated()
                .map(|(chassis, room)| room.map_or(0, |room| room.min(computes(chassis))))
                .collect();
            if nodes.iter().sum::<u64>() < outlook.least_nodes {
                return None;
            }
            outlook.least_chassis = outlook
                .least_chassis
                .max(fewest(nodes, outlook.least_nodes));
        }
        if !demand.groups.is_empty() || !demand.pools.is_empty() {
            outlook.find_candidates(survey, demand, &leaves, &holdings)?;
        }
        let is_plain = demand
            .sets
            .iter()
            .all(|set| !set.is_local() || set.strategy == Strategy::PerCompute);
        outlook.least_is_span = is_plain
            && demand.nodes.len() <= 1
            && match &demand.groups[..] {
                [] => true,
                [only] => {
                    survey.cluster.machine.kind(&only.kind).is_chassis
                        && demand.nodes.iter().all(|need| need.parent.is_some())
                }
                _ => false,
            };
        if let ([need], []) = (&demand.nodes[..], &demand.groups[..])
            && need.floating
        {
            outlook.find_threshold(survey, leaves[0], &rooms, need.count.saturating_mul(copies));
        }
        Some(outlook)
    }

    /// An outlook that rules nothing out, so that even a hopeless job has a program to export.
    pub fn without_bounds(survey: &Survey<'_>, job: usize) -> Self {
        Self {
            candidates: survey.demands[job]
                .groups
                .iter()
                .map(|need| open_groups(survey.cluster, need))
                .collect(),
            ..Self::default()
        }
    }

    fn find_threshold(
        &mut self,
        survey: &Survey<'_>,
        leaf: usize,
        rooms: &IndexVec<ChassisId, Option<u64>>,
        total: u64,
    ) {
        let mut nodes: BTreeMap<u64, u64> = BTreeMap::new();
        for (chassis, room) in rooms.iter_enumerated() {
            let mut room = room.unwrap_or(0);
            for (capacity, count) in survey.capacities(leaf, chassis) {
                *nodes.entry(capacity).or_default() += count.min(room);
                room -= count.min(room);
            }
        }
        let (mut left, mut used) = (total, 0);
        for (capacity, count) in nodes.into_iter().rev() {
            let taken = left.div_ceil(capacity).min(count);
            used += taken;
            if taken * capacity >= left {
                (self.least_nodes, self.threshold) = (
                    used,
                    Some(Threshold {
                        capacity,
                        spare: taken * capacity - left,
                    }),
                );
                return;
            }
            left -= taken * capacity;
        }
    }

    /// Works up the request's tree, keeping the groups that have enough of each child by itself.
    fn find_candidates(
        &mut self,
        survey: &Survey<'_>,
        demand: &Demand,
        leaves: &[usize],
        holdings: &[Vec<u64>],
    ) -> Option<()> {
        let (cluster, machine) = (survey.cluster, &survey.cluster.machine);
        // Each child of the request: its parent, its count, and how much of it lies in which group.
        type Spread = Vec<(GroupId, u64)>;
        let mut children: Vec<(Option<usize>, u64, Spread)> = Vec::new();
        for ((&leaf, need), held) in leaves.iter().zip(&demand.nodes).zip(holdings) {
            let spread = machine
                .chassis
                .indices()
                .filter(|chassis| held[chassis.index()] > 0)
                .flat_map(|chassis| {
                    let entries = survey.entries(chassis);
                    let together = entries.iter().map(|entry| entry.group).all_equal();
                    let amount = move |entry: &crate::classes::Entry| {
                        if together {
                            held[chassis.index()]
                        } else {
                            survey.classes[entry.class].most[leaf].saturating_mul(entry.count)
                        }
                    };
                    entries
                        .iter()
                        .take(if together { 1 } else { entries.len() })
                        .map(move |entry| (entry.group, amount(entry)))
                });
            children.push((need.parent, need.count, spread.collect()));
        }
        for need in &demand.pools {
            children.push((
                need.parent,
                need.amount,
                survey
                    .pools(&need.kind)
                    .map(|(group, _, free)| (group, free))
                    .collect(),
            ));
        }
        self.candidates = vec![Vec::new(); demand.groups.len()];
        for (index, need) in demand.groups.iter().enumerate().rev() {
            let mut candidates = open_groups(cluster, need);
            for (_, count, spread) in children
                .iter()
                .filter(|(parent, ..)| *parent == Some(index))
            {
                let mut beneath: IndexVec<GroupId, u64> = index_vec![0; machine.groups.len()];
                spread.iter().for_each(|&(group, amount)| {
                    machine
                        .lineage(group)
                        .for_each(|above| beneath[above] = beneath[above].saturating_add(amount))
                });
                candidates.retain(|&group| beneath[group] >= *count);
            }
            let each = if need.exclusive { 1 } else { survey.copies };
            children.push((
                need.parent,
                need.count,
                candidates
                    .iter()
                    .map(|&group| (machine.groups[group].parent.unwrap_or(group), each))
                    .collect(),
            ));
            self.candidates[index] = candidates;
        }
        let enough = |(parent, count, spread): &(Option<usize>, u64, Vec<(GroupId, u64)>)| {
            spread
                .iter()
                .map(|(_, amount)| *amount)
                .fold(0, u64::saturating_add)
                >= count
                    .saturating_mul(demand.instances(*parent))
                    .saturating_mul(survey.copies)
        };
        children.iter().all(enough).then_some(())?;
        self.bound_chassis(survey, demand, holdings)
    }

    fn bound_chassis(
        &mut self,
        survey: &Survey<'_>,
        demand: &Demand,
        holdings: &[Vec<u64>],
    ) -> Option<()> {
        let machine = &survey.cluster.machine;
        for (_, needs) in
            (0..demand.groups.len()).into_group_map_by(|&need| demand.groups[need].family)
        {
            let instances = |needs: &mut dyn Iterator<Item = &usize>| {
                needs
                    .map(|&need| demand.instances(Some(need)))
                    .fold(0, u64::saturating_add)
            };
            if (needs
                .iter()
                .flat_map(|&need| &self.candidates[need])
                .unique()
                .count() as u64)
                < instances(&mut needs.iter())
            {
                return None;
            }
            let has_nodes = |need: &&usize| {
                demand
                    .nodes
                    .iter()
                    .any(|leaf| demand.lineage(leaf.parent).any(|above| above == **need))
            };
            if machine.kind(&demand.groups[needs[0]].kind).is_chassis {
                self.least_chassis = self
                    .least_chassis
                    .max(instances(&mut needs.iter().filter(has_nodes)));
            }
        }
        let ([need], [held]) = (&demand.nodes[..], holdings) else {
            return Some(());
        };
        let Some(parent) = need
            .parent
            .filter(|&parent| !machine.kind(&demand.groups[parent].kind).is_chassis)
        else {
            return Some(());
        };
        let mut beneath: FxHashMap<GroupId, Vec<u64>> = self.candidates[parent]
            .iter()
            .map(|&group| (group, Vec::new()))
            .collect();
        let mut apart = true;
        for chassis in machine
            .chassis
            .indices()
            .filter(|chassis| held[chassis.index()] > 0)
        {
            let around: Vec<_> = survey
                .entries(chassis)
                .iter()
                .flat_map(|entry| machine.lineage(entry.group))
                .filter(|group| beneath.contains_key(group))
                .unique()
                .collect();
            apart &= around.len() <= 1;
            around.into_iter().for_each(|group| {
                beneath
                    .entry(group)
                    .or_default()
                    .push(held[chassis.index()])
            });
        }
        if apart {
            self.chassis_in = beneath
                .into_iter()
                .map(|(group, held)| (group, fewest(held, need.count)))
                .collect();
            let cheapest = self
                .chassis_in
                .values()
                .sorted()
                .take(demand.instances(Some(parent)) as usize)
                .sum();
            self.least_chassis = self.least_chassis.max(cheapest);
        }
        Some(())
    }
}

impl Survey<'_> {
    /// The groups' pools of one type that are not fenced off: the group, the pool's index, and what is free.
    pub fn pools<'b>(&'b self, kind: &'b str) -> impl Iterator<Item = (GroupId, usize, u64)> + 'b {
        let barred = self.cluster.barred_groups(false);
        let open = self
            .cluster
            .machine
            .groups
            .iter_enumerated()
            .filter(move |(id, _)| !barred[*id]);
        open.filter_map(move |(id, group)| {
            group
                .pools
                .iter()
                .position(|pool| *pool.kind == *kind)
                .map(|pool| (id, pool, self.cluster.free_pool(id, pool)))
        })
    }
}
