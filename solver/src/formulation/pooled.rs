//! Chassis by class and pattern: interchangeable chassis are counted once.
//!
//! A pattern is the targets on a chassis's rabbit and what its nodes offer beside them. Capacity,
//! labels and colocation are settled while listing patterns, so no size in bytes reaches HiGHS.

use super::offers::{Form, Offer, offers};
use super::{Formulation, Item, Scope, Task};
use crate::classes::{Entry, Survey};
use crate::program::{Terms, Var, signed};
use crate::rabbit::{Beside, Combinations};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use warren_model::Bytes;
use warren_model::demand::Strategy;
use warren_model::machine::ChassisId;

/// A job whose chassis can be pooled exactly.
pub(super) struct Pooling {
    form: Form,
    combinations: Combinations,
}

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
    pub patterns: BTreeMap<(Scope, usize), Vec<Var>>,
}

/// The code of a combination that does not fit; the next is of one that offers nothing.
const DOES_NOT_FIT: u32 = 0;

impl Pooling {
    /// `None` where pooling would not be exact, or patterns would explode.
    pub fn of(survey: &Survey<'_>, tasks: &[Task<'_>]) -> Option<Self> {
        let ([task], machine) = (tasks, &survey.cluster.machine) else {
            return None;
        };
        let demand = task.demand;
        let is_chassis = |need: usize| machine.kind(&demand.groups[need].kind).is_chassis;
        let named = (0..demand.groups.len())
            .filter(|&need| is_chassis(need))
            .collect_vec();
        let in_one_group = || {
            demand.groups.is_empty()
                || machine.chassis.indices().all(|chassis| {
                    survey
                        .entries(chassis)
                        .iter()
                        .map(|entry| entry.group)
                        .all_equal()
                })
        };
        let computes_only = demand.nodes.iter().all(|need| !need.on_rabbit);
        let form = if named.is_empty() {
            if demand.nodes.len() <= 1 && computes_only && in_one_group() {
                Form::OneLeaf
            } else {
                Form::Open
            }
        } else {
            let has_one_leaf_each = demand
                .nodes
                .iter()
                .map(|need| need.parent)
                .sorted()
                .eq(named.iter().copied().map(Some));
            let has_nothing_else = demand
                .groups
                .iter()
                .map(|need| need.parent)
                .chain(demand.pools.iter().map(|need| need.parent))
                .flatten()
                .all(|parent| !is_chassis(parent));
            let alone = demand.groups.iter().all(|need| {
                !need.exclusive || demand.groups.len() == 1 || !machine.kind(&need.kind).is_chassis
            });
            let apart = named
                .iter()
                .map(|&need| demand.groups[need].family)
                .all_equal();
            (has_one_leaf_each && has_nothing_else && apart && alone && computes_only)
                .then_some(Form::NamedChassis)?
        };
        if form != Form::NamedChassis
            && demand
                .sets
                .iter()
                .any(|set| matches!(set.strategy, Strategy::PerChassis { .. }))
        {
            return None;
        }
        let largest = survey.stocks[0]
            .iter()
            .map(|stock| stock.free)
            .max()
            .unwrap_or(Bytes::ZERO);
        Some(Self {
            form,
            combinations: Combinations::of(demand, &task.allots, &task.exclusions, largest)?,
        })
    }

    pub fn covers_chassis_needs(&self) -> bool {
        self.form == Form::NamedChassis
    }
}

/// Gives each distinct value a small number.
struct Numbering<T> {
    numbers: FxHashMap<T, u32>,
    values: Vec<T>,
}

impl<T: Clone + Eq + std::hash::Hash> Numbering<Vec<T>> {
    fn new() -> Self {
        Self {
            numbers: FxHashMap::default(),
            values: Vec::new(),
        }
    }

    fn number(&mut self, value: &[T]) -> u32 {
        self.numbers.get(value).copied().unwrap_or_else(|| {
            self.numbers
                .insert(value.to_vec(), self.values.len() as u32);
            self.values.push(value.to_vec());
            self.values.len() as u32 - 1
        })
    }
}

