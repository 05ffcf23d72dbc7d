//! `warren check`.

use crate::args::Check;
use crate::files::Changes;
use crate::{Exit, Result, report, stop, text};
use serde::Serialize;
use warren_model::check::{Verdict, check_together, plans_in};
use warren_model::document::{Document, Kind};
use warren_model::syntax::listed;
use warren_model::{Cluster, InputError, Plan, Request, workload};

#[derive(Serialize)]
struct Checked<'a> {
    kind: &'static str,
    version: u32,
    valid: bool,
    #[serde(flatten)]
    verdict: &'a Verdict,
}

pub fn run(args: &Check) -> Result<Exit> {
    stop::begin(args.solving.limit(super::TIME_LIMIT));
    let cluster = args.machine.load()?;
    let documents = Document::read(&args.plan)?;
    let plans = plans_in(&documents)?;
    if plans.is_empty() && documents.iter().all(|document| document.kind != Kind::Pack) {
        return Err(InputError::new(
            "there is no plan, R or Servers in it",
            "give the file that `solve -o json` or `--out` wrote",
        )
        .in_file("--plan")
        .into());
    }
    let builder = args.request.builder(args.solving.flux_chunks(&cluster))?;
    let requests = if builder
        .documents
        .first()
        .is_some_and(|document| matches!(document.kind, Kind::Workload | Kind::Unknown))
    {
        of_workload(&builder.documents, &documents, &plans, &cluster)?
    } else {
        vec![
            (!builder.is_empty())
                .then(|| builder.build(&cluster))
                .transpose()?;
            plans.len()
        ]
    };
    stop::finished_reading();
    let verdict = check_together(&cluster, requests.iter().map(Option::as_ref).zip(&plans))?;
    let checked = Checked {
        kind: "Check",
        version: 1,
        valid: verdict.is_valid(),
        verdict: &verdict,
    };
    args.output.deliver(
        &checked,
        Changes::default(),
        || text::verdict(&verdict, builder.is_empty()),
        || report::verdict(&cluster, &plans, &verdict),
    )?;
    Ok(if verdict.is_valid() {
        Exit::Answered
    } else {
        Exit::No
    })
}

/// The job that each plan answers: the one that a pack result names beside it, or its namesake.
fn of_workload(
    workload: &[Document],
    documents: &[Document],
    plans: &[Plan],
    cluster: &Cluster,
) -> Result<Vec<Option<Request>>> {
    let jobs = workload::read(workload, cluster, None)?;
    let by_name: std::collections::HashMap<_, _> = jobs
        .iter()
        .map(|job| (job.request.name.as_str(), job))
        .collect();
    let placed = documents
        .iter()
        .flat_map(|document| listed(&document.value["placed"]));
    let job_of: std::collections::HashMap<_, _> = placed
        .filter_map(|entry| entry["plan"]["name"].as_str().zip(entry["name"].as_str()))
        .collect();
    let request = |plan: &Plan| {
        let name = job_of
            .get(plan.name.as_str())
            .copied()
            .unwrap_or(&plan.name);
        let job = by_name.get(name).ok_or_else(|| {
            InputError::new(
                format!("the workload has no job named {name}"),
                "give the workload that was packed",
            )
        })?;
        Ok(Some(job.request.renamed(&plan.name)))
    };
    plans.iter().map(request).collect()
}
