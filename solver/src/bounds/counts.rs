//! What arithmetic alone says about a choice of allocation counts.

use crate::classes::Survey;
use crate::rabbit::{Allot, Exclusion, is_counted};
use crate::rabbit::{SetMask, mask};
use itertools::Itertools;
use std::cell::OnceCell;
use std::cmp::Reverse;
use warren_model::Bytes;

pub struct Screen<'a> {
    survey: &'a Survey<'a>,
    exclusions: &'a [Exclusion],
    /// For each set and then each exclusion: the free bytes of the rabbits that it may use, ascending.
    frees: Vec<OnceCell<Vec<Bytes>>>,
    /// What all rabbits have left once the job's nodes are served.
    spare: Option<Bytes>,
    /// Worked out only once the wanted counts have failed.
    crowding: Option<Crowding>,
}

/// How allocations crowd out the job's own nodes, which need the same bytes.
struct Crowding {
    /// What each rabbit has beyond what its nodes could use, most first; its free bytes; its sets.
    rabbits: Vec<(Bytes, Bytes, SetMask)>,
    node_bytes: Bytes,
    /// How many more nodes could be served than the job needs.
    spare_nodes: u64,
}

impl Crowding {
    fn of(survey: &Survey<'_>) -> Option<Self> {
        let ([leaf], stocks) = (&survey.leaves[..], &survey.stocks[0]) else {
            return None;
        };
        let node_bytes = stocks
            .iter()
            .map(|stock| stock.node_bytes)
            .all_equal_value()
            .ok()?;
        (!leaf.need.floating && !leaf.need.on_rabbit && node_bytes > Bytes::ZERO).then_some(())?;
        let served = survey
            .rooms(0)
            .zip(stocks.indices())
            .map(|(room, chassis)| room.map_or(0, |room| survey.holds(0, chassis, room)))
            .collect_vec();
        let rabbits = stocks
            .iter()
            .zip(&served)
            .map(|(stock, &nodes)| (stock.free - node_bytes * nodes, stock.free, stock.allowed));
        let needed = survey.demands[0]
            .total(leaf.need)
            .saturating_mul(survey.copies);
        Some(Self {
            rabbits: rabbits
                .sorted_unstable_by_key(|&(spare, ..)| Reverse(spare))
                .collect(),
            spare_nodes: served.iter().sum::<u64>().saturating_sub(needed),
            node_bytes,
        })
    }

    /// Whether enough nodes are left beside `count` allocations of `size`, each on its own rabbit.
    fn allows(&self, sets: SetMask, size: Bytes, count: u64) -> bool {
        let fitting = self
            .rabbits
            .iter()
            .filter(|&&(_, free, allowed)| allowed & sets != 0 && free >= size);
        let lost = fitting
            .take(count as usize)
            .map(|&(spare, ..)| (size - spare).pieces(self.node_bytes));
        size.pieces(self.node_bytes).saturating_mul(count) <= self.spare_nodes
            || lost.fold(0, u64::saturating_add) <= self.spare_nodes
    }
}

impl<'a> Screen<'a> {
    pub fn new(survey: &'a Survey<'a>, exclusions: &'a [Exclusion], least_nodes: u64) -> Self {
        let demand = survey.demands[0];
        let stocks = survey.stocks[0].iter().filter(|stock| stock.allowed != 0);
        let cheapest = stocks
            .clone()
            .map(|stock| stock.node_bytes)
            .min()
            .unwrap_or(Bytes::ZERO);
        let spare = stocks
            .map(|stock| stock.free)
            .sum::<Bytes>()
            .0
            .checked_sub((cheapest * least_nodes).0)
            .map(Bytes);
        Self {
            survey,
            exclusions,
            spare,
            frees: vec![OnceCell::new(); demand.sets.len() + exclusions.len()],
            crowding: None,
        }
    }

    /// The same screen, but finer and slower to set up.
    pub fn sharpened(self) -> Self {
        Self {
            crowding: Crowding::of(self.survey),
            ..self
        }
    }

    /// Whether the rabbits of some sets take `count` allocations of `size`, at most `limit` each.
    fn takes(&self, list: usize, sets: SetMask, size: Bytes, limit: u64, count: u64) -> bool {
        let all = || {
            self.survey.stocks[0]
                .iter()
                .filter(|stock| stock.allowed & sets != 0 && stock.slots > 0)
                .map(|stock| stock.free)
        };
        // The first counts tried mostly pass, and a glance shows it without sorting.
        let at_a_glance = self.crowding.is_none()
            && self.frees[list].get().is_none()
            && all()
                .filter(|&free| free >= size)
                .take(count as usize)
                .count() as u64
                == count;
        at_a_glance || {
            let frees = self.frees[list].get_or_init(|| all().sorted_unstable().collect());
            let fitting = &frees[frees.partition_point(|&free| free < size)..];
            match limit {
                1 => {
                    fitting.len() as u64 >= count
                        && self
                            .crowding
                            .as_ref()
                            .is_none_or(|crowding| crowding.allows(sets, size, count))
                }
                _ => {
                    fitting
                        .iter()
                        .map(|free| free.holds(size).min(limit))
                        .fold(0, u64::saturating_add)
                        >= count
                }
            }
        }
    }

    /// False only if these allocations cannot fit.
    pub fn passes(&self, allots: &[Allot], least_chassis: u64) -> bool {
        let sets = &self.survey.demands[0].sets;
        let counted = || (0..sets.len()).filter(|&set| is_counted(&sets[set]));
        let bytes: Bytes = counted()
            .map(|set| {
                (allots[set].size * allots[set].count).max(sets[set].capacity * self.survey.copies)
            })
            .sum();
        let alone = |set: usize| {
            let Allot {
                count,
                size,
                limit,
                physical,
            } = allots[set];
            (!physical || count >= least_chassis)
                && self.takes(set, mask([set]), size, limit, count)
        };
        // Hall's condition: the allocations of at least some size need that many rabbits with such room.
        let together = |(index, rule): (usize, &Exclusion)| {
            rule.sets.len() < 2
                || rule.sets.iter().all(|&set| {
                    let as_large = rule
                        .sets
                        .iter()
                        .filter(|&&other| allots[other].size >= allots[set].size)
                        .map(|&other| allots[other].count);
                    self.takes(
                        sets.len() + index,
                        mask(rule.sets.iter().copied()),
                        allots[set].size,
                        rule.most,
                        as_large.sum(),
                    )
                })
        };
        self.spare.is_some_and(|spare| bytes <= spare)
            && counted().all(alone)
            && self.exclusions.iter().enumerate().all(together)
    }
}
