//! Causes among the nodes: their number, contents, grouping and properties.

use super::Scene;
use crate::classes::{Survey, View};
use crate::explain::requirements::Atom;
use itertools::Itertools;

use warren_model::demand::{Cause, Demand, GroupNeed, NodeNeed, Requirement};
use warren_model::machine::{GroupId, NodeId, describe_amount};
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
        let whole = demand.nodes.iter().all(|need| need.exclusive);
        let is_free = |&node: &NodeId| {
            let is_taken = if whole {
                cluster.is_held(node)
            } else {
                cluster.is_wholly_held(node)
            };
            cluster.machine.nodes[node].is_rabbit == on_rabbits
                && !cluster.is_down(node)
                && !is_taken
        };
        let free = cluster.machine.nodes.indices().filter(is_free).count() as u64;
        let cause = match (&demand.nodes[..], self.across()) {
            (_, Some(total)) => {
                let (total, nodes) = (
                    counted(total.count.least(), &total.kind),
                    counted(free, "node"),
                );
                let message =
                    format!("the job's {total} must come from the {nodes} with something free");
                Cause::new(
                    Requirement::Nodes,
                    message,
                    demand.least_nodes().max(1),
                    free,
                )
            }
            ([need], _) if need.floating => {
                let (needed, room) = (demand.total(need), self.room_for(demand));
                let slots = counted(
                    needed,
                    if need.slots.is_empty() {
                        "piece"
                    } else {
                        "slot"
                    },
                );
                let message = format!(
                    "the job needs {slots}, and there is room for {}",
                    grouped(room)
                );
                Cause::new(Requirement::Nodes, message, needed, room)
            }
            _ if on_rabbits => self.node_count(
                "storage_node",
                demand.nodes.iter().map(|need| demand.total(need)).sum(),
                free,
            ),
            _ => self.node_count("node", demand.least_nodes(), free),
        };
        self.held_by(
            cause,
            |holding| holding.nodes().count() as u64,
            |nodes| counted(nodes, "node"),
        )
    }

    fn node_count(&self, kind: &str, needed: u64, free: u64) -> Cause {
        let (all, job) = (self.cluster.machine.kind(kind).total, counted(needed, kind));
        let mut message = if free == all {
            format!("the job needs {job}, and the machine has {}", grouped(all))
        } else {
            format!(
                "the job needs {job}, and {} of {} are free",
                grouped(free),
                grouped(all)
            )
        };
        let room = (self.demand.nodes.len() == 1).then(|| self.room_for(&self.demand));
        let narrowed = room.filter(|&room| room < free && room < needed);
        if let Some(room) = narrowed {
            message += &format!(", of which the other causes leave {}", grouped(room));
        }
        Cause::new(
            Requirement::Nodes,
            message,
            needed,
            narrowed.unwrap_or(free),
        )
    }

    /// The most of a type that any one node has free.
    fn most_free(&self, kind: &str) -> u64 {
        let (cluster, machine) = (self.cluster, &self.cluster.machine);
        let usable = machine.nodes.indices().filter(|&id| cluster.has_room(id));
        let states = usable.unique_by(|&id| (machine.nodes[id].hardware, cluster.held_share(id)));
        states
            .map(|id| {
                machine
                    .hardware_of(id)
                    .amount(&cluster.free_share(id), 0, kind)
            })
            .max()
            .unwrap_or(0)
    }

    pub(super) fn shape(&self) -> Cause {
        let (demand, machine) = (&self.demand, &self.cluster.machine);
        if let Some(Vertex { kind, .. }) = self.across()
            && machine.kind(kind).in_nodes
        {
            let each = |need: &NodeNeed| {
                Some(
                    need.inside
                        .totals()
                        .get(kind)?
                        .saturating_mul(demand.total(need)),
                )
            };
            let (needed, most) = (
                demand
                    .nodes
                    .iter()
                    .filter_map(each)
                    .fold(0, u64::saturating_add),
                self.most_free(kind),
            );
            let [all, free] = [needed, most].map(|amount| describe_amount(machine, kind, amount));
            let message =
                format!("the job needs {all} in all, and no node has more than {free} free");
            return Cause::new(Requirement::Resources, message, needed, most);
        }
        let wide = |a: u64, b: u64| u128::from(a) * u128::from(b);
        let scarcest = self
            .amounts()
            .into_iter()
            .max_by(|a, b| wide(a.needed, b.available).cmp(&wide(b.needed, a.available)));
        scarcest.unwrap_or_else(|| {
            let wanted = demand
                .nodes
                .iter()
                .map(|need| need.inside.describe(machine))
                .join(", ");
            let message =
                format!("each node or slot needs {wanted}, which too few nodes have free");
            Cause::new(Requirement::Resources, message, 1, self.room_for(demand))
        })
    }

    /// A cause for each amount that the job takes of a node or of the groups' pools.
    fn amounts(&self) -> Vec<Cause> {
        let (demand, machine, mut causes) = (&self.demand, &self.cluster.machine, Vec::new());
        let mut add = |kind: &str, message, needed, available| {
            let unit = machine.kind(kind).unit.map(|_| "bytes".into());
            causes.push(Cause {
                unit,
                ..Cause::new(Requirement::Resources, message, needed, available)
            });
        };
        let insides = demand
            .nodes
            .iter()
            .map(|need| (if need.floating { "slot" } else { "node" }, &need.inside));
        for (noun, inside) in insides.chain([("node", &demand.per_node)]) {
            for (kind, amount) in inside.totals() {
                let (most, each) = (self.most_free(&kind), inside.describe(machine));
                let free = describe_amount(machine, &kind, most);
                add(
                    &kind,
                    format!("each {noun} needs {each}, and no node has more than {free} free"),
                    amount,
                    most,
                );
            }
        }
        for need in &demand.pools {
            let pools = machine.groups.iter_enumerated().flat_map(|(id, group)| {
                let alike = group.pools.iter().positions(|pool| pool.kind == need.kind);
                alike.map(move |pool| self.cluster.free_pool(id, pool))
            });
            let (needed, free) = (
                need.amount.saturating_mul(demand.instances(need.parent)),
                pools.fold(0, u64::saturating_add),
            );
            let [all, left] =
                [needed, free].map(|amount| describe_amount(machine, &need.kind, amount));
            add(
                &need.kind,
                format!("the job needs {all}, and the machine has {left} free"),
                needed,
                free,
            );
        }
        causes
    }

    pub(super) fn uniformity(&self) -> Cause {
        match (self.across(), self.demand.groups.last()) {
            (
                Some(
                    total @ Vertex {
                        across: Some(parent),
                        ..
                    },
                ),
                _,
            ) => self.shares(total, parent),
            (_, Some(innermost)) => self.groups(innermost),
            _ => crate::explain::indivisible(),
        }
    }

    fn shares(&self, total: &Vertex, parent: &Vertex) -> Cause {
        let plural = counted(2, &parent.kind);
        let (parents, available) = match parent.count.fixed() {
            Some(count) => (counted(count, &parent.kind), count),
            None => (
                format!("{} ({})", plural.trim_start_matches("2 "), parent.count),
                self.cluster.machine.kind(&parent.kind).total,
            ),
        };
        let needed = total.count.least();
        let message = format!(
            "{} must be split into equal whole shares across {parents}",
            counted(needed, &total.kind)
        );
        Cause::new(Requirement::Uniformity, message, needed, available)
    }

    fn groups(&self, need: &GroupNeed) -> Cause {
        let (demand, machine) = (&self.demand, &self.cluster.machine);
        let is_child = |child: &&NodeNeed| {
            child
                .parent
                .is_some_and(|parent| demand.groups[parent].family == need.family)
        };
        let each = demand
            .nodes
            .iter()
            .filter(is_child)
            .min_by_key(|child| child.count);
        let each = each.filter(|child| !child.floating && self.blamed.contains(&Atom::Nodes));
        let mut free = vec![0; machine.groups.len()];
        for (_, node) in machine
            .nodes
            .iter_enumerated()
            .filter(|(id, _)| self.cluster.has_room(*id))
        {
            machine
                .lineage(node.group)
                .for_each(|group| free[group.index()] += 1);
        }
        let barred = self.cluster.barred_groups(need.exclusive);
        let has_enough =
            |id: GroupId| each.is_none_or(|child| free[id.index()] >= child.count_in(id, machine));
        let suits =
            |&id: &GroupId| machine.groups[id].kind == need.kind && !barred[id] && has_enough(id);
        let (needed, available) = (
            demand.family_size(need.family),
            machine.groups.indices().filter(suits).count() as u64,
        );
        let (with, state) = match each {
            Some(child) if child.fills.is_some() => {
                (" with all their nodes".into(), "with all of them free")
            }
            Some(child) => (
                format!(" with {} each", counted(child.count, "node")),
                "with that many free",
            ),
            None => (String::new(), "in all"),
        };
        let state = if need.exclusive { "wholly free" } else { state };
        let message = format!(
            "the job needs {}{with}, and the machine has {} {state}",
            counted(needed, &need.kind),
            grouped(available)
        );
        Cause::new(Requirement::Uniformity, message, needed, available)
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
        let rabbits = match filter.barred.len() as u64 {
            0 => String::new(),
            barred => format!(
                ", and {} of {}",
                grouped(machine.rabbit_count() - barred),
                counted(machine.rabbit_count(), "rabbit")
            ),
        };
        let message = format!(
            "{} leaves {} of {}{of_them}{rabbits}",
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
