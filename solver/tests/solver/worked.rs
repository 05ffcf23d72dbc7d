//! Cases whose answers follow from the rules by hand.

use crate::{machine, request, site, solve};
use itertools::Itertools;
use std::time::Duration;
use warren_model::demand::Requirement;
use warren_model::plan::Change;
use warren_model::{Cluster, Plan, RequestBuilder, Status};
use warren_solver::{Options, TimeLimit};

const GIB: u64 = 1 << 30;

fn set(strategy: &str, label: &str, size: &str, constraints: &str) -> String {
    format!(
        "---\nallocationSets: [{{allocationStrategy: Allocate{strategy}, label: {label}, minimumCapacity: {size}, constraints: {{{constraints}}}}}]\n"
    )
}

fn shape(shape: &str) -> RequestBuilder {
    RequestBuilder {
        shape: Some(shape.into()),
        ..RequestBuilder::default()
    }
}

fn plan(cluster: &Cluster, builder: RequestBuilder, files: &str) -> Plan {
    solve(cluster, &request(cluster, builder, files))
}

/// The first set of the first Servers: its size in GiB, and its count on each rabbit.
fn first_set(plan: &Plan) -> (u64, Vec<(&str, u32)>) {
    let set = &plan.servers[0].spec.allocation_sets[0];
    (
        set.allocation_size.0 / GIB,
        set.storage
            .iter()
            .map(|entry| (&*entry.name, entry.allocation_count))
            .collect(),
    )
}

fn hosts(plan: &Plan) -> &str {
    &plan.r.as_ref().unwrap().execution.nodelist[0]
}

fn rabbits(sizes: &[u64]) -> Cluster {
    let blocks = sizes
        .iter()
        .map(|gib| format!("{{nodes: 4, cores: 4, capacity: {gib}GiB}}"))
        .join(", ");
    site(
        &format!("kind: Machine\nversion: 1\nchassis: [{blocks}]"),
        "",
    )
}

#[test]
fn osts_are_equal_however_the_nodes_fall() {
    let mut cluster = machine("chassis=2,nodes=4,cores=4,capacity=16TiB");
    cluster.set_down("node[3,5-7]").unwrap();
    let plan = plan(
        &cluster,
        RequestBuilder::nodes(4),
        &set("AcrossServers", "ost", "3TiB", ""),
    );
    assert_eq!(
        first_set(&plan),
        (1536, vec![("rabbit0", 1), ("rabbit1", 1)])
    );
}

#[test]
fn a_count_that_does_not_fit_is_skipped_not_bisected() {
    // Two are wanted. Free space of 100, 40 and 40 holds 100 as one or as three, and the larger wins the tie.
    let plan = plan(
        &rabbits(&[100, 40, 40]),
        RequestBuilder::nodes(8),
        &set("AcrossServers", "ost", "100GiB", ""),
    );
    assert_eq!((plan.sizing[0].sizing.wanted, plan.sizing[0].count), (2, 3));
}

#[test]
fn one_byte_decides_whether_a_job_fits() {
    let cluster = rabbits(&[40_000]);
    for pooling in [true, false] {
        let status = |bytes: u64| {
            let files = set("PerCompute", "xfs", "5000GiB", "")
                + &set("AcrossServers", "ost", &bytes.to_string(), "count: 1");
            warren_solver::solve(
                &cluster,
                &request(&cluster, RequestBuilder::nodes(4), &files),
                &Options {
                    pooling,
                    ..Options::default()
                },
            )
            .unwrap()
            .status
        };
        assert_eq!(
            (status(20_000 * GIB), status(20_000 * GIB + 1)),
            (Status::Optimal, Status::Never)
        );
    }
}

#[test]
fn only_a_count_above_the_rabbits_stacks() {
    let plan = plan(
        &rabbits(&[100, 100]),
        RequestBuilder::nodes(1),
        &set("AcrossServers", "ost", "50GiB", "count: 5"),
    );
    assert_eq!(first_set(&plan), (10, vec![("rabbit0", 3), ("rabbit1", 2)]));
}

