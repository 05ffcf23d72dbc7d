//! What the checker derives from a request as it is written, without lowering it.

use super::{Case, on, valid};
use crate::solve;
use serde_json::json;
use warren_model::Bytes;
use warren_model::check::Rule;
use warren_model::request::Edit;
use warren_model::syntax::parse_shape;

/// Racks of 8 and of 3 nodes.
const RACKS: &str = "
kind: Machine
version: 1
groups: {rack: 2}
chassis:
  - {count: 2, nodes: 4, cores: 8, gpus: 2, memory: 16GiB, capacity: 1000GiB}
  - {nodes: 3, cores: 8, gpus: 2, memory: 16GiB, capacity: 1000GiB}
";

const DRIVES: &str = "{kind: Machine, version: 1, chassis: [{nodes: 4, cores: 8, drive: 100GiB, capacity: 1000GiB}]}";

/// A jobspec from an RFC 46 shape.
fn shaped(shape: &str) -> String {
    format!("resources: {}\n", parse_shape(shape).unwrap())
}

/// The plan for one shape, offered for another: what a lowering that confused the two would make.
fn mistaken(machine: &str, planned: &str, asked: &str) -> Case {
    Case::at(machine, &shaped(planned)).offered_for(&shaped(asked))
}

#[test]
fn nodes_and_processors_add_up_as_written() {
    for (planned, asked, message) in [
        ("node=3", "node=4", "R has 3 nodes, but the job asks for 4"),
        ("node=3", "node=2", "R has 3 nodes, but the job asks for 2"),
        (
            "node=3",
            "[node=3;node=2]",
            "R has 3 nodes, but the job asks for 5",
        ),
        (
            "node=2/core",
            "[node=3/core;node=2/core]",
            "R has 2 nodes, but the job asks for 3",
        ),
        (
            "node=3/core",
            "slot=2/core",
            "R has 3 nodes, but the job asks for 2",
        ),
        (
            "node=2/core=8",
            "slot=2/node/core=8",
            "`holds` has 0 exclusive nodes, but the job asks for 2",
        ),
        (
            "node=2/core=3",
            "node=2/slot=2/core=2",
            "R has 6 cores, but the job asks for 8",
        ),
        (
            "node=2/[core;gpu]",
            "node=2/[core;gpu=2]",
            "R has 2 gpus, but the job asks for 4",
        ),
        (
            "node=2/slot=2/core",
            "node=2/slot/core=2",
            "R has nslots 4, but the job has 2 task slots",
        ),
        (
            "node=2/[core;memory=2]",
            "node=2/[core;memory=3]",
            "`holds` has 4 GiB of memory, but the job asks for 6 GiB of memory",
        ),
    ] {
        mistaken(RACKS, planned, asked).says(message);
    }
}

#[test]
fn a_total_across_parents_is_counted_once() {
    let across = |cores: u64, nodes: u64| {
        let chassis = json!({ "type": "chassis", "count": 2 });
        let nodes = json!({ "type": "node", "count": nodes, "balanced": true, "across": chassis });
        json!({ "resources": [{ "type": "core", "count": cores, "across": nodes }] }).to_string()
    };
    let planned = || Case::at(RACKS, &across(10, 4));
    planned()
        .offered_for(&across(11, 4))
        .says("R has 10 cores, but the job asks for 11");
    planned()
        .offered_for(&across(10, 6))
        .says("R has 4 nodes, but the job asks for 6");
}

#[test]
fn groups_add_up_as_written() {
    let crowded = mistaken(RACKS, "chassis/node=4", "chassis=2/node=2");
    crowded.says("`placement` names 1 chassis, but the job asks for 2");
    crowded.says("R lies in 1 chassis, but the job asks for 2");
    crowded
        .bare()
        .says("R lies in 1 chassis, but the job asks for 2");
    valid()
        .on("0-2,4")
        .says("rabbit1: it has fewer than its 2 of nodes");
}

#[test]
fn a_group_without_children_has_all_its_nodes() {
    let part = mistaken(RACKS, "slot=2/rack/node=3", "slot=2/rack");
    let message = "the plan holds all the nodes of 1 rack, but the job asks for 2 whole";
    part.says(message);
    part.says("rack0: it has fewer than its 8 of nodes");
    part.bare().says(message);
    let whole = || Case::at(RACKS, &shaped("slot=2/rack"));
    whole()
        .with("/holds/exclusive", "1-10".into())
        .says(message);
    whole().bare().passes();
    whole()
        .offered_for(&shaped("slot=1/rack"))
        .bare()
        .says("R has 11 nodes, but the job asks for 8");
    // Neither the nodes nor the slots tell how many racks these are.
    Case::at(RACKS, &shaped("rack=1+")).bare().passes();
}

