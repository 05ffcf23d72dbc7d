//! The Standard Workload Format.

use super::ledger::{Ledger, Remark, Row};
use super::record::Record;
use crate::Result;
use crate::error::{excerpt, refuse};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Each field, and whether it is used.
const FIELDS: [(&str, bool); 18] = [
    ("job number", true),
    ("submit time", true),
    ("wait time", false),
    ("run time", true),
    ("allocated processors", true),
    ("CPU time", false),
    ("used memory", false),
    ("requested processors", true),
    ("requested time", true),
    ("requested memory", false),
    ("status", true),
    ("user", false),
    ("group", false),
    ("executable", false),
    ("queue", true),
    ("partition", false),
    ("preceding job", false),
    ("think time", false),
];
/// Up to the requested time.
const LEAST_FIELDS: usize = 9;
const UNKNOWN: f64 = -1.0;
const CANCELLED: f64 = 5.0;

fn is_comment(line: &str) -> bool {
    line.starts_with([';', '#']) || line.is_empty()
}

/// Each line that is no comment, with its number.
fn job_lines(text: &str) -> impl Iterator<Item = (u64, &str)> {
    let lines = (1..).zip(text.lines().map(str::trim));
    lines.filter(|(_, line)| !is_comment(line))
}

/// The numbers of a line, and how many it has.
fn numbers(line: &str) -> Option<([f64; FIELDS.len()], usize)> {
    let (mut fields, mut count) = ([UNKNOWN; FIELDS.len()], 0);
    for word in line.split_whitespace() {
        let number = word
            .parse()
            .ok()
            .filter(|number: &f64| number.is_finite())?;
        fields
            .get_mut(count)
            .into_iter()
            .for_each(|field| *field = number);
        count += 1;
    }
    (count >= LEAST_FIELDS).then_some((fields, count))
}

pub(super) fn is_swf(text: &str) -> bool {
    let first = job_lines(text).next();
    text.trim_start().starts_with(';') || first.is_some_and(|(_, line)| numbers(line).is_some())
}

/// What the comments say of the machine.
pub(super) struct Header {
    pub per_node: u64,
    doubt: Option<String>,
    queues: FxHashMap<u64, Arc<str>>,
}

impl Header {
    pub fn read(text: &str, processors_per_node: Option<u64>) -> Self {
        let comments = text
            .lines()
            .filter_map(|line| line.trim().strip_prefix(';'));
        let entries = comments
            .filter_map(|line| line.split_once(':'))
            .collect_vec();
        // Each entry of this name that starts with a number, and the word after that.
        let numbered = |key: &'static str| {
            let named = entries.iter();
            let named = named.filter(move |(name, _)| name.trim().eq_ignore_ascii_case(key));
            named.filter_map(|(_, value)| {
                let mut words = value.split_whitespace();
                Some((words.next()?.parse::<u64>().ok()?, words.next()))
            })
        };
        let [processors, nodes] = ["MaxProcs", "MaxNodes"]
            .map(|key| numbered(key).map(|(size, _)| size).find(|&size| size > 0));
        let (per_node, doubt) = match processors_per_node {
            Some(per_node) => (per_node, None),
            None => node_size(processors.zip(nodes)),
        };
        let queues = numbered("Queue").filter_map(|(number, name)| Some((number, name?.into())));
        Self {
            per_node,
            doubt,
            queues: queues.collect(),
        }
    }

    fn queue(&self, number: f64) -> Option<Arc<str>> {
        let named = || self.queues.get(&(number as u64)).cloned();
        (number >= 0.0).then(|| named().unwrap_or_else(|| number.to_string().into()))
    }
}

/// The processors of a node, and a note if the header leaves them in doubt.
fn node_size(machine: Option<(u64, u64)>) -> (u64, Option<String>) {
    let Some((processors, nodes)) = machine else {
        let note = "the header lacks MaxNodes or MaxProcs, so processors count as nodes; if they are cores, give --processors-per-node";
        return (1, Some(note.into()));
    };
    let per_node = (processors / nodes).max(1);
    let doubt = (per_node * nodes != processors).then(|| {
        format!("MaxProcs is no multiple of MaxNodes, so a node counts as {per_node} of them; for another size, give --processors-per-node")
    });
    (per_node, doubt)
}

/// A job, or one stretch of a job that was preempted.
#[derive(Clone, Copy)]
struct Line {
    id: f64,
    submit: f64,
    runtime: f64,
    allocated: f64,
    requested: f64,
    limit: f64,
    status: f64,
    queue: f64,
}

