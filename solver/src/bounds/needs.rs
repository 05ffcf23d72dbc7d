//! A waiting job in a few numbers, by which it is ruled out without the solver.

use std::sync::Arc;
use warren_model::Bytes;
use warren_model::demand::{Demand, Strategy};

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
    pub(super) keys: u32,
    /// Jobs of one shape differ only in `nodes`, `per_node` and `divisible`.
    shape: Option<u8>,
}

/// The keys and shapes that the jobs so far have had.
#[derive(Default)]
pub struct Catalogue {
    pub(super) keys: Vec<Arc<str>>,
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
