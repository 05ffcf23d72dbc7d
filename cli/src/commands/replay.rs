//! `warren replay`.

use super::{progress, sweep};
use crate::args::{self, Replay};
use crate::files::{self, Changes, folder_of, unwritable};
use crate::{Exit, Result, report, stop, tell, text};
use serde::Serialize;
use serde_json::Value;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;
use warren_model::Plan;
use warren_model::trace::Trace;
use warren_solver::TimeLimit;
use warren_solver::replay::{Policy, Ran, Results, Scenario, arrivals, notes, replay};

#[derive(Serialize)]
struct Replayed<'a> {
    kind: &'static str,
    version: u32,
    policy: Policy,
    prediction: bool,
    #[serde(flatten)]
    results: &'a Results,
}

#[derive(Serialize)]
struct PlanLine<'a> {
    name: &'a str,
    submit: f64,
    start: f64,
    end: f64,
    plan: &'a Plan,
}

impl From<args::Policy> for Policy {
    fn from(policy: args::Policy) -> Self {
        match policy {
            args::Policy::Fcfs => Self::Fcfs,
            args::Policy::Easy => Self::Easy,
        }
    }
}

/// Lines that pile up in a file without a name, which vanishes unless the run ends well.
struct Log<'a> {
    path: &'a Path,
    file: BufWriter<File>,
    failure: Option<io::Error>,
}

impl<'a> Log<'a> {
    fn open(path: &'a Path) -> Result<Self> {
        let file = if files::is_stream(path) {
            tempfile::tempfile()
        } else {
            tempfile::tempfile_in(folder_of(path))
        };
        Ok(Self {
            path,
            file: BufWriter::new(file.map_err(|error| unwritable(path, &error.kind().into()))?),
            failure: None,
        })
    }

    fn append(&mut self, write: impl FnOnce(&mut BufWriter<File>) -> io::Result<()>) {
        self.failure = self.failure.take().or_else(|| write(&mut self.file).err());
    }

    fn close(self, changes: &mut Changes<'_>) -> Result<()> {
        let flushed = self.failure.map_or_else(
            || {
                self.file
                    .into_inner()
                    .map_err(io::IntoInnerError::into_error)
            },
            Err,
        );
        changes.copy(
            self.path,
            flushed
                .and_then(|mut file| file.rewind().map(|()| file))
                .map_err(|error| unwritable(self.path, &error))?,
        );
        Ok(())
    }
}

fn write_plan(file: &mut impl Write, ran: &Ran, plan: &Plan) -> io::Result<()> {
    serde_json::to_writer(
        &mut *file,
        &PlanLine {
            name: &ran.name,
            submit: ran.submit,
            start: ran.start,
            end: ran.end,
            plan,
        },
    )?;
    file.write_all(b"\n")
}

/// Writes a job's row, after the headings if it is the first.
fn write_row(file: &mut impl Write, ran: &Ran, is_first: bool) -> io::Result<()> {
    let row = serde_json::to_value(ran)?;
    let columns = || row.as_object().into_iter().flatten();
    // The log flushes once, at its end.
    let mut table = csv::Writer::from_writer(Vec::new());
    if is_first {
        table.write_record(columns().map(|(heading, _)| heading))?;
    }
    table.write_record(columns().map(|(_, value)| cell(value)))?;
    file.write_all(&table.into_inner().map_err(|error| error.into_error())?)
}

fn cell(value: &Value) -> String {
    match value {
        // A spreadsheet would run text that starts like a formula.
        Value::String(text) if text.starts_with(['=', '+', '-', '@', '\t', '\r']) => {
            format!("'{text}")
        }
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

pub fn run(args: &Replay) -> Result<Exit> {
    // A year of jobs is many solves, so the whole is limited only on request.
    let timer = stop::begin(args.solving.limit(f64::INFINITY));
    let cluster = args.machine.load()?;
    let trace = Trace::read(&args.trace, args.processors_per_node)?;
    trace.notes.iter().for_each(|note| tell("note", note));
    let site = Scenario::at(&cluster.site);
    let scenario = Scenario {
        policy: args.policy.map_or(site.policy, Policy::from),
        queue_depth: args.queue_depth.or(site.queue_depth),
        load: args.load,
        scale_nodes: args.scale_nodes,
        storage: args.storage.clone(),
        profile: args.profile.clone(),
        seed: args.seed,
        outages: args.outage.clone(),
        as_flux: args.solving.flux_chunks(&cluster),
        limit: TimeLimit::NONE,
    };
    for note in notes(&trace, &cluster, &scenario) {
        tell("note", &note);
    }
    if !args.vary.is_empty() || args.shard.is_some() {
        return sweep::run(args, &cluster, &trace, &scenario, timer);
    }
    let arrivals = arrivals(&trace, &cluster, &scenario)?;
    files::protect(&args.outputs())?;
    let (mut plans, mut table) = (
        args.plans.as_deref().map(Log::open).transpose()?,
        args.csv.as_deref().map(Log::open).transpose()?,
    );
    let scenario = Scenario {
        limit: timer.search(),
        ..scenario
    };
    let (bar, mut is_first) = (progress(Some(arrivals.len() as u64)), true);
    let results = replay(&cluster, &arrivals, &scenario, &mut |ran, plan| {
        bar.inc(1);
        plans
            .iter_mut()
            .for_each(|log| log.append(|file| write_plan(file, ran, plan)));
        if let Some(log) = &mut table {
            log.append(|file| write_row(file, ran, std::mem::take(&mut is_first)));
        }
    })?;
    drop(bar);
    let mut changes = Changes::default();
    plans
        .into_iter()
        .chain(table)
        .try_for_each(|log| log.close(&mut changes))?;
    let replayed = Replayed {
        kind: "Replay",
        version: 1,
        policy: scenario.policy,
        prediction: scenario.as_flux.is_some(),
        results: &results,
    };
    args.output.deliver(
        &replayed,
        changes,
        || text::replay(&results, replayed.prediction),
        || report::replay(&results),
    )?;
    Ok(if results.finished {
        Exit::Answered
    } else {
        Exit::NoVerdict
    })
}
