//! Tables of jobs: CSV with any usual separator, and `sacct`'s columns.

use super::{Record, times};
use crate::error::{excerpt, refuse};
use crate::{InputError, Result};
use rustc_hash::FxHashSet;

const NODES: &[&str] = &["nnodes", "nodes", "allocnodes", "reqnodes"];
const SUBMIT: &[&str] = &["submit", "submittime"];

pub(super) struct Table<'a> {
    /// From the header on.
    text: &'a str,
    header_line: u64,
    /// `None` for columns that a row of dashes marks out.
    separator: Option<u8>,
}

fn plain(heading: &str) -> String {
    heading
        .chars()
        .filter(char::is_ascii_alphanumeric)
        .collect::<String>()
        .to_lowercase()
}

/// Words that Slurm writes where there is no value.
fn is_unset(cell: &str) -> bool {
    [
        "",
        "none",
        "unknown",
        "unlimited",
        "partition_limit",
        "invalid",
        "n/a",
        "na",
        "null",
    ]
    .iter()
    .any(|word| cell.eq_ignore_ascii_case(word))
}

impl<'a> Table<'a> {
    /// Finds the header, which may stand below a title.
    pub fn find(text: &'a str) -> Option<Self> {
        let mut rest = text;
        for (header_line, line) in (1..).zip(text.split_inclusive('\n')).take(40) {
            let heads = |separator: u8| {
                let cells: Vec<_> = line.split(char::from(separator)).map(plain).collect();
                cells.iter().any(|cell| SUBMIT.contains(&cell.as_str()))
                    && cells.len() > 2
                    && !line.contains([':', '{'])
            };
            let is_comment = line.starts_with([';', '#']) && !line.starts_with(";;");
            if !is_comment
                && let Some(&separator) = b",;|\t ".iter().find(|&&separator| heads(separator))
            {
                return Some(Self {
                    text: rest,
                    header_line,
                    separator: Some(separator).filter(|&separator| separator != b' '),
                });
            }
            rest = &rest[line.len()..];
        }
        None
    }

    /// Each row with its line, the header first.
    fn rows(&self) -> Result<Vec<Row>> {
        let Some(separator) = self.separator else {
            return Ok(self.aligned_rows());
        };
        let reader = csv::ReaderBuilder::new()
            .delimiter(separator)
            .has_headers(false)
            .flexible(true)
            .trim(csv::Trim::All)
            .quoting(separator != b'|')
            .from_reader(self.text.as_bytes());
        let numbered = |row: csv::StringRecord| {
            (
                self.header_line - 1 + row.position().map_or(1, csv::Position::line),
                row,
            )
        };
        reader
            .into_records()
            .map(|row| {
                row.map(numbered)
                    .map_err(|e| InputError::new(e.to_string(), "save the table as CSV again"))
            })
            .collect()
    }

    /// The rows of a table whose columns are set apart by spaces.
    fn aligned_rows(&self) -> Vec<Row> {
        let rule = self
            .text
            .lines()
            .nth(1)
            .filter(|rule| rule.starts_with('-'));
        let widths: Vec<usize> = rule
            .unwrap_or_default()
            .split(' ')
            .map(|dashes| dashes.len() + 1)
            .collect();
        let cut = |line: &str| {
            let mut characters = line.chars();
            let cells = widths.iter().map(|&width| {
                characters
                    .by_ref()
                    .take(width)
                    .collect::<String>()
                    .trim()
                    .to_owned()
            });
            if rule.is_some() {
                cells.collect()
            } else {
                line.split_whitespace().collect()
            }
        };
        (self.header_line..)
            .zip(self.text.lines())
            .filter(|(_, line)| !line.starts_with('-'))
            .map(|(number, line)| (number, cut(line)))
            .collect()
    }

    pub fn records(&self) -> Result<Vec<Option<Record>>> {
        let mut rows = self.rows()?;
        let Some(columns) = Columns::find(rows.remove(0).1) else {
            refuse!("line {}: the table lacks a column", self.header_line; "it needs Submit, NNodes, and Elapsed or Start and End; `sacct -X -P -o JobID,Submit,NNodes,Elapsed,Timelimit` writes them");
        };
        columns.keep_jobs(&mut rows)?;
        let Columns {
            nodes,
            submit,
            start,
            end,
            elapsed,
            ..
        } = columns;
        let listed = rows.len();
        let needed = [nodes, submit, elapsed.or(end), start];
        rows.retain(|(_, row)| {
            needed
                .iter()
                .flatten()
                .all(|&column| !is_unset(cell(row, Some(column))))
        });
        let instants = |column| {
            let cells = rows.iter().map(|(line, row)| (*line, cell(row, column)));
            times::column(&cells.collect::<Vec<_>>())
        };
        let submits = instants(submit)?;
        let spans = if elapsed.is_some() {
            Vec::new()
        } else {
            let pairs = instants(end)?.into_iter().zip(instants(start)?);
            pairs.map(|(end, start)| end - start).collect()
        };
        let mut records = vec![None; listed - rows.len()];
        for (index, row) in rows.iter().enumerate() {
            records.push(columns.record(index, row, submits[index], spans.get(index).copied())?);
        }
        Ok(records)
    }
}

