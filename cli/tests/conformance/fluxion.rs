//! warren's verdicts against those of Fluxion's `resource-query`.

use crate::support::Folder;
use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

/// Whether Fluxion places each jobspec by itself on a graph.
fn placed(folder: &Folder, graph: &str, jobspecs: &[String]) -> Vec<bool> {
    let one = |jobspec: &String| {
        format!(
            "printf 'match allocate {jobspec}\\nquit\\n' | \"$WARREN_FLUXION\" -L {graph} -f jgf -P first -F rv1_nosched 2>&1 | grep -c RESOURCES=ALLOCATED || true\n"
        )
    };
    folder.write("ask.sh", jobspecs.iter().map(one).collect::<String>());
    folder
        .sh("sh ask.sh")
        .succeeds()
        .lines()
        .map(|count| count == "1")
        .collect()
}

/// Four chassis of six nodes, whose rabbits have so many chunks of so many GiB.
fn graph() -> Value {
    let mut vertices = vec![("/c".to_owned(), json!({ "type": "cluster" }))];
    for (index, (chunks, chunk)) in [(36, 453), (18, 906), (36, 320), (5, 648)]
        .into_iter()
        .enumerate()
    {
        let chassis = format!("/c/chassis{index}");
        vertices.push((
            chassis.clone(),
            json!({ "type": "chassis", "id": index, "properties": { "rabbit": format!("rabbit{index}") } }),
        ));
        vertices.extend((0..chunks).map(|ssd| {
            (
                format!("{chassis}/ssd{ssd}"),
                json!({ "type": "ssd", "id": ssd, "unit": "GiB", "size": chunk }),
            )
        }));
        for rank in 6 * index..6 * index + 6 {
            vertices.push((
                format!("{chassis}/node{rank}"),
                json!({ "type": "node", "name": format!("node{rank}"), "rank": rank }),
            ));
            vertices.push((
                format!("{chassis}/node{rank}/core0"),
                json!({ "type": "core", "id": 0, "rank": rank }),
            ));
        }
    }
    let id = |path: &str| {
        vertices
            .iter()
            .position(|(other, _)| other == path)
            .map(|id| id.to_string())
    };
    let edges = vertices
        .iter()
        .filter_map(|(path, _)| {
            Some(json!({ "source": id(path.rsplit_once('/')?.0)?, "target": id(path)? }))
        })
        .collect_vec();
    let node = |(path, metadata): &(String, Value)| {
        let mut metadata = metadata.clone();
        metadata["paths"] = json!({ "containment": path });
        json!({ "id": id(path), "metadata": metadata })
    };
    json!({ "graph": { "nodes": vertices.iter().map(node).collect_vec(), "edges": edges } })
}

pub fn predictions() {
    let (folder, mut random) = (Folder::new(), ChaCha8Rng::seed_from_u64(1));
    folder.write("graph.json", graph().to_string());
    let mut ours = Vec::new();
    for index in 0..300 {
        let chassis = (index % 3 == 0).then(|| random.random_range(1..=4u64));
        let nodes = chassis.map_or(random.random_range(1..=24), |chassis| {
            chassis * random.random_range(1..=6u64)
        });
        let (xfs, lustre) = (
            random.random_range(4..3500u64),
            random.random_range(4..2000u64) * nodes * (index % 2),
        );
        // flux-coral2's charge: xfs with its padding in whole GiB, and each Lustre set shared among the nodes.
        let gib = xfs
            + 1
            + if lustre > 0 {
                lustre.div_ceil(nodes) + 5u64.div_ceil(nodes)
            } else {
                0
            };
        let node = |count| json!({ "type": "node", "count": count, "exclusive": true, "with": [{ "type": "slot", "count": 1, "label": "task", "with": [{ "type": "core", "count": 1 }] }] });
        let ssd = |count| json!({ "type": "ssd", "count": count, "exclusive": true });
        let top = match chassis {
            Some(chassis) => {
                json!({ "type": "chassis", "count": chassis, "with": [node(nodes / chassis), ssd(gib * nodes / chassis)] })
            }
            None => {
                json!({ "type": "slot", "count": nodes, "label": "rabbit", "with": [node(1), ssd(gib)] })
            }
        };
        let tasks = json!([{ "command": ["app"], "slot": "task", "count": { "per_slot": 1 } }]);
        folder.write(&format!("{index}.json"), json!({ "version": 1, "resources": [top], "tasks": tasks, "attributes": { "system": { "duration": 60 } } }).to_string());
        let lustre = if lustre > 0 {
            format!("--dw 'jobdw type=lustre capacity={lustre}GiB name=two'")
        } else {
            String::new()
        };
        let flags = format!(
            "-N {nodes} {} --dw 'jobdw type=xfs capacity={xfs}GiB name=one' {lustre}",
            chassis.map_or(String::new(), |chassis| format!("--chassis {chassis}"))
        );
        ours.push((
            folder.json(&format!("solve -c graph.json --as-flux {flags}"))["status"] == "optimal",
            flags,
        ));
    }
    let theirs = placed(
        &folder,
        "graph.json",
        &(0..ours.len())
            .map(|index| format!("{index}.json"))
            .collect_vec(),
    );
    assert!((60..240).contains(&theirs.iter().filter(|&&placed| placed).count()));
    assert_eq!(
        ours.iter()
            .zip(theirs)
            .filter(|((ours, _), theirs)| ours != theirs)
            .map(|((ours, flags), _)| format!("{ours} {flags}"))
            .join("\n"),
        ""
    );
}

/// Fluxion does not mind a task that names no slot of the job, and warren does. This names the last.
const REPAIR: &str = r#"label=$(sed -n 's/^ *label: *//p' "$jobspec" | tail -1)
    if [ -n "$label" ]; then sed "s/ slot: .*/ slot: $label/" "$jobspec"; else sed '/^tasks:/,$d' "$jobspec"; echo 'tasks: []'; fi"#;

pub fn test_graphs() {
    let folder = Folder::new();
    let jobspecs = crate::files("$WARREN_FLUXION_DATA/jobspecs", "yaml");
    let (mut placements, mut refused) = (0, Vec::new());
    for graph in [
        "tiny",
        "tiny_storage",
        "rabbit",
        "hwloc_4core",
        "dyn_explore",
        "issue1260",
        "issue1284",
    ] {
        let path = format!("$WARREN_FLUXION_DATA/jgfs/{graph}.json");
        for (jobspec, _) in jobspecs
            .iter()
            .zip(placed(&folder, &path, &jobspecs))
            .filter(|(_, placed)| *placed)
        {
            let ran = folder.sh(&format!(
                "jobspec={jobspec}; ({REPAIR}) | warren solve -c {path} -"
            ));
            placements += 1;
            refused.extend((ran.code != 0).then(|| format!("{graph} {jobspec}: {ran:?}")));
        }
    }
    assert_eq!(refused.join("\n"), "");
    assert!(placements > 100, "{placements}");
}
