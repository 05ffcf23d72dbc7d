//! A workload's job with its choices settled, as it would be placed alone.

use crate::Deadline;
use crate::choices::{Attempt, Conditions, Effort, Found, Search};
use crate::rabbit::is_counted;
use itertools::Itertools;
use warren_model::demand::{Demand, Strategy};
use warren_model::plan::Sizing;
use warren_model::workload::Job;
use warren_model::{Bytes, Cluster, Request};

#[derive(Clone)]
pub(super) struct Member {
    /// Its place in the workload.
    pub job: usize,
    pub request: Request,
    pub values: Vec<u64>,
    pub demand: Demand,
    pub counts: Vec<u64>,
    pub sizings: Vec<Option<Sizing>>,
    /// The chassis that it takes alone.
    pub chassis: u64,
    pub copies: u64,
    /// In thousandths.
    pub weight: u64,
}

impl Member {
    /// Places a job by itself, at its least range values.
    pub fn alone(index: usize, job: &Job, cluster: &Cluster, deadline: Deadline) -> Attempt<Self> {
        Search::new(
            cluster,
            &job.request,
            Conditions::new(Effort::Best, deadline),
        )
        .with_least(true)
        .run()
        .map(|found: Found| {
            let nodes = found
                .placement
                .nodes
                .iter()
                .flatten()
                .map(|seat| seat.node)
                .unique()
                .collect_vec();
            Self {
                job: index,
                request: job.request.clone(),
                counts: found.placement.counts(),
                sizings: found
                    .placement
                    .sets
                    .iter()
                    .map(|layout| layout.sizing)
                    .collect(),
                chassis: found.placement.hosts(&cluster.machine).len() as u64,
                copies: job.copies,
                weight: job.weight.unwrap_or(1000 * nodes.len().max(1) as u64),
                values: found.values,
                demand: found.demand,
            }
        })
    }

    /// The conditions that keep the counts that it has alone.
    pub fn conditions(&self, effort: Effort, deadline: Deadline) -> Conditions<'_> {
        Conditions {
            counts: Some(&self.counts),
            sizings: Some(&self.sizings),
            ..Conditions::new(effort, deadline)
        }
    }

    pub fn nodes(&self) -> u64 {
        self.demand.least_nodes()
    }

    pub fn is_whole_nodes(&self) -> bool {
        self.demand.nodes.iter().all(|need| need.exclusive)
    }

    /// The size and number of its allocations that are not per node.
    pub fn targets(&self) -> impl Iterator<Item = (Bytes, u64)> + '_ {
        let sets = self
            .demand
            .sets
            .iter()
            .zip(&self.counts)
            .filter(|(set, _)| set.strategy != Strategy::PerCompute);
        sets.map(|(set, &count)| (set.size(count), count))
    }

    pub fn bytes(&self) -> Bytes {
        self.demand.bytes_per_node() * self.nodes()
            + self.targets().map(|(size, count)| size * count).sum()
    }

    /// Whether any placement of n times its counts, as one job, can be dealt out to n copies.
    ///
    /// Dealing nodes and allocations round the copies in turn keeps each copy's apart. That fails
    /// where a copy's parts are tied to each other's places.
    pub fn scales(&self, cluster: &Cluster) -> bool {
        let demand = &self.demand;
        let has_counted = demand.sets.iter().any(is_counted);
        let compute = match (&demand.groups[..], &demand.nodes[..]) {
            ([], _) if self.is_whole_nodes() => true,
            ([], [need]) => {
                need.inside.domains.is_empty()
                    && demand.per_node.is_empty()
                    && (!need.floating || demand.sets.iter().all(|set| !set.is_local()))
            }
            ([group], [need]) => {
                let rounds_by_chassis = demand.flux.is_some() && !demand.sets.is_empty();
                cluster.machine.kind(&group.kind).is_chassis
                    && need.parent.is_some()
                    && need.exclusive
                    && !(group.exclusive && has_counted)
                    && !rounds_by_chassis
            }
            _ => false,
        };
        let sets = demand.sets.iter().all(|set| {
            set.strategy == Strategy::PerCompute || (is_counted(set) && !set.is_local())
        });
        compute
            && sets
            && demand.pools.is_empty()
            && demand.mounts.is_empty()
            && demand.on.is_none()
    }
}
