//! The machines or demands that `size` chooses among, and whether one of them holds the jobs.

use super::Run;
use super::grow::{Template, is_above_chassis};
use super::joint::{self, Joint};
use super::lose::{Failures, without};
use super::member::{Candidate, Member};
use super::packing::{Packing, Running};
use super::promises::Needs;
use super::scaling::scales;
use super::spread::{Layout, Spread};
use crate::bounds::{Infeasible, Totals, check_prices};
use crate::choices::{Attempt, Counts, Search};
use crate::deadline::Deadline;
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use std::sync::Arc;
use warren_model::demand::{MIN_ALLOCATION, Strategy, Target};
use warren_model::machine::{Allocation, ChassisId, Holding, Lifetime};
use warren_model::plan::Stop;
use warren_model::request::{Edit, Vertex};
use warren_model::workload::{Job, Worth};
use warren_model::{Bytes, Cluster, InputError, limits};

pub(super) const FEW_JOBS: u64 = 64;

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

/// The candidates in order of size: a higher step is a larger machine or a smaller demand.
pub(super) struct Ladder<'a> {
    pub find: Find,
    pub cluster: &'a Cluster,
    pub template: Template<'a>,
    pub jobs: &'a [Job],
    pub bottom: u64,
    pub top: u64,
    pub run: &'a Run<'a>,
    pub deadline: Deadline<'a>,
}

/// One step: its machine, and the jobs as they are lowered there.
pub(super) struct Rung {
    pub cluster: Cluster,
    pub jobs: Vec<Arc<Candidate>>,
    pub failures: Failures,
}

/// The jobs placed on one machine under one failure.
pub(super) struct Witness {
    pub cluster: Cluster,
    pub lost: Vec<ChassisId>,
    pub members: Arc<[Member]>,
    pub placed: Vec<Running>,
    /// With those taken.
    pub filled: Cluster,
}

impl<'a> Ladder<'a> {
    /// `None` if the machine has nothing of the kind to size.
    pub fn new(
        cluster: &'a Cluster,
        jobs: &'a [Job],
        find: Find,
        run: &'a Run<'a>,
        deadline: Deadline<'a>,
    ) -> Option<Self> {
        let (template, rabbits) = (Template::of(cluster)?, cluster.machine.chassis.indices());
        let free = rabbits
            .clone()
            .filter(|&id| cluster.rabbit_serves(id))
            .map(|id| cluster.free_bytes(id).0);
        let (least_free, most_free) = match free.minmax().into_option() {
            None if find != Find::Chassis => return None,
            ends => ends.unwrap_or_default(),
        };
        let (bottom, top) = match find {
            Find::Chassis => (1, (limits::HOSTS / 16 / template.nodes().max(1)).max(1)),
            Find::Capacity => (
                rabbits
                    .map(|id| cluster.used_bytes(id).0)
                    .max()?
                    .min(limits::BYTES),
                limits::BYTES,
            ),
            Find::Headroom => (0, least_free),
            Find::PerNode => (0, most_free),
        };
        Some(Self {
            find,
            cluster,
            template,
            jobs,
            bottom,
            top,
            run,
            deadline,
        })
    }

    pub fn value(&self, step: u64) -> u64 {
        match self.find {
            Find::Chassis | Find::Capacity => step,
            Find::PerNode if self.top - step < MIN_ALLOCATION.0 => 0,
            Find::Headroom | Find::PerNode => self.top - step,
        }
    }

