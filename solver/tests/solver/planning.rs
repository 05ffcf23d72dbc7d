//! `fit` and `pack` against exhaustive search, and all three questions on planted cases at full size.

use crate::answers::{self, AMPLE, Entry, whole};
use crate::cases::job::{Set, Shape};
use crate::cases::site::Site;
use crate::cases::{GIB, Strategy, Tree};
use crate::property::{Case, check};
use crate::referee::Claims;
use crate::{cases, documents, machine, run};
use itertools::Itertools;
use warren_model::workload::{self, Job};
use warren_model::{Bytes, Cluster, RequestBuilder, Status};
use warren_solver::planning::{self, Find, Fit};

/// More copies than this are too many to search.
const MOST_COPIES: u64 = 12;

fn worth(entries: &[Entry], copies: &[u64]) -> u64 {
    let each = entries.iter().zip(copies);
    each.map(|(entry, copies)| entry.weight * copies).sum()
}

/// `None` if that is too much to search.
fn most_worth(site: &Site, entries: &[Entry]) -> Option<u64> {
    let jobs = entries.iter().map(|entry| entry.job.clone()).collect_vec();
    let claims = Claims::new(site, &jobs, 0);
    let choices = entries.iter().map(|entry| 0..=entry.copies);
    let choices = choices.multi_cartesian_product();
    for copies in choices.sorted_by_key(|copies| worth(entries, copies)).rev() {
        if claims.hold(&copies)? {
            return Some(worth(entries, &copies));
        }
    }
    unreachable!("no jobs always fit")
}

#[test]
fn pack_brackets_the_most_value() {
    let common = [
        ("optimal", 85),
        ("some left out", 40),
        ("better than in order", 8),
        ("xor or across", 15),
        ("as Flux", 4),
    ];
    check(500, &common, |case| {
        let site = case.equipped_site(3);
        let entries = case.small_workload(&site, 2, 4);
        let most = most_worth(&site, &entries)?;
        let pack = answers::pack(&site.cluster(), &entries);
        let (value, bound) = (whole(pack.value), whole(pack.bound));
        assert!(
            value <= most && most <= bound,
            "the most is {most}, but pack has {value} with the bound {bound}"
        );
        assert_eq!(pack.status == Status::Optimal, value == bound);
        let copies: u64 = entries.iter().map(|entry| entry.copies).sum();
        assert_eq!(pack.placed.len() + pack.rejected.len(), copies as usize);
        case.mark("optimal", value == bound);
        case.mark("some left out", value > 0 && !pack.rejected.is_empty());
        let in_order = pack.one_at_a_time.in_order;
        case.mark("better than in order", in_order < Some(pack.value));
        Some(())
    });
}

/// The most copies that run under every failure; `None` if that is too much to search.
fn most_copies(site: &Site, job: &cases::Job, lose: u64) -> Option<u64> {
    let failures = site.failures(lose);
    let jobs = std::slice::from_ref(job);
    let claims = failures.iter().map(|site| Claims::new(site, jobs, 0));
    let claims = claims.collect_vec();
    for (copies, claims) in (1..=MOST_COPIES).cartesian_product(&claims) {
        if !claims.hold(&[copies])? {
            return Some(copies - 1);
        }
    }
    None
}

fn assert_brackets(fit: &Fit, most: u64) {
    let (copies, bound) = (fit.copies, fit.bound);
    assert!(
        copies <= most && most <= bound,
        "the most is {most}, but fit has {copies} with the bound {bound}"
    );
    assert_eq!(fit.status == Status::Optimal, copies == bound && copies > 0);
}

fn compare_fit(case: &mut Case, site: &Site, job: &cases::Job, lose: u64) -> Option<(Fit, u64)> {
    let most = most_copies(site, job, lose)?;
    let fit = answers::fit(&site.cluster(), job, lose)?;
    assert_brackets(&fit, most);
    if fit.copies == fit.bound {
        let why = fit.why.as_ref().expect("nothing stops one more");
        assert!(!why.causes.is_empty(), "no cause stops one more");
    }
    case.mark("proven", fit.copies == fit.bound);
    Some((fit, most))
}

