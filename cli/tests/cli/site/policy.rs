//! Queues, their defaults and their limits.

use super::*;

const CONFIG: &str = "
[policy.limits]
duration = '4h'
job-size.max.ncores = 6
[queues.short]
policy.jobspec.defaults.system.duration = '10m'
policy.limits.job-size.max.nnodes = 2
[queues.rush]
parent = 'short'
policy.limits.duration = '20m'
[queues.wide]
policy.limits.duration = '0'
policy.limits.job-size = {min.nnodes = 3, max.ncores = -1}
";

fn limited_site() -> Folder {
    let folder = small_site();
    folder.write("s/flux.toml", CONFIG);
    folder
}

#[test]
fn limits_are_a_policy_cause() {
    let folder = limited_site();
    let cases = [
        ("-q short -N 2", None),
        (
            "-q short -N 3",
            Some("asks for 3 nodes, and the queue short allows 2"),
        ),
        (
            "-q short -N 1 -t 241m",
            Some("asks for 241m, and the queue short allows 4h"),
        ),
        ("-q short --shape slot=7/core", Some("asks for 7 cores")),
        // Flux counts only the nodes that a job names.
        ("-q short --shape slot=2/core=3", None),
        ("-q rush -N 3", Some("the queue rush allows 2")),
        ("-q rush -N 1 -t 21m", Some("allows 20m")),
        ("-q wide -N 2", Some("requires at least 3")),
        ("-q wide --shape node=4/slot=4/core -t 99d", None),
    ];
    for (request, cause) in cases {
        let plan = folder.json(&format!("solve -c s {request}"));
        assert_eq!(
            plan["status"],
            cause.map_or("optimal", |_| "never"),
            "{request}"
        );
        if let Some(cause) = cause {
            let found = &plan["why"]["causes"][0];
            assert_eq!(found["constraint"], "policy");
            assert!(
                found["message"].as_str().unwrap().contains(cause),
                "{found}"
            );
        }
    }
}

#[test]
fn limits_cap_ranges_and_parents() {
    let folder = limited_site();
    assert_eq!(hosts(&folder.json("solve -c s -q short -N 1+")), "e[0-1]");
    let plan = folder.json("solve -c s -q short --shape slot=1+/core=2");
    assert_eq!(plan["R"]["execution"]["nslots"], 3);
    assert_eq!(
        folder.json("solve -c s -q wide -N 1+ --down e[0-1]")["status"],
        "busy"
    );
    folder.write("lift.toml", "[policy.limits]\njob-size.max.ncores = -1");
    folder.write(
        "across.yaml",
        "resources: [{type: core, count: 12, across: {type: node, count: 1+}}]",
    );
    let plan = folder.json("solve -c s --override lift.toml -q short across.yaml");
    assert_eq!(
        plan["why"]["causes"][0]["message"],
        "the queue short allows a job at most 2 nodes"
    );
}

#[test]
fn a_submission_needs_a_queue_and_a_duration_and_a_sketch_gets_a_note() {
    let folder = limited_site();
    let solve = |system| {
        folder.write("job.json", jobspec(nodes(1), system));
        folder.json("solve -c s job.json --start 100 --as-flux")
    };
    let plan = solve(json!({"duration": 0, "queue": "rush"}));
    assert_eq!(plan["R"]["execution"]["expiration"], 700.0);
    assert_eq!(
        solve(json!({"duration": 60}))["why"]["causes"][0]["constraint"],
        "policy"
    );
    assert!(has_note(
        &folder.json("solve -c s -N 1"),
        "no default queue"
    ));
    folder.write("s/flux.toml", "[policy.limits]\nduration = '1h'");
    assert_eq!(
        solve(json!({"duration": 0}))["why"]["causes"][0]["message"],
        "the job has no time limit, and the site allows 1h"
    );
    let sketch = folder.json("solve -c s -N 1 --start 100");
    assert!(has_note(&sketch, "its limit of 1h"));
    assert_eq!(sketch["R"]["execution"]["expiration"], 3700.0);
}

#[test]
fn a_job_that_runs_already_is_not_judged_again() {
    let folder = limited_site();
    folder.write("job.json", resource_set("0-3", "e[0-3]").to_string());
    let plan = folder.json(&format!("solve -c s -q short --on job.json {}", xfs(5)));
    assert_eq!(plan["status"], "optimal");
}

#[test]
fn allow_rabbits_lets_a_job_out_of_its_queue_onto_them() {
    let folder = small_site();
    let mut r = resource_set("0-4", "e[0-3],hare1");
    r["execution"]["properties"] = json!({"work": "0-3", "rabbit": "4"});
    folder.write("s/R.json", r.to_string());
    folder.write("s/flux.toml", "[queues.work]\nrequires = ['work']");
    let on_rabbit =
        json!({"type": "storage_node", "count": 1, "with": [{"type": "core", "count": 1}]});
    let tree = json!({"type": "chassis", "count": 1, "with": [nodes(1), on_rabbit]});
    for (allowed, status) in [(true, "optimal"), (false, "never")] {
        let system = json!({"duration": 9, "queue": "work", "allow_rabbits": allowed, "dw": "#DW jobdw type=xfs capacity=9GiB name=aa"});
        folder.write("job.json", jobspec(tree.clone(), system));
        assert_eq!(folder.json("solve -c s job.json")["status"], status);
    }
}
