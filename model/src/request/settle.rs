//! From a request to its demand: the tree, its storage, and the rules that this machine gives them.

use super::across::{self, Shares};
use super::choices::spans_of;
use super::lower::Lowering;
use super::{Edit, Preference, Request, Span, Vertex, exclusive, flux};
use crate::demand::{Cause, Demand, FileSystem, Requirement, Strategy, Target};
use crate::error::refuse;
use crate::formats::kube::object_name;
use crate::machine::{Cluster, Lifetime, Machine};
use crate::{Result, limits};
use itertools::Itertools;
use std::sync::Arc;

impl Request {
    /// What the job needs once its choices take these values; `None` if a total does not divide.
    pub fn demand(&self, cluster: &Cluster, values: &[u64]) -> Result<Option<Demand>> {
        self.relaxation(cluster, &spans_of(values))
    }

    /// The demand at the least values, with shares rounded down where they are not whole.
    pub fn least_demand(&self, cluster: &Cluster) -> Result<Option<Demand>> {
        self.rounded_demand(cluster, &self.least_values())
    }

    pub(super) fn rounded_demand(
        &self,
        cluster: &Cluster,
        values: &[u64],
    ) -> Result<Option<Demand>> {
        self.lower(cluster, &spans_of(values), Shares::RoundedDown)
    }

    /// A demand that fits wherever that of any values within these spans does.
    ///
    /// More is not always harder: more nodes thin a charge that they share. So each count stands at
    /// its least where it multiplies, and at its most where it divides.
    pub fn relaxation(&self, cluster: &Cluster, spans: &[Span]) -> Result<Option<Demand>> {
        let shares = if self.on.is_some() {
            Shares::RoundedDown
        } else {
            Shares::Whole
        };
        self.lower(cluster, spans, shares)
    }

    fn lower(&self, cluster: &Cluster, spans: &[Span], shares: Shares) -> Result<Option<Demand>> {
        let machine = &cluster.machine;
        let tree = self.settled(spans).tree(&self.resources);
        let vertices = || tree.iter().flat_map(Vertex::walk);
        let is_open = !spans.is_empty() && vertices().any(|vertex| vertex.count.fixed().is_none());
        let sets_are_open = is_open && vertices().any(Vertex::is_storage);
        let rejected = self
            .admission
            .as_ref()
            .map(|admission| admission.refusals(&tree, machine));
        let Some(tree) = across::expand(tree, machine, shares) else {
            return Ok(None);
        };
        let Lowering {
            mut demand,
            storage,
            ..
        } = Lowering::of(self, machine, &tree)?;
        demand.file_systems.clone_from(&self.storage);
        self.lower_storage(storage, sets_are_open, cluster, &mut demand)?;
        self.layout.inspect(|layout| layout.apply(&mut demand));
        for edit in &self.edits {
            edit.apply(&mut demand, cluster)?;
        }
        if let Some(original) = &self.renamed_from {
            self.name_servers(original, &mut demand);
        }
        demand.sets = demand
            .file_systems
            .iter()
            .flat_map(|system| &system.sets)
            .cloned()
            .collect();
        (demand.filters, demand.mounts) = (self.filters.clone(), self.mounts.clone());
        if let Some(chosen) = &self.on {
            chosen.impose(&mut demand);
        }
        validate(&demand)?;
        limit_stacking(&mut demand, machine);
        // Larger sets may be excused from staying apart.
        if !sets_are_open {
            keep_targets_apart(&mut demand, machine);
        }
        self.apply_budget(&mut demand, &tree, cluster);
        self.apply_flux(&mut demand, &tree, is_open, cluster)?;
        demand.refusals.extend(rejected.into_iter().flatten());
        Ok(Some(demand))
    }

