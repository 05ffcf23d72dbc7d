//! How little hardware holds all these jobs, or how much is spare?

use super::grow::Template;
use super::item::Item;
use super::limits::{Binding, Limits};
use super::lose::{Failures, without};
use super::pack::{Placed, alone, named};
use super::packing::Packing;
use super::{Run, joint};
use crate::search::{Attempt, Effort, Placer};
use crate::solve::refuse;
use crate::survey::largest;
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
    items: Vec<Item>,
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

    fn at(&self, step: u64) -> (Cluster, Vec<Item>) {
        let (value, mut cluster, mut items) =
            (self.value(step), self.cluster.clone(), self.items.clone());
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
                items
                    .iter_mut()
                    .filter(|item| item.nodes() > 0)
                    .for_each(|item| add_xfs(item, Bytes(value), &cluster));
            }
            Find::PerNode => {}
        }
        (cluster, items)
    }

    /// False only if the totals prove that this step does not hold the jobs.
    fn may_hold(&self, step: u64) -> bool {
        let (cluster, items) = self.at(step);
        let failures = Failures::of(&cluster, &items, self.run.lose);
        failures
            .scenarios
            .iter()
            .take(4)
            .all(|lost| within_limits(&without(&cluster, lost), &items, self.run.deadline))
    }

    fn attempt(&self, step: u64) -> Attempt<Proof> {
        let (cluster, items) = self.at(step);
        let failures = Failures::of(&cluster, &items, self.run.lose);
        let under = |lost: &Vec<ChassisId>| {
            let cluster = without(&cluster, lost);
            place_all(&cluster, &items, self.run.deadline).map(|packing| Proof {
                placed: packing
                    .placed
                    .into_iter()
                    .map(|copy| (copy.item, copy.placement))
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

fn add_xfs(item: &mut Item, size: Bytes, cluster: &Cluster) {
    let at = item
        .request
        .storage
        .iter()
        .map(|system| system.sets.len())
        .sum::<usize>();
    item.request.storage.push(FileSystem::new(
        "added-xfs",
        vec![AllocationSet::new("xfs", Strategy::PerCompute, size)],
    ));
    item.demand = item
        .request
        .demand(cluster, &item.values)
        .ok()
        .flatten()
        .unwrap_or_default();
    while item.counts.len() < item.demand.sets.len() {
        item.counts.insert(at.min(item.counts.len()), item.nodes());
        item.sizings.insert(at.min(item.sizings.len()), None);
    }
}

fn all_copies(items: &[Item]) -> Vec<u64> {
    items.iter().map(|item| item.copies).collect()
}

fn within_limits(cluster: &Cluster, items: &[Item], deadline: Deadline) -> bool {
    let passes = |item: &Item| {
        let copies = if item.scales(cluster) { item.copies } else { 1 };
        !Placer::place(
            cluster,
            &item.demand,
            crate::search::Terms {
                copies,
                ..item.terms(Effort::Screen, deadline)
            },
        )
        .is_no()
    };
    Limits::new(cluster, items, false).allow(&all_copies(items)) && items.par_iter().all(passes)
}

fn place_all<'a>(cluster: &Cluster, items: &'a [Item], deadline: Deadline) -> Attempt<Packing<'a>> {
    if !within_limits(cluster, items, deadline) {
        return Attempt::No;
    }
    let (empty, copies) = (
        Packing::new(items, cluster, false, deadline),
        all_copies(items),
    );
    let spread = |balance: f64| {
        let mut packing = empty.clone();
        packing.spread(&copies, balance);
        packing.is_complete().then_some(packing)
    };
    if let Some(packing) = [1.0, 0.0].into_par_iter().find_map_first(spread) {
        return Attempt::Fits(packing, true);
    }
    let all = items.iter().map(|item| item.weight * item.copies).sum();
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
) -> Result<Vec<Item>, Box<Plan>> {
    let attempts = alone(cluster, jobs, deadline);
    let larger = attempts.iter().any(Attempt::is_no).then(largest).flatten();
    let settle = |(index, (attempt, job)): (usize, (Attempt<Item>, &Job))| match (attempt, &larger)
    {
        (Attempt::No, Some(larger)) => (
            Item::alone(index, job, larger, deadline),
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
            Attempt::Fits(item, _) => Ok(Item {
                weight: 1000,
                ..item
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
    let items = match settle(&base, largest_machine, jobs, run.deadline) {
        Ok(items) => items,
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
        items,
        top,
        run: *run,
    };
    let (mut bound, best) = climb(&ladder, bottom);
    let Some((step, proof)) = best else {
        if bound > top {
            let (full, items) = ladder.at(top);
            let lost = Failures::of(&full, &items, run.lose)
                .scenarios
                .swap_remove(0);
            answer.binding =
                Limits::new(&without(&full, &lost), &items, false).binding(&all_copies(&items));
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
            answer.status = match place_all(&full.idle(), &items, run.deadline) {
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
    let items = ladder.at(step).1;
    let mut packing = Packing::new(&items, &proof.cluster, false, run.deadline);
    for (item, placement) in proof.placed {
        packing.add(item, placement);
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
        binding: Limits::new(&proof.cluster, &items, false).binding(&all_copies(&items)),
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
