//! How little hardware holds all these jobs, or how much is spare?

use super::grow::Template;
use super::lose::{Failures, without};
use super::member::Member;
use super::pack::{Placed, alone, named};
use super::packing::Packing;
use super::totals::{Binding, Totals};
use super::{Run, joint};
use crate::choices::{Attempt, Effort, Placer};
use crate::classes::largest;
use crate::solve::refuse;
use crate::{Deadline, Error, Options};
use rayon::prelude::*;
use serde::Serialize;
use std::sync::Arc;
use warren_model::demand::{AllocationSet, FileSystem, MIN_ALLOCATION, Strategy};
use warren_model::demand::{Cause, Requirement};
use warren_model::machine::{Allocation, ChassisId, Holding, Lifetime};
use warren_model::plan::{Placement, Why};
use warren_model::syntax::counted;
use warren_model::workload::Job;
use warren_model::{Bytes, Cluster, InputError, Plan, Status, limits};

/// Where no proof is to be had, the search stops once it is within this share of the answer.
const RESOLUTION: f64 = 0.001;
/// The largest rabbit that is tried.
const LARGEST_RABBIT: Bytes = Bytes(1 << 52);

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Find {
    /// The fewest chassis like the machine's most common one.
    Chassis,
    /// The fewest bytes per rabbit.
    Capacity,
    /// The most bytes that every working rabbit can give away.
    Headroom,
    /// The largest xfs allocation per node that every job could add.
    PerNode,
}

#[derive(Debug, Clone, Serialize)]
pub struct Size {
    pub kind: &'static str,
    pub version: u32,
    pub find: Find,
    /// `optimal` if the bound is met; `busy` or `never` if no value holds the jobs.
    pub status: Status,
    /// It holds all the jobs, as `placed` shows.
    pub value: Option<u64>,
    /// No value beyond this one does.
    pub bound: Option<u64>,
    /// The failure that `placed` is for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub lost: Vec<Arc<str>>,
    pub binding: Vec<Binding>,
    pub why: Option<Why>,
    pub placed: Vec<Placed>,
    /// The machine that `placed` is on.
    #[serde(skip)]
    pub cluster: Option<Cluster>,
}

/// The jobs placed on one machine under one failure.
struct Proof {
    cluster: Cluster,
    lost: Vec<ChassisId>,
    placed: Vec<(usize, Arc<Placement>)>,
}

/// The candidates in order of ease: a higher step is a larger machine or a smaller demand.
struct Ladder<'a> {
    find: Find,
    cluster: &'a Cluster,
    template: Template<'a>,
    members: Vec<Member>,
    top: u64,
    run: Run<'a>,
}

impl Ladder<'_> {
    fn value(&self, step: u64) -> u64 {
        match self.find {
            Find::Chassis | Find::Capacity => step,
            Find::Headroom => self.top - step,
            Find::PerNode => Some(self.top - step)
                .filter(|&bytes| bytes >= MIN_ALLOCATION.0)
                .unwrap_or(0),
        }
    }

    fn at(&self, step: u64) -> (Cluster, Vec<Member>) {
        let (value, mut cluster, mut members) =
            (self.value(step), self.cluster.clone(), self.members.clone());
        match self.find {
            Find::Chassis => cluster = self.template.build(value),
            Find::Capacity => cluster = cluster.with_capacity(Bytes(value)),
            Find::Headroom => {
                let working = cluster
                    .machine
                    .chassis
                    .indices()
                    .filter(|&id| cluster.rabbit_serves(id));
                let allocations = working
                    .map(|id| Allocation::unnamed("headroom", id, Bytes(value), Lifetime::System))
                    .collect();
                cluster.take(Holding {
                    name: "headroom".into(),
                    allocations,
                    ..Holding::default()
                });
            }
            Find::PerNode if value > 0 => {
                // The site's maximum is the thing being chosen.
                Arc::make_mut(&mut cluster.site).maximums.remove("xfs");
                members
                    .iter_mut()
                    .filter(|member| member.nodes() > 0)
                    .for_each(|member| add_xfs(member, Bytes(value), &cluster));
            }
            Find::PerNode => {}
        }
        (cluster, members)
    }

    /// False only if the totals prove that this step does not hold the jobs.
    fn may_hold(&self, step: u64) -> bool {
        let (cluster, members) = self.at(step);
        let failures = Failures::of(&cluster, &members, self.run.lose);
        failures
            .scenarios
            .iter()
            .take(4)
            .all(|lost| within_limits(&without(&cluster, lost), &members, self.run.deadline))
    }

    fn attempt(&self, step: u64) -> Attempt<Proof> {
        let (cluster, members) = self.at(step);
        let failures = Failures::of(&cluster, &members, self.run.lose);
        let under = |lost: &Vec<ChassisId>| {
            let cluster = without(&cluster, lost);
            place_all(&cluster, &members, self.run.deadline).map(|packing| Proof {
                placed: packing
                    .placed
                    .into_iter()
                    .map(|copy| (copy.member, copy.placement))
                    .collect(),
                lost: lost.clone(),
                cluster: cluster.clone(),
            })
        };
        let cautious = (failures.scenarios.len() > 1)
            .then(|| under(&failures.all_at_risk))
            .filter(Attempt::fits);
        if let Some(proof) = cautious {
            return Some(under(&failures.scenarios[0]))
                .filter(Attempt::fits)
                .unwrap_or(proof);
        }
        let first = under(&failures.scenarios[0]);
        let failed = first
            .fits()
            .then(|| {
                failures.scenarios[1..]
                    .par_iter()
                    .map(under)
                    .find_first(|attempt| !attempt.fits())
            })
            .flatten();
        failed.unwrap_or(if failures.complete || !first.fits() {
            first
        } else {
            Attempt::Unknown
        })
    }
}

