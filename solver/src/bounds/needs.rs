//! A waiting job in a few numbers, by which it is ruled out without the solver.

use super::{Infeasible, require};
use crate::rabbit::free_space;
use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use warren_model::demand::{Demand, Strategy};
use warren_model::machine::ChassisId;
use warren_model::{Bytes, Cluster};

/// Jobs of further shapes are not compared, and further keys not counted.
const MOST_SHAPES: usize = 64;
const MOST_KEYS: usize = 32;

/// The least that a job takes. For a group of jobs, the least of each over all of them.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Needs {
    /// Whole nodes.
    pub nodes: u64,
    pub duration: f64,
    pub per_node: Bytes,
    /// Of its largest set whose count is open.
    divisible: Bytes,
    pub bytes: Bytes,
    /// The catalogue's keys that it holds on some rabbit, one bit for each.
    keys: u32,
    /// Jobs of one shape differ only in `nodes`, `per_node` and `divisible`.
    shape: Option<u8>,
}

/// The keys and shapes that the jobs so far have had.
#[derive(Default)]
pub struct Catalogue {
    keys: Vec<Arc<str>>,
    shapes: Vec<Demand>,
}

fn number<T>(
    known: &mut Vec<T>,
    most: usize,
    value: T,
    same: impl Fn(&T, &T) -> bool,
) -> Option<usize> {
    known
        .iter()
        .position(|other| same(other, &value))
        .or_else(|| {
            (known.len() < most).then(|| {
                known.push(value);
                known.len() - 1
            })
        })
}

fn is_same_shape(a: &Demand, b: &Demand) -> bool {
    (&a.sets, &a.apart, &a.nodes, &a.per_node, &a.pools)
        == (&b.sets, &b.apart, &b.nodes, &b.per_node, &b.pools)
        && (&a.filters, &a.mounts, a.flux) == (&b.filters, &b.mounts, b.flux)
}

impl Catalogue {
    /// `demand` is no harder than the job, and with `is_exact` it is the job.
    pub fn needs(&mut self, mut demand: Demand, is_exact: bool, duration: f64) -> Needs {
        let whole = demand
            .nodes
            .iter()
            .filter(|need| need.exclusive && !need.on_rabbit);
        let nodes = whole
            .map(|need| demand.total(need))
            .fold(0, u64::saturating_add);
        let counted = || demand.sets.iter().filter(|set| set.is_counted());
        let keys = counted()
            .flat_map(|set| &set.keys)
            .filter_map(|key| number(&mut self.keys, MOST_KEYS, key.clone(), Arc::eq));
        let mut needs = Needs {
            keys: keys.fold(0, |bits, key| bits | 1 << key),
            per_node: demand.bytes_per_node(),
            bytes: demand.bytes_per_node() * nodes + counted().map(|set| set.capacity).sum(),
            nodes,
            duration,
            ..Needs::default()
        };
        if is_exact
            && nodes > 0
            && demand.nodes.len() == 1
            && demand.groups.is_empty()
            && demand.refusals.is_empty()
        {
            (demand.nodes[0].count, demand.file_systems) = Default::default();
            for set in demand
                .sets
                .iter_mut()
                .filter(|set| set.strategy == Strategy::PerCompute)
            {
                set.capacity = Bytes::ZERO;
            }
            if let Some(set) = demand
                .sets
                .iter_mut()
                .filter(|set| set.is_open())
                .max_by_key(|set| set.capacity)
            {
                needs.divisible = std::mem::take(&mut set.capacity);
            }
            needs.shape = number(&mut self.shapes, MOST_SHAPES, demand, is_same_shape)
                .map(|shape| shape as u8);
        }
        needs
    }
}

impl Needs {
    pub const NO_JOB: Self = Self {
        nodes: u64::MAX,
        duration: f64::INFINITY,
        per_node: Bytes(u64::MAX),
        divisible: Bytes(u64::MAX),
        bytes: Bytes(u64::MAX),
        keys: u32::MAX,
        shape: Some(u8::MAX),
    };

