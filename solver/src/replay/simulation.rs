//! The event loop.

use super::jobs::{Arrival, Arrivals};
use super::reservation::Reservation;
use super::results::{Block, Ran, Tally};
use super::waiting::Waiting;
use super::{Policy, Results, Scenario};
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

/// A job's place in the order of submission, and which of its copies this is.
pub(super) type CopyId = (usize, u64);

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
    pub waiting: Waiting<'a>,
    /// By the time that each job asked to end, which is all that a scheduler knows.
    pub running: BTreeMap<(Time, CopyId), Running>,
    /// By the time that each really ends, with its key in `running`.
    ending: BTreeMap<(Time, CopyId), Time>,
    /// From, to, and the rabbits.
    pub outages: Vec<(f64, f64, Vec<ChassisId>)>,
    /// The first waiting job, once it has been found not to fit, and what it waits for.
    blocked: Option<(usize, Block)>,
    pub reservation: Option<Reservation>,
    pub deadline: Deadline<'a>,
    tally: Tally,
    on_start: &'a mut dyn FnMut(&Ran, &Plan),
}

/// Replays jobs. `on_start` hears of each one as it starts.
pub fn replay(
    cluster: &Cluster,
    arrivals: &Arrivals,
    scenario: &Scenario,
    on_start: &mut dyn FnMut(&Ran, &Plan),
) -> Result<Results, Error> {
    let clock = scenario.limit.start();
    let (jobs, arrivals) = (arrivals.len() as u64, &arrivals.0[..]);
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
        waiting: Waiting::new(arrivals, scenario.as_flux),
        running: BTreeMap::new(),
        ending: BTreeMap::new(),
        blocked: None,
        reservation: None,
        deadline: clock.deadline(),
        tally: Tally::new(cluster, first),
        scenario,
        arrivals,
        on_start,
    };
    let finished = simulation.run()?;
    Ok(simulation.tally.results(jobs, finished))
}

impl Simulation<'_> {
    /// Whether it ran to the end before the deadline.
    fn run(&mut self) -> Result<bool, Error> {
        let mut arrived = 0;
        loop {
            let changed = self.end_jobs() | self.apply_outages();
            let first_new = arrived;
            arrived = self.submit_from(first_new)?;
            if self.deadline.has_passed() {
                return Ok(false);
            }

            let moved = (changed || self.blocked.is_none()) && self.start_heads()?;
            if self.scenario.policy == Policy::Easy && self.waiting.jobs() > 1 {
                self.backfill(if changed || moved { 0 } else { first_new })?;
            }
            match (self.next_event(arrived), self.waiting.head()) {
                (Some(next), _) => {
                    let block = self.blocked.map(|(_, block)| block);
                    (self.tally).advance(&self.cluster, next, self.waiting.jobs(), block);
                    self.now = next;
                }
                (None, Some(_)) if self.deadline.has_passed() => return Ok(false),
                (None, Some(head)) => self.drop_stranded(head)?,
                (None, None) => return Ok(true),
            }
        }
    }

    /// Submits the jobs that are due, and returns the first that is not.
    fn submit_from(&mut self, mut job: usize) -> Result<usize, Error> {
        let is_due = |arrival: &Arrival| arrival.submit <= self.now;
        while self.arrivals.get(job).is_some_and(is_due) && !self.deadline.has_passed() {
            self.waiting.submit(job, &self.base)?;
            job += 1;
        }
        Ok(job)
    }

    fn next_event(&self, arrived: usize) -> Option<f64> {
        let arrival = self.arrivals.get(arrived).map(|arrival| arrival.submit);
        let has_work = arrival.is_some() || self.waiting.jobs() > 0;
        let outages = self
            .outages
            .iter()
            .flat_map(|&(from, to, _)| [from, to])
            .filter(|&time| has_work && time > self.now && time.is_finite());
        let end = self.ending.keys().next().map(|(end, _)| end.0);
        outages.chain(end).chain(arrival).min_by(f64::total_cmp)
    }

    /// Only an outage without an end leaves a job waiting with nothing to come.
    fn drop_stranded(&mut self, head: usize) -> Result<(), Error> {
        let (cluster, request) = (self.cluster.clone(), self.request(head)?);
        let miss = self.search(&cluster, &request).fits().err();
        let miss = miss.unwrap_or(Stop::Numerics.into());
        self.drop_job(head, &request, miss, &cluster);
        Ok(())
    }

    pub(super) fn request(&self, job: usize) -> Result<Arc<Request>, Error> {
        Ok(self.waiting.request(job, &self.base)?)
    }

    fn end_jobs(&mut self) -> bool {
        let mut any = false;
        while let Some(entry) = self
            .ending
            .first_entry()
            .filter(|entry| entry.key().0.0 <= self.now)
        {
            let ((_, job), expected) = entry.remove_entry();
            if let Some(running) = self.running.remove(&(expected, job)) {
                release(&mut self.cluster, running.receipt);
                self.tally.end(&running.holding);
                if let Some(reservation) = &mut self.reservation {
                    reservation.end(job, expected.0, &running);
                }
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
            self.reservation = None;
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
        let mut before = self.blocked.take().map(|(head, _)| head);
        while let Some(head) = self.waiting.head() {
            let request = self.request(head)?;
            let has_nodes = self.waiting.needs(head).nodes <= self.cluster.idle_nodes();
            let miss = match has_nodes.then(|| self.search(&self.cluster, &request).best()) {
                Some(Ok(found)) => {
                    let (plan, holding) = checked_plan(&self.cluster, &request, &found)?;
                    self.reservation = None;
                    self.start(head, &plan, holding);
                    // Its next copy has its place in the line, but is another job.
                    before = None;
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
                Some(miss) => self.drop_job(head, &request, miss, &self.base.clone()),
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
        let moved = before != self.waiting.head();
        if moved {
            self.reservation = None;
        }
        Ok(moved)
    }

    /// Whether arithmetic proves that the job would not fit even without its storage.
    fn lacks_compute(&self, request: &Request) -> bool {
        let search = self.search(&self.cluster, request);
        let without_storage = |demand: &mut Demand| demand.sets.clear();
        search.relaxed(&without_storage).screen().is_err()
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
        if self.lacks_compute(request) {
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

    /// Takes a job that will not start out of the queue, with its copies. Only a proof makes that a rejection.
    fn drop_job(&mut self, job: usize, request: &Request, miss: Miss, against: &Cluster) {
        let jobs = self.waiting.take_all(job);
        match miss {
            Miss::Infeasible(proof) => {
                let deadline = self.deadline.sooner(PLACEMENT_LIMIT);
                let why = explain::causes(against, request, proof, deadline);
                self.tally.reject(&request.name, jobs, &why);
            }
            Miss::GaveUp(stop) => self.tally.give_up(&request.name, jobs, stop),
        }
        self.blocked = None;
    }

    pub(super) fn start(&mut self, job: usize, plan: &Plan, holding: Holding) {
        let (arrival, copy) = (&self.arrivals[job], self.waiting.copy(job));
        let Arrival {
            submit,
            runtime,
            duration,
            ..
        } = arrival;
        let (end, expected) = (self.now + runtime.min(*duration), Time(self.now + duration));
        let ran = Ran::new(
            &arrival.name(copy),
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
        if let Some(reservation) = &mut self.reservation {
            reservation.start((job, copy), expected.0, &holding);
        }
        self.running.insert(
            (expected, (job, copy)),
            Running {
                receipt: self.cluster.take(holding.clone()),
                holding,
            },
        );
        self.ending.insert((Time(end), (job, copy)), expected);
        self.waiting.take_one(job);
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
