//! Searches a ladder for its lowest step that holds the jobs.

use super::ladder::{Find, Ladder, Rung, Witness};
use crate::bounds::Infeasible;
use crate::choices::{Miss, middle};
use crate::deadline::Deadline;
use warren_model::InputError;
use warren_model::plan::Stop;

/// Where no proof is to be had, the search stops once it is within this share of the answer, or a quarter of its gap.
const RESOLUTION: f64 = 0.001;

#[derive(Default)]
pub(super) struct Climb {
    /// The highest step that is refuted along with all below it.
    pub refuted: Option<(u64, Infeasible)>,
    /// The lowest step that was placed.
    pub best: Option<(u64, Witness)>,
    /// Why some step between them was left open.
    pub stopped: Option<Stop>,
}

impl Ladder<'_> {
    /// The lowest step that is not refuted.
    pub fn bound(&self, climb: &Climb) -> u64 {
        climb.refuted.map_or(self.bottom, |(step, _)| step + 1)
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
        let (mut low, mut stride) = (self.bound(&climb), 0);
        while low <= top {
            if let Err(stop) = self.deadline.check() {
                return Ok(Climb {
                    stopped: Some(stop),
                    ..climb
                });
            }
            let bound = self.bound(&climb);
            let resolution = (self.value(low).max(self.value(bound)) as f64 * RESOLUTION) as u64;
            let step = match climb.best {
                Some((placed, _))
                    if placed <= low
                        || (low > bound
                            && placed - low <= resolution.max((placed - bound) / 4)) =>
                {
                    break;
                }
                Some((placed, _)) => low + (placed - low - 1) / 2,
                None => top.min(low + stride),
            };
            (self.run.progress)(format!("trying {}", self.value(step)));
            match self.at(step)?.attempt(self.deadline) {
                Ok(witness) => climb.best = Some((step, witness)),
                Err(Miss::Infeasible(proof)) => {
                    (low, climb.refuted) = (step + 1, Some((step, proof)))
                }
                Err(Miss::GaveUp(stop)) => (low, climb.stopped) = (step + 1, Some(stop)),
            }
            stride = (stride * 3).min(top).max(2 * resolution).max(1);
        }
        Ok(climb)
    }

    /// The highest step up to `top` that arithmetic refutes. The totals are quicker than each job's screen, and mostly say as much.
    fn highest_screened(&self, top: u64) -> Result<Option<(u64, Infeasible)>, InputError> {
        let refuted = self.highest_failing(self.bottom, top, Rung::check_totals)?;
        let low = refuted.map_or(self.bottom, |(step, _)| step + 1);
        if low > top || self.at(low)?.screen(self.deadline).is_ok() {
            return Ok(refuted);
        }
        Ok(self.highest_failing(low, top, Rung::screen)?.or(refuted))
    }

    fn highest_failing(
        &self,
        mut low: u64,
        top: u64,
        test: fn(&Rung, Deadline<'_>) -> Result<(), Infeasible>,
    ) -> Result<Option<(u64, Infeasible)>, InputError> {
        let (mut high, mut refuted) = (top + 1, None);
        while low < high && !self.deadline.has_passed() {
            let step = match self.find {
                // Doubling keeps the machines that are built small.
                Find::Chassis if high > top => top.min(2 * low - 1),
                Find::Chassis | Find::Capacity => middle(low, high),
                Find::Headroom | Find::PerNode => low + (high - low) / 2,
            };
            match test(&self.at(step)?, self.deadline) {
                Ok(()) => high = step,
                Err(proof) => (low, refuted) = (step + 1, Some((step, proof))),
            }
        }
        Ok(refuted)
    }
}
