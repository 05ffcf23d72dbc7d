//! Whether R, with the plan's account of it, is the resource tree that was asked for.

use super::{Case, Rule, Verdict, totals};
use crate::demand::{Demand, Inside};
use crate::formats::resource_set::Member;
use crate::machine::{GroupId, Hardware, Share};
use crate::plan::Seats;
use crate::syntax::{counted, grouped};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeMap;

pub(super) fn check(case: &Case<'_>, demand: &Demand, verdict: &mut Verdict) {
    let machine = &case.cluster.machine;
    for filter in &demand.filters {
        let failing = case
            .members
            .iter()
            .map(|member| &machine.nodes[member.node])
            .filter(|node| {
                !filter
                    .constraint
                    .matches(&node.name, node.rank, &node.properties)
            });
        verdict.violate_on(
            Rule::Constraints,
            failing.map(|node| &*node.name),
            &format!("it does not meet {}", filter.title),
        );
    }
    check_computes(case, verdict);
    check_nslots(case, demand, verdict);
    if let Some(chosen) = &demand.on {
        let entries = case
            .plan
            .r
            .as_ref()
            .map_or(&[][..], |r| &r.execution.entries);
        let is_given = |member: &Member| {
            chosen
                .shares
                .get(&member.node)
                .is_some_and(|share| **share == Share::from(&entries[member.entry].children))
        };
        if case.members.len() != chosen.shares.len() || !case.members.iter().all(is_given) {
            verdict.violate(Rule::Nodes, "R is not the one that --on gives".into());
        }
    } else if case.plan.is_bare() {
        totals::check(case, demand, verdict);
    } else if let Some(tree) = Tree::read(case, demand, verdict) {
        tree.check_counts(verdict);
        tree.check_groups(verdict);
        tree.check_nodes(verdict);
        tree.check_pools(verdict);
    }
}

fn check_computes(case: &Case<'_>, verdict: &mut Verdict) {
    let Some(computes) = &case.plan.computes else {
        return;
    };
    let nodes = case
        .members
        .iter()
        .map(|member| &case.cluster.machine.nodes[member.node])
        .filter(|node| !node.is_rabbit);
    let (planned, listed) = (
        nodes.map(|node| &node.name),
        computes.data.iter().map(|compute| &compute.name),
    );
    if !planned.clone().eq(listed.clone()) && !planned.sorted().eq(listed.sorted()) {
        verdict.violate(
            Rule::Computes,
            "Computes does not list exactly the compute nodes of R".into(),
        );
    }
}

fn check_nslots(case: &Case<'_>, demand: &Demand, verdict: &mut Verdict) {
    let Some(r) = &case.plan.r else { return };
    let nslots = demand.nslots(case.members.len() as u64);
    match r.execution.nslots {
        Some(stated) if stated != nslots => verdict.violate(
            Rule::Nslots,
            format!(
                "R has nslots {stated}, but the job has {}",
                counted(nslots, "task slot")
            ),
        ),
        None if !case.plan.is_bare() => verdict.violate(Rule::Nslots, "R has no nslots".into()),
        _ => {}
    }
    if case.plan.is_bare() || demand.on.is_some() {
        return;
    }
    let holds_nodes = |&(index, slot): &(usize, &crate::demand::Slot)| {
        !slot.spans.is_empty()
            || demand
                .nodes
                .iter()
                .any(|need| need.slots.iter().any(|(at, _)| *at == index))
    };
    for (label, totals) in demand
        .slots
        .iter()
        .enumerate()
        .filter(holds_nodes)
        .map(|(_, slot)| (&slot.label, slot.total))
        .into_group_map()
        .into_iter()
        .sorted()
    {
        let entries = case.plan.slots.get(label).map_or(&[][..], Vec::as_slice);
        let within = entries
            .iter()
            .filter(|entry| entry.spanning.is_none())
            .map(|entry| entry.count.saturating_mul(entry.ranks.len()))
            .fold(0, u64::saturating_add);
        let (listed, total) = (
            within.saturating_add(
                entries
                    .iter()
                    .filter_map(|entry| entry.spanning)
                    .unique()
                    .count() as u64,
            ),
            totals.into_iter().fold(0, u64::saturating_add),
        );
        if listed != total {
            verdict.violate(
                Rule::Nslots,
                format!("`slots` has {listed} of {label}, but the job has {total}"),
            );
        }
    }
}

/// The plan's `placement`, resolved against the machine.
struct Tree<'a> {
    case: &'a Case<'a>,
    demand: &'a Demand,
    groups: Vec<Vec<GroupId>>,
    /// A member of R and an entry of the placement, by member.
    seats: Vec<(usize, usize)>,
}

