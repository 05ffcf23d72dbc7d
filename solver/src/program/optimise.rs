//! Minimises a program's goals in order.
//!
//! The relaxation comes first. An integer point that meets its rounded bound is a proof, and
//! rounding or a short dive nearly always finds one. Only otherwise does HiGHS branch.

use super::highs::{Answer, Session};
use super::{Program, Terms, sum};
use crate::Deadline;
use rustc_hash::FxHashMap;
use std::cell::RefCell;

const TOLERANCE: f64 = 1e-6;
const DIVE_STEPS: usize = 100;
/// With more fractional columns than this, their roundings are not all tried.
const ROUNDED_COLUMNS: usize = 8;
const MEMO_COLUMNS: usize = 24;
const MEMO_ENTRIES: usize = 8192;

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Outcome {
    /// A value for each column, and whether every goal is proven least.
    Found {
        values: Vec<i64>,
        proven: bool,
    },
    Infeasible,
    Unknown,
}

thread_local! {
    /// Streams of small jobs reduce to the same few programs again and again.
    static MEMO: RefCell<FxHashMap<Program, Outcome>> = RefCell::default();
}

pub fn optimise(program: &Program, deadline: Deadline) -> Outcome {
    if deadline.has_passed() {
        return Outcome::Unknown;
    }
    if program
        .rows
        .iter()
        .any(|row| row.most < 0 && row.terms.iter().all(|(_, coefficient)| *coefficient >= 0))
    {
        return Outcome::Infeasible;
    }
    if program.columns() == 0 {
        return Outcome::Found {
            values: Vec::new(),
            proven: true,
        };
    }
    let small = program.columns() <= MEMO_COLUMNS;
    if let Some(known) = small
        .then(|| MEMO.with_borrow(|memo| memo.get(program).cloned()))
        .flatten()
    {
        return known;
    }
    let outcome = Optimiser::new(program, deadline).map_or(Outcome::Unknown, Optimiser::run);
    if small && !deadline.has_passed() {
        MEMO.with_borrow_mut(|memo| {
            if memo.len() == MEMO_ENTRIES {
                memo.clear();
            }
            memo.insert(program.clone(), outcome.clone());
        });
    }
    outcome
}

/// False only if the relaxation, and so the program, is infeasible.
pub fn relaxation_holds(program: &Program, deadline: Deadline) -> bool {
    match program.columns() {
        0 => program.admits(&[]),
        _ => Session::new(program, deadline)
            .is_none_or(|mut session| !matches!(session.relax(), Answer::Infeasible)),
    }
}

/// Branches for so many nodes on the first goal. Returns the best solution and a proven lower bound.
pub fn bounded(program: &Program, nodes: i32, deadline: Deadline) -> (Outcome, i64) {
    let least = program.goals.first().map_or(0, |goal| goal.least);
    let Some(mut optimiser) = Optimiser::new(program, deadline).filter(|_| program.columns() > 0)
    else {
        return (optimise(program, deadline), least);
    };
    let (outcome, bound) = optimiser.branch(0, Some(nodes));
    (outcome, bound.max(least))
}

struct Optimiser<'a> {
    program: &'a Program,
    session: Session<'a>,
    deadline: Deadline,
    /// The most that each goal may now be.
    caps: Vec<Option<i64>>,
    costs: Vec<i64>,
}

impl<'a> Optimiser<'a> {
    fn new(program: &'a Program, deadline: Deadline) -> Option<Self> {
        Some(Self {
            program,
            deadline,
            session: Session::new(program, deadline)?,
            caps: vec![None; program.goals.len()],
            costs: Vec::new(),
        })
    }

    fn cap(&mut self, goal: usize, most: Option<i64>) {
        self.caps[goal] = most;
        self.session.cap(goal, None, most);
    }

    /// Minimises a goal, or after the last one the ties.
    fn aim_at(&mut self, goal: usize) {
        self.costs = self.program.goals.get(goal).map_or_else(
            || self.program.ties.clone(),
            |goal| dense(&goal.terms, self.program.columns()),
        );
        self.session.set_costs(&self.costs);
    }

