//! What warren writes: files, pages, schemas and logs.

use crate::support::Folder;
use itertools::Itertools;
use serde_json::{Value, json};
use warren_model::document::Document;
use warren_model::syntax::hostlist;

const LUSTRE: &str = "--dw '#DW jobdw type=lustre capacity=9TiB name=scratch'";

#[test]
fn out_leaves_no_file_of_an_older_plan() {
    let folder = Folder::new();
    let listed = |arguments: &str| {
        folder
            .sh(&format!(
                "warren solve -c tuolumne {arguments} --out out >/dev/null || true; ls -A out"
            ))
            .succeeds()
            .lines()
            .sorted()
            .join(" ")
    };
    assert_eq!(
        listed(&format!("-N 2 {LUSTRE}")),
        "R.json computes.yaml jobspec.json plan.json servers.yaml"
    );
    assert_eq!(
        listed("-N 2"),
        "R.json computes.yaml jobspec.json plan.json"
    );
    assert_eq!(listed("-N 2000"), "plan.json");
}

#[test]
fn the_same_inputs_give_the_same_bytes() {
    let folder = Folder::new();
    for command in [
        "solve -N 5 breakdown.yaml",
        "fit -N 2 --dw small --lose 1",
        "pack small.yaml",
        "size small.yaml --find capacity",
    ] {
        folder.write(
            "small.yaml",
            "jobs: [{nodes: 5, dw: small, copies: 2}, {nodes: 3, breakdowns: breakdown.yaml}]",
        );
        let run = |threads: u32, files: &str| {
            folder.sh(&format!("RAYON_NUM_THREADS={threads} warren {command} -o json $(ls {files} site/*.* | sed 's/^/-c /')")).succeeds()
        };
        assert_eq!(run(1, ""), run(4, "-r"), "{command}");
    }
}

#[test]
fn yaml_says_what_json_says_and_a_plan_holds_all_it_took() {
    let folder = Folder::new();
    folder.write("job.yaml", "resources: [{type: node, count: 2, with: [{type: core, count: 3}, {type: memory, count: 300, unit: GiB}]}]");
    let solve = format!(
        "solve -c chassis=1,nodes=2,memory=512GiB,capacity=20TiB job.yaml {LUSTRE} --start 1000 -t 1h --name 0123"
    );
    let plan = folder.json(&solve);
    folder
        .sh(&format!("warren {solve} -o yaml > plan.yaml"))
        .succeeds();
    assert_eq!(
        Document::parse("plan", &folder.read("plan.yaml")).unwrap()[0].value,
        plan
    );
    assert_eq!(plan["R"]["execution"]["expiration"], 4600.0);
    let beside = |request: &str| {
        folder.json(&format!(
            "solve -c chassis=1,nodes=2,memory=512GiB,capacity=20TiB --busy plan.yaml {request}"
        ))["status"]
            .clone()
    };
    assert_eq!(
        [212, 213].map(|gib| beside(&format!("--shape node/memory={gib}"))),
        ["optimal", "busy"]
    );
    assert_eq!(
        [93, 94].map(|cores| beside(&format!("--shape node/core={cores}"))),
        ["optimal", "busy"]
    );
    assert_eq!(beside(&format!("--shape node/core {LUSTRE}")), "busy");
}

#[test]
fn the_pinned_jobspec_is_version_1_with_tiers_as_directives() {
    let folder = Folder::new();
    folder.write("job.yaml", "resources: [{type: core, count: 100, across: {type: node, count: 1+}}, {type: storage, count: 2, unit: TB, label: fast}]");
    folder
        .sh("warren solve -c chassis=2,cores=48,capacity=9TB job.yaml -t 10m --out out")
        .succeeds();
    let jobspec: Value = serde_json::from_str(&folder.read("out/jobspec.json")).unwrap();
    assert_eq!(
        jobspec["resources"],
        json!([{ "type": "node", "count": 4, "with": [{ "type": "slot", "count": 1, "label": "task", "with": [{ "type": "core", "count": 25 }] }] }])
    );
    assert_eq!(
        jobspec["attributes"]["system"],
        json!({ "duration": 600.0, "constraints": { "hostlist": ["node[0-3]"] }, "dw": ["#DW jobdw type=lustre capacity=2TB name=fast"] })
    );
}

