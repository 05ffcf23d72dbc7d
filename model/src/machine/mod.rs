//! The machine: what was built ([`Machine`]), and what is taken or down right now ([`Cluster`]).

mod chunks;
mod cluster;
mod hardware;
mod holding;
mod policy;
pub(crate) mod profile;
mod site;
mod stretch;

pub use cluster::{ChassisState, Cluster, HoldingId, Processors};
pub use hardware::{Domain, Hardware, Pool, Share, describe_amount};
pub use holding::{Allocation, Holding, Lifetime};
pub use policy::{MEASURES, Policy};
pub use profile::Profile;
pub use site::{Instance, Queue, Queueing, Services, Site};
pub use stretch::Stretch;

use crate::Result;
use crate::error::refuse;
use crate::syntax::{Bytes, hostlist};
use index_vec::{IndexVec, define_index_type, index_vec};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::sync::Arc;

define_index_type! {
    /// A node. Ids ascend with ranks.
    pub struct NodeId = u32;
}
define_index_type! {
    /// A chassis, and so its rabbit.
    pub struct ChassisId = u32;
}
define_index_type! {
    /// A vertex above the nodes: a cluster, a rack, a switch, a chassis.
    pub struct GroupId = u32;
}
define_index_type! {
    /// One way to build a node.
    pub struct HardwareId = u32;
}

/// The label that every rabbit has unless its Storage object says otherwise.
pub const RABBIT_LABEL: &str = "dataworkflowservices.github.io/storage=Rabbit";

/// The colocation key that nnf-sos gives every MGT.
pub const MGT_KEY: &str = "lustre-mgt";

/// Whether a set with this label is of Lustre's metadata or management targets.
pub fn is_metadata(label: &str) -> bool {
    matches!(label, "mdt" | "mgtmdt" | "mgt")
}

/// A label under DWS's present prefix.
pub fn canonical_label(label: &str) -> String {
    label
        .trim()
        .replace("dws.cray.hpe.com/", "dataworkflowservices.github.io/")
}

