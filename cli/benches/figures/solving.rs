//! One request at a time, through the library and through the command line.

use crate::inputs::{EL_CAPITAN, Site, State, directive};
use crate::{Bench, median, row, time, timed, worst};
use itertools::Itertools;
use warren_model::document::Document;
use warren_model::{Plan, RequestBuilder, Sources, Status};
use warren_solver::Options;

fn solved(site: &Site, builder: &RequestBuilder, explain: bool) -> (Plan, f64) {
    let request = builder.build(&site.cluster).unwrap();
    let (plan, seconds) = timed(|| {
        warren_solver::solve(
            &site.cluster,
            &request,
            &Options {
                explain,
                ..Options::default()
            },
        )
        .unwrap()
    });
    if std::env::var_os("WARREN_EACH").is_some() {
        eprintln!(
            "{} {} {:?} {:?}",
            time(seconds),
            plan.status,
            request.resources().iter().join(";"),
            builder.dw
        );
    }
    (plan, seconds)
}

/// Up to 8,000 nodes in 11,136, with storage that takes up to a third of the machine's.
fn job(bench: &mut Bench, scale: u64, xfs: bool, lustre: usize) -> (u64, Vec<String>) {
    let nodes = bench.spread(1, 8000 * scale);
    let xfs = xfs.then(|| directive("xfs", bench.spread(16, 200), 9, "default"));
    let each = 200 / lustre.max(1) as u64;
    (
        nodes,
        xfs.into_iter()
            .chain((0..lustre).map(|index| {
                directive(
                    "lustre",
                    bench.spread(8, each) * nodes.max(32),
                    index,
                    "default",
                )
            }))
            .collect(),
    )
}

