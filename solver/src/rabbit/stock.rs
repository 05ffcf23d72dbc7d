//! What each rabbit can give one job.

use index_vec::IndexVec;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::sync::Arc;
use warren_model::demand::{AllocationSet, Demand, Strategy};
use warren_model::machine::{Chassis, ChassisId, Rabbit};
use warren_model::{Bytes, Cluster};

/// A set of a demand's allocation sets, one bit for each.
pub type SetMask = u128;

/// One rabbit, with every filter of the request applied.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Stock {
    pub free: Bytes,
    /// How many more allocations it takes.
    pub slots: u64,
    /// The sets that it may hold, by health, labels and keys.
    pub allowed: SetMask,
    /// What each of the job's nodes costs it.
    pub node_bytes: Bytes,
    node_allocations: u64,
    /// The most compute nodes that the job may have here, whatever the bytes; `None` bars the chassis.
    pub most_nodes: Option<u64>,
}

/// The part of a chassis that is not set aside for other jobs.
#[derive(Debug, Clone, Copy, Default)]
pub struct Allowance {
    pub nodes: u64,
    pub bytes: Bytes,
}

impl Stock {
    pub fn confine(&mut self, allowance: Allowance) {
        self.free = self.free.min(allowance.bytes);
        self.most_nodes = self.most_nodes.map(|most| most.min(allowance.nodes));
    }

    pub fn allows(&self, set: usize) -> bool {
        self.allowed >> set & 1 == 1
    }

    /// How many allocations of one set it has room for.
    pub fn holds(&self, set: usize, size: Bytes) -> u64 {
        if self.allows(set) {
            self.free.holds(size).min(self.slots)
        } else {
            0
        }
    }

    /// What is left beside so many bytes and allocations, if those fit.
    pub fn beside(&self, bytes: Bytes, allocations: u64) -> Option<Self> {
        Some(Self {
            free: Bytes(self.free.0.checked_sub(bytes.0)?),
            slots: self.slots.checked_sub(allocations)?,
            ..*self
        })
    }

    /// How many of the job's compute nodes it serves; `None` if it bars the chassis.
    pub fn room(&self) -> Option<u64> {
        let most = self.most_nodes?.min(self.free.holds(self.node_bytes));
        // Most sites have no cap, and division is slow.
        if most.saturating_mul(self.node_allocations) <= self.slots {
            Some(most)
        } else {
            Some(self.slots / self.node_allocations)
        }
    }

    /// Sets `each` aside for each of `idle` nodes. Those that the job takes get theirs back.
    fn reserve(&mut self, each: Bytes, idle: u64) {
        let each = each.min(Bytes(self.free.0 / idle));
        (self.free, self.node_bytes) = (self.free - each * idle, self.node_bytes - each);
    }
}

pub fn mask(sets: impl IntoIterator<Item = usize>) -> SetMask {
    sets.into_iter().fold(0, |mask, set| mask | 1 << set)
}

pub(super) fn sets_where(demand: &Demand, test: impl Fn(&AllocationSet) -> bool) -> SetMask {
    mask(demand.sets.iter().positions(test))
}

/// Whether the job's nodes need working links to their rabbits.
pub fn needs_links(demand: &Demand) -> bool {
    demand.flux.is_some_and(|flux| flux.needs_links)
        || !demand.mounts.is_empty()
        || demand.sets.iter().any(|set| set.is_local())
}

/// The bytes that each rabbit can give out, in whole chunks if Fluxion cuts it into so many.
pub fn free_space(cluster: &Cluster, chunks: Option<u64>) -> IndexVec<ChassisId, Bytes> {
    let chunks = chunks.map(|chunks| cluster.free_chunks(chunks));
    let free = |id| match &chunks {
        _ if !cluster.rabbit_serves(id) => Bytes::ZERO,
        Some(chunks) => chunks[id].0 * chunks[id].1,
        None => cluster.free_bytes(id),
    };
    cluster.machine.chassis.indices().map(free).collect()
}

/// How many of a job's nodes each rabbit serves, beside the sets that each of the job's rabbits holds.
pub fn rooms<'a>(
    demand: &Demand,
    stocks: &'a IndexVec<ChassisId, Stock>,
) -> impl Iterator<Item = Option<u64>> + use<'a> {
    let per_server = || {
        demand
            .sets
            .iter()
            .filter(|set| set.strategy == Strategy::PerServer)
    };
    let (bytes, count) = (
        per_server().map(|set| set.size(1)).sum(),
        per_server().count() as u64,
    );
    stocks
        .iter()
        .map(move |stock| stock.beside(bytes, count)?.room())
}