#[test]
fn fit_brackets_the_most_copies() {
    let common = [
        ("proven", 85),
        ("several copies", 15),
        ("busy", 5),
        ("never", 8),
        ("xor or across", 6),
    ];
    check(1000, &common, |case| {
        let site = case.equipped_site(3);
        let job = case.small_job(&site, 2);
        let (fit, most) = compare_fit(case, &site, &job, 0)?;
        case.mark("several copies", most > 1);
        if fit.bound == 0 {
            let fits_idle = Claims::new(&site.idle(), &[job], 0).hold(&[1])?;
            assert_eq!(fit.status, answers::refusal(fits_idle));
            case.mark(if fits_idle { "busy" } else { "never" }, true);
        }
        Some(())
    });
}

#[test]
fn fit_brackets_the_copies_that_survive_any_failure() {
    let common = [
        ("proven", 85),
        ("the loss matters", 25),
        ("some survive one", 15),
        ("some survive two", 8),
    ];
    check(400, &common, |case| {
        let site = case.equipped_site(4);
        let job = case.small_job(&site, 2);
        let lose = case.lose(&[1, 2]);
        let intact = most_copies(&site, &job, 0)?;
        if intact == 0 {
            return None;
        }
        let (_, most) = compare_fit(case, &site, &job, lose)?;
        case.mark("the loss matters", most < intact);
        case.mark("some survive one", lose == 1 && most > 0);
        case.mark("some survive two", lose == 2 && most > 0);
        Some(())
    });
}

/// Whole nodes or slots, at times in racks or chassis, and mostly with xfs.
fn job_to_batch(case: &mut Case) -> cases::Job {
    let (count, shares) = (case.draw.from(1, 3), case.draw.one_in(2));
    let (count, shape) = ((count, count), Shape::of_cores(case.draw.from(1, 3)));
    let mut tree = match shares {
        true => Tree::Slots { count, shape },
        false => Tree::Nodes {
            count,
            exclusive: true,
            shape,
        },
    };
    let in_racks = case.draw.one_in(3);
    if in_racks {
        let racks = case.draw.pick(&[1, 1, 2]);
        tree = Tree::Group {
            rack: !case.draw.one_in(3),
            count: (racks, racks),
            exclusive: false,
            with: vec![tree],
        };
    }
    let xfs = Set::new("xfs", Strategy::PerCompute, case.draw.from(6, 24) * GIB);
    let has_xfs = !case.draw.one_in(4);
    let mut trees = vec![tree];
    if shares && !in_racks && case.draw.one_in(3) {
        let shape = Shape {
            sockets: case.draw.from(0, 1),
            ..Shape::of_cores(1)
        };
        trees.push(Tree::Slots {
            count: (1, 1),
            shape,
        });
    }
    let targets = Set::new("ost", Strategy::Scale(5), case.draw.from(8, 30) * GIB);
    let file_systems = [
        has_xfs.then(|| vec![xfs]),
        case.draw.one_in(4).then(|| vec![targets]),
    ];
    case.mark("racks", in_racks);
    case.mark("pays for shared nodes", shares && has_xfs);
    case.mark("whole nodes", !shares && !in_racks);
    case.job(cases::Job {
        trees,
        file_systems: file_systems.into_iter().flatten().collect(),
        ..cases::Job::default()
    })
}

#[test]
fn fit_brackets_the_copies_that_are_placed_as_one_job() {
    let common = [
        ("proven", 90),
        ("several copies", 30),
        ("several survive", 8),
        ("racks", 20),
        ("pays for shared nodes", 15),
        ("whole nodes", 20),
    ];
    check(300, &common, |case| {
        let site = case.equipped_site(4);
        let (job, lose) = (job_to_batch(case), case.lose(&[0, 0, 1, 2]));
        let (_, most) = compare_fit(case, &site, &job, lose)?;
        case.mark("several copies", most > 1);
        case.mark("several survive", most > 1 && lose > 0);
        Some(())
    });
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
        let pack = planning::pack(
            &cluster,
            &workload(&cluster, &planted(chassis)),
            &run(0, AMPLE),
        )
        .unwrap();
        assert_eq!(
            (pack.status, whole(pack.value)),
            (Status::Optimal, chassis * 16)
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
        let size =
            planning::size(&cluster, &workload(&cluster, text), find, &run(lose, AMPLE)).unwrap();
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
        &run(0, AMPLE),
    )
    .unwrap();
    assert_eq!(
        (too_many.status, too_many.value, too_many.binding[0].needed),
        (Status::Never, None, 200)
    );
}

