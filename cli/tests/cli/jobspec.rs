//! `jobspec.json` is the job that was planned, or there is none and a note says why.

use crate::support::Folder;
use serde_json::{Value, json};

const SMALL: &str = "-c chassis=2,nodes=4,cores=8,gpus=2,sockets=2,memory=64GiB,capacity=3600GiB";
const XFS: &str = "#DW jobdw type=xfs capacity=10GiB name=tmp";

struct Written {
    jobspec: Option<Value>,
    /// The plan's notes that are about it.
    notes: Vec<String>,
}

/// Plans a request with `job` as job.yaml, over an older plan's files.
fn written(job: &str, request: &str) -> Written {
    let folder = Folder::new();
    folder.write("job.yaml", job);
    folder
        .sh("mkdir out; echo '{}' > out/jobspec.json")
        .succeeds();
    let plan = folder.json(&format!("solve {request} --out out"));
    assert_eq!(plan["status"], "optimal");
    let notes = plan["notes"]
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(Value::as_str);
    let exists = folder.path().join("out/jobspec.json").exists();
    Written {
        jobspec: exists.then(|| serde_json::from_str(&folder.read("out/jobspec.json")).unwrap()),
        notes: notes
            .filter(|note| note.contains("jobspec.json"))
            .map(String::from)
            .collect(),
    }
}

fn on_small(job: &str) -> Written {
    written(job, &format!("{SMALL} job.yaml"))
}

impl Written {
    #[track_caller]
    fn at(&self, pointer: &str) -> &Value {
        let jobspec = self
            .jobspec
            .as_ref()
            .unwrap_or_else(|| panic!("{:?}", self.notes));
        jobspec.pointer(pointer).unwrap()
    }

    /// The resources in the manner of a shape, and the count of the task.
    #[track_caller]
    fn asks(&self, resources: &str, count: Value) {
        let top: warren_model::request::Vertex =
            serde_json::from_value(self.at("/resources/0").clone()).unwrap();
        assert_eq!(
            (&*top.to_string(), self.at("/tasks/0/count")),
            (resources, &count)
        );
    }

    #[track_caller]
    fn is_withheld(&self, reason: &str) {
        assert_eq!(
            (&self.jobspec, &self.notes),
            (&None, &vec![format!("no jobspec.json: {reason}")])
        );
    }
}

const ALTERNATIVES: &str = "resources:
  - {type: xor_slot, count: 3, label: wide, with: [{type: core, count: 9}]}
  - {type: xor_slot, count: 3, label: narrow, with: [{type: core, count: 2}]}";

#[test]
fn the_task_is_that_of_the_chosen_alternative() {
    let wide = "{command: [fast], slot: wide, count: {per_slot: 1}}";
    let narrow = "{command: [slow], slot: narrow, count: {per_slot: 2}, distribution: null}";
    let both = on_small(&format!("{ALTERNATIVES}\ntasks: [{wide}, {narrow}]"));
    assert_eq!(
        both.at("/tasks"),
        &json!([{ "command": ["slow"], "slot": "narrow", "count": { "total": 6 } }])
    );
    assert_eq!(both.at("/resources/0/with/0/label"), "narrow");
    both.asks("node=1/slot=3/core=2", json!({ "total": 6 }));
    on_small(&format!("{ALTERNATIVES}\ntasks: [{wide}]"))
        .is_withheld("no task names a slot of the alternative that was chosen");
}

#[test]
fn tasks_that_version_1_would_run_elsewhere_or_not_at_all_give_none() {
    let slots = "resources:
      - {type: slot, count: 1, label: lead, with: [{type: node, count: 1}]}
      - {type: slot, count: 2, label: crew, with: [{type: node, count: 1}]}";
    let task = |slot| format!("{{command: [app], slot: {slot}, count: {{per_slot: 4}}}}");
    on_small(&format!(
        "{slots}\ntasks: [{}, {}]",
        task("lead"),
        task("crew")
    ))
    .is_withheld("version 1 has one task, and the job has 2");
    on_small(&format!("{slots}\ntasks: [{}]", task("crew"))).is_withheld(
        "version 1 spreads tasks evenly over all compute nodes, and the slot crew does not lie that way",
    );
    on_small(&format!("resources: [{{type: slot, count: 1, label: all, with: [{{type: node, count: 5}}]}}]\ntasks: [{}]", task("all")))
        .is_withheld("version 1 runs a task on every node, and the job has 4 tasks on 5 nodes");
}