impl Line {
    fn new(fields: &[f64; FIELDS.len()]) -> Self {
        let [
            id,
            submit,
            runtime,
            allocated,
            requested,
            limit,
            status,
            queue,
        ] = [0, 1, 3, 4, 7, 8, 10, 14].map(|at| fields[at]);
        Self {
            id,
            submit,
            runtime,
            allocated,
            requested,
            limit,
            status,
            queue,
        }
    }

    fn is_part(&self) -> bool {
        (2.0..=4.0).contains(&self.status)
    }

    /// Only a job's first part has its submission.
    fn join(&mut self, later: &Self) {
        self.runtime = self.runtime.max(0.0) + later.runtime.max(0.0);
        self.allocated = self.allocated.max(later.allocated);
    }

    /// A run time of 0 is less than half a second, so it takes another sign to say that a job never ran.
    fn never_ran(&self, logs_allocations: bool) -> bool {
        let got_nothing = logs_allocations && self.allocated <= 0.0;
        match self.status == CANCELLED {
            true => self.runtime <= 0.0 || got_nothing,
            false => self.runtime <= 0.0 && got_nothing,
        }
    }

    fn row(&self, header: &Header, logs_allocations: bool) -> Row {
        if self.never_ran(logs_allocations) {
            return Row::LeftOut(Remark::NeverRan);
        }
        let processors = [self.allocated, self.requested];
        let processors = processors.into_iter().find(|&count| count > 0.0);
        let Some(processors) = processors.filter(|_| self.runtime >= 0.0 && self.submit >= 0.0)
        else {
            return Row::LeftOut(Remark::Incomplete);
        };
        let record = Record {
            name: self.id.to_string(),
            submit: self.submit,
            runtime: self.runtime,
            queue: header.queue(self.queue),
            ..Record::on_processors(processors.ceil() as u64, header.per_node)
        };
        Row::Job(record.limited_to(self.limit))
    }
}

/// Some logs have fewer or more fields than the standard's, but then on every line.
fn fields(line: &str, usual: usize) -> Result<[f64; FIELDS.len()]> {
    match numbers(line) {
        Some((fields, count)) if count == usual || count == FIELDS.len() => Ok(fields),
        _ => {
            refuse!("{:?} is not a job", excerpt(line); "an SWF line has 18 numbers, with -1 for the unknown ones")
        }
    }
}

/// Preempted jobs by number: the first line of each, and its parts taken together.
type Parts = FxHashMap<u64, (u64, Line)>;

/// The jobs that have parts and no line that sums them up, in the order of their lines.
fn without_summary(mut parts: Parts, summaries: &[f64]) -> impl Iterator<Item = (u64, Line)> {
    if !parts.is_empty() {
        for id in summaries {
            parts.remove(&(*id as u64));
        }
    }
    parts.into_values().sorted_by_key(|(number, _)| *number)
}

pub(super) fn read(text: &str, header: &Header) -> Result<Ledger> {
    let readable = || job_lines(text).filter_map(|(_, line)| numbers(line));
    let usual = readable().next().map_or(0, |(_, count)| count);
    let logs_allocations = readable().any(|(fields, _)| Line::new(&fields).allocated > 0.0);
    let (mut ledger, mut is_known) = (Ledger::default(), [false; FIELDS.len()]);
    let (mut parts, mut summaries) = (Parts::default(), Vec::new());
    for (number, text) in job_lines(text) {
        let row = fields(text, usual).map(|fields| {
            (is_known.iter_mut().zip(fields)).for_each(|(known, field)| *known |= field >= 0.0);
            let line = Line::new(&fields);
            if line.is_part() {
                let job = parts.entry(line.id as u64);
                job.and_modify(|(_, job)| job.join(&line))
                    .or_insert((number, line));
                return Row::LeftOut(Remark::Part);
            }
            summaries.push(line.id);
            line.row(header, logs_allocations)
        });
        ledger.enter(format_args!("line {number}"), row)?;
    }
    for (number, job) in without_summary(parts, &summaries) {
        let row = job.row(header, logs_allocations);
        ledger.enter(format_args!("line {number}"), Ok(row))?;
    }
    let known = FIELDS.into_iter().zip(is_known).filter(|(_, known)| *known);
    ledger.list_names("fields", known.map(|(field, _)| field));
    ledger.notes.extend(header.doubt.clone());
    Ok(ledger)
}
