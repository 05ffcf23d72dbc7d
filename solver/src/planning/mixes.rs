//! The configuration program: how many nodes of each size every rabbit should serve.
//!
//! A column is a mix of sizes on one class of chassis. Columns are generated from the rows' prices,
//! and then fixed a batch at a time. It knows only bytes and idle nodes, so its answer is advice.

use crate::bounds::MOST_PRICED_NODES;
use crate::deadline::Deadline;
use crate::program::{Column, Linear};
use crate::rabbit::{Allowance, Knapsack, Rounding};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use warren_model::Bytes;
use warren_model::machine::ChassisId;

const STEPS: u64 = 1 << 12;
const MOST_ROUNDS: usize = 40;
/// A share of the bytes that is not worth another round.
const NEGLIGIBLE: f64 = 3e-4;
/// Serving a byte is worth so many times what using one costs.
const SERVING: f64 = 100.0;
/// What a mix pays for each further size, as a share of a rabbit. Fewer sizes keep a job on fewer chassis.
const MIXING: f64 = 1e-3;
const TOLERANCE: f64 = 1e-6;

/// Chassis with equal bytes and nodes.
struct Class {
    room: Allowance,
    members: Vec<ChassisId>,
}

#[derive(Clone, PartialEq, Eq, Hash)]
struct Mix {
    class: usize,
    /// Sizes by their index, each with a number of nodes.
    nodes: Vec<(usize, u64)>,
}

pub(super) struct Mixer<'a> {
    sizes: Vec<Bytes>,
    /// By size: the nodes that have no rabbit yet.
    waiting: Vec<u64>,
    classes: Vec<Class>,
    mixes: Vec<Mix>,
    /// The most bytes and nodes of any class.
    largest: (Bytes, u64),
    /// Mixes that leave this many bytes unused in all are good enough.
    spare: Bytes,
    deadline: Deadline<'a>,
}

struct Relaxed {
    /// By mix.
    values: Vec<f64>,
    /// By size.
    prices: Vec<f64>,
    serves_all: bool,
}

impl<'a> Mixer<'a> {
    /// `nodes` has each size with its number. `None` if the chassis are too large to list mixes for.
    pub fn new(
        nodes: &[(Bytes, u64)],
        rooms: &[Allowance],
        spare: Bytes,
        deadline: Deadline<'a>,
    ) -> Option<Self> {
        let (least, all) = (
            nodes.iter().map(|(size, _)| *size).min()?,
            nodes
                .iter()
                .map(|(_, count)| *count)
                .fold(0, u64::saturating_add),
        );
        let useful = rooms.iter().enumerate().map(|(id, room)| {
            let nodes = room.nodes.min(room.bytes.holds(least)).min(all);
            ((room.bytes, nodes), ChassisId::from_usize(id))
        });
        let classes = useful.filter(|((_, nodes), _)| *nodes > 0).into_group_map();
        let class = |((bytes, nodes), mut members): (_, Vec<_>)| {
            members.reverse();
            let room = Allowance { nodes, bytes };
            Class { room, members }
        };
        let classes = classes.into_iter().sorted().map(class).collect_vec();
        let most_nodes = classes.iter().map(|class| class.room.nodes).max()?;
        (most_nodes <= MOST_PRICED_NODES).then(|| Self {
            sizes: nodes.iter().map(|(size, _)| *size).collect(),
            waiting: nodes.iter().map(|(_, count)| *count).collect(),
            largest: (classes[classes.len() - 1].room.bytes, most_nodes),
            mixes: Vec::new(),
            classes,
            spare,
            deadline,
        })
    }

    /// A price for each size that shows why the rabbits cannot serve all the nodes, if it seems that they cannot.
    pub fn scarcity(mut self) -> Option<Vec<f64>> {
        let relaxed = self.relax()?;
        (!relaxed.serves_all).then_some(relaxed.prices)
    }

    /// For each size, the chassis that serve it and how many nodes each does. Some may stay unserved, unless `needs_all`.
    pub fn deal(mut self, needs_all: bool) -> Option<Vec<Vec<(ChassisId, u64)>>> {
        let mut dealt = vec![Vec::new(); self.sizes.len()];
        while self.waiting.iter().any(|&nodes| nodes > 0) {
            let Relaxed {
                values, serves_all, ..
            } = self.relax()?;
            (serves_all || !needs_all).then_some(())?;
            let mixes = std::mem::take(&mut self.mixes).into_iter().zip(values);
            let used = mixes.filter(|(_, value)| *value > TOLERANCE);
            let used = used.sorted_by(|a, b| b.1.total_cmp(&a.1)).collect_vec();
            if used.is_empty() {
                break;
            }
            // Whole values cost nothing to fix. Rounding up does, so the rest is solved again after a part.
            let mut batch = (used.iter().map(|(_, value)| value).sum::<f64>() / 4.0).ceil();
            for (mix, value) in &used {
                let times = (value + TOLERANCE).floor().max(f64::from(batch > 0.0));
                batch -= self.fix(mix, times as u64, &mut dealt) as f64;
            }
            let still_useful = used.into_iter().filter_map(|(mix, _)| self.clipped(mix));
            self.mixes = still_useful.unique().collect();
        }
        Some(dealt)
    }

