//! When the first waiting job is sure to fit, and what the machine is like then.
//!
//! That is a state of the machine, not a list of nodes, so it covers rabbit space and colocation keys too.

use super::simulation::{CopyId, Running, Simulation, Time, release};
use crate::bounds::Needs;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use warren_model::machine::{Holding, HoldingId};
use warren_model::{Cluster, Request};

const LAST_JOB: CopyId = (usize::MAX, u64::MAX);

/// The first waiting job.
pub(super) struct Head {
    pub needs: Needs,
    pub request: Arc<Request>,
}

pub(super) struct Reservation {
    pub time: f64,
    /// The machine at that time, without that job.
    pub future: Cluster,
    /// For the jobs that `future` has taken since it was copied from the present.
    receipts: FxHashMap<CopyId, HoldingId>,
    /// Jobs have ended, so it may fit sooner.
    is_stale: bool,
    pub tried: Tried,
}

/// What backfill has learnt since jobs last ended.
#[derive(Default)]
pub(super) struct Tried {
    /// One placement of the first waiting job, once one has been needed.
    pub held: Option<Arc<Holding>>,
    /// The first job that has been found to be in its way.
    pub in_the_way: Option<usize>,
    /// That job, once another has started, which may have moved its best place.
    pub retry: Option<usize>,
}

impl Reservation {
    fn new(time: f64, future: Cluster) -> Self {
        Self {
            time,
            future,
            receipts: FxHashMap::default(),
            is_stale: false,
            tried: Tried::default(),
        }
    }

    /// Follows a job that has started ahead of the first.
    pub fn start(&mut self, job: CopyId, expected: f64, holding: &Arc<Holding>) {
        if expected > self.time {
            self.receipts.insert(job, self.future.take(holding.clone()));
        } else if let Some(lasting) = holding.lasting() {
            self.future.take(lasting);
        }
    }

    pub fn end(&mut self, job: CopyId, expected: f64, running: &Running) {
        if expected > self.time {
            let receipt = self.receipts.remove(&job).unwrap_or(running.receipt);
            release(&mut self.future, receipt);
        }
        (self.is_stale, self.tried) = (true, Tried::default());
    }
}

impl Simulation<'_> {
    /// The reservation as it now stands.
    pub(super) fn reserve(&self, known: Option<Reservation>, head: &Head) -> Reservation {
        let known = match known {
            Some(stale) if stale.is_stale => self.brought_forward(stale, head),
            known => known,
        };
        known.unwrap_or_else(|| self.first_fit(head))
    }

    fn fits(&self, future: &Cluster, head: &Head) -> bool {
        head.needs.nodes <= future.idle_nodes() && self.search(future, &head.request).fits().is_ok()
    }

    fn outages_now(&self) -> impl Iterator<Item = f64> {
        let begun = self
            .outages
            .iter()
            .filter(|&&(from, to, _)| from <= self.now && self.now < to);
        begun.map(|&(_, to, _)| to)
    }

    /// Lets the running jobs end, in the order that they asked to, until the first waiting one fits.
    fn first_fit(&self, head: &Head) -> Reservation {
        let returns = self.outages_now().map(|to| (Time(to), None));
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
            if self.fits(&future, head) {
                return Reservation::new(time, future);
            }
        }
        Reservation::new(f64::INFINITY, future)
    }

    /// The same, found from the other side: less is never better, so the last to end are put back while it still fits.
    ///
    /// `None` where more than the ends of jobs lies between now and then.
    fn brought_forward(&self, mut reserved: Reservation, head: &Head) -> Option<Reservation> {
        (reserved.time.is_finite() && self.outages_now().next().is_none()).then_some(())?;
        let before = self.running.range(..=(Time(reserved.time), LAST_JOB)).rev();
        for (Time(time), ending) in &before.chunk_by(|((time, _), _)| *time) {
            let mut taken = Vec::new();
            for (&(_, job), running) in ending {
                running.holding.lasting().is_none().then_some(())?;
                taken.push((job, reserved.future.take(running.holding.clone())));
            }
            if !self.fits(&reserved.future, head) {
                for (_, receipt) in taken {
                    reserved.future.release(receipt);
                }
                return Some(Reservation {
                    time,
                    is_stale: false,
                    ..reserved
                });
            }
            reserved.receipts.extend(taken);
        }
        None
    }
}
