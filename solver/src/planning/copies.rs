//! Counts the copies of one job that run together on one state of the machine.

use super::member::{Member, scales};
use super::packing::Packing;
use super::{Progress, joint, search};
use crate::Error;
use crate::bounds::Totals;
use crate::choices::{Counts, Found, Miss, Search, refuted};
use crate::classes::largest;
use crate::deadline::Deadline;
use crate::solve::verify;
use warren_model::machine::Holding;
use warren_model::{Cluster, Plan, Status};

/// Smaller allocations waste less, so these multiples of the wanted counts are tried too.
const WIDTHS: [u64; 4] = [2, 4, 16, u64::MAX];

#[derive(Default)]
pub(super) struct Copies {
    pub copies: u64,
    pub departed: u64,
    pub holdings: Vec<Holding>,
}

impl Copies {
    fn of(packing: &Packing<'_>, cluster: &Cluster) -> Result<Self, Error> {
        let holdings = packing
            .plans(cluster)?
            .into_iter()
            .map(|placed| placed.plan.holding(&cluster.machine));
        let holdings = holdings.collect::<Result<_, _>>().map_err(Error::unsound)?;
        Ok(Self {
            copies: packing.copies[0],
            departed: packing.departed(),
            holdings,
        })
    }
}

pub(super) struct Counter<'a> {
    pub cluster: &'a Cluster,
    pub member: &'a Member,
    pub deadline: Deadline<'a>,
    pub progress: Progress<'a>,
}

impl Counter<'_> {
    /// The most copies that were placed, and a bound.
    pub fn count(&self) -> Result<(Copies, u64), Error> {
        let (cluster, member) = (self.cluster, self.member);
        let totals = Totals::new(cluster, [&member.candidate.forms[..]], self.deadline);
        let empty = Packing::new(std::slice::from_ref(member), cluster, self.deadline);
        if !scales(&member.alone.demand, cluster) {
            let mut start = empty.clone();
            start.fill([0]);
            let (best, bound) = search::best(&empty, &totals, vec![start], self.progress);
            return Ok((Copies::of(&best, cluster)?, bound / member.weight));
        }
        let (mut best, mut bound) = self.in_batches(totals.most_copies(0))?;
        if best.copies < bound {
            let mut worth = bound * member.weight;
            if let Some(better) =
                joint::improve(&empty, &[bound], best.copies * member.weight, &mut worth)
            {
                best = Copies::of(&better, cluster)?;
            }
            bound = worth / member.weight;
        }
        Ok((best, bound))
    }

    fn search<'a>(&'a self, cluster: &'a Cluster, counts: Counts<'a>, copies: u64) -> Search<'a> {
        Search::new(
            cluster,
            &self.member.candidate.request,
            self.deadline.share(0.4),
        )
        .counts(counts)
        .copies(copies)
    }

    /// Places many copies with each program. If n copies fit then so do fewer, so their number is bisected.
    fn in_batches(&self, mut bound: u64) -> Result<(Copies, u64), Error> {
        let (candidate, easiest) = (&self.member.candidate, |copies| {
            self.search(self.cluster, Counts::Easiest, copies)
        });
        if candidate.only_form().is_some() {
            bound = largest(0, bound, |copies| easiest(copies).screen().is_ok());
        }
        let mut best = Copies::default();
        let most_alike = self.add_batch(&mut best, self.cluster, &self.member.alone, bound)?;
        if !candidate.may_depart() {
            return Ok((best, most_alike));
        }
        if candidate.only_form().is_some() && best.copies < bound {
            let may_fit = |copies| refuted(&easiest(copies).fits()).is_none();
            bound = if may_fit(best.copies + 1) {
                largest(best.copies + 1, bound, may_fit)
            } else {
                best.copies
            };
        }
        self.add_batches(&mut best, 1, bound)?;
        for width in WIDTHS {
            if best.copies < bound
                && self
                    .member
                    .alone
                    .demand
                    .sets
                    .iter()
                    .any(|set| set.is_open())
            {
                let mut wider = Copies::default();
                self.add_batches(&mut wider, width, bound)?;
                if wider.copies > best.copies {
                    best = wider;
                }
            }
        }
        Ok((best, bound))
    }

    /// Adds copies in whatever layout is nearest to `width` times the wanted one, until none fits.
    fn add_batches(&self, placed: &mut Copies, width: u64, bound: u64) -> Result<(), Error> {
        let (mut cluster, mut taken) = (self.cluster.clone(), 0);
        while placed.copies < bound && !self.deadline.has_passed() {
            for holding in &placed.holdings[std::mem::replace(&mut taken, placed.holdings.len())..]
            {
                cluster.take(holding.clone());
            }
            let Ok(next) = self
                .search(&cluster, Counts::Near(&self.member.alone, width), 1)
                .best()
            else {
                break;
            };
            let most = if scales(&next.demand, &cluster) {
                bound - placed.copies
            } else {
                1
            };
            self.add_batch(placed, &cluster, &next, most)?;
            if placed.holdings.len() == taken {
                break;
            }
        }
        Ok(())
    }

    /// Adds as many as fit of `most` copies in one layout. Returns a bound on the copies in that layout.
    fn add_batch(
        &self,
        placed: &mut Copies,
        cluster: &Cluster,
        layout: &Found,
        most: u64,
    ) -> Result<u64, Error> {
        let batch = |copies| self.search(cluster, Counts::Kept(layout), copies);
        let mut bound = match batch(most).screen() {
            Ok(()) => most,
            Err(_) => largest(0, most.saturating_sub(1), |copies| {
                batch(copies).screen().is_ok()
            }),
        };
        let (mut fitting, mut best, mut top, mut step) = (0, None, bound, 0);
        // The answer is nearly always at or just below the bound.
        while fitting < top && !self.deadline.has_passed() {
            let copies = top.saturating_sub(step).max(top - (top - fitting) / 2);
            (self.progress)(format!("{} copies", placed.copies + fitting));
            match batch(copies).placement() {
                Ok(found) => (fitting, best) = (copies, Some(found)),
                Err(Miss::Infeasible(_)) => (top, bound) = (copies - 1, copies - 1),
                Err(Miss::GaveUp(_)) => top = copies - 1,
            }
            step = step.saturating_mul(4).max(1);
        }
        if let Some(found) = best {
            placed.holdings.push(self.holding(cluster, &found)?);
            placed.copies += fitting;
            placed.departed += if self.member.departs(layout) {
                fitting
            } else {
                0
            };
        }
        Ok(bound)
    }

    /// What many copies that were placed as one job hold, checked against the machine.
    fn holding(&self, cluster: &Cluster, found: &Found) -> Result<Holding, Error> {
        let (request, mut together) = (&self.member.candidate.request, (*found.demand).clone());
        together.slots.clear();
        together
            .nodes
            .iter_mut()
            .for_each(|need| need.slots.clear());
        let mut plan = Plan::placed(
            cluster,
            request,
            &found.values,
            &together,
            &found.placement,
            Status::Feasible,
        );
        plan.name = format!("copies of {}", request.name);
        verify(cluster, None, &plan)
    }
}
