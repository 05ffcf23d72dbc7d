//! The most that one rabbit's nodes are worth, when nodes of each size have a price.

use warren_model::Bytes;

/// A knapsack of both bytes and nodes, solved for every rabbit at once.
pub struct Knapsack {
    /// A unit has two to this power of bytes.
    shift: u32,
    /// By nodes and then by units of bytes.
    best: Vec<Vec<f32>>,
}

/// Which way a size between two units goes.
#[derive(Clone, Copy)]
pub enum Rounding {
    /// No rabbit holds more than the table says.
    Down,
    /// Every rabbit can hold what the table says.
    Up,
}

impl Knapsack {
    /// For rabbits of up to `free` bytes and `nodes` nodes, in up to so many steps of bytes.
    pub fn new(
        priced: impl IntoIterator<Item = (Bytes, f32)>,
        (free, nodes): (Bytes, u64),
        steps: u64,
        rounding: Rounding,
    ) -> Self {
        let unit = free.0.div_ceil(steps).next_power_of_two();
        let units = |size: Bytes| match rounding {
            Rounding::Down => size.0 / unit,
            Rounding::Up => size.0.div_ceil(unit),
        };
        let mut items: Vec<_> = priced
            .into_iter()
            .filter(|(size, _)| units(*size) <= free.0 / unit)
            .map(|(size, price)| (units(size) as usize, price))
            .collect();
        // A size that is worth no more than a smaller one is never needed.
        items.sort_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
        let mut highest = 0.0;
        items.retain(|&(_, price)| {
            let is_higher = price > highest;
            highest = price.max(highest);
            is_higher
        });
        let mut best = vec![vec![0.0; (free.0 / unit) as usize + 1]];
        for fewer in 0..nodes as usize {
            let mut more = best[fewer].clone();
            for &(size, price) in &items {
                for (with, without) in more[size..].iter_mut().zip(&best[fewer]) {
                    // Unlike `max`, this is one vector instruction.
                    let worth = without + price;
                    *with = if worth > *with { worth } else { *with };
                }
            }
            best.push(more);
        }
        Self {
            shift: unit.ilog2(),
            best,
        }
    }

    pub fn best(&self, free: Bytes, nodes: u64) -> f32 {
        self.best[nodes as usize][(free.0 >> self.shift) as usize]
    }
}
