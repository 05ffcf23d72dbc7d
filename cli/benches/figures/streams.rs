//! Real job streams, beside Fluxion.

use crate::inputs::{EL_CAPITAN, directive, graph};
use crate::{Bench, Process, median, outside, row, time, timed};
use itertools::Itertools;
use rand::RngExt;
use serde_json::json;
use std::collections::VecDeque;
use std::fmt::Write;
use std::path::Path;
use warren_model::trace::Trace;
use warren_model::{RequestBuilder, Sources};
use warren_solver::Options;

pub const THETA: &str = "traces/theta_2022.swf";
pub const THETA_NODES: f64 = 4360.0;

/// A job's nodes, its GiB of Lustre for each, and how many of the oldest running jobs end before it.
type Step = (u64, u64, usize);

/// The oldest jobs end whenever the next would not otherwise have its nodes, so the machine stays full.
fn steps(bench: &mut Bench, sizes: Vec<u64>, nodes: u64) -> Vec<Step> {
    let (mut running, mut used) = (VecDeque::new(), 0);
    let step = |size: u64| {
        running.push_back(size);
        used += size;
        let ending =
            std::iter::from_fn(|| (used > nodes).then(|| used -= running.pop_front().unwrap()))
                .count();
        (size, bench.random.random_range(64..=800), ending)
    };
    sizes.into_iter().map(step).collect()
}

/// Seconds per placed job: building the request, solving, checking and booking it.
fn with_warren(chassis: usize, steps: &[Step]) -> f64 {
    let mut cluster = Sources::of(&format!(
        "chassis={chassis},nodes=16,cores=96,gpus=4,capacity=16308GiB"
    ))
    .load()
    .unwrap()
    .cluster;
    let mut running = VecDeque::new();
    let ((), seconds) = timed(|| {
        for &(nodes, gib, ending) in steps {
            running
                .drain(..ending)
                .for_each(|receipt| drop(cluster.release(receipt)));
            let request = RequestBuilder::nodes(nodes)
                .dw(&directive("lustre", gib * nodes, 0, "external-mgs"))
                .build(&cluster)
                .unwrap();
            let plan = warren_solver::solve(
                &cluster,
                &request,
                &Options {
                    explain: false,
                    ..Options::default()
                },
            )
            .unwrap();
            assert_eq!(plan.status, warren_model::Status::Optimal);
            running.push_back(cluster.take(plan.holding(&cluster.machine).unwrap()));
        }
    });
    seconds / steps.len() as f64
}

/// The jobspec that flux-coral2 hands to Fluxion.
fn rewritten(nodes: u64, gib: u64) -> String {
    let slot = json!({ "type": "slot", "count": 1, "label": "task", "with": [{ "type": "core", "count": 1 }] });
    let with = json!([{ "type": "node", "count": 1, "exclusive": true, "with": [slot] }, { "type": "ssd", "count": gib + 5u64.div_ceil(nodes), "exclusive": true }]);
    let tasks = json!([{ "command": ["app"], "slot": "task", "count": { "per_slot": 1 } }]);
    json!({ "version": 1, "resources": [{ "type": "slot", "count": nodes, "label": "rabbit", "with": with }], "tasks": tasks, "attributes": { "system": { "duration": 3600 } } }).to_string()
}

/// Runs each stream on an empty machine in turn, in one process, since loading the graph is slow.
fn run_fluxion(bench: &Bench, fluxion: &Path, chassis: usize, streams: &[Vec<Step>]) -> Process {
    let (mut commands, mut next) = (String::new(), 1);
    for steps in streams {
        let mut running = VecDeque::new();
        for &(nodes, gib, ending) in steps {
            running
                .drain(..ending)
                .for_each(|id| writeln!(commands, "cancel {id}").unwrap());
            writeln!(
                commands,
                "match allocate {}",
                bench.write(&format!("job{next}.json"), &rewritten(nodes, gib))
            )
            .unwrap();
            running.push_back(next);
            next += 1;
        }
        running
            .into_iter()
            .filter(|_| streams.len() > 1)
            .for_each(|id| writeln!(commands, "cancel {id}").unwrap());
    }
    let (graph, commands) = (
        bench.write("graph.json", &graph(chassis)),
        bench.write("commands", &(commands + "quit\n")),
    );
    let arguments = [
        "-L",
        &graph,
        "-f",
        "jgf",
        "-P",
        "firstnodex",
        "-F",
        "rv1_nosched",
        "-p",
        "ALL:core,ALL:node,ALL:ssd",
        "-e",
    ];
    bench.measure(
        fluxion,
        &arguments,
        std::fs::File::open(commands).unwrap().into(),
    )
}

