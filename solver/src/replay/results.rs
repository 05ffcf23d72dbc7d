//! What a replay measures.

use super::timeline::{Sample, timeline};
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use warren_model::demand::Target;
use warren_model::machine::{Holding, Machine};
use warren_model::plan::{Stop, Why};
use warren_model::{Bytes, Cluster};

/// Jobs shorter than this count as this long in a slowdown, so that they do not swamp it.
const SLOWDOWN_FLOOR: f64 = 10.0;

/// One job that ran. Times are in seconds.
#[derive(Debug, Clone, Serialize)]
pub struct Ran {
    pub name: String,
    pub submit: f64,
    pub start: f64,
    pub end: f64,
    pub wait: f64,
    pub nodes: u64,
    pub chassis: u64,
    pub bytes: u64,
    pub osts: u64,
    /// The most OSTs of one file system on one rabbit.
    pub ost_stack: u64,
    /// It was ended at the time that it asked for.
    pub timed_out: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Block {
    Nodes,
    Bytes,
    Keys,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Results {
    /// False if the time limit or an interrupt came first; the figures are then of the part that ran.
    pub finished: bool,
    pub jobs: u64,
    pub completed: u64,
    /// Jobs that are proven never to fit.
    pub rejected: u64,
    /// Jobs that were dropped without a verdict.
    #[serde(default)]
    pub undecided: u64,
    /// Completed jobs that outran their request and were ended.
    pub timed_out: u64,
    /// Seconds from the first submission to the last end.
    pub makespan: f64,
    pub mean_wait: f64,
    pub node_utilization: f64,
    pub storage_utilization: f64,
    /// All jobs first, then by number of nodes.
    pub by_size: Vec<SizeClass>,
    /// Seconds for which the first waiting job lacked each.
    pub blocked: Blocked,
    /// The mean share of rabbit space that was free behind chassis without an idle node.
    pub stranded_storage: f64,
    /// The mean share of nodes that stood idle while the first waiting job lacked only storage.
    pub stranded_nodes: f64,
    pub stacking: Stacking,
    pub rejections: Vec<Rejection>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub undecided_jobs: Vec<Undecided>,
    pub timeline: Vec<Sample>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct SizeClass {
    pub nodes: String,
    pub jobs: u64,
    pub wait: Percentiles,
    pub slowdown: Percentiles,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Percentiles {
    pub p50: f64,
    pub p90: f64,
    pub p99: f64,
    pub max: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Blocked {
    pub nodes: f64,
    pub bytes: f64,
    pub keys: f64,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stacking {
    pub lustre_jobs: u64,
    /// Those with two OSTs of one file system on one rabbit.
    pub stacked_jobs: u64,
    pub deepest: u64,
}

/// Jobs that can never fit, for the same kinds of cause.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub causes: String,
    pub jobs: u64,
    pub example: String,
}

/// Jobs whose search the same thing stopped.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Undecided {
    pub stopped: Stop,
    pub jobs: u64,
    pub example: String,
}

impl Ran {
    pub(super) fn new(
        name: &str,
        submit: f64,
        start: f64,
        end: f64,
        timed_out: bool,
        holding: &Holding,
        machine: &Machine,
    ) -> Self {
        let osts = || {
            holding
                .allocations
                .iter()
                .filter(|set| Target::of(&set.label) == Some(Target::Ost))
                .flat_map(|set| &set.counts)
                .map(|(_, count)| *count)
        };
        Self {
            name: name.into(),
            wait: start - submit,
            nodes: holding.stretches().map(|nodes| nodes.count()).sum(),
            chassis: holding
                .stretches()
                .map(|nodes| machine.like(nodes).chassis)
                .sorted()
                .dedup()
                .count() as u64,
            bytes: holding.bytes().0,
            osts: osts().sum(),
            ost_stack: osts().max().unwrap_or(0),
            submit,
            start,
            end,
            timed_out,
        }
    }
}

/// The running totals.
pub(super) struct Tally {
    results: Results,
    first: f64,
    now: f64,
    last_end: f64,
    machine: std::sync::Arc<Machine>,
    /// By chassis.
    has_nodes: Vec<bool>,
    /// In use by the replay's jobs; a shared node counts by its cores.
    nodes: f64,
    bytes: Bytes,
    capacity: f64,
    /// The state from each event to the next.
    steps: Vec<Sample>,
    /// Each job's nodes, wait and slowdown.
    jobs: Vec<(u64, f64, f64)>,
    rejections: BTreeMap<String, Rejection>,
}

impl Percentiles {
    fn of(values: impl Iterator<Item = f64>) -> Self {
        let values = values.sorted_by(f64::total_cmp).collect_vec();
        let at = |percent: usize| {
            values
                .get((values.len() * percent).div_ceil(100).saturating_sub(1))
                .copied()
                .unwrap_or(0.0)
        };
        Self {
            p50: at(50),
            p90: at(90),
            p99: at(99),
            max: at(100),
        }
    }
}

impl Tally {
    pub fn new(cluster: &Cluster, first: f64) -> Self {
        let capacity = cluster
            .machine
            .rabbits()
            .map(|(_, rabbit)| rabbit.capacity)
            .sum::<Bytes>()
            .0
            .max(1) as f64;
        let (results, machine) = (Results::default(), cluster.machine.clone());
        Self {
            results,
            first,
            now: first,
            last_end: first,
            has_nodes: machine
                .chassis
                .iter()
                .map(|chassis| !chassis.nodes.is_empty())
                .collect(),
            machine,
            nodes: 0.0,
            bytes: Bytes::ZERO,
            capacity,
            steps: Vec::new(),
            jobs: Vec::new(),
            rejections: BTreeMap::new(),
        }
    }

    fn node_share(&self, holding: &Holding) -> f64 {
        let shared = holding.shared_nodes.iter().map(|(node, share)| {
            share.cores.len() as f64 / self.machine.hardware_of(*node).cores().len().max(1) as f64
        });
        holding.whole_node_count() as f64 + shared.sum::<f64>()
    }

    pub fn start(&mut self, ran: &Ran, holding: &Holding) {
        (self.nodes, self.bytes) = (
            self.nodes + self.node_share(holding),
            self.bytes + holding.bytes(),
        );
        self.jobs.push((
            ran.nodes,
            ran.wait,
            ((ran.end - ran.submit) / (ran.end - ran.start).max(SLOWDOWN_FLOOR)).max(1.0),
        ));
        self.results.timed_out += u64::from(ran.timed_out);
        let stacking = &mut self.results.stacking;
        stacking.lustre_jobs += u64::from(ran.osts > 0);
        stacking.stacked_jobs += u64::from(ran.ost_stack > 1);
        stacking.deepest = stacking.deepest.max(ran.ost_stack);
    }

    pub fn end(&mut self, holding: &Holding) {
        self.nodes = (self.nodes - self.node_share(holding)).max(0.0);
        self.bytes = self.bytes - holding.bytes()
            + holding
                .lasting()
                .map_or(Bytes::ZERO, |lasting| lasting.bytes());
        self.results.completed += 1;
        self.last_end = self.now;
    }

    pub fn reject(&mut self, name: &str, jobs: u64, why: &Why) {
        let causes = why
            .causes
            .iter()
            .map(|cause| cause.constraint)
            .dedup()
            .join(" + ");
        let example = || {
            format!(
                "{name}: {}",
                why.causes.iter().map(|cause| &cause.message).join("; ")
            )
        };
        self.rejections
            .entry(causes.clone())
            .or_insert_with(|| Rejection {
                causes,
                jobs: 0,
                example: example(),
            })
            .jobs += jobs;
        self.results.rejected += jobs;
    }

    pub fn give_up(&mut self, name: &str, jobs: u64, stopped: Stop) {
        let known = &mut self.results.undecided_jobs;
        match known.iter_mut().find(|known| known.stopped == stopped) {
            Some(known) => known.jobs += jobs,
            None => known.push(Undecided {
                stopped,
                jobs,
                example: name.into(),
            }),
        }
        self.results.undecided += jobs;
    }

    /// Accounts for the time until `next`, during which nothing changes.
    pub fn advance(&mut self, cluster: &Cluster, next: f64, queue: u64, block: Option<Block>) {
        let (span, all_nodes, results) = (
            next - self.now,
            self.machine.nodes.len().max(1) as f64,
            &mut self.results,
        );
        let sample = Sample {
            time: self.now - self.first,
            nodes: self.nodes / all_nodes,
            storage: self.bytes.0 as f64 / self.capacity,
            queue: queue as f64,
        };
        results.node_utilization += span * sample.nodes;
        results.storage_utilization += span * sample.storage;
        let chassis = cluster.states().iter().zip(&self.has_nodes);
        let full = chassis.filter(|&(state, &has_nodes)| state.idle == 0 && has_nodes);
        results.stranded_storage +=
            span * full.map(|(state, _)| state.free()).sum::<Bytes>().0 as f64 / self.capacity;
        match block {
            Some(Block::Nodes) => results.blocked.nodes += span,
            Some(Block::Bytes) => results.blocked.bytes += span,
            Some(Block::Keys) => results.blocked.keys += span,
            None => {}
        }
        if matches!(block, Some(Block::Bytes | Block::Keys)) {
            results.stranded_nodes += span * cluster.idle_nodes() as f64 / all_nodes;
        }
        self.steps.push(sample);
        self.now = next;
    }

    pub fn results(self, jobs: u64, finished: bool) -> Results {
        let makespan = if finished { self.last_end } else { self.now } - self.first;
        let per_second = |total: f64| {
            if makespan > 0.0 {
                total / makespan
            } else {
                0.0
            }
        };
        let class = |nodes: String, jobs: &[&(u64, f64, f64)]| SizeClass {
            nodes,
            jobs: jobs.len() as u64,
            wait: Percentiles::of(jobs.iter().map(|job| job.1)),
            slowdown: Percentiles::of(jobs.iter().map(|job| job.2)),
        };
        let by_power = self
            .jobs
            .iter()
            .into_group_map_by(|job| job.0.checked_ilog(4).map_or(0, |power| 4u64.pow(power)));
        let sized = by_power
            .iter()
            .sorted_by_key(|(least, _)| **least)
            .map(|(&least, jobs)| {
                class(
                    if least == 0 {
                        "0".into()
                    } else {
                        format!("{least}-{}", 4 * least - 1)
                    },
                    jobs,
                )
            });
        Results {
            finished,
            jobs,
            makespan,
            mean_wait: self
                .jobs
                .iter()
                .map(|job| job.1)
                .fold(0.0, |sum, wait| sum + wait)
                / self.jobs.len().max(1) as f64,
            node_utilization: per_second(self.results.node_utilization),
            storage_utilization: per_second(self.results.storage_utilization),
            stranded_storage: per_second(self.results.stranded_storage),
            stranded_nodes: per_second(self.results.stranded_nodes),
            by_size: [class("all".into(), &self.jobs.iter().collect_vec())]
                .into_iter()
                .chain(sized)
                .collect(),
            timeline: timeline(&self.steps, makespan),
            rejections: self.rejections.into_values().collect(),
            ..self.results
        }
    }
}
