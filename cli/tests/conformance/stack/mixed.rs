//! Random jobs that keep the rabbits nearly full.

use super::{Stack, list, text};
use itertools::Itertools;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::Value;
use std::collections::BTreeMap;

const JOBS: usize = 120;
const TIB: u64 = 1 << 40;

/// nnf-ec spreads an allocation over 16 drives and the mocks have 18, so only 32 TiB are sure to
/// be usable, under any layout. This leaves Fluxion that many chunks.
const FENCE: &str = r#"flux python -c '
import flux
handle = flux.Flux()
handle.rpc("dws.watch_test").get()
for path in (f"/cluster0/chassis{c}/ssd{s}" for c in range(3) for s in range(32, 36)):
    handle.rpc("sched-fluxion-resource.set_status", {"resource_path": path, "status": "down"}).get()
'"#;
const USABLE: u64 = 32 * TIB;

/// Bytes by rabbit.
type Bytes = BTreeMap<String, u64>;

/// Each node's storage comes close to a whole number of chunks, so that the charge has little slack.
fn submission(random: &mut ChaCha8Rng) -> String {
    let nodes = random.random_range(1..=10u64);
    let gib = 1024 * random.random_range(1..=4u64) - random.random_range(8..=160);
    let local = |kind, gib| format!("#DW jobdw type={kind} capacity={gib}GiB name=local");
    let lustre = |name, profile, gib| {
        // Targets get 16 drives' share of the charge.
        let total = gib * nodes * 16 / 18;
        format!("#DW jobdw type=lustre capacity={total}GiB name={name} profile={profile}")
    };
    let shared = |name, gib| lustre(name, "external-mgs", gib);
    let dw = match random.random_range(0..10) {
        0 => local("gfs2", gib),
        1 => local("raw", gib),
        2 => local("xfs", gib),
        3 => lustre("own", "default", gib),
        4 => format!(
            "{} {}",
            shared("one", gib / 3),
            shared("two", gib - gib / 3)
        ),
        5 | 6 => format!("{} {}", local("xfs", gib / 2), shared("one", gib / 2)),
        _ => shared("one", gib),
    };
    let seconds = random.random_range(1..=6);
    format!("flux submit -N{nodes} -S exec.test.run_duration={seconds}s -S dw='{dw}' true")
}

/// What Fluxion gave a job, from its R.
fn charge(stack: &Stack, id: u64) -> Bytes {
    let r = stack.sh(&format!("flux job info {id} R")).succeeds();
    let r: Value = r.parse().unwrap();
    let mut bytes = Bytes::new();
    let vertices = list(&r["scheduling"]["graph"]["nodes"]).iter();
    for ssd in vertices.filter(|vertex| vertex["metadata"]["type"] == "ssd") {
        let path = text(&ssd["metadata"]["paths"]["containment"]);
        let rabbit = path.split('/').nth(2).unwrap().replace("chassis", "rabbit");
        *bytes.entry(rabbit).or_default() += ssd["metadata"]["size"].as_u64().unwrap() << 30;
    }
    bytes
}

fn written(decision: &Value) -> Bytes {
    let mut bytes = Bytes::new();
    let servers = decision["written"].as_object().unwrap();
    for set in servers.values().flat_map(list) {
        for (rabbits, count) in set["rabbits"].as_object().unwrap() {
            for rabbit in warren_model::syntax::hostlist::expand(rabbits).unwrap() {
                *bytes.entry(rabbit.to_string()).or_default() +=
                    count.as_u64().unwrap() * set["size"].as_u64().unwrap();
            }
        }
    }
    bytes
}

/// The most that each rabbit held at once, counting a job from its start to its end.
fn peaks(stays: &[(f64, f64, Bytes)]) -> Bytes {
    let mut peaks = Bytes::new();
    for (now, ..) in stays {
        let present = stays.iter().filter(|(from, to, _)| from <= now && now < to);
        let held = present.flat_map(|stay| stay.2.clone());
        for (rabbit, bytes) in held.into_grouping_map().sum() {
            let peak = peaks.entry(rabbit).or_default();
            *peak = bytes.max(*peak);
        }
    }
    peaks
}

pub fn no_job_fails_for_capacity() {
    let seed = std::env::var("WARREN_FIRST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let mut random = ChaCha8Rng::seed_from_u64(seed);
    let stack = Stack::launched("");
    stack.sh(FENCE).succeeds();
    let submit = (0..JOBS).map(|_| submission(&mut random)).join("\n");
    stack.sh(&submit).succeeds();
    stack.sh("flux queue drain -t 40m").succeeds();

    let jobs = stack.sh("flux jobs -a --json").succeeds();
    let jobs: Value = jobs.parse().unwrap();
    let (mut stays, mut by_warren) = (Vec::new(), 0);
    for job in list(&jobs["jobs"]) {
        let id = job["id"].as_u64().unwrap();
        let decision = stack.decision(id);
        let bytes = written(&decision);
        if decision["used"] == "warren" {
            by_warren += 1;
            let charge = charge(&stack, id);
            let is_within = |(rabbit, bytes)| charge.get(rabbit) >= Some(bytes);
            assert!(bytes.iter().all(is_within), "{charge:?} {decision}");
        }
        if job["result"] == "COMPLETED" {
            let time = |key: &str| job[key].as_f64().unwrap();
            stays.push((time("t_run"), time("t_cleanup"), bytes));
        } else {
            // Every rabbit that the job was charged on has an MGT, and no layout helps.
            assert!(
                stack.had_two_mgts(id) && decision["used"] == "stock",
                "{job} {decision}"
            );
        }
    }
    let (ran, peaks) = (stays.len(), peaks(&stays));
    let percents = peaks.values().map(|peak| 100 * peak / USABLE).collect_vec();
    println!(
        "{ran} of {JOBS} ran; {by_warren} had warren's layout; rabbits peaked at {percents:?}%"
    );
    assert!(ran >= 100 && by_warren >= 100);
    assert!(percents.iter().all(|percent| (80..=100).contains(percent)));
}
