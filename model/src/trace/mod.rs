//! Job traces as they are published.

mod swf;
mod table;
mod times;

use crate::document::{Document, Kind, display, with_text};
use crate::error::refuse;
use crate::syntax::counted;
use crate::{Result, limits};
use serde::Deserialize;
use std::path::Path;

/// A job that ran on whole nodes. Times are in seconds.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    pub name: String,
    pub nodes: u64,
    pub submit: f64,
    pub runtime: f64,
    /// The time that it asked for, if it was limited.
    pub duration: Option<f64>,
}

/// A trace's jobs, and what the user should know about how it was read.
#[derive(Debug, Default)]
pub struct Trace {
    pub records: Vec<Record>,
    /// The documents of a workload file, whose jobs depend on the machine.
    pub workload: Vec<Document>,
    pub notes: Vec<String>,
}

#[derive(Deserialize)]
struct FluxJob {
    id: Option<u64>,
    jobid: Option<String>,
    t_submit: f64,
    t_run: Option<f64>,
    t_cleanup: Option<f64>,
    runtime: Option<f64>,
    nnodes: Option<u64>,
    duration: Option<f64>,
}

impl Trace {
    /// Reads SWF, CSV, `sacct` output, `flux jobs --json` or a workload file, known by its content.
    pub fn read(path: &Path, processors_per_node: Option<u64>) -> Result<Self> {
        with_text(path, |text| {
            Self::parse(&display(path), text, processors_per_node)
        })
    }

    pub fn parse(file: &str, text: &str, processors_per_node: Option<u64>) -> Result<Self> {
        let (mut trace, text) = (
            Self::default(),
            &text.replace("\r\n", "\n").replace('\r', "\n"),
        );
        let rows = match table::Table::find(text) {
            Some(table) => table.records()?,
            None if swf::is_swf(text) => swf::records(text, processors_per_node, &mut trace.notes)?,
            None => {
                let documents = Document::parse(file, text).map_err(|mut error| {
                    error.remedy = "give SWF, a table with Submit, NNodes and Elapsed columns, `flux jobs --json` or a workload file".into();
                    error
                })?;
                let is_flux = |document: &Document| {
                    document
                        .value
                        .get("t_submit")
                        .or(document.value["jobs"][0].get("t_submit"))
                        .is_some()
                };
                if !documents.iter().any(is_flux) {
                    return Ok(Self {
                        workload: documents,
                        ..trace
                    });
                }
                flux_records(&documents)?
            }
        };
        trace.with_rows(rows)
    }

    /// A row is `None` for a job that cannot be replayed.
    fn with_rows(mut self, rows: Vec<Option<Record>>) -> Result<Self> {
        let listed = rows.len() as u64;
        if listed > limits::JOBS {
            refuse!("the trace has more than {} jobs", limits::JOBS; "split it");
        }
        self.records = rows.into_iter().flatten().collect();
        if let Some(record) = self.records.iter().find(|record| {
            !(record.submit.abs() <= 1e12
                && record.runtime <= 1e12
                && record.nodes <= limits::COUNT)
        }) {
            refuse!("job {} has a time above 10^12 seconds or an absurd size", record.name; "correct or remove it");
        }
        if self.records.is_empty() {
            refuse!("the trace has no job that ran"; "export it again, for a period in which jobs ended");
        }
        match listed - self.records.len() as u64 {
            0 => {}
            skipped => self.notes.push(format!(
                "{} never ran or gave no size or time, and were left out",
                counted(skipped, "job")
            )),
        }
        Ok(self)
    }
}

fn flux_records(documents: &[Document]) -> Result<Vec<Option<Record>>> {
    #[derive(Deserialize)]
    struct Listing {
        jobs: Vec<FluxJob>,
    }
    const REMEDY: &str = "write it with `flux jobs -a --json`";
    let mut jobs = Vec::new();
    for document in documents {
        jobs.extend(if document.kind == Kind::Workload {
            document.typed::<Listing>(REMEDY)?.jobs
        } else {
            vec![document.typed(REMEDY)?]
        });
    }
    let record = |job: FluxJob| {
        let ran = job.t_run.filter(|&start| start > 0.0);
        let runtime = ran
            .zip(job.t_cleanup.filter(|&end| end > 0.0))
            .map(|(start, end)| end - start)
            .or(job
                .runtime
                .filter(|&runtime| ran.is_some() || runtime > 0.0));
        Some(Record {
            name: job
                .jobid
                .or(job.id.map(|id| id.to_string()))
                .unwrap_or_default(),
            nodes: job.nnodes.filter(|&nodes| nodes > 0)?,
            submit: job.t_submit,
            runtime: runtime.filter(|&runtime| runtime >= 0.0)?,
            duration: job.duration.filter(|&duration| duration > 0.0),
        })
    };
    Ok(jobs.into_iter().map(record).collect())
}
