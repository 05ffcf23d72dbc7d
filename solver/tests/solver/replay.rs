//! Schedules against an independent simulation and against ones worked out by hand.

use crate::audit::{Judge, Moment, audit};
use crate::cases::site::Site;
use crate::cases::{self, Draw};
use crate::exhaustive::assert_is_best;
use crate::property::check;
use crate::{machine, referee};
use itertools::Itertools;
use std::collections::BTreeMap;
use warren_model::trace::Trace;
use warren_model::{Cluster, Plan};
use warren_solver::replay::{Policy, Results, Scenario, arrivals, replay};

/// Each job's start, by name.
fn starts(cluster: &Cluster, trace: &str, scenario: &Scenario) -> (BTreeMap<String, f64>, Results) {
    let jobs = arrivals(
        &Trace::parse("trace", trace, None).unwrap(),
        cluster,
        scenario,
    )
    .unwrap();
    let mut starts = BTreeMap::new();
    let results = replay(cluster, &jobs, scenario, &mut |ran, _| {
        assert!(starts.insert(ran.name.clone(), ran.start).is_none())
    })
    .unwrap();
    (starts, results)
}

/// Submit, nodes, runtime, and the time asked for.
type Job = (u64, u64, u64, u64);

/// Textbook FCFS and EASY on a count of nodes, one second at a time.
fn textbook(jobs: &[Job], nodes: u64, policy: Policy) -> Vec<u64> {
    let mut starts: Vec<Option<u64>> = vec![None; jobs.len()];
    for now in 0.. {
        let mut reserved: Option<(u64, u64)> = None;
        for (index, &(_, size, _, asked)) in jobs.iter().enumerate().filter(|(_, job)| job.0 <= now)
        {
            let running = jobs
                .iter()
                .zip(&starts)
                .filter_map(|(job, start)| {
                    Some((
                        start.filter(|start| start + job.2.min(job.3) > now)? + job.3,
                        job.1,
                    ))
                })
                .sorted()
                .collect_vec();
            let free = nodes - running.iter().map(|(_, size)| size).sum::<u64>();
            match &mut reserved {
                _ if starts[index].is_some() => {}
                None if size <= free => starts[index] = Some(now),
                None => {
                    let free_at = |time: u64| {
                        free + running
                            .iter()
                            .filter(|(end, _)| *end <= time)
                            .map(|(_, size)| size)
                            .sum::<u64>()
                    };
                    let shadow = running
                        .iter()
                        .map(|(end, _)| *end)
                        .find(|&end| free_at(end) >= size)
                        .unwrap();
                    reserved = Some((shadow, free_at(shadow) - size));
                }
                Some((shadow, extra))
                    if policy == Policy::Easy
                        && size <= free
                        && (now + asked <= *shadow || size <= *extra) =>
                {
                    *extra -= if now + asked <= *shadow { 0 } else { size };
                    starts[index] = Some(now);
                }
                Some(_) => {}
            }
        }
        if starts.iter().all(Option::is_some) {
            break;
        }
    }
    starts.into_iter().flatten().collect()
}

fn whole_node_job(draw: &mut Draw) -> Job {
    let (submit, nodes) = (draw.from(0, 150), draw.from(1, 12).min(draw.from(1, 12)));
    (submit, nodes, draw.from(1, 30), draw.from(5, 40))
}

#[test]
fn schedules_match_the_textbook_algorithms() {
    let cluster = machine("chassis=3,nodes=4,cores=2");
    check(60, &[("backfilled", 80)], |case| {
        let jobs = (0..40).map(|_| whole_node_job(&mut case.draw));
        let jobs = jobs.sorted().collect_vec();
        let row = |(id, (submit, nodes, runtime, asked)): (usize, &Job)| {
            format!("{id} {submit} -1 {runtime} {nodes} -1 -1 -1 {asked}")
        };
        let trace = case.input(jobs.iter().enumerate().map(row).join("\n"));
        let schedules = [Policy::Fcfs, Policy::Easy].map(|policy| {
            let scenario = Scenario {
                policy,
                ..Scenario::default()
            };
            let (starts, _) = starts(&cluster, &trace, &scenario);
            let starts = (0..jobs.len()).map(|id| starts[&id.to_string()] as u64);
            let starts = starts.collect_vec();
            assert_eq!(starts, textbook(&jobs, 12, policy), "{policy:?}");
            starts
        });
        case.mark("backfilled", schedules[0] != schedules[1]);
        Some(())
    });
}

