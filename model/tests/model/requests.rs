//! Jobspecs: what they lower to, and how a wrong one is refused.

use crate::{documents, load};
use warren_model::demand::Demand;
use warren_model::{RequestBuilder, Result};

const MACHINE: &str = "{kind: Machine, version: 1, groups: {rack: 2}, chassis: [{count: 4, cores: 8, sockets: 2, memory: 64GiB, capacity: 1TiB}]}";
const CONFIG: &str = "[queues.all]\n[queues.front]\nhosts = 'node[0-3]'\n[queues.urgent]\nparent = 'front'\n[rabbit.presets]\nblank = ''\ntwo = ['#DW jobdw type=xfs capacity=1GiB name=one', '#DW jobdw type=raw capacity=1GiB name=two']";

fn demand(builder: RequestBuilder, files: &[&str]) -> Result<Demand> {
    let cluster = load(&[MACHINE, CONFIG], &[])?;
    Ok(RequestBuilder {
        documents: documents("job", files)?,
        ..builder
    }
    .build(&cluster)?
    .least_demand(&cluster)?
    .unwrap())
}

fn shape(shape: &str) -> Demand {
    demand(
        RequestBuilder {
            shape: Some(shape.into()),
            ..RequestBuilder::default()
        },
        &[],
    )
    .unwrap()
}

#[test]
fn exclusive_is_inherited_and_is_the_default_in_a_slot() {
    let shapes = [
        "node/core",
        "slot/node/core",
        "slot/node{-x}/core",
        "rack{x}/node/core",
        "node",
        "node{-x}",
    ];
    assert_eq!(
        shapes.map(|text| shape(text).nodes[0].exclusive),
        [false, true, false, true, true, false]
    );
}

#[test]
fn an_empty_preset_is_not_a_job_without_storage() {
    let error = demand(RequestBuilder::nodes(1).dw("blank"), &[]).unwrap_err();
    assert!(
        error.to_string().contains("the preset blank is empty"),
        "{error}"
    );
}

#[test]
fn with_multiplies_and_units_convert() {
    let demand = shape("rack=2/slot=3{outer}/node=2/slot=4{inner}/[memory=2{unit:GB};memory=1]");
    assert_eq!(
        (
            demand.total(&demand.nodes[0]),
            demand.nslots(12),
            demand.nodes[0].inside.totals()["memory"]
        ),
        (12, 48, 4 * (2_000_000_000 + (1 << 30)))
    );
}

#[test]
fn storage_is_charged_from_the_first_source_that_is_present() {
    let rewritten = |dw: &str| {
        format!(
            "resources: [{{type: slot, label: rabbit, count: 2, with: [{{type: node, count: 1}}, {{type: ssd, count: 9}}]}}]\nattributes: {{system: {{dw: {dw}}}}}"
        )
    };
    let breakdown = "allocationSets: [{allocationStrategy: AllocatePerCompute, label: gfs2, minimumCapacity: 1}]";
    let labels = |files: &[&str]| {
        demand(RequestBuilder::default(), files)
            .unwrap()
            .sets
            .iter()
            .map(|set| &*set.label)
            .collect::<Vec<_>>()
            .join(" ")
    };
    assert_eq!(
        [
            labels(&[&rewritten("two"), breakdown]),
            labels(&[&rewritten("[two]")]),
            labels(&[&rewritten("null")])
        ],
        ["gfs2", "xfs raw", "raw"]
    );
}

#[test]
fn queues_have_their_own_hosts_or_their_parents() {
    let machine = load(&[MACHINE, CONFIG], &[]).unwrap().machine;
    let nodes = |queue: &str| {
        let demand = demand(
            RequestBuilder {
                queue: Some(queue.into()),
                ..RequestBuilder::nodes(1)
            },
            &[],
        )?;
        Ok(machine
            .nodes
            .indices()
            .filter(|&node| demand.admits(&machine, node))
            .count())
    };
    assert_eq!(
        ["all", "front", "urgent", "other"]
            .map(|queue| nodes(queue).map_err(|error: warren_model::InputError| error.remedy)),
        [
            Ok(64),
            Ok(4),
            Ok(4),
            Err("use one of all, front, urgent".into())
        ]
    );
}

#[test]
fn a_fault_is_named_with_its_place() {
    let slot = "resources: [{type: slot, label: a, count: 1, with: [{type: core, count: 1}]}]";
    let task = |task: &str| format!("{slot}\ntasks: [{{command: [app], {task}}}]");
    let faults = [
        (
            "resources: [{type: node, count: -1}]".into(),
            "resources[0].count",
            "not a count",
        ),
        (
            "resources: [{type: node, count: 1.5}]".into(),
            "resources[0].count",
            "not a count",
        ),
        (
            "resources: [{type: node, count: 1, wiht: []}]".into(),
            "resources[0].wiht",
            "no such key",
        ),
        (
            "resources: [{type: slot, count: 1, with: [{type: core, count: 1}]}]".into(),
            "resources[0]",
            "label",
        ),
        (
            "resources: [{type: node, count: 1, label: a}, {type: node, count: 1, label: a}]"
                .into(),
            "",
            "label a",
        ),
        (
            "resources: [{type: memory, count: 1, unit: furlongs}]".into(),
            "",
            "furlongs",
        ),
        (
            "resources: [{type: node, count: 1, balanced: true}]".into(),
            "resources[0]",
            "balanced",
        ),
        ("resources: []".into(), "resources", "empty"),
        (
            task("slot: b, count: {per_slot: 1}").replacen(
                "resources: [",
                "resources: [{type: slot, count: 1, label: c, with: [{type: core, count: 1}]}, ",
                1,
            ),
            "tasks[0].slot",
            "no slot",
        ),
        (
            task("slot: a, count: {total: 0}"),
            "tasks[0].count.total",
            "positive",
        ),
        (
            task("slot: a, count: {per_resource: {type: gpu, count: 1}}"),
            "tasks[0].count.per_resource",
            "gpu",
        ),
        (
            format!("{slot}\nattributes: {{system: {{duration: -1}}}}"),
            "attributes.system.duration",
            "negative",
        ),
        (
            format!("{slot}\nattributes: {{system: {{constraints: {{or: [{{colour: [red]}}]}}}}}}"),
            "attributes.system.constraints.or[0].colour",
            "operator",
        ),
        (
            format!("{slot}\nattributes: {{storage: {{capacity: 1TB, mode: fast}}}}"),
            "attributes.storage.mode",
            "fast",
        ),
        (
            format!("{slot}\nattributes: {{storage: [{{label: missing}}]}}"),
            "attributes.storage[0]",
            "storage vertex",
        ),
        (
            format!(
                "{slot}\nattributes: {{storage: {{capacity: 1TB, stage-in: '/a #DW destroy_persistent name=b'}}}}"
            ),
            "attributes.storage.stage-in",
            "no path",
        ),
    ];
    for (jobspec, place, told) in faults {
        let error = demand(RequestBuilder::default(), &[&jobspec]).unwrap_err();
        assert!(
            error.file == "job0"
                && error.place == place
                && error.problem.contains(told)
                && !error.remedy.is_empty(),
            "{jobspec}: {error}"
        );
    }
}
