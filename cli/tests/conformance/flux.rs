//! warren under a real Flux instance of several brokers on this host.

use crate::support::{Folder, blocks, root};
use serde_json::Value;

/// Runs a script in an instance of four nodes, each with four cores and two GPUs.
pub fn in_flux(folder: &Folder, script: &str) -> String {
    let config = "[resource]\nnoverify = true\nnorestrict = true\n[[resource.config]]\nhosts = 'fake[0-3]'\ncores = '0-3'\ngpus = '0-1'\n";
    in_instance(folder, (4, "fake[0-3]"), config, script)
}

/// Runs a script in an instance of so many brokers, which take these names.
pub fn in_instance(
    folder: &Folder,
    (size, hosts): (u32, &str),
    config: &str,
    script: &str,
) -> String {
    folder.write("instance.toml", config);
    folder.write("script.sh", script);
    let start = format!(
        "\"$WARREN_FLUX\" start --test-size={size} --test-hosts='{hosts}' --config-path=instance.toml"
    );
    folder
        .sh(&format!(
            "PATH=\"$PATH:$(dirname \"$WARREN_FLUX\")\" {start} sh -e script.sh"
        ))
        .succeeds()
}

/// Each case with the one line that it printed.
pub fn outcomes<'a, T>(printed: &'a str, cases: &'a [T]) -> impl Iterator<Item = (&'a str, &'a T)> {
    assert_eq!(printed.lines().count(), cases.len(), "{printed}");
    printed.lines().zip(cases)
}

const MACHINE: &str = "flux resource R > R.json; echo '{\"rabbits\": {\"r0\": {\"hostlist\": \"fake[0-1]\", \"capacity\": 1e13}, \"r1\": {\"hostlist\": \"fake[2-3]\", \"capacity\": 1e13}}}' > mapping.json";

pub fn runs_pinned_jobspecs() {
    let folder = Folder::new();
    folder.write("across.yaml", "{version: 1, resources: [{type: core, count: 6, across: {type: node, count: 1+}}], tasks: [{command: ['true'], slot: task, count: {per_slot: 1}}], attributes: {system: {duration: 60}}}");
    let requests = [
        "-N 2 --down fake0",
        "-N 3 --chassis 2",
        "--shape slot=1+/node --requires=-rank:1",
        "--shape slot=5/core=2",
        "--shape 'node=2/slot=2/[core;gpu]'",
        "--shape core=7",
        "--shape chassis --down fake1",
        "--shape 'node=2/[slot=4/core;gpu]'",
        "--shape slot=2/node=2",
        "across.yaml --down fake[0-1]",
    ];
    let case = |request: &str| {
        format!(
        "warren solve -c R.json -c mapping.json {request} -t 1m --out out > /dev/null
        sed -i 's/\"flux\",/\"echo\",/' out/jobspec.json
        id=$(flux job submit out/jobspec.json); flux job attach $id > /dev/null < /dev/null
        echo $(flux R decode --nodelist < out/R.json) $(flux R decode --count=core < out/R.json)
        echo $(flux job info $id R | flux R decode --nodelist) $(flux job info $id R | flux R decode --count=core)\n"
    )
    };
    let printed = in_flux(
        &folder,
        &format!("{MACHINE}\n{}", requests.map(case).concat()),
    );
    let lines: Vec<_> = printed.lines().collect();
    assert_eq!(lines.len(), 2 * requests.len());
    lines
        .chunks(2)
        .zip(requests)
        .for_each(|(pair, request)| assert_eq!(pair[0], pair[1], "{request}"));
    assert_eq!(lines[0], "fake[2-3] 8");
}

