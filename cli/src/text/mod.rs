//! Results as text that a person takes in at a glance. Long lists are cut short; JSON has them whole.

mod overview;
mod plan;
mod planning;
mod replay;
mod table;

pub use overview::{overview, overview_parts};
pub use plan::{plan, plan_parts, verdict, verdict_parts};
pub use planning::{fit, fit_parts, pack, pack_parts, size, size_parts};
pub use replay::{duration, replay, replay_parts, sweep, sweep_parts};
pub use table::Table;

use itertools::Itertools;
use warren_model::syntax::hostlist;

/// A result in pieces, which the terminal and the report each lay out in their own way.
#[derive(Default)]
pub struct Parts {
    /// Its first word is the verdict.
    pub headline: String,
    pub tables: Vec<Table>,
}

impl Parts {
    fn new(headline: String) -> Self {
        Self {
            headline,
            tables: Vec::new(),
        }
    }

    fn with(mut self, tables: impl IntoIterator<Item = Table>) -> Self {
        self.tables
            .extend(tables.into_iter().filter(|table| !table.rows.is_empty()));
        self
    }

    fn text(&self) -> String {
        [format!("{}\n", self.headline)]
            .into_iter()
            .chain(self.tables.iter().map(Table::text))
            .join("\n")
    }
}

/// Text from users' files, with nothing in it that a terminal would obey.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| {
            if c.is_control() && c != '\n' {
                '\u{fffd}'
            } else {
                c
            }
        })
        .collect()
}

/// Makes the headline bold, where the terminal and `NO_COLOR` allow.
pub fn highlighted(text: &str) -> String {
    match text.split_once('\n').filter(|_| {
        anstream::AutoStream::choice(&std::io::stdout()) != anstream::ColorChoice::Never
    }) {
        Some((headline, rest)) => format!("\x1b[1m{headline}\x1b[0m\n{rest}"),
        None => text.to_owned(),
    }
}

fn brief(list: impl ToString) -> String {
    hostlist::abridged(list.to_string(), 44)
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}
