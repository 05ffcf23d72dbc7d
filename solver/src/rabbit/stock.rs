//! What each rabbit can give one job.

use index_vec::IndexVec;
use itertools::Itertools;
use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::{Arc, OnceLock};
use warren_model::demand::{AllocationSet, Chunking, Demand, Strategy};
use warren_model::machine::ChassisId;
use warren_model::{Bytes, Cluster};

/// A set of a demand's allocation sets, one bit for each.
pub type SetMask = u128;

/// By rabbit, the size of a chunk and how many are free.
type FreeChunks = IndexVec<ChassisId, (Bytes, u64)>;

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
    #[inline]
    pub fn beside(&self, bytes: Bytes, allocations: u64) -> Option<Self> {
        Some(Self {
            free: Bytes(self.free.0.checked_sub(bytes.0)?),
            slots: self.slots.checked_sub(allocations)?,
            ..*self
        })
    }

    /// How many of the job's compute nodes it serves; `None` if it bars the chassis.
    #[inline]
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

/// The bytes that a rabbit can give out, in whole chunks if Fluxion cuts it into so many.
pub fn space_of(cluster: &Cluster, chunks: Option<u64>) -> impl Fn(ChassisId) -> Bytes {
    let chunks = chunks.map(|chunks| cluster.free_chunks(chunks));
    move |id| match &chunks {
        _ if !cluster.rabbit_serves(id) => Bytes::ZERO,
        Some(chunks) => chunks[id].0 * chunks[id].1,
        None => cluster.free_bytes(id),
    }
}

/// The same for each rabbit.
pub fn free_space(cluster: &Cluster, chunks: Option<u64>) -> IndexVec<ChassisId, Bytes> {
    cluster
        .states()
        .indices()
        .map(space_of(cluster, chunks))
        .collect()
}

/// How many of a job's nodes a rabbit serves, beside the sets that each of the job's rabbits holds.
pub fn room_for(demand: &Demand) -> impl Fn(&Stock) -> Option<u64> + use<> {
    let sets = demand.sets.iter();
    let per_server = sets.filter(|set| set.strategy == Strategy::PerServer);
    let (bytes, count) = (
        per_server.clone().map(|set| set.size(1)).sum(),
        per_server.count() as u64,
    );
    move |stock| stock.beside(bytes, count)?.room()
}

/// The same for each rabbit.
pub fn rooms<'a>(
    demand: &Demand,
    stocks: &'a IndexVec<ChassisId, Stock>,
) -> impl Iterator<Item = Option<u64>> + use<'a> {
    stocks.iter().map(room_for(demand))
}

/// Every rabbit's stock. `reserve` keeps that many bytes for each node that stays idle.
pub fn stocks(cluster: &Cluster, demand: &Demand, reserve: Bytes) -> IndexVec<ChassisId, Stock> {
    Stocks::new(cluster, demand, reserve).list()
}

/// The rabbits' stocks for one demand. Most jobs look at few, so all are listed only once it is dereferenced.
pub struct Stocks<'a> {
    cluster: &'a Cluster,
    demand: &'a Demand,
    reserve: Bytes,
    allowances: &'a [Allowance],
    empty: Stock,
    chunks: Option<(Chunking, FreeChunks)>,
    per_compute: SetMask,
    /// The other sets that each of the job's rabbits must hold.
    at_every_host: SetMask,
    nodes_by_keys: u64,
    /// The sets that each of the machine's sets of labels allows.
    by_labels: Vec<SetMask>,
    all: OnceLock<IndexVec<ChassisId, Stock>>,
}

impl Deref for Stocks<'_> {
    type Target = IndexVec<ChassisId, Stock>;

    fn deref(&self) -> &Self::Target {
        self.all.get_or_init(|| self.list())
    }
}

impl<'a> Stocks<'a> {
    pub fn new(cluster: &'a Cluster, demand: &'a Demand, reserve: Bytes) -> Self {
        let is_per_compute = |set: &AllocationSet| set.strategy == Strategy::PerCompute;
        let per_compute = sets_where(demand, is_per_compute);
        let mut keys = demand
            .sets
            .iter()
            .filter(|set| is_per_compute(set))
            .flat_map(|set| &set.keys)
            .peekable();
        let allowed = |labels: &BTreeSet<String>| {
            sets_where(demand, |set| {
                set.labels.iter().all(|label| labels.contains(label))
            })
        };
        Self {
            cluster,
            demand,
            reserve,
            allowances: &[],
            empty: Stock {
                node_bytes: demand.bytes_per_node(),
                node_allocations: per_compute.count_ones().into(),
                ..Stock::default()
            },
            chunks: demand
                .charge()
                .map(|flux| (flux, cluster.free_chunks(flux.chunks))),
            per_compute,
            at_every_host: sets_where(demand, AllocationSet::is_local) & !per_compute,
            // A key is held once on a rabbit, so a per-compute set that has one allows one node.
            nodes_by_keys: if keys.peek().is_some() {
                keys.all_unique().into()
            } else {
                u64::MAX
            },
            by_labels: cluster.machine.labellings().map(allowed).collect(),
            all: OnceLock::new(),
        }
    }

    /// Confines the job to so much of each chassis.
    pub fn within(self, allowances: &'a [Allowance]) -> Self {
        Self { allowances, ..self }
    }

    fn list(&self) -> IndexVec<ChassisId, Stock> {
        self.cluster
            .states()
            .indices()
            .map(|id| self.of(id))
            .collect()
    }

    #[inline]
    pub fn of(&self, id: ChassisId) -> Stock {
        let (cluster, demand) = (self.cluster, self.demand);
        let (mut stock, state) = (self.empty, cluster.state(id));
        let serves = state.serves() && demand.admits_rabbit(id);
        if serves && !demand.sets.is_empty() {
            (stock.free, stock.slots) = (
                demand.within_budget(id, state.free()),
                cluster.allocations_left(id),
            );
            stock.allowed = self.allowed(id, &state.keys);
            if let Some((flux, chunks)) = &self.chunks {
                let (chunk, free) = chunks[id];
                (stock.free, stock.slots) = (chunk * free, u64::MAX);
                if flux.per_node && chunk > Bytes::ZERO {
                    stock.node_bytes = chunk * flux.cost(chunk, stock.node_bytes, 1);
                }
            }
        }
        if self.reserve > Bytes::ZERO && state.idle > 0 {
            stock.reserve(self.reserve, state.idle.into());
        }
        if serves || demand.mounts.is_empty() {
            stock.most_nodes = self.most_nodes(id, stock.allowed);
        }
        if let Some(allowance) = self.allowances.get(id.index()) {
            stock.free = stock.free.min(allowance.bytes);
            stock.most_nodes = stock.most_nodes.map(|most| most.min(allowance.nodes));
        }
        stock
    }

    #[inline]
    fn allowed(&self, chassis: ChassisId, held_keys: &[Arc<str>]) -> SetMask {
        let by_labels = match self.by_labels[..] {
            [only] => only,
            _ => self.by_labels[self.cluster.machine.chassis[chassis].labelling],
        };
        if held_keys.is_empty() {
            return by_labels;
        }
        by_labels
            & !sets_where(self.demand, |set| {
                set.keys.iter().any(|key| held_keys.contains(key))
            })
    }

    #[inline]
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
