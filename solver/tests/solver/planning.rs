//! `fit`, `pack` and `size` against exhaustive search, and on planted cases at full size.

use crate::cases::{self, Draw, GIB, PER_SOCKET, Site, Strategy};
use crate::referee::{Compute, Layout, size};
use crate::{documents, machine};
use itertools::Itertools;
use rayon::prelude::*;
use warren_model::workload::Worth;
use warren_model::workload::{self, Job};
use warren_model::{Bytes, Cluster, RequestBuilder, Status};
use warren_solver::TimeLimit;
use warren_solver::planning::{self, Find, Run};

fn run(lose: u64) -> Run<'static> {
    Run {
        lose,
        ..Run::within(TimeLimit::NONE)
    }
}

/// A job with the counts that it wants, and those that it may take.
struct Entry<'a> {
    job: &'a cases::Job,
    wanted: Vec<u64>,
    counts: Vec<Vec<u64>>,
    weight: u64,
}

fn entry<'a>(site: &Site, job: &'a cases::Job, any_counts: bool, weight: u64) -> Option<Entry<'a>> {
    let (alone, wanted) = (site.best_with(job, &[])?.1, site.wanted(job, &[])?);
    Some(Entry {
        job,
        counts: if any_counts {
            site.count_choices(job, &wanted)
        } else {
            vec![alone]
        },
        wanted,
        weight,
    })
}

fn after(
    site: &Site,
    job: &cases::Job,
    counts: &[u64],
    compute: &Compute,
    layout: &Layout,
) -> Site {
    let mut site = site.clone();
    for (&node, taken) in &compute.nodes {
        let node = &mut site.nodes[node];
        let first = taken.cores.min(PER_SOCKET - node.held_cores[0]);
        node.held_cores = [
            node.held_cores[0] + first,
            node.held_cores[1] + taken.cores - first,
        ];
        (node.whole, node.held_memory, node.held_gpus) = (
            taken.whole,
            node.held_memory + taken.memory,
            node.held_gpus + taken.gpus,
        );
    }
    site.nodes
        .iter_mut()
        .for_each(|node| node.whole |= compute.fenced.contains(&node.chassis));
    for (chassis, rabbit) in site
        .rabbits
        .iter_mut()
        .enumerate()
        .filter_map(|(chassis, rabbit)| Some((chassis, rabbit.as_mut()?)))
    {
        rabbit.down |= compute.fenced.contains(&chassis);
        for ((set, &count), on) in job.sets().into_iter().zip(counts).zip(layout) {
            rabbit.existing.extend(std::iter::repeat_n(
                (size(set, count), set.key, false),
                on[chassis] as usize,
            ));
        }
        rabbit.existing.sort_unstable();
    }
    site
}

/// The most value that any placement of any subset of these jobs has.
fn most_value(site: &Site, entries: &[&Entry<'_>]) -> u64 {
    let mut states = vec![(site.clone(), 0)];
    for entry in entries {
        let mut next = states.clone();
        for (site, value) in &states {
            for (compute, counts) in site
                .all_computes(entry.job, &[])
                .iter()
                .cartesian_product(&entry.counts)
            {
                let layouts = site.layouts(
                    &entry.job.sets(),
                    counts,
                    &entry.wanted,
                    &site.hosts(compute),
                );
                next.extend(layouts.iter().map(|layout| {
                    (
                        after(site, entry.job, counts, compute, layout),
                        value + entry.weight,
                    )
                }));
            }
        }
        next.sort_by_key(|(_, value)| u64::MAX - value);
        states = next
            .into_iter()
            .unique_by(|(site, _)| format!("{site:?}"))
            .collect();
    }
    states[0].1
}

/// The fewest rabbits' worth that is left under any failure of one.
fn each_failure(site: &Site) -> impl Iterator<Item = Site> + '_ {
    let working = (0..site.rabbits.len()).filter(|&chassis| {
        site.rabbits[chassis]
            .as_ref()
            .is_some_and(|rabbit| !rabbit.down)
    });
    working.map(|chassis| {
        let mut site = site.clone();
        site.rabbits[chassis]
            .iter_mut()
            .for_each(|rabbit| rabbit.down = true);
        site
    })
}

fn jobs(cluster: &Cluster, drawn: &[(cases::Job, u64)]) -> Vec<Job> {
    let job = |(index, (job, weight)): (usize, &(cases::Job, u64))| {
        let mut job = Job {
            weight: Some(Worth::from_thousandths(weight * 1000)),
            ..Job::new(job.request(cluster))
        };
        job.request.name = format!("job{index}");
        job
    };
    drawn.iter().enumerate().map(job).collect()
}

