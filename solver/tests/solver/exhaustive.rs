//! The same verdict and the same goals as the referee, pooled and unpooled.

use crate::answers::{self, AMPLE};
use crate::cases::Job;
use crate::cases::kinds::REFEREED;
use crate::cases::site::Site;
use crate::options;
use crate::property::{Case, check};
use crate::referee::{self, Best};
use warren_model::{Cluster, Plan, Status};
use warren_solver::Options;

const EVERY_VERDICT: [(&str, usize); 3] = [("optimal", 20), ("busy", 6), ("never", 8)];

pub fn assert_is_best(cluster: &Cluster, job: &Job, plan: &Plan, mut best: Best) {
    best.choices = answers::active_choices(cluster, job, &best.choices);
    assert_eq!(plan.status, Status::Optimal, "the referee has {best:?}");
    let goals = answers::goals(cluster, job, plan);
    assert_eq!(goals, best, "warren is on the left");
}

fn agree(case: &mut Case, site: &Site, job: &Job) -> Option<()> {
    if !referee::is_searchable(site, job) {
        return None;
    }
    let best = referee::best(site, job);
    let fits_idle = best.is_some() || referee::fits(&site.idle(), job);
    let cluster = site.cluster();
    for pooling in [true, false] {
        case.input(format!("solving with pooling: {pooling}"));
        let options = Options {
            pooling,
            ..options(AMPLE)
        };
        let plan = answers::solve_with(&cluster, job, &options);
        match best.clone() {
            Some(best) => assert_is_best(&cluster, job, &plan, best),
            None => assert_eq!(plan.status, answers::refusal(fits_idle)),
        }
    }
    case.mark_extras(site, job, best.is_some());
    case.mark("optimal", best.is_some());
    case.mark(
        "stacked",
        best.as_ref().is_some_and(|best| best.osts > Some(1)),
    );
    case.mark("busy", best.is_none() && fits_idle);
    case.mark("never", !fits_idle);
    Some(())
}

#[test]
fn version_1_jobs_with_several_file_systems() {
    check(2000, &EVERY_VERDICT, |case| {
        let site = case.small_site(4);
        let job = case.draw.job(false, 3);
        let job = case.job(job);
        agree(case, &site, &job)
    });
}

#[test]
fn any_tree_with_any_storage() {
    let kinds = [
        ("xor or across", 6),
        ("whole groups", 10),
        ("space vertices", 15),
        ("as Flux", 8),
    ];
    check(2500, &[&EVERY_VERDICT[..], &kinds].concat(), |case| {
        let (site, job) = (case.small_site(4), case.draw.any_job(1));
        let job = case.job(job);
        agree(case, &site, &job)
    });
}

#[test]
fn mounts_drives_queues_and_chosen_nodes() {
    let placed = REFEREED.map(|(kind, _)| (kind, 1));
    check(2000, &[&EVERY_VERDICT[..], &placed].concat(), |case| {
        let (site, job) = (case.equipped_site(4), case.draw.any_job(1));
        let mut job = case.refereed(job, &site);
        if case.draw.one_in(8) {
            job = case.draw.on_chosen_nodes(job, &site);
        }
        let job = case.job(job);
        agree(case, &site, &job)
    });
}

#[test]
fn predictions_of_flux() {
    check(1000, &EVERY_VERDICT, |case| {
        let site = case.small_site(4);
        let job = Job {
            as_flux: Some(case.draw.chunks()),
            ..case.draw.job(false, 2)
        };
        let job = case.job(job);
        agree(case, &site, &job)
    });
}

#[test]
fn small_jobs_among_more_like_chassis_than_they_can_touch() {
    check(400, &[("optimal", 30), ("never", 8)], |case| {
        let template = case.draw.any_site(2);
        let mut site = template.with_chassis(case.draw.from(5, 7) as usize);
        // With more nodes the referee would be too slow.
        if site.nodes.len() > 10 {
            site.nodes.dedup();
        }
        let site = case.draw.equipped(site);
        let site = case.draw.worsened(&site);
        let site = case.input(site);
        let job = case.small_job(&site, 1);
        agree(case, &site, &job)
    });
}

#[test]
fn jobs_within_what_fluxion_charged_them() {
    let kinds = [("optimal", 20), ("busy", 3), ("never", 8), ("stacked", 1)];
    check(2000, &kinds, |case| {
        let (site, job) = (case.small_site(3), case.draw.job(false, 2));
        let job = case.draw.on_chosen_nodes(job, &site);
        let job = case.job(job);
        agree(case, &site, &job)
    });
}
