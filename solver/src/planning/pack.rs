//! Which of these jobs run together, and where?

use super::member::{Candidate, Member};
use super::packing::{Packing, Placed};
use super::{Run, search};
use crate::bounds::{Binding, Totals};
use crate::choices::{Attempt, Miss, Search, refuted};
use crate::deadline::Deadline;
use crate::solve::refuse;
use crate::{Error, Options, explain};
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use warren_model::plan::{Stop, Why};

use warren_model::workload::{Job, Worth};
use warren_model::{Cluster, InputError, Status};

/// In thousandths. The sums of larger weights would not be exact.
const MOST_WORTH: u64 = 1 << 62;
/// Past this many, a job's rejected copies are listed once, with their number.
const LISTED_COPIES: u64 = 1000;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Pack {
    pub kind: &'static str,
    pub version: u32,
    /// `optimal` if the bound is met, otherwise `feasible`.
    pub status: Status,
    /// What ended the search short of the bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Stop>,
    pub value: Worth,
    /// No set of these jobs that runs together is worth more.
    pub bound: Worth,
    /// `(bound - value) / bound`.
    pub gap: f64,
    pub one_at_a_time: Baselines,
    /// Summed over the placed jobs.
    pub chassis_used: u64,
    /// The same sum if each had the machine to itself.
    pub chassis_fewest: u64,
    /// The placed jobs that do not have their wanted layout.
    pub departed: u64,
    pub binding: Vec<Binding>,
    pub placed: Vec<Placed>,
    pub rejected: Vec<Rejected>,
}

/// The value of placing the jobs one at a time. `None` where the time ran out first.
#[derive(Debug, Clone, Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Baselines {
    pub in_order: Option<Worth>,
    pub largest_first: Option<Worth>,
    pub by_density: Option<Worth>,
    /// In the given order, as today's Flux would.
    pub as_flux: Option<Worth>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Rejected {
    pub name: String,
    /// How many copies this entry stands for.
    pub copies: u64,
    pub why: Why,
}

/// The most that these jobs are worth, whatever nodes those without a weight take.
fn most_worth<'a>(jobs: impl Iterator<Item = &'a Candidate>, cluster: &Cluster) -> u64 {
    let every_node = Worth::new(cluster.machine.nodes.len().max(1) as u64);
    jobs.map(|job| {
        job.weight
            .unwrap_or(every_node)
            .thousandths()
            .saturating_mul(job.copies)
    })
    .fold(0, u64::saturating_add)
}

/// Chooses and places the most valuable jobs that run together.
pub fn pack(cluster: &Cluster, jobs: &[Job], run: &Run<'_>) -> Result<Pack, Error> {
    let clock = run.limit.start();
    // The rest of the time is for compacting and explaining.
    let (deadline, searching) = (clock.deadline(), clock.deadline().share(0.8));
    let candidates: Vec<Candidate> = jobs
        .iter()
        .enumerate()
        .map(|(index, job)| Candidate::new(index, job, cluster))
        .try_collect()?;
    if most_worth(candidates.iter(), cluster) > MOST_WORTH {
        return Err(InputError::new(
            "the jobs' weights add up to more than 4 x 10^15",
            "use smaller weights",
        )
        .into());
    }
    let attempts: Vec<_> = candidates
        .par_iter()
        .map(|job| job.alone(cluster, searching))
        .collect();
    let misses = attempts
        .iter()
        .map(|attempt| attempt.as_ref().err().copied())
        .collect_vec();
    let members: Vec<Member> = attempts.into_iter().filter_map(Attempt::ok).collect();
    let totals = Totals::new(
        cluster,
        members.iter().map(|member| &member.candidate.forms[..]),
        deadline,
    );
    let empty = Packing::new(&members, cluster, searching);
    let (starts, one_at_a_time) = baselines(&empty, jobs);
    let (mut best, bound) = search::best(&empty, &totals, starts, run.progress);
    let undecided = candidates
        .iter()
        .zip(&misses)
        .filter_map(|(job, miss)| match miss {
            Some(Miss::GaveUp(stop)) => Some((job, *stop)),
            _ => None,
        });
    let stopped = clock.blame(
        undecided
            .clone()
            .next()
            .map_or(Stop::Methods, |(_, stop)| stop),
    );
    best.deadline = deadline.share(0.5);
    best.regroup(cluster);
    best.compact();
    best.fill(search::by_density(&members, cluster));
    let (value, bound) = (
        best.value(),
        bound + most_worth(undecided.map(|(job, _)| job), cluster),
    );
    let (placed, rejected) = rayon::join(
        || best.plans(cluster),
        || rejected(&best, &candidates, &misses, cluster, deadline),
    );
    Ok(Pack {
        kind: "Pack",
        version: 1,
        status: super::status(value, bound, !best.placed.is_empty())?,
        stopped: (value < bound).then_some(stopped),
        value: Worth::from_thousandths(value),
        bound: Worth::from_thousandths(bound),
        gap: (bound - value) as f64 / bound.max(1) as f64,
        chassis_used: best.chassis_used(),
        chassis_fewest: best
            .placed
            .iter()
            .map(|copy| members[copy.member].chassis)
            .sum(),
        departed: best.departed(),
        binding: totals.binding(&best.copies),
        placed: placed?,
        one_at_a_time,
        rejected,
    })
}

