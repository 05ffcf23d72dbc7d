//! What a machine has for a job that starts now, and that must leave room for another one later.

use super::slots::Slots;
use super::{Catalogue, Infeasible, Needs, require};
use crate::rabbit::space_of;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use warren_model::machine::ChassisState;
use warren_model::{Bytes, Cluster};

/// The free bytes and the idle nodes of a chassis.
#[derive(Clone, Copy, PartialEq)]
struct Host {
    free: Bytes,
    idle: u64,
}

impl Host {
    fn serves(self, per_node: Bytes) -> u64 {
        // Division is slow, and mostly there is room.
        if per_node * self.idle <= self.free {
            self.idle
        } else {
            self.free.holds(per_node)
        }
    }
}

/// Totals against which whole groups of waiting jobs are ruled out at once.
pub struct Spare<'a> {
    catalogue: &'a Catalogue,
    /// If any job shares nodes.
    slots: Option<Slots>,
    /// Each chassis that has idle nodes now, and the same later, with how many in a row are so.
    hosts: Vec<((Host, Host), u64)>,
    /// What each node of the other job needs of its rabbit.
    reserved: Bytes,
    /// How many more nodes could serve the other job than it needs.
    slack: u64,
    bytes: u128,
    /// The catalogue's keys that some rabbit could still take.
    keys: u32,
    /// The most nodes, by the bytes that each needs.
    most: FxHashMap<Bytes, u64>,
}

impl<'a> Spare<'a> {
    pub fn of(cluster: &Cluster, catalogue: &'a Catalogue, chunks: Option<u64>) -> Self {
        Self::beside(cluster, cluster, &Needs::default(), catalogue, chunks)
    }

    /// For a job that still runs when the machine is as `later`, and `other` has to fit.
    pub fn beside(
        now: &Cluster,
        later: &Cluster,
        other: &Needs,
        catalogue: &'a Catalogue,
        chunks: Option<u64>,
    ) -> Self {
        let takes = |(bit, (key, size)): (usize, &(Arc<str>, Bytes))| {
            let has_room = |state: &&ChassisState| chunks.is_some() || state.free() >= *size;
            let rabbits = later.states().iter().filter(has_room);
            let mut without = rabbits.filter(|state| state.serves() && !state.keys.contains(key));
            u32::from(without.nth((other.keys >> bit & 1) as usize).is_some()) << bit
        };
        let (free_now, free_later) = (space_of(now, chunks), space_of(later, chunks));
        let (mut hosts, mut served, mut bytes) = (Vec::new(), 0u64, 0u128);
        for ((id, state), then) in now.states().iter_enumerated().zip(later.states()) {
            let then = Host {
                free: free_later(id),
                idle: then.idle.into(),
            };
            bytes += u128::from(then.free.0);
            if then.idle > 0 && other.nodes > 0 {
                served += then.serves(other.per_node);
            }
            if state.idle > 0 {
                let host = Host {
                    free: free_now(id),
                    idle: state.idle.into(),
                };
                match hosts.last_mut() {
                    Some((last, count)) if *last == (host, then) => *count += 1,
                    _ => hosts.push(((host, then), 1)),
                }
            }
        }
        Self {
            catalogue,
            slots: catalogue
                .has_parts()
                .then(|| Slots::beside(now, later, other, catalogue, chunks)),
            hosts,
            reserved: other.per_node,
            slack: if other.nodes > 0 {
                served.saturating_sub(other.nodes)
            } else {
                u64::MAX
            },
            bytes: bytes.saturating_sub(other.bytes.0.into()),
            keys: catalogue.keys.iter().enumerate().map(takes).sum(),
            most: FxHashMap::default(),
        }
    }

    /// A quick test, which smaller needs pass too.
    pub fn screen(&mut self, needs: &Needs) -> Result<(), Infeasible> {
        require(needs.keys & !self.keys == 0 && u128::from(needs.bytes.0) <= self.bytes)?;
        if let Some(slots) = &mut self.slots {
            slots.screen(needs, self.catalogue)?;
        }
        if needs.nodes == 0 {
            return Ok(());
        }
        // Rounding down to five significant bits keeps the distinct sizes few.
        let dropped = needs.per_node.0.max(1).ilog2().saturating_sub(4);
        require(needs.nodes <= self.most_nodes(Bytes::ZERO))?;
        require(needs.nodes <= self.most_nodes(Bytes(needs.per_node.0 >> dropped << dropped)))
    }

    /// The test of its nodes, to the byte.
    pub fn check(&mut self, needs: &Needs) -> Result<(), Infeasible> {
        require(needs.nodes == 0 || needs.nodes <= self.most_nodes(needs.per_node))
    }

    fn most_nodes(&mut self, per_node: Bytes) -> u64 {
        if let Some(&known) = self.most.get(&per_node) {
            return known;
        }
        let served: u64 = self
            .hosts
            .iter()
            .map(|((now, _), count)| now.serves(per_node) * count)
            .sum();
        let most = match self.reserved {
            Bytes::ZERO => served.min(self.slack),
            _ => served.min(self.most_within_slack(per_node)),
        };
        *self.most.entry(per_node).or_insert(most)
    }

    /// Each node taken may cost the other job some of its own. At any price for those, the nodes taken
    /// are at most the price of the slack and the best that each chassis gains.
    fn most_within_slack(&self, per_node: Bytes) -> u64 {
        let ratio = self.reserved.0 as f64 / per_node.0.max(1) as f64;
        let prices = [ratio.min(1.0), 1.0, ratio.clamp(1.0, 16.0), 16.0];
        let mut bounds = prices.map(|price| price * self.slack as f64);
        for &((now, later), count) in &self.hosts {
            let (before, mut gains) = (later.serves(self.reserved), [0.0f64; 4]);
            for taken in 1..=now.serves(per_node) {
                let after = Host {
                    free: later.free - per_node * taken,
                    idle: later.idle.saturating_sub(taken),
                };
                let lost = (before - after.serves(self.reserved)) as f64;
                for (gain, price) in gains.iter_mut().zip(prices) {
                    *gain = gain.max(taken as f64 - price * lost);
                }
            }
            bounds
                .iter_mut()
                .zip(gains)
                .for_each(|(bound, gain)| *bound += gain * count as f64);
        }
        (bounds.into_iter().fold(f64::INFINITY, f64::min) + 1e-3) as u64
    }
}