#[test]
fn storage_vertices_are_charged() {
    for (planned, asked, message) in [
        (
            "slot=2/node",
            "slot=2/[node;ssd=100]",
            "200 GiB of the ssd vertex",
        ),
        (
            "slot=2/[node;ssd=99]",
            "slot=2/[node;ssd=100]",
            "200 GiB of the ssd vertex",
        ),
        (
            "chassis=2/[node;ssd=99]",
            "chassis=2/[node;ssd=100]",
            "200 GiB of the ssd vertex",
        ),
        (
            "[node;ssd=100]",
            "[node;ssd=100;ssd=50]",
            "50 GiB of the ssd vertex",
        ),
        (
            "node=2/storage=90",
            "node=2/storage=100",
            "200 GiB of the storage vertex",
        ),
        (
            "[node;storage=90]",
            "[node;storage=100]",
            "100 GiB of the storage vertex",
        ),
    ] {
        let (case, message) = (
            mistaken(RACKS, planned, asked),
            format!("no Servers has the {message}"),
        );
        case.says(&message);
        case.bare().says(&message);
    }
}

#[test]
fn vertices_that_share_a_node_keep_their_bytes() {
    let sharing = "slot/[node/[core;gpu];ssd=50]";
    mistaken(
        RACKS,
        sharing,
        "slot/[node{x:false}/core;node{x:false}/gpu;ssd=100]",
    )
    .says("no Servers has the 100 GiB of the ssd vertex");
}

#[test]
fn directives_replace_an_ssd_vertex_but_an_addition_does_not() {
    let job = shaped("slot=2/[node;ssd=100]");
    let directive = "attributes: {system: {dw: '#DW jobdw type=xfs capacity=10GiB name=small'}}";
    Case::at(RACKS, &format!("{job}{directive}")).passes();
    let mut case = Case::at(RACKS, &job);
    case.request = case.request.edited(Edit::AddPerNode(Bytes::GIB * 150));
    case.plan = json!(solve(&case.cluster, &case.request));
    case.passes();
    case.plan["servers"].as_array_mut().unwrap().remove(0);
    case.says("no Servers has the 200 GiB of the ssd vertex");
}

#[test]
fn tiers_are_charged_where_their_granularity_puts_them() {
    let job = |gib: u64| {
        let tier = json!({ "label": "fast", "capacity": gib, "granularity": "per-node" });
        format!("{}attributes: {{storage: [{tier}]}}", shaped("node=2/core"))
    };
    Case::at(RACKS, &job(10))
        .offered_for(&job(20))
        .says("no Servers has the 40 GiB of the tier fast");
    let message = "`holds` has 20 GiB of storage, but the job asks for 40 GiB of storage";
    Case::at(DRIVES, &job(10))
        .offered_for(&job(20))
        .says(message);
    mistaken(
        DRIVES,
        "node=2/[core;storage=10]",
        "node=2/[core;storage=20]",
    )
    .says(message);
}

#[test]
fn a_profile_may_scale_a_tier_down() {
    let profile = "{kind: NnfStorageProfile, metadata: {name: thin}, data: {default: true, xfsStorage: {capacityScalingFactor: '0.5'}}}";
    Case::at(
        &format!("{RACKS}---\n{profile}"),
        &shaped("node=2/storage=100"),
    )
    .passes();
}

#[test]
fn stacking_follows_the_least_counts() {
    let set = |gib: u64, constraints: &str| {
        format!(
            "allocationSets: [{{allocationStrategy: AllocateAcrossServers, label: ost, minimumCapacity: {gib}GiB, constraints: {{{constraints}}}}}]\n"
        )
    };
    let warns = |job: &str, layouts: &[&[(u32, u32)]]| {
        let mut case = Case::new(job);
        for (servers, layout) in layouts.iter().enumerate() {
            case = case.with(
                &format!("/servers/{servers}/spec/allocationSets/0/storage"),
                on(layout),
            );
        }
        case.findings().1 == [Rule::Stacking]
    };
    // Three rabbits have the label, and a fourth does not.
    let fixed = set(40, "count: 4, labels: [tier=fast]");
    assert!(!warns(&fixed, &[&[(0, 2), (1, 2)]]));
    assert!(warns(&fixed, &[&[(0, 3), (1, 1)]]));
    let beside =
        |other: String| format!("{}---\n{other}", set(30, "count: 3, labels: [tier=fast]"));
    let shared: [&[_]; 2] = [&[(0, 1), (1, 1), (2, 1)], &[(2, 1), (3, 1)]];
    assert!(warns(&beside(set(900, "")), &shared));
    assert!(!warns(&beside(set(1100, "")), &shared));
    assert!(!warns(&beside(set(900, "count: 2")), &shared));
}
