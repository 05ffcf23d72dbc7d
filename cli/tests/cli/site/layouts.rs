//! How many OSTs a job gets and where, and the charge that holds a job on chosen nodes.

use super::*;

const SITE: &str = "-c chassis=3,nodes=16,cores=4,capacity=36TiB";

fn lustre(capacity: &str) -> String {
    format!("--dw '#DW jobdw type=lustre capacity={capacity} name=work'")
}

/// The allocations on each rabbit, for the first set of this label in each Servers.
fn counts(plan: &Value, label: &str) -> Vec<Vec<u64>> {
    let of = |servers: &Value| {
        let mut sets = servers["spec"]["allocationSets"].as_array()?.iter();
        let storage = sets.find(|set| set["label"] == label)?["storage"].as_array()?;
        storage
            .iter()
            .map(|on| on["allocationCount"].as_u64())
            .collect()
    };
    plan["servers"]
        .as_array()
        .unwrap()
        .iter()
        .filter_map(of)
        .collect()
}

/// A folder whose job.json has all the nodes of one chassis and one of the next.
fn seventeen_nodes() -> Folder {
    let folder = Folder::new();
    folder.write("job.json", resource_set("0-16", "node[0-16]").to_string());
    folder
}

#[test]
fn by_default_each_of_a_jobs_rabbits_gets_one_ost() {
    let folder = Folder::new();
    let osts = |flags: &str| {
        let plan = folder.json(&format!(
            "solve -c tuolumne -N 1000 {} {flags}",
            lustre("10TiB")
        ));
        counts(&plan, "ost").remove(0)
    };
    assert_eq!(osts(""), [1; 63]);
    // Halfway from 1 to 63.
    assert_eq!(osts("--scale 3"), [1; 32]);
    assert_eq!(osts("--scale 1"), [1]);
    assert_eq!(osts("--osts 70"), [1; 70]);
}

#[test]
fn file_systems_share_the_span_by_capacity() {
    let second = "--dw '#DW jobdw type=lustre capacity=1TiB name=other'";
    let plan = Folder::new().json(&format!(
        "solve -c tuolumne -N 160 {} {second}",
        lustre("3TiB")
    ));
    assert_eq!(counts(&plan, "ost"), [vec![1; 7], vec![1; 2]]);
}

#[test]
fn a_workload_gives_layouts_too() {
    let folder = Folder::new();
    let dw = "#DW jobdw type=lustre capacity=1TiB name=work";
    let jobs =
        json!({"jobs": [{"nodes": 64, "dw": dw, "osts": 6}, {"nodes": 64, "dw": dw, "scale": 1}]});
    folder.write("jobs.json", jobs.to_string());
    let packed = folder.json("pack -c tuolumne jobs.json");
    let osts = |job: usize| {
        counts(&packed["placed"][job]["plan"], "ost")
            .remove(0)
            .len()
    };
    assert_eq!((osts(0), osts(1)), (6, 1));
}

#[test]
fn a_layout_that_cannot_be_used_is_refused_or_noted() {
    let folder = Folder::new();
    folder.refuses(
        &format!("solve {SITE} -N 1 {} --scale 11", lustre("1TiB")),
        "from 1 to 10",
    );
    folder.refuses(
        &format!("solve {SITE} -N 1 {} --osts 0", lustre("1TiB")),
        "out of range",
    );
    let plan = folder.json(&format!("solve {SITE} -N 1 {} --osts 2", xfs(5)));
    assert!(has_note(&plan, "is not used"), "{plan}");
    let refused = folder.json(&format!("solve {SITE} -N 1 {} --osts 1", lustre("50TiB")));
    assert!(
        refused["why"]["fixes"].to_string().contains("--osts 2"),
        "{refused}"
    );
}

#[test]
fn a_job_on_chosen_nodes_stays_within_its_charge() {
    // Each node is charged two chunks of 1 TiB, so the second rabbit has room for only 2 TiB.
    let folder = seventeen_nodes();
    let job = format!("{SITE} --on job.json {}", lustre("30TiB"));
    assert_eq!(counts(&folder.json(&format!("solve {job}")), "ost"), [[1]]);
    let free = folder.json(&format!("solve {job} --anywhere --out free"));
    assert_eq!(counts(&free, "ost"), [[1, 1]]);
    folder
        .sh(&format!(
            "warren check {job} --anywhere --plan free/plan.json"
        ))
        .succeeds();
    let check = folder.sh(&format!("warren check {job} --plan free/plan.json"));
    assert!(
        check.code == 1 && check.stdout.contains("charged it 2 TiB"),
        "{check:?}"
    );
}

