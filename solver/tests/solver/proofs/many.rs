//! `fit`, `pack`, `size` and replays.

use super::{GIB, TIB, built, jobs, machine_file, set, shape, without};
use crate::{documents, machine, request, site};
use std::collections::BTreeMap;
use std::time::Duration;
use warren_model::demand::Requirement;
use warren_model::plan::Stop;
use warren_model::trace::Trace;
use warren_model::workload::Job;
use warren_model::{Cluster, RequestBuilder, Status};
use warren_solver::planning::{self, Find, Fit, Run, Size};
use warren_solver::replay::{self, Results, Scenario};
use warren_solver::{Error, TimeLimit};

fn losing(lose: u64) -> Run<'static> {
    crate::run(lose, Duration::from_secs(600))
}

fn fit(cluster: &Cluster, builder: RequestBuilder, files: &str) -> Fit {
    planning::fit(cluster, &request(cluster, builder, files), &losing(0)).unwrap()
}

fn size(cluster: &Cluster, list: &str, find: Find, lose: u64) -> Size {
    planning::size(cluster, &jobs(cluster, list), find, &losing(lose)).unwrap()
}

fn best(size: &Size) -> u64 {
    assert_eq!((size.status, size.value), (Status::Optimal, size.bound));
    size.value.unwrap()
}

fn replayed(cluster: &Cluster, list: &str) -> (BTreeMap<String, f64>, Results) {
    let trace = Trace {
        workload: documents(&format!("{{jobs: [{list}]}}")),
        ..Trace::default()
    };
    let (scenario, mut starts) = (Scenario::default(), BTreeMap::new());
    let arrivals = replay::arrivals(&trace, cluster, &scenario).unwrap();
    let results = replay::replay(cluster, &arrivals, &scenario, &mut |ran, _| {
        starts.insert(ran.name.clone(), ran.start);
    });
    (starts, results.unwrap())
}

#[test]
fn copies_may_take_other_shares_and_alternatives() {
    let cluster = built("{nodes: 2, cores: 6, gpus: 1, capacity: 1TiB}");
    let shares = fit(
        &cluster,
        RequestBuilder::default(),
        "resources: [{type: core, count: 4, across: {type: node, count: 1+}}]",
    );
    // 4, 4, and 2 + 2.
    assert_eq!(
        (shares.status, shares.copies, shares.departed),
        (Status::Optimal, 3, 1)
    );
    assert!(
        shares
            .why
            .unwrap()
            .causes
            .iter()
            .all(|cause| cause.constraint != Requirement::Health)
    );
    let either = "resources:
- {type: xor_slot, count: 1, label: a, with: [{type: core, count: 1}, {type: gpu, count: 1}]}
- {type: xor_slot, count: 1, label: a, with: [{type: core, count: 5}]}";
    let either = fit(&cluster, RequestBuilder::default(), either);
    assert_eq!(
        (either.status, either.copies, either.departed),
        (Status::Optimal, 4, 2)
    );
}

#[test]
fn copies_may_take_other_counts() {
    // Alone it wants one OST of 60 GiB, which leaves 40 on each rabbit. Five copies fill all three.
    let cluster = built("{count: 3, nodes: 4, cores: 4, capacity: 100GiB}");
    let fit = fit(
        &cluster,
        RequestBuilder::nodes(1),
        &set("AcrossServers", "ost", 60 * GIB, ""),
    );
    assert_eq!((fit.status, fit.copies), (Status::Optimal, 5));
    assert!((2..=5).contains(&fit.departed));
}

#[test]
fn copies_are_not_capped_and_bytes_do_not_saturate() {
    let cores = fit(
        &machine("chassis=700,nodes=16,cores=1024"),
        shape("slot/core"),
        "",
    );
    assert_eq!(
        (cores.status, cores.copies),
        (Status::Optimal, 700 * 16 * 1024)
    );
    let vast = machine("chassis=40,nodes=16,cores=4,capacity=1048576TiB");
    let bytes = fit(
        &vast,
        RequestBuilder::nodes(1),
        &set("PerCompute", "xfs", 300_000 * TIB, ""),
    );
    assert_eq!((bytes.status, bytes.copies), (Status::Optimal, 40 * 3));
}

