//! Which cores, GPUs and pools of a node each of its seats gets.

use crate::classes::patterns::wants;
use crate::formulation::Formulation;

use rustc_hash::FxHashMap;
use std::sync::Arc;
use warren_model::machine::{HardwareId, Share, Stretch};
use warren_model::plan::{Grant, Placement, Seat};

/// A node's build and what is held of it, with its instances of each leaf.
type Load<'a> = (HardwareId, bool, Option<&'a Arc<Share>>, Vec<u64>);

/// The grant of each want that a node has.
type Grants = Vec<Option<Arc<Grant>>>;

impl Formulation<'_> {
    /// Gives every seat its cores, GPUs and pools.
    pub(super) fn grant(
        &self,
        seats: Vec<Vec<(Stretch, u64)>>,
        placements: &mut [Option<Placement>],
    ) {
        let (survey, cluster, leaves) = (self.survey, self.survey.cluster, seats.len());
        let ungranted = Arc::new(Grant::default());
        let seat = |&(nodes, instances): &(Stretch, u64)| Seat {
            nodes,
            instances,
            grant: ungranted.clone(),
        };
        // The lists after those of the leaves are each job's `per_node`.
        let mut lists: Vec<Vec<Seat>> = seats
            .iter()
            .map(|seats| seats.iter().map(seat).collect())
            .collect();
        lists.resize(leaves + self.tasks.len(), Vec::new());
        let mut by_node = Vec::new();
        for (leaf, seats) in seats.iter().enumerate() {
            by_node.extend(
                seats
                    .iter()
                    .enumerate()
                    .map(|(at, &(node, _))| (node, leaf, at)),
            );
        }
        by_node.sort();
        let mut known: FxHashMap<Load<'_>, Grants> = FxHashMap::default();
        let (mut last, mut instances): (Option<(Load<'_>, Grants)>, _) = (None, vec![0; leaves]);
        for here in by_node.chunk_by(|a, b| a.0 == b.0) {
            let (nodes, leaf, at) = here[0];
            let id = nodes.first();
            if let Some(chosen) = &self.tasks[0].demand.on {
                lists[leaf][at].grant = Arc::new(Grant {
                    share: (*chosen.shares[&id]).clone(),
                    slots: Vec::new(),
                });
                continue;
            }
            instances.fill(0);
            here.iter()
                .for_each(|&(_, leaf, at)| instances[leaf] = seats[leaf][at].1);
            let (node, held) = (&cluster.machine.nodes[id], cluster.held_share(id));
            // Neighbouring nodes are mostly alike.
            last.take_if(|(load, _)| {
                (load.0, load.1, load.2, &load.3)
                    != (node.hardware, node.is_rabbit, held, &instances)
            });
            let (_, grants) = last.get_or_insert_with(|| {
                let load = (node.hardware, node.is_rabbit, held, instances.clone());
                let grants = known
                    .entry(load.clone())
                    .or_insert_with(|| self.grants(&load))
                    .clone();
                (load, grants)
            });
            for &(_, leaf, at) in here {
                lists[leaf][at].grant = grants.get(leaf).cloned().flatten().unwrap_or_default();
            }
            for (list, grant) in lists.iter_mut().zip(grants).skip(leaves) {
                list.extend(grant.clone().map(|grant| Seat {
                    nodes,
                    instances: 1,
                    grant,
                }));
            }
        }
        let owners = survey
            .leaves
            .iter()
            .map(|leaf| leaf.job)
            .chain(0..self.tasks.len());
        for (job, list) in owners.zip(lists) {
            if let Some(placement) = &mut placements[job] {
                placement.nodes.push(list);
            }
        }
    }

    fn grants(&self, (build, is_rabbit, held, instances): &Load<'_>) -> Grants {
        let (survey, hardware) = (self.survey, &self.survey.cluster.machine.hardware[*build]);
        let wants = wants(survey.demands, &survey.leaves, instances, *is_rabbit);
        let grants = survey
            .lens
            .grant(hardware, held.map(|held| &**held), &wants)
            .unwrap_or_default();
        grants
            .into_iter()
            .zip(wants)
            .map(|(grant, want)| (want.times > 0).then(|| Arc::new(grant)))
            .collect()
    }
}
