//! Counts what exists already, each allocation exactly once.

use super::charges::{self, Charge};
use super::dump::Dump;
use super::inventory::Inventory;
use crate::formats::breakdown::Breakdown;
use crate::formats::facts::Origin;
use crate::formats::kube::{self, Key, Storage, is_flux_job};
use crate::formats::servers::Servers;
use crate::machine::{Allocation, Cluster, Holding, Instance, Lifetime, Machine};
use crate::syntax::{Bytes, FILE_SYSTEMS, hostlist};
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
    }
    for node in machine.hosts_named(dump.storages.values().flat_map(Storage::dead_links)) {
        cluster.set_link_dead(node);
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
    let (mut strangers, mut notes) = (BTreeSet::new(), Vec::new());
    let (mut dumped, mut on_top) = servers(&machine, dump, inventory, &plans, &mut strangers)?;
    let (running, charges) = running(&machine, dump, &plans, &mut notes)?;
    let mut all = dumped.iter_mut().chain(&mut on_top).collect_vec();
    let charged = charges::settle(&charges, &mut all);
    dump.notes.extend(notes);
    // These explain bytes that a Storage has in use, so they come before the unexplained rest.
    for holding in dumped.into_iter().chain(charged) {
        cluster.take(holding);
    }
    hold_unaccounted(cluster, dump);
    on_top.extend(running);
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

/// What the R's under `--busy` hold of nodes, and what Fluxion charged them, by file.
fn running<'a>(
    machine: &Machine,
    dump: &'a Dump,
    plans: &[&(Arc<str>, Plan)],
    notes: &mut Vec<String>,
) -> Result<(Vec<Holding>, Charges<'a>)> {
    let text = |r| serde_json::to_string(r).ok();
    let planned: FxHashSet<_> = plans
        .iter()
        .filter_map(|(_, plan)| text(plan.r.as_ref()?))
        .collect();
    let (mut holdings, mut charges, mut charged) = (Vec::new(), Vec::new(), FxHashSet::default());
    for (document, r) in &dump.running {
        let text = text(r).unwrap_or_default();
        if planned.contains(&text) {
            continue;
        }
        let holding =
            Holding::of_resource_set(&document.file, r, machine).map_err(|e| document.blame(e))?;
        let charge =
            Charge::read(document, &holding, machine, notes).map_err(|e| document.blame(e))?;
        charges.extend(
            charge
                .filter(|_| charged.insert(text))
                .map(|charge| (&*document.file, charge)),
        );
        holdings.push(holding);
    }
    Ok((holdings, charges))
}

type Charges<'a> = Vec<(&'a str, Charge)>;

/// The Servers under `--cluster`, and those under `--busy` that no plan has.
fn servers(
    machine: &Machine,
    dump: &Dump,
    inventory: &Inventory,
    plans: &[&(Arc<str>, Plan)],
    strangers: &mut BTreeSet<Arc<str>>,
) -> Result<(Vec<Holding>, Vec<Holding>)> {
    let planned: FxHashSet<_> = plans
        .iter()
        .flat_map(|(_, plan)| &plan.servers)
        .map(|servers| (servers.metadata.key(), &servers.spec))
        .collect();
    let owners = Owners::new(dump);
    let (mut dumped, mut on_top) = (Vec::new(), Vec::new());
    for (key, file, (servers, busy)) in dump.servers.iter() {
        if *busy && planned.contains(&(key.clone(), &servers.spec)) {
            continue;
        }
        let mut holding = owners.holding(servers, *busy, machine, |rabbit| {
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
            mark_netted(&mut holding, machine, inventory);
            dumped.push(holding);
        }
    }
    Ok((dumped, on_top))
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
        let kind = FILE_SYSTEMS.into_iter().find(|kind| *kind == &*set.label);
        let instance = instances.entry(set.owner.to_string()).or_insert(Instance {
            kind: kind.unwrap_or("lustre").into(),
            unusable: None,
            counts: BTreeMap::new(),
        });
        set.counts
            .iter()
            .for_each(|&(chassis, count)| *instance.counts.entry(chassis).or_default() += count);
    }
    for persistent in dump.persistent.values() {
        let placed = instances.get(&*persistent.servers().1).cloned();
        let unlisted = (placed.is_none() && persistent.kind() != "lustre")
            .then(|| "its Servers object is not among the files".to_owned());
        let placed = placed.unwrap_or(Instance {
            kind: persistent.kind(),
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
