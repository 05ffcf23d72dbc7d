//! The most valuable jobs that the totals allow.

use super::{Total, Totals};
use crate::deadline::{Deadline, TimeLimit};
use crate::program::{Column, Linear, Outcome, Program, Terms, Var, bounded, signed};
use itertools::Itertools;
use warren_model::demand::Requirement;
use warren_model::syntax::gcd;

/// The search is cut off by nodes, not time, so that it repeats exactly.
const BRANCH_NODES: i32 = 300;
/// Among more forms than this, rounding loses too little to branch for.
const MOST_BRANCHED: usize = 1000;
/// More than the rounding error of a sum of some million products.
const SAFETY: f64 = 1e-9;

pub struct Selection {
    /// By job.
    pub copies: Vec<u64>,
    /// No jobs within the totals are worth more.
    pub bound: u64,
    /// All jobs, the most valuable for what they take first.
    pub order: Vec<usize>,
}

/// One form of a job, as a column.
struct Choice {
    job: usize,
    weight: u64,
    most: u64,
}

struct Selector<'a> {
    rows: &'a [Total],
    /// By row.
    available: Vec<u128>,
    /// By form.
    choices: Vec<Choice>,
    /// By job.
    most: Vec<u64>,
}

impl Totals {
    /// `jobs` has their weights and copies. Only branching heeds the deadline, so there is always a bound.
    ///
    /// `margin` holds back that share of the storage; the bound is then only of that smaller machine.
    pub fn select(&self, jobs: &[(u64, u64)], margin: f64, deadline: Deadline<'_>) -> Selection {
        let wanted = jobs.iter().filter(|(_, copies)| *copies > 0);
        let unit = wanted.map(|(weight, _)| *weight).fold(0, gcd).max(1);
        let selector = Selector::new(self, jobs, unit, margin);
        let prices = selector.prices();
        let order = selector.order(&prices);
        let (mut taken, mut bound) = (selector.round(&order), selector.bound(&prices));
        if selector.value(&taken) < bound && taken.len() <= MOST_BRANCHED {
            let (branched, proven) = selector.branch(bound, deadline);
            let better = branched.filter(|other| selector.value(other) > selector.value(&taken));
            (taken, bound) = (better.unwrap_or(taken), bound.min(proven));
        }
        let copies = self
            .forms
            .iter()
            .map(|forms| taken[forms.clone()].iter().sum());
        let order = order.into_iter().map(|form| selector.choices[form].job);
        Selection {
            copies: copies.collect(),
            bound: bound * unit,
            order: order.unique().collect(),
        }
    }
}

impl<'a> Selector<'a> {
    fn new(totals: &'a Totals, jobs: &[(u64, u64)], unit: u64, margin: f64) -> Self {
        let (mut choices, mut most) = (Vec::new(), Vec::new());
        for (job, (forms, &(weight, copies))) in totals.forms.iter().zip(jobs).enumerate() {
            most.push(copies.min(totals.most_copies(job)));
            choices.extend(forms.clone().map(|form| Choice {
                job,
                weight: weight / unit,
                most: most[job].min(totals.most_in_form[form]),
            }));
        }
        let available = |row: &Total| match row.constraint {
            Requirement::Capacity => row.available - (row.available as f64 * margin) as u128,
            _ => row.available,
        };
        Self {
            rows: &totals.rows,
            available: totals.rows.iter().map(available).collect(),
            choices,
            most,
        }
    }

    fn value(&self, taken: &[u64]) -> u64 {
        let each = self.choices.iter().zip(taken);
        each.map(|(choice, taken)| choice.weight * taken).sum()
    }

    /// The share of a row that one copy in each form takes.
    fn shares(&self, row: usize) -> impl Iterator<Item = f64> {
        let available = self.available[row].max(1) as f64;
        let usage = self.rows[row].usage.iter();
        usage.map(move |&used| super::rough(used) / available)
    }

    /// What the whole of each row that binds is worth. Few do, so they are added as they are broken.
    fn prices(&self) -> Vec<(usize, f64)> {
        let clock = TimeLimit::NONE.start();
        let mut values = self.choices.iter().map(|it| it.most as f64).collect_vec();
        let heaviest = self.choices.iter().map(|choice| choice.weight).max();
        let scale = heaviest.unwrap_or(1).max(1) as f64;
        let mut prices: Vec<(usize, f64)> = Vec::new();
        loop {
            let taken = values.iter().positions(|&value| value > 0.0).collect_vec();
            let fullness = |row: usize| {
                let usage = &self.rows[row].usage;
                let used = taken
                    .iter()
                    .map(|&form| super::rough(usage[form]) * values[form]);
                (used.sum::<f64>() / self.available[row].max(1) as f64, row)
            };
            let fullest = (0..self.rows.len())
                .filter(|row| prices.iter().all(|(known, _)| known != row))
                .map(fullness)
                .max_by(|a, b| a.0.total_cmp(&b.0));
            let Some((_, row)) = fullest.filter(|(fullness, _)| *fullness > 1.0 + 1e-6) else {
                return prices;
            };
            let rows = prices
                .iter()
                .map(|(row, _)| *row)
                .chain([row])
                .collect_vec();
            let Some(optimum) = self.relaxation(&rows, scale).solve(clock.deadline()) else {
                return prices;
            };
            let worth = optimum.prices.iter().map(|price| price * scale * ROW);
            (prices, values) = (rows.into_iter().zip(worth).collect(), optimum.values);
        }
    }

