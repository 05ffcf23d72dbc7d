//! The Standard Workload Format.

use super::Record;
use crate::error::excerpt;
use crate::{InputError, Result};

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
            let Some(
                &[
                    id,
                    submit,
                    _,
                    runtime,
                    allocated,
                    _,
                    _,
                    requested,
                    duration,
                    ..,
                ],
            ) = numbers(line).as_deref()
            else {
                let problem = format!("{:?} is not a job", excerpt(line));
                return Err(InputError::new(
                    problem,
                    "an SWF line has 18 numbers, with -1 for the unknown ones",
                )
                .at(format!("line {}", index + 1)));
            };
            let processors = if allocated > 0.0 {
                allocated
            } else {
                requested
            };
            Ok(
                (processors > 0.0 && runtime >= 0.0 && submit >= 0.0).then(|| Record {
                    name: id.to_string(),
                    nodes: (processors.ceil() as u64).div_ceil(per_node.max(1)),
                    submit,
                    runtime,
                    duration: (duration > 0.0).then_some(duration),
                }),
            )
        })
        .collect()
}
