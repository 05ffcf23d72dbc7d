//! The jobs of a replay: a trace, scaled, with storage added by a seeded model.

use super::Scenario;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;
use warren_model::syntax::parse_duration;
use warren_model::trace::Trace;
use warren_model::{Bytes, Cluster, InputError, Request, RequestBuilder, Result, workload};

/// One job to replay. Times are in seconds.
#[derive(Debug, Clone)]
pub struct Arrival {
    pub name: String,
    pub submit: f64,
    /// What it would take if it were let run.
    pub runtime: f64,
    /// What it asked for, and is ended after.
    pub duration: f64,
    ask: Ask,
}

/// A year of requests would not fit in memory, so a trace's are built as they arrive.
#[derive(Debug, Clone)]
enum Ask {
    Nodes(u64, Vec<String>),
    Given(Arc<Request>),
}

/// A share of the jobs, and the storage that each of them asks for.
#[derive(Debug, Clone, PartialEq)]
pub struct StorageRule {
    share: f64,
    /// File system types, or else `preset` is set.
    types: Vec<String>,
    gib: RangeInclusive<u64>,
    per_node: bool,
    profile: Option<String>,
    preset: Option<String>,
}

/// Rabbits that take no new allocations for a while, in seconds after the first submission.
#[derive(Debug, Clone, PartialEq)]
pub struct Outage {
    pub rabbits: String,
    pub from: f64,
    pub to: f64,
}

impl FromStr for StorageRule {
    type Err = InputError;

    /// `share=0.3,type=lustre,per-node=64GiB-800GiB`, with `total=` for a size in all, or `dw=` for a preset or directive.
    fn from_str(text: &str) -> Result<Self> {
        let bad = |problem: String| {
            InputError::new(
                problem,
                "write share=0.3,type=lustre,per-node=64GiB-800GiB; or total=SIZE, profile=NAME, dw=PRESET",
            )
        };
        let mut rule = Self {
            share: 1.0,
            types: Vec::new(),
            gib: 0..=0,
            per_node: true,
            profile: None,
            preset: None,
        };
        for item in text.split(',').map(str::trim) {
            match item
                .split_once('=')
                .map(|(key, value)| (key.trim().to_lowercase(), value.trim()))
                .as_ref()
                .map(|(key, value)| (key.as_str(), *value))
            {
                Some(("share", value)) => {
                    let share = value.strip_suffix('%').map_or(value.parse(), |percent| {
                        percent.parse().map(|percent: f64| percent / 100.0)
                    });
                    rule.share = share
                        .ok()
                        .filter(|share| (0.0..=1.0).contains(share))
                        .ok_or_else(|| bad(format!("the share {value} is not from 0 to 1")))?;
                }
                Some(("type", value)) => {
                    rule.types = value.split('+').map(str::to_lowercase).collect()
                }
                Some((key @ ("per-node" | "total"), value)) => {
                    let (least, most) = value.split_once('-').unwrap_or((value, value));
                    let (least, most) = (least.parse::<Bytes>()?, most.parse::<Bytes>()?);
                    if least.0 < 1 << 20 || most < least {
                        return Err(bad(format!(
                            "{value} is not a size or an ascending range of sizes, each with its unit"
                        )));
                    }
                    (rule.gib, rule.per_node) = (
                        least.pieces(Bytes::GIB)..=most.pieces(Bytes::GIB),
                        key == "per-node",
                    );
                }
                Some(("profile", value)) => rule.profile = Some(value.into()),
                Some(("dw", value)) => rule.preset = Some(value.into()),
                _ => return Err(bad(format!("{item:?} is not part of a storage rule"))),
            }
        }
        let sized = !rule.types.is_empty() && *rule.gib.end() > 0;
        if sized == rule.preset.is_some() {
            Err(bad("the rule needs a type with a size, or else dw".into()))
        } else {
            Ok(rule)
        }
    }
}

impl StorageRule {
    /// `draw` is from 0 to 1, and picks the size.
    fn directives(&self, nodes: u64, draw: f64, profile: Option<&String>) -> Vec<String> {
        let gib = self.gib.start() + (draw * (self.gib.end() - self.gib.start() + 1) as f64) as u64;
        let profile = self
            .profile
            .as_ref()
            .or(profile)
            .map_or(String::new(), |name| format!(" profile={name}"));
        let directive = |(index, kind): (usize, &String)| {
            let capacity = match (kind == "lustre", self.per_node) {
                (true, true) => gib.saturating_mul(nodes),
                (false, false) => gib.div_ceil(nodes),
                _ => gib,
            };
            format!(
                "#DW jobdw type={kind} capacity={}GiB name={kind}{index}{profile}",
                capacity.min(1 << 30)
            )
        };
        self.types
            .iter()
            .enumerate()
            .map(directive)
            .chain(self.preset.clone())
            .collect()
    }
}

