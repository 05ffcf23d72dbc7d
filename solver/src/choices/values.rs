//! Settles a request's open choices in order of priority.

use super::{Attempt, Conditions, Effort, Placer, ruled_out};
use crate::classes::largest;
use itertools::Itertools;
use warren_model::demand::Demand;
use warren_model::plan::Placement;
use warren_model::request::{Choice, Preference};
use warren_model::{Cluster, Request, limits};

/// A request, placed.
#[derive(Debug, Clone)]
pub struct Found {
    pub values: Vec<u64>,
    pub demand: Demand,
    pub placement: Placement,
}

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub cluster: &'a Cluster,
    pub request: &'a Request,
    pub conditions: Conditions<'a>,
    /// Ranges take the least values that fit, not the largest.
    least: bool,
    /// Drops requirements from each demand, for explanations.
    relax: Option<&'a dyn Fn(&mut Demand)>,
    /// Probes a bound, with a demand that only gets harder as a range grows.
    monotone: bool,
}

impl<'a> Search<'a> {
    pub fn new(cluster: &'a Cluster, request: &'a Request, conditions: Conditions<'a>) -> Self {
        Self {
            cluster,
            request,
            conditions,
            least: conditions.effort != Effort::Best,
            relax: None,
            monotone: false,
        }
    }

    pub fn with_least(self, least: bool) -> Self {
        Self { least, ..self }
    }

    pub fn relaxed(self, relax: &'a dyn Fn(&mut Demand)) -> Self {
        Self {
            relax: Some(relax),
            ..self
        }
    }

    fn probe(self, effort: Effort) -> Self {
        Self {
            conditions: self.conditions.with(effort),
            monotone: true,
            least: true,
            ..self
        }
    }

    pub fn run(self) -> Attempt<Found> {
        let values = self.request.least_values();
        if self.least
            || self
                .request
                .choices()
                .iter()
                .all(|choice| choice.preference != Preference::Largest)
        {
            return self.settle(0, values);
        }
        // Most of the time goes to the largest values. The rest is for a plan to fall back on.
        let ambitious = Self {
            conditions: Conditions {
                deadline: self.conditions.deadline.share(0.9),
                ..self.conditions
            },
            ..self
        };
        match ambitious.settle(0, values.clone()) {
            Attempt::Unknown => match self.with_least(true).settle(0, values) {
                Attempt::Fits(fallback, _) => Attempt::Fits(fallback, false),
                verdict => verdict,
            },
            verdict => verdict,
        }
    }

    fn place(self, values: Vec<u64>) -> Attempt<Found> {
        let lower = if self.monotone {
            Request::monotone_demand
        } else {
            Request::demand
        };
        // The request lowered when it was built, so only extreme values can fail to.
        let Ok(Some(mut demand)) = lower(self.request, self.cluster, &values) else {
            return Attempt::No;
        };
        self.relax.inspect(|relax| relax(&mut demand));
        Placer::place(self.cluster, &demand, self.conditions).map(|placement| Found {
            values,
            demand,
            placement,
        })
    }

    fn with(self, at: usize, values: &[u64], value: u64) -> Attempt<Found> {
        if self.conditions.deadline.has_passed() {
            return Attempt::Unknown;
        }
        self.settle(
            at + 1,
            [&values[..at], &[value], &values[at + 1..]].concat(),
        )
    }

    /// The first of these values that is not ruled out.
    fn first(
        self,
        at: usize,
        values: &[u64],
        candidates: impl Iterator<Item = u64>,
    ) -> Attempt<Found> {
        candidates
            .map(|value| self.with(at, values, value))
            .find(|attempt| !attempt.is_no())
            .unwrap_or(Attempt::No)
    }

    fn settle(self, at: usize, values: Vec<u64>) -> Attempt<Found> {
        let Some(choice) = self.request.choices().get(at) else {
            return self.place(values);
        };
        match choice.preference {
            _ if !self.request.is_active(choice, &values) => self.settle(at + 1, values),
            Preference::First => self.first(
                at,
                &values,
                (0..).take_while(|&position| choice.count.allows(position)),
            ),
            Preference::Largest => self.range(at, choice, &values),
            Preference::Parents => self.parents(at, choice, &values),
        }
    }

    fn range(self, at: usize, choice: &Choice, values: &[u64]) -> Attempt<Found> {
        let count = &choice.count;
        let least = count.least();
        if self.least {
            let attempt = self.with(at, values, least);
            if self.monotone || !attempt.is_no() {
                return attempt;
            }
        }
        let may_fit = |effort, value: u64| {
            !self
                .probe(effort)
                .with(at, values, count.at_most(value).unwrap_or(least))
                .is_no()
        };
        if !may_fit(Effort::Screen, least)
            || (self.least && !may_fit(self.conditions.effort, least))
        {
            return Attempt::No;
        }
        // Arithmetic mostly finds the largest value by itself. Doubling keeps its probes few.
        let limit = count.at_most(limits::COUNT).unwrap_or(least);
        let mut top = least;
        while top < limit && may_fit(Effort::Screen, limit.min(top * 4)) {
            top = limit.min(top * 4);
        }
        top = largest(top, limit.min(top * 4), |value| {
            may_fit(Effort::Screen, value)
        });
        if self.least {
            // More can fit where the least does not: a larger total divides, or thins a per-node charge.
            return self.first(
                at,
                values,
                (least + 1..=top).filter(|&value| count.allows(value)),
            );
        }
        let top = count.at_most(top).unwrap_or(least);
        let attempt = self.with(at, values, top);
        if !attempt.is_no() || top == least {
            return attempt;
        }
        let top = largest(least, top - 1, |value| {
            may_fit(self.conditions.effort.min(Effort::Any), value)
        });
        self.first(
            at,
            values,
            std::iter::successors(count.at_most(top), |&value| count.at_most(value - 1)),
        )
    }

    fn parents(self, at: usize, choice: &Choice, values: &[u64]) -> Attempt<Found> {
        let Some(total) = self.request.total_for(choice, values) else {
            return Attempt::No;
        };
        let built = Some(self.cluster.machine.kind(&choice.kind).total).filter(|&built| built > 0);
        let most = total
            .min(built.unwrap_or(limits::COUNT))
            .max(choice.count.least());
        let mut candidates = if choice.balanced || (self.monotone && self.request.shares_a_range())
        {
            (choice.count.least()..=most.min(limits::HOSTS)).collect_vec()
        } else {
            let small =
                (1..=total.isqrt().min(most)).filter(|divisor| total.is_multiple_of(*divisor));
            small
                .flat_map(|divisor| [divisor, total / divisor])
                .filter(|&divisor| divisor <= most)
                .sorted()
                .dedup()
                .collect()
        };
        candidates.retain(|&parents| choice.count.allows(parents));
        if self.request.spread {
            candidates.reverse();
        }
        // The fewest parents of a run, with the smallest of its shares, are easier than any of it.
        let rules_out = |run: &[u64]| {
            let (fewest, most) = (
                run[0].min(run[run.len() - 1]),
                run[0].max(run[run.len() - 1]),
            );
            let easier = self
                .request
                .with_parents(choice, fewest, fewest * (total / most).max(1));
            easier.is_some_and(|request| {
                Search {
                    request: &request,
                    ..self.probe(Effort::Screen)
                }
                .run()
                .is_no()
            })
        };
        let mut left = &candidates[..];
        while let Some((&parents, rest)) = left.split_first() {
            let attempt = self.with(at, values, parents);
            if !attempt.is_no() {
                return attempt;
            }
            left = &rest[ruled_out(rest, rules_out)..];
        }
        Attempt::No
    }
}
