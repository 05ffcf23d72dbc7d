//! Sweeps: one replay for each combination of `--vary` values, in parallel or in shards.

use super::progress;
use crate::args::{self, Merge, OutputArgs, Replay, factor};
use crate::files::Changes;
use crate::sweep::{Sweep, SweepRun};
use crate::{Exit, Result, report, stop, text};
use clap::ValueEnum;
use itertools::Itertools;
use rayon::prelude::*;
use serde_json::{Map, Value};
use std::hash::{DefaultHasher, Hash, Hasher};
use warren_model::document::Document;
use warren_model::trace::Trace;
use warren_model::{Bytes, Cluster, InputError};
use warren_solver::planning::with_chassis;
use warren_solver::replay::{Scenario, arrivals, replay};

const MOST_RUNS: usize = 100_000;
/// In the order that they are applied: a machine is resized before its rabbits are.
const KEYS: [&str; 8] = [
    "chassis",
    "capacity",
    "load",
    "scale-nodes",
    "policy",
    "profile",
    "seed",
    "as-flux",
];

fn bad(problem: String, remedy: impl Into<String>) -> InputError {
    InputError::new(problem, remedy).in_file("--vary")
}

/// Each `--vary` as its key with each of its values.
fn axes(varied: &[String]) -> Result<Vec<Vec<(String, Value)>>> {
    let axis = |text: &String| {
        let (key, values) = text
            .split_once('=')
            .map(|(key, values)| (key.trim().to_lowercase(), values))
            .unwrap_or_default();
        if !KEYS.contains(&key.as_str()) {
            return Err(bad(
                format!("{text:?} varies nothing"),
                format!("write KEY=A,B,C with one of {}", KEYS.join(", ")),
            ));
        }
        Ok(values
            .split(',')
            .map(|value| (key.clone(), value.trim().into()))
            .collect_vec())
    };
    let axes: Vec<_> = varied.iter().map(axis).try_collect()?;
    if !axes.iter().map(|axis| &axis[0].0).all_unique()
        || axes.iter().map(Vec::len).fold(1, usize::saturating_mul) > MOST_RUNS
    {
        return Err(bad(
            format!("a key is given twice, or the sweep has more than {MOST_RUNS} runs"),
            "give each key once, with fewer values",
        )
        .into());
    }
    Ok(axes)
}

/// The machine and the conditions of one run.
fn vary(
    args: &Replay,
    cluster: &Cluster,
    scenario: &Scenario,
    settings: &Map<String, Value>,
) -> Result<(Cluster, Scenario)> {
    let (mut cluster, mut scenario) = (cluster.clone(), scenario.clone());
    for (key, value) in KEYS
        .into_iter()
        .filter_map(|key| Some((key, settings.get(key)?.as_str()?)))
    {
        let wrong = |remedy: &str| bad(format!("{value:?} is not a value for {key}"), remedy);
        match key {
            "chassis" => {
                cluster = value
                    .parse()
                    .ok()
                    .filter(|&count| count > 0)
                    .and_then(|count| with_chassis(&cluster, count))
                    .ok_or_else(|| wrong("write a number of chassis"))?
            }
            "capacity" => {
                cluster = cluster.with_capacity(
                    value
                        .parse()
                        .ok()
                        .filter(|bytes: &Bytes| bytes.0 >= 1 << 20)
                        .ok_or_else(|| wrong("write a size with its unit, such as 30TB"))?,
                )
            }
            "load" => scenario.load = factor(value).map_err(|remedy| wrong(&remedy))?,
            "scale-nodes" => {
                scenario.scale_nodes = factor(value).map_err(|remedy| wrong(&remedy))?
            }
            "policy" => {
                scenario.policy = args::Policy::from_str(value, true)
                    .map_err(|_| wrong("write fcfs or easy"))?
                    .into()
            }
            "profile" if scenario.storage.is_empty() => {
                return Err(bad(
                    "there is no storage for a profile to apply to".into(),
                    "add a --storage rule",
                )
                .into());
            }
            "profile" => scenario.profile = Some(value.into()),
            "seed" => scenario.seed = value.parse().map_err(|_| wrong("write a whole number"))?,
            _ => {
                scenario.as_flux = warren_model::syntax::parse_bool(value)
                    .ok_or_else(|| wrong("write true or false"))?
                    .then(|| args.solving.chunks(&cluster))
            }
        }
    }
    Ok((cluster, scenario))
}

