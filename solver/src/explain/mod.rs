//! Why a job does not fit, what would, and what is worth knowing about a placement.
//!
//! Filters leave no row to blame, so requirements are dropped from the request and it is solved again.

mod causes;
mod fixes;
mod notes;
mod pasted;
mod requirements;

pub use notes::{notes, profiles};

use crate::bounds::Infeasible;
use crate::deadline::Deadline;
use requirements::{Atom, Trial};
use warren_model::demand::{Cause, Requirement};
use warren_model::plan::Why;
use warren_model::{Cluster, Request};

/// Explains why a request does not fit `against`. Fixes are solved on the machine as it is `now`.
pub fn why(
    against: &Cluster,
    request: &Request,
    _: Infeasible,
    now: &Cluster,
    deadline: Deadline<'_>,
) -> Why {
    let (mut why, blamed) = blame(against, request, deadline);
    let (fixes, nearest) = fixes::find(now, request, &blamed, deadline);
    (why.fixes, why.incomplete) = (fixes, why.incomplete || !nearest || deadline.has_passed());
    why
}

/// The causes alone, which take a fraction of the time.
pub fn causes(against: &Cluster, request: &Request, _: Infeasible, deadline: Deadline<'_>) -> Why {
    blame(against, request, deadline).0
}

fn blame(cluster: &Cluster, request: &Request, deadline: Deadline<'_>) -> (Why, Vec<Atom>) {
    let only = |cause| {
        (
            Why {
                causes: vec![cause],
                ..Why::default()
            },
            Vec::new(),
        )
    };
    let Ok(Some(demand)) = request.least_demand(cluster) else {
        return only(indivisible());
    };
    if let (Some(refusal), []) = (demand.refusals.first(), request.choices()) {
        return only(refusal.clone());
    }
    let trial = Trial::new(cluster, request, &demand, deadline);
    let (mut blamed, complete) = trial.irreducible();
    let mut causes: Vec<Cause> = causes::describe(&trial, &blamed);
    causes.extend(causes.is_empty().then(indivisible));
    causes.sort_by_key(|cause| cause.constraint);
    blamed.retain(|atom| !matches!(atom, Atom::Refusal | Atom::SizeLimits));
    (
        Why {
            causes,
            fixes: Vec::new(),
            incomplete: !complete,
        },
        blamed,
    )
}

fn indivisible() -> Cause {
    Cause::new(
        Requirement::Uniformity,
        "a total under `across` does not divide into whole shares among its parents".into(),
        1,
        0,
    )
}

#[cfg(test)]
mod tests;
