//! Drawn jobs over time, and what a replay does with them.

use crate::answers;
use crate::cases::site::Site;
use crate::cases::{Draw, Job};
use itertools::Itertools;
use serde_json::Value;
use std::fmt;
use warren_model::document::Document;
use warren_model::machine::Holding;
use warren_model::{Cluster, Plan};
use warren_solver::replay::{Policy, Ran, Results, Scenario, arrivals, replay};

pub struct Submission {
    pub job: Job,
    pub submit: u64,
    runtime: u64,
    pub duration: u64,
}

pub struct Outage {
    pub rabbit: usize,
    pub from: u64,
    pub to: u64,
}

pub struct Trace {
    /// In order of submission. The first is at 0, so that outages count from there.
    pub jobs: Vec<Submission>,
    pub outages: Vec<Outage>,
    pub policy: Policy,
    pub depth: Option<u64>,
}

pub struct Start {
    pub job: usize,
    pub time: u64,
    pub end: u64,
    pub expected_end: u64,
    pub plan: Plan,
    pub holding: Holding,
}

pub struct Replayed {
    pub starts: Vec<Start>,
    pub results: Results,
}

impl Submission {
    fn entry(&self) -> Value {
        let mut entry = self.job.entry();
        entry["submit"] = self.submit.into();
        entry["runtime"] = self.runtime.into();
        entry["duration"] = self.duration.into();
        entry
    }
}

impl Trace {
    /// `None` without jobs.
    pub fn draw(draw: &mut Draw, site: &Site, jobs: Vec<Job>) -> Option<Self> {
        if jobs.is_empty() {
            return None;
        }
        let mut submit = 0;
        let submission = |job| {
            let duration = draw.from(5, 40);
            let runtime =
                draw.pick(&[duration, duration, duration / 2, duration - 4, duration + 4]);
            let next = submit + draw.from(0, 3);
            Submission {
                job,
                submit: std::mem::replace(&mut submit, next),
                runtime,
                duration,
            }
        };
        let jobs = jobs.into_iter().map(submission).collect();
        let mut outages = Vec::new();
        for rabbit in site.working_rabbits().into_iter().take(4) {
            if draw.one_in(8) {
                let from = draw.from(0, 30);
                let to = from + draw.from(1, 40);
                outages.push(Outage { rabbit, from, to });
            }
        }
        let policy = draw.pick(&[Policy::Fcfs, Policy::Easy, Policy::Easy, Policy::Easy]);
        Some(Self {
            jobs,
            outages,
            policy,
            depth: draw.one_in(4).then(|| draw.from(1, 4)),
        })
    }

    fn file(&self) -> Document {
        answers::workload_file(self.jobs.iter().map(Submission::entry))
    }

    fn scenario(&self, cluster: &Cluster) -> Scenario {
        let outages = self.outages.iter().map(|each| each.to_string().parse());
        Scenario {
            policy: self.policy,
            queue_depth: self.depth,
            outages: outages.try_collect().unwrap(),
            as_flux: self.jobs[0].job.as_flux,
            ..crate::scenario(answers::limit(cluster) * self.jobs.len() as u32)
        }
    }

    /// `None` if the time ran out.
    pub fn replay(&self, cluster: &Cluster) -> Option<Replayed> {
        let trace = warren_model::trace::Trace {
            workload: vec![self.file()],
            ..Default::default()
        };
        let (scenario, mut starts) = (self.scenario(cluster), Vec::new());
        let arrivals = arrivals(&trace, cluster, &scenario).unwrap();
        let mut on_start = |ran: &Ran, plan: &Plan| starts.push(self.start(cluster, ran, plan));
        let results = replay(cluster, &arrivals, &scenario, &mut on_start).unwrap();
        results.finished.then_some(Replayed { starts, results })
    }

    fn start(&self, cluster: &Cluster, ran: &Ran, plan: &Plan) -> Start {
        let (job, time) = (answers::number_in(&ran.name), ran.start as u64);
        let Submission {
            runtime, duration, ..
        } = self.jobs[job];
        let end = time + runtime.min(duration);
        assert_eq!(ran.end, end as f64);
        Start {
            job,
            time,
            end,
            expected_end: time + duration,
            plan: plan.clone(),
            holding: plan.holding(&cluster.machine).unwrap(),
        }
    }
}

impl fmt::Display for Outage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "rabbit{}:{}:{}", self.rabbit, self.from, self.to)
    }
}

impl fmt::Display for Start {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job{} {}-{}", self.job, self.time, self.end)
    }
}

impl fmt::Display for Trace {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "workload: {}", self.file().value)?;
        let (policy, as_flux) = (self.policy, self.jobs[0].job.as_flux);
        let outages = self.outages.iter().join(" ");
        write!(f, "depth {:?}, ", self.depth)?;
        write!(f, "{policy:?}, chunks {as_flux:?}, outages [{outages}]")
    }
}
