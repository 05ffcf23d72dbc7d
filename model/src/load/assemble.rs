//! Builds the containment tree from an inventory.

use super::inventory::Inventory;
use crate::formats::facts::{Host, RabbitFacts};
use crate::machine::{
    Chassis, ChassisId, Group, GroupId, Hardware, HardwareId, Machine, Node, NodeId, RABBIT_LABEL,
    Rabbit,
};
use index_vec::IndexVec;
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use std::sync::Arc;

/// What a chassis gathers its nodes around.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Centre {
    Rabbit(Arc<str>),
    Group(GroupId),
}

struct Assembler {
    groups: IndexVec<GroupId, Group>,
    chassis: IndexVec<ChassisId, Chassis>,
    centres: FxHashMap<Centre, ChassisId>,
    /// Rabbits with equal labels share them, so that the solver tests each set of labels once.
    labellings: FxHashSet<Arc<BTreeSet<String>>>,
    root: Option<GroupId>,
}

/// The machine, and the nodes that its documents mark as down.
pub(super) fn assemble(inventory: &mut Inventory) -> (Machine, Vec<NodeId>) {
    let mut assembler = Assembler {
        groups: std::mem::take(&mut inventory.groups),
        chassis: IndexVec::new(),
        centres: FxHashMap::default(),
        labellings: FxHashSet::default(),
        root: None,
    };
    let mut builds: FxHashMap<Arc<Hardware>, HardwareId> = FxHashMap::default();
    let mut hardware: IndexVec<HardwareId, Hardware> = IndexVec::new();
    let mut last_build: Option<(Arc<Hardware>, HardwareId)> = None;
    let mut property_lists: FxHashSet<Arc<[Arc<str>]>> = FxHashSet::default();
    let (mut nodes, mut down) = (IndexVec::new(), Vec::new());
    for mut host in std::mem::take(&mut inventory.hosts).into_values() {
        let own = inventory.rabbits.get(&host.name);
        let rabbit = own.or_else(|| inventory.rabbits.get(&inventory.links.get(&host.name)?.0));
        let (chassis, group) = assembler.seat(&host, rabbit);
        let build = match &last_build {
            Some((last, id)) if Arc::ptr_eq(last, &host.hardware) => *id,
            _ => *builds
                .entry(host.hardware.clone())
                .or_insert_with(|| hardware.push((*host.hardware).clone())),
        };
        last_build = Some((host.hardware, build));
        host.properties.sort();
        host.properties.dedup();
        let properties = property_lists
            .get(&*host.properties)
            .cloned()
            .unwrap_or_else(|| host.properties.into());
        property_lists.insert(properties.clone());
        let id = nodes.push(Node {
            name: host.name,
            rank: host.rank,
            hardware: build,
            properties,
            group,
            chassis,
            is_rabbit: host.is_rabbit || own.is_some(),
        });
        if host.down {
            down.push(id);
        }
    }
    for rabbit in inventory.rabbits.values() {
        assembler.rabbit_chassis(rabbit, None);
    }
    assembler.finish();
    let mut machine = Machine::new(nodes, assembler.groups, assembler.chassis, hardware);
    machine.excluded = std::mem::take(&mut inventory.excluded);
    (machine, down)
}

impl Assembler {
    fn root(&mut self) -> GroupId {
        let existing = self.groups.position(|group| group.parent.is_none());
        let cluster = || Group {
            kind: "cluster".into(),
            name: "cluster0".into(),
            parent: None,
            pools: Vec::new(),
        };
        *self
            .root
            .get_or_insert_with(|| existing.unwrap_or_else(|| self.groups.push(cluster())))
    }

    fn enclosing_chassis(&self, group: GroupId) -> Option<GroupId> {
        std::iter::successors(Some(group), |&id| self.groups[id].parent)
            .find(|&id| &*self.groups[id].kind == "chassis")
    }

    /// A host's chassis, and the group that holds it directly.
    fn seat(&mut self, host: &Host, rabbit: Option<&RabbitFacts>) -> (ChassisId, GroupId) {
        let group = host.group.unwrap_or_else(|| self.root());
        let Some(rabbit) = rabbit else {
            let named = self.enclosing_chassis(group);
            let centre = Centre::Group(named.unwrap_or(group));
            return (
                *self.centres.entry(centre).or_insert_with(|| {
                    self.chassis.push(Chassis {
                        group: named,
                        ..Chassis::default()
                    })
                }),
                group,
            );
        };
        let chassis = self.rabbit_chassis(rabbit, Some(group));
        // A chassis that only the mapping knows slips in between the node and its group.
        let inserted = self.chassis[chassis]
            .group
            .filter(|&own| host.group.is_none() || self.groups[own].parent == Some(group));
        (chassis, inserted.unwrap_or(group))
    }

    fn rabbit_chassis(&mut self, facts: &RabbitFacts, around: Option<GroupId>) -> ChassisId {
        let centre = Centre::Rabbit(facts.name.clone());
        if let Some(&known) = self.centres.get(&centre) {
            return known;
        }
        let parent = around.unwrap_or_else(|| self.root());
        let group = facts
            .group
            .or(self.enclosing_chassis(parent))
            .unwrap_or_else(|| {
                self.groups.push(Group {
                    kind: "chassis".into(),
                    name: facts.name.clone(),
                    parent: Some(parent),
                    pools: Vec::new(),
                })
            });
        let labels = facts
            .labels
            .clone()
            .unwrap_or_else(|| Arc::new([RABBIT_LABEL.to_owned()].into()));
        let labels = self.labellings.get(&labels).cloned().unwrap_or(labels);
        self.labellings.insert(labels.clone());
        let rabbit = Some(Rabbit {
            name: facts.name.clone(),
            capacity: facts.capacity.unwrap_or_default(),
            labels,
            build: facts.build.unwrap_or_default(),
            in_graph: facts.chunks.map(|(count, each)| (count, each * count)),
        });
        let chassis = self.chassis.push(Chassis {
            group: Some(group),
            rabbit,
            ..Chassis::default()
        });
        self.centres.insert(centre, chassis);
        chassis
    }

    /// Gives each group one chassis at most, and a name of its own.
    fn finish(&mut self) {
        let claims = self
            .chassis
            .iter()
            .filter_map(|chassis| chassis.group)
            .counts();
        for chassis in &mut self.chassis {
            chassis.group = chassis.group.filter(|group| claims[group] == 1);
            if let (Some(group), Some(rabbit)) = (chassis.group, &chassis.rabbit) {
                // Unlike its position, a rabbit's name is the same in every dump.
                self.groups[group].name = rabbit.name.clone();
            }
        }
        let uses = self.groups.iter().map(|group| group.name.clone()).counts();
        for id in self.groups.indices() {
            if let Some(parent) = self.groups[id].parent
                && uses[&self.groups[id].name] > 1
            {
                self.groups[id].name =
                    format!("{}/{}", self.groups[parent].name, self.groups[id].name).into();
            }
        }
    }
}
