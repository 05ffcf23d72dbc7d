//! Which of the ways to resolve a request a plan claims to answer.

use super::written::{self, Written};
use super::{Case, Rule, Verdict};
use crate::demand::Demand;
use crate::request::{Choice, Preference, Request, Vertex};
use crate::{Result, limits};
use std::borrow::Cow;

/// A request with its choices made, read twice: by lowering, and as it is written.
pub(super) struct Claim<'a> {
    pub demand: Demand,
    pub written: Written<'a>,
}

impl<'a> Claim<'a> {
    pub fn of(
        case: &Case<'_>,
        request: &'a Request,
        verdict: &mut Verdict,
    ) -> Result<Option<Self>> {
        let (cluster, plan) = (case.cluster, case.plan);
        let mut adjusted = Cow::Borrowed(request);
        if plan.prediction != request.as_flux.is_some() {
            adjusted.to_mut().as_flux = plan.prediction.then(|| cluster.chunks());
        }
        let claim = |demand: Demand, resolved| Self {
            demand,
            written: Written::new(request, resolved, &cluster.machine),
        };
        if plan.is_bare() {
            let likeliest = likeliest(case, &adjusted)?;
            return Ok(likeliest.map(|(demand, values)| claim(demand, request.resolved(&values))));
        }
        let choices = request.choices();
        let allows = |(choice, &value): (&Choice, &u64)| choice.count.allows(value);
        let allowed =
            plan.choices.len() == choices.len() && choices.iter().zip(&plan.choices).all(allows);
        let (demand, resolved) = if allowed {
            (
                adjusted.demand(cluster, &plan.choices)?,
                request.resolved(&plan.choices),
            )
        } else {
            (None, Vec::new())
        };
        let stated = plan.resources.as_deref().unwrap_or_default();
        if demand.is_none() || !same_tree(&resolved, stated) {
            let fault = "the plan's resources are not a way to resolve the request's";
            verdict.violate(Rule::Request, fault.into());
        }
        Ok(demand.map(|demand| claim(demand, resolved)))
    }
}

fn same_tree(asked: &[Vertex], written: &[Vertex]) -> bool {
    asked.len() == written.len()
        && asked.iter().zip(written).all(|(a, b)| {
            (&a.kind, &a.count, &a.unit) == (&b.kind, &b.count, &b.unit)
                && same_tree(&a.with, &b.with)
                && same_tree(a.parent(), b.parent())
        })
}

/// Settles the request's choices so that a bare R has its totals, where that is possible.
fn likeliest(case: &Case<'_>, request: &Request) -> Result<Option<(Demand, Vec<u64>)>> {
    let (cluster, least) = (case.cluster, request.least_values());
    let nslots = case.plan.r.as_ref().and_then(|r| r.execution.nslots);
    let fits = |values: &[u64]| {
        let written = Written::new(request, request.resolved(values), &cluster.machine);
        let mut verdict = Verdict::default();
        written::compute::check(case, &written, &mut verdict);
        verdict.is_valid()
            && nslots.is_none_or(|nslots| nslots == written.nslots(case.plan.node_count()))
    };
    let mut fallback = request
        .demand(cluster, &least)?
        .map(|demand| (demand, least.clone()));
    for (at, choice) in request.choices().iter().enumerate() {
        for value in candidates(case, choice, nslots) {
            let values = [&least[..at], &[value], &least[at + 1..]].concat();
            match request.demand(cluster, &values)? {
                Some(demand) if fits(&values) => return Ok(Some((demand, values))),
                Some(demand) if fallback.is_none() => fallback = Some((demand, values)),
                _ => {}
            }
        }
    }
    match fallback {
        None => Ok(request.least_demand(cluster)?.map(|demand| (demand, least))),
        some => Ok(some),
    }
}

/// The values of a choice that could give R's nodes or slots.
fn candidates(case: &Case<'_>, choice: &Choice, nslots: Option<u64>) -> Vec<u64> {
    let allows = |value: &u64| choice.count.allows(*value);
    if choice.preference == Preference::First {
        return (0..).take_while(allows).collect();
    }
    let divisors = |total: u64| {
        (1..=total.min(limits::HOSTS)).filter(move |divisor| total.is_multiple_of(*divisor))
    };
    // Whole groups differ in size, so their number need not divide that of the nodes.
    let groups = 1..=case.hosts.len() as u64;
    divisors(case.plan.node_count())
        .chain(divisors(nslots.unwrap_or(0)))
        .chain(groups)
        .filter(allows)
        .collect()
}
