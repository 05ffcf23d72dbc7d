//! A request with every choice made, in the terms that the solver and the checker share.
//!
//! Slots have been multiplied out, and all that lies under a node is one need.

mod break_down;
mod budget;
mod cause;
mod storage;
mod tier;

pub use break_down::break_down;
pub use budget::{Budget, Depths};
pub use cause::{Cause, Requirement};
pub use storage::{
    API_VERSION, Access, AllocationSet, FileSystem, MIN_ALLOCATION, SizedBy, Strategy, Target,
};
pub use tier::{Granularity, Tier, TierLocation};

use crate::machine::{ChassisId, GroupId, Machine, NodeId, Share, describe_amount};

use crate::syntax::{Bytes, Constraint, counted};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

#[derive(Debug, Clone, Default)]
pub struct Demand {
    /// Parents come first.
    pub groups: Vec<GroupNeed>,
    pub nodes: Vec<NodeNeed>,
    pub pools: Vec<PoolNeed>,
    /// What each compute node of the job gives once, however many needs it serves.
    pub per_node: Inside,
    pub slots: Vec<Slot>,
    /// Every node must pass these.
    pub filters: Vec<Arc<Filter>>,
    /// The nodes, where they are chosen already.
    pub on: Option<Arc<Chosen>>,
    /// The Servers to write.
    pub file_systems: Vec<FileSystem>,
    /// The sets to place: those of `file_systems` in order, or Flux's one charge per node.
    pub sets: Vec<AllocationSet>,
    /// The kinds of target of which a rabbit holds one at most, over all of `sets`.
    pub apart: Vec<Target>,
    /// How deep the targets of each kind may be stacked, if no layout keeps them apart.
    pub deepest: Option<Depths>,
    /// How deep they are allowed to be in this demand, where that is more than the rule allows.
    pub stacked: Depths,
    /// The most that the job may take of each rabbit. It takes nothing of the others.
    pub budget: Option<Arc<Budget>>,
    /// Persistent file systems that allow only so many nodes on each rabbit.
    pub mounts: Vec<Arc<Mount>>,
    pub tiers: Vec<Tier>,
    /// Set when predicting what Flux does.
    pub flux: Option<Chunking>,
    /// Reasons that it fits on no state of this machine.
    pub refusals: Vec<Cause>,
}

/// Racks, switches or chassis.
#[derive(Debug, Clone, PartialEq)]
pub struct GroupNeed {
    pub kind: Arc<str>,
    pub parent: Option<usize>,
    /// For each instance of the parent.
    pub count: u64,
    pub exclusive: bool,
    /// Needs of one family come from one vertex of the request, and never share a group.
    pub family: usize,
}

/// Nodes, or things that each lie within one node.
#[derive(Debug, Clone, PartialEq)]
pub struct NodeNeed {
    pub parent: Option<usize>,
    /// For each instance of the parent.
    pub count: u64,
    /// Set where it is all the nodes of a parent, and those differ in size: the most that one has.
    /// `count` is then the fewest.
    pub fills: Option<u64>,
    /// A node may hold any number of its instances. Otherwise each instance is a node.
    pub floating: bool,
    /// It wants a `storage_node`.
    pub on_rabbit: bool,
    pub exclusive: bool,
    /// Needs of one family come from one vertex of the request, and never share a node.
    pub family: usize,
    pub inside: Inside,
    /// The slots within one instance, and how many of each.
    pub slots: Vec<(usize, u64)>,
}

/// A pool that groups hold, such as a rack's burst buffer.
#[derive(Debug, Clone, PartialEq)]
pub struct PoolNeed {
    pub parent: Option<usize>,
    pub kind: Arc<str>,
    /// For each instance of the parent.
    pub amount: u64,
}

/// What is taken within one node or domain.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Inside {
    pub takes: Vec<Take>,
    pub domains: Vec<DomainNeed>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Take {
    pub kind: Arc<str>,
    /// In bytes for a pool that has a unit.
    pub amount: u64,
    pub slot: Option<usize>,
}