pub fn streams(bench: &mut Bench) {
    let Some(data) = outside("WARREN_DATA") else {
        return;
    };
    let [theta, lassen] = [THETA, "traces/lassen_300k_325k.csv"]
        .map(|name| Trace::read(&data.join(name), None).unwrap().records);
    let fluxion = bench.peer("WARREN_FLUXION");
    for (machine, chassis, jobs) in [("Tuolumne", 72, 1000), ("El Capitan", EL_CAPITAN, 400)] {
        let (nodes, first) = (16 * chassis as u64, bench.random.random_range(0..15_000));
        let mut scaled = |jitter: f64| {
            let size = |record: &warren_model::trace::Record| {
                record.nodes as f64 * nodes as f64 / THETA_NODES
                    * (1.0 + jitter * bench.random.random_range(-1.0..1.0))
            };
            theta[first..][..jobs]
                .iter()
                .map(size)
                .map(|size| (size.round() as u64).clamp(1, nodes))
                .collect_vec()
        };
        let small = lassen[first..][..5000]
            .iter()
            .map(|record| record.nodes.min(nodes));
        let named = [
            ("Theta", scaled(0.0), 100.0),
            ("Theta, jittered by 25%,", scaled(0.25), 100.0),
            ("Lassen", small.collect(), 15.0),
        ];
        let streams = named
            .iter()
            .map(|(_, sizes, _)| steps(bench, sizes.clone(), nodes))
            .collect_vec();
        let output = fluxion
            .as_ref()
            .map(|fluxion| run_fluxion(bench, fluxion, chassis, &streams).stdout)
            .unwrap_or_default();
        assert!(
            !output.contains("No matching"),
            "Fluxion did not place every job"
        );
        let mut matches = output
            .lines()
            .filter_map(|line| line.strip_prefix("INFO: ELAPSE=")?.parse::<f64>().ok());
        for ((name, _, target), steps) in named.iter().zip(&streams) {
            let (ours, theirs) = (
                with_warren(chassis, steps),
                matches.by_ref().take(steps.len()).sum::<f64>() / steps.len() as f64,
            );
            let beside = if fluxion.is_some() {
                format!("; Fluxion {}: **{:.1}x**", time(theirs), theirs / ours)
            } else {
                String::new()
            };
            row(
                &format!("per placed job, {name} at {machine} size"),
                &format!("{}{beside}", time(ours)),
                &format!("{target}x"),
                fluxion.is_none() || theirs / ours >= *target,
            );
        }
    }
}

pub fn cold(bench: &mut Bench) {
    let dw = directive("lustre", 64 * 500, 0, "external-mgs");
    let ours = median(
        &(0..21)
            .map(|_| {
                bench
                    .warren(&[
                        "solve",
                        "-c",
                        "elcapitan",
                        "-N",
                        "64",
                        "--dw",
                        &dw,
                        "-o",
                        "json",
                    ])
                    .seconds
            })
            .collect_vec(),
    );
    let theirs = bench
        .peer("WARREN_FLUXION")
        .map(|fluxion| run_fluxion(bench, &fluxion, EL_CAPITAN, &[vec![(64, 500, 0)]]));
    let beside = theirs.as_ref().map(|theirs| {
        format!(
            "; Fluxion {} and {:.1} GB: **{:.0}x**",
            time(theirs.seconds),
            theirs.megabytes / 1e3,
            theirs.seconds / ours
        )
    });
    row(
        "cold start and one 64-node job, El Capitan",
        &format!("{}{}", time(ours), beside.unwrap_or_default()),
        "2,000x",
        theirs.is_none_or(|theirs| theirs.seconds / ours >= 2000.0),
    );
}
