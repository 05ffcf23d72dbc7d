//! Nodes that are chosen already, as `--on` gives them: only the storage is left to lay out.

use super::Request;
use crate::Result;
use crate::demand::{Chosen, Demand, Inside, NodeNeed, Slot, Strategy};
use crate::document::{Document, Kind};
use crate::error::refuse;
use crate::formats::kube::is_flux_job;
use crate::formats::resource_set::FLUX_R;
use crate::formats::resource_set::ResourceSet;
use crate::formats::ssds::{job_graph, on_rabbits};
use crate::machine::{Cluster, Holding, Machine, Share};
use itertools::Itertools;
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

impl Chosen {
    pub(super) fn read(document: &Document, machine: &Machine) -> Result<Self> {
        if document.kind != Kind::ResourceSet {
            return Err(document.misplaced("an R"));
        }
        let given: ResourceSet = document.typed(FLUX_R)?;
        let parts: Vec<_> = given
            .execution
            .entries
            .iter()
            .map(|entry| Arc::new(Share::from(&entry.children)))
            .collect();
        let shares: BTreeMap<_, _> = given
            .members(machine)?
            .into_iter()
            .flat_map(|member| {
                member
                    .nodes
                    .nodes()
                    .zip(std::iter::repeat(parts[member.entry].clone()))
            })
            .collect();
        if let Some((&node, _)) = shares
            .iter()
            .find(|&(&node, share)| !machine.hardware_of(node).all_of(0).covers(share))
        {
            refuse!("{} lacks some of the cores or GPUs that R gives it", machine.nodes[node].name; "give the --cluster that this R belongs to");
        }
        if shares.is_empty() {
            refuse!("R has no node that jobs may use"; "{FLUX_R}");
        }
        let compute_nodes = shares
            .keys()
            .filter(|&&node| !machine.nodes[node].is_rabbit)
            .count() as u64;
        let graph = job_graph(document.graph.as_ref(), shares.len(), machine)?;
        Ok(Self {
            ssds: graph
                .map(|graph| on_rabbits(&graph, machine).0)
                .unwrap_or_default(),
            shares,
            compute_nodes,
            nslots: given.execution.nslots.filter(|&nslots| nslots > 0),
        })
    }

    /// Replaces the compute side of a demand with these nodes.
    pub(super) fn impose(self: &Arc<Self>, demand: &mut Demand) {
        let nodes = self.shares.len() as u64;
        let label = demand
            .slots
            .iter()
            .find(|slot| slot.runs_tasks)
            .map_or("task".into(), |slot| slot.label.clone());
        let total = self.nslots.unwrap_or(demand.nslots(nodes));
        let need = |(on_rabbit, count): (bool, u64)| NodeNeed {
            parent: None,
            count,
            on_rabbit,
            fills: None,
            floating: false,
            exclusive: false,
            family: usize::from(on_rabbit),
            inside: Inside::default(),
            slots: Vec::new(),
        };
        let counts = [
            (false, self.compute_nodes),
            (true, nodes - self.compute_nodes),
        ];
        demand.nodes = counts
            .into_iter()
            .filter(|(_, count)| *count > 0)
            .map(need)
            .collect();
        if total.is_multiple_of(nodes) {
            demand
                .nodes
                .iter_mut()
                .for_each(|need| need.slots.push((0, total / nodes)));
        }
        demand.slots = vec![Slot {
            label,
            parent: None,
            total,
            runs_tasks: true,
            spans: Vec::new(),
        }];
        let sets = demand.sets.iter_mut().chain(
            demand
                .file_systems
                .iter_mut()
                .flat_map(|system| &mut system.sets),
        );
        sets.filter(|set| matches!(set.strategy, Strategy::PerChassis { .. }))
            .for_each(|set| set.strategy = Strategy::PerServer);
        (demand.groups, demand.pools, demand.per_node) = Default::default();
        demand.filters.retain(|filter| !filter.barred.is_empty());
        demand.on = Some(self.clone());
    }
}

impl Request {
    /// The cluster without what the job on these nodes has been given already, since that is being laid out anew.
    pub fn without_own_storage<'a>(&self, cluster: &'a Cluster) -> Cow<'a, Cluster> {
        let mut cluster = Cow::Borrowed(cluster);
        let Some(chosen) = &self.on else {
            return cluster;
        };
        let is_on_them =
            |holding: &Holding| holding.nodes().sorted().eq(chosen.shares.keys().copied());
        let files = cluster
            .holdings()
            .filter(|holding| is_on_them(holding))
            .map(|holding| &holding.name)
            .collect_vec();
        let is_charge = |holding: &Holding| {
            files.contains(&&holding.name)
                && holding.allocations.iter().all(|set| set.label.is_empty())
        };
        // Only Flux's names are sure to be one job's. Any two plans may be called `job`.
        let is_servers = |holding: &Holding| {
            is_flux_job(&holding.name)
                && self
                    .storage
                    .iter()
                    .any(|system| system.name == holding.name)
        };
        let own = cluster.held_where(|holding| {
            holding.nodes().next().is_none() && (is_charge(holding) || is_servers(holding))
        });
        for id in own {
            cluster.to_mut().release(id);
        }
        cluster
    }

    /// Refuses an R that is plainly another job's.
    pub(super) fn check_chosen(&self, cluster: &Cluster) -> Result<()> {
        let Some(chosen) = &self.on else {
            return Ok(());
        };
        let unchosen = Self {
            on: None,
            ..self.clone()
        }
        .with_resources(self.resources.clone())?;
        if !unchosen.choices.is_empty() {
            return Ok(());
        }
        let nodes = unchosen.demand(cluster, &[])?.filter(|demand| matches!(&demand.nodes[..], [need] if !need.floating && need.fills.is_none())).map(|demand| demand.least_nodes());
        if let Some(nodes) =
            nodes.filter(|&nodes| nodes != chosen.compute_nodes && chosen.compute_nodes > 0)
        {
            refuse!("the R of --on has {} nodes, but the request asks for {nodes}", chosen.compute_nodes; "give this job's R, or leave the node count out");
        }
        Ok(())
    }
}
