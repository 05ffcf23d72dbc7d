//! `warren plugins`, the jobspec that its command-line plugin asks for, and its Python tests.

use crate::support::{Folder, root};
use serde_json::{Value, json};

#[test]
fn the_launcher_passes_its_tests() {
    let tests = root().join("cli/tests/python");
    let ran = Folder::new().sh(&format!(
        "python3 -B -m unittest discover -s '{}' -p 'test_*.py'",
        tests.display()
    ));
    assert!(
        ran.code == 0 && !ran.stderr.contains("Ran 0 tests"),
        "{}",
        ran.stderr
    );
}

#[test]
fn three_files_are_written_that_need_no_other() {
    let folder = Folder::new();
    assert_eq!(
        folder.sh("warren plugins new/place").succeeds(),
        "new/place/coral2_warren.py\nnew/place/warren_validator.py\nnew/place/warren_request.py\n"
    );
    assert_eq!(folder.sh("ls -A new/place").succeeds().lines().count(), 3);
    assert_eq!(
        folder
            .sh("grep -E '(from|import) warren_' new/place/*")
            .code,
        1
    );
    folder.sh("python3 -m py_compile new/place/*.py").succeeds();
}

#[test]
fn only_warrens_own_files_are_replaced() {
    let folder = Folder::new();
    folder.sh("warren plugins out").succeeds();
    let launcher = folder.read("out/coral2_warren.py");
    folder
        .sh("echo older >> out/coral2_warren.py; warren plugins out")
        .succeeds();
    assert_eq!(folder.read("out/coral2_warren.py"), launcher);

    folder.write("out/warren_request.py", "mine");
    let ran = folder.sh("rm out/coral2_warren.py; warren plugins out");
    assert_eq!(ran.code, 2);
    assert!(
        ran.stderr.contains("out/warren_request.py")
            && ran.stderr.contains("warren did not write it")
    );
    assert_eq!(folder.read("out/warren_request.py"), "mine");
    assert!(!folder.path().join("out/coral2_warren.py").exists());
}

#[test]
fn a_file_is_no_folder_for_plugins() {
    let ran = Folder::new().sh("warren plugins machine.yaml");
    assert_eq!(ran.code, 2);
    assert!(
        ran.stderr.contains("machine.yaml") && ran.stderr.contains("cannot write"),
        "{ran:?}"
    );
}

/// The jobspec for any nodes, or the note on why there is none.
fn unpinned(folder: &Folder, request: &str) -> Result<Value, String> {
    let plan = folder.json(&format!("solve {request} --unpinned --out out"));
    match std::fs::read(folder.path().join("out/jobspec.json")) {
        Ok(bytes) => Ok(serde_json::from_slice(&bytes).unwrap()),
        Err(_) => Err(plan["notes"].to_string()),
    }
}

#[test]
fn an_unpinned_jobspec_keeps_only_the_requests_own_constraints() {
    let folder = Folder::new();
    let system = |request| unpinned(&folder, request).unwrap()["attributes"]["system"].take();
    let plain = system("-c site -q batch -N 2-4");
    assert_eq!(
        (&plain["queue"], plain.get("constraints")),
        (&json!("batch"), None)
    );
    assert_eq!(
        system("-c site -q batch -N 2 --requires 'rank:0-5 or batch' --exclude burrow2")["constraints"],
        json!({ "and": [
            { "not": [{ "hostlist": ["burrow2"] }] },
            { "or": [{ "ranks": ["0-5"] }, { "properties": ["batch"] }] },
        ] })
    );
}

#[test]
fn an_unpinned_jobspec_names_its_chassis() {
    let jobspec = unpinned(&Folder::new(), "-c tuolumne -N 12 --chassis 3").unwrap();
    let (top, node) = (
        &jobspec["resources"][0],
        &jobspec["resources"][0]["with"][0],
    );
    assert_eq!(
        (&top["type"], &top["count"]),
        (&json!("chassis"), &json!(3))
    );
    assert_eq!((&node["type"], &node["count"]), (&json!("node"), &json!(4)));
}

#[test]
fn what_only_the_nodes_could_say_has_no_unpinned_jobspec() {
    let folder = Folder::new();
    folder.write(
        "unlike.yaml",
        "{kind: Machine, version: 1, chassis: [{cores: 4, memory: 1TiB}, {cores: 4, memory: 2TiB}]}",
    );
    for (request, reason) in [
        (
            "-c tuolumne -N 17 --chassis 2",
            "equal numbers in shared chassis",
        ),
        (
            "-c machine.yaml --shape rack=2/node=2",
            "equal numbers in shared chassis",
        ),
        (
            "-c unlike.yaml --shape 'node/[core=4;memory=1500]'",
            "nodes are not all alike",
        ),
    ] {
        let note = unpinned(&folder, request).unwrap_err();
        assert!(note.contains(reason), "{request}: {note}");
    }
}
