//! Sibling slots that can share a node in too many ways to list.
//!
//! The program then counts nodes and instances, and ties them by rows that every node obeys. Dealing
//! a solution out to its nodes either succeeds, or yields a further such row that it breaks.

use crate::deadline::Deadline;
use crate::program::{Outcome, Program, Terms, Var, bounded, optimise, relax, signed};
use itertools::Itertools;
use warren_model::plan::Stop;
use warren_model::syntax::gcd;

/// The worth of one node. It has many divisors, so that simple fractions of it are whole.
const NODE: u64 = 1_441_440;
const BRANCH_NODES: i32 = 5000;

/// `weights . instances <= most` on each node that has `spare` left.
#[derive(Debug, Clone)]
pub struct Cut {
    pub spare: Vec<u64>,
    pub weights: Vec<u64>,
    pub most: u64,
    /// It only steers away from a solution that could not be dealt out, and may cut off others.
    pub is_guess: bool,
}

/// Why instances were not dealt out.
pub enum Undealt {
    Breaks(Cut),
    GaveUp(Stop),
}

impl From<Stop> for Undealt {
    fn from(stop: Stop) -> Self {
        Self::GaveUp(stop)
    }
}

/// The loose leaves, on nodes that have the same left for them.
pub struct Bins<'a> {
    /// By leaf and type.
    pub sizes: Vec<Vec<u64>>,
    /// The most instances of each leaf on one node.
    pub most: Vec<u64>,
    pub spare: &'a [u64],
    pub deadline: Deadline<'a>,
}

fn dot(a: &[u64], b: &[u64]) -> u128 {
    a.iter()
        .zip(b)
        .map(|(&a, &b)| u128::from(a) * u128::from(b))
        .sum()
}

pub fn weighted(columns: &[Var], weights: impl IntoIterator<Item = u64>) -> Terms {
    let terms = columns
        .iter()
        .zip(weights)
        .filter(|(_, weight)| *weight > 0);
    terms
        .map(|(&column, weight)| (column, signed(weight)))
        .collect()
}

fn negated(terms: Terms) -> Terms {
    crate::program::scaled(&terms, -1).collect()
}

