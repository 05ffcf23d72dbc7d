//! Workload files: many jobs, each any request that `solve` takes.

use crate::document::{Document, Kind};
use crate::error::refuse;
use crate::formats::kube::object_name;
use crate::syntax::typed;
use crate::syntax::{Count, grouped, parse_duration};
use crate::syntax::{item_path, listed, text_of};
use crate::{Cluster, InputError, Request, RequestBuilder, Result, limits};
use rustc_hash::FxHashSet;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::Value;
use std::path::Path;

const REMEDY: &str = "see docs/planning.md for the keys of a job";

/// The file as a whole. A bare list of jobs, or one job to a line, works too.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct WorkloadFile {
    /// `Workload`.
    pub kind: Option<String>,
    /// 1.
    pub version: Option<u32>,
    pub jobs: Vec<JobEntry>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JobEntry {
    name: Option<Value>,
    /// Whole nodes: a number or a range.
    #[schemars(with = "Option<Value>")]
    nodes: Option<Count>,
    /// An RFC 46 shape.
    shape: Option<String>,
    /// A path, or the document itself.
    #[serde(default)]
    jobspec: Value,
    /// `#DW` directives or presets: one, or a list.
    #[serde(default)]
    dw: Value,
    /// Paths or documents: one, or a list.
    #[serde(default)]
    breakdowns: Value,
    chassis: Option<u64>,
    /// RFC 35 queries: one, or a list.
    #[serde(default)]
    requires: Value,
    queue: Option<String>,
    /// So many OSTs in each Lustre file system.
    osts: Option<u64>,
    /// The scale of each Lustre file system's OSTs, from 1 to 10.
    scale: Option<u64>,
    #[serde(default)]
    spread: bool,
    /// 1 by default.
    copies: Option<u64>,
    /// The value of one copy; by default its least number of nodes.
    weight: Option<f64>,
    /// Seconds, or a duration such as `2h`.
    submit: Option<Value>,
    /// What the job really took.
    runtime: Option<Value>,
    /// What it asked for; by default its runtime.
    duration: Option<Value>,
}

/// A weight or a sum of weights, exact to three decimals.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Worth(u64);

impl Worth {
    pub const fn new(whole: u64) -> Self {
        Self(whole.saturating_mul(1000))
    }

    pub const fn from_thousandths(thousandths: u64) -> Self {
        Self(thousandths)
    }

    pub const fn thousandths(self) -> u64 {
        self.0
    }

    pub fn as_f64(self) -> f64 {
        self.0 as f64 / 1000.0
    }
}

impl Serialize for Worth {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        if self.0.is_multiple_of(1000) {
            serializer.serialize_u64(self.0 / 1000)
        } else {
            serializer.serialize_f64(self.as_f64())
        }
    }
}

impl std::fmt::Display for Worth {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let fraction = format!(".{:03}", self.0 % 1000);
        let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
        write!(f, "{}{fraction}", grouped(self.0 / 1000))
    }
}

/// One job of a workload.
#[derive(Debug, Clone)]
pub struct Job {
    pub request: Request,
    pub copies: u64,
    /// The value of one copy, if the file gives one.
    pub weight: Option<Worth>,
    pub submit: f64,
    pub runtime: Option<f64>,
}

impl Job {
    pub fn new(request: Request) -> Self {
        Self {
            request,
            copies: 1,
            weight: None,
            submit: 0.0,
            runtime: None,
        }
    }
}

/// Reads the jobs in these documents. Paths in them are relative to their file.
pub fn read(documents: &[Document], cluster: &Cluster, as_flux: Option<u64>) -> Result<Vec<Job>> {
    check_length(documents)?;
    let mut jobs = Vec::new();
    let mut names = FxHashSet::default();
    for document in documents {
        let entries = match document.kind {
            Kind::Workload => {
                let file: WorkloadFile = document.typed(REMEDY)?;
                if file.version.is_some_and(|version| version != 1) {
                    return Err(document.blame(InputError::new(
                        "the workload's version is not 1",
                        "this warren reads version 1",
                    )));
                }
                file.jobs
                    .into_iter()
                    .enumerate()
                    .map(|(index, entry)| (format!("jobs[{index}]"), entry))
                    .collect()
            }
            Kind::Unknown => {
                vec![(
                    String::new(),
                    typed(&document.value, REMEDY).map_err(|e| document.blame(e))?,
                )]
            }
            _ => return Err(document.misplaced("a workload")),
        };
        for (place, entry) in entries {
            let mut name = entry
                .name
                .as_ref()
                .map_or_else(|| format!("job-{}", jobs.len() + 1), text_of);
            // Each job's Servers are named after it.
            while !names.insert(object_name(&name)) {
                name = format!(
                    "{}-{}",
                    name.chars().take(150).collect::<String>(),
                    jobs.len() + 1
                );
            }
            let mut job = entry
                .build(name, document, cluster, as_flux)
                .map_err(|e| within(e, document, &place))?;
            job.request.listed_at(document, &place);
            jobs.push(job);
        }
    }
    if jobs
        .iter()
        .map(|job| job.copies)
        .fold(0, u64::saturating_add)
        > limits::JOBS
    {
        refuse!("the workload has more than {} jobs", limits::JOBS; "lower its `copies`");
    }
    Ok(jobs)
}