#[test]
fn a_job_that_takes_nothing_has_no_number_of_copies() {
    let cluster = built("{nodes: 2, cores: 4, capacity: 1TiB}");
    let job = request(
        &cluster,
        RequestBuilder::default().dw("#DW copy_in source=/a destination=/b"),
        "",
    );
    assert!(matches!(
        planning::fit(&cluster, &job, &losing(0)),
        Err(Error::Input(_))
    ));
}

#[test]
fn added_storage_comes_on_top_of_an_ssd_charge() {
    let cluster = built("{nodes: 4, cores: 4, capacity: 800GiB}");
    assert_eq!(
        best(&size(
            &cluster,
            "{shape: 'slot=4/[node;ssd=130]'}",
            Find::PerNode,
            0
        )),
        70 * GIB
    );
}

#[test]
fn capacity_does_not_depend_on_where_it_starts() {
    let job = format!(
        "{{nodes: 2, breakdowns: {}}}",
        set("AcrossServers", "ost", 10 * TIB, "")
    );
    for start in ["30TiB", "4TiB", "100GiB"] {
        let cluster = built(&format!(
            "{{count: 20, nodes: 2, cores: 4, capacity: {start}}}"
        ));
        assert_eq!(
            best(&size(&cluster, &job, Find::Capacity, 0)),
            TIB / 2,
            "from {start}"
        );
    }
}

#[test]
fn fewer_chassis_may_hold_what_more_do_not() {
    // The node's rabbit is full. Six OSTs stack on the other three of four rabbits, but not of six.
    let cluster = built("{nodes: 1, cores: 4, capacity: 100GiB}");
    let (xfs, osts) = (
        set("PerCompute", "xfs", 100 * GIB, ""),
        set("AcrossServers", "ost", 60 * GIB, "constraints: {count: 6}"),
    );
    let job = format!("{{nodes: 1, breakdowns: [{xfs}, {osts}]}}");
    assert_eq!(best(&size(&cluster, &job, Find::Chassis, 0)), 4);
    let six = planning::with_chassis(&cluster, 6).unwrap();
    assert!(
        planning::pack(&six, &jobs(&six, &job), &losing(0))
            .unwrap()
            .placed
            .is_empty()
    );

    // With one of five lost, eight OSTs lie two to a rabbit. With one of eight lost, they may not.
    let job = format!(
        "{{nodes: 5, breakdowns: {}}}",
        set("AcrossServers", "ost", 80 * GIB, "constraints: {count: 8}")
    );
    assert_eq!(best(&size(&cluster, &job, Find::Chassis, 1)), 5);
}

#[test]
fn whole_racks_are_sized_on_each_candidate() {
    // Two racks, and a third for the other job. The last may be a single chassis.
    let cluster = built("{count: 8, nodes: 4, cores: 4, capacity: 1TiB}");
    assert_eq!(
        best(&size(
            &cluster,
            "{shape: slot=1/rack, copies: 2}, {nodes: 3}",
            Find::Chassis,
            0
        )),
        9
    );
}

#[test]
fn size_is_busy_only_if_the_idle_machine_holds_the_jobs() {
    let file =
        machine_file("{nodes: 4, cores: 4, capacity: 20TiB}, {nodes: 4, cores: 4, capacity: 4TiB}");
    let idle = site(&file, "");
    assert_eq!(
        size(
            &without(&idle, "node[0-2]"),
            "{nodes: 3, copies: 3}",
            Find::Headroom,
            0
        )
        .status,
        Status::Never
    );

    let held = format!(
        "{{kind: Servers, metadata: {{name: fluxjob-1-0}}, spec: {{allocationSets: [{{label: xfs, allocationSize: {}, storage: [{{name: rabbit0, allocationCount: 1}}]}}]}}}}",
        17 * TIB
    );
    let three = format!(
        "{{nodes: 1, copies: 3, breakdowns: {}}}",
        set("AcrossServers", "ost", 6 * TIB, "")
    );
    assert_eq!(
        size(&site(&file, &held), &three, Find::Headroom, 0).status,
        Status::Busy
    );
    assert_eq!(best(&size(&idle, &three, Find::Headroom, 0)), 2 * TIB);
}

