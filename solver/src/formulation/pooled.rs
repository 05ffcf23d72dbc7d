//! Chassis by class and pattern: interchangeable chassis are counted once.
//!
//! A pattern is the targets on a chassis's rabbit and what its nodes offer beside them. Capacity,
//! labels and colocation are settled while listing patterns, so no size in bytes reaches HiGHS.

use super::offers::Offer;
use super::patterns::{PatternColumns, nodes_in};
use super::pooling::Pooling;
use super::{Formulation, Item, Scope, Task};
use crate::program::{Terms, Var, signed};
use crate::rabbit::Combinations;
use itertools::Itertools;
use std::collections::BTreeMap;
use warren_model::machine::ChassisId;

/// Chassis that the request cannot tell apart.
pub struct Class {
    pub members: Vec<ChassisId>,
    pub blocks: Vec<Block>,
}

/// `y[c, p]`: the chassis of a class that have one pattern.
pub struct Block {
    pub column: Var,
    /// The allocations of each set on each of their rabbits.
    pub targets: Vec<u64>,
    /// `None` for chassis that only lend their rabbit.
    pub offer: Option<Offer>,
    /// `w[c, p, d]`: under an open offer, their nodes of each scope and class.
    pub nodes: Vec<((Scope, usize), Var)>,
}

pub struct Blocks {
    pub classes: Vec<Class>,
    /// `z[d, q]`: the nodes of a scope and class that have each pattern.
    pub patterns: BTreeMap<(Scope, usize), Vec<PatternColumns>>,
}

