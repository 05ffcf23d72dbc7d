//! What a trace's queues, cores, storage and limits do to a replay.

use crate::support::Folder;
use itertools::Itertools;
use serde_json::{Value, json};

const MACHINE: &str = "chassis=1,nodes=3,cores=8,gpus=2,capacity=1000GiB";

struct Replayed {
    results: Value,
    notes: String,
    /// Each job as `name@start`, in the order that they started.
    starts: String,
    hosts: Vec<String>,
}

fn replayed(folder: &Folder, trace: &str, flags: &str) -> Replayed {
    folder.write("trace", trace);
    let ran = folder.sh(&format!(
        "warren replay trace {flags} --plans plans.jsonl -o json"
    ));
    let plans = folder.read("plans.jsonl");
    let lines = plans
        .lines()
        .map(|line| serde_json::from_str(line).unwrap());
    let lines: Vec<Value> = lines.collect();
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let start = |line: &Value| {
        format!(
            "{}@{}",
            text(&line["name"]),
            line["start"].as_f64().unwrap()
        )
    };
    let hosts = |line: &Value| text(&line["plan"]["R"]["execution"]["nodelist"][0]);
    Replayed {
        notes: ran.stderr.clone(),
        results: serde_json::from_str(&ran.succeeds()).unwrap(),
        starts: lines.iter().map(start).join(" "),
        hosts: lines.iter().map(hosts).collect(),
    }
}

fn on_machine(trace: &str, flags: &str) -> Replayed {
    replayed(&Folder::new(), trace, &format!("-c {MACHINE} {flags}"))
}

impl Replayed {
    #[track_caller]
    fn assert_note(&self, told: &str) {
        assert!(self.notes.contains(told), "{}", self.notes);
    }
}

/// One node in the default queue, and two in another.
fn with_queues() -> Folder {
    let folder = Folder::new();
    let config = json!({
        "resource": {"config": [
            {"hosts": "h0", "cores": "0-3", "properties": ["a"]},
            {"hosts": "h[1-2]", "cores": "0-3", "properties": ["b"]},
        ]},
        "queues": {"short": {"requires": ["a"]}, "production-wide": {"requires": ["b"]}},
        "policy": {"jobspec": {"defaults": {"system": {"queue": "short"}}}},
    });
    folder.write("queues.json", config.to_string());
    folder
}

#[test]
fn each_job_runs_in_its_own_queue() {
    let trace = "JobID|Partition|Submit|NNodes|Elapsed\n1|production-wide|0|2|50\n2|productio+|1|2|50\n3|short|2|1|10\n4|gone|3|1|10\n";
    let run = replayed(&with_queues(), trace, "-c queues.json");
    assert_eq!(run.starts, "1@0 3@2 4@12 2@50");
    assert_eq!(run.hosts, ["h[1-2]", "h0", "h0", "h[1-2]"]);
    run.assert_note("lacks the queue of 1 job (gone); such jobs go to the default queue, short");
    run.assert_note("the jobs of 2 queues wait in one line");

    let run = on_machine(trace, "");
    assert_eq!(run.results["completed"], 4);
    run.assert_note("lacks the queue of 4 jobs (production-wide, productio+, short, gone); such jobs may run on any node");
}

#[test]
fn jobs_smaller_than_a_node_share_nodes() {
    let table = (1..=7).map(|id| format!("{id},0,1,4,100\n")).join("");
    let table = format!("id,submit,nodes,ncpus,runtime\n{table}");
    let swf = (1..=7).map(|id| format!("{id} 0 0 100 4 -1 -1 4 100\n"));
    let swf = format!("; MaxNodes: 3\n; MaxProcs: 24\n{}", swf.format(""));
    let flux = |id| json!({"id": id, "t_submit": 0, "runtime": 100, "nnodes": 1, "ncores": 4});
    let flux = (1..=7).map(flux).join("\n");
    for trace in [&table, &swf, &flux] {
        let run = on_machine(trace, "");
        assert_eq!(run.starts, "1@0 2@0 3@0 4@0 5@0 6@0 7@100");
        let used = run.results["nodeUtilization"].as_f64().unwrap();
        assert!((used - 7.0 / 12.0).abs() < 1e-9, "{used}");
        run.assert_note("7 jobs had fewer cores than a node's 8, and may share nodes");
    }
    let whole = on_machine(&table, "--processors-per-node 4");
    assert_eq!(whole.starts, "1@0 2@0 3@0 4@100 5@100 6@100 7@200");
}

#[test]
fn gpus_limit_sharing_and_larger_jobs_hold_whole_nodes() {
    let trace = "id,submit,nodes,ncpus,ngpus,runtime\nwide,0,2,10,0,50\na,0,1,1,2,10\nb,0,1,1,1,10\nc,0,1,1,0,10\n";
    let run = on_machine(trace, "");
    assert_eq!(run.starts, "wide@0 a@0 c@0 b@10");
    run.assert_note("1 job had fewer than 8 cores on a node, but will hold whole nodes");
}

#[test]
fn storage_in_a_trace_is_held() {
    let dw = "#DW jobdw type=raw capacity=600GiB name=scratch";
    for (column, storage) in [("RabbitGiB", "600"), ("dw", dw)] {
        let trace = format!(
            "id,submit,nodes,runtime,{column}\na,0,1,40,{storage}\nb,0,1,40,{storage}\nc,0,1,40,\n"
        );
        let run = on_machine(&trace, "--storage type=xfs,per-node=100GiB");
        assert_eq!(run.starts, "a@0 c@0 b@40");
        assert_eq!(run.results["blocked"]["bytes"], 40.0);
        run.assert_note("--storage passes over the 2 jobs with storage in the trace");
    }
    let folder = Folder::new();
    folder.write("t.csv", "id,submit,nodes,runtime,dw\nlate,9,1,40,huge\n");
    let ran = folder.sh("warren replay -c tuolumne t.csv");
    assert!(ran.code == 2 && ran.stderr.contains("job late"), "{ran:?}");
}

