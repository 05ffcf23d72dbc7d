//! Whether the plan's `placement` gives each vertex its instances, each beneath its parent.

use super::written::Written;
use super::{Case, Rule, Verdict, node_count};
use crate::demand::Demand;
use crate::machine::GroupId;
use crate::plan::Seats;
use crate::syntax::grouped;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};

/// The plan's `placement`, resolved against the machine.
pub(super) struct Tree<'a> {
    pub case: &'a Case<'a>,
    pub demand: &'a Demand,
    groups: Vec<Vec<GroupId>>,
    /// A member of R and an entry of the placement, by member.
    pub seats: Vec<(usize, usize)>,
}

/// What a parent must have beneath it.
#[derive(Clone, Copy)]
enum Quota {
    Each(u64),
    AllNodes,
}

impl<'a> Tree<'a> {
    pub fn read(case: &'a Case<'a>, demand: &'a Demand, verdict: &mut Verdict) -> Option<Self> {
        let (machine, witness) = (&case.cluster.machine, &case.plan.placement);
        let groups: Option<Vec<Vec<_>>> = witness
            .groups
            .iter()
            .map(|names| names.iter().map(|name| machine.group_named(name)).collect())
            .collect();
        let mut seats = Vec::with_capacity(case.members.len());
        let mut in_r = true;
        for (entry, Seats { ranks, .. }) in witness.nodes.iter().enumerate() {
            let mut found = 0;
            for range in ranks.ranges() {
                let first = case
                    .members
                    .partition_point(|member| member.rank < *range.start());
                let count =
                    case.members[first..].partition_point(|member| member.rank <= *range.end());
                seats.extend((first..first + count).map(|member| (member, entry)));
                found += node_count(&case.members[first..first + count]);
            }
            in_r &= found == ranks.len();
        }
        seats.sort_unstable();
        if !in_r || seats.iter().map(|(member, _)| member).dedup().count() != case.members.len() {
            verdict.violate(
                Rule::Nodes,
                "R does not have the ranks that the plan's `placement` uses".into(),
            );
            return None;
        }
        let known_needs = witness
            .nodes
            .iter()
            .all(|seats| seats.need <= demand.nodes.len());
        let Some(groups) =
            groups.filter(|groups| groups.len() == demand.groups.len() && known_needs)
        else {
            verdict.violate(
                Rule::Request,
                "the plan's `placement` is not of this request's resources".into(),
            );
            return None;
        };
        Some(Self {
            case,
            demand,
            groups,
            seats,
        })
    }