    /// Gives a mix to as many chassis as it can, up to `times`.
    fn fix(&mut self, mix: &Mix, times: u64, dealt: &mut [Vec<(ChassisId, u64)>]) -> u64 {
        let members = &mut self.classes[mix.class].members;
        let times = times
            .min(members.len() as u64)
            .min(mix.times_in(&self.waiting));
        for chassis in members.drain(members.len() - times as usize..) {
            for &(size, nodes) in &mix.nodes {
                self.waiting[size] -= nodes;
                dealt[size].push((chassis, nodes));
            }
        }
        times
    }

    fn clipped(&self, mut mix: Mix) -> Option<Mix> {
        mix.nodes.retain_mut(|(size, nodes)| {
            *nodes = self.waiting[*size].min(*nodes);
            *nodes > 0
        });
        (!mix.nodes.is_empty() && !self.classes[mix.class].members.is_empty()).then_some(mix)
    }

    fn share(&self, bytes: Bytes) -> f64 {
        bytes.0 as f64 / self.largest.0.0 as f64
    }

    /// Any node is worth more than a rabbit costs.
    fn worth(&self, size: usize) -> f64 {
        1.0 + SERVING * self.share(self.sizes[size])
    }

    /// Using few rabbits fully leaves whole ones for allocations that may go anywhere.
    fn cost(&self, class: usize) -> f64 {
        self.share(self.classes[class].room.bytes)
    }

    /// There is a row for each size, and then one for each class.
    fn column(&self, mix: &Mix) -> Column {
        let nodes = mix.nodes.iter().map(|&(size, nodes)| (size, nodes as f64));
        Column {
            gain: mix.worth(|size| self.worth(size))
                - self.cost(mix.class)
                - MIXING * (mix.nodes.len() - 1) as f64,
            most: f64::INFINITY,
            terms: nodes.chain([(self.sizes.len() + mix.class, 1.0)]).collect(),
        }
    }

    /// Generates mixes until more would hardly help.
    fn relax(&mut self) -> Option<Relaxed> {
        let shares = self
            .sizes
            .iter()
            .map(|&size| self.share(size))
            .collect_vec();
        let bytes: f64 = shares
            .iter()
            .zip(&self.waiting)
            .map(|(each, &n)| each * n as f64)
            .sum();
        let mut known: FxHashSet<Mix> = self.mixes.iter().cloned().collect();
        let fullest = self.candidates(&shares, &vec![0.0; self.classes.len()], true);
        self.mixes
            .extend(fullest.into_iter().filter(|mix| known.insert(mix.clone())));
        let members = self.classes.iter().map(|class| class.members.len() as u64);
        let limits = self.waiting.iter().copied().chain(members);
        let mut linear = Linear::new(
            limits.map(|limit| limit as f64),
            self.mixes.iter().map(|mix| self.column(mix)),
        );
        let mut gains = Vec::new();
        while !self.mixes.is_empty() {
            let optimum = linear.solve(self.deadline)?;
            let total = |each: &dyn Fn(&Mix) -> f64| -> f64 {
                let values = self.mixes.iter().zip(&optimum.values);
                let used = values.filter(|(_, value)| **value > 0.0);
                used.map(|(mix, value)| each(mix) * value).sum()
            };
            let used = total(&|mix| self.cost(mix.class));
            let unserved =
                self.waiting.iter().sum::<u64>() as f64 - total(&|mix| mix.worth(|_| 1.0));
            gains.push(total(&|mix| mix.worth(|size| self.worth(size))) - used);
            let (of_sizes, of_classes) = optimum.prices.split_at(self.sizes.len());
            let prices = of_sizes.iter().enumerate();
            let prices = prices.map(|(size, price)| (self.worth(size) - price).max(0.0));
            let relaxed = Relaxed {
                prices: prices.collect(),
                serves_all: unserved < 1e-3,
                values: optimum.values.clone(),
            };
            let is_tight = used - bytes <= self.share(self.spare).max(NEGLIGIBLE * bytes);
            let has_stalled =
                matches!(gains[..], [.., before, _, now] if now - before < NEGLIGIBLE * bytes);
            if (relaxed.serves_all && (is_tight || has_stalled)) || gains.len() == MOST_ROUNDS {
                return Some(relaxed);
            }
            let costs = of_classes.iter().enumerate();
            let costs = costs
                .map(|(class, price)| self.cost(class) + price)
                .collect_vec();
            let mut better = self.candidates(&relaxed.prices, &costs, false);
            better.retain(|mix| known.insert(mix.clone()));
            if better.is_empty() {
                return Some(relaxed);
            }
            better.iter().for_each(|mix| linear.add(self.column(mix)));
            self.mixes.extend(better);
        }
        Some(Relaxed {
            values: Vec::new(),
            prices: shares,
            serves_all: false,
        })
    }

