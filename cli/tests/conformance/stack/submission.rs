//! The validator and the command-line plugin, through `flux submit` and `flux run`.

use super::Stack;
use crate::support::{blocks, root};

fn shown(language: &str) -> String {
    let blocks = blocks(&root().join("docs/production.md"));
    blocks
        .into_iter()
        .find(|block| block.0 == language)
        .unwrap()
        .1
}

pub fn the_validator_refuses_only_what_never_fits() {
    let stack = Stack::stock();
    let configure = |arguments: &str| {
        let plugins = "[\"jobspec\", env.PWD + \"/plugins/warren_validator.py\"]";
        let table = format!(".ingest.validator = {{plugins: {plugins}, args: [{arguments}]}}");
        let script = format!("export PWD; flux config get | jq '{table}' | flux config load");
        stack.sh(&script).succeeds();
    };
    let submit = |flags: &str| stack.sh(&format!("flux submit --urgency=hold {flags} true"));
    let xfs = |size| format!("-N48 -S dw='#DW jobdw type=xfs capacity={size} name=big'");
    let profiles = "kubectl get -A -o yaml nnfstorageprofiles > profiles.yaml";
    stack.sh(profiles).succeeds();
    configure("\"--warren-site=\" + env.PWD + \"/profiles.yaml\"");

    let refused = submit(&xfs("2048GiB"));
    assert_eq!(refused.code, 1);
    assert!(
        refused.stderr.contains("this job can never run here")
            && refused.stderr.contains("instead, 2,047 GiB per node fits"),
        "{refused:?}"
    );
    assert_eq!(stack.hold("0", "type=xfs capacity=20TiB").failure, "");
    // Busy now, without storage, and beyond what warren was told.
    for flags in [
        &xfs("2047GiB"),
        "-N48",
        "-N1 -S dw='#DW persistentdw name=kept'",
    ] {
        submit(flags).succeeds();
    }

    // Fluxion agrees with the refusal, once warren is too slow to give it.
    configure("\"--warren-timeout=0.0001\"");
    let id = stack.sh(&format!("flux submit {} true", xfs("2048GiB")));
    let wait = format!(
        "flux job wait-event -t 60 {} exception",
        id.succeeds().trim()
    );
    assert!(stack.sh(&wait).succeeds().contains("unsatisfiable"));

    // warren is not asked about a job without storage.
    submit("-N1").succeeds();
    let unjudged = "flux dmesg | grep -c 'admitted: warren gave no answer'";
    assert_eq!(stack.sh(unjudged).succeeds(), "1\n");
}

pub fn requests_run_on_stock_flux() {
    let stack = Stack::stock();
    let flux = |request: &str, command: &str| {
        stack.folder.write("request.yaml", request);
        stack.sh(&format!(
            "export FLUX_CLI_PLUGINPATH=\"$PWD/plugins\"; flux {command}"
        ))
    };
    // Only ranks 0 and 1 have a broker to run tasks.
    let across = "resources: [{type: core, count: 8, across: {type: node, count: 1+}}]";
    let run = "run --warren-request=request.yaml -o cpu-affinity=off flux getattr rank | sort";
    assert_eq!(flux(across, run).succeeds(), "0\n1\n");

    let nodes = |request: &str, flags: &str| {
        let submit = format!(
            "submit --warren-request=request.yaml -S exec.test.run_duration=1s {flags} true > ids
            for id in $(cat ids); do flux job wait-event -t 120 $id clean > /dev/null; done
            flux jobs -no '{{result}} {{nnodes}}' $(cat ids)"
        );
        flux(request, &submit).succeeds()
    };
    assert_eq!(nodes(across, "--cc=1-2"), "COMPLETED 2\nCOMPLETED 2\n");
    assert_eq!(nodes(&shown("yaml"), ""), "COMPLETED 12\n");
    let jobspec = stack.sh("flux job info $(cat ids) jobspec").succeeds();
    assert!(jobspec.contains("#DW jobdw type=lustre") && !jobspec.contains("hostlist"));
    assert_eq!(stack.hold("0-7", "type=xfs capacity=1GiB").failure, "");
    let range = "resources: [{type: node, count: 4-60}]";
    assert_eq!(nodes(range, ""), "COMPLETED 40\n");

    let refused = flux(
        "resources: [{type: node, count: 50}]",
        "run --warren-request=request.yaml true",
    );
    assert_eq!(refused.code, 1);
    assert!(refused.stderr.contains("48 nodes fit"), "{refused:?}");
}