/// Judges each moment of a replay by exhaustive search.
struct ByReferee<'a>(&'a Site);

impl Judge for ByReferee<'_> {
    fn fits(&self, now: &Moment<'_>, job: &cases::Job) -> Option<bool> {
        Some(referee::fits(&now.site(self.0), job))
    }

    fn assert_valid(&self, now: &Moment<'_>, job: &cases::Job, plan: &Plan, is_best: bool) {
        let site = now.site(self.0);
        let best = referee::best(&site, job).expect("it started, but does not fit");
        if is_best {
            assert_is_best(&now.cluster(), job, plan, best);
        }
    }
}

fn queued_job(draw: &mut Draw, batch_only: bool) -> cases::Job {
    match draw.from(0, 3) {
        0 if !batch_only => cases::Job {
            as_flux: None,
            ..draw.any_job(1)
        },
        1..=2 if !batch_only => draw.job(false, 2),
        _ => draw.batch_job(),
    }
}

#[test]
fn schedules_with_storage_and_keys_match_the_referee() {
    let common = [
        ("backfilled", 20),
        ("kept out of the way", 8),
        ("waited for bytes", 15),
        ("waited for keys", 8),
        ("rejected", 30),
    ];
    check(1500, &common, |case| {
        let site = case.small_site(3);
        let batch_only = case.draw.one_in(2);
        let jobs = (0..case.draw.from(5, 10)).map(|_| queued_job(&mut case.draw, batch_only));
        let mut jobs = jobs.collect_vec();
        jobs.retain(|job| referee::is_searchable(&site, job));
        audit(case, &site, jobs, &ByReferee(&site))
    });
}

fn job(name: &str, submit: u64, nodes: u64, runtime: u64, storage: &str) -> String {
    let dw = storage
        .split_once(' ')
        .map_or(String::new(), |(kind, size)| {
            format!(", dw: 'jobdw type={kind} capacity={size} name=data'")
        });
    format!("- {{name: {name}, submit: {submit}, nodes: {nodes}, runtime: {runtime}{dw}}}\n")
}

#[test]
fn a_reservation_covers_rabbit_space() {
    let jobs = [
        job("a", 0, 1, 100, "xfs 600GiB"),
        job("b", 1, 1, 10, "xfs 900GiB"),
        job("c", 2, 1, 500, "xfs 300GiB"),
        job("d", 3, 1, 50, "xfs 300GiB"),
        job("e", 4, 1, 500, ""),
    ];
    let (starts, results) = starts(
        &machine("chassis=1,nodes=4,capacity=1000GiB"),
        &jobs.concat(),
        &Scenario::default(),
    );
    // c has nodes to spare, but would still hold bytes that b needs at 100.
    assert_eq!(
        starts.into_values().collect_vec(),
        [0.0, 100.0, 110.0, 3.0, 4.0]
    );
    assert_eq!(
        (
            results.blocked.bytes,
            results.blocked.nodes,
            results.makespan,
            results.mean_wait
        ),
        (109.0, 0.0, 610.0, (99.0 + 108.0) / 5.0)
    );
    assert_eq!(results.node_utilization, 1160.0 / (4.0 * 610.0));
}

#[test]
fn a_reservation_covers_colocation_keys() {
    let cluster = machine("chassis=1,nodes=4,capacity=1000GiB");
    let jobs = [
        job("a", 0, 3, 100, ""),
        job("b", 1, 2, 10, "lustre 10GiB"),
        job("c", 2, 1, 500, "lustre 10GiB"),
    ];
    let (starts, results) = starts(&cluster, &jobs.concat(), &Scenario::default());
    assert_eq!(
        (
            starts.into_values().collect_vec(),
            results.blocked.nodes,
            results.blocked.keys
        ),
        (vec![0.0, 100.0, 110.0], 99.0, 10.0)
    );
}

