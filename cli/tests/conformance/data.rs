//! Files published by Flux, DWS and NNF, read in place.

use crate::support::Folder;
use serde_json::{Value, json};
use std::path::Path;
use warren_model::document::Document;
use warren_model::trace::Trace;

const TUOLUMNE: &str = "-c $WARREN_DATA/machines/tuolumne";

fn path(name: &str) -> std::path::PathBuf {
    Path::new(&std::env::var("WARREN_DATA").unwrap()).join(name)
}

pub fn machines() {
    let folder = Folder::new();
    let sources = [
        ("machines/tuolumne", 1152, 72, 0),
        ("machines/somecluster", 30, 2, 2),
        ("machines/hetchy", 19, 2, 1),
        ("dws/systemconfiguration-htx-tds.yaml", 17, 1, 1),
    ];
    for (source, nodes, rabbits, without_rabbit) in sources {
        let shown = folder.json(&format!("show -c $WARREN_DATA/{source}"));
        assert_eq!(
            json!([
                shown["nodes"]["total"],
                shown["rabbits"].as_array().unwrap().len(),
                shown["withoutRabbit"]["count"]
            ]),
            json!([nodes, rabbits, without_rabbit]),
            "{source}"
        );
    }
}

fn assert_valid(object: &Value, crd: &str) {
    let crd = Document::read(&[path(&format!("crds/{crd}.yaml"))])
        .unwrap()
        .remove(0)
        .value;
    let served = crd["spec"]["versions"]
        .as_array()
        .unwrap()
        .iter()
        .filter(|version| version["served"] == true);
    for version in served {
        jsonschema::validate(&version["schema"]["openAPIV3Schema"], object).unwrap();
    }
    assert_eq!(object["kind"], crd["spec"]["names"]["kind"]);
}

pub fn breakdowns() {
    let folder = Folder::new();
    let background =
        std::fs::read_to_string(path("../background/breakdown-constraints.txt")).unwrap();
    folder.write(
        "fragment.yaml",
        &background[background.find("    allocationSets:").unwrap()
            ..background.find("The two allocation sets").unwrap()],
    );
    let expected = [
        (
            "$WARREN_DATA/dws/breakdown_xfs10gb.yaml",
            json!([["xfs", 10u64 << 30, 2]]),
        ),
        (
            "$WARREN_DATA/dws/breakdown_lustre10tb.yaml",
            json!([["mgtmdt", 4u64 << 30, 1], ["ost", 5u64 << 40, 2]]),
        ),
        (
            "$WARREN_DATA/dws/breakdown_lustre10gb_count2.yaml",
            json!([["ost", 5u64 << 30, 2], ["mdt", 256u64 << 30, 1]]),
        ),
        (
            "fragment.yaml",
            json!([["ost", 4u64 << 30, 1], ["mgtmdt", 5u64 << 30, 1]]),
        ),
    ];
    for (file, sets) in expected {
        let plan = folder.json(&format!("solve {TUOLUMNE} -N 17 {file}"));
        let written = plan["servers"][0]["spec"]["allocationSets"]
            .as_array()
            .unwrap()
            .iter();
        assert_eq!(
            written
                .map(|set| json!([
                    set["label"],
                    set["allocationSize"],
                    set["storage"].as_array().unwrap().len()
                ]))
                .collect::<Value>(),
            sets,
            "{file}"
        );
        assert_valid(&plan["servers"][0], "servers");
        assert_valid(&plan["computes"], "computes");
    }
    let stacked = std::fs::read_to_string(path("../background/equal-osts.txt")).unwrap();
    folder.write(
        "stacked.yaml",
        stacked[stacked.find("spec:").unwrap()..stacked.find("What this gives").unwrap()]
            .replace("elcap", "tuolumne20"),
    );
    let verdict = folder.json(&format!("check {TUOLUMNE} --plan stacked.yaml"));
    assert_eq!(
        json!([verdict["violations"], verdict["warnings"][0]["rule"]]),
        json!([[], "stacking"])
    );
}

pub fn profile() {
    let folder = Folder::new();
    for kind in ["xfs", "gfs2", "raw", "lustre"] {
        let solve = |profile: &str| {
            folder.json(&format!("solve {TUOLUMNE} -c $WARREN_DATA/dws/nnfstorageprofile_default.yaml -N 200 --dw 'jobdw type={kind} capacity=777GB name=data{profile}'"))
        };
        let (example, built_in) = (solve(" profile=template"), solve(""));
        assert!(
            example["notes"][0]
                .as_str()
                .unwrap()
                .contains("the site's profile")
                && built_in["notes"][0].as_str().unwrap().contains("built-in")
        );
        assert_eq!(
            [&example["servers"], &example["holds"]],
            [&built_in["servers"], &built_in["holds"]]
        );
    }
}

pub fn largest_jobs() {
    let folder = Folder::new();
    for (gib, flux, ours) in [(500, 1142, 1142), (1024, 852, 1063), (1501, 639, 709)] {
        folder.write("xfs.yaml", format!("allocationSets: [{{allocationStrategy: AllocatePerCompute, label: xfs, minimumCapacity: {gib}GiB}}]"));
        assert_eq!(["--as-flux", ""].map(|mode| folder.json(&format!("solve {TUOLUMNE} -N 1+ xfs.yaml {mode}"))["R"]["execution"]["nslots"].clone()), [flux, ours]);
    }
}

pub fn jobspecs() {
    let folder = Folder::new();
    folder.write("all.yaml", "{kind: Machine, version: 1, groups: {cluster: 4, switch: 2}, chassis: [{count: 8, nodes: 4, cores: 32, gpus: 4, sockets: 2, memory: 128GiB, pools: {ib10g: 1}, properties: [amd-mi50]}]}");
    let (valid, invalid) = (
        crate::files("$WARREN_DATA/jobspecs/rfc*", "yaml"),
        crate::files("$WARREN_DATA/jobspecs/invalid", "yaml"),
    );
    assert_eq!((valid.len(), invalid.len()), (25, 27));
    for file in valid {
        let planned = folder.sh(&format!("warren solve -c all.yaml {file} --out out; warren check -c all.yaml {file} --plan out")).succeeds();
        assert!(planned.starts_with("optimal"), "{file}");
        let is_written = folder.path().join("out/jobspec.json").exists();
        assert_ne!(is_written, planned.contains("no jobspec.json: "), "{file}");
        assert!(is_written || !file.contains("rfc25"), "{file} is version 1");
    }
    for file in invalid {
        let (ran, name) = (
            folder.sh(&format!("warren solve -c all.yaml {file}")),
            file.rsplit('/').next().unwrap(),
        );
        let told = ran.stderr.split_once(name).unwrap().1;
        // Each file's name says which key is at fault.
        assert!(
            ran.code == 2
                && name
                    .split(['_', '.'])
                    .any(|word| word.len() > 3 && told.contains(word.trim_end_matches('y'))),
            "{ran:?}"
        );
    }
}

pub fn traces() {
    let [theta, lassen] = ["traces/theta_2022.swf", "traces/lassen_300k_325k.csv"]
        .map(|name| Trace::read(&path(name), None).unwrap().records);
    assert_eq!(
        (
            theta.len(),
            theta[1].nodes,
            theta[1].runtime,
            theta[1].duration
        ),
        (23_911, 640, 12_696.0, Some(12_600.0))
    );
    assert_eq!(
        (
            lassen.len(),
            lassen[2].submit - lassen[0].submit,
            lassen[0].runtime,
            lassen[0].duration
        ),
        (25_001, 2.0, 15.0, Some(43_200.0))
    );
}
