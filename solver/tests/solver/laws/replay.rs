//! A replay does what `solve` says that it could, moment by moment.

use super::{draw_job, is_large, site};
use crate::answers::{self, is_placed, solve};
use crate::audit::{Judge, Moment, audit};
use crate::cases::Job;
use crate::property::check;
use warren_model::{Plan, Status};

/// Judges each moment of a replay by solving afresh.
struct BySolver;

impl Judge for BySolver {
    fn fits(&self, now: &Moment<'_>, job: &Job) -> Option<bool> {
        is_placed(&solve(&now.cluster(), job))
    }

    fn assert_valid(&self, now: &Moment<'_>, job: &Job, plan: &Plan, is_best: bool) {
        let cluster = now.cluster();
        let afresh = solve(&cluster, job);
        assert_ne!(
            is_placed(&afresh),
            Some(false),
            "it started, but is refused"
        );
        if is_best && afresh.status == Status::Optimal && plan.status == Status::Optimal {
            let goals = |plan| answers::goals(&cluster, job, plan);
            assert_eq!(goals(plan), goals(&afresh), "the replay is on the left");
        }
    }
}

#[test]
fn a_replay_rejects_only_misfits_and_skips_no_job_that_could_start() {
    let common = [
        ("large", 25),
        ("backfilled", 20),
        ("kept out of the way", 8),
        ("rejected", 30),
    ];
    check(80, &common, |case| {
        let site = site(case, 40);
        let as_flux = case.draw.one_in(8).then(|| case.draw.chunks());
        let batch_only = case.draw.one_in(2);
        let jobs = (0..case.draw.from(6, 12)).map(|_| {
            let job = match (batch_only, is_large(&site)) {
                (true, true) => case.draw.large_batch_job(&site),
                (true, false) => case.draw.batch_job(),
                (false, _) => draw_job(case, &site, 1),
            };
            Job { as_flux, ..job }
        });
        // The audit frees all that a job holds when it ends.
        let jobs = jobs.filter(|job| !job.leaves_storage()).collect();
        audit(case, &site, jobs, &BySolver)
    });
}
