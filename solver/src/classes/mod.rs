//! The machine as a request sees it: filtered, and grouped by what the request can tell apart.

pub mod inside;

pub mod patterns;

use crate::rabbit::{self, Stock};
pub use patterns::NodeClass;

use crate::Deadline;
use index_vec::IndexVec;
use inside::{Lens, Room};
use patterns::{Patterns, Sample};
use rustc_hash::FxHashMap;
use std::ops::Range;
use warren_model::demand::{Demand, NodeNeed, Strategy};
use warren_model::machine::{ChassisId, GroupId, HardwareId, NodeId, Share};
use warren_model::{Bytes, Cluster};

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

/// All that a request can see of a node.
type NodeKey = (HardwareId, bool, Option<Room>, Vec<bool>);

/// Sorts nodes into classes, working out each distinct state once.
struct Classifier<'a> {
    patterns: Patterns<'a>,
    cluster: &'a Cluster,
    whole: IndexVec<HardwareId, Option<Share>>,
    known: FxHashMap<NodeKey, Option<usize>>,
    last_idle: Option<(HardwareId, bool, Vec<bool>, Option<usize>)>,
    classes: Vec<NodeClass>,
    positions: FxHashMap<NodeClass, usize>,
}

impl Classifier<'_> {
    /// A node's class, or `Some(None)` if it is of no use; `None` if the time ran out.
    fn class(
        &mut self,
        build: HardwareId,
        is_rabbit: bool,
        held: Option<&Share>,
        admitted: &[bool],
    ) -> Option<Option<usize>> {
        if let (None, Some((last, rabbit, same, class))) = (held, &self.last_idle)
            && (*last, *rabbit, &same[..]) == (build, is_rabbit, admitted)
        {
            return Some(*class);
        }
        let (hardware, lens) = (&self.cluster.machine.hardware[build], self.patterns.lens);
        let all = self.whole[build].get_or_insert_with(|| hardware.all_of(0));
        let key = (
            build,
            is_rabbit,
            held.map(|held| lens.room(hardware, all, Some(held))),
            admitted.to_vec(),
        );
        let class = match self.known.get(&key) {
            Some(&class) => class,
            None => {
                let room = key
                    .2
                    .clone()
                    .unwrap_or_else(|| lens.room(hardware, all, None));
                let found = self.patterns.classify(&Sample {
                    hardware,
                    room: &room,
                    is_idle: held.is_none(),
                    is_rabbit,
                    admitted,
                })?;
                let class = (!found.patterns.is_empty()).then(|| {
                    *self.positions.entry(found).or_insert_with_key(|found| {
                        self.classes.push(found.clone());
                        self.classes.len() - 1
                    })
                });
                *self.known.entry(key).or_insert(class)
            }
        };
        if held.is_none() {
            self.last_idle = Some((build, is_rabbit, admitted.to_vec(), class));
        }
        Some(class)
    }
}