#[test]
fn a_job_is_scheduled_and_ended_by_its_real_limit() {
    let trace = "id,submit,nodes,runtime,walltime\na,0,2,60,60\nb,1,3,10,10\nc,2,1,5,900\n";
    assert_eq!(on_machine(trace, "").starts, "a@0 b@60 c@70");
    let extended = json!({"id": 1, "t_submit": 10, "t_run": 10, "t_cleanup": 510, "nnodes": 1, "duration": 100, "expiration": 910});
    let results = on_machine(&extended.to_string(), "").results;
    assert_eq!(
        json!([results["makespan"], results["timedOut"]]),
        json!([500.0, 0])
    );
}

#[test]
fn gzip_is_unpacked_within_the_limit() {
    let folder = Folder::new();
    let plain = folder.sh("warren replay -c tuolumne trace.swf").succeeds();
    let packed = "(head -20 trace.swf | gzip; tail -n +21 trace.swf | gzip) > t.gz";
    let script =
        format!("{packed}; warren replay -c tuolumne t.gz; warren replay -c tuolumne - < t.gz");
    assert_eq!(folder.sh(&script).succeeds(), plain.repeat(2));
    let faults = [
        ("head -c 200 t.gz", "cannot unpack it"),
        (
            "head -c 1048576 /dev/zero | gzip > one; for _ in $(seq 300); do cat one; done",
            "unpacked, it is larger than the limit of 256 MiB",
        ),
    ];
    for (make, told) in faults {
        let ran = folder.sh(&format!(
            "({make}) > bad.gz; warren replay -c tuolumne bad.gz"
        ));
        assert!(ran.code == 2 && ran.stderr.contains(told), "{ran:?}");
    }
}

#[test]
fn copies_at_the_limit_take_no_memory_while_they_wait() {
    let folder = Folder::new();
    let many = |nodes| json!({"jobs": [{"nodes": nodes, "copies": 10_000_000, "runtime": 10}]});
    folder.write("many.json", many(1).to_string());
    let ran =
        folder.sh("ulimit -v 3000000; warren replay -c tuolumne many.json --time-limit 2s -o json");
    assert_eq!(ran.code, 3, "{ran:?}");
    let results: Value = serde_json::from_str(&ran.stdout).unwrap();
    assert_eq!(results["jobs"], 10_000_000);
    let too_wide = on_machine(&many(4).to_string(), "").results;
    assert_eq!(too_wide["rejected"], 10_000_000);
}

#[test]
fn a_workload_with_too_many_entries_is_refused() {
    let folder = Folder::new();
    folder.write(
        "long.json",
        json!({"jobs": vec![json!({}); 500_001]}).to_string(),
    );
    let ran = folder.sh("warren replay -c tuolumne long.json");
    assert!(
        ran.code == 2 && ran.stderr.contains("more than 500,000 jobs"),
        "{ran:?}"
    );
}

#[test]
fn shards_of_traces_that_differ_only_in_a_limit_do_not_merge() {
    let script = "for n in 1 2; do
        printf 'submit,nodes,runtime,walltime\\n0,1,5,%s0\\n' $n | warren replay -c tuolumne - --vary load=1,2 --shard $n/2 -o json > $n.json
        done; warren merge 1.json 2.json";
    let ran = Folder::new().sh(script);
    assert!(ran.stderr.contains("shards of different sweeps"), "{ran:?}");
}

#[test]
fn the_queue_follows_the_sites_fluxion_unless_flags_say_otherwise() {
    let folder = Folder::new();
    // The last job could pass the two that wait for the whole machine.
    let job = |nodes: u64| json!({"nodes": nodes, "runtime": 100});
    folder.write(
        "jobs.json",
        json!({"jobs": [job(1), job(2), job(2), job(1)]}).to_string(),
    );
    let makespan = |table: &str, flags: &str| {
        folder.write("flux.toml", format!("[sched-fluxion-qmanager]\n{table}"));
        let replay = format!("replay -c chassis=1,nodes=2,cores=4 -c flux.toml jobs.json {flags}");
        folder.json(&replay)["makespan"].as_f64().unwrap()
    };
    let easy = "queue-policy = 'easy'\n";
    let shallow = format!("{easy}queue-params.queue-depth = 2");
    assert_eq!(makespan("", ""), 400.0);
    assert_eq!(makespan("", "--policy easy"), 300.0);
    assert_eq!(makespan(easy, ""), 300.0);
    assert_eq!(makespan(&shallow, ""), 400.0);
    assert_eq!(makespan(&shallow, "--queue-depth 3"), 300.0);
    assert_eq!(
        makespan(&format!("{easy}queue-params.max-queue-depth = 2"), ""),
        400.0
    );
    assert_eq!(makespan("queue-policy = 'EASY'", ""), 400.0);
    assert_eq!(makespan("queue-policy = 'hybrid'", ""), 300.0);
    let ran = folder.sh("warren replay -c chassis=1,nodes=2,cores=4 -c flux.toml jobs.json");
    assert!(
        ran.stderr.contains("hybrid, which is replayed as easy"),
        "{ran:?}"
    );
}
