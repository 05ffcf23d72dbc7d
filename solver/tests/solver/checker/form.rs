//! What the checker finds in a Servers object without a request, and when a remote OST is worth a warning.

use super::{Case, on, servers};
use crate::{documents, machine, site};
use serde_json::{Value, json};
use warren_model::check::{Finding, Rule, check, plans_in};

/// The violations and the warnings, but for those on stacking.
fn found(sets: &[(&str, Value)]) -> [Vec<String>; 2] {
    let set = |(label, storage): &(&str, Value)| json!({ "label": label, "allocationSize": 8u64 << 30, "storage": storage });
    let sets: Vec<_> = sets.iter().map(set).collect();
    let servers = json!({ "kind": "Servers", "metadata": { "name": "fs" }, "spec": { "allocationSets": sets } });
    let plans = plans_in(&documents(&servers.to_string())).unwrap();
    let (verdict, _) = check(
        &machine("chassis=60,nodes=1,capacity=1TiB"),
        None,
        &plans[0],
    )
    .unwrap();
    let messages = |findings: Vec<Finding>| {
        let kept = findings
            .into_iter()
            .filter(|finding| finding.rule != Rule::Stacking);
        kept.map(|finding| finding.message).collect()
    };
    [verdict.violations, verdict.warnings].map(messages)
}

#[test]
fn a_set_lists_each_of_its_rabbits_once_with_something_on_it() {
    let violation = |storage| {
        let [violations, warnings] = found(&[("mdt", on(&[(1, 1)])), ("ost", storage)]);
        assert!(warnings.is_empty());
        violations.join("\n")
    };
    for empty in [json!([]), Value::Null, on(&[(2, 0)])] {
        assert_eq!(
            violation(empty),
            "fs ost: it has no allocation on any rabbit"
        );
    }
    assert_eq!(
        violation(on(&[(1, 1), (2, 1), (1, 1)])),
        "fs ost: it lists rabbit1 more than once, where one entry must hold the whole count"
    );
    assert_eq!(
        violation(on(&[(1, 1), (2, 0)])),
        "fs ost: it lists rabbit2 with a count of 0, which DWS refuses"
    );
    assert_eq!(violation(on(&[(1, 2), (2, 1)])), "");
    assert_eq!(
        found(&[])[1],
        ["fs has no allocation sets, so it places nothing"]
    );
}

#[test]
fn more_than_fifty_mdts_in_a_file_system_are_warned_of() {
    let spread = |rabbits: u32| on(&(1..=rabbits).map(|rabbit| (rabbit, 1)).collect::<Vec<_>>());
    let with = |mdts| {
        found(&[
            ("mgtmdt", on(&[(0, 1)])),
            ("mdt", spread(mdts)),
            ("ost", spread(59)),
        ])
    };
    assert!(with(49).concat().is_empty());
    assert_eq!(
        with(50),
        [
            vec![],
            vec!["fs has 51 MDTs, and more than 50 slow Lustre down"]
        ]
    );
}

const MACHINE: &str = "
kind: Machine
version: 1
maxAllocations: 3
chassis: [{count: 2, nodes: 1, cores: 4, capacity: 1000GiB, labels: [tier=fast]}]
";

/// A job on the first rabbit's node, whose one OST would rather be there, but lies on the second.
fn remote(machine: &str, busy: &str) -> Case {
    let job = "
resources: [{type: node, count: 1}]
attributes: {system: {constraints: {ranks: ['0']}}}
---
kind: DirectiveBreakdown
status:
  storage:
    allocationSets:
      - {allocationStrategy: AllocateAcrossServers, label: ost, minimumCapacity: 600GiB, constraints: {count: 1, labels: [tier=fast], colocation: [{type: exclusive, key: lustre-mgt}]}}
      - {allocationStrategy: AllocatePerCompute, label: xfs, minimumCapacity: 100GiB}
  compute: {constraints: {location: [{access: [{type: physical, priority: bestEffort}], reference: {fieldPath: 'servers.spec.allocationSets[0]'}}]}}
";
    let case =
        Case::at(MACHINE, job).with("/servers/0/spec/allocationSets/0/storage", on(&[(1, 1)]));
    Case {
        cluster: site(machine, busy),
        ..case
    }
}

#[test]
fn a_remote_ost_is_warned_of_only_if_the_jobs_rabbit_had_room() {
    assert_eq!(
        remote(MACHINE, &servers("raw", 300, 1)).findings(),
        (vec![], vec![Rule::Location])
    );
    remote(MACHINE, &servers("raw", 301, 1)).passes();
    remote(MACHINE, &servers("raw", 4, 2)).passes();
    remote(MACHINE, &servers("mgt", 4, 1)).passes();
    let unlabelled = MACHINE.replace("[{count: 2,", "[{nodes: 1, cores: 4, capacity: 1000GiB}, {");
    remote(&unlabelled, "").passes();
}
