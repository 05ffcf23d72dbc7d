//! The history of a real Flux instance, exported as the docs say, and replayed on that instance's dump.

use crate::support::{Folder, root};
use itertools::Itertools;
use serde_json::Value;
use std::collections::BTreeMap;
use warren_model::Plan;
use warren_model::syntax::IdSet;

const CONFIG: &str = "
[resource]
noverify = true
norestrict = true
config = [
  {hosts = 'fake0', cores = '0-3', properties = ['debug']},
  {hosts = 'fake[1-3]', cores = '0-3', properties = ['batch']},
]
[queues]
debug.requires = ['debug']
batch.requires = ['batch']
[policy.jobspec.defaults.system]
queue = 'debug'
";

/// Five jobs run, one of them past the duration that it asked for. One is cancelled in the queue.
const JOBS: &str = "
flux queue start --all --quiet
flux run -q batch -N3 -t 1m true
flux run -q batch -N2 true
flux run -N1 true
flux run -q batch -n1 true
flux cancel $(flux submit -q batch -N1 --urgency=hold true)
extended=$(flux submit -q batch -N1 -t 5s --wait-event=start sleep 7)
flux update $extended duration=1h
flux job status $extended
flux queue drain
mkdir dump
flux resource R > dump/R.json
flux config get > dump/config.json
";

/// The queue, and how many nodes and cores.
type Placed = (String, u64, u64);

fn documented_export() -> String {
    let page = std::fs::read_to_string(root().join("docs/replay.md")).unwrap();
    let mut quoted = page.split('`');
    quoted
        .find(|text| text.starts_with("flux jobs -A"))
        .unwrap()
        .into()
}

fn as_run(job: &Value) -> (String, Placed) {
    let text = |key: &str| job[key].as_str().unwrap().to_owned();
    let count = |key: &str| job[key].as_u64().unwrap();
    (
        text("jobid"),
        (text("queue"), count("nnodes"), count("ncores")),
    )
}

/// The queue is told by the ranks, as `dump/R.json` gives them to the queues.
fn as_replayed(line: &str, properties: &Value) -> (String, Placed) {
    let line: Value = serde_json::from_str(line).unwrap();
    let plan: Plan = serde_json::from_value(line["plan"].clone()).unwrap();
    let entries = plan.r.unwrap().execution.entries;
    let ranks = entries
        .iter()
        .flat_map(|entry| entry.rank.iter())
        .collect_vec();
    let cores = entries
        .iter()
        .map(|entry| entry.rank.len() * entry.children.core.len());
    let holds_all = |queue: &&str| {
        let members: IdSet = properties[queue].as_str().unwrap().parse().unwrap();
        ranks.iter().all(|&rank| members.contains(rank))
    };
    let queue = ["debug", "batch"].into_iter().filter(holds_all).join("");
    let name = line["name"].as_str().unwrap().into();
    (name, (queue, ranks.len() as u64, cores.sum()))
}

pub fn replays_in_the_same_queues() {
    let folder = Folder::new();
    folder.write("instance.toml", CONFIG);
    folder.write(
        "script.sh",
        format!("{JOBS}{} > jobs.json", documented_export()),
    );
    let start =
        "\"$WARREN_FLUX\" start --test-size=4 --test-hosts='fake[0-3]' --config-path=instance.toml";
    folder
        .sh(&format!("{start} timeout 120 sh -e script.sh"))
        .succeeds();
    let read = |name| serde_json::from_str::<Value>(&folder.read(name)).unwrap();
    let (history, r) = (read("jobs.json"), read("dump/R.json"));
    let listed = history["jobs"].as_array().unwrap();
    let ran = listed.iter().filter(|job| job.get("t_run").is_some());
    let ran: BTreeMap<_, _> = ran.map(as_run).collect();
    assert_eq!((listed.len(), ran.len()), (6, 5));

    let results = folder.json("replay -c dump jobs.json --plans plans.jsonl");
    let plans = folder.read("plans.jsonl");
    let replayed = plans
        .lines()
        .map(|line| as_replayed(line, &r["execution"]["properties"]));
    assert_eq!(replayed.collect::<BTreeMap<_, _>>(), ran);
    let counts = ["jobs", "completed", "timedOut"].map(|key| results[key].as_u64().unwrap());
    assert_eq!(counts, [5, 5, 0]);
}
