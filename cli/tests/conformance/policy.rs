//! warren's verdicts against those of a real Flux instance, under drawn configurations.

use crate::flux::in_flux;
use crate::support::Folder;
use itertools::Itertools;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};

const QUEUES: [&str; 3] = ["low", "high", "rush"];

fn policy(random: &mut ChaCha8Rng) -> Value {
    let mut policy = json!({});
    if random.random_bool(0.4) {
        policy["limits"]["duration"] = json!(["0", "20m", "1.5h"].choose(random));
    }
    if random.random_bool(0.4) {
        policy["jobspec"]["defaults"]["system"]["duration"] = json!(["10m", "1h"].choose(random));
    }
    for (measure, most) in [("nnodes", 3), ("ncores", 8), ("ngpus", 3)] {
        if random.random_bool(0.25) {
            policy["limits"]["job-size"]["max"][measure] = random.random_range(-1..=most).into();
        }
        if random.random_bool(0.08) {
            policy["limits"]["job-size"]["min"][measure] = random.random_range(-1..=2).into();
        }
    }
    policy
}

fn config(random: &mut ChaCha8Rng) -> Value {
    let mut config = json!({ "policy": policy(random) });
    if random.random_bool(0.8) {
        for queue in QUEUES {
            config["queues"][queue]["policy"] = policy(random);
        }
        config["queues"]["rush"]["parent"] = "high".into();
        if random.random_bool(0.6) {
            config["policy"]["jobspec"]["defaults"]["system"]["queue"] =
                json!(QUEUES.choose(random));
        }
    }
    config
}

/// Flags for a job that four nodes of four cores and two GPUs hold.
fn job(random: &mut ChaCha8Rng, has_queues: bool) -> String {
    let size = [
        "-N1",
        "-N2",
        "-N4",
        "-N2 -n6",
        "-N3 -n3 -c2 -g1",
        "-n1",
        "-n5 -c2",
        "-n2 -g2",
        "-N2 --tasks-per-node=3",
    ];
    let duration = ["", "-t 5", "-t 20m", "-t 21m", "-t 2h"];
    let queue = ["", "-q low", "-q high", "-q rush"];
    let queue = if has_queues { &queue[..] } else { &queue[..1] };
    [&size[..], &duration, queue]
        .map(|flags| *flags.choose(random).unwrap())
        .join(" ")
}

pub fn admits_what_flux_admits() {
    let (folder, mut random) = (Folder::new(), ChaCha8Rng::seed_from_u64(3));
    let (mut script, mut cases) = ("flux resource R > R.json\n".to_owned(), Vec::new());
    for site in 0..16 {
        let config = config(&mut random);
        folder.write(&format!("{site}.json"), config.to_string());
        script += &format!("flux config load < {site}.json; flux config get > dumped{site}.json\n");
        for _ in 0..10 {
            let flags = job(&mut random, config.get("queues").is_some());
            script += &format!(
                "flux submit {flags} --dry-run true > job{}.json
                if id=$(flux submit {flags} --urgency=hold true 2> /dev/null)
                then flux job info $id jobspec | tr -d '\\n'; echo; else echo null; fi\n",
                cases.len()
            );
            cases.push((site, format!("{flags} under {config}")));
        }
    }
    let printed = in_flux(
        &folder,
        &(script + "flux cancel --all --quiet > /dev/null 2>&1"),
    );
    let mut rejected = 0;
    for (index, (line, (site, case))) in printed.lines().zip_eq(&cases).enumerate() {
        let theirs: Value = serde_json::from_str(line).unwrap();
        let ours = folder.json(&format!(
            "solve -c R.json -c dumped{site}.json job{index}.json --start 0 --as-flux"
        ));
        if theirs.is_null() {
            assert_eq!(ours["why"]["causes"][0]["constraint"], "policy", "{case}");
            rejected += 1;
            continue;
        }
        assert_eq!(ours["status"], "optimal", "{case}");
        let duration = &theirs["attributes"]["system"]["duration"];
        assert_eq!(
            ours["R"]["execution"]["expiration"].as_f64(),
            duration.as_f64(),
            "{case}"
        );
    }
    assert!((40..120).contains(&rejected), "Flux rejected {rejected}");
}

pub fn counts_copies_under_a_node_exclusive_policy() {
    let folder = Folder::new();
    let jobs = [
        "-n1", "-n3 -c2", "-n5", "-n2 -g2", "-n4 -c3", "-N2 -n2", "-n9",
    ];
    let mut script = "flux config get | sed 's/^{/{\"sched-fluxion-resource\": {\"match-policy\": \"lonodex\"},/' | flux config load
        flux module remove sched-fluxion-qmanager; flux module reload sched-fluxion-resource; flux module load sched-fluxion-qmanager
        flux resource R > R.json; flux config get > config.json\n".to_owned();
    for flags in jobs {
        script += &format!(
            "flux submit {flags} --cc=1-5 --wait-event=priority -S exec.test.run_duration=600s true > /dev/null
            sleep 2; flux jobs -n -f running | wc -l
            flux cancel --all --quiet > /dev/null 2>&1; flux queue drain
            flux submit {flags} --dry-run true | warren fit -c R.json -c config.json --as-flux - -o yaml | sed -n 's/^copies: //p'\n"
        );
    }
    let printed = in_flux(&folder, &script);
    for ((theirs, ours), flags) in printed.split_whitespace().tuples().zip_eq(jobs) {
        assert_eq!(ours, theirs, "{flags}");
    }
}
