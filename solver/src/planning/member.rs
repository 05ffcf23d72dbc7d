//! A workload's job: every form that it may take, and the layout that it wants.

use crate::choices::{Attempt, Found, Search};
use crate::deadline::Deadline;
use warren_model::demand::{Demand, Requirement, Strategy};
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

/// A job that fits by itself.
#[derive(Clone)]
pub(super) struct Member {
    pub candidate: Candidate,
    /// Its best placement by itself, whose choices and counts are tried first.
    pub alone: Found,
    /// The chassis that it takes alone.
    pub chassis: u64,
    /// In thousandths.
    pub weight: u64,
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

    pub fn alone(&self, cluster: &Cluster, deadline: Deadline<'_>) -> Attempt<Member> {
        let alone = Search::new(cluster, &self.request, deadline).best()?;
        let nodes = || {
            alone
                .placement
                .stretches()
                .iter()
                .map(|nodes| nodes.count())
                .sum::<u64>()
        };
        Ok(Member {
            chassis: alone.placement.hosts(&cluster.machine).len() as u64,
            weight: self
                .weight
                .unwrap_or_else(|| Worth::new(nodes().max(1)))
                .thousandths(),
            candidate: self.clone(),
            alone,
        })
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
    pub fn copies(&self) -> u64 {
        self.candidate.copies
    }

    pub fn nodes(&self) -> u64 {
        self.alone.demand.least_nodes()
    }

    pub fn is_whole_nodes(&self) -> bool {
        self.alone.demand.nodes.iter().all(|need| need.exclusive)
    }

    /// The size and number of its allocations that are not per node.
    pub fn targets(&self) -> impl Iterator<Item = (Bytes, u64)> + '_ {
        let sets = self
            .alone
            .demand
            .sets
            .iter()
            .zip(self.alone.placement.counts());
        sets.filter(|(set, _)| set.strategy != Strategy::PerCompute)
            .map(|(set, count)| (set.size(count), count))
    }

    pub fn per_compute_bytes(&self) -> Bytes {
        self.alone.demand.bytes_per_node() * self.nodes()
    }

    pub fn bytes(&self) -> Bytes {
        self.per_compute_bytes() + self.targets().map(|(size, count)| size * count).sum()
    }

    /// Whether a placement has other choices than the job has alone, or a count that is not the wanted one.
    pub fn departs(&self, found: &Found) -> bool {
        let mut sets = found.placement.sets.iter().zip(found.placement.counts());
        found.values != self.alone.values
            || sets
                .any(|(layout, count)| layout.sizing.is_some_and(|sizing| sizing.wanted != count))
    }
}

/// Whether any placement of n times a demand, as one job, can be dealt out to n copies.
///
/// Dealing nodes and allocations round the copies in turn keeps each copy's apart. That fails
/// where a copy's parts are tied to each other's places.
pub(super) fn scales(demand: &Demand, cluster: &Cluster) -> bool {
    let has_counted = demand.sets.iter().any(|set| set.is_counted());
    let rounds_by_chassis = demand.charge().is_some_and(|charge| !charge.per_node);
    let compute = match (&demand.groups[..], &demand.nodes[..]) {
        ([], needs) if needs.iter().all(|need| need.exclusive) => true,
        ([], [need]) => {
            need.inside.domains.is_empty()
                && demand.per_node.is_empty()
                && (!need.floating || demand.sets.iter().all(|set| !set.is_local()))
        }
        ([group], [need]) => {
            cluster.machine.kind(&group.kind).is_chassis
                && need.parent.is_some()
                && need.exclusive
                && !(group.exclusive && has_counted)
        }
        _ => false,
    };
    let sets = demand
        .sets
        .iter()
        .all(|set| set.strategy == Strategy::PerCompute || (set.is_counted() && !set.is_local()));
    compute
        && sets
        && !rounds_by_chassis
        && demand.pools.is_empty()
        && demand.mounts.is_empty()
        && demand.on.is_none()
}
