//! What a layout does to the jobs that come after it.

use super::{Job, Stack};
use serde_json::json;

pub(super) const STOCK_OSTS: &str = "16 on rabbit0, 1 on rabbit1";

/// Fluxion charges it 32 TiB on rabbit0 and 2 TiB on rabbit1.
pub(super) fn lopsided(stack: &Stack) -> Job {
    stack.hold("0-16", "type=lustre capacity=30TiB")
}

/// The lopsided job's OSTs, and why a job that then fills rabbit1 dies, if it does.
fn osts_and_next_failure(stack: &Stack) -> (String, String) {
    let osts = stack.allocations(&lopsided(stack), "ost");
    let next = stack.hold("17-31", "type=xfs capacity=1800GiB");
    stack.cancel_all();
    (osts, next.failure)
}

/// Both have most of their nodes on rabbit0.
fn two_lustre_jobs(stack: &Stack) -> [Job; 2] {
    ["0-3,16", "4-7,17"].map(|ranks| stack.hold(ranks, "type=lustre capacity=1TiB"))
}

pub fn stock_stacks_osts_and_collides_mgts() {
    let stack = Stack::stock();
    let (osts, failure) = osts_and_next_failure(&stack);
    assert_eq!((&*osts, &*failure), (STOCK_OSTS, ""));
    let [first, second] = two_lustre_jobs(&stack);
    assert_eq!(first.failure, "");
    assert!(
        !second.failure.is_empty() && stack.had_two_mgts(second.id),
        "{second:?}"
    );
}

pub fn anywhere_kills_the_next_job() {
    let (osts, failure) = osts_and_next_failure(&Stack::launched("--anywhere"));
    assert_eq!(osts, "1 on rabbit0, 1 on rabbit1");
    assert!(
        failure.contains("rabbit1: insufficient capacity"),
        "{failure}"
    );
}

pub fn the_launcher_unstacks_osts_and_parts_mgts() {
    let stack = Stack::launched("");
    let (osts, failure) = osts_and_next_failure(&stack);
    assert_eq!((&*osts, &*failure), ("1 on rabbit0", ""));
    let mut mgts = two_lustre_jobs(&stack).map(|job| stack.allocations(&job, "mgtmdt"));
    mgts.sort();
    assert_eq!(mgts, ["1 on rabbit0", "1 on rabbit1"]);
}

pub fn shadow_changes_nothing() {
    let stack = Stack::launched("--shadow");
    let job = lopsided(&stack);
    assert_eq!(stack.allocations(&job, "ost"), STOCK_OSTS);
    let decision = stack.decision(job.id);
    let osts = |layout: &str| &decision[layout][format!("fluxjob-{}-0", job.id)][0]["rabbits"];
    assert_eq!(decision["used"], "stock");
    assert_eq!(decision["nodes"], "compute[0-16]");
    assert_eq!(osts("written"), &json!({ "rabbit0": 16, "rabbit1": 1 }));
    assert_eq!(osts("shadow"), &json!({ "rabbit0": 1 }));
}

/// The mocks have 18 drives, and one OST of 28 TiB would nearly fill 16 of them.
pub fn a_large_ost_leaves_the_next_job_its_drives() {
    let stack = Stack::launched("");
    let first = stack.hold("1-16", "type=lustre capacity=28TiB");
    let next = stack.hold("0", "type=xfs capacity=5900GiB");
    assert_eq!((&*first.failure, &*next.failure), ("", ""));
}
