//! `size` and `pack` agree.

use super::{draw_job, draw_site};
use crate::answers::{self, Entry, solve, whole};
use crate::cases::job::Set;
use crate::cases::site::Site;
use crate::cases::{Draw, Job, Strategy, Tree};
use crate::property::{Case, check};
use crate::sizing::{VAST, beyond, candidate, is_better, suit};
use warren_model::Status;
use warren_solver::planning::Find;

/// A machine file takes no smaller rabbit.
const LEAST_CAPACITY: u64 = 1 << 20;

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
    // `pack` can be given the added xfs only as a breakdown, which would outrank an `ssd` or a directive.
    let is_outranked = |job: &Job| job.has(has_ssd) || job.creates.is_some();
    let is_comparable =
        |job: &Job| find != Find::PerNode || (job.has_nodes() && !is_outranked(job));
    let drawn = (0..10).map(|_| draw_job(case, site, 6));
    drawn
        .filter(|job| is_comparable(job) && solve(&cluster, &job.least()).status.is_placed())
        .take(wanted)
        .collect()
}

/// The value next to the bound, and one further off, since fit need not be monotone.
fn values_beyond(draw: &mut Draw, find: Find, bound: u64) -> Vec<u64> {
    let far = match find {
        Find::Chassis | Find::Capacity => draw.from(bound / 2, bound),
        Find::Headroom | Find::PerNode => draw.from(bound, 2 * bound),
    };
    let values = [bound, far].into_iter();
    values
        .filter_map(|from| beyond(find, from))
        .filter(|&value| find != Find::Capacity || value >= LEAST_CAPACITY)
        .collect()
}

fn assert_nothing_packs(site: &Site, entries: &[Entry], find: Find, status: Status) {
    let easy = match find {
        Find::Chassis => 6 * site.rabbits.len() as u64,
        Find::Capacity => VAST,
        Find::Headroom | Find::PerNode => 0,
    };
    let (packs, _) = match status {
        Status::Never => packs_at(&site.idle(), entries, find, easy),
        _ => packs_at(site, entries, find, easy),
    };
    assert!(!packs, "all pack at {easy}, but size is {status}");
}

#[test]
fn nothing_packs_beyond_the_bound_of_size() {
    let common = [("large", 30), ("optimal", 40), ("refused", 5)];
    check(50, &common, |case| {
        let finds = [Find::Chassis, Find::Capacity, Find::Headroom, Find::PerNode];
        let (find, mut site) = (case.draw.pick(&finds), draw_site(case, 120));
        if find == Find::Chassis {
            site = site.with_chassis(site.rabbits.len().max(site.chassis_per_rack));
        }
        let mut jobs = jobs_to_size(case, &site, find);
        if jobs.is_empty() {
            return None;
        }
        suit(find, &mut site, &mut jobs);
        let (site, entries) = (case.input(site), case.workload(jobs, &[1, 1, 2]));
        case.input(format!("--find {find:?}"));
        let size = answers::size(&site, &entries, find, 0).ok()?;
        if matches!(size.status, Status::Busy | Status::Never) {
            assert_nothing_packs(&site, &entries, find, size.status);
            case.mark("refused", true);
            return Some(());
        }
        let bound = size.bound?;
        if let Some(value) = size.value {
            assert!(!is_better(find, value, bound), "{value} is beyond {bound}");
            let (_, might_pack) = packs_at(&site, &entries, find, value);
            assert!(might_pack, "size has {value}, but pack rules that out");
        }
        for better in values_beyond(&mut case.draw, find, bound) {
            let (packs, _) = packs_at(&site, &entries, find, better);
            assert!(!packs, "all pack at {better}, beyond the bound {bound}");
        }
        case.mark("optimal", size.status == Status::Optimal);
        Some(())
    });
}