#[test]
fn osts_stack_least_where_the_charge_leaves_no_other_way() {
    // 32.5 TiB must use both charges. With 16 OSTs each is over 2 TiB, and 17 are 16 + 1.
    let folder = seventeen_nodes();
    let plan = folder.json(&format!(
        "solve {SITE} --on job.json {}",
        lustre("33280GiB")
    ));
    assert_eq!(counts(&plan, "ost"), [[16, 1]]);
    assert!(has_note(&plan, "stacked"), "{plan}");
    // With 16 + 8 nodes, the charges of 32 and 16 TiB take 2 + 1.
    folder.write("job.json", resource_set("0-23", "node[0-23]").to_string());
    let plan = folder.json(&format!("solve {SITE} --on job.json {}", lustre("45TiB")));
    assert_eq!(counts(&plan, "ost"), [[2, 1]]);
}

#[test]
fn the_charge_is_the_ssds_in_r() {
    let folder = small_site();
    folder.write("job.json", super::running::with_graph(1, 1, true));
    let solve = |gib| folder.json(&format!("solve -c s --on job.json {}", xfs(gib)));
    assert_eq!(solve(99)["status"], "optimal");
    // The padding takes two of these past the one ssd of 200 GiB.
    let refused = solve(100);
    assert_eq!(refused["status"], "never");
    let causes = refused["why"]["causes"].to_string();
    assert!(
        causes.contains("charged it, which is 200 GiB on hare0"),
        "{causes}"
    );
    assert_eq!(refused["why"]["fixes"][0]["value"], 99 * GIB);
}

#[test]
fn copies_are_not_held_to_one_charge() {
    let remarks = seventeen_nodes().remarks(&format!("fit {SITE} --on job.json {}", xfs(5)));
    assert!(remarks.contains("as with --anywhere"), "{remarks}");
}

#[test]
fn metadata_goes_to_the_rabbit_with_the_least() {
    let folder = Folder::new();
    folder.write("busy.json", servers("fluxjob-1-0", "mdt", 8, "rabbit0", 1));
    let dw = "--dw '#DW jobdw type=lustre capacity=1TiB name=work profile=external-mgs'";
    let plan = folder.json(&format!("solve {SITE} --busy busy.json -N 48 {dw}"));
    let sets = plan["servers"][0]["spec"]["allocationSets"]
        .as_array()
        .unwrap();
    let mdt = sets.iter().find(|set| set["label"] == "mdt").unwrap();
    assert_eq!(
        mdt["storage"],
        json!([{"name": "rabbit1", "allocationCount": 1}])
    );
}

#[test]
fn a_target_keeps_to_its_share_of_each_drive_where_a_later_job_may_come() {
    let folder = Folder::new();
    let status = |drives: usize, last: u64, gib: u64| {
        let links: Vec<_> = (0..2)
            .map(|node| json!({"name": format!("e{node}"), "status": "Ready"}))
            .collect();
        let devices = vec![json!({"capacity": 36 * 100 * GIB / drives as u64}); drives];
        let status = json!({"status": "Ready", "devices": devices, "access": {"computes": links}});
        let metadata =
            json!({"name": "hare", "labels": {"dataworkflowservices.github.io/storage": "Rabbit"}});
        folder.write(
            "hare.json",
            json!({"kind": "Storage", "metadata": metadata, "status": status}).to_string(),
        );
        // As under the launcher, the machine has only the job's nodes.
        let ranks = if last > 0 { "0-1" } else { "0" };
        folder.write(
            "job.json",
            resource_set(ranks, &format!("e[{ranks}]")).to_string(),
        );
        let job = format!(
            "-c job.json -c hare.json --on job.json {}",
            lustre(&format!("{gib}GiB"))
        );
        folder.json(&format!("solve {job}"))["status"].clone()
    };
    // Each node is charged 900 GiB, of which 16 drives in 18 have 800. The MGT takes 5.
    assert_eq!(status(16, 0, 890), "optimal");
    assert_eq!(status(18, 0, 890), "never");
    assert_eq!(status(18, 0, 801), "never");
    assert_eq!(status(18, 1, 1780), "optimal");
    // A charge of 800 leaves 711.
    assert_eq!(status(18, 0, 705), "optimal");
    assert_eq!(status(18, 0, 707), "never");
}
