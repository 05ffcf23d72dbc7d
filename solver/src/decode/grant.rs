//! Which cores, GPUs and pools of a node each of its seats gets.

use crate::classes::patterns::wants;
use crate::formulation::Formulation;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::sync::Arc;
use warren_model::machine::NodeId;
use warren_model::plan::{Grant, Placement, Seat};

impl Formulation<'_> {
    /// Gives every seat its cores, GPUs and pools.
    pub(super) fn grant(
        &self,
        seats: Vec<Vec<(NodeId, u64)>>,
        placements: &mut [Option<Placement>],
    ) {
        let (survey, cluster) = (self.survey, self.survey.cluster);
        let ungranted = Arc::new(Grant::default());
        // The lists after those of the leaves are each job's `per_node`.
        let mut lists: Vec<Vec<Seat>> = seats
            .iter()
            .map(|seats| {
                seats
                    .iter()
                    .map(|&(node, instances)| Seat {
                        node,
                        instances,
                        grant: ungranted.clone(),
                    })
                    .collect()
            })
            .collect();
        lists.resize(survey.leaves.len() + self.tasks.len(), Vec::new());
        let by_node = seats
            .iter()
            .enumerate()
            .flat_map(|(leaf, seats)| {
                seats
                    .iter()
                    .enumerate()
                    .map(move |(at, &(node, _))| (node, leaf, at))
            })
            .sorted()
            .collect_vec();
        let (mut known, mut last, mut instances) =
            (FxHashMap::default(), None, vec![0; survey.leaves.len()]);
        for here in by_node.chunk_by(|a, b| a.0 == b.0) {
            let (id, node) = (here[0].0, &cluster.machine.nodes[here[0].0]);
            if let Some(chosen) = &self.tasks[0].demand.on {
                lists[here[0].1][here[0].2].grant = Arc::new(Grant {
                    share: (*chosen.shares[&id]).clone(),
                    slots: Vec::new(),
                });
                continue;
            }
            instances.fill(0);
            here.iter()
                .for_each(|&(_, leaf, at)| instances[leaf] = seats[leaf][at].1);
            let (state, held) = (
                (node.hardware, node.is_rabbit, cluster.held_share(id)),
                cluster.held_share(id).map(|held| &**held),
            );
            last.take_if(|(before, same, _)| (&*before, &*same) != (&state, &instances));
            let (.., grants): &(_, _, Vec<Option<Arc<Grant>>>) = last.get_or_insert_with(|| {
                let grants = known.entry((state, instances.clone())).or_insert_with(|| {
                    let wants = wants(survey.demands, &survey.leaves, &instances, node.is_rabbit);
                    let grants = survey
                        .lens
                        .grant(cluster.machine.hardware_of(id), held, &wants)
                        .unwrap_or_default();
                    grants
                        .into_iter()
                        .zip(wants)
                        .map(|(grant, want)| (want.times > 0).then(|| Arc::new(grant)))
                        .collect_vec()
                });
                (state, instances.clone(), grants.clone())
            });
            here.iter().for_each(|&(_, leaf, at)| {
                lists[leaf][at].grant = grants.get(leaf).cloned().flatten().unwrap_or_default()
            });
            for (list, grant) in lists.iter_mut().zip(grants).skip(survey.leaves.len()) {
                list.extend(grant.clone().map(|grant| Seat {
                    node: id,
                    instances: 1,
                    grant,
                }));
            }
        }
        for (job, list) in survey
            .leaves
            .iter()
            .map(|leaf| leaf.job)
            .chain(0..self.tasks.len())
            .zip(lists)
        {
            placements[job]
                .iter_mut()
                .zip([list])
                .for_each(|(placement, list)| placement.nodes.push(list));
        }
    }
}
