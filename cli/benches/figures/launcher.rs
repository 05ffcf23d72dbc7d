//! The launcher's whole decision, on copies of objects recorded from a control plane.

use crate::inputs::{CAPACITY, EL_CAPITAN};
use crate::{Bench, median, row, time, worst};
use itertools::Itertools;
use rand::RngExt;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::process::Command;
use warren_model::syntax::{IdSet, hostlist};

const SERVERS: usize = 2000;
const GIB: u64 = 1 << 30;

fn python_tests() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/python")
}

fn recorded(name: &str) -> Value {
    let text = std::fs::read_to_string(python_tests().join("recorded").join(name));
    text.unwrap().parse().unwrap()
}

/// A recorded list, with changed copies of its first item.
fn copies(name: &str, count: usize, change: impl Fn(usize, &mut Value)) -> String {
    let mut list = recorded(name);
    let copy = |index| {
        let mut item = list["items"][0].clone();
        change(index, &mut item);
        item
    };
    list["items"] = (0..count).map(copy).collect();
    list.to_string()
}

fn storage(index: usize, item: &mut Value) {
    item["metadata"]["name"] = format!("rabbit{index}").into();
    let link = |rank| json!({ "name": format!("compute{rank}"), "status": "Ready" });
    let status = &mut item["status"];
    status["access"]["computes"] = (16 * index..).take(16).map(link).collect();
    status["capacity"] = CAPACITY.into();
    let drives = status["devices"].as_array_mut().unwrap();
    drives.truncate(16);
    for drive in drives {
        drive["capacity"] = (CAPACITY / 16).into();
    }
}

/// Each lies on four rabbits, and a third of the rabbits have an MGT.
fn servers(index: usize, item: &mut Value) {
    let name = format!("fluxjob-{index}");
    item["metadata"]["name"] = format!("{name}-0").into();
    item["metadata"]["labels"]["dataworkflowservices.github.io/workflow.name"] = name.into();
    let has_mgt = index < EL_CAPITAN && index.is_multiple_of(3);
    let sets = [("ost", 4), (if has_mgt { "mgtmdt" } else { "mdt" }, 1)];
    for (at, (label, width)) in sets.into_iter().enumerate() {
        let rabbits = (index..index + width).map(|at| format!("rabbit{}", at % EL_CAPITAN));
        let entry = |name| json!({ "name": name, "allocationCount": 1 });
        let ready = |name| (name, json!({ "allocationSize": 100 * GIB, "ready": true }));
        let storage: Value = rabbits.clone().map(entry).collect();
        item["spec"]["allocationSets"][at] =
            json!({ "label": label, "allocationSize": 100 * GIB, "storage": storage });
        item["status"]["allocationSets"][at] =
            json!({ "label": label, "storage": rabbits.map(ready).collect::<Value>() });
    }
}

