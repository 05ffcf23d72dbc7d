//! `jobspec.json` through flux-coral2's own graph and rewrite, and then under Fluxion.

use crate::flux::{in_instance, outcomes};
use crate::support::Folder;

/// Two rabbits, with two nodes each and a broker of their own.
const HOSTS: &str = "fake[0-3],hop[0-1]";

const CONFIG: &str = "
[resource]
noverify = true
norestrict = true
[[resource.config]]
hosts = 'fake[0-3],hop[0-1]'
cores = '0-3'
";

/// 36 chunks of 100 GiB to a rabbit.
const MAPPING: &str = r#"{
    "computes": {"fake0": "hop0", "fake1": "hop0", "fake2": "hop1", "fake3": "hop1"},
    "rabbits": {"hop0": {"hostlist": "fake[0-1]", "capacity": 3865470566400}, "hop1": {"hostlist": "fake[2-3]", "capacity": 3865470566400}}
}"#;

const PERSISTENT: &str = "
{kind: Servers, metadata: {name: data}, spec: {allocationSets: []}}
---
{kind: PersistentStorageInstance, metadata: {name: data}, spec: {fsType: lustre}, status: {state: Active, servers: {name: data}}}
";

/// Runs a script where Fluxion has the graph that dws2jgf makes, with its chunks up.
fn with_rabbits(script: &str) -> String {
    let folder = Folder::new();
    folder.write("plain.toml", CONFIG);
    folder.write("mapping.json", MAPPING);
    folder.write("data.yaml", PERSISTENT);
    folder.write("rewrite.py", include_str!("rewrite.py"));
    let graph = r#"export PATH="$PATH:$(dirname "$WARREN_FLUX")"
        flux python "$WARREN_CORAL2/src/cmd/flux-dws2jgf.py" --from-config plain.toml mapping.json |
        sed 's/"status": 1/"status": 0/g' > R.json"#;
    folder.sh(graph).succeeds();
    let config = format!(
        "[resource]\nnoverify = true\nnorestrict = true\npath = '{}/R.json'",
        folder.path().display()
    );
    in_instance(&folder, (6, HOSTS), &config, script)
}

const SOLVE: &str = "warren solve -c R.json -c data.yaml -t 1m --out out";
const REWRITE: &str = "flux python rewrite.py \"$WARREN_CORAL2\"";

pub fn runs_rewritten_jobspecs() {
    let xfs = "--dw 'jobdw type=xfs capacity=250GiB name=tmp'";
    let cases = [
        (format!("-N 2 --down fake0 {xfs}"), "fake[2-3]"),
        (
            format!("-N 3 --chassis 2 --down fake2 {xfs}"),
            "fake[0-1,3]",
        ),
        (
            "-N 2 --down fake3 --dw 'jobdw type=lustre capacity=2000GiB name=wide'".into(),
            "fake[0-1]",
        ),
        (
            format!("--shape slot=3/core=2 --down fake0 {xfs}"),
            "fake[2-3]",
        ),
        (
            "--shape slot=5/core --down fake0 --dw 'persistentdw name=data'".into(),
            "fake[2-3]",
        ),
        (
            format!("--shape 'slot=2/[node;ssd=251]' --down fake2 {xfs}"),
            "fake[0-1]",
        ),
        (
            format!("--shape 'chassis/[node=2;storage_node/core=2]' --down fake0 {xfs}"),
            "fake[2-3],hop1",
        ),
    ];
    let case = |(request, _): &(String, &str)| {
        format!(
            "{SOLVE} {request} > /dev/null
            {REWRITE} < out/jobspec.json | sed 's/\"flux\",/\"echo\",/' > rewritten.json
            id=$(flux job submit rewritten.json); flux job attach $id > /dev/null < /dev/null
            echo $(flux R decode --nodelist < out/R.json) $(flux job info $id R | flux R decode --nodelist)\n"
        )
    };
    let printed = with_rabbits(&cases.iter().map(case).collect::<String>());
    for (line, (request, hosts)) in outcomes(&printed, &cases) {
        assert_eq!(line, format!("{hosts} {hosts}"), "{request}");
    }
}

/// With 5 GiB of metadata, one GiB more takes a nineteenth chunk for each of two nodes on a rabbit.
pub fn withholds_what_fluxion_refuses() {
    let script = format!(
        "dw() {{ echo \"#DW jobdw type=lustre capacity=$1GiB name=wide\"; }}
        {SOLVE} -N 2 --requires 'host:fake[0-1]' --dw \"$(dw 3594)\" > /dev/null
        sed 's/\"flux\",/\"echo\",/' out/jobspec.json > fits.json; sed s/3594GiB/3595GiB/ fits.json > over.json
        for job in fits over; do
            {REWRITE} < $job.json > rewritten.json
            if id=$(flux job submit rewritten.json) && flux job attach $id > /dev/null < /dev/null; then echo ran; else echo refused; fi
        done
        {SOLVE} -N 2 --requires 'host:fake[0-1]' --dw \"$(dw 3595)\" > /dev/null; ls out"
    );
    assert_eq!(
        with_rabbits(&script),
        "ran\nrefused\nR.json\ncomputes.yaml\nplan.json\nservers.yaml\n"
    );
}