    /// These rows, and then one for each job that has several forms.
    fn relaxation(&self, rows: &[usize], scale: f64) -> Linear {
        let mut limits = vec![ROW; rows.len()];
        let column = |choice: &Choice| Column {
            gain: choice.weight as f64 / scale,
            most: choice.most as f64,
            terms: Vec::new(),
        };
        let mut columns = self.choices.iter().map(column).collect_vec();
        for (index, &row) in rows.iter().enumerate() {
            for (column, share) in columns.iter_mut().zip(self.shares(row)) {
                if share > 0.0 && column.most > 0.0 {
                    column.terms.push((index, share * ROW));
                }
            }
        }
        let mut rest = &mut columns[..];
        for forms in self.choices.chunk_by(|a, b| a.job == b.job) {
            let own;
            (own, rest) = rest.split_at_mut(forms.len());
            if forms.len() > 1 {
                own.iter_mut()
                    .for_each(|it| it.terms.push((limits.len(), 1.0)));
                limits.push(self.most[forms[0].job] as f64);
            }
        }
        Linear::new(limits, columns)
    }

    /// What one copy in each form takes, at these prices.
    fn costs(&self, prices: &[(usize, f64)]) -> Vec<f64> {
        let mut costs = vec![0.0; self.choices.len()];
        for &(row, price) in prices {
            let shares = costs.iter_mut().zip(self.shares(row));
            shares.for_each(|(cost, share)| *cost += price * share);
        }
        costs
    }

    /// At any prices, jobs are worth at most the rows and what each gains over its cost.
    fn bound(&self, prices: &[(usize, f64)]) -> u64 {
        let (mut gains, mut all) = (vec![0.0f64; self.most.len()], vec![0; self.most.len()]);
        for (choice, cost) in self.choices.iter().zip(self.costs(prices)) {
            if choice.most > 0 {
                let gain = choice.weight as f64 * (1.0 + SAFETY) - cost;
                gains[choice.job] = gains[choice.job].max(gain);
                all[choice.job] = choice.weight * self.most[choice.job];
            }
        }
        let gains = gains.iter().zip(&self.most);
        let gains: f64 = gains.map(|(gain, &most)| gain * most as f64).sum();
        let rows: f64 = prices.iter().map(|(_, price)| price).sum();
        (((gains + rows) * (1.0 + SAFETY)) as u64).min(all.into_iter().sum())
    }

    /// The forms by value for their cost. Of equals, the large and those that leave the most of other rows come first.
    fn order(&self, prices: &[(usize, f64)]) -> Vec<usize> {
        let bytes = self.rows.iter().positions(|row| row.in_bytes);
        let other = self.costs(&bytes.map(|row| (row, 1.0)).collect_vec());
        let costs = self.costs(prices);
        let key = |&form: &usize| {
            let weight = self.choices[form].weight;
            // Single precision makes equals of what differs by rounding alone.
            let each = |cost: f64| ((cost / weight.max(1) as f64) as f32).to_bits();
            (each(costs[form]), each(other[form]), u64::MAX - weight)
        };
        (0..self.choices.len()).sorted_by_cached_key(key).collect()
    }

    /// Takes as many of each form in turn as the rows have room for.
    fn round(&self, order: &[usize]) -> Vec<u64> {
        let (mut left, mut most) = (self.available.clone(), self.most.clone());
        let mut taken = vec![0; self.choices.len()];
        for &form in order {
            let choice = &self.choices[form];
            let usage = || self.rows.iter().map(|row| row.usage[form]);
            if usage().zip(&left).any(|(used, left)| used > *left) {
                continue;
            }
            let room = usage()
                .zip(&left)
                .filter_map(|(used, left)| left.checked_div(used));
            let copies = room.fold(choice.most.min(most[choice.job]).into(), u128::min);
            usage()
                .zip(&mut left)
                .for_each(|(used, left)| *left -= used * copies);
            taken[form] = copies as u64;
            most[choice.job] -= taken[form];
        }
        taken
    }

    /// The best whole copies that a short search finds, and a bound of at most `known`.
    fn branch(&self, known: u64, deadline: Deadline<'_>) -> (Option<Vec<u64>>, u64) {
        let (mut program, mut columns, mut value) = (Program::default(), Vec::new(), Terms::new());
        for forms in self.choices.chunk_by(|a, b| a.job == b.job) {
            let mut taken = Terms::new();
            for choice in forms {
                let column = program.var(choice.most, 0, String::new);
                value.push((column, -signed(choice.weight)));
                taken.push((column, 1));
                columns.push((column, choice.most));
            }
            program.at_most(taken, signed(self.most[forms[0].job]), String::new);
        }
        for (row, &available) in self.rows.iter().zip(&self.available) {
            add_row(&mut program, row, available, &columns);
        }
        program.minimise(value, -signed(known));
        match bounded(&program, BRANCH_NODES, deadline) {
            (Outcome::Found(values, _), bound) => {
                let taken = values.into_iter().map(i64::unsigned_abs);
                (Some(taken.collect()), bound.unsigned_abs())
            }
            _ => (None, known),
        }
    }
}

/// What each row has in the relaxation, so that a small job's share is not dropped as noise.
const ROW: f64 = 1e4;

fn add_row(program: &mut Program, row: &Total, available: u128, columns: &[(Var, u64)]) {
    // Dropping the same low bits from every number keeps the row true.
    let shift = row.available.max(1).ilog2().saturating_sub(60);
    let used = columns
        .iter()
        .zip(&row.usage)
        .filter(|((_, most), usage)| **usage > 0 && *most > 0);
    let terms = used.map(|(&(column, _), usage)| (column, (usage >> shift) as i64));
    let (terms, available) = (terms.collect(), (available >> shift) as u64);
    if row.in_bytes {
        program.fit_in(terms, available, String::new);
    } else {
        program.at_most(terms, signed(available), String::new);
    }
}
