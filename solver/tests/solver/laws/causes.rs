//! A job that was given causes cannot be solved.

use super::{job, job_to_copy, site, workload};
use crate::answers::{self, solve};
use crate::cases::Job;
use crate::options;
use crate::property::check;
use itertools::Itertools;
use warren_model::plan::Why;
use warren_model::{Cluster, Status};
use warren_solver::Options;

/// Returns whether the job was given causes.
fn assert_causes_are_real(cluster: &Cluster, job: &Job, why: Option<&Why>) -> bool {
    let Some(cause) = why.and_then(|why| why.causes.first()) else {
        return false;
    };
    let is_placed = solve(cluster, job).status.is_placed();
    assert!(!is_placed, "it is solved, although {}", cause.message);
    true
}

#[test]
fn a_job_that_solve_gives_causes_cannot_be_solved() {
    check(400, &[("large", 30), ("given causes", 25)], |case| {
        let site = site(case, 60);
        let (job, cluster) = (job(case, &site, 1), site.cluster());
        let options = Options {
            explain: true,
            ..options(answers::limit(&cluster))
        };
        let plan = answers::solve_with(&cluster, &job, &options);
        assert!(plan.why.is_none() || !plan.status.is_placed());
        let against = match plan.status {
            Status::Never => site.idle(),
            _ => site,
        };
        // A range that is refused must be refused at each of its values.
        let mut narrowed = job.clone();
        for span in narrowed.spans() {
            let value = case.draw.from(span.0, span.1);
            *span = (value, value);
        }
        let narrowed = case.input(narrowed);
        let why = plan.why.as_ref();
        let has_causes = assert_causes_are_real(&against.cluster(), &narrowed, why);
        case.mark("given causes", has_causes);
        Some(())
    });
}

#[test]
fn a_job_that_pack_gives_causes_cannot_be_added() {
    check(40, &[("large", 25), ("crowded out", 25)], |case| {
        let site = site(case, 120);
        let (entries, cluster) = (workload(case, &site), site.cluster());
        let pack = answers::pack(&cluster, &entries);
        let mut packed = cluster.clone();
        for placed in &pack.placed {
            packed.take(placed.plan.holding(&cluster.machine).unwrap());
        }
        for rejected in pack.rejected.iter().unique_by(|each| &each.name) {
            let job = entries[answers::number_in(&rejected.name)].job.least();
            case.input(format!("adding {}", rejected.name));
            if assert_causes_are_real(&packed, &job, Some(&rejected.why)) {
                case.mark("crowded out", solve(&cluster, &job).status.is_placed());
            }
        }
        Some(())
    });
}

#[test]
fn a_copy_that_fit_gives_causes_cannot_be_added() {
    check(60, &[("large", 25), ("crowded out", 25)], |case| {
        let site = site(case, 120);
        let (job, mut full) = (job_to_copy(case, &site), site.cluster());
        let fit = answers::fit(&full, &job, case.lose(&[0, 0, 1, 2]))?;
        for rabbit in &fit.lost {
            full.set_down(rabbit).unwrap();
        }
        for holding in &fit.holdings {
            full.take(holding.clone());
        }
        let has_causes = assert_causes_are_real(&full, &job.least(), fit.why.as_ref());
        case.mark("crowded out", has_causes && fit.copies > 0);
        Some(())
    });
}
