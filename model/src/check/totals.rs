//! What can be checked of a bare R, which does not say what lies where.

use super::claim::Claim;
use super::{Case, Rule, Verdict, written};
use crate::demand::{Demand, NodeNeed};
use crate::formats::resource_set::Member;
use crate::syntax::counted;
use itertools::Itertools;

pub(super) fn check(case: &Case<'_>, claim: &Claim<'_>, verdict: &mut Verdict) {
    let demand = &claim.demand;
    if case.plan.r.is_none() {
        if !demand.nodes.is_empty() {
            verdict.warn(
                Rule::Nodes,
                "no R was given, so the job's nodes and their links were not checked".into(),
            );
        }
        return;
    }
    let (machine, known) = (&case.cluster.machine, verdict.violations.len());
    written::compute::check(case, &claim.written, verdict);
    if demand.nodes.iter().all(|need| need.exclusive) && !demand.nodes.is_empty() {
        let partial = case.members.iter().filter(|member| {
            !machine
                .hardware_of(member.nodes.first())
                .is_all_of(&case.listed(member))
        });
        verdict.violate_on(
            Rule::Exclusive,
            partial.flat_map(|member| case.names(member)),
            "R does not list all the cores and GPUs of this exclusive node",
        );
    }
    let [need] = &demand.nodes[..] else { return };
    // A whole group has no share but all its nodes, and those are checked.
    if claim.written.is_whole_group(need.family) {
        return;
    }
    let each = need.inside.totals();
    let holds = |member: &Member| {
        let fitting = ["core", "gpu"]
            .into_iter()
            .filter_map(|kind| Some(amount(case, member, kind) / each.get(kind)?))
            .min();
        fitting
            .unwrap_or(need.count)
            .min(if need.floating { need.count } else { 1 })
    };
    verdict.violate_on(
        Rule::Resources,
        case.members
            .iter()
            .filter(|member| holds(member) == 0)
            .flat_map(|member| case.names(member)),
        "it is given less than the request has in a node or slot",
    );
    if verdict.violations.len() == known {
        check_spread(case, demand, need, holds, verdict);
    }
}

/// Whether each parent has its share of the one need, where a rank `holds` so many instances.
fn check_spread(
    case: &Case<'_>,
    demand: &Demand,
    need: &NodeNeed,
    holds: impl Fn(&Member) -> u64,
    verdict: &mut Verdict,
) {
    let machine = &case.cluster.machine;
    let kind = need.parent.map(|parent| &demand.groups[parent].kind);
    let group_of = |member: &Member| {
        machine
            .lineage(case.like(member).group)
            .find(|&group| Some(&machine.groups[group].kind) == kind)
    };
    let held = case
        .members
        .iter()
        .map(|member| {
            (
                group_of(member),
                holds(member).saturating_mul(member.nodes.count()),
            )
        })
        .into_grouping_map()
        .fold(0u64, |sum, _, held| sum.saturating_add(held));
    if held.len() as u64 != demand.instances(need.parent)
        || held.values().any(|&held| held < need.count)
    {
        let within = kind.map_or(String::new(), |kind| {
            format!(
                " in each of {}",
                counted(demand.instances(need.parent), kind)
            )
        });
        verdict.violate(
            Rule::Uniformity,
            format!(
                "R does not hold {}{within}",
                counted(need.count, if need.floating { "slot" } else { "node" })
            ),
        );
    }
}

fn amount(case: &Case<'_>, member: &Member, kind: &str) -> u64 {
    let hardware = case.cluster.machine.hardware_of(member.nodes.first());
    hardware.amount(&case.listed(member), 0, kind)
}
