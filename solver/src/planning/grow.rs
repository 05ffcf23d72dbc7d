//! A machine of any number of chassis, built like an existing one.

use super::member::Candidate;
use index_vec::IndexVec;
use itertools::Itertools;
use std::sync::Arc;
use warren_model::Cluster;
use warren_model::machine::{Chassis, ChassisId, Group, GroupId, Machine, Node, Rabbit};
use warren_model::request::Vertex;

/// The most common kind of chassis in a machine, and the groups above it with the chassis that each holds.
pub(super) struct Template<'a> {
    cluster: &'a Cluster,
    chassis: &'a Chassis,
    levels: Vec<(&'a Group, usize)>,
}

/// An idle machine of `count` chassis like this one's most common; `None` if that would be too many nodes.
pub fn with_chassis(cluster: &Cluster, count: u64) -> Option<Cluster> {
    let template = Template::of(cluster).filter(|template| {
        count.saturating_mul(template.nodes().max(1)) <= warren_model::limits::HOSTS
    })?;
    Some(template.build(count))
}

impl<'a> Template<'a> {
    pub fn of(cluster: &'a Cluster) -> Option<Self> {
        let machine = &cluster.machine;
        let build = |chassis: &'a Chassis| {
            let nodes = chassis
                .nodes
                .iter()
                .map(|&node| (machine.nodes[node].hardware, machine.nodes[node].is_rabbit))
                .collect_vec();
            (
                nodes,
                chassis
                    .rabbit
                    .as_ref()
                    .map(|rabbit| (rabbit.capacity, &rabbit.labels)),
            )
        };
        let alike = machine.chassis.iter().map(build).counts();
        let (id, chassis) =
            machine
                .chassis
                .iter_enumerated()
                .rev()
                .max_by_key(|(_, chassis)| {
                    (
                        !chassis.nodes.is_empty(),
                        chassis.rabbit.is_some(),
                        alike[&build(chassis)],
                    )
                })?;
        let holds = |group: GroupId| {
            machine
                .chassis
                .indices()
                .filter(|&other| {
                    machine
                        .group_of(other)
                        .is_some_and(|inner| machine.contains(group, inner))
                })
                .count()
        };
        let above = machine
            .group_of(id)
            .into_iter()
            .flat_map(|group| machine.lineage(group))
            .filter(|&group| Some(group) != chassis.group);
        let mut levels = above
            .map(|group| (&machine.groups[group], holds(group).max(1)))
            .collect_vec();
        levels.reverse();
        // The root grows with the machine.
        levels
            .iter_mut()
            .take(1)
            .for_each(|root| root.1 = usize::MAX);
        Some(Self {
            cluster,
            chassis,
            levels,
        })
    }

    pub fn nodes(&self) -> u64 {
        self.chassis.nodes.len() as u64
    }

    /// If so many copies of these jobs fit any number of such chassis, they fit some number up to this one.
    ///
    /// A placement touches only so many racks, and the others can go: fewer rabbits only loosen the rules.
    pub fn enough<'b>(
        &self,
        built: &Cluster,
        jobs: impl IntoIterator<Item = (&'b Candidate, u64)>,
        lose: u64,
    ) -> u64 {
        let rack = self.levels.get(1).map_or(1, |(_, chassis)| *chassis as u64);
        let (mut touched, mut step) = (lose.saturating_add(1), 1);
        for (job, copies) in jobs {
            let (tree, machine) = (job.request.resources(), &built.machine);
            let sets = job.forms.iter().flat_map(|form| {
                let counted = form.sets.iter().filter(|set| set.is_counted());
                counted.map(|set| form.least_count(set, machine))
            });
            let each = tree
                .iter()
                .map(|vertex| self.reach(vertex, machine, rack))
                .chain(sets)
                .fold(0, u64::saturating_add);
            touched = touched.saturating_add(each.saturating_mul(copies));
            if tree
                .iter()
                .flat_map(Vertex::walk)
                .any(|vertex| is_above_chassis(vertex, machine))
            {
                step = rack;
            }
        }
        touched.saturating_mul(step)
    }

    /// The most chassis that a vertex at its least count touches.
    fn reach(&self, vertex: &Vertex, machine: &Machine, rack: u64) -> u64 {
        let within = vertex
            .with
            .iter()
            .map(|child| self.reach(child, machine, rack))
            .fold(0, u64::saturating_add);
        let is_root = self
            .levels
            .first()
            .is_some_and(|(root, _)| root.kind == vertex.kind);
        let each = match () {
            () if vertex.is_storage() && machine.rabbit_count() > 0 => 0,
            () if vertex.is_node() => 1,
            () if machine.kind(&vertex.kind).in_groups || (is_root && vertex.with.is_empty()) => {
                u64::MAX
            }
            () if is_above_chassis(vertex, machine) => within.max(rack),
            () => within.max(1),
        };
        // There are no more parents than there are instances to share among them.
        let parents = vertex
            .across
            .as_ref()
            .map_or(0, |parent| self.reach(parent, machine, rack));
        each.saturating_add(parents)
            .saturating_mul(vertex.count.least())
    }

    /// An idle machine of `count` such chassis.
    pub fn build(&self, count: u64) -> Cluster {
        let model = &self.cluster.machine;
        let (mut nodes, mut groups, mut chassis) = (
            IndexVec::new(),
            IndexVec::<GroupId, Group>::new(),
            IndexVec::<ChassisId, Chassis>::new(),
        );
        let mut open: Vec<GroupId> = Vec::new();
        for index in 0..count as usize {
            open.truncate(
                self.levels
                    .iter()
                    .take_while(|(_, size)| !index.is_multiple_of(*size))
                    .count(),
            );
            for (level, size) in &self.levels[open.len()..] {
                open.push(groups.push(Group {
                    name: format!("{}{}", level.kind, index / size).into(),
                    parent: open.last().copied(),
                    ..(*level).clone()
                }));
            }
            let name: Arc<str> = format!("rabbit{index}").into();
            let pools = self
                .chassis
                .group
                .map_or(Vec::new(), |group| model.groups[group].pools.clone());
            let group = groups.push(Group {
                kind: "chassis".into(),
                name: name.clone(),
                parent: open.last().copied(),
                pools,
            });
            let rabbit = self.chassis.rabbit.as_ref().map(|rabbit| Rabbit {
                name: name.clone(),
                ..rabbit.clone()
            });
            let id = chassis.push(Chassis {
                group: Some(group),
                rabbit,
                ..Chassis::default()
            });
            for node in self.chassis.nodes.iter().map(|&node| &model.nodes[node]) {
                let name = if node.is_rabbit {
                    name.clone()
                } else {
                    format!("node{}", nodes.len()).into()
                };
                nodes.push(Node {
                    name,
                    rank: nodes.len() as u32,
                    group,
                    chassis: id,
                    ..node.clone()
                });
            }
        }
        Cluster::new(
            Arc::new(Machine::new(nodes, groups, chassis, model.hardware.clone())),
            self.cluster.site.clone(),
        )
    }
}

/// Whether a vertex is a rack or the like, which gains nodes as the machine grows.
pub(super) fn is_above_chassis(vertex: &Vertex, machine: &Machine) -> bool {
    let kind = machine.kind(&vertex.kind);
    kind.is_group && !kind.is_chassis
}
