//! What a machine has, and what is free.

use crate::Result;
use crate::error::refuse;
use crate::machine::{Allocation, ChassisId, Cluster, Lifetime, NodeId};
use crate::syntax::{Bytes, hostlist};
use index_vec::{IndexVec, index_vec};
use itertools::Itertools;
use serde::Serialize;
use std::collections::BTreeSet;
use std::sync::Arc;

#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    pub kind: &'static str,
    pub version: u32,
    pub nodes: Nodes,
    /// Nodes that are built alike.
    pub builds: Vec<Build>,
    /// Compute nodes that have no rabbit.
    pub without_rabbit: Hosts,
    pub rabbits: Vec<RabbitState>,
    /// File systems with allocations on a rabbit that is down, and jobs on a node that is.
    pub hit: Vec<Hit>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Hosts {
    pub count: u64,
    pub hosts: String,
}

/// Each compute node is in exactly one of `free`, `shared`, `held` and `down`.
#[derive(Debug, Clone, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Nodes {
    pub total: u64,
    pub free: Hosts,
    /// Partly held.
    pub shared: Hosts,
    pub held: Hosts,
    pub down: Hosts,
    pub dead_links: Hosts,
}

#[derive(Debug, Clone, Serialize)]
pub struct Build {
    pub nodes: Hosts,
    pub inside: String,
    pub properties: Vec<Arc<str>>,
}

#[derive(Debug, Clone, Serialize)]
pub struct RabbitState {
    pub name: Arc<str>,
    pub up: bool,
    /// `up`, what Kubernetes reports, or `down`.
    pub state: String,
    pub capacity: Bytes,
    pub free: Bytes,
    /// Without those that Kubernetes and its operators keep for themselves.
    pub labels: BTreeSet<String>,
    pub keys: Vec<Arc<str>>,
    pub nodes: Nodes,
    pub allocations: Vec<Resident>,
}

/// Allocations of one set on one rabbit.
#[derive(Debug, Clone, Serialize)]
pub struct Resident {
    pub name: Arc<str>,
    pub label: Arc<str>,
    pub count: u64,
    pub size: Bytes,
    pub lifetime: Lifetime,
}

#[derive(Debug, Clone, Serialize)]
pub struct Hit {
    pub name: Arc<str>,
    pub lifetime: Lifetime,
    /// The down rabbits or nodes that it lies on.
    pub on: String,
    pub loses: String,
}

fn is_bookkeeping(label: &str) -> bool {
    let key = label.split('=').next().unwrap_or(label);
    key.split_once('/')
        .is_some_and(|(domain, name)| match domain {
            "dataworkflowservices.github.io" => {
                name.starts_with("owner.") || name.starts_with("workflow.")
            }
            _ => ["app.kubernetes.io", "helm.sh", "argocd.argoproj.io"].contains(&domain),
        })
}

fn hosts(cluster: &Cluster, nodes: impl Iterator<Item = NodeId> + Clone) -> Hosts {
    Hosts {
        count: nodes.clone().count() as u64,
        hosts: cluster.machine.hostlist(nodes),
    }
}

impl Nodes {
    fn of(cluster: &Cluster, nodes: &[NodeId]) -> Self {
        let computes = nodes
            .iter()
            .copied()
            .filter(|&node| !cluster.machine.nodes[node].is_rabbit);
        let those = |test: &dyn Fn(NodeId) -> bool| {
            hosts(cluster, computes.clone().filter(|&node| test(node)))
        };
        Self {
            total: computes.clone().count() as u64,
            free: those(&|node| cluster.is_idle(node)),
            shared: those(&|node| {
                !cluster.is_down(node) && cluster.is_held(node) && !cluster.is_wholly_held(node)
            }),
            held: those(&|node| !cluster.is_down(node) && cluster.is_wholly_held(node)),
            down: those(&|node| cluster.is_down(node)),
            dead_links: those(&|node| cluster.link_is_dead(node)),
        }
    }
}

/// The chassis of the rabbits and nodes in some hostlists; all of them if there is no list.
pub fn select(cluster: &Cluster, lists: &[String]) -> Result<Vec<ChassisId>> {
    let machine = &cluster.machine;
    let mut chosen = Vec::new();
    for name in hostlist::expand_all(lists)? {
        match machine
            .rabbit_named(&name)
            .or(machine.host(&name).map(|node| machine.nodes[node].chassis))
        {
            Some(chassis) => chosen.push(chassis),
            None => {
                refuse!("the machine has no node or rabbit named {name}"; "run `warren show` without a filter to see their names")
            }
        }
    }
    Ok(if lists.is_empty() {
        machine.chassis.indices().collect()
    } else {
        chosen.into_iter().sorted().dedup().collect()
    })
}

