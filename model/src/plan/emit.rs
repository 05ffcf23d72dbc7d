//! Writes a placement as documents.

use super::prediction::flux_layout;
use super::{
    Holds, KeyHold, Layout, Placement, Plan, PoolHold, Seats, SetSizing, Status, Witness, slots,
};
use crate::demand::{API_VERSION, Chunking, Demand, FileSystem};
use crate::formats::computes::{Computes, Hosts};
use crate::formats::kube::{Metadata, object_name};
use crate::formats::resource_set::{Children, Entry, Execution, ResourceSet};
use crate::formats::servers::{Servers, ServersEntry, ServersSet, ServersSpec};
use crate::machine::{ChassisId, Cluster, GroupId, Machine, Share, Stretch};
use crate::request::Request;
use crate::syntax::IdSet;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// Gathers ranks that have equal keys, in order of first appearance.
pub(super) fn gather<K: Hash + Eq + Clone>(
    ranks: impl Iterator<Item = (K, RangeInclusive<u32>)>,
) -> Vec<(K, IdSet)> {
    let mut positions: FxHashMap<K, usize> = FxHashMap::default();
    let mut gathered: Vec<(K, Vec<RangeInclusive<u32>>)> = Vec::new();
    let mut last = 0;
    for (key, rank) in ranks {
        if gathered.get(last).is_none_or(|(known, _)| *known != key) {
            last = *positions.entry(key.clone()).or_insert(gathered.len());
            if last == gathered.len() {
                gathered.push((key, Vec::new()));
            }
        }
        gathered[last].1.push(rank);
    }
    gathered
        .into_iter()
        .map(|(key, ranks)| (key, ranks.into_iter().collect()))
        .collect()
}

/// All that the job holds of each of some nodes.
struct Taken {
    nodes: Stretch,
    /// `None` for the whole node.
    share: Option<Arc<Share>>,
}

fn taken_nodes(demand: &Demand, placement: &Placement) -> Vec<Taken> {
    let seats = placement
        .nodes
        .iter()
        .enumerate()
        .flat_map(|(need, seats)| seats.iter().map(move |seat| (need, seat)));
    let mut taken: Vec<Taken> = Vec::new();
    let mut last: Option<(&Arc<super::Grant>, Arc<Share>)> = None;
    for (need, seat) in seats.sorted_by_key(|(_, seat)| seat.nodes) {
        let share = (!demand.nodes.get(need).is_some_and(|need| need.exclusive)).then(|| {
            last.take_if(|(grant, _)| !Arc::ptr_eq(grant, &seat.grant));
            last.get_or_insert_with(|| (&seat.grant, Arc::new(seat.grant.share.clone())))
                .1
                .clone()
        });
        match (
            taken.last_mut().filter(|before| before.nodes == seat.nodes),
            share,
        ) {
            (
                Some(Taken {
                    share: Some(before),
                    ..
                }),
                Some(more),
            ) => Arc::make_mut(before).add(&more),
            (Some(before), _) => before.share = None,
            (None, share) => taken.push(Taken {
                nodes: seat.nodes,
                share,
            }),
        }
    }
    taken
}

impl Plan {
    /// The documents for a placement of `demand`, which is `request` with these choices.
    pub fn placed(
        cluster: &Cluster,
        request: &Request,
        choices: &[u64],
        demand: &Demand,
        placement: &Placement,
        status: Status,
    ) -> Self {
        let machine = &cluster.machine;
        let taken = taken_nodes(demand, placement);
        let mut plan = Self {
            prediction: demand.flux.is_some(),
            r: (!taken.is_empty()).then(|| resource_set(machine, request, demand, &taken)),
            computes: Some(computes(machine, request, demand, &taken)),
            resources: Some(request.resolved(choices)),
            slots: slots::entries(machine, demand, placement),
            holds: holds(machine, demand, placement, &taken),
            tiers: demand.tiers.clone(),
            choices: choices.to_vec(),
            placement: witness(machine, placement),
            ..Self::empty(&request.name, status)
        };
        let predicted = demand
            .flux
            .zip(placement.sets.first())
            .map(|(chunking, charge)| {
                plan.holds.chunks = charged_chunks(cluster, chunking, charge);
                let sets = demand.file_systems.iter().flat_map(|system| &system.sets);
                sets.map(|set| flux_layout(set, &charge.counts))
                    .collect_vec()
            });
        let mut layouts = predicted.as_ref().unwrap_or(&placement.sets).iter();
        for system in &demand.file_systems {
            plan.add_servers(machine, system, &mut layouts);
        }
        plan
    }