fn baselines<'a>(empty: &Packing<'a>, jobs: &[Job]) -> (Vec<Packing<'a>>, Baselines) {
    let (starts, as_flux) = rayon::join(|| search::one_at_a_time(empty), || as_flux(empty, jobs));
    let value = |start: usize| {
        (!empty.deadline.has_passed()).then(|| Worth::from_thousandths(starts[start].value()))
    };
    let baselines = Baselines {
        in_order: value(0),
        largest_first: value(1),
        by_density: value(2).max(value(3)),
        as_flux,
    };
    (starts, baselines)
}

fn as_flux(empty: &Packing<'_>, jobs: &[Job]) -> Option<Worth> {
    let (cluster, deadline) = (&empty.cluster, empty.deadline);
    let lower = |member: &Member| {
        let (index, mut request) = (member.candidate.job, member.candidate.request.clone());
        request.as_flux.get_or_insert(cluster.chunks());
        let alone = Candidate::of(index, &jobs[index], request, cluster)
            .ok()?
            .alone(cluster, deadline)
            .ok()?;
        Some(Member {
            weight: member.weight,
            ..alone
        })
    };
    let members: Vec<Member> = empty.members.iter().filter_map(lower).collect();
    let mut packing = Packing::new(&members, cluster, deadline);
    packing.fill(0..members.len());
    (!deadline.has_passed()).then(|| Worth::from_thousandths(packing.value()))
}

/// The copies that are left out. `misses` has why each job does not fit by itself, if it does not.
fn rejected(
    best: &Packing<'_>,
    jobs: &[Candidate],
    misses: &[Option<Miss>],
    cluster: &Cluster,
    deadline: Deadline<'_>,
) -> Vec<Rejected> {
    let mut left = jobs.iter().map(|job| job.copies).collect_vec();
    for (member, copies) in best.members.iter().zip(&best.copies) {
        left[member.candidate.job] -= copies;
    }
    let why = |job: &Candidate| match misses[job.job] {
        Some(Miss::Infeasible(proof)) => {
            refuse(cluster, &job.request, proof, &Options::default(), deadline).why
        }
        Some(Miss::GaveUp(_)) => None,
        None => {
            let proof = refuted(&Search::new(&best.cluster, &job.request, deadline).fits())?;
            Some(explain::causes(
                &best.cluster,
                &job.request,
                proof,
                deadline,
            ))
        }
    };
    let reject = |(job, left): (&Candidate, u64)| {
        let why = why(job).unwrap_or(Why {
            incomplete: true,
            ..Why::default()
        });
        let (entries, copies) = if left > LISTED_COPIES {
            (1, left)
        } else {
            (left, 1)
        };
        vec![
            Rejected {
                name: job.request.name.clone(),
                copies,
                why
            };
            entries as usize
        ]
    };
    jobs.par_iter()
        .zip(left)
        .filter(|(_, left)| *left > 0)
        .flat_map_iter(reject)
        .collect()
}
