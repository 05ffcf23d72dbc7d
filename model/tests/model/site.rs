//! A site's files: how they combine, and how each allocation is counted once.

use crate::load;
use serde_json::json;
use warren_model::document::Document;
use warren_model::overview::Overview;
use warren_model::{Bytes, Cluster, Sources};

const R: &str = "{version: 1, execution: {R_lite: [{rank: 0-3, children: {core: 0-7}}], nodelist: ['n[0-2]', r0]}}";
const MAPPING: &str = "rabbits: {r0: {capacity: 1000GiB, hostlist: 'n[0-1,9]'}}";

fn servers(name: &str, label: &str, gib: u64, more: &str) -> String {
    format!(
        "{{kind: Servers, metadata: {{name: {name}{more}}}, spec: {{allocationSets: [{{label: {label}, allocationSize: {gib}GiB, storage: [{{name: r0, allocationCount: 1}}]}}]}}}}"
    )
}

fn storage(status: &str) -> String {
    format!(
        "{{apiVersion: dws.cray.hpe.com/v1alpha1, kind: Storage, metadata: {{name: r0}}, status: {{status: Ready, {status}}}}}"
    )
}

/// The free GiB of the one rabbit: now, and once jobs have ended.
fn free(cluster: &[&str], busy: &[&str]) -> (u64, u64) {
    let cluster = load(&[&[R, MAPPING], cluster].concat(), busy).unwrap();
    [&cluster, &cluster.idle()]
        .map(|cluster| cluster.usable_bytes().holds(Bytes::GIB))
        .into()
}

fn overview(cluster: &Cluster) -> serde_json::Value {
    serde_json::to_value(Overview::of(
        cluster,
        &cluster.machine.chassis.indices().collect::<Vec<_>>(),
    ))
    .unwrap()
}

#[test]
fn a_mapping_is_net_of_all_but_flux_jobs() {
    let (job, system) = (
        servers("fluxjob-1-0", "xfs", 100, ""),
        servers("system", "xfs", 30, ""),
    );
    assert_eq!(free(&[&job, &system], &[]), (900, 1000));
    assert_eq!(free(&[&job, &job], &[&job]), (900, 1000));
    assert_eq!(free(&[&job], &[&system]), (870, 1000));
}

#[test]
fn a_storage_outranks_a_mapping_and_is_not_charged_twice() {
    let (job, system) = (
        servers("fluxjob-1-0", "xfs", 100, ""),
        servers("system", "xfs", 30, ""),
    );
    let with_drives = |gib: u64| {
        storage(&format!(
            "capacity: {gib}GiB, devices: [{{capacity: 400GiB}}, {{capacity: 400GiB}}]"
        ))
    };
    assert_eq!(free(&[&with_drives(670), &job, &system], &[]), (670, 770));
    assert_eq!(free(&[&with_drives(800), &job, &system], &[]), (670, 770));
    assert_eq!(free(&[&with_drives(500), &job], &[&system]), (470, 800));
    assert_eq!(free(&[&storage("capacity: 500GiB"), &job], &[]), (400, 500));
    assert_eq!(
        free(&[&storage("capacity: 0").replace("Ready", "Degraded")], &[]),
        (0, 1000)
    );
    assert_eq!(
        free(
            &[&storage("capacity: 500GiB")
                .replace("status: {", "spec: {state: Disabled}, status: {")],
            &[]
        ),
        (0, 500)
    );
}

#[test]
fn keys_come_from_the_owning_breakdown() {
    let keys = |files: &[&str]| {
        overview(&load(&[&[R, MAPPING], files].concat(), &[]).unwrap())["rabbits"][0]["keys"]
            .clone()
    };
    let breakdown = "{kind: DirectiveBreakdown, metadata: {name: owner}, status: {storage: {allocationSets: [{allocationStrategy: AllocateAcrossServers, label: mgtmdt, minimumCapacity: 5, constraints: {colocation: [{type: exclusive, key: ''}]}}]}}}";
    let labelled = servers(
        "a",
        "mgtmdt",
        5,
        ", labels: {dws.cray.hpe.com/owner.kind: DirectiveBreakdown, dws.cray.hpe.com/owner.name: owner}",
    );
    let referenced = servers(
        "a",
        "mgtmdt",
        5,
        ", ownerReferences: [{kind: DirectiveBreakdown, name: owner}]",
    );
    assert_eq!(
        [
            keys(&[&labelled, breakdown]),
            keys(&[&referenced, breakdown]),
            keys(&[&referenced])
        ],
        [json!([""]), json!([""]), json!(["lustre-mgt"])]
    );
}

#[test]
fn ordinary_disagreements_are_settled() {
    let cluster = load(
        &[R, MAPPING, "[resource]\nexclude = \"0\""],
        &["{version: 1, execution: {R_lite: [{rank: 0-1, children: {core: 0-1}}], nodelist: ['n[0,2]']}}"],
    )
    .unwrap();
    let shown = overview(&cluster);
    assert_eq!(
        json!([
            shown["nodes"]["free"]["hosts"],
            shown["nodes"]["shared"]["hosts"],
            shown["withoutRabbit"]["hosts"]
        ]),
        json!(["n1", "n2", "n2"])
    );
    assert_eq!(cluster.machine.kind("storage_node").total, 1);
}

