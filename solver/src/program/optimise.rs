//! Minimises a program's goals in order.
//!
//! The relaxation comes first. An integer point that meets its rounded bound is a proof, and
//! rounding or a short dive nearly always finds one. Only otherwise does HiGHS branch.

use super::highs::{Answer, Session};
use super::{Program, Row, Terms, round, start, sum};
use crate::deadline::Deadline;
use rustc_hash::FxHashMap;
use std::cell::RefCell;
use warren_model::plan::Stop;

const TOLERANCE: f64 = 1e-6;
const DIVE_STEPS: usize = 100;
const BATCH_COLUMNS: usize = 500;
const MEMO_COLUMNS: usize = 24;
const MEMO_ENTRIES: usize = 8192;

/// The proof that a program has no solution.
#[derive(Debug, Clone, Copy)]
pub struct Empty(());

#[derive(Debug, Clone)]
pub enum Outcome {
    /// A value for each column, and what kept its goals from being proven least.
    Found(Vec<i64>, Option<Stop>),
    Infeasible(Empty),
    GaveUp(Stop),
}

const INFEASIBLE: Outcome = Outcome::Infeasible(Empty(()));

thread_local! {
    /// Streams of small jobs reduce to the same few programs again and again.
    static MEMO: RefCell<FxHashMap<Program, Outcome>> = RefCell::default();
}

pub fn optimise(program: &Program, deadline: Deadline<'_>) -> Outcome {
    if let Err(stop) = deadline.check() {
        return Outcome::GaveUp(stop);
    }
    let is_hopeless =
        |row: &Row| row.most < 0 && row.terms.iter().all(|(_, coefficient)| *coefficient >= 0);
    if program.rows.iter().any(is_hopeless) {
        return INFEASIBLE;
    }
    if program.columns() == 0 {
        return Outcome::Found(Vec::new(), None);
    }
    if let Some(values) = start::hoped_for(program) {
        return Outcome::Found(values, None);
    }
    let is_small = program.columns() <= MEMO_COLUMNS;
    if is_small && let Some(known) = MEMO.with_borrow(|memo| memo.get(program).cloned()) {
        return known;
    }
    let outcome =
        Optimiser::new(program, deadline).map_or(Outcome::GaveUp(Stop::Numerics), Optimiser::run);
    if is_small && !deadline.has_passed() {
        MEMO.with_borrow_mut(|memo| {
            if memo.len() == MEMO_ENTRIES {
                memo.clear();
            }
            memo.insert(program.clone(), outcome.clone());
        });
    }
    outcome
}

/// Solves the relaxation for the first goal, if there is one. `None` if HiGHS stopped first.
pub fn relax(program: &Program, deadline: Deadline<'_>) -> Result<Option<Vec<f64>>, Empty> {
    if program.columns() == 0 {
        return program
            .admits(&[])
            .then(|| Some(Vec::new()))
            .ok_or(Empty(()));
    }
    let Some(mut session) = Session::new(program, deadline) else {
        return Ok(None);
    };
    if let Some(goal) = program.goals.first() {
        session.set_costs(&dense(&goal.terms, program.columns()));
    }
    match session.relax() {
        Answer::Optimal(point) => Ok(Some(point)),
        Answer::Infeasible => Err(Empty(())),
        Answer::Stopped(_) => Ok(None),
    }
}

/// Branches for so many nodes on the first goal. Returns the best solution and a proven lower bound.
pub fn bounded(program: &Program, nodes: i32, deadline: Deadline<'_>) -> (Outcome, i64) {
    let least = program.goals.first().map_or(0, |goal| goal.least);
    if program.columns() == 0 {
        return (optimise(program, deadline), least);
    }
    let Some(mut optimiser) = Optimiser::new(program, deadline) else {
        return (Outcome::GaveUp(Stop::Numerics), least);
    };
    let (outcome, bound) = optimiser.branch(0, Some(nodes));
    (outcome, bound.max(least))
}

struct Optimiser<'a> {
    program: &'a Program,
    session: Session<'a>,
    deadline: Deadline<'a>,
    /// The most that each goal may now be.
    caps: Vec<Option<i64>>,
    costs: Vec<i64>,
}

impl<'a> Optimiser<'a> {
    fn new(program: &'a Program, deadline: Deadline<'a>) -> Option<Self> {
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
        for (index, goal) in goals.iter().enumerate() {
            self.cap(index, Some(goal.hope));
        }
        match self.break_ties() {
            Ok(Some(values)) => return Outcome::Found(values, None),
            Err(empty) if goals.is_empty() => return Outcome::Infeasible(empty),
            _ if goals.is_empty() => return self.branch(0, None).0,
            _ => (0..goals.len()).for_each(|goal| self.cap(goal, None)),
        }
        let mut best = match self.minimise(0, None) {
            Outcome::Found(values, None) => values,
            other => return other,
        };
        for goal in 1..goals.len() {
            best = match self.minimise(goal, Some(&best)) {
                Outcome::Found(values, None) => values,
                Outcome::Found(values, stop) => return Outcome::Found(values, stop),
                Outcome::GaveUp(stop) => return Outcome::Found(best, Some(stop)),
                Outcome::Infeasible(_) => return Outcome::Found(best, Some(Stop::Numerics)),
            };
        }
        Outcome::Found(self.break_ties().ok().flatten().unwrap_or(best), None)
    }

