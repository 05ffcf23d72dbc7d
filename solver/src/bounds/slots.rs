//! What a machine has for a job that shares nodes, counting only cores, GPUs and bytes.

use super::needs::{Catalogue, Needs, Part};
use super::{Infeasible, require};
use crate::rabbit::space_of;
use rustc_hash::FxHashMap;
use std::cmp::Reverse;
use std::ops::Range;
use warren_model::machine::{ChassisId, NodeId, Processors};
use warren_model::{Bytes, Cluster};

/// The bytes that a chassis may give, and where its nodes are in a list.
type Host = (Bytes, Range<usize>);

pub(super) struct Slots {
    hosts: Vec<Host>,
    nodes: Vec<(NodeId, Processors)>,
    /// The most of each that any node has.
    roomiest: Processors,
    /// The most that equal allocations on distinct rabbits hold.
    divisible: Bytes,
    /// By part: its hosts, and in each what the roomiest node holds, then the two roomiest, and so on.
    held: FxHashMap<u16, (Vec<Host>, Vec<u64>)>,
}

/// What another job could have in one chassis.
#[derive(Clone, Copy, Default)]
struct Offered {
    /// On the nodes that the rabbit serves.
    served: u64,
    all: u64,
    largest: u64,
}

/// The job for which room must be left, on the machine as it will be then.
struct Reserved<'a> {
    later: &'a Cluster,
    /// `None` if it takes whole nodes.
    part: Option<&'a Part>,
    per_node: Bytes,
}

impl Reserved<'_> {
    fn instances(&self, node: NodeId) -> u64 {
        match self.part {
            Some(part) => part.instances(node, self.later.free_processors(node)),
            None => self.later.is_idle(node).into(),
        }
    }

    fn offered(&self, chassis: ChassisId, free: Bytes, each: &mut Vec<u64>) -> Offered {
        let nodes = self.later.machine.chassis[chassis].nodes.iter();
        each.clear();
        each.extend(
            nodes
                .map(|&node| self.instances(node))
                .filter(|&held| held > 0),
        );
        each.sort_unstable_by_key(|&held| Reverse(held));
        let room = free.holds(self.per_node).min(each.len() as u64);
        Offered {
            served: each[..room as usize].iter().sum(),
            all: each.iter().sum(),
            largest: each.first().copied().unwrap_or(0),
        }
    }

    /// What a node has beside the instances that must stay, if its chassis may lose so many.
    fn leaves(&self, node: NodeId, may_lose: u64) -> Processors {
        let free = self.later.free_processors(node);
        match (self.instances(node).saturating_sub(may_lose), self.part) {
            (0, _) => free,
            (kept, Some(part)) => [0, 1].map(|kind| free[kind] - kept as u32 * part.each[kind]),
            (_, None) => [0; 2],
        }
    }
}

impl Slots {
    /// For a job that still runs when the machine is as `later`, and `other` has to fit.
    pub fn beside(
        now: &Cluster,
        later: &Cluster,
        other: &Needs,
        catalogue: &Catalogue,
        chunks: Option<u64>,
    ) -> Self {
        let (free_now, free_later) = (space_of(now, chunks), space_of(later, chunks));
        let (part, needed) = match other.part {
            Some(part) if other.nodes == 0 => (Some(catalogue.part(part)), other.slots),
            _ => (None, other.nodes),
        };
        let reserved = Reserved {
            later,
            part,
            per_node: other.per_node,
        };
        let (chassis, mut each) = (&now.machine.chassis, Vec::new());
        let offer = |id| match needed {
            0 => Offered::default(),
            _ => reserved.offered(id, free_later(id), &mut each),
        };
        let offers: Vec<Offered> = chassis.indices().map(offer).collect();
        let slack = offers
            .iter()
            .map(|offer| offer.served)
            .sum::<u64>()
            .saturating_sub(needed);
        let (mut hosts, mut nodes, mut frees) = (Vec::new(), Vec::new(), Vec::new());
        for ((id, chassis), offer) in chassis.iter_enumerated().zip(offers) {
            let owed = offer.served.saturating_sub(slack);
            let kept = reserved.per_node * owed.div_ceil(offer.largest.max(1));
            let (free, first) = (free_now(id).min(free_later(id) - kept), nodes.len());
            frees.push(free);
            if now.state(id).idle + now.state(id).irregular == 0 {
                continue;
            }
            for &node in &chassis.nodes {
                let mut room = now.free_processors(node);
                if owed > 0 {
                    let left = reserved.leaves(node, offer.all - owed);
                    room = [0, 1].map(|kind| room[kind].min(left[kind]));
                }
                nodes.extend((room != [0; 2]).then_some((node, room)));
            }
            hosts.extend((nodes.len() > first).then_some((free, first..nodes.len())));
        }
        frees.sort_unstable_by_key(|&free| Reverse(free));
        let most = |kind: usize| nodes.iter().map(|(_, room)| room[kind]).max().unwrap_or(0);
        Self {
            roomiest: [0, 1].map(most),
            divisible: (1..)
                .zip(frees)
                .map(|(count, free)| free * count)
                .max()
                .unwrap_or_default(),
            held: FxHashMap::default(),
            hosts,
            nodes,
        }
    }

    /// A test which smaller needs pass too.
    pub fn screen(&mut self, needs: &Needs, catalogue: &Catalogue) -> Result<(), Infeasible> {
        require(needs.divisible <= self.divisible)?;
        let Some(number) = needs.part else {
            return Ok(());
        };
        let part = catalogue.part(number);
        require((0..2).all(|kind| part.each[kind] <= self.roomiest[kind]))?;
        let list = || hosts_of(part, &self.hosts, &self.nodes);
        let (hosts, sums) = self.held.entry(number).or_insert_with(list);
        let mut total = 0;
        for (free, nodes) in hosts.iter().filter(|(free, _)| *free >= needs.per_node) {
            let room = free.holds(needs.per_node).min(nodes.len() as u64);
            total += sums[nodes.start + room as usize - 1];
            if total >= needs.slots {
                break;
            }
        }
        require(total >= needs.slots)
    }
}

fn hosts_of(part: &Part, hosts: &[Host], nodes: &[(NodeId, Processors)]) -> (Vec<Host>, Vec<u64>) {
    let (mut useful, mut sums) = (Vec::new(), Vec::new());
    for (free, within) in hosts {
        let first = sums.len();
        let each = nodes[within.clone()]
            .iter()
            .map(|&(node, room)| part.instances(node, room));
        sums.extend(each.filter(|&held| held > 0));
        sums[first..].sort_unstable_by_key(|&held| Reverse(held));
        for at in first + 1..sums.len() {
            sums[at] += sums[at - 1];
        }
        useful.extend((sums.len() > first).then_some((*free, first..sums.len())));
    }
    (useful, sums)
}