/// A line's number and its cells.
type Row = (u64, csv::StringRecord);

/// Where a table has each field.
struct Columns {
    header: csv::StringRecord,
    id: Option<usize>,
    nodes: Option<usize>,
    submit: Option<usize>,
    start: Option<usize>,
    end: Option<usize>,
    elapsed: Option<usize>,
    limit: Option<usize>,
}

fn cell(row: &csv::StringRecord, column: Option<usize>) -> &str {
    column
        .and_then(|column| row.get(column))
        .unwrap_or_default()
}

impl Columns {
    fn find(header: csv::StringRecord) -> Option<Self> {
        let headings: Vec<_> = header.iter().map(plain).collect();
        let position = |name: &&str| headings.iter().position(|heading| heading == name);
        let column = |names: &[&str]| names.iter().find_map(position);
        let columns = Self {
            header,
            id: column(&["jobid", "jobidraw", "id", "name"]),
            nodes: Some(column(NODES)?),
            submit: Some(column(SUBMIT)?),
            start: column(&["start"]),
            end: column(&["end"]),
            elapsed: column(&["elapsedraw", "elapsed", "runtime"]),
            limit: column(&["timelimit", "timelimitraw"]),
        };
        let has_runtime = columns.elapsed.or(columns.start.and(columns.end)).is_some();
        has_runtime.then_some(columns)
    }

    /// Drops blank rows, repeats of the header and job steps, and refuses a row that is cut short.
    fn keep_jobs(&self, rows: &mut Vec<Row>) -> Result<()> {
        // sacct lists each job's steps after it, as 123.0 or 123.batch.
        let ids: FxHashSet<String> = rows
            .iter()
            .map(|(_, row)| cell(row, self.id).into())
            .collect();
        let is_step = |row: &_| {
            cell(row, self.id)
                .split_once('.')
                .is_some_and(|(job, _)| ids.contains(job))
        };
        rows.retain(|(_, row)| {
            row.iter().any(|cell| !cell.is_empty()) && *row != self.header && !is_step(row)
        });
        let last = self.nodes.max(self.submit).max(self.elapsed).unwrap_or(0);
        if let Some((line, _)) = rows.iter().find(|(_, row)| row.len() <= last) {
            refuse!("line {line}: the row has too few cells"; "complete it or remove it");
        }
        Ok(())
    }

    /// `span` is the time from start to end, where the table has no elapsed time.
    fn record(
        &self,
        index: usize,
        (line, row): &Row,
        submit: f64,
        span: Option<f64>,
    ) -> Result<Option<Record>> {
        let bad = |column: Option<usize>, what: &str, example: &str| {
            let problem = format!("{:?} is not {what}", excerpt(cell(row, column)));
            InputError::new(problem, format!("write it like {example}"))
                .at(format!("line {line}, {}", cell(&self.header, column)))
        };
        let time = |column, unit| {
            times::elapsed(cell(row, column), unit)
                .ok_or_else(|| bad(column, "a length of time", "1-12:00:00"))
        };
        let runtime = span.map_or_else(|| time(self.elapsed, 1.0), Ok)?;
        // Slurm gives a bare time limit in minutes.
        let limit = if is_unset(cell(row, self.limit)) {
            0.0
        } else {
            time(self.limit, 60.0)?
        };
        let nodes = node_count(cell(row, self.nodes))
            .ok_or_else(|| bad(self.nodes, "a number of nodes", "1024"))?;
        let name = match cell(row, self.id) {
            "" => (index + 1).to_string(),
            name => name.into(),
        };
        Ok((nodes > 0 && runtime >= 0.0).then(|| Record {
            name,
            nodes,
            submit,
            runtime,
            duration: (limit > 0.0).then_some(limit),
        }))
    }
}

/// `sacct` shortens 2048 to `2K`, and a spreadsheet writes `2,048` or `2048.0`.
fn node_count(text: &str) -> Option<u64> {
    if let Some(kibi) = text.strip_suffix(['K', 'k']) {
        return kibi
            .parse::<f64>()
            .ok()
            .filter(|number| *number >= 0.0)
            .map(|number| (number * 1024.0).round() as u64);
    }
    let whole = [".0", ".00", ",0", ",00"]
        .iter()
        .find_map(|zeros| text.strip_suffix(zeros))
        .unwrap_or(text);
    let mut groups = whole.split([',', '.', ' ', '\u{a0}', '\'']);
    let first = groups.next()?;
    groups.try_fold(first.parse::<u64>().ok()?, |number, group| {
        if group.len() != 3 {
            return None;
        }
        number.checked_mul(1000)?.checked_add(group.parse().ok()?)
    })
}
