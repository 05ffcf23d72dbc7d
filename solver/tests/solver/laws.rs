//! What must hold between warren's own answers, also on machines too large to search exhaustively.

use crate::answers::{self, Entry, is_placed, solve, whole};
use crate::audit::{Judge, Moment, audit};
use crate::cases::job::Set;
use crate::cases::site::Site;
use crate::cases::{Job, Strategy, Tree};
use crate::options;
use crate::property::{Case, check};
use crate::sizing::{beyond, candidate, is_better, suit};
use itertools::Itertools;
use std::time::Duration;
use warren_model::plan::Why;
use warren_model::{Cluster, Plan, Status};
use warren_solver::Options;
use warren_solver::planning::Find;

/// A machine with more chassis than this is large.
const SMALL: u64 = 4;

fn is_large(site: &Site) -> bool {
    site.rabbits.len() as u64 > SMALL
}

/// As often small as large: small machines have the near misses, and large ones the shortcuts.
fn draw_site(case: &mut Case, most_chassis: u64) -> Site {
    let site = if case.draw.one_in(2) {
        case.draw.any_site(SMALL)
    } else {
        let most = case.draw.pick(&[24, 24, 60, most_chassis]);
        case.draw.large_site(most.min(most_chassis))
    };
    case.mark("large", is_large(&site));
    site
}

fn site(case: &mut Case, most_chassis: u64) -> Site {
    let site = draw_site(case, most_chassis);
    case.input(site)
}

/// A job of which about `together` would fill the machine.
fn draw_job(case: &mut Case, site: &Site, together: u64) -> Job {
    if is_large(site) {
        case.draw.large_job(site, together)
    } else {
        case.draw.any_job(2)
    }
}

fn job(case: &mut Case, site: &Site, together: u64) -> Job {
    let job = draw_job(case, site, together);
    case.job(job)
}

/// At times with so many copies that they cannot all go into one program.
fn workload(case: &mut Case, site: &Site) -> Vec<Entry> {
    let jobs = (0..case.draw.from(2, 5)).map(|_| draw_job(case, site, 4));
    let jobs = jobs.collect();
    let copies: &[u64] = if is_large(site) {
        &[1, 1, 3, 12, 40]
    } else {
        &[1, 2]
    };
    let entries = case.workload(jobs, copies);
    let copies: u64 = entries.iter().map(|entry| entry.copies).sum();
    case.mark(
        "beyond one program",
        copies * site.rabbits.len() as u64 > 1500,
    );
    entries
}

