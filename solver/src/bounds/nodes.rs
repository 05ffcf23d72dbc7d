//! What arithmetic alone says about a job's compute side: whether it can fit, and bounds if it can.

use super::{Infeasible, groups, require};
use crate::classes::Survey;
use crate::rabbit::room_for;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use warren_model::demand::{Demand, Strategy};
use warren_model::machine::{ChassisId, GroupId, Machine};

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

/// How many chassis, the largest first, reach `total`. Each amount comes with how many chassis have it.
pub(super) fn fewest(mut amounts: Vec<(u64, u64)>, total: u64) -> u64 {
    if amounts.iter().any(|&(amount, _)| amount >= total) {
        return 1;
    }
    amounts.sort_unstable_by_key(|&(amount, _)| Reverse(amount));
    let (mut left, mut count) = (total, 0);
    for (amount, times) in amounts.into_iter().filter(|(amount, _)| *amount > 0) {
        let taken = left.div_ceil(amount).min(times);
        (left, count) = (
            left.saturating_sub(taken.saturating_mul(amount)),
            count + taken,
        );
        if left == 0 {
            break;
        }
    }
    count
}

/// Runs of chassis that are alike, with an amount for each chassis.
pub(super) type Amounts<'a> = Vec<(&'a [ChassisId], u64)>;

/// Whether nothing but room for its one need decides how few chassis a job takes.
fn is_plain(demand: &Demand, machine: &Machine) -> bool {
    let sets = demand
        .sets
        .iter()
        .all(|set| !set.is_local() || set.strategy == Strategy::PerCompute);
    let groups = match &demand.groups[..] {
        [] => true,
        [only] => {
            machine.kind(&only.kind).is_chassis
                && demand.nodes.iter().all(|need| need.parent.is_some())
        }
        _ => false,
    };
    sets && groups && demand.nodes.len() <= 1
}

impl Outlook {
    pub fn new(survey: &Survey<'_>, job: usize) -> Result<Self, Infeasible> {
        let (demand, copies) = (survey.demands[job], survey.copies);
        let room = room_for(demand);
        let rooms: Amounts<'_> = survey
            .hosts(job)
            .filter_map(|(hosts, stock)| Some((hosts, room(&stock)?)))
            .collect();
        let by_chassis = |amount: &dyn Fn(ChassisId, u64) -> u64| -> Amounts<'_> {
            rooms
                .iter()
                .map(|&(hosts, room)| (hosts, amount(hosts[0], room)))
                .collect()
        };
        let first = survey.leaves.partition_point(|leaf| leaf.job < job);
        let mut outlook = Self {
            least_nodes: demand.least_nodes(),
            least_is_span: is_plain(demand, &survey.cluster.machine),
            ..Self::default()
        };
        let mut holdings = Vec::new();
        for (leaf, need) in (first..).zip(&demand.nodes) {
            let held = by_chassis(&|chassis, room| survey.holds(leaf, chassis, room));
            outlook.cover(&held, demand.total(need).saturating_mul(copies))?;
            holdings.push(held);
        }
        if demand.nodes.len() > 1 && copies == 1 {
            let nodes = by_chassis(&|chassis, room| room.min(survey.usable(chassis, false)));
            outlook.cover(&nodes, outlook.least_nodes)?;
        }
        if !demand.groups.is_empty() || !demand.pools.is_empty() {
            outlook.candidates = groups::candidates(survey, demand, first, &holdings)?;
            outlook.count_named_chassis(&survey.cluster.machine, demand)?;
            outlook.count_chassis_in_groups(survey, demand, &holdings);
        }
        if let ([need], []) = (&demand.nodes[..], &demand.groups[..])
            && need.floating
        {
            outlook.find_threshold(survey, first, &rooms, need.count.saturating_mul(copies));
        }
        Ok(outlook)
    }

    /// The chassis must together have `total` of something.
    fn cover(&mut self, amounts: &Amounts<'_>, total: u64) -> Result<(), Infeasible> {
        let amounts = amounts
            .iter()
            .map(|(hosts, amount)| (*amount, hosts.len() as u64));
        let all = amounts
            .clone()
            .map(|(amount, times)| amount.saturating_mul(times));
        require(all.fold(0, u64::saturating_add) >= total)?;
        self.least_chassis = self.least_chassis.max(fewest(amounts.collect(), total));
        Ok(())
    }

    /// An outlook that rules nothing out, so that even a hopeless job has a program to export.
    pub fn without_bounds(survey: &Survey<'_>, job: usize) -> Self {
        Self {
            candidates: survey.demands[job]
                .groups
                .iter()
                .map(|need| groups::open(survey.cluster, need))
                .collect(),
            ..Self::default()
        }
    }

    fn find_threshold(
        &mut self,
        survey: &Survey<'_>,
        leaf: usize,
        rooms: &Amounts<'_>,
        total: u64,
    ) {
        let mut nodes: BTreeMap<u64, u64> = BTreeMap::new();
        for &(hosts, mut room) in rooms {
            for (capacity, count) in survey.capacities(leaf, hosts[0]) {
                *nodes.entry(capacity).or_default() += count.min(room) * hosts.len() as u64;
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
}