/// Sockets, NUMA domains and the like.
#[derive(Debug, Clone, PartialEq)]
pub struct DomainNeed {
    pub kind: Arc<str>,
    pub count: u64,
    pub exclusive: bool,
    pub family: usize,
    pub slot: Option<usize>,
    pub inside: Inside,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Slot {
    pub label: Arc<str>,
    pub parent: Option<usize>,
    /// In the whole job.
    pub total: u64,
    pub runs_tasks: bool,
    /// The node needs beneath it, if it stands above nodes.
    pub spans: Vec<usize>,
}

/// A constraint on nodes, and where the user stated it.
#[derive(Debug, Clone, PartialEq)]
pub struct Filter {
    pub title: String,
    pub constraint: Constraint,
    /// Rabbits that hold none of the job's storage.
    pub barred: BTreeSet<ChassisId>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Mount {
    pub name: String,
    pub counts: BTreeMap<ChassisId, u64>,
}

/// Nodes that are chosen already, with what the job has of each.
#[derive(Debug)]
pub struct Chosen {
    pub shares: BTreeMap<NodeId, Arc<Share>>,
    pub(crate) compute_nodes: u64,
    pub(crate) nslots: Option<u64>,
    /// The `ssd` vertices in its R.
    pub(crate) ssds: Budget,
}

/// How Fluxion cuts up a rabbit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Chunking {
    pub chunks: u64,
    /// Each node's charge is rounded up to chunks; otherwise each chassis's is.
    pub per_node: bool,
    /// The job gets no node whose link is dead.
    pub needs_links: bool,
}

impl Demand {
    /// How many instances a group need has in the whole job; the root has one.
    pub fn instances(&self, group: Option<usize>) -> u64 {
        self.lineage(group)
            .map(|need| self.groups[need].count)
            .fold(1, u64::saturating_mul)
    }

    /// A group need and all above it, innermost first.
    pub fn lineage(&self, group: Option<usize>) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(group, |&need| self.groups[need].parent)
    }

    /// The fewest instances that a node need has in the whole job.
    pub fn total(&self, need: &NodeNeed) -> u64 {
        need.count.saturating_mul(self.instances(need.parent))
    }

    /// The most instances that a node need has in the whole job.
    pub fn most(&self, need: &NodeNeed) -> u64 {
        need.fills
            .unwrap_or(need.count)
            .saturating_mul(self.instances(need.parent))
    }

    /// How many groups the needs of one family take.
    pub fn family_size(&self, family: usize) -> u64 {
        let needs = self.groups.iter().positions(|need| need.family == family);
        needs
            .map(|need| self.instances(Some(need)))
            .fold(0, u64::saturating_add)
    }

    /// Whether some node need lies beneath a group need.
    pub fn has_nodes(&self, group: usize) -> bool {
        self.nodes
            .iter()
            .any(|need| self.lineage(need.parent).contains(&group))
    }

    /// The fewest allocations that one of its sets can have.
    pub fn least_count(&self, set: &AllocationSet, machine: &Machine) -> u64 {
        match set.strategy {
            Strategy::PerCompute => self.least_nodes(),
            Strategy::PerChassis { family } => self.family_size(family),
            Strategy::PerServer | Strategy::Single => 1,
            Strategy::Across {
                count: Some(count), ..
            } => count,
            Strategy::Across { count: None, .. } => match machine.labelled(&[&set.labels]) {
                (_, Bytes::ZERO) => 1,
                (_, largest) => set.capacity.pieces(largest).max(1),
            },
        }
    }

    /// The fewest compute nodes that could hold the job, judged by counts alone.
    pub fn least_nodes(&self) -> u64 {
        let mut families: BTreeMap<(bool, usize), u64> = BTreeMap::new();
        for need in self.nodes.iter().filter(|need| !need.on_rabbit) {
            let nodes = families
                .entry((
                    need.exclusive,
                    if need.exclusive || need.floating {
                        usize::MAX
                    } else {
                        need.family
                    },
                ))
                .or_default();
            *nodes = if need.floating {
                1
            } else {
                nodes.saturating_add(self.total(need))
            };
        }
        let most = |exclusive| {
            families
                .iter()
                .filter(|((is, _), _)| *is == exclusive)
                .map(|(_, nodes)| *nodes)
                .max()
                .unwrap_or(0)
        };
        most(true).saturating_add(most(false))
    }

