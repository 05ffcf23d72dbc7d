//! Laws of `solve`.

use super::{draw_job, job, site, worsened};
use crate::answers::{self, is_placed, solve};
use crate::cases::kinds::{REFEREED, UNREFEREED};
use crate::options;
use crate::property::check;
use itertools::Itertools;
use std::time::Duration;
use warren_model::{Plan, Status};
use warren_solver::Options;

/// The other laws draw in the same way, but most have too few cases to count rare kinds.
#[test]
fn every_kind_of_extra_is_drawn_and_at_times_placed() {
    let kinds = REFEREED.into_iter().chain(UNREFEREED);
    let placed: Vec<_> = kinds.map(|(kind, _)| (kind, 1)).collect();
    check(800, &placed, |case| {
        let site = site(case, 24);
        let job = job(case, &site, 8);
        let plan = solve(&site.cluster(), &job);
        case.mark_extras(&site, &job, plan.status.is_placed());
        Some(())
    });
}

#[test]
fn a_range_fits_if_it_holds_a_count_that_fits() {
    let common = [("large", 30), ("got more", 20), ("space vertices", 10)];
    check(700, &common, |case| {
        let site = site(case, 200);
        let fixed = draw_job(case, &site, 1).least();
        let (fixed, cluster) = (case.job(fixed), site.cluster());
        let mut ranged = fixed.clone();
        let mut spans = ranged.spans();
        let widened = case.draw.index(spans.len().max(1));
        let span = spans.get_mut(widened)?;
        let count = span.0;
        **span = (
            case.draw.from(1, count),
            case.draw.from(count + 1, 3 * count),
        );
        let ranged = case.input(ranged);
        if !solve(&cluster, &fixed).status.is_placed() {
            return None;
        }
        let plan = solve(&cluster, &ranged);
        assert!(is_placed(&plan)?, "the range is {}", plan.status);
        // Another choice might come first, and be better met with less.
        if let (Status::Optimal, &[value]) = (plan.status, &plan.choices[..]) {
            assert!(value >= count, "the range has {value}, but {count} fits");
            case.mark("got more", value > count);
        }
        Some(())
    });
}

#[test]
fn less_hardware_never_improves_a_verdict() {
    let common = [("large", 30), ("lost its place", 2), ("kept its place", 20)];
    check(500, &common, |case| {
        let site = site(case, 200);
        let (job, worse) = (job(case, &site, 1), worsened(case, &site));
        let [before, after] = [site, worse].map(|site| solve(&site.cluster(), &job));
        let (had_place, has_place) = (is_placed(&before)?, is_placed(&after)?);
        let is_never = |plan: &Plan| plan.status == Status::Never;
        assert!(
            (had_place || !has_place) && is_never(&before) == is_never(&after),
            "it was {}, and with less it is {}",
            before.status,
            after.status
        );
        case.mark("lost its place", had_place && !has_place);
        case.mark("kept its place", has_place);
        Some(())
    });
}

#[test]
fn pooled_and_unpooled_agree() {
    check(150, &[("placed", 30), ("refused", 15)], |case| {
        let most = case.draw.pick(&[24, 60, 200]);
        let site = case.draw.large_site(most);
        let site = case.draw.equipped(site);
        let together = case.draw.pick(&[1, 8, 50]);
        let job = job(case, &site, together);
        let cluster = case.input(site).cluster();
        let [pooled, unpooled] = [true, false].map(|pooling| {
            let options = Options {
                pooling,
                ..options(answers::limit(&cluster))
            };
            answers::solve_with(&cluster, &job, &options)
        });
        let placed = is_placed(&pooled)?;
        assert_eq!(placed, is_placed(&unpooled)?, "pooled is on the left");
        if !placed {
            assert_eq!(pooled.status, unpooled.status, "pooled is on the left");
        } else if pooled.status == Status::Optimal && unpooled.status == Status::Optimal {
            let goals = |plan| answers::goals(&cluster, &job, plan);
            assert_eq!(goals(&pooled), goals(&unpooled), "pooled is on the left");
        } else {
            return None;
        }
        case.mark(if placed { "placed" } else { "refused" }, true);
        Some(())
    });
}

#[test]
fn sibling_slots_are_proven() {
    check(100, &[("optimal", 40), ("many cores", 30)], |case| {
        let site = case.draw.large_site(60);
        let job = case.draw.mpmd_job(&site);
        let (site, job) = (case.input(site), case.input(job));
        // Far more than it needs, so that a loaded machine does not fail it.
        let status =
            answers::solve_with(&site.cluster(), &job, &options(Duration::from_secs(10))).status;
        assert!(
            !matches!(status, Status::Feasible | Status::Unknown),
            "it is {status}"
        );
        case.mark("optimal", status == Status::Optimal);
        case.mark("many cores", site.nodes[0].per_socket >= 8);
        Some(())
    });
}

#[test]
fn a_job_fits_around_what_it_excludes_as_if_that_were_down() {
    check(400, &[("placed", 20), ("refused", 20)], |case| {
        let site = site(case, 60);
        let job = draw_job(case, &site, 2);
        let (job, cluster) = (case.job(job), site.cluster());
        let machine = &cluster.machine;
        let rabbits = machine.rabbits().map(|(_, rabbit)| &*rabbit.name);
        let names = rabbits.chain(machine.nodes.iter().map(|node| &*node.name));
        let list = names.filter(|_| case.draw.one_in(6)).join(",");
        let list = case.input(list);
        let mut builder = job.builder();
        builder.exclude.push(list.clone());
        let request = builder.build(&cluster).unwrap();
        let around =
            warren_solver::solve(&cluster, &request, &options(answers::limit(&cluster))).unwrap();
        let mut lesser = cluster.clone();
        lesser.set_down(&list).unwrap();
        let placed = is_placed(&around)?;
        assert_eq!(
            placed,
            is_placed(&solve(&lesser, &job))?,
            "excluding is on the left"
        );
        case.mark(if placed { "placed" } else { "refused" }, true);
        Some(())
    });
}
