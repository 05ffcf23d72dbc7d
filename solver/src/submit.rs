//! A plan's jobspec, offered only if Flux would take it.
//!
//! A job that Flux can place somewhere may still not fit on the plan's nodes, since Flux charges whole chunks.

use crate::choices::{Miss, Search};
use crate::deadline::{Deadline, TimeLimit};
use crate::explain;
use serde_json::Value;
use warren_model::demand::Requirement;
use warren_model::plan::{Pinned, RunOn};
use warren_model::{Cluster, Plan, Request};

/// What to submit to Flux for a plan.
#[derive(Debug, Clone, Default)]
pub struct Submission {
    /// Version 1.
    pub jobspec: Option<Value>,
    /// Why there is none, or what else to know before it is submitted.
    pub notes: Vec<String>,
}

/// The jobspec that makes stock Flux run a plan's job.
pub fn submission(
    cluster: &Cluster,
    request: &Request,
    plan: &Plan,
    run_on: RunOn,
    limit: &TimeLimit,
) -> Submission {
    if !plan.status.is_placed() {
        return Submission::default();
    }
    let clock = limit.start();
    let pinned = request.pinned_jobspec(cluster, plan, run_on);
    match pinned.and_then(|pinned| queued(cluster, request, pinned, clock.deadline())) {
        Ok(pinned) => Submission {
            jobspec: Some(pinned.jobspec),
            notes: pinned.notes,
        },
        Err(reason) => Submission {
            jobspec: None,
            notes: vec![format!("no jobspec.json: {reason}")],
        },
    }
}

/// Where there are queues, Flux refuses a job that is in none.
fn queued(
    cluster: &Cluster,
    request: &Request,
    pinned: Pinned,
    deadline: Deadline<'_>,
) -> Result<Pinned, String> {
    let site = &cluster.site;
    if pinned.has_queue() || site.default_queue.is_some() || site.queues.is_empty() {
        return accepted(cluster, request, pinned, deadline);
    }
    let mut queues = site.queues.keys();
    let taken =
        queues.find_map(|queue| accepted(cluster, request, pinned.in_queue(queue), deadline).ok());
    taken.ok_or_else(|| {
        "Flux would take it on these nodes in none of the site's queues; plan it with -q".into()
    })
}

fn accepted(
    cluster: &Cluster,
    planned: &Request,
    mut pinned: Pinned,
    deadline: Deadline<'_>,
) -> Result<Pinned, String> {
    let submitted = pinned.submitted(planned, cluster);
    let request = submitted.map_err(|error| format!("Flux would refuse it: {}", error.problem))?;
    let attempt = |cluster: &Cluster| Search::new(cluster, &request, deadline).fits();
    if attempt(cluster).is_ok() {
        return Ok(pinned);
    }
    let idle = cluster.idle();
    let note = match attempt(&idle) {
        Ok(()) => {
            "today's Flux would queue jobspec.json, since it needs more of these nodes or their rabbits than is free"
        }
        Err(Miss::GaveUp(_)) => {
            "the search stopped before it could tell whether Flux takes jobspec.json"
        }
        Err(Miss::Infeasible(proof)) => {
            let causes = explain::causes(&idle, &request, proof, deadline).causes;
            // The constraint is only the plan's list of nodes.
            let cause = causes
                .iter()
                .min_by_key(|cause| cause.constraint == Requirement::Constraints);
            let cause = cause.map_or(String::new(), |cause| format!(": {}", cause.message));
            return Err(format!(
                "today's Flux would refuse it on these nodes{cause}; plan it with --as-flux"
            ));
        }
    };
    pinned.notes.push(note.into());
    Ok(pinned)
}