pub fn runs_the_planned_tasks() {
    let task = |word: &str, slot: &str, count: &str| {
        format!("{{command: [echo, {word}], slot: {slot}, count: {count}, attributes: null}}")
    };
    let cases = [
        (
            "{type: xor_slot, count: 3, label: wide, with: [{type: core, count: 5}]}, {type: xor_slot, count: 3, label: narrow, with: [{type: core, count: 2}]}",
            [
                task("wide", "wide", "{per_slot: 1}"),
                task("narrow", "narrow", "{per_slot: 1}"),
            ]
            .join(", "),
            "3 narrow",
        ),
        (
            "{type: slot, count: 2, label: pair, with: [{type: node, count: 2}]}",
            task("paired", "pair", "{per_slot: 6}"),
            "12 paired",
        ),
        (
            "{type: core, count: 7, across: {type: node, count: 2, balanced: true}}",
            task("uneven", "task", "{per_resource: {type: core, count: 1}}"),
            "7 uneven",
        ),
        (
            "{type: slot, count: 3+, label: gpu, with: [{type: core, count: 1}, {type: gpu, count: 1}]}",
            task("ranged", "gpu", "{per_slot: 1}"),
            "8 ranged",
        ),
    ];
    let case = |(resources, tasks, _): &(&str, String, &str)| {
        format!(
            "echo '{{resources: [{resources}], tasks: [{tasks}], attributes: {{user: null, system: {{cwd: null}}}}}}' |
            warren solve -c R.json - --out out > /dev/null
            echo $(flux job attach $(flux job submit out/jobspec.json) < /dev/null | uniq -c)\n"
        )
    };
    let script = format!("{MACHINE}\n{}", cases.iter().map(case).collect::<String>());
    for (line, (resources, _, ran)) in outcomes(&in_flux(&Folder::new(), &script), &cases) {
        assert_eq!(line, *ran, "{resources}");
    }
}

pub fn launches_nslots_tasks() {
    let folder = Folder::new();
    let script = "warren solve -c R.json --shape slot=2+:3:*/core=2 --out out > /dev/null
        flux jobtap load alloc-bypass.so
        flux run -S alloc-bypass.R=\"$(cat out/R.json)\" -o cpu-affinity=off echo task | wc -l";
    assert_eq!(
        in_flux(&folder, &format!("{MACHINE}\n{script}")).trim(),
        "6"
    );
}

pub fn plans_submitted_jobspecs() {
    let folder = Folder::new();
    let cases = [
        ("run -N2", 2, 8),
        ("run -N2 -n5", 6, 6),
        ("run -n7 -c2", 7, 14),
        ("run -n3 -g1", 3, 3),
        ("run -N1 -n2 -x", 2, 4),
        ("run -N2 --tasks-per-node=2", 2, 8),
        ("run --cores=5", 5, 5),
        ("alloc -N3", 3, 12),
        ("run -N1 --requires=-host:fake0 -t 5m", 1, 4),
    ];
    let case = |(submit, ..): (&str, u64, u64)| {
        format!(
            "flux {submit} --dry-run true | warren solve -c R.json - -o json | tr -d '\\n'; echo\n"
        )
    };
    let printed = in_flux(&folder, &format!("{MACHINE}\n{}", cases.map(case).concat()));
    for (line, &(submit, nslots, cores)) in outcomes(&printed, &cases) {
        let r = serde_json::from_value::<warren_model::Plan>(
            serde_json::from_str::<Value>(line).unwrap(),
        )
        .unwrap()
        .r
        .unwrap()
        .execution;
        assert_eq!(
            (
                r.nslots,
                r.entries
                    .iter()
                    .map(|entry| entry.rank.len() * entry.children.core.len())
                    .sum()
            ),
            (Some(nslots), cores),
            "{submit}"
        );
    }
}

pub fn runs_the_docs() {
    let shown = |page: &str| {
        blocks(&root().join(page))
            .into_iter()
            .filter(|(language, body)| language == "sh" && body.contains("flux "))
            .map(|(_, body)| body)
            .collect::<String>()
    };
    // No Kubernetes runs here, so a function gives what a site's would.
    let kubectl = "kubectl() { echo '{kind: List, items: [{kind: Storage, metadata: {name: r0, labels: {dws.cray.hpe.com/storage: Rabbit}}, status: {status: Ready, capacity: 16TiB, access: {computes: [{name: fake0, status: Ready}, {name: fake1, status: Ready}]}}}]}'; }";
    let printed = in_flux(
        &Folder::new(),
        &format!(
            "{kubectl}\nflux resource drain 3\nID=$(flux submit -N1 --requires=rank:1 --wait-event=start sleep 600)\n{}\nflux cancel $ID",
            shown("docs/site.md")
        ),
    );
    assert!(
        printed.contains("4 nodes, 2 free") && printed.contains("optimal: 1 node"),
        "{printed}"
    );
    let folder = Folder::new();
    let sharded = shown("docs/replay.md");
    let flags = sharded
        .split("warren replay")
        .nth(1)
        .unwrap()
        .split("--shard")
        .next()
        .unwrap();
    assert_eq!(
        in_flux(&folder, &sharded),
        folder.sh(&format!("warren replay{flags}")).succeeds()
    );
    let history = in_flux(
        &folder,
        "flux run -N2 true; flux run -N1 -t 1m true; flux jobs -a --json | warren replay -c tuolumne -",
    );
    assert!(history.starts_with("replayed: 2 of 2 jobs"), "{history}");
}
