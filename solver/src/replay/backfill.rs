//! EASY backfill: a later job starts first if the first waiting job still fits at its reserved time.
//!
//! The reservation is a state of the machine, not a list of nodes, so it covers rabbit space and
//! colocation keys too. Two placements of a later job are tried before it counts as in the way.

use super::simulation::{Simulation, Time, release};
use crate::Error;
use crate::bounds::Needs;
use crate::choices::{Attempt, Effort};
use crate::solve::checked_plan;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;
use warren_model::machine::Holding;
use warren_model::machine::MGT_KEY;
use warren_model::{Bytes, Cluster, Plan, Request, Status};

pub(super) struct Reservation {
    /// The earliest time that the first waiting job is sure to fit.
    time: f64,
    /// The machine at that time, without that job.
    future: Cluster,
    /// One placement of it there, once one has been needed.
    held: Option<Arc<Holding>>,
}

/// Jobs that were found to be in the way at a reserved time. They stay so until that future gains room.
#[derive(Default)]
pub(super) struct InTheWay {
    time: f64,
    jobs: FxHashSet<usize>,
    /// Those of them that are plain. A job that needs as much as one of these is in the way too.
    plain: Vec<Needs>,
}

impl InTheWay {
    /// Notes that a job has ended which was expected to run until `expected`.
    pub fn ended(&mut self, expected: f64) {
        if expected > self.time {
            self.forget();
        }
    }

    pub fn forget(&mut self) {
        self.jobs.clear();
        self.plain.clear();
    }
}

enum Backfill {
    Placed(Box<(Plan, Holding)>),
    InTheWay,
    DoesNotFit,
}

/// A machine's totals, against which whole groups of waiting jobs are ruled out at once.
struct Spare<'a> {
    cluster: &'a Cluster,
    nodes: u64,
    bytes: Bytes,
    takes_mgt: bool,
    /// How many idle nodes could have so many bytes on their own rabbit.
    served: FxHashMap<Bytes, u64>,
}

impl<'a> Spare<'a> {
    /// What is left of a machine beside a job with these needs.
    fn of(cluster: &'a Cluster, beside: Option<&Needs>, as_flux: Option<u64>) -> Self {
        let serving = || {
            cluster
                .machine
                .chassis
                .indices()
                .filter(|&id| cluster.rabbit_serves(id))
        };
        let without_mgt = serving()
            .filter(|&id| cluster.state(id).keys.iter().all(|key| &**key != MGT_KEY))
            .take(2)
            .count();
        let bytes = as_flux.map_or_else(
            || cluster.usable_bytes(),
            |chunks| {
                cluster
                    .free_chunks(chunks)
                    .iter()
                    .map(|&(chunk, free)| chunk * free)
                    .sum()
            },
        );
        Self {
            nodes: cluster
                .idle_nodes()
                .saturating_sub(beside.map_or(0, |needs| needs.nodes)),
            bytes: bytes - beside.map_or(Bytes::ZERO, |needs| needs.bytes),
            takes_mgt: without_mgt > usize::from(beside.is_some_and(|needs| needs.holds_mgt)),
            served: FxHashMap::default(),
            cluster,
        }
    }

    fn admits(&mut self, needs: &Needs, as_flux: Option<u64>) -> bool {
        needs.nodes <= self.nodes
            && needs.bytes <= self.bytes
            && (self.takes_mgt || !needs.holds_mgt)
            && (needs.per_node == Bytes::ZERO
                || needs.nodes <= self.serves(needs.per_node, as_flux))
    }

    fn serves(&mut self, per_node: Bytes, as_flux: Option<u64>) -> u64 {
        // Rounding down to five significant bits keeps the distinct sizes few.
        let dropped = per_node.0.ilog2().saturating_sub(4);
        let cluster = self.cluster;
        *self
            .served
            .entry(Bytes(per_node.0 >> dropped << dropped))
            .or_insert_with_key(|&size| {
                let chunks = as_flux.map(|chunks| cluster.free_chunks(chunks));
                let free = |id| {
                    chunks
                        .as_ref()
                        .map_or(cluster.free_bytes(id), |chunks| chunks[id].0 * chunks[id].1)
                };
                cluster
                    .machine
                    .chassis
                    .indices()
                    .filter(|&id| cluster.state(id).idle > 0)
                    .map(|id| free(id).holds(size).min(cluster.state(id).idle.into()))
                    .sum()
            })
    }
}