#[test]
fn ties_keep_whole_chassis_and_whole_nodes_free() {
    let mut cluster = machine("chassis=4,nodes=8,cores=8,capacity=1TiB");
    cluster.set_down("node[8-10,16-20]").unwrap();
    assert_eq!(
        hosts(&plan(&cluster, RequestBuilder::nodes(3), "")),
        "node[21-23]"
    );
    assert_eq!(
        hosts(&plan(&cluster, RequestBuilder::nodes(4), "")),
        "node[11-14]"
    );
    let first = plan(
        &cluster,
        RequestBuilder {
            requires: vec!["host:node30".into()],
            ..shape("slot=1/core=2")
        },
        "",
    );
    cluster.take(first.holding(&cluster.machine).unwrap());
    assert_eq!(hosts(&plan(&cluster, shape("slot=2/core=3"), "")), "node30");
}

#[test]
fn remote_allocations_go_where_free_nodes_need_the_space_least() {
    let mut cluster = rabbits(&[100, 100, 100]);
    cluster.set_down("node[8-11]").unwrap();
    let plan = plan(
        &cluster,
        RequestBuilder::nodes(4),
        &set("AcrossServers", "ost", "160GiB", ""),
    );
    assert_eq!(first_set(&plan).1, [("rabbit0", 1), ("rabbit2", 1)]);
}

#[test]
fn ranges_take_the_largest_value_outermost_first() {
    let chosen = |source: &str, text: &str| {
        let plan = plan(&machine(source), shape(text), "");
        (
            plan.resources.unwrap()[0].to_string(),
            plan.r.unwrap().execution.nslots.unwrap(),
        )
    };
    assert_eq!(
        chosen("chassis=1,nodes=13", "slot=2+:2:*/node"),
        ("slot=8/node=1".into(), 8)
    );
    assert_eq!(
        chosen("chassis=1,nodes=1,cores=6", "slot=1-3/core=1+"),
        ("slot=3/core=2".into(), 3)
    );
    assert_eq!(chosen("chassis=2,nodes=13", "slot=4,9,16,25,36/node").1, 25);
    assert_eq!(chosen("chassis=2,nodes=13", "slot=2+:2:^/node").1, 16);
}

#[test]
fn across_takes_the_fewest_or_the_most_equal_shares() {
    let cluster = machine("chassis=2,nodes=16,cores=48");
    let shares = |spread, total: u64, parent: &str| {
        let plan = plan(
            &cluster,
            RequestBuilder {
                spread,
                ..RequestBuilder::default()
            },
            &format!("resources: [{{type: core, count: {total}, across: {parent}}}]"),
        );
        plan.r
            .iter()
            .flat_map(|r| &r.execution.entries)
            .map(|entry| (entry.rank.len(), entry.children.core.len()))
            .collect_vec()
    };
    assert_eq!(shares(false, 100, "{type: node, count: 1+}"), [(4, 25)]);
    assert_eq!(shares(true, 100, "{type: node, count: 1+}"), [(25, 4)]);
    assert_eq!(
        shares(false, 100, "{type: node, count: 1+, balanced: true}"),
        [(1, 34), (2, 33)]
    );
    assert_eq!(
        shares(
            false,
            100,
            "{type: slot, count: {min: 1}, with: [{type: node, count: 1}]}"
        ),
        [(4, 25)]
    );
    assert_eq!(shares(false, 97, "{type: node, count: 1+}"), []);
}

#[test]
fn a_refusal_gives_its_figures_and_the_nearest_fixes() {
    let cluster = machine("chassis=720,nodes=16,capacity=16308GiB");
    let plan = plan(
        &cluster,
        RequestBuilder {
            chassis: Some(256),
            ..RequestBuilder::nodes(4096)
        },
        &set("PerCompute", "xfs", "1501GiB", ""),
    );
    let why = plan.why.unwrap();
    assert_eq!(
        (
            plan.status,
            why.causes[0].constraint,
            why.causes[0].needed,
            why.causes[0].available
        ),
        (
            Status::Never,
            Requirement::Capacity,
            24_016 * GIB,
            16_308 * GIB
        )
    );
    let fixes = why
        .fixes
        .iter()
        .map(|fix| (fix.change, fix.value.as_u64().unwrap()))
        .collect_vec();
    assert_eq!(
        fixes,
        [
            (Change::Capacity, 1019 * GIB),
            (Change::Chassis, 410),
            (Change::Nodes, 2560)
        ]
    );
}

#[test]
fn a_search_that_is_cut_short_claims_nothing() {
    let cluster = machine("tuolumne");
    let options = Options {
        limit: TimeLimit::of(Duration::ZERO),
        ..Options::default()
    };
    let plan = warren_solver::solve(
        &cluster,
        &request(&cluster, RequestBuilder::nodes(17), ""),
        &options,
    )
    .unwrap();
    assert_eq!((plan.status, plan.r), (Status::Unknown, None));
}

