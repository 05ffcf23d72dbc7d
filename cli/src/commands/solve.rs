//! `warren solve`.

use super::{TIME_LIMIT, json, yaml};
use crate::args::Solve;
use crate::files::{self, Changes, unwritable};
use crate::{Exit, Result, report, stop, tell, text};
use std::path::Path;
use warren_model::{Cluster, Plan, Request, RequestBuilder};
use warren_solver::{Options, Weights, export_model, solve};

/// `plan.json` comes last, so that it never stands beside an older plan's files.
const OUT_FILES: [&str; 5] = [
    "R.json",
    "servers.yaml",
    "computes.yaml",
    "jobspec.json",
    "plan.json",
];

pub fn run(args: &Solve) -> Result<Exit> {
    let timer = stop::begin(args.solving.limit(TIME_LIMIT));
    let out_files: Vec<_> = args
        .out
        .iter()
        .flat_map(|folder| OUT_FILES.map(|name| folder.join(name)))
        .collect();
    files::protect(
        out_files.iter().map(|path| &**path),
        &args.machine.inputs_with(&args.request.files),
    )?;
    let cluster = args.machine.load()?;
    let request = RequestBuilder {
        start: args.start,
        ..args.request.builder(args.solving.flux_chunks(&cluster))?
    }
    .build(&cluster)?;

    let plan = solve(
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
    if let Some(folder) = &args.out {
        std::fs::create_dir_all(folder).map_err(|error| unwritable(folder, &error))?;
        for (path, content) in out_files
            .iter()
            .zip(out_contents(&cluster, &request, &plan)?)
        {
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

/// The content of each of [`OUT_FILES`] that the plan has.
fn out_contents(cluster: &Cluster, request: &Request, plan: &Plan) -> Result<[Option<String>; 5]> {
    let servers = plan.servers.iter().map(yaml).collect::<Result<Vec<_>>>()?;
    Ok([
        plan.r.as_ref().map(json).transpose()?,
        (!servers.is_empty()).then(|| servers.join("---\n")),
        plan.computes.as_ref().map(yaml).transpose()?,
        request
            .pinned_jobspec(cluster, plan)
            .as_ref()
            .map(json)
            .transpose()?,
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
