//! What arithmetic alone proves, of one job or of many.

mod counts;
mod groups;
mod needs;
mod nodes;
mod slots;
mod spare;
mod tallies;
mod totals;

pub use counts::Screen;
pub use needs::{Catalogue, Needs};
pub use nodes::{Outlook, Threshold};
pub use spare::Spare;
pub use tallies::enough_chassis;
pub use totals::{
    Binding, Division, MOST_PRICED_NODES, Selection, Totals, check_prices, divide, least_nodes,
};

use crate::program::Empty;
use itertools::Itertools;
use warren_model::demand::Demand;
use warren_model::request::Span;
use warren_model::syntax::Count;

/// The proof that something does not fit.
///
/// Only this module and a program without a solution can make one. Whatever states a `busy`, a
/// `never`, a cause, a rejection or a bound asks for one, so a search that gave up cannot state any.
#[derive(Debug, Clone, Copy)]
pub struct Infeasible(());

impl From<Empty> for Infeasible {
    fn from(_: Empty) -> Self {
        Self(())
    }
}

fn require(necessary: bool) -> Result<(), Infeasible> {
    if necessary {
        Ok(())
    } else {
        Err(Infeasible(()))
    }
}

/// What lowering gave, unless a total did not divide or no state of the machine could hold it.
pub fn admissible(lowered: Option<Demand>) -> Result<Demand, Infeasible> {
    lowered
        .filter(|demand| demand.refusals.is_empty())
        .ok_or(Infeasible(()))
}

/// The least and the most of the values that have not been ruled out.
pub fn any_left(values: &[u64]) -> Result<Span, Infeasible> {
    values
        .iter()
        .copied()
        .minmax()
        .into_option()
        .ok_or(Infeasible(()))
}

/// The values that a choice may take.
pub enum Values<'a> {
    Of(&'a Count),
    /// Ascending.
    Listed(Vec<u64>),
}

impl Values<'_> {
    /// The least and the most of them within a span.
    pub fn within(&self, (least, most): Span) -> Result<Span, Infeasible> {
        let ends = match self {
            Self::Of(count) => count.at_least(least).zip(count.at_most(most)),
            Self::Listed(values) => {
                let values = &values[..values.partition_point(|&value| value <= most)];
                let values = &values[values.partition_point(|&value| value < least)..];
                values.first().copied().zip(values.last().copied())
            }
        };
        ends.filter(|(least, most)| least <= most)
            .ok_or(Infeasible(()))
    }
}
