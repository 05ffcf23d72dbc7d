//! Places one demand whose allocation counts are given.

use super::sizing::{aim, sizings};
use super::verdict::{Effort, Pass};
use super::{Attempt, Counts, Miss, Search};
use crate::bounds::{Infeasible, Outlook, Screen, enough_chassis};
use crate::classes::loose::Cut;
use crate::classes::{Survey, View};
use crate::deadline::Deadline;
use crate::decode::{Decoded, deferrable, place_deferred, spread_metadata};
use crate::formulation::{Formulation, Goals, Settings, Task};
use crate::program::{Outcome, Program, hoped_for, optimise, relax};
use crate::rabbit::Allot;
use itertools::Itertools;
use std::cell::Cell;
use warren_model::Cluster;
use warren_model::demand::{AllocationSet, Demand, Strategy};
use warren_model::plan::{Placement, Sizing, Stop};

/// Deferring needs a placement to add to, which costs more than the patterns of so few sets do.
const FEW_SETS: usize = 3;
const MOST_CUTS: usize = 1000;

pub(super) struct Placer<'a> {
    pub survey: &'a Survey<'a>,
    pub search: Search<'a>,
    /// With the counts that are tried first.
    pub task: Task<'a>,
    pub tries_left: Cell<u32>,
}

/// The whole program for a demand with these counts, or the wanted ones, with names.
pub fn program(
    cluster: &Cluster,
    demand: &Demand,
    counts: Option<&[u64]>,
    deadline: Deadline<'_>,
) -> Result<Program, Stop> {
    let (demands, machine) = ([demand], &cluster.machine);
    let survey = Survey::new(cluster, &demands, View::new(deadline).listing_all())?;
    let outlook = Outlook::new(&survey, 0).unwrap_or_else(|_| Outlook::without_bounds(&survey, 0));
    let sizings = sizings(
        demand,
        (!demand.nodes.is_empty()).then_some(outlook.least_chassis),
        machine,
    );
    let wanted = demand
        .sets
        .iter()
        .zip(sizings)
        .map(|(set, sizing)| aim(set, sizing, Counts::Wanted, machine))
        .collect_vec();
    let tasks = [Task::new(demand, &outlook, counts.unwrap_or(&wanted), 1)];
    Ok(Formulation::new(
        &survey,
        &tasks,
        Settings {
            named: true,
            ..Settings::new(Goals::Best, true)
        },
    )
    .program)
}

pub(super) fn place(search: Search<'_>, demand: &Demand) -> Attempt<Pass<Placement>> {
    if search.pooling {
        enough_chassis(search.cluster, demand)?;
    }
    let (demands, machine) = ([demand], &search.cluster.machine);
    let survey = Survey::new(search.cluster, &demands, search.view)?;
    let outlook = Outlook::new(&survey, 0)?;
    let (sizings, stopped) = size_sets(search, demand, &outlook)?;
    let counts = match search.counts {
        Counts::Kept(found) => found.placement.counts(),
        counts => demand
            .sets
            .iter()
            .zip(&sizings)
            .map(|(set, &sizing)| aim(set, sizing, counts, machine))
            .collect(),
    };
    let pass = Placer::new(&survey, search, &outlook, &counts).near(&counts)?;
    Ok(pass.after(stopped).map(|mut placement| {
        for (layout, sizing) in placement.sets.iter_mut().zip(sizings) {
            layout.sizing = sizing;
        }
        placement
    }))
}

/// The sizing of each set, and what kept the job's span from being proven.
fn size_sets(
    search: Search<'_>,
    demand: &Demand,
    outlook: &Outlook,
) -> Attempt<(Vec<Option<Sizing>>, Option<Stop>)> {
    if let Counts::Kept(found) | Counts::Near(found, _) = search.counts
        && found.demand.sets == demand.sets
    {
        return Ok((
            found
                .placement
                .sets
                .iter()
                .map(|layout| layout.sizing)
                .collect(),
            None,
        ));
    }
    // Whether a job fits does not depend on what it wants, so a lower bound on its span mostly serves.
    let is_known = search.effort != Effort::Best
        || outlook.least_is_span
        || !demand.sets.iter().any(AllocationSet::is_open);
    let (span, stopped) = match demand.nodes.is_empty() {
        true => (None, None),
        false if is_known => (Some(outlook.least_chassis), None),
        false => span(search, demand)?,
    };
    Ok((sizings(demand, span, &search.cluster.machine), stopped))
}