#[test]
fn size_proves_that_two_sizes_do_not_share_a_rabbit() {
    // The totals allow 425 chassis. But 11,000 GiB leave no room for 6,000, and two of those fill a rabbit.
    let cluster = machine("chassis=8,nodes=16,cores=4,capacity=16000GiB");
    let jobs = workload(&cluster, &[xfs(100, 11_000, 4), xfs(100, 6000, 4)].concat());
    let size = planning::size(&cluster, &jobs, Find::Chassis, &run(0, AMPLE)).unwrap();
    assert_eq!((size.value, size.bound), (Some(600), Some(600)));
}

#[test]
fn pack_gives_a_cause_for_each_of_thousands_of_rejected_jobs() {
    let cluster = machine("chassis=8,nodes=16,cores=4,capacity=16000GiB");
    let jobs = (0..2000).map(|index| xfs(2 + index % 5, 100 + index % 700, 1));
    let jobs = workload(&cluster, &String::from_iter(jobs));
    let pack = planning::pack(&cluster, &jobs, &run(0, AMPLE)).unwrap();
    assert_eq!((pack.status, whole(pack.value)), (Status::Optimal, 128));
    assert_eq!(pack.placed.len() + pack.rejected.len(), 2000);
    for job in &pack.rejected {
        let cause = &job.why.causes[0];
        assert_eq!(
            (&*cause.constraint.to_string(), cause.available),
            ("nodes", 0)
        );
    }
}

#[test]
fn fit_proves_its_count_where_no_two_rabbits_are_alike() {
    // Rabbit n has room for n allocations, and its 12 nodes have 4 cores each.
    let blocks = (1..=64).map(|n| {
        format!(
            "{{count: 1, nodes: 12, cores: 4, capacity: {}GiB}}",
            100 * n + 50
        )
    });
    let file = format!(
        "{{kind: Machine, version: 1, groups: {{rack: 8}}, chassis: [{}]}}",
        blocks.format(", ")
    );
    let cluster = crate::site(&file, "");
    let copies = |shape: &str, lose| {
        let builder = RequestBuilder {
            shape: Some(shape.into()),
            ..RequestBuilder::default()
        };
        let request = builder
            .dw("jobdw type=xfs capacity=99GiB name=xx")
            .build(&cluster)
            .unwrap();
        let fit = planning::fit(&cluster, &request, &run(lose, AMPLE)).unwrap();
        assert_eq!(fit.status, Status::Optimal);
        fit.copies
    };
    // The first rack serves 36 nodes, the second 90, and the others all 96.
    assert_eq!(copies("rack=1/slot=20/node", 0), 1 + 7 * 4);
    assert_eq!(copies("rack=1/slot=5/node", 0), 7 + 18 + 6 * 19);
    assert_eq!(copies("slot=5/node", 20), (36 + 90 + 6 * 96 - 20 * 12) / 5);
    // A node holds one copy and a core. Those cores serve where a rabbit has room for more than 12.
    let spare_cores = (1..12).sum::<u64>() + 41 * 12;
    assert_eq!(copies("slot=3/core", 0), 36 + 90 + 6 * 96 + spare_cores / 3);
}

#[test]
fn fit_counts_thousands_of_copies() {
    let cluster = machine("elcapitan");
    let copies = |builder: RequestBuilder, lose| {
        let fit = planning::fit(
            &cluster,
            &builder.build(&cluster).unwrap(),
            &run(lose, AMPLE),
        )
        .unwrap();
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
