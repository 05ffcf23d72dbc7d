//! What arithmetic alone says about a choice of allocation counts.

use super::{Infeasible, Outlook, require};
use crate::classes::Survey;
use crate::rabbit::{Allot, Exclusion, SetMask, mask};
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
    spare: OnceCell<Option<u128>>,
    least_nodes: u64,
    least_chassis: u64,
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
        survey.demands[0].sets.iter().find(|set| set.is_counted())?;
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
    pub fn new(survey: &'a Survey<'a>, exclusions: &'a [Exclusion], outlook: &Outlook) -> Self {
        Self {
            survey,
            exclusions,
            spare: OnceCell::new(),
            least_nodes: outlook.least_nodes,
            least_chassis: outlook.least_chassis,
            frees: vec![OnceCell::new(); survey.demands[0].sets.len() + exclusions.len()],
            crowding: None,
        }
    }

    fn find_spare(&self) -> Option<u128> {
        let survey = self.survey;
        let shares_nodes = survey.demands[0].nodes.iter().any(|need| !need.exclusive);
        let nodes = self
            .least_nodes
            .saturating_mul(if shares_nodes { 1 } else { survey.copies });
        let stocks = survey.stocks[0].iter().filter(|stock| stock.allowed != 0);
        let cheapest = stocks.clone().map(|stock| stock.node_bytes).min();
        let free: u128 = stocks.map(|stock| u128::from(stock.free.0)).sum();
        free.checked_sub(times(cheapest.unwrap_or_default(), nodes))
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
        let stocks = self.survey.stocks[0].iter();
        let all = stocks
            .filter(|stock| stock.allowed & sets != 0 && stock.slots > 0)
            .map(|stock| stock.free);
        // The first counts tried mostly pass, and a glance shows it without sorting.
        if self.crowding.is_none() && self.frees[list].get().is_none() {
            let roomy = all.clone().filter(|&free| free >= size);
            if roomy.take(count as usize).count() as u64 == count {
                return true;
            }
        }
        let frees = self.frees[list].get_or_init(|| all.sorted_unstable().collect());
        let fitting = &frees[frees.partition_point(|&free| free < size)..];
        if limit > 1 {
            let held = fitting.iter().map(|free| free.holds(size).min(limit));
            return held.fold(0, u64::saturating_add) >= count;
        }
        let leaves_nodes = |crowding: &Crowding| crowding.allows(sets, size, count);
        fitting.len() as u64 >= count && self.crowding.as_ref().is_none_or(leaves_nodes)
    }

    pub fn check(&self, allots: &[Allot]) -> Result<(), Infeasible> {
        let sets = &self.survey.demands[0].sets;
        if sets.is_empty() {
            return Ok(());
        }
        let counted = || {
            sets.iter()
                .zip(allots)
                .enumerate()
                .filter(|(_, (set, _))| set.is_counted())
        };
        let bytes = counted().map(|(_, (set, allot))| {
            times(allot.size, allot.count).max(times(set.capacity, self.survey.copies))
        });
        require(
            Some(bytes.fold(0, u128::saturating_add))
                <= *self.spare.get_or_init(|| self.find_spare()),
        )?;
        for (set, (_, allot)) in counted() {
            require(!allot.physical || allot.count >= self.least_chassis)?;
            require(self.takes(set, mask([set]), allot.size, allot.limit, allot.count))?;
        }
        // Hall's condition: the allocations of at least some size need that many rabbits with such room.
        for (index, rule) in self
            .exclusions
            .iter()
            .enumerate()
            .filter(|(_, rule)| rule.sets.len() > 1)
        {
            let (members, all) = (
                rule.sets.iter().map(|&set| &allots[set]),
                mask(rule.sets.iter().copied()),
            );
            for Allot { size, .. } in members.clone() {
                let as_large = members.clone().filter(|other| other.size >= *size);
                let count = as_large.map(|other| other.count).sum();
                require(self.takes(sets.len() + index, all, *size, rule.most, count))?;
            }
        }
        Ok(())
    }
}

/// The rabbits of a large machine may hold more bytes than a size can count.
fn times(size: Bytes, count: u64) -> u128 {
    u128::from(size.0) * u128::from(count)
}
