//! The choices that stay outside the program: alternatives, ranges, `across` parents and counts.

mod bisect;
mod counts;
mod place;
mod sizing;
mod stacking;
mod values;
mod verdict;

pub use bisect::{Bisection, Order, middle};
pub use place::program;
pub use sizing::{Counts, count_options, sizings};
pub use values::combinations;
pub use verdict::{Attempt, Found, Miss, refuted};

use crate::bounds::Infeasible;
use crate::classes::View;
use crate::deadline::Deadline;
use verdict::{Effort, Pass};
use warren_model::demand::Demand;
use warren_model::{Cluster, Request};

/// Without pooling, node patterns are listed too, as far as that can be solved.
const MOST_LISTED_UNPOOLED: u64 = 2000;

/// One request on one state of the machine. Its methods differ in how much they find out.
#[derive(Clone, Copy)]
pub struct Search<'a> {
    cluster: &'a Cluster,
    request: &'a Request,
    pub view: View<'a>,
    pub counts: Counts<'a>,
    /// Gives up after so many combinations of allocation counts. Unlike a deadline, it repeats exactly.
    tries: u32,
    pooling: bool,
    /// Drops requirements from each demand.
    relax: Option<&'a dyn Fn(&mut Demand)>,
    effort: Effort,
    open: values::Open,
}

impl<'a> Search<'a> {
    pub fn new(cluster: &'a Cluster, request: &'a Request, deadline: Deadline<'a>) -> Self {
        Self {
            cluster,
            request,
            view: View::new(deadline),
            counts: Counts::Wanted,
            tries: u32::MAX,
            pooling: true,
            relax: None,
            effort: Effort::Best,
            open: values::Open::Nothing,
        }
    }

    pub fn pooling(mut self, pooling: bool) -> Self {
        if !pooling {
            (self.pooling, self.view.most_listed) = (false, MOST_LISTED_UNPOOLED);
        }
        self
    }

    pub fn counts(self, counts: Counts<'a>) -> Self {
        Self { counts, ..self }
    }

    pub fn tries(self, tries: u32) -> Self {
        Self { tries, ..self }
    }

    /// Right at the limit, proving that no counts fit can take minutes, and both their number and their
    /// cost grow with the machine. This allows a budget that shrinks with it, so many `times` over.
    pub fn budgeted(self, times: u32) -> Self {
        let tries = (20_000 / self.cluster.machine.chassis.len().max(1).pow(2)).max(4) as u32;
        self.tries(times * tries)
    }

    /// Places this many copies as one job.
    pub fn copies(mut self, copies: u64) -> Self {
        self.view.copies = copies;
        self
    }

    /// Among equal placements, leaves the nodes that are idle in an earlier state of the machine.
    pub fn sparing(mut self, earlier: &'a Cluster) -> Self {
        self.view.spared = Some(earlier);
        self
    }

    /// Takes only this share of the time that is left.
    pub fn share(mut self, share: f64) -> Self {
        self.view.deadline = self.view.deadline.share(share);
        self
    }

    pub fn relaxed(self, relax: &'a dyn Fn(&mut Demand)) -> Self {
        Self {
            relax: Some(relax),
            ..self
        }
    }

    fn with(self, effort: Effort) -> Self {
        Self { effort, ..self }
    }

    /// The best placement, or the best that was found in time.
    pub fn best(self) -> Attempt<Found> {
        self.with(Effort::Best).placed()
    }

    /// A placement, good or bad.
    pub fn placement(self) -> Attempt<Found> {
        self.with(Effort::Placement).placed()
    }

    fn placed(self) -> Attempt<Found> {
        match self.run()? {
            Pass::Placed(found, stopped) => Ok(Found { stopped, ..found }),
            Pass::Fits | Pass::NotRuledOut => unreachable!("this effort gives a placement"),
        }
    }

    pub fn fits(self) -> Attempt<()> {
        self.with(Effort::Any).run().map(drop)
    }

    /// Whether arithmetic alone rules it out.
    pub fn screen(self) -> Result<(), Infeasible> {
        refuted(&self.with(Effort::Screen).run()).map_or(Ok(()), Err)
    }

    /// Tries all values of its ranges at once, by arithmetic or also by the program. Only a miss is news.
    pub fn probe(self, is_sharp: bool) -> Attempt<()> {
        Self {
            open: values::Open::Ranges,
            ..self
        }
        .probe_from(0, self.request.spans(), is_sharp)
    }
}
