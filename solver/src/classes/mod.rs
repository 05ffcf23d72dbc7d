//! The machine as a request sees it: filtered, and grouped by what the request can tell apart.

mod classify;
pub mod inside;
pub mod loose;
pub mod patterns;

use crate::deadline::Deadline;
use crate::rabbit::{self, Allowance, Stock};
use classify::Classifier;
use index_vec::IndexVec;
use inside::Lens;
use loose::Bins;
use patterns::{NodeClass, Patterns};
use std::ops::Range;
use warren_model::demand::{Demand, NodeNeed};
use warren_model::machine::{ChassisId, GroupId, NodeId};
use warren_model::plan::Stop;
use warren_model::{Bytes, Cluster};

/// How the jobs are to be seen.
#[derive(Debug, Clone, Copy)]
pub struct View<'a> {
    /// The one job stands for this many copies of itself.
    pub copies: u64,
    /// Bytes to leave on each rabbit for each of its nodes that stays idle.
    pub reserve: Bytes,
    /// By chassis, where some of it is set aside.
    pub allowances: &'a [Allowance],
    /// Where one job's slots can share a node in more ways than this, those are not listed.
    pub most_listed: u64,
    /// Ties leave the nodes that are idle in this state, in place of keeping chassis whole.
    pub spared: Option<&'a Cluster>,
    pub deadline: Deadline<'a>,
}

impl<'a> View<'a> {
    pub fn new(deadline: Deadline<'a>) -> Self {
        Self {
            copies: 1,
            reserve: Bytes::ZERO,
            allowances: &[],
            most_listed: 128,
            spared: None,
            deadline,
        }
    }

    fn stocks(&self, cluster: &Cluster, demand: &Demand) -> IndexVec<ChassisId, Stock> {
        let mut stocks = rabbit::stocks(cluster, demand, self.reserve);
        for (stock, &allowance) in stocks.iter_mut().zip(self.allowances) {
            stock.confine(allowance);
        }
        stocks
    }

    /// Every node pattern is listed, so the program needs no further rows.
    pub fn listing_all(self) -> Self {
        Self {
            most_listed: u64::MAX,
            ..self
        }
    }
}

/// A node need of one of the jobs.
#[derive(Clone, Copy)]
pub struct Leaf<'a> {
    pub job: usize,
    /// Its index in the job's demand.
    pub index: usize,
    pub need: &'a NodeNeed,
}

/// So many nodes of one class, in one group of one chassis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Entry {
    pub class: usize,
    pub group: GroupId,
    pub count: u64,
}

pub struct Survey<'a> {
    pub cluster: &'a Cluster,
    pub demands: &'a [&'a Demand],
    /// The one job stands for this many copies of itself.
    pub copies: u64,
    pub spared: Option<&'a Cluster>,
    deadline: Deadline<'a>,
    pub leaves: Vec<Leaf<'a>>,
    pub lens: Lens,
    pub classes: Vec<NodeClass>,
    /// By job.
    pub stocks: Vec<IndexVec<ChassisId, Stock>>,
    entries: Vec<Entry>,
    chassis: IndexVec<ChassisId, Seen>,
    /// The usable nodes, with their classes, of the chassis that had to be read node by node.
    listed: Vec<(NodeId, usize)>,
}

struct Seen {
    entries: Range<usize>,
    /// `None` where the idle nodes are all of one class.
    listed: Option<Range<usize>>,
    has_partly_held: bool,
}

/// The largest value from `least` to `most` that passes a test which only gets harder. `least` is taken to pass.
pub fn largest(mut least: u64, mut most: u64, mut passes: impl FnMut(u64) -> bool) -> u64 {
    while least < most {
        let middle = most - (most - least) / 2;
        if passes(middle) {
            least = middle
        } else {
            most = middle - 1
        }
    }
    least
}

impl Leaf<'_> {
    /// Whether its instances fit wherever their amounts do.
    pub fn is_loose(&self) -> bool {
        self.need.floating && self.need.inside.domains.is_empty()
    }
}