#[derive(Debug, Clone)]
pub struct Node {
    pub name: Arc<str>,
    pub rank: u32,
    pub hardware: HardwareId,
    pub properties: Arc<[Arc<str>]>,
    /// The group that holds it directly.
    pub group: GroupId,
    pub chassis: ChassisId,
    /// A rabbit that runs tasks: a `storage_node`.
    pub is_rabbit: bool,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Group {
    pub kind: Arc<str>,
    pub name: Arc<str>,
    pub parent: Option<GroupId>,
    pub pools: Vec<Pool>,
}

/// The nodes around one rabbit, or the nodes of one group that have none.
#[derive(Debug, Clone, Default)]
pub struct Chassis {
    /// The group that stands for it in a jobspec.
    pub group: Option<GroupId>,
    pub nodes: Vec<NodeId>,
    pub rabbit: Option<Rabbit>,
    /// Set where all its nodes are compute nodes of one build in one group.
    pub uniform: Option<(HardwareId, GroupId)>,
    /// Which of the machine's [distinct sets of labels](Machine::labellings) its rabbit has.
    pub labelling: usize,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Rabbit {
    pub name: Arc<str>,
    pub capacity: Bytes,
    /// As `key=value`.
    pub labels: Arc<BTreeSet<String>>,
    /// Its `ssd` vertices in Fluxion's graph, if that was given: how many, and their bytes in all.
    pub in_graph: Option<(u64, Bytes)>,
    pub build: RabbitBuild,
}

/// What a rabbit's Storage object lists; zero without one.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct RabbitBuild {
    pub drives: u64,
    pub links: u64,
}

/// Where a resource type occurs in a machine.
#[derive(Debug, Clone, Copy, Default)]
pub struct Kind {
    pub is_group: bool,
    /// Every group of this type is a chassis.
    pub is_chassis: bool,
    pub is_domain: bool,
    pub in_nodes: bool,
    pub in_groups: bool,
    /// The bytes in its own unit.
    pub unit: Option<u64>,
    /// How much of it the whole machine has.
    pub total: u64,
}

/// One containment tree: groups over nodes, and a rabbit to a chassis.
#[derive(Debug, Clone)]
pub struct Machine {
    pub nodes: IndexVec<NodeId, Node>,
    /// Parents come first.
    pub groups: IndexVec<GroupId, Group>,
    pub chassis: IndexVec<ChassisId, Chassis>,
    pub hardware: IndexVec<HardwareId, Hardware>,
    /// Hosts that the site's files name but that no job may use.
    pub excluded: BTreeSet<Arc<str>>,
    hosts: FxHashMap<Arc<str>, NodeId>,
    rabbits: FxHashMap<Arc<str>, ChassisId>,
    group_names: FxHashMap<Arc<str>, GroupId>,
    kinds: FxHashMap<Arc<str>, Kind>,
    computes: IndexVec<GroupId, u64>,
    stretches: IndexVec<NodeId, u32>,
    labellings: Vec<Labelling>,
}

/// A distinct set of labels, with its rabbits and their largest capacity.
type Labelling = (Arc<BTreeSet<String>>, u64, Bytes);

fn number_labellings(chassis: &mut IndexVec<ChassisId, Chassis>) -> Vec<Labelling> {
    let (mut numbers, mut all) = (FxHashMap::default(), Vec::new());
    for chassis in chassis {
        let Some(Rabbit {
            labels, capacity, ..
        }) = &chassis.rabbit
        else {
            continue;
        };
        chassis.labelling = *numbers.entry(labels.clone()).or_insert(all.len());
        if chassis.labelling == all.len() {
            all.push((labels.clone(), 0, Bytes::ZERO));
        }
        let (_, count, largest) = &mut all[chassis.labelling];
        (*count, *largest) = (*count + 1, *capacity.max(largest));
    }
    all
}

impl Machine {
    /// Indexes a machine. Nodes ascend by rank; each chassis's `nodes`, `uniform` and `labelling` are filled in.
    pub fn new(
        nodes: IndexVec<NodeId, Node>,
        groups: IndexVec<GroupId, Group>,
        mut chassis: IndexVec<ChassisId, Chassis>,
        hardware: IndexVec<HardwareId, Hardware>,
    ) -> Self {
        chassis.iter_mut().for_each(|chassis| chassis.nodes.clear());
        for (id, node) in nodes.iter_enumerated() {
            let chassis = &mut chassis[node.chassis];
            let build = Some((node.hardware, node.group));
            let is_alike =
                !node.is_rabbit && (chassis.nodes.is_empty() || chassis.uniform == build);
            chassis.uniform = if is_alike { build } else { None };
            chassis.nodes.push(id);
        }
        let labellings = number_labellings(&mut chassis);
        let mut computes = index_vec![0; groups.len()];
        for node in nodes.iter().filter(|node| !node.is_rabbit) {
            computes[node.group] += 1;
        }
        for (id, group) in groups.iter_enumerated().rev() {
            if let Some(parent) = group.parent {
                computes[parent] += computes[id];
            }
        }
        let mut machine = Self {
            computes,
            stretches: stretch::lengths(&nodes),
            hosts: nodes
                .iter_enumerated()
                .rev()
                .map(|(id, node)| (node.name.clone(), id))
                .collect(),
            rabbits: chassis
                .iter_enumerated()
                .filter_map(|(id, chassis)| Some((chassis.rabbit.as_ref()?.name.clone(), id)))
                .collect(),
            group_names: groups
                .iter_enumerated()
                .map(|(id, group)| (group.name.clone(), id))
                .collect(),
            labellings,
            kinds: FxHashMap::default(),
            excluded: BTreeSet::new(),
            nodes,
            groups,
            chassis,
            hardware,
        };
        machine.kinds = machine.census();
        machine
    }