impl<'a> Tree<'a> {
    fn read(case: &'a Case<'a>, demand: &'a Demand, verdict: &mut Verdict) -> Option<Self> {
        let (machine, witness) = (&case.cluster.machine, &case.plan.placement);
        let groups: Option<Vec<Vec<_>>> = witness
            .groups
            .iter()
            .map(|names| names.iter().map(|name| machine.group_named(name)).collect())
            .collect();
        let mut seats = Vec::with_capacity(case.members.len());
        let mut in_r = true;
        for (entry, Seats { ranks, .. }) in witness.nodes.iter().enumerate() {
            let before = seats.len();
            for range in ranks.ranges() {
                let first = case
                    .members
                    .partition_point(|member| member.rank < *range.start());
                let count =
                    case.members[first..].partition_point(|member| member.rank <= *range.end());
                seats.extend((first..first + count).map(|member| (member, entry)));
            }
            in_r &= (seats.len() - before) as u64 == ranks.len();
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

    fn entry(&self, entry: usize) -> &'a Seats {
        &self.case.plan.placement.nodes[entry]
    }

    /// The group around each instance of a node need, with the number of instances there.
    fn instances(&self, need: usize) -> impl Iterator<Item = (GroupId, u64)> + '_ {
        let of_need = self
            .seats
            .iter()
            .filter(move |(_, entry)| self.entry(*entry).need == need);
        of_need.map(|&(member, entry)| {
            (
                self.case.cluster.machine.nodes[self.case.members[member].node].group,
                self.entry(entry).instances,
            )
        })
    }

    /// Every instance of a parent must have `count` of these beneath it, and there must be no others.
    fn check_uniform(
        &self,
        what: &str,
        parent: Option<usize>,
        count: impl Fn(Option<GroupId>) -> u64,
        found: impl Iterator<Item = (GroupId, u64)>,
        verdict: &mut Verdict,
    ) {
        let machine = &self.case.cluster.machine;
        let parents = parent.map_or(&[][..], |need| &self.groups[need]);
        let mut beneath: FxHashMap<GroupId, (u64, u64)> =
            parents.iter().map(|&group| (group, (0, 0))).collect();
        let mut total = 0u64;
        for (group, instances) in found {
            total = total.saturating_add(instances);
            for above in machine.lineage(group).take_while(|_| parent.is_some()) {
                beneath
                    .entry(above)
                    .and_modify(|(have, _)| *have = have.saturating_add(instances));
            }
        }
        // Where parents nest, the outer one needs its own share beside those of the inner ones.
        for &group in parents {
            for above in machine.lineage(group) {
                beneath
                    .entry(above)
                    .and_modify(|(_, need)| *need = need.saturating_add(count(Some(group))));
            }
        }
        let asked = match parent {
            Some(_) if parents.len() as u64 == self.demand.instances(parent) => parents
                .iter()
                .map(|&group| count(Some(group)))
                .fold(0, u64::saturating_add),
            _ => count(None).saturating_mul(self.demand.instances(parent)),
        };
        if total != asked {
            verdict.violate(
                Rule::Nodes,
                format!(
                    "the job asks for {} of {what}, but the plan has {}",
                    grouped(asked),
                    grouped(total)
                ),
            );
        }
        let short = parents
            .iter()
            .filter(|group| beneath[group].0 < beneath[group].1)
            .map(|&group| &*machine.groups[group].name);
        verdict.violate_on(
            Rule::Uniformity,
            short,
            &format!("it has fewer than its share of {what}"),
        );
    }

    fn check_counts(&self, verdict: &mut Verdict) {
        let machine = &self.case.cluster.machine;
        for (need, groups) in self.demand.groups.iter().zip(&self.groups) {
            let above = groups
                .iter()
                .map(|&group| (machine.groups[group].parent.unwrap_or(group), 1));
            self.check_uniform(&need.kind, need.parent, |_| need.count, above, verdict);
        }
        for (index, need) in self.demand.nodes.iter().enumerate() {
            self.check_uniform(
                if need.floating { "slots" } else { "nodes" },
                need.parent,
                |group| group.map_or(need.count, |group| need.count_in(group, machine)),
                self.instances(index),
                verdict,
            );
        }
    }