    fn run(mut self) -> Outcome {
        let goals = &self.program.goals;
        // Most requests meet all their arithmetic bounds at once, which one relaxation shows.
        goals
            .iter()
            .enumerate()
            .for_each(|(index, goal)| self.cap(index, Some(goal.hope)));
        self.aim_at(goals.len());
        match self.session.relax() {
            Answer::Optimal(point) => {
                if let Some(values) = self.dive(point) {
                    return Outcome::Found {
                        values,
                        proven: true,
                    };
                }
            }
            Answer::Infeasible if goals.is_empty() => return Outcome::Infeasible,
            _ => {}
        }
        if goals.is_empty() {
            return self.branch(0, None).0;
        }
        (0..goals.len()).for_each(|goal| self.cap(goal, None));
        let mut best: Option<Vec<i64>> = None;
        for goal in 0..goals.len() {
            match (self.minimise(goal, best.as_deref()), best) {
                (
                    Outcome::Found {
                        values,
                        proven: true,
                    },
                    _,
                ) => best = Some(values),
                (Outcome::Found { values, .. }, _) | (_, Some(values)) => {
                    return Outcome::Found {
                        values,
                        proven: false,
                    };
                }
                (failure, None) => return failure,
            }
        }
        self.aim_at(goals.len());
        let tied = match self.session.relax() {
            Answer::Optimal(point) => self.dive(point),
            _ => None,
        };
        tied.or(best)
            .map_or(Outcome::Unknown, |values| Outcome::Found {
                values,
                proven: true,
            })
    }

    /// Finds a goal's least value under the caps of the earlier goals, and caps it there.
    fn minimise(&mut self, goal: usize, incumbent: Option<&[i64]>) -> Outcome {
        let terms = &self.program.goals[goal].terms;
        self.aim_at(goal);
        match self.session.relax() {
            Answer::Infeasible => return Outcome::Infeasible,
            Answer::Optimal(point) => {
                let relaxed: f64 = terms
                    .iter()
                    .map(|&(var, coefficient)| coefficient as f64 * point[var.index()])
                    .sum();
                let bound = round_up(relaxed).max(self.program.goals[goal].least);
                self.cap(goal, Some(bound));
                let met = incumbent
                    .filter(|values| sum(terms, values) <= i128::from(bound))
                    .map(<[i64]>::to_vec);
                if let Some(values) = met.or_else(|| self.dive(point)) {
                    return Outcome::Found {
                        values,
                        proven: true,
                    };
                }
                self.caps[goal] = None;
                self.session.cap(goal, Some(bound), None);
            }
            Answer::Stopped(_) => {}
        }
        let (outcome, _) = self.branch(goal, None);
        if let Outcome::Found { values, .. } = &outcome {
            self.cap(goal, Some(sum(terms, values) as i64));
        }
        outcome
    }

    /// Branches on a goal; past the last goal, any solution will do.
    fn branch(&mut self, goal: usize, nodes: Option<i32>) -> (Outcome, i64) {
        let columns = self.program.columns();
        self.costs = dense(
            self.program
                .goals
                .get(goal)
                .map_or(&Vec::new(), |goal| &goal.terms),
            columns,
        );
        self.session.set_costs(&self.costs);
        let (answer, bound) = self.session.branch(nodes);
        let bound = if bound.is_finite() {
            round_up(bound)
        } else {
            i64::MIN
        };
        let (point, proven) = match answer {
            Answer::Optimal(point) => (point, true),
            Answer::Stopped(Some(point)) => (point, goal >= self.program.goals.len()),
            Answer::Stopped(None) => return (Outcome::Unknown, bound),
            Answer::Infeasible => return (Outcome::Infeasible, bound),
        };
        let values: Vec<i64> = point.iter().map(|value| value.round() as i64).collect();
        if self.admits(&values) {
            return (Outcome::Found { values, proven }, bound);
        }
        // A tolerance hid a few bytes.
        let exact = self.program.in_digits();
        let Some(mut optimiser) = Optimiser::new(&exact, self.deadline)
            .filter(|_| self.program.rows.iter().any(|row| row.in_bytes))
        else {
            return (Outcome::Unknown, bound);
        };
        self.caps
            .iter()
            .enumerate()
            .for_each(|(goal, &cap)| optimiser.cap(goal, cap));
        let (mut outcome, exact_bound) = optimiser.branch(goal, nodes);
        if let Outcome::Found { values, .. } = &mut outcome {
            values.truncate(columns);
        }
        (outcome, exact_bound.max(bound))
    }

    fn admits(&self, values: &[i64]) -> bool {
        let within_caps = self
            .program
            .goals
            .iter()
            .zip(&self.caps)
            .all(|(goal, cap)| cap.is_none_or(|cap| sum(&goal.terms, values) <= i128::from(cap)));
        within_caps && self.program.admits(values)
    }

