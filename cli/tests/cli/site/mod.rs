//! A site's files and a request, read as Flux and NNF read them.

mod config;
mod directives;
mod layouts;
mod policy;
mod requests;
mod running;

use crate::support::Folder;
use serde_json::{Value, json};

const GIB: u64 = 1 << 30;

fn xfs(gib: u64) -> String {
    format!("--dw '#DW jobdw type=xfs capacity={gib}GiB name=work'")
}

/// An R whose hosts have four cores each.
fn resource_set(ranks: &str, hosts: &str) -> Value {
    json!({"version": 1, "execution": {"R_lite": [{"rank": ranks, "children": {"core": "0-3"}}], "nodelist": [hosts]}})
}

/// Four nodes, e0 to e3, with two on each of the rabbits hare0 and hare1, which have 1,000 GiB.
fn small_site() -> Folder {
    let folder = Folder::new();
    folder.sh("mkdir s").succeeds();
    folder.write("s/R.json", resource_set("0-3", "e[0-3]").to_string());
    let rabbit = |hosts| json!({"hostlist": hosts, "capacity": 1000 * GIB});
    let mapping = json!({"rabbits": {"hare0": rabbit("e[0-1]"), "hare1": rabbit("e[2-3]")}});
    folder.write("s/mapping.json", mapping.to_string());
    folder
}

fn servers(name: &str, label: &str, gib: u64, rabbit: &str, count: u64) -> String {
    let set = json!({"label": label, "allocationSize": gib * GIB, "storage": [{"name": rabbit, "allocationCount": count}]});
    json!({"kind": "Servers", "metadata": {"name": name}, "spec": {"allocationSets": [set]}})
        .to_string()
}

/// A whole jobspec with one task, on the slot `task`.
fn jobspec(resources: Value, system: Value) -> String {
    let task = json!({"command": ["app"], "slot": "task", "count": {"per_slot": 1}});
    json!({"version": 1, "resources": [resources], "tasks": [task], "attributes": {"system": system}}).to_string()
}

fn slots(count: u64, cores: u64) -> Value {
    json!({"type": "slot", "count": count, "label": "task", "with": [{"type": "core", "count": cores}]})
}

fn nodes(count: u64) -> Value {
    json!({"type": "node", "count": count, "exclusive": true, "with": [slots(1, 1)]})
}

fn hosts(plan: &Value) -> &str {
    plan["R"]["execution"]["nodelist"][0]
        .as_str()
        .unwrap_or_else(|| panic!("{plan}"))
}

fn has_note(plan: &Value, words: &str) -> bool {
    let mut notes = plan["notes"].as_array().into_iter().flatten();
    notes.any(|note| note.as_str().unwrap().contains(words))
}

impl Folder {
    #[track_caller]
    fn refuses(&self, arguments: &str, words: &str) {
        let ran = self.sh(&format!("warren {arguments}"));
        assert!(
            ran.code == 2 && ran.stderr.contains(words),
            "{arguments}: {ran:?}"
        );
    }

    /// What a command that succeeds says on standard error.
    #[track_caller]
    fn remarks(&self, arguments: &str) -> String {
        self.sh(&format!("warren {arguments} 2>&1 >/dev/null"))
            .succeeds()
    }

    /// The GiB that are free on each rabbit.
    fn free_gib(&self, arguments: &str) -> Vec<u64> {
        let shown = self.json(&format!("show {arguments}"));
        let rabbits = shown["rabbits"].as_array().unwrap().iter();
        rabbits
            .map(|rabbit| rabbit["free"].as_u64().unwrap() / GIB)
            .collect()
    }
}