    pub fn entry(&self, entry: usize) -> &'a Seats {
        &self.case.plan.placement.nodes[entry]
    }

    /// The group around each instance of a node need, with the number of instances there.
    fn instances(&self, need: usize) -> impl Iterator<Item = (GroupId, u64)> + '_ {
        let of_need = self
            .seats
            .iter()
            .filter(move |(_, entry)| self.entry(*entry).need == need);
        of_need.map(|&(member, entry)| {
            let (member, each) = (&self.case.members[member], self.entry(entry).instances);
            (
                self.case.like(member).group,
                each.saturating_mul(member.nodes.count()),
            )
        })
    }

    /// Every instance of a parent must have its share of these beneath it, and there must be no others.
    fn check_uniform(
        &self,
        what: &str,
        parent: Option<usize>,
        quota: Quota,
        found: impl Iterator<Item = (GroupId, u64)>,
        verdict: &mut Verdict,
    ) {
        let machine = &self.case.cluster.machine;
        let parents = parent.map_or(&[][..], |need| &self.groups[need]);
        let due = |group: &GroupId| match quota {
            Quota::Each(count) => count,
            Quota::AllNodes => machine.computes_in(*group),
        };
        // Where parents nest, the outer one needs its own share beside those of the inner ones.
        let owed = self.beneath(parents, parents.iter().map(|group| (*group, due(group))));
        let mut total = 0u64;
        let given = self.beneath(
            parents,
            found.inspect(|(_, more)| total = total.saturating_add(*more)),
        );
        let asked = match quota {
            Quota::Each(count) => count.saturating_mul(self.demand.instances(parent)),
            Quota::AllNodes => parents.iter().map(due).sum(),
        };
        if total != asked && !verdict.breaks(Rule::Nodes) {
            let (asked, total) = (grouped(asked), grouped(total));
            verdict.violate(
                Rule::Nodes,
                format!("the job asks for {asked} of {what}, but the plan has {total}"),
            );
        }
        let short = parents.iter().filter(|group| given[group] < owed[group]);
        for (count, groups) in short
            .into_group_map_by(|group| due(group))
            .into_iter()
            .sorted()
        {
            let names = groups
                .into_iter()
                .map(|&group| &*machine.groups[group].name);
            verdict.violate_on(
                Rule::Uniformity,
                names,
                &format!("it has fewer than its {count} of {what}"),
            );
        }
    }

    /// The sum of the amounts that lie in each of `parents`, at any depth.
    fn beneath(
        &self,
        parents: &[GroupId],
        amounts: impl Iterator<Item = (GroupId, u64)>,
    ) -> FxHashMap<GroupId, u64> {
        let mut sums: FxHashMap<_, _> = parents.iter().map(|&group| (group, 0u64)).collect();
        let runs = amounts.coalesce(|a, b| {
            if a.0 == b.0 {
                Ok((a.0, a.1.saturating_add(b.1)))
            } else {
                Err((a, b))
            }
        });
        for (group, amount) in runs {
            if !parents.is_empty() {
                for above in self.case.cluster.machine.lineage(group) {
                    sums.entry(above)
                        .and_modify(|sum| *sum = sum.saturating_add(amount));
                }
            }
        }
        sums
    }

    pub fn check_counts(&self, written: &Written<'_>, verdict: &mut Verdict) {
        let machine = &self.case.cluster.machine;
        for (need, groups) in self.demand.groups.iter().zip(&self.groups) {
            let above = groups
                .iter()
                .map(|&group| (machine.groups[group].parent.unwrap_or(group), 1));
            self.check_uniform(
                &need.kind,
                need.parent,
                Quota::Each(need.count),
                above,
                verdict,
            );
        }
        for (index, need) in self.demand.nodes.iter().enumerate() {
            let what = if need.floating { "slots" } else { "nodes" };
            let quota = if written.is_whole_group(need.family) {
                Quota::AllNodes
            } else {
                Quota::Each(need.count)
            };
            self.check_uniform(what, need.parent, quota, self.instances(index), verdict);
        }
    }

    pub fn check_groups(&self, verdict: &mut Verdict) {
        let (machine, demand) = (&self.case.cluster.machine, self.demand);
        let name = |group: &GroupId| &*machine.groups[*group].name;
        let all = || {
            demand
                .groups
                .iter()
                .zip(&self.groups)
                .flat_map(|(need, groups)| groups.iter().map(move |group| (need, group)))
        };
        verdict.violate_on(
            Rule::Uniformity,
            all()
                .filter(|(need, group)| machine.groups[**group].kind != need.kind)
                .map(|(_, group)| name(group)),
            "it is not of the type asked for",
        );
        verdict.violate_on(
            Rule::Uniformity,
            all()
                .map(|(need, group)| (need.family, group))
                .duplicates()
                .map(|(_, group)| name(group)),
            "it stands for two instances of one vertex",
        );
        for index in demand.groups.iter().positions(|need| need.exclusive) {
            self.check_exclusive(index, verdict);
        }
    }

    fn check_exclusive(&self, index: usize, verdict: &mut Verdict) {
        let (machine, demand) = (&self.case.cluster.machine, self.demand);
        let name = |group: &GroupId| &*machine.groups[*group].name;
        let groups = &self.groups[index];
        let held: FxHashSet<_> = self.case.holding.groups.iter().collect();
        verdict.violate_on(
            Rule::Holds,
            groups
                .iter()
                .filter(|group| !held.contains(group))
                .map(name),
            "the exclusive group is not in `holds`",
        );
        let is_outsider = |parent| demand.lineage(parent).all(|need| need != index);
        let nodes = (0..demand.nodes.len())
            .filter(|&need| is_outsider(demand.nodes[need].parent))
            .flat_map(|need| self.instances(need))
            .map(|(group, _)| group);
        let others = (0..demand.groups.len())
            .filter(|&need| is_outsider(Some(need)))
            .flat_map(|need| self.groups[need].iter().copied());
        let entered: FxHashSet<_> = nodes
            .chain(others)
            .flat_map(|group| machine.lineage(group))
            .collect();
        verdict.violate_on(
            Rule::Exclusive,
            groups
                .iter()
                .filter(|group| entered.contains(group))
                .map(name),
            "another vertex of the job lies in this exclusive group",
        );
    }

    pub fn check_pools(&self, verdict: &mut Verdict) {
        let machine = &self.case.cluster.machine;
        let held_in = |kind: &str, within: Option<GroupId>| {
            let held = self.case.holding.pools.iter().filter(|&&(group, pool, _)| {
                *machine.groups[group].pools[pool].kind == *kind
                    && within.is_none_or(|outer| machine.contains(outer, group))
            });
            held.map(|&(.., amount)| amount)
                .fold(0, u64::saturating_add)
        };
        for need in &self.demand.pools {
            let of_kind = self
                .demand
                .pools
                .iter()
                .filter(|other| other.kind == need.kind);
            let total = of_kind
                .map(|other| {
                    other
                        .amount
                        .saturating_mul(self.demand.instances(other.parent))
                })
                .fold(0, u64::saturating_add);
            let mut parents = need.parent.iter().flat_map(|&parent| &self.groups[parent]);
            if held_in(&need.kind, None) < total
                || parents.any(|&group| held_in(&need.kind, Some(group)) < need.amount)
            {
                verdict.violate(
                    Rule::Holds,
                    format!("`holds` has less {} than the job asks for", need.kind),
                );
            }
        }
    }
}
