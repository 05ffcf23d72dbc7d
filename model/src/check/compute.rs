//! Whether R, with the plan's account of it, is the resource tree that was asked for.

use super::claim::Claim;
use super::tree::Tree;
use super::{Case, Rule, Verdict, node_count, totals, written};
use crate::demand::{Demand, Slot};
use crate::formats::computes::Hosts;
use crate::formats::resource_set::Member;
use crate::machine::{NodeId, Stretch};
use crate::syntax::counted;
use itertools::Itertools;
use std::ops::Range;
use std::sync::Arc;

pub(super) fn check(case: &Case<'_>, claim: &Claim<'_>, verdict: &mut Verdict) {
    let (machine, demand) = (&case.cluster.machine, &claim.demand);
    for filter in &demand.filters {
        let failing = case
            .members
            .iter()
            .flat_map(|member| member.nodes.nodes())
            .map(|node| &machine.nodes[node])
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
        let used = case.holding.allocations.iter().flat_map(|set| &set.counts);
        for &(chassis, _) in used
            .filter(|(chassis, _)| filter.barred.contains(chassis))
            .unique_by(|used| used.0)
        {
            let fault = format!(
                "{}: it holds storage, against {}",
                machine.chassis_name(chassis),
                filter.title
            );
            verdict.violate(Rule::Constraints, fault);
        }
    }
    check_computes(case, verdict);
    check_nslots(case, claim, verdict);
    if let Some(chosen) = &demand.on {
        let is_given = |member: &Member| {
            let listed = case.listed(member);
            member.nodes.nodes().all(|node| {
                chosen
                    .shares
                    .get(&node)
                    .is_some_and(|share| **share == listed)
            })
        };
        if node_count(case.members) != chosen.shares.len() as u64
            || !case.members.iter().all(is_given)
        {
            verdict.violate(Rule::Nodes, "R is not the one that --on gives".into());
        }
    } else if case.plan.is_bare() {
        totals::check(case, claim, verdict);
    } else {
        check_placement(case, claim, verdict);
    }
}

fn check_placement(case: &Case<'_>, claim: &Claim<'_>, verdict: &mut Verdict) {
    written::compute::check(case, &claim.written, verdict);
    written::storage::check_pools(case, &claim.written, verdict);
    if let Some(tree) = Tree::read(case, &claim.demand, verdict) {
        tree.check_counts(&claim.written, verdict);
        tree.check_groups(verdict);
        tree.check_nodes(verdict);
        tree.check_pools(verdict);
    }
}

fn check_computes(case: &Case<'_>, verdict: &mut Verdict) {
    let Some(computes) = &case.plan.computes else {
        return;
    };
    let members = case.members.iter();
    let planned = members.filter(|member| !case.like(member).is_rabbit);
    if let Hosts::Nodes(of, listed) = &computes.data
        && Arc::ptr_eq(of, &case.cluster.machine)
        && ids(planned.clone().map(|member| member.nodes)).eq(ids(listed.iter().copied()))
    {
        return;
    }
    let (planned, listed) = (
        planned.flat_map(|member| case.names(member)),
        computes.data.names(),
    );
    if !planned.sorted().eq(listed.map(|name| &**name).sorted()) {
        verdict.violate(
            Rule::Computes,
            "Computes does not list exactly the compute nodes of R".into(),
        );
    }
}

/// The same nodes in the same order give the same ranges, however they are cut into stretches.
fn ids(stretches: impl Iterator<Item = Stretch>) -> impl Iterator<Item = Range<NodeId>> {
    stretches.map(Stretch::ids).coalesce(|a, b| {
        if a.end == b.start {
            Ok(a.start..b.end)
        } else {
            Err((a, b))
        }
    })
}

fn check_nslots(case: &Case<'_>, claim: &Claim<'_>, verdict: &mut Verdict) {
    let Some(r) = &case.plan.r else { return };
    let (demand, nodes) = (&claim.demand, node_count(case.members));
    let nslots = match &demand.on {
        Some(_) => demand.nslots(nodes),
        None => claim.written.nslots(nodes),
    };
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
    if !case.plan.is_bare() && demand.on.is_none() {
        check_slots(case, demand, verdict);
    }
}

fn check_slots(case: &Case<'_>, demand: &Demand, verdict: &mut Verdict) {
    let holds_nodes = |&(index, slot): &(usize, &Slot)| {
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
        let spanning = entries.iter().filter_map(|entry| entry.spanning).unique();
        let listed = within.saturating_add(spanning.count() as u64);
        let total = totals.into_iter().fold(0, u64::saturating_add);
        if listed != total {
            verdict.violate(
                Rule::Nslots,
                format!("`slots` has {listed} of {label}, but the job has {total}"),
            );
        }
    }
}
