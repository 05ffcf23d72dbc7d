//! `size` against exhaustive search.

use crate::answers::{self, Entry};
use crate::cases::job::{Set, Shape};
use crate::cases::site::{Node, Site};
use crate::cases::{GIB, Job, Strategy, Tree};
use crate::property::{Case, check};
use crate::referee::Claims;
use itertools::Itertools;
use warren_model::Status;
use warren_solver::planning::{Find, Size};

/// A machine of more chassis is too much to search.
const MOST_CHASSIS: u64 = 6;
/// A rabbit so large holds all that drawn jobs can ask for.
pub const VAST: u64 = 1_000_000 * GIB;
const LEAST_PER_NODE: u64 = 4 * GIB;

/// The machine that a value stands for; `None` if there can be none.
pub fn candidate(site: &Site, find: Find, value: u64) -> Option<Site> {
    match find {
        Find::Chassis => (value > 0).then(|| site.with_chassis(value as usize)),
        Find::Capacity => site.with_capacity(value),
        Find::Headroom => site.with_headroom(value),
        Find::PerNode => (value == 0 || value >= LEAST_PER_NODE).then(|| site.clone()),
    }
}

pub fn is_better(find: Find, value: u64, than: u64) -> bool {
    match find {
        Find::Chassis | Find::Capacity => value < than,
        Find::Headroom | Find::PerNode => value > than,
    }
}

/// The nearest value that would be better.
pub fn beyond(find: Find, bound: u64) -> Option<u64> {
    match find {
        Find::Chassis | Find::Capacity => bound.checked_sub(1),
        Find::Headroom => Some(bound + 1),
        Find::PerNode => Some(LEAST_PER_NODE.max(bound + 1)),
    }
}

/// Removes what `size` refuses, or takes to be the very thing that it is to choose.
pub fn suit(find: Find, site: &mut Site, jobs: &mut [Job]) {
    if find == Find::Chassis {
        for job in jobs {
            (job.avoids, job.mounts) = (None, false);
        }
    }
    if find == Find::PerNode {
        site.maximum.take_if(|(kind, _)| *kind == "xfs");
    }
}

struct Question<'a> {
    site: &'a Site,
    entries: &'a [Entry],
    find: Find,
    lose: u64,
}

impl Question<'_> {
    /// Whether all the jobs run together under every failure; `None` if that is too much to search.
    fn holds(&self, value: u64) -> Option<bool> {
        let Some(site) = candidate(self.site, self.find, value) else {
            return Some(false);
        };
        let added = if self.find == Find::PerNode { value } else { 0 };
        let each = self.entries.iter();
        let (jobs, copies): (Vec<_>, Vec<_>) =
            each.map(|entry| (entry.job.clone(), entry.copies)).unzip();
        let mut failures = site.failures(self.lose);
        if self.find == Find::Chassis {
            // A search of each would find the same, and there are many.
            let is_by_rack = |tree: &Tree| matches!(tree, Tree::Group { rack: true, .. });
            if !jobs.iter().any(|job| job.has(is_by_rack)) {
                failures.truncate(1);
            }
        }
        for site in failures {
            if !Claims::new(&site, &jobs, added).hold(&copies)? {
                return Some(false);
            }
        }
        Some(true)
    }

    /// The easiest value of each run in which the rules stay the same.
    fn easiest_values(&self) -> Vec<u64> {
        match self.find {
            Find::Chassis => (1..=MOST_CHASSIS).collect(),
            Find::Capacity => self.last_capacities(),
            Find::Headroom | Find::PerNode => vec![0],
        }
    }

    /// The capacities past which some `lo` falls, so that the one-OST rule may begin to hold.
    fn last_capacities(&self) -> Vec<u64> {
        let mut totals = Vec::new();
        for Entry { job, .. } in self.entries {
            let sets = job.sets().into_iter();
            let open = sets.filter(|set| matches!(set.strategy, Strategy::Scale(_)));
            totals.extend(open.map(|set| set.bytes));
            totals.extend(job.creates.map(|persistent| persistent.gib * GIB));
            let spaces = job.trees.iter().filter_map(Tree::space);
            totals.extend(spaces.map(|space| space.gib * GIB));
        }
        let shares = totals.into_iter();
        let shares = shares.cartesian_product(1..=self.site.rabbits.len() as u64);
        let last = shares.map(|(total, count)| total.div_ceil(count) - 1);
        last.chain([VAST]).unique().collect()
    }

    /// A value that holds the jobs and is better than `bound`, or any if there is no bound.
    fn counterexample(&self, bound: Option<u64>) -> Option<Option<u64>> {
        let mut values = self.easiest_values();
        if let Some(bound) = bound {
            values.retain(|&value| is_better(self.find, value, bound));
            if self.find != Find::Chassis {
                values.extend(beyond(self.find, bound));
            }
        }
        for value in values {
            if self.holds(value)? {
                return Some(Some(value));
            }
        }
        Some(None)
    }

    fn assert_answer(&self, size: &Size) -> Option<()> {
        let (status, value, bound) = (size.status, size.value, size.bound);
        assert_eq!(status.is_placed(), value.is_some());
        assert_eq!(status == Status::Optimal, value.is_some() && value == bound);
        if bound.is_some() || status != Status::Unknown {
            let better = self.counterexample(bound)?;
            assert_eq!(better, None, "it holds, but size is {status} at {bound:?}");
        }
        if let Some(value) = value
            && self.is_within_reach(value)
        {
            assert!(self.holds(value)?, "size has {value}, which does not hold");
        }
        Some(())
    }

    fn is_within_reach(&self, value: u64) -> bool {
        self.find != Find::Chassis || value <= MOST_CHASSIS
    }

    fn assert_busy_or_never(&self, status: Status) -> Option<()> {
        let idle = Question {
            site: &self.site.idle(),
            // Lost rabbits are down hardware, which returns. A machine yet to be built has none.
            lose: if self.find == Find::Chassis {
                self.lose
            } else {
                0
            },
            ..*self
        };
        let holds_idle = idle.counterexample(None)?;
        let expected = answers::refusal(holds_idle.is_some());
        assert_eq!(status, expected, "when idle, this holds: {holds_idle:?}");
        Some(())
    }
}

