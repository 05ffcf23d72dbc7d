//! How many copies of a job fit at once, and what stops the next?

use super::lose::{Failures, without};
use super::member::Member;
use super::packing::Packing;
use super::totals::{Binding, Totals};
use super::{Run, search};
use crate::choices::{Attempt, Conditions, Effort, Placer};
use crate::classes::largest;
use crate::solve::refuse;
use crate::{Deadline, Error, Options, explain};
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use std::sync::Arc;
use warren_model::check::check;
use warren_model::machine::{ChassisId, Holding};
use warren_model::plan::{Placement, Why};
use warren_model::request::Edit;
use warren_model::workload::Job;
use warren_model::{Cluster, Plan, Request, Status, limits};

#[derive(Debug, Clone, Serialize)]
pub struct Fit {
    pub kind: &'static str,
    pub version: u32,
    /// `optimal` if the bound is met; `busy` or `never` if no copy fits.
    pub status: Status,
    /// So many are sure to fit.
    pub copies: u64,
    /// No more do.
    pub bound: u64,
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

/// The copies that fit on one state of the machine.
struct Count {
    copies: u64,
    bound: u64,
    holdings: Vec<Holding>,
}

/// Counts the copies of a request that run at once, each with the allocation counts that it has alone.
pub fn fit(cluster: &Cluster, request: &Request, run: &Run<'_>) -> Result<Fit, Error> {
    let none = |status, bound, why| Fit {
        kind: "Fit",
        version: 1,
        status,
        copies: 0,
        bound,
        lost: Vec::new(),
        binding: Vec::new(),
        why,
        holdings: Vec::new(),
    };
    let member = match Member::alone(
        0,
        &Job {
            copies: limits::JOBS,
            weight: Some(1000),
            ..Job::new(request.clone())
        },
        cluster,
        run.deadline,
    ) {
        Attempt::Fits(member, _) => member,
        Attempt::Unknown => return Ok(none(Status::Unknown, limits::JOBS, None)),
        Attempt::No => {
            let plan = refuse(
                cluster,
                request,
                &Options {
                    deadline: run.deadline,
                    ..Options::default()
                },
            );
            return Ok(none(plan.status, 0, plan.why));
        }
    };
    let searching = Run {
        deadline: run.deadline.share(0.85),
        ..*run
    };
    let (worst, lost) = if run.lose == 0 {
        (count(cluster, &member, &searching)?, Vec::new())
    } else {
        worst_failure(cluster, &member, &searching)?
    };
    let mut after = without(cluster, &lost);
    let binding =
        Totals::new(&after, std::slice::from_ref(&member), false).binding(&[worst.copies]);
    for holding in &worst.holdings {
        after.take(holding.clone());
    }
    let status = match (worst.copies, worst.bound) {
        (_, 0) => Status::Busy,
        (0, _) => Status::Unknown,
        (copies, bound) => {
            if copies == bound {
                Status::Optimal
            } else {
                Status::Feasible
            }
        }
    };
    let lost = lost
        .iter()
        .map(|&rabbit| cluster.machine.chassis_name(rabbit))
        .collect();
    Ok(Fit {
        copies: worst.copies,
        lost,
        binding,
        holdings: worst.holdings,
        ..none(
            status,
            worst.bound,
            why_no_more(&after, &member, run.deadline),
        )
    })
}

fn why_no_more(full: &Cluster, member: &Member, deadline: Deadline) -> Option<Why> {
    let mut request = member.request.clone();
    let fits = |conditions| !Placer::place(full, &member.demand, conditions).is_no();
    if fits(member.conditions(Effort::Any, deadline)) {
        return None;
    }
    // Where another count would fit, the count that the copies keep is among the causes.
    if fits(Conditions::new(Effort::Any, deadline)) {
        let open = member
            .demand
            .owners()
            .zip(&member.counts)
            .zip(&member.sizings)
            .filter(|(_, sizing)| sizing.is_some());
        request
            .edits
            .extend(open.map(|(((system, set), &count), _)| Edit::Count { system, set, count }));
    }
    Some(explain::why(full, full, &request, deadline))
}

fn count(cluster: &Cluster, member: &Member, run: &Run<'_>) -> Result<Count, Error> {
    let members = std::slice::from_ref(member);
    let totals = Totals::new(cluster, members, false);
    let most = totals.most_copies(0).min(member.copies);
    if member.scales(cluster) {
        return count_as_one(cluster, member, most, run);
    }
    let empty = Packing::new(members, cluster, false, run.deadline);
    let mut start = empty.clone();
    start.fill([0]);
    let (best, bound) = search::best(&empty, &totals, vec![start], run);
    let holdings = best
        .plans(cluster)?
        .into_iter()
        .map(|(_, plan)| plan.holding(&cluster.machine))
        .try_collect()?;
    Ok(Count {
        copies: best.copies[0],
        bound: bound / member.weight,
        holdings,
    })
}

/// Bisects on the number of copies, each probe being one program however many they are.
fn count_as_one(
    cluster: &Cluster,
    member: &Member,
    most: u64,
    run: &Run<'_>,
) -> Result<Count, Error> {
    let attempt = |copies, effort| {
        Placer::place(
            cluster,
            &member.demand,
            Conditions {
                copies,
                ..member.conditions(effort, run.deadline.share(0.4))
            },
        )
    };
    let mut bound = largest(0, most, |copies| !attempt(copies, Effort::Screen).is_no());
    let (mut best, mut top, mut step) = ((0, Placement::default()), bound, 0);
    // The answer is nearly always at or just below the bound.
    while best.0 < top && !run.deadline.has_passed() {
        let copies = top.saturating_sub(step).max(top - (top - best.0) / 2);
        (run.progress)(format!("{} copies of at most {bound}", best.0));
        match attempt(copies, Effort::Placement) {
            Attempt::Fits(placement, _) => best = (copies, placement),
            Attempt::No => (top, bound) = (copies - 1, copies - 1),
            Attempt::Unknown => top = copies - 1,
        }
        step = 4 * step + u64::from(step == 0);
    }
    let (copies, placement) = best;
    let mut together = member.demand.clone();
    together.slots.clear();
    together
        .nodes
        .iter_mut()
        .for_each(|need| need.slots.clear());
    let plan = Plan {
        name: format!("copies of {}", member.request.name),
        ..Plan::placed(
            cluster,
            &member.request,
            &member.values,
            &together,
            &placement,
            Status::Feasible,
        )
    };
    let (verdict, holding) = if copies == 0 {
        Default::default()
    } else {
        check(cluster, None, &plan)?
    };
    match verdict.violations.first() {
        Some(finding) => Err(Error::Unsound(format!(
            "{}: {}",
            finding.rule, finding.message
        ))),
        None => Ok(Count {
            copies,
            bound,
            holdings: vec![holding],
        }),
    }
}

fn worst_failure(
    cluster: &Cluster,
    member: &Member,
    run: &Run<'_>,
) -> Result<(Count, Vec<ChassisId>), Error> {
    let failures = Failures::of(cluster, std::slice::from_ref(member), run.lose);
    let quiet = |share: f64| Run {
        deadline: run.deadline.share(share),
        lose: 0,
        progress: &drop,
    };
    let intact = count(cluster, member, &quiet(0.2))?;
    let cautious = if failures.scenarios.len() > 1 {
        count(
            &without(cluster, &failures.all_at_risk),
            member,
            &quiet(0.2),
        )?
        .copies
    } else {
        0
    };
    let each = 1.0 / failures.scenarios.len().clamp(1, 8) as f64;
    let try_one = |(index, lost): (usize, &Vec<ChassisId>)| {
        (run.progress)(format!(
            "failure {} of {}",
            index + 1,
            failures.scenarios.len()
        ));
        let count = (!run.deadline.has_passed())
            .then(|| count(&without(cluster, lost), member, &quiet(each)));
        // Only the worst one's placement is wanted, and it is found again below.
        count
            .transpose()
            .map(|count| count.map(|count| (count.copies, count.bound, index)))
    };
    let tried: Vec<_> = failures
        .scenarios
        .par_iter()
        .enumerate()
        .map(try_one)
        .collect::<Result<_, Error>>()?;
    let surveyed = tried
        .iter()
        .map(|tried| tried.map_or(0, |(copies, ..)| copies))
        .min()
        .filter(|_| failures.complete)
        .unwrap_or(0);
    let copies = surveyed
        .max(cautious)
        .max(survivors(cluster, &intact, run.lose));
    let Some(&(_, bound, index)) = tried
        .iter()
        .flatten()
        .min_by_key(|&&(copies, bound, index)| (bound, copies, index))
    else {
        return Ok((
            Count {
                copies,
                bound: intact.bound,
                holdings: Vec::new(),
            },
            Vec::new(),
        ));
    };
    let lost = failures.scenarios[index].clone();
    let holdings = count(&without(cluster, &lost), member, &quiet(1.0))?.holdings;
    Ok((
        Count {
            copies,
            bound: bound.min(intact.bound),
            holdings,
        },
        lost,
    ))
}

/// Copies that touch no lost rabbit keep running, and each allocation or node on one costs one copy at most.
fn survivors(cluster: &Cluster, intact: &Count, lose: u64) -> u64 {
    let mut touching = vec![0; cluster.machine.chassis.len()];
    for holding in &intact.holdings {
        holding
            .allocations
            .iter()
            .flat_map(|set| &set.counts)
            .for_each(|&(chassis, count)| touching[chassis.index()] += count);
        holding
            .nodes()
            .for_each(|node| touching[cluster.machine.nodes[node].chassis.index()] += 1);
    }
    intact.copies.saturating_sub(
        touching
            .into_iter()
            .k_largest(
                lose.try_into()
                    .unwrap_or(usize::MAX)
                    .min(cluster.machine.chassis.len()),
            )
            .sum(),
    )
}
