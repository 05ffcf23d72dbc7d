//! A site's policy and the names that its jobs may use.

use super::ChassisId;
use crate::machine::Profile;
use crate::syntax::Constraint;
use std::collections::BTreeMap;

/// What a site's files say beyond the hardware.
#[derive(Debug, Clone, Default)]
pub struct Site {
    /// The nodes of each queue.
    pub queues: BTreeMap<String, Constraint>,
    pub default_queue: Option<String>,
    /// Named lists of `#DW` directives.
    pub presets: BTreeMap<String, Vec<String>>,
    /// The most GiB per node, by file system type.
    pub maximums: BTreeMap<String, u64>,
    pub profiles: BTreeMap<String, Profile>,
    /// Persistent file systems, by name.
    pub instances: BTreeMap<String, Instance>,
    /// The most allocations that one rabbit takes.
    pub max_allocations: Option<u64>,
}

/// A persistent file system.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instance {
    pub is_lustre: bool,
    /// Why it cannot be mounted, if it cannot.
    pub unusable: Option<String>,
    /// Its allocations on each rabbit.
    pub counts: BTreeMap<ChassisId, u64>,
}
