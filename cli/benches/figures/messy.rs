//! Capacity planning on an El Capitan where no two chassis are in the same state.

use crate::inputs::{EL_CAPITAN, directive};
use crate::planning::each;
use crate::{Bench, Process, row, time, worst};
use itertools::Itertools;
use rand::RngExt;
use rand::seq::IndexedRandom;
use serde_json::{Value, json};
use std::path::Path;
use std::process::Stdio;
use warren_model::syntax::IdSet;

const FINDS: [&str; 4] = ["chassis", "capacity", "headroom", "per-node"];

impl Bench {
    /// The flags for two sizes of rabbit, each partly full, with 30% of the nodes held and 15% partly held.
    pub fn messy_site(&mut self) -> Vec<String> {
        let block = |count, capacity| json!({ "count": count, "cores": 96, "gpus": 4, "sockets": 4, "memory": "512GiB", "capacity": capacity });
        let blocks = [
            block(EL_CAPITAN * 2 / 3, "16TiB"),
            block(EL_CAPITAN / 3, "30TB"),
        ];
        let machine =
            json!({ "kind": "Machine", "version": 1, "groups": { "rack": 8 }, "chassis": blocks });
        let (mut documents, mut entries, mut hosts) = (Vec::new(), Vec::new(), Vec::new());
        for chassis in 0..EL_CAPITAN {
            let label = if self.random.random_bool(0.15) {
                "mgt"
            } else {
                "xfs"
            };
            let size = self.random.random_range(5u64 << 30..14_000 << 30);
            let storage = json!([{ "name": format!("rabbit{chassis}"), "allocationCount": 1 }]);
            let sets = json!([{ "label": label, "allocationSize": size, "storage": storage }]);
            let metadata = json!({ "name": format!("fluxjob-{chassis}") });
            documents.push(json!({ "kind": "Servers", "metadata": metadata, "spec": { "allocationSets": sets } }));
            let busy = self.random.random_range(0.0..0.6);
            for rank in (16 * chassis..).take(16) {
                let (cores, gpus) = match self.random.random::<f64>() - busy {
                    ..0.0 => (96, 4),
                    ..0.15 => (
                        self.random.random_range(2..92),
                        self.random.random_range(0..4),
                    ),
                    _ => continue,
                };
                let children =
                    json!({ "core": IdSet::span(0, cores), "gpu": IdSet::span(0, gpus) });
                entries.push(json!({ "rank": rank.to_string(), "children": children }));
                hosts.push(format!("node{rank}"));
            }
        }
        documents
            .push(json!({ "version": 1, "execution": { "R_lite": entries, "nodelist": hosts } }));
        let machine = self.write("messy.json", &machine.to_string());
        let busy = self.write("messy-busy.json", &documents.iter().join("\n"));
        vec!["-c".into(), machine, "--busy".into(), busy]
    }

    /// Jobs of which so many share nodes, half have xfs, and 30% have Lustre.
    pub fn mixed_jobs(&mut self, count: usize, most_nodes: u64, sharing: f64) -> Vec<Value> {
        const SLOTS: [&str; 6] = [
            "core=1",
            "core=8",
            "core=24",
            "[core=8;gpu]",
            "[core=12;gpu]",
            "[core=24;gpu]",
        ];
        let job = |index: usize| {
            let (mut nodes, mut dw) = (self.spread(1, most_nodes), Vec::new());
            let mut job = json!({ "nodes": nodes });
            if self.random.random_bool(sharing) {
                let (slots, slot) = (
                    self.random.random_range(1..=8),
                    SLOTS.choose(&mut self.random),
                );
                (nodes, job) = (
                    1,
                    json!({ "shape": format!("slot={slots}/{}", slot.unwrap()) }),
                );
            }
            if self.random.random_bool(0.5) {
                dw.push(directive(
                    "xfs",
                    self.random.random_range(64..1500),
                    0,
                    "default",
                ));
            }
            if self.random.random_bool(0.3) {
                let profile = ["default", "external-mgs"]
                    .choose(&mut self.random)
                    .unwrap();
                dw.push(directive(
                    "lustre",
                    nodes * self.random.random_range(64..1000),
                    1,
                    profile,
                ));
            }
            (job["name"], job["dw"]) = (format!("job{index}").into(), dw.into());
            job
        };
        (0..count).map(job).collect()
    }

    /// A workload file.
    fn messy_jobs(&mut self, count: usize, most_nodes: u64) -> String {
        let jobs = self.mixed_jobs(count, most_nodes, 0.1);
        self.write(
            &format!("jobs{count}.json"),
            &json!({ "jobs": jobs }).to_string(),
        )
    }

    /// Runs a command on a site. Returns how far its answer is from its bound too, as a share.
    fn planned(&self, site: &[String], arguments: &[&str]) -> (Process, f64) {
        let process = self.warren(&with(site, arguments));
        let answer: Value = serde_json::from_str(&process.stdout).unwrap();
        let value = answer["copies"].as_f64().or(answer["value"].as_f64());
        let gap = value
            .zip(answer["bound"].as_f64())
            .map_or(1.0, |(value, bound)| {
                (value - bound).abs() / value.max(bound).max(1.0)
            });
        each(format!(
            "{} {value:?} of {}: {arguments:?}",
            time(process.seconds),
            answer["bound"]
        ));
        (process, gap)
    }
}

