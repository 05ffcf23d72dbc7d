//! Job traces as they are published.

mod batsim;
mod export;
mod flux;
mod ledger;
mod record;
mod swf;
mod table;

pub use record::Record;

use crate::document::{Document, display, with_text};
use crate::error::refuse;
use crate::{InputError, Result};
use ledger::Ledger;
use std::borrow::Cow;
use std::path::Path;

/// A trace's jobs, and what the user should know about how it was read.
#[derive(Debug, Default)]
pub struct Trace {
    pub records: Vec<Record>,
    /// The cores of one node of the traced machine, if they are known.
    pub node_cores: Option<u64>,
    /// The documents of a workload file, whose jobs depend on the machine.
    pub workload: Vec<Document>,
    pub notes: Vec<String>,
}

impl Trace {
    /// Reads SWF, a table of jobs, `flux jobs --json`, a Batsim workload or a workload file, known by its content.
    pub fn read(path: &Path, processors_per_node: Option<u64>) -> Result<Self> {
        with_text(path, |text| {
            Self::parse(&display(path), text, processors_per_node)
        })
    }

    pub fn parse(file: &str, text: &str, processors_per_node: Option<u64>) -> Result<Self> {
        let text = &*with_unix_lines(text);
        let mut node_cores = processors_per_node;
        let ledger = if let Some(table) = table::Table::find(text) {
            table.read()?
        } else if swf::is_swf(text) {
            let header = swf::Header::read(text, processors_per_node);
            node_cores = Some(header.per_node);
            swf::read(text, &header)?
        } else {
            let documents = documents(file, text)?;
            match foreign_jobs(&documents, processors_per_node)? {
                Some(ledger) => ledger,
                None => return Ok(Self::of_workload(documents, processors_per_node)),
            }
        };
        let (records, notes) = ledger.close()?;
        Ok(Self {
            records,
            node_cores,
            notes,
            workload: Vec::new(),
        })
    }

    fn of_workload(workload: Vec<Document>, processors_per_node: Option<u64>) -> Self {
        let unused = "--processors-per-node has no effect on a workload file";
        Self {
            workload,
            notes: Vec::from_iter(processors_per_node.map(|_| unused.into())),
            ..Self::default()
        }
    }
}

fn with_unix_lines(text: &str) -> Cow<'_, str> {
    if text.contains('\r') {
        text.replace("\r\n", "\n").replace('\r', "\n").into()
    } else {
        text.into()
    }
}

fn documents(file: &str, text: &str) -> Result<Vec<Document>> {
    let documents = Document::parse(file, text).map_err(|error| InputError {
        remedy: "give SWF, a table with Submit, NNodes and Elapsed columns, `flux jobs --json`, a Batsim workload or a workload file".into(),
        ..error
    })?;
    let lists_nothing = |document: &Document| {
        let jobs = document.value["jobs"].as_array();
        jobs.is_some_and(Vec::is_empty)
    };
    if documents.iter().all(lists_nothing) {
        refuse!("the trace is empty"; "{}", export::either());
    }
    Ok(documents)
}

/// The jobs in another program's JSON, or `None` for a workload file.
fn foreign_jobs(documents: &[Document], per_node: Option<u64>) -> Result<Option<Ledger>> {
    let any_job_has = |key: &str| {
        let mut values = documents.iter().map(|document| &document.value);
        values.any(|value| value.get(key).or(value["jobs"][0].get(key)).is_some())
    };
    if any_job_has("t_submit") {
        flux::read(documents).map(Some)
    } else if any_job_has("subtime") {
        batsim::read(documents, per_node.unwrap_or(1)).map(Some)
    } else if any_job_has("job_id") {
        refuse!("warren does not read Slurm's JSON"; "export a table with `{}`", export::SACCT)
    } else {
        Ok(None)
    }
}