    /// A job of which only its duration is known.
    pub fn unknown(duration: f64) -> Self {
        Self {
            duration,
            ..Self::default()
        }
    }

    pub fn least(self, other: Self) -> Self {
        let shapes = [self.shape, other.shape]
            .into_iter()
            .filter(|&shape| shape != Self::NO_JOB.shape);
        Self {
            nodes: self.nodes.min(other.nodes),
            duration: self.duration.min(other.duration),
            per_node: self.per_node.min(other.per_node),
            divisible: self.divisible.min(other.divisible),
            bytes: self.bytes.min(other.bytes),
            keys: self.keys & other.keys,
            shape: shapes
                .reduce(|a, b| if a == b { a } else { None })
                .unwrap_or(self.shape),
        }
    }

    /// Whether any placement of this job holds one of the other, so that it fails where the other has.
    pub fn covers(&self, other: &Self) -> bool {
        self.shape.is_some()
            && self.shape == other.shape
            && self.nodes >= other.nodes
            && self.per_node >= other.per_node
            && self.divisible >= other.divisible
    }
}

/// A machine's totals, against which whole groups of waiting jobs are ruled out at once.
pub struct Spare {
    /// The free bytes and the idle nodes of each chassis that has such nodes.
    hosts: Vec<(Bytes, u64)>,
    nodes: u64,
    bytes: u128,
    /// The catalogue's keys that some rabbit could still take.
    keys: u32,
    /// The job that the others must fit beside.
    beside: Needs,
    /// How many idle nodes could have so many bytes on their own rabbit.
    served: FxHashMap<Bytes, u64>,
}

impl Spare {
    /// What is left of a machine beside a job with these needs.
    pub fn of(
        cluster: &Cluster,
        beside: Needs,
        catalogue: &Catalogue,
        chunks: Option<u64>,
    ) -> Self {
        let free: IndexVec<ChassisId, Bytes> = free_space(cluster, chunks);
        let takes = |(bit, key): (usize, &Arc<str>)| {
            let mut without = free
                .indices()
                .filter(|&id| cluster.rabbit_serves(id) && !cluster.state(id).keys.contains(key));
            u32::from(without.nth((beside.keys >> bit & 1) as usize).is_some()) << bit
        };
        let idle = free
            .iter_enumerated()
            .map(|(id, &free)| (free, cluster.state(id).idle.into()));
        let hosts = idle.filter(|&(_, idle)| idle > 0).collect_vec();
        Self {
            nodes: hosts.iter().map(|(_, idle)| idle).sum(),
            bytes: free.iter().map(|free| u128::from(free.0)).sum(),
            keys: catalogue.keys.iter().enumerate().map(takes).sum(),
            served: FxHashMap::default(),
            hosts,
            beside,
        }
    }

    pub fn check(&mut self, needs: &Needs) -> Result<(), Infeasible> {
        let nodes = needs.nodes.saturating_add(self.beside.nodes);
        require(nodes <= self.nodes && needs.keys & !self.keys == 0)?;
        require(u128::from(needs.bytes.0) + u128::from(self.beside.bytes.0) <= self.bytes)?;
        require(needs.nodes <= self.serves(needs.per_node))?;
        require(nodes <= self.serves(needs.per_node.min(self.beside.per_node)))
    }

    fn serves(&mut self, per_node: Bytes) -> u64 {
        let Some(bits) = per_node.0.checked_ilog2() else {
            return self.nodes;
        };
        // Rounding down to five significant bits keeps the distinct sizes few.
        let dropped = bits.saturating_sub(4);
        let size = Bytes(per_node.0 >> dropped << dropped);
        let served = || {
            self.hosts
                .iter()
                .map(|&(free, idle)| free.holds(size).min(idle))
                .sum()
        };
        *self.served.entry(size).or_insert_with(served)
    }
}