#[test]
fn files_match_their_schemas() {
    let folder = Folder::new();
    folder.sh(&format!("warren solve -c machine.yaml --shape 'rack/slot=2+/[core=9;memory=3]' {LUSTRE} -o json > plan.json; warren solve -c site -N 99 -o json > refusal.json || true")).succeeds();
    for (schema, file) in [
        ("plan", "plan.json"),
        ("plan", "refusal.json"),
        ("machine", "machine.yaml"),
        ("workload", "workload.yaml"),
    ] {
        let validator = jsonschema::validator_for(
            &serde_json::from_str(&folder.sh(&format!("warren schema {schema}")).succeeds())
                .unwrap(),
        )
        .unwrap();
        validator
            .validate(&Document::parse(file, &folder.read(file)).unwrap()[0].value)
            .unwrap();
        assert!(!validator.is_valid(&json!({ "kind": 1, "chassis": 2, "jobs": 3 })));
    }
}

#[test]
fn users_text_stays_text() {
    let folder = Folder::new();
    let name = "=</title><script>alert(1)</script>\u{1b}[2J";
    folder.write(
        "jobs.json",
        json!({ "jobs": [{ "name": name, "nodes": 1, "runtime": 5 }] }).to_string(),
    );
    let printed = folder.sh("warren pack -c site jobs.json --report a.html; warren pack -c site jobs.json --report a.svg; warren replay -c site jobs.json --csv a.csv").succeeds();
    for page in [folder.read("a.html"), folder.read("a.svg")] {
        assert!(
            page.contains("&lt;script&gt;")
                && !page.contains("<script")
                && !page.contains('\u{1b}')
        );
        assert!(
            !page
                .replace("http://www.w3.org/2000/svg", "")
                .contains("://"),
            "the page is not self-contained"
        );
    }
    assert!(
        !printed.contains('\u{1b}')
            && folder
                .read("a.csv")
                .lines()
                .nth(1)
                .unwrap()
                .starts_with("'=")
    );
}

#[test]
fn colour_obeys_the_environment() {
    let folder = Folder::new();
    let is_bold = |variables: &str| {
        folder
            .sh(&format!("env -u NO_COLOR {variables} warren show -c site"))
            .succeeds()
            .contains('\u{1b}')
    };
    assert_eq!(
        [
            is_bold(""),
            is_bold("CLICOLOR_FORCE=1"),
            is_bold("CLICOLOR_FORCE=1 NO_COLOR=1")
        ],
        [false, true, false]
    );
}

#[test]
fn any_number_of_rabbits_fits_on_a_screen() {
    let folder = Folder::new();
    let servers = (0..696u64).map(|index| json!({ "kind": "Servers", "metadata": { "name": format!("fluxjob-{index}") }, "spec": { "allocationSets": [{ "label": if index % 3 == 0 { "mgt" } else { "ost" }, "allocationSize": (index * 7919 % 16000 + 4) << 30, "storage": [{ "name": format!("elcap{}", 201 + index), "allocationCount": 1 }] }] } }));
    folder.write(
        "busy.json",
        servers.map(|servers| servers.to_string()).join("\n"),
    );
    for command in [
        "show --down elcap[300-310]".into(),
        format!("solve -N 8000 {LUSTRE} --dw 'jobdw type=xfs capacity=300GiB name=tmp'"),
    ] {
        let text = folder
            .sh(&format!("warren {command} -c elcapitan --busy busy.json"))
            .succeeds();
        assert!(
            text.lines().count() <= 50 && text.lines().all(|line| line.len() <= 140),
            "{text}"
        );
    }
}