/// What lives on each rabbit.
pub fn residents(cluster: &Cluster) -> IndexVec<ChassisId, Vec<Resident>> {
    let mut residents: IndexVec<ChassisId, Vec<Resident>> =
        index_vec![Vec::new(); cluster.machine.chassis.len()];
    for set in cluster.holdings().flat_map(|holding| &holding.allocations) {
        for &(chassis, count) in &set.counts {
            residents[chassis].push(Resident {
                name: set.owner.clone(),
                label: set.label.clone(),
                count,
                size: set.size,
                lifetime: set.lifetime,
            });
        }
    }
    residents
}

impl Overview {
    /// Describes these chassis, which ascend.
    pub fn of(cluster: &Cluster, chassis: &[ChassisId]) -> Self {
        let machine = &cluster.machine;
        let nodes = chassis
            .iter()
            .flat_map(|&id| &machine.chassis[id].nodes)
            .copied()
            .sorted()
            .collect_vec();
        let mut residents = residents(cluster);
        let rabbit = |&id: &ChassisId| {
            let (rabbit, state) = (machine.chassis[id].rabbit.as_ref()?, cluster.state(id));
            Some(RabbitState {
                name: rabbit.name.clone(),
                up: !state.rabbit_down,
                state: match cluster.site.states.get(&rabbit.name) {
                    _ if !state.rabbit_down => "up".into(),
                    Some(reported) => reported.clone(),
                    None => "down".into(),
                },
                capacity: rabbit.capacity,
                free: cluster.free_bytes(id),
                labels: rabbit
                    .labels
                    .iter()
                    .filter(|label| !is_bookkeeping(label))
                    .cloned()
                    .collect(),
                keys: state.keys.iter().sorted().dedup().cloned().collect(),
                nodes: Nodes::of(cluster, &machine.chassis[id].nodes),
                allocations: std::mem::take(&mut residents[id]),
            })
        };
        let alike = nodes.iter().copied().into_group_map_by(|&node| {
            (
                machine.nodes[node].hardware,
                &machine.nodes[node].properties,
            )
        });
        let build = |nodes: Vec<NodeId>| Build {
            inside: machine.hardware_of(nodes[0]).describe(machine),
            properties: machine.nodes[nodes[0]].properties.to_vec(),
            nodes: hosts(cluster, nodes.into_iter()),
        };
        Self {
            kind: "Overview",
            version: 1,
            nodes: Nodes::of(cluster, &nodes),
            builds: alike.into_values().sorted().map(build).collect(),
            without_rabbit: hosts(
                cluster,
                nodes.iter().copied().filter(|&node| {
                    machine.chassis[machine.nodes[node].chassis]
                        .rabbit
                        .is_none()
                }),
            ),
            rabbits: chassis.iter().filter_map(rabbit).collect(),
            hit: hits(cluster, chassis),
        }
    }
}

fn hits(cluster: &Cluster, shown: &[ChassisId]) -> Vec<Hit> {
    let (machine, mut hits) = (&cluster.machine, Vec::new());
    let is_shown = |chassis: &ChassisId| shown.binary_search(chassis).is_ok();
    for holding in cluster.holdings() {
        for sets in holding.allocations.chunk_by(|a, b| a.owner == b.owner) {
            hits.extend(lost_allocations(cluster, sets, is_shown));
        }
        let down = holding
            .nodes()
            .filter(|&node| cluster.is_down(node) && is_shown(&machine.nodes[node].chassis))
            .sorted()
            .collect_vec();
        if !down.is_empty() {
            hits.push(Hit {
                name: holding.name.clone(),
                lifetime: Lifetime::Job,
                loses: format!("{} of {} nodes", down.len(), holding.nodes().count()),
                on: machine.hostlist(down),
            });
        }
    }
    hits
}

/// What the sets of one file system have on rabbits that are down, if anything.
fn lost_allocations(
    cluster: &Cluster,
    sets: &[Allocation],
    is_shown: impl Fn(&ChassisId) -> bool,
) -> Option<Hit> {
    let is_lost =
        |(chassis, _): &(ChassisId, u64)| is_shown(chassis) && cluster.state(*chassis).rabbit_down;
    let lost = |set: &Allocation| set.counts.iter().copied().filter(is_lost).collect_vec();
    let rabbits = sets.iter().flat_map(lost).map(|(chassis, _)| chassis);
    let names = rabbits
        .sorted()
        .dedup()
        .map(|chassis| cluster.machine.chassis_name(chassis))
        .collect_vec();
    let total = |counts: &[(ChassisId, u64)]| counts.iter().map(|(_, count)| count).sum::<u64>();
    let loses = sets
        .iter()
        .filter(|set| !lost(set).is_empty())
        .map(|set| {
            let (lost, all) = (total(&lost(set)), total(&set.counts));
            format!("{lost} of {all} {}", set.label)
        })
        .join(", ");
    (!names.is_empty()).then(|| Hit {
        name: sets[0].owner.clone(),
        lifetime: sets[0].lifetime,
        on: hostlist::compress(names.iter().map(|name| &**name)),
        loses,
    })
}
