//! Each fix, whatever form the request had, says what to write, and the job fits once that is written.

use crate::support::Folder;
use itertools::Itertools;
use serde_json::{Value, json};

/// Four chassis of four nodes, each with a rabbit of 4,000 GiB.
const SMALL: &str = "-c chassis=4,nodes=4,cores=8,capacity=4000GiB";
const XFS: &str = "#DW jobdw type=xfs capacity=5000GiB name=ckpt";

/// The messages of a command's fixes, each of which is first tried on a copy of the command and its files.
#[track_caller]
fn fixes(files: &[(&str, Value)], command: &str) -> Vec<String> {
    let folder = || {
        let folder = Folder::new();
        files
            .iter()
            .for_each(|(name, value)| folder.write(name, value.to_string()));
        folder
    };
    let refusal = folder().json(command);
    let fixes = refusal["why"]["fixes"].as_array().unwrap();
    for fix in fixes {
        let (folder, mut words) = (folder(), shlex::split(command).unwrap());
        for rewrite in fix["rewrites"].as_array().unwrap() {
            match rewrite["file"].as_str() {
                Some(file) => set_key(&folder, file, rewrite),
                None => set_flag(&mut words, rewrite),
            }
        }
        let rewritten = shlex::try_join(words.iter().map(String::as_str)).unwrap();
        assert_eq!(
            folder.json(&rewritten)["status"],
            "optimal",
            "{rewritten}: {fix}"
        );
    }
    let message = |fix: &Value| fix["message"].as_str().unwrap().to_owned();
    fixes.iter().map(message).collect()
}

fn set_key(folder: &Folder, file: &str, rewrite: &Value) {
    let mut document: Value = serde_json::from_str(&folder.read(file)).unwrap();
    let path = rewrite["path"].as_str().unwrap().replace(']', "");
    let place =
        path.split(['.', '['])
            .fold(&mut document, |value, step| match step.parse::<usize>() {
                Ok(index) => &mut value[index],
                Err(_) => &mut value[step],
            });
    *place = rewrite["value"].clone();
    folder.write(file, document.to_string());
}

fn set_flag(words: &mut Vec<String>, rewrite: &Value) {
    let [flag, old, new] = ["flag", "old", "new"].map(|key| rewrite[key].as_str());
    let is_old = |pair: &[String]| Some(&*pair[0]) == flag && old.is_none_or(|old| old == pair[1]);
    if let Some(at) = words.windows(2).position(is_old) {
        words.drain(at..at + 2);
    }
    words.extend(
        flag.zip(new)
            .into_iter()
            .flat_map(|(flag, new)| [flag.into(), new.into()]),
    );
}