pub fn solve(bench: &mut Bench) {
    for (scale, jobs, limits) in [(1, 100, (0.03, 0.15, 60.0)), (10, 15, (0.3, 0.3, 300.0))] {
        let (mut whole, mut memory, mut alone, mut unproven) =
            (Vec::new(), Vec::new(), Vec::new(), 0);
        for state in [State::Idle, State::Fragmented, State::Mixed] {
            let site = bench.site(EL_CAPITAN * scale, state);
            for index in 0..jobs {
                let (nodes, dw) = job(bench, scale as u64, true, index % 5);
                let count = nodes.to_string();
                let flags = ["-N", &count, "-o", "json"]
                    .into_iter()
                    .chain(dw.iter().flat_map(|dw| ["--dw", dw]))
                    .collect_vec();
                let process = bench.warren(&site.arguments("solve", &flags));
                unproven += usize::from(!process.stdout.contains(r#""status": "optimal""#));
                whole.push(process.seconds);
                memory.push(process.megabytes);
                solved(
                    &site,
                    &RequestBuilder {
                        dw,
                        ..RequestBuilder::nodes(nodes)
                    },
                    false,
                );
                let (nodes, dw) = job(bench, scale as u64, index % 2 == 0, index % 2);
                alone.push(
                    solved(
                        &site,
                        &RequestBuilder {
                            dw,
                            ..RequestBuilder::nodes(nodes)
                        },
                        false,
                    )
                    .1,
                );
            }
        }
        let nodes = warren_model::syntax::grouped(11_136 * scale as u64);
        let measured = format!(
            "median {}, worst {}, {:.0} MB; {} of {} `optimal`",
            time(median(&whole)),
            time(worst(&whole)),
            worst(&memory),
            whole.len() - unproven,
            whole.len()
        );
        let met = median(&whole) <= limits.0
            && worst(&whole) <= limits.1
            && worst(&memory) <= limits.2
            && unproven == 0;
        row(
            &format!("`solve`, {nodes} nodes, xfs and 0 to 4 Lustre: whole process"),
            &measured,
            &format!("{}, {}, {} MB", time(limits.0), time(limits.1), limits.2),
            met,
        );
        let measured = format!(
            "median {}, worst {}",
            time(median(&alone)),
            time(worst(&alone))
        );
        row(
            &format!("`solve()`, {nodes} nodes, one file system"),
            &measured,
            if scale == 1 { "median 1 ms" } else { "" },
            scale > 1 || median(&alone) <= 0.001,
        );
    }
}

fn messy(bench: &mut Bench) -> Site {
    let flags = bench.messy_site();
    let mut sources = Sources::of(&flags[1]);
    sources.busy.push(flags[3].clone().into());
    Site {
        cluster: sources.load().unwrap().cluster,
        flags,
    }
}

fn row_of_solves(what: &str, results: &[(Plan, f64)]) {
    let seconds = results.iter().map(|(_, seconds)| *seconds).collect_vec();
    let is_proven = |plan: &Plan| {
        !matches!(plan.status, Status::Feasible | Status::Unknown)
            && plan.why.iter().all(|why| !why.incomplete)
    };
    let proven = results.iter().filter(|(plan, _)| is_proven(plan)).count();
    let slow = seconds.iter().filter(|&&seconds| seconds > 0.2).count();
    let (median, worst) = (median(&seconds), worst(&seconds));
    row(
        &format!("`solve()`, messy El Capitan: {what}"),
        &format!(
            "median {}, worst {}, {slow} above 200 ms; {proven} of {} proven",
            time(median),
            time(worst),
            results.len()
        ),
        "20 ms, 200 ms",
        median <= 0.02 && slow == 0 && proven == results.len(),
    );
}

pub fn trees(bench: &mut Bench) {
    let site = messy(bench);
    let shapes = [
        "chassis=1+/node=1+/slot=1+/core=2",
        "rack=2-40/chassis=1+/node=4+",
        "rack=1+/node=16+/slot=1+/core=1+",
        "slot=2+:2:*/node",
        "slot=1+/[core=7;memory=20{unit:GB}]",
        "slot=1000/core=1",
        "slot=30000/[core=12;gpu]",
        "slot=50/node{-x}/socket=2+/core=4+",
        "rack=30/node=40",
        "[chassis=20/node=12;slot=500{a}/core=8]",
        "[slot=300{a}/node;slot=2000{b}/[core=24;gpu]]",
        "chassis=100/[slot=4{a}/node;node=4/slot=2{b}/core=40]",
        "[xor_slot=11000{a}/node;xor_slot=4000+{b}/node]",
    ];
    let across = [
        "{type: core, count: 360360, across: {type: node, count: 1+}}",
        "{type: core, count: 55440, across: {type: node, count: 1+, across: {type: chassis, count: 1+}}}",
        "{type: core, count: 100003, across: {type: node, count: 1+, balanced: true}}",
        "{type: core, count: 200003, across: {type: node, count: 1+, balanced: true, across: {type: chassis, count: 1+}}}",
        "{type: memory, count: 100, unit: TB, across: {type: node, count: 1+}}",
        "{type: gpu, count: 5040, across: {type: node, count: 1+}}",
        "{type: node, count: 5040, across: {type: chassis, count: 1+}}",
        "{type: node, count: 2000, with: [{type: storage, count: 100, unit: GB}]}, {type: storage, count: 200, unit: TB}",
    ];
    let shapes = shapes.map(|shape| RequestBuilder {
        shape: Some(shape.into()),
        ..RequestBuilder::default()
    });
    let across = across.map(|vertex| RequestBuilder {
        documents: Document::parse("job", &format!("resources: [{vertex}]")).unwrap(),
        ..RequestBuilder::default()
    });
    let spread = across[1..4].iter().map(|builder| RequestBuilder {
        spread: true,
        ..builder.clone()
    });
    let spread = spread.collect_vec();
    let with_storage = |builder: RequestBuilder| {
        [
            builder.clone(),
            builder
                .dw(&directive("xfs", 100, 0, "default"))
                .dw(&directive("lustre", 50_000, 1, "default")),
        ]
    };
    let results = shapes
        .into_iter()
        .chain(across)
        .chain(spread)
        .flat_map(with_storage)
        .map(|builder| solved(&site, &builder, true))
        .collect_vec();
    row_of_solves("trees, nested ranges, `across` and tiers", &results);
}

pub fn explain(bench: &mut Bench) {
    let (site, mut refusals) = (messy(bench), Vec::new());
    for index in 0..60 {
        let (nodes, lustre) = (bench.spread(500, 12_000), index % 3);
        let dw = [directive("xfs", bench.spread(500, 8000), 9, "default")]
            .into_iter()
            .chain((0..lustre).map(|index| {
                directive("lustre", bench.spread(100, 2000) * nodes, index, "default")
            }));
        let (plan, taken) = solved(
            &site,
            &RequestBuilder {
                dw: dw.collect(),
                chassis: (index % 4 == 0).then_some(nodes / 15),
                ..RequestBuilder::nodes(nodes)
            },
            true,
        );
        refusals.extend(plan.why.is_some().then_some((plan, taken)));
    }
    row_of_solves("refusals with causes and fixes", &refusals);
    let site = bench.site(EL_CAPITAN, State::Fragmented);
    let (xfs, lustre) = (
        directive("xfs", 100, 0, "default"),
        directive("lustre", 500_000, 1, "default"),
    );
    let process = bench.warren(&site.arguments(
        "solve",
        &[
            "-N",
            "8000",
            "--dw",
            &xfs,
            "--dw",
            &lustre,
            "--report",
            "report.html",
        ],
    ));
    let megabytes = std::fs::metadata(bench.folder.path().join("report.html"))
        .unwrap()
        .len() as f64
        / 1e6;
    row(
        "`solve --report`, 8,000 nodes: whole process",
        &format!("{}, a page of {megabytes:.1} MB", time(process.seconds)),
        "300 ms, 2 MB",
        process.seconds <= 0.3 && megabytes <= 2.0,
    );
}

/// Each command and format on a small machine, at El Capitan size and at ten times that.
pub fn commands(bench: &mut Bench) {
    let sites = [6, EL_CAPITAN, 10 * EL_CAPITAN]
        .map(|chassis| (chassis, bench.site(chassis, State::Mixed)));
    let (xfs, lustre) = (
        directive("xfs", 100, 0, "default"),
        directive("lustre", 5000, 1, "default"),
    );
    let commands: [(&str, &[&str]); 10] = [
        ("solve", &[]),
        ("solve", &["-o", "yaml"]),
        ("solve", &["--out", "out"]),
        ("check", &["--plan", "out"]),
        ("solve", &["--as-flux"]),
        ("solve", &["--write-model", "model.lp"]),
        ("show", &[]),
        ("show", &["-o", "json"]),
        ("show", &["--report", "map.html"]),
        ("fit", &[]),
    ];
    let mut measured = vec![Vec::new(); commands.len()];
    for (chassis, site) in &sites {
        for ((command, flags), measured) in commands.iter().zip(&mut measured) {
            let nodes = (2 * chassis).to_string();
            let request: &[&str] = if *command == "show" {
                &[]
            } else {
                &["-N", &nodes, "--dw", &xfs, "--dw", &lustre]
            };
            let runs = (0..3)
                .map(|_| bench.warren(&site.arguments(command, &[request, flags].concat())))
                .collect_vec();
            measured.push((
                median(&runs.iter().map(|run| run.seconds).collect_vec()),
                runs[0].megabytes,
            ));
        }
    }
    for ((command, flags), measured) in commands.iter().zip(measured) {
        let figures = format!(
            "{}; {} MB",
            measured
                .iter()
                .map(|(seconds, _)| time(*seconds))
                .join(" / "),
            measured
                .iter()
                .map(|(_, megabytes)| megabytes.round())
                .join(" / ")
        );
        row(
            &format!(
                "`{}` at 96 / 11,136 / 111,360 nodes",
                [command].into_iter().chain(*flags).join(" ")
            ),
            &figures,
            "linear",
            measured[2].0 <= 12.0 * measured[1].0,
        );
    }
}
