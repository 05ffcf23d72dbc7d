//! How many copies of a job fit at once, and what stops the next?

use super::Run;
use super::copies::{Copies, Counter};
use super::lose::{Failures, without};
use super::member::{Candidate, Member};
use super::survivors::survivors;
use crate::bounds::{Binding, Totals};
use crate::choices::{Miss, Search, refuted};
use crate::solve::refuse;
use crate::{Error, Options, explain};
use rayon::prelude::*;
use serde::Serialize;
use std::sync::Arc;
use warren_model::machine::{ChassisId, Holding};
use warren_model::plan::{Stop, Why};
use warren_model::workload::{Job, Worth};
use warren_model::{Cluster, InputError, Request, Status};

/// Their weights must add up exactly.
const MOST_COPIES: u64 = warren_model::limits::COUNT;

#[derive(Debug, Clone, Serialize)]
pub struct Fit {
    pub kind: &'static str,
    pub version: u32,
    /// `optimal` if the bound is met; `busy` or `never` if no copy fits.
    pub status: Status,
    /// What ended the search short of the bound.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Stop>,
    /// So many are sure to fit.
    pub copies: u64,
    /// No more do.
    pub bound: u64,
    /// The copies that do not have the wanted layout.
    pub departed: u64,
    /// The worst rabbits to lose, of those tried.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<Arc<str>>,
    pub binding: Vec<Binding>,
    /// Why one more copy does not fit beside them.
    pub why: Option<Why>,
    /// What the copies hold.
    #[serde(skip)]
    pub holdings: Vec<Holding>,
}

impl Fit {
    fn none(status: Status, stopped: Option<Stop>, bound: u64, why: Option<Why>) -> Self {
        Self {
            kind: "Fit",
            version: 1,
            status,
            stopped,
            copies: 0,
            bound,
            departed: 0,
            lost: Vec::new(),
            binding: Vec::new(),
            why,
            holdings: Vec::new(),
        }
    }
}

/// Counts the copies of a request that run at once.
pub fn fit(cluster: &Cluster, request: &Request, run: &Run<'_>) -> Result<Fit, Error> {
    let clock = run.limit.start();
    let deadline = clock.deadline();
    let job = Job {
        weight: Some(Worth::new(1)),
        ..Job::new(request.clone())
    };
    let mut candidate = Candidate::new(0, &job, cluster)?;
    let totals = |cluster: &Cluster, candidate: &Candidate| {
        Totals::new(cluster, [&candidate.forms[..]], deadline)
    };
    candidate.copies = totals(cluster, &candidate).most_copies(0);
    let candidate = Arc::new(candidate);
    let member = Member::new(&candidate, &Arc::new(cluster.clone()), deadline);
    let alone = match member.alone(deadline) {
        Ok(_) if candidate.copies > MOST_COPIES => {
            let problem = "the job can run on next to nothing, so there is no end to its copies";
            return Err(InputError::new(problem, "give it nodes, cores or storage").into());
        }
        Ok(alone) => alone,
        Err(Miss::GaveUp(stop)) => {
            return Ok(Fit::none(
                Status::Unknown,
                Some(stop),
                candidate.copies,
                None,
            ));
        }
        Err(Miss::Infeasible(proof)) => {
            let plan = refuse(
                cluster,
                &candidate.request,
                proof,
                &Options::default(),
                deadline,
            );
            return Ok(Fit::none(plan.status, plan.stopped, 0, plan.why));
        }
    };
    let counter = Counter {
        cluster,
        member: &member,
        alone,
        deadline: deadline.share(0.85),
        progress: run.progress,
    };
    let (worst, bound, lost) = worst_failure(&counter, run.lose)?;
    let stopped = (worst.copies < bound).then(|| clock.blame(Stop::Methods));
    let status = if bound == 0 {
        Status::Busy
    } else {
        super::status(worst.copies, bound, worst.copies > 0)?
    };
    let mut after = without(cluster, &lost);
    let binding = totals(&after, &candidate).binding(&[worst.copies]);
    for holding in &worst.holdings {
        after.take(holding.clone());
    }
    let no_more = refuted(&Search::new(&after, &candidate.request, deadline).fits());
    let why =
        no_more.map(|proof| explain::why(&after, &candidate.request, proof, &after, deadline));
    Ok(Fit {
        copies: worst.copies,
        departed: worst.departed.min(worst.copies),
        lost: lost
            .iter()
            .map(|&rabbit| cluster.machine.chassis_name(rabbit))
            .collect(),
        holdings: worst.holdings,
        binding,
        ..Fit::none(status, stopped, bound, why)
    })
}

/// The copies that fit under any failure, a bound, and the failure that the bound and the holdings are for.
fn worst_failure(counter: &Counter<'_>, lose: u64) -> Result<(Copies, u64, Vec<ChassisId>), Error> {
    let (cluster, candidate, deadline) =
        (counter.cluster, &counter.member.candidate, counter.deadline);
    let mut failures = Failures::of(cluster, std::slice::from_ref(candidate), lose, deadline);
    if let ([lost], true) = (&failures.scenarios[..], failures.complete) {
        let cluster = &without(cluster, lost);
        let (copies, bound) = Counter {
            cluster,
            ..*counter
        }
        .count()?;
        return Ok((copies, bound, failures.scenarios.remove(0)));
    }
    let count = |lost: &[ChassisId], share: f64| {
        Counter {
            cluster: &without(cluster, lost),
            deadline: deadline.share(share),
            progress: &drop,
            ..*counter
        }
        .count()
    };
    let (intact, intact_bound) = count(&[], 0.2)?;
    let scenarios = failures.scenarios.len();
    let cautious = count(&failures.all_at_risk, 0.2)?.0.copies;
    let try_one = |(index, lost): (usize, &Vec<ChassisId>)| {
        (counter.progress)(format!("failure {} of {scenarios}", index + 1));
        if deadline.has_passed() {
            return Ok((intact_bound, 0, index));
        }
        // Only the worst one's placement is wanted, and it is found again below.
        let (placed, bound) = count(lost, 1.0 / scenarios.min(8) as f64)?;
        Ok((bound.min(intact_bound), placed.copies, index))
    };
    let tried: Vec<_> = failures
        .scenarios
        .par_iter()
        .enumerate()
        .map(try_one)
        .collect::<Result<_, Error>>()?;
    let surveyed = if failures.complete {
        tried.iter().map(|(_, copies, _)| *copies).min()
    } else {
        None
    };
    let copies = surveyed
        .unwrap_or(0)
        .max(cautious)
        .max(survivors(cluster, candidate, &intact, lose));
    let (bound, lost) = tried
        .iter()
        .min()
        .map_or((intact_bound, Vec::new()), |&(bound, _, index)| {
            (bound, failures.scenarios[index].clone())
        });
    Ok((
        Copies {
            copies,
            ..count(&lost, 1.0)?.0
        },
        bound,
        lost,
    ))
}
