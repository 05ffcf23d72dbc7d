//! Totals that any jobs that run together must stay within, whatever choices and counts they take.
//!
//! No row knows of stacking or of one target to a rabbit, so more hardware never tightens one.

mod nodes;
mod pieces;
mod prices;
mod rabbits;
mod reach;
mod select;

pub use nodes::least_nodes;
pub use pieces::{Division, divide};
pub use prices::{MOST_PRICED_NODES, check_prices};
pub use select::Selection;

use super::{Infeasible, require};
use crate::deadline::Deadline;
use fixedbitset::FixedBitSet;
use itertools::Itertools;
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use warren_model::demand::{Demand, Requirement};
use warren_model::syntax::grouped;
use warren_model::{Bytes, Cluster};

const MOST_THRESHOLDS: usize = 64;

/// `sum of usage(f) * copies(f) <= available`, over the forms of all jobs.
#[derive(Debug, Clone)]
struct Total {
    constraint: Requirement,
    what: String,
    usage: Vec<u128>,
    available: u128,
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

pub struct Totals {
    /// By job.
    forms: Vec<Range<usize>>,
    rows: Vec<Total>,
    /// By form: the most copies of it alone.
    most_in_form: Vec<u64>,
}

/// Pieces of some sizes that one form puts in bins, and an amount that it may split as it likes.
#[derive(Clone, Default)]
struct Load {
    pieces: Vec<(u64, u64)>,
    loose: u128,
}

impl Load {
    fn of(pieces: impl IntoIterator<Item = (u64, u64)>) -> Self {
        Self {
            pieces: pieces.into_iter().collect(),
            loose: 0,
        }
    }

