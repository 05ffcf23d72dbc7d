//! An exported model, read back by HiGHS, has the plan's optimum.
#![allow(unsafe_code)]

use crate::cases::Draw;
use itertools::Itertools;
use std::ffi::CString;
use std::path::Path;
use warren_solver::export_model;

/// The optimum; `None` if the model is infeasible.
fn read_back(path: &Path) -> Option<i64> {
    let path = CString::new(path.to_str().unwrap()).unwrap();
    let mut model = highs::Model::new(highs::ColProblem::new());
    model.set_option("threads", 1);
    model.set_option("mip_rel_gap", 0.0);
    // SAFETY: the model is live, and the path is a C string.
    assert_ne!(
        unsafe { highs_sys::Highs_readModel(model.as_mut_ptr(), path.as_ptr()) },
        highs_sys::STATUS_ERROR
    );
    let solved = model.solve();
    (solved.status() == highs::HighsModelStatus::Optimal)
        .then(|| solved.objective_value().round() as i64)
}

#[test]
fn the_exported_model_has_the_same_optimum() {
    let folder = tempfile::tempdir().unwrap();
    let mut placed = 0;
    for seed in crate::seeds(300) {
        let mut draw = Draw::new(seed);
        let (cluster, job) = (draw.site(4).cluster(), draw.job(seed % 3 == 0, 2));
        let request = job.request(&cluster);
        let (plan, path) = (
            crate::solve(&cluster, &request),
            folder.path().join(if seed % 2 == 0 {
                "model.lp"
            } else {
                "model.mps"
            }),
        );
        let Ok(weights) = export_model(&cluster, &request, &plan, &path) else {
            assert!(!plan.status.is_placed(), "seed {seed}");
            continue;
        };
        let holding = plan.holding(&cluster.machine).unwrap();
        let hosts = holding
            .nodes()
            .map(|node| cluster.machine.nodes[node].chassis)
            .unique()
            .collect_vec();
        let best_effort = job
            .sets()
            .into_iter()
            .zip(&holding.allocations)
            .filter(|(set, _)| set.physical == Some("bestEffort"));
        let remote: u64 = best_effort
            .flat_map(|(_, set)| &set.counts)
            .filter(|(chassis, _)| !hosts.contains(chassis))
            .map(|(_, count)| count)
            .sum();
        let optimum = weights.node * plan.node_count() as i64
            + weights.chassis * hosts.len() as i64
            + remote as i64;
        assert_eq!(
            read_back(&path),
            plan.status.is_placed().then_some(optimum),
            "seed {seed}\n{}",
            std::fs::read_to_string(&path).unwrap()
        );
        placed += u32::from(plan.status.is_placed());
    }
    assert!(placed > 60);
}
