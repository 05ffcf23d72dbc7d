//! What one document says about the hardware, in a form common to all formats.

use crate::machine::{Group, GroupId, Hardware, RabbitBuild};
use crate::syntax::Bytes;
use index_vec::IndexVec;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The kinds of document, from the one that knows most about nodes to the one that knows least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Origin {
    Graph,
    MachineFile,
    ResourceSet,
    Config,
    Mapping,
    SystemConfiguration,
    Storage,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Facts {
    pub origin: Origin,
    pub groups: IndexVec<GroupId, Group>,
    pub hosts: Vec<Host>,
    pub rabbits: Vec<RabbitFacts>,
    /// Hosts known by name alone, which have no rabbit.
    pub external: Vec<Arc<str>>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Host {
    pub name: Arc<str>,
    pub rank: u32,
    pub hardware: Arc<Hardware>,
    pub properties: Vec<Arc<str>>,
    pub group: Option<GroupId>,
    pub is_rabbit: bool,
    pub down: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct RabbitFacts {
    pub name: Arc<str>,
    pub hosts: Vec<Arc<str>>,
    pub capacity: Option<Bytes>,
    pub labels: Option<Arc<BTreeSet<String>>>,
    pub group: Option<GroupId>,
    /// Its `ssd` vertices in a graph: how many, and the bytes of the smallest.
    pub chunks: Option<(u64, Bytes)>,
    pub build: Option<RabbitBuild>,
}

impl Facts {
    pub fn new(origin: Origin) -> Self {
        Self {
            origin,
            groups: IndexVec::new(),
            hosts: Vec::new(),
            rabbits: Vec::new(),
            external: Vec::new(),
        }
    }

    pub fn of_rabbits(origin: Origin, rabbits: Vec<RabbitFacts>) -> Self {
        Self {
            rabbits,
            ..Self::new(origin)
        }
    }
}

impl Host {
    pub fn new(name: Arc<str>, rank: u32, hardware: Arc<Hardware>) -> Self {
        Self {
            name,
            rank,
            hardware,
            properties: Vec::new(),
            group: None,
            is_rabbit: false,
            down: false,
        }
    }
}
