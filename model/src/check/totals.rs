//! What can be checked of a bare R, which does not say what lies where.

use super::{Case, Rule, Verdict};
use crate::Result;
use crate::demand::Demand;
use crate::formats::resource_set::Member;
use crate::machine::{Cluster, Share};
use crate::plan::Plan;
use crate::request::{Preference, Request};
use crate::syntax::{counted, grouped};
use itertools::Itertools;

/// Settles the request's choices so as to match R's nodes and slots where that is possible.
pub(super) fn likeliest_demand(
    cluster: &Cluster,
    request: &Request,
    plan: &Plan,
) -> Result<Option<Demand>> {
    let (nodes, nslots) = (
        plan.node_count(),
        plan.r.as_ref().and_then(|r| r.execution.nslots),
    );
    let least = request.least_values();
    let mut fallback = request.demand(cluster, &least)?;
    for (at, choice) in request.choices().iter().enumerate() {
        let divisors = |total: u64| {
            (1..=total.min(crate::limits::HOSTS))
                .filter(move |divisor| total.is_multiple_of(*divisor))
        };
        let candidates: Vec<u64> = if choice.preference == Preference::First {
            (0..)
                .take_while(|&value| choice.count.allows(value))
                .collect()
        } else {
            divisors(nodes)
                .chain(divisors(nslots.unwrap_or(0)))
                .collect()
        };
        for value in candidates
            .into_iter()
            .filter(|&value| choice.count.allows(value))
        {
            let Some(demand) = request.demand(
                cluster,
                &[&least[..at], &[value], &least[at + 1..]].concat(),
            )?
            else {
                continue;
            };
            let floats = demand.nodes.iter().any(|need| need.floating);
            if (floats || demand.least_nodes() == nodes)
                && nslots.is_none_or(|nslots| nslots == demand.nslots(nodes))
            {
                return Ok(Some(demand));
            }
            fallback.get_or_insert(demand);
        }
    }
    fallback.map_or_else(|| request.least_demand(cluster), |demand| Ok(Some(demand)))
}

pub(super) fn check(case: &Case<'_>, demand: &Demand, verdict: &mut Verdict) {
    let Some(r) = &case.plan.r else {
        if !demand.nodes.is_empty() {
            verdict.warn(
                Rule::Nodes,
                "no R was given, so the job's nodes and their links were not checked".into(),
            );
        }
        return;
    };
    let (machine, known) = (&case.cluster.machine, verdict.violations.len());
    let share = |member: &Member| Share::from(&r.execution.entries[member.entry].children);
    let amount = |member: &Member, kind: &str| {
        machine
            .hardware_of(member.node)
            .amount(&share(member), 0, kind)
    };
    let nodes = case
        .members
        .iter()
        .filter(|member| !machine.nodes[member.node].is_rabbit)
        .count() as u64;
    let most = demand
        .nodes
        .iter()
        .filter(|need| !need.on_rabbit)
        .map(|need| demand.most(need))
        .fold(0, u64::saturating_add);
    if !demand.nodes.is_empty() && !(demand.least_nodes()..=most).contains(&nodes) {
        let asked = if nodes > most {
            most
        } else {
            demand.least_nodes()
        };
        verdict.violate(
            Rule::Nodes,
            format!(
                "R has {}, but the job asks for {}",
                counted(nodes, "node"),
                grouped(asked)
            ),
        );
    }
    for kind in ["core", "gpu"] {
        let each = demand
            .nodes
            .iter()
            .map(|need| need.inside.totals().get(kind).copied().unwrap_or(0));
        let asked = each
            .zip(&demand.nodes)
            .map(|(each, need)| each.saturating_mul(demand.total(need)))
            .fold(0, u64::saturating_add);
        let given: u64 = case.members.iter().map(|member| amount(member, kind)).sum();
        if given < asked {
            verdict.violate(
                Rule::Resources,
                format!(
                    "R has {}, but the job asks for {}",
                    counted(given, kind),
                    grouped(asked)
                ),
            );
        }
    }
    if demand.nodes.iter().all(|need| need.exclusive) && !demand.nodes.is_empty() {
        let partial = case
            .members
            .iter()
            .filter(|member| !machine.hardware_of(member.node).is_all_of(&share(member)));
        verdict.violate_on(
            Rule::Exclusive,
            partial.map(|member| case.name(member)),
            "R does not list all the cores and GPUs of this exclusive node",
        );
    }
    let [need] = &demand.nodes[..] else { return };
    let each = need.inside.totals();
    let holds = |member: &Member| {
        let fitting = ["core", "gpu"]
            .into_iter()
            .filter_map(|kind| Some(amount(member, kind) / each.get(kind)?))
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
            .map(|member| case.name(member)),
        "it is given less than the request has in a node or slot",
    );
    let kind = need.parent.map(|parent| &demand.groups[parent].kind);
    let group_of = |member: &Member| {
        machine
            .lineage(machine.nodes[member.node].group)
            .find(|&group| Some(&machine.groups[group].kind) == kind)
    };
    let held = case
        .members
        .iter()
        .map(|member| (group_of(member), holds(member)))
        .into_grouping_map()
        .fold(0u64, |sum, _, held| sum.saturating_add(held));
    if verdict.violations.len() == known
        && (held.len() as u64 != demand.instances(need.parent)
            || held.values().any(|&held| held < need.count))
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