#[test]
fn a_range_fits_if_it_holds_a_count_that_fits() {
    let common = [("large", 30), ("got more", 20), ("space vertices", 10)];
    check(1500, &common, |case| {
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

fn worsened(case: &mut Case, site: &Site) -> Site {
    let worse = case.draw.worsened(site);
    case.input(format!("worse {worse}"));
    worse
}

#[test]
fn less_hardware_never_improves_a_verdict() {
    let common = [("large", 30), ("lost its place", 3), ("kept its place", 20)];
    check(1000, &common, |case| {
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
fn less_hardware_never_fits_more_copies() {
    let common = [("large", 30), ("fewer", 12), ("as many", 5)];
    check(150, &common, |case| {
        let site = site(case, 120);
        let (job, worse) = (job(case, &site, 4), worsened(case, &site));
        let [before, after] = [site, worse].map(|site| answers::fit(&site.cluster(), &job, 0));
        let (bound, copies) = (before.bound, after.copies);
        assert!(copies <= bound, "{copies} fit with less, above {bound}");
        case.mark("fewer", after.bound < before.copies);
        case.mark("as many", copies > 0 && copies == bound);
        Some(())
    });
}

#[test]
fn less_hardware_never_packs_more() {
    check(
        80,
        &[("large", 25), ("less", 5), ("beyond one program", 2)],
        |case| {
            let site = site(case, 120);
            let (entries, worse) = (workload(case, &site), worsened(case, &site));
            let [before, after] =
                [site, worse].map(|site| answers::pack(&site.cluster(), &entries));
            let (bound, value) = (before.bound, after.value);
            assert!(value <= bound, "{value} packs with less, above {bound}");
            case.mark("less", after.bound < before.value);
            Some(())
        },
    );
}

/// The value and the bound of packing so many copies.
fn packed_copies(cluster: &Cluster, job: &Job, copies: u64) -> (u64, u64) {
    let entry = Entry {
        job: job.clone(),
        copies,
        weight: 1,
    };
    let pack = answers::pack(cluster, &[entry]);
    (whole(pack.value), whole(pack.bound))
}

#[test]
fn the_copies_that_fit_pack_and_no_more_than_the_bound_do() {
    let common = [("large", 25), ("several copies", 40), ("packed", 80)];
    check(200, &common, |case| {
        let site = site(case, 120);
        let (job, cluster) = (job(case, &site, 4), site.cluster());
        let fit = answers::fit(&cluster, &job, 0);
        let (copies, most) = (fit.copies, fit.bound);
        // A job that takes nothing fits without end.
        if copies == 0 || most > 5000 {
            return None;
        }
        let (value, bound) = packed_copies(&cluster, &job, copies);
        assert!(bound >= copies, "{copies} fit, but pack's bound is {bound}");
        assert!(
            value == copies || is_large(&site),
            "{copies} fit, but {value} pack"
        );
        let (more, _) = packed_copies(&cluster, &job, most + 1);
        assert!(more <= most, "{more} pack, but fit's bound is {most}");
        case.mark("several copies", copies > 1);
        case.mark("packed", value == copies);
        Some(())
    });
}

/// Whether all the jobs are packed at one of `size`'s values, and whether they might be.
fn packs_at(site: &Site, entries: &[Entry], find: Find, value: u64) -> (bool, bool) {
    let Some(site) = candidate(site, find, value) else {
        return (false, false);
    };
    let mut entries = entries.to_vec();
    for Entry { job, .. } in &mut entries {
        if find == Find::PerNode && value > 0 && job.has_nodes() {
            let added = Set::new("xfs", Strategy::PerCompute, value);
            job.file_systems.push(vec![added]);
        }
    }
    let all: u64 = entries.iter().map(|each| each.copies * each.weight).sum();
    let pack = answers::pack(&site.cluster(), &entries);
    (whole(pack.value) == all, whole(pack.bound) == all)
}

/// Jobs that each fit alone, since one misfit settles the whole answer.
fn jobs_to_size(case: &mut Case, site: &Site, find: Find) -> Vec<Job> {
    let (cluster, wanted) = (site.cluster(), case.draw.from(1, 3) as usize);
    let has_ssd = |tree: &Tree| tree.space().is_some_and(|space| !space.tier);
    // `pack` can be given the added xfs only as a breakdown, which would outrank an `ssd`.
    let is_comparable = |job: &Job| find != Find::PerNode || (job.has_nodes() && !job.has(has_ssd));
    let drawn = (0..10).map(|_| draw_job(case, site, 6));
    drawn
        .filter(|job| is_comparable(job) && solve(&cluster, &job.least()).status.is_placed())
        .take(wanted)
        .collect()
}

#[test]
fn nothing_packs_beyond_the_bound_of_size() {
    check(150, &[("large", 30), ("optimal", 50)], |case| {
        let finds = [Find::Chassis, Find::Capacity, Find::Headroom, Find::PerNode];
        let (find, mut site) = (case.draw.pick(&finds), draw_site(case, 120));
        if find == Find::Chassis {
            site = site.with_chassis(site.rabbits.len().max(site.chassis_per_rack));
        }
        let mut jobs = jobs_to_size(case, &site, find);
        jobs.first()?;
        suit(find, &mut site, &mut jobs);
        let (site, entries) = (case.input(site), case.workload(jobs, &[1, 1, 2]));
        case.input(format!("--find {find:?}"));
        let size = answers::size(&site, &entries, find, 0).ok()?;
        let (value, bound) = (size.value?, size.bound.unwrap());
        assert!(!is_better(find, value, bound));
        let (_, might_pack) = packs_at(&site, &entries, find, value);
        assert!(might_pack, "size has {value}, but pack rules that out");
        let far = match find {
            Find::Chassis | Find::Capacity => case.draw.from(bound / 2, bound),
            Find::Headroom | Find::PerNode => case.draw.from(bound, 2 * bound),
        };
        for better in [bound, far]
            .into_iter()
            .filter_map(|from| beyond(find, from))
        {
            // A machine file takes no rabbit so small.
            if find != Find::Capacity || better >= 1 << 20 {
                let (packs, _) = packs_at(&site, &entries, find, better);
                assert!(!packs, "all pack at {better}, beyond the bound {bound}");
            }
        }
        case.mark("optimal", value == bound);
        Some(())
    });
}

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
    check(120, &[("large", 25), ("crowded out", 25)], |case| {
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
    check(150, &[("large", 25), ("crowded out", 25)], |case| {
        let site = site(case, 120);
        let (job, mut full) = (job(case, &site, 4), site.cluster());
        let fit = answers::fit(&full, &job, case.lose(&[0, 0, 1, 2]));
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
    check(150, &common, |case| {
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
        let jobs = jobs.collect();
        audit(case, &site, jobs, &BySolver)
    });
}

#[test]
fn pooled_and_unpooled_agree() {
    check(500, &[("placed", 30), ("refused", 15)], |case| {
        let most = case.draw.pick(&[24, 60, 200]);
        let site = case.draw.large_site(most);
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