    fn apply_flux(
        &self,
        demand: &mut Demand,
        tree: &[Vertex],
        is_open: bool,
        cluster: &Cluster,
    ) -> Result<()> {
        let picks_parents = self
            .choices
            .iter()
            .any(|choice| choice.preference == Preference::Parents);
        let nodes = if demand.nodes.iter().any(|need| need.floating) {
            None
        } else if !is_open {
            Some(demand.least_nodes())
        } else {
            let has_shares = self
                .resources
                .iter()
                .flat_map(Vertex::walk)
                .any(|vertex| vertex.across.is_some());
            let is_counted = !has_shares && demand.on.is_none();
            is_counted.then(|| most_nodes(tree, &cluster.machine))
        };
        let lifts_xfs = self
            .edits
            .iter()
            .any(|edit| matches!(edit, Edit::AddPerNode(_)));
        let maximums = cluster
            .site
            .maximums
            .iter()
            .filter(|(kind, _)| !(lifts_xfs && *kind == "xfs"));
        flux::apply_maximums(demand, maximums, nodes);
        let Some(chunks) = self.as_flux else {
            return Ok(());
        };
        let has_workflow =
            !demand.sets.is_empty() || !self.mounts.is_empty() || !self.directives.is_empty();
        let chunking = flux::chunking(chunks, tree, has_workflow || !cluster.site.keeps_unlinked);
        flux::charge(demand, chunking, nodes);
        if has_workflow {
            flux::check_top(demand, tree);
        }
        if cluster.site.node_exclusive && demand.on.is_none() {
            exclusive::take_whole_nodes(demand, &cluster.machine)?;
        }
        let is_even = tree
            .iter()
            .flat_map(Vertex::walk)
            .map(|vertex| vertex.index)
            .all_unique();
        if picks_parents || !(is_even || is_open) {
            let message = "Flux spreads a total only evenly, and over a stated number of parents";
            demand
                .refusals
                .insert(0, Cause::new(Requirement::Policy, message.into(), 1, 0));
        }
        Ok(())
    }

    fn name_servers(&self, original: &str, demand: &mut Demand) {
        // Later jobs mount a persistent file system by its name, so only its copies are renamed.
        let renamed = demand
            .file_systems
            .iter_mut()
            .enumerate()
            .filter(|(_, system)| system.lifetime == Lifetime::Job || self.name != original);
        for (index, system) in renamed {
            let name: Arc<str> = format!("{}-{index}", object_name(&self.name)).into();
            demand
                .tiers
                .iter_mut()
                .filter(|tier| tier.servers.as_ref() == Some(&system.name))
                .for_each(|tier| tier.servers = Some(name.clone()));
            system.name = name;
        }
    }
}

/// The most nodes that a tree with ranges can come to, over which a shared charge is thinnest.
fn most_nodes(tree: &[Vertex], machine: &Machine) -> u64 {
    let of = |vertex: &Vertex| {
        let each = if vertex.is_node() {
            1
        } else if vertex.with.is_empty() && machine.kind(&vertex.kind).is_group {
            machine.nodes.len() as u64
        } else {
            most_nodes(&vertex.with, machine)
        };
        vertex.count.most().saturating_mul(each)
    };
    tree.iter().map(of).fold(0, u64::saturating_add)
}

/// Only a count that the request fixes may stack, and only where it outnumbers the rabbits.
fn limit_stacking(demand: &mut Demand, machine: &Machine) {
    for set in &mut demand.sets {
        if let Some(count) = set.fixed_count().filter(|&count| count > 1) {
            set.stack = count.div_ceil(machine.labelled(&[&set.labels]).0.max(1));
        }
    }
}

/// A job's OSTs, and its MDTs, stay apart across its sets if their least counts allow it.
///
/// Nothing here depends on what is busy or down, so losing hardware never lifts the rule.
fn keep_targets_apart(demand: &mut Demand, machine: &Machine) {
    for target in Target::ALL {
        let sets = || demand.sets.iter().filter(|set| set.target == Some(target));
        if sets().count() < 2 {
            continue;
        }
        let least = sets()
            .map(|set| demand.least_count(set, machine))
            .fold(0, u64::saturating_add);
        let (rabbits, _) = machine.labelled(&sets().map(|set| &*set.labels).collect_vec());
        if least <= rabbits {
            demand.apart.push(target);
        }
    }
}

fn validate(demand: &Demand) -> Result<()> {
    if demand.sets.len() > limits::SETS {
        refuse!("the request has {} allocation sets, above the limit of {}", demand.sets.len(), limits::SETS; "ask for fewer file systems");
    }
    if let Some(name) = demand
        .file_systems
        .iter()
        .map(|system| &system.name)
        .duplicates()
        .next()
    {
        refuse!("two file systems would have Servers named {name}"; "give each its own name or label");
    }
    let per_node = |system: &&FileSystem| {
        system
            .sets
            .iter()
            .any(|set| matches!(set.strategy, Strategy::PerCompute | Strategy::PerServer))
    };
    let lacks_nodes = demand.nodes.iter().all(|need| need.on_rabbit) && demand.refusals.is_empty();
    if lacks_nodes && let Some(system) = demand.file_systems.iter().find(per_node) {
        refuse!("{} is allocated for each node, but the request has no compute nodes", system.title(); "add -N or a jobspec");
    }
    Ok(())
}