impl Bins<'_> {
    /// The rows to begin with: one for each type and one for each leaf.
    pub fn rows(&self) -> impl Iterator<Item = (Vec<u64>, u64)> + '_ {
        let by_type = self.spare.iter().enumerate().map(|(kind, &spare)| {
            let sizes = || self.sizes.iter().map(|size| size[kind]);
            // Rounding all to a coarser unit keeps the row true and its numbers small.
            let unit = sizes().fold(0, gcd).max(spare >> 16).max(1);
            (
                sizes().map(|size| size.min(spare) / unit).collect(),
                spare / unit,
            )
        });
        by_type.chain((0..self.most.len()).map(|leaf| (self.only(leaf, 1), self.most[leaf])))
    }

    fn only(&self, leaf: usize, instances: u64) -> Vec<u64> {
        let mut filling = vec![0; self.most.len()];
        filling[leaf] = instances;
        filling
    }

    /// The instances of each leaf on each of `nodes` nodes at most, that together cover `wanted`.
    pub fn deal(&self, wanted: &[u64], nodes: u64) -> Result<Vec<Vec<u64>>, Undealt> {
        let mut fillings = (0..wanted.len())
            .map(|leaf| self.only(leaf, self.most[leaf]))
            .collect_vec();
        let weights = self.add_fillings(&mut fillings, wanted, nodes)?;
        let times = self.fewest(&fillings, wanted)?;
        let rounded = |shift: f64| {
            let each = fillings.iter().zip(&times);
            each.flat_map(|(filling, times)| vec![filling.clone(); (times + shift) as usize])
                .collect_vec()
        };
        // Rounding up may do. Otherwise what rounding down leaves is small, and is solved node by node.
        for mut dealt in [1.0 - 1e-6, 1e-6, -1.0].map(rounded) {
            let Some(free) = nodes.checked_sub(dealt.len() as u64) else {
                continue;
            };
            let short = |(leaf, wanted): (usize, &u64)| {
                wanted.saturating_sub(dealt.iter().map(|filling| filling[leaf]).sum())
            };
            if let Some(rest) =
                self.node_by_node(&wanted.iter().enumerate().map(short).collect_vec(), free)
            {
                dealt.extend(rest);
                return Ok(dealt);
            }
        }
        self.deadline.check()?;
        let most = dot(&weights, wanted)
            .div_ceil(nodes.into())
            .saturating_sub(1) as u64;
        Err(self.breaks(weights, most, true))
    }

    fn breaks(&self, weights: Vec<u64>, most: u64, is_guess: bool) -> Undealt {
        Undealt::Breaks(Cut {
            spare: self.spare.to_vec(),
            weights,
            most,
            is_guess,
        })
    }

    /// Adds fillings until fractions of them cover `wanted` on so many nodes. Returns the last prices.
    fn add_fillings(
        &self,
        fillings: &mut Vec<Vec<u64>>,
        wanted: &[u64],
        nodes: u64,
    ) -> Result<Vec<u64>, Undealt> {
        loop {
            let (weights, unit) = self.prices(fillings, wanted)?;
            let total = dot(&weights, wanted);
            if total * u128::from(unit) <= u128::from(NODE) * u128::from(nodes) {
                return Ok(weights);
            }
            let heaviest = self.heaviest(&weights)?;
            let most = dot(&weights, &heaviest);
            if fillings.iter().all(|known| dot(&weights, known) < most) {
                fillings.push(heaviest);
            } else if total > most * u128::from(nodes) {
                return Err(self.breaks(weights, most as u64, false));
            } else {
                return Ok(weights);
            }
        }
    }

    fn relax(&self, program: &Program) -> Result<Vec<f64>, Stop> {
        let point = relax(program, self.deadline).ok().flatten();
        self.deadline.check()?;
        point.ok_or(Stop::Numerics)
    }

    /// The prices, and their unit, at which `wanted` is dearest while no filling is worth more than a node.
    fn prices(&self, fillings: &[Vec<u64>], wanted: &[u64]) -> Result<(Vec<u64>, u64), Stop> {
        let mut program = Program::default();
        let price = |&wanted: &u64| program.var(wanted.min(1) * NODE, 0, String::new);
        let columns = wanted.iter().map(price).collect_vec();
        for filling in fillings {
            program.at_most(
                weighted(&columns, filling.iter().copied()),
                signed(NODE),
                String::new,
            );
        }
        program.minimise(
            negated(weighted(&columns, wanted.iter().copied())),
            i64::MIN,
        );
        let prices = self
            .relax(&program)?
            .into_iter()
            .map(|price| price.round() as u64)
            .collect_vec();
        let unit = prices.iter().copied().fold(0, gcd).max(1);
        Ok((prices.iter().map(|price| price / unit).collect(), unit))
    }

    /// How often to use each filling, in fractions, for the fewest nodes.
    fn fewest(&self, fillings: &[Vec<u64>], wanted: &[u64]) -> Result<Vec<f64>, Stop> {
        let mut program = Program::default();
        let most = wanted.iter().sum();
        let columns = fillings
            .iter()
            .map(|_| program.var(most, 0, String::new))
            .collect_vec();
        for (leaf, &wanted) in wanted.iter().enumerate() {
            let held = weighted(&columns, fillings.iter().map(|filling| filling[leaf]));
            program.at_least(&held, signed(wanted), String::new);
        }
        program.minimise(columns.iter().map(|&column| (column, 1)).collect(), 0);
        self.relax(&program)
    }

    /// Columns for the instances on one node.
    fn add_node(&self, program: &mut Program, most: &[u64]) -> Vec<Var> {
        let uppers = self.most.iter().zip(most);
        let columns = uppers
            .map(|(a, b)| program.var(*a.min(b), 0, String::new))
            .collect_vec();
        for (kind, &spare) in self.spare.iter().enumerate() {
            let taken = weighted(&columns, self.sizes.iter().map(|size| size[kind]));
            program.fit_in(taken, spare, String::new);
        }
        columns
    }

    fn heaviest(&self, weights: &[u64]) -> Result<Vec<u64>, Stop> {
        let mut program = Program::default();
        let columns = self.add_node(&mut program, &self.most);
        program.minimise(
            negated(weighted(&columns, weights.iter().copied())),
            -(dot(weights, &self.most) as i64),
        );
        match optimise(&program, self.deadline) {
            Outcome::Found(values, None) => {
                Ok(values.into_iter().map(|value| value as u64).collect())
            }
            Outcome::Found(_, Some(stop)) | Outcome::GaveUp(stop) => Err(stop),
            Outcome::Infeasible(_) => Err(Stop::Numerics),
        }
    }

    fn node_by_node(&self, wanted: &[u64], nodes: u64) -> Option<Vec<Vec<u64>>> {
        if wanted.iter().all(|&wanted| wanted == 0) {
            return Some(Vec::new());
        }
        let mut program = Program::default();
        let nodes = (0..nodes)
            .map(|_| self.add_node(&mut program, wanted))
            .collect_vec();
        for (leaf, &wanted) in wanted.iter().enumerate() {
            let held = nodes.iter().map(|node| (node[leaf], 1)).collect_vec();
            program.at_least(&held, signed(wanted), String::new);
        }
        let (Outcome::Found(values, _), _) = bounded(&program, BRANCH_NODES, self.deadline) else {
            return None;
        };
        let filling = |node: &Vec<Var>| {
            node.iter()
                .map(|column| values[column.index()] as u64)
                .collect()
        };
        Some(nodes.iter().map(filling).collect())
    }
}
