//! What arithmetic alone says about a choice of allocation counts.

use crate::formulation::{Allot, Exclusion, is_counted};
use crate::survey::Survey;
use crate::survey::rabbits::{SetMask, mask};
use std::cell::OnceCell;
use warren_model::Bytes;

pub(super) struct Screen<'a> {
    survey: &'a Survey<'a>,
    exclusions: &'a [Exclusion],
    /// For each set and then each exclusion: the free bytes of the rabbits that it may use, ascending.
    frees: Vec<OnceCell<Vec<Bytes>>>,
    /// What all rabbits have left once the job's nodes are served.
    spare: Option<Bytes>,
}

impl<'a> Screen<'a> {
    pub fn new(survey: &'a Survey<'a>, exclusions: &'a [Exclusion], least_nodes: u64) -> Self {
        let demand = survey.demands[0];
        let stocks = survey.stocks[0].iter().filter(|stock| stock.allowed != 0);
        let cheapest = stocks.clone().map(|stock| stock.node_bytes).min().unwrap_or(Bytes::ZERO);
        let spare = stocks
            .map(|stock| stock.free)
            .sum::<Bytes>()
            .0
            .checked_sub((cheapest * least_nodes).0)
            .map(Bytes);
        Self { survey, exclusions, spare, frees: vec![OnceCell::new(); demand.sets.len() + exclusions.len()] }
    }

    /// How many allocations of `size` the rabbits of some sets take, at most `limit` each, counted up to `enough`.
    fn places(&self, list: usize, sets: SetMask, size: Bytes, limit: u64, enough: u64) -> u64 {
        let all = || {
            self.survey.stocks[0]
                .iter()
                .filter(|stock| stock.allowed & sets != 0 && stock.slots > 0)
                .map(|stock| stock.free)
        };
        // The first counts tried mostly pass, and a glance shows it without sorting.
        if self.frees[list].get().is_none()
            && all().filter(|&free| free >= size).take(enough.try_into().unwrap_or(usize::MAX)).count() as u64
                == enough
        {
            return enough;
        }
        let frees = self.frees[list].get_or_init(|| {
            let mut frees: Vec<_> = all().collect();
            frees.sort_unstable();
            frees
        });
        let fitting = &frees[frees.partition_point(|&free| free < size)..];
        if limit == 1 {
            fitting.len() as u64
        } else {
            fitting.iter().map(|free| free.holds(size).min(limit)).fold(0, u64::saturating_add)
        }
    }

    /// False only if these allocations cannot fit.
    pub fn passes(&self, allots: &[Allot], least_chassis: u64) -> bool {
        let sets = &self.survey.demands[0].sets;
        let counted = || (0..sets.len()).filter(|&set| is_counted(&sets[set]));
        let bytes: Bytes = counted()
            .map(|set| (allots[set].size * allots[set].count).max(sets[set].capacity * self.survey.copies))
            .sum();
        let alone = |set: usize| {
            let Allot { count, size, limit, physical } = allots[set];
            self.places(set, mask([set]), size, limit, count) >= count
                && (!physical || count >= least_chassis)
        };
        // Hall's condition: the allocations of at least some size need that many rabbits with such room.
        let together = |(index, rule): (usize, &Exclusion)| {
            rule.sets.len() < 2
                || rule.sets.iter().all(|&set| {
                    let as_large: u64 = rule
                        .sets
                        .iter()
                        .filter(|&&other| allots[other].size >= allots[set].size)
                        .map(|&other| allots[other].count)
                        .sum();
                    self.places(
                        sets.len() + index,
                        mask(rule.sets.iter().copied()),
                        allots[set].size,
                        rule.most,
                        as_large,
                    ) >= as_large
                })
        };
        self.spare.is_some_and(|spare| bytes <= spare)
            && counted().all(alone)
            && self.exclusions.iter().enumerate().all(together)
    }
}
