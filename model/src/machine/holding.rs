//! What one job or file system holds.

use super::{ChassisId, GroupId, NodeId, Share, Stretch};
use crate::syntax::Bytes;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

/// How long an allocation stays.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Lifetime {
    #[default]
    Job,
    Persistent,
    /// Made by no job and no persistent instance.
    System,
}

/// Everything that one owner holds. It is taken and released as a whole.
#[derive(Debug, Clone, Default)]
pub struct Holding {
    pub name: Arc<str>,
    pub whole_nodes: Vec<Stretch>,
    pub shared_nodes: Vec<(NodeId, Arc<Share>)>,
    /// Exclusive groups.
    pub groups: Vec<GroupId>,
    /// A group, the index of its pool, and an amount.
    pub pools: Vec<(GroupId, usize, u64)>,
    pub allocations: Vec<Allocation>,
    /// The chunks that Fluxion charged, where they are known.
    pub chunks: Vec<(ChassisId, u64)>,
    /// The bytes of the `ssd` vertices in its job's R, which Fluxion charged in place of its allocations.
    pub ssds: Vec<(ChassisId, Bytes)>,
}

/// One allocation set of a Servers object.
#[derive(Debug, Clone)]
pub struct Allocation {
    /// The Servers object's name.
    pub owner: Arc<str>,
    pub label: Arc<str>,
    pub size: Bytes,
    pub counts: Vec<(ChassisId, u64)>,
    pub keys: Vec<Arc<str>>,
    pub lifetime: Lifetime,
    /// The rabbits' known capacity is already net of it.
    pub netted: bool,
}

impl Holding {
    pub fn nodes(&self) -> impl Iterator<Item = NodeId> + '_ {
        self.stretches().flat_map(Stretch::nodes)
    }

    pub fn stretches(&self) -> impl Iterator<Item = Stretch> + '_ {
        let shared = self.shared_nodes.iter().map(|&(node, _)| node.into());
        self.whole_nodes.iter().copied().chain(shared)
    }

    pub fn whole_node_count(&self) -> u64 {
        self.whole_nodes.iter().map(|nodes| nodes.count()).sum()
    }

    /// Whether it has storage whose chunks must be worked out from its bytes.
    pub(super) fn states_bytes(&self) -> bool {
        !self.ssds.is_empty() || (self.chunks.is_empty() && !self.allocations.is_empty())
    }

    /// The part that stays when the job ends, if any does.
    pub fn lasting(&self) -> Option<Self> {
        let allocations: Vec<_> = self
            .allocations
            .iter()
            .filter(|set| set.lifetime != Lifetime::Job)
            .cloned()
            .collect();
        (!allocations.is_empty()).then(|| Self {
            name: self.name.clone(),
            allocations,
            ..Self::default()
        })
    }

    pub fn bytes(&self) -> Bytes {
        self.allocations.iter().map(Allocation::bytes).sum()
    }
}

impl Allocation {
    pub fn bytes(&self) -> Bytes {
        self.size * self.counts.iter().map(|(_, count)| count).sum()
    }

    /// Bytes on one rabbit that belong to nothing known, or that are set aside.
    pub fn unnamed(owner: &str, rabbit: ChassisId, size: Bytes, lifetime: Lifetime) -> Self {
        Self {
            owner: owner.into(),
            label: "".into(),
            size,
            counts: vec![(rabbit, 1)],
            keys: Vec::new(),
            lifetime,
            netted: false,
        }
    }
}