#[test]
fn pack_finds_and_proves_the_most_value() {
    let case = |seed| {
        let mut draw = Draw::new(seed);
        let site = draw.site(3);
        let drawn = (0..draw.from(2, 4))
            .map(|_| (draw.job(false, 1), draw.from(1, 9)))
            .collect_vec();
        let entries = drawn
            .iter()
            .filter_map(|(job, weight)| entry(&site, job, true, *weight))
            .collect_vec();
        let (most, cluster) = (
            most_value(&site, &entries.iter().collect_vec()),
            site.cluster(),
        );
        let pack = planning::pack(&cluster, &jobs(&cluster, &drawn), &run(0))
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert_eq!(
            (pack.value, pack.bound, pack.status),
            (
                Worth::from_thousandths(most * 1000),
                Worth::from_thousandths(most * 1000),
                Status::Optimal
            ),
            "seed {seed}\n{site:?}\n{drawn:?}"
        );
        assert_eq!(pack.placed.len() + pack.rejected.len(), drawn.len());
        assert!(pack.rejected.iter().all(|job| !job.why.causes.is_empty()));
        pack.one_at_a_time.in_order < Some(pack.value)
    };
    assert!(
        crate::seeds(400)
            .into_par_iter()
            .filter(|&seed| case(seed))
            .count()
            > 40,
        "too few cases need a choice"
    );
}

#[test]
fn fit_counts_the_most_copies_with_and_without_a_failure() {
    let case = |seed| {
        let mut draw = Draw::new(seed);
        let (site, job) = (draw.site(3), draw.job(false, 2));
        let (cluster, entry) = (site.cluster(), entry(&site, &job, false, 1)?);
        let most = |site: &Site| {
            (1..=5)
                .find(|&copies| most_value(site, &vec![&entry; copies]) < copies as u64)
                .map(|copies| copies as u64 - 1)
        };
        let intact = most(&site)?;
        for (lose, most) in [
            (0, intact),
            (
                1,
                each_failure(&site)
                    .filter_map(|site| most(&site))
                    .min()
                    .unwrap_or(intact),
            ),
        ] {
            let fit = planning::fit(&cluster, &job.request(&cluster), &run(lose))
                .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            assert_eq!(
                (fit.copies, fit.bound),
                (most, most),
                "seed {seed}, losing {lose}\n{site:?}\n{job:?}"
            );
            assert!(!fit.why.unwrap().causes.is_empty());
        }
        Some(intact)
    };
    assert!(
        crate::seeds(500)
            .into_par_iter()
            .filter_map(case)
            .filter(|&copies| copies > 1)
            .count()
            > 40,
        "too few cases have several copies"
    );
}

#[test]
fn size_finds_the_last_byte_that_holds_the_jobs() {
    let case = |seed| {
        let mut draw = Draw::new(seed);
        let site = draw.site(3);
        let drawn = (0..2).map(|_| (draw.job(false, 1), 1)).collect_vec();
        let entries: Vec<_> = drawn
            .iter()
            .map(|(job, _)| entry(&site, job, false, 1))
            .collect::<Option<_>>()?;
        let holds = |site: &Site| most_value(site, &entries.iter().collect_vec()) == 2;
        let with_capacity = |capacity: u64| {
            let mut site = site.clone();
            site.rabbits
                .iter_mut()
                .flatten()
                .for_each(|rabbit| rabbit.capacity = capacity);
            site
        };
        let existing = site
            .rabbits
            .iter()
            .flatten()
            .map(|rabbit| {
                rabbit
                    .existing
                    .iter()
                    .map(|existing| existing.0)
                    .sum::<u64>()
            })
            .max()?;
        let cluster = site.cluster();
        let found =
            planning::size(&cluster, &jobs(&cluster, &drawn), Find::Capacity, &run(0)).ok()?;
        let Some(least) = found.value else {
            assert!(!holds(&with_capacity(1000 * GIB)), "seed {seed}");
            return None;
        };
        assert_eq!(found.status, Status::Optimal, "seed {seed}");
        assert!(
            holds(&with_capacity(least))
                && (least == existing || !holds(&with_capacity(least - 1))),
            "seed {seed}\n{site:?}\n{drawn:?}"
        );
        drawn
            .iter()
            .any(|(job, _)| {
                job.sets()
                    .iter()
                    .any(|set| set.strategy != Strategy::PerCompute)
            })
            .then_some(())
    };
    assert!(
        crate::seeds(250).into_par_iter().filter_map(case).count() > 20,
        "too few cases have shared storage"
    );
}

