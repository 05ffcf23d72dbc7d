//! Tables of jobs: CSV with any usual separator, `sacct`'s output, and ALCF's job tables.

mod cells;
mod columns;
mod job;
mod layout;
mod steps;
mod times;

use super::export;
use super::ledger::{Ledger, Remark, Row};
use crate::Result;
use crate::error::refuse;
use columns::{Columns, Field};
use csv::StringRecord;
use job::{Clocks, Job};
use layout::Layout;
use steps::JobIds;
use times::Survey;

/// A title may stand above the header, but no longer than this.
const HEADER_LINES: usize = 40;

pub(super) struct Table<'a> {
    /// Below the header.
    body: &'a str,
    header_line: u64,
    layout: Layout,
    columns: Columns,
}

impl<'a> Table<'a> {
    /// Finds the header. One that lacks a column is taken only if no other has them all.
    pub fn find(text: &'a str) -> Option<Self> {
        let mut candidates = Vec::new();
        let mut body = text;
        for (header_line, line) in (1..).zip(text.split_inclusive('\n')).take(HEADER_LINES) {
            body = &body[line.len()..];
            let is_comment = line.starts_with([';', '#']) && !line.starts_with(";;");
            if is_comment || line.contains([':', '{']) {
                continue;
            }
            candidates.extend(Layout::all(line, body).filter_map(|layout| {
                Some(Self {
                    columns: Columns::find(layout.header(line)?)?,
                    body,
                    header_line,
                    layout,
                })
            }));
        }
        let tables = candidates.into_iter();
        tables.min_by_key(|table| table.columns.lacking().is_some())
    }

    pub fn read(&self) -> Result<Ledger> {
        if let Some(column) = self.columns.lacking() {
            refuse!("line {}: the table lacks a column for {column}", self.header_line; "it needs Submit, NNodes, and Elapsed or Start and End; `{}` writes them", export::SACCT);
        }
        let (clocks, ids) = self.survey()?;
        let (mut ledger, mut number) = (Ledger::default(), 0);
        self.for_each_job(|line, job| {
            let row = job.and_then(|job| {
                if ids.is_step(&job)? {
                    return Ok(Row::LeftOut(Remark::Step));
                }
                number += 1;
                job.row(number, &clocks)
            });
            ledger.enter(format_args!("line {line}"), row)
        })?;
        if self.columns.has_slurm_ids() {
            ledger.merge_repeats(|id| !cells::is_cut(id));
        } else if self.layout.is_of_sacct() && !self.columns.has(Field::Id) {
            let note = "without a JobID column, any steps count as jobs; give sacct -X";
            ledger.notes.push(note.into());
        }
        ledger.list_names("columns", self.columns.names());
        Ok(ledger)
    }

    /// What no single row can tell: how times are spelt, and which jobs there are.
    fn survey(&self) -> Result<(Clocks, JobIds)> {
        let fields = self.columns.instants();
        let mut surveys: Vec<_> = fields.iter().map(|_| Survey::default()).collect();
        let mut ids = JobIds::default();
        self.for_each_job(|line, job| {
            if let Ok(job) = job {
                ids.add(&job);
                for (survey, &field) in surveys.iter_mut().zip(fields) {
                    (job.value(field).into_iter()).for_each(|cell| survey.add(line, cell));
                }
            }
            Ok(())
        })?;
        let spellings = surveys.iter().map(Survey::spelling);
        Ok((Clocks(spellings.collect::<Result<_>>()?), ids))
    }

    /// Visits each row with its line, but for blank rows and repeats of the header.
    fn for_each_job(
        &self,
        mut visit: impl FnMut(u64, Result<Job<'_>>) -> Result<()>,
    ) -> Result<()> {
        let (first, width) = (self.header_line + 1, self.columns.len());
        let visit_row = |line, row: &StringRecord| {
            if row.as_slice().trim().is_empty() || self.columns.is_header(row) {
                return Ok(());
            }
            visit(line, Job::new(row, &self.columns, &self.layout))
        };
        self.layout.for_each_row(self.body, first, width, visit_row)
    }
}
