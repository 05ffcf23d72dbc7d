//! From counts to names, deterministically.

mod deferred;
mod grant;
mod trim;

pub use deferred::{deferrable, place_deferred};

use crate::classes::Survey;
use crate::formulation::offers::Offer;
use crate::formulation::pooled::{Block, Blocks};
use crate::formulation::unpooled::Cell;
use crate::formulation::{Encoding, Formulation, Scope};
use crate::program::Var;
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use warren_model::machine::{ChassisId, GroupId, NodeId};
use warren_model::plan::Placement;

/// What the solution makes available, in order of preference.
#[derive(Default)]
pub(super) struct Available {
    /// By leaf.
    pub nodes: Vec<Vec<(NodeId, u64)>>,
    /// By job and group need.
    pub groups: Vec<Vec<Vec<(GroupId, u64)>>>,
    /// By job and set.
    pub allocations: Vec<Vec<Vec<(ChassisId, u64)>>>,
}

/// Orders rabbits for allocations that may go anywhere: first those whose space free nodes need least.
pub(super) fn by_need(
    survey: &Survey<'_>,
    job: usize,
    chassis: ChassisId,
) -> (Reverse<u64>, ChassisId) {
    (
        Reverse(
            survey.stocks[job][chassis].free.0
                / (2 * u64::from(survey.cluster.state(chassis).idle) + 1),
        ),
        chassis,
    )
}

