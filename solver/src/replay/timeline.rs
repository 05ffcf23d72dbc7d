//! The state of a replay over time.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

const SAMPLES: usize = 240;

/// Means over one stretch of the replay.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    /// Seconds from the first submission to the start of the stretch.
    pub time: f64,
    pub nodes: f64,
    pub storage: f64,
    pub queue: f64,
}

/// Averages the steps over equal stretches of time.
pub(super) fn timeline(steps: &[Sample], makespan: f64) -> Vec<Sample> {
    let count = if makespan > 0.0 {
        SAMPLES.min(4 * steps.len())
    } else {
        0
    };
    let width = makespan / count as f64;
    let mut samples = (0..count)
        .map(|index| Sample {
            time: index as f64 * width,
            ..Sample::default()
        })
        .collect_vec();
    for (step, end) in steps
        .iter()
        .zip(steps.iter().skip(1).map(|next| next.time).chain([makespan]))
    {
        for sample in samples
            .iter_mut()
            .skip((step.time / width) as usize)
            .take_while(|sample| sample.time < end)
        {
            let part = (end.min(sample.time + width) - step.time.max(sample.time)).max(0.0) / width;
            (sample.nodes, sample.storage, sample.queue) = (
                sample.nodes + part * step.nodes,
                sample.storage + part * step.storage,
                sample.queue + part * step.queue,
            );
        }
    }
    let rounded = |value: f64| (value * 1e4).round() / 1e4;
    samples
        .into_iter()
        .map(
            |Sample {
                 time,
                 nodes,
                 storage,
                 queue,
             }| Sample {
                time: rounded(time),
                nodes: rounded(nodes),
                storage: rounded(storage),
                queue: rounded(queue),
            },
        )
        .collect()
}
