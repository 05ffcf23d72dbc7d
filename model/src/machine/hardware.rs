//! What is inside a node.

use super::Machine;

use crate::syntax::{Bytes, IdSet, counted};
use itertools::Itertools;
use std::sync::Arc;

/// The inside of a node, shared by all nodes that are built alike.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Hardware {
    /// The node itself, then its sockets and the like, parents first.
    pub domains: Vec<Domain>,
    pub pools: Vec<Pool>,
}

/// A node, a socket or a NUMA domain, with all the cores and GPUs beneath it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Domain {
    pub kind: Arc<str>,
    pub parent: Option<usize>,
    pub cores: IdSet,
    pub gpus: IdSet,
}

/// Something that is counted, not named: memory, a drive, a licence.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Pool {
    pub kind: Arc<str>,
    /// The domain that holds it; 0 in a group.
    pub domain: usize,
    /// In bytes if it has a unit.
    pub size: u64,
    /// The bytes in its own unit.
    pub unit: Option<u64>,
}

/// A part of a node.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Share {
    pub cores: IdSet,
    pub gpus: IdSet,
    /// An amount for each of the hardware's pools; missing ones are zero.
    pub pools: Vec<u64>,
}

impl Hardware {
    /// A node with no known topology.
    pub fn flat(cores: IdSet, gpus: IdSet) -> Self {
        Self {
            domains: vec![Domain {
                kind: "node".into(),
                parent: None,
                cores,
                gpus,
            }],
            pools: Vec::new(),
        }
    }

    pub fn cores(&self) -> &IdSet {
        &self.domains[0].cores
    }

    pub fn gpus(&self) -> &IdSet {
        &self.domains[0].gpus
    }

    /// Adds an empty domain and returns its index.
    pub fn add_domain(&mut self, kind: Arc<str>, parent: usize) -> usize {
        self.domains.push(Domain {
            kind,
            parent: Some(parent),
            cores: IdSet::default(),
            gpus: IdSet::default(),
        });
        self.domains.len() - 1
    }

    /// Puts cores and GPUs in a domain, and so in all that contain it.
    pub fn add_processors(&mut self, domain: usize, cores: &IdSet, gpus: &IdSet) {
        for index in self.lineage(domain).collect::<Vec<_>>() {
            self.domains[index].cores.add(cores);
            self.domains[index].gpus.add(gpus);
        }
    }

    /// A domain and all that contain it, innermost first.
    pub fn lineage(&self, domain: usize) -> impl Iterator<Item = usize> + '_ {
        std::iter::successors(Some(domain), |&index| self.domains[index].parent)
    }

    pub fn contains(&self, outer: usize, inner: usize) -> bool {
        self.lineage(inner).any(|index| index == outer)
    }

    /// Everything in a domain.
    pub fn all_of(&self, domain: usize) -> Share {
        Share {
            cores: self.domains[domain].cores.clone(),
            gpus: self.domains[domain].gpus.clone(),
            pools: self
                .pools
                .iter()
                .map(|pool| {
                    if self.contains(domain, pool.domain) {
                        pool.size
                    } else {
                        0
                    }
                })
                .collect(),
        }
    }

    /// `4 sockets, 96 cores, 512 GiB of memory`.
    pub fn describe(&self, machine: &Machine) -> String {
        let (all, kinds) = (
            self.all_of(0),
            self.domains[1..].iter().map(|domain| &*domain.kind),
        );
        let domains = kinds.clone().unique().map(|kind| {
            counted(
                kinds.clone().filter(|other| *other == kind).count() as u64,
                kind,
            )
        });
        let pools = ["core", "gpu"]
            .into_iter()
            .chain(self.pools.iter().map(|pool| &*pool.kind).unique())
            .map(|kind| (kind, self.amount(&all, 0, kind)));
        domains
            .chain(
                pools
                    .filter(|(_, amount)| *amount > 0)
                    .map(|(kind, amount)| describe_amount(machine, kind, amount)),
            )
            .join(", ")
    }

    /// Whether a share has exactly the node's cores and GPUs.
    pub fn is_all_of(&self, share: &Share) -> bool {
        share.cores == *self.cores() && share.gpus == *self.gpus()
    }

    /// How much of a resource `share` has within a domain.
    pub fn amount(&self, share: &Share, domain: usize, kind: &str) -> u64 {
        match kind {
            "core" if domain == 0 => share.cores.len(),
            "gpu" if domain == 0 => share.gpus.len(),
            "core" => share.cores.within(&self.domains[domain].cores).len(),
            "gpu" => share.gpus.within(&self.domains[domain].gpus).len(),
            _ => {
                let pools = self.pools.iter().zip(&share.pools);
                let inside = pools
                    .filter(|(pool, _)| *pool.kind == *kind && self.contains(domain, pool.domain));
                inside
                    .map(|(_, &amount)| amount)
                    .fold(0, u64::saturating_add)
            }
        }
    }
}

impl Pool {
    /// Adds this pool to a list, merged with one of its kind in the same domain.
    pub fn join(self, pools: &mut Vec<Self>) {
        match pools
            .iter_mut()
            .find(|pool| pool.kind == self.kind && pool.domain == self.domain)
        {
            Some(pool) => pool.size = pool.size.saturating_add(self.size),
            None => pools.push(self),
        }
    }
}

impl Share {
    pub fn is_empty(&self) -> bool {
        self.cores.is_empty()
            && self.gpus.is_empty()
            && self.pools.iter().all(|&amount| amount == 0)
    }

    pub fn add_pool(&mut self, pool: usize, amount: u64) {
        self.pools.resize(self.pools.len().max(pool + 1), 0);
        self.pools[pool] = self.pools[pool].saturating_add(amount);
    }

    pub fn add(&mut self, other: &Self) {
        self.cores.add(&other.cores);
        self.gpus.add(&other.gpus);
        for (pool, &amount) in other.pools.iter().enumerate() {
            self.add_pool(pool, amount);
        }
    }

    pub fn without(&self, other: &Self) -> Self {
        let taken = other.pools.iter().chain(std::iter::repeat(&0));
        Self {
            cores: self.cores.without(&other.cores),
            gpus: self.gpus.without(&other.gpus),
            pools: self
                .pools
                .iter()
                .zip(taken)
                .map(|(have, taken)| have.saturating_sub(*taken))
                .collect(),
        }
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.without(self).is_empty()
    }
}

/// `4 cores`, `1 GPU`, `16 GiB of memory`.
pub fn describe_amount(machine: &Machine, kind: &str, amount: u64) -> String {
    match kind {
        "gpu" => counted(amount, "GPU"),
        _ if machine.kind(kind).unit.is_some() => format!("{} of {kind}", Bytes(amount)),
        _ => counted(amount, kind),
    }
}
