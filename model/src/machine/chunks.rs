//! The rabbits as Fluxion sees them.

use super::{Chassis, ChassisId, Cluster, Holding, Lifetime};
use crate::syntax::Bytes;
use index_vec::IndexVec;
use itertools::Itertools;
use std::collections::BTreeMap;
use std::sync::Arc;

/// The chunks that dws2jgf cuts a rabbit into unless it is told otherwise.
const CHUNKS: u64 = 36;

impl Cluster {
    /// The chunks that the site's graph cuts a rabbit into, or else as many as dws2jgf would.
    pub fn chunks(&self) -> u64 {
        let mut rabbits = self.machine.rabbits();
        rabbits
            .find_map(|(_, rabbit)| rabbit.in_graph)
            .map_or(CHUNKS, |(chunks, _)| chunks)
    }

    fn stating_bytes(&self) -> impl Iterator<Item = &Arc<Holding>> {
        let stating = self.holdings().filter(|holding| holding.states_bytes());
        stating.take(self.in_bytes as usize)
    }

    /// The size and number of each rabbit's chunks. At the site's own number, they are the graph's.
    fn cut(&self, chunks: u64) -> IndexVec<ChassisId, (Bytes, u64)> {
        let (all, is_own) = (&self.machine.chassis, chunks == self.chunks());
        let in_graph = |chassis: ChassisId| all[chassis].rabbit.as_ref()?.in_graph;
        let whole = |chassis: &Chassis| match &chassis.rabbit {
            Some(rabbit) => match rabbit.in_graph {
                Some((own, bytes)) => (bytes, if is_own { own } else { chunks }),
                None => (rabbit.capacity, chunks),
            },
            None => (Bytes::ZERO, chunks),
        };
        let mut cut: IndexVec<ChassisId, _> = all.iter().map(whole).collect();
        // A running job that was charged in chunks pays for its persistent storage in those too.
        let uncharged = self
            .stating_bytes()
            .filter(|holding| holding.chunks.is_empty());
        let sets = uncharged.flat_map(|holding| &holding.allocations);
        for set in sets.filter(|set| set.lifetime != Lifetime::Job && !set.netted) {
            for &(chassis, count) in &set.counts {
                // A graph stands as it is, whatever exists. Only what is set aside shrinks it.
                if in_graph(chassis).is_none() || set.label.is_empty() {
                    cut[chassis].0 = cut[chassis].0 - set.size * count;
                }
            }
        }
        let each =
            |(bytes, chunks): (Bytes, u64)| (Bytes::GIB * bytes.holds(Bytes::GIB * chunks), chunks);
        cut.into_iter().map(each).collect()
    }

    /// Each rabbit as Fluxion sees it: the size of its `chunks` chunks, and how many are free.
    pub fn free_chunks(&self, chunks: u64) -> IndexVec<ChassisId, (Bytes, u64)> {
        let mut free = self.cut(chunks);
        for (free, state) in free.iter_mut().zip(self.states()) {
            free.1 = free
                .1
                .saturating_sub(state.chunks.try_into().unwrap_or(u64::MAX));
        }
        for holding in self.stating_bytes() {
            let mut bytes: BTreeMap<ChassisId, Bytes> = holding.ssds.iter().copied().collect();
            let is_charged = !holding.chunks.is_empty() || !holding.ssds.is_empty();
            for set in holding
                .allocations
                .iter()
                .filter(|set| set.lifetime == Lifetime::Job && !is_charged)
            {
                set.counts.iter().for_each(|&(chassis, count)| {
                    *bytes.entry(chassis).or_default() += set.size * count
                });
            }
            let rounded = bytes
                .into_iter()
                .map(|(chassis, bytes)| (chassis, bytes.pieces(free[chassis].0)))
                .collect_vec();
            for (chassis, taken) in rounded {
                free[chassis].1 = free[chassis].1.saturating_sub(taken);
            }
        }
        free
    }
}
