//! How the lines of a table divide into cells.

use crate::error::refuse;
use crate::{InputError, Result};
use csv::StringRecord;

pub(super) enum Layout {
    /// With quotes around a cell that holds the separator.
    Csv(u8),
    /// `sacct -P`, which quotes nothing.
    Pipes,
    /// `sacct`'s default: columns as wide as the dashes below the header.
    Ruled(Vec<usize>),
    Words,
}

fn is_rule(line: &str) -> bool {
    line.starts_with('-') && line.bytes().all(|byte| b"- ".contains(&byte))
}

impl Layout {
    /// Those that this header could have, with `body` below it.
    pub fn all(header: &str, body: &str) -> impl Iterator<Item = Self> {
        let rule = body.lines().next().filter(|line| is_rule(line));
        let widths = rule.map(|rule| rule.trim_end().split(' ').map(str::len).collect());
        let pipes = if header.starts_with('"') {
            Self::Csv(b'|')
        } else {
            Self::Pipes
        };
        let separated = [Self::Csv(b','), Self::Csv(b';'), pipes, Self::Csv(b'\t')];
        let spaced = widths.map(Self::Ruled).into_iter().chain([Self::Words]);
        separated.into_iter().chain(spaced)
    }

    pub fn is_of_sacct(&self) -> bool {
        matches!(self, Self::Pipes | Self::Ruled(_))
    }

    /// Spreadsheets separate with semicolons where they write `1.234,5`.
    pub fn may_have_decimal_commas(&self) -> bool {
        matches!(self, Self::Csv(b';'))
    }

    pub fn header(&self, line: &str) -> Option<StringRecord> {
        let mut header = None;
        let keep = |_, row: &StringRecord| {
            header = Some(row.iter().map(str::trim).collect());
            Ok(())
        };
        self.for_each_row(line, 1, usize::MAX, keep).ok()?;
        header
    }

    /// Visits each row with its line. A whole row has `width` cells.
    pub fn for_each_row(
        &self,
        text: &str,
        first_line: u64,
        width: usize,
        mut visit: impl FnMut(u64, &StringRecord) -> Result<()>,
    ) -> Result<()> {
        if let Self::Csv(separator) = *self {
            return for_each_csv_row(text, separator, first_line, width, visit);
        }
        let mut row = StringRecord::new();
        let lines = (first_line..).zip(text.lines());
        for (number, line) in lines.filter(|(_, line)| !is_rule(line)) {
            row.clear();
            match self {
                Self::Ruled(widths) => row.extend(ruled_cells(line, widths)),
                Self::Words => row.extend(line.split_whitespace()),
                _ => row.extend(line.split('|')),
            }
            visit(number, &row)?;
        }
        Ok(())
    }
}

/// `sacct` pads by bytes, and lets a long number or time push the rest of its row to the right.
fn ruled_cells<'a>(mut line: &'a str, widths: &'a [usize]) -> impl Iterator<Item = &'a str> {
    widths.iter().map(move |&width| {
        let beyond = line.as_bytes().get(width..).unwrap_or_default();
        let gap = beyond.iter().position(|&byte| byte == b' ');
        let (cell, rest) = line.split_at(gap.map_or(line.len(), |gap| width + gap));
        line = rest.get(1..).unwrap_or_default();
        cell
    })
}

fn for_each_csv_row(
    text: &str,
    separator: u8,
    first_line: u64,
    width: usize,
    mut visit: impl FnMut(u64, &StringRecord) -> Result<()>,
) -> Result<()> {
    let mut reader = csv::ReaderBuilder::new()
        .delimiter(separator)
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let unreadable = |e: csv::Error| InputError::new(e.to_string(), "save the table as CSV again");
    let mut row = StringRecord::new();
    while reader.read_record(&mut row).map_err(unreadable)? {
        let line = first_line + row.position().map_or(0, |at| lines_above(text, at));
        if swallows_rows(&row, separator, width) {
            refuse!("line {line}: a quote there runs on over the rows below"; "close the quote or remove it");
        }
        visit(line, &row)?;
    }
    Ok(())
}

/// The reader places a row before the blank lines above it.
fn lines_above(text: &str, at: &csv::Position) -> u64 {
    let rest = text
        .as_bytes()
        .get(at.byte() as usize..)
        .unwrap_or_default();
    at.line() - 1 + rest.iter().take_while(|&&byte| byte == b'\n').count() as u64
}

fn swallows_rows(row: &StringRecord, separator: u8, width: usize) -> bool {
    let is_row = |line: &str| line.split(char::from(separator)).count() >= width;
    row.as_slice().contains('\n') && row.iter().any(|cell| cell.lines().skip(1).any(is_row))
}
