//! Counts what exists already, each allocation exactly once.

use super::dump::Dump;
use super::inventory::Inventory;
use crate::formats::breakdown::Breakdown;
use crate::formats::facts::Origin;
use crate::formats::kube::{self, Key};
use crate::formats::servers::Servers;
use crate::machine::{Allocation, Cluster, Holding, Instance, Lifetime, Machine};
use crate::syntax::{Bytes, hostlist};
use crate::{InputError, Plan, Result};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// Marks dead rabbits and links.
pub(super) fn apply_health(cluster: &mut Cluster, dump: &Dump) {
    let machine = cluster.machine.clone();
    for storage in dump.storages.values() {
        machine
            .rabbit_named(&storage.metadata.name)
            .inspect(|&chassis| cluster.set_rabbit_down(chassis, !storage.is_up()));
        storage
            .dead_links()
            .filter_map(|host| machine.host(host))
            .for_each(|node| cluster.set_link_dead(node));
    }
    // flux-coral2 gives this property to nodes that it does not drain for a dead link.
    let marked = machine
        .nodes
        .iter_enumerated()
        .filter(|(_, node)| node.properties.iter().any(|name| &**name == "badrabbit"));
    marked.for_each(|(node, _)| cluster.set_link_dead(node));
}

/// Takes the Servers, the R and the plans of a dump.
pub(super) fn occupy(cluster: &mut Cluster, dump: &mut Dump, inventory: &Inventory) -> Result<()> {
    let machine = cluster.machine.clone();
    // Only a plan's equal is its repeat; `--out` writes a plan's R and Servers beside it.
    let plans: Vec<&(Arc<str>, Plan)> = dump
        .plans
        .iter()
        .unique_by(|(_, plan)| serde_json::to_string(plan).ok())
        .collect();
    let planned_nodes: FxHashSet<_> = plans
        .iter()
        .filter_map(|(_, plan)| serde_json::to_string(plan.r.as_ref()?).ok())
        .collect();
    let mut strangers = BTreeSet::new();
    let mut on_top = take_servers(cluster, dump, inventory, &plans, &mut strangers)?;
    hold_unaccounted(cluster, dump);
    for (document, running) in dump
        .running
        .iter()
        .filter(|(_, r)| serde_json::to_string(r).is_ok_and(|r| !planned_nodes.contains(&r)))
    {
        on_top.push(
            Holding::of_resource_set(&document.file, running, &machine)
                .map_err(|e| document.blame(e))?,
        );
    }
    on_top.extend(plan_holdings(&machine, dump, &plans)?);
    for holding in on_top {
        cluster.take(holding);
    }
    let instances = instances(cluster, dump);
    Arc::make_mut(&mut cluster.site).instances = instances;
    if !strangers.is_empty() {
        let list = hostlist::compress(strangers.iter().map(|name| &**name));
        dump.notes.push(format!(
            "Servers name {list}, which the machine lacks; those allocations were passed over"
        ));
    }
    Ok(())
}

/// Takes the Servers under `--cluster`, and returns those under `--busy` that no plan has.
fn take_servers(
    cluster: &mut Cluster,
    dump: &Dump,
    inventory: &Inventory,
    plans: &[&(Arc<str>, Plan)],
    strangers: &mut BTreeSet<Arc<str>>,
) -> Result<Vec<Holding>> {
    let machine = cluster.machine.clone();
    let planned: FxHashSet<_> = plans
        .iter()
        .flat_map(|(_, plan)| &plan.servers)
        .map(|servers| (servers.metadata.key(), &servers.spec))
        .collect();
    let owners = Owners::new(dump);
    let mut on_top = Vec::new();
    for (key, file, (servers, busy)) in dump.servers.iter() {
        if *busy && planned.contains(&(key.clone(), &servers.spec)) {
            continue;
        }
        let mut holding = owners.holding(servers, *busy, &machine, |rabbit| {
            if *busy {
                return Err(InputError::new(
                    format!("the machine has no rabbit named {rabbit}"),
                    "give the --cluster that these Servers belong to",
                )
                .in_file(file));
            }
            strangers.insert(rabbit.clone());
            Ok(())
        })?;
        if *busy {
            on_top.push(holding);
        } else {
            mark_netted(&mut holding, &machine, inventory);
            cluster.take(holding);
        }
    }
    Ok(on_top)
}

fn plan_holdings(
    machine: &Machine,
    dump: &Dump,
    plans: &[&(Arc<str>, Plan)],
) -> Result<Vec<Holding>> {
    let mut holdings = Vec::new();
    let mut carried_out = FxHashSet::default();
    for (file, plan) in plans {
        let mut holding = plan.holding(machine).map_err(|e| e.in_file(file))?;
        // A plan that has been carried out shows up in the dump as well.
        for servers in &plan.servers {
            let key = servers.metadata.key();
            let dumped = dump
                .servers
                .get(&key)
                .is_some_and(|(known, busy)| !busy && known.spec == servers.spec);
            if dumped && carried_out.insert(key) {
                holding
                    .allocations
                    .retain(|set| set.owner != servers.metadata.name);
            }
        }
        holdings.push(holding);
    }
    Ok(holdings)
}

/// Finds the breakdown and the persistent instance behind a Servers object.
struct Owners<'a> {
    dump: &'a Dump,
    by_servers: FxHashMap<Key, &'a Breakdown>,
    persistent: FxHashSet<Key>,
}

