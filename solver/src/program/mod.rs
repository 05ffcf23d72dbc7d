//! An integer program with exact coefficients, and how it is solved.

mod exact;
mod highs;
mod instance;
mod linear;
mod optimise;
mod round;
mod start;

pub use highs::write_model;
pub use linear::{Column, Linear, Optimum};
pub use optimise::{Empty, Outcome, bounded, optimise, relax};
pub use start::hoped_for;

use warren_model::syntax::gcd;

/// No tolerance hides a unit in a row of numbers up to this one.
const EXACT: u64 = 1 << 16;

/// A column: an integer from zero to its upper bound.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Var(u32);

impl Var {
    pub fn index(self) -> usize {
        self.0 as usize
    }
}

pub type Terms = Vec<(Var, i64)>;

/// `terms <= most`.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Row {
    terms: Terms,
    most: i64,
    /// It is in bytes, and reaches HiGHS in GiB. What HiGHS finds is rechecked in bytes.
    in_bytes: bool,
}

/// A sum to minimise.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Goal {
    terms: Terms,
    /// No solution has less.
    least: i64,
    /// No solution has less while the earlier goals are at their `least`.
    hope: i64,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Program {
    uppers: Vec<i64>,
    /// Costs that break ties between equally good solutions.
    ties: Vec<i64>,
    /// The first so many columns decide the shape of a solution, so a dive fixes them first.
    leading: usize,
    rows: Vec<Row>,
    /// In order of priority.
    goals: Vec<Goal>,
    /// Column and row names, kept only for export.
    names: Option<[Vec<String>; 2]>,
}

/// A count as a coefficient. Screening has refused counts this large, so none is cut short.
pub fn signed(count: u64) -> i64 {
    count.min(1 << 62) as i64
}

pub fn scaled(terms: &[(Var, i64)], factor: i64) -> impl Iterator<Item = (Var, i64)> + '_ {
    terms
        .iter()
        .map(move |&(var, coefficient)| (var, coefficient.saturating_mul(factor)))
}

fn sum(terms: &[(Var, i64)], values: &[i64]) -> i128 {
    terms
        .iter()
        .map(|&(var, coefficient)| i128::from(coefficient) * i128::from(values[var.index()]))
        .sum()
}

impl Program {
    pub fn named() -> Self {
        Self {
            names: Some(Default::default()),
            ..Self::default()
        }
    }

    pub fn var(&mut self, upper: u64, tie: i64, name: impl FnOnce() -> String) -> Var {
        if let Some([columns, _]) = &mut self.names {
            columns.push(name());
        }
        self.uppers.push(signed(upper));
        self.ties.push(tie);
        Var(self.uppers.len() as u32 - 1)
    }

    fn push(&mut self, row: Row, name: impl FnOnce() -> String) {
        let highest = row.terms.iter().map(|&(var, coefficient)| {
            i128::from(coefficient.max(0)) * i128::from(self.uppers[var.index()])
        });
        // A row that the bounds already imply only slows the solver.
        if highest.fold(0, i128::saturating_add) > i128::from(row.most) {
            if let Some([_, rows]) = &mut self.names {
                rows.push(name());
            }
            self.rows.push(row);
        }
    }

    pub fn at_most(&mut self, terms: Terms, most: i64, name: impl FnOnce() -> String) {
        self.push(
            Row {
                terms,
                most,
                in_bytes: false,
            },
            name,
        );
    }

    pub fn at_least(&mut self, terms: &[(Var, i64)], least: i64, name: impl FnOnce() -> String) {
        self.at_most(scaled(terms, -1).collect(), -least, name);
    }

    /// `smaller <= factor * larger`.
    pub fn bound_by(
        &mut self,
        smaller: &[(Var, i64)],
        factor: u64,
        larger: &[(Var, i64)],
        name: impl FnOnce() -> String,
    ) {
        self.at_most(
            smaller
                .iter()
                .copied()
                .chain(scaled(larger, -signed(factor)))
                .collect(),
            0,
            name,
        );
    }

    /// A capacity row, whose coefficients are sizes and may be too large for a tolerance.
    pub fn fit_in(&mut self, mut terms: Terms, free: u64, name: impl FnOnce() -> String) {
        let unit = terms
            .iter()
            .map(|&(_, size)| size as u64)
            .fold(0, gcd)
            .max(1);
        let in_bytes = free / unit > EXACT;
        let unit = if in_bytes { 1 } else { unit };
        let most = signed(free / unit);
        for (_, size) in &mut terms {
            // Sizes past the capacity all bar their columns alike.
            *size = (*size / unit as i64).min(most + 1);
        }
        self.push(
            Row {
                terms,
                most,
                in_bytes,
            },
            name,
        );
    }

    /// Adds a goal below those that it has.
    pub fn minimise(&mut self, terms: Terms, least: i64) {
        self.goals.push(Goal {
            terms,
            least,
            hope: least,
        });
    }

    /// Adds a goal that is at least zero, and at least `hope` while the others are at their least.
    pub fn minimise_given_least(&mut self, terms: Terms, hope: i64) {
        self.goals.push(Goal {
            terms,
            least: 0,
            hope,
        });
    }

    /// Marks the columns so far as the leading ones.
    pub fn lead(&mut self) {
        self.leading = self.columns();
    }

    pub fn columns(&self) -> usize {
        self.uppers.len()
    }

    /// Whether these values meet every row and bound, in exact arithmetic.
    fn admits(&self, values: &[i64]) -> bool {
        values
            .iter()
            .zip(&self.uppers)
            .all(|(value, upper)| (0..=*upper).contains(value))
            && self
                .rows
                .iter()
                .all(|row| sum(&row.terms, values) <= i128::from(row.most))
    }
}
