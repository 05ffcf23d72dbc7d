//! One request, from verdict to checked plan.

use crate::bounds::Infeasible;
use crate::choices::{Found, Miss, Search};
use crate::deadline::Deadline;
use crate::{Error, TimeLimit, explain};
use std::time::Duration;
use warren_model::check::{Rule, check};
use warren_model::machine::Holding;
use warren_model::plan::Stop;
use warren_model::{Cluster, Plan, Request, Status};

/// How to solve.
#[derive(Debug, Clone)]
pub struct Options {
    pub limit: TimeLimit,
    /// Give a refusal its causes and fixes, and a placement its notes.
    pub explain: bool,
    /// Count interchangeable chassis once. Off, the answers are the same and come slower.
    pub pooling: bool,
}

impl Default for Options {
    /// Thirty seconds for each call, with explanations.
    fn default() -> Self {
        Self {
            limit: TimeLimit::of(Duration::from_secs(30)),
            explain: true,
            pooling: true,
        }
    }
}

/// Finds the best placement of a request, or proves that there is none.
pub fn solve(cluster: &Cluster, request: &Request, options: &Options) -> Result<Plan, Error> {
    let clock = options.limit.start();
    let deadline = clock.deadline();
    let cluster = &*request.without_own_storage(cluster);
    let mut plan = match Search::new(cluster, request, deadline)
        .pooling(options.pooling)
        .best()
    {
        Ok(found) => {
            let (mut plan, _) = checked_plan(cluster, request, &found)?;
            if options.explain {
                plan.notes = explain::notes(cluster, request, &found, deadline);
            }
            plan
        }
        Err(Miss::Infeasible(proof)) => refuse(cluster, request, proof, options, deadline),
        Err(Miss::GaveUp(stop)) => unknown(request, stop),
    };
    plan.prediction = request.as_flux.is_some();
    plan.notes.splice(..0, request.notes.iter().cloned());
    Ok(plan)
}

fn unknown(request: &Request, stop: Stop) -> Plan {
    Plan {
        stopped: Some(stop),
        ..Plan::empty(&request.name, Status::Unknown)
    }
}

/// The plan for a request that does not fit now.
pub(crate) fn refuse(
    cluster: &Cluster,
    request: &Request,
    now: Infeasible,
    options: &Options,
    deadline: Deadline<'_>,
) -> Plan {
    let idle = cluster.idle();
    let (status, against, proof) = match Search::new(&idle, request, deadline)
        .pooling(options.pooling)
        .fits()
    {
        Ok(()) => (Status::Busy, cluster, now),
        Err(Miss::Infeasible(ever)) => (Status::Never, &idle, ever),
        Err(Miss::GaveUp(stop)) => return unknown(request, stop),
    };
    Plan {
        why: options
            .explain
            .then(|| explain::why(against, request, proof, cluster, deadline)),
        notes: explain::profiles(&request.storage),
        ..Plan::empty(&request.name, status)
    }
}

/// A placement as a plan that has not been checked.
pub(crate) fn draft(cluster: &Cluster, request: &Request, found: &Found) -> Plan {
    let status = if found.stopped.is_some() {
        Status::Feasible
    } else {
        Status::Optimal
    };
    Plan {
        stopped: found.stopped,
        ..Plan::placed(
            cluster,
            request,
            &found.values,
            &found.demand,
            &found.placement,
            status,
        )
    }
}

/// Writes a placement as a plan and has the checker verify it. Also returns what it holds.
pub(crate) fn checked_plan(
    cluster: &Cluster,
    request: &Request,
    found: &Found,
) -> Result<(Plan, Holding), Error> {
    let plan = draft(cluster, request, found);
    let holding = verify(cluster, Some(request), &plan)?;
    Ok((plan, holding))
}

/// What one of warren's own plans holds, if the checker passes it.
pub(crate) fn verify(
    cluster: &Cluster,
    request: Option<&Request>,
    plan: &Plan,
) -> Result<Holding, Error> {
    let (verdict, holding) = check(cluster, request, plan).map_err(Error::unsound)?;
    // Stacking is only poor in another's plan, but warren's own have it only to stay within a budget.
    let stacked = verdict.warnings.iter().filter(|warning| {
        warning.rule == Rule::Stacking
            && request.is_some_and(|request| !request.has_budget())
            && !plan.prediction
    });
    match verdict.violations.iter().chain(stacked).next() {
        Some(finding) => Err(Error::Unsound(format!(
            "{}: {}",
            finding.rule, finding.message
        ))),
        None => Ok(holding),
    }
}