impl FromStr for Outage {
    type Err = InputError;

    /// `rabbit[1-4]:2d:3d`.
    fn from_str(text: &str) -> Result<Self> {
        let bad = || {
            InputError::new(
                format!("{text:?} is not an outage"),
                "write RABBITS:FROM:TO with times after the first submission, such as rabbit[1-4]:2d:60h",
            )
        };
        let [rabbits, from, to] = text.split(':').collect::<Vec<_>>()[..] else {
            return Err(bad());
        };
        Some(Self {
            rabbits: rabbits.into(),
            from: parse_duration(from)?,
            to: parse_duration(to)?,
        })
        .filter(|outage| outage.from < outage.to)
        .ok_or_else(bad)
    }
}

impl Arrival {
    pub fn request(&self, cluster: &Cluster, as_flux: Option<u64>) -> Result<Request> {
        match &self.ask {
            Ask::Given(request) => Ok(request.renamed(&self.name)),
            Ask::Nodes(nodes, dw) => RequestBuilder {
                dw: dw.clone(),
                name: Some(self.name.clone()),
                as_flux,
                ..RequestBuilder::nodes(*nodes)
            }
            .build(cluster),
        }
    }
}

/// A trace's jobs under a scenario, in order of submission.
pub fn arrivals(trace: &Trace, cluster: &Cluster, scenario: &Scenario) -> Result<Vec<Arrival>> {
    check_storage(trace, cluster, scenario)?;
    let mut arrivals = recorded(trace, scenario);
    arrivals.extend(listed(trace, cluster, scenario)?);
    arrivals.sort_by(|a, b| a.submit.total_cmp(&b.submit));
    let first = arrivals.first().map_or(0.0, |arrival| arrival.submit);
    if scenario.load != 1.0 {
        for arrival in &mut arrivals {
            arrival.submit = first + (arrival.submit - first) / scenario.load;
        }
    }
    Ok(arrivals)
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
        let sample = RequestBuilder {
            dw: rule.directives(1, 0.0, scenario.profile.as_ref()),
            ..RequestBuilder::nodes(1)
        };
        sample.build(cluster).map_err(|e| e.in_file("--storage"))?;
    }
    Ok(())
}

/// The rows of a history, scaled and given storage.
fn recorded(trace: &Trace, scenario: &Scenario) -> Vec<Arrival> {
    let mut records: Vec<_> = trace.records.iter().collect();
    records.sort_by(|a, b| a.submit.total_cmp(&b.submit));
    let mut random = ChaCha8Rng::seed_from_u64(scenario.seed);
    let mut arrivals = Vec::new();
    for record in records {
        // Every job draws twice, so that runs with other rules give it the same luck.
        let (mut which, size): (f64, f64) = (random.random(), random.random());
        let nodes = ((record.nodes as f64 * scenario.scale_nodes).round() as u64)
            .clamp(1, warren_model::limits::COUNT);
        let rule = scenario.storage.iter().find(|rule| {
            which -= rule.share;
            which < 0.0
        });
        let ask = Ask::Nodes(
            nodes,
            rule.map_or(Vec::new(), |rule| {
                rule.directives(nodes, size, scenario.profile.as_ref())
            }),
        );
        arrivals.push(Arrival {
            name: record.name.clone(),
            submit: record.submit,
            runtime: record.runtime,
            duration: record.duration.unwrap_or(record.runtime),
            ask,
        });
    }
    arrivals
}

/// The jobs of a workload file.
fn listed(trace: &Trace, cluster: &Cluster, scenario: &Scenario) -> Result<Vec<Arrival>> {
    let mut arrivals = Vec::new();
    for job in workload::read(&trace.workload, cluster, scenario.as_flux)? {
        let (name, duration) = (job.request.name.clone(), job.request.duration);
        let runtime = job.runtime.or(duration).ok_or_else(|| {
            InputError::new(
                format!("the job {name} has no runtime"),
                "give it runtime or duration, in seconds",
            )
        })?;
        let ask = Ask::Given(Arc::new(job.request));
        let copy = |number| Arrival {
            name: if job.copies == 1 {
                name.clone()
            } else {
                format!("{name}-{number}")
            },
            submit: job.submit,
            runtime,
            duration: duration.unwrap_or(runtime),
            ask: ask.clone(),
        };
        arrivals.extend((1..=job.copies).map(copy));
    }
    Ok(arrivals)
}
