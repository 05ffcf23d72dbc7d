//! From counts to names, deterministically.

mod deferred;
mod grant;
mod trim;

pub use deferred::{deferrable, place_deferred, spread_metadata};

use crate::classes::loose::{Cut, Undealt};
use crate::classes::matching::Matching;
use crate::classes::{Survey, one_by_one};
use crate::formulation::offers::Offer;
use crate::formulation::patterns::PatternColumns;
use crate::formulation::pooled::{Block, Blocks};
use crate::formulation::unpooled::Cell;
use crate::formulation::{Encoding, Formulation, Item, Scope};
use crate::program::Var;
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use warren_model::machine::{ChassisId, GroupId, NodeId, Stretch};
use warren_model::plan::Placement;
use warren_model::plan::Stop;

/// What the solution makes available, in order of preference.
#[derive(Default)]
pub(super) struct Available {
    /// By leaf, with the instances on each node.
    pub nodes: Vec<Vec<(Stretch, u64)>>,
    /// By job and group need.
    pub groups: Vec<Vec<Vec<(GroupId, u64)>>>,
    /// By job and set.
    pub allocations: Vec<Vec<Vec<(ChassisId, u64)>>>,
    /// The rows that loose instances were found to break.
    broken: Vec<Cut>,
}

/// What a solution comes to.
pub enum Decoded {
    /// A placement for each job that runs.
    Placed(Vec<Option<Placement>>),
    /// It is no placement, and the program lacks these rows.
    Breaks(Vec<Cut>),
}

/// Orders rabbits for allocations that may go anywhere: first those whose space free nodes need least.
pub(super) fn by_need(
    survey: &Survey<'_>,
    job: usize,
    chassis: ChassisId,
) -> (Reverse<u64>, ChassisId) {
    (
        Reverse(
            survey.stocks[job].of(chassis).free.0
                / (2 * u64::from(survey.cluster.state(chassis).idle) + 1),
        ),
        chassis,
    )
}

