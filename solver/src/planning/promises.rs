//! Nodes and bytes that are set aside for jobs that are still to be placed.

use super::member::Candidate;
use super::mixes::Mixer;
use crate::deadline::Deadline;
use crate::rabbit::{Allowance, free_space};
use itertools::Itertools;
use std::collections::VecDeque;
use warren_model::machine::ChassisId;
use warren_model::{Bytes, Cluster};

/// The configuration program has a row for each size.
const MOST_SIZES: usize = 96;

/// The nodes of some jobs, by the bytes that each needs of its rabbit.
pub(super) struct Needs {
    /// Ascending, each with its number of nodes.
    sizes: Vec<(Bytes, u64)>,
    /// By job: its own size, and the nodes of all its copies.
    jobs: Vec<(Bytes, u64)>,
    /// Of their other allocations: all the bytes, and the largest that needs a rabbit to itself.
    others: Bytes,
    keyed: Bytes,
}

impl Needs {
    /// Jobs that are not plain are left out.
    pub fn of<'a>(jobs: impl Iterator<Item = (&'a Candidate, u64)>, cluster: &Cluster) -> Self {
        let (mut own, mut others, mut keyed) = (Vec::new(), Bytes::ZERO, Bytes::ZERO);
        for (job, copies) in jobs {
            let (form, copies) = (job.form(), if job.is_plain(cluster) { copies } else { 0 });
            let size = form.bytes_per_node();
            let nodes = if size > Bytes::ZERO {
                form.least_nodes()
            } else {
                0
            };
            own.push((size, nodes.saturating_mul(copies)));
            for set in form
                .sets
                .iter()
                .filter(|set| set.is_counted() && copies > 0)
            {
                others += set.capacity * copies;
                if !set.keys.is_empty() && !set.is_open() {
                    keyed = keyed.max(set.size(form.least_count(set, &cluster.machine)));
                }
            }
        }
        Self {
            sizes: merged(&own),
            jobs: own,
            others,
            keyed,
        }
    }

    fn size_of(&self, job: usize) -> Option<usize> {
        let (own, nodes) = self.jobs[job];
        (nodes > 0).then(|| self.sizes.partition_point(|(size, _)| *size < own))
    }

    /// A price for each job's nodes, if the rabbits seem unable to serve them all.
    pub fn scarcity(&self, cluster: &Cluster, deadline: Deadline<'_>) -> Option<Vec<f64>> {
        let mixer = Mixer::new(&self.sizes, &rooms(cluster), Bytes(u64::MAX), deadline)?;
        let prices = mixer.scarcity()?;
        // Nodes that were rounded up are worth less than those of their size.
        let price = |job: usize| {
            let size = self.size_of(job)?;
            let below = size
                .checked_sub(1)
                .map_or((0, 0.0), |at| (self.sizes[at].0.0, prices[at]));
            let part =
                (self.jobs[job].0.0 - below.0) as f64 / (self.sizes[size].0.0 - below.0) as f64;
            Some(below.1 + part * (prices[size] - below.1))
        };
        Some(
            (0..self.jobs.len())
                .map(|job| price(job).unwrap_or(0.0))
                .collect(),
        )
    }

    /// `None` if it `needs_all` and found no rabbit for some node.
    pub fn promise(
        &self,
        cluster: &Cluster,
        needs_all: bool,
        deadline: Deadline<'_>,
    ) -> Option<Promises> {
        let mut rooms = rooms(cluster);
        rooms
            .iter_mut()
            .for_each(|room| room.bytes = room.bytes - self.keyed);
        let needed = self.sizes.iter().map(|&(size, nodes)| size * nodes).sum();
        let spare = rooms.iter().map(|room| room.bytes).sum::<Bytes>() - self.others - needed;
        let mut promises = Promises {
            jobs: vec![VecDeque::new(); self.jobs.len()],
            chassis: vec![Allowance::default(); rooms.len()],
        };
        let Some(mixer) = Mixer::new(&self.sizes, &rooms, Bytes(spare.0 / 8), deadline) else {
            return Some(promises);
        };
        let mut dealt = mixer.deal(needs_all)?;
        dealt
            .iter_mut()
            .for_each(|places| places.sort_by_key(|&(id, nodes)| (nodes, id)));
        for (job, &(each, mut left)) in self.jobs.iter().enumerate() {
            let Some(size) = self.size_of(job) else {
                continue;
            };
            while left > 0
                && let Some((id, nodes)) = dealt[size].pop()
            {
                let own = nodes.min(left);
                dealt[size].extend((own < nodes).then_some((id, nodes - own)));
                promises.jobs[job].push_back((id, own));
                promises.chassis[id.index()].nodes += own;
                promises.chassis[id.index()].bytes += each * own;
                left -= own;
            }
        }
        Some(promises)
    }
}

