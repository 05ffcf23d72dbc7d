//! One request, from verdict to checked plan.

use crate::choices::{Attempt, Conditions, Effort, Found, Placer, Search};
use crate::program::write_model;
use crate::{Deadline, Error, explain};
use std::path::Path;
use std::time::Duration;
use warren_model::check::{Rule, check};
use warren_model::machine::Holding;
use warren_model::{Cluster, InputError, Plan, Request, Status};

/// How to solve.
#[derive(Debug, Clone, Copy)]
pub struct Options {
    pub deadline: Deadline,
    /// Give a refusal its causes and fixes, and a placement its notes.
    pub explain: bool,
    /// Count interchangeable chassis once. Off, the answers are the same and come slower.
    pub pooling: bool,
}

impl Default for Options {
    /// Thirty seconds from now, with explanations.
    fn default() -> Self {
        Self {
            deadline: Deadline::after(Duration::from_secs(30)),
            explain: true,
            pooling: true,
        }
    }
}

impl Options {
    pub(crate) fn conditions(&self, effort: Effort) -> Conditions<'static> {
        Conditions {
            pooling: self.pooling,
            ..Conditions::new(effort, self.deadline)
        }
    }
}

/// Finds the best placement of a request, or proves that there is none.
pub fn solve(cluster: &Cluster, request: &Request, options: &Options) -> Result<Plan, Error> {
    let mut plan = match Search::new(cluster, request, options.conditions(Effort::Best)).run() {
        Attempt::Fits(found, proven) => {
            let (mut plan, _) = checked_plan(cluster, request, &found, proven)?;
            if options.explain {
                plan.notes = explain::notes(cluster, request, &found, options.deadline);
            }
            plan
        }
        Attempt::No => refuse(cluster, request, options),
        Attempt::Unknown => Plan::empty(&request.name, Status::Unknown),
    };
    plan.prediction = request.as_flux.is_some();
    Ok(plan)
}

/// The plan for a request that is proven not to fit now.
pub(crate) fn refuse(cluster: &Cluster, request: &Request, options: &Options) -> Plan {
    let idle = cluster.idle();
    let (status, against) = match Search::new(&idle, request, options.conditions(Effort::Any)).run()
    {
        Attempt::Fits(..) => (Status::Busy, cluster),
        Attempt::No => (Status::Never, &idle),
        Attempt::Unknown => return Plan::empty(&request.name, Status::Unknown),
    };
    let why = options
        .explain
        .then(|| explain::why(against, cluster, request, options.deadline));
    Plan {
        why,
        notes: explain::profiles(&request.storage),
        ..Plan::empty(&request.name, status)
    }
}

/// Writes a placement as a plan and has the checker verify it. Also returns what it holds.
pub(crate) fn checked_plan(
    cluster: &Cluster,
    request: &Request,
    found: &Found,
    proven: bool,
) -> Result<(Plan, Holding), Error> {
    let status = if proven {
        Status::Optimal
    } else {
        Status::Feasible
    };
    let plan = Plan::placed(
        cluster,
        request,
        &found.values,
        &found.demand,
        &found.placement,
        status,
    );
    let (verdict, holding) = check(cluster, Some(request), &plan)?;
    // Stacking is only poor in another's plan, but warren's own must never have it.
    let stacked = verdict
        .warnings
        .iter()
        .filter(|warning| warning.rule == Rule::Stacking && !plan.prediction);
    match verdict.violations.iter().chain(stacked).next() {
        Some(finding) => Err(Error::Unsound(format!(
            "{}: {}",
            finding.rule, finding.message
        ))),
        None => Ok((plan, holding)),
    }
}

/// The weights of nodes, chassis and remote allocations in an exported model's one objective.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Weights {
    pub node: i64,
    pub chassis: i64,
}

/// Writes the program behind a plan as LP or MPS, by the path's extension.
///
/// It has the plan's choices and counts; for a refusal, the least values and the wanted counts.
pub fn export_model(
    cluster: &Cluster,
    request: &Request,
    plan: &Plan,
    path: &Path,
) -> Result<Weights, Error> {
    let placed = plan.status.is_placed();
    let demand = if placed {
        request.demand(cluster, &plan.choices)?
    } else {
        request.least_demand(cluster)?
    };
    let no_program = |reason: &str| {
        InputError::new(
            format!("there is no program to write: {reason}"),
            "leave out --write-model",
        )
    };
    let demand = demand.ok_or_else(|| no_program("a total does not divide"))?;
    if let Some(cause) = demand.refusals.first() {
        return Err(no_program(&cause.message).into());
    }
    let counts: Vec<u64> = plan
        .servers
        .iter()
        .flat_map(|servers| &servers.spec.allocation_sets)
        .map(|set| set.count())
        .collect();
    let conditions = Conditions {
        counts: (placed && !plan.prediction).then_some(&counts),
        ..Conditions::new(Effort::Best, Deadline::NEVER)
    };
    let program = Placer::program(cluster, &demand, conditions)
        .ok_or_else(|| no_program("its nodes have too many patterns"))?;
    let rabbits = cluster.machine.chassis.len() as i64;
    let chassis = 1 + if placed {
        counts.iter().sum::<u64>() as i64
    } else {
        rabbits * demand.sets.len() as i64
    };
    let weights = Weights {
        node: if crate::formulation::nodes_vary(&demand) {
            chassis * (rabbits + 1)
        } else {
            0
        },
        chassis,
    };
    let listed: Vec<i64> = [weights.node, weights.chassis, 1]
        .into_iter()
        .filter(|&weight| weight > 0)
        .collect();
    write_model(&program, &listed, path).ok_or_else(|| {
        InputError::new(
            "HiGHS could not write the model",
            "check that the folder is writable and has space",
        )
        .in_file(path.display())
    })?;
    Ok(weights)
}