fn check_length(documents: &[Document]) -> Result<()> {
    let entries = |document: &Document| listed(&document.value["jobs"]).len().max(1);
    if documents.iter().map(entries).sum::<usize>() > limits::ENTRIES {
        refuse!("the workload lists more than {} jobs", grouped(limits::ENTRIES as u64); "list equal jobs once, with `copies`; `replay` also takes a table of jobs");
    }
    Ok(())
}

/// Blames a job, keeping the name of any file or field that it refers to.
fn within(error: InputError, document: &Document, place: &str) -> InputError {
    let inner = [error.file.trim_start_matches('-'), &error.place]
        .into_iter()
        .filter(|part| !part.is_empty())
        .collect::<Vec<_>>()
        .join(": ");
    document.blame(
        InputError {
            file: String::new(),
            place: inner,
            ..error
        }
        .at(place),
    )
}

fn seconds(value: Option<&Value>, key: &str) -> Result<Option<f64>> {
    let seconds = value
        .map(|value| parse_duration(&text_of(value)))
        .transpose()
        .map_err(|e| e.at(key))?;
    if key != "duration" && seconds.is_some_and(|seconds| seconds > limits::SECONDS) {
        return Err(InputError::new(
            "it is more than 10^12 seconds",
            "give a finite time in seconds",
        )
        .at(key));
    }
    Ok(seconds)
}

fn has_duration(jobspec: &Document) -> bool {
    let duration = &jobspec.value["attributes"]["system"]["duration"];
    !duration.is_null() && duration.as_f64() != Some(0.0)
}

impl JobEntry {
    fn build(
        self,
        name: String,
        document: &Document,
        cluster: &Cluster,
        as_flux: Option<u64>,
    ) -> Result<Job> {
        let folder = Path::new(&*document.file).parent().unwrap_or(Path::new(""));
        let mut documents = Vec::new();
        for (key, value) in [("jobspec", &self.jobspec), ("breakdowns", &self.breakdowns)] {
            for (index, item) in listed(value).iter().enumerate() {
                match item.as_str() {
                    Some(path) => documents.extend(Document::read(&[folder.join(path)])?),
                    None => documents.push(Document {
                        place: item_path(key, value, index),
                        ..Document::from_value("", item.clone())
                    }),
                }
            }
        }
        let weight = self.weight.map(|weight| weight * 1000.0);
        if weight.is_some_and(|weight| {
            !(0.0..=1e12).contains(&weight) || (weight - weight.round()).abs() > 1e-3
        }) {
            return Err(InputError::new(
                "the weight is out of range",
                "use a number from 0 to 10^9 with at most three decimals",
            )
            .at("weight"));
        }
        let runtime = seconds(self.runtime.as_ref(), "runtime")?;
        let duration = seconds(self.duration.as_ref(), "duration")?
            .or(runtime.filter(|_| !documents.iter().any(has_duration)));
        let texts = |value: &Value| listed(value).iter().map(text_of).collect();
        let builder = RequestBuilder {
            documents,
            as_flux,
            nodes: self.nodes,
            shape: self.shape,
            dw: texts(&self.dw),
            chassis: self.chassis,
            requires: texts(&self.requires),
            queue: self.queue,
            osts: self.osts,
            scale: self.scale,
            duration,
            name: Some(name),
            spread: self.spread,
            ..RequestBuilder::default()
        };
        Ok(Job {
            request: builder.build(cluster)?,
            copies: self.copies.unwrap_or(1),
            weight: weight.map(|weight| Worth::from_thousandths(weight.round() as u64)),
            submit: seconds(self.submit.as_ref(), "submit")?.unwrap_or(0.0),
            runtime,
        })
    }
}
