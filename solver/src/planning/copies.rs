//! Counts the copies of one job that run together on one state of the machine.

use super::member::{Member, departs};
use super::packing::Packing;
use super::scaling::{is_bounded_as_one, is_of_slots, pays_for_shared_nodes, scales};
use super::{Progress, joint, search, slots, windows};
use crate::Error;
use crate::bounds::{Totals, divide};
use crate::choices::{Counts, Found, Miss, Search, refuted};
use crate::classes::largest;
use crate::deadline::Deadline;
use crate::solve::verify;
use itertools::Itertools;
use warren_model::demand::AllocationSet;
use warren_model::machine::Holding;
use warren_model::{Cluster, Plan, Status};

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

/// The most copies up to `most` that arithmetic does not rule out.
fn screened(search: Search<'_>, most: u64) -> u64 {
    let passes = |copies| search.copies(copies).screen().is_ok();
    if most == 0 || passes(most) {
        most
    } else {
        largest(0, most - 1, passes)
    }
}

pub(super) struct Counter<'a> {
    pub cluster: &'a Cluster,
    pub member: &'a Member,
    pub alone: &'a Found,
    pub deadline: Deadline<'a>,
    pub progress: Progress<'a>,
}

impl Counter<'_> {
    /// The most copies that were placed, and a bound.
    pub fn count(&self) -> Result<(Copies, u64), Error> {
        let (cluster, member) = (self.cluster, self.member);
        let totals = Totals::new(cluster, [&member.candidate.forms[..]], self.deadline);
        let empty = Packing::new(std::slice::from_ref(member), cluster, self.deadline);
        let (mut best, mut bound) = match &*self.alone.demand {
            demand if scales(demand, &cluster.machine) => self.in_batches(totals.most_copies(0))?,
            demand if is_of_slots(demand) => self.in_pieces(totals.most_copies(0))?,
            _ => return self.one_at_a_time(&empty, &totals),
        };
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

    fn one_at_a_time(&self, empty: &Packing<'_>, totals: &Totals) -> Result<(Copies, u64), Error> {
        let mut bound = totals.most_copies(0);
        let form = self.member.candidate.only_form();
        if form.is_some_and(is_bounded_as_one) {
            let together = self.search(self.cluster, Counts::Easiest).share(0.2);
            bound = largest(0, bound, |copies| {
                refuted(&together.copies(copies).fits()).is_none()
            });
        }
        let filled = windows::fill(empty, &self.alone.demand, bound);
        let (best, proven) = match filled {
            Some(filled) if filled.copies[0] == bound => (filled, u64::MAX),
            _ => search::best(empty, totals, || Vec::from_iter(filled), self.progress),
        };
        Ok((
            Copies::of(&best, self.cluster)?,
            bound.min(proven / self.member.weight),
        ))
    }

    fn search<'a>(&'a self, cluster: &'a Cluster, counts: Counts<'a>) -> Search<'a> {
        Search::new(cluster, &self.member.candidate.request, self.deadline).counts(counts)
    }

    /// Places many copies with each program. If n copies fit then so do fewer, so their number is bisected.
    fn in_batches(&self, mut bound: u64) -> Result<(Copies, u64), Error> {
        let (cluster, candidate, alone) = (self.cluster, &self.member.candidate, self.alone);
        let (is_settled, easiest) = (
            candidate.only_form().is_some(),
            self.search(cluster, Counts::Easiest),
        );
        if is_settled {
            bound = screened(easiest, bound);
        }
        let wanted = self.search(cluster, Counts::Kept(alone));
        let (mut best, most_wanted) = (Copies::default(), screened(wanted, bound));
        if most_wanted < bound {
            best = self.widely(bound)?;
        }
        if most_wanted >= best.copies {
            let mut placed = Copies::default();
            let most_alike = self.add_batch(&mut placed, cluster, alone, wanted, most_wanted)?;
            if !candidate.may_depart() {
                return Ok((placed, most_alike));
            }
            if is_settled
                && placed.copies < bound
                && refuted(&easiest.copies(placed.copies + 1).share(0.4).fits()).is_some()
            {
                bound = placed.copies;
            }
            self.add_rest(&mut placed, bound)?;
            if most_wanted == bound && placed.copies < bound {
                best = self.widely(bound)?;
            }
            if placed.copies >= best.copies {
                best = placed;
            }
        }
        Ok((best, bound))
    }

    /// As one job, copies that share a node pay for it once. That bounds their number, and comes near a placement.
    fn in_pieces(&self, mut bound: u64) -> Result<(Copies, u64), Error> {
        let form = self.member.candidate.only_form();
        let paying = form.filter(|form| pays_for_shared_nodes(form));
        if paying.is_some() {
            bound = screened(self.search(self.cluster, Counts::Easiest), bound);
        }
        let mut placed = Copies::default();
        self.add_unproven(&mut placed, self.cluster, self.alone, bound)?;
        if let Some(form) = paying
            && placed.copies < bound
            && let Some(divisions) = divide(self.cluster, form, self.deadline.share(0.5))
        {
            let times = divisions
                .iter()
                .map(|division| division.bound)
                .collect_vec();
            bound = bound.min(slots::most_copies(form, &times));
            let search = self.search(self.cluster, Counts::Wanted);
            if placed.copies < bound
                && !form.sets.iter().any(AllocationSet::is_counted)
                && let Some((batch, copies)) =
                    slots::as_divided(search, self.cluster, self.alone, &divisions)
                && copies > placed.copies
            {
                placed = Copies {
                    copies,
                    departed: 0,
                    holdings: vec![self.holding(self.cluster, &batch)?],
                };
            }
        }
        self.add_rest(&mut placed, bound)?;
        Ok((placed, bound))
    }

    /// Smaller allocations waste less. Over half the rabbits, they need not lie where the copies' nodes took the room.
    fn widely(&self, bound: u64) -> Result<Copies, Error> {
        let (cluster, alone, mut placed) = (self.cluster, self.alone, Copies::default());
        let wanted = alone
            .placement
            .sets
            .iter()
            .filter_map(|layout| Some(layout.sizing?.wanted))
            .max();
        let Some(times) = wanted.map(|wanted| (cluster.machine.rabbit_count() / 2 / wanted).max(2))
        else {
            return Ok(placed);
        };
        let wider = self
            .search(cluster, Counts::Near(alone, times))
            .budgeted(1)
            .placement();
        if let Ok(wider) = wider
            && wider.placement.counts() != alone.placement.counts()
        {
            self.add_unproven(&mut placed, cluster, &wider, bound)?;
            self.add_rest(&mut placed, bound)?;
        }
        Ok(placed)
    }

    /// Adds copies in any layout, the widest first, until none is found to fit.
    fn add_rest(&self, placed: &mut Copies, bound: u64) -> Result<(), Error> {
        let (mut cluster, mut taken) = (self.cluster.clone(), 0);
        while placed.copies < bound && !self.deadline.has_passed() {
            for holding in &placed.holdings[std::mem::replace(&mut taken, placed.holdings.len())..]
            {
                cluster.take(holding.clone());
            }
            let widest = self.search(&cluster, Counts::Near(self.alone, u64::MAX));
            let Ok(next) = widest.budgeted(1).placement() else {
                break;
            };
            self.add_unproven(placed, &cluster, &next, bound)?;
            if placed.holdings.len() == taken {
                break;
            }
        }
        Ok(())
    }

    /// Adds copies like one that fits. No bound rests on their number, so a hard proof is not waited for.
    fn add_unproven(
        &self,
        placed: &mut Copies,
        cluster: &Cluster,
        one: &Found,
        bound: u64,
    ) -> Result<(), Error> {
        let add = |placed: &mut Copies, cluster: &Cluster, layout: &Found, is_batch: bool| {
            let search = self.search(cluster, Counts::Kept(layout)).tries(0);
            let most = bound - placed.copies;
            let most = if is_batch {
                screened(search, most)
            } else {
                most.min(1)
            };
            self.add_batch(placed, cluster, one, search, most).map(drop)
        };
        let is_exact = scales(&one.demand, &cluster.machine);
        if is_exact || !is_of_slots(&one.demand) {
            return add(placed, cluster, one, is_exact);
        }
        // A copy that lies in one node pays least.
        let (mut rest, before) = (cluster.clone(), placed.holdings.len());
        add(placed, cluster, &slots::in_one_node(one), true)?;
        for holding in &placed.holdings[before..] {
            rest.take(holding.clone());
        }
        add(placed, &rest, one, pays_for_shared_nodes(&one.demand))
    }

    /// Adds as many as fit of `bound` copies in one layout. Returns a bound on the copies in that layout.
    fn add_batch(
        &self,
        placed: &mut Copies,
        cluster: &Cluster,
        layout: &Found,
        search: Search<'_>,
        mut bound: u64,
    ) -> Result<u64, Error> {
        let (mut fitting, mut best, mut top, mut step) = (0, None, bound, 0);
        // The answer is nearly always at or just below the bound.
        while fitting < top && !self.deadline.has_passed() {
            let copies = top.saturating_sub(step).max(top - (top - fitting) / 2);
            (self.progress)(format!("{} copies", placed.copies + fitting));
            match search.copies(copies).share(0.4).placement() {
                Ok(found) => (fitting, best) = (copies, Some(found)),
                Err(Miss::Infeasible(_)) => (top, bound) = (copies - 1, copies - 1),
                Err(Miss::GaveUp(_)) => top = copies - 1,
            }
            step = step.saturating_mul(4).max(1);
        }
        if let Some(mut found) = best {
            if pays_for_shared_nodes(&found.demand) {
                let mut after = cluster.clone();
                after.take(self.holding(cluster, &found)?);
                fitting = slots::deal(&mut found, &after);
            }
            placed.holdings.push(self.holding(cluster, &found)?);
            placed.copies += fitting;
            placed.departed += if departs(layout, self.alone) {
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
