//! The Standard Workload Format.

use super::Record;
use crate::Result;
use crate::error::{excerpt, refuse};

fn is_comment(line: &str) -> bool {
    line.starts_with([';', '#']) || line.is_empty()
}

fn numbers(line: &str) -> Option<Vec<f64>> {
    let fields = line
        .split_whitespace()
        .map(|field| field.parse().ok().filter(|number: &f64| number.is_finite()));
    fields
        .collect::<Option<Vec<_>>>()
        .filter(|fields| fields.len() >= 9)
}

pub(super) fn is_swf(text: &str) -> bool {
    text.trim_start().starts_with(';')
        || text
            .lines()
            .map(str::trim)
            .find(|line| !is_comment(line))
            .is_some_and(|line| numbers(line).is_some())
}

pub(super) fn records(
    text: &str,
    processors_per_node: Option<u64>,
    notes: &mut Vec<String>,
) -> Result<Vec<Option<Record>>> {
    let header = |key: &str| {
        let fields = text
            .lines()
            .filter_map(|line| line.trim().strip_prefix(';')?.split_once(':'));
        fields
            .filter(|(name, _)| name.trim().eq_ignore_ascii_case(key))
            .find_map(|(_, value)| value.split_whitespace().next()?.parse::<u64>().ok())
    };
    let stated = header("MaxProcs")
        .zip(header("MaxNodes"))
        .and_then(|(processors, nodes)| processors.checked_div(nodes));
    let per_node = processors_per_node.or(stated).unwrap_or_else(|| {
        notes.push("the header lacks MaxNodes or MaxProcs, so processors count as nodes; if they are cores, give --processors-per-node".into());
        1
    });
    let lines = text
        .lines()
        .map(str::trim)
        .enumerate()
        .filter(|(_, line)| !is_comment(line));
    lines
        .map(|(index, line)| {
            record(line, per_node).map_err(|e| e.at(format!("line {}", index + 1)))
        })
        .collect()
}

fn record(line: &str, per_node: u64) -> Result<Option<Record>> {
    let Some(fields) = numbers(line) else {
        refuse!("{:?} is not a job", excerpt(line); "an SWF line has 18 numbers, with -1 for the unknown ones");
    };
    let [id, submit, runtime, allocated, requested, duration] =
        [0, 1, 3, 4, 7, 8].map(|at| fields[at]);
    let processors = if allocated > 0.0 {
        allocated
    } else {
        requested
    };
    let ran = processors > 0.0 && runtime >= 0.0 && submit >= 0.0;
    Ok(ran.then(|| Record {
        name: id.to_string(),
        nodes: (processors.ceil() as u64).div_ceil(per_node.max(1)),
        submit,
        runtime,
        duration: (duration > 0.0).then_some(duration),
    }))
}