    fn census(&self) -> FxHashMap<Arc<str>, Kind> {
        let mut kinds: FxHashMap<Arc<str>, Kind> = FxHashMap::default();
        let mut count = |name: &str, amount: u64, mark: &dyn Fn(&mut Kind)| {
            if amount > 0 {
                let kind = kinds.entry(name.into()).or_default();
                kind.total = kind.total.saturating_add(amount);
                mark(kind);
            }
        };
        let mut built = vec![0u64; self.hardware.len()];
        self.nodes
            .iter()
            .for_each(|node| built[node.hardware.index()] += 1);
        let rabbits = self.nodes.iter().filter(|node| node.is_rabbit).count() as u64;
        count("node", self.nodes.len() as u64 - rabbits, &|_| ());
        count("storage_node", rabbits, &|_| ());
        for (hardware, nodes) in self.hardware.iter().zip(built) {
            count("core", hardware.cores().len() * nodes, &|kind| {
                kind.in_nodes = true
            });
            count("gpu", hardware.gpus().len() * nodes, &|kind| {
                kind.in_nodes = true
            });
            for domain in &hardware.domains[1..] {
                count(&domain.kind, nodes, &|kind| kind.is_domain = true);
            }
            for pool in &hardware.pools {
                count(&pool.kind, pool.size.saturating_mul(nodes), &|kind| {
                    (kind.in_nodes, kind.unit) = (true, kind.unit.or(pool.unit))
                });
            }
        }
        for group in &self.groups {
            count(&group.kind, 1, &|kind| kind.is_group = true);
            for pool in &group.pools {
                count(&pool.kind, pool.size, &|kind| {
                    (kind.in_groups, kind.unit) = (true, kind.unit.or(pool.unit))
                });
            }
        }
        let chassis = self
            .chassis
            .iter()
            .filter_map(|chassis| Some(&self.groups[chassis.group?].kind));
        for (name, count) in chassis.counts() {
            kinds
                .entry(name.clone())
                .and_modify(|kind| kind.is_chassis = kind.total == count as u64);
        }
        kinds
    }

    /// Where a resource type occurs; nowhere if the machine lacks it.
    pub fn kind(&self, name: &str) -> Kind {
        self.kinds.get(name).copied().unwrap_or_default()
    }

    pub fn host(&self, name: &str) -> Option<NodeId> {
        self.hosts.get(name).copied()
    }

    /// The nodes with any of these names. Several ranks may run on one host.
    pub fn hosts_named<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Vec<NodeId> {
        if self.hosts.len() == self.nodes.len() {
            return names
                .into_iter()
                .filter_map(|name| self.host(name))
                .collect();
        }
        let names: FxHashSet<&str> = names.into_iter().collect();
        let is_named = |node: &NodeId| names.contains(&*self.nodes[*node].name);
        self.nodes.indices().filter(is_named).collect()
    }

    /// Whether any of the site's files names this host or rabbit.
    pub fn knows(&self, name: &str) -> bool {
        self.hosts.contains_key(name)
            || self.rabbits.contains_key(name)
            || self.excluded.contains(name)
    }

    /// The names in a hostlist, which must all be known.
    pub fn known(&self, hosts: &str) -> Result<Vec<Arc<str>>> {
        let names = hostlist::expand(hosts)?;
        if let Some(name) = names.iter().find(|name| !self.knows(name)) {
            refuse!("the machine has no node or rabbit named {name}"; "`warren show` lists their names");
        }
        Ok(names)
    }

    #[inline]
    pub fn ranked(&self, rank: u32) -> Option<NodeId> {
        let dense = NodeId::from_raw(rank);
        if self.nodes.get(dense).is_some_and(|node| node.rank == rank) {
            return Some(dense);
        }
        self.nodes
            .binary_search_by_key(&rank, |node| node.rank)
            .ok()
    }

