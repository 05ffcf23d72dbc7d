//! What is taken as a request, and what is not.

use super::*;

#[test]
fn a_file_that_is_no_request_is_refused() {
    let folder = small_site();
    let workflow = "{apiVersion: v1, kind: Workflow, metadata: {name: w}}";
    for content in [
        workflow,
        "{kind: Computes, metadata: {name: w}}",
        "{kind: List, items: []}",
        "# nothing",
    ] {
        folder.write("given.yaml", content);
        folder.refuses("solve -c s -N 1 given.yaml", "given.yaml");
    }
    folder.write(
        "both.yaml",
        format!("{workflow}\n---\nresources: [{{type: node, count: 1}}]"),
    );
    assert!(has_note(
        &folder.json("solve -c s both.yaml ./both.yaml"),
        "passed over"
    ));
}

#[test]
fn a_count_is_no_list() {
    let folder = small_site();
    folder.write("job.yaml", "resources: [{type: node, count: [2, 3]}]");
    folder.refuses("solve -c s job.yaml", "resources[0].count");
    folder.write("job.yaml", "resources: [{type: node, count: '2,3'}]");
    assert_eq!(hosts(&folder.json("solve -c s job.yaml")), "e[0-2]");
}

#[test]
fn a_task_that_names_no_slot_runs_on_the_only_one() {
    let folder = small_site();
    let labelled = |label: &str| json!({"type": "slot", "count": 3, "label": label, "with": [{"type": "core", "count": 1}]});
    folder.write(
        "job.json",
        jobspec(labelled("main"), json!({"duration": 9})),
    );
    let plan = folder.json("solve -c s job.json");
    assert_eq!(plan["R"]["execution"]["nslots"], 3);
    assert!(has_note(&plan, "the only one, \"main\""));
    let two = json!({"type": "node", "count": 1, "with": [labelled("a"), labelled("b")]});
    folder.write("job.json", jobspec(two, json!({"duration": 9})));
    folder.refuses("solve -c s job.json", "no slot has the label");
}

#[test]
fn a_duration_needs_its_unit() {
    let folder = small_site();
    folder.refuses(
        "solve -c s -N 1 -t 45",
        "45m for minutes, as `flux run` reads it, or 45s",
    );
    folder
        .sh("warren solve -c s -N 1 -t 0; warren solve -c s -N 1 -t inf")
        .succeeds();
}

#[test]
fn exclude_keeps_a_job_off_nodes_and_its_storage_off_rabbits() {
    let folder = small_site();
    assert_eq!(
        hosts(&folder.json("solve -c s -N 1+ --exclude e1,hare0")),
        "e[0,2-3]"
    );
    assert_eq!(
        hosts(&folder.json(&format!("solve -c s -N 1+ --exclude hare0 {}", xfs(5)))),
        "e[2-3]"
    );
    folder.write("job.json", resource_set("0", "e0").to_string());
    let lustre = "--on job.json --anywhere --dw '#DW jobdw type=lustre capacity=50GiB name=work'";
    let plan = folder.json(&format!("solve -c s {lustre} --exclude hare0 --out plan"));
    assert!(plan["status"] == "optimal" && !plan["servers"].to_string().contains("hare0"));
    let check = folder.sh(&format!(
        "warren check -c s {lustre} --exclude hare1 --plan plan/plan.json"
    ));
    assert!(
        check.code == 1 && check.stdout.contains("--exclude hare1"),
        "{check:?}"
    );
    let refused = folder.json(&format!("solve -c s -N 3 --exclude hare0 {}", xfs(5)));
    assert_eq!(refused["status"], "never");
    assert!(
        refused["why"]["causes"]
            .to_string()
            .contains("1 of 2 rabbits")
    );
    assert_eq!(
        folder.json(&format!("fit -c s -N 1 --exclude hare0 {}", xfs(5)))["bound"],
        2
    );
    folder.refuses("solve -c s -N 1 --exclude e9", "no node or rabbit named e9");
}

#[test]
fn a_constraint_on_a_rabbit_or_an_unknown_host_gets_a_note() {
    let folder = small_site();
    for query in ["host:hare0", "-host:hare0"] {
        assert!(has_note(
            &folder.json(&format!("solve -c s -N 1 --requires={query}")),
            "rabbit hare0"
        ));
    }
    assert!(has_note(
        &folder.json("solve -c s -N 1 --requires=-host:e[3-5]"),
        "e[4-5], which the machine lacks"
    ));
    assert!(
        folder
            .remarks("fit -c s -N 1 --requires=-host:hare0")
            .contains("rabbit hare0")
    );
}
