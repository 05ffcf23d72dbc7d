//! `warren fit`, `pack` and `size`.

use super::{TIME_LIMIT, progress, tell_notes};
use crate::args::{self, Find};
use crate::files::Changes;
use crate::stop::Timer;
use crate::{Exit, Result, report, stop, text};
use warren_model::document::Document;
use warren_model::workload::{self, Job};
use warren_model::{Cluster, InputError};
use warren_solver::planning::{self, Run};

fn watched<T>(timer: Timer, lose: u64, work: impl FnOnce(&Run<'_>) -> T) -> T {
    let bar = progress(None);
    work(&Run {
        limit: timer.search(),
        lose,
        progress: &|message| bar.set_message(message),
    })
}

pub fn fit(args: &args::Fit) -> Result<Exit> {
    let timer = stop::begin(args.solving.limit(TIME_LIMIT));
    let cluster = args.machine.load()?;
    let mut request = args
        .request
        .builder(args.solving.flux_chunks(&cluster))?
        .build(&cluster)?;
    if request.has_budget() {
        request.notes.push("Fluxion's charge is one job's, so copies may use any rabbit's free space, as with --anywhere".into());
    }
    tell_notes([&request]);

    let fit = watched(timer, args.lose, |run| {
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

fn read(args: &args::Pack) -> Result<(Timer, Cluster, Vec<Job>)> {
    let timer = stop::begin(args.solving.limit(TIME_LIMIT));
    let cluster = args.machine.load()?;
    let jobs = workload::read(
        &Document::read(&args.workload)?,
        &cluster,
        args.solving.flux_chunks(&cluster),
    )?;
    tell_notes(jobs.iter().map(|job| &job.request));
    if jobs.is_empty() {
        return Err(
            InputError::new("the workload has no jobs", "list them under `jobs`")
                .in_file(args.workload[0].display())
                .into(),
        );
    }
    Ok((timer, cluster, jobs))
}

pub fn pack(args: &args::Pack) -> Result<Exit> {
    let (timer, cluster, jobs) = read(args)?;
    let pack = watched(timer, 0, |run| planning::pack(&cluster, &jobs, run))?;
    args.output.deliver(
        &pack,
        Changes::default(),
        || text::pack(&cluster, &pack),
        || report::pack(&cluster, &pack),
    )?;
    Ok(pack.status.into())
}

pub fn size(args: &args::Size) -> Result<Exit> {
    let (timer, cluster, jobs) = read(&args.pack)?;
    let find = match args.find {
        Find::Chassis => planning::Find::Chassis,
        Find::Capacity => planning::Find::Capacity,
        Find::Headroom => planning::Find::Headroom,
        Find::PerNode => planning::Find::PerNode,
    };
    let size = watched(timer, args.lose, |run| {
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
