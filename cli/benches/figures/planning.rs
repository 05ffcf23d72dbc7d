//! `fit`, `pack` and `size`.

use crate::inputs::{EL_CAPITAN, State, directive};
use crate::{Bench, median, row, time, timed, worst};
use itertools::Itertools;
use rand::RngExt;
use std::time::Duration;
use warren_model::workload::{Job, Worth};
use warren_model::{Cluster, RequestBuilder, Status};
use warren_solver::TimeLimit;
use warren_solver::planning::{self, Find, Run};

fn ten_seconds() -> Run<'static> {
    Run::within(TimeLimit::of(Duration::from_secs(10)))
}

pub fn each(line: String) {
    if std::env::var_os("WARREN_EACH").is_some() {
        eprintln!("{line}");
    }
}

pub fn fit(bench: &mut Bench) {
    let (mut seconds, mut proven, mut most) = (Vec::new(), 0, 0);
    for state in [State::Idle, State::Fragmented] {
        let site = bench.site(EL_CAPITAN, state);
        for index in 0..20 {
            let nodes = bench.spread(1, 64);
            let xfs =
                (index % 4 < 3).then(|| directive("xfs", bench.spread(100, 4000), 0, "default"));
            let lustre = (index % 2 == 1).then(|| {
                directive(
                    "lustre",
                    bench.spread(100, 1000) * nodes,
                    1,
                    if index % 3 == 0 {
                        "default"
                    } else {
                        "external-mgs"
                    },
                )
            });
            let builder = RequestBuilder {
                dw: xfs.into_iter().chain(lustre).collect(),
                ..RequestBuilder::nodes(nodes)
            };
            let (fit, taken) = timed(|| {
                planning::fit(
                    &site.cluster,
                    &builder.build(&site.cluster).unwrap(),
                    &ten_seconds(),
                )
                .unwrap()
            });
            each(format!(
                "{} {} of {} for {nodes} nodes {:?}",
                time(taken),
                fit.copies,
                fit.bound,
                builder.dw
            ));
            seconds.push(taken);
            (proven, most) = (
                proven + usize::from(fit.status == Status::Optimal),
                most.max(fit.copies),
            );
        }
    }
    let measured = format!(
        "median {}, worst {}; {proven} of {} `optimal`",
        time(median(&seconds)),
        time(worst(&seconds)),
        seconds.len()
    );
    row(
        &format!("`fit()`, 11,136 nodes, up to {most} copies"),
        &measured,
        "200 ms",
        worst(&seconds) <= 0.2,
    );
}

/// Jobs that together ask for `demand` times the machine's nodes. `heavy` ones want about twice its bytes per node.
fn workload(
    bench: &mut Bench,
    cluster: &Cluster,
    jobs: usize,
    demand: f64,
    heavy: bool,
    weighted: bool,
) -> Vec<Job> {
    let sizes = (0..jobs).map(|_| bench.spread(10, 1000)).collect_vec();
    let scale = demand * cluster.idle_nodes() as f64 / sizes.iter().sum::<u64>() as f64;
    let job = |(index, size): (usize, u64)| {
        let nodes = ((size as f64 * scale).round() as u64).max(1);
        let gib = if heavy {
            bench.spread(700, 4000)
        } else {
            bench.spread(64, 2500)
        };
        let dw = match bench.random.random_range(u32::from(heavy)..4) {
            0 => Vec::new(),
            1 | 2 => vec![directive("xfs", gib, 0, "default")],
            _ => vec![directive("lustre", gib * nodes, 0, "default")],
        };
        let request = RequestBuilder {
            dw,
            name: Some(format!("job{index}")),
            ..RequestBuilder::nodes(nodes)
        }
        .build(cluster)
        .unwrap();
        Job {
            weight: weighted.then(|| Worth::new(nodes * bench.random.random_range(1..=10))),
            ..Job::new(request)
        }
    };
    sizes.into_iter().enumerate().map(job).collect()
}