impl Formulation<'_> {
    /// A placement for each job that runs.
    pub fn decode(&self, values: &[i64]) -> Vec<Option<Placement>> {
        let value = |column: Var| values[column.index()] as u64;
        let chosen = |columns: &Vec<(GroupId, Var)>| {
            columns
                .iter()
                .map(|&(group, column)| (group, value(column)))
                .filter(|(_, times)| *times > 0)
                .collect()
        };
        let mut available = Available {
            nodes: vec![Vec::new(); self.survey.leaves.len()],
            groups: self
                .supplies
                .iter()
                .map(|supply| supply.groups.iter().map(chosen).collect())
                .collect(),
            allocations: self
                .tasks
                .iter()
                .map(|task| vec![Vec::new(); task.allots.len()])
                .collect(),
        };
        match &self.encoding {
            Encoding::Pooled(blocks) => self.name_blocks(blocks, &value, &mut available),
            Encoding::Unpooled(cells) => self.name_cells(cells, &value, &mut available),
        }
        let mut seats = vec![Vec::new(); self.survey.leaves.len()];
        let runs = |job: usize| self.runs(job).is_none_or(|runs| value(runs) > 0);
        let mut placements = (0..self.tasks.len())
            .map(|job| runs(job).then(|| self.trim(job, &available, &value, &mut seats)))
            .collect_vec();
        self.grant(seats, &mut placements);
        placements
    }

    /// A chassis's usable nodes, the tightest fit first.
    fn nodes_by_fit(&self, chassis: ChassisId) -> Vec<(NodeId, usize)> {
        let (cluster, mut nodes) = (self.survey.cluster, self.survey.nodes(chassis));
        if cluster.state(chassis).irregular > 0 {
            nodes.sort_by_key(|&(node, _)| {
                Reverse(cluster.held_share(node).map(|held| held.cores.len()))
            });
        }
        nodes
    }

    fn name_blocks(&self, blocks: &Blocks, value: &impl Fn(Var) -> u64, available: &mut Available) {
        let survey = self.survey;
        let mut named: Vec<(ChassisId, &Block)> = Vec::new();
        let mut open: BTreeMap<(Scope, usize), Vec<NodeId>> = BTreeMap::new();
        for class in blocks
            .classes
            .iter()
            .filter(|class| class.blocks.iter().any(|block| value(block.column) > 0))
        {
            let mut members = class.members.clone();
            for hosting in [true, false] {
                let used = class
                    .blocks
                    .iter()
                    .filter(|block| block.offer.is_some() == hosting && value(block.column) > 0)
                    .collect_vec();
                match (used.is_empty(), hosting) {
                    (true, _) => continue,
                    (_, true) => members.sort_by_cached_key(|&chassis| survey.looseness(chassis)),
                    (_, false) => {
                        members.sort_by_cached_key(|&chassis| by_need(survey, 0, chassis))
                    }
                }
                for block in used {
                    let taken = members.drain(..value(block.column) as usize).collect_vec();
                    self.deal_nodes(block, &taken, value, &mut open);
                    named.extend(taken.into_iter().map(|chassis| (chassis, block)));
                }
            }
        }
        named.sort_by_cached_key(|&(chassis, _)| (survey.looseness(chassis), chassis));
        for (chassis, block) in named {
            block
                .targets
                .iter()
                .zip(&mut available.allocations[0])
                .filter(|(count, _)| **count > 0)
                .for_each(|(&count, on)| on.push((chassis, count)));
            let Some(Offer::Fixed {
                item,
                instances,
                leaf,
                nodes,
            }) = block.offer
            else {
                continue;
            };
            let mut left = instances;
            if let (crate::formulation::Item::Group(need), Some(group)) =
                (item, survey.cluster.machine.chassis[chassis].group)
            {
                available.groups[0][need].push((group, instances));
                left *= survey.leaves[leaf].need.count;
            }
            let capacity = |class: usize| survey.classes[class].most[leaf];
            for (node, class) in self
                .nodes_by_fit(chassis)
                .into_iter()
                .sorted_by_key(|&(_, class)| Reverse(capacity(class)))
                .take(nodes as usize)
            {
                available.nodes[leaf].push((node, capacity(class).min(left)));
                left -= capacity(class).min(left);
            }
        }
        for ((scope, class), nodes) in open {
            self.apply_patterns(
                class,
                &blocks.patterns[&(scope, class)],
                nodes,
                value,
                available,
            );
        }
    }

    /// Deals a block's nodes round its chassis, which keeps each within its members and its room.
    fn deal_nodes(
        &self,
        block: &Block,
        chassis: &[ChassisId],
        value: &impl Fn(Var) -> u64,
        open: &mut BTreeMap<(Scope, usize), Vec<NodeId>>,
    ) {
        let (survey, mut dealt) = (self.survey, 0);
        for &((scope, class), column) in block
            .nodes
            .iter()
            .sorted_by_key(|((_, class), _)| survey.classes[*class].is_rabbit)
        {
            let (count, size) = (value(column), chassis.len() as u64);
            for (position, &chassis) in (0..).zip(chassis) {
                let share = count / size
                    + u64::from((position + size - dealt % size) % size < count % size);
                let alike = self
                    .nodes_by_fit(chassis)
                    .into_iter()
                    .filter(|&(node, of)| {
                        of == class && self.scope(survey.cluster.machine.nodes[node].group) == scope
                    });
                open.entry((scope, class))
                    .or_default()
                    .extend(alike.take(share as usize).map(|(node, _)| node));
            }
            dealt += count;
        }
    }

    fn apply_patterns(
        &self,
        class: usize,
        columns: &[Var],
        nodes: Vec<NodeId>,
        value: &impl Fn(Var) -> u64,
        available: &mut Available,
    ) {
        let patterns = self.survey.classes[class]
            .patterns
            .iter()
            .zip(columns)
            .flat_map(|(pattern, &column)| std::iter::repeat_n(pattern, value(column) as usize));
        for (node, pattern) in nodes.into_iter().zip(patterns) {
            pattern
                .iter()
                .zip(&mut available.nodes)
                .filter(|(instances, _)| **instances > 0)
                .for_each(|(&instances, nodes)| nodes.push((node, instances)));
        }
    }

    fn name_cells(&self, cells: &[Cell], value: &impl Fn(Var) -> u64, available: &mut Available) {
        let machine = &self.survey.cluster.machine;
        for cell in cells {
            for (entry, columns) in self
                .survey
                .entries(cell.chassis)
                .iter()
                .zip(&cell.patterns)
                .filter(|(_, columns)| columns.iter().any(|&column| value(column) > 0))
            {
                let alike = self
                    .nodes_by_fit(cell.chassis)
                    .into_iter()
                    .filter(|&(node, class)| {
                        class == entry.class && machine.nodes[node].group == entry.group
                    });
                self.apply_patterns(
                    entry.class,
                    columns,
                    alike.map(|(node, _)| node).collect(),
                    value,
                    available,
                );
            }
            for (here, on) in cell
                .allocations
                .iter()
                .flatten()
                .zip(available.allocations.iter_mut().flatten())
            {
                on.extend(
                    here.iter()
                        .map(|&(column, _)| (cell.chassis, value(column)))
                        .filter(|(_, count)| *count > 0),
                );
            }
        }
    }
}