    fn machine(&self, value: u64) -> Cluster {
        let mut cluster = match self.find {
            Find::Chassis => return self.template.build(value),
            Find::Capacity => return self.cluster.with_capacity(Bytes(value)),
            Find::Headroom | Find::PerNode => self.cluster.clone(),
        };
        if self.find == Find::Headroom {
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
        cluster
    }

    pub fn at(&self, step: u64) -> Result<Rung, InputError> {
        let value = self.value(step);
        let cluster = self.machine(value);
        let lower = |(index, job): (usize, &Job)| {
            let mut request = job.request.with_least_ranges();
            if self.find == Find::PerNode {
                request = request.edited(Edit::AddPerNode(Bytes(value)));
            }
            Ok(Arc::new(Candidate {
                weight: Some(Worth::new(1)),
                ..Candidate::of(index, job, request, &cluster)?
            }))
        };
        let wanted = self
            .jobs
            .par_iter()
            .enumerate()
            .filter(|(_, job)| job.copies > 0);
        let lowered: Vec<Result<_, InputError>> = wanted.map(lower).collect();
        let jobs: Vec<_> = lowered.into_iter().try_collect()?;
        Ok(Rung {
            failures: Failures::of(&cluster, &jobs, self.run.lose, self.deadline),
            cluster,
            jobs,
        })
    }

    /// The rules that follow the machine's size, as they stand at one step; `None` if it shares them with no other.
    ///
    /// Among steps with the same rules, a higher one holds whatever a lower one does. As the machine
    /// grows, stacks only get lower and targets only come to stay apart, so such steps are adjacent.
    pub fn regime(&self, rung: &Rung) -> Option<Vec<(Vec<Target>, Vec<u64>)>> {
        if matches!(self.find, Find::Headroom | Find::PerNode) {
            return Some(Vec::new());
        }
        let is_irregular = |job: &Candidate| {
            let (machine, sets) = (&rung.cluster.machine, || {
                job.forms.iter().flat_map(|form| &form.sets)
            });
            let vertices = || job.request.resources().iter().flat_map(Vertex::walk);
            let grows =
                |vertex: &Vertex| vertex.with.is_empty() && is_above_chassis(vertex, machine);
            let takes_growing_group = self.find == Find::Chassis
                && vertices().any(grows)
                && (job.request.is_limited()
                    || sets().any(|set| set.strategy != Strategy::PerCompute));
            let sets_follow_parents = job.only_form().is_none()
                && vertices().any(|vertex| vertex.across.is_some())
                && vertices().any(Vertex::is_storage);
            takes_growing_group
                || (sets_follow_parents && !sets().filter_map(|set| set.target).all_unique())
        };
        let rules = rung.jobs.iter().flat_map(|job| &job.forms).map(|form| {
            (
                form.apart.clone(),
                form.sets.iter().map(|set| set.stack).collect(),
            )
        });
        (!rung.jobs.iter().any(|job| is_irregular(job))).then(|| rules.collect())
    }
}

impl Rung {
    pub fn copies(&self) -> Vec<u64> {
        self.jobs.iter().map(|job| job.copies).collect()
    }

    pub fn totals(&self, cluster: &Cluster, deadline: Deadline<'_>) -> Totals {
        Totals::new(
            cluster,
            self.jobs.iter().map(|job| &job.forms[..]),
            deadline,
        )
    }

    /// The machine under each of the failures that are likeliest to be the worst.
    fn likely_failures(&self) -> impl Iterator<Item = Cluster> + '_ {
        self.failures
            .scenarios
            .iter()
            .take(4)
            .map(|lost| without(&self.cluster, lost))
    }

    /// What this refutes is refuted at every lower step, whatever its rules.
    pub fn check_totals(&self, deadline: Deadline<'_>) -> Result<(), Infeasible> {
        self.likely_failures()
            .try_for_each(|cluster| self.totals(&cluster, deadline).check(&self.copies()))
    }

    /// A price for each job's nodes, if the rabbits seem unable to serve them all.
    pub fn scarcity(&self, deadline: Deadline<'_>) -> Option<Vec<f64>> {
        let cluster = self.likely_failures().next()?;
        let jobs = self.jobs.iter().map(|job| (&**job, job.copies));
        Needs::of(jobs, &cluster).scarcity(&cluster, deadline)
    }

    /// Like the totals, this refutes every lower step too: there rabbits have less, or nodes need more.
    pub fn check_prices(&self, prices: &[f64]) -> Result<(), Infeasible> {
        let priced = self.jobs.iter().zip(prices);
        let priced = priced.filter_map(|(job, &price)| Some((job.only_form()?, job.copies, price)));
        let priced = priced.collect_vec();
        let mut worst = self.likely_failures().take(1);
        worst.try_for_each(|cluster| check_prices(&cluster, &priced))
    }

