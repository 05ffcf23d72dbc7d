//! One row of a table, as a job.

use super::cells::{self, is_cut, is_unset, says};
use super::columns::{Columns, Field};
use super::layout::Layout;
use super::times::Spelling;
use crate::error::{excerpt, refuse};
use crate::syntax::Directive;
use crate::trace::export;
use crate::trace::ledger::{Remark, Row};
use crate::trace::record::Record;
use crate::{InputError, Result};
use csv::StringRecord;
use std::sync::Arc;

/// Slurm's states of a job that has no nodes yet, or got them on another cluster.
const NOT_STARTED: [&str; 2] = ["pending", "revoked"];
/// Those that a job reaches only by running.
const HAS_RUN: [&str; 4] = ["completed", "failed", "out_of_memory", "timeout"];
const NOT_ENDED: [&str; 2] = ["running", "suspended"];

/// The spelling of each of [`Columns::instants`].
pub(super) struct Clocks(pub Vec<Spelling>);

pub(super) struct Job<'a> {
    row: &'a StringRecord,
    pub columns: &'a Columns,
    layout: &'a Layout,
    /// The column whose text was split at separators, and how many cells that added.
    split: (usize, usize),
}

/// Where a row has more cells than the header, if that leaves no doubt about the columns in use.
fn split(row: &StringRecord, columns: &Columns, layout: &Layout) -> Result<(usize, usize)> {
    let (cells, width) = (row.len(), columns.len());
    let is_whole = match layout {
        Layout::Ruled(_) => true,
        // Spreadsheets add and drop blank cells at the end.
        Layout::Csv(_) => {
            let needed = [Field::Submit, Field::Nodes, Field::Elapsed, Field::End];
            let mut needed = needed
                .into_iter()
                .filter_map(|field| columns.position(field));
            needed.all(|at| at < cells) && row.iter().skip(width).all(|cell| cell.trim().is_empty())
        }
        Layout::Pipes => cells <= width && columns.used().all(|at| at < cells),
        Layout::Words => cells == width,
    };
    if is_whole {
        return Ok((0, 0));
    }
    let is_unquoted = !matches!(layout, Layout::Csv(_));
    if let Some(free) = columns.free_text(matches!(layout, Layout::Words))
        && is_unquoted
        && cells > width
        && columns
            .used()
            .all(|at| at <= *free.start() || at > *free.end())
    {
        return Ok((*free.start(), cells - width));
    }
    let remedy = match layout {
        Layout::Pipes => format!(
            "a cell may hold a | or a line break, so leave out free text, as `{}` does",
            export::SACCT
        ),
        _ => "give each row one cell for each heading".into(),
    };
    refuse!("the header has {width} cells, and the row {cells}"; "{remedy}")
}

impl<'a> Job<'a> {
    pub fn new(row: &'a StringRecord, columns: &'a Columns, layout: &'a Layout) -> Result<Self> {
        Ok(Self {
            split: split(row, columns, layout)?,
            row,
            columns,
            layout,
        })
    }