    /// The number of task slots. A job without slots has one for each node.
    pub fn nslots(&self, nodes: u64) -> u64 {
        let slots = self
            .slots
            .iter()
            .filter(|slot| slot.runs_tasks)
            .map(|slot| slot.total)
            .fold(0, u64::saturating_add);
        if slots == 0 { nodes } else { slots }
    }

    #[inline]
    pub fn admits(&self, machine: &Machine, node: NodeId) -> bool {
        let node = &machine.nodes[node];
        self.filters.iter().all(|filter| {
            filter
                .constraint
                .matches(&node.name, node.rank, &node.properties)
        })
    }

    #[inline]
    pub fn admits_rabbit(&self, chassis: ChassisId) -> bool {
        self.filters
            .iter()
            .all(|filter| !filter.barred.contains(&chassis))
    }

    /// The file system of each of `sets`, with the set's place in it.
    pub fn owners(&self) -> impl Iterator<Item = (usize, usize)> + '_ {
        self.file_systems
            .iter()
            .enumerate()
            .flat_map(|(index, system)| (0..system.sets.len()).map(move |set| (index, set)))
    }

    /// What a rabbit gives for each of the job's nodes on it.
    pub fn bytes_per_node(&self) -> Bytes {
        self.sets
            .iter()
            .filter(|set| set.strategy == Strategy::PerCompute)
            .map(|set| set.size(1))
            .sum()
    }

    /// How Fluxion charges the job, if this is a prediction and the job has storage.
    pub fn charge(&self) -> Option<Chunking> {
        if self.sets.is_empty() {
            None
        } else {
            self.flux
        }
    }
}

impl Filter {
    pub fn new(title: String, constraint: Constraint) -> Self {
        Self {
            title,
            constraint,
            barred: BTreeSet::new(),
        }
    }
}

impl NodeNeed {
    /// Its instances in a group that stands for its parent.
    pub fn count_in(&self, group: GroupId, machine: &Machine) -> u64 {
        match self.fills {
            Some(_) => machine.computes_in(group).max(self.count),
            None => self.count,
        }
    }
}

impl Chunking {
    /// The chunks that so many nodes on one rabbit are charged.
    pub fn cost(self, chunk: Bytes, per_node: Bytes, nodes: u64) -> u64 {
        if self.per_node {
            per_node.pieces(chunk).saturating_mul(nodes)
        } else {
            (per_node * nodes).pieces(chunk)
        }
    }
}

impl Inside {
    pub fn is_empty(&self) -> bool {
        self.takes.is_empty() && self.domains.is_empty()
    }

    pub fn one_core() -> Self {
        Self {
            takes: vec![Take {
                kind: "core".into(),
                amount: 1,
                slot: None,
            }],
            domains: Vec::new(),
        }
    }

    /// So many of it within one node.
    pub fn times(&self, times: u64) -> Self {
        let mut all = self.clone();
        all.takes
            .iter_mut()
            .for_each(|take| take.amount = take.amount.saturating_mul(times));
        all.domains
            .iter_mut()
            .for_each(|need| need.count = need.count.saturating_mul(times));
        all
    }

    /// The least that it takes of each resource, at any depth.
    pub fn totals(&self) -> BTreeMap<Arc<str>, u64> {
        let mut totals: BTreeMap<Arc<str>, u64> = BTreeMap::new();
        let nested = self.domains.iter().flat_map(|need| {
            need.inside
                .totals()
                .into_iter()
                .map(|(kind, amount)| (kind, amount.saturating_mul(need.count)))
        });
        for (kind, amount) in self
            .takes
            .iter()
            .map(|take| (take.kind.clone(), take.amount))
            .chain(nested)
        {
            let total = totals.entry(kind).or_default();
            *total = total.saturating_add(amount);
        }
        totals
    }

    pub fn describe(&self, machine: &Machine) -> String {
        let takes = self
            .takes
            .iter()
            .map(|take| describe_amount(machine, &take.kind, take.amount));
        let domains = self
            .domains
            .iter()
            .map(|need| match counted(need.count, &need.kind) {
                whole if need.inside.is_empty() => whole,
                some => format!("{some} with {}", need.inside.describe(machine)),
            });
        takes.chain(domains).join(" and ")
    }
}