#[test]
fn real_conflicts_name_both_files() {
    let conflicts = [
        [MAPPING, "rabbits: {r1: {capacity: 1000GiB, hostlist: n1}}"],
        [MAPPING, &MAPPING.replace("1000", "999")],
        [R, "[[resource.config]]\nhosts = \"n0\"\ncores = \"0-3\""],
        [R, "[[resource.config]]\nhosts = \"n1\"\ncores = \"0-7\""],
        [&servers("a", "xfs", 5, ""), &servers("a", "xfs", 6, "")],
        [&storage("capacity: 1"), &storage("capacity: 2")],
    ]
    .map(|files| load(&files, &[]).unwrap_err().file);
    assert!(
        conflicts
            .iter()
            .all(|files| files == "cluster0 and cluster1"),
        "{conflicts:?}"
    );
}

#[test]
fn topology_and_graphs_give_the_inside_of_nodes() {
    let inside = |text: &str| overview(&load(&[text], &[]).unwrap())["builds"][0]["inside"].clone();
    let topology = "{writer: TreePool, children: [{ranks: 0-3, topo: {storage: [{path: /l, capacity: 2, unit: TiB}], socket: [{numa: [{cores: 0-1, memory: 8}, {cores: 2-3, memory: 8}]}, {cores: 4-7}]}}]}";
    assert_eq!(
        inside(&R.replace("{version", &format!("{{scheduling: {topology}, version"))),
        "2 sockets, 2 numas, 8 cores, 2 TiB of storage, 16 GiB of memory"
    );
    let vertex = |kind: &str, path: &str| json!({ "metadata": { "type": kind, "size": if kind == "memory" { 2 } else { 1 }, "unit": if kind == "memory" { "GB" } else { "" }, "paths": { "containment": path } } });
    let nodes = [
        ("core", "/c/n0/socket0/core3"),
        ("cluster", "/c"),
        ("node", "/c/n0"),
        ("socket", "/c/n0/socket0"),
        ("memory", "/c/n0/socket0/memory0"),
        ("memory", "/c/n0/socket0/memory1"),
    ];
    assert_eq!(
        inside(
            &json!({ "graph": { "nodes": nodes.map(|(kind, path)| vertex(kind, path)) } })
                .to_string()
        ),
        "1 socket, 1 core, 3.73 GiB of memory"
    );
}

#[test]
fn a_dump_reads_the_same_however_it_was_saved() {
    let original = concat!(env!("CARGO_MANIFEST_DIR"), "/../examples/site");
    let expected = overview(&Sources::of(original).load().unwrap().cluster);
    let as_json = |name: &str, text: &str| {
        Document::parse(name, text)
            .unwrap()
            .into_iter()
            .map(|document| document.value)
            .collect::<Vec<_>>()
    };
    type Spelling<'a> = &'a dyn Fn(&str, &str) -> Vec<u8>;
    let spellings: [Spelling; 5] = [
        &|_, text| format!("\u{feff}{}", text.replace('\n', "\r\n")).into(),
        // What `>` writes in Windows PowerShell.
        &|_, text| {
            format!("\u{feff}{text}")
                .encode_utf16()
                .flat_map(u16::to_le_bytes)
                .collect()
        },
        &|name, text| {
            json!({ "kind": "List", "items": as_json(name, text) })
                .to_string()
                .into()
        },
        &|name, text| {
            as_json(name, text)
                .iter()
                .map(|value| format!("---\n# saved by hand\n{value}\n"))
                .collect::<String>()
                .into()
        },
        &|_, text| {
            text.replace("dataworkflowservices.github.io", "dws.cray.hpe.com")
                .replace("v1alpha7", "v1alpha2")
                .replace("Ready", "ready")
                .into()
        },
    ];
    for (index, spell) in spellings.iter().enumerate() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["R.json", "flux.toml", "servers.yaml", "storages.yaml"] {
            std::fs::write(
                folder.path().join(name),
                spell(
                    name,
                    &std::fs::read_to_string(format!("{original}/{name}")).unwrap(),
                ),
            )
            .unwrap();
        }
        let loaded = Sources::of(folder.path().to_str().unwrap()).load();
        assert_eq!(
            overview(&loaded.unwrap().cluster),
            expected,
            "spelling {index}"
        );
    }
}

#[test]
fn a_long_list_reads_the_same_in_pieces_as_whole() {
    let item = |index| {
        format!("- kind: Servers\n  metadata:\n    name: s{index}\n    note: |\n      - text\n\n")
    };
    let items: String = (0..5000).map(item).collect();
    let parse = |text: String| {
        let documents = Document::parse("list", &text)?.into_iter();
        Ok(documents
            .map(|document| (document.place, document.value))
            .collect::<Vec<_>>())
    };
    let list = |items: &str| -> warren_model::Result<_> {
        parse(format!("apiVersion: v1\nitems:\n{items}kind: List\n"))
    };
    let whole = parse(format!(
        "apiVersion: v1\nitems: # not cut\n{items}kind: List\n"
    ))
    .unwrap();
    assert_eq!(whole.len(), 5000);
    assert_eq!(list(&items).unwrap(), whole);
    assert_eq!(
        list(&format!("{items}# more\n{items}")).unwrap().len(),
        10_000
    );
    let aliased = list(&format!("- &first {{kind: Servers}}\n{items}- *first\n")).unwrap();
    assert_eq!(aliased[5001].1, json!({"kind": "Servers"}));
    let error = list(&format!("{items}- kind: [\n"))
        .unwrap_err()
        .to_string();
    assert!(error.contains("line 3000"), "{error}");
}