impl<'a> Owners<'a> {
    fn new(dump: &'a Dump) -> Self {
        let by_servers = dump
            .breakdowns
            .values()
            .map(|breakdown| (breakdown.servers(), breakdown))
            .collect();
        Self {
            dump,
            by_servers,
            persistent: dump
                .persistent
                .values()
                .map(|instance| instance.servers())
                .collect(),
        }
    }

    fn holding(
        &self,
        servers: &Servers,
        busy: bool,
        machine: &Machine,
        mut stranger: impl FnMut(&Arc<str>) -> Result<()>,
    ) -> Result<Holding> {
        let metadata = &servers.metadata;
        let (owner_kind, owner) = metadata.owner().unwrap_or_default();
        let owning = match &*owner_kind {
            "DirectiveBreakdown" => self
                .dump
                .breakdowns
                .get(&kube::key(&metadata.namespace, &owner)),
            _ => None,
        };
        let breakdown = owning.or_else(|| self.by_servers.get(&metadata.key()).copied());
        let lifetime = match breakdown {
            _ if owner_kind == "PersistentStorageInstance"
                || self.persistent.contains(&metadata.key()) =>
            {
                Lifetime::Persistent
            }
            Some(breakdown) => breakdown.lifetime(),
            None if busy
                || is_flux_job(&metadata.name)
                || ["DirectiveBreakdown", "Workflow"].contains(&&*owner_kind) =>
            {
                Lifetime::Job
            }
            None => Lifetime::System,
        };
        let mut holding = Holding {
            name: metadata.name.clone(),
            ..Holding::default()
        };
        for set in &servers.spec.allocation_sets {
            let keys = breakdown
                .and_then(|breakdown| breakdown.keys(&set.label))
                .unwrap_or_else(|| set.assumed_keys());
            holding.allocations.push(Allocation::of(
                &metadata.name,
                set,
                keys,
                lifetime,
                machine,
                &mut stranger,
            )?);
        }
        Ok(holding)
    }
}

fn is_flux_job(name: &str) -> bool {
    name.starts_with("fluxjob-")
}

/// A rabbitmapping, and so a graph, is already net of the Servers that are not Flux's.
fn mark_netted(holding: &mut Holding, machine: &Machine, inventory: &Inventory) {
    if is_flux_job(&holding.name) {
        return;
    }
    let is_net = |chassis| {
        inventory
            .capacities
            .get(&machine.chassis_name(chassis))
            .is_some_and(|(_, origin)| matches!(origin, Origin::Mapping | Origin::Graph))
    };
    let split = |set: Allocation| {
        let (net, gross) = set
            .counts
            .iter()
            .partition(|&&(chassis, _)| is_net(chassis));
        [
            Allocation {
                counts: net,
                netted: true,
                ..set.clone()
            },
            Allocation {
                counts: gross,
                ..set
            },
        ]
    };
    holding.allocations = holding
        .allocations
        .drain(..)
        .flat_map(split)
        .filter(|set| !set.counts.is_empty())
        .collect();
}

/// Where a Storage reports less free than its Servers explain, something unknown holds the rest.
fn hold_unaccounted(cluster: &mut Cluster, dump: &Dump) {
    const NAME: &str = "allocations that no Servers object lists";
    let missing = dump
        .storages
        .values()
        .filter(|storage| storage.is_up())
        .filter_map(|storage| {
            let chassis = cluster.machine.rabbit_named(&storage.metadata.name)?;
            let bytes = cluster.free_bytes(chassis) - storage.unallocated()?;
            (bytes > Bytes::ZERO).then(|| Allocation::unnamed(NAME, chassis, bytes, Lifetime::Job))
        });
    let allocations: Vec<_> = missing.collect();
    if !allocations.is_empty() {
        cluster.take(Holding {
            name: NAME.into(),
            allocations,
            ..Holding::default()
        });
    }
}

/// The file systems that `persistentdw` may name.
fn instances(cluster: &Cluster, dump: &Dump) -> BTreeMap<String, Instance> {
    let mut instances: BTreeMap<String, Instance> = BTreeMap::new();
    let lasting = cluster
        .holdings()
        .flat_map(|holding| &holding.allocations)
        .filter(|set| set.lifetime != Lifetime::Job);
    for set in lasting {
        let is_lustre = !["xfs", "gfs2", "raw"].contains(&&*set.label);
        let instance = instances.entry(set.owner.to_string()).or_insert(Instance {
            is_lustre,
            unusable: None,
            counts: BTreeMap::new(),
        });
        set.counts
            .iter()
            .for_each(|&(chassis, count)| *instance.counts.entry(chassis).or_default() += count);
    }
    for persistent in dump.persistent.values() {
        let placed = instances.get(&*persistent.servers().1).cloned();
        let unlisted = (placed.is_none() && !persistent.is_lustre())
            .then(|| "its Servers object is not among the files".to_owned());
        let placed = placed.unwrap_or(Instance {
            is_lustre: persistent.is_lustre(),
            unusable: None,
            counts: BTreeMap::new(),
        });
        instances.insert(
            persistent.metadata.name.to_string(),
            Instance {
                unusable: persistent.unusable().or(unlisted),
                ..placed
            },
        );
    }
    instances
}
