//! On random refusals: every cause is needed, and every fix is the nearest that fits.

#[allow(dead_code, reason = "these tests need only a part of the generator")]
#[path = "../../tests/solver/cases/mod.rs"]
mod cases;

use super::requirements::Trial;
use crate::choices::{Search, refuted};
use crate::{Options, TimeLimit, solve};
use cases::{Draw, GIB, Job, Strategy, Tree};
use itertools::Itertools;
use rayon::prelude::*;
use warren_model::plan::{Change, Fix};
use warren_model::{Cluster, Status};

fn fits(cluster: &Cluster, job: &Job) -> bool {
    let clock = TimeLimit::NONE.start();
    Search::new(cluster, &job.request(cluster), clock.deadline())
        .fits()
        .is_ok()
}

#[test]
fn the_causes_cannot_hold_together_but_all_but_one_can() {
    let case = |seed| {
        let mut draw = Draw::new(seed);
        let (cluster, job) = (draw.site(4).cluster(), draw.job(seed % 2 == 0, 3));
        let request = job.request(&cluster);
        let plan = solve(&cluster, &request, &Options::default()).unwrap();
        let against = if plan.status == Status::Never {
            cluster.idle()
        } else {
            cluster
        };
        let (why, demand) = (plan.why?, request.least_demand(&against).unwrap()?);
        let clock = TimeLimit::NONE.start();
        let trial = Trial::new(&against, &request, &demand, clock.deadline());
        let (blamed, complete) = trial.irreducible();
        assert!(
            complete && !why.incomplete && why.causes.len() == blamed.len().max(1),
            "seed {seed}: {why:?}"
        );
        assert!(refuted(&trial.attempt(&blamed)).is_some(), "seed {seed}");
        assert!(
            blamed
                .iter()
                .copied()
                .combinations(blamed.len().checked_sub(1)?)
                .all(|rest| trial.attempt(&rest).is_ok()),
            "seed {seed}"
        );
        Some(
            why.causes
                .iter()
                .map(|cause| cause.constraint)
                .collect_vec(),
        )
    };
    let kinds: Vec<_> = (0..1500)
        .into_par_iter()
        .filter_map(case)
        .flatten()
        .collect();
    assert_eq!(
        kinds.into_iter().unique().count(),
        11,
        "some kind of cause never came up"
    );
}

/// The job as the user would write it with `value` in place of what the fix changes.
fn rewritten(job: &Job, fix: &Fix, value: u64) -> Option<Job> {
    let mut job = job.clone();
    let title = |system: usize, label: &str| format!("job-{system} ({label})");
    let mut sets = job
        .file_systems
        .iter_mut()
        .enumerate()
        .flat_map(|(system, sets)| {
            sets.iter_mut()
                .map(move |set| (title(system, set.label), set))
        });
    let named = sets
        .find(|(title, _)| fix.message.contains(title))
        .map(|(_, set)| set);
    match (fix.change, &mut job.trees[0]) {
        (Change::Capacity, _) => named?.bytes = value,
        (Change::Count, _) => named?.strategy = Strategy::Count(value),
        (Change::Nodes | Change::Total, Tree::Nodes { count, .. } | Tree::Slots { count, .. }) => {
            *count = (value, value)
        }
        (Change::Constraints, _) => job.avoids = None,
        _ => return None,
    }
    Some(job)
}

#[test]
fn each_fix_fits_and_one_step_beyond_it_does_not() {
    let case = |seed| {
        let mut draw = Draw::new(seed);
        let (cluster, job) = (draw.site(4).cluster(), draw.job(false, 2));
        let why = solve(&cluster, &job.request(&cluster), &Options::default())
            .unwrap()
            .why
            .unwrap_or_default();
        let verified = why.fixes.iter().filter_map(|fix| {
            let value = fix.value.as_u64().unwrap_or(0);
            assert!(
                fits(&cluster, &rewritten(&job, fix, value)?),
                "seed {seed}: {fix:?}"
            );
            let beyond = match fix.change {
                Change::Capacity => value + GIB,
                Change::Nodes | Change::Total => value + 1,
                _ => return Some(fix.change),
            };
            assert!(
                !fits(&cluster, &rewritten(&job, fix, beyond)?),
                "seed {seed}: {fix:?} is not the nearest"
            );
            Some(fix.change)
        });
        verified.collect_vec()
    };
    let changes: Vec<_> = (0..1500).into_par_iter().flat_map_iter(case).collect();
    for change in [
        Change::Capacity,
        Change::Nodes,
        Change::Total,
        Change::Count,
        Change::Constraints,
    ] {
        assert!(changes.contains(&change), "no fix changed the {change:?}");
    }
}
