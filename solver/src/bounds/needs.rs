//! A waiting job in a few numbers, by which it is ruled out without the solver.

use fixedbitset::FixedBitSet;
use itertools::Itertools;
use std::sync::Arc;
use warren_model::Bytes;
use warren_model::demand::{Demand, Filter, NodeNeed, Strategy};
use warren_model::machine::{Machine, NodeId, Processors};

/// Jobs of further shapes are not compared, and further parts and keys not counted.
const MOST_SHAPES: usize = 250;
const MOST_PARTS: usize = 512;
const MOST_KEYS: usize = 32;

/// The least that a job takes. For a group of jobs, the least of each over all of them.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Needs {
    /// Whole nodes.
    pub nodes: u64,
    /// Instances of the catalogue's `part` of a node.
    pub slots: u64,
    pub part: Option<u16>,
    pub duration: f64,
    pub per_node: Bytes,
    /// Of its largest set whose count is open.
    pub(super) divisible: Bytes,
    pub bytes: Bytes,
    /// The catalogue's keys that it holds on some rabbit, one bit for each.
    pub keys: u32,
    /// Jobs of one shape differ only in `nodes`, `slots`, `per_node` and `divisible`.
    shape: Option<u8>,
}

/// The keys, parts and shapes that the jobs so far have had.
#[derive(Default)]
pub struct Catalogue {
    /// Each with the smallest allocation that has held it.
    pub(super) keys: Vec<(Arc<str>, Bytes)>,
    parts: Vec<Part>,
    shapes: Vec<Demand>,
}

/// The cores and GPUs of a need that shares its nodes.
pub(super) struct Part {
    pub each: Processors,
    /// On one node.
    most: u32,
    filters: Vec<Arc<Filter>>,
    /// The nodes that they admit.
    admitted: FixedBitSet,
}

impl Part {
    /// How many a node holds that has so much free.
    pub fn instances(&self, node: NodeId, free: Processors) -> u64 {
        let fitting = |kind: usize| free[kind].checked_div(self.each[kind]).unwrap_or(self.most);
        if self.admitted.contains(node.index()) {
            fitting(0).min(fitting(1)).min(self.most).into()
        } else {
            0
        }
    }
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
    pub(super) fn part(&self, number: u16) -> &Part {
        &self.parts[usize::from(number)]
    }

    pub(super) fn has_parts(&self) -> bool {
        !self.parts.is_empty()
    }

    fn number_part(&mut self, demand: &Demand, need: &NodeNeed, machine: &Machine) -> Option<u16> {
        let totals = need.inside.totals();
        let each = ["core", "gpu"].map(|kind| {
            totals
                .get(kind)
                .map_or(0, |&amount| amount.try_into().unwrap_or(u32::MAX))
        });
        let most = if need.floating { u32::MAX } else { 1 };
        (each != [0; 2]).then_some(())?;
        let is_same =
            |part: &Part| (part.each, part.most, &part.filters) == (each, most, &demand.filters);
        let known: Option<usize> = self.parts.iter().position(is_same);
        if known.is_none() {
            (self.parts.len() < MOST_PARTS).then_some(())?;
            let admits =
                |node: NodeId| !machine.nodes[node].is_rabbit && demand.admits(machine, node);
            let admitted = machine.nodes.indices().positions(admits).collect();
            self.parts.push(Part {
                each,
                most,
                filters: demand.filters.clone(),
                admitted,
            });
        }
        Some(known.unwrap_or(self.parts.len() - 1) as u16)
    }

    /// The bits of the keys of a demand's counted sets.
    fn number_keys(&mut self, demand: &Demand) -> u32 {
        let mut bits = 0;
        for set in demand.sets.iter().filter(|set| set.is_counted()) {
            let size = set.size(set.fixed_count().unwrap_or(u64::MAX));
            for key in &set.keys {
                if let Some(bit) = number(&mut self.keys, MOST_KEYS, (key.clone(), size), |a, b| {
                    a.0 == b.0
                }) {
                    self.keys[bit].1 = self.keys[bit].1.min(size);
                    bits |= 1 << bit;
                }
            }
        }
        bits
    }

    /// `demand` is no harder than the job, and with `is_exact` it is the job.
    pub fn needs(
        &mut self,
        mut demand: Demand,
        is_exact: bool,
        duration: f64,
        machine: &Machine,
    ) -> Needs {
        let whole = demand
            .nodes
            .iter()
            .filter(|need| need.exclusive && !need.on_rabbit);
        let nodes = whole
            .map(|need| demand.total(need))
            .fold(0, u64::saturating_add);
        let counted = || demand.sets.iter().filter(|set| set.is_counted());
        let shared = demand
            .nodes
            .iter()
            .filter(|need| !need.exclusive && !need.on_rabbit);
        let shared = shared.max_by_key(|need| demand.total(need));
        let slots = shared.map_or(0, |need| demand.total(need));
        let mut needs = Needs {
            keys: self.number_keys(&demand),
            part: shared.and_then(|need| self.number_part(&demand, need, machine)),
            per_node: demand.bytes_per_node(),
            bytes: demand.bytes_per_node() * nodes.max(slots.min(1))
                + counted().map(|set| set.capacity).sum(),
            slots,
            nodes,
            duration,
            ..Needs::default()
        };
        if is_exact
            && (nodes > 0 || slots > 0)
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
        slots: u64::MAX,
        part: Some(u16::MAX),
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

    /// Both must have the same part, or be no job.
    pub fn least(self, other: Self) -> Self {
        let shapes = [self.shape, other.shape]
            .into_iter()
            .filter(|&shape| shape != Self::NO_JOB.shape);
        Self {
            nodes: self.nodes.min(other.nodes),
            slots: self.slots.min(other.slots),
            part: self.part.min(other.part),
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
            && self.slots >= other.slots
            && self.per_node >= other.per_node
            && self.divisible >= other.divisible
    }
}
