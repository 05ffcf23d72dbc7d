//! Finds the plans among the documents that are given to be checked.

use crate::Result;
use crate::document::{Document, Kind};
use crate::formats::resource_set::FLUX_R;
use crate::plan::{Plan, Status};

/// The plans among `--plan` documents. A bare R and its Servers together make one.
pub fn plans_in(documents: &[Document]) -> Result<Vec<Plan>> {
    let has_plans = |document: &&Document| matches!(document.kind, Kind::Plan | Kind::Pack);
    let mut plans = Vec::new();
    for document in documents.iter().filter(has_plans) {
        plans.extend(Plan::all_in(document)?);
    }
    let whole = documents.iter().any(|document| has_plans(&document));
    let mut bare = Plan::empty("job", Status::Feasible);
    // `--out` writes a plan's parts beside it.
    for document in documents
        .iter()
        .filter(|document| !(whole && document.in_directory))
    {
        match document.kind {
            Kind::Plan | Kind::Pack | Kind::OtherObject => {}
            Kind::Jobspec if document.in_directory => {}
            Kind::ResourceSet if bare.r.is_none() => bare.r = Some(document.typed(FLUX_R)?),
            Kind::Servers => bare
                .servers
                .push(document.typed("give the Servers as `kubectl get -o yaml` prints it")?),
            Kind::Computes => {
                bare.computes =
                    Some(document.typed("give the Computes as `kubectl get -o yaml` prints it")?)
            }
            _ => return Err(document.misplaced("a plan, or one R and its Servers")),
        }
    }
    let is_part_of = |plan: &Plan| {
        (bare.r.is_none() || bare.r == plan.r)
            && bare
                .servers
                .iter()
                .all(|servers| plan.servers.contains(servers))
    };
    if (bare.r.is_some() || !bare.servers.is_empty()) && !plans.iter().any(is_part_of) {
        plans.push(bare);
    }
    Ok(plans)
}