    /// Looks for an integer point under the caps, fixing one fractional column at a time.
    fn dive(&mut self, mut point: Vec<f64>) -> Option<Vec<i64>> {
        let mut bounds: FxHashMap<usize, (i64, i64)> = FxHashMap::default();
        let mut found = None;
        'dive: for _ in 0..DIVE_STEPS {
            let floors: Vec<i64> = point
                .iter()
                .map(|value| (value + TOLERANCE).floor() as i64)
                .collect();
            let mut fractional: Vec<usize> = (0..point.len())
                .filter(|&column| point[column] - floors[column] as f64 > TOLERANCE)
                .collect();
            let follows = |column: usize| column >= self.program.leading;
            fractional.sort_by(|&a, &b| {
                follows(a)
                    .cmp(&follows(b))
                    .then(point[b].fract().total_cmp(&point[a].fract()))
            });
            found = self.round(floors.clone(), &fractional);
            let Some(&column) = fractional.first().filter(|_| found.is_none()) else {
                break;
            };
            let (lower, upper) = bounds
                .get(&column)
                .copied()
                .unwrap_or((0, self.program.uppers[column]));
            for side in [(floors[column] + 1, upper), (lower, floors[column])] {
                bounds.insert(column, side);
                self.session.bound(column, side.0, side.1);
                if let Answer::Optimal(next) = self.session.relax() {
                    point = next;
                    continue 'dive;
                }
            }
            break;
        }
        bounds
            .into_keys()
            .for_each(|column| self.session.bound(column, 0, self.program.uppers[column]));
        found
    }

    /// The cheapest way to round the fractional columns that is feasible.
    fn round(&self, mut values: Vec<i64>, fractional: &[usize]) -> Option<Vec<i64>> {
        let capped = self
            .program
            .goals
            .iter()
            .zip(&self.caps)
            .filter_map(|(goal, cap)| Some((&goal.terms, (*cap)?)));
        let rows: Vec<_> = self
            .program
            .rows
            .iter()
            .map(|row| (&row.terms, row.most))
            .chain(capped)
            .collect();
        let mut slack: Vec<i128> = rows
            .iter()
            .map(|(terms, most)| i128::from(*most) - sum(terms, &values))
            .collect();
        let mut effects: FxHashMap<usize, Vec<(usize, i128)>> = fractional
            .iter()
            .map(|&column| (column, Vec::new()))
            .collect();
        for (row, (terms, _)) in rows.iter().enumerate().filter(|_| !fractional.is_empty()) {
            for &(var, coefficient) in *terms {
                effects
                    .entry(var.index())
                    .and_modify(|effect| effect.push((row, coefficient.into())));
            }
        }
        let raise = |slack: &mut [i128], column: usize, step: i128| {
            effects[&column]
                .iter()
                .for_each(|&(row, coefficient)| slack[row] -= step * coefficient)
        };
        if fractional.len() > ROUNDED_COLUMNS {
            // Round up whatever helps a broken row and breaks no other, most nearly whole first.
            for &column in fractional {
                let helps = effects[&column]
                    .iter()
                    .any(|&(row, coefficient)| coefficient < 0 && slack[row] < 0);
                if helps
                    && effects[&column]
                        .iter()
                        .all(|&(row, coefficient)| coefficient <= 0 || slack[row] >= coefficient)
                {
                    raise(&mut slack, column, 1);
                    values[column] += 1;
                }
            }
            return self.admits(&values).then_some(values);
        }
        let touched: Vec<usize> = effects.values().flatten().map(|(row, _)| *row).collect();
        let raised = |mask: u32| {
            fractional
                .iter()
                .enumerate()
                .filter(move |(bit, _)| mask >> bit & 1 == 1)
                .map(|(_, &column)| column)
        };
        let is_feasible = |&mask: &u32| {
            raised(mask).for_each(|column| raise(&mut slack, column, 1));
            let feasible = touched.iter().all(|&row| slack[row] >= 0);
            raised(mask).for_each(|column| raise(&mut slack, column, -1));
            feasible
        };
        let cheapest = (0..1 << fractional.len())
            .filter(is_feasible)
            .min_by_key(|&mask| raised(mask).map(|column| self.costs[column]).sum::<i64>())?;
        raised(cheapest).for_each(|column| values[column] += 1);
        self.admits(&values).then_some(values)
    }
}

/// The least integer that a relaxation's value allows, erring low.
fn round_up(value: f64) -> i64 {
    (value - 1e-4 - value.abs() * 1e-9).ceil() as i64
}

fn dense(terms: &Terms, columns: usize) -> Vec<i64> {
    let mut costs = vec![0; columns];
    terms
        .iter()
        .for_each(|&(var, coefficient)| costs[var.index()] += coefficient);
    costs
}