/// Whole racks of like chassis, and at times an odd one that `size` must not copy.
fn template(case: &mut Case) -> Site {
    let drawn = case.draw.any_site(2);
    let drawn = case.draw.equipped(drawn);
    let mut site = drawn.with_chassis(2 * drawn.chassis_per_rack);
    if case.draw.one_in(3) {
        site.nodes.push(Node::idle(site.rabbits.len(), 4));
        site.rabbits.push(site.rabbits[0].clone());
    }
    case.draw.worsened(&site)
}

/// Jobs of which most fit alone, since one misfit settles the whole answer.
fn likely_jobs(case: &mut Case, site: &Site) -> Vec<Job> {
    let idle = site.idle();
    let mut jobs = Vec::new();
    let wanted = case.draw.from(1, 2) as usize;
    while jobs.len() < wanted {
        let job = Job {
            as_flux: None,
            ..case.draw.any_job(2)
        };
        let job = case.refereed(job, site);
        let fits = Claims::new(&idle, std::slice::from_ref(&job), 0).hold(&[1]);
        if fits == Some(true) || case.draw.one_in(12) {
            jobs.push(job);
        }
    }
    jobs
}

/// Whole nodes with xfs in several sizes, which the totals cannot tell how to mix.
fn jobs_to_mix(case: &mut Case, _: &Site) -> Vec<Job> {
    let job = |_| {
        let xfs = Set::new("xfs", Strategy::PerCompute, case.draw.from(5, 22) * GIB);
        let nodes = Tree::Nodes {
            count: (1, 1),
            exclusive: true,
            shape: Shape::of_cores(1),
        };
        Job {
            trees: vec![nodes],
            file_systems: vec![vec![xfs]],
            ..Job::default()
        }
    };
    (0..3).map(job).collect()
}

fn compare_size(case: &mut Case, find: Find) -> Option<()> {
    compare_size_of(case, find, likely_jobs)
}

fn compare_size_of(
    case: &mut Case,
    find: Find,
    draw: fn(&mut Case, &Site) -> Vec<Job>,
) -> Option<()> {
    let mut site = match find {
        Find::Chassis => template(case),
        _ => {
            let site = case.draw.any_site(4);
            case.draw.equipped(site)
        }
    };
    let mut jobs = draw(case, &site);
    suit(find, &mut site, &mut jobs);
    let (site, entries) = (case.input(site), case.workload(jobs, &[1, 1, 1, 2]));
    let has_nodes = entries.iter().any(|entry| entry.job.has_nodes());
    if site.working_rabbits().is_empty() || (find == Find::PerNode && !has_nodes) {
        return None;
    }
    let question = Question {
        site: &site,
        entries: &entries,
        find,
        lose: case.lose(&[0, 0, 0, 1, 1, 2]),
    };
    let size = match answers::size(&site, &entries, find, question.lose) {
        Ok(size) => size,
        Err(refusal) => {
            let holding = question.counterexample(None)?;
            assert_eq!(holding, None, "it holds, but {refusal}");
            return None;
        }
    };
    question.assert_answer(&size)?;
    if matches!(size.status, Status::Busy | Status::Never) {
        question.assert_busy_or_never(size.status)?;
    }
    mark(case, &size, question.lose);
    Some(())
}

fn mark(case: &mut Case, size: &Size, lose: u64) {
    let is_open = matches!(size.status, Status::Feasible | Status::Unknown);
    case.mark("proven", !is_open);
    case.mark("busy", size.status == Status::Busy);
    case.mark("never", size.status == Status::Never);
    case.mark("above zero", size.value > Some(0));
    case.mark("survives one", lose == 1 && size.value.is_some());
    case.mark("survives two", lose == 2 && size.value.is_some());
}

const COMMON: [(&str, usize); 4] = [
    ("proven", 80),
    ("above zero", 15),
    ("survives one", 4),
    ("never", 1),
];

fn common_on_a_busy_machine() -> Vec<(&'static str, usize)> {
    [&COMMON[..], &[("busy", 4)]].concat()
}

#[test]
fn size_brackets_the_fewest_chassis() {
    let kinds = [&COMMON[..], &[("survives two", 3)]].concat();
    check(80, &kinds, |case| compare_size(case, Find::Chassis));
}

#[test]
fn size_brackets_the_least_capacity() {
    check(120, &common_on_a_busy_machine(), |case| {
        compare_size(case, Find::Capacity)
    });
}

#[test]
fn size_brackets_the_most_headroom() {
    check(120, &common_on_a_busy_machine(), |case| {
        compare_size(case, Find::Headroom)
    });
}

#[test]
fn size_brackets_the_most_per_node() {
    check(120, &common_on_a_busy_machine(), |case| {
        compare_size(case, Find::PerNode)
    });
}

#[test]
fn size_brackets_how_sizes_mix_on_a_rabbit() {
    check(150, &[("proven", 80), ("above zero", 15)], |case| {
        let finds = [Find::Chassis, Find::Capacity, Find::Headroom, Find::PerNode];
        let find = case.draw.pick(&finds);
        case.input(format!("--find {find:?}"));
        compare_size_of(case, find, jobs_to_mix)
    });
}
