//! Settles a request's alternatives, ranges and `across` parents, in order of priority.

use super::verdict::{Effort, Pass};
use super::{Attempt, Bisection, Counts, Found, Miss, Order, Search, place, refuted, stacking};
use crate::bounds::{Values, admissible};
use itertools::Itertools;
use std::sync::Arc;
use warren_model::demand::Demand;
use warren_model::machine::Machine;
use warren_model::plan::Stop;
use warren_model::request::{Choice, Preference, Span};
use warren_model::{Request, limits};

/// The choices that a search does not settle. It then places the relaxation of all their values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Open {
    Nothing,
    Ranges,
    RangesAndParents,
}

fn narrowed(spans: &[Span], at: usize, span: Span) -> Vec<Span> {
    [&spans[..at], &[span], &spans[at + 1..]].concat()
}

/// The values that the choice `at` may take after those before it, and a span around them.
fn values<'a>(
    request: &'a Request,
    machine: &Machine,
    spans: &[Span],
    at: usize,
) -> (Values<'a>, Span) {
    let (choice, (least, most)) = (&request.choices()[at], spans[at]);
    let all = Values::Of(&choice.count);
    if !request.is_active(choice, spans) {
        return (all, (least, least));
    }
    let Some((total, most_total)) = request.total_for(choice, spans) else {
        return (all, (least, most));
    };
    let built = Some(machine.kind(&choice.kind).total).filter(|&built| built > 0);
    let most = most
        .min(most_total)
        .min(built.unwrap_or(limits::COUNT))
        .max(least);
    if choice.balanced || total < most_total {
        return (all, (least, most));
    }
    let small = (1..=total.isqrt().min(most)).filter(|divisor| total.is_multiple_of(*divisor));
    let divisors = small.flat_map(|divisor| [divisor, total / divisor]);
    let allowed = divisors.filter(|&parents| choice.count.allows(parents));
    (
        Values::Listed(allowed.sorted().dedup().collect()),
        (least, most),
    )
}

/// Every way to settle a request's choices; `None` if there are more than `most`.
pub fn combinations(request: &Request, machine: &Machine, most: usize) -> Option<Vec<Vec<u64>>> {
    let mut ways = vec![request.spans()];
    for at in 0..request.choices().len() {
        for spans in std::mem::take(&mut ways) {
            let (values, (mut next, last)) = values(request, machine, &spans, at);
            while let Ok((value, _)) = values.within((next, last)) {
                ways.push(narrowed(&spans, at, (value, value)));
                (ways.len() <= most).then_some(())?;
                next = value + 1;
            }
        }
    }
    Some(ways.iter().map(|spans| least_of(spans)).collect())
}

fn least_of(spans: &[Span]) -> Vec<u64> {
    spans.iter().map(|(least, _)| *least).collect()
}

impl Search<'_> {
    pub(super) fn run(self) -> Attempt<Pass<Found>> {
        if let Counts::Kept(found) = self.counts {
            return self.place(found.values.clone(), found.demand.clone());
        }
        let is_range = |choice: &Choice| {
            choice.preference == Preference::Largest && choice.count.fixed().is_none()
        };
        if self.effort != Effort::Best || !self.request.choices().iter().any(is_range) {
            return self.settle(0, self.request.spans());
        }
        // Most of the time goes to the proof. The rest is for a plan to fall back on:
        // one with the wanted counts and values near the largest, or else any at all.
        let stop = match self.share(0.7).settle(0, self.request.spans()) {
            Err(Miss::GaveUp(stop)) => stop,
            verdict => return verdict,
        };
        let large = self.tries(0).share(0.7).settle(0, self.request.spans());
        Ok(large
            .or_else(|_| self.with(Effort::Placement).run())?
            .after(Some(stop)))
    }

    fn place(self, values: Vec<u64>, demand: Arc<Demand>) -> Attempt<Pass<Found>> {
        let (demand, pass) = match demand.deepest {
            Some(deepest) => {
                let (stacked, pass) = stacking::place(self, &demand, deepest)?;
                (Arc::new(stacked), pass)
            }
            None => (Arc::clone(&demand), place::place(self, &demand)?),
        };
        Ok(pass.map(|placement| Found {
            values,
            demand,
            placement,
            stopped: None,
        }))
    }

    /// Settles the choices from `at` on.
    fn settle(self, at: usize, spans: Vec<Span>) -> Attempt<Pass<Found>> {
        let Some(choice) = self.request.choices().get(at) else {
            let mut lowered = self
                .request
                .relaxation(self.cluster, &spans)
                .map_err(|_| Stop::Limit)?;
            if let (Some(relax), Some(demand)) = (self.relax, &mut lowered) {
                relax(demand);
            }
            return self.place(least_of(&spans), Arc::new(admissible(lowered)?));
        };
        let (open, order) = match choice.preference {
            Preference::First => (None, Order::Ascending),
            Preference::Largest if self.effort == Effort::Best => {
                (Some(Open::Ranges), Order::Largest)
            }
            Preference::Largest => (Some(Open::Ranges), Order::Ascending),
            Preference::Parents if self.request.spread && self.effort > Effort::Any => {
                (Some(Open::RangesAndParents), Order::Descending)
            }
            Preference::Parents => (Some(Open::RangesAndParents), Order::Ascending),
        };
        if open.is_some_and(|open| open <= self.open) {
            return self.settle(at + 1, spans);
        }
        let (values, span) = values(self.request, &self.cluster.machine, &spans, at);
        // A few numbers of chassis are tried faster than a probe, which has to classify the nodes.
        let is_few = matches!(values, Values::Listed(_))
            && self.cluster.machine.kind(&choice.kind).is_chassis;
        let probe = |span, is_sharp| match open.filter(|_| !is_few) {
            Some(open) => Self { open, ..self }.probe_from(
                at + 1,
                narrowed(&spans, at, span),
                is_sharp && self.effort > Effort::Screen,
            ),
            // Alternatives have nothing in common that could be relaxed.
            None => Ok(()),
        };
        let attempt = |value| {
            self.view.deadline.check()?;
            self.settle(at + 1, narrowed(&spans, at, (value, value)))
        };
        let (pass, stopped) = Bisection {
            values,
            order,
            probe: &probe,
        }
        .first(span, attempt)?;
        Ok(pass.after(stopped))
    }

    pub(super) fn probe_from(self, at: usize, spans: Vec<Span>, is_sharp: bool) -> Attempt<()> {
        if let Some(proof) = refuted(&self.with(Effort::Screen).settle(at, spans.clone())) {
            return Err(proof.into());
        }
        if is_sharp {
            self.with(Effort::Any).settle(at, spans)?;
        }
        Ok(())
    }
}
