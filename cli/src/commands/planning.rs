//! `warren fit`, `pack` and `size`.

use super::{TIME_LIMIT, progress};
use crate::args::{self, Find};
use crate::files::Changes;
use crate::{Exit, Result, report, stop, text};
use warren_model::document::Document;
use warren_model::workload::{self, Job};
use warren_model::{Cluster, InputError};
use warren_solver::Deadline;
use warren_solver::planning::{self, Run};

fn watched<T>(deadline: Deadline, lose: u64, work: impl FnOnce(&Run<'_>) -> T) -> T {
    stop::finished_reading();
    let bar = progress(None);
    work(&Run {
        deadline,
        lose,
        progress: &|message| bar.set_message(message),
    })
}

pub fn fit(args: &args::Fit) -> Result<Exit> {
    let deadline = stop::begin(args.solving.limit(TIME_LIMIT));
    let cluster = args.machine.load()?;
    let request = args
        .request
        .builder(args.solving.flux_chunks())?
        .build(&cluster)?;
    let fit = watched(deadline, args.lose, |run| {
        planning::fit(&cluster, &request, run)
    })?;
    args.output.deliver(
        &fit,
        Changes::default(),
        || text::fit(&fit),
        || report::fit(&cluster, &fit),
    )?;
    Ok(fit.status.into())
}

fn read(args: &args::Pack) -> Result<(Deadline, Cluster, Vec<Job>)> {
    let deadline = stop::begin(args.solving.limit(TIME_LIMIT));
    let cluster = args.machine.load()?;
    let jobs = workload::read(
        &Document::read(&args.workload)?,
        &cluster,
        args.solving.flux_chunks(),
    )?;
    if jobs.is_empty() {
        return Err(
            InputError::new("the workload has no jobs", "list them under `jobs`")
                .in_file(args.workload[0].display())
                .into(),
        );
    }
    Ok((deadline, cluster, jobs))
}

pub fn pack(args: &args::Pack) -> Result<Exit> {
    let (deadline, cluster, jobs) = read(args)?;
    let pack = watched(deadline, 0, |run| planning::pack(&cluster, &jobs, run))?;
    args.output.deliver(
        &pack,
        Changes::default(),
        || text::pack(&cluster, &pack),
        || report::pack(&cluster, &pack),
    )?;
    Ok(pack.status.into())
}

pub fn size(args: &args::Size) -> Result<Exit> {
    let (deadline, cluster, jobs) = read(&args.pack)?;
    let find = match args.find {
        Find::Chassis => planning::Find::Chassis,
        Find::Capacity => planning::Find::Capacity,
        Find::Headroom => planning::Find::Headroom,
        Find::PerNode => planning::Find::PerNode,
    };
    let size = watched(deadline, args.lose, |run| {
        planning::size(&cluster, &jobs, find, run)
    })?;
    let cluster = size.cluster.as_ref().unwrap_or(&cluster);
    args.pack.output.deliver(
        &size,
        Changes::default(),
        || text::size(cluster, &size),
        || report::size(cluster, &size),
    )?;
    Ok(size.status.into())
}