    fn add_servers<'a>(
        &mut self,
        machine: &Machine,
        system: &FileSystem,
        layouts: &mut impl Iterator<Item = &'a Layout>,
    ) {
        let mut allocation_sets = Vec::new();
        for (index, (set, layout)) in system.sets.iter().zip(layouts).enumerate() {
            let entry = |&(chassis, count): &(ChassisId, u64)| ServersEntry {
                name: machine.chassis_name(chassis),
                allocation_count: count as u32,
            };
            let written = ServersSet {
                label: set.label.clone(),
                allocation_size: layout.size,
                storage: layout.counts.iter().map(entry).collect(),
            };
            self.sizing.extend(layout.sizing.map(|sizing| SetSizing {
                servers: system.name.clone(),
                set: index,
                sizing,
                count: written.count(),
            }));
            self.holds.keys.extend(set.keys.iter().map(|key| KeyHold {
                key: key.clone(),
                servers: system.name.clone(),
                set: index,
            }));
            allocation_sets.push(written);
        }
        self.holds
            .lifetimes
            .insert(system.name.clone(), system.lifetime);
        self.servers.push(Servers {
            api_version: system.api_version.clone(),
            kind: "Servers".into(),
            metadata: Metadata::named(&system.namespace, &system.name),
            spec: ServersSpec { allocation_sets },
        });
    }
}

fn charged_chunks(
    cluster: &Cluster,
    chunking: Chunking,
    charge: &Layout,
) -> BTreeMap<Arc<str>, u64> {
    let chunks = cluster.free_chunks(chunking.chunks);
    let charged = |&(chassis, nodes): &(ChassisId, u64)| {
        let cost = chunking.cost(chunks[chassis].0, charge.size, nodes);
        (cluster.machine.chassis_name(chassis), cost)
    };
    charge.counts.iter().map(charged).collect()
}

fn computes(
    machine: &Arc<Machine>,
    request: &Request,
    demand: &Demand,
    taken: &[Taken],
) -> Computes {
    let first = demand.file_systems.first();
    let nodes = taken.iter().map(|taken| taken.nodes);
    let computes = nodes.filter(|&nodes| !machine.like(nodes).is_rabbit);
    Computes {
        api_version: first.map_or_else(|| API_VERSION.into(), |system| system.api_version.clone()),
        kind: "Computes".into(),
        metadata: workflow(request, demand),
        data: Hosts::Nodes(machine.clone(), computes.collect()),
    }
}

/// Computes is named after the workflow, which a job's Servers are named after in turn.
fn workflow(request: &Request, demand: &Demand) -> Metadata {
    let of_breakdown = demand
        .file_systems
        .iter()
        .filter(|system| system.directive.is_none())
        .find_map(|system| {
            let (workflow, index) = system.name.rsplit_once('-')?;
            index
                .parse::<u32>()
                .ok()
                .map(|_| Metadata::named(&system.namespace, &workflow.into()))
        });
    of_breakdown.unwrap_or_else(|| Metadata::named(&"".into(), &object_name(&request.name).into()))
}

fn resource_set(
    machine: &Machine,
    request: &Request,
    demand: &Demand,
    taken: &[Taken],
) -> ResourceSet {
    let node = |taken: &Taken| machine.like(taken.nodes);
    // A leading `+` marks a property of the enclosing instance, which a job's R leaves out.
    let having = taken.iter().flat_map(|taken| {
        node(taken)
            .properties
            .iter()
            .filter(|name| !name.starts_with('+'))
            .map(|name| (name, machine.ranks(taken.nodes)))
    });
    let execution = Execution {
        entries: r_lite(machine, taken),
        nodelist: vec![machine.hostlist(taken.iter().map(|taken| taken.nodes))],
        nslots: Some(demand.nslots(taken.iter().map(|taken| taken.nodes.count()).sum())),
        properties: gather(having)
            .into_iter()
            .map(|(name, ranks)| (name.to_string(), ranks))
            .collect(),
        starttime: request.start,
        expiration: request
            .start
            .map(|start| request.duration.map_or(0.0, |duration| start + duration)),
    };
    ResourceSet {
        version: 1,
        execution,
    }
}

