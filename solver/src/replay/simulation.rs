//! The event loop.

use super::backfill::Reservation;
use super::queue::Queue;
use super::results::{Block, Ran, Tally};
use super::{Arrival, Policy, Results, Scenario};
use crate::bounds::{Catalogue, Needs};
use crate::choices::{Miss, Search};
use crate::deadline::Deadline;
use crate::solve::checked_plan;
use crate::{Error, explain};
use itertools::Itertools;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;
use warren_model::demand::Demand;
use warren_model::machine::{ChassisId, Holding, HoldingId};
use warren_model::plan::Stop;
use warren_model::request::Preference;
use warren_model::syntax::hostlist;
use warren_model::{Cluster, InputError, Plan, Request};

/// No one placement gets longer than this.
const PLACEMENT_LIMIT: Duration = Duration::from_secs(30);

/// Seconds, in a form that can be a key.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Time(pub f64);

impl Eq for Time {}

impl PartialOrd for Time {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl Ord for Time {
    fn cmp(&self, other: &Self) -> std::cmp::Ordering {
        self.0.total_cmp(&other.0)
    }
}

pub(super) struct Running {
    pub receipt: HoldingId,
    pub holding: Arc<Holding>,
}

pub(super) struct Simulation<'a> {
    pub scenario: &'a Scenario,
    pub arrivals: &'a [Arrival],
    pub now: f64,
    pub cluster: Cluster,
    /// The machine without any running job or outage.
    base: Cluster,
    pub queue: Queue<Arc<Request>>,
    /// By the time that each job asked to end, which is all that a scheduler knows.
    pub running: BTreeMap<(Time, usize), Running>,
    /// By the time that each really ends, with its key in `running`.
    ending: BTreeMap<(Time, usize), Time>,
    /// From, to, and the rabbits.
    pub outages: Vec<(f64, f64, Vec<ChassisId>)>,
    /// The first waiting job, once it has been found not to fit, and what it waits for.
    blocked: Option<(usize, Block)>,
    pub reservation: Option<Reservation>,
    pub catalogue: Catalogue,
    pub deadline: Deadline<'a>,
    tally: Tally,
    on_start: &'a mut dyn FnMut(&Ran, &Plan),
}

/// Replays jobs, which are in order of submission. `on_start` hears of each one as it starts.
pub fn replay(
    cluster: &Cluster,
    arrivals: &[Arrival],
    scenario: &Scenario,
    on_start: &mut dyn FnMut(&Ran, &Plan),
) -> Result<Results, Error> {
    let clock = scenario.limit.start();
    let first = arrivals.first().map_or(0.0, |arrival| arrival.submit);
    let rabbit = |name: Arc<str>| {
        cluster.machine.rabbit_named(&name).ok_or_else(|| {
            InputError::new(
                format!("the machine has no rabbit named {name}"),
                "`warren show` lists their names",
            )
        })
    };
    let outages = scenario.outages.iter().map(|outage| {
        Ok((
            first + outage.from,
            first + outage.to,
            hostlist::expand(&outage.rabbits)?
                .into_iter()
                .map(rabbit)
                .try_collect()?,
        ))
    });
    let mut simulation = Simulation {
        outages: outages
            .collect::<Result<_, InputError>>()
            .map_err(|e| e.in_file("--outage"))?,
        now: first,
        cluster: cluster.clone(),
        base: cluster.clone(),
        queue: Queue::new(),
        running: BTreeMap::new(),
        ending: BTreeMap::new(),
        blocked: None,
        reservation: None,
        catalogue: Catalogue::default(),
        deadline: clock.deadline(),
        tally: Tally::new(cluster, first),
        scenario,
        arrivals,
        on_start,
    };
    let finished = simulation.run()?;
    Ok(simulation.tally.results(arrivals.len() as u64, finished))
}