    /// Mixes that are worth more at these prices than their classes cost.
    ///
    /// The best mixes of all classes would want the same few sizes. So each size also gets a mix of
    /// its own, and the classes share out the waiting nodes among them.
    fn candidates(&self, prices: &[f64], costs: &[f64], is_first: bool) -> Vec<Mix> {
        let sizes = self
            .waiting
            .iter()
            .positions(|&nodes| nodes > 0)
            .collect_vec();
        let priced = sizes
            .iter()
            .map(|&size| (self.sizes[size], prices[size] as f32));
        let filler = Filler {
            table: Knapsack::new(priced, self.largest, STEPS, Rounding::Up),
            mixer: self,
            sizes: &sizes,
            prices,
        };
        let open = || {
            self.classes
                .iter()
                .positions(|class| !class.members.is_empty())
        };
        let mut mixes = Vec::new();
        let mut waiting = self.waiting.clone();
        for class in open() {
            let mut left = self.classes[class].members.len() as u64;
            while left > 0
                && let Some(mix) = filler.fill(class, None, &waiting)
            {
                let times = mix.times_in(&waiting).min(left);
                mix.nodes
                    .iter()
                    .for_each(|&(size, nodes)| waiting[size] -= nodes * times);
                left -= times;
                mixes.push(mix);
            }
            if !is_first {
                mixes.extend(filler.fill(class, None, &self.waiting));
            }
        }
        for &size in &sizes {
            let gain = |class: usize| {
                Some((
                    filler.with(self.classes[class].room, size)? - costs[class],
                    class,
                ))
            };
            let best = open().filter_map(gain).max_by(|a, b| a.0.total_cmp(&b.0));
            mixes.extend(best.and_then(|(_, class)| filler.fill(class, Some(size), &self.waiting)));
        }
        mixes.retain(|mix| mix.worth(|size| prices[size]) > costs[mix.class] + TOLERANCE);
        mixes
    }
}

impl Mix {
    fn worth(&self, each: impl Fn(usize) -> f64) -> f64 {
        let nodes = self.nodes.iter();
        nodes.map(|&(size, nodes)| each(size) * nodes as f64).sum()
    }

    fn times_in(&self, waiting: &[u64]) -> u64 {
        let times = self
            .nodes
            .iter()
            .map(|&(size, nodes)| waiting[size] / nodes);
        times.min().unwrap_or(0)
    }
}

/// Reads mixes off a knapsack's table, in exact bytes and within the nodes that wait.
struct Filler<'a> {
    mixer: &'a Mixer<'a>,
    table: Knapsack,
    sizes: &'a [usize],
    prices: &'a [f64],
}

impl Filler<'_> {
    /// The most that a room is worth with a node of this size in it.
    fn with(&self, room: Allowance, size: usize) -> Option<f64> {
        let bytes = Bytes(room.bytes.0.checked_sub(self.mixer.sizes[size].0)?);
        Some(self.prices[size] + f64::from(self.table.best(bytes, room.nodes.checked_sub(1)?)))
    }

    fn fill(&self, class: usize, first: Option<usize>, waiting: &[u64]) -> Option<Mix> {
        let (mut room, mut waiting) = (self.mixer.classes[class].room, waiting.to_vec());
        let (mut taken, mut last) = (Vec::new(), first);
        // Repeating a size keeps a job on few chassis, and is worth a small loss.
        let mut lenience = 3.0 * MIXING * f64::from(self.table.best(room.bytes, room.nodes));
        loop {
            let worth =
                |size: usize| (waiting[size] > 0).then(|| Some((self.with(room, size)?, size)))?;
            let best = self.sizes.iter().filter_map(|&size| worth(size));
            let Some((most, mut size)) = best.max_by(|a, b| a.0.total_cmp(&b.0)) else {
                break;
            };
            match last.and_then(worth) {
                Some((_, first)) if taken.is_empty() => size = first,
                Some((worth, last)) if most - worth <= lenience => {
                    (size, lenience) = (last, lenience - (most - worth));
                }
                _ => {}
            }
            (room.bytes, room.nodes) = (room.bytes - self.mixer.sizes[size], room.nodes - 1);
            (waiting[size], last) = (waiting[size] - 1, Some(size));
            taken.push(size);
        }
        let nodes = taken.into_iter().sorted_unstable().dedup_with_count();
        let nodes = nodes
            .map(|(nodes, size)| (size, nodes as u64))
            .collect_vec();
        (!nodes.is_empty()).then_some(Mix { class, nodes })
    }
}
