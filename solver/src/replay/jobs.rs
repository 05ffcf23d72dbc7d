//! The jobs of a replay: a trace, scaled, with storage added by a seeded model.

use super::Scenario;
use super::host::{Compute, Host};
use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::sync::Arc;
use warren_model::trace::{Record, Trace};
use warren_model::{Cluster, InputError, Request, RequestBuilder, Result, workload};

/// The jobs to replay, in order of submission.
#[derive(Debug, Clone)]
pub struct Arrivals(pub(super) Vec<Arrival>);

/// A job and its copies. Times are in seconds.
#[derive(Debug, Clone)]
pub(super) struct Arrival {
    name: String,
    pub copies: u64,
    pub submit: f64,
    /// What it would take if it were let run.
    pub runtime: f64,
    /// What it is allowed, and is ended after.
    pub duration: f64,
    pub ask: Ask,
}

/// A year of requests would not fit in memory, so a trace's are built when they are needed.
#[derive(Debug, Clone)]
pub(super) enum Ask {
    Recorded {
        compute: Compute,
        dw: Vec<String>,
        /// The duration that the site's limits judge.
        requested: f64,
    },
    Given(Arc<Request>),
}

impl Arrivals {
    /// How many jobs there are, copies included.
    pub fn len(&self) -> usize {
        self.0.iter().map(|arrival| arrival.copies as usize).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl Arrival {
    /// Copies count from 0.
    pub fn name(&self, copy: u64) -> String {
        match self.copies {
            1 => self.name.clone(),
            _ => format!("{}-{}", self.name, copy + 1),
        }
    }

    pub fn request(&self, copy: u64, cluster: &Cluster, as_flux: Option<u64>) -> Result<Request> {
        let name = self.name(copy);
        match &self.ask {
            Ask::Given(request) => Ok(request.renamed(&name)),
            Ask::Recorded {
                compute,
                dw,
                requested,
            } => RequestBuilder {
                dw: dw.clone(),
                duration: Some(*requested),
                name: Some(name),
                as_flux,
                ..compute.builder()
            }
            .build(cluster)
            .map_err(|e| e.at(format!("job {}", self.name))),
        }
    }
}

/// A trace's jobs under a scenario.
pub fn arrivals(trace: &Trace, cluster: &Cluster, scenario: &Scenario) -> Result<Arrivals> {
    check_storage(trace, cluster, scenario)?;
    check_directives(trace, cluster)?;
    let mut arrivals = recorded(trace, cluster, scenario);
    arrivals.extend(listed(trace, cluster, scenario)?);
    arrivals.sort_by(|a, b| a.submit.total_cmp(&b.submit));
    let first = arrivals.first().map_or(0.0, |arrival| arrival.submit);
    if scenario.load != 1.0 {
        for arrival in &mut arrivals {
            arrival.submit = first + (arrival.submit - first) / scenario.load;
        }
    }
    Ok(Arrivals(arrivals))
}

fn check_storage(trace: &Trace, cluster: &Cluster, scenario: &Scenario) -> Result<()> {
    if scenario.storage.iter().map(|rule| rule.share).sum::<f64>() > 1.0 + 1e-9 {
        return Err(InputError::new(
            "the shares of the storage rules add up to more than 1",
            "lower them; for two file systems in one job, write type=xfs+lustre",
        )
        .in_file("--storage"));
    }
    if !trace.workload.is_empty() && (!scenario.storage.is_empty() || scenario.scale_nodes != 1.0) {
        return Err(InputError::new(
            "a workload file states its own nodes and storage",
            "leave out --storage and --scale-nodes",
        ));
    }
    for rule in &scenario.storage {
        let dw = rule.directives(1, 0.0, scenario.profile.as_ref());
        try_directives(dw, cluster).map_err(|e| e.in_file("--storage"))?;
    }
    Ok(())
}

/// A preset or a profile that the site lacks stops the replay before it has run for hours.
fn check_directives(trace: &Trace, cluster: &Cluster) -> Result<()> {
    let stated = trace.records.iter();
    let stated = stated.filter_map(|record| Some((&record.name, record.dw.as_deref()?)));
    stated.unique_by(|(_, dw)| *dw).try_for_each(|(name, dw)| {
        try_directives(vec![dw.into()], cluster).map_err(|e| e.in_file(format!("job {name}")))
    })
}

fn try_directives(dw: Vec<String>, cluster: &Cluster) -> Result<()> {
    let sample = RequestBuilder {
        dw,
        ..RequestBuilder::nodes(1)
    };
    sample.build(cluster).map(drop)
}

/// The rows of a history, scaled and given storage.
fn recorded(trace: &Trace, cluster: &Cluster, scenario: &Scenario) -> Vec<Arrival> {
    let host = Host::new(trace, cluster);
    let mut records: Vec<_> = trace.records.iter().collect();
    records.sort_by(|a, b| a.submit.total_cmp(&b.submit));
    let mut random = ChaCha8Rng::seed_from_u64(scenario.seed);
    let arrival = |record: &Record| {
        let compute = host.compute(record).scaled(scenario.scale_nodes);
        let drawn = draw_storage(&mut random, compute.nodes, scenario);
        let duration = record.duration.unwrap_or(record.runtime);
        Arrival {
            name: record.name.clone(),
            copies: 1,
            submit: record.submit,
            runtime: record.runtime,
            duration,
            ask: Ask::Recorded {
                compute,
                dw: record.dw.as_deref().map_or(drawn, |dw| vec![dw.into()]),
                // To Flux, a duration of 0 is no limit.
                requested: record.requested.unwrap_or(duration.max(1.0)),
            },
        }
    };
    records.into_iter().map(arrival).collect()
}

/// Every job draws twice, so that runs with other rules give it the same luck.
fn draw_storage(random: &mut ChaCha8Rng, nodes: u64, scenario: &Scenario) -> Vec<String> {
    let (mut which, size): (f64, f64) = (random.random(), random.random());
    let rule = scenario.storage.iter().find(|rule| {
        which -= rule.share;
        which < 0.0
    });
    rule.map_or(Vec::new(), |rule| {
        rule.directives(nodes, size, scenario.profile.as_ref())
    })
}

/// The jobs of a workload file.
fn listed(trace: &Trace, cluster: &Cluster, scenario: &Scenario) -> Result<Vec<Arrival>> {
    let arrival = |job: workload::Job| {
        let (name, duration) = (job.request.name.clone(), job.request.duration);
        let runtime = job.runtime.or(duration).ok_or_else(|| {
            InputError::new(
                format!("the job {name} has no runtime"),
                "give it runtime or duration, in seconds",
            )
        })?;
        Ok(Arrival {
            name,
            copies: job.copies,
            submit: job.submit,
            runtime,
            duration: duration.unwrap_or(runtime),
            ask: Ask::Given(Arc::new(job.request)),
        })
    };
    let jobs = workload::read(&trace.workload, cluster, scenario.as_flux)?.into_iter();
    jobs.filter(|job| job.copies > 0).map(arrival).collect()
}
