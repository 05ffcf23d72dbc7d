//! The budget of a job on chosen nodes: what Fluxion charged it, since any other byte may go to another job.

use super::{Request, Vertex, flux};
use crate::demand::{Budget, Chosen, Demand, Depths, Strategy, Target};
use crate::machine::{ChassisId, Cluster, Lifetime, Machine};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::sync::Arc;

impl Request {
    /// Whether its storage must stay within Fluxion's charge.
    pub fn has_budget(&self) -> bool {
        self.on.is_some() && !self.anywhere && self.as_flux.is_none()
    }

    pub(super) fn apply_budget(&self, demand: &mut Demand, tree: &[Vertex], cluster: &Cluster) {
        let Some(chosen) = self
            .on
            .as_ref()
            .filter(|_| self.has_budget() && !demand.sets.is_empty())
        else {
            return;
        };
        let nodes = chosen.by_chassis(&cluster.machine);
        let budget = if chosen.ssds.is_empty() {
            predicted(demand, tree, &nodes, cluster)
        } else {
            chosen.ssds.clone()
        };
        demand.budget = Some(Arc::new(budget));
        demand.deepest = Some(deepest(demand, nodes.into_values().max().unwrap_or(1)));
    }

    pub(super) fn budget_note(&self, demand: &Demand) -> Option<String> {
        let lasts = demand
            .file_systems
            .iter()
            .find(|system| system.lifetime != Lifetime::Job);
        let title = lasts.filter(|_| self.has_budget())?.title();
        Some(format!(
            "{title} outlives the job's charge, so write the rabbitmapping and Fluxion's graph again once it exists"
        ))
    }
}

impl Chosen {
    /// Its compute nodes in each chassis.
    fn by_chassis(&self, machine: &Machine) -> BTreeMap<ChassisId, u64> {
        let nodes = self.shares.keys().map(|&node| &machine.nodes[node]);
        let counts = nodes
            .filter(|node| !node.is_rabbit)
            .counts_by(|node| node.chassis);
        counts
            .into_iter()
            .map(|(chassis, nodes)| (chassis, nodes as u64))
            .collect()
    }
}

/// What `--as-flux` would charge these nodes.
fn predicted(
    demand: &Demand,
    tree: &[Vertex],
    nodes: &BTreeMap<ChassisId, u64>,
    cluster: &Cluster,
) -> Budget {
    let chunking = flux::chunking(cluster.chunks(), tree, true);
    let per_node = flux::per_node(demand, Some(nodes.values().sum()));
    let chunks = cluster.free_chunks(chunking.chunks);
    let charged = |(&chassis, &nodes): (&ChassisId, &u64)| {
        let (chunk, _) = chunks[chassis];
        (chassis, chunk * chunking.cost(chunk, per_node, nodes))
    };
    nodes.iter().map(charged).collect()
}

/// As deep as flux-coral2 could stack them: a fixed count, or one for each node, on one rabbit.
fn deepest(demand: &Demand, most_nodes: u64) -> Depths {
    Depths(Target::ALL.map(|target| {
        let sets = demand.sets.iter().filter(|set| set.target == Some(target));
        let each = sets.map(|set| match set.strategy {
            Strategy::Across { count, .. } => count.unwrap_or(most_nodes),
            _ => 1,
        });
        each.sum::<u64>().max(1)
    }))
}
