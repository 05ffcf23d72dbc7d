//! Looks for the most valuable packing, and for a proof that it is.

use super::member::Member;
use super::packing::Packing;
use super::spread::Spread;
use super::{Progress, joint};
use crate::bounds::{Selection, Totals};
use crate::deadline::Deadline;
use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use rayon::prelude::*;

/// The shares of storage that are held back from the selection, until all of it is placed.
const MARGINS: [f64; 5] = [0.0, 0.002, 0.005, 0.015, 0.04];
/// With more selected than this, there may be time to place them only once.
const MANY_JOBS: usize = 2000;
/// Neighbourhoods tried side by side. It is fixed so that the thread count cannot change the answer.
const WALKERS: u64 = 4;
const STEPS: usize = 8;
/// The search ends after this many batches without a gain.
const PATIENCE: u64 = 25;

/// Keeps the first of the most valuable, so that ties do not depend on threads.
pub(super) fn keep_best<'a>(
    best: &mut Packing<'a>,
    others: impl IntoIterator<Item = Packing<'a>>,
) -> bool {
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

/// The most valuable jobs by the totals, without any that is known not to fit by itself.
fn select(members: &[Member], totals: &Totals, margin: f64, deadline: Deadline<'_>) -> Selection {
    let copies = |member: &Member| {
        if member.refuted().is_some() {
            0
        } else {
            member.copies()
        }
    };
    let jobs = members.iter().map(|member| (member.weight, copies(member)));
    totals.select(&jobs.collect_vec(), margin, deadline)
}

/// Places a selection, and then whatever else fits. Also tells whether all of the selection did.
fn realise<'a>(empty: &Packing<'a>, selection: &Selection, how: Spread) -> (Packing<'a>, bool) {
    let mut packing = empty.clone();
    let is_whole = packing.spread(&selection.copies, how);
    if packing.value() < selection.bound {
        packing.fill(selection.order.iter().copied());
    }
    (packing, is_whole)
}

/// The best packing found and a proven bound. `others` are packings that it must not be worse than.
pub(super) fn best<'a>(
    empty: &Packing<'a>,
    totals: &Totals,
    others: impl FnOnce() -> Vec<Packing<'a>>,
    progress: Progress<'_>,
) -> (Packing<'a>, u64) {
    let (members, deadline) = (empty.members, empty.deadline);
    let mut selection = select(members, totals, 0.0, deadline.share(0.25));
    let selected = selection
        .copies
        .iter()
        .filter(|&&copies| copies > 0)
        .count();
    let first = Spread {
        balances: selected > MANY_JOBS,
        ..Spread::default()
    };
    let (mut best, is_whole) = realise(empty, &selection, first);
    if !is_whole && members.iter().any(|member| member.refuted().is_some()) {
        let alone = deadline.share(0.5);
        members
            .par_iter()
            .for_each(|member| _ = member.alone(alone));
        let again = select(members, totals, 0.0, deadline.share(0.25));
        selection = Selection {
            bound: again.bound.min(selection.bound),
            ..again
        };
        keep_best(&mut best, [realise(empty, &selection, first).0]);
    }
    let (mut bound, order) = (selection.bound, selection.order.clone());
    let goes_on = |best: &Packing<'_>, bound: u64| {
        progress(format!(
            "value {} of at most {}",
            best.value() / 1000,
            bound / 1000
        ));
        best.value() < bound && !deadline.has_passed()
    };
    let rounds = deadline.share(0.7);
    for margin in MARGINS.into_iter().skip(first.balances.into()) {
        if !goes_on(&best, bound) || rounds.has_passed() {
            break;
        }
        if margin > 0.0 {
            selection = select(members, totals, margin, deadline.share(0.1));
        }
        if selection.bound <= best.value() {
            break;
        }
        let (packing, is_whole) = realise(
            empty,
            &selection,
            Spread {
                balances: true,
                ..Spread::default()
            },
        );
        keep_best(&mut best, [packing]);
        if is_whole {
            break;
        }
    }
    keep_best(&mut best, others());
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
