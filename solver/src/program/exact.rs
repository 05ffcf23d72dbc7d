//! Capacity rows rewritten with small coefficients, so that no tolerance can hide a byte.

use super::{Program, Row, Terms, scaled};
use itertools::Itertools;

/// With more ways to fill a capacity than this, digits make the smaller program.
const MOST_FILLINGS: usize = 2048;

/// Every way to take so many of each size, up to its limit, that leaves room for no more.
fn fillings(sizes: &[(i64, i64)], capacity: i64) -> Option<Vec<Vec<i64>>> {
    let mut partial = vec![(Vec::new(), capacity)];
    for &(size, limit) in sizes {
        for (counts, left) in std::mem::take(&mut partial) {
            for count in 0..=limit.min(left / size) {
                partial.push(([&counts[..], &[count]].concat(), left - count * size));
                (partial.len() <= MOST_FILLINGS).then_some(())?;
            }
        }
    }
    partial.retain(|(counts, left)| {
        counts
            .iter()
            .zip(sizes)
            .all(|(count, (size, limit))| count == limit || size > left)
    });
    Some(partial.into_iter().map(|(counts, _)| counts).collect())
}

impl Program {
    /// The same program, with more columns and no row in bytes.
    pub(super) fn exact(&self) -> Self {
        let (in_bytes, rows) = self
            .rows
            .iter()
            .cloned()
            .partition::<Vec<_>, _>(|row| row.in_bytes);
        let mut exact = Self {
            rows,
            names: None,
            ..self.clone()
        };
        for row in &in_bytes {
            if exact.add_fillings(row).is_none() {
                exact.add_digits(row);
            }
        }
        exact
    }

    /// The columns of each size are bounded by one filling of the capacity.
    fn add_fillings(&mut self, row: &Row) -> Option<()> {
        let by_size = row
            .terms
            .iter()
            .filter(|(_, size)| *size > 0)
            .map(|&(var, size)| (size, (var, 1)));
        let by_size = by_size
            .into_group_map()
            .into_iter()
            .sorted_by_key(|(size, _)| -size)
            .collect_vec();
        let limit = |terms: &Terms| {
            terms
                .iter()
                .map(|(var, _)| self.uppers[var.index()])
                .fold(0, i64::saturating_add)
        };
        let sizes = by_size
            .iter()
            .map(|(size, terms)| (*size, limit(terms)))
            .collect_vec();
        let fillings = fillings(&sizes, row.most)?;
        let chosen: Terms = fillings
            .iter()
            .map(|_| (self.var(1, 0, String::new), 1))
            .collect();
        for (index, (_, terms)) in by_size.iter().enumerate() {
            let counts = chosen
                .iter()
                .zip(&fillings)
                .map(|(&(var, _), counts)| (var, counts[index]));
            let counts: Terms = counts.filter(|(_, count)| *count > 0).collect();
            self.at_most(
                terms.iter().copied().chain(scaled(&counts, -1)).collect(),
                0,
                String::new,
            );
        }
        self.at_most(chosen, 1, String::new);
        Some(())
    }

    /// The row digit by digit, with carries.
    fn add_digits(&mut self, row: &Row) {
        const BITS: u32 = 12;
        let largest = row
            .terms
            .iter()
            .map(|(_, size)| *size)
            .fold(row.most, i64::max);
        let most_carry = row
            .terms
            .iter()
            .map(|(var, _)| self.uppers[var.index()])
            .fold(1, i64::saturating_add);
        let (top, mut carry) = (largest.max(1).ilog2() / BITS, None);
        for place in 0..=top {
            let digit = |number: i64| (number >> (BITS * place)) & ((1 << BITS) - 1);
            let mut terms: Terms = row
                .terms
                .iter()
                .map(|&(var, size)| (var, digit(size)))
                .collect();
            terms.extend(carry.map(|carry| (carry, 1)));
            carry = (place < top).then(|| self.var(most_carry as u64, 0, String::new));
            terms.extend(carry.map(|carry| (carry, -(1 << BITS))));
            self.at_most(terms, digit(row.most), String::new);
        }
    }
}
