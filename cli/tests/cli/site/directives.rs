//! The checks that nnf-sos and flux-coral2 make on `#DW`.

use super::*;

fn instance(name: &str, kind: &str, state: &str, metadata: &str) -> String {
    let servers = servers(
        name,
        if kind == "lustre" { "ost" } else { kind },
        10,
        "hare0",
        2,
    );
    format!(
        "{servers}\n---\n{{kind: PersistentStorageInstance, metadata: {{name: {name}, {metadata}}}, spec: {{fsType: {kind}}}, status: {{state: {state}}}}}\n---\n"
    )
}

fn site_with_instances() -> Folder {
    let folder = small_site();
    let all = [
        instance("home", "lustre", "Active", ""),
        instance("disk", "raw", "Active", ""),
        instance("sick", "lustre", "Degraded", ""),
        instance(
            "gone",
            "lustre",
            "Active",
            "deletionTimestamp: '2026-01-01T00:00:00Z'",
        ),
    ];
    folder.write("s/dws.yaml", format!("---\n{}", all.concat()));
    folder
}

/// Each case is directives, and the words of their refusal or nothing.
fn judge(folder: &Folder, cases: &[(&str, &str)]) {
    for (directives, refusal) in cases {
        let arguments = format!(
            "solve -c s -N 1 --dw '{}'",
            directives.replace("GFS", "#DW jobdw type=gfs2 capacity=9GiB name=my-fs")
        );
        match *refusal {
            "" => assert_eq!(folder.json(&arguments)["status"], "optimal"),
            words => folder.refuses(&arguments, words),
        }
    }
}

#[test]
fn directives_are_checked_alone_and_together() {
    judge(
        &site_with_instances(),
        &[
            ("GFS requires=user-container-auth,copy-offload", ""),
            ("GFS requires=offload", "requires=offload"),
            ("GFS requires=copy-offload,copy-offload", "once each"),
            ("#DWpersistentdw name=home", "no space follows"),
            (
                "GFS #DW copy_out source=$DW_JOB_my_fs/x destination=/g/#DWx",
                "",
            ),
            (
                "GFS #DW copy_out source=$DW_JOB_other destination=/g",
                "no jobdw named other",
            ),
            (
                "GFS #DW copy_in source=$DW_PERSISTENT_home destination=$DW_JOB_my_fs",
                "no persistentdw named home",
            ),
            (
                "#DW persistentdw name=disk #DW copy_in source=/g destination=$DW_PERSISTENT_disk",
                "which is raw",
            ),
            (
                "GFS #DW container name=cc profile=pp DW_JOB_in_put=my-fs",
                "",
            ),
            (
                "GFS #DW container name=cc profile=pp DW_JOB_in-put=my-fs",
                "does not take the key",
            ),
            (
                "GFS #DW container name=cc profile=pp DW_JOB_in=my_fs",
                "no jobdw named my_fs",
            ),
            (
                "#DW jobdw type=xfs capacity=9GiB name=aa #DW container name=cc profile=pp DW_JOB_in=aa",
                "which is xfs",
            ),
            (
                "#DW container name=c1 profile=pp #DW container name=c2 profile=pp",
                "several container",
            ),
            ("#DW persistentdw name=sick", "it is Degraded"),
            ("#DW persistentdw name=gone", "being deleted"),
        ],
    );
}

#[test]
fn paths_and_profiles_are_checked_where_the_dump_has_them() {
    let folder = site_with_instances();
    let unchecked = folder.json("solve -c s -N 1 --dw '#DW copy_in source=/a destination=/b'");
    assert!(has_note(&unchecked, "no LustreFileSystem"));
    let objects = "{kind: LustreFileSystem, metadata: {name: g}, spec: {mountRoot: /lus}}\n---\n{kind: NnfDataMovementProfile, metadata: {name: fast}}\n---\n{kind: NnfContainerProfile, metadata: {name: pp}, data: {storages: [{name: DW_JOB_in}, {name: DW_GLOBAL_out, optional: true}]}}";
    folder.write("s/services.yaml", objects);
    judge(
        &folder,
        &[
            (
                "GFS #DW copy_in source=/lus/a destination=$DW_JOB_my_fs profile=fast",
                "",
            ),
            (
                "GFS #DW copy_in source=/home/a destination=$DW_JOB_my_fs",
                "under /lus",
            ),
            (
                "GFS #DW copy_in source=/lus/a destination=$DW_JOB_my_fs profile=slow",
                "named slow",
            ),
            ("GFS #DW container name=cc profile=pp DW_JOB_in=my-fs", ""),
            ("GFS #DW container name=cc profile=qq", "named qq"),
            (
                "GFS #DW container name=cc profile=pp DW_GLOBAL_out=/lus",
                "needs DW_JOB_in",
            ),
            (
                "GFS #DW container name=cc profile=pp DW_JOB_in=my-fs DW_JOB_xx=my-fs",
                "no storage DW_JOB_xx",
            ),
        ],
    );
}

#[test]
fn flux_takes_any_directive_only_with_nodes_at_the_top() {
    let folder = site_with_instances();
    let status =
        |request: &str| folder.json(&format!("solve -c s --as-flux {request}"))["status"].clone();
    let mount = "--dw '#DW persistentdw name=home'";
    assert_eq!(status(&format!("-N 2 {mount}")), "optimal");
    assert_eq!(status(&format!("--shape slot=2/core {mount}")), "never");
    assert_eq!(
        status(&format!("--shape chassis=1/slot=1/node {}", xfs(5))),
        "never"
    );
    assert_eq!(status("--shape chassis=1/ssd=100"), "never");
}