fn jobspec(resources: Value, attributes: Value) -> [(&'static str, Value); 1] {
    [(
        "job.json",
        json!({ "resources": resources, "attributes": attributes }),
    )]
}

fn nodes(count: u64) -> Value {
    json!([{ "type": "node", "count": count }])
}

fn osts(gib: u64, count: u64) -> Value {
    json!({ "allocationSets": [{
        "label": "ost",
        "allocationStrategy": "AllocateAcrossServers",
        "minimumCapacity": gib << 30,
        "constraints": { "count": count },
    }] })
}

#[test]
fn a_size_is_fixed_in_the_flag_that_gave_it_and_may_be_added_to_the_command() {
    let cases: [(&str, &[&str]); 7] = [
        ("-N 20", &["16 nodes fit: -N 16"]),
        ("-N 20+", &["16 nodes fit: -N 16"]),
        (
            "-N 10 --chassis 2",
            &[
                "3 chassis fit: --chassis 3",
                "8 nodes fit: -N 8 --chassis 2",
            ],
        ),
        (
            "--shape slot=20/node",
            &["16 nodes fit: --shape 'slot=16/node'"],
        ),
        (
            "--shape slot=10/node --chassis 2",
            &[
                "3 chassis fit: --chassis 3",
                "8 nodes fit: --shape 'slot=8/node' --chassis 2",
            ],
        ),
        (
            "--shape chassis=2/node=5",
            &[
                "3 chassis fit: --shape 'node=10' --chassis 3",
                "8 nodes fit: --shape 'chassis=2/node=4'",
            ],
        ),
        (
            r#"--shape 'node=17{-x,label:"true"}/slot=2{"a b$HOME"}/[core=2+;gpu=0]'"#,
            &[
                r#"16 nodes fit: --shape 'node=16{label:"true",-x}/slot=2{"a b$HOME"}/[core=2+;gpu=0]'"#,
            ],
        ),
    ];
    for (request, expected) in cases {
        let command = format!("solve {SMALL} {request}");
        let messages = fixes(&[], &command);
        assert_eq!(messages, expected);
        for (_, flags) in messages.iter().filter_map(|fix| fix.split_once(": ")) {
            Folder::new()
                .sh(&format!("warren {command} {flags}"))
                .succeeds();
        }
    }
}

#[test]
fn a_size_in_a_jobspec_is_fixed_there() {
    let solve = |resources, flags: &str| {
        fixes(
            &jobspec(resources, json!({})),
            &format!("solve {SMALL} job.json {flags}"),
        )
    };
    assert_eq!(
        solve(nodes(20), ""),
        ["16 nodes fit: in job.json, set resources[0].count to 16"]
    );
    assert_eq!(
        solve(nodes(10), "--chassis 2"),
        [
            "3 chassis fit: --chassis 3",
            "8 nodes fit: in job.json, set resources[0].count to 8, and --chassis 2"
        ]
    );
    assert_eq!(
        solve(
            json!([{ "type": "chassis", "count": 2, "with": nodes(6) }]),
            ""
        ),
        [
            "3 chassis fit: in job.json, set resources[0].count to 3, and resources[0].with[0].count to 4",
            "8 nodes fit: in job.json, set resources[0].with[0].count to 4"
        ]
    );
    assert_eq!(
        solve(
            json!([{ "type": "chassis", "count": 2, "with": nodes(5) }]),
            ""
        )[0],
        r#"3 chassis fit: in job.json, set resources[0] to {"type":"node","count":10,"across":{"type":"chassis","count":3,"balanced":true}}"#
    );
    assert_eq!(
        solve(
            json!([{ "type": "core", "count": 17, "across": [{ "type": "node", "count": "1+" }] }]),
            ""
        ),
        [
            "16 cores fit: in job.json, set resources[0].count to 16",
            "shares that differ by one fit: in job.json, set resources[0].across[0].balanced to true"
        ]
    );
}

#[test]
fn a_directive_reaches_the_shell_as_one_word() {
    let staging = "#DW copy_in source=/p/it's\"$(odd)\"`x`! destination=$DW_JOB_ckpt";
    let stated = format!("{XFS} {staging}");
    let quoted = shlex::try_quote(&stated).unwrap();
    let messages = fixes(&[], &format!("solve {SMALL} -N 1 --dw {quoted}"));
    let flags = messages[0]
        .strip_prefix("3,999 GiB per node fits: ")
        .unwrap();
    let (new, old) = flags.split_once(" in place of ").unwrap();
    assert_eq!(
        Folder::new()
            .sh(&format!("printf '%s\\n' {new} {old}"))
            .succeeds(),
        format!("--dw\n#DW jobdw type=xfs capacity=3999GiB name=ckpt {staging}\n--dw\n{stated}\n")
    );
}

#[test]
fn a_directive_is_fixed_where_it_stood_and_keeps_its_neighbours() {
    let other = "#DW jobdw type=raw capacity=4GiB name=spare";
    let fixed = format!("{other} #DW jobdw type=xfs capacity=3995GiB name=ckpt");
    let presets = (
        "config.json",
        json!({ "rabbit": { "presets": { "big": [other, XFS] } } }),
    );
    let solve = format!("solve {SMALL} -c config.json");
    let fix = |files: &[(&str, Value)], request: &str| {
        let files = [files, std::slice::from_ref(&presets)].concat();
        let messages = fixes(&files, &format!("{solve} {request}"));
        messages[0]
            .strip_prefix("3,995 GiB per node fits: ")
            .unwrap()
            .to_owned()
    };
    assert_eq!(
        fix(&[], "-N 1 --dw big"),
        format!("--dw '{fixed}' in place of --dw big")
    );
    assert_eq!(
        fix(&[], &format!("-N 1 --dw '{other} {XFS}'")),
        format!("--dw '{fixed}' in place of --dw '{other} {XFS}'")
    );
    let with_dw = |dw| jobspec(nodes(1), json!({ "system": { "dw": dw } }));
    assert_eq!(
        fix(&with_dw(json!("big")), "job.json"),
        format!("in job.json, set attributes.system.dw to \"{fixed}\"")
    );
    assert_eq!(
        fix(&with_dw(json!([other, XFS])), "job.json"),
        "in job.json, set attributes.system.dw[1] to \"#DW jobdw type=xfs capacity=3995GiB name=ckpt\""
    );
}

#[test]
fn storage_in_a_jobspec_is_fixed_as_it_is_counted_there() {
    let solve = |resources, attributes| {
        fixes(
            &jobspec(resources, attributes),
            &format!("solve {SMALL} job.json"),
        )
        .remove(0)
    };
    let tier = json!({ "type": "storage", "count": 2, "unit": "TB", "label": "fast" });
    let slots = json!({ "type": "slot", "count": 4, "label": "task", "with": [{ "type": "core", "count": 1 }, tier] });
    assert_eq!(
        solve(
            json!([{ "type": "node", "count": 1, "with": [slots] }]),
            json!({})
        ),
        "999 GiB fits for fast (xfs): in job.json, set resources[0].with[0].with[1].count to 999, and resources[0].with[0].with[1].unit to \"GiB\""
    );
    let with = [&nodes(2)[0], &json!({ "type": "ssd", "count": 9000 })];
    assert_eq!(
        solve(
            json!([{ "type": "slot", "count": 1, "label": "rabbit", "with": with }]),
            json!({})
        ),
        "8,000 GiB fits for ssd (raw): in job.json, set resources[0].with[1].count to 8000"
    );
    let tiers = json!([{ "label": "own", "capacity": "9TiB", "granularity": "per-node" }]);
    assert_eq!(
        solve(nodes(1), json!({ "storage": tiers })),
        "3,999 GiB per node fits for own (xfs): in job.json, set attributes.storage[0].capacity to \"3999GiB\""
    );
}

#[test]
fn a_breakdown_is_fixed_in_its_own_file() {
    let whole = json!({ "kind": "DirectiveBreakdown", "status": { "ready": true, "storage": osts(9000, 2) } });
    let mount = json!({ "kind": "DirectiveBreakdown", "status": { "ready": true } });
    let files = [
        (
            "list.json",
            json!({ "kind": "List", "items": [mount, whole] }),
        ),
        ("part.json", osts(9000, 2)),
    ];
    for (file, set) in [
        ("list.json", "items[1].status.storage.allocationSets[0]"),
        ("part.json", "allocationSets[0]"),
    ] {
        let messages = fixes(&files, &format!("solve {SMALL} -N 1 {file}"));
        assert_eq!(
            messages
                .iter()
                .map(|fix| fix.split_once(": ").unwrap().1)
                .collect_vec(),
            [
                format!("in {file}, set {set}.minimumCapacity to {}", 8000u64 << 30),
                format!("in {file}, set {set}.constraints.count to 3")
            ]
        );
    }
}

#[test]
fn a_count_from_a_profile_is_fixed_in_that_profile() {
    // The file has the name by which the fix calls the object.
    let folder = Folder::new();
    let file = "NnfStorageProfile/pair";
    let data =
        json!({ "lustreStorage": { "externalMgs": "mgs@tcp", "ostOptions": { "count": 2 } } });
    let profile =
        json!({ "kind": "NnfStorageProfile", "metadata": { "name": "pair" }, "data": data });
    folder.sh("mkdir NnfStorageProfile").succeeds();
    folder.write(file, profile.to_string());
    let solve = format!(
        "solve {SMALL} -c {file} -N 1 --dw 'jobdw type=lustre capacity=9000GiB name=wide profile=pair'"
    );
    let fix = &folder.json(&solve)["why"]["fixes"][1];
    assert_eq!(
        fix["message"],
        "3 allocations fit for wide (ost): in NnfStorageProfile/pair, set data.lustreStorage.ostOptions.count to 3"
    );
    set_key(&folder, file, &fix["rewrites"][0]);
    assert_eq!(folder.json(&solve)["status"], "optimal");
}

#[test]
fn a_constraint_is_dropped_from_where_it_stood() {
    let last = |files: &[(&str, Value)], request: &str| {
        fixes(files, &format!("solve {SMALL} {request}"))
            .pop()
            .unwrap()
    };
    assert_eq!(
        last(&[], "-N 6 --requires 'host:node[0-3]'"),
        "it fits without the constraint host:node[0-3]: leave out --requires 'host:node[0-3]'"
    );
    assert_eq!(
        last(&[], "-N 6 --requires 'rank:0-3 and -rank:9'"),
        "it fits without the constraint rank:0-3: --requires 'not rank:9' in place of --requires 'rank:0-3 and -rank:9'"
    );
    assert_eq!(
        last(&[], "-N 6 --exclude 'node[0-9]' --exclude node10"),
        "it fits without --exclude node[0-9],node10: leave out --exclude 'node[0-9]', and leave out --exclude node10"
    );
    let system = json!({ "allow_rabbits": true, "dw": "jobdw type=xfs capacity=5GiB name=tmp" });
    assert_eq!(
        last(
            &jobspec(nodes(6), json!({ "system": system })),
            "job.json --requires absent"
        ),
        "it fits without the constraint absent: leave out --requires absent"
    );
    let constraints = json!({ "properties": ["absent", "^other"], "ranks": ["0-9"] });
    assert_eq!(
        last(
            &jobspec(
                nodes(6),
                json!({ "system": { "constraints": constraints } })
            ),
            "job.json"
        ),
        r#"it fits without the constraint absent: in job.json, set attributes.system.constraints to {"and":[{"properties":["^other"]},{"ranks":["0-9"]}]}"#
    );
}

#[test]
fn a_queue_that_is_too_small_gives_way_to_one_that_is_not() {
    let queues = json!({ "a": { "hosts": "node[0-1]" }, "b": { "hosts": "node[2-4]" }, "c": { "hosts": "node[5-15]" } });
    let policy = json!({ "jobspec": { "defaults": { "system": { "queue": "a" } } } });
    let files = [("config.json", json!({ "queues": queues, "policy": policy }))];
    for (request, queue) in [("-N 6", "a"), ("-N 6 -q b", "b")] {
        let command = format!("solve {SMALL} -c config.json {request}");
        assert_eq!(
            fixes(&files, &command)[1],
            format!("it fits without the queue {queue}: -q c")
        );
    }
}

#[test]
fn a_workloads_job_is_fixed_by_its_keys() {
    let size = |job: Value, more: &[(&str, Value)]| {
        let workload = [("jobs.json", json!({ "jobs": [{ "nodes": 1 }, job] }))];
        let command = format!("size {SMALL} jobs.json --find headroom");
        let messages = fixes(&[&workload, more].concat(), &command);
        messages[0].split_once(": ").unwrap().1.to_owned()
    };
    assert_eq!(
        size(json!({ "nodes": 1, "dw": XFS }), &[]),
        "in jobs.json, set jobs[1].dw to [\"#DW jobdw type=xfs capacity=3999GiB name=ckpt\"]"
    );
    assert_eq!(
        size(json!({ "nodes": 6, "chassis": 1 }), &[]),
        "in jobs.json, set jobs[1].chassis to 2"
    );
    assert_eq!(
        size(json!({ "nodes": 1, "breakdowns": [osts(9000, 2)] }), &[]),
        format!(
            "in jobs.json, set jobs[1].breakdowns[0].allocationSets[0].minimumCapacity to {}",
            8000u64 << 30
        )
    );
    let wide = jobspec(
        json!([{ "type": "chassis", "count": 1, "with": nodes(6) }]),
        json!({}),
    );
    assert_eq!(
        size(json!({ "jobspec": "job.json" }), &wide),
        "in job.json, set resources[0].count to 2, and resources[0].with[0].count to 3"
    );
}

#[test]
fn a_stored_refusal_whose_fixes_have_no_rewrites_is_still_read() {
    let folder = Folder::new();
    let mut refusal = folder.json(&format!("solve {SMALL} -N 20"));
    let fix = refusal["why"]["fixes"][0].as_object_mut().unwrap();
    assert!(fix.remove("rewrites").is_some());
    folder.write("old.json", refusal.to_string());
    assert_eq!(
        folder.json(&format!("solve {SMALL} --busy old.json -N 16"))["status"],
        "optimal"
    );
}
