//! The pooled relaxation: totals that any set of jobs that run together must stay within.

mod nodes;
mod rabbits;

use crate::Deadline;
use crate::formulation::gcd;
use crate::planning::member::Member;
use crate::program::{Outcome, Program, bounded, signed};
use fixedbitset::FixedBitSet;
use itertools::Itertools;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use warren_model::demand::Requirement;
use warren_model::{Bytes, Cluster};

/// The selection's search is cut off by nodes, not time, so that it repeats exactly.
const SELECTION_NODES: i32 = 300;
const MOST_THRESHOLDS: usize = 64;

/// `sum of usage(j) * copies(j) <= available`.
#[derive(Debug, Clone)]
pub(super) struct Total {
    constraint: Requirement,
    what: String,
    usage: Vec<u64>,
    available: u64,
    in_bytes: bool,
}

/// The resource that is nearest to running out.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Binding {
    pub constraint: Requirement,
    pub message: String,
    pub needed: u64,
    pub available: u64,
}

pub(super) struct Totals {
    rows: Vec<Total>,
}

/// Pieces of some sizes that each member puts in bins, and an amount that it may split as it likes.
#[derive(Clone)]
struct Load {
    pieces: Vec<(u64, u64)>,
    loose: u64,
}

impl Load {
    fn of(pieces: Vec<(u64, u64)>) -> Self {
        Self { pieces, loose: 0 }
    }

    fn in_units_of(&self, unit: u64) -> u64 {
        self.pieces
            .iter()
            .map(|(size, count)| (size / unit).saturating_mul(*count))
            .fold(if unit == 1 { self.loose } else { 0 }, u64::saturating_add)
    }
}

/// The distinct sets among these, and their union.
fn family<'a>(sets: impl Iterator<Item = &'a FixedBitSet>) -> BTreeSet<FixedBitSet> {
    let mut family: BTreeSet<FixedBitSet> =
        sets.collect::<BTreeSet<_>>().into_iter().cloned().collect();
    family.extend(family.iter().cloned().reduce(|all, set| &all | &set));
    family
}

fn bits(size: usize, members: impl Iterator<Item = usize>) -> FixedBitSet {
    let mut bits = FixedBitSet::with_capacity(size);
    bits.extend(members);
    bits
}

impl Totals {
    /// With `any_counts`, they hold whatever counts the open sets take.
    pub fn new(cluster: &Cluster, members: &[Member], any_counts: bool) -> Self {
        let mut totals = Self { rows: Vec::new() };
        totals.add_nodes(cluster, members);
        totals.add_insides(cluster, members);
        totals.add_rabbits(cluster, members, any_counts);
        totals
    }

    fn add(
        &mut self,
        constraint: Requirement,
        what: String,
        usage: Vec<u64>,
        available: u64,
        in_bytes: bool,
    ) {
        if usage.iter().any(|&used| used > 0) {
            self.rows.push(Total {
                constraint,
                what,
                usage,
                available,
                in_bytes,
            });
        }
    }

    /// For each size t of a piece, the bins hold at most `sum of floor(bin / t)` units of t.
    fn add_thresholds(
        &mut self,
        constraint: Requirement,
        bins: &[u64],
        loads: &[Load],
        what: impl Fn(u64) -> String,
    ) {
        let sizes = loads
            .iter()
            .flat_map(|load| &load.pieces)
            .map(|(size, _)| *size)
            .filter(|&size| size > 1)
            .sorted()
            .dedup()
            .collect_vec();
        let bins = bins.iter().sorted().dedup_with_count().collect_vec();
        for &size in sizes
            .iter()
            .rev()
            .step_by(sizes.len().div_ceil(MOST_THRESHOLDS).max(1))
        {
            let available = bins
                .iter()
                .map(|&(count, bin)| (bin / size).saturating_mul(count as u64))
                .fold(0, u64::saturating_add);
            self.add(
                constraint,
                what(size),
                loads.iter().map(|load| load.in_units_of(size)).collect(),
                available,
                false,
            );
        }
    }

