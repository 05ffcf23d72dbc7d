//! A waiting job in a few numbers, by which it is ruled out without the solver.

use crate::rabbit::is_counted;
use warren_model::Bytes;
use warren_model::demand::{Access, AllocationSet, Demand, Inside, Strategy, Target};
use warren_model::machine::MGT_KEY;
use warren_model::machine::RABBIT_LABEL;

/// The least that a job takes. For a group of jobs, the least of each over all of them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Needs {
    /// Whole nodes.
    pub nodes: u64,
    pub duration: f64,
    pub per_node: Bytes,
    /// On any rabbits.
    pub shared: Bytes,
    pub bytes: Bytes,
    /// It needs a rabbit without an MGT.
    pub holds_mgt: bool,
    /// These numbers say all that it needs.
    pub plain: bool,
}

impl Needs {
    pub const NO_JOB: Self = Self {
        nodes: u64::MAX,
        duration: f64::INFINITY,
        per_node: Bytes(u64::MAX),
        bytes: Bytes(u64::MAX),
        shared: Bytes(u64::MAX),
        holds_mgt: true,
        plain: false,
    };

    /// `demand` is the job at its least, if it has only one such form.
    pub fn of(demand: Option<&Demand>, duration: f64) -> Self {
        let none = Self {
            nodes: 0,
            duration,
            per_node: Bytes::ZERO,
            shared: Bytes::ZERO,
            bytes: Bytes::ZERO,
            holds_mgt: false,
            plain: false,
        };
        demand.map_or(none, |demand| {
            let nodes = demand
                .nodes
                .iter()
                .filter(|need| need.exclusive && !need.on_rabbit)
                .map(|need| demand.total(need))
                .fold(0, u64::saturating_add);
            let shared = demand
                .sets
                .iter()
                .filter(|set| is_counted(set))
                .map(|set| set.capacity)
                .sum();
            let holds_mgt = demand
                .sets
                .iter()
                .flat_map(|set| &set.keys)
                .any(|key| &**key == MGT_KEY);
            Self {
                nodes,
                per_node: demand.bytes_per_node(),
                bytes: demand.bytes_per_node() * nodes + shared,
                shared,
                plain: is_plain(demand),
                holds_mgt,
                ..none
            }
        })
    }

    pub fn least(self, other: Self) -> Self {
        Self {
            nodes: self.nodes.min(other.nodes),
            duration: self.duration.min(other.duration),
            per_node: self.per_node.min(other.per_node),
            bytes: self.bytes.min(other.bytes),
            shared: self.shared.min(other.shared),
            holds_mgt: self.holds_mgt && other.holds_mgt,
            plain: false,
        }
    }

    /// Whether it needs all that a plain job does, for however long.
    pub fn covers(&self, plain: &Self) -> bool {
        self.nodes >= plain.nodes
            && self.per_node >= plain.per_node
            && self.shared >= plain.shared
            && self.holds_mgt >= plain.holds_mgt
    }
}

/// Whether any whole nodes and any rabbits suit a job.
fn is_plain(demand: &Demand) -> bool {
    let any_node = |inside: &Inside| {
        inside.domains.is_empty()
            && inside
                .takes
                .iter()
                .all(|take| &*take.kind == "core" && take.amount == 1)
    };
    let any_rabbits = |set: &AllocationSet| {
        let is_divisible = matches!(set.strategy, Strategy::Across { count: None, .. });
        let is_metadata = is_counted(set) && set.target == Some(Target::Mdt);
        set.labels.iter().all(|label| label == RABBIT_LABEL)
            && set.keys.iter().all(|key| &**key == MGT_KEY)
            && (set.strategy == Strategy::PerCompute
                || (set.access != Access::Physical && (is_divisible || is_metadata)))
    };
    matches!(&demand.nodes[..], [need] if need.exclusive && !need.on_rabbit && any_node(&need.inside))
        && any_node(&demand.per_node)
        && demand.groups.is_empty()
        && demand.pools.is_empty()
        && demand.filters.is_empty()
        && demand.mounts.is_empty()
        && demand.sets.iter().all(any_rabbits)
}