fn add_xfs(member: &mut Member, size: Bytes, cluster: &Cluster) {
    let at = member
        .request
        .storage
        .iter()
        .map(|system| system.sets.len())
        .sum::<usize>();
    member.request.storage.push(FileSystem::new(
        "added-xfs",
        vec![AllocationSet::new("xfs", Strategy::PerCompute, size)],
    ));
    member.demand = member
        .request
        .demand(cluster, &member.values)
        .ok()
        .flatten()
        .unwrap_or_default();
    while member.counts.len() < member.demand.sets.len() {
        member
            .counts
            .insert(at.min(member.counts.len()), member.nodes());
        member.sizings.insert(at.min(member.sizings.len()), None);
    }
}

fn all_copies(members: &[Member]) -> Vec<u64> {
    members.iter().map(|member| member.copies).collect()
}

fn within_limits(cluster: &Cluster, members: &[Member], deadline: Deadline) -> bool {
    let passes = |member: &Member| {
        let copies = if member.scales(cluster) {
            member.copies
        } else {
            1
        };
        !Placer::place(
            cluster,
            &member.demand,
            crate::choices::Conditions {
                copies,
                ..member.conditions(Effort::Screen, deadline)
            },
        )
        .is_no()
    };
    Totals::new(cluster, members, false).allow(&all_copies(members))
        && members.par_iter().all(passes)
}

fn place_all<'a>(
    cluster: &Cluster,
    members: &'a [Member],
    deadline: Deadline,
) -> Attempt<Packing<'a>> {
    if !within_limits(cluster, members, deadline) {
        return Attempt::No;
    }
    let (empty, copies) = (
        Packing::new(members, cluster, false, deadline),
        all_copies(members),
    );
    let spread = |balance: f64| {
        let mut packing = empty.clone();
        packing.spread(&copies, balance);
        packing.is_complete().then_some(packing)
    };
    if let Some(packing) = [1.0, 0.0].into_par_iter().find_map_first(spread) {
        return Attempt::Fits(packing, true);
    }
    let all = members
        .iter()
        .map(|member| member.weight * member.copies)
        .sum();
    match joint::solve(
        &Packing {
            deadline: deadline.share(0.1),
            ..empty
        },
        &copies,
        all,
    ) {
        Some((Some(packing), _)) => Attempt::Fits(packing, true),
        Some((None, bound)) if bound < all => Attempt::No,
        _ => Attempt::Unknown,
    }
}