impl Simulation<'_> {
    /// Whether it ran to the end before the deadline.
    fn run(&mut self) -> Result<bool, Error> {
        let mut arrived = 0;
        loop {
            if self.deadline.has_passed() {
                return Ok(false);
            }
            let changed = self.end_jobs() | self.apply_outages();
            let first_new = arrived;
            while let Some(arrival) = self
                .arrivals
                .get(arrived)
                .filter(|arrival| arrival.submit <= self.now)
            {
                self.submit(arrived, arrival)?;
                arrived += 1;
            }
            if changed {
                self.reservation = None;
            }
            let moved = (changed || self.blocked.is_none()) && self.start_heads()?;
            if self.scenario.policy == Policy::Easy && self.queue.len() > 1 {
                self.backfill(if changed || moved { 0 } else { first_new })?;
            }
            let waiting = arrived < self.arrivals.len() || self.queue.len() > 0;
            let outages = self
                .outages
                .iter()
                .flat_map(|&(from, to, _)| [from, to])
                .filter(|&time| waiting && time > self.now && time.is_finite());
            let events = self
                .ending
                .keys()
                .next()
                .map(|(end, _)| end.0)
                .into_iter()
                .chain(self.arrivals.get(arrived).map(|arrival| arrival.submit));
            let Some(next) = events.chain(outages).min_by(f64::total_cmp) else {
                // Only an outage without an end leaves a job waiting with nothing to come.
                match self.queue.head() {
                    Some(head) => {
                        let (cluster, request) =
                            (self.cluster.clone(), self.queue.get(head).1.clone());
                        self.drop_job(
                            head,
                            self.search(&cluster, &request)
                                .fits()
                                .err()
                                .unwrap_or(Stop::Numerics.into()),
                            &cluster,
                        );
                    }
                    None => return Ok(true),
                }
                continue;
            };
            self.tally.advance(
                &self.cluster,
                next,
                self.queue.len() as u64,
                self.blocked.map(|(_, block)| block),
            );
            self.now = next;
        }
    }

    fn submit(&mut self, job: usize, arrival: &Arrival) -> Result<(), Error> {
        let request = arrival
            .request(&self.base, self.scenario.as_flux)
            .map_err(|e| e.at(format!("job {}", arrival.name)))?;
        let has_alternatives = request
            .choices()
            .iter()
            .any(|choice| choice.preference == Preference::First);
        let easiest = if has_alternatives {
            None
        } else {
            request.relaxation(&self.base, &request.spans())?
        };
        let needs = match easiest {
            Some(demand) => {
                self.catalogue
                    .needs(demand, request.choices().is_empty(), arrival.duration)
            }
            None => Needs::unknown(arrival.duration),
        };
        self.queue.push(job, needs, Arc::new(request));
        Ok(())
    }

    fn end_jobs(&mut self) -> bool {
        let mut any = false;
        while let Some(entry) = self
            .ending
            .first_entry()
            .filter(|entry| entry.key().0.0 <= self.now)
        {
            let ((_, job), expected) = entry.remove_entry();
            if let Some(Running { receipt, holding }) = self.running.remove(&(expected, job)) {
                release(&mut self.cluster, receipt);
                self.tally.end(&holding);
            }
            any = true;
        }
        any
    }

    fn apply_outages(&mut self) -> bool {
        let changes = self
            .outages
            .iter()
            .any(|&(from, to, _)| from == self.now || to == self.now);
        if changes {
            set_outages(
                &mut self.cluster,
                &self.base,
                &self.outages,
                self.now,
                self.now,
            );
        }
        changes
    }

    /// The machine at a later time, as far as its outages are known now: their ends are, their starts are not.
    pub(super) fn foresee_outages(&self, future: &mut Cluster, time: f64) {
        set_outages(future, &self.base, &self.outages, self.now, time);
    }

    pub(super) fn search<'a>(&'a self, cluster: &'a Cluster, request: &'a Request) -> Search<'a> {
        Search::new(cluster, request, self.deadline.sooner(PLACEMENT_LIMIT))
    }

    /// Starts jobs in order until one does not fit. Returns whether the first waiting job changed.
    fn start_heads(&mut self) -> Result<bool, Error> {
        let before = self.blocked.take().map(|(head, _)| head);
        while let Some(head) = self.queue.head() {
            let (needs, request) = self.queue.get(head).clone();
            let has_nodes = needs.nodes <= self.cluster.idle_nodes();
            let miss = match has_nodes.then(|| self.search(&self.cluster, &request).best()) {
                Some(Ok(found)) => {
                    let (plan, holding) = checked_plan(&self.cluster, &request, &found)?;
                    self.start(head, &plan, holding);
                    continue;
                }
                Some(Err(Miss::GaveUp(stop))) if self.running.is_empty() => Some(stop.into()),
                _ if before != Some(head) || self.running.is_empty() => {
                    self.search(&self.base, &request).fits().err()
                }
                _ => None,
            };
            match miss {
                _ if self.deadline.has_passed() => break,
                Some(miss) => self.drop_job(head, miss, &self.base.clone()),
                None => {
                    self.blocked = Some((
                        head,
                        if has_nodes {
                            self.block(&request)
                        } else {
                            Block::Nodes
                        },
                    ));
                    break;
                }
            }
        }
        let moved = before != self.queue.head();
        if moved {
            self.reservation = None;
        }
        Ok(moved)
    }

    /// What a job that does not fit is waiting for.
    fn block(&self, request: &Request) -> Block {
        let search = self.search(&self.cluster, request);
        let has_keys = request
            .storage
            .iter()
            .flat_map(|system| &system.sets)
            .any(|set| !set.keys.is_empty());
        let without_keys =
            |demand: &mut Demand| demand.sets.iter_mut().for_each(|set| set.keys.clear());
        if search
            .relaxed(&|demand| demand.sets.clear())
            .screen()
            .is_err()
        {
            Block::Nodes
        } else if has_keys
            && request.as_flux.is_none()
            && search.relaxed(&without_keys).fits().is_ok()
        {
            Block::Keys
        } else {
            Block::Bytes
        }
    }

    /// Takes a job that will not start out of the queue. Only a proof makes that a rejection.
    fn drop_job(&mut self, job: usize, miss: Miss, against: &Cluster) {
        let (name, deadline) = (
            &self.arrivals[job].name,
            self.deadline.sooner(PLACEMENT_LIMIT),
        );
        match miss {
            Miss::Infeasible(proof) => self.tally.reject(
                name,
                &explain::causes(against, &self.queue.get(job).1, proof, deadline),
            ),
            Miss::GaveUp(stop) => self.tally.give_up(name, stop),
        }
        self.queue.remove(job);
        self.blocked = None;
    }

    pub(super) fn start(&mut self, job: usize, plan: &Plan, holding: Holding) {
        let Arrival {
            name,
            submit,
            runtime,
            duration,
            ..
        } = &self.arrivals[job];
        let (end, expected) = (self.now + runtime.min(*duration), Time(self.now + duration));
        let ran = Ran::new(
            name,
            *submit,
            self.now,
            end,
            runtime > duration,
            &holding,
            &self.cluster.machine,
        );
        (self.on_start)(&ran, plan);
        self.tally.start(&ran, &holding);
        holding.lasting().map(|lasting| self.base.take(lasting));
        let holding = Arc::new(holding);
        self.running.insert(
            (expected, job),
            Running {
                receipt: self.cluster.take(holding.clone()),
                holding,
            },
        );
        self.ending.insert((Time(end), job), expected);
        self.queue.remove(job);
    }
}

/// Ends a job. What it made persistent stays.
pub(super) fn release(cluster: &mut Cluster, receipt: HoldingId) {
    cluster
        .release(receipt)
        .and_then(|holding| holding.lasting())
        .map(|lasting| cluster.take(lasting));
}

/// Takes down the rabbits whose outage began by `begun` and lasts past `time`.
fn set_outages(
    cluster: &mut Cluster,
    base: &Cluster,
    outages: &[(f64, f64, Vec<ChassisId>)],
    begun: f64,
    time: f64,
) {
    outages
        .iter()
        .flat_map(|(.., rabbits)| rabbits)
        .for_each(|&rabbit| cluster.restore_rabbit(rabbit, base));
    let active = outages
        .iter()
        .filter(|&&(from, to, _)| from <= begun && time < to);
    active
        .flat_map(|(.., rabbits)| rabbits)
        .for_each(|&rabbit| cluster.lose_rabbit(rabbit));
}