/// The graph in a job's R, with one chunk, 96 cores and 4 GPUs for each node.
fn graph(ranks: &[usize]) -> String {
    let vertex = |kind: &str, id: usize, path: &str, rest: &str| {
        format!(
            r#"{{"id":"0","metadata":{{"type":"{kind}","id":{id},{rest},"paths":{{"containment":"{path}"}}}}}}"#
        )
    };
    let mut vertices = Vec::new();
    for (chassis, ranks) in &ranks.iter().chunk_by(|&rank| rank / 16) {
        let path = format!("/elcap/chassis{chassis}");
        for (ssd, &rank) in ranks.enumerate() {
            let (node, on) = (format!("{path}/compute{rank}"), format!(r#""rank":{rank}"#));
            for (kind, count) in [("core", 96), ("gpu", 4)] {
                let each = |id| vertex(kind, id, &format!("{node}/{kind}{id}"), &on);
                vertices.extend((0..count).map(each));
            }
            vertices.push(vertex("node", rank, &node, &on));
            let chunk = format!("{path}/ssd{ssd}");
            vertices.push(vertex("ssd", ssd, &chunk, r#""size":453"#));
        }
        let rabbit = format!(r#""properties":{{"rabbit":"rabbit{chassis}","ssdcount":"36"}}"#);
        vertices.push(vertex("chassis", chassis, &path, &rabbit));
    }
    vertices.push(vertex("cluster", 0, "/elcap", r#""rank":-1"#));
    format!(r#"{{"graph":{{"nodes":[{}]}}}}"#, vertices.join(","))
}

/// A job with xfs and Lustre, on about three of every four nodes in a stretch of the machine.
fn write_job(bench: &mut Bench, nodes: usize) {
    let stretch = nodes * 4 / 3;
    let first = bench.random.random_range(0..=16 * EL_CAPITAN - stretch);
    let chosen = rand::seq::index::sample(&mut bench.random, stretch, nodes);
    let ranks = chosen.iter().map(|at| first + at).sorted().collect_vec();
    let hosts = ranks.iter().map(|at| format!("compute{at}")).collect_vec();
    let ids: IdSet = ranks.iter().map(|&rank| rank as u32).collect();
    let execution = json!({
        "R_lite": [{ "rank": ids, "children": { "core": "0-95", "gpu": "0-3" } }],
        "nodelist": [hostlist::compress(hosts.iter().map(String::as_str))],
    });
    let (id, graph) = (&recorded("setup.json")["jobid"], graph(&ranks));
    let r = format!(r#"{{"version":1,"execution":{execution},"scheduling":{graph}}}"#);
    bench.write("setup.json", &format!(r#"{{"jobid":{id},"R":{r}}}"#));

    let mut breakdowns = recorded("directivebreakdowns.json");
    let osts = &mut breakdowns["items"][2]["status"]["storage"]["allocationSets"][0];
    osts["minimumCapacity"] = (nodes as u64 * bench.random.random_range(64..340) * GIB).into();
    bench.write("directivebreakdowns.json", &breakdowns.to_string());
}

/// The seconds that one setup takes, and whether it got warren's layout.
fn set_up(bench: &Bench) -> (f64, bool) {
    let standins = python_tests().join("standins");
    let output = Command::new("python3")
        .args(["-B", "plugins/coral2_warren.py", "--keep=kept"])
        .args([standins.join("service.py"), ".".into()])
        .env("PYTHONPATH", standins)
        .env("WARREN", env!("CARGO_BIN_EXE_warren"))
        .current_dir(bench.folder.path())
        .output()
        .unwrap();
    let log = String::from_utf8(output.stderr).unwrap();
    let decision: Value = log.lines().last().unwrap().parse().unwrap();
    assert!(decision["status"].is_string(), "{decision}");
    let done: Value = serde_json::from_slice(&output.stdout).unwrap();
    let seconds = done["seconds"].as_f64().unwrap();
    (seconds, decision["used"] == "warren")
}

pub fn decisions(bench: &mut Bench) {
    bench.warren(&["plugins", "plugins"]);
    let lists = [
        ("storages.json", EL_CAPITAN, storage as fn(_, &mut _)),
        ("servers.json", SERVERS, servers),
    ];
    for (name, count, change) in lists {
        bench.write(name, &copies(name, count, change));
    }
    for (least, most, jobs) in [(1, 1000, 40), (1000, 8000, 10)] {
        let run = |_| {
            let nodes = bench.spread(least, most);
            write_job(bench, nodes as usize);
            set_up(bench)
        };
        let runs = (0..jobs).map(run).collect_vec();
        let seconds = runs.iter().map(|run| run.0).collect_vec();
        let by_warren = runs.iter().filter(|run| run.1).count();
        row(
            &format!(
                "the launcher's decision, 696 Storage and 2,000 Servers, {least} to {most} nodes"
            ),
            &format!(
                "median {}, worst {}; {by_warren} of {} with warren's layout",
                time(median(&seconds)),
                time(worst(&seconds)),
                runs.len()
            ),
            "150 ms",
            worst(&seconds) <= 0.15,
        );
    }
}