#[test]
fn resources_that_version_1_cannot_ask_for_give_none() {
    let only = "version 1 can ask only for cores, GPUs and whole nodes, and the job asks for";
    for (shape, reason) in [
        ("node/[core;memory=8]", format!("{only} memory")),
        ("node/socket=2/core", format!("{only} socket")),
        (
            "[node;node/core]",
            "version 1 cannot take some nodes whole and share others".into(),
        ),
        (
            "[node/core=7;node/core=2]",
            "version 1 asks the same of every node, and the job does not".into(),
        ),
        (
            "chassis{x}/node",
            "version 1 cannot keep other jobs out of the rest of a chassis".into(),
        ),
        (
            "slot/[node;ssd=50]",
            "version 1 has no ssd vertex; ask for that storage with --dw".into(),
        ),
    ] {
        written("", &format!("{SMALL} --shape '{shape}'")).is_withheld(&reason);
    }
    written(
        "",
        &format!("{SMALL} --dw 'create_persistent type=lustre capacity=1TiB name=home'"),
    )
    .is_withheld("version 1 needs a compute node, and the plan has none");
}

#[test]
fn it_asks_for_all_that_was_planned_and_notes_any_more() {
    let each = json!({ "per_slot": 1 });
    for (shape, resources, count) in [
        ("chassis", "node=4/slot=1/core=1", &each),
        ("node{x}/[core;memory=8]", "node=1/slot=1/core=1", &each),
        ("node/[core=8;memory=8]", "node=1/slot=1/core=8", &each),
        ("core=11", "slot=11/core=1", &json!({ "total": 2 })),
        ("slot=5/core=3", "slot=5/core=3", &each),
        (
            "node=2/[slot=4/core;gpu]",
            "node=2/slot=1/[core=4;gpu=1]",
            &json!({ "total": 8 }),
        ),
        ("slot=2/node=3", "node=6/slot=1/core=1", &each),
    ] {
        let written = written("", &format!("{SMALL} --shape '{shape}'"));
        written.asks(resources, count.clone());
        assert!(written.notes.is_empty(), "{shape}: {:?}", written.notes);
    }
    let balanced = on_small(
        "resources: [{type: core, count: 11, across: {type: node, count: 2, balanced: true}}]
tasks: [{command: [app], slot: task, count: {per_resource: {type: core, count: 1}}}]",
    );
    balanced.asks("node=2/slot=1/core=6", json!({ "total": 11 }));
    assert_eq!(
        balanced.notes,
        [
            "jobspec.json asks for 1 core more than R.json, since version 1 has only equal slots, each with a core"
        ]
    );
}

#[test]
fn any_directive_puts_a_node_at_the_top() {
    let mounted = written(
        "",
        "-c site -q batch --shape slot=3/core=30 --dw 'persistentdw name=datasets'",
    );
    mounted.asks("node=2/slot=2/core=30", json!({ "total": 3 }));
    assert_eq!(
        mounted.at("/attributes/system/dw"),
        &json!(["#DW persistentdw name=datasets"])
    );
}

fn mount(directive: Value) -> Value {
    let location =
        json!({ "access": [{ "type": "network" }], "reference": { "name": "datasets" } });
    let status = json!({ "ready": true, "compute": { "constraints": { "location": [location] } } });
    json!({ "kind": "DirectiveBreakdown", "spec": { "directive": directive }, "status": status })
}

fn scratch(directive: Value) -> Value {
    let set = json!({ "label": "xfs", "allocationStrategy": "AllocatePerCompute", "minimumCapacity": 10u64 << 30 });
    let status = json!({ "ready": true, "storage": { "allocationSets": [set] } });
    json!({ "kind": "DirectiveBreakdown", "spec": { "directive": directive }, "status": status })
}

#[test]
fn it_has_the_directive_of_every_breakdown() {
    let with = |breakdowns: Value, flags: &str| {
        written(
            &breakdowns.to_string(),
            &format!("-c site -q batch -N 2 job.yaml {flags}"),
        )
    };
    let dw = |breakdowns, flags| with(breakdowns, flags).at("/attributes/system/dw").clone();
    let plain = "#DW persistentdw name=datasets";
    let asking = format!("{plain} requires=copy-offload");
    assert_eq!(
        dw(json!([scratch(json!(XFS)), mount(json!(asking))]), ""),
        json!([XFS, asking])
    );
    assert_eq!(dw(mount(Value::Null), ""), json!([plain]));
    assert_eq!(
        dw(scratch(json!(XFS)), "--dw 'persistentdw name=datasets'"),
        json!([plain, XFS])
    );
    assert_eq!(
        dw(
            scratch(json!(XFS)),
            "--dw 'jobdw type=xfs capacity=1TiB name=tmp'"
        ),
        json!([XFS])
    );
    let remedy = "give each breakdown its spec.directive, and each directive its breakdown";
    with(scratch(Value::Null), "").is_withheld(&format!(
        "the breakdowns have 1 file system, and the directives ask for 0; {remedy}"
    ));
    with(scratch(json!(XFS)), "--dw small").is_withheld(&format!(
        "the breakdowns have 1 file system, and the directives ask for 2; {remedy}"
    ));
}

