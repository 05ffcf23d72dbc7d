//! EASY backfill: a later job starts first if the first waiting job still fits at its reserved time.
//!
//! The reservation is a state of the machine, not a list of nodes, so it covers rabbit space and
//! colocation keys too, and a backfilled job is refused only if it really is in the way.

use super::queue::Needs;
use super::simulation::{Simulation, Time, release};
use crate::Error;
use crate::search::{Attempt, Effort};
use crate::solve::checked_plan;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use warren_model::formats::servers::MGT_KEY;
use warren_model::machine::Holding;
use warren_model::{Bytes, Cluster, Plan, Request, Status};

pub(super) struct Reservation {
    /// The earliest time that the first waiting job is sure to fit.
    time: f64,
    /// The machine at that time, without that job.
    future: Cluster,
    /// One placement of it there.
    held: Option<Arc<Holding>>,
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
        let serving = || cluster.machine.chassis.indices().filter(|&id| cluster.rabbit_serves(id));
        let without_mgt = serving()
            .filter(|&id| cluster.state(id).keys.iter().all(|key| &**key != MGT_KEY))
            .take(2)
            .count();
        let bytes = as_flux.map_or_else(
            || cluster.usable_bytes(),
            |chunks| cluster.free_chunks(chunks).iter().map(|&(chunk, free)| chunk * free).sum(),
        );
        Self {
            nodes: cluster.idle_nodes().saturating_sub(beside.map_or(0, |needs| needs.nodes)),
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
            && (needs.per_node == Bytes::ZERO || needs.nodes <= self.serves(needs.per_node, as_flux))
    }

    fn serves(&mut self, per_node: Bytes, as_flux: Option<u64>) -> u64 {
        // Rounding down to five significant bits keeps the distinct sizes few.
        let dropped = per_node.0.ilog2().saturating_sub(4);
        let cluster = self.cluster;
        *self.served.entry(Bytes(per_node.0 >> dropped << dropped)).or_insert_with_key(|&size| {
            let chunks = as_flux.map(|chunks| cluster.free_chunks(chunks));
            let free =
                |id| chunks.as_ref().map_or(cluster.free_bytes(id), |chunks| chunks[id].0 * chunks[id].1);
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
        let Some(head) = self.queue.head() else { return Ok(()) };
        let (as_flux, (reserved, waiting)) = (self.scenario.as_flux, self.queue.get(head).clone());
        let mut next = first.max(head + 1);
        loop {
            let mut spare = Spare::of(&self.cluster, None, as_flux);
            let Some(earliest) = self.queue.next(next, |needs| spare.admits(needs, as_flux)) else {
                return Ok(());
            };
            let mut reservation =
                self.reservation.take().unwrap_or_else(|| self.reserve(&reserved, &waiting));
            let (future, window) = (reservation.future.clone(), reservation.time);
            let mut later = Spare::of(&future, Some(&reserved), as_flux);
            next = earliest;
            let started = loop {
                let candidate = self.queue.next(next, |needs| {
                    spare.admits(needs, as_flux)
                        && (self.now + needs.duration <= window || later.admits(needs, as_flux))
                });
                let Some(job) = candidate.filter(|_| !self.scenario.deadline.has_passed()) else {
                    break None;
                };
                next = job + 1;
                if let Some((plan, holding)) = self.try_backfill(job, &waiting, &mut reservation)? {
                    break Some((job, plan, holding));
                }
            };
            self.reservation = Some(reservation);
            let Some((job, plan, holding)) = started else { return Ok(()) };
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
            ending.filter_map(|(_, receipt)| receipt).for_each(|receipt| release(&mut future, receipt));
            self.foresee_outages(&mut future, time);
            if needs.nodes <= future.idle_nodes()
                && let Some(held) = self.hold(&future, request)
            {
                return Reservation { time, future, held: Some(held) };
            }
        }
        Reservation { time: f64::INFINITY, future, held: None }
    }

    fn hold(&self, future: &Cluster, request: &Request) -> Option<Arc<Holding>> {
        let found = self.attempt(future, request, Effort::Any).found()?;
        Plan::placed(future, request, &found.values, &found.demand, &found.placement, Status::Feasible)
            .holding(&future.machine)
            .ok()
            .map(Arc::new)
    }

    /// Places a job now if it is out of the way by the reserved time, or leaves room then.
    fn try_backfill(
        &self,
        job: usize,
        waiting: &Request,
        reservation: &mut Reservation,
    ) -> Result<Option<(Plan, Holding)>, Error> {
        let (needs, request) = self.queue.get(job);
        let place = |cluster: &Cluster| match self.attempt(cluster, request, Effort::Best) {
            Attempt::Fits(found, proven) => checked_plan(&self.cluster, request, &found, proven).map(Some),
            _ => Ok(None),
        };
        let Some((plan, holding)) = place(&self.cluster)? else { return Ok(None) };
        let staying = |holding: &Holding| {
            if self.now + needs.duration > reservation.time {
                Some(holding.clone())
            } else {
                holding.lasting()
            }
        };
        let Some(stays) = staying(&holding).filter(|_| reservation.held.is_some()) else {
            return Ok(Some((plan, holding)));
        };
        let receipt = reservation.future.take(stays);
        if let Some(held) = self.hold(&reservation.future, waiting) {
            reservation.held = Some(held);
            return Ok(Some((plan, holding)));
        }
        reservation.future.release(receipt);
        // Its best place is in the way, but one around the reserved placement may not be.
        let mut around = self.cluster.clone();
        reservation.held.clone().map(|held| around.take(held));
        let placed =
            place(&around)?.map(|(plan, holding)| (Plan { status: Status::Feasible, ..plan }, holding));
        placed.as_ref().and_then(|(_, holding)| staying(holding)).map(|stays| reservation.future.take(stays));
        Ok(placed)
    }
}