    fn in_units_of(&self, unit: u64) -> u128 {
        let pieces = self
            .pieces
            .iter()
            .map(|&(size, count)| u128::from(size / unit) * u128::from(count));
        pieces.fold(if unit == 1 { self.loose } else { 0 }, u128::saturating_add)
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

fn wide_sum(amounts: impl IntoIterator<Item = u64>) -> u128 {
    amounts.into_iter().map(u128::from).sum()
}

fn narrow(amount: u128) -> u64 {
    amount.try_into().unwrap_or(u64::MAX)
}

fn rough(amount: u128) -> f64 {
    // The wide conversion is a call.
    i64::try_from(amount).map_or_else(|_| amount as f64, |amount| amount as f64)
}

/// Some of the distinct sizes, the largest first.
fn thresholds(sizes: impl Iterator<Item = u64>) -> impl Iterator<Item = u64> {
    let sizes = sizes.sorted_unstable().dedup().collect_vec();
    let step = sizes.len().div_ceil(MOST_THRESHOLDS).max(1);
    sizes.into_iter().rev().step_by(step)
}

impl Total {
    fn new(
        constraint: Requirement,
        what: String,
        usage: impl IntoIterator<Item = impl Into<u128>>,
        available: impl Into<u128>,
    ) -> Self {
        Self {
            constraint,
            what,
            usage: usage.into_iter().map(Into::into).collect(),
            available: available.into(),
            in_bytes: false,
        }
    }

    fn binding(&self, used: u128) -> Binding {
        let (needed, available) = (narrow(used), narrow(self.available));
        let spell = |amount| match amount {
            u64::MAX if self.in_bytes => "16 EiB or more".into(),
            _ if self.in_bytes => Bytes(amount).to_string(),
            _ => grouped(amount),
        };
        Binding {
            constraint: self.constraint,
            message: format!("{}: {} of {}", self.what, spell(needed), spell(available)),
            needed,
            available,
        }
    }

    fn in_bytes(self, in_bytes: bool) -> Self {
        Self { in_bytes, ..self }
    }
}

impl Totals {
    /// Each job comes as its forms: demands of which one is no harder than the job, however it is placed.
    pub fn new<'a>(
        cluster: &Cluster,
        jobs: impl IntoIterator<Item = &'a [Demand]>,
        deadline: Deadline<'_>,
    ) -> Self {
        let (mut totals, mut forms) = (
            Self {
                forms: Vec::new(),
                rows: Vec::new(),
                most_in_form: Vec::new(),
            },
            Vec::new(),
        );
        for job in jobs {
            totals.forms.push(forms.len()..forms.len() + job.len());
            forms.extend(job);
        }
        let reaches = reach::reaches(cluster, &forms);
        totals.add_nodes(cluster, &forms, &reaches, deadline);
        totals.add_groups(cluster, &forms);
        totals.add_insides(cluster, &forms);
        totals.add_rabbits(cluster, &forms, &reaches);
        totals
            .rows
            .retain(|row| row.usage.iter().any(|&used| used > 0));
        totals.most_in_form = vec![u64::MAX; forms.len()];
        for row in &totals.rows {
            for (most, &used) in totals.most_in_form.iter_mut().zip(&row.usage) {
                // Division is slow, and few rows lower it.
                if used.saturating_mul((*most).into()) > row.available {
                    *most = narrow(row.available / used);
                }
            }
        }
        totals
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
            .map(|(size, _)| *size);
        let bins = bins.iter().sorted().dedup_with_count().collect_vec();
        for size in thresholds(sizes.filter(|&size| size > 1)) {
            let available: u128 = bins
                .iter()
                .map(|&(count, bin)| u128::from(bin / size) * count as u128)
                .sum();
            let usage = loads.iter().map(|load| load.in_units_of(size));
            self.rows
                .push(Total::new(constraint, what(size), usage, available));
        }
    }

    /// The least that so many copies of each job use of a row.
    fn used(&self, row: &Total, copies: &[u64]) -> u128 {
        let least =
            |forms: &Range<usize>| row.usage[forms.clone()].iter().copied().min().unwrap_or(0);
        let each = self.forms.iter().zip(copies);
        each.map(|(forms, &copies)| least(forms).saturating_mul(copies.into()))
            .fold(0, u128::saturating_add)
    }

    pub fn check(&self, copies: &[u64]) -> Result<(), Infeasible> {
        require(
            self.rows
                .iter()
                .all(|row| self.used(row, copies) <= row.available),
        )
    }

    /// The most copies of one job by itself; `u64::MAX` if it can take nothing.
    pub fn most_copies(&self, job: usize) -> u64 {
        let forms = self.forms[job].clone();
        if let [only] = self.most_in_form[forms.clone()] {
            return only;
        }
        let by_forms = forms
            .clone()
            .map(|form| self.most_in_form[form])
            .fold(0, u64::saturating_add);
        let by_rows = self.rows.iter().filter_map(|row| {
            row.available
                .checked_div(*row.usage[forms.clone()].iter().min()?)
        });
        by_rows.map(narrow).fold(by_forms, u64::min)
    }

    /// A limit that one copy of a job exceeds by itself.
    pub fn exceeded_by(&self, job: usize) -> Option<(Binding, Infeasible)> {
        self.rows.iter().find_map(|row| {
            let used = *row.usage[self.forms[job].clone()].iter().min()?;
            let proof = require(used <= row.available).err()?;
            Some((row.binding(used), proof))
        })
    }

    /// For each kind of resource, the limit that these copies come nearest to; the fullest first.
    pub fn binding(&self, copies: &[u64]) -> Vec<Binding> {
        let mut fullest: BTreeMap<Requirement, (f64, u128, &Total)> = BTreeMap::new();
        for row in &self.rows {
            let used = self.used(row, copies);
            let fullness = used as f64 / (row.available as f64).max(1e-9);
            if fullest.get(&row.constraint).map_or(0.0, |known| known.0) < fullness {
                fullest.insert(row.constraint, (fullness, used, row));
            }
        }
        fullest
            .into_values()
            .rev()
            .sorted_by(|a, b| b.0.total_cmp(&a.0))
            .map(|(_, used, row)| row.binding(used))
            .collect()
    }
}
