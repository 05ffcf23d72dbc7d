//! Which of these jobs run together, and where?

use super::member::Member;
use super::packing::Packing;
use super::totals::{Binding, Totals};
use super::{Run, search};
use crate::choices::Attempt;
use crate::solve::refuse;
use crate::{Deadline, Error, Options, explain};
use rayon::prelude::*;
use serde::{Serialize, Serializer};
use warren_model::plan::Why;
use warren_model::request::CHUNKS;
use warren_model::workload::Job;
use warren_model::{Cluster, Plan, Status};

/// Past this many, a job's rejected copies are listed once, with their number.
const LISTED_COPIES: u64 = 1000;

/// A sum of weights, exact in thousandths.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Value(pub u64);

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pack {
    pub kind: &'static str,
    pub version: u32,
    /// `optimal` if the bound is met, otherwise `feasible`.
    pub status: Status,
    pub value: Value,
    /// No set of these jobs that runs together is worth more.
    pub bound: Value,
    /// `(bound - value) / bound`.
    pub gap: f64,
    pub one_at_a_time: Baselines,
    /// Summed over the placed jobs.
    pub chassis_used: u64,
    /// The same sum if each had the machine to itself.
    pub chassis_fewest: u64,
    pub binding: Vec<Binding>,
    pub placed: Vec<Placed>,
    pub rejected: Vec<Rejected>,
}

/// The value of placing the jobs one at a time. `None` where the time ran out first.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Baselines {
    pub in_order: Option<Value>,
    pub largest_first: Option<Value>,
    pub by_density: Option<Value>,
    /// In the given order, as today's Flux would.
    pub as_flux: Option<Value>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Placed {
    pub name: String,
    pub plan: Plan,
}

#[derive(Debug, Clone, Serialize)]
pub struct Rejected {
    pub name: String,
    /// How many copies this entry stands for.
    pub copies: u64,
    pub why: Why,
}

impl Serialize for Value {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if self.0.is_multiple_of(1000) {
            serializer.serialize_u64(self.0 / 1000)
        } else {
            serializer.serialize_f64(self.0 as f64 / 1000.0)
        }
    }
}

impl std::fmt::Display for Value {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let fraction = format!(".{:03}", self.0 % 1000);
        write!(
            f,
            "{}{}",
            warren_model::syntax::grouped(self.0 / 1000),
            fraction.trim_end_matches('0').trim_end_matches('.')
        )
    }
}

/// Each job by itself.
pub(super) fn alone(cluster: &Cluster, jobs: &[Job], deadline: Deadline) -> Vec<Attempt<Member>> {
    jobs.par_iter()
        .enumerate()
        .map(|(index, job)| Member::alone(index, job, cluster, deadline))
        .collect()
}

pub(super) fn named(jobs: &[Job], plans: Vec<(usize, Plan)>) -> Vec<Placed> {
    plans
        .into_iter()
        .map(|(job, plan)| Placed {
            name: jobs[job].request.name.clone(),
            plan,
        })
        .collect()
}

/// Chooses and places the most valuable jobs that run together.
pub fn pack(cluster: &Cluster, jobs: &[Job], run: &Run<'_>) -> Result<Pack, Error> {
    // The rest of the time is for compacting and explaining.
    let searching = run.deadline.share(0.8);
    let attempts = alone(cluster, jobs, searching);
    let undecided = attempts
        .iter()
        .zip(jobs)
        .filter(|(attempt, _)| matches!(attempt, Attempt::Unknown));
    let unknown_value = undecided
        .map(|(_, job)| {
            job.weight
                .unwrap_or(1000 * cluster.machine.nodes.len().max(1) as u64)
                .saturating_mul(job.copies)
        })
        .fold(0, u64::saturating_add);
    let misfits: Vec<bool> = attempts.iter().map(Attempt::is_no).collect();
    let members: Vec<Member> = attempts.into_iter().filter_map(Attempt::found).collect();
    let (empty, totals) = (
        Packing::new(&members, cluster, true, searching),
        Totals::new(cluster, &members, true),
    );
    let (starts, as_flux) = rayon::join(
        || search::one_at_a_time(&empty),
        || as_flux(cluster, &members, searching),
    );
    let value = |start: usize| (!searching.has_passed()).then(|| Value(starts[start].value()));
    let one_at_a_time = Baselines {
        in_order: value(0),
        largest_first: value(1),
        by_density: value(2).max(value(3)),
        as_flux,
    };
    let (mut best, bound) = search::best(&empty, &totals, starts, run);
    best.deadline = run.deadline.share(0.5);
    best.regroup(cluster);
    best.compact();
    best.fill(search::by_density(&members, cluster));
    let (value, bound) = (
        best.value(),
        bound.max(best.value()).saturating_add(unknown_value),
    );
    let mut placed_copies = vec![0; jobs.len()];
    members
        .iter()
        .zip(&best.copies)
        .for_each(|(member, &copies)| placed_copies[member.job] = copies);
    let reject = |(index, job): (usize, &Job)| {
        let left = job.copies - placed_copies[index];
        let why = (left > 0).then(|| match misfits[index] {
            true => refuse(
                cluster,
                &job.request,
                &Options {
                    deadline: run.deadline,
                    ..Options::default()
                },
            )
            .why
            .unwrap_or(Why {
                incomplete: true,
                ..Why::default()
            }),
            false => explain::causes(&best.cluster, &job.request, run.deadline),
        });
        let (entries, copies) = if left > LISTED_COPIES {
            (1, left)
        } else {
            (left, 1)
        };
        why.map_or(Vec::new(), |why| {
            vec![
                Rejected {
                    name: job.request.name.clone(),
                    copies,
                    why
                };
                entries as usize
            ]
        })
    };
    let (plans, rejected) = rayon::join(
        || best.plans(cluster),
        || jobs.par_iter().enumerate().flat_map_iter(reject).collect(),
    );
    Ok(Pack {
        kind: "Pack",
        version: 1,
        status: match () {
            () if value == bound => Status::Optimal,
            () if best.placed.is_empty() => Status::Unknown,
            () => Status::Feasible,
        },
        value: Value(value),
        bound: Value(bound),
        gap: (bound - value) as f64 / bound.max(1) as f64,
        chassis_used: best.chassis_used(),
        chassis_fewest: best
            .placed
            .iter()
            .map(|copy| members[copy.member].chassis)
            .sum(),
        binding: totals.binding(&best.copies),
        placed: named(jobs, plans?),
        one_at_a_time,
        rejected,
    })
}

fn as_flux(cluster: &Cluster, members: &[Member], deadline: Deadline) -> Option<Value> {
    let lower = |member: &Member| {
        let mut job = Job {
            copies: member.copies,
            weight: Some(member.weight),
            ..Job::new(member.request.clone())
        };
        job.request.as_flux.get_or_insert(CHUNKS);
        Member::alone(member.job, &job, cluster, deadline).found()
    };
    let members: Vec<Member> = members.iter().filter_map(lower).collect();
    let mut packing = Packing::new(&members, cluster, false, deadline);
    packing.fill(0..members.len());
    (!deadline.has_passed()).then(|| Value(packing.value()))
}