/// The fewest chassis that the job's nodes, with their per-compute storage, need right now.
fn span(search: Search<'_>, demand: &Demand) -> Attempt<(Option<u64>, Option<Stop>)> {
    let mut compute = demand.clone();
    compute
        .sets
        .retain(|set| set.strategy == Strategy::PerCompute);
    let demands = [&compute];
    let survey = Survey::new(search.cluster, &demands, search.view)?;
    let outlook = Outlook::new(&survey, 0)?;
    if !outlook.least_is_span {
        let placer = Placer::new(&survey, search, &outlook, &vec![0; compute.sets.len()]);
        if let Pass::Placed(placement, stopped) = placer.optimise(
            &placer.task,
            Settings::new(Goals::Chassis, search.pooling),
            true,
        )? {
            return Ok((
                Some(placement.hosts(&search.cluster.machine).len() as u64),
                stopped,
            ));
        }
    }
    Ok((Some(outlook.least_chassis), None))
}

impl<'a> Placer<'a> {
    fn new(
        survey: &'a Survey<'a>,
        search: Search<'a>,
        outlook: &'a Outlook,
        counts: &[u64],
    ) -> Self {
        let task = Task::new(survey.demands[0], outlook, counts, survey.copies);
        Self {
            survey,
            search,
            task,
            tries_left: search.tries.into(),
        }
    }

    /// Tries these allocations by arithmetic, and then by the program's relaxation.
    pub fn check(&self, screen: &Screen<'_>, allots: &[Allot]) -> Result<(), Infeasible> {
        screen.check(allots)?;
        if self.search.effort > Effort::Screen {
            let tasks = [self.without(allots, &self.small_sets(allots, true))];
            let formulation = Formulation::new(
                self.survey,
                &tasks,
                Settings::new(Goals::Nothing, self.search.pooling),
            );
            relax(&formulation.program, self.search.view.deadline)?;
        }
        Ok(())
    }

    fn small_sets(&self, allots: &[Allot], lending: bool) -> Vec<usize> {
        if self.search.pooling {
            deferrable(self.survey, allots, lending)
        } else {
            Vec::new()
        }
    }