#[test]
fn outages_delay_jobs_and_misfits_are_counted() {
    let jobs = [
        job("a", 0, 1, 50, "xfs 10GiB"),
        job("b", 10, 9, 10, ""),
        job("c", 20, 1, 10, "xfs 10GiB"),
        job("d", 21, 1, 10, "xfs 2TiB"),
    ];
    let scenario = Scenario {
        outages: vec!["rabbit0:5:100".parse().unwrap()],
        ..Scenario::default()
    };
    let (starts, results) = starts(
        &machine("chassis=1,nodes=4,capacity=1000GiB"),
        &jobs.concat(),
        &scenario,
    );
    assert_eq!(starts.into_values().collect_vec(), [0.0, 100.0]);
    assert_eq!(
        results
            .rejections
            .iter()
            .map(|kind| (kind.causes.as_str(), kind.jobs))
            .collect_vec(),
        [("capacity", 1), ("nodes", 1)]
    );
}

fn both_policies() -> [Scenario; 2] {
    [Policy::Fcfs, Policy::Easy].map(|policy| Scenario {
        policy,
        ..Scenario::default()
    })
}

#[test]
fn copies_are_scheduled_like_the_same_jobs_listed_one_by_one() {
    let cluster = machine("chassis=2,nodes=3,cores=2,capacity=1000GiB");
    check(40, &[("rejected", 10)], |case| {
        let (mut copied, mut listed) = (String::new(), String::new());
        for id in 0..8 {
            let draw = &mut case.draw;
            let (submit, nodes, runtime) = (draw.from(0, 40), draw.from(1, 7), draw.from(1, 30));
            let storage = ["", "xfs 300GiB", "lustre 100GiB"][draw.from(0, 2) as usize];
            let entry = |name: String| job(&name, submit, nodes, runtime, storage);
            let copies = draw.from(2, 4);
            copied += &entry(format!("j{id}, copies: {copies}"));
            listed.extend((1..=copies).map(|copy| entry(format!("j{id}-{copy}"))));
        }
        let copied = case.input(copied);
        let [_, easy] = both_policies().map(|scenario| {
            let replayed = starts(&cluster, &copied, &scenario);
            assert_eq!(replayed, starts(&cluster, &listed, &scenario));
            replayed.1
        });
        case.mark("rejected", easy.rejected > 0);
        Some(())
    });
}

/// A workload's jobs are each tried, while those of a trace are passed over by kind.
#[test]
fn recorded_jobs_that_share_nodes_are_scheduled_like_their_shapes() {
    let cluster = machine("chassis=2,nodes=2,cores=4,capacity=1000GiB");
    check(25, &[("backfilled", 50)], |case| {
        let mut table = "id,submit,nodes,ncpus,runtime,RabbitGiB\n".to_owned();
        let mut listed = String::new();
        for id in 0..24 {
            let draw = &mut case.draw;
            let (submit, runtime, cores) = (draw.from(0, 40), draw.from(1, 30), draw.from(1, 4));
            let nodes = if cores == 4 { draw.from(1, 4) } else { 1 };
            let gib = if draw.one_in(3) {
                100 * draw.from(1, 4)
            } else {
                0
            };
            let (all_cores, all_gib) = (nodes * cores, nodes * gib);
            table += &format!("j{id},{submit},{nodes},{all_cores},{runtime},{all_gib}\n");
            let storage = Some(format!("xfs {gib}GiB")).filter(|_| gib > 0);
            let entry = job(
                &format!("j{id}"),
                submit,
                nodes,
                runtime,
                &storage.unwrap_or_default(),
            );
            listed += &match cores {
                4 => entry,
                _ => entry.replace("nodes: 1", &format!("shape: node/slot/core={cores}")),
            };
        }
        let table = case.input(table);
        let [fcfs, easy] = both_policies().map(|scenario| {
            let (recorded, _) = starts(&cluster, &table, &scenario);
            assert_eq!(recorded, starts(&cluster, &listed, &scenario).0);
            recorded
        });
        case.mark("backfilled", fcfs != easy);
        Some(())
    });
}
