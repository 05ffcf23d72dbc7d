//! The same verdict and the same goals as the referee, pooled and unpooled.

use crate::cases::{Draw, Job, Site, Tree};
use crate::referee::Best;
use itertools::Itertools;
use rayon::prelude::*;
use warren_model::{Cluster, Plan, Status};
use warren_solver::Options;

fn goals(cluster: &Cluster, job: &Job, plan: &Plan) -> Best {
    let machine = &cluster.machine;
    let holding = plan.holding(machine).unwrap();
    let hosts = holding
        .nodes()
        .map(|node| machine.nodes[node].chassis)
        .unique()
        .collect_vec();
    let best_effort = job
        .sets()
        .into_iter()
        .zip(&holding.allocations)
        .filter(|(set, _)| set.physical == Some("bestEffort"));
    Best {
        choices: plan.choices.clone(),
        counts: plan.sizing.iter().map(|sized| sized.count).collect(),
        nodes: plan.node_count(),
        chassis: hosts.len() as u64,
        remote: best_effort
            .flat_map(|(_, set)| &set.counts)
            .filter(|(chassis, _)| !hosts.contains(chassis))
            .map(|(_, count)| count)
            .sum(),
    }
}

/// Returns the verdict, once warren has agreed with it.
fn agree(seed: u64, site: &Site, job: &Job) -> Status {
    let mut best = site.best(job);
    let status = match best {
        Some(_) => Status::Optimal,
        None if site.idle().best(job).is_some() => Status::Busy,
        None => Status::Never,
    };
    let cluster = site.cluster();
    let request = job.request(&cluster);
    for pooling in [true, false] {
        let context = format!("seed {seed}, pooling {pooling}\n{site:?}\n{job:?}");
        let plan = warren_solver::solve(
            &cluster,
            &request,
            &Options {
                pooling,
                explain: false,
                ..Options::default()
            },
        )
        .unwrap_or_else(|error| panic!("{error}\n{context}"));
        assert_eq!(plan.status, status, "{context}");
        if let Some(best) = &mut best {
            // The values in an alternative that was not taken mean nothing.
            for (at, _) in request.choices().iter().enumerate().filter(|(_, choice)| {
                !request.is_active(
                    choice,
                    &plan
                        .choices
                        .iter()
                        .map(|&value| (value, value))
                        .collect_vec(),
                )
            }) {
                best.choices[at] = plan.choices[at];
            }
            assert_eq!(goals(&cluster, job, &plan), *best, "{context}");
        }
    }
    status
}

fn assert_every_verdict_is_common(verdicts: &[Status]) {
    for status in [Status::Optimal, Status::Busy, Status::Never] {
        assert!(
            verdicts
                .iter()
                .filter(|&&verdict| verdict == status)
                .count()
                * 12
                > verdicts.len(),
            "too few cases are {status}"
        );
    }
}

#[test]
fn version_1_jobs_with_several_file_systems() {
    let case = |seed| {
        let mut draw = Draw::new(seed);
        agree(seed, &draw.site(4), &draw.job(false, 3))
    };
    assert_every_verdict_is_common(
        &crate::seeds(4000)
            .into_par_iter()
            .map(case)
            .collect::<Vec<_>>(),
    );
}

#[test]
fn trees_ranges_and_across() {
    fn nests_fences(tree: &Tree, fenced: bool) -> bool {
        matches!(tree, Tree::Group { exclusive, with, .. } if (fenced && *exclusive) || with.iter().any(|tree| nests_fences(tree, *exclusive)))
    }
    let case = |seed| {
        let mut draw = Draw::new(seed);
        let (site, job) = (draw.site(4), draw.job(true, 1));
        // The referee knows one level of exclusive groups, and tries every combination of values.
        let combinations: usize = job
            .choices()
            .iter()
            .map(|(_, values)| values.len())
            .product();
        (combinations <= 64 && !job.trees.iter().any(|tree| nests_fences(tree, false)))
            .then(|| agree(seed, &site, &job))
    };
    assert_every_verdict_is_common(
        &crate::seeds(2500)
            .into_par_iter()
            .filter_map(case)
            .collect::<Vec<_>>(),
    );
}
