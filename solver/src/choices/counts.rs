//! Places one demand, with each open allocation count as near to the wanted one as fits.
//!
//! Fit is not monotone in a count: free space of 10, 4 and 4 holds 10 as one allocation or as
//! three, but not as two. So counts are scanned outward, never bisected. A run of counts can still
//! be ruled out at once, by its fewest allocations at its smallest size.

use super::{Attempt, Conditions, Effort, ruled_out};
use crate::bounds::Outlook;
use crate::bounds::Screen;
use crate::classes::Survey;
use crate::decode::{deferrable, place_deferred};
use crate::formulation::{Formulation, Goals, Settings, Task};
use crate::program::{Outcome, Program, optimise, relaxation_holds};
use crate::rabbit::{Allot, exclusions, is_counted};
use itertools::Itertools;
use std::cell::Cell;
use warren_model::demand::{Access, AllocationSet, Demand, MIN_ALLOCATION, Strategy};
use warren_model::machine::Machine;
use warren_model::plan::{Placement, Sizing};
use warren_model::{Bytes, Cluster};

/// No more metadata targets than this are wanted unless `count` asks for them.
const MOST_METADATA: u64 = 50;
const FEW_SETS: usize = 3;

fn is_open(set: &AllocationSet) -> bool {
    is_counted(set) && set.fixed_count().is_none()
}

/// `span` is the fewest chassis that the job's nodes need; `None` without compute.
fn sizing(set: &AllocationSet, span: Option<u64>, machine: &Machine) -> Option<Sizing> {
    let Strategy::Across {
        count: None,
        scale,
        least,
    } = set.strategy
    else {
        return None;
    };
    let largest = machine.labelled(&[&set.labels]).1;
    let lo = if largest == Bytes::ZERO {
        1
    } else {
        set.capacity.pieces(largest).max(1)
    };
    let cap = if matches!(&*set.label, "mdt" | "mgtmdt" | "mgt") {
        MOST_METADATA
    } else {
        u64::MAX
    };
    let hi = span
        .unwrap_or(set.capacity.pieces(Bytes::TIB))
        .min(set.capacity.holds(MIN_ALLOCATION))
        .min(cap)
        .max(lo);
    Some(Sizing {
        lo,
        hi,
        wanted: (lo + ((hi - lo) * (scale - 1) * 2 + 9) / 18).max(least),
    })
}

/// Every count that an open set could usefully take, nearest to `wanted` first and the larger on a tie.
pub fn count_options(set: &AllocationSet, wanted: u64, machine: &Machine) -> Vec<u64> {
    let (rabbits, largest) = machine.labelled(&[&set.labels]);
    // Past the least size, more allocations help only to reach more chassis.
    let useful = if set.access == Access::Physical {
        u64::MAX
    } else {
        set.capacity.pieces(set.floor).max(wanted)
    };
    let counts = set.capacity.pieces(largest).max(1)..=rabbits.min(useful);
    counts
        .sorted_by_key(|&count| (count.abs_diff(wanted), count < wanted))
        .collect()
}

/// The count that each set would have if all went well.
pub fn wanted_counts(demand: &Demand, sizings: &[Option<Sizing>], span: u64) -> Vec<u64> {
    let wanted = |(set, sizing): (&AllocationSet, &Option<Sizing>)| match set.strategy {
        Strategy::PerServer | Strategy::PerChassis { .. } => span,
        _ => sizing
            .map(|sizing| sizing.wanted)
            .or(set.fixed_count())
            .unwrap_or(0),
    };
    demand.sets.iter().zip(sizings).map(wanted).collect()
}

pub struct Placer<'a> {
    survey: &'a Survey<'a>,
    conditions: Conditions<'a>,
    /// With the wanted counts.
    task: Task<'a>,
    sizings: Vec<Option<Sizing>>,
    tries_left: Cell<u32>,
}

impl<'a> Placer<'a> {
    pub fn place(
        cluster: &Cluster,
        demand: &Demand,
        conditions: Conditions<'_>,
    ) -> Attempt<Placement> {
        Placer::with(cluster, demand, conditions, |placer| placer.run())
    }

