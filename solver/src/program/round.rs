//! Rounds a point of the relaxation to integers that meet its rows.

use super::{Terms, sum};
use rustc_hash::FxHashMap;

/// With more fractional columns than this, their roundings are not all tried.
const FEW_COLUMNS: usize = 8;

/// What each row has left, and what raising a fractional column by one takes of it.
struct Slack {
    rows: Vec<i128>,
    effects: FxHashMap<usize, Vec<(usize, i128)>>,
}

/// The fractional columns to raise from their `floors`, so that `terms <= most` may hold in each row.
pub(super) fn raised(
    rows: &[(&Terms, i64)],
    floors: &[i64],
    fractional: &[usize],
    costs: &[i64],
) -> Vec<usize> {
    let mut slack = Slack {
        rows: rows
            .iter()
            .map(|(terms, most)| i128::from(*most) - sum(terms, floors))
            .collect(),
        effects: fractional
            .iter()
            .map(|&column| (column, Vec::new()))
            .collect(),
    };
    for (row, (terms, _)) in rows.iter().enumerate() {
        for &(var, coefficient) in *terms {
            if let Some(effect) = slack.effects.get_mut(&var.index()) {
                effect.push((row, coefficient.into()));
            }
        }
    }
    if fractional.len() > FEW_COLUMNS {
        slack.helpful(fractional)
    } else {
        slack.cheapest(fractional, costs)
    }
}

impl Slack {
    fn raise(&mut self, column: usize, step: i128) {
        for &(row, coefficient) in &self.effects[&column] {
            self.rows[row] -= step * coefficient;
        }
    }

    /// In order, whatever helps a broken row and breaks no other.
    fn helpful(mut self, fractional: &[usize]) -> Vec<usize> {
        let mut raised = Vec::new();
        for &column in fractional {
            let mut effect = self.effects[&column]
                .iter()
                .map(|&(row, taken)| (self.rows[row], taken));
            if effect.clone().any(|(slack, taken)| taken < 0 && slack < 0)
                && effect.all(|(slack, taken)| taken <= 0 || slack >= taken)
            {
                self.raise(column, 1);
                raised.push(column);
            }
        }
        raised
    }

    fn cheapest(mut self, fractional: &[usize], costs: &[i64]) -> Vec<usize> {
        let touched: Vec<usize> = self
            .effects
            .values()
            .flatten()
            .map(|(row, _)| *row)
            .collect();
        let chosen = |mask: u32| {
            let set = fractional
                .iter()
                .enumerate()
                .filter(move |(bit, _)| mask >> bit & 1 == 1);
            set.map(|(_, &column)| column)
        };
        let is_feasible = |&mask: &u32| {
            chosen(mask).for_each(|column| self.raise(column, 1));
            let feasible = touched.iter().all(|&row| self.rows[row] >= 0);
            chosen(mask).for_each(|column| self.raise(column, -1));
            feasible
        };
        let cost = |&mask: &u32| chosen(mask).map(|column| costs[column]).sum::<i64>();
        let cheapest = (0..1 << fractional.len())
            .filter(is_feasible)
            .min_by_key(cost);
        chosen(cheapest.unwrap_or(0)).collect()
    }
}