impl Formulation<'_> {
    /// A chassis's nodes by scope and class.
    pub(super) fn scoped(&self, chassis: ChassisId) -> BTreeMap<(Scope, usize), u64> {
        let mut nodes = BTreeMap::new();
        self.survey.entries(chassis).iter().for_each(|entry| {
            *nodes
                .entry((self.scope(entry.group), entry.class))
                .or_default() += entry.count
        });
        nodes
    }

    pub(super) fn add_pooled(&mut self, pooling: &Pooling) -> Blocks {
        let sorted = self.classify(pooling).into_iter();
        let classes = sorted
            .map(|(offered, members)| self.add_class(&pooling.combinations, &offered, members))
            .collect_vec();
        Blocks {
            patterns: self.add_node_patterns(&classes),
            classes,
        }
    }

    /// `sum of y[c, p] over p <= size(c)`.
    fn add_class(
        &mut self,
        combinations: &Combinations,
        offered: &[Option<Vec<Offer>>],
        members: Vec<ChassisId>,
    ) -> Class {
        let (survey, task) = (self.survey, &self.tasks[0]);
        let (most_hosts, most_lenders) = (task.most_instances(survey.copies), task.allocations());
        let size = (members.len() as u64).min(most_hosts.saturating_add(most_lenders));
        let looseness = members
            .iter()
            .map(|&chassis| survey.looseness(chassis))
            .min()
            .unwrap_or(0);
        let wanted_by = members
            .iter()
            .map(|&chassis| survey.cluster.state(chassis).idle)
            .min()
            .unwrap_or(0);
        let like = || survey.cluster.machine.chassis_name(members[0]);
        let mut blocks = Vec::new();
        for (index, targets) in combinations.all.iter().enumerate() {
            let Some(offers) = &offered[index] else {
                continue;
            };
            // A pattern is left out if one with more targets offers as much.
            let larger = || {
                targets
                    .larger
                    .iter()
                    .filter_map(|&larger| offered[larger].as_ref())
            };
            let hosting = offers
                .iter()
                .filter(|offer| !larger().any(|offers| offers.contains(offer)));
            let lending =
                (self.settings.lending && index > 0 && larger().next().is_none()).then_some(None);
            for offer in hosting.copied().map(Some).chain(lending) {
                let (most, tie) = match offer {
                    Some(Offer::Fixed { nodes, .. } | Offer::Matched { nodes, .. })
                        if let Some(free) = survey.unspared(members[0]) =>
                    {
                        (most_hosts, signed(nodes.saturating_sub(free.into())))
                    }
                    Some(_) => (
                        most_hosts,
                        host_cost(looseness) + i64::from(holds_back(offer, offers)),
                    ),
                    None => (most_lenders, 1 + i64::from(wanted_by)),
                };
                let name = || {
                    format!(
                        "chassis_like_{}_{}",
                        like(),
                        describe(task, &targets.counts, offer)
                    )
                };
                let column = self.program.var(size.min(most), tie, name);
                blocks.push(self.add_block(column, targets.counts.clone(), offer, members[0]));
            }
        }
        let all = blocks.iter().map(|block| (block.column, 1)).collect();
        self.program
            .at_most(all, signed(size), || format!("class_of_{}", like()));
        Class { members, blocks }
    }

    fn add_block(
        &mut self,
        column: Var,
        targets: Vec<u64>,
        offer: Option<Offer>,
        like: ChassisId,
    ) -> Block {
        let scope = self
            .survey
            .entries(like)
            .first()
            .and_then(|entry| self.scope(entry.group));
        let supply = &mut self.supplies[0];
        for (set, &count) in targets.iter().enumerate().filter(|(_, count)| **count > 0) {
            supply.allocations[set].push((column, signed(count)));
            supply.local[set].extend(offer.map(|_| (column, signed(count))));
        }
        if offer.is_some() {
            supply.hosts.entry(scope).or_default().push((column, 1));
        }
        let mut block = Block {
            column,
            targets,
            offer,
            nodes: Vec::new(),
        };
        match offer {
            Some(Offer::Fixed {
                item,
                instances,
                nodes,
                ..
            }) => {
                supply.add(item, scope, column, instances);
                supply.nodes.push((column, signed(nodes)));
            }
            Some(Offer::Matched { need, nodes }) => {
                supply.add(Item::Group(need), scope, column, 1);
                supply.nodes.push((column, signed(nodes)));
            }
            Some(Offer::Open { room }) => self.add_open_nodes(&mut block, room, like),
            None => {}
        }
        block
    }

    /// `w[c, p, d] <= members(d) * y[c, p]`, and their compute nodes `<= room * y[c, p]`.
    fn add_open_nodes(&mut self, block: &mut Block, room: u64, like: ChassisId) {
        let (survey, name, chassis) = (self.survey, self.rabbit_name(like), [(block.column, 1)]);
        let mut computes = Terms::new();
        for ((scope, class), count) in self.scoped(like) {
            let most = count * survey.cluster.machine.chassis.len() as u64;
            let nodes = self.program.var(most, 0, || {
                format!("nodes_of_class{class}_in_chassis_like_{name}")
            });
            self.program.bound_by(&[(nodes, 1)], count, &chassis, || {
                format!("members_of_{name}")
            });
            block.nodes.push(((scope, class), nodes));
            if !survey.classes[class].is_rabbit {
                computes.push((nodes, 1));
            }
        }
        self.program
            .bound_by(&computes, room, &chassis, || format!("room_on_{name}"));
    }

    /// `sum of z[d, q] over q <= sum of w[c, p, d] over c and p`.
    fn add_node_patterns(
        &mut self,
        classes: &[Class],
    ) -> BTreeMap<(Scope, usize), Vec<PatternColumns>> {
        let offered = classes
            .iter()
            .flat_map(|class| &class.blocks)
            .flat_map(|block| &block.nodes)
            .map(|&(key, nodes)| (key, (nodes, 1)))
            .into_group_map();
        let mut columns = BTreeMap::new();
        for ((scope, class), nodes) in offered.into_iter().sorted_by_key(|(key, _)| *key) {
            let patterns = self.add_patterns(
                scope,
                class,
                self.survey.cluster.machine.nodes.len() as u64,
                "",
            );
            self.program.bound_by(&nodes_in(&patterns), 1, &nodes, || {
                format!("nodes_of_class{class}")
            });
            columns.insert((scope, class), patterns);
        }
        columns
    }
}

/// Whether an offer leaves out nodes that the same chassis could give. Ties fill chassis up instead.
fn holds_back(offer: Option<Offer>, all: &[Offer]) -> bool {
    matches!(
        offer,
        Some(Offer::Fixed {
            item: Item::Leaf(_),
            ..
        })
    ) && offer.as_ref() != all.last()
}

/// The tie-break between chassis. Being convex, it spares the emptiest ones most.
///
/// In replays it hardly moves waits: powers 0 to 3 differ about as much as seeds do.
pub(super) fn host_cost(looseness: u64) -> i64 {
    signed(looseness * looseness)
}

fn describe(task: &Task<'_>, targets: &[u64], offer: Option<Offer>) -> String {
    let held = task
        .demand
        .sets
        .iter()
        .zip(targets)
        .enumerate()
        .filter(|(_, (_, count))| **count > 0);
    let offered = match offer {
        Some(
            Offer::Fixed { nodes, .. } | Offer::Matched { nodes, .. } | Offer::Open { room: nodes },
        ) => {
            format!("with_{nodes}_nodes")
        }
        None => "without_nodes".into(),
    };
    [offered]
        .into_iter()
        .chain(held.map(|(index, (set, count))| format!("{count}x_{}{index}", set.label)))
        .join("_and_")
}
