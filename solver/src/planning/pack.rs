//! Which of these jobs run together, and where?

use super::baselines::{self, Baselines};
use super::member::{Candidate, Member};
use super::packing::{Packing, Placed};
use super::rejected::{Rejected, rejected};
use super::{Run, search};
use crate::Error;
use crate::bounds::{Binding, Totals};
use crate::deadline::Deadline;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use std::sync::Arc;
use warren_model::plan::Stop;
use warren_model::workload::{Job, Worth};
use warren_model::{Cluster, InputError, Status};

/// In thousandths. The sums of larger weights would not be exact.
const MOST_WORTH: u64 = 1 << 62;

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

fn candidates(cluster: &Cluster, jobs: &[Job]) -> Result<Vec<Arc<Candidate>>, InputError> {
    let lower = |(index, job)| Candidate::new(index, job, cluster).map(Arc::new);
    let lowered: Vec<_> = jobs.par_iter().enumerate().map(lower).collect();
    let candidates: Vec<_> = lowered.into_iter().try_collect()?;
    let worth = |job: &Arc<Candidate>| job.most_weight(cluster).saturating_mul(job.copies);
    if candidates.iter().map(worth).fold(0, u64::saturating_add) > MOST_WORTH {
        return Err(InputError::new(
            "the jobs' weights add up to more than 4 x 10^15",
            "use smaller weights",
        ));
    }
    Ok(candidates)
}

/// Leaves time to check and print a plan for each job, which nothing can cut short.
fn before_output<'a>(deadline: Deadline<'a>, jobs: &[Job]) -> Deadline<'a> {
    const SECONDS_EACH: f64 = 40e-6;
    let copies: f64 = jobs.iter().map(|job| job.copies as f64).sum();
    let share = deadline
        .left()
        .map_or(0.0, |left| SECONDS_EACH * copies / left.as_secs_f64());
    deadline.share(1.0 - share.min(0.6))
}

/// Chooses and places the most valuable jobs that run together.
pub fn pack(cluster: &Cluster, jobs: &[Job], run: &Run<'_>) -> Result<Pack, Error> {
    let clock = run.limit.start();
    let deadline = before_output(clock.deadline(), jobs);
    // The rest of the time is for compacting and explaining.
    let searching = deadline.share(0.8);
    let (candidates, shared) = (candidates(cluster, jobs)?, Arc::new(cluster.clone()));
    let totals = Totals::new(
        cluster,
        candidates.iter().map(|job| &job.forms[..]),
        deadline,
    );
    let weighing = searching.share(0.5);
    let members = candidates
        .par_iter()
        .map(|job| Member::new(job, &shared, weighing));
    let members: Vec<_> = members.collect();
    let (empty, mut one_at_a_time) = (
        Packing::new(&members, cluster, searching),
        Baselines::default(),
    );
    let baselines = || baselines::place(&empty, jobs, &mut one_at_a_time);
    let (mut best, bound) = search::best(&empty, &totals, baselines, run.progress);
    let undecided = members.iter().find_map(Member::gave_up);
    best.deadline = deadline.share(0.4);
    best.regroup(cluster);
    best.compact();
    if best.value() < bound {
        best.fill(0..members.len());
    }
    let (value, stopped) = (
        best.value(),
        clock.blame(undecided.unwrap_or(Stop::Methods)),
    );
    let placed = best.plans(cluster)?;
    Ok(Pack {
        kind: "Pack",
        version: 1,
        status: super::status(value, bound, !best.placed.is_empty())?,
        stopped: (value < bound).then_some(stopped),
        value: Worth::from_thousandths(value),
        bound: Worth::from_thousandths(bound),
        gap: (bound - value) as f64 / bound.max(1) as f64,
        chassis_used: best.chassis_used(),
        chassis_fewest: best.chassis_fewest(),
        departed: best.departed(),
        binding: totals.binding(&best.copies),
        rejected: rejected(&best, cluster, deadline),
        placed,
        one_at_a_time,
    })
}