    fn used(row: &Total, copies: &[u64]) -> u64 {
        row.usage
            .iter()
            .zip(copies)
            .map(|(usage, copies)| usage.saturating_mul(*copies))
            .fold(0, u64::saturating_add)
    }

    pub fn allow(&self, copies: &[u64]) -> bool {
        self.rows
            .iter()
            .all(|row| Self::used(row, copies) <= row.available)
    }

    /// The most copies of one member by itself.
    pub fn most_copies(&self, member: usize) -> u64 {
        self.rows
            .iter()
            .filter_map(|row| row.available.checked_div(row.usage[member]))
            .min()
            .unwrap_or(u64::MAX)
    }

    /// For each kind of resource, the limit that these copies come nearest to; the fullest first.
    pub fn binding(&self, copies: &[u64]) -> Vec<Binding> {
        let fullness =
            |row: &Total| Self::used(row, copies) as f64 / (row.available as f64).max(1e-9);
        let mut fullest: BTreeMap<Requirement, &Total> = BTreeMap::new();
        for row in self.rows.iter().filter(|row| Self::used(row, copies) > 0) {
            fullest
                .entry(row.constraint)
                .and_modify(|known| {
                    *known = if fullness(row) > fullness(known) {
                        row
                    } else {
                        known
                    }
                })
                .or_insert(row);
        }
        let describe = |row: &Total| {
            let (needed, available) = (Self::used(row, copies), row.available);
            let spell = |amount| {
                if row.in_bytes {
                    Bytes(amount).to_string()
                } else {
                    warren_model::syntax::grouped(amount)
                }
            };
            Binding {
                constraint: row.constraint,
                message: format!("{}: {} of {}", row.what, spell(needed), spell(available)),
                needed,
                available,
            }
        };
        fullest
            .into_values()
            .rev()
            .sorted_by(|a, b| fullness(b).total_cmp(&fullness(a)))
            .map(describe)
            .collect()
    }

    /// The most valuable copies within the totals, and a bound on the value of any.
    ///
    /// `margin` holds back that share of the storage; the bound is then only of that smaller machine.
    pub fn select(&self, members: &[Member], margin: f64, deadline: Deadline) -> (Vec<u64>, u64) {
        let unit = members
            .iter()
            .map(|member| member.weight)
            .fold(0, gcd)
            .max(1);
        let most = members
            .iter()
            .enumerate()
            .map(|(index, member)| member.copies.min(self.most_copies(index)))
            .collect_vec();
        let mut program = Program::default();
        let columns = most
            .iter()
            .map(|&most| program.var(most, 0, String::new))
            .collect_vec();
        for row in &self.rows {
            let available = if row.constraint == Requirement::Capacity {
                row.available - (row.available as f64 * margin) as u64
            } else {
                row.available
            };
            let terms = columns
                .iter()
                .zip(&row.usage)
                .zip(&most)
                .filter(|((_, usage), most)| **usage > 0 && **most > 0)
                .map(|((&column, &usage), _)| (column, signed(usage)))
                .collect();
            if row.in_bytes {
                program.fit_in(terms, Bytes(available), String::new)
            } else {
                program.at_most(terms, signed(available), String::new)
            }
        }
        let all = members
            .iter()
            .zip(&most)
            .map(|(member, most)| (member.weight / unit).saturating_mul(*most))
            .fold(0, u64::saturating_add);
        program.minimise(
            columns
                .iter()
                .zip(members)
                .map(|(&column, member)| (column, -signed(member.weight / unit)))
                .collect(),
            -signed(all),
        );
        match bounded(&program, SELECTION_NODES, deadline) {
            (Outcome::Found { values, .. }, bound) => (
                values.into_iter().map(|copies| copies as u64).collect(),
                bound.unsigned_abs().saturating_mul(unit),
            ),
            _ => (most, all.saturating_mul(unit)),
        }
    }
}