fn workload(cluster: &Cluster, text: &str) -> Vec<Job> {
    workload::read(&documents(text), cluster, None).unwrap()
}

fn xfs(nodes: u64, gib: u64, copies: u64) -> String {
    let set = format!(
        "{{allocationSets: [{{allocationStrategy: AllocatePerCompute, label: xfs, minimumCapacity: {gib}GiB}}]}}"
    );
    format!("- {{nodes: {nodes}, copies: {copies}, breakdowns: {set}}}\n")
}

/// Each chassis must take 4 heavy, 4 middling and 8 light nodes: 4 x 2,600 + 4 x 1,000 + 8 x 200 = 16,000 GiB.
fn planted(chassis: u64) -> String {
    [
        xfs(chassis, 200, 8),
        xfs(chassis / 2, 1000, 8),
        xfs(chassis / 4, 2600, 16),
    ]
    .concat()
}

#[test]
fn heavy_and_light_jobs_fill_the_machine_by_sharing_chassis() {
    for chassis in [72, 696] {
        let cluster = machine(&format!(
            "chassis={chassis},nodes=16,cores=4,capacity=16000GiB"
        ));
        let pack =
            planning::pack(&cluster, &workload(&cluster, &planted(chassis)), &run(0)).unwrap();
        assert_eq!(
            (pack.status, pack.value),
            (
                Status::Optimal,
                Worth::from_thousandths(chassis * 16 * 1000)
            )
        );
        assert!(pack.one_at_a_time.in_order < Some(pack.value));
        assert!(
            pack.placed
                .iter()
                .flat_map(|job| &job.plan.servers)
                .map(|servers| &servers.metadata.name)
                .all_unique()
        );
    }
}

#[test]
fn size_answers_each_question() {
    let cluster = machine("chassis=8,nodes=16,cores=4,capacity=16000GiB");
    let answer = |text: &str, find, lose| {
        let size = planning::size(&cluster, &workload(&cluster, text), find, &run(lose)).unwrap();
        assert_eq!((size.status, size.bound), (Status::Optimal, size.value));
        size.value.unwrap()
    };
    // Ten nodes of 1,500 GiB to a rabbit.
    assert_eq!(answer(&xfs(50, 1500, 4), Find::Chassis, 0), 20);
    assert_eq!(answer(&xfs(50, 1500, 4), Find::Chassis, 2), 22);
    assert_eq!(answer(&planted(40), Find::Chassis, 0), 40);
    // 96 nodes are 12 to each of 8 chassis, or 14 to each of 7.
    assert_eq!(answer(&xfs(32, 500, 3), Find::Capacity, 0), 6000 * GIB);
    assert_eq!(answer(&xfs(32, 500, 3), Find::Capacity, 1), 7000 * GIB);
    assert_eq!(answer(&xfs(32, 500, 3), Find::Headroom, 0), 10000 * GIB);
    assert_eq!(answer(&xfs(32, 500, 4), Find::PerNode, 0), 500 * GIB);
    let too_many = planning::size(
        &cluster,
        &workload(&cluster, &xfs(100, 10, 2)),
        Find::Headroom,
        &run(0),
    )
    .unwrap();
    assert_eq!(
        (too_many.status, too_many.value, too_many.binding[0].needed),
        (Status::Never, None, 200)
    );
}

#[test]
fn fit_counts_thousands_of_copies() {
    let cluster = machine("elcapitan");
    let copies = |builder: RequestBuilder, lose| {
        let fit = planning::fit(&cluster, &builder.build(&cluster).unwrap(), &run(lose)).unwrap();
        assert_eq!(fit.status, Status::Optimal);
        (
            fit.copies,
            fit.why.unwrap().causes[0].constraint.to_string(),
        )
    };
    let per_rabbit = Bytes(17_529_847_545_856).holds(Bytes((2 << 40) + (300 << 20)));
    assert_eq!(
        copies(RequestBuilder::nodes(1), 0),
        (11_136, "nodes".into())
    );
    assert_eq!(
        copies(
            RequestBuilder::nodes(1).dw("jobdw type=xfs capacity=2TiB name=ckpt"),
            3
        ),
        (693 * per_rabbit, "capacity".into())
    );
    assert_eq!(
        copies(
            RequestBuilder::nodes(2).dw("jobdw type=lustre capacity=1TiB name=scratch"),
            0
        ),
        (696, "colocation".into())
    );
    assert_eq!(
        copies(
            RequestBuilder {
                shape: Some("slot=5/core=7".into()),
                ..RequestBuilder::default()
            },
            0
        )
        .0,
        11_136 * 13 / 5
    );
}
