//! The rabbits as Fluxion sees them.

use super::{ChassisId, Cluster, Lifetime};
use crate::syntax::Bytes;
use index_vec::IndexVec;
use std::collections::BTreeMap;

impl Cluster {
    /// Each rabbit as Fluxion sees it: the size of its `chunks` chunks, and how many are free.
    pub fn free_chunks(&self, chunks: u64) -> IndexVec<ChassisId, (Bytes, u64)> {
        let mut mapped: IndexVec<ChassisId, Bytes> = self
            .machine
            .chassis
            .iter()
            .map(|chassis| {
                chassis
                    .rabbit
                    .as_ref()
                    .map_or(Bytes::ZERO, |rabbit| rabbit.capacity)
            })
            .collect();
        // A running job that was charged in chunks pays for its persistent storage in those too.
        let uncharged = self.holdings().filter(|holding| holding.chunks.is_empty());
        let sets = uncharged.flat_map(|holding| &holding.allocations);
        for set in sets.filter(|set| set.lifetime != Lifetime::Job && !set.netted) {
            set.counts
                .iter()
                .for_each(|&(chassis, count)| mapped[chassis] = mapped[chassis] - set.size * count);
        }
        let mut free: IndexVec<ChassisId, _> = mapped
            .iter()
            .map(|bytes| (Bytes::GIB * bytes.holds(Bytes::GIB * chunks), chunks))
            .collect();
        for holding in self.holdings() {
            let mut bytes: BTreeMap<ChassisId, Bytes> = BTreeMap::new();
            for set in holding
                .allocations
                .iter()
                .filter(|set| set.lifetime == Lifetime::Job && holding.chunks.is_empty())
            {
                set.counts.iter().for_each(|&(chassis, count)| {
                    *bytes.entry(chassis).or_default() += set.size * count
                });
            }
            let rounded: Vec<_> = bytes
                .into_iter()
                .map(|(chassis, bytes)| (chassis, bytes.pieces(free[chassis].0)))
                .collect();
            for &(chassis, taken) in rounded.iter().chain(&holding.chunks) {
                free[chassis].1 = free[chassis].1.saturating_sub(taken);
            }
        }
        free
    }
}
