//! Every folder under `scenarios/` against its snapshot, and `warren test` itself.

use crate::support::{Folder, WARREN, root};
use warren::scenario::Scenario;

#[test]
fn every_scenario_matches_its_snapshot() {
    let mut settings = insta::Settings::new();
    settings.set_snapshot_path(root().join("snapshots"));
    settings.set_prepend_module_to_snapshot(false);
    settings.set_omit_expression(true);
    for scenario in Scenario::all_in(&root().join("scenarios")).unwrap() {
        let transcript = scenario.transcript(WARREN.as_ref()).unwrap();
        settings.bind(|| insta::assert_snapshot!(scenario.name.as_str(), transcript));
    }
}

#[test]
fn a_site_sees_a_hardware_change_as_a_diff_and_accepts_it() {
    let folder = Folder::new();
    folder
        .sh("mkdir -p cases/largest; echo 'warren solve -c ../../site -N 1+' > cases/largest/scenario.txt")
        .succeeds();
    assert_eq!(folder.sh("warren test cases").code, 1);
    folder
        .sh("warren test cases --update; warren test cases; sed -i s/burrow17/burrow[16-17]/ site/flux.toml")
        .succeeds();
    let changed = folder.sh("warren test cases");
    assert!(
        changed.code == 1
            && changed.stdout.contains("-optimal: 16 nodes")
            && changed.stdout.contains("+optimal: 15 nodes"),
        "{changed:?}"
    );
    assert!(
        folder
            .sh("warren test cases --update; warren test cases")
            .succeeds()
            .ends_with("1 passed, 0 failed\n")
    );
    let foreign = folder.sh("echo 'touch ran' > cases/largest/scenario.txt; warren test cases");
    assert!(foreign.code == 2 && !folder.path().join("cases/largest/ran").exists());
}