    pub fn rabbit_named(&self, name: &str) -> Option<ChassisId> {
        self.rabbits.get(name).copied()
    }

    pub fn group_named(&self, name: &str) -> Option<GroupId> {
        self.group_names.get(name).copied()
    }

    pub fn rabbits(&self) -> impl Iterator<Item = (ChassisId, &Rabbit)> {
        self.chassis
            .iter_enumerated()
            .filter_map(|(id, chassis)| Some((id, chassis.rabbit.as_ref()?)))
    }

    pub fn rabbit_count(&self) -> u64 {
        self.rabbits.len() as u64
    }

    /// The distinct sets of labels that its rabbits have.
    pub fn labellings(&self) -> impl Iterator<Item = &BTreeSet<String>> {
        self.labellings.iter().map(|(labels, ..)| &**labels)
    }

    /// How many rabbits have all the labels of any of these lists, and their largest capacity.
    pub fn labelled(&self, any_of: &[&[String]]) -> (u64, Bytes) {
        let allowed = self.labellings.iter().filter(|(labels, ..)| {
            any_of
                .iter()
                .any(|all| all.iter().all(|label| labels.contains(label)))
        });
        allowed.fold(
            (0, Bytes::ZERO),
            |(count, largest), &(_, more, capacity)| (count + more, largest.max(capacity)),
        )
    }

    #[inline]
    pub fn hardware_of(&self, node: NodeId) -> &Hardware {
        &self.hardware[self.nodes[node].hardware]
    }

    /// The compute nodes beneath a group, at any depth.
    pub fn computes_in(&self, group: GroupId) -> u64 {
        self.computes[group]
    }

    /// The fewest and the most compute nodes in the groups of a type that have any.
    pub fn group_sizes(&self, kind: &str) -> Option<(u64, u64)> {
        let alike = self
            .groups
            .indices()
            .filter(|&id| *self.groups[id].kind == *kind);
        let sizes = alike.map(|id| self.computes[id]).filter(|&nodes| nodes > 0);
        sizes.minmax().into_option()
    }

    /// A group and all that contain it, innermost first.
    pub fn lineage(&self, group: GroupId) -> impl Iterator<Item = GroupId> + '_ {
        std::iter::successors(Some(group), |&id| self.groups[id].parent)
    }

    pub fn contains(&self, outer: GroupId, inner: GroupId) -> bool {
        self.lineage(inner).any(|id| id == outer)
    }

    /// The innermost group that holds a chassis's rabbit.
    pub fn group_of(&self, chassis: ChassisId) -> Option<GroupId> {
        let chassis = &self.chassis[chassis];
        chassis
            .group
            .or_else(|| chassis.nodes.first().map(|&node| self.nodes[node].group))
    }

    /// Its rabbit's name, or else its group's.
    pub fn chassis_name(&self, chassis: ChassisId) -> Arc<str> {
        let rabbit = self.chassis[chassis]
            .rabbit
            .as_ref()
            .map(|rabbit| &rabbit.name);
        rabbit
            .or(self.group_of(chassis).map(|group| &self.groups[group].name))
            .cloned()
            .unwrap_or_default()
    }

    fn with_capacity(&self, capacity: Bytes) -> Self {
        let mut machine = self.clone();
        machine
            .chassis
            .iter_mut()
            .filter_map(|chassis| chassis.rabbit.as_mut())
            .for_each(|rabbit| {
                rabbit.capacity = capacity;
                rabbit.in_graph = rabbit.in_graph.map(|(chunks, _)| (chunks, capacity));
            });
        machine
            .labellings
            .iter_mut()
            .for_each(|labelling| labelling.2 = capacity);
        machine
    }
}

impl Rabbit {
    pub fn has_labels(&self, labels: &[String]) -> bool {
        labels.iter().all(|label| self.labels.contains(label))
    }
}
