//! What `flux jobs --json` prints.

use super::export;
use super::ledger::{Ledger, Remark, Row};
use super::record::Record;
use crate::Result;
use crate::document::Document;
use crate::syntax::{listed, typed};
use serde::Deserialize;
use serde_json::Value;

/// The `expiration` of a job without a limit, as Fluxion writes it.
const NEVER: f64 = 9_223_372_036.0;
/// A scheduler reads its clock a moment before the job runs, and Fluxion drops the fraction.
const CLOCK_SLACK: f64 = 5.0;

const KEYS: [&str; 11] = [
    "id",
    "jobid",
    "t_submit",
    "t_run",
    "t_cleanup",
    "runtime",
    "nnodes",
    "ncores",
    "duration",
    "expiration",
    "queue",
];

#[derive(Deserialize)]
struct Job {
    id: Option<u64>,
    jobid: Option<String>,
    t_submit: f64,
    t_run: Option<f64>,
    t_cleanup: Option<f64>,
    runtime: Option<f64>,
    nnodes: Option<u64>,
    ncores: Option<u64>,
    duration: Option<f64>,
    expiration: Option<f64>,
    queue: Option<String>,
}

/// Flux writes 0 for a time that has not come.
fn set(time: Option<f64>) -> Option<f64> {
    time.filter(|&time| time > 0.0)
}

impl Job {
    /// When a running job's limit is changed, `expiration` follows and `duration` does not.
    fn limit(&self) -> Option<f64> {
        let (asked, start) = (set(self.duration), set(self.t_run));
        let Some((start, expiration)) = start.zip(self.expiration) else {
            return asked;
        };
        let allowed = Some(expiration - start).filter(|&time| time > 0.0 && expiration < NEVER);
        match (asked, allowed) {
            (Some(asked), Some(allowed)) if (asked - allowed).abs() < CLOCK_SLACK => Some(asked),
            (_, None) if (1.0..NEVER).contains(&expiration) => asked,
            _ => allowed,
        }
    }

    fn row(self, number: usize) -> Row {
        let (start, end) = (set(self.t_run), set(self.t_cleanup));
        if start.or(set(self.runtime)).is_none() {
            return Row::LeftOut(Remark::NeverRan);
        }
        let runtime = start.zip(end).map(|(start, end)| end - start);
        let nodes = self.nnodes.filter(|&nodes| nodes > 0);
        let Some((nodes, runtime)) = nodes.zip(runtime.or(self.runtime)) else {
            return Row::LeftOut(Remark::Incomplete);
        };
        let record = Record {
            nodes,
            runtime,
            cores: self.ncores.unwrap_or(0),
            submit: self.t_submit,
            duration: self.limit(),
            requested: set(self.duration),
            queue: self.queue.filter(|name| !name.is_empty()).map(Into::into),
            name: (self.jobid).unwrap_or_else(|| self.id.unwrap_or(number as u64).to_string()),
            ..Record::default()
        };
        if start.is_some() && end.is_none() {
            Row::Inexact(record, Remark::StillRunning)
        } else {
            Row::Job(record)
        }
    }
}

/// A listing has its jobs under `jobs`, and one job that was asked for by id stands alone.
fn jobs_in(document: &Document) -> &[Value] {
    match document.value.get("jobs") {
        Some(jobs) if document.value.get("t_submit").is_none() => listed(jobs),
        _ => listed(&document.value),
    }
}

pub(super) fn read(documents: &[Document]) -> Result<Ledger> {
    let remedy = format!("write the file with `{}`", export::FLUX);
    let jobs = || documents.iter().flat_map(jobs_in);
    let mut ledger = Ledger::default();
    for (number, job) in (1..).zip(jobs()) {
        let row = typed(job, &remedy).map(|job: Job| job.row(number));
        ledger.enter(format_args!("job {number}"), row)?;
    }
    ledger.merge_repeats(|_| true);
    ledger.list_keys(jobs(), &KEYS);
    if jobs().count() == export::FLUX_DEFAULT_COUNT {
        let note = format!("`flux jobs` stops at 1,000 jobs by default; for all, {remedy}");
        ledger.notes.push(note);
    }
    Ok(ledger)
}
