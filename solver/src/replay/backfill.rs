//! EASY backfill: a later job starts first if the first waiting job still fits at its reserved time.
//!
//! The reservation is a state of the machine, not a list of nodes, so it covers rabbit space and
//! colocation keys too. Two placements of a later job are tried before it counts as in the way.

use super::queue::Kind;
use super::simulation::{Simulation, Time, release};
use crate::Error;
use crate::bounds::{Infeasible, Needs, Spare};
use crate::choices::{Found, Miss};
use crate::solve::{checked_plan, draft};
use itertools::Itertools;
use rustc_hash::FxHashSet;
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
    /// It would delay the first waiting job.
    InTheWay,
    GaveUp,
}

/// A job that may start now, and where.
struct Starter {
    job: usize,
    request: Arc<Request>,
    found: Box<Found>,
    is_best: bool,
}

/// What did not fit at this moment, and so will not once more jobs have started.
#[derive(Default)]
struct Misfits {
    needs: Vec<(Needs, Infeasible)>,
    kinds: FxHashSet<Kind>,
}

impl Misfits {
    fn rule_out(&self, kind: Option<Kind>, needs: &Needs) -> bool {
        kind.is_some_and(|kind| self.kinds.contains(&kind))
            || self.needs.iter().any(|(failed, _)| needs.covers(failed))
    }
}

/// The first waiting job.
struct Head {
    needs: Needs,
    request: Arc<Request>,
}

impl Simulation<'_> {
    /// Tries the waiting jobs from `first` on. A job is passed over untried only on a proof that it cannot start.
    pub(super) fn backfill(&mut self, first: usize) -> Result<(), Error> {
        let Some(head) = self.waiting.head() else {
            return Ok(());
        };
        let retry = self.reservation.as_mut().and_then(|it| it.retry.take());
        let mut next = first.min(retry.unwrap_or(first)).max(head + 1);
        let mut misfits = Misfits::default();
        let (needs, request) = (self.waiting.needs(head), self.request(head)?);
        let head = Head { needs, request };
        loop {
            let idle = self.cluster.idle_nodes();
            let Some(small) = self.waiting.next(next, |_, needs| needs.nodes <= idle) else {
                return Ok(());
            };
            let catalogue = &self.waiting.catalogue;
            let mut spare = Spare::of(&self.cluster, catalogue, self.scenario.as_flux);
            let has_room = |_, needs: &Needs| spare.screen(needs).is_ok();
            let Some(earliest) = self.waiting.next(small, has_room) else {
                return Ok(());
            };
            let reserved = self.reservation.take();
            let mut reserved = reserved.unwrap_or_else(|| self.reserve(&head.needs, &head.request));
            let starter = self.next_starter(earliest, &head, &mut reserved, spare, &mut misfits)?;
            if starter.is_some() {
                reserved.retry = reserved.in_the_way;
            }
            self.reservation = Some(reserved);
            let Some(starter) = starter else {
                return Ok(());
            };
            let (mut plan, holding) =
                checked_plan(&self.cluster, &starter.request, &starter.found)?;
            if !starter.is_best {
                plan.status = Status::Feasible;
            }
            self.start(starter.job, &plan, holding);
            // It may have more copies.
            next = starter.job;
        }
    }

    /// The first job from `next` on that can start without delaying the head.
    fn next_starter(
        &self,
        mut next: usize,
        head: &Head,
        reservation: &mut Reservation,
        mut spare: Spare,
        misfits: &mut Misfits,
    ) -> Result<Option<Starter>, Error> {
        let (future, time) = (&reservation.future, reservation.time);
        let (catalogue, as_flux) = (&self.waiting.catalogue, self.scenario.as_flux);
        let mut later = Spare::beside(&self.cluster, future, &head.needs, catalogue, as_flux);
        let outlasts = |needs: &Needs| self.now + needs.duration > time;
        let mut in_the_way = FxHashSet::default();
        while !self.deadline.has_passed() {
            let may_start = |kind, needs: &Needs| {
                spare.screen(needs).is_ok()
                    && !misfits.rule_out(kind, needs)
                    && (!outlasts(needs)
                        || (!in_the_way.contains(&kind) && later.screen(needs).is_ok()))
            };
            let Some(job) = self.waiting.next(next, may_start) else {
                break;
            };
            next = job + 1;
            let (needs, kind) = (self.waiting.needs(job), self.waiting.kind(job));
            if spare.check(&needs).is_err() || (outlasts(&needs) && later.check(&needs).is_err()) {
                continue;
            }
            let request = self.request(job)?;
            match self.try_backfill(&needs, &request, &head.request, reservation)? {
                Backfill::Placed(found, is_best) => {
                    return Ok(Some(Starter {
                        job,
                        request,
                        found,
                        is_best,
                    }));
                }
                Backfill::DoesNotFit(proof) => self.remember(misfits, job, &request, proof),
                Backfill::InTheWay => {
                    let first = reservation.in_the_way.map_or(job, |first| first.min(job));
                    reservation.in_the_way = Some(first);
                    // Without storage, the jobs of a kind get the same placements.
                    if kind.is_some_and(|kind| !kind.has_storage) {
                        in_the_way.insert(kind);
                    }
                }
                Backfill::GaveUp => {}
            }
        }
        Ok(None)
    }

    fn remember(&self, misfits: &mut Misfits, job: usize, request: &Request, proof: Infeasible) {
        let fails_alike = |kind: &Kind| !kind.has_storage || self.lacks_compute(request);
        match self.waiting.kind(job) {
            Some(kind) => misfits.kinds.extend(Some(kind).filter(fails_alike)),
            None => misfits.needs.push((self.waiting.needs(job), proof)),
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
    fn staying(
        &self,
        needs: &Needs,
        request: &Request,
        found: &Found,
        time: f64,
    ) -> Result<Option<Holding>, Error> {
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
        needs: &Needs,
        request: &Request,
        waiting: &Request,
        reservation: &mut Reservation,
    ) -> Result<Backfill, Error> {
        let found = match self.search(&self.cluster, request).best() {
            Ok(found) => found,
            Err(Miss::Infeasible(proof)) => return Ok(Backfill::DoesNotFit(proof)),
            Err(Miss::GaveUp(_)) => return Ok(Backfill::GaveUp),
        };
        let Some(stays) = self.staying(needs, request, &found, reservation.time)? else {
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
            return Ok(Backfill::InTheWay);
        };
        let mut around = self.cluster.clone();
        around.take(held);
        let Ok(found) = self.search(&around, request).best() else {
            return Ok(Backfill::InTheWay);
        };
        if let Some(stays) = self.staying(needs, request, &found, reservation.time)? {
            reservation.future.take(stays);
        }
        Ok(Backfill::Placed(found.into(), false))
    }
}
