//! Causes among the nodes: their number, contents, grouping and properties.

use super::Scene;
use crate::classes::{Survey, View};
use crate::explain::requirements::Atom;
use itertools::Itertools;

use warren_model::demand::Demand;
use warren_model::demand::{Cause, Requirement};
use warren_model::machine::NodeId;
use warren_model::machine::describe_amount;
use warren_model::request::Vertex;
use warren_model::syntax::{counted, grouped};

impl Scene<'_> {
    /// How many instances of a demand's first need there is room for.
    pub(super) fn room_for(&self, demand: &Demand) -> u64 {
        let mut alone = Demand {
            nodes: demand.nodes.iter().take(1).cloned().collect(),
            groups: Vec::new(),
            ..demand.clone()
        };
        alone.nodes.iter_mut().for_each(|need| {
            (need.parent, need.count, need.fills) = (None, demand.total(need), None)
        });
        let demands = [&alone];
        let Some(survey) = Survey::new(self.cluster, &demands, View::new(self.trial.deadline))
            .ok()
            .filter(|survey| !survey.leaves.is_empty())
        else {
            return 0;
        };
        survey
            .rooms(0)
            .zip(self.cluster.machine.chassis.indices())
            .map(|(room, chassis)| room.map_or(0, |room| survey.holds(0, chassis, room)))
            .fold(0, u64::saturating_add)
    }

    /// The total that an `across` shares out.
    pub(super) fn across(&self) -> Option<&Vertex> {
        self.trial
            .request
            .resources()
            .iter()
            .flat_map(Vertex::walk)
            .find(|vertex| {
                vertex
                    .across
                    .as_ref()
                    .is_some_and(|parent| parent.count.fixed().is_none() || !parent.balanced)
            })
    }

    pub(super) fn nodes(&self) -> Cause {
        let (demand, cluster) = (&self.demand, self.cluster);
        let on_rabbits = demand.nodes.iter().all(|need| need.on_rabbit);
        let usable = |&node: &NodeId| {
            cluster.machine.nodes[node].is_rabbit == on_rabbits && !cluster.is_down(node)
        };
        let nodes = || cluster.machine.nodes.indices().filter(usable);
        let whole = demand.nodes.iter().all(|need| need.exclusive);
        let free = nodes()
            .filter(|&node| {
                !if whole {
                    cluster.is_held(node)
                } else {
                    cluster.is_wholly_held(node)
                }
            })
            .count() as u64;
        let room = (demand.nodes.len() == 1).then(|| self.room_for(demand));
        let (needed, available, message) = match (&demand.nodes[..], self.across()) {
            (_, Some(total)) => {
                let needed = demand.least_nodes().max(1);
                (
                    needed,
                    free,
                    format!(
                        "the job's {} must come from the {} with something free",
                        counted(total.count.least(), &total.kind),
                        counted(free, "node")
                    ),
                )
            }
            ([need], _) if need.floating => {
                let (needed, noun) = (
                    demand.total(need),
                    if need.slots.is_empty() {
                        "piece"
                    } else {
                        "slot"
                    },
                );
                (
                    needed,
                    room.unwrap_or(0),
                    format!(
                        "the job needs {}, and there is room for {}",
                        counted(needed, noun),
                        grouped(room.unwrap_or(0))
                    ),
                )
            }
            _ => {
                let needed = if on_rabbits {
                    demand.nodes.iter().map(|need| demand.total(need)).sum()
                } else {
                    demand.least_nodes()
                };
                let all = cluster
                    .machine
                    .kind(if on_rabbits { "storage_node" } else { "node" })
                    .total;
                let there = if free == all {
                    format!("the machine has {}", grouped(all))
                } else {
                    format!("{} of {} are free", grouped(free), grouped(all))
                };
                let narrowed = room.filter(|&room| room < free && room < needed);
                let rest = narrowed.map_or(String::new(), |room| {
                    format!(", of which the other causes leave {}", grouped(room))
                });
                (
                    needed,
                    narrowed.unwrap_or(free),
                    format!(
                        "the job needs {}, and {there}{rest}",
                        counted(needed, if on_rabbits { "storage_node" } else { "node" })
                    ),
                )
            }
        };
        self.held_by(
            Cause::new(Requirement::Nodes, message, needed, available),
            |holding| holding.nodes().count() as u64,
            |nodes| counted(nodes, "node"),
        )
    }

    pub(super) fn shape(&self) -> Cause {
        let (cluster, machine) = (self.cluster, &self.cluster.machine);
        let states = machine
            .nodes
            .iter_enumerated()
            .filter(|(id, _)| cluster.has_room(*id))
            .unique_by(|(id, node)| (node.hardware, cluster.held_share(*id)));
        let frees = states
            .map(|(id, _)| (machine.hardware_of(id), cluster.free_share(id)))
            .collect_vec();
        let most = |kind: &str| {
            frees
                .iter()
                .map(|(hardware, free)| hardware.amount(free, 0, kind))
                .max()
                .unwrap_or(0)
        };
        if let Some(total) = self
            .across()
            .filter(|total| machine.kind(&total.kind).in_nodes)
        {
            let needed = self
                .demand
                .nodes
                .iter()
                .filter_map(|need| {
                    Some(
                        need.inside
                            .totals()
                            .get(&total.kind)?
                            .saturating_mul(self.demand.total(need)),
                    )
                })
                .fold(0, u64::saturating_add);
            let message = format!(
                "the job needs {} in all, and no node has more than {} free",
                describe_amount(machine, &total.kind, needed),
                describe_amount(machine, &total.kind, most(&total.kind))
            );
            return Cause::new(Requirement::Resources, message, needed, most(&total.kind));
        }
        let insides = self
            .demand
            .nodes
            .iter()
            .map(|need| (if need.floating { "slot" } else { "node" }, &need.inside))
            .chain([("node", &self.demand.per_node)]);
        let in_nodes = insides
            .flat_map(|(noun, inside)| {
                inside
                    .totals()
                    .into_iter()
                    .map(move |(kind, amount)| (noun, inside, kind, amount))
            })
            .map(|(noun, inside, kind, amount)| {
                let message = format!(
                    "each {noun} needs {}, and no node has more than {} free",
                    inside.describe(machine),
                    describe_amount(machine, &kind, most(&kind))
                );
                (message, amount, most(&kind), kind)
            });
        let in_groups = self.demand.pools.iter().map(|need| {
            let pools = machine.groups.iter_enumerated().flat_map(|(id, group)| {
                group
                    .pools
                    .iter()
                    .positions(|pool| pool.kind == need.kind)
                    .map(move |pool| cluster.free_pool(id, pool))
            });
            let (needed, free) = (
                need.amount
                    .saturating_mul(self.demand.instances(need.parent)),
                pools.fold(0, u64::saturating_add),
            );
            (
                format!(
                    "the job needs {}, and the machine has {} free",
                    describe_amount(machine, &need.kind, needed),
                    describe_amount(machine, &need.kind, free)
                ),
                needed,
                free,
                need.kind.clone(),
            )
        });
        let scarcest = in_nodes.chain(in_groups).max_by(|a, b| {
            (u128::from(a.1) * u128::from(b.2)).cmp(&(u128::from(b.1) * u128::from(a.2)))
        });
        match scarcest {
            Some((message, needed, available, kind)) => Cause {
                unit: machine.kind(&kind).unit.map(|_| "bytes".into()),
                ..Cause::new(Requirement::Resources, message, needed, available)
            },
            None => {
                let wanted = self
                    .demand
                    .nodes
                    .iter()
                    .map(|need| need.inside.describe(machine))
                    .join(", ");
                Cause::new(
                    Requirement::Resources,
                    format!("each node or slot needs {wanted}, which too few nodes have free"),
                    1,
                    self.room_for(&self.demand),
                )
            }
        }
    }

    pub(super) fn uniformity(&self) -> Cause {
        let (demand, machine) = (&self.demand, &self.cluster.machine);
        if let Some((total, parent)) = self
            .across()
            .and_then(|total| Some((total, total.across.as_ref()?)))
        {
            let parents = parent.count.fixed().map_or_else(
                || {
                    format!(
                        "{} ({})",
                        counted(2, &parent.kind).trim_start_matches("2 "),
                        parent.count
                    )
                },
                |count| counted(count, &parent.kind),
            );
            let message = format!(
                "{} must be split into equal whole shares across {parents}",
                counted(total.count.least(), &total.kind)
            );
            return Cause::new(
                Requirement::Uniformity,
                message,
                total.count.least(),
                parent
                    .count
                    .fixed()
                    .unwrap_or(machine.kind(&parent.kind).total),
            );
        }
        let Some(last) = demand.groups.last() else {
            return crate::explain::indivisible();
        };
        let family = (0..demand.groups.len())
            .filter(|&need| demand.groups[need].family == last.family)
            .collect_vec();
        let needed = family
            .iter()
            .map(|&need| demand.instances(Some(need)))
            .fold(0, u64::saturating_add);
        let each = demand
            .nodes
            .iter()
            .filter(|need| need.parent.is_some_and(|parent| family.contains(&parent)))
            .min_by_key(|need| need.count);
        let barred = self.cluster.barred_groups(last.exclusive);
        let mut free = vec![0; machine.groups.len()];
        let usable = machine
            .nodes
            .iter_enumerated()
            .filter(|(id, _)| self.cluster.has_room(*id));
        usable
            .flat_map(|(_, node)| machine.lineage(node.group))
            .for_each(|group| free[group.index()] += 1);
        let nodes = each
            .filter(|need| !need.floating && self.blamed.contains(&Atom::Nodes))
            .map(|need| need.count);
        let available = machine
            .groups
            .iter_enumerated()
            .filter(|(id, group)| {
                group.kind == last.kind && !barred[*id] && free[id.index()] >= nodes.unwrap_or(0)
            })
            .count() as u64;
        let with = nodes.map_or(String::new(), |nodes| {
            format!(" with {} each", counted(nodes, "node"))
        });
        let state = if last.exclusive {
            "wholly free"
        } else if nodes.is_some() {
            "with that many free"
        } else {
            "in all"
        };
        Cause::new(
            Requirement::Uniformity,
            format!(
                "the job needs {}{with}, and the machine has {} {state}",
                counted(needed, &last.kind),
                grouped(available)
            ),
            needed,
            available,
        )
    }

    pub(super) fn filter(&self, index: usize) -> Cause {
        let (filter, machine) = (&self.trial.demand.filters[index], &self.cluster.machine);
        let passing = machine
            .nodes
            .iter_enumerated()
            .filter(|(_, node)| {
                filter
                    .constraint
                    .matches(&node.name, node.rank, &node.properties)
            })
            .map(|(id, _)| id)
            .collect_vec();
        let free = passing
            .iter()
            .filter(|&&node| self.cluster.is_idle(node))
            .count() as u64;
        let of_them = if free < passing.len() as u64 {
            format!(", {} of them free", grouped(free))
        } else {
            String::new()
        };
        let message = format!(
            "{} leaves {} of {}{of_them}",
            filter.title,
            grouped(passing.len() as u64),
            counted(machine.nodes.len() as u64, "node")
        );
        Cause::new(
            Requirement::Constraints,
            message,
            self.demand.least_nodes(),
            free,
        )
    }
}