#[test]
fn a_lasting_tier_is_mounted_and_a_note_says_how_to_make_it() {
    let lasting = on_small(
        "resources: [{type: node, count: 1}]
attributes: {storage: {label: keep, capacity: 1TiB, granularity: per-workflow}}",
    );
    assert_eq!(
        lasting.at("/attributes/system/dw"),
        &json!(["#DW persistentdw name=keep"])
    );
    assert_eq!(
        lasting.notes,
        [
            "jobspec.json mounts keep, which a job of its own must first make with #DW create_persistent type=lustre capacity=1TiB name=keep"
        ]
    );
}

#[test]
fn cores_on_a_rabbit_stand_beside_the_nodes_in_a_chassis() {
    let site = "{version: 1, execution: {R_lite: [{rank: 0-4, children: {core: 0-3}}], nodelist: ['c[0-3],hop']}}
---
rabbits: {hop: {hostlist: 'c[0-2]', capacity: 1e13}, skip: {hostlist: c3, capacity: 1e13}}";
    let cores = |shape: &str| written(site, &format!("-c job.yaml --shape '{shape}' --dw '{XFS}'"));
    let beside = cores("chassis/[node=3;storage_node/core=2]");
    beside.asks(
        "chassis=1/[node=3/slot=1/core=1;storage_node=1/core=2]",
        json!({ "per_slot": 1 }),
    );
    assert_eq!(
        beside.at("/attributes/system/constraints"),
        &json!({ "hostlist": ["c[0-2],hop"] })
    );
    assert_eq!(beside.at("/attributes/system/allow_rabbits"), true);
    cores("[node=4;storage_node/core=2]")
        .is_withheld("Flux gives cores on a rabbit only alike in each of the job's chassis");
}

#[test]
fn a_job_whose_chunks_do_not_fit_on_its_nodes_gives_none() {
    // With padding, 700 GiB takes 8 chunks of 100 GiB, and a rabbit has 36 for its five nodes.
    let with = |gib, flags| {
        written(
            "",
            &format!(
                "-c chassis=2,nodes=5,capacity=3600GiB -N 5 --dw 'jobdw type=xfs capacity={gib}GiB name=tmp' {flags}"
            ),
        )
    };
    with(699, "").asks("node=5/slot=1/core=1", json!({ "per_slot": 1 }));
    let packed = with(700, "");
    assert!(
        packed.jobspec.is_none()
            && packed.notes[0].starts_with(
                "no jobspec.json: today's Flux would refuse it on these nodes: Flux's charge"
            ),
        "{:?}",
        packed.notes
    );
    with(700, "--as-flux").asks("node=5/slot=1/core=1", json!({ "per_slot": 1 }));
}

#[test]
fn it_names_a_queue_where_flux_needs_one() {
    let debug = written("", "-c site -N 2 --requires debug");
    assert_eq!(debug.at("/attributes/system/queue"), "debug");
    assert_eq!(
        debug.notes,
        ["jobspec.json names the queue debug, since the site has no default one"]
    );
    written("", "-c site -N 14").is_withheld(
        "Flux would take it on these nodes in none of the site's queues; plan it with -q",
    );
}

#[test]
fn brokers_that_share_a_host_are_held_by_rank() {
    let site = "{version: 1, execution: {R_lite: [{rank: 0-2, children: {core: '0'}}], nodelist: ['box,box,box']}}";
    let one = written(site, "-c job.yaml -N 1 --requires rank:1");
    assert_eq!(
        one.at("/attributes/system/constraints"),
        &json!({ "ranks": ["1"] })
    );
}

#[test]
fn a_job_beside_an_excluded_rabbit_gives_none() {
    let lustre = "--dw 'jobdw type=lustre capacity=100GiB name=wide'";
    written("", &format!("{SMALL} -N 5 {lustre} --exclude rabbit1")).is_withheld(
        "Flux would put storage on rabbit1, which is excluded; plan it with --as-flux",
    );
}

#[test]
fn a_task_that_names_no_slot_gets_the_only_one() {
    let stray = on_small(
        "resources: [{type: slot, count: 2, label: own, with: [{type: core, count: 1}]}]
tasks: [{command: [app], slot: other, count: {per_slot: 1}}]",
    );
    assert_eq!(
        [
            stray.at("/tasks/0/slot"),
            stray.at("/resources/0/with/0/label")
        ],
        ["own"; 2]
    );
}
