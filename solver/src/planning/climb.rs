//! Searches a ladder for its lowest step that holds the jobs.

use super::ladder::{FEW_JOBS, Find, Ladder, Witness};
use crate::bounds::Infeasible;
use crate::choices::{Attempt, Miss, middle};
use warren_model::InputError;
use warren_model::plan::Stop;

/// Where no proof is to be had, the search stops once it is within this share of the answer, or a quarter of its gap.
const RESOLUTION: f64 = 0.001;
/// The first of many jobs' steps is this share above the bound.
const EASY: f64 = 0.08;
const MOST_PRICINGS: usize = 4;

/// What bounds a ladder, from the quickest to the slowest.
#[derive(Clone, Copy)]
enum Test<'a> {
    Totals,
    Screens,
    Prices(&'a [f64]),
}

type Refuted = Option<(u64, Infeasible)>;

#[derive(Default)]
pub(super) struct Climb {
    /// The highest step that is refuted along with all below it.
    pub refuted: Refuted,
    /// The lowest step that was placed.
    pub best: Option<(u64, Witness)>,
    /// Why some step between them was left open.
    pub stopped: Option<Stop>,
}

impl Ladder<'_> {
    /// The lowest step that is not refuted.
    pub fn bound(&self, climb: &Climb) -> u64 {
        self.above(climb.refuted)
    }

    /// A refutation covers only the steps below it that have its rules, so the others are searched again.
    pub fn search(&self) -> Result<Climb, InputError> {
        let (mut climb, mut top) = (self.climb(self.top)?, self.top);
        let mut last = climb.refuted;
        while let Some((step, _)) = last {
            let Some(below) = self.below_regime(step.min(top))? else {
                break;
            };
            let lower = self.climb(below)?;
            if self.bound(&lower) <= below {
                climb.refuted = lower.refuted;
            }
            (climb.best, climb.stopped) =
                (lower.best.or(climb.best), lower.stopped.or(climb.stopped));
            (last, top) = (lower.refuted, below);
        }
        Ok(climb)
    }

    /// The highest step that is left open when this one is refuted.
    fn below_regime(&self, step: u64) -> Result<Option<u64>, InputError> {
        let rung = self.at(step)?;
        let regime = self.regime(&rung);
        let differs = |other| Ok(regime.is_none() || self.regime(&self.at(other)?) != regime);
        if step == self.bottom
            || !differs(self.bottom)?
            || rung.check_totals(self.deadline).is_err()
        {
            return Ok(None);
        }
        let (mut other, mut same) = (self.bottom, step);
        while other + 1 < same {
            let middle = middle(other + 1, same);
            if differs(middle)? {
                other = middle
            } else {
                same = middle
            }
        }
        Ok(Some(other))
    }

    /// Searches the steps up to `top` as if they all had the same rules.
    fn climb(&self, top: u64) -> Result<Climb, InputError> {
        let mut climb = Climb {
            refuted: self.highest_screened(top)?,
            ..Climb::default()
        };
        // Among many jobs, prices and steps at the bound are slow. An easy step gives an answer to stop with.
        let (first, is_large) = (self.bound(&climb), self.jobs.len() as u64 > FEW_JOBS);
        if is_large && first <= top && !self.deadline.has_passed() {
            let ease = if first > self.bottom { EASY } else { 0.0 };
            let step = top.min(first + (self.value(first) as f64 * ease) as u64);
            climb.best = self.attempt(step)?.ok().map(|witness| (step, witness));
        }
        if climb.best.as_ref().is_none_or(|(step, _)| *step > first) {
            climb.refuted = self.highest_priced(climb.refuted, top)?;
        }
        let (first, mut stride) = (self.bound(&climb), 0);
        let mut low = first;
        while low <= top {
            if let Err(stop) = self.deadline.check() {
                return Ok(Climb {
                    stopped: Some(stop),
                    ..climb
                });
            }
            let bound = self.bound(&climb);
            let resolution = self.resolution(low).max(self.resolution(bound));
            let step = match climb.best {
                Some((placed, _))
                    if placed <= low
                        || (low > bound
                            && placed - low <= (3 * resolution).max((placed - bound) / 4)) =>
                {
                    break;
                }
                Some((placed, _)) if low == first => match (placed - low) / 16 {
                    near if near <= resolution => low,
                    far => low + far,
                },
                Some((placed, _)) => low + (placed - low - 1) / 2,
                None => top.min(low + stride),
            };
            match self.attempt(step)? {
                Ok(witness) => climb.best = Some((step, witness)),
                Err(Miss::Infeasible(proof)) => {
                    (low, climb.refuted) = (step + 1, Some((step, proof)))
                }
                Err(Miss::GaveUp(stop)) => (low, climb.stopped) = (step + 1, Some(stop)),
            }
            stride = stride.saturating_mul(5).min(top).max(4 * resolution).max(1);
        }
        Ok(climb)
    }

    fn attempt(&self, step: u64) -> Result<Attempt<Witness>, InputError> {
        (self.run.progress)(format!("trying {}", self.value(step)));
        Ok(self.at(step)?.attempt(self.deadline))
    }

    fn above(&self, refuted: Refuted) -> u64 {
        refuted.map_or(self.bottom, |(step, _)| step + 1)
    }

    /// The highest step up to `top` that arithmetic refutes.
    ///
    /// The totals come first and whatever the time, since they are quick and mostly say as much as the rest.
    fn highest_screened(&self, top: u64) -> Result<Refuted, InputError> {
        let refuted = self.highest_failing(self.bottom, top, Test::Totals)?;
        let higher = self.highest_failing(self.above(refuted), top, Test::Screens)?;
        Ok(higher.or(refuted))
    }

    /// Prices from one step refute a run of those above it.
    fn highest_priced(&self, mut refuted: Refuted, top: u64) -> Result<Refuted, InputError> {
        let deadline = self.deadline;
        for _ in 0..MOST_PRICINGS {
            let low = self.above(refuted);
            if low > top || deadline.has_passed() {
                break;
            }
            let Some(prices) = self.at(low)?.scarcity(deadline.share(0.25)) else {
                break;
            };
            refuted = self
                .highest_failing(low, top, Test::Prices(&prices))?
                .or(refuted);
            if self.above(refuted) - low <= self.resolution(low) {
                break;
            }
        }
        Ok(refuted)
    }

    fn resolution(&self, step: u64) -> u64 {
        (self.value(step) as f64 * RESOLUTION) as u64
    }

    fn highest_failing(
        &self,
        mut low: u64,
        top: u64,
        test: Test<'_>,
    ) -> Result<Refuted, InputError> {
        let (mut high, mut refuted, first) = (top + 1, None, low);
        // The later tests add little to the totals, so they start from there.
        let is_near = !matches!(test, Test::Totals);
        while low < high {
            let is_close = high <= top && high - low <= self.resolution(high) / 4;
            let is_late = self.deadline.has_passed();
            if (is_late && (is_near || is_close)) || (is_close && matches!(test, Test::Prices(_))) {
                break;
            }
            let step = match self.find {
                _ if refuted.is_none() => low,
                _ if is_near && high > top => {
                    top.min(low + (4 * (low - first)).max(self.resolution(low)))
                }
                // Doubling keeps the machines that are built small.
                Find::Chassis if high > top => top.min(2 * low - 1),
                Find::Chassis | Find::Capacity => middle(low, high),
                Find::Headroom | Find::PerNode => low + (high - low) / 2,
            };
            let rung = self.at(step)?;
            let verdict = match test {
                Test::Totals => rung.check_totals(self.deadline),
                Test::Screens => rung.screen(self.deadline),
                Test::Prices(prices) => rung.check_prices(prices),
            };
            match verdict {
                Ok(()) => high = step,
                Err(proof) => (low, refuted) = (step + 1, Some((step, proof))),
            }
        }
        Ok(refuted)
    }
}
