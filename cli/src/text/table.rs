//! Aligned columns.

use itertools::Itertools;
use warren_model::syntax::grouped;

pub struct Table {
    /// What the report calls it. The terminal shows it only above a table without headings.
    pub title: &'static str,
    pub headings: Vec<String>,
    pub rows: Vec<Vec<String>>,
    /// The most rows that a terminal shows.
    shown: usize,
}

impl Table {
    pub fn new<const N: usize>(
        title: &'static str,
        headings: [&str; N],
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        Self::wide(
            title,
            headings.map(String::from).into(),
            rows.into_iter().map(Vec::from).collect(),
        )
    }

    pub fn wide(title: &'static str, headings: Vec<String>, rows: Vec<Vec<String>>) -> Self {
        Self {
            title,
            headings,
            rows,
            shown: usize::MAX,
        }
    }

    /// Rows under a title, without headings.
    pub fn list<const N: usize>(
        title: &'static str,
        rows: impl IntoIterator<Item = [String; N]>,
    ) -> Self {
        Self {
            headings: Vec::new(),
            ..Self::new(title, [""; N], rows)
        }
    }

    pub fn showing(self, shown: usize) -> Self {
        Self { shown, ..self }
    }

    pub fn text(&self) -> String {
        let titled = self.headings.is_empty();
        let rows = [&self.headings]
            .into_iter()
            .filter(|_| !titled)
            .chain(self.rows.iter().take(self.shown))
            .collect_vec();
        let width = |column: usize| {
            rows.iter()
                .map(|row| row[column].chars().count())
                .max()
                .unwrap_or(0)
        };
        let widths = (0..rows.first().map_or(0, |row| row.len()))
            .map(width)
            .collect_vec();
        let line = |row: &&Vec<String>| {
            row.iter()
                .zip(&widths)
                .map(|(cell, &width)| {
                    cell.replace('\n', " ") + &" ".repeat(width - cell.chars().count())
                })
                .join("  ")
        };
        let more = self
            .rows
            .len()
            .checked_sub(self.shown)
            .filter(|&more| more > 0)
            .map(|more| format!("... and {} more; -o json lists all", grouped(more as u64)));
        let lines = rows
            .iter()
            .map(line)
            .chain(more)
            .map(|line| format!("{}{}\n", if titled { "  " } else { "" }, line.trim_end()));
        titled
            .then(|| format!("{}\n", self.title))
            .into_iter()
            .chain(lines)
            .collect()
    }
}