/// Each job with the counts that it has alone: on the machine as it is, or else on the largest candidate.
fn settle(
    cluster: &Cluster,
    largest: impl Fn() -> Option<Cluster>,
    jobs: &[Job],
    deadline: Deadline,
) -> Result<Vec<Member>, Box<Plan>> {
    let attempts = alone(cluster, jobs, deadline);
    let larger = attempts.iter().any(Attempt::is_no).then(largest).flatten();
    let settle =
        |(index, (attempt, job)): (usize, (Attempt<Member>, &Job))| match (attempt, &larger) {
            (Attempt::No, Some(larger)) => (
                Member::alone(index, job, larger, deadline),
                larger,
                job.request.clone(),
            ),
            (attempt, _) => (attempt, cluster, job.request.clone()),
        };
    let attempts = attempts
        .into_iter()
        .zip(jobs)
        .enumerate()
        .filter(|(_, (_, job))| job.copies > 0)
        .map(settle);
    attempts
        .map(|(attempt, on, request)| match attempt {
            Attempt::Fits(member, _) => Ok(Member {
                weight: 1000,
                ..member
            }),
            Attempt::No => Err(refuse(
                on,
                &request,
                &Options {
                    deadline,
                    ..Options::default()
                },
            )
            .into()),
            Attempt::Unknown => Err(Plan::empty(&request.name, Status::Unknown).into()),
        })
        .collect()
}

/// Finds the smallest machine that holds all the jobs at once, or the most that can be spared.
pub fn size(cluster: &Cluster, jobs: &[Job], find: Find, run: &Run<'_>) -> Result<Size, Error> {
    let mut answer = Size {
        kind: "Size",
        version: 1,
        find,
        status: Status::Unknown,
        value: None,
        bound: None,
        lost: Vec::new(),
        binding: Vec::new(),
        why: None,
        placed: Vec::new(),
        cluster: None,
    };
    let working = || {
        cluster
            .machine
            .chassis
            .indices()
            .filter(|&id| cluster.rabbit_serves(id))
            .map(|id| cluster.free_bytes(id).0)
    };
    let template =
        Template::of(cluster).filter(|_| find == Find::Chassis || working().next().is_some());
    let template = template.ok_or_else(|| {
        InputError::new(
            "the machine has no working rabbit to size",
            "give --cluster a machine with rabbits",
        )
    })?;
    let names_hosts = |job: &Job| {
        !job.request.mounts.is_empty()
            || job
                .request
                .filters
                .iter()
                .any(|filter| filter.constraint.names_hosts())
    };
    if let Some(job) = jobs
        .iter()
        .find(|job| find == Find::Chassis && names_hosts(job))
    {
        return Err(InputError::new(
            format!(
                "{} is tied to particular hosts, which a machine of another size lacks",
                job.request.name
            ),
            "remove its host constraint or persistentdw",
        )
        .into());
    }
    let most_chassis = limits::HOSTS / 16 / template.nodes().max(1);
    let largest_machine = || match find {
        Find::Chassis => Some(template.build(most_chassis)),
        Find::Capacity => Some(cluster.with_capacity(LARGEST_RABBIT)),
        _ => None,
    };
    let base = if find == Find::Chassis {
        template.build(cluster.machine.chassis.len() as u64)
    } else {
        cluster.clone()
    };
    // Running out of candidates proves nothing where a larger one would help.
    let beyond_candidates = |short_of: Requirement| {
        match find {
            Find::Chassis => Some(counted(most_chassis, "chassis")),
            Find::Capacity if short_of == Requirement::Capacity => {
                Some(format!("{LARGEST_RABBIT} on each rabbit"))
            }
            _ => None,
        }
        .map_or(Ok(()), |most| {
            Err(InputError::new(
                format!("the jobs need more than {most}, the most that is tried"),
                "size a part of the workload",
            ))
        })
    };
    let members = match settle(&base, largest_machine, jobs, run.deadline) {
        Ok(members) => members,
        Err(mut refusal) => {
            let outgrows = |cause: &&Cause| match cause.constraint {
                Requirement::Nodes => cause.needed > most_chassis * template.nodes(),
                Requirement::Capacity => cause.needed > LARGEST_RABBIT.0,
                _ => false,
            };
            refusal
                .why
                .iter()
                .flat_map(|why| &why.causes)
                .filter(outgrows)
                .try_for_each(|cause| beyond_candidates(cause.constraint))?;
            refusal
                .why
                .iter_mut()
                .flat_map(|why| &mut why.causes)
                .for_each(|cause| cause.message = format!("{}: {}", refusal.name, cause.message));
            return Ok(Size {
                status: refusal.status,
                why: refusal.why,
                ..answer
            });
        }
    };
    let (bottom, top) = match find {
        Find::Chassis => (1, most_chassis),
        Find::Capacity => (
            cluster
                .machine
                .chassis
                .indices()
                .map(|id| cluster.used_bytes(id).0)
                .max()
                .unwrap_or(0),
            LARGEST_RABBIT.0,
        ),
        Find::Headroom => (0, working().min().unwrap_or(0)),
        Find::PerNode => (0, working().max().unwrap_or(0)),
    };
    let ladder = Ladder {
        find,
        cluster,
        template,
        members,
        top,
        run: *run,
    };
    let (mut bound, best) = climb(&ladder, bottom);
    let Some((step, proof)) = best else {
        if bound > top {
            let (full, members) = ladder.at(top);
            let lost = Failures::of(&full, &members, run.lose)
                .scenarios
                .swap_remove(0);
            answer.binding =
                Totals::new(&without(&full, &lost), &members, false).binding(&all_copies(&members));
            answer
                .binding
                .iter()
                .take(1)
                .filter(|over| over.needed > over.available)
                .try_for_each(|over| beyond_candidates(over.constraint))?;
            let cause = answer.binding.first().map(|over| {
                Cause::new(
                    over.constraint,
                    format!("the jobs do not fit together; {}", over.message),
                    over.needed,
                    over.available,
                )
            });
            answer.status = match place_all(&full.idle(), &members, run.deadline) {
                Attempt::Fits(..) => Status::Busy,
                Attempt::No => Status::Never,
                Attempt::Unknown => Status::Unknown,
            };
            answer.why = Some(Why {
                causes: cause.into_iter().collect(),
                ..Why::default()
            });
        }
        return Ok(Size {
            bound: (bound <= top).then(|| ladder.value(bound)),
            ..answer
        });
    };
    bound = bound.min(step);
    let members = ladder.at(step).1;
    let mut packing = Packing::new(&members, &proof.cluster, false, run.deadline);
    for (member, placement) in proof.placed {
        packing.add(member, placement);
    }
    packing.compact();
    Ok(Size {
        status: if ladder.value(step) == ladder.value(bound) {
            Status::Optimal
        } else {
            Status::Feasible
        },
        value: Some(ladder.value(step)),
        bound: Some(ladder.value(bound)),
        lost: proof
            .lost
            .iter()
            .map(|&rabbit| proof.cluster.machine.chassis_name(rabbit))
            .collect(),
        binding: Totals::new(&proof.cluster, &members, false).binding(&all_copies(&members)),
        placed: named(jobs, packing.plans(&proof.cluster)?),
        cluster: Some(proof.cluster),
        ..answer
    })
}

