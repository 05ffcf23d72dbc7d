//! One job.

use super::{GIB, TIB, built, machine_file, plan, set, shape, without};
use crate::{machine, request};
use itertools::Itertools;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;
use warren_model::demand::Requirement;
use warren_model::plan::{Change, Stop};
use warren_model::{RequestBuilder, Status};
use warren_solver::{Options, TimeLimit};

fn siblings(slots: &[(u64, &str)]) -> RequestBuilder {
    let mut each = slots
        .iter()
        .enumerate()
        .map(|(at, (count, inside))| format!("slot={count}{{s{at}}}/{inside}"));
    shape(&format!("[{}]", each.join(";")))
}

#[test]
fn a_group_without_children_gets_every_node_that_it_has() {
    let racks = built("{count: 5, nodes: 16, cores: 4, capacity: 1TiB}");
    let nodes = |text| plan(&racks, shape(text), &[]).node_count();
    assert_eq!((nodes("slot=2/rack"), nodes("slot=1/rack")), (64 + 16, 16));
    assert_eq!(
        plan(&without(&racks, "node[3,70]"), shape("slot=1/rack"), &[]).status,
        Status::Busy
    );

    let mixed = built(
        "{count: 2, nodes: 6, cores: 4, capacity: 1TiB}, {count: 1, nodes: 2, cores: 4, capacity: 1TiB, properties: [small]}",
    );
    assert_eq!(plan(&mixed, shape("slot=3/chassis"), &[]).node_count(), 14);
    // A rabbit serves five such nodes, and a large chassis has six.
    let large = || RequestBuilder {
        requires: vec!["not small".into()],
        ..shape("slot=1/chassis")
    };
    let status =
        |gib: u64| plan(&mixed, large(), &[set("PerCompute", "xfs", gib * GIB, "")]).status;
    assert_eq!((status(200), status(170)), (Status::Never, Status::Optimal));
}

#[test]
fn a_range_fits_where_only_its_larger_values_thin_a_charge_enough() {
    let cluster = built("{count: 4, nodes: 2, cores: 4, capacity: 100GiB}");
    let nodes = |text| plan(&cluster, shape(text), &[]).node_count();
    assert_eq!(nodes("slot=1/[node=1-4;ssd=390]"), 4);
    assert_eq!(nodes("slot=1/[node=1+;ssd=390]"), 8);
    assert_eq!(
        plan(&cluster, shape("slot=1/[node=1-3;ssd=390]"), &[]).status,
        Status::Never
    );
}

#[test]
fn chassis_without_nodes_get_their_storage_on_working_rabbits() {
    let cluster = without(
        &built("{count: 12, nodes: 2, cores: 4, capacity: 1TiB}"),
        "rabbit[0-3]",
    );
    let placed = plan(&cluster, shape("chassis=2/storage=100"), &[]);
    let osts = &placed.servers[0].spec.allocation_sets[0].storage;
    assert_eq!((placed.status, osts.len()), (Status::Optimal, 2));
    assert!(
        osts.iter()
            .all(|ost| cluster.rabbit_serves(cluster.machine.rabbit_named(&ost.name).unwrap()))
    );
    assert_eq!(
        plan(&cluster, shape("chassis=2/storage=1100"), &[]).status,
        Status::Never
    );
}

#[test]
fn storage_under_a_chassis_prefers_the_jobs_own_rabbits() {
    let cluster = built("{count: 3, nodes: 1, cores: 4, capacity: 1TiB}");
    let placed = plan(
        &without(&cluster, "node[0-1]"),
        shape("[chassis=1/storage=50;node=1]"),
        &[],
    );
    assert_eq!(
        &*placed.servers[0].spec.allocation_sets[0].storage[0].name,
        "rabbit2"
    );
}

#[test]
fn no_byte_of_a_storage_vertex_is_lost_where_vertices_share_a_node() {
    let cluster = machine("chassis=1,nodes=2,cores=4,sockets=2,capacity=1TiB");
    let shared = plan(
        &cluster,
        shape("slot/[node{-x}/core;node{-x}/core;ssd=100]"),
        &[],
    );
    let set = &shared.servers[0].spec.allocation_sets[0];
    assert_eq!(
        (shared.node_count(), set.count(), set.allocation_size.0),
        (1, 1, 100 * GIB)
    );
    for (text, problem) in [
        ("socket=2/[core;storage=100]", "no node above or below"),
        ("[node;ssd=10/core=9]", "has children"),
    ] {
        assert!(
            shape(text)
                .build(&cluster)
                .unwrap_err()
                .problem
                .contains(problem),
            "{text}"
        );
    }
}

#[test]
fn losing_nodes_does_not_lift_the_rule_of_one_ost() {
    // Both sets need the large rabbit, and their least counts, 1 and 1, would fit apart.
    let cluster =
        built("{nodes: 2, cores: 4, capacity: 200GiB}, {nodes: 2, cores: 4, capacity: 10GiB}");
    let sets = [60, 61].map(|gib| set("AcrossServers", "ost", gib * GIB, ""));
    for cluster in [without(&cluster, "node[1,3]"), cluster] {
        assert_eq!(
            plan(&cluster, RequestBuilder::nodes(2), &sets).status,
            Status::Never
        );
    }
}

