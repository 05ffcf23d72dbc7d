//! Ranks, exclusions, match policies and candidates.

use super::*;

const HOSTS: &str = "[[resource.config]]\nhosts = 'w[1-3]'\ncores = '0-3'\n[[resource.config]]\nhosts = 'head'\ncores = '0-1'\n";

#[test]
fn ranks_follow_the_brokers_in_whichever_file_they_stand() {
    let folder = Folder::new();
    folder.sh("mkdir conf").succeeds();
    folder.write(
        "conf/resource.toml",
        format!("[resource]\nexclude = '0'\n{HOSTS}"),
    );
    folder.write(
        "conf/bootstrap.toml",
        "[bootstrap]\nhosts = [{host = 'head'}, {host = 'w[1-3]'}, {host = 'w2', parent = 'w1'}]",
    );
    folder.write("live.json", resource_set("1-3", "w[1-3]").to_string());
    // As `resource.path` names it, before Flux ranks it.
    folder.write("encoded.json", resource_set("0-2", "w[1-3]").to_string());
    for more in ["", "-c live.json", "-c encoded.json"] {
        let plan = folder.json(&format!("solve -c conf {more} -N 1+"));
        assert_eq!(hosts(&plan), "w[1-3]");
        assert_eq!(plan["R"]["execution"]["R_lite"][0]["rank"], "1-3");
    }
    folder.write(
        "conf/bootstrap.toml",
        "[bootstrap]\nhosts = [{host = 'head'}, {host = 'w[1-2]'}]",
    );
    folder.refuses("show -c conf", "w3 is not in bootstrap.hosts");
}

#[test]
fn an_exclusion_that_matches_nothing_is_not_passed_over() {
    let folder = small_site();
    for typo in ["w30", "4"] {
        folder.write(
            "flux.toml",
            format!("[resource]\nexclude = '{typo}'\n{HOSTS}"),
        );
        folder.refuses("show -c flux.toml", &format!("no host or rank {typo}"));
    }
    folder.write("s/flux.toml", "[resource]\nexclude = 'e[3-4]'");
    assert!(
        folder
            .remarks("show -c s")
            .contains("resource.exclude has e4,")
    );
    assert_eq!(hosts(&folder.json("solve -c s -N 1+")), "e[0-2]");
}

#[test]
fn keys_that_are_not_applied_are_named() {
    let folder = small_site();
    let config = "[queues.big]\nhosts = 'e[2-5]'\nrequire = ['x']\n[rabbit.policy.maximums]\nxsf = 5\n[ingest.frobnicator]\nplugins = ['defaults', 'local.py']";
    folder.write("s/flux.toml", config);
    let remarks = folder.remarks("show -c s");
    for words in [
        "has e[4-5]",
        "queues.big.require ",
        "maximums.xsf",
        "has local.py",
    ] {
        assert!(remarks.contains(words), "{words}: {remarks}");
    }
    folder.write("s/flux.toml", "[policy.limits]\njob-size.max.nodes = 2");
    folder.refuses("show -c s", "policy.limits.job-size.max");
}

#[test]
fn a_node_exclusive_match_policy_gives_whole_nodes() {
    let folder = small_site();
    for policy in ["hinodex", "policy=low node_exclusive=true"] {
        folder.write(
            "s/sched.toml",
            format!("[sched-fluxion-resource]\nmatch-policy = '{policy}'"),
        );
        let copies =
            |request: &str| folder.json(&format!("fit -c s --shape {request}"))["copies"].clone();
        assert_eq!(copies("slot=1/core=1"), 16);
        assert_eq!(copies("slot=1/core=1 --as-flux"), 4);
        assert_eq!(copies("slot=3/core=2 --as-flux"), 2);
        assert_eq!(copies("node=1/slot=1/core=1 --as-flux"), 4);
    }
    let plan = folder.json("solve -c s --shape slot=1+/core=3 --as-flux");
    assert_eq!(plan["R"]["execution"]["nslots"], 4);
    assert!(has_note(
        &folder.json("solve -c s --shape slot=1/core=1"),
        "match policy"
    ));
}

#[test]
fn flux_keeps_an_unlinked_node_for_plain_jobs_if_told_to() {
    let folder = small_site();
    folder.write("s/storage.yaml", "{kind: Storage, metadata: {name: hare0}, status: {status: Ready, capacity: 1000GiB, access: {computes: [{name: e1, status: Offline}]}}}");
    assert_eq!(
        hosts(&folder.json("solve -c s -N 1+ --as-flux")),
        "e[0,2-3]"
    );
    folder.write("s/flux.toml", "[rabbit]\ndrain_compute_nodes = false");
    assert_eq!(hosts(&folder.json("solve -c s -N 1+ --as-flux")), "e[0-3]");
    assert_eq!(
        hosts(&folder.json(&format!("solve -c s -N 1+ --as-flux {}", xfs(5)))),
        "e[0,2-3]"
    );
}

#[test]
fn a_candidate_outranks_the_dump_key_by_key() {
    let folder = small_site();
    let status = |flags: &str| folder.json(&format!("solve -c s {flags}"))["status"].clone();
    folder.write(
        "s/flux.toml",
        "[rabbit.policy.maximums]\nxfs = 50\n[policy.limits]\njob-size.max.nnodes = 2",
    );
    folder.write("next.toml", "[rabbit.policy.maximums]\nxfs = 200");
    folder.refuses("show -c s -c next.toml", "--override");
    assert_eq!(status(&format!("-N 2 {}", xfs(100))), "never");
    assert_eq!(
        status(&format!("-N 2 {} --override next.toml", xfs(100))),
        "optimal"
    );
    assert_eq!(status("-N 3 --override next.toml"), "never");
    folder.write(
        "next.toml",
        "[[resource.config]]\nhosts = 'e[0-3]'\ncores = '0-7'",
    );
    assert_eq!(
        status("--shape slot=1/core=8 --override next.toml"),
        "optimal"
    );
    folder.refuses(
        "show -c s --override s/R.json",
        "expected Flux's configuration",
    );
}

#[test]
fn a_candidate_profile_can_become_the_default() {
    let folder = small_site();
    let profile = |name, padding| {
        format!(
            "{{kind: NnfStorageProfile, metadata: {{name: {name}}}, data: {{default: true, xfsStorage: {{allocationPadding: {padding}}}}}}}"
        )
    };
    folder.write("s/profile.yaml", profile("now", "1GiB"));
    for name in ["now", "next"] {
        folder.write("next.yaml", profile(name, "3GiB"));
        let plan = folder.json(&format!("solve -c s -N 1 {} --override next.yaml", xfs(10)));
        assert_eq!(
            plan["servers"][0]["spec"]["allocationSets"][0]["allocationSize"],
            13 * GIB
        );
    }
}
