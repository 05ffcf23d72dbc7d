//! Looks for the most valuable packing, and for a proof that it is.

use super::member::Member;
use super::packing::{Packing, Spread};
use super::{Progress, joint};
use crate::bounds::Totals;
use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use std::cmp::Reverse;
use warren_model::Cluster;

/// The share of storage held back from the selection, and two ways of how strictly bytes are balanced.
const ROUNDS: [(f64, [f64; 2]); 5] = [
    (0.0, [1.0, 0.0]),
    (0.005, [1.0, 0.0]),
    (0.012, [1.0, 0.5]),
    (0.025, [1.0, 0.0]),
    (0.05, [1.0, 0.5]),
];
/// Neighbourhoods tried side by side. It is fixed so that the thread count cannot change the answer.
const WALKERS: u64 = 4;
const STEPS: usize = 8;
/// The search ends after this many batches without a gain.
const PATIENCE: u64 = 25;

/// The members by value for their share of the scarcest resource.
pub(super) fn by_density(members: &[Member], cluster: &Cluster) -> Vec<usize> {
    let (nodes, bytes) = (
        cluster.idle_nodes().max(1) as f64,
        cluster.usable_bytes().0.max(1) as f64,
    );
    let density = |member: &Member| {
        member.weight as f64
            / (member.nodes() as f64 / nodes)
                .max(member.bytes().0 as f64 / bytes)
                .max(1e-12)
    };
    (0..members.len())
        .sorted_by(|&a, &b| density(&members[b]).total_cmp(&density(&members[a])))
        .collect()
}

/// Places the jobs one at a time: in the given order, largest first, and by two measures of density.
pub(super) fn one_at_a_time<'a>(empty: &Packing<'a>) -> Vec<Packing<'a>> {
    let members = empty.members;
    let per_node =
        |index: usize| members[index].weight as f64 / members[index].nodes().max(1) as f64;
    let given = 0..members.len();
    let orders = [
        given.clone().collect_vec(),
        given
            .clone()
            .sorted_by_key(|&index| Reverse(members[index].nodes()))
            .collect(),
        given
            .sorted_by(|&a, &b| per_node(b).total_cmp(&per_node(a)))
            .collect(),
        by_density(members, &empty.cluster),
    ];
    let place = |order: Vec<usize>| {
        let mut packing = empty.clone();
        packing.fill(order);
        packing
    };
    orders.into_par_iter().map(place).collect()
}

/// Keeps the first of the most valuable, so that ties do not depend on threads.
fn keep_best<'a>(best: &mut Packing<'a>, others: impl IntoIterator<Item = Packing<'a>>) -> bool {
    let before = best.value();
    for other in others {
        if other.value() > best.value() {
            *best = Packing {
                deadline: best.deadline,
                ..other
            };
        }
    }
    best.value() > before
}

/// The best packing found, starting from `starts`, and a proven bound.
pub(super) fn best<'a>(
    empty: &Packing<'a>,
    totals: &Totals,
    starts: Vec<Packing<'a>>,
    progress: Progress<'_>,
) -> (Packing<'a>, u64) {
    let (members, deadline) = (empty.members, empty.deadline);
    let jobs = members
        .iter()
        .map(|member| (member.weight, member.copies()))
        .collect_vec();
    let (mut selected, mut bound) = totals.select(&jobs, 0.0, deadline.share(0.25));
    let order = by_density(members, &empty.cluster);
    let mut best = empty.clone();
    keep_best(&mut best, starts);
    let goes_on = |best: &Packing<'_>, bound: u64| {
        progress(format!(
            "value {} of at most {}",
            best.value() / 1000,
            bound / 1000
        ));
        best.value() < bound && !deadline.has_passed()
    };
    let rounds = deadline.share(0.6);
    for (margin, balances) in ROUNDS {
        if !goes_on(&best, bound) || rounds.has_passed() {
            break;
        }
        if margin > 0.0 {
            selected = totals.select(&jobs, margin, deadline.share(0.1)).0;
        }
        let spread = |balance: f64| {
            let mut packing = empty.clone();
            packing.spread(
                &selected,
                Spread {
                    balance,
                    ..Spread::default()
                },
            );
            packing.fill(order.iter().copied());
            packing
        };
        keep_best(
            &mut best,
            balances.into_par_iter().map(spread).collect::<Vec<_>>(),
        );
    }
    if goes_on(&best, bound) {
        let most = (0..members.len())
            .map(|index| members[index].copies().min(totals.most_copies(index)))
            .collect_vec();
        let within = Packing {
            deadline: deadline.share(0.6),
            ..empty.clone()
        };
        let better = joint::improve(&within, &most, best.value(), &mut bound);
        keep_best(&mut best, better);
    }
    if members.len() > 1 {
        wander(&mut best, &order, |best| goes_on(best, bound));
    }
    (best, bound)
}

/// Tries batches of neighbourhoods until they bring no gain.
fn wander(best: &mut Packing<'_>, order: &[usize], goes_on: impl Fn(&Packing<'_>) -> bool) {
    let (mut batch, mut last_gain) = (0, 0);
    while goes_on(best) && batch - last_gain < PATIENCE {
        batch += 1;
        let walkers = (0..WALKERS).into_par_iter();
        let walked: Vec<_> = walkers
            .map(|walker| walk(best.clone(), order, batch * WALKERS + walker))
            .collect();
        // An equal value on other ground keeps the search moving.
        let level = walked[0].clone();
        if keep_best(best, walked) {
            last_gain = batch;
        } else {
            *best = level;
        }
    }
}

/// Takes a few jobs out, tries rejected ones in their place, and keeps the result unless it is worse.
fn walk<'a>(mut packing: Packing<'a>, order: &[usize], seed: u64) -> Packing<'a> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    for _ in 0..STEPS {
        let mut trial = packing.clone();
        let mut waiting = order
            .iter()
            .copied()
            .filter(|&index| trial.copies[index] < trial.members[index].copies())
            .collect_vec();
        if waiting.is_empty() || trial.deadline.has_passed() {
            break;
        }
        // Squaring favours the densest of the rejected jobs.
        let favourite =
            waiting.remove((random.random::<f64>().powi(2) * waiting.len() as f64) as usize);
        let mut removed = Vec::new();
        let least = random.random_range(1..=3);
        while !trial.placed.is_empty()
            && removed.len() < 12
            && !(removed.len() >= least && trial.place(favourite))
        {
            removed.push(
                trial
                    .remove(random.random_range(0..trial.placed.len()))
                    .member,
            );
        }
        trial.fill(
            order
                .iter()
                .copied()
                .filter(|index| removed.contains(index) || *index == favourite),
        );
        trial.fill(waiting.into_iter().take(24));
        if trial.value() >= packing.value() {
            packing = trial;
        }
    }
    packing
}
