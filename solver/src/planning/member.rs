//! A workload's job: every form that it may take, and the layout that it wants.

use super::scaling::scales;
use crate::bounds::{Infeasible, least_nodes};
use crate::choices::{Attempt, Found, Miss, Search, refuted};
use crate::deadline::Deadline;
use crate::formulation::nodes_vary;
use std::sync::{Arc, LazyLock, OnceLock};
use warren_model::demand::{AllocationSet, Demand, Requirement, Strategy};
use warren_model::plan::Stop;
use warren_model::workload::{Job, Worth};
use warren_model::{Bytes, Cluster, InputError, Request, limits};

/// A job on one machine, with its ranges at their least.
#[derive(Clone)]
pub(super) struct Candidate {
    /// Its place in the workload.
    pub job: usize,
    pub request: Request,
    /// For each way to take its alternatives, a demand that is no harder than any shares of it.
    pub forms: Vec<Demand>,
    pub copies: u64,
    pub weight: Option<Worth>,
}

/// A job with its weight.
pub(super) struct Member {
    pub candidate: Arc<Candidate>,
    /// In thousandths.
    pub weight: u64,
    nodes: u64,
    /// The machine without any of the jobs.
    empty: Arc<Cluster>,
    /// Of a large workload most jobs are never placed, so this waits until it is asked for.
    alone: OnceLock<Attempt<Found>>,
}

impl Candidate {
    pub fn new(index: usize, job: &Job, cluster: &Cluster) -> Result<Self, InputError> {
        Self::of(index, job, job.request.with_least_ranges(), cluster)
    }

    /// The job with `request` in place of its own.
    pub fn of(
        index: usize,
        job: &Job,
        mut request: Request,
        cluster: &Cluster,
    ) -> Result<Self, InputError> {
        // A charge is one job's, and says nothing of its copies.
        request.anywhere = true;
        let ways = request.alternatives().ok_or_else(|| {
            let problem = format!(
                "the xor_slots of {} combine in more than {} ways",
                request.name,
                limits::ALTERNATIVES
            );
            InputError::new(
                problem,
                "plan it with `solve`, or give it fewer alternatives",
            )
        })?;
        let mut forms = Vec::new();
        for spans in ways {
            forms.extend(request.relaxation(cluster, &spans)?);
        }
        forms.retain(|form| {
            form.refusals
                .iter()
                .all(|cause| cause.constraint != Requirement::Resources)
        });
        Ok(Self {
            job: index,
            request,
            forms,
            copies: job.copies,
            weight: job.weight,
        })
    }

    /// The first of its forms, which stands for it wherever an estimate will do.
    pub fn form(&self) -> &Demand {
        static NOTHING: LazyLock<Demand> = LazyLock::new(Demand::default);
        self.forms.first().unwrap_or(&NOTHING)
    }

    /// Whether it takes any whole nodes anywhere, and each costs any rabbit the same.
    pub fn is_plain(&self, cluster: &Cluster) -> bool {
        let machine = &cluster.machine;
        self.only_form().is_some_and(|form| {
            let goes_anywhere = |set: &AllocationSet| {
                set.strategy != Strategy::PerCompute
                    || machine.labelled(&[&set.labels]).0 == machine.rabbit_count()
            };
            matches!(&form.nodes[..], [need] if need.exclusive && !need.on_rabbit)
                && form.groups.is_empty()
                && form.filters.is_empty()
                && form.charge().is_none()
                && form.sets.iter().all(goes_anywhere)
                && scales(form, machine)
        })
    }

    /// Its weight in thousandths, or without one the most nodes that it could take.
    pub fn most_weight(&self, cluster: &Cluster) -> u64 {
        let every_node = cluster.machine.nodes.len() as u64;
        let instances = |form: &Demand| {
            let each = form.nodes.iter().map(|need| form.most(need));
            each.fold(0, u64::saturating_add).min(every_node)
        };
        let nodes = self.only_form().map_or(every_node, instances);
        self.weight
            .unwrap_or(Worth::new(nodes.max(1)))
            .thousandths()
    }

    /// Its demand, if it has no alternatives or parents to choose among.
    pub fn only_form(&self) -> Option<&Demand> {
        let is_settled = self
            .request
            .spans()
            .iter()
            .all(|(least, most)| least == most);
        if is_settled { self.forms.first() } else { None }
    }

    /// Whether it can be laid out in more than one way.
    pub fn may_depart(&self) -> bool {
        self.only_form()
            .is_none_or(|form| form.sets.iter().any(|set| set.is_open()))
    }
}

impl Member {
    /// Solves the job by itself only if its weight depends on that.
    ///
    /// If that fails, it is never placed, and counts towards a bound with the most that it could weigh.
    pub fn new(candidate: &Arc<Candidate>, empty: &Arc<Cluster>, deadline: Deadline<'_>) -> Self {
        let mut member = Self {
            weight: candidate.most_weight(empty),
            nodes: least_nodes(candidate.form(), &empty.machine),
            candidate: candidate.clone(),
            empty: empty.clone(),
            alone: OnceLock::new(),
        };
        if candidate.weight.is_none() && candidate.only_form().is_none_or(nodes_vary) {
            match member
                .alone(deadline)
                .map(|alone| alone.placement.stretches())
            {
                Ok(stretches) => {
                    let nodes: u64 = stretches.iter().map(|nodes| nodes.count()).sum();
                    member.weight = Worth::new(nodes.max(1)).thousandths();
                }
                Err(miss) => member.alone = OnceLock::from(Err(miss)),
            }
        }
        member
    }

    /// Its best placement by itself, whose choices and counts are tried first.
    pub fn alone(&self, deadline: Deadline<'_>) -> Attempt<&Found> {
        let known = match self.alone.get() {
            Some(known) => known,
            None => {
                deadline.check()?;
                let attempt = Search::new(&self.empty, &self.candidate.request, deadline).best();
                if let Err(Miss::GaveUp(_)) = attempt {
                    // A later step may have more time.
                    deadline.check()?;
                }
                self.alone.get_or_init(|| attempt)
            }
        };
        known.as_ref().map_err(|miss| *miss)
    }

    pub fn gave_up(&self) -> Option<Stop> {
        match self.alone.get()? {
            Err(Miss::GaveUp(stop)) => Some(*stop),
            _ => None,
        }
    }

    /// The proof that it does not fit by itself, if that has come to light.
    pub fn refuted(&self) -> Option<Infeasible> {
        refuted(self.alone.get()?)
    }

    pub fn copies(&self) -> u64 {
        self.candidate.copies
    }

    pub fn nodes(&self) -> u64 {
        self.nodes
    }

    pub fn is_whole_nodes(&self) -> bool {
        self.candidate
            .form()
            .nodes
            .iter()
            .all(|need| need.exclusive)
    }

    pub fn per_compute_bytes(&self) -> Bytes {
        self.candidate.form().bytes_per_node() * self.nodes()
    }

    /// The least that it takes in all.
    pub fn bytes(&self) -> Bytes {
        let sets = self.candidate.form().sets.iter();
        let others = sets.filter(|set| set.strategy != Strategy::PerCompute);
        self.per_compute_bytes() + others.map(|set| set.capacity).sum()
    }
}

/// Whether a placement has other choices than the job has alone, or a count that is not the wanted one.
pub(super) fn departs(found: &Found, alone: &Found) -> bool {
    let mut sets = found.placement.sets.iter().zip(found.placement.counts());
    found.values != alone.values
        || sets.any(|(layout, count)| layout.sizing.is_some_and(|sizing| sizing.wanted != count))
}
