//! The most valuable jobs that the totals allow.

use super::{Total, Totals};
use crate::deadline::Deadline;
use crate::program::{Outcome, Program, Terms, Var, bounded, signed};
use itertools::Itertools;
use warren_model::demand::Requirement;
use warren_model::syntax::gcd;

/// The search is cut off by nodes, not time, so that it repeats exactly.
const BRANCH_NODES: i32 = 300;

fn add_row(program: &mut Program, row: &Total, columns: &[(Var, u64)], margin: f64) {
    let mut available = row.available;
    if row.constraint == Requirement::Capacity {
        available -= (available as f64 * margin) as u128;
    }
    // Dropping the same low bits from every number keeps the row true.
    let shift = available.max(1).ilog2().saturating_sub(60);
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

impl Totals {
    /// The copies of each job to take, and a bound on the value of any. `jobs` has their weights and copies.
    ///
    /// `margin` holds back that share of the storage; the bound is then only of that smaller machine.
    pub fn select(
        &self,
        jobs: &[(u64, u64)],
        margin: f64,
        deadline: Deadline<'_>,
    ) -> (Vec<u64>, u64) {
        let unit = jobs.iter().map(|(weight, _)| *weight).fold(0, gcd).max(1);
        let most = jobs
            .iter()
            .enumerate()
            .map(|(job, &(_, copies))| copies.min(self.most_copies(job)))
            .collect_vec();
        let (mut program, mut columns, mut value, mut all) =
            (Program::default(), Vec::new(), Terms::new(), 0);
        for ((forms, (weight, _)), &most) in self.forms.iter().zip(jobs).zip(&most) {
            for form in forms.clone() {
                let most = most.min(self.most_in_form(form));
                let column = program.var(most, 0, String::new);
                value.push((column, -signed(weight / unit)));
                columns.push((column, most));
            }
            let taken = columns[forms.clone()]
                .iter()
                .map(|&(column, _)| (column, 1));
            program.at_most(taken.collect(), signed(most), String::new);
            all += weight / unit * most;
        }
        for row in &self.rows {
            add_row(&mut program, row, &columns, margin);
        }
        program.minimise(value, -signed(all));
        let (Outcome::Found(values, _), bound) = bounded(&program, BRANCH_NODES, deadline) else {
            return (most, all * unit);
        };
        let copies = self
            .forms
            .iter()
            .map(|forms| values[forms.clone()].iter().sum::<i64>() as u64);
        (copies.collect(), bound.unsigned_abs() * unit)
    }
}