/// A class before it has columns: for each combination what it offers, or `None` if it does not fit.
type Sorted = (Vec<Option<Vec<Offer>>>, Vec<ChassisId>);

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

    fn classify(&self, pooling: &Pooling) -> Vec<Sorted> {
        let (survey, task, machine) = (self.survey, &self.tasks[0], &self.survey.cluster.machine);
        let threshold = task.outlook.threshold.filter(|_| self.settings.hopeful);
        let (mut builds, mut lists, mut signatures) =
            (Numbering::new(), Numbering::new(), Numbering::new());
        let nothing = lists.number(&[]);
        let mut known: FxHashMap<(u32, u64), u32> = FxHashMap::default();
        let (mut members, mut build, mut eligible, mut signature) = (
            Vec::<Vec<ChassisId>>::new(),
            Vec::new(),
            Vec::new(),
            Vec::new(),
        );
        for (chassis, stock) in survey.stocks[0].iter_enumerated() {
            let entries = survey.entries(chassis);
            let is_candidate = |&need: &usize| {
                machine.chassis[chassis].group.is_some_and(|group| {
                    task.outlook.candidates[need].binary_search(&group).is_ok()
                })
            };
            eligible.clear();
            eligible.extend(
                (0..task.demand.groups.len())
                    .filter(|_| pooling.form == Form::NamedChassis)
                    .filter(is_candidate),
            );
            build.clear();
            build.extend(
                entries
                    .iter()
                    .map(
                        |&Entry {
                             class,
                             group,
                             count,
                         }| (class, self.scope(group), count),
                    )
                    .chain(eligible.iter().map(|&need| (need, None, 0))),
            );
            let build = (!entries.is_empty()).then(|| builds.number(&build));
            let nodes: u64 = entries.iter().map(|entry| entry.count).sum();
            signature.clear();
            signature.extend(pooling.combinations.all.iter().map(|targets| {
                match (pooling.combinations.beside(targets, stock), build) {
                    (Beside::DoesNotFit, _) => DOES_NOT_FIT,
                    (Beside::Room(room), Some(build)) => {
                        let room = room.min(nodes.saturating_mul(survey.copies));
                        1 + *known.entry((build, room)).or_insert_with(|| {
                            lists.number(&offers(
                                pooling.form,
                                survey,
                                task,
                                chassis,
                                room,
                                &eligible,
                                threshold,
                            ))
                        })
                    }
                    _ => 1 + nothing,
                }
            }));
            if let Some(build) = build.filter(|_| signature.iter().any(|&code| code > 1 + nothing))
            {
                signature.push(if pooling.form == Form::Open {
                    build
                } else {
                    self.scope(entries[0].group)
                        .map_or(0, |scope| scope.raw() + 1)
                });
            }
            let class = signatures.number(&signature) as usize;
            members.resize_with(members.len().max(class + 1), Vec::new);
            members[class].push(chassis);
        }
        let spelt = |signature: &Vec<u32>| {
            signature[..pooling.combinations.all.len()]
                .iter()
                .map(|code| Some(lists.values[code.checked_sub(1)? as usize].clone()))
                .collect()
        };
        // A canonical order lets equal programs be recognised.
        signatures
            .values
            .iter()
            .map(spelt)
            .zip(members)
            .sorted()
            .collect()
    }

    /// `sum of y[c, p] over p <= size(c)`, with only the patterns that no other dominates.
    pub(super) fn add_pooled(&mut self, pooling: Pooling) -> Blocks {
        let (survey, task) = (self.survey, &self.tasks[0]);
        let all = &pooling.combinations.all;
        let instances = task
            .demand
            .nodes
            .iter()
            .map(|need| task.demand.total(need).saturating_mul(survey.copies));
        let most_hosts = instances.fold(0, u64::saturating_add);
        let most_lenders = task
            .allots
            .iter()
            .map(|allot| allot.count)
            .fold(0, u64::saturating_add);
        let mut classes = Vec::new();
        for (offered, members) in self.classify(&pooling) {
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
            let mut blocks = Vec::new();
            for (index, targets) in all.iter().enumerate() {
                let Some(offers) = &offered[index] else {
                    continue;
                };
                let mut larger = targets
                    .larger
                    .iter()
                    .filter_map(|&larger| offered[larger].as_ref());
                let hosting = offers
                    .iter()
                    .filter(|offer| !larger.clone().any(|offers| offers.contains(offer)))
                    .map(|&offer| Some(offer))
                    .collect_vec();
                for offer in hosting
                    .into_iter()
                    .chain((index > 0 && larger.next().is_none()).then_some(None))
                {
                    let (most, tie) = if offer.is_some() {
                        (
                            most_hosts,
                            host_cost(looseness) + i64::from(holds_back(offer, offers)),
                        )
                    } else {
                        (most_lenders, 1 + i64::from(wanted_by))
                    };
                    let like = || survey.cluster.machine.chassis_name(members[0]);
                    let column = self.program.var(size.min(most), tie, || {
                        format!(
                            "chassis_like_{}_{}",
                            like(),
                            describe(task, &targets.counts, offer)
                        )
                    });
                    blocks.push(self.add_block(column, targets.counts.clone(), offer, members[0]));
                }
            }
            self.program.at_most(
                blocks.iter().map(|block| (block.column, 1)).collect(),
                signed(size),
                || {
                    format!(
                        "class_of_{}",
                        survey.cluster.machine.chassis_name(members[0])
                    )
                },
            );
            classes.push(Class { members, blocks });
        }
        let patterns = self.add_node_patterns(&classes);
        Blocks { classes, patterns }
    }

    fn add_block(
        &mut self,
        column: Var,
        targets: Vec<u64>,
        offer: Option<Offer>,
        like: ChassisId,
    ) -> Block {
        let survey = self.survey;
        let mut block = Block {
            column,
            targets,
            offer,
            nodes: Vec::new(),
        };
        let scope = survey
            .entries(like)
            .first()
            .and_then(|entry| self.scope(entry.group));
        if let Some(Offer::Open { room }) = offer {
            let name = self.rabbit_name(like);
            for ((scope, class), count) in self.scoped(like) {
                let nodes = self.program.var(
                    count * survey.cluster.machine.chassis.len() as u64,
                    0,
                    || format!("nodes_of_class{class}_in_chassis_like_{name}"),
                );
                self.program
                    .bound_by(&[(nodes, 1)], count, &[(column, 1)], || {
                        format!("members_of_{name}")
                    });
                block.nodes.push(((scope, class), nodes));
            }
            let computes: Terms = block
                .nodes
                .iter()
                .filter(|((_, class), _)| !survey.classes[*class].is_rabbit)
                .map(|&(_, nodes)| (nodes, 1))
                .collect();
            self.program.bound_by(&computes, room, &[(column, 1)], || {
                format!("room_on_{name}")
            });
        }
        let supply = &mut self.supplies[0];
        for (set, &count) in block
            .targets
            .iter()
            .enumerate()
            .filter(|(_, count)| **count > 0)
        {
            supply.allocations[set].push((column, signed(count)));
            supply.local[set].extend(offer.map(|_| (column, signed(count))));
        }
        if offer.is_some() {
            supply.hosts.entry(scope).or_default().push((column, 1));
        }
        if let Some(Offer::Fixed {
            item,
            instances,
            nodes,
            ..
        }) = offer
        {
            supply
                .instances
                .entry((item, scope))
                .or_default()
                .push((column, signed(instances)));
            supply.nodes.push((column, signed(nodes)));
        }
        block
    }

    /// `sum of z[d, q] over q <= sum of w[c, p, d] over c and p`.
    fn add_node_patterns(&mut self, classes: &[Class]) -> BTreeMap<(Scope, usize), Vec<Var>> {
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
            self.program.bound_by(
                &patterns.iter().map(|&column| (column, 1)).collect_vec(),
                1,
                &nodes,
                || format!("nodes_of_class{class}"),
            );
            columns.insert((scope, class), patterns);
        }
        columns
    }

    /// A column for each pattern of a class of nodes, which supplies that pattern's instances.
    pub(super) fn add_patterns(
        &mut self,
        scope: Scope,
        class: usize,
        most: u64,
        place: &str,
    ) -> Vec<Var> {
        let survey = self.survey;
        let add = |pattern: &Vec<u64>| {
            let column = self.program.var(most, 0, || {
                format!(
                    "nodes_of_class{class}{place}_holding_{}",
                    pattern.iter().join("_")
                )
            });
            let held = survey
                .leaves
                .iter()
                .zip(pattern)
                .filter(|(_, instances)| **instances > 0);
            held.for_each(|(leaf, &instances)| {
                self.supplies[leaf.job]
                    .instances
                    .entry((Item::Leaf(leaf.index), scope))
                    .or_default()
                    .push((column, signed(instances)))
            });
            self.supplies[0].nodes.push((column, 1));
            column
        };
        survey.classes[class].patterns.iter().map(add).collect()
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
        Some(Offer::Fixed { nodes, .. } | Offer::Open { room: nodes }) => {
            format!("with_{nodes}_nodes")
        }
        None => "without_nodes".into(),
    };
    [offered]
        .into_iter()
        .chain(held.map(|(index, (set, count))| format!("{count}x_{}{index}", set.label)))
        .join("_and_")
}