    pub fn screen(&self, deadline: Deadline<'_>) -> Result<(), Infeasible> {
        self.likely_failures()
            .try_for_each(|cluster| self.screen_on(&cluster, deadline))
    }

    fn screen_on(&self, cluster: &Cluster, deadline: Deadline<'_>) -> Result<(), Infeasible> {
        self.totals(cluster, deadline).check(&self.copies())?;
        let in_time = self.jobs.par_iter().filter(|_| !deadline.has_passed());
        in_time.try_for_each(|job| {
            let search = Search::new(cluster, &job.request, deadline);
            if job.copies > 1
                && job
                    .only_form()
                    .is_some_and(|form| scales(form, &cluster.machine))
            {
                search.counts(Counts::Easiest).copies(job.copies).screen()?;
            }
            search.screen()
        })
    }

    /// Places the jobs under every failure.
    pub fn attempt(&self, deadline: Deadline<'_>) -> Attempt<Witness> {
        let intact = Arc::new(self.cluster.clone());
        let members = self
            .jobs
            .iter()
            .map(|job| Member::new(job, &intact, deadline));
        let members: Arc<[Member]> = members.collect();
        let under = |lost: &Vec<ChassisId>| {
            let cluster = without(&self.cluster, lost);
            let packing = self.place_all(&cluster, &members, deadline)?;
            Ok(Witness {
                cluster,
                lost: lost.clone(),
                members: members.clone(),
                placed: packing.placed,
                filled: packing.cluster,
            })
        };
        let Failures {
            scenarios,
            complete,
            all_at_risk,
        } = &self.failures;
        if scenarios.len() > 1
            && let Ok(cautious) = under(all_at_risk)
        {
            return under(&scenarios[0]).or(Ok(cautious));
        }
        let first = under(&scenarios[0])?;
        match scenarios[1..]
            .par_iter()
            .map(under)
            .find_map_first(Attempt::err)
        {
            Some(miss) => Err(miss),
            None if *complete => Ok(first),
            None => Err(Stop::Methods.into()),
        }
    }

    fn place_all<'a>(
        &self,
        cluster: &Cluster,
        members: &'a [Member],
        deadline: Deadline<'a>,
    ) -> Attempt<Packing<'a>> {
        let (empty, copies) = (Packing::new(members, cluster, deadline), self.copies());
        let is_small = copies
            .iter()
            .fold(0, |all: u64, &more| all.saturating_add(more))
            <= FEW_JOBS;
        if is_small {
            self.screen_on(cluster, deadline)?;
            members
                .iter()
                .try_for_each(|member| member.alone(deadline).map(drop))?;
        } else {
            self.totals(cluster, deadline).check(&copies)?;
        }
        let ways = [
            (true, Layout::Nearest),
            (false, Layout::Nearest),
            (true, Layout::Widest),
        ];
        // Among many jobs, what fails in the first way fails in the others too.
        let tried = if members.len() as u64 <= FEW_JOBS {
            ways.len()
        } else {
            1
        };
        for &(balances, layout) in &ways[..tried] {
            let mut packing = empty.clone();
            if packing.spread(
                &copies,
                Spread {
                    balances,
                    layout,
                    needs_all: true,
                },
            ) {
                return Ok(packing);
            }
        }
        if let Some(proof) = members.iter().find_map(Member::refuted) {
            return Err(proof.into());
        }
        let all = members
            .iter()
            .map(|member| member.weight * member.copies())
            .sum();
        match joint::solve(
            &Packing {
                deadline: deadline.share(0.1),
                ..empty
            },
            &copies,
            all,
        ) {
            Some(Joint::Bounded(Some(packing), _)) => Ok(*packing),
            Some(Joint::NoneExists(proof)) => Err(proof.into()),
            _ => Err(Stop::Methods.into()),
        }
    }
}
