//! How many copies of a job fit at once, and what stops the next?

use super::Run;
use super::copies::{Copies, Counter};
use super::lose::{Failures, without};
use super::member::{Candidate, Member};
use crate::bounds::{Binding, Totals};
use crate::choices::{Miss, Search, refuted};
use crate::deadline::Deadline;
use crate::solve::refuse;
use crate::{Error, Options, explain};
use itertools::Itertools;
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
    let member = match candidate.alone(cluster, deadline) {
        Ok(_) if candidate.copies > MOST_COPIES => {
            let problem = "the job can run on next to nothing, so there is no end to its copies";
            return Err(InputError::new(problem, "give it nodes, cores or storage").into());
        }
        Ok(member) => member,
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
    let searching = deadline.share(0.85);
    let (worst, bound, lost) = if run.lose == 0 {
        let (copies, bound) = Counter {
            cluster,
            member: &member,
            deadline: searching,
            progress: run.progress,
        }
        .count()?;
        (copies, bound, Vec::new())
    } else {
        worst_failure(cluster, &member, run, searching)?
    };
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
fn worst_failure(
    cluster: &Cluster,
    member: &Member,
    run: &Run<'_>,
    deadline: Deadline<'_>,
) -> Result<(Copies, u64, Vec<ChassisId>), Error> {
    let failures = Failures::of(cluster, std::slice::from_ref(&member.candidate), run.lose);
    let count = |lost: &[ChassisId], share: f64| {
        Counter {
            cluster: &without(cluster, lost),
            member,
            deadline: deadline.share(share),
            progress: &drop,
        }
        .count()
    };
    let (intact, intact_bound) = count(&[], 0.2)?;
    let scenarios = failures.scenarios.len();
    let cautious = if scenarios > 1 {
        count(&failures.all_at_risk, 0.2)?.0.copies
    } else {
        0
    };
    let try_one = |(index, lost): (usize, &Vec<ChassisId>)| {
        (run.progress)(format!("failure {} of {scenarios}", index + 1));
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
        .max(survivors(cluster, &intact, run.lose));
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

/// Copies that touch no lost rabbit keep running, and each allocation or node on one costs one copy at most.
///
/// The exception is the rabbit's own node, which any number of them may share.
fn survivors(cluster: &Cluster, intact: &Copies, lose: u64) -> u64 {
    let (nodes, mut touching) = (
        &cluster.machine.nodes,
        vec![0u64; cluster.machine.chassis.len()],
    );
    for holding in &intact.holdings {
        let allocations = holding
            .allocations
            .iter()
            .flat_map(|set| &set.counts)
            .copied();
        let shared = holding
            .shared_nodes
            .iter()
            .filter(|(node, _)| nodes[*node].is_rabbit);
        let shared = shared.map(|(node, _)| (nodes[*node].chassis, intact.copies));
        for (chassis, copies) in allocations
            .chain(holding.nodes().map(|node| (nodes[node].chassis, 1)))
            .chain(shared)
        {
            touching[chassis.index()] = touching[chassis.index()].saturating_add(copies);
        }
    }
    let lose = touching.len().min(lose.try_into().unwrap_or(usize::MAX));
    touching
        .into_iter()
        .k_largest(lose)
        .fold(intact.copies, u64::saturating_sub)
}
