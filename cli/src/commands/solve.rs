//! `warren solve`.

use super::{TIME_LIMIT, json, yaml};
use crate::args::Solve;
use crate::files::{self, Changes, unwritable};
use crate::{Exit, Result, report, stop, tell, text};
use serde_json::Value;
use std::path::Path;
use warren_model::plan::RunOn;
use warren_model::{Cluster, Plan, Request, RequestBuilder};
use warren_solver::{Options, Submission, Weights, export_model, solve, submission};

pub fn run(args: &Solve) -> Result<Exit> {
    let timer = stop::begin(args.solving.limit(TIME_LIMIT));
    let cluster = args.machine.load()?;
    let request = RequestBuilder {
        start: args.start,
        ..args.request.builder(args.solving.flux_chunks(&cluster))?
    }
    .build(&cluster)?;
    files::protect(&args.outputs())?;

    let mut plan = solve(
        &cluster,
        &request,
        &Options {
            limit: timer.search(),
            ..Options::default()
        },
    )?;
    let mut changes = Changes::default();
    if let Some(path) = &args.write_model {
        changes.write(path, model(&cluster, &request, &plan, path)?);
    }
    if let Some((folder, paths)) = args.out.as_ref().zip(args.plan_files()) {
        let run_on = if args.unpinned {
            RunOn::AnyNodes
        } else {
            RunOn::PlannedNodes
        };
        let Submission { jobspec, notes } =
            submission(&cluster, &request, &plan, run_on, &timer.search());
        plan.notes.extend(notes);
        changes.create_folder(folder);
        for (path, content) in paths.iter().zip(out_contents(&plan, jobspec.as_ref())?) {
            match content {
                Some(content) => changes.write(path, content),
                None => changes.remove(path),
            }
        }
    }
    args.output.deliver(
        &plan,
        changes,
        || text::plan(&cluster, &plan),
        || report::plan(&cluster, &plan),
    )?;
    Ok(plan.status.into())
}

/// The content of each of [`Solve::plan_files`] that the plan has.
fn out_contents(plan: &Plan, jobspec: Option<&Value>) -> Result<[Option<String>; 5]> {
    let servers = plan.servers.iter().map(yaml).collect::<Result<Vec<_>>>()?;
    Ok([
        plan.r.as_ref().map(json).transpose()?,
        (!servers.is_empty()).then(|| servers.join("---\n")),
        plan.computes.as_ref().map(yaml).transpose()?,
        jobspec.map(json).transpose()?,
        Some(json(plan)?),
    ])
}

/// HiGHS writes only to a path, so the model goes through a scratch folder.
fn model(cluster: &Cluster, request: &Request, plan: &Plan, path: &Path) -> Result<Vec<u8>> {
    stop::undisturbed(|| {
        let scratch = tempfile::tempdir().map_err(|error| unwritable(path, &error))?;
        let draft = scratch
            .path()
            .join("model")
            .with_extension(path.extension().unwrap_or_default().to_ascii_lowercase());
        let Weights { node, chassis } = export_model(cluster, request, plan, &draft)?;
        let nodes = if node > 0 {
            format!("{node} x nodes + ")
        } else {
            String::new()
        };
        tell(
            "note",
            &format!("the model minimises {nodes}{chassis} x chassis + remote allocations"),
        );
        Ok(std::fs::read(&draft).map_err(|error| unwritable(path, &error))?)
    })
}
