//! Long replays, through the command line.

use crate::streams::THETA;
use crate::{Bench, Process, outside, row, time};
use itertools::Itertools;
use rand::RngExt;
use serde_json::{Value, json};
use warren_model::trace::{Record, Trace};

const ON_EL_CAPITAN: &str = "-c elcapitan --scale-nodes 2.554 -o json \
    --storage share=0.4,type=xfs,per-node=64GiB-1500GiB \
    --storage share=0.4,type=lustre,per-node=64GiB-800GiB";

impl Bench {
    /// The same jobs, year after year.
    fn years(&self, records: &[Record], years: usize) -> String {
        let submits = records.iter().map(|record| record.submit);
        let (first, last) = submits.minmax().into_option().unwrap();
        let line = |(year, record): (usize, &Record)| {
            let Record {
                name,
                runtime,
                nodes,
                ..
            } = record;
            let submit = record.submit + year as f64 * (last - first);
            let duration = record.duration.unwrap_or(-1.0);
            format!("{year}{name} {submit} -1 {runtime} {nodes} -1 -1 -1 {duration}")
        };
        let lines = (0..years).cartesian_product(records).map(line).join("\n");
        self.write(&format!("theta{years}.swf"), &lines)
    }

    /// Two jobs a second, of which nine in ten share nodes. They run for up to 4.5 hours.
    pub fn deep_queue(&mut self, count: usize) -> String {
        let (mut jobs, mut now) = (self.mixed_jobs(count, 32, 0.9), 0.0);
        for job in &mut jobs {
            now += self.random.random::<f64>();
            let runtime = self.spread(128, 16_384);
            (job["submit"], job["runtime"]) = (now.floor().into(), runtime.into());
            job["duration"] = (runtime << self.random.random_range(0..3)).into();
        }
        self.write(
            &format!("queue{count}.json"),
            &json!({ "jobs": jobs }).to_string(),
        )
    }
}

fn describe(process: &Process) -> String {
    let results: Value = serde_json::from_str(&process.stdout).unwrap();
    let samples = results["timeline"].as_array().unwrap().iter();
    let deepest = samples
        .map(|sample| sample["queue"].as_f64().unwrap())
        .fold(0.0, f64::max);
    format!(
        "{}, {:.0} MB, up to {deepest:.0} waiting",
        time(process.seconds),
        process.megabytes
    )
}

fn tenfold_row(once: &Process, tenfold: &Process) {
    let times = tenfold.seconds / once.seconds;
    let measured = format!("{}: {times:.1} times as long", describe(tenfold));
    row(
        "`replay`, ten times those jobs",
        &measured,
        "12 times",
        times <= 12.0,
    );
}

pub fn year(bench: &mut Bench) {
    let Some(data) = outside("WARREN_DATA") else {
        return;
    };
    let records = Trace::read(&data.join(THETA), None).unwrap().records;
    let [year, decade] = [1, 10].map(|years| bench.years(&records, years));
    for (load, name) in [("1", "as submitted"), ("2", "at twice the load")] {
        let arguments = |trace| {
            let own = ["replay", trace, "--load", load].into_iter();
            own.chain(ON_EL_CAPITAN.split_whitespace()).collect_vec()
        };
        let once = bench.warren(&arguments(&year));
        let (gain, beside) = bench.gain(&arguments(&year), once.seconds);
        row(
            &format!("`replay`, a year of Theta with storage at El Capitan size, {name}"),
            &(describe(&once) + &beside),
            "6x, 300 MB",
            gain >= 6.0 && once.megabytes <= 300.0,
        );
        if !bench.is_quick {
            tenfold_row(&once, &bench.warren(&arguments(&decade)));
        }
    }
}

pub fn queue(bench: &mut Bench) {
    let is_quick = bench.is_quick;
    let mut run = |count| {
        let jobs = bench.deep_queue(count);
        bench.warren(&["replay", "-c", "tuolumne", &jobs, "-o", "json"])
    };
    let once = run(10_000);
    let what = "`replay`, 10,000 jobs at Tuolumne size, most sharing nodes";
    row(what, &describe(&once), "5 s", once.seconds <= 5.0);
    if !is_quick {
        tenfold_row(&once, &run(100_000));
    }
}
