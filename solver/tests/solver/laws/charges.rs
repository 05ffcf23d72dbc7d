//! Layouts within Fluxion's charge, on a machine that Fluxion goes on filling.

use crate::property::{Case, check};
use crate::{site, solve};
use itertools::Itertools;
use serde_json::json;
use warren_model::document::Document;
use warren_model::machine::Holding;
use warren_model::{Bytes, Cluster, RequestBuilder};

const CHASSIS: usize = 4;
const NODES: usize = 6;

struct Running {
    ranks: Vec<usize>,
    /// What each node was charged.
    chunks: u64,
    holding: Holding,
}

/// Directives for a job on so many nodes, and the GiB that flux-coral2 charges each node for them.
fn storage(case: &mut Case, nodes: u64, most: u64) -> (Vec<String>, u64) {
    let (mut directives, mut charge) = (Vec::new(), 0);
    for index in 0..case.draw.from(1, 2) {
        let (kind, gib) = if case.draw.one_in(3) {
            let gib = case.draw.from(4, most);
            charge += gib + 1;
            ("xfs", gib)
        } else {
            let gib = case.draw.from(4, most * nodes);
            charge += gib.div_ceil(nodes) + 5u64.div_ceil(nodes);
            ("lustre profile=external-mgs", gib)
        };
        directives.push(format!(
            "#DW jobdw type={kind} capacity={gib}GiB name=fs{index}"
        ));
    }
    (directives, charge)
}

fn lay_out(cluster: &Cluster, ranks: &[usize], dw: Vec<String>) -> Option<Holding> {
    let ranks = ranks.iter().join(",");
    let entry = json!({ "rank": ranks, "children": { "core": "0" } });
    let r = json!({ "version": 1, "execution": { "R_lite": [entry], "nodelist": [format!("node[{ranks}]")] } });
    let builder = RequestBuilder {
        on: Some(Document::from_value("R", r)),
        dw,
        ..RequestBuilder::default()
    };
    let plan = solve(cluster, &builder.build(cluster).unwrap());
    plan.status
        .is_placed()
        .then(|| plan.holding(&cluster.machine).unwrap())
}

/// Each layout is made on the empty machine, so nothing but its budget keeps it out of the others' way.
#[test]
fn no_sequence_of_charges_and_layouts_overfills_a_rabbit() {
    check(100, &[("nearly full", 40)], |case| {
        let chunk = case.draw.from(8, 60);
        let block = format!(
            "{{count: {CHASSIS}, nodes: {NODES}, cores: 1, capacity: {}GiB}}",
            36 * chunk
        );
        let cluster = site(
            &format!("{{kind: Machine, version: 1, chassis: [{block}]}}"),
            "",
        );
        let (mut running, mut fullest): (Vec<Running>, _) = Default::default();
        for _ in 0..40 {
            running.retain(|_| !case.draw.one_in(6));
            let is_free = |rank: &usize| running.iter().all(|job| !job.ranks.contains(rank));
            let ranks = (0..CHASSIS * NODES)
                .filter(is_free)
                .filter(|_| case.draw.one_in(3))
                .collect_vec();
            if ranks.is_empty() {
                continue;
            }
            let (dw, gib) = storage(case, ranks.len() as u64, 8 * chunk);
            let chunks = gib.div_ceil(chunk);
            let charged = running
                .iter()
                .map(|job| (&job.ranks, job.chunks))
                .chain([(&ranks, chunks)]);
            let by_rabbit = charged
                .flat_map(|(ranks, chunks)| ranks.iter().map(move |rank| (rank / NODES, chunks)));
            if by_rabbit
                .into_grouping_map()
                .sum()
                .into_values()
                .any(|chunks| chunks > 36)
            {
                continue;
            }
            case.input(format!("{dw:?} on {ranks:?}"));
            running.extend(lay_out(&cluster, &ranks, dw).map(|holding| Running {
                ranks,
                chunks,
                holding,
            }));
            let mut real = cluster.clone();
            for job in &running {
                real.take(job.holding.clone());
            }
            for (id, rabbit) in cluster.machine.rabbits() {
                let used = real.used_bytes(id);
                assert!(used <= rabbit.capacity, "{} holds {used}", rabbit.name);
                fullest = used.max(fullest);
            }
        }
        case.mark("nearly full", fullest > Bytes::GIB * 32 * chunk);
        Some(())
    });
}