#[test]
fn no_capacity_makes_up_for_the_only_labelled_rabbit() {
    let cluster = built(
        "{count: 2, nodes: 2, cores: 4, capacity: 1TiB}, {nodes: 2, cores: 4, capacity: 1TiB, labels: [tier=fast]}",
    );
    let job = format!(
        "{{nodes: 1, breakdowns: {}}}",
        set(
            "AcrossServers",
            "ost",
            TIB,
            "constraints: {labels: [tier=fast]}"
        )
    );
    let size = size(&cluster, &job, Find::Capacity, 1);
    assert_eq!(
        (size.status, size.lost),
        (Status::Busy, vec!["rabbit2".into()])
    );
    assert!(
        size.why
            .unwrap()
            .causes
            .iter()
            .any(|cause| cause.message.contains("down: 1 rabbit (rabbit2)"))
    );
}

#[test]
fn a_lost_rabbit_takes_every_copy_on_its_own_node() {
    let cluster = built("{count: 3, nodes: 1, cores: 4, rabbitCores: 6, capacity: 1TiB}");
    let job = request(&cluster, shape("storage_node/core=2"), "");
    let fit = planning::fit(&cluster, &job, &losing(1)).unwrap();
    assert_eq!((fit.status, fit.copies), (Status::Optimal, 6));
}

#[test]
fn flux_charges_a_running_job_once_for_its_persistent_storage() {
    // Each copy takes 3 of 8 chunks of 10 GiB. Chunks of what the first leaves would be 6 GiB.
    let cluster = built("{nodes: 4, cores: 4, capacity: 80GiB}");
    let builder = RequestBuilder {
        as_flux: Some(8),
        ..RequestBuilder::nodes(1)
    };
    let job = request(
        &cluster,
        builder.dw("#DW create_persistent type=xfs capacity=29GiB name=kept"),
        "",
    );
    let pack = planning::pack(
        &cluster,
        &[Job {
            copies: 3,
            ..Job::new(job)
        }],
        &losing(0),
    )
    .unwrap();
    assert_eq!((pack.status, pack.placed.len()), (Status::Optimal, 2));
}

#[test]
fn a_search_that_is_cut_short_has_only_the_bound_of_the_totals() {
    let cluster = built("{count: 4, nodes: 4, cores: 4, capacity: 1TiB}");
    let (jobs, run) = (
        jobs(&cluster, "{nodes: 2, copies: 3}"),
        Run::within(TimeLimit::of(Duration::ZERO)),
    );
    let pack = planning::pack(&cluster, &jobs, &run).unwrap();
    assert_eq!(
        (pack.status, pack.stopped),
        (Status::Unknown, Some(Stop::Time))
    );
    assert!(
        pack.bound.as_f64() == 6.0 && pack.rejected.iter().all(|job| job.why.causes.is_empty())
    );
    let size = planning::size(&cluster, &jobs, Find::Chassis, &run).unwrap();
    assert_eq!(
        (size.status, size.stopped, size.bound),
        (Status::Unknown, Some(Stop::Time), Some(2))
    );
}

#[test]
fn a_job_with_two_mgts_does_not_stand_for_one_with_more_bytes() {
    let lustre = |gib, name| format!("'jobdw type=lustre capacity={gib}GiB name={name}'");
    let list = format!(
        "{{name: first, nodes: 3, runtime: 50, dw: [{}]}}, {{name: head, submit: 1, nodes: 6, runtime: 5}},
         {{name: two, submit: 3, nodes: 1, runtime: 5, dw: [{}, {}]}}, {{name: one, submit: 3, nodes: 1, runtime: 5, dw: [{}]}}",
        lustre(8, "aa"), lustre(8, "aa"), lustre(8, "bb"), lustre(200, "aa"),
    );
    let (starts, _) = replayed(
        &built("{count: 2, nodes: 3, cores: 4, capacity: 1TiB}"),
        &list,
    );
    assert_eq!(
        (starts["one"], starts["head"], starts["two"]),
        (3.0, 50.0, 55.0)
    );
}

