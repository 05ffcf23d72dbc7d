//! The least stacking at which a job fits within its budget: of OSTs first, and then of MDTs.

use super::verdict::{Effort, Pass};
use super::{Attempt, Search, place, refuted};
use warren_model::demand::{Demand, Depths, Target};
use warren_model::plan::Placement;

/// Places a demand that may be stacked as deep as `deepest`, and returns it as it was placed.
pub(super) fn place(
    search: Search<'_>,
    demand: &Demand,
    deepest: Depths,
) -> Attempt<(Demand, Pass<Placement>)> {
    let at = |search, depths| {
        let demand = demand.stacking(depths);
        place::place(search, &demand).map(|pass| (demand, pass))
    };
    let apart = at(search, Depths::default());
    if refuted(&apart).is_none() || deepest == Depths::default() {
        return apart;
    }
    if search.effort < Effort::Best {
        return at(search, deepest);
    }
    let any = search.with(Effort::Any);
    at(any, deepest)?;
    let (mut depths, mut stopped) = (deepest, None);
    for target in Target::ALL {
        // A deeper stack is never harder, and the least is mostly shallow.
        let mut fits = |depth| match at(any, depths.with(target, depth)) {
            Err(super::Miss::GaveUp(stop)) => {
                stopped = Some(stop);
                false
            }
            attempt => attempt.is_ok(),
        };
        let (mut low, mut high) = (1, depths.of(target));
        while low < high {
            let depth = if low == 1 {
                1
            } else {
                super::middle(low, high)
            };
            if fits(depth) {
                high = depth;
            } else {
                low = depth + 1;
            }
        }
        depths = depths.with(target, high);
    }
    at(search, depths).map(|(demand, pass)| (demand, pass.after(stopped)))
}
