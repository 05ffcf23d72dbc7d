//! The machine as a request sees it: filtered, and grouped by what the request can tell apart.

mod classify;
pub mod inside;
pub mod loose;
pub mod matching;
pub mod patterns;

use crate::deadline::Deadline;
use crate::rabbit::{self, Allowance, Stock, Stocks};
use classify::Classifier;
use index_vec::{IndexVec, index_vec};
use inside::Lens;
use loose::Bins;
use patterns::{NodeClass, Patterns};
use std::ops::Range;
use warren_model::demand::{Demand, NodeNeed};
use warren_model::machine::{ChassisId, GroupId, NodeId, Stretch};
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
    pub stocks: Vec<Stocks<'a>>,
    /// The chassis that have usable nodes, in order.
    hosts: Vec<ChassisId>,
    /// Those of them in a row that the jobs cannot tell apart, but by their groups; with the first job's stock.
    alike: Vec<(Range<usize>, Stock)>,
    entries: Vec<Entry>,
    chassis: IndexVec<ChassisId, Seen>,
    /// The usable nodes, with their classes, of the chassis that had to be read node by node.
    listed: Vec<(NodeId, usize)>,
}

#[derive(Clone, Copy, Default)]
struct Seen {
    entries: (u32, u32),
    /// Empty where the idle nodes are all of one class.
    listed: (u32, u32),
    has_partly_held: bool,
}

fn between<T>(all: &[T], (first, end): (u32, u32)) -> &[T] {
    &all[first as usize..end as usize]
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

pub fn one_by_one(stretches: Vec<(Stretch, usize)>) -> impl Iterator<Item = (NodeId, usize)> {
    let each = |(nodes, class): (Stretch, usize)| nodes.nodes().map(move |node| (node, class));
    stretches.into_iter().flat_map(each)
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
        let mut chassis = index_vec![Seen::default(); cluster.machine.chassis.len()];
        let hosts = classifier.read_all(&mut chassis)?;
        let Classifier {
            classes,
            entries,
            listed,
            ..
        } = classifier;
        let mut survey = Self {
            hosts,
            alike: Vec::new(),
            stocks: demands
                .iter()
                .map(|demand| Stocks::new(cluster, demand, view.reserve).within(view.allowances))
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
        };
        survey.alike = survey.find_alike();
        Ok(survey)
    }

    fn find_alike(&self) -> Vec<(Range<usize>, Stock)> {
        let mut alike: Vec<(Range<usize>, Stock)> = Vec::new();
        let mut last = None;
        for (at, &chassis) in self.hosts.iter().enumerate() {
            let stock = self.stocks[0].of(chassis);
            let nodes = match self.entries(chassis) {
                [only] if self.demands.len() == 1 => {
                    Some((only.class, only.count, self.unspared(chassis)))
                }
                _ => None,
            };
            match alike.last_mut() {
                Some((hosts, same)) if nodes.is_some() && nodes == last && *same == stock => {
                    hosts.end += 1
                }
                _ => alike.push((at..at + 1, stock)),
            }
            last = nodes;
        }
        alike
    }

    /// The chassis that have usable nodes, in runs that differ only in their groups, with a job's stock on each.
    pub fn hosts(&self, job: usize) -> impl Iterator<Item = (&[ChassisId], Stock)> {
        self.alike.iter().map(move |(hosts, stock)| {
            let hosts = &self.hosts[hosts.clone()];
            (
                hosts,
                if job == 0 {
                    *stock
                } else {
                    self.stocks[job].of(hosts[0])
                },
            )
        })
    }

    /// The most that any rabbit has free for the first job; without `lending`, any that has usable nodes.
    pub fn largest_stock(&self, lending: bool) -> Bytes {
        let largest = match lending {
            true => self.stocks[0].iter().map(|stock| stock.free).max(),
            false => self.hosts(0).map(|(_, stock)| stock.free).max(),
        };
        largest.unwrap_or_default()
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

    #[inline]
    pub fn entries(&self, chassis: ChassisId) -> &[Entry] {
        between(&self.entries, self.chassis[chassis].entries)
    }

    /// A chassis's usable nodes with their classes, by rank.
    pub fn nodes(&self, chassis: ChassisId) -> impl Iterator<Item = (NodeId, usize)> + use<> {
        one_by_one(self.stretches(chassis))
    }

    /// The same in stretches. Only idle nodes that are equally spared form one.
    pub fn stretches(&self, chassis: ChassisId) -> Vec<(Stretch, usize)> {
        let (cluster, mut all) = (self.cluster, Vec::<(Stretch, usize)>::new());
        let is_spared = |node| self.spared.is_some_and(|earlier| earlier.is_idle(node));
        let is_plain = |node| self.demands[0].on.is_none() && cluster.is_idle(node);
        let mut add = |node, class| {
            if let Some((last, of)) = all.last_mut()
                && let Some(longer) = cluster.machine.extended(*last, node)
                && (*of, is_spared(last.first())) == (class, is_spared(node))
                && is_plain(last.first())
                && is_plain(node)
            {
                *last = longer;
            } else {
                all.push((node.into(), class));
            }
        };
        if let listed @ [_, ..] = between(&self.listed, self.chassis[chassis].listed) {
            listed.iter().for_each(|&(node, class)| add(node, class));
        } else if let [entry] = self.entries(chassis) {
            let nodes = &cluster.machine.chassis[chassis].nodes;
            let whole = cluster.machine.stretch_from(nodes[0]);
            if self.spared.is_none() && whole.count() == entry.count && cluster.are_untouched(whole)
            {
                return vec![(whole, entry.class)];
            }
            let idle = nodes.iter().filter(|&&node| cluster.is_idle(node));
            idle.for_each(|&node| add(node, entry.class));
        }
        all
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
        let serves = if need.on_rabbit { u64::MAX } else { room };
        let mut room = serves;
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
            // Where the rabbit serves every node, their order is of no account.
            entries
                if need.floating
                    && entries.iter().map(|entry| entry.count).sum::<u64>() <= serves =>
            {
                let each = entries
                    .iter()
                    .map(|entry| (self.classes[entry.class].most[leaf], entry.count));
                each.map(take).fold(0, u64::saturating_add)
            }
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
