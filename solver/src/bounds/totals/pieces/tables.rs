//! The dearest way to cut a chassis into pieces, and the cheapest way to join pieces into a copy.

use itertools::Itertools;

#[derive(PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Host {
    /// The slots that each holds, the most first.
    pub nodes: Vec<usize>,
    pub payments: usize,
}

/// Pieces of one chassis.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Cut {
    /// Their slots, ascending.
    pub pieces: Vec<usize>,
    /// So many of its roomiest nodes hold them, and have so many slots in all.
    pub nodes: usize,
    pub slots: usize,
}

/// The dearest pieces that nodes can be cut into.
pub(super) struct Cuts {
    /// By payments and then by slots: their worth, and the size of one piece.
    best: Vec<Vec<(u64, usize)>>,
}

impl Cuts {
    pub fn new(prices: &[u64], (slots, payments): (usize, usize)) -> Self {
        let mut best = vec![vec![(0, 0); slots + 1]];
        for fewer in 0..payments.min(slots) {
            let cut = |slots: usize| {
                let sizes = 1..prices.len().min(slots + 1);
                let options = sizes.map(|size| (prices[size] + best[fewer][slots - size].0, size));
                options.max().unwrap_or_default()
            };
            best.push((0..=slots).map(cut).collect());
        }
        Self { best }
    }

    pub fn of(
        &self,
        Host {
            nodes,
            payments: room,
        }: &Host,
    ) -> Cut {
        // After each node and by payments: their worth, and how many that node takes.
        let mut steps = vec![vec![(0, 0); room + 1]];
        for (before, &slots) in nodes.iter().enumerate() {
            let share = |room: usize| {
                let own = 0..=room.min(slots).min(self.best.len() - 1);
                let options =
                    own.map(|own| (steps[before][room - own].0 + self.best[own][slots].0, own));
                options.max().unwrap_or_default()
            };
            steps.push((0..=*room).map(share).collect());
        }
        let (mut room, mut pieces, mut used) = (*room, Vec::new(), 0);
        for (step, &(mut slots)) in steps[1..].iter().zip(nodes).rev() {
            let own = step[room].1;
            (room, used) = (room - own, used + usize::from(own > 0));
            for left in (1..=own).rev() {
                pieces.push(self.best[left][slots].1);
                slots -= self.best[left][slots].1;
            }
        }
        Cut {
            pieces: pieces
                .into_iter()
                .filter(|&size| size > 0)
                .sorted()
                .collect(),
            nodes: used,
            slots: nodes[..used].iter().sum(),
        }
    }
}

/// By slots: the least that pieces which have so many cost, and the size of one of them.
pub(super) struct Covers(Vec<(u64, usize)>);

impl Covers {
    pub fn new(prices: &[u64], slots: usize) -> Self {
        let mut best = vec![(0, 0)];
        for slots in 1..=slots {
            let options = (1..prices.len())
                .rev()
                .map(|size| (prices[size] + best[slots.saturating_sub(size)].0, size));
            best.push(options.min_by_key(|(cost, _)| *cost).unwrap_or_default());
        }
        Self(best)
    }

    pub fn least(&self) -> u64 {
        self.0[self.0.len() - 1].0
    }

    /// The cheapest copy that has a piece of one size, ascending.
    pub fn with(&self, size: usize) -> Vec<usize> {
        let (mut pieces, mut short) = (vec![size], self.0.len() - 1 - size);
        while short > 0 {
            pieces.push(self.0[short].1);
            short = short.saturating_sub(self.0[short].1);
        }
        pieces.into_iter().sorted().collect()
    }
}
