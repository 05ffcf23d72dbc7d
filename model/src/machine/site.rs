//! A site's policy and the names that its jobs may use.

use super::{ChassisId, Policy, Profile};
use crate::syntax::Constraint;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

/// What a site's files say beyond the hardware.
#[derive(Debug, Clone, Default)]
pub struct Site {
    pub queues: BTreeMap<String, Queue>,
    pub default_queue: Option<String>,
    /// For jobs in no queue.
    pub policy: Policy,
    /// Fluxion's match policy gives every job whole nodes.
    pub node_exclusive: bool,
    /// `None` unless the files have Fluxion's `sched-fluxion-qmanager` table.
    pub queueing: Option<Queueing>,
    /// Flux leaves a node whose link is dead to jobs without storage, where by default it drains it.
    pub keeps_unlinked: bool,
    /// Named lists of `#DW` directives.
    pub presets: BTreeMap<String, Vec<String>>,
    /// The most GiB per node, by file system type.
    pub maximums: BTreeMap<String, u64>,
    pub profiles: BTreeMap<String, Profile>,
    /// Persistent file systems, by name.
    pub instances: BTreeMap<String, Instance>,
    pub services: Services,
    /// What Kubernetes reports of each rabbit that takes no allocations, such as `Degraded`.
    pub states: BTreeMap<Arc<str>, String>,
    /// The most allocations that one rabbit takes.
    pub max_allocations: Option<u64>,
}

#[derive(Debug, Clone)]
pub struct Queue {
    pub nodes: Constraint,
    /// With what it inherits from its parent and the site.
    pub policy: Policy,
}

/// How Fluxion works through its queue.
#[derive(Debug, Clone)]
pub struct Queueing {
    /// As it is written. Fluxion knows `fcfs`, `easy`, `hybrid` and `conservative`, and takes any other as `fcfs`.
    pub policy: String,
    pub depth: u64,
    pub differs_by_queue: bool,
}

/// A persistent file system.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Instance {
    /// As in `#DW`: xfs, gfs2, raw or lustre.
    pub kind: String,
    /// Why it cannot be mounted, if it cannot.
    pub unusable: Option<String>,
    /// Its allocations on each rabbit.
    pub counts: BTreeMap<ChassisId, u64>,
}

/// What staging and container directives refer to. Where there is none, the files do not say.
#[derive(Debug, Clone, Default)]
pub struct Services {
    /// Where the global Lustre file systems are mounted.
    pub mount_roots: BTreeSet<String>,
    pub movement_profiles: BTreeSet<String>,
    /// The storage arguments of each container profile, and whether each is optional.
    pub containers: BTreeMap<String, BTreeMap<String, bool>>,
}