/// The lowest step that is not disproved, and the lowest that was placed.
fn climb(ladder: &Ladder<'_>, bottom: u64) -> (u64, Option<(u64, Proof)>) {
    let (top, deadline) = (ladder.top, ladder.run.deadline);
    // Doubling keeps the machines that are built small.
    let mut high = if ladder.find == Find::Chassis {
        bottom
    } else {
        top
    };
    let fails = |step: u64| !deadline.has_passed() && !ladder.may_hold(step);
    let mut bound = bottom;
    while fails(high) {
        if high == top {
            return (top + 1, None);
        }
        (bound, high) = (high + 1, top.min(high * 2));
    }
    bound = largest(bound, high, |step| fails(step - 1));
    let (mut best, mut low, mut stride): (Option<(u64, Proof)>, _, _) = (None, bound, 0);
    while !deadline.has_passed() && low <= top {
        let resolution = (ladder.value(low).max(ladder.value(bound)) as f64 * RESOLUTION) as u64;
        let step = match &best {
            Some((placed, _)) if *placed <= low || (low > bound && placed - low <= resolution) => {
                break;
            }
            Some((placed, _)) => low + (placed - low - 1) / 2,
            None => top.min(low + stride),
        };
        (ladder.run.progress)(format!("trying {}", ladder.value(step)));
        match ladder.attempt(step) {
            Attempt::Fits(proof, _) => best = Some((step, proof)),
            Attempt::No => (low, bound) = (step + 1, step + 1),
            Attempt::Unknown => low = step + 1,
        }
        stride = (stride * 3).min(top).max(2 * resolution).max(1);
    }
    (bound, best)
}
