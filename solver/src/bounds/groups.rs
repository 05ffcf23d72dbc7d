//! Which racks or chassis could stand for a job's groups, and how many chassis that takes.

use super::nodes::{Amounts, fewest};
use super::{Infeasible, Outlook, require};
use crate::classes::Survey;
use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use warren_model::Cluster;
use warren_model::demand::{Demand, GroupNeed, NodeNeed};
use warren_model::machine::{ChassisId, GroupId, Machine};

/// A child of the request, and how much of it lies in which group.
struct Child<'a> {
    parent: Option<usize>,
    count: u64,
    need: Option<&'a NodeNeed>,
    amounts: Vec<(GroupId, u64)>,
}

impl Child<'_> {
    /// Keeps the groups that have enough of it for its parent, each with how often it has.
    fn narrow(&self, candidates: &mut Vec<(GroupId, u64)>, machine: &Machine) {
        let mut beneath: IndexVec<GroupId, u64> = index_vec![0; machine.groups.len()];
        for &(group, amount) in &self.amounts {
            for above in machine.lineage(group) {
                beneath[above] = beneath[above].saturating_add(amount);
            }
        }
        candidates.retain_mut(|(group, times)| {
            let count = self.need.map(|need| need.count_in(*group, machine));
            let held = beneath[*group].checked_div(count.unwrap_or(self.count));
            *times = held.map_or(*times, |held| held.min(*times));
            *times > 0
        });
    }
}

/// The groups of a need's type that no other job bars it from.
pub(super) fn open(cluster: &Cluster, need: &GroupNeed) -> Vec<GroupId> {
    let barred = cluster.barred_groups(need.exclusive);
    cluster
        .machine
        .groups
        .iter_enumerated()
        .filter(|(id, group)| group.kind == need.kind && !barred[*id])
        .map(|(id, _)| id)
        .collect()
}

/// Each chassis that has any of an amount.
fn each<'a>(amounts: &'a Amounts<'_>) -> impl Iterator<Item = (ChassisId, u64)> + 'a {
    let some = amounts.iter().filter(|(_, amount)| *amount > 0);
    some.flat_map(|&(hosts, amount)| hosts.iter().map(move |&chassis| (chassis, amount)))
}

/// The instances of a leaf that each group could hold directly, given what each chassis could.
fn by_group(survey: &Survey<'_>, leaf: usize, held: &Amounts<'_>) -> Vec<(GroupId, u64)> {
    let mut amounts = Vec::new();
    for (chassis, held) in each(held) {
        let entries = survey.entries(chassis).iter();
        match entries.clone().map(|entry| entry.group).all_equal_value() {
            Ok(group) => amounts.push((group, held)),
            Err(_) => amounts.extend(entries.map(|entry| {
                (
                    entry.group,
                    survey.classes[entry.class].most[leaf].saturating_mul(entry.count),
                )
            })),
        }
    }
    amounts
}

/// Works up the request's tree, keeping for each need the groups that have enough of each child by itself.
pub(super) fn candidates(
    survey: &Survey<'_>,
    demand: &Demand,
    first_leaf: usize,
    holdings: &[Amounts<'_>],
) -> Result<Vec<Vec<GroupId>>, Infeasible> {
    let machine = &survey.cluster.machine;
    let mut children = Vec::new();
    for ((leaf, need), held) in (first_leaf..).zip(&demand.nodes).zip(holdings) {
        children.push(Child {
            parent: need.parent,
            count: need.count,
            need: Some(need),
            amounts: by_group(survey, leaf, held),
        });
    }
    for need in &demand.pools {
        let amounts = survey
            .pools(&need.kind)
            .map(|(group, _, free)| (group, free))
            .collect();
        children.push(Child {
            parent: need.parent,
            count: need.amount,
            need: None,
            amounts,
        });
    }
    let mut all = vec![Vec::new(); demand.groups.len()];
    for (index, need) in demand.groups.iter().enumerate().rev() {
        let each = if need.exclusive { 1 } else { survey.copies };
        let open = open(survey.cluster, need).into_iter();
        let mut groups = open.map(|group| (group, each)).collect_vec();
        for child in children.iter().filter(|child| child.parent == Some(index)) {
            child.narrow(&mut groups, machine);
        }
        all[index] = groups.iter().map(|(group, _)| *group).collect();
        let amounts = groups
            .iter()
            .map(|&(group, times)| (machine.groups[group].parent.unwrap_or(group), times))
            .collect();
        children.push(Child {
            parent: need.parent,
            count: need.count,
            need: None,
            amounts,
        });
    }
    for child in children {
        let there: u128 = child
            .amounts
            .iter()
            .map(|&(_, amount)| u128::from(amount))
            .sum();
        let needed = child.count.saturating_mul(demand.instances(child.parent));
        require(there >= u128::from(needed) * u128::from(survey.copies))?;
    }
    Ok(all)
}

impl Outlook {
    /// The needs of one family take distinct groups, and each chassis with nodes among them is a host.
    pub(super) fn count_named_chassis(
        &mut self,
        machine: &Machine,
        demand: &Demand,
    ) -> Result<(), Infeasible> {
        for (family, needs) in
            (0..demand.groups.len()).into_group_map_by(|&need| demand.groups[need].family)
        {
            let candidates = needs.iter().flat_map(|&need| &self.candidates[need]);
            require(
                needs.len() == 1
                    || candidates.unique().count() as u64 >= demand.family_size(family),
            )?;
            require(
                needs.iter().all(|&need| {
                    self.candidates[need].len() as u64 >= demand.instances(Some(need))
                }),
            )?;
            if machine.kind(&demand.groups[needs[0]].kind).is_chassis {
                let hosts = needs.iter().filter(|&&need| demand.has_nodes(need));
                let hosts = hosts.map(|&need| demand.instances(Some(need))).sum();
                self.least_chassis = self.least_chassis.max(hosts);
            }
        }
        Ok(())
    }

    /// For one leaf under racks or the like, unless some chassis lies in two of them.
    pub(super) fn count_chassis_in_groups(
        &mut self,
        survey: &Survey<'_>,
        demand: &Demand,
        holdings: &[Amounts<'_>],
    ) -> Option<()> {
        let machine = &survey.cluster.machine;
        // Copies in one group may share its chassis.
        let ([need], [held], 1) = (&demand.nodes[..], holdings, survey.copies) else {
            return None;
        };
        let parent = need
            .parent
            .filter(|&parent| !machine.kind(&demand.groups[parent].kind).is_chassis)?;
        let mut beneath: FxHashMap<GroupId, Vec<(u64, u64)>> = self.candidates[parent]
            .iter()
            .map(|&group| (group, Vec::new()))
            .collect();
        for (chassis, held) in each(held) {
            let around = survey
                .entries(chassis)
                .iter()
                .flat_map(|entry| machine.lineage(entry.group));
            if let Some(group) = around
                .filter(|group| beneath.contains_key(group))
                .dedup()
                .at_most_one()
                .ok()?
            {
                beneath.entry(group).or_default().push((held, 1));
            }
        }
        self.chassis_in = beneath
            .into_iter()
            .map(|(group, held)| (group, fewest(held, need.count_in(group, machine))))
            .collect();
        let cheapest = self
            .chassis_in
            .values()
            .sorted()
            .take(demand.instances(need.parent) as usize);
        self.least_chassis = self.least_chassis.max(cheapest.sum());
        Some(())
    }
}