pub fn pack(bench: &mut Bench) {
    let mut gains = Vec::new();
    for (name, heavy, target) in [("mixed", false, 0.01), ("storage-bound", true, 0.005)] {
        let (mut gaps, mut seconds, mut used, mut fewest, mut beaten) =
            (Vec::new(), Vec::new(), 0, 0, 0);
        for ((chassis, jobs), weighted) in [72, EL_CAPITAN]
            .into_iter()
            .cartesian_product([50, 200])
            .cartesian_product([false, true])
        {
            let cluster = bench.site(chassis, State::Idle).cluster;
            let workload = workload(bench, &cluster, jobs, 2.0, heavy, weighted);
            let (pack, taken) =
                timed(|| planning::pack(&cluster, &workload, &ten_seconds()).unwrap());
            let one = &pack.one_at_a_time;
            each(format!(
                "{} {name} {chassis} {jobs} {weighted}: gap {:.4}, {:?} {one:?} {}/{}",
                time(taken),
                pack.gap,
                pack.value,
                pack.chassis_used,
                pack.chassis_fewest
            ));
            beaten += usize::from(
                [one.in_order, one.largest_first, one.by_density]
                    .iter()
                    .any(|value| value.unwrap() > pack.value),
            );
            gains.extend(
                weighted.then(|| pack.value.as_f64() / one.largest_first.unwrap().as_f64() - 1.0),
            );
            gaps.push(pack.gap);
            seconds.push(taken);
            (used, fewest) = (used + pack.chassis_used, fewest + pack.chassis_fewest);
        }
        let measured = format!(
            "gap median {:.2}%, worst {:.2}%; below one at a time in {beaten} of {}; {:.2} times each job's fewest chassis; worst {}",
            100.0 * median(&gaps),
            100.0 * worst(&gaps),
            gaps.len(),
            used as f64 / fewest as f64,
            time(worst(&seconds)),
        );
        row(
            &format!("`pack()`, {name}: 72 and 696 chassis, 50 and 200 jobs"),
            &measured,
            &format!("{}%, never below", 100.0 * target),
            worst(&gaps) <= target && beaten == 0,
        );
    }
    let gain = gains.iter().sum::<f64>() / gains.len() as f64;
    row(
        "`pack()` against largest first, weighted jobs",
        &format!("{:+.0}% on average", 100.0 * gain),
        "+15%",
        gain >= 0.15,
    );
}

pub fn size(bench: &mut Bench) {
    let (mut seconds, mut gaps) = (Vec::new(), Vec::new());
    for chassis in [72, EL_CAPITAN] {
        let cluster = bench.site(chassis, State::Idle).cluster;
        let workload = workload(bench, &cluster, 200, 0.8, false, false);
        for find in [Find::Chassis, Find::Capacity, Find::Headroom, Find::PerNode] {
            let (size, taken) = timed(|| {
                planning::size(
                    &cluster,
                    &workload,
                    find,
                    &Run::within(TimeLimit::of(Duration::from_secs(30))),
                )
                .unwrap()
            });
            each(format!(
                "{} {chassis} {find:?} {:?} {:?}",
                time(taken),
                size.value,
                size.bound
            ));
            seconds.push(taken);
            gaps.push(size.value.zip(size.bound).map_or(1.0, |(value, bound)| {
                value.abs_diff(bound) as f64 / value.max(bound).max(1) as f64
            }));
        }
    }
    let measured = format!(
        "median {}, worst {}; gap median {:.1}%, worst {:.1}%",
        time(median(&seconds)),
        time(worst(&seconds)),
        100.0 * median(&gaps),
        100.0 * worst(&gaps)
    );
    row(
        "`size()`, 200 jobs, each `--find`, 72 and 696 chassis",
        &measured,
        "10 s, 1%",
        worst(&seconds) <= 10.0 && worst(&gaps) <= 0.01,
    );
}