    fn check_groups(&self, verdict: &mut Verdict) {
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
        for (index, groups) in self
            .groups
            .iter()
            .enumerate()
            .filter(|(index, _)| demand.groups[*index].exclusive)
        {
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
    }

    fn check_nodes(&self, verdict: &mut Verdict) {
        let (case, machine) = (self.case, &self.case.cluster.machine);
        let held: FxHashMap<_, _> = case
            .holding
            .shared_nodes
            .iter()
            .map(|(node, share)| (*node, &**share))
            .collect();
        let mut faults: BTreeMap<&str, (Rule, Vec<&str>)> = BTreeMap::new();
        let mut last = None;
        for seats in self.seats.chunk_by(|a, b| a.0 == b.0) {
            let member = &case.members[seats[0].0];
            let node = &machine.nodes[member.node];
            // Neighbouring nodes are mostly alike, and then so is the finding.
            let likeness = (seats.len() == 1).then(|| {
                (
                    seats[0].1,
                    member.entry,
                    node.hardware,
                    node.is_rabbit,
                    held.get(&member.node),
                )
            });
            let fault = match last {
                Some((known, fault)) if likeness.is_some() && known == likeness => fault,
                _ => self.node_fault(member, seats, held.get(&member.node).copied()),
            };
            last = Some((likeness, fault));
            if let Some((rule, fault)) = fault {
                faults
                    .entry(fault)
                    .or_insert((rule, Vec::new()))
                    .1
                    .push(&node.name);
            }
        }
        faults
            .into_iter()
            .for_each(|(fault, (rule, hosts))| verdict.violate_on(rule, hosts, fault));
    }

    /// `held` is what the plan holds of the node; `None` for all of it.
    fn node_fault(
        &self,
        member: &Member,
        seats: &[(usize, usize)],
        held: Option<&Share>,
    ) -> Option<(Rule, &'static str)> {
        let (machine, demand) = (&self.case.cluster.machine, self.demand);
        let (node, hardware) = (
            &machine.nodes[member.node],
            machine.hardware_of(member.node),
        );
        let listed =
            Share::from(&self.case.plan.r.as_ref()?.execution.entries[member.entry].children);
        let seats: Vec<_> = seats.iter().map(|&(_, entry)| self.entry(entry)).collect();
        let needs = || {
            seats
                .iter()
                .filter_map(|seats| Some((demand.nodes.get(seats.need)?, seats.instances)))
        };
        let mut all = Share::default();
        for seat in &seats {
            let share = Share {
                cores: seat.cores.clone(),
                gpus: seat.gpus.clone(),
                pools: seat.pools.clone(),
            };
            if !share.cores.is_disjoint(&all.cores) || !share.gpus.is_disjoint(&all.gpus) {
                return Some((
                    Rule::Resources,
                    "two vertices of the job share a core or a GPU",
                ));
            }
            if !has_inside(
                hardware,
                &share,
                0,
                demand
                    .nodes
                    .get(seat.need)
                    .map_or(&demand.per_node, |need| &need.inside),
                seat.instances,
            ) {
                return Some((
                    Rule::Resources,
                    "it is given less than the request has in a node or slot",
                ));
            }
            all.add(&share);
        }
        let exclusive = needs().any(|(need, _)| need.exclusive);
        let mut distinct = needs().filter(|(need, _)| !need.floating);
        Some(match () {
            () if needs().any(|(need, _)| need.on_rabbit != node.is_rabbit) => (
                Rule::Nodes,
                "a node stands in for a storage_node, or the reverse",
            ),
            () if distinct.clone().any(|(_, instances)| instances != 1)
                || !distinct.by_ref().map(|(need, _)| need.family).all_unique() =>
            {
                (Rule::Nodes, "it stands for two instances of one vertex")
            }
            () if !demand.per_node.is_empty()
                && !node.is_rabbit
                && needs().count() == seats.len() =>
            {
                (Rule::Resources, "it lacks the job's per-node storage")
            }
            () if !hardware.all_of(0).covers(&all) => {
                (Rule::Resources, "it is given more than it has")
            }
            () if exclusive && needs().count() > 1 => (
                Rule::Exclusive,
                "two vertices of the job share this exclusive node",
            ),
            () if exclusive && !hardware.is_all_of(&listed) => (
                Rule::Exclusive,
                "R does not list all the cores and GPUs of this exclusive node",
            ),
            () if exclusive && held.is_some() => {
                (Rule::Holds, "the exclusive node is not in `holds`")
            }
            () if !exclusive && (all.cores != listed.cores || all.gpus != listed.gpus) => (
                Rule::Resources,
                "R does not list exactly the cores and GPUs that the job takes",
            ),
            () if held.is_some_and(|held| !held.covers(&all)) => (
                Rule::Holds,
                "`holds` has less of its pools than the job takes",
            ),
            () => return None,
        })
    }

    fn check_pools(&self, verdict: &mut Verdict) {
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

/// Whether a share has, within a domain, the totals and the domains that `times` of `inside` take.
fn has_inside(
    hardware: &Hardware,
    share: &Share,
    domain: usize,
    inside: &Inside,
    times: u64,
) -> bool {
    let has_totals = inside
        .totals()
        .iter()
        .all(|(kind, amount)| hardware.amount(share, domain, kind) >= amount.saturating_mul(times));
    has_totals
        && inside.domains.iter().all(|need| {
            let candidates = (domain + 1..hardware.domains.len()).filter(|&inner| {
                hardware.domains[inner].kind == need.kind && hardware.contains(domain, inner)
            });
            let served = candidates.filter(|&inner| {
                (!need.exclusive || share.covers(&hardware.all_of(inner)))
                    && has_inside(hardware, share, inner, &need.inside, 1)
            });
            served.count() as u64 >= need.count.saturating_mul(times)
        })
}