impl<'a> Survey<'a> {
    pub fn new(
        cluster: &'a Cluster,
        demands: &'a [&'a Demand],
        view: View<'a>,
    ) -> Result<Self, Stop> {
        let mut leaves = Vec::new();
        for (job, demand) in demands.iter().enumerate() {
            leaves.extend(demand.nodes.iter().enumerate().map(|(index, need)| Leaf {
                job,
                index,
                need,
            }));
        }
        let insides = leaves.iter().map(|leaf| &leaf.need.inside);
        let lens = Lens::of(insides.chain(demands.iter().map(|demand| &demand.per_node)));
        let mut classifier = Classifier::new(
            cluster,
            Patterns {
                demands,
                leaves: &leaves,
                lens: &lens,
                view,
            },
        );
        let mut chassis = IndexVec::with_capacity(cluster.machine.chassis.len());
        for id in cluster.machine.chassis.indices() {
            chassis.push(classifier.read(id)?);
        }
        let Classifier {
            classes,
            entries,
            listed,
            ..
        } = classifier;
        Ok(Self {
            stocks: demands
                .iter()
                .map(|demand| view.stocks(cluster, demand))
                .collect(),
            copies: view.copies,
            spared: view.spared,
            deadline: view.deadline,
            cluster,
            demands,
            leaves,
            lens,
            classes,
            entries,
            chassis,
            listed,
        })
    }

    /// The most that any rabbit has free for the first job.
    pub fn largest_stock(&self) -> Bytes {
        self.stocks[0]
            .iter()
            .map(|stock| stock.free)
            .max()
            .unwrap_or_default()
    }

    /// Whether every node pattern is listed, so that any solution of the program is a placement.
    pub fn lists_all(&self) -> bool {
        self.classes
            .iter()
            .flat_map(|class| &class.patterns)
            .all(|pattern| pattern.spare.is_none())
    }

    /// Nodes of a class that have `spare` left for the loose leaves.
    pub fn bins<'b>(&'b self, class: usize, spare: &'b [u64]) -> Bins<'b> {
        let sizes: Vec<_> = self
            .leaves
            .iter()
            .map(|leaf| self.lens.amounts(&leaf.need.inside))
            .collect();
        let most = |((leaf, size), &most): ((&Leaf<'_>, &Vec<u64>), &u64)| {
            let fitting = spare
                .iter()
                .zip(size)
                .filter_map(|(spare, &size)| spare.checked_div(size));
            if leaf.is_loose() {
                fitting.fold(most, u64::min)
            } else {
                0
            }
        };
        Bins {
            most: self
                .leaves
                .iter()
                .zip(&sizes)
                .zip(&self.classes[class].most)
                .map(most)
                .collect(),
            deadline: self.deadline,
            sizes,
            spare,
        }
    }

    /// How many of a chassis's usable nodes are storage nodes, or are not.
    pub fn usable(&self, chassis: ChassisId, is_rabbit: bool) -> u64 {
        let entries = self.entries(chassis).iter();
        entries
            .filter(|entry| self.classes[entry.class].is_rabbit == is_rabbit)
            .map(|entry| entry.count)
            .sum()
    }

    pub fn entries(&self, chassis: ChassisId) -> &[Entry] {
        &self.entries[self.chassis[chassis].entries.clone()]
    }

    /// A chassis's usable nodes with their classes, by rank.
    pub fn nodes(&self, chassis: ChassisId) -> Vec<(NodeId, usize)> {
        if let Some(listed) = self.chassis[chassis].listed.clone() {
            return self.listed[listed].to_vec();
        }
        let idle = self.cluster.machine.chassis[chassis]
            .nodes
            .iter()
            .filter(|&&node| self.cluster.is_idle(node));
        self.entries(chassis).first().map_or(Vec::new(), |entry| {
            idle.map(|&node| (node, entry.class)).collect()
        })
    }

    /// How much it would spoil to put a job's nodes in a chassis: less where less is left whole.
    pub fn looseness(&self, chassis: ChassisId) -> u64 {
        const BREAKS_A_NODE: u64 = 32;
        let shares = self.leaves.iter().any(|leaf| !leaf.need.exclusive)
            && !self.chassis[chassis].has_partly_held;
        u64::from(self.spared.unwrap_or(self.cluster).state(chassis).idle)
            + if shares { BREAKS_A_NODE } else { 0 }
    }

    /// How many idle nodes of a chassis need not be spared, if any are to be.
    pub fn unspared(&self, chassis: ChassisId) -> Option<u32> {
        Some(
            self.cluster
                .state(chassis)
                .idle
                .saturating_sub(self.spared?.state(chassis).idle),
        )
    }

    /// The instances of a leaf that each node of a chassis could hold, with how many such nodes; most first.
    pub fn capacities(&self, leaf: usize, chassis: ChassisId) -> Vec<(u64, u64)> {
        let mut capacities: Vec<_> = self
            .entries(chassis)
            .iter()
            .map(|entry| (self.classes[entry.class].most[leaf], entry.count))
            .filter(|(most, _)| *most > 0)
            .collect();
        capacities.sort_unstable_by(|a, b| b.cmp(a));
        capacities
    }

    /// The most instances of a leaf that a chassis holds if its rabbit serves `room` nodes.
    pub fn holds(&self, leaf: usize, chassis: ChassisId, room: u64) -> u64 {
        let need = self.leaves[leaf].need;
        let mut room = if need.on_rabbit { u64::MAX } else { room };
        let mut take = |(most, count): (u64, u64)| {
            // An instance that is a node pays for storage; floating ones pay by the node.
            let paid = if need.floating {
                count
            } else {
                count.saturating_mul(most)
            }
            .min(room);
            room -= paid;
            if need.floating {
                paid.saturating_mul(most)
            } else {
                paid
            }
        };
        match self.entries(chassis) {
            [] => 0,
            [entry] => take((self.classes[entry.class].most[leaf], entry.count)),
            _ => self
                .capacities(leaf, chassis)
                .into_iter()
                .map(take)
                .fold(0, u64::saturating_add),
        }
    }

    /// For each chassis, how many of a job's nodes its rabbit serves beside the sets that every host holds.
    pub fn rooms(&self, job: usize) -> impl Iterator<Item = Option<u64>> + '_ {
        rabbit::rooms(self.demands[job], &self.stocks[job])
    }

    /// The groups' pools of one type that are not fenced off: the group, the pool's index, and what is free.
    pub fn pools<'b>(&'b self, kind: &'b str) -> impl Iterator<Item = (GroupId, usize, u64)> + 'b {
        let barred = self.cluster.barred_groups(false);
        let open = self
            .cluster
            .machine
            .groups
            .iter_enumerated()
            .filter(move |(id, _)| !barred[*id]);
        open.filter_map(move |(id, group)| {
            group
                .pools
                .iter()
                .position(|pool| *pool.kind == *kind)
                .map(|pool| (id, pool, self.cluster.free_pool(id, pool)))
        })
    }
}