fn with<'a>(site: &'a [String], arguments: &[&'a str]) -> Vec<&'a str> {
    let site = site.iter().map(String::as_str);
    arguments
        .iter()
        .copied()
        .chain(site)
        .chain(["-o", "json"])
        .collect()
}

fn report(what: &str, runs: &[(Process, f64)], gap: f64, seconds: f64) {
    let most = |of: fn(&(Process, f64)) -> f64| worst(&runs.iter().map(of).collect_vec());
    let (slowest, megabytes, widest) = (
        most(|run| run.0.seconds),
        most(|run| run.0.megabytes),
        most(|run| run.1),
    );
    row(
        &format!("{what}, messy El Capitan: whole process"),
        &format!(
            "worst gap {:.2}%, {}, {megabytes:.0} MB",
            100.0 * widest,
            time(slowest)
        ),
        &format!("{}%, {}, 500 MB", 100.0 * gap, time(seconds)),
        widest <= gap && slowest <= seconds && megabytes <= 500.0,
    );
}

pub fn fit(bench: &mut Bench) {
    let site = bench.messy_site();
    let mut fit = |arguments: &[&str]| {
        let xfs = directive("xfs", bench.spread(400, 2000), 0, "default");
        let common = ["fit", "--dw", &xfs, "--time-limit", "10s"];
        bench.planned(&site, &[&common, arguments].concat())
    };
    let shapes = [
        "slot=4/[core=24;gpu]",
        "slot=3/[core=8;gpu]",
        "slot=7/core=20",
        "slot=2/core=8",
        "slot=150/core=1",
        "chassis=1/slot=4/core=24",
        "rack=1/slot=16/node",
        "rack=2/slot=5/node",
    ];
    let runs = shapes.map(|shape| fit(&["--shape", shape]));
    report("`fit`, shared slots or racks", &runs, 0.01, 1.0);
    let nested = [
        "rack=1/chassis=2/node=3",
        "rack=1/node=2/slot=1/core=8",
        "slot=2/socket/core=12",
    ];
    let runs = nested.map(|shape| fit(&["--shape", shape]));
    report("`fit`, nested groups or sockets", &runs, 0.01, 1.0);
    let runs = ["1", "8", "100"].map(|nodes| fit(&["-N", nodes, "--lose", "50"]));
    report("`fit --lose 50`", &runs, 0.02, 10.0);
}

pub fn pack(bench: &mut Bench) {
    let (site, jobs) = (bench.messy_site(), bench.messy_jobs(10_000, 128));
    let run = bench.planned(&site, &["pack", &jobs, "--time-limit", "9.5s"]);
    report("`pack`, 10,000 jobs", &[run], 0.01, 10.0);
}

pub fn size(bench: &mut Bench) {
    let (site, jobs) = (bench.messy_site(), bench.messy_jobs(1000, 9));
    let size = |find| {
        bench.planned(
            &site,
            &["size", &jobs, "--find", find, "--time-limit", "9.5s"],
        )
    };
    report(
        "`size`, 1,000 jobs, each `--find`",
        &FINDS.map(size),
        0.01,
        10.0,
    );
}

/// How long the commands go on past a time limit, or past Ctrl-C.
pub fn limits(bench: &mut Bench) {
    let (site, many, fewer) = (
        bench.messy_site(),
        bench.messy_jobs(10_000, 128),
        bench.messy_jobs(1000, 9),
    );
    let queue = bench.deep_queue(100_000);
    let lustre = directive("lustre", 3000, 0, "default");
    let commands = [
        vec![
            "fit",
            "--shape",
            "rack=1/chassis=2/slot=3/core=48",
            "--dw",
            &lustre,
        ],
        vec!["pack", &many],
        vec![
            "solve",
            "--shape",
            "[chassis=200/slot=9{a}/node;slot=9000+{b}/core=8]",
            "--dw",
            &lustre,
        ],
        vec!["replay", &queue],
        vec!["size", &fewer, "--find", "per-node"],
    ];
    let (mut late, mut met) = ([Vec::new(), Vec::new()], true);
    for (command, seconds) in commands.iter().cartesian_product([0.5, 1.5, 4.0]) {
        let (command, limit) = (with(&site, command), format!("{seconds}s"));
        let limited = bench.warren(&[&command[..], &["--time-limit", &limit]].concat());
        let signal = [
            "--foreground",
            "--preserve-status",
            "-s",
            "INT",
            &limit,
            env!("CARGO_BIN_EXE_warren"),
        ];
        let interrupted = bench.measure(
            Path::new("timeout"),
            &[&signal, &command[..]].concat(),
            Stdio::null(),
        );
        for (late, process) in late.iter_mut().zip([limited, interrupted]) {
            each(format!(
                "{} for {limit}: {}",
                time(process.seconds),
                command[0]
            ));
            late.push(process.seconds - seconds);
            met &= process.seconds <= 1.1 * seconds + 0.2;
        }
    }
    row(
        "`solve`, `fit`, `pack`, `size` and `replay`, stopped after 0.5 to 4 s",
        &format!(
            "at worst {} past `--time-limit`, {} past Ctrl-C",
            time(worst(&late[0])),
            time(worst(&late[1]))
        ),
        "10% + 200 ms",
        met,
    );
}
