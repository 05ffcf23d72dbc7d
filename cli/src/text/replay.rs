//! The results of a replay and of a sweep.

use super::{Parts, Table, percent};
use crate::sweep::Sweep;
use warren_model::syntax::{counted, grouped};
use warren_solver::replay::{Percentiles, Results};

pub fn replay(results: &Results, prediction: bool) -> String {
    let mut parts = replay_parts(results);
    parts.headline += if prediction {
        " (a prediction of today's Flux)"
    } else {
        ""
    };
    parts.text()
}

pub fn sweep(sweep: &Sweep) -> String {
    sweep_parts(sweep).text()
}

/// Seconds in the largest unit that keeps them readable.
pub fn duration(seconds: f64) -> String {
    match [("d", 86400.0), ("h", 3600.0), ("m", 60.0)]
        .into_iter()
        .find(|(_, unit)| seconds >= *unit)
    {
        Some((name, unit)) => format!("{:.1}{name}", seconds / unit),
        None => format!("{seconds:.0}s"),
    }
}

fn stacked(results: &Results) -> String {
    format!(
        "{} of {}",
        grouped(results.stacking.stacked_jobs),
        grouped(results.stacking.lustre_jobs)
    )
}

pub fn replay_parts(results: &Results) -> Parts {
    let opening = if results.finished {
        "replayed"
    } else {
        "cut short"
    };
    let mut headline = format!(
        "{opening}: {} of {} completed in {}, {} rejected",
        grouped(results.completed),
        counted(results.jobs, "job"),
        duration(results.makespan),
        grouped(results.rejected)
    );
    if results.undecided > 0 {
        headline += &format!(", {} undecided", grouped(results.undecided));
    }
    let rejections = results.rejections.iter().map(|rejection| {
        [
            grouped(rejection.jobs),
            rejection.causes.clone(),
            rejection.example.clone(),
        ]
    });
    let undecided = results.undecided_jobs.iter().map(|jobs| {
        [
            grouped(jobs.jobs),
            jobs.stopped.to_string(),
            jobs.example.clone(),
        ]
    });
    Parts::new(headline).with([
        figures(results),
        waits(results),
        Table::new(
            "Jobs that can never fit",
            ["rejected", "causes", "for example"],
            rejections,
        ),
        Table::new(
            "Jobs dropped without a verdict",
            ["undecided", "because", "for example"],
            undecided,
        ),
    ])
}

fn figures(results: &Results) -> Table {
    let blocked = &results.blocked;
    let figures = [
        ("mean wait", duration(results.mean_wait)),
        ("node utilisation", percent(results.node_utilization)),
        ("storage utilisation", percent(results.storage_utilization)),
        (
            "queue blocked",
            format!(
                "{} on nodes, {} on bytes, {} on keys",
                duration(blocked.nodes),
                duration(blocked.bytes),
                duration(blocked.keys)
            ),
        ),
        (
            "stranded",
            format!(
                "{} of storage behind full chassis, {} of nodes waiting for storage",
                percent(results.stranded_storage),
                percent(results.stranded_nodes)
            ),
        ),
        (
            "stacked OSTs",
            format!(
                "{} Lustre jobs, at most {} on a rabbit",
                stacked(results),
                results.stacking.deepest
            ),
        ),
        ("ended at their limit", counted(results.timed_out, "job")),
    ];
    Table::list("Figures", figures.map(|(name, value)| [name.into(), value]))
}

fn waits(results: &Results) -> Table {
    let sizes = results.by_size.iter().map(|class| {
        let (Percentiles { p50, p90, p99, max }, slowdown) = (class.wait, class.slowdown);
        [
            class.nodes.clone(),
            grouped(class.jobs),
            duration(p50),
            duration(p90),
            duration(p99),
            duration(max),
            format!("{:.1}", slowdown.p50),
            format!("{:.1}", slowdown.p90),
            format!("{:.1}", slowdown.p99),
        ]
    });
    Table::new(
        "Waits by job size",
        [
            "nodes",
            "jobs",
            "wait p50",
            "p90",
            "p99",
            "max",
            "slowdown p50",
            "p90",
            "p99",
        ],
        sizes,
    )
}

pub fn sweep_parts(sweep: &Sweep) -> Parts {
    let keys = sweep
        .runs
        .iter()
        .take(1)
        .flat_map(|run| run.settings.keys().cloned());
    let headings = [
        "completed",
        "rejected",
        "makespan",
        "mean wait",
        "p90 wait",
        "nodes",
        "storage",
        "stacked",
    ]
    .map(String::from);
    let rows = sweep.runs.iter().map(|run| {
        let results = &run.results;
        let completed =
            grouped(results.completed) + if results.finished { "" } else { " (cut short)" };
        let p90 = results.by_size.first().map_or(0.0, |all| all.wait.p90);
        let figures = [
            completed,
            match results.undecided {
                0 => grouped(results.rejected),
                jobs => format!(
                    "{} (and {} undecided)",
                    grouped(results.rejected),
                    grouped(jobs)
                ),
            },
            duration(results.makespan),
            duration(results.mean_wait),
            duration(p90),
            percent(results.node_utilization),
            percent(results.storage_utilization),
            stacked(results),
        ];
        run.values().chain(figures).collect()
    });
    let headline = format!(
        "swept: {} of {}",
        grouped(sweep.runs.len() as u64),
        counted(sweep.total as u64, "run")
    );
    Parts::new(headline).with([Table::wide(
        "Runs",
        keys.chain(headings).collect(),
        rows.collect(),
    )])
}
