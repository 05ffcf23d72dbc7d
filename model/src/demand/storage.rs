//! What a job needs of the rabbits.

use crate::syntax::Directive;

use crate::machine::{Lifetime, is_metadata};
use crate::syntax::Bytes;
use std::sync::Arc;

/// The version of the objects that warren writes, unless a breakdown says otherwise.
pub const API_VERSION: &str = "dataworkflowservices.github.io/v1alpha7";

/// No allocation is smaller.
pub const MIN_ALLOCATION: Bytes = Bytes(4 << 30);

/// No more metadata targets than this are wanted unless `count` asks for them.
const MOST_METADATA: u64 = 50;

/// The allocation sets that one Servers object answers.
#[derive(Debug, Clone, PartialEq)]
pub struct FileSystem {
    pub name: Arc<str>,
    pub namespace: Arc<str>,
    pub api_version: Arc<str>,
    pub lifetime: Lifetime,
    pub sets: Vec<AllocationSet>,
    /// The directive that was broken down into it.
    pub directive: Option<Arc<Directive>>,
    /// Which profile that was done with, in words.
    pub profile: Option<Arc<str>>,
    pub sized_by: Option<SizedBy>,
}

/// Where a jobspec itself gives the size of a file system.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum SizedBy {
    /// A `storage` or `ssd` vertex, by its index.
    Vertex(usize),
    /// A tier's `capacity`, by the tier's place, such as `attributes.storage[0]`.
    Attribute(String),
}

/// Allocations of one size.
#[derive(Debug, Clone, PartialEq)]
pub struct AllocationSet {
    pub label: Arc<str>,
    pub strategy: Strategy,
    /// Of all allocations together under [`Strategy::Across`]; otherwise of each.
    pub capacity: Bytes,
    /// Labels that its rabbits must have.
    pub labels: Arc<[String]>,
    /// Exclusive colocation keys.
    pub keys: Vec<Arc<str>>,
    pub access: Access,
    /// The kind of Lustre target that it is.
    pub target: Option<Target>,
    /// The most on one rabbit, unless they follow the job's nodes.
    pub stack: u64,
    /// No `scale` asks for more.
    pub most_wanted: u64,
    /// The least size of an allocation.
    pub floor: Bytes,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    /// One for each of the job's nodes, on that node's rabbit.
    PerCompute,
    /// One on each of the job's rabbits.
    PerServer,
    /// One on each chassis that the group needs of this family take.
    PerChassis {
        family: usize,
    },
    Single,
    /// `count` allocations, or else as many as `scale` suggests, and at least `least` wanted.
    Across {
        count: Option<u64>,
        scale: u64,
        least: u64,
    },
}

/// How the job's nodes must reach a set, from the loosest to the strictest.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Access {
    Network,
    PreferLocal,
    Physical,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Target {
    Ost,
    Mdt,
}

impl Target {
    pub const ALL: [Self; 2] = [Self::Ost, Self::Mdt];

    pub fn of(label: &str) -> Option<Self> {
        match label {
            "ost" => Some(Self::Ost),
            "mdt" | "mgtmdt" => Some(Self::Mdt),
            _ => None,
        }
    }
}

impl FileSystem {
    pub fn new(name: &str, sets: Vec<AllocationSet>) -> Self {
        let (namespace, api_version) = ("default".into(), API_VERSION.into());
        Self {
            name: name.into(),
            namespace,
            api_version,
            lifetime: Lifetime::Job,
            sets,
            directive: None,
            profile: None,
            sized_by: None,
        }
    }

    /// The name that the user gave it.
    pub fn title(&self) -> &str {
        self.directive
            .as_ref()
            .map_or(&self.name, |directive| directive.name())
    }
}

impl AllocationSet {
    pub fn new(label: &str, strategy: Strategy, capacity: Bytes) -> Self {
        let target = match strategy {
            Strategy::PerCompute => None,
            _ => Target::of(label),
        };

        Self {
            label: label.into(),
            strategy,
            capacity,
            labels: Arc::default(),
            keys: Vec::new(),
            access: Access::Network,
            target,
            stack: 1,
            most_wanted: if is_metadata(label) {
                MOST_METADATA
            } else {
                u64::MAX
            },
            floor: MIN_ALLOCATION,
        }
    }

    /// The size of each of `count` allocations.
    pub fn size(&self, count: u64) -> Bytes {
        let parts = if matches!(self.strategy, Strategy::Across { .. }) {
            count
        } else {
            1
        };
        self.capacity.share(parts).max(self.floor)
    }

    /// The number of allocations, where the request fixes it.
    pub fn fixed_count(&self) -> Option<u64> {
        match self.strategy {
            Strategy::Single => Some(1),
            Strategy::Across { count, .. } => count,
            _ => None,
        }
    }

    /// Whether its allocations are counted, not tied to the job's nodes or chassis.
    pub fn is_counted(&self) -> bool {
        matches!(self.strategy, Strategy::Single | Strategy::Across { .. })
    }

    /// Whether the number of its allocations is the planner's to choose.
    pub fn is_open(&self) -> bool {
        matches!(self.strategy, Strategy::Across { count: None, .. })
    }

    /// Whether every node of the job needs a working link to a rabbit that holds it.
    pub fn is_local(&self) -> bool {
        self.access == Access::Physical
            || matches!(self.strategy, Strategy::PerCompute | Strategy::PerServer)
    }
}