fn r_lite(machine: &Machine, taken: &[Taken]) -> Vec<Entry> {
    let node = |taken: &Taken| machine.like(taken.nodes);
    let mut entries: Vec<Entry> = Vec::new();
    let mut positions: FxHashMap<Children, usize> = FxHashMap::default();
    for ((hardware, share), rank) in gather(taken.iter().map(|taken| {
        (
            (node(taken).hardware, taken.share.as_ref()),
            machine.ranks(taken.nodes),
        )
    })) {
        let hardware = &machine.hardware[hardware];
        let (core, gpu) = share.map_or((hardware.cores(), hardware.gpus()), |share| {
            (&share.cores, &share.gpus)
        });
        let children = Children {
            core: core.clone(),
            gpu: gpu.clone(),
        };
        let position = *positions.entry(children.clone()).or_insert(entries.len());
        match entries.get_mut(position) {
            Some(entry) => entry.rank.add(&rank),
            None => entries.push(Entry { rank, children }),
        }
    }
    entries
}

fn holds(machine: &Machine, demand: &Demand, placement: &Placement, taken: &[Taken]) -> Holds {
    let rank = |taken: &Taken| machine.ranks(taken.nodes);
    let is_whole = |taken: &&Taken| {
        taken.share.as_ref().is_none_or(|share| {
            demand.on.is_some() && machine.hardware_of(taken.nodes.first()).is_all_of(share)
        })
    };
    let exclusive_groups = demand
        .groups
        .iter()
        .zip(&placement.groups)
        .filter(|(need, _)| need.exclusive)
        .flat_map(|(_, groups)| groups);
    Holds {
        exclusive: taken.iter().filter(is_whole).map(rank).collect(),
        groups: exclusive_groups
            .map(|&group| machine.groups[group].name.clone())
            .collect(),
        pools: pool_holds(machine, placement, taken),
        ..Holds::default()
    }
}

fn pool_holds(machine: &Machine, placement: &Placement, taken: &[Taken]) -> Vec<PoolHold> {
    let rank = |taken: &Taken| machine.ranks(taken.nodes);
    let in_nodes = taken
        .iter()
        .filter_map(|taken| Some((taken, taken.share.as_ref()?)))
        .flat_map(|(taken, share)| {
            let pools = machine
                .hardware_of(taken.nodes.first())
                .pools
                .iter()
                .zip(&share.pools)
                .filter(|(_, amount)| **amount > 0);
            pools.map(|(pool, &amount)| ((&pool.kind, pool.domain, amount), rank(taken)))
        });
    let in_nodes = gather(in_nodes)
        .into_iter()
        .map(|((kind, domain, amount), ranks)| PoolHold {
            kind: kind.clone(),
            amount,
            ranks,
            domain,
            group: None,
        });
    let mut in_groups: BTreeMap<_, u64> = BTreeMap::new();
    placement
        .pools
        .iter()
        .flatten()
        .for_each(|&(group, pool, amount)| *in_groups.entry((group, pool)).or_default() += amount);
    let in_groups = in_groups.into_iter().map(|((group, pool), amount)| {
        let group = &machine.groups[group];
        PoolHold {
            kind: group.pools[pool].kind.clone(),
            amount,
            group: Some(group.name.clone()),
            ..PoolHold::default()
        }
    });
    in_nodes.chain(in_groups).collect()
}

fn witness(machine: &Machine, placement: &Placement) -> Witness {
    let mut nodes = Vec::new();
    for (need, seats) in placement.nodes.iter().enumerate() {
        let alike = gather(
            seats
                .iter()
                .map(|seat| ((seat.instances, &seat.grant), machine.ranks(seat.nodes))),
        );
        nodes.extend(alike.into_iter().map(|((instances, grant), ranks)| {
            let Share { cores, gpus, pools } = grant.share.clone();
            Seats {
                need,
                ranks,
                instances,
                cores,
                gpus,
                pools,
            }
        }));
    }
    let names = |groups: &Vec<GroupId>| {
        groups
            .iter()
            .map(|&group| machine.groups[group].name.clone())
            .collect()
    };
    Witness {
        groups: placement.groups.iter().map(names).collect(),
        nodes,
    }
}
