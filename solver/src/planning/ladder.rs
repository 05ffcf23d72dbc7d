//! The machines or demands that `size` chooses among, and whether one of them holds the jobs.

use super::Run;
use super::grow::{Template, is_above_chassis};
use super::joint::{self, Joint};
use super::lose::{Failures, without};
use super::member::{Candidate, Member, scales};
use super::packing::{Packing, Running, Spread};
use crate::bounds::{Infeasible, Totals};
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

const FEW_JOBS: u64 = 64;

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
    jobs: &'a [Job],
    pub bottom: u64,
    pub top: u64,
    pub run: &'a Run<'a>,
    pub deadline: Deadline<'a>,
}

/// One step: its machine, and the jobs as they are lowered there.
pub(super) struct Rung {
    pub cluster: Cluster,
    pub jobs: Vec<Candidate>,
    pub failures: Failures,
}

/// The jobs placed on one machine under one failure.
pub(super) struct Witness {
    pub cluster: Cluster,
    pub lost: Vec<ChassisId>,
    pub members: Arc<[Member]>,
    pub placed: Vec<Running>,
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
        let (value, mut jobs) = (self.value(step), Vec::new());
        let cluster = self.machine(value);
        for (index, job) in self
            .jobs
            .iter()
            .enumerate()
            .filter(|(_, job)| job.copies > 0)
        {
            let mut request = job.request.with_least_ranges();
            if self.find == Find::PerNode {
                request = request.edited(Edit::AddPerNode(Bytes(value)));
            }
            jobs.push(Candidate {
                weight: Some(Worth::new(1)),
                ..Candidate::of(index, job, request, &cluster)?
            });
        }
        Ok(Rung {
            failures: Failures::of(&cluster, &jobs, self.run.lose),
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
        (!rung.jobs.iter().any(is_irregular)).then(|| rules.collect())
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

    pub fn screen(&self, deadline: Deadline<'_>) -> Result<(), Infeasible> {
        self.likely_failures()
            .try_for_each(|cluster| self.screen_on(&cluster, deadline))
    }

    fn screen_on(&self, cluster: &Cluster, deadline: Deadline<'_>) -> Result<(), Infeasible> {
        self.totals(cluster, deadline).check(&self.copies())?;
        self.jobs.par_iter().try_for_each(|job| {
            let search = Search::new(cluster, &job.request, deadline);
            if job.copies > 1 && job.only_form().is_some_and(|form| scales(form, cluster)) {
                search.counts(Counts::Easiest).copies(job.copies).screen()?;
            }
            search.screen()
        })
    }

    /// Places the jobs under every failure.
    pub fn attempt(&self, deadline: Deadline<'_>) -> Attempt<Witness> {
        let alone: Vec<_> = self
            .jobs
            .par_iter()
            .map(|job| job.alone(&self.cluster, deadline))
            .collect();
        let members: Arc<[Member]> = alone.into_iter().collect::<Attempt<_>>()?;
        let under = |lost: &Vec<ChassisId>| {
            let cluster = without(&self.cluster, lost);
            let placed = self.place_all(&cluster, &members, deadline)?;
            Ok(Witness {
                cluster,
                lost: lost.clone(),
                members: members.clone(),
                placed,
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

    fn place_all(
        &self,
        cluster: &Cluster,
        members: &[Member],
        deadline: Deadline<'_>,
    ) -> Attempt<Vec<Running>> {
        self.screen_on(cluster, deadline)?;
        let (empty, copies) = (Packing::new(members, cluster, deadline), self.copies());
        let has_open_sets = members
            .iter()
            .flat_map(|member| &member.alone.demand.sets)
            .any(|set| set.is_open());
        let widths = [false].into_iter().chain(has_open_sets.then_some(true));
        // Among many jobs, what fails with balancing fails without it too.
        let balances = [1.0]
            .into_iter()
            .chain((copies.iter().sum::<u64>() <= FEW_JOBS || !has_open_sets).then_some(0.0));
        let spread = |(widest, balance)| {
            let mut packing = empty.clone();
            packing
                .spread(
                    &copies,
                    Spread {
                        balance,
                        widest,
                        needs_all: true,
                        keeps_layouts: false,
                    },
                )
                .then_some(packing.placed)
        };
        if let Some(placed) = widths
            .cartesian_product(balances)
            .collect_vec()
            .into_par_iter()
            .find_map_first(spread)
        {
            return Ok(placed);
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
            Some(Joint::Bounded(Some(packing), _)) => Ok(packing.placed),
            Some(Joint::NoneExists(proof)) => Err(proof.into()),
            _ => Err(Stop::Methods.into()),
        }
    }
}