impl<'a> Survey<'a> {
    /// `None` if the time ran out.
    pub fn new(
        cluster: &'a Cluster,
        demands: &'a [&'a Demand],
        copies: u64,
        reserve: Bytes,
        deadline: Deadline,
    ) -> Option<Self> {
        let machine = &cluster.machine;
        let leaves = demands.iter().enumerate().flat_map(|(job, demand)| {
            demand
                .nodes
                .iter()
                .enumerate()
                .map(move |(index, need)| Leaf { job, index, need })
        });
        let leaves: Vec<_> = leaves.collect();
        let lens = Lens::of(
            leaves
                .iter()
                .map(|leaf| &leaf.need.inside)
                .chain(demands.iter().map(|demand| &demand.per_node)),
        );
        let mut classifier = Classifier {
            patterns: Patterns {
                demands,
                leaves: &leaves,
                lens: &lens,
                copies,
                deadline,
            },
            whole: machine.hardware.iter().map(|_| None).collect(),
            known: FxHashMap::default(),
            last_idle: None,
            classes: Vec::new(),
            positions: FxHashMap::default(),
            cluster,
        };
        let linked: Vec<bool> = demands
            .iter()
            .map(|demand| rabbit::needs_links(demand))
            .collect();
        let unfiltered = demands
            .iter()
            .all(|demand| demand.filters.is_empty() && demand.on.is_none());
        let only_idle = leaves.iter().all(|leaf| leaf.need.exclusive);
        let (everyone, mut admitted) = (vec![true; demands.len()], vec![true; demands.len()]);
        let (mut entries, mut listed) = (Vec::with_capacity(machine.chassis.len()), Vec::new());
        let mut seen = IndexVec::with_capacity(machine.chassis.len());
        for (id, chassis) in machine.chassis.iter_enumerated() {
            let (state, first_entry, first_listed) =
                (cluster.state(id), entries.len(), listed.len());
            if let Some((build, group)) = chassis
                .uniform
                .filter(|_| unfiltered && state.irregular == 0)
            {
                let class = if state.idle > 0 {
                    classifier.class(build, false, None, &everyone)?
                } else {
                    None
                };
                entries.extend(class.map(|class| Entry {
                    class,
                    group,
                    count: state.idle.into(),
                }));
                seen.push(Seen {
                    entries: first_entry..entries.len(),
                    listed: None,
                    has_partly_held: false,
                });
                continue;
            }
            let mut has_partly_held = false;
            for &id in chassis.nodes.iter().filter(|_| !leaves.is_empty()) {
                let given = demands[0]
                    .on
                    .as_ref()
                    .map(|chosen| chosen.shares.contains_key(&id));
                if !given
                    .unwrap_or_else(|| cluster.is_idle(id) || (!only_idle && cluster.has_room(id)))
                {
                    continue;
                }
                for (job, demand) in demands.iter().enumerate() {
                    admitted[job] =
                        !(linked[job] && cluster.link_is_dead(id)) && demand.admits(machine, id);
                }
                let (node, held) = (
                    &machine.nodes[id],
                    cluster.held_share(id).filter(|_| given.is_none()),
                );
                if let Some(class) = classifier.class(
                    node.hardware,
                    node.is_rabbit,
                    held.map(|held| &**held),
                    &admitted,
                )? {
                    listed.push((id, class));
                    has_partly_held |= held.is_some();
                    match entries[first_entry..]
                        .iter_mut()
                        .find(|entry| (entry.class, entry.group) == (class, node.group))
                    {
                        Some(entry) => entry.count += 1,
                        None => entries.push(Entry {
                            class,
                            group: node.group,
                            count: 1,
                        }),
                    }
                }
            }
            entries[first_entry..].sort_unstable();
            seen.push(Seen {
                entries: first_entry..entries.len(),
                listed: Some(first_listed..listed.len()),
                has_partly_held,
            });
        }
        let classes = classifier.classes;
        let stocks = demands
            .iter()
            .map(|demand| rabbit::stocks(cluster, demand, reserve))
            .collect();
        Some(Self {
            cluster,
            demands,
            copies,
            leaves,
            lens,
            classes,
            stocks,
            entries,
            chassis: seen,
            listed,
        })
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
        u64::from(self.cluster.state(chassis).idle) + if shares { BREAKS_A_NODE } else { 0 }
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
        let demand = self.demands[job];
        let count = |strategy| {
            demand
                .sets
                .iter()
                .filter(|set| set.strategy == strategy)
                .count() as u64
        };
        let bytes: Bytes = demand
            .sets
            .iter()
            .filter(|set| set.strategy == Strategy::PerServer)
            .map(|set| set.size(1))
            .sum();
        let (per_server, per_node) = (count(Strategy::PerServer), count(Strategy::PerCompute));
        self.stocks[job]
            .iter()
            .map(move |stock| stock.room(bytes, per_server, per_node))
    }
}