/// Reads `--plans` with nothing of warren's but its hostlist parser.
#[test]
fn no_node_byte_or_key_is_held_twice_in_a_replay() {
    let folder = Folder::new();
    let storage = "--storage share=0.4,type=xfs,per-node=1TiB-3TiB --storage share=0.6,type=lustre+xfs,per-node=200GiB-1500GiB";
    let results = folder.json(&format!("replay -c chassis=4,nodes=16,capacity=16TiB trace.swf --scale-nodes 0.04 --load 8 {storage} --outage rabbit1:1h:3h --plans plans.jsonl"));
    let lines: Vec<Value> = folder
        .read("plans.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect();
    assert!(
        results["completed"] == lines.len()
            && lines.len() > 50
            && results["blocked"]["bytes"].as_f64() > Some(0.0)
            && results["blocked"]["keys"].as_f64() > Some(0.0),
        "{results}"
    );
    for now in lines.iter().map(|line| line["start"].as_f64()) {
        let plans = lines
            .iter()
            .filter(|line| line["start"].as_f64() <= now && now < line["end"].as_f64())
            .map(|line| &line["plan"])
            .collect_vec();
        assert!(
            plans
                .iter()
                .flat_map(|plan| hostlist::expand(
                    plan["R"]["execution"]["nodelist"][0].as_str().unwrap()
                )
                .unwrap())
                .all_unique()
        );
        let sets = plans
            .iter()
            .flat_map(|plan| plan["servers"].as_array().unwrap())
            .flat_map(|servers| servers["spec"]["allocationSets"].as_array().unwrap());
        let entries = sets
            .flat_map(|set| {
                set["storage"].as_array().unwrap().iter().map(move |entry| {
                    (
                        entry["name"].as_str().unwrap(),
                        set,
                        entry["allocationCount"].as_u64().unwrap(),
                    )
                })
            })
            .collect_vec();
        assert!(
            entries
                .iter()
                .filter(|(_, set, _)| set["label"] == "mgtmdt")
                .map(|(rabbit, ..)| rabbit)
                .all_unique()
        );
        let bytes = entries
            .iter()
            .map(|(rabbit, set, count)| (rabbit, set["allocationSize"].as_u64().unwrap() * count))
            .into_grouping_map()
            .sum();
        assert!(bytes.values().all(|&bytes| bytes <= 16 << 40));
    }
}

#[test]
fn shards_merge_into_the_unsharded_table() {
    let folder = Folder::new();
    let sweep = "warren replay -c tuolumne trace.swf --storage type=xfs,per-node=64GiB-2TiB --vary capacity=8TiB,16TiB --vary chassis=40,72 --vary seed=1,2";
    folder
        .sh(&format!(
            "mkdir shards; for i in 0 1 2; do {sweep} --shard $i/3 -o json > shards/$i.json; done"
        ))
        .succeeds();
    let whole = folder.sh(&format!("{sweep} -o json")).succeeds();
    assert_eq!(folder.sh("warren merge shards -o json").succeeds(), whole);
    assert_eq!(
        serde_json::from_str::<Value>(&whole).unwrap()["runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| run["meanWait"].to_string())
            .unique()
            .count(),
        8
    );
    assert!(
        folder
            .sh("warren merge shards/0.json shards/1.json")
            .stderr
            .contains("6 of the sweep's 8 runs")
    );
    assert!(
        folder
            .sh(&format!(
                "{sweep} --load 2 --shard 2/3 -o json > shards/2.json; warren merge shards"
            ))
            .stderr
            .contains("different sweeps")
    );
}

#[test]
fn a_picture_is_well_formed_xml_whatever_the_names() {
    let folder = Folder::new();
    let name = "a\u{fffe}\u{ffff}\u{1}\u{85}]]>&<'\"b";
    folder.write(
        "jobs.json",
        json!({ "jobs": [{ "name": name, "nodes": 2, "runtime": 5 }] }).to_string(),
    );
    folder.write("name", name);
    for command in [
        "solve -N 2 --name \"$(cat name)\"",
        "fit -N 2 --name \"$(cat name)\"",
        "pack jobs.json",
        "size jobs.json --find headroom",
        "replay jobs.json",
        "replay jobs.json --vary seed=1,2",
        "show",
    ] {
        folder
            .sh(&format!(
                "warren {command} -c machine.yaml --report map.svg"
            ))
            .succeeds();
        let picture = folder.read("map.svg");
        let root =
            roxmltree::Document::parse(&picture).map(|xml| xml.root_element().has_tag_name("svg"));
        assert_eq!(root, Ok(true), "{command}");
    }
}

#[test]
fn yaml_keeps_any_name() {
    let folder = Folder::new();
    let name = "a\u{fffe}\u{ffff}\u{1}\u{85}\u{2028}: #b";
    folder.write("name", name);
    let yaml = folder
        .sh("warren solve -c tuolumne -N 1 --name \"$(cat name)\" -o yaml")
        .succeeds();
    assert!(!yaml.contains(['\u{fffe}', '\u{ffff}', '\u{1}']), "{yaml}");
    assert_eq!(
        Document::parse("plan", &yaml).unwrap()[0].value["name"],
        name
    );
}
