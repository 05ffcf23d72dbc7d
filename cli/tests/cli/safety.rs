//! Hostile sizes, broken pipes, full disks and interrupts: a clear answer, and nothing half written.

use crate::support::Folder;
use itertools::Itertools;
use std::time::Duration;

#[test]
fn input_past_a_limit_is_refused_under_a_memory_cap() {
    let folder = Folder::new();
    let aliases = (1..12)
        .map(|level| {
            format!(
                "a{level}: &a{level} [{}]",
                vec![format!("*a{}", level - 1); 9].join(",")
            )
        })
        .join("\n");
    folder.write(
        "aliases.yaml",
        format!("a0: &a0 [x]\n{aliases}\nresources: *a11"),
    );
    folder.write(
        "deep.yaml",
        format!("resources: {}{}", "[".repeat(100_000), "]".repeat(100_000)),
    );
    folder.write(
        "deep.json",
        format!(
            "{{\"resources\": {}{}}}",
            "[".repeat(2_000_000),
            "]".repeat(2_000_000)
        ),
    );
    folder.write("ranks.json", r#"{"version": 1, "execution": {"R_lite": [{"rank": "0-4000000000", "children": {"core": "0"}}], "nodelist": ["n[0-4000000000]"]}}"#);
    folder.write("cores.json", r#"{"version": 1, "execution": {"R_lite": [{"rank": "0", "children": {"core": "0-4294967295"}}], "nodelist": ["n0"]}}"#);
    folder.write(
        "copies.yaml",
        "jobs: [{nodes: 1, copies: 18446744073709551615}]",
    );
    let cases = [
        ("solve -c site aliases.yaml".into(), "aliases.yaml"),
        ("solve -c site deep.yaml".into(), "deep.yaml"),
        ("solve -c site deep.json".into(), "deep.json"),
        ("show -c ranks.json".into(), "more than 2000000 ranks"),
        ("show -c cores.json".into(), "cores or GPUs"),
        ("show -c huge.yaml".into(), "larger than the limit"),
        ("show -c /dev/zero".into(), "larger than the limit"),
        (
            "show -c chassis=4000000000".into(),
            "more than 2000000 nodes",
        ),
        (
            "show -c site --down 'n[0-18446744073709551615]'".into(),
            "more than 2,000,000 hosts",
        ),
        (
            "solve -c site -N 18446744073709551615".into(),
            "above the limit",
        ),
        (
            "solve -c site -N 1 --dw 'jobdw type=xfs capacity=99999999999TiB name=big'".into(),
            "above the limit",
        ),
        ("pack -c site copies.yaml".into(), "more than 10000000 jobs"),
        (
            format!("solve -c site --shape {}core", "slot{a}/".repeat(5000)),
            "less nesting",
        ),
        (
            format!(
                "solve -c site -N 1 --requires '{}a{}'",
                "(".repeat(20_000),
                ")".repeat(20_000)
            ),
            "nests deeper",
        ),
    ];
    for (command, told) in cases {
        let ran = folder.sh(&format!(
            "truncate -s 1G huge.yaml; ulimit -v 2000000; warren {command}"
        ));
        assert!(
            ran.code == 2
                && ran.stderr.contains(told)
                && ran.stderr.contains("help:")
                && ran.stdout.is_empty(),
            "{told}: {ran:?}"
        );
    }
}

#[test]
fn absurd_but_valid_requests_never_fit() {
    let folder = Folder::new();
    folder.write(
        "wide.yaml",
        "resources: [{type: core, count: 1000000000000000, across: {type: slot, count: 1+}}]",
    );
    let huge = "1000000000000000";
    let requests = [
        format!("-N {huge} --dw 'jobdw type=xfs capacity=1000000TiB name=big'"),
        format!("--shape chassis={huge}/node={huge}/slot={huge}/memory={huge}"),
        format!("--shape slot={huge}+/core={huge}+"),
        "wide.yaml".into(),
    ];
    for request in requests {
        assert_eq!(
            folder.json(&format!("solve -c tuolumne {request}"))["status"],
            "never",
            "{request}"
        );
    }
}

#[test]
fn output_that_cannot_be_written_is_an_error_and_changes_nothing() {
    let folder = Folder::new();
    let state = || folder.sh("find . -type f | sort | xargs cksum").succeeds();
    folder.sh("warren solve -c site -N 1 --out old").succeeds();
    let before = state();
    let failing = [
        "warren solve -c site -N 2 --out jobspec.yaml/plan",
        "warren solve -c site -N 2 --out old --report missing/page.html",
        "warren solve -c site -N 2 > /dev/full",
        "warren replay -c tuolumne trace.swf --csv table.csv --plans /dev/full",
        // A limit on file size stands in for a full disk.
        "trap '' XFSZ; ulimit -f 8; warren solve -c elcapitan -N 9000 --out old",
        "warren solve -c site -N 2 --out site",
        "warren solve -c site old/jobspec.json --out old",
        "warren replay -c tuolumne trace.swf --csv trace.swf",
        "warren solve -c site -N 0 --out new",
    ];
    for command in failing {
        let ran = folder.sh(command);
        assert!(
            ran.code == 2 && ran.stderr.contains("help:") && !ran.stderr.contains("panicked"),
            "{command}: {ran:?}"
        );
        assert_eq!(state(), before, "{command}");
    }
}

#[test]
fn a_closed_pipe_is_no_error() {
    let ran =
        Folder::new().sh("(warren solve -c elcapitan -N 9000 -o json; echo $? >&2) | head -c 1");
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("{", "0\n"));
}

#[test]
fn the_time_limit_and_an_interrupt_give_no_verdict_and_no_stray_file() {
    let folder = Folder::new();
    let unknown = folder.sh("warren solve -c tuolumne -N 17 --time-limit 0 -o json");
    assert!(
        unknown.code == 3 && unknown.stdout.contains(r#""status": "unknown""#),
        "{unknown:?}"
    );
    assert_eq!(
        folder
            .sh("mkfifo silent; warren solve -c site silent --time-limit 10ms")
            .code,
        3
    );
    folder.write(
        "long.swf",
        (0..400_000)
            .map(|job| format!("{job} {job} -1 50 {} -1 -1 -1 60", 1 + job % 977))
            .join("\n"),
    );
    // The signal comes either while it reads or while it runs, and both must end cleanly.
    let interrupted = folder.sh("mkdir logs; timeout --preserve-status -s INT 1.5 warren replay -c elcapitan long.swf --plans logs/plans.jsonl");
    assert_eq!(interrupted.code, 3, "{interrupted:?}");
    match folder.sh("ls -A logs").succeeds().as_str() {
        "" => assert!(interrupted.stderr.contains("interrupted")),
        "plans.jsonl\n" => assert!(
            interrupted.stdout.starts_with("cut short")
                && folder.read("logs/plans.jsonl").ends_with("}\n")
        ),
        stray => panic!("{stray}"),
    }
}

#[test]
fn a_workload_beyond_the_largest_machine_tried_is_not_called_never() {
    let folder = Folder::new();
    for job in ["{nodes: 1000, copies: 200}", "{nodes: 200000}"] {
        folder.write("jobs.yaml", format!("jobs: [{job}]"));
        let ran = folder.sh("warren size -c tuolumne jobs.yaml --find chassis");
        assert!(
            ran.code == 2 && ran.stderr.contains("more than 7,812 chassis"),
            "{ran:?}"
        );
    }
}

#[test]
fn unknown_suggests_more_time_only_if_time_ran_out() {
    let folder = Folder::new();
    let late = folder.sh("warren solve -c tuolumne -N 4 --time-limit 0.000001s");
    let crowded = folder.sh(&format!(
        "warren solve -c chassis=1,nodes=8,cores=512 --time-limit 1h --shape '[{}]'",
        ["node=2/core=40"; 24].join(";")
    ));
    assert_eq!((late.code, crowded.code), (3, 3));
    assert_eq!(
        late.stdout,
        "unknown: the time limit came before any verdict; raise --time-limit\n"
    );
    assert_eq!(
        crowded.stdout,
        "unknown: the search met too many ways for the job's slots to share a node before any verdict\n"
    );
}

#[test]
fn a_fault_of_warrens_own_is_not_bad_input() {
    let fault = warren_solver::Error::Unsound("a rule was broken".into());
    assert_eq!(warren::Exit::from(&fault) as u8, 4);
}

/// Each command must be refused with these words, and leave every file and folder as it was.
#[track_caller]
fn assert_refused(folder: &Folder, commands: &[&str], told: &str) {
    let state = || {
        folder
            .sh("find . | sort; find . -type f | sort | xargs cksum")
            .succeeds()
    };
    let before = state();
    for command in commands {
        let ran = folder.sh(command);
        assert!(
            ran.code == 2 && ran.stderr.contains(told),
            "{command}: {ran:?}"
        );
        assert_eq!(state(), before, "{command}");
    }
}

#[test]
fn no_output_replaces_a_file_that_was_read() {
    let folder = Folder::new();
    folder.write(
        "named.yaml",
        "jobs: [{jobspec: job.svg, breakdowns: parts, runtime: 9}]",
    );
    folder.write("down.html", "burrow3");
    let setup = "warren solve -c site -N 1 --out old; mkdir parts held; cp breakdown.yaml parts/first
        cp jobspec.yaml job.svg; cp jobspec.yaml job.lp; cp machine.yaml machine.html; cp old/R.json held
        ln -s trace.swf soft.csv; ln trace.swf hard.csv; ln -s old link
        warren replay -c tuolumne trace.swf --shard 0/1 -o json > shard.html";
    folder.sh(setup).succeeds();
    let commands = [
        "warren replay -c tuolumne named.yaml --csv job.svg",
        "warren replay -c tuolumne named.yaml --plans parts/first",
        "warren replay -c tuolumne trace.swf --csv soft.csv",
        "warren replay -c tuolumne trace.swf --csv hard.csv",
        "warren replay -c tuolumne - --csv trace.swf < trace.swf",
        "warren replay -c site trace.swf --plans site/flux.toml",
        "warren replay -c machine.html trace.swf --vary seed=1,2 --report machine.html",
        "warren solve -c site -N 1 --busy old --out link",
        "warren solve -c site -N 99 --busy held --out held",
        "warren solve -c site --on old/R.json --out old",
        "warren solve -c site job.lp --write-model job.lp",
        "warren show -c site --down down.html --report down.html",
        "warren fit -c site job.svg --report job.svg",
        "warren check -c site job.svg --plan old --report job.svg",
        "warren pack -c tuolumne named.yaml --report job.svg",
        "warren size -c tuolumne named.yaml --find headroom --report job.svg",
        "warren merge shard.html --report shard.html",
    ];
    assert_refused(&folder, &commands, "it is an input");
}

#[test]
fn no_output_replaces_another() {
    let folder = Folder::new();
    folder
        .sh("mkdir logs; ln -s logs link; touch logs/plan.json; ln -s logs/plan.json page.html")
        .succeeds();
    let commands = [
        "warren replay -c tuolumne trace.swf --csv logs/run --plans link/../logs/run",
        "warren replay -c tuolumne trace.swf --csv logs/run.html --report link/run.html",
        "warren solve -c site -N 1 --out logs --report page.html",
    ];
    assert_refused(&folder, &commands, "two outputs go there");
    let printed = ["warren show -c site --report page.html >> page.html"];
    assert_refused(&folder, &printed, "what warren prints goes there too");
    let unwritable = [
        "warren solve -c site -N 1 --out new/plan --report missing/page.html",
        "warren solve -c site -N 1 --out both.html --report both.html",
    ];
    assert_refused(&folder, &unwritable, "cannot write it");
    let unwritten = ["warren replay -c tuolumne trace.swf --shard 0/2 --csv jobs.csv"];
    assert_refused(&folder, &unwritten, "cannot be used with");
    folder
        .sh("warren replay -c tuolumne trace.swf --csv /dev/null --plans /dev/null")
        .succeeds();
}

#[test]
fn a_scenario_writes_only_in_its_scratch_folder() {
    let folder = Folder::new();
    folder.sh("mkdir case").succeeds();
    let replay = "warren replay -c tuolumne ../trace.swf";
    for (line, told) in [
        (format!("{replay} --csv ../workload.yaml"), "only in $OUT"),
        (format!("{replay} --plans=$OUT/../plans"), "only in $OUT"),
        (
            "warren solve -c ../site -N 1 --out plan".into(),
            "only in $OUT",
        ),
        (
            "warren solve -c ../site -N 1 --out ${OUT}x".into(),
            "only in $OUT",
        ),
        (
            "warren solve -c ../site -N 1 --write-model $OUT.lp".into(),
            "only in $OUT",
        ),
        (
            "warren show -c ../site --report map.svg".into(),
            "only in $OUT",
        ),
        (
            format!("{replay} --csv $OUT/both > $OUT/both"),
            "two outputs",
        ),
    ] {
        folder.write("case/scenario.txt", line);
        assert_refused(&folder, &["warren test case --update"], told);
    }
    folder.write(
        "case/scenario.txt",
        format!("{replay} --plans $OUT/plans --csv /dev/stdout"),
    );
    folder
        .sh("warren test case --update; warren test case")
        .succeeds();
    assert!(
        folder
            .read("case/expected.snap")
            .contains("name,submit,start")
    );
}

#[test]
fn a_run_waits_for_another_that_is_writing_to_its_folder() {
    let folder = Folder::new();
    folder
        .sh("warren solve -c tuolumne -N 2 --out out")
        .succeeds();
    let nslots = || {
        folder
            .sh("grep -ho 'nslots.: [0-9]*' out/R.json out/plan.json | uniq")
            .succeeds()
    };
    let other_run = std::fs::File::open(folder.path().join("out")).unwrap();
    other_run.lock().unwrap();
    std::thread::scope(|scope| {
        let run = scope.spawn(|| folder.sh("warren solve -c tuolumne -N 7 --out out"));
        // Its four files are staged beside the older four just before it asks for the lock.
        let is_staged = || {
            std::fs::read_dir(folder.path().join("out"))
                .unwrap()
                .count()
                == 8
        };
        while !run.is_finished() && !is_staged() {
            std::thread::sleep(Duration::from_millis(10));
        }
        std::thread::sleep(Duration::from_millis(200));
        assert_eq!(nslots(), "nslots\": 2\n");
        drop(other_run);
        run.join().unwrap().succeeds();
    });
    assert_eq!(nslots(), "nslots\": 7\n");
}