    pub fn cell(&self, field: Field) -> &'a str {
        let (split_at, added) = self.split;
        let at = self.columns.position(field);
        let at = at.map(|at| if at > split_at { at + added } else { at });
        at.and_then(|at| self.row.get(at)).map_or("", str::trim)
    }

    pub fn value(&self, field: Field) -> Option<&'a str> {
        Some(self.cell(field)).filter(|cell| !is_unset(cell))
    }

    pub fn fault(&self, field: Field, problem: &str, remedy: String) -> InputError {
        let problem = format!("{:?} {problem}", excerpt(self.cell(field)));
        InputError::new(problem, remedy).at(self.columns.heading(field))
    }

    /// `None` if the cell is unset.
    fn read<T>(
        &self,
        field: Field,
        (what, example): (&str, &str),
        parse: impl FnOnce(&str) -> Option<T>,
    ) -> Result<Option<T>> {
        let fault = || {
            self.fault(
                field,
                &format!("is not {what}"),
                format!("write it like {example}"),
            )
        };
        let value = self.value(field);
        value.map(|text| parse(text).ok_or_else(fault)).transpose()
    }

    /// The same for a cell that may have a fraction.
    fn measure(
        &self,
        field: Field,
        told: (&str, &str),
        parse: impl FnOnce(&str) -> Option<f64>,
    ) -> Result<Option<f64>> {
        if !self.layout.may_have_decimal_commas() {
            return self.read(field, told, parse);
        }
        let Some(text) = cells::with_decimal_point(self.cell(field)) else {
            let remedy =
                "write it without a separator of thousands, or with other than three decimals";
            return Err(self.fault(field, "could be thousands or a fraction", remedy.into()));
        };
        self.read(field, told, |_| parse(&text))
    }

    fn count(&self, field: Field, what: &str) -> Result<Option<u64>> {
        let dots_group = self.layout.may_have_decimal_commas();
        self.read(field, (what, "1024"), |text| cells::count(text, dots_group))
    }

    fn instant(&self, field: Field, spelling: &Spelling) -> Result<Option<f64>> {
        let told = (
            "a time, or not spelt like the others",
            "2024-01-31T13:00:00",
        );
        self.measure(field, told, |text| spelling.seconds(text))
    }

    fn runtime(&self, clocks: &Clocks) -> Result<Option<f64>> {
        if let [_, start, end] = &clocks.0[..] {
            let start = self.instant(Field::Start, start)?;
            let span = start.zip(self.instant(Field::End, end)?);
            return Ok(span.map(|(start, end)| end - start));
        }
        let told = ("a length of time", "1-12:00:00");
        self.measure(Field::Elapsed, told, |text| cells::length(text, 1.0))
    }

    /// 0 for none.
    fn limit(&self) -> Result<f64> {
        let (field, unit) = match self.columns.has(Field::LimitInMinutes) {
            true => (Field::LimitInMinutes, 60.0),
            false => (Field::LimitInSeconds, 1.0),
        };
        let told = ("a time limit", "1-12:00:00");
        Ok((self.measure(field, told, |text| cells::limit(text, unit))?).unwrap_or(0.0))
    }

    /// As flux-fiction does, this makes `RabbitGiB` xfs, in equal shares for the nodes.
    fn storage(&self, nodes: u64) -> Result<Option<Arc<str>>> {
        if let Some(dw) = self.value(Field::Dw) {
            // One word is a preset, which only the site can judge.
            if dw.contains(' ') {
                Directive::parse_all(dw).map_err(|error| InputError {
                    place: self.columns.heading(Field::Dw).into(),
                    ..error
                })?;
            }
            return Ok(Some(dw.into()));
        }
        let told = ("a number of GiB", "900");
        let in_range = |gib: &f64| *gib <= (crate::limits::BYTES >> 30) as f64;
        let gib = self.measure(Field::RabbitGib, told, |text| {
            cells::gib(text).filter(in_range)
        })?;
        Ok(gib.filter(|&gib| gib > 0.0).map(|gib| {
            let each = (gib / nodes as f64).ceil();
            format!("#DW jobdw type=xfs capacity={each}GiB name=rabbit").into()
        }))
    }

    fn is_in(&self, states: &[&str]) -> bool {
        let state = self.cell(Field::State);
        states.iter().any(|word| says(state, word))
    }

    fn never_started(&self) -> bool {
        self.is_in(&NOT_STARTED)
            || says(self.cell(Field::NodeList), "none assigned")
            || self.awaits(Field::Start)
    }

    fn awaits(&self, event: Field) -> bool {
        self.columns.has(event) && self.value(event).is_none()
    }

    /// Slurm writes the components of a heterogeneous job as `123+0` and `123+1`.
    fn is_component(&self) -> bool {
        let id = self.cell(Field::Id);
        id.contains('+') && !is_cut(id) && self.columns.has_slurm_ids()
    }

    /// `number` names a job that has no id.
    pub fn row(&self, number: u64, clocks: &Clocks) -> Result<Row> {
        if self.cell(Field::Id).eq_ignore_ascii_case("total") {
            return Err(self.fault(Field::Id, "is a sum, not a job", "remove its row".into()));
        }
        if self.never_started() {
            return Ok(Row::LeftOut(Remark::NeverRan));
        }
        // A job that is cancelled in the queue may get a Start too, equal to its End.
        let runtime = self.runtime(clocks)?;
        if runtime == Some(0.0) && !self.is_in(&HAS_RUN) {
            return Ok(Row::LeftOut(Remark::NeverRan));
        }
        let nodes = self.count(Field::Nodes, "a number of nodes")?;
        let record = match (nodes, self.instant(Field::Submit, &clocks.0[0])?, runtime) {
            (Some(0), ..) => return Ok(Row::LeftOut(Remark::NeverRan)),
            (Some(nodes), Some(submit), Some(runtime)) => Record {
                submit,
                runtime,
                ..self.request(number, nodes)?
            },
            _ => return Ok(Row::LeftOut(Remark::Incomplete)),
        };
        Ok(if self.is_in(&NOT_ENDED) || self.awaits(Field::End) {
            Row::Inexact(record, Remark::StillRunning)
        } else if self.is_component() {
            Row::Inexact(record, Remark::Component)
        } else {
            Row::Job(record)
        })
    }

    /// All of the job but its times.
    fn request(&self, number: u64, nodes: u64) -> Result<Record> {
        let record = Record {
            name: match self.cell(Field::Id) {
                "" => number.to_string(),
                id => id.into(),
            },
            nodes,
            cores: self.count(Field::Cores, "a number of cores")?.unwrap_or(0),
            gpus: self.count(Field::Gpus, "a number of GPUs")?.unwrap_or(0),
            queue: self.value(Field::Queue).map(Arc::from),
            dw: self.storage(nodes)?,
            ..Record::default()
        };
        Ok(record.limited_to(self.limit()?))
    }
}
