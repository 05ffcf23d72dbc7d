//! A linear program that gains columns, and tells what its rows are worth.
//!
//! It works in floating point and proves nothing. A bound is worked out anew from its prices.

use crate::deadline::Deadline;
use highs::{ColProblem, HighsModelStatus, Model, Row, Sense};

/// From zero to `most` of it may be taken.
pub struct Column {
    pub gain: f64,
    pub most: f64,
    /// What one takes of each row.
    pub terms: Vec<(usize, f64)>,
}

/// The most gain within rows that each have a limit.
pub struct Linear {
    model: Option<Model>,
    rows: Vec<Row>,
}

pub struct Optimum {
    /// By column.
    pub values: Vec<f64>,
    /// By row, and never negative.
    pub prices: Vec<f64>,
}

fn named(rows: &[Row], terms: Vec<(usize, f64)>) -> impl Iterator<Item = (Row, f64)> {
    terms.into_iter().map(|(row, taken)| (rows[row], taken))
}

impl Linear {
    pub fn new(
        limits: impl IntoIterator<Item = f64>,
        columns: impl IntoIterator<Item = Column>,
    ) -> Self {
        let mut problem = ColProblem::new();
        let rows = limits.into_iter().map(|limit| problem.add_row(..=limit));
        let rows: Vec<Row> = rows.collect();
        for Column { gain, most, terms } in columns {
            problem.add_column(-gain, 0.0..=most, named(&rows, terms));
        }
        let mut model = problem.try_optimise(Sense::Minimise).ok();
        if let Some(model) = &mut model {
            model.set_option("threads", 1);
            model.set_option("presolve", "off");
        }
        Self { model, rows }
    }

    pub fn add(&mut self, Column { gain, most, terms }: Column) {
        const PRIMAL: i32 = 4;
        if let Some(model) = &mut self.model {
            // The last basis stays feasible.
            model.set_option("simplex_strategy", PRIMAL);
            let added = model.try_add_column(-gain, 0.0..=most, named(&self.rows, terms));
            self.model.take_if(|_| added.is_err());
        }
    }

    /// Solves it from the last basis. A solve is short, so the deadline is asked only before it.
    pub fn solve(&mut self, deadline: Deadline<'_>) -> Option<Optimum> {
        deadline.check().ok()?;
        let solved = self.model.take()?.try_solve().ok()?;
        let (status, solution) = (solved.status(), solved.get_solution());
        self.model = Some(solved.into());
        let prices = solution.dual_rows().iter().map(|dual| (-dual).max(0.0));
        (status == HighsModelStatus::Optimal).then(|| Optimum {
            values: solution.columns().to_vec(),
            prices: prices.collect(),
        })
    }
}