/// Every rabbit's stock. `reserve` keeps that many bytes for each node that stays idle.
pub fn stocks(cluster: &Cluster, demand: &Demand, reserve: Bytes) -> IndexVec<ChassisId, Stock> {
    let mut rules = Rules::of(demand);
    let chunks = demand
        .charge()
        .map(|flux| (flux, cluster.free_chunks(flux.chunks)));
    let empty = Stock {
        node_bytes: demand.bytes_per_node(),
        node_allocations: rules.per_compute.count_ones().into(),
        ..Stock::default()
    };
    let stock = |(id, chassis): (ChassisId, &Chassis)| {
        let (mut stock, state) = (empty, cluster.state(id));
        let serves = cluster.rabbit_serves(id) && demand.admits_rabbit(id);
        if let Some(rabbit) = &chassis.rabbit
            && serves
            && !demand.sets.is_empty()
        {
            (stock.free, stock.slots) = (
                demand.within_budget(id, cluster.free_bytes(id)),
                cluster.allocations_left(id),
            );
            stock.allowed = rules.allowed(rabbit, &state.keys);
            if let Some((flux, chunks)) = &chunks {
                let (chunk, free) = chunks[id];
                (stock.free, stock.slots) = (chunk * free, u64::MAX);
                if flux.per_node && chunk > Bytes::ZERO {
                    stock.node_bytes = chunk * flux.cost(chunk, stock.node_bytes, 1);
                }
            }
        }
        if reserve > Bytes::ZERO && state.idle > 0 {
            stock.reserve(reserve, state.idle.into());
        }
        if serves || demand.mounts.is_empty() {
            stock.most_nodes = rules.most_nodes(id, stock.allowed);
        }
        stock
    };
    cluster
        .machine
        .chassis
        .iter_enumerated()
        .map(stock)
        .collect()
}

/// What a demand's labels, keys and mounts ask of any rabbit.
struct Rules<'a> {
    demand: &'a Demand,
    per_compute: SetMask,
    /// The other sets that each of the job's rabbits must hold.
    at_every_host: SetMask,
    nodes_by_keys: u64,
    /// Neighbouring rabbits mostly share their labels.
    last_labels: Option<(*const BTreeSet<String>, SetMask)>,
}

impl<'a> Rules<'a> {
    fn of(demand: &'a Demand) -> Self {
        let is_per_compute = |set: &AllocationSet| set.strategy == Strategy::PerCompute;
        let per_compute = sets_where(demand, is_per_compute);
        let mut keys = demand
            .sets
            .iter()
            .filter(|set| is_per_compute(set))
            .flat_map(|set| &set.keys)
            .peekable();
        Self {
            demand,
            per_compute,
            at_every_host: sets_where(demand, AllocationSet::is_local) & !per_compute,
            // A key is held once on a rabbit, so a per-compute set that has one allows one node.
            nodes_by_keys: if keys.peek().is_some() {
                keys.all_unique().into()
            } else {
                u64::MAX
            },
            last_labels: None,
        }
    }

    fn allowed(&mut self, rabbit: &Rabbit, held_keys: &[Arc<str>]) -> SetMask {
        let labels = Arc::as_ptr(&rabbit.labels);
        let by_labels = match self.last_labels {
            Some((last, sets)) if last == labels => sets,
            _ => sets_where(self.demand, |set| rabbit.has_labels(&set.labels)),
        };
        self.last_labels = Some((labels, by_labels));
        if held_keys.is_empty() {
            return by_labels;
        }
        by_labels
            & !sets_where(self.demand, |set| {
                set.keys.iter().any(|key| held_keys.contains(key))
            })
    }

    fn most_nodes(&self, chassis: ChassisId, allowed: SetMask) -> Option<u64> {
        let has_all = |sets: SetMask| allowed & sets == sets;
        let own = if has_all(self.per_compute) {
            self.nodes_by_keys
        } else {
            0
        };
        let mounted = self
            .demand
            .mounts
            .iter()
            .map(|mount| mount.counts.get(&chassis).copied().unwrap_or(0));
        has_all(self.at_every_host).then(|| mounted.fold(own, u64::min))
    }
}
