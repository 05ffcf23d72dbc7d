//! Whether a job is small enough to try everything.

use super::settle::{Plain, combinations, settle};
use crate::cases::Job;
use crate::cases::kinds::UNREFEREED;
use crate::cases::site::Site;

const MOST_COMBINATIONS: usize = 64;
const MOST_WAYS: f64 = 100_000.0;

/// The ways to choose so many of `pool`, with repeats.
fn choices(pool: usize, count: usize) -> f64 {
    let factor = |chosen: usize| (pool + chosen) as f64 / (chosen + 1) as f64;
    (0..count).map(factor).product()
}

/// A rough count of the ways to place these siblings among so many nodes and chassis.
fn ways(site: &Site, siblings: &[Plain], nodes: usize, chassis: usize) -> f64 {
    let of_one = |plain: &Plain| match plain {
        Plain::Nodes { each, .. } => choices((nodes + 1).saturating_sub(each.len()), each.len()),
        Plain::Slots { count, .. } => choices(nodes, *count as usize),
        Plain::Groups { rack, each, .. } => {
            let width = if *rack { site.chassis_per_rack } else { 1 };
            let groups = chassis.div_ceil(width);
            let inside = |with: &Vec<Plain>| ways(site, with, nodes.div_ceil(groups), width);
            let outside = choices((groups + 1).saturating_sub(each.len()), each.len());
            outside * each.iter().map(inside).product::<f64>()
        }
        Plain::AllNodes | Plain::Holder { .. } => 1.0,
    };
    siblings
        .iter()
        .map(|plain| of_one(plain).max(1.0))
        .product()
}

pub fn knows(site: &Site, job: &Job) -> bool {
    !UNREFEREED
        .iter()
        .any(|(_, is_of_kind)| is_of_kind(site, job))
}

pub fn is_searchable(site: &Site, job: &Job) -> bool {
    let combinations = combinations(site, job);
    let mut settled = combinations
        .iter()
        .filter_map(|values| settle(site, job, values));
    combinations.len() <= MOST_COMBINATIONS
        && settled
            .all(|(plain, _)| ways(site, &plain, site.nodes.len(), site.rabbits.len()) <= MOST_WAYS)
}
