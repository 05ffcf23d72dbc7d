//! The budget of a job on chosen nodes: what Fluxion charged it, since any other byte may go to another job.

use super::{Request, Vertex, flux};
use crate::demand::{Budget, Chosen, Demand, Depths, Strategy, Target};
use crate::machine::{ChassisId, Cluster, Lifetime, Machine, NodeId, RabbitBuild};
use crate::syntax::{Bytes, hostlist};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::sync::Arc;

/// nnf-ec lays each allocation over this many drives. Where a rabbit has more, one large allocation
/// fills those drives faster than the others, and a later one finds too few with room.
const STRIPE: u64 = 16;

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
        let mut budget = if chosen.ssds.is_empty() {
            predicted(demand, tree, &nodes, cluster)
        } else {
            chosen.ssds.clone()
        };
        for (&chassis, charge) in &mut budget {
            let own = demand.bytes_per_node() * nodes.get(&chassis).copied().unwrap_or(0);
            if let Some(drives) = chosen.drives_at_risk(chassis, &cluster.machine) {
                *charge = (*charge).min(own + Bytes((*charge - own).0 / drives * STRIPE));
            }
        }
        demand.budget = Some(Arc::new(budget));
        demand.deepest = Some(deepest(demand, nodes.into_values().max().unwrap_or(1)));
    }

    pub(super) fn budget_notes(&self, demand: &Demand, machine: &Machine) -> [Option<String>; 2] {
        let is_at_risk = |chassis: &&ChassisId| {
            self.on
                .iter()
                .any(|chosen| chosen.drives_at_risk(**chassis, machine).is_some())
        };
        let rabbits = demand
            .budget
            .iter()
            .flat_map(|budget| budget.keys())
            .filter(is_at_risk);
        let names = rabbits
            .map(|&chassis| machine.chassis_name(chassis))
            .collect_vec();
        let striped = (!names.is_empty() && demand.sets.iter().any(|set| set.is_counted())).then(|| {
            let names = hostlist::abridged(hostlist::compress(names.iter().map(|name| &**name)), 60);
            format!("on {names}, targets get only {STRIPE} drives' share of the charge, since each lies on {STRIPE} drives and there are more")
        });
        [striped, self.lasting_note(demand)]
    }

    fn lasting_note(&self, demand: &Demand) -> Option<String> {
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
    /// A rabbit's drives, if they are more than a stripe and another job may come to use them.
    fn drives_at_risk(&self, chassis: ChassisId, machine: &Machine) -> Option<u64> {
        let RabbitBuild { drives, links } = machine.chassis[chassis].rabbit.as_ref()?.build;
        let is_whole = |node: &&NodeId| {
            let share = self.shares.get(node);
            share.is_some_and(|share| machine.hardware_of(**node).is_all_of(share))
        };
        let computes = machine.chassis[chassis]
            .nodes
            .iter()
            .filter(|&&node| !machine.nodes[node].is_rabbit);
        let all = links.max(computes.clone().count() as u64);
        (drives > STRIPE && (computes.filter(is_whole).count() as u64) < all).then_some(drives)
    }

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
