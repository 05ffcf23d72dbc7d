//! What became of each row of a trace, so that none is dropped without a word.

use super::export;
use super::record::Record;
use crate::error::{excerpt, refuse};
use crate::syntax::{counted, grouped};
use crate::{InputError, Result, limits};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde_json::Value;
use std::collections::BTreeMap;
use std::fmt::Display;

const PLACES_SHOWN: usize = 5;
const NAMES_SHOWN: usize = 80;

pub(super) enum Row {
    Job(Record),
    /// A job that is not replayed quite as it ran.
    Inexact(Record, Remark),
    LeftOut(Remark),
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Remark {
    NeverRan,
    Incomplete,
    Step,
    Part,
    Repeated,
    StillRunning,
    Component,
}

impl Remark {
    fn note(self, count: u64) -> String {
        let (fate, noun, reason) = match self {
            Self::NeverRan => ("left out", "job", "that never ran"),
            Self::Incomplete => ("left out", "job", "without a size or a time"),
            Self::Step => ("left out", "step", "inside jobs"),
            Self::Part => ("merged", "part", "of preempted jobs"),
            Self::Repeated => ("left out", "row", "with the id and submission of another"),
            Self::StillRunning => ("took the time so far for", "job", "still running"),
            Self::Component => ("took", "component", "of heterogeneous jobs for lone jobs"),
        };
        format!("{fate} {} {reason}", counted(count, noun))
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    records: Vec<Record>,
    remarks: BTreeMap<Remark, u64>,
    /// Every row but the steps.
    rows: u64,
    unreadable: u64,
    first_places: Vec<String>,
    first_fault: Option<InputError>,
    pub notes: Vec<String>,
}

impl Ledger {
    /// An error in `row` has its column or key as its place.
    pub fn enter(&mut self, place: impl Display, row: Result<Row>) -> Result<()> {
        self.rows += u64::from(!matches!(row, Ok(Row::LeftOut(Remark::Step))));
        if self.rows > limits::TRACE_JOBS {
            refuse!("the trace has more than {} jobs", grouped(limits::TRACE_JOBS); "split it");
        }
        if let Err(fault) = row.and_then(|row| self.keep(row)) {
            self.skip(place, fault);
        }
        Ok(())
    }

    fn keep(&mut self, row: Row) -> Result<()> {
        let (record, remark) = match row {
            Row::Job(record) => (Some(record), None),
            Row::Inexact(record, remark) => (Some(record), Some(remark)),
            Row::LeftOut(remark) => (None, Some(remark)),
        };
        record.iter().try_for_each(Record::check_range)?;
        self.records.extend(record);
        remark.into_iter().for_each(|remark| self.count(remark));
        Ok(())
    }

    fn count(&mut self, remark: Remark) {
        *self.remarks.entry(remark).or_default() += 1;
    }

    fn skip(&mut self, place: impl Display, fault: InputError) {
        self.unreadable += 1;
        if self.first_places.len() < PLACES_SHOWN {
            self.first_places.push(place.to_string());
        }
        self.first_fault.get_or_insert_with(|| InputError {
            place: match fault.place.as_str() {
                "" => place.to_string(),
                column => format!("{place}, {column}"),
            },
            ..fault
        });
    }

    /// Keeps the longest of the rows that are one run of one job, as exports that overlap have them.
    pub fn merge_repeats(&mut self, is_whole_id: impl Fn(&str) -> bool) {
        let mut longest = FxHashMap::default();
        let mut repeats = Vec::new();
        for (index, job) in self.records.iter().enumerate() {
            let key = (&*job.name, job.submit.to_bits(), job.nodes);
            let kept = longest.entry(key).or_insert(index);
            if *kept != index && is_whole_id(&job.name) {
                let is_longer = job.runtime > self.records[*kept].runtime;
                repeats.push(match is_longer {
                    true => std::mem::replace(kept, index),
                    false => index,
                });
            }
        }
        repeats.iter().for_each(|_| self.count(Remark::Repeated));
        repeats.sort_unstable();
        let mut indices = 0..;
        self.records.retain(|_| {
            let index = indices.next().unwrap_or_default();
            repeats.binary_search(&index).is_err()
        });
    }

    /// Says which `columns`, `fields` or `keys` were used, and which were not.
    pub fn list_names<'a>(&mut self, what: &str, names: impl Iterator<Item = (&'a str, bool)>) {
        let (used, unused): (Vec<_>, Vec<_>) = names.partition(|(_, is_used)| *is_used);
        let listed = |names: Vec<(&str, bool)>| {
            let mut shown = names.iter().take(NAMES_SHOWN).map(|name| excerpt(name.0));
            match names.len() {
                0 => "none".into(),
                1..=NAMES_SHOWN => shown.join(", "),
                all => format!("{} and {} more", shown.join(", "), all - NAMES_SHOWN),
            }
        };
        let note = format!(
            "{what} used: {}; not used: {}",
            listed(used),
            listed(unused)
        );
        self.notes.insert(0, note);
    }

    /// The same for the keys of jobs in JSON.
    pub fn list_keys<'a>(&mut self, jobs: impl Iterator<Item = &'a Value>, used: &[&str]) {
        let keys = jobs.filter_map(Value::as_object).flat_map(|job| job.keys());
        let keys = keys.map(String::as_str).unique();
        self.list_names("keys", keys.map(|key| (key, used.contains(&key))));
    }

    /// A few bad rows are damage. Many mean that the file is not what it was taken for.
    fn is_mostly_unread(&self) -> bool {
        2 * self.unreadable >= self.rows || self.unreadable > (self.rows / 10).max(10)
    }

    /// The jobs and the notes.
    pub fn close(mut self) -> Result<(Vec<Record>, Vec<String>)> {
        if let Some(mut fault) = self.first_fault.take() {
            let (bad, all) = (grouped(self.unreadable), counted(self.rows, "row"));
            if self.is_mostly_unread() || self.records.is_empty() {
                fault.problem += &format!(" ({bad} of {all} cannot be read)");
                return Err(fault);
            }
            let has_more = self.unreadable > self.first_places.len() as u64;
            self.notes.push(format!(
                "skipped {bad} of {all} as unreadable ({}{}). {}: {}; {}",
                self.first_places.join(", "),
                if has_more { ", ..." } else { "" },
                fault.place,
                fault.problem,
                fault.remedy
            ));
        }
        let remarks = self.remarks.iter();
        let remarks = remarks.map(|(remark, &count)| remark.note(count));
        if self.records.is_empty() {
            let reasons: String = remarks.map(|note| format!("; {note}")).collect();
            refuse!("the trace has no job that ran{reasons}"; "{}", export::either());
        }
        self.notes.extend(remarks);
        self.records.shrink_to_fit();
        Ok((self.records, self.notes))
    }
}
