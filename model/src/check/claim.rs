//! Which of the ways to resolve a request a plan claims to answer.

use super::{Rule, Verdict};
use crate::Result;
use crate::demand::Demand;
use crate::machine::Cluster;
use crate::plan::Plan;
use crate::request::{Preference, Request, Vertex};

/// The demand that the plan claims to meet.
pub(super) fn demand_of(
    cluster: &Cluster,
    request: &Request,
    plan: &Plan,
    verdict: &mut Verdict,
) -> Result<Option<Demand>> {
    let adjusted;
    let request = if plan.prediction == request.as_flux.is_some() {
        request
    } else {
        let mut other = request.clone();
        other.as_flux = plan.prediction.then_some(crate::request::CHUNKS);
        adjusted = other;
        &adjusted
    };
    if plan.is_bare() {
        return likeliest_demand(cluster, request, plan);
    }
    let choices = request.choices();
    let allowed = plan.choices.len() == choices.len()
        && choices
            .iter()
            .zip(&plan.choices)
            .all(|(choice, &value)| choice.count.allows(value));
    let resolved = allowed.then(|| request.resolved(&plan.choices));
    let demand = if allowed {
        request.demand(cluster, &plan.choices)?
    } else {
        None
    };
    if demand.is_none()
        || !resolved
            .iter()
            .zip(&plan.resources)
            .all(|(asked, written)| same_tree(asked, written))
    {
        verdict.violate(
            Rule::Request,
            "the plan's resources are not a way to resolve the request's".into(),
        );
    }
    Ok(demand)
}

fn same_tree(asked: &[Vertex], written: &[Vertex]) -> bool {
    fn parent(vertex: &Vertex) -> &[Vertex] {
        vertex.across.as_deref().map_or(&[], std::slice::from_ref)
    }
    asked.len() == written.len()
        && asked.iter().zip(written).all(|(a, b)| {
            (&a.kind, &a.count, &a.unit) == (&b.kind, &b.count, &b.unit)
                && same_tree(&a.with, &b.with)
                && same_tree(parent(a), parent(b))
        })
}

/// Settles the request's choices so as to match R's nodes and slots where that is possible.
fn likeliest_demand(cluster: &Cluster, request: &Request, plan: &Plan) -> Result<Option<Demand>> {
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