#[test]
fn backfill_takes_the_nodes_that_the_reservation_cannot_use() {
    // A rabbit serves three of the head's nodes, so one node of each chassis is left over.
    let list = format!(
        "{{name: first, shape: 'chassis=2/slot=3/node', requires: 'not rank:0,4', runtime: 50}},
         {{name: head, submit: 1, nodes: 6, runtime: 5, breakdowns: {}}}, {{name: long, submit: 2, nodes: 2, runtime: 500}}",
        set("PerCompute", "xfs", 300 * GIB, ""),
    );
    let (starts, _) = replayed(
        &built("{count: 2, nodes: 4, cores: 4, capacity: 1TiB}"),
        &list,
    );
    assert_eq!((starts["long"], starts["head"]), (2.0, 50.0));
}

#[test]
fn a_replay_counts_jobs_without_a_verdict_apart() {
    let slots = |count: usize, inside: &str| {
        (0..count)
            .map(|at| format!("slot=900{{s{at}}}/{inside}"))
            .collect::<Vec<_>>()
            .join(";")
    };
    // Any twelve of the last job's 24 vertices can share a node, which makes millions of patterns.
    let list = format!(
        "{{name: mpmd, runtime: 5, shape: '[{}]'}}, {{name: vast, runtime: 5, nodes: 900}}, {{name: listed, runtime: 5, shape: '[{}]'}}",
        slots(5, "core"),
        ["node=2/core=40"; 24].join(";"),
    );
    let (starts, results) = replayed(&machine("chassis=2,nodes=8,cores=512"), &list);
    assert_eq!(
        (starts.len(), results.rejected, results.undecided),
        (1, 1, 1)
    );
    // On a slow computer the time for one placement runs out first.
    let undecided = &results.undecided_jobs[0];
    assert!(matches!(undecided.stopped, Stop::Patterns | Stop::Time));
    assert_eq!(undecided.example, "listed");
}

#[test]
fn a_job_that_was_in_the_way_is_tried_again_after_another_starts() {
    // The pair needs the GPU node, and prefers rank 3 beside it until the short job takes that.
    let cluster =
        built("{nodes: 2, cores: 4}, {nodes: 1, cores: 4, gpus: 1}, {nodes: 2, cores: 4}");
    let (starts, _) = replayed(
        &cluster,
        "{name: long, nodes: 2, requires: 'rank:0-1', runtime: 20},
         {name: first, submit: 1, nodes: 3, requires: 'rank:0-3', runtime: 5},
         {name: pair, submit: 2, shape: 'slot/[node/gpu;node]', runtime: 50},
         {name: short, submit: 3, nodes: 1, requires: 'rank:3', runtime: 5},
         {name: last, submit: 4, nodes: 5, runtime: 1}",
    );
    assert_eq!((starts["pair"], starts["first"]), (4.0, 20.0));
}

#[test]
fn a_size_limit_on_whole_racks_follows_the_machines_size() {
    // The last rack of an odd number of chassis is below the site's least size.
    let machine = "{kind: Machine, version: 1, groups: {rack: 2}, chassis: [{nodes: 1, cores: 2, capacity: 1TiB, count: 4}]}";
    let limits = "{policy: {limits: {job-size: {min: {nnodes: 2}}}}}";
    let cluster = site(&format!("{machine}\n---\n{limits}"), "");
    let list = "{nodes: 2}, {jobspec: {resources: [{type: rack, count: 1}]}}";
    assert_eq!(best(&size(&cluster, list, Find::Chassis, 0)), 4);
}

#[test]
fn copies_in_nested_groups_are_bounded_by_what_each_chassis_holds() {
    // Five nodes hold one three, so 20 racks of four chassis hold 40 pairs, though 400 nodes make 66 sixes.
    let cluster = built("{count: 80, nodes: 5, cores: 4}");
    let found = fit(&cluster, shape("rack=1/chassis=2/node=3"), "");
    assert_eq!((found.status, found.copies), (Status::Optimal, 40));
}
