//! Looks for the most valuable packing, and for a proof that it is.

use super::member::Member;
use super::packing::Packing;
use super::totals::Totals;
use super::{Run, joint};
use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;
use std::cmp::Reverse;
use warren_model::Cluster;

/// The share of storage held back from the selection, and how strictly bytes are balanced.
const ROUNDS: [[(f64, f64); 2]; 5] = [
    [(0.0, 1.0), (0.0, 0.0)],
    [(0.005, 1.0), (0.005, 0.0)],
    [(0.012, 1.0), (0.012, 0.5)],
    [(0.025, 1.0), (0.025, 0.0)],
    [(0.05, 1.0), (0.05, 0.5)],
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
    others.into_iter().for_each(|other| {
        if other.value() > best.value() {
            *best = other
        }
    });
    best.value() > before
}

/// The best packing found, starting from `starts`, and a proven bound.
pub(super) fn best<'a>(
    empty: &Packing<'a>,
    totals: &Totals,
    starts: Vec<Packing<'a>>,
    run: &Run<'_>,
) -> (Packing<'a>, u64) {
    let (members, deadline) = (empty.members, empty.deadline);
    let (selected, mut bound) = totals.select(members, 0.0, deadline.share(0.25));
    let order = by_density(members, &empty.cluster);
    let mut best = empty.clone();
    keep_best(&mut best, starts);
    let goes_on = |best: &Packing<'_>, bound: u64| {
        (run.progress)(format!(
            "value {} of at most {}",
            best.value() / 1000,
            bound / 1000
        ));
        best.value() < bound && !deadline.has_passed()
    };
    let rounds = deadline.share(0.6);
    for round in ROUNDS {
        if !goes_on(&best, bound) || rounds.has_passed() {
            break;
        }
        let copies = if round[0].0 == 0.0 {
            selected.clone()
        } else {
            totals.select(members, round[0].0, deadline.share(0.1)).0
        };
        let spread = |(_, balance): (f64, f64)| {
            let mut packing = empty.clone();
            packing.spread(&copies, balance);
            packing.fill(order.iter().copied());
            packing
        };
        keep_best(
            &mut best,
            round.into_par_iter().map(spread).collect::<Vec<_>>(),
        );
    }
    let most = (0..members.len())
        .map(|index| members[index].copies.min(totals.most_copies(index)))
        .collect_vec();
    let within = |share: f64| Packing {
        deadline: deadline.share(share),
        ..empty.clone()
    };
    if let Some((better, proven)) = goes_on(&best, bound)
        .then(|| joint::solve(&within(0.6), &most, best.value() + 1))
        .flatten()
    {
        keep_best(
            &mut best,
            better.map(|packing| Packing {
                deadline,
                ..packing
            }),
        );
        bound = bound.min(proven);
    }
    let (mut batch, mut last_gain) = (0, 0);
    while goes_on(&best, bound) && batch - last_gain < PATIENCE && members.len() > 1 {
        batch += 1;
        let walked: Vec<_> = (0..WALKERS)
            .into_par_iter()
            .map(|walker| walk(best.clone(), &order, batch * WALKERS + walker))
            .collect();
        // An equal value on other ground keeps the search moving.
        let level = walked.first().cloned();
        if keep_best(&mut best, walked) {
            last_gain = batch;
        } else if let Some(level) = level {
            best = level;
        }
    }
    let value = best.value();
    (best, bound.max(value))
}

/// Takes a few jobs out, tries rejected ones in their place, and keeps the result unless it is worse.
fn walk<'a>(mut packing: Packing<'a>, order: &[usize], seed: u64) -> Packing<'a> {
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    for _ in 0..STEPS {
        let mut trial = packing.clone();
        let mut waiting = order
            .iter()
            .copied()
            .filter(|&index| trial.copies[index] < trial.members[index].copies)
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
