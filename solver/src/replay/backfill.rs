//! EASY backfill: a later job starts first if the first waiting job still fits at its reserved time.
//!
//! The reservation is a state of the machine, not a list of nodes, so it covers rabbit space and
//! colocation keys too. Two placements of a later job are tried before it counts as in the way.

use super::simulation::{Simulation, Time, release};
use crate::Error;
use crate::bounds::{Infeasible, Needs, Spare};
use crate::choices::{Found, Miss};
use crate::solve::{checked_plan, draft};
use itertools::Itertools;
use std::sync::Arc;
use warren_model::machine::{Holding, Lifetime};

use warren_model::{Cluster, Request, Status};

pub(super) struct Reservation {
    /// The earliest time that the first waiting job is sure to fit.
    time: f64,
    /// The machine at that time, without that job.
    future: Cluster,
    /// One placement of it there, once one has been needed.
    held: Option<Arc<Holding>>,
    /// The first job that has been found to be in its way.
    in_the_way: Option<usize>,
    /// That job, once another has started, which may have moved its best place.
    retry: Option<usize>,
}

enum Backfill {
    /// With whether that is its best placement, not only the best around the reservation.
    Placed(Box<Found>, bool),
    DoesNotFit(Infeasible),
    /// It would delay the first waiting job, or its search gave up.
    Waits,
}

impl Simulation<'_> {
    /// Tries the waiting jobs from `first` on. A job is passed over untried only on a proof that it cannot start.
    pub(super) fn backfill(&mut self, first: usize) -> Result<(), Error> {
        let Some(head) = self.queue.head() else {
            return Ok(());
        };
        let (reserved, waiting) = self.queue.get(head).clone();
        let retry = self.reservation.as_mut().and_then(|it| it.retry.take());
        let mut next = first.min(retry.unwrap_or(first)).max(head + 1);
        let mut too_large = Vec::new();
        loop {
            let mut spare = Spare::of(&self.cluster, &self.catalogue, self.scenario.as_flux);
            let Some(earliest) = self.queue.next(next, |needs| spare.screen(needs).is_ok()) else {
                return Ok(());
            };
            let mut reservation = self
                .reservation
                .take()
                .unwrap_or_else(|| self.reserve(&reserved, &waiting));
            let mut later = Spare::beside(
                &self.cluster,
                &reservation.future,
                &reserved,
                &self.catalogue,
                self.scenario.as_flux,
            );
            next = earliest;
            let started = loop {
                let may_start = |needs: &Needs| {
                    spare.screen(needs).is_ok()
                        && !too_large.iter().any(|(failed, _)| needs.covers(failed))
                        && (self.now + needs.duration <= reservation.time
                            || later.screen(needs).is_ok())
                };
                let Some(job) = self.queue.next(next, may_start) else {
                    break None;
                };
                next = job + 1;
                let needs = &self.queue.get(job).0;
                let outlasts = self.now + needs.duration > reservation.time;
                if spare.check(needs).is_err() || (outlasts && later.check(needs).is_err()) {
                    continue;
                }
                match self.try_backfill(job, &waiting, &mut reservation)? {
                    Backfill::Placed(found, is_best) => break Some((job, found, is_best)),
                    Backfill::DoesNotFit(proof) => too_large.push((self.queue.get(job).0, proof)),
                    Backfill::Waits if self.deadline.has_passed() => break None,
                    Backfill::Waits => {
                        reservation.in_the_way =
                            Some(reservation.in_the_way.map_or(job, |first| first.min(job)))
                    }
                }
            };
            if started.is_some() {
                reservation.retry = reservation.in_the_way;
            }
            self.reservation = Some(reservation);
            let Some((job, found, is_best)) = started else {
                return Ok(());
            };
            let (mut plan, holding) = checked_plan(&self.cluster, &self.queue.get(job).1, &found)?;
            if !is_best {
                plan.status = Status::Feasible;
            }
            self.start(job, &plan, holding);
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
            if needs.nodes <= future.idle_nodes() && self.search(&future, request).fits().is_ok() {
                return Reservation {
                    time,
                    future,
                    held: None,
                    in_the_way: None,
                    retry: None,
                };
            }
        }
        Reservation {
            time: f64::INFINITY,
            future,
            held: None,
            in_the_way: None,
            retry: None,
        }
    }

    fn holding(&self, request: &Request, found: &Found) -> Result<Holding, Error> {
        draft(&self.cluster, request, found)
            .holding(&self.cluster.machine)
            .map_err(Error::unsound)
    }

    /// What a job that starts now still holds at the reserved time.
    fn staying(&self, job: usize, found: &Found, time: f64) -> Result<Option<Holding>, Error> {
        let (needs, request) = self.queue.get(job);
        if self.now + needs.duration > time {
            return self.holding(request, found).map(Some);
        }
        let is_lasting = found
            .demand
            .file_systems
            .iter()
            .any(|system| system.lifetime != Lifetime::Job);
        Ok(if is_lasting && time.is_finite() {
            self.holding(request, found)?.lasting()
        } else {
            None
        })
    }

    /// Places a job now if it is out of the way by the reserved time, or leaves room then.
    fn try_backfill(
        &self,
        job: usize,
        waiting: &Request,
        reservation: &mut Reservation,
    ) -> Result<Backfill, Error> {
        let request = &self.queue.get(job).1;
        let found = match self.search(&self.cluster, request).best() {
            Ok(found) => found,
            Err(Miss::Infeasible(proof)) => return Ok(Backfill::DoesNotFit(proof)),
            Err(Miss::GaveUp(_)) => return Ok(Backfill::Waits),
        };
        let Some(stays) = self.staying(job, &found, reservation.time)? else {
            return Ok(Backfill::Placed(found.into(), true));
        };
        let receipt = reservation.future.take(stays);
        if self.search(&reservation.future, waiting).fits().is_ok() {
            reservation.held = None;
            return Ok(Backfill::Placed(found.into(), true));
        }
        reservation.future.release(receipt);
        // Its best place is in the way, but one around the reserved placement may not be.
        if reservation.held.is_none()
            && let Ok(reserved) = self
                .search(&reservation.future, waiting)
                .sparing(&self.cluster)
                .placement()
        {
            reservation.held = Some(self.holding(waiting, &reserved)?.into());
        }
        let Some(held) = reservation.held.clone() else {
            return Ok(Backfill::Waits);
        };
        let mut around = self.cluster.clone();
        around.take(held);
        let Ok(found) = self.search(&around, request).best() else {
            return Ok(Backfill::Waits);
        };
        if let Some(stays) = self.staying(job, &found, reservation.time)? {
            reservation.future.take(stays);
        }
        Ok(Backfill::Placed(found.into(), false))
    }
}