    /// Dives for a solution under the caps that is cheap in ties.
    fn break_ties(&mut self) -> Result<Option<Vec<i64>>, Empty> {
        self.aim_at(self.program.goals.len());
        match self.session.relax() {
            Answer::Optimal(point) => Ok(self.dive(point)),
            Answer::Infeasible => Err(Empty(())),
            Answer::Stopped(_) => Ok(None),
        }
    }

    /// Finds a goal's least value under the caps of the earlier goals, and caps it there.
    fn minimise(&mut self, goal: usize, incumbent: Option<&[i64]>) -> Outcome {
        let terms = &self.program.goals[goal].terms;
        self.aim_at(goal);
        match self.session.relax() {
            Answer::Infeasible => return INFEASIBLE,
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
                    return Outcome::Found(values, None);
                }
                self.caps[goal] = None;
                self.session.cap(goal, Some(bound), None);
            }
            Answer::Stopped(_) => {}
        }
        let (outcome, _) = self.branch(goal, None);
        if let Outcome::Found(values, _) = &outcome {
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
        let budget = if nodes.is_some() {
            Stop::Tries
        } else {
            Stop::Numerics
        };
        let stop = self.deadline.check().err().unwrap_or(budget);
        let (point, stopped) = match answer {
            Answer::Optimal(point) => (point, None),
            Answer::Stopped(Some(point)) => {
                (point, (goal < self.program.goals.len()).then_some(stop))
            }
            Answer::Stopped(None) => return (Outcome::GaveUp(stop), bound),
            Answer::Infeasible => return (INFEASIBLE, bound),
        };
        let values: Vec<i64> = point.iter().map(|value| value.round() as i64).collect();
        if self.admits(&values) {
            return (Outcome::Found(values, stopped), bound);
        }
        let (outcome, exact_bound) = self
            .branch_exactly(goal, nodes)
            .unwrap_or((Outcome::GaveUp(Stop::Numerics), bound));
        (outcome, exact_bound.max(bound))
    }

    /// Branches again where a tolerance may have hidden a few bytes.
    fn branch_exactly(&self, goal: usize, nodes: Option<i32>) -> Option<(Outcome, i64)> {
        self.program.rows.iter().find(|row| row.in_bytes)?;
        let exact = self.program.exact();
        let mut optimiser = Optimiser::new(&exact, self.deadline)?;
        for (goal, &cap) in self.caps.iter().enumerate() {
            optimiser.cap(goal, cap);
        }
        let (mut outcome, bound) = optimiser.branch(goal, nodes);
        if let Outcome::Found(values, _) = &mut outcome {
            values.truncate(self.program.columns());
        }
        Some((outcome, bound))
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

    /// Looks for an integer point under the caps, by raising or lowering fractional columns.
    fn dive(&mut self, mut point: Vec<f64>) -> Option<Vec<i64>> {
        let mut bounds: FxHashMap<usize, (i64, i64)> = FxHashMap::default();
        // Where a relaxation is slow, many columns are raised at once until that fails.
        let mut batch = if self.program.columns() > BATCH_COLUMNS {
            usize::MAX
        } else {
            0
        };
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
            let (None, Some(&column)) = (&found, fractional.first()) else {
                break;
            };
            let range = |column: usize| {
                bounds
                    .get(&column)
                    .copied()
                    .unwrap_or((0, self.program.uppers[column]))
            };
            let raise = |&column: &usize| (column, (floors[column] + 1, range(column).1));
            let likely = fractional.iter().take_while(|&&other| {
                follows(other) == follows(column) && point[other].fract() >= 0.5
            });
            let many: Vec<_> = likely
                .take(batch.min(fractional.len() / 2))
                .map(raise)
                .collect();
            let lower = (column, (range(column).0, floors[column]));
            let before: Vec<_> = many
                .iter()
                .map(|&(column, _)| (column, range(column)))
                .collect();
            let one = [&before[..], &[raise(&column)]].concat();
            for step in (many.len() > 1)
                .then_some(many)
                .into_iter()
                .chain([one, vec![lower]])
            {
                for &(column, side) in &step {
                    bounds.insert(column, side);
                    self.session.bound(column, side.0, side.1);
                }
                if let Answer::Optimal(next) = self.session.relax() {
                    point = next;
                    continue 'dive;
                }
                batch = batch.min(step.len()) / 2;
            }
            break;
        }
        bounds
            .into_keys()
            .for_each(|column| self.session.bound(column, 0, self.program.uppers[column]));
        found
    }

    fn round(&self, mut values: Vec<i64>, fractional: &[usize]) -> Option<Vec<i64>> {
        if !fractional.is_empty() {
            let goals = self.program.goals.iter().zip(&self.caps);
            let capped = goals.filter_map(|(goal, cap)| Some((&goal.terms, (*cap)?)));
            let rows = self.program.rows.iter().map(|row| (&row.terms, row.most));
            let rows: Vec<_> = rows.chain(capped).collect();
            for column in round::raised(&rows, &values, fractional, &self.costs) {
                values[column] += 1;
            }
        }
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