/// A digest of all that decides the results.
fn identify(args: &Replay, cluster: &Cluster, trace: &Trace, scenario: &Scenario) -> String {
    let mut hasher = DefaultHasher::new();

    (
        &args.vary,
        format!("{scenario:?}"),
        cluster.idle_nodes(),
        cluster.usable_bytes(),
        trace.node_cores,
    )
        .hash(&mut hasher);
    trace.records.iter().for_each(|record| {
        let times = [record.submit, record.runtime].map(f64::to_bits);
        let limits = [record.duration, record.requested].map(|limit| limit.map(f64::to_bits));
        let size = [record.nodes, record.cores, record.gpus];
        (size, times, limits, &record.queue, &record.dw).hash(&mut hasher)
    });
    trace
        .workload
        .iter()
        .for_each(|document| document.value.to_string().hash(&mut hasher));
    format!("{:016x}", hasher.finish())
}

pub fn run(
    args: &Replay,
    cluster: &Cluster,
    trace: &Trace,
    scenario: &Scenario,
    timer: stop::Timer,
) -> Result<Exit> {
    let axes = axes(&args.vary)?;
    // A bad value stops the sweep before it has run for hours.
    for setting in axes.iter().flatten() {
        let (cluster, scenario) = vary(
            args,
            cluster,
            scenario,
            &[setting.clone()].into_iter().collect(),
        )?;
        arrivals(&Trace::default(), &cluster, &scenario)?;
    }
    let all: Vec<Map<String, Value>> = axes
        .into_iter()
        .multi_cartesian_product()
        .map(Map::from_iter)
        .collect();
    let (total, (shard, shards)) = (all.len(), args.shard.unwrap_or((0, 1)));
    let mine = all
        .into_iter()
        .enumerate()
        .filter(|(index, _)| index % shards == shard % shards)
        .collect_vec();

    let bar = progress(Some((mine.len() * trace.records.len().max(1)) as u64));
    let run = |(index, settings)| {
        let (cluster, mut scenario) = vary(args, cluster, scenario, &settings)?;
        scenario.limit = timer.search();
        let results = replay(
            &cluster,
            &arrivals(trace, &cluster, &scenario)?,
            &scenario,
            &mut |_, _| bar.inc(u64::from(!trace.records.is_empty())),
        )?;
        Ok(SweepRun {
            index,
            settings,
            results,
        })
    };
    let runs = mine
        .into_par_iter()
        .with_max_len(1)
        .map(run)
        .collect::<Result<_>>()?;
    drop(bar);
    deliver(
        &args.output,
        &Sweep {
            kind: "Sweep".into(),
            version: 1,
            id: identify(args, cluster, trace, scenario),
            total,
            runs,
        },
    )
}

pub fn merge(args: &Merge) -> Result<Exit> {
    stop::begin(None);
    const REMEDY: &str =
        "give what `warren replay --shard I/N -o json` printed, for every shard of one sweep";
    let mut merged: Option<(Sweep, Document)> = None;
    for document in Document::read(&args.shards)? {
        let shard: Sweep = document.typed(REMEDY)?;
        match &mut merged {
            None => merged = Some((shard, document)),
            Some((sweep, _)) if sweep.id == shard.id => sweep.runs.extend(shard.runs),
            Some((_, first)) => {
                return Err(
                    InputError::new("they are shards of different sweeps", REMEDY)
                        .in_file(format!("{} and {}", first.file, document.file))
                        .into(),
                );
            }
        }
    }
    let (mut sweep, _) = merged.ok_or_else(|| InputError::new("there are no shards", REMEDY))?;
    sweep
        .runs
        .sort_by_key(|run| (run.index, !run.results.finished));
    sweep.runs.dedup_by_key(|run| run.index);
    if sweep.runs.len() != sweep.total {
        return Err(InputError::new(
            format!(
                "the shards hold {} of the sweep's {} runs",
                sweep.runs.len(),
                sweep.total
            ),
            REMEDY,
        )
        .into());
    }
    deliver(&args.output, &sweep)
}

fn deliver(output: &OutputArgs, sweep: &Sweep) -> Result<Exit> {
    output.deliver(
        sweep,
        Changes::default(),
        || text::sweep(sweep),
        || report::sweep(sweep),
    )?;
    Ok(if sweep.runs.iter().all(|run| run.results.finished) {
        Exit::Answered
    } else {
        Exit::NoVerdict
    })
}