/// Nodes on each rabbit, a set, and the size and counts that flux-coral2 gives it.
#[test]
fn a_prediction_lays_servers_out_as_flux_coral2_does() {
    let ten_tib = 10u64 << 40;
    let cases = [
        (
            [4, 3],
            set("PerCompute", "xfs", "10GiB", ""),
            10 * GIB,
            vec![4, 3],
        ),
        (
            [1, 0],
            set("AcrossServers", "ost", "10GiB", "count: 2"),
            5 * GIB,
            vec![2],
        ),
        (
            [1, 1],
            set("AcrossServers", "ost", "10GiB", "count: 2"),
            5 * GIB,
            vec![1, 1],
        ),
        (
            [6, 3],
            set("AcrossServers", "ost", "10GiB", "count: 2"),
            5 * GIB,
            vec![1, 1],
        ),
        (
            [1, 1],
            set("AcrossServers", "ost", "10TiB", ""),
            ten_tib / 2,
            vec![1, 1],
        ),
        (
            [6, 3],
            set("AcrossServers", "ost", "10TiB", ""),
            ten_tib.div_ceil(3),
            vec![2, 1],
        ),
        (
            [4, 3],
            set("AcrossServers", "ost", "10TiB", ""),
            ten_tib.div_ceil(7),
            vec![4, 3],
        ),
    ];
    let cluster = machine("chassis=2,nodes=8,capacity=30TB");
    for (nodes, files, size, counts) in cases {
        let ranks = (0..nodes[0]).chain(8..8 + nodes[1]).join(",");
        let plan = plan(
            &cluster,
            RequestBuilder {
                requires: vec![format!("rank:{ranks}")],
                as_flux: Some(36),
                ..RequestBuilder::nodes(nodes[0] + nodes[1])
            },
            &files,
        );
        assert_eq!(
            (
                plan.servers[0].spec.allocation_sets[0].allocation_size.0,
                first_set(&plan).1.iter().map(|on| on.1).collect_vec()
            ),
            (size, counts)
        );
    }
}

#[test]
fn groups_may_nest_lie_below_a_chassis_and_hold_pools() {
    let paths = [
        "/c",
        "/c/switch0",
        "/c/switch0/switch1",
        "/c/switch0/switch1/chassis0",
        "/c/switch0/chassis1",
    ]
    .map(String::from)
    .into_iter();
    let blades = ["/c/switch0/switch1/chassis0", "/c/switch0/chassis1"]
        .into_iter()
        .enumerate()
        .flat_map(|(chassis, path)| {
            (0..2).flat_map(move |blade| {
                let nodes = (0..2).map(move |node| {
                    format!("{path}/blade{blade}/node{}", 4 * chassis + 2 * blade + node)
                });
                [format!("{path}/blade{blade}")]
                    .into_iter()
                    .chain(nodes.flat_map(|node| [format!("{node}/core0"), node]))
                    .chain((blade == 0).then(|| format!("{path}/licence0")))
            })
        });
    let vertex = |path: String| {
        let kind = path
            .rsplit('/')
            .next()
            .unwrap()
            .trim_end_matches(char::is_numeric)
            .to_owned();
        serde_json::json!({ "metadata": { "type": if kind == "c" { "cluster" } else { &kind }, "size": if kind == "licence" { 3 } else { 1 }, "paths": { "containment": path } } })
    };
    let mut cluster = site(
        &serde_json::json!({ "graph": { "nodes": paths.chain(blades).map(vertex).collect_vec() } })
            .to_string(),
        "",
    );
    cluster.set_down("node0").unwrap();
    assert_eq!(
        hosts(&plan(&cluster, shape("chassis=1/blade=2/node=2"), "")),
        "node[4-7]"
    );
    assert_eq!(plan(&cluster, shape("switch=2/node=3"), "").node_count(), 6);
    assert_eq!(
        plan(&cluster, shape("switch=2/node=4"), "").status,
        Status::Busy
    );
    let licensed = plan(&cluster, shape("chassis=2/[node;licence=2]"), "");
    cluster.take(licensed.holding(&cluster.machine).unwrap());
    assert_eq!(
        [2, 3].map(
            |licences| plan(&cluster, shape(&format!("[node;licence={licences}]")), "").status
        ),
        [Status::Optimal, Status::Busy]
    );
}
