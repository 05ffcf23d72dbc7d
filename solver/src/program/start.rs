//! An integer point of a small program, from its rows alone.
//!
//! It only saves HiGHS the work: the point counts if it meets every row and each goal's proven bound.

use super::{EXACT, Program};

/// In larger programs it seldom succeeds, and costs as much as the relaxation.
const MOST_COLUMNS: usize = 400;
/// Sums of numbers up to this one, times [`EXACT`], cannot overflow.
const LARGEST: i64 = 1 << 32;

struct Point<'a> {
    program: &'a Program,
    values: Vec<i64>,
    /// What each row has left.
    slack: Vec<i64>,
    /// By column, the rows that it is in with its coefficients.
    effects: Vec<(usize, i64)>,
    starts: Vec<usize>,
}

/// A point at which each goal is at its hope, and which no exchange of two columns makes cheaper in ties.
pub fn hoped_for(program: &Program) -> Option<Vec<i64>> {
    let mut point = Point::zero(program)?;
    point.cover()?;
    while point.exchange() {}
    point
        .slack
        .iter()
        .all(|&left| left >= 0)
        .then_some(point.values)
}

impl<'a> Point<'a> {
    fn zero(program: &'a Program) -> Option<Self> {
        let columns = program.columns();
        let rows = program.rows.iter().map(|row| (&row.terms, row.most));
        let rows = rows.chain(program.goals.iter().map(|goal| (&goal.terms, goal.hope)));
        let is_small = |(terms, most): (&super::Terms, i64)| {
            most.abs() <= LARGEST && terms.iter().all(|(_, each)| each.unsigned_abs() <= EXACT)
        };
        (columns <= MOST_COLUMNS && rows.clone().all(is_small)).then_some(())?;
        let mut starts = vec![0; columns + 1];
        for (var, _) in rows.clone().flat_map(|(terms, _)| terms) {
            starts[var.index()] += 1;
        }
        for column in 1..=columns {
            starts[column] += starts[column - 1];
        }
        let mut effects = vec![(0, 0); starts[columns]];
        for (row, (terms, _)) in rows.clone().enumerate() {
            for &(var, coefficient) in terms {
                starts[var.index()] -= 1;
                effects[starts[var.index()]] = (row, coefficient);
            }
        }
        Some(Self {
            program,
            values: vec![0; columns],
            slack: rows.map(|(_, most)| most).collect(),
            effects,
            starts,
        })
    }

    fn effects(&self, column: usize) -> &[(usize, i64)] {
        &self.effects[self.starts[column]..self.starts[column + 1]]
    }

    fn shift(&mut self, column: usize, step: i64) {
        self.values[column] += step;
        for &(row, each) in &self.effects[self.starts[column]..self.starts[column + 1]] {
            self.slack[row] -= step * each;
        }
    }

    /// How far a column can rise without breaking a row.
    fn room(&self, column: usize) -> i64 {
        let taking = self.effects(column).iter().filter(|(_, each)| *each > 0);
        let most = self.program.uppers[column].min(LARGEST) - self.values[column];
        taking.fold(most, |most, &(row, each)| most.min(self.slack[row] / each))
    }

    fn can_rise(&self, column: usize) -> bool {
        let has_room = |&(row, each): &(usize, i64)| each <= 0 || each <= self.slack[row];
        self.values[column] < self.program.uppers[column].min(LARGEST)
            && self.effects(column).iter().all(has_room)
    }

    /// Raises whichever column does most for the rows that are short, until none is.
    fn cover(&mut self) -> Option<()> {
        let worth: Vec<f64> = self.slack.iter().map(|&left| 1.0 / left as f64).collect();
        while self.slack.iter().any(|&left| left < 0) {
            let helped = |column: usize| {
                let effects = self.effects(column).iter();
                effects.filter(|&&(row, each)| each < 0 && self.slack[row] < 0)
            };
            let mut best = None;
            for column in (0..self.values.len()).filter(|&column| self.can_rise(column)) {
                let help = helped(column).map(|&(row, each)| each as f64 * worth[row]);
                let merit = (help.sum::<f64>(), -self.program.ties[column]);
                if merit.0 > 0.0 && best.is_none_or(|(most, _)| merit > most) {
                    best = Some((merit, column));
                }
            }
            let (_, column) = best?;
            let useful = helped(column).map(|&(row, each)| self.slack[row] / each);
            self.shift(column, useful.min()?.min(self.room(column)).max(1));
        }
        Some(())
    }

    /// Makes the exchange that saves most for the slack that it uses, as often as it can be made.
    fn exchange(&mut self) -> bool {
        let (ties, mut best) = (&self.program.ties, None::<(f64, usize, Option<usize>, i64)>);
        for from in 0..self.values.len() {
            if self.values[from] == 0 || ties[from] <= 0 {
                continue;
            }
            let cheaper = (0..ties.len()).filter(|&to| ties[to] < ties[from]);
            for to in std::iter::once(None).chain(cheaper.map(Some)) {
                let Some(times) = self.times(from, to) else {
                    continue;
                };
                let saved = (ties[from] - to.map_or(0, |to| ties[to])) as f64;
                if best.is_none_or(|(most, ..)| saved * times.share > most) {
                    best = Some((saved * times.share, from, to, times.whole));
                }
            }
        }
        let Some((_, from, to, times)) = best else {
            return false;
        };
        self.shift(from, -times);
        to.inspect(|&to| self.shift(to, times));
        true
    }

    /// How often one column can be lowered and another raised in its place, if they can at all.
    fn times(&self, from: usize, to: Option<usize>) -> Option<Times> {
        let (lowered, raised) = (
            self.effects(from),
            to.map_or(&[][..], |to| self.effects(to)),
        );
        let within = |effects: &[(usize, i64)], row: usize| -> i64 {
            let here = effects.iter().filter(|(other, _)| *other == row);
            here.map(|(_, each)| each).sum()
        };
        let spare = to.map_or(LARGEST, |to| {
            self.program.uppers[to].min(LARGEST) - self.values[to]
        });
        let (mut whole, mut share) = (self.values[from].min(spare), LARGEST as f64);
        (whole > 0).then_some(())?;
        let giving = lowered.iter().filter(|(_, each)| *each < 0);
        for &(row, each) in giving.chain(raised.iter().filter(|(_, each)| *each > 0)) {
            let used = within(raised, row) - within(lowered, row);
            if used > self.slack[row] {
                return None;
            } else if used > 0 {
                whole = whole.min(self.slack[row] / used);
                if each < 0 {
                    share = share.min(self.slack[row] as f64 / used as f64);
                }
            }
        }
        Some(Times { whole, share })
    }
}

struct Times {
    whole: i64,
    /// As far as the rows that ask for something allow, in fractions too.
    share: f64,
}