impl Formulation<'_> {
    pub fn decode(&self, values: &[i64]) -> Result<Decoded, Stop> {
        let value = |column: Var| values[column.index()] as u64;
        let chosen = |columns: &Vec<(GroupId, Var)>| {
            columns
                .iter()
                .map(|&(group, column)| (group, value(column)))
                .filter(|(_, times)| *times > 0)
                .collect()
        };
        let mut available = Available {
            broken: Vec::new(),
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
            Encoding::Pooled(blocks) => self.name_blocks(blocks, &value, &mut available)?,
            Encoding::Unpooled(cells) => self.name_cells(cells, &value, &mut available)?,
        }
        if !available.broken.is_empty() {
            return Ok(Decoded::Breaks(available.broken));
        }
        let mut seats = vec![Vec::new(); self.survey.leaves.len()];
        let runs = |job: usize| self.runs(job).is_none_or(|runs| value(runs) > 0);
        let mut placements = (0..self.tasks.len())
            .map(|job| runs(job).then(|| self.trim(job, &available, &value, &mut seats)))
            .collect_vec();
        self.grant(seats, &mut placements);
        Ok(Decoded::Placed(placements))
    }

    /// A chassis's usable nodes, the tightest fit first.
    fn stretches_by_fit(&self, chassis: ChassisId) -> Vec<(Stretch, usize)> {
        let (cluster, mut nodes) = (self.survey.cluster, self.survey.stretches(chassis));
        if cluster.state(chassis).irregular > 0 {
            nodes.sort_by_key(|&(nodes, _)| {
                Reverse(
                    cluster
                        .held_share(nodes.first())
                        .map(|held| held.cores.len()),
                )
            });
        }
        if let Some(earlier) = self.survey.spared {
            nodes.sort_by_key(|&(nodes, _)| earlier.is_idle(nodes.first()));
        }
        nodes
    }

    fn name_blocks(
        &self,
        blocks: &Blocks,
        value: &impl Fn(Var) -> u64,
        available: &mut Available,
    ) -> Result<(), Stop> {
        let survey = self.survey;
        let mut named: Vec<(ChassisId, &Block)> = Vec::new();
        let mut open: BTreeMap<(Scope, usize), Vec<NodeId>> = BTreeMap::new();
        for class in &blocks.classes {
            let used = class.blocks.iter().filter(|block| value(block.column) > 0);
            let (hosting, lending): (Vec<_>, Vec<_>) =
                used.partition(|block| block.offer.is_some());
            if hosting.is_empty() && lending.is_empty() {
                continue;
            }
            let mut members = class.members.clone();
            for used in [hosting, lending] {
                match used.first().map(|block| block.offer) {
                    Some(Some(_)) => members.sort_by_key(|&chassis| survey.looseness(chassis)),
                    Some(None) => {
                        members.sort_by_cached_key(|&chassis| by_need(survey, 0, chassis))
                    }
                    None => {}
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
            self.name_block(chassis, block, available);
        }
        for (key, nodes) in open {
            self.apply_patterns(key.1, &blocks.patterns[&key], nodes, value, available)?;
        }
        Ok(())
    }

    /// Makes a block's targets and fixed offer available on one chassis.
    fn name_block(&self, chassis: ChassisId, block: &Block, available: &mut Available) {
        let (survey, machine) = (self.survey, &self.survey.cluster.machine);
        for (&count, on) in block.targets.iter().zip(&mut available.allocations[0]) {
            if count > 0 {
                on.push((chassis, count));
            }
        }
        if let Some(Offer::Matched { need, .. }) = block.offer
            && let Some(matching) = Matching::new(survey, need, chassis)
        {
            available.groups[0][need]
                .extend(machine.chassis[chassis].group.map(|group| (group, 1)));
            for (node, leaf) in matching.assign(one_by_one(self.stretches_by_fit(chassis))) {
                available.nodes[leaf].push((node.into(), 1));
            }
        }
        let Some(Offer::Fixed {
            item,
            instances,
            leaf,
            nodes,
        }) = block.offer
        else {
            return;
        };
        let mut left = instances;
        if let (Item::Group(need), Some(group)) = (item, machine.chassis[chassis].group) {
            available.groups[0][need].push((group, instances));
            left *= survey.leaves[leaf].need.count_in(group, machine);
        }
        let capacity = |class: usize| survey.classes[class].most[leaf];
        let (mut roomiest, mut nodes) = (self.stretches_by_fit(chassis), nodes);
        roomiest.sort_by_key(|&(_, class)| Reverse(capacity(class)));
        for (stretch, class) in roomiest {
            let mut rest = Some(stretch);
            while let Some(stretch) = rest
                && let each @ 1.. = capacity(class).min(left)
                && nodes > 0
            {
                let taken;
                (taken, rest) = stretch.split(nodes.min(left / each));
                available.nodes[leaf].push((taken, each));
                (nodes, left) = (nodes - taken.count(), left - each * taken.count());
            }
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
                let alike = one_by_one(self.stretches_by_fit(chassis)).filter(|&(node, of)| {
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
        columns: &[PatternColumns],
        nodes: Vec<NodeId>,
        value: &impl Fn(Var) -> u64,
        available: &mut Available,
    ) -> Result<(), Stop> {
        let mut nodes = nodes.into_iter();
        for (pattern, columns) in self.survey.classes[class].patterns.iter().zip(columns) {
            let (count, mut loose) = (value(columns.nodes), Vec::new());
            if let Some(spare) = &pattern.spare
                && count > 0
            {
                let wanted = columns
                    .loose
                    .iter()
                    .map(|&column| value(column))
                    .collect_vec();
                match self.survey.bins(class, spare).deal(&wanted, count) {
                    Ok(dealt) => loose = dealt,
                    Err(Undealt::Breaks(cut)) => available.broken.push(cut),
                    Err(Undealt::GaveUp(stop)) => return Err(stop),
                }
            }
            for (position, node) in nodes.by_ref().take(count as usize).enumerate() {
                for (leaf, &listed) in pattern.instances.iter().enumerate() {
                    let instances = listed + loose.get(position).map_or(0, |loose| loose[leaf]);
                    if instances > 0 {
                        available.nodes[leaf].push((node.into(), instances));
                    }
                }
            }
        }
        Ok(())
    }

    fn name_cells(
        &self,
        cells: &[Cell],
        value: &impl Fn(Var) -> u64,
        available: &mut Available,
    ) -> Result<(), Stop> {
        let machine = &self.survey.cluster.machine;
        for cell in cells {
            for (entry, columns) in self.survey.entries(cell.chassis).iter().zip(&cell.patterns) {
                if columns.iter().any(|columns| value(columns.nodes) > 0) {
                    let is_alike = |&(node, class): &(NodeId, usize)| {
                        class == entry.class && machine.nodes[node].group == entry.group
                    };
                    let alike = one_by_one(self.stretches_by_fit(cell.chassis)).filter(is_alike);
                    self.apply_patterns(
                        entry.class,
                        columns,
                        alike.map(|(node, _)| node).collect(),
                        value,
                        available,
                    )?;
                }
            }
            let lists = available.allocations.iter_mut().flatten();
            for (here, on) in cell.allocations.iter().flatten().zip(lists) {
                let counts = here
                    .iter()
                    .map(|&(column, _)| (cell.chassis, value(column)));
                on.extend(counts.filter(|(_, count)| *count > 0));
            }
        }
        Ok(())
    }
}
