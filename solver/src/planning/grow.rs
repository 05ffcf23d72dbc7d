//! A machine of any number of chassis, built like an existing one.

use index_vec::IndexVec;
use itertools::Itertools;
use std::sync::Arc;
use warren_model::Cluster;
use warren_model::machine::{Chassis, ChassisId, Group, GroupId, Machine, Node, Rabbit};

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

    /// The most chassis in one group below the root.
    pub fn largest_group(&self) -> u64 {
        self.levels.get(1).map_or(1, |(_, chassis)| *chassis as u64)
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
