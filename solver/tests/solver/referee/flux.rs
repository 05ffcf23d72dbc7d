//! The site's maximums, and how Flux charges for storage, as in docs/flux.md.

use super::lower::Needs;
use super::settle::{Plain, Summary};
use super::storage::LEAST_ALLOCATION;
use crate::cases::job::{Budget, Set};
use crate::cases::site::{Rabbit, Site};
use crate::cases::{GIB, Job, Strategy, Tree};
use itertools::Itertools;

#[derive(Debug, Clone, Copy)]
pub struct Charge {
    chunks: u64,
    per_node: u64,
    /// Each chassis's charge is rounded up to chunks, not each node's.
    by_chassis: bool,
}

impl Charge {
    /// The bytes in one of a rabbit's chunks, which are cut from what does not last.
    fn chunk(&self, rabbit: &Rabbit) -> u64 {
        let mapped = (rabbit.capacity + job_bytes(rabbit)).saturating_sub(rabbit.used());
        mapped / (self.chunks * GIB) * GIB
    }

    pub fn free_chunks(&self, rabbit: &Rabbit) -> u64 {
        match self.chunk(rabbit) {
            0 => 0,
            chunk => self
                .chunks
                .saturating_sub(job_bytes(rabbit).div_ceil(chunk)),
        }
    }

    /// The chunks that so many nodes take of their rabbit; `None` if it lacks them.
    pub fn taken(&self, site: &Site, chassis: usize, nodes: u64) -> Option<u64> {
        if nodes == 0 {
            return Some(0);
        }
        let rabbit = site.working_rabbit(chassis)?;
        let chunk = self.chunk(rabbit).max(1);
        let taken = if self.by_chassis {
            (nodes * self.per_node).div_ceil(chunk)
        } else {
            nodes * self.per_node.div_ceil(chunk)
        };
        (taken <= self.free_chunks(rabbit)).then_some(taken)
    }
}

fn job_bytes(rabbit: &Rabbit) -> u64 {
    let of_jobs = rabbit.existing.iter().filter(|each| !each.persistent);
    of_jobs.map(|each| each.bytes).sum()
}

/// The whole GiB that Flux counts for a set.
fn gib(set: &Set) -> u64 {
    let bytes = match set.strategy {
        Strategy::PerChassis { instances, .. } => set.bytes * instances,
        _ => set.bytes,
    };
    bytes.max(LEAST_ALLOCATION).div_ceil(GIB)
}

pub fn exceeds_maximum(site: &Site, sets: &[Set], nodes: Option<u64>) -> bool {
    let total = |label| -> u64 { sets.iter().filter(|set| set.label == label).map(gib).sum() };
    match (site.maximum, nodes) {
        (Some(("lustre", most)), Some(nodes @ 1..)) => total("ost") / nodes > most,
        (Some((kind, most)), _) => total(kind) > most,
        _ => false,
    }
}

/// Whether the site's limits on a job's nodes let it in. A job that runs already has passed them.
pub fn is_admitted(site: &Site, job: &Job, summary: &Summary) -> bool {
    let is_judged = job.on.is_none() && job.has_vertices();
    let within = |(least, most)| (least..=most).contains(&summary.named_nodes);
    !is_judged || site.node_limits.is_none_or(within)
}

/// Flux spreads a total only evenly, and over a stated number of parents.
fn cannot_spread(tree: &Tree) -> bool {
    match *tree {
        Tree::NodesAcross { nodes, chassis, .. } => {
            chassis.is_none_or(|chassis| !nodes.is_multiple_of(chassis))
        }
        _ => tree.is_across(),
    }
}

fn is_by_chassis(top: &Tree) -> bool {
    matches!(
        top,
        Tree::Group { rack: false, .. } | Tree::NodesAcross { .. }
    )
}

/// Whether Flux adds storage to a job with this vertex at the top, or has done so.
fn takes_storage(top: &Tree, job: &Job, alternative: usize) -> bool {
    let is_rewritten =
        |tree: &Tree| matches!(tree, Tree::SlotsOfNodes { space, .. } if !space.tier);
    match top {
        Tree::Nodes { .. } => true,
        Tree::Either(both) => is_rewritten(&both[alternative]),
        Tree::Group { rack, with, .. } => with.iter().any(|child| match child {
            Tree::Nodes { .. } => !rack,
            Tree::Space(space) => !space.tier && job.has_nodes(),
            _ => false,
        }),
        _ => is_by_chassis(top) || is_rewritten(top),
    }
}

/// Puts one charge per node in place of the sets; `None` if Flux refuses the job.
pub fn rewrite<'a>(
    mut needs: Needs<'a>,
    job: &Job,
    summary: &Summary,
    chunks: u64,
) -> Option<Needs<'a>> {
    if job.has(cannot_spread) {
        return None;
    }
    // Flux drains a node whose link is dead.
    needs.linked = true;
    // It does not look where a persistent file system lies.
    needs.mounts = false;
    let sets = std::mem::take(&mut needs.sets);
    if sets.is_empty() && !job.mounts {
        return Some(needs);
    }
    let trees = job.trees.iter();
    let tops = trees.filter(|tree| !matches!(tree, Tree::Space(_)));
    let top = tops.exactly_one().ok()?;
    if !takes_storage(top, job, summary.alternative) {
        return None;
    }
    if sets.is_empty() {
        return Some(needs);
    }
    let per_node = |set: &Set| match (set.strategy, summary.nodes()) {
        (Strategy::PerCompute, _) => gib(set),
        (_, Some(nodes)) => gib(set).div_ceil(nodes.max(1)),
        (_, None) => 0,
    };
    needs.charge = Some(Charge {
        chunks,
        per_node: sets.iter().map(per_node).sum::<u64>() * GIB,
        by_chassis: is_by_chassis(top),
    });
    // The rewrite puts each node in a slot, and so takes it whole.
    if let [Plain::Nodes { exclusive, .. }] = &mut needs.plain[..] {
        *exclusive = true;
    }
    Some(needs)
}

/// What a job on chosen nodes may take of each rabbit, unless it may take anything.
pub fn budget(site: &Site, job: &Job, sets: &[Set]) -> Option<Vec<u64>> {
    let ranks = job.on.as_ref().filter(|_| job.as_flux.is_none())?;
    let each = |set: &Set| match set.strategy {
        Strategy::PerCompute => gib(set),
        _ => gib(set).div_ceil(ranks.len() as u64),
    };
    let charge = Charge {
        chunks: 36,
        per_node: sets.iter().map(each).sum::<u64>() * GIB,
        by_chassis: false,
    };
    let predicted = |(chassis, rabbit): (usize, &Option<Rabbit>)| {
        let nodes = ranks
            .iter()
            .filter(|&&rank| site.nodes[rank].chassis == chassis);
        let chunk = rabbit.as_ref().map_or(0, |rabbit| charge.chunk(rabbit));
        nodes.count() as u64 * charge.per_node.div_ceil(chunk.max(1)) * chunk
    };
    match &job.budget {
        Budget::Anywhere => None,
        Budget::Predicted => Some(site.rabbits.iter().enumerate().map(predicted).collect()),
        Budget::Given(gib) => Some(gib.iter().map(|gib| gib * GIB).collect()),
    }
}
