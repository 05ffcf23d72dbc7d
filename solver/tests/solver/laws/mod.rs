//! What must hold between warren's own answers, also on machines too large to search exhaustively.

mod causes;
mod charges;
mod planning;
mod replay;
mod sizing;
mod solving;

use crate::answers::Entry;
use crate::cases::Job;
use crate::cases::job::Budget;
use crate::cases::site::Site;
use crate::property::Case;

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
    case.draw.equipped(site)
}

fn site(case: &mut Case, most_chassis: u64) -> Site {
    let site = draw_site(case, most_chassis);
    case.input(site)
}

/// A job of which about `together` would fill the machine.
fn draw_job(case: &mut Case, site: &Site, together: u64) -> Job {
    let job = if is_large(site) {
        case.draw.large_job(site, together)
    } else {
        case.draw.any_job(2)
    };
    case.draw.extended(job, site)
}

/// At times on chosen nodes, so not for a workload.
fn job(case: &mut Case, site: &Site, together: u64) -> Job {
    let mut job = draw_job(case, site, together);
    if case.draw.one_in(12) {
        job = case.draw.on_chosen_nodes(job, site);
    }
    case.job(job)
}

/// Copies share their chosen nodes, so only storage puts an end to them.
fn job_to_copy(case: &mut Case, site: &Site) -> Job {
    let mut job = draw_job(case, site, 4);
    if case.draw.one_in(12) && !job.sets().is_empty() {
        job = case.draw.on_chosen_nodes(job, site);
        job.budget = Budget::Anywhere;
    }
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

fn worsened(case: &mut Case, site: &Site) -> Site {
    let worse = case.draw.worsened(site);
    case.input(format!("worse {worse}"));
    worse
}