impl Simulation<'_> {
    /// Tries the waiting jobs from `first` on.
    pub(super) fn backfill(&mut self, first: usize) -> Result<(), Error> {
        let Some(head) = self.queue.head() else {
            return Ok(());
        };
        let (as_flux, (reserved, waiting)) = (self.scenario.as_flux, self.queue.get(head).clone());
        let (mut next, mut too_large) = (first.max(head + 1), Vec::new());
        loop {
            let mut spare = Spare::of(&self.cluster, None, as_flux);
            let Some(earliest) = self.queue.next(next, |needs| spare.admits(needs, as_flux)) else {
                return Ok(());
            };
            let mut reservation = self
                .reservation
                .take()
                .unwrap_or_else(|| self.reserve(&reserved, &waiting));
            let (future, window) = (reservation.future.clone(), reservation.time);
            let mut later = Spare::of(&future, Some(&reserved), as_flux);
            if std::mem::replace(&mut self.in_the_way.time, window) != window {
                self.in_the_way.forget();
            }
            next = earliest;
            let started = loop {
                let candidate = self.queue.next(next, |needs| {
                    let covers = |failed: &[Needs]| failed.iter().any(|plain| needs.covers(plain));
                    spare.admits(needs, as_flux)
                        && !covers(&too_large)
                        && (self.now + needs.duration <= window
                            || (later.admits(needs, as_flux) && !covers(&self.in_the_way.plain)))
                });
                let Some(job) = candidate.filter(|_| !self.scenario.deadline.has_passed()) else {
                    break None;
                };
                next = job + 1;
                if self.in_the_way.jobs.contains(&job) {
                    continue;
                }
                let plain = Some(self.queue.get(job).0).filter(|needs| needs.plain);
                match self.try_backfill(job, &waiting, &mut reservation)? {
                    Backfill::Placed(placed) => break Some((job, placed)),
                    Backfill::InTheWay => {
                        self.in_the_way.jobs.insert(job);
                        self.in_the_way
                            .plain
                            .extend(plain.filter(|needs| self.now + needs.duration > window));
                    }
                    Backfill::DoesNotFit => too_large.extend(plain),
                }
            };
            self.reservation = Some(reservation);
            let Some((job, placed)) = started else {
                return Ok(());
            };
            self.start(job, &placed.0, placed.1);
        }
    }

    /// Lets the running jobs end, in the order that they asked to, until the first waiting one fits.
    fn reserve(&self, needs: &Needs, request: &Request) -> Reservation {
        let returns = self
            .outages
            .iter()
            .filter(|&&(from, to, _)| from <= self.now && self.now < to)
            .map(|&(_, to, _)| (Time(to), None));
        let events = self
            .running
            .iter()
            .map(|(&(time, _), running)| (time, Some(running.receipt)))
            .merge_by(returns.sorted(), |a, b| a.0 <= b.0);
        let mut future = self.cluster.clone();
        for (Time(time), ending) in &events.chunk_by(|(time, _)| *time) {
            ending
                .filter_map(|(_, receipt)| receipt)
                .for_each(|receipt| release(&mut future, receipt));
            self.foresee_outages(&mut future, time);
            if needs.nodes <= future.idle_nodes()
                && self.attempt(&future, request, Effort::Any).fits()
            {
                return Reservation {
                    time,
                    future,
                    held: None,
                };
            }
        }
        Reservation {
            time: f64::INFINITY,
            future,
            held: None,
        }
    }

    /// One placement of the first waiting job at its reserved time.
    fn hold(&self, future: &Cluster, request: &Request) -> Option<Holding> {
        let found = self.attempt(future, request, Effort::Placement).found()?;
        Plan::placed(
            future,
            request,
            &found.values,
            &found.demand,
            &found.placement,
            Status::Feasible,
        )
        .holding(&future.machine)
        .ok()
    }

    /// Places a job now if it is out of the way by the reserved time, or leaves room then.
    fn try_backfill(
        &self,
        job: usize,
        waiting: &Request,
        reservation: &mut Reservation,
    ) -> Result<Backfill, Error> {
        let (needs, request) = self.queue.get(job);
        let place = |cluster: &Cluster, is_whole: bool| match self.attempt(
            cluster,
            request,
            Effort::Best,
        ) {
            Attempt::Fits(found, proven) => {
                checked_plan(&self.cluster, request, &found, proven && is_whole)
                    .map(|placed| Some(Box::new(placed)))
            }
            _ => Ok(None),
        };
        let Some(placed) = place(&self.cluster, true)? else {
            return Ok(Backfill::DoesNotFit);
        };
        let staying = |holding: &Holding| {
            if self.now + needs.duration > reservation.time {
                Some(holding.clone())
            } else {
                holding.lasting()
            }
        };
        let Some(stays) = staying(&placed.1).filter(|_| reservation.time.is_finite()) else {
            return Ok(Backfill::Placed(placed));
        };
        let receipt = reservation.future.take(stays);
        if self
            .attempt(&reservation.future, waiting, Effort::Any)
            .fits()
        {
            reservation.held = None;
            return Ok(Backfill::Placed(placed));
        }
        reservation.future.release(receipt);
        // Its best place is in the way, but one around the reserved placement may not be.
        reservation.held = reservation
            .held
            .take()
            .or_else(|| self.hold(&reservation.future, waiting).map(Arc::new));
        let Some(held) = reservation.held.clone() else {
            return Ok(Backfill::InTheWay);
        };
        let mut around = self.cluster.clone();
        around.take(held);
        let Some(placed) = place(&around, false)? else {
            return Ok(Backfill::InTheWay);
        };
        staying(&placed.1).map(|stays| reservation.future.take(stays));
        Ok(Backfill::Placed(placed))
    }
}