    /// The whole program for a demand with these counts, or the wanted ones, with names.
    pub fn program(
        cluster: &Cluster,
        demand: &Demand,
        conditions: Conditions<'_>,
    ) -> Option<Program> {
        let demands = [demand];
        let survey = Survey::new(cluster, &demands, 1, Bytes::ZERO, conditions.deadline)?;
        let outlook =
            Outlook::new(&survey, 0).unwrap_or_else(|| Outlook::without_bounds(&survey, 0));
        let placer = Placer::new(&survey, &outlook, conditions, Some(outlook.least_chassis))?;
        let settings = Settings {
            named: true,
            ..placer.settings(Goals::Best)
        };
        Some(Formulation::new(&survey, std::slice::from_ref(&placer.task), settings).program)
    }

    fn with<T>(
        cluster: &Cluster,
        demand: &Demand,
        conditions: Conditions<'_>,
        work: impl FnOnce(&Placer<'_>) -> Attempt<T>,
    ) -> Attempt<T> {
        if !demand.refusals.is_empty() {
            return Attempt::No;
        }
        let demands = [demand];
        let Some(survey) = Survey::new(
            cluster,
            &demands,
            conditions.copies,
            conditions.reserve,
            conditions.deadline,
        ) else {
            return Attempt::Unknown;
        };
        let Some(outlook) = Outlook::new(&survey, 0) else {
            return Attempt::No;
        };
        let span = match span(cluster, demand, &outlook, conditions) {
            Attempt::Fits(span, true) => span,
            Attempt::No => return Attempt::No,
            _ => return Attempt::Unknown,
        };
        Placer::new(&survey, &outlook, conditions, span).map_or(Attempt::No, |placer| work(&placer))
    }

    /// `None` if `conditions` has counts for another demand.
    fn new(
        survey: &'a Survey<'a>,
        outlook: &'a Outlook,
        conditions: Conditions<'a>,
        span: Option<u64>,
    ) -> Option<Self> {
        let (demand, machine) = (survey.demands[0], &survey.cluster.machine);
        let sizings = conditions.sizings.map_or_else(
            || {
                demand
                    .sets
                    .iter()
                    .map(|set| sizing(set, span, machine))
                    .collect_vec()
            },
            <[_]>::to_vec,
        );
        let wanted = wanted_counts(demand, &sizings, span.unwrap_or(0));
        let counts = conditions.counts.unwrap_or(&wanted);
        let allots = demand
            .sets
            .iter()
            .zip(counts)
            .map(|(set, &count)| Allot::new(set, count, conditions.copies, machine))
            .collect();
        let task = Task {
            demand,
            outlook,
            allots,
            exclusions: exclusions(demand, &wanted, conditions.copies, machine),
        };
        (counts.len() == wanted.len()).then_some(Self {
            survey,
            conditions,
            task,
            sizings,
            tries_left: conditions.tries.into(),
        })
    }

    fn settings(&self, goals: Goals) -> Settings {
        Settings {
            goals,
            pooling: self.conditions.pooling,
            hopeful: false,
            optional: false,
            named: false,
        }
    }

    fn run(&self) -> Attempt<Placement> {
        let (demand, outlook) = (self.task.demand, self.task.outlook);
        let nodes = if demand.nodes.iter().all(|need| need.exclusive) {
            outlook.least_nodes.saturating_mul(self.conditions.copies)
        } else {
            outlook.least_nodes
        };
        let screen = Screen::new(self.survey, &self.task.exclusions, nodes);
        // A probe near the limit is better served by the finer screen at once.
        let screen = if self.conditions.effort == Effort::Screen {
            screen.sharpened()
        } else {
            screen
        };
        let mut attempt = self.solve(&screen, &self.task.allots);
        if attempt.is_no() && self.conditions.counts.is_none() && demand.sets.iter().any(is_open) {
            let options = |(index, (set, sizing)): (usize, (&AllocationSet, &Option<Sizing>))| {
                Some((
                    index,
                    count_options(set, (*sizing)?.wanted, &self.survey.cluster.machine),
                ))
            };
            attempt = self.scan(
                &screen.sharpened(),
                self.task.allots.clone(),
                demand
                    .sets
                    .iter()
                    .zip(&self.sizings)
                    .enumerate()
                    .filter_map(options)
                    .collect(),
            );
        }
        attempt.map(|mut placement| {
            placement
                .sets
                .iter_mut()
                .zip(&self.sizings)
                .for_each(|(layout, sizing)| layout.sizing = *sizing);
            placement
        })
    }

    fn allot(&self, set: usize, count: u64) -> Allot {
        Allot::new(
            &self.task.demand.sets[set],
            count,
            self.conditions.copies,
            &self.survey.cluster.machine,
        )
    }

    /// Allocations that fit wherever those of any of these counts do.
    fn easiest(&self, set: usize, counts: &[u64]) -> Option<Allot> {
        let (&fewest, &most) = counts.iter().minmax().into_option()?;
        Some(Allot {
            size: self.allot(set, most).size,
            physical: false,
            ..self.allot(set, fewest)
        })
    }

    /// Settles the open sets in order. Each comes with the counts that are left to it.
    fn scan(
        &self,
        screen: &Screen<'_>,
        mut allots: Vec<Allot>,
        mut open: Vec<(usize, Vec<u64>)>,
    ) -> Attempt<Placement> {
        if self.narrow(screen, &mut allots, &mut open).is_none() {
            return Attempt::No;
        }
        let Some(((set, counts), rest)) = open.split_first() else {
            return self.solve(screen, &allots);
        };
        let (set, mut counts, mut is_first) = (*set, counts.clone(), true);
        let with = |allot: Allot| [&allots[..set], &[allot], &allots[set + 1..]].concat();
        if !rest.is_empty()
            && self.conditions.effort == Effort::Best
            && !self.may_fit(screen, &allots)
        {
            return Attempt::No;
        }
        while !counts.is_empty() {
            // Where any count will do, the middle of those that are left is the likeliest to fit.
            let middle = counts
                .iter()
                .copied()
                .sorted()
                .nth(counts.len() / 2)
                .filter(|_| {
                    self.conditions.effort != Effort::Best && std::mem::take(&mut is_first)
                });
            let count = counts.remove(
                counts
                    .iter()
                    .position(|&count| Some(count) == middle)
                    .unwrap_or(0),
            );
            let is_spent = self.conditions.deadline.has_passed()
                || self
                    .tries_left
                    .replace(self.tries_left.get().saturating_sub(1))
                    == 0;
            let attempt = if is_spent {
                Attempt::Unknown
            } else {
                self.scan(screen, with(self.allot(set, count)), rest.to_vec())
            };
            if !attempt.is_no() {
                return attempt;
            }
            let is_above = self.sizings[set].is_some_and(|sizing| count > sizing.wanted);
            let beyond = counts
                .iter()
                .copied()
                .filter(|&other| {
                    if is_above {
                        other > count
                    } else {
                        other < count
                    }
                })
                .collect_vec();
            let gone = &beyond[..ruled_out(&beyond, |run| {
                self.tries_left.get() > 0
                    && self
                        .easiest(set, run)
                        .is_some_and(|allot| !self.may_fit(screen, &with(allot)))
            })];
            counts.retain(|count| !gone.contains(count));
        }
        Attempt::No
    }

    /// Drops the counts that fail the screen beside the easiest of the other sets; `None` if a set has none left.
    fn narrow(
        &self,
        screen: &Screen<'_>,
        allots: &mut [Allot],
        open: &mut [(usize, Vec<u64>)],
    ) -> Option<()> {
        open.iter().try_for_each(|(set, counts)| {
            self.easiest(*set, counts).map(|allot| allots[*set] = allot)
        })?;
        for _ in 0..open.len().min(2) {
            for (set, counts) in open.iter_mut() {
                counts.retain(|&count| {
                    allots[*set] = self.allot(*set, count);
                    screen.passes(allots, self.task.outlook.least_chassis)
                });
                allots[*set] = self.easiest(*set, counts)?;
            }
        }
        Some(())
    }

    /// False only if the relaxation proves that these allocations do not fit.
    fn may_fit(&self, screen: &Screen<'_>, allots: &[Allot]) -> bool {
        screen.passes(allots, self.task.outlook.least_chassis)
            && (self.conditions.effort == Effort::Screen || {
                let (_, tasks) = self.without_small_sets(allots);
                relaxation_holds(
                    &Formulation::new(self.survey, &tasks, self.settings(Goals::Nothing)).program,
                    self.conditions.deadline,
                )
            })
    }

    fn without_small_sets(&self, allots: &[Allot]) -> (Vec<usize>, [Task<'a>; 1]) {
        let mut task = Task {
            allots: allots.to_vec(),
            ..self.task.clone()
        };
        let deferred = if self.conditions.pooling {
            deferrable(self.survey, &task)
        } else {
            Vec::new()
        };
        deferred.iter().for_each(|&set| task.allots[set].count = 0);
        (deferred, [task])
    }

    fn solve(&self, screen: &Screen<'_>, allots: &[Allot]) -> Attempt<Placement> {
        if !screen.passes(allots, self.task.outlook.least_chassis) {
            return Attempt::No;
        }
        let goals = match self.conditions.effort {
            Effort::Screen => return Attempt::Fits(Placement::default(), true),
            Effort::Any if self.is_settled_by_arithmetic() => {
                return Attempt::Fits(Placement::default(), true);
            }
            Effort::Any | Effort::Placement => Goals::Nothing,
            Effort::Best => Goals::Best,
        };
        let whole = [Task {
            allots: allots.to_vec(),
            ..self.task.clone()
        }];
        let (deferred, reduced) = self.without_small_sets(allots);
        // Deferring needs a placement to add to, which costs more than a few more patterns do.
        if self.conditions.effort == Effort::Any
            && allots.iter().filter(|allot| allot.count > 0).count() <= FEW_SETS
        {
            return self.optimise(&whole, goals, false);
        }
        let mut attempt = self.optimise(&reduced, goals, true);
        if let Attempt::Fits(placement, _) = &mut attempt
            && !deferred.is_empty()
            && !place_deferred(self.survey, &whole[0], &deferred, placement)
        {
            return self.optimise(&whole, goals, true);
        }
        attempt
    }

    /// With one need and only per-compute storage, the outlook's sums are exact.
    fn is_settled_by_arithmetic(&self) -> bool {
        let demand = self.task.demand;
        self.conditions.pooling
            && self.task.outlook.least_is_span
            && self.conditions.copies == 1
            && demand.pools.is_empty()
            && demand
                .sets
                .iter()
                .all(|set| set.strategy == Strategy::PerCompute)
    }

    fn optimise(&self, tasks: &[Task<'_>], goals: Goals, decode: bool) -> Attempt<Placement> {
        let run = |hopeful: bool| {
            let formulation = Formulation::new(
                self.survey,
                tasks,
                Settings {
                    hopeful,
                    ..self.settings(goals)
                },
            );
            match optimise(&formulation.program, self.conditions.deadline) {
                Outcome::Found { .. } if !decode => Attempt::Fits(Placement::default(), true),
                Outcome::Found { values, proven } => formulation
                    .decode(&values)
                    .remove(0)
                    .map_or(Attempt::Unknown, |placement| {
                        Attempt::Fits(placement, proven)
                    }),
                Outcome::Infeasible => Attempt::No,
                Outcome::Unknown => Attempt::Unknown,
            }
        };
        if goals == Goals::Chassis
            || self.task.outlook.threshold.is_none()
            || !self.conditions.pooling
        {
            return run(false);
        }
        // Hope keeps every placement on the fewest nodes, so it settles the matter if one exists.
        match run(true) {
            Attempt::Fits(placement, proven)
                if goals == Goals::Nothing
                    || placement.nodes[0].len() as u64 == self.task.outlook.least_nodes =>
            {
                Attempt::Fits(placement, proven)
            }
            _ => run(false),
        }
    }
}

/// The fewest chassis that the job's nodes, with their per-compute storage, need right now.
fn span(
    cluster: &Cluster,
    demand: &Demand,
    outlook: &Outlook,
    conditions: Conditions<'_>,
) -> Attempt<Option<u64>> {
    let follows_span =
        |set: &AllocationSet| is_open(set) || (set.target.is_some() && !is_counted(set));
    if demand.nodes.is_empty() || !demand.sets.iter().any(follows_span) {
        return Attempt::Fits(None, true);
    }
    if conditions.sizings.is_some()
        || (outlook.least_is_span && conditions.copies == 1 && conditions.reserve == Bytes::ZERO)
    {
        return Attempt::Fits(Some(outlook.least_chassis), true);
    }
    let sets = demand
        .sets
        .iter()
        .filter(|set| set.strategy == Strategy::PerCompute)
        .cloned()
        .collect();
    let conditions = Conditions {
        counts: None,
        copies: 1,
        reserve: Bytes::ZERO,
        ..conditions
    };
    Placer::with(
        cluster,
        &Demand {
            sets,
            ..demand.clone()
        },
        conditions,
        |placer| {
            if placer.task.outlook.least_is_span {
                return Attempt::Fits(Some(placer.task.outlook.least_chassis), true);
            }
            placer
                .optimise(std::slice::from_ref(&placer.task), Goals::Chassis, true)
                .map(|placement| Some(placement.hosts(&cluster.machine).len() as u64))
        },
    )
}