/// The distinct sizes, with those rounded up to the next that lose least by it.
fn merged(nodes: &[(Bytes, u64)]) -> Vec<(Bytes, u64)> {
    let nodes = nodes
        .iter()
        .copied()
        .filter(|(_, nodes)| *nodes > 0)
        .sorted();
    let add = |a: (Bytes, u64), b: (Bytes, u64)| (b.0, a.1.saturating_add(b.1));
    let sizes = nodes.coalesce(|a, b| {
        if a.0 == b.0 {
            Ok(add(a, b))
        } else {
            Err((a, b))
        }
    });
    let mut sizes = sizes.collect_vec();
    while sizes.len() > MOST_SIZES {
        let losses = sizes
            .windows(2)
            .map(|pair| (pair[1].0 - pair[0].0) * pair[0].1);
        let at = losses.position_min().unwrap_or(0);
        let smaller = sizes.remove(at);
        sizes[at] = add(smaller, sizes[at]);
    }
    sizes
}

/// Each chassis's free bytes, and the idle nodes that can use them.
fn rooms(cluster: &Cluster) -> Vec<Allowance> {
    let machine = &cluster.machine;
    let room = |(id, bytes): (ChassisId, Bytes)| {
        let usable = machine.chassis[id].nodes.iter().filter(|&&node| {
            cluster.is_idle(node) && !cluster.link_is_dead(node) && !machine.nodes[node].is_rabbit
        });
        let nodes = (usable.count() as u64).min(cluster.allocations_left(id));
        Allowance { nodes, bytes }
    };
    free_space(cluster, None)
        .into_iter_enumerated()
        .map(room)
        .collect()
}

#[derive(Clone)]
pub(super) struct Promises {
    /// By job: nodes in each chassis, for all its copies.
    jobs: Vec<VecDeque<(ChassisId, u64)>>,
    /// By chassis: all that is promised of it.
    chassis: Vec<Allowance>,
}

impl Promises {
    /// Ends the promise to one copy of a job. Returns its nodes in each chassis, if it had them all.
    pub fn redeem(&mut self, job: usize, each: Bytes, mut nodes: u64) -> Option<Vec<u64>> {
        let mut own = vec![0; self.chassis.len()];
        while nodes > 0 {
            let (id, promised) = self.jobs[job].pop_front()?;
            let (taken, all) = (promised.min(nodes), &mut self.chassis[id.index()]);
            if taken < promised {
                self.jobs[job].push_front((id, promised - taken));
            }
            (all.nodes, all.bytes) = (all.nodes - taken, all.bytes - each * taken);
            own[id.index()] += taken;
            nodes -= taken;
        }
        Some(own)
    }

    /// What is promised to nobody.
    pub fn rest(&self, cluster: &Cluster) -> Vec<Allowance> {
        let rest = |(id, promised): (ChassisId, &Allowance)| Allowance {
            nodes: u64::from(cluster.state(id).idle).saturating_sub(promised.nodes),
            bytes: cluster.free_bytes(id) - promised.bytes,
        };
        cluster
            .machine
            .chassis
            .indices()
            .zip(&self.chassis)
            .map(rest)
            .collect()
    }
}