#[test]
fn one_byte_decides_among_many_unlike_sets() {
    // Nine sets of about 1 TiB, and three rabbits that take three of the smallest each.
    let sets = (0..9)
        .map(|extra| {
            set(
                "SingleServer",
                "mgt",
                TIB + [0, 1, 2, 30, 31, 32, 500, 501, 503][extra],
                "",
            )
        })
        .collect_vec();
    let status = |spare: [u64; 3]| {
        let chassis =
            spare.map(|spare| format!("{{nodes: 2, cores: 4, capacity: {}}}", 3 * TIB + spare));
        plan(
            &built(&chassis.join(", ")),
            shape("[chassis=1/slot=1{a}/node;slot=3{b}/core=2]"),
            &sets,
        )
        .status
    };
    assert_eq!(status([3, 93, 1504]), Status::Optimal);
    // There is room in all, but the three largest fit neither together nor beside others.
    assert_eq!(status([499, 499, 1503]), Status::Never);
}

#[test]
fn the_nearest_count_may_stack() {
    // Five allocations of 200 GiB need 400 on two rabbits. Four of 250 GiB need 500 on one.
    let cluster = built(
        "{nodes: 1, cores: 4, capacity: 520GiB}, {count: 2, nodes: 1, cores: 4, capacity: 260GiB}",
    );
    let five = set(
        "AcrossServers",
        "ost",
        1000 * GIB,
        "constraints: {count: 5}",
    );
    let why = plan(&cluster, RequestBuilder::nodes(1), &[five])
        .why
        .unwrap();
    let fix = why
        .fixes
        .iter()
        .find(|fix| fix.change == Change::Count)
        .unwrap();
    assert_eq!((fix.value.as_u64(), why.incomplete), (Some(4), false));
}

#[test]
fn sibling_slots_take_the_fewest_nodes() {
    let cluster = machine("chassis=72,nodes=16,cores=96,gpus=4,sockets=2,capacity=16TiB");
    let nodes = |slots: &[(u64, &str)]| {
        let plan = plan(&cluster, siblings(slots), &[]);
        assert_eq!(plan.status, Status::Optimal, "{slots:?}");
        plan.node_count()
    };
    assert_eq!(nodes(&[(96, "core"); 8]), 8);
    // 1,000 slots of each size from 1 to 8 are 36,000 cores.
    let sizes = (1..=8).map(|cores| format!("core={cores}")).collect_vec();
    assert_eq!(
        nodes(&sizes.iter().map(|size| (1000, &**size)).collect_vec()),
        375
    );
    // The cores would fit on 12 nodes, but no two of the large slots share one.
    assert_eq!(
        nodes(&[
            (10, "core=60"),
            (10, "core=50"),
            (9, "core"),
            (9, "core=2"),
            (5, "core=3")
        ]),
        20
    );
    // Four whole sockets keep 8 GPUs from the 24 slots that need one.
    assert_eq!(
        nodes(&[
            (24, "[core=2;gpu]"),
            (90, "core"),
            (40, "core=3"),
            (30, "core=5"),
            (4, "socket/core=8")
        ]),
        8
    );
}

#[test]
fn a_refusal_of_the_least_value_is_not_the_cause_for_a_whole_range() {
    let files = format!(
        "{}\n---\n{{rabbit: {{policy: {{maximums: {{lustre: 100}}}}}}}}",
        super::machine_file("{nodes: 4, cores: 4, capacity: 2TiB}")
    );
    let builder = shape("node=1-8/slot/core").dw("#DW jobdw type=lustre capacity=700GiB name=fs");
    let why = plan(&crate::site(&files, ""), builder, &[]).why.unwrap();
    assert_eq!(
        why.causes
            .iter()
            .map(|cause| cause.constraint)
            .collect_vec(),
        [Requirement::Policy, Requirement::Nodes]
    );
}

#[test]
fn unknown_names_what_stopped_the_search() {
    let cluster = machine("tuolumne");
    let job = request(&cluster, RequestBuilder::nodes(4), "");
    let interrupt = Some(Arc::new(AtomicBool::new(true)));
    for (limit, stop) in [
        (TimeLimit::of(Duration::ZERO), Stop::Time),
        (
            TimeLimit {
                time: None,
                interrupt,
            },
            Stop::Interrupt,
        ),
    ] {
        let plan = warren_solver::solve(
            &cluster,
            &job,
            &Options {
                limit,
                ..Options::default()
            },
        )
        .unwrap();
        assert_eq!((plan.status, plan.stopped), (Status::Unknown, Some(stop)));
    }
}

#[test]
fn whole_chassis_in_a_range_share_the_sites_maximum_too() {
    // 34 GiB are within 7 for each node only on five, which two chassis and a node are.
    let machine = machine_file("{count: 3, nodes: 2, cores: 4, capacity: 1TiB}");
    let maximums = "{rabbit: {policy: {maximums: {lustre: 7}}}}";
    let cluster = crate::site(&format!("{machine}\n---\n{maximums}"), "");
    let sets = [set("AcrossServers", "ost", 34 * GIB, "")];
    let found = plan(&cluster, shape("[chassis=1-3;node]"), &sets);
    assert_eq!((found.status, found.node_count()), (Status::Optimal, 5));
}
