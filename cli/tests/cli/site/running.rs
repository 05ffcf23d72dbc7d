//! Fluxion's graph, what running jobs hold, and what is down.

use super::*;

/// An R for the nodes of `small_site` from 0 to `last`, with so many `ssd` of 200 GiB in each of their chassis.
pub(super) fn with_graph(last: u64, ssds: u64, names_rabbits: bool) -> String {
    let vertex = |kind: &str, path: String| json!({"metadata": {"type": kind, "paths": {"containment": path}}});
    let mut vertices = vec![vertex("cluster", "/c".into())];
    for rank in 0..=last {
        let parent = format!("/c/chassis{}", rank / 2);
        if rank % 2 == 0 {
            let mut chassis = vertex("chassis", parent.clone());
            if names_rabbits {
                chassis["metadata"]["properties"] = json!({"rabbit": format!("hare{}", rank / 2)});
            }
            vertices.push(chassis);
            vertices.extend((0..ssds).map(|id| vertex("ssd", format!("{parent}/ssd{id}"))));
            vertices
                .iter_mut()
                .rev()
                .take(ssds as usize)
                .for_each(|ssd| ssd["metadata"]["size"] = 200.into());
        }
        vertices.push(vertex("node", format!("{parent}/e{rank}")));
    }
    let mut r = resource_set(&format!("0-{last}"), &format!("e[0-{last}]"));
    r["scheduling"] = json!({"graph": {"nodes": vertices}});
    r.to_string()
}

fn site_with_graph() -> Folder {
    let folder = small_site();
    folder.write("s/R.json", with_graph(3, 4, true));
    folder
}

#[test]
fn a_prediction_takes_its_chunks_from_the_graph() {
    // Four chunks of 200 GiB, although the mapping has 1,000.
    let folder = site_with_graph();
    let status = |gib, flags| {
        folder.json(&format!("solve -c s -N 4 --as-flux {flags} {}", xfs(gib)))["status"].clone()
    };
    assert_eq!(status(399, ""), "optimal");
    assert_eq!(status(401, ""), "never");
    assert_eq!(status(399, "--chunks 3"), "never");
}

#[test]
fn the_ssds_of_a_running_job_count_once_with_its_servers() {
    let folder = site_with_graph();
    for names_rabbits in [true, false] {
        folder.write("job.json", with_graph(0, 3, names_rabbits));
        assert_eq!(folder.free_gib("-c s --busy job.json"), [400, 1000]);
    }
    folder.sh("cp job.json again.json").succeeds();
    assert_eq!(
        folder.free_gib("-c s --busy job.json --busy again.json"),
        [400, 1000]
    );
    folder.write("own.json", servers("fluxjob-5-0", "xfs", 250, "hare0", 1));
    folder.write("more.json", servers("fluxjob-5-1", "raw", 10, "hare0", 1));
    for flag in ["-c", "--busy"] {
        let given = format!("-c s --busy job.json {flag} own.json {flag} more.json");
        assert_eq!(folder.free_gib(&given), [740, 1000]);
        // Fluxion has one chunk left there.
        let status = |gib| {
            folder.json(&format!("solve {given} -N 3 --as-flux {}", xfs(gib)))["status"].clone()
        };
        assert_eq!([status(199), status(201)], ["optimal", "busy"]);
    }
    folder.write("other.json", servers("fluxjob-6-0", "xfs", 50, "hare0", 2));
    assert_eq!(
        folder.free_gib("-c s --busy job.json -c other.json"),
        [300, 1000]
    );
}

#[test]
fn a_job_is_not_in_its_own_way() {
    let folder = site_with_graph();
    folder.write("job.json", with_graph(1, 4, true));
    let status = |flags: &str| {
        folder.json(&format!("solve -c s --on job.json {flags} {}", xfs(390)))["status"].clone()
    };
    assert_eq!(status("--busy job.json"), "optimal");
    folder.write(
        "s/own.json",
        servers("fluxjob-31-0", "xfs", 390, "hare0", 2),
    );
    assert_eq!(status("--name fluxjob-31 --out plan"), "optimal");
    assert_eq!(status("--name fluxjob-32"), "busy");
    let check = format!(
        "warren check -c s --on job.json --name fluxjob-31 {} --plan plan/plan.json",
        xfs(390)
    );
    folder.sh(&check).succeeds();
}

#[test]
fn idle_forgets_jobs_and_keeps_what_lasts_and_what_is_down() {
    let folder = small_site();
    folder.write("s/job.json", servers("fluxjob-2-0", "xfs", 100, "hare0", 2));
    let lasting =
        "--dw '#DW create_persistent type=xfs capacity=50GiB name=kept' --requires host:e3";
    folder.write(
        "plan.json",
        folder
            .json(&format!("solve -c s -N 1 {lasting}"))
            .to_string(),
    );
    let given = "-c s --busy plan.json --down e0";
    assert_eq!(folder.free_gib(given), [800, 949]);
    assert_eq!(folder.free_gib(&format!("{given} --idle")), [1000, 949]);
    assert_eq!(
        hosts(&folder.json(&format!("solve {given} --idle -N 1+"))),
        "e[1-3]"
    );
}

#[test]
fn a_drained_broker_costs_a_rabbit_only_its_cores() {
    let folder = small_site();
    folder.write("s/R.json", resource_set("0-4", "e[0-3],hare1").to_string());
    folder.write("drained.txt", "hare1\n");
    folder.write("drained.json", resource_set("4", "hare1").to_string());
    let status = |down: &str, request: &str| {
        folder.json(&format!("solve -c s --down {down} {request}"))["status"].clone()
    };
    for file in ["drained.txt", "drained.json"] {
        assert_eq!(status(file, &format!("-N 4 {}", xfs(5))), "optimal");
        assert_eq!(status(file, "--shape storage_node/core"), "busy");
    }
    assert_eq!(status("hare1", &format!("-N 4 {}", xfs(5))), "busy");
}

#[test]
fn a_host_that_is_down_takes_all_its_ranks() {
    let folder = Folder::new();
    folder.write("R.json", resource_set("0-4", "a,b,a,b,a").to_string());
    folder.write("one.json", resource_set("2", "a").to_string());
    let free = |down: &str| {
        folder.json(&format!("show -c R.json --down {down}"))["nodes"]["free"]["count"].clone()
    };
    assert_eq!([free("a"), free("one.json")], [2, 4]);
}

#[test]
fn show_gives_a_rabbits_own_state_and_the_labels_that_matter() {
    let folder = small_site();
    let labels = "{dataworkflowservices.github.io/owner.uid: u, dataworkflowservices.github.io/storage: Rabbit, tier: hot}";
    let storage = |name, state, status| {
        format!(
            "{{kind: Storage, metadata: {{name: {name}, labels: {labels}}}, spec: {{state: {state}}}, status: {{status: {status}}}}}\n---\n"
        )
    };
    folder.write(
        "s/dws.yaml",
        storage("hare0", "Enabled", "Fenced") + &storage("hare1", "Disabled", "Ready"),
    );
    let shown = folder.sh("warren show -c s").succeeds();
    let row = |name| shown.lines().find(|line| line.contains(name)).unwrap();
    assert!(
        row("hare0").contains(" Fenced ") && row("hare1").contains(" Disabled "),
        "{shown}"
    );
    assert!(row("hare0").ends_with("  tier=hot"), "{shown}");
}
