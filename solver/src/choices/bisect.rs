//! Finds the first value of a choice that fits, ruling out whole spans of values at once.
//!
//! Fit need not be monotone in the value. All that is relied on is the probe: it may refute a
//! span only if no value in it fits.

use super::{Attempt, Miss, refuted};
use crate::bounds::Values;
use warren_model::plan::Stop;
use warren_model::request::Span;

/// After a value was given up on, those within this share of it are taken to be as hard.
const NEAR: u64 = 256;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Order {
    Ascending,
    Descending,
    /// Descending, where a probe mostly turns on a span's least value, which its lower half shares.
    Largest,
}

pub struct Bisection<'a> {
    pub values: Values<'a>,
    pub order: Order,
    /// Tries a span by arithmetic, or if its second argument says so by the program too.
    pub probe: &'a dyn Fn(Span, bool) -> Attempt<()>,
}

/// What the values that failed say about the probes. It decides only which are worth their time.
#[derive(Default)]
struct Sight {
    failures: u64,
    /// Arithmetic did not see why a value failed, and the program did.
    is_sharp: bool,
    /// Neither saw it, so spans narrower than this are not probed.
    blind: u64,
}

impl Sight {
    fn learn(&mut self, failed: u64, probe: &dyn Fn(Span, bool) -> Attempt<()>) {
        self.failures += 1;
        if !self.failures.is_power_of_two() {
            return;
        }
        let sees = |is_sharp| refuted(&probe((failed, failed), is_sharp)).is_some();
        if sees(false) {
            self.blind = 0;
        } else {
            self.is_sharp = sees(true);
            self.blind = if self.is_sharp { 0 } else { self.failures / 4 };
        }
    }
}

impl Bisection<'_> {
    /// The first value's result, and what kept earlier values from being ruled out.
    pub fn first<T>(
        &self,
        span: Span,
        attempt: impl Fn(u64) -> Attempt<T>,
    ) -> Attempt<(T, Option<Stop>)> {
        let (least, most) = self.values.within(span)?;
        // Each span comes with whether probing it could tell anything new. The last is next.
        let mut pending = match self.order {
            Order::Ascending if least < most => {
                vec![((least + 1, most), true), ((least, least), true)]
            }
            _ => vec![((least, most), true)],
        };
        let (mut sight, mut stopped) = (Sight::default(), None::<(Stop, u64)>);
        let mut last = Miss::GaveUp(Stop::Tries);
        while let Some((span, is_new)) = pending.pop() {
            let Ok((least, most)) = self.values.within(span) else {
                continue;
            };
            let miss = match stopped {
                Some((_, hard)) if hard.abs_diff(least) < hard / NEAR && !pending.is_empty() => {
                    continue;
                }
                None if least < most => match self.split((least, most), is_new, &sight) {
                    Ok(halves) => {
                        pending.extend(halves);
                        continue;
                    }
                    Err(miss) => miss,
                },
                // Once nothing can be proven first, only the least value of each span is tried.
                _ => match attempt(least) {
                    Ok(found) => return Ok((found, stopped.map(|(stop, _)| stop))),
                    Err(miss) => {
                        if !pending.is_empty() {
                            sight.learn(least, self.probe);
                        }
                        miss
                    }
                },
            };
            if let Miss::GaveUp(stop) = miss {
                stopped = Some((stop, least));
            }
            last = miss;
        }
        Err(stopped.map_or(last, |(stop, _)| stop.into()))
    }

    /// The halves of a span that is not ruled out, the preferred one last.
    fn split(
        &self,
        (least, most): Span,
        is_new: bool,
        sight: &Sight,
    ) -> Attempt<[(Span, bool); 2]> {
        if (is_new || sight.is_sharp) && most - least >= sight.blind {
            (self.probe)((least, most), sight.is_sharp)?;
        }
        let middle = middle(least, most);
        let (lower, upper) = (
            ((least, middle), self.order != Order::Largest),
            ((middle + 1, most), true),
        );
        Ok(if self.order == Order::Ascending {
            [upper, lower]
        } else {
            [lower, upper]
        })
    }
}

/// A value from `least` to below `most`. Wide spans are halved by magnitude, which takes few steps.
pub fn middle(least: u64, most: u64) -> u64 {
    if most / 4 > least {
        (u128::from(least.max(1)) * u128::from(most)).isqrt() as u64
    } else {
        least + (most - least) / 2
    }
}
