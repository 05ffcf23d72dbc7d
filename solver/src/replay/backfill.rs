//! EASY backfill: a later job starts first if the first waiting job still fits at its reserved time.
//!
//! Two placements of a later job are tried before it counts as in the way.

use super::reservation::{Head, Reservation};
use super::simulation::Simulation;
use crate::Error;
use crate::bounds::{Infeasible, Needs, Spare};
use crate::choices::{Found, Miss};
use crate::solve::{checked_plan, draft};
use std::ops::Range;
use std::sync::Arc;
use warren_model::machine::{Holding, Lifetime};
use warren_model::{Request, Status};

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
type Misfits = Vec<(Needs, Infeasible)>;

impl Simulation<'_> {
    /// Tries the waiting jobs from `first` on. A job is passed over untried only on a proof that it cannot start.
    pub(super) fn backfill(&mut self, first: usize) -> Result<(), Error> {
        let Some(head) = self.waiting.head() else {
            return Ok(());
        };
        let retry = self
            .reservation
            .as_mut()
            .and_then(|it| it.tried.retry.take());
        let mut next = first.min(retry.unwrap_or(first)).max(head + 1);
        let (needs, request) = (self.waiting.needs(head), self.request(head)?);
        let (head, mut misfits) = (Head { needs, request }, Misfits::new());
        while let Some(starter) = self.next_starter(next, &head, &mut misfits)? {
            let (mut plan, holding) =
                checked_plan(&self.cluster, &starter.request, &starter.found)?;
            if !starter.is_best {
                plan.status = Status::Feasible;
            }
            self.start(starter.job, &plan, holding);
            // It may have more copies.
            next = starter.job;
        }
        Ok(())
    }

    /// The first job from `next` on that can start without delaying the head.
    fn next_starter(
        &mut self,
        next: usize,
        head: &Head,
        misfits: &mut Misfits,
    ) -> Result<Option<Starter>, Error> {
        let (idle, end) = (
            self.cluster.idle_nodes(),
            self.waiting.behind(self.scenario.queue_depth),
        );
        let Some(next) = self.waiting.next(next..end, |needs| needs.nodes <= idle) else {
            return Ok(None);
        };
        let known = self.reservation.take();
        let mut spare = Spare::of(
            &self.cluster,
            &self.waiting.catalogue,
            self.scenario.as_flux,
        );
        let Some(next) = self
            .waiting
            .next(next..end, |needs| spare.screen(needs).is_ok())
        else {
            self.reservation = known;
            return Ok(None);
        };
        let mut reserved = self.reserve(known, head);
        let starter = self.first_to_start(next..end, head, &mut reserved, spare, misfits)?;
        if starter.is_some() {
            reserved.tried.retry = reserved.tried.in_the_way;
        }
        self.reservation = Some(reserved);
        Ok(starter)
    }

    fn first_to_start(
        &self,
        mut jobs: Range<usize>,
        head: &Head,
        reservation: &mut Reservation,
        mut spare: Spare<'_>,
        misfits: &mut Misfits,
    ) -> Result<Option<Starter>, Error> {
        let (future, time) = (&reservation.future, reservation.time);
        let (catalogue, as_flux) = (&self.waiting.catalogue, self.scenario.as_flux);
        let mut later = Spare::beside(&self.cluster, future, &head.needs, catalogue, as_flux);
        let outlasts = |needs: &Needs| self.now + needs.duration > time;
        let mut in_the_way: Vec<Needs> = Vec::new();
        while !self.deadline.has_passed() {
            let may_start = |needs: &Needs| {
                spare.screen(needs).is_ok()
                    && (!outlasts(needs) || later.screen(needs).is_ok())
                    && !misfits.iter().any(|(failed, _)| needs.covers(failed))
            };
            let Some(job) = self.waiting.next(jobs.clone(), may_start) else {
                break;
            };
            jobs.start = job + 1;
            let needs = self.waiting.needs(job);
            // Equal jobs get the same placements.
            let is_equal = |other: &Needs| needs.covers(other) && other.covers(&needs);
            let delays = outlasts(&needs)
                && (later.check(&needs).is_err() || in_the_way.iter().any(is_equal));
            if delays || spare.check(&needs).is_err() {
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
                Backfill::DoesNotFit(proof) => misfits.push((needs, proof)),
                Backfill::InTheWay => {
                    let first = &mut reservation.tried.in_the_way;
                    *first = Some(first.map_or(job, |first| first.min(job)));
                    in_the_way.extend(outlasts(&needs).then_some(needs));
                }
                Backfill::GaveUp => {}
            }
        }
        Ok(None)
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
        let leaves_room = self.search(&reservation.future, waiting).fits().is_ok();
        reservation.future.release(receipt);
        if leaves_room {
            reservation.tried.held = None;
            return Ok(Backfill::Placed(found.into(), true));
        }
        // Its best place is in the way, but one around the reserved placement may not be.
        if reservation.tried.held.is_none()
            && let Ok(reserved) = self
                .search(&reservation.future, waiting)
                .sparing(&self.cluster)
                .placement()
        {
            reservation.tried.held = Some(self.holding(waiting, &reserved)?.into());
        }
        let Some(held) = reservation.tried.held.clone() else {
            return Ok(Backfill::InTheWay);
        };
        let mut around = self.cluster.clone();
        around.take(held);
        let Ok(found) = self.search(&around, request).best() else {
            return Ok(Backfill::InTheWay);
        };
        Ok(Backfill::Placed(found.into(), false))
    }
}