    fn without(&self, allots: &[Allot], sets: &[usize]) -> Task<'a> {
        let mut task = Task {
            allots: allots.to_vec(),
            ..self.task.clone()
        };
        for &set in sets {
            task.allots[set].count = 0;
        }
        task
    }

    pub fn solve(&self, screen: &Screen<'_>, allots: &[Allot]) -> Attempt<Pass<Placement>> {
        let effort = self.search.effort;
        if effort == Effort::Any && self.is_settled_by_arithmetic() {
            return Ok(Pass::Fits);
        }
        // Most jobs meet every bound on their own rabbits, and then no other rabbit need be looked at.
        let is_plain = self.search.pooling && self.survey.copies == 1;
        if effort > Effort::Screen
            && is_plain
            && let Ok(pass) = self.defer(allots, false)
        {
            return Ok(pass);
        }
        screen.check(allots)?;
        match effort {
            Effort::Screen => Ok(Pass::NotRuledOut),
            _ => self.defer(allots, true),
        }
    }

    /// Solves without the small sets, and then adds them. Without `lending`, a miss says nothing.
    fn defer(&self, allots: &[Allot], lending: bool) -> Attempt<Pass<Placement>> {
        let solve = |task: &Task<'_>, decode| match lending {
            true => self.hope(task, decode),
            false => self
                .on_own_rabbits(task, decode)
                .ok_or(Stop::Methods.into()),
        };
        let whole = self.without(allots, &[]);
        let has_few = allots.iter().filter(|allot| allot.count > 0).count() <= FEW_SETS;
        if self.search.effort == Effort::Any && self.survey.copies == 1 && has_few {
            return solve(&whole, false);
        }
        let mut deferred = self.small_sets(allots, lending);
        let mut pass = solve(&self.without(allots, &deferred), true)?;
        if let Pass::Placed(placement, _) = &mut pass
            && !deferred.is_empty()
            && !place_deferred(self.survey, &whole, &deferred, placement)
        {
            if self.search.tries == 0 {
                return Err(Stop::Tries.into());
            }
            (pass, deferred) = (solve(&whole, true)?, Vec::new());
        }
        if let Pass::Placed(placement, _) = &mut pass {
            spread_metadata(self.survey, &whole, &deferred, placement);
        }
        Ok(pass)
    }

    fn goals(&self) -> Goals {
        if self.search.effort == Effort::Best {
            Goals::Best
        } else {
            Goals::Nothing
        }
    }

    fn on_own_rabbits(&self, task: &Task<'_>, decode: bool) -> Option<Pass<Placement>> {
        self.search.view.deadline.check().ok()?;
        let formulation =
            Formulation::on_own_rabbits(self.survey, std::slice::from_ref(task), self.goals())?;
        let values = hoped_for(&formulation.program)?;
        if !decode {
            return Some(Pass::Fits);
        }
        match formulation.decode(&values).ok()? {
            Decoded::Placed(mut jobs) => Some(Pass::Placed(jobs.remove(0)?, None)),
            Decoded::Breaks(_) => None,
        }
    }

    /// With one need and only per-compute storage, the outlook's sums are exact.
    fn is_settled_by_arithmetic(&self) -> bool {
        let demand = self.task.demand;
        self.search.pooling
            && self.task.outlook.least_is_span
            && self.survey.copies == 1
            && demand.pools.is_empty()
            && demand
                .sets
                .iter()
                .all(|set| set.strategy == Strategy::PerCompute)
    }

    /// Hope keeps every placement on the fewest nodes, so it settles the matter if one exists.
    fn hope(&self, task: &Task<'_>, decode: bool) -> Attempt<Pass<Placement>> {
        let goals = self.goals();
        let settings = Settings::new(goals, self.search.pooling);
        if task.outlook.threshold.is_some() && self.search.pooling {
            match self.optimise(
                task,
                Settings {
                    hopeful: true,
                    ..settings
                },
                decode,
            ) {
                Ok(Pass::Placed(placement, _))
                    if goals == Goals::Best
                        && placement.nodes[0].len() as u64 > task.outlook.least_nodes => {}
                Ok(pass) => return Ok(pass),
                Err(_) => {}
            }
        }
        self.optimise(task, settings, decode)
    }

    /// Solves the program, adding the rows that a solution breaks until one is a placement.
    fn optimise(
        &self,
        task: &Task<'_>,
        settings: Settings<'_>,
        decode: bool,
    ) -> Attempt<Pass<Placement>> {
        let mut cuts: Vec<Cut> = Vec::new();
        while cuts.len() < MOST_CUTS {
            let guessed = cuts
                .iter()
                .any(|cut| cut.is_guess)
                .then_some(Stop::Patterns);
            let formulation = Formulation::new(
                self.survey,
                std::slice::from_ref(task),
                Settings {
                    cuts: &cuts,
                    ..settings
                },
            );
            let (values, stopped) = match optimise(&formulation.program, self.search.view.deadline)
            {
                Outcome::Found(..) if !decode && self.survey.lists_all() => return Ok(Pass::Fits),
                Outcome::Found(values, stopped) => (values, stopped),
                Outcome::Infeasible(proof) => {
                    return Err(guessed.map_or(proof.into(), Miss::GaveUp));
                }
                Outcome::GaveUp(stop) => return Err(stop.into()),
            };
            match formulation.decode(&values)? {
                Decoded::Placed(mut jobs) => {
                    return Ok(Pass::Placed(
                        jobs.remove(0).ok_or(Stop::Numerics)?,
                        stopped.or(guessed),
                    ));
                }
                Decoded::Breaks(more) => cuts.extend(more),
            }
        }
        Err(Stop::Patterns.into())
    }
}
