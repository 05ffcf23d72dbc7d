//! The program behind a plan, as a file for other solvers.

use crate::choices::program;
use crate::formulation::nodes_vary;
use crate::program::write_model;
use crate::{Error, TimeLimit};
use std::path::Path;
use warren_model::demand::Depths;
use warren_model::{Cluster, InputError, Plan, Request};

/// The weights of nodes, chassis and remote allocations in an exported model's one objective.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Weights {
    pub node: i64,
    pub chassis: i64,
}

/// Writes the program behind a plan as LP or MPS, by the path's extension.
///
/// It has the plan's choices and counts; for a refusal, the least values and the wanted counts.
pub fn export_model(
    cluster: &Cluster,
    request: &Request,
    plan: &Plan,
    path: &Path,
) -> Result<Weights, Error> {
    let cluster = &*request.without_own_storage(cluster);
    let placed = plan.status.is_placed();
    let demand = if placed {
        request.demand(cluster, &plan.choices)?
    } else {
        request.least_demand(cluster)?
    };
    let no_program = |reason: &str| {
        InputError::new(
            format!("there is no program to write: {reason}"),
            "leave out --write-model",
        )
    };
    let mut demand = demand.ok_or_else(|| no_program("a total does not divide"))?;
    if let Some(deepest) = demand.deepest {
        let holding = plan.holding(&cluster.machine)?;
        demand = demand.stacking(if placed {
            Depths::of_holding(&holding)
        } else {
            deepest
        });
    }
    if let Some(cause) = demand.refusals.first() {
        return Err(no_program(&cause.message).into());
    }
    let counts: Vec<u64> = plan
        .servers
        .iter()
        .flat_map(|servers| &servers.spec.allocation_sets)
        .map(|set| set.count())
        .collect();
    let (kept, clock) = (
        (placed && !plan.prediction).then_some(&counts[..]),
        TimeLimit::NONE.start(),
    );
    let program = program(cluster, &demand, kept, clock.deadline())
        .map_err(|_| no_program("its nodes have too many patterns"))?;
    let rabbits = cluster.machine.chassis.len() as i64;
    let chassis = 1 + if placed {
        counts.iter().sum::<u64>() as i64
    } else {
        rabbits * demand.sets.len() as i64
    };
    let weights = Weights {
        node: if nodes_vary(&demand) {
            chassis * (rabbits + 1)
        } else {
            0
        },
        chassis,
    };
    let listed: Vec<i64> = [weights.node, weights.chassis, 1]
        .into_iter()
        .filter(|&weight| weight > 0)
        .collect();
    write_model(&program, &listed, path).ok_or_else(|| {
        InputError::new(
            "HiGHS could not write the model",
            "check that the folder is writable and has space",
        )
        .in_file(path.display())
    })?;
    Ok(weights)
}
