//! The `ssd` vertices that Fluxion gave a job, from the graph in its R.

use super::facts::Facts;
use super::jgf::Graph;
use crate::Result;
use crate::machine::{ChassisId, Machine};
use crate::syntax::Bytes;
use std::collections::BTreeMap;

/// The graph of a job that has so many nodes. `None` if it has more, since it is then the whole instance's.
pub fn job_graph(graph: Option<&Graph>, nodes: usize, machine: &Machine) -> Result<Option<Facts>> {
    let survey = graph
        .map(Graph::survey)
        .transpose()
        .map_err(|e| e.at("scheduling.graph"))?;
    Ok(survey.filter(|survey| {
        let known = survey
            .hosts
            .iter()
            .filter(|host| machine.host(&host.name).is_some());
        known.count() <= nodes
    }))
}

/// The bytes on each rabbit, and whether there are others that lie on none of the machine's.
pub fn on_rabbits(survey: &Facts, machine: &Machine) -> (BTreeMap<ChassisId, Bytes>, bool) {
    let named = survey
        .rabbits
        .iter()
        .filter_map(|rabbit| Some((machine.rabbit_named(&rabbit.name), rabbit.capacity?)));
    // Fluxion may leave out a chassis's properties. Then its nodes tell which it is.
    let beside: BTreeMap<_, _> = survey
        .hosts
        .iter()
        .filter_map(|host| {
            Some((
                host.group?,
                machine.nodes[machine.host(&host.name)?].chassis,
            ))
        })
        .collect();
    let unnamed = survey.groups.iter_enumerated().flat_map(|(id, group)| {
        let chassis = beside
            .get(&id)
            .copied()
            .filter(|&at| machine.chassis[at].rabbit.is_some());
        let ssds = group.pools.iter().filter(|pool| &*pool.kind == "ssd");
        ssds.map(move |pool| {
            (
                chassis,
                Bytes(pool.size) * pool.unit.map_or(Bytes::GIB.0, |_| 1),
            )
        })
    });
    let (mut bytes, mut strays) = (BTreeMap::new(), false);
    for (chassis, size) in named.chain(unnamed) {
        match chassis {
            Some(chassis) => *bytes.entry(chassis).or_default() += size,
            None => strays = true,
        }
    }
    (bytes, strays)
}
