//! Settles each open allocation count, as near to the wanted one as fits.
//!
//! Fit is not monotone in a count: free space of 10, 4 and 4 holds 10 as one allocation or as
//! three, but not as two. So counts are scanned outward, never bisected. A run of counts can still
//! be ruled out at once, by its fewest allocations at its smallest size.

use super::place::Placer;
use super::verdict::{Effort, Pass};
use super::{Attempt, Counts, count_options, refuted};
use crate::bounds::{Infeasible, Screen, any_left};
use crate::rabbit::Allot;
use itertools::Itertools;
use warren_model::plan::{Placement, Stop};

/// An open set, and the counts that are left to it in order of preference.
#[derive(Clone)]
struct OpenSet {
    set: usize,
    aim: u64,
    counts: Vec<u64>,
}

/// How many of the first `candidates` can be ruled out, by testing ever longer runs of them at once.
fn ruled_out(candidates: &[u64], mut rules_out: impl FnMut(&[u64]) -> bool) -> usize {
    let (mut done, mut step) = (0, 2);
    loop {
        let run = &candidates[done..candidates.len().min(done + step)];
        if run.len() < 2 || !rules_out(run) {
            return done;
        }
        (done, step) = (done + run.len(), step * 2);
    }
}

impl Placer<'_> {
    /// Places the demand with the counts nearest to `aims`, which are those of its task.
    pub(super) fn near(&self, aims: &[u64]) -> Attempt<Pass<Placement>> {
        let (demand, machine) = (self.task.demand, &self.survey.cluster.machine);
        let screen = Screen::new(self.survey, &self.task.exclusions, self.task.outlook);
        // A probe near the limit is better served by the finer screen at once.
        let screen = if self.search.effort == Effort::Screen {
            screen.sharpened()
        } else {
            screen
        };
        let open = || {
            let open = demand.sets.iter().positions(|set| set.is_open());
            open.map(|set| OpenSet {
                set,
                aim: aims[set],
                counts: count_options(&demand.sets[set], aims[set], machine),
            })
        };
        let mut allots = self.task.allots.clone();
        if let Counts::Easiest = self.search.counts {
            for OpenSet { set, counts, .. } in open() {
                allots[set] = self.easiest(set, &counts)?;
            }
        }
        let first = self.solve(&screen, &allots);
        let may_differ = matches!(self.search.counts, Counts::Wanted | Counts::Near(..));
        if refuted(&first).is_some() && may_differ && demand.sets.iter().any(|set| set.is_open()) {
            return self.scan(&screen.sharpened(), allots, open().collect());
        }
        first
    }

    fn allot(&self, set: usize, count: u64) -> Allot {
        Allot::new(&self.task.demand.sets[set], count, self.survey.copies)
    }

    /// Allocations that fit wherever those of any of these counts do.
    fn easiest(&self, set: usize, counts: &[u64]) -> Result<Allot, Infeasible> {
        let (fewest, most) = any_left(counts)?;
        Ok(Allot {
            size: self.allot(set, most).size,
            physical: false,
            ..self.allot(set, fewest)
        })
    }

    /// Settles the open sets in order.
    fn scan(
        &self,
        screen: &Screen<'_>,
        mut allots: Vec<Allot>,
        mut open: Vec<OpenSet>,
    ) -> Attempt<Pass<Placement>> {
        self.narrow(screen, &mut allots, &mut open)?;
        let Some((OpenSet { set, aim, counts }, rest)) = open.split_first_mut() else {
            return self.solve(screen, &allots);
        };
        let with = |allot: Allot| [&allots[..*set], &[allot], &allots[*set + 1..]].concat();
        if self.search.effort != Effort::Best {
            // Where any count will do, the middle of those that are left is the likeliest to fit.
            let middle = (0..counts.len())
                .sorted_by_key(|&at| counts[at])
                .nth(counts.len() / 2);
            counts[..=middle.unwrap_or(0)].rotate_right(1);
        } else if !rest.is_empty() {
            self.check(screen, &allots)?;
        }
        loop {
            any_left(counts)?;
            self.search.view.deadline.check()?;
            self.tries_left
                .set(self.tries_left.get().checked_sub(1).ok_or(Stop::Tries)?);
            let count = counts.remove(0);
            let attempt = self.scan(screen, with(self.allot(*set, count)), rest.to_vec());
            if refuted(&attempt).is_none() {
                return attempt;
            }
            let is_beyond = |other: &u64| {
                if count > *aim {
                    *other > count
                } else {
                    *other < count
                }
            };
            let beyond = counts.iter().copied().filter(is_beyond).collect_vec();
            let rules_out = |run: &[u64]| {
                self.tries_left.get() > 0
                    && self
                        .easiest(*set, run)
                        .and_then(|allot| self.check(screen, &with(allot)))
                        .is_err()
            };
            let gone = &beyond[..ruled_out(&beyond, rules_out)];
            counts.retain(|count| !gone.contains(count));
        }
    }

    /// Drops the counts that fail the screen beside the easiest of the other sets.
    fn narrow(
        &self,
        screen: &Screen<'_>,
        allots: &mut [Allot],
        open: &mut [OpenSet],
    ) -> Result<(), Infeasible> {
        for OpenSet { set, counts, .. } in open.iter() {
            allots[*set] = self.easiest(*set, counts)?;
        }
        for _ in 0..open.len().min(2) {
            for OpenSet { set, counts, .. } in open.iter_mut() {
                counts.retain(|&count| {
                    allots[*set] = self.allot(*set, count);
                    screen.check(allots).is_ok()
                });
                allots[*set] = self.easiest(*set, counts)?;
            }
        }
        Ok(())
    }
}
