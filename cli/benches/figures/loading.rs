//! Reading a site's files.

use crate::inputs::{CAPACITY, EL_CAPITAN, graph};
use crate::{Bench, median, row, time};
use itertools::Itertools;

fn object(kind: &str, name: &str, body: &str) -> String {
    let labels = "      dataworkflowservices.github.io/storage: Rabbit\n";
    format!(
        "- apiVersion: dataworkflowservices.github.io/v1alpha7\n  kind: {kind}\n  metadata:\n    creationTimestamp: \"2026-05-01T10:00:00Z\"\n    generation: 1\n    labels:\n{labels}    name: {name}\n    namespace: default\n    resourceVersion: \"48213377\"\n    uid: 6f1c2a9e-3b7d-4c55-9a10-0d2e8b7c4f21\n{body}"
    )
}

/// What `kubectl get storages,servers -A -o yaml` prints.
fn dump(rabbits: usize, servers: usize) -> String {
    let storage = |index: usize| {
        let links = (16 * index..)
            .take(16)
            .map(|node| format!("      - name: node{node}\n        status: Ready\n"))
            .join("");
        let drive = |slot| {
            format!(
                "    - capacity: {}\n      firmwareVersion: 1TCRS104\n      model: NVME1T92\n      serialNumber: 4D30A{index:04}{slot:02}\n      slot: \"{slot}\"\n      status: Ready\n      wearLevel: 0\n",
                CAPACITY / 16
            )
        };
        let status = format!(
            "    access:\n      computes:\n{links}      protocol: PCIe\n    capacity: {CAPACITY}\n    devices:\n{}    status: Ready\n    type: NVMe\n",
            (0..16).map(drive).join("")
        );
        object(
            "Storage",
            &format!("rabbit{index}"),
            &format!("  spec:\n    mode: Live\n    state: Enabled\n  status:\n{status}"),
        )
    };
    let job = |index: usize| {
        let on = || (0..4).map(|offset| (4 * index + offset) % rabbits);
        let spec = on()
            .map(|rabbit| format!("      - allocationCount: 2\n        name: rabbit{rabbit}\n"))
            .join("");
        let status = on()
            .map(|rabbit| {
                format!(
                    "        rabbit{rabbit}:\n          allocationSize: 214748364800\n          ready: true\n"
                )
            })
            .join("");
        let body = format!(
            "  spec:\n    allocationSets:\n    - allocationSize: 107374182400\n      label: xfs\n      storage:\n{spec}  status:\n    allocationSets:\n    - label: xfs\n      storage:\n{status}    ready: true\n"
        );
        object("Servers", &format!("fluxjob-{index}-0"), &body)
    };
    format!(
        "apiVersion: v1\nitems:\n{}kind: List\n",
        (0..rabbits)
            .map(storage)
            .chain((0..servers).map(job))
            .join("")
    )
}

pub fn load(bench: &mut Bench) {
    let measure = |name: &str, text: String| {
        let path = bench.write(name, &text);
        let runs = (0..3)
            .map(|_| bench.warren(&["show", "-c", &path]))
            .collect_vec();
        (
            median(&runs.iter().map(|run| run.seconds).collect_vec()),
            runs[0].megabytes,
            text.len() as f64 / 1e6,
        )
    };
    let (seconds, memory, size) = measure("graph.json", graph(EL_CAPITAN));
    row(
        &format!("load El Capitan's JGF ({size:.0} MB)"),
        &format!("{}, {memory:.0} MB", time(seconds)),
        "1.5 s, 500 MB",
        seconds <= 1.5 && memory <= 500.0,
    );
    let (once, memory, size) = measure("site.yaml", dump(EL_CAPITAN, 2000));
    let (gain, beside) = bench.gain(&["show", "-c", "site.yaml"], once);
    row(
        &format!("load 696 Storage and 2,000 Servers ({size:.1} MB of YAML)"),
        &format!("{}, {memory:.0} MB{beside}", time(once)),
        "3x",
        gain >= 3.0,
    );
    if bench.is_quick {
        return;
    }
    let (tenfold, memory, _) = measure("large.yaml", dump(10 * EL_CAPITAN, 20_000));
    row(
        "load ten times that",
        &format!(
            "{} ({:.1} times as long), {memory:.0} MB",
            time(tenfold),
            tenfold / once
        ),
        "10 times",
        tenfold <= 10.0 * once,
    );
}
