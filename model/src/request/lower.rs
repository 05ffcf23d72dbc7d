//! Lowers a plain resource tree to needs.

use super::tiers::{Locality, StorageVertex};
use super::{Request, Vertex};
use crate::Result;
use crate::demand::{Cause, Requirement};
use crate::demand::{Demand, DomainNeed, GroupNeed, Inside, NodeNeed, PoolNeed, Slot, Take};
use crate::error::refuse;
use crate::machine::Machine;
use crate::syntax::{Bytes, Count, unit_size};

use std::collections::BTreeMap;
use std::sync::Arc;

/// What the vertices above say about the one being lowered.
#[derive(Clone, Copy)]
struct Above {
    /// The nearest group need.
    parent: Option<usize>,
    /// The product of the slot counts since the nearest group, node or domain.
    slots: u64,
    /// The product of all counts.
    total: u64,
    exclusive: bool,
    slot: Option<usize>,
    /// Within a slot that stands above nodes: how many of them are sure to be distinct.
    nodes_in_slot: Option<u64>,
}

impl Above {
    fn beneath(self, count: u64, exclusive: bool) -> Self {
        Self {
            slots: 1,
            total: self.total.saturating_mul(count),
            exclusive,
            nodes_in_slot: None,
            ..self
        }
    }
}

pub(super) struct Lowering<'a> {
    request: &'a Request,
    machine: &'a Machine,
    pub demand: Demand,
    pub storage: Vec<StorageVertex>,
}

impl<'a> Lowering<'a> {
    pub fn of(request: &'a Request, machine: &'a Machine, tree: &[Vertex]) -> Result<Self> {
        if let Some(storage) = tree
            .iter()
            .flat_map(Vertex::walk)
            .find(|vertex| vertex.is_storage() && !vertex.with.is_empty())
        {
            refuse!("a {} vertex has children", storage.kind; "put them beside it");
        }
        let mut lowering = Self {
            request,
            machine,
            demand: Demand::default(),
            storage: Vec::new(),
        };
        let root = Above {
            parent: None,
            slots: 1,
            total: 1,
            exclusive: false,
            slot: None,
            nodes_in_slot: None,
        };
        tree.iter()
            .try_for_each(|vertex| lowering.outside(vertex, root))?;
        lowering.mark_task_slots();
        Ok(lowering)
    }

    /// Task slots are those that tasks name, or else the innermost.
    fn mark_task_slots(&mut self) {
        let slots = &mut self.demand.slots;
        let named = |slot: &Slot| self.request.task_slots.contains(&slot.label);
        let any_named = slots.iter().any(named);
        for index in 0..slots.len() {
            let innermost = slots.iter().all(|slot| slot.parent != Some(index));
            slots[index].runs_tasks = if any_named {
                named(&slots[index])
            } else {
                innermost
            };
        }
    }

    /// Whether a vertex outside any node asks for space on the rabbits.
    fn is_rabbit_storage(&self, vertex: &Vertex) -> bool {
        let no_other = !self.machine.kind(&vertex.kind).in_groups;
        match &*vertex.kind {
            "storage" => self.machine.rabbit_count() > 0 || no_other,
            "ssd" => self.machine.rabbit_count() > 0,
            _ => false,
        }
    }

    fn is_group_pool(&self, vertex: &Vertex) -> bool {
        let kind = self.machine.kind(&vertex.kind);
        kind.in_groups && !(kind.in_nodes && matches!(&*vertex.kind, "core" | "gpu"))
    }

    fn stands_above_nodes(&self, vertex: &Vertex) -> bool {
        vertex.walk().any(|inner| {
            inner.is_node() || self.machine.kind(&inner.kind).is_group || &*inner.kind == "chassis"
        })
    }

    fn outside(&mut self, vertex: &Vertex, above: Above) -> Result<()> {
        let count = vertex.count.least();
        let exclusive = vertex
            .exclusive
            .unwrap_or(above.exclusive || vertex.is_slot());
        if count == 0 {
            Ok(())
        } else if vertex.is_slot()
            && (self.stands_above_nodes(vertex)
                || vertex
                    .with
                    .iter()
                    .all(|child| self.is_group_pool(child) || self.is_rabbit_storage(child)))
        {
            self.spanning_slot(vertex, above, exclusive)
        } else if vertex.is_node() {
            self.nodes(vertex, above, exclusive)
        } else if self.machine.kind(&vertex.kind).is_group {
            self.groups(vertex, above, exclusive)
        } else if self.is_rabbit_storage(vertex) {
            self.rabbit_storage(vertex, above)
        } else if self.is_group_pool(vertex) {
            let amount = self.amount(vertex)?.saturating_mul(above.slots);
            self.demand.pools.push(PoolNeed {
                parent: above.parent,
                kind: vertex.kind.clone(),
                amount,
            });
            Ok(())
        } else {
            self.floating(vertex, above)
        }
    }

    fn add_slot(&mut self, vertex: &Vertex, above: Above, exclusive: bool) -> Above {
        let count = vertex.count.least();
        let label = vertex
            .label
            .as_ref()
            .or(self.request.task_slots.first())
            .cloned()
            .unwrap_or_else(|| "default".into());
        let total = above.total.saturating_mul(count);
        self.demand.slots.push(Slot {
            label,
            parent: above.slot,
            total,
            runs_tasks: false,
            spans: Vec::new(),
        });
        Above {
            slots: above.slots.saturating_mul(count),
            total,
            exclusive,
            slot: Some(self.demand.slots.len() - 1),
            ..above
        }
    }

    fn spanning_slot(&mut self, vertex: &Vertex, above: Above, exclusive: bool) -> Result<()> {
        // Vertices of shared nodes may all lie on the same ones. The variants of one vertex do not.
        let mut vertices: BTreeMap<Option<usize>, u64> = BTreeMap::new();
        for node in vertex.with.iter().filter(|child| &*child.kind == "node") {
            let is_whole = node.exclusive.unwrap_or(exclusive || node.with.is_empty());
            *vertices
                .entry((!is_whole).then_some(node.index))
                .or_default() += node.count.most();
        }
        let nodes = vertices.remove(&None).unwrap_or(0) + vertices.into_values().max().unwrap_or(0);
        let within = Above {
            nodes_in_slot: Some(nodes).filter(|&nodes| nodes > 0),
            ..self.add_slot(vertex, above, exclusive)
        };
        let (slot, first) = (self.demand.slots.len() - 1, self.demand.nodes.len());
        vertex
            .with
            .iter()
            .try_for_each(|child| self.outside(child, within))?;
        self.demand.slots[slot].spans = (first..self.demand.nodes.len()).collect();
        Ok(())
    }

    fn groups(&mut self, vertex: &Vertex, above: Above, exclusive: bool) -> Result<()> {
        let count = vertex.count.least();
        let (kind, empty) = (vertex.kind.clone(), vertex.with.is_empty());
        let exclusive = exclusive || (empty && vertex.exclusive.is_none());
        self.demand.groups.push(GroupNeed {
            kind,
            parent: above.parent,
            count: count.saturating_mul(above.slots),
            exclusive,
            family: vertex.index,
        });
        let within = Above {
            parent: Some(self.demand.groups.len() - 1),
            ..above.beneath(count, exclusive)
        };
        if empty {
            return self.whole_group(vertex, within);
        }
        vertex
            .with
            .iter()
            .try_for_each(|child| self.outside(child, within))
    }

    /// A group with nothing named in it stands for all its compute nodes.
    fn whole_group(&mut self, group: &Vertex, within: Above) -> Result<()> {
        let Some((fewest, most)) = self.machine.group_sizes(&group.kind) else {
            return Ok(());
        };
        let nodes = Vertex {
            index: group.index,
            ..Vertex::new("node", Count::Fixed(fewest), Vec::new())
        };
        self.outside(&nodes, within)?;
        if let Some(need) = self.demand.nodes.last_mut() {
            need.fills = (most > fewest).then_some(most);
        }
        Ok(())
    }

    fn need(vertex: &Vertex, above: Above) -> NodeNeed {
        NodeNeed {
            parent: above.parent,
            count: vertex.count.least().saturating_mul(above.slots),
            fills: None,
            floating: !vertex.is_node(),
            on_rabbit: &*vertex.kind == "storage_node",
            exclusive: false,
            family: vertex.index,
            inside: Inside::default(),
            slots: Vec::new(),
        }
    }

    fn nodes(&mut self, vertex: &Vertex, above: Above, exclusive: bool) -> Result<()> {
        if self.machine.kind(&vertex.kind).total == 0 {
            self.lacks(vertex, "the machine has no");
        }
        let mut need = NodeNeed {
            exclusive,
            ..Self::need(vertex, above)
        };
        let (first_slot, within) = (
            self.demand.slots.len(),
            above.beneath(vertex.count.least(), exclusive),
        );
        for child in &vertex.with {
            self.inside(
                child,
                Above {
                    slot: above.slot,
                    ..within
                },
                within.total,
                &mut need.inside,
            )?;
        }
        if need.inside.is_empty() {
            // A node with nothing named in it is the whole node, unless it is marked as shared.
            need.exclusive = vertex.exclusive != Some(false);
            need.inside = if need.exclusive {
                Inside::default()
            } else {
                Inside::one_core()
            };
        }
        self.push(need, first_slot, within.total);
        Ok(())
    }

    /// A slot, a socket or a core with no node above it: each instance lies within one node.
    fn floating(&mut self, vertex: &Vertex, above: Above) -> Result<()> {
        let is_on_rabbits = |inner: &Vertex| match &*inner.kind {
            "storage" if self.machine.kind("storage").in_nodes => !self
                .request
                .uses_drives(inner.label.as_deref(), self.machine),
            kind => self.is_rabbit_storage(inner) && !self.machine.kind(kind).in_nodes,
        };
        if vertex.walk().any(is_on_rabbits) {
            refuse!("a {} with no node above or below it asks for storage on the rabbits", vertex.kind; "put it under a node, or the storage beside it");
        }
        let (pools, with): (Vec<_>, Vec<_>) = vertex.with.iter().cloned().partition(|child| {
            vertex.is_slot()
                && self.is_group_pool(child)
                && !self.machine.kind(&child.kind).in_nodes
        });
        let mut need = Self::need(vertex, above);
        pools.iter().try_for_each(|pool| {
            self.outside(
                pool,
                Above {
                    slots: need.count,
                    ..above
                },
            )
        })?;
        let (first_slot, each) = (
            self.demand.slots.len(),
            above.beneath(vertex.count.least(), above.exclusive),
        );
        self.inside(
            &Vertex {
                count: Count::Fixed(1),
                with,
                ..vertex.clone()
            },
            each,
            each.total,
            &mut need.inside,
        )?;
        self.push(need, first_slot, each.total);
        Ok(())
    }

    fn push(&mut self, mut need: NodeNeed, first_slot: usize, instances: u64) {
        need.slots = (first_slot..self.demand.slots.len())
            .map(|slot| (slot, self.demand.slots[slot].total / instances))
            .collect();
        self.demand.nodes.push(need);
    }

    /// `holders` is how many nodes, or floating instances, the job has of this need.
    fn inside(
        &mut self,
        vertex: &Vertex,
        above: Above,
        holders: u64,
        into: &mut Inside,
    ) -> Result<()> {
        let (count, kind) = (vertex.count.least(), self.machine.kind(&vertex.kind));
        let exclusive = vertex
            .exclusive
            .unwrap_or(above.exclusive || vertex.is_slot());
        if vertex.is_slot() {
            let within = self.add_slot(vertex, above, exclusive);
            return vertex
                .with
                .iter()
                .try_for_each(|child| self.inside(child, within, holders, into));
        }
        if kind.is_domain {
            let mut inside = Inside::default();
            vertex.with.iter().try_for_each(|child| {
                self.inside(child, above.beneath(count, exclusive), holders, &mut inside)
            })?;
            let (kind, exclusive) = (vertex.kind.clone(), exclusive || inside.is_empty());
            into.domains.push(DomainNeed {
                kind,
                count: count.saturating_mul(above.slots),
                exclusive,
                family: vertex.index,
                slot: above.slot,
                inside,
            });
        } else if &*vertex.kind == "storage" {
            self.node_storage(vertex, above, holders, into)?;
        } else if !kind.in_nodes && count > 0 {
            self.lacks(
                vertex,
                if kind.total == 0 {
                    "the machine has no"
                } else {
                    "no node contains a"
                },
            );
        } else if let Some(child) = vertex.with.first() {
            self.lacks(child, &format!("no {} contains a", vertex.kind));
        } else if count > 0 {
            into.takes.push(Take {
                kind: vertex.kind.clone(),
                amount: self.amount(vertex)?.saturating_mul(above.slots),
                slot: above.slot,
            });
        }
        Ok(())
    }

    /// Storage within a node goes on its drive if it can, and otherwise on its rabbit.
    fn node_storage(
        &mut self,
        vertex: &Vertex,
        above: Above,
        holders: u64,
        into: &mut Inside,
    ) -> Result<()> {
        let (locality, amount) = if self
            .request
            .uses_drives(vertex.label.as_deref(), self.machine)
        {
            let amount = self.amount(vertex)?;
            into.takes.push(Take {
                kind: vertex.kind.clone(),
                amount: amount.saturating_mul(above.slots),
                slot: above.slot,
            });
            (Locality::Drive, Bytes(amount))
        } else {
            (Locality::Node, bytes(vertex)?)
        };
        self.storage.push(StorageVertex::new(
            vertex,
            locality,
            amount * (above.total / holders),
            1,
        ));
        Ok(())
    }

    fn rabbit_storage(&mut self, vertex: &Vertex, above: Above) -> Result<()> {
        let each = bytes(vertex)?;
        let group = above.parent.map(|parent| &self.demand.groups[parent]);
        let (locality, bytes) = match (above.nodes_in_slot, group) {
            (Some(nodes), _) => (Locality::Node, each.share(nodes)),
            (None, Some(group)) if self.machine.kind(&group.kind).is_chassis => (
                Locality::Chassis {
                    family: group.family,
                },
                each * above.slots,
            ),
            (None, Some(group)) if self.machine.kind(&group.kind).total > 1 => {
                refuse!("storage on rabbits cannot be tied to a {}", group.kind; "put it under a node, under a chassis or at the top")
            }
            _ => (Locality::Anywhere, each * above.total),
        };
        let instances = self.demand.instances(above.parent);
        self.storage
            .push(StorageVertex::new(vertex, locality, bytes, instances));
        Ok(())
    }

    /// A pool's count in the machine's terms: bytes where the pool has a unit.
    fn amount(&self, vertex: &Vertex) -> Result<u64> {
        match self.machine.kind(&vertex.kind).unit {
            Some(own) if vertex.unit.is_none() => Ok(vertex.count.least().saturating_mul(own)),
            Some(_) => Ok(bytes(vertex)?.0),
            None => Ok(vertex.count.least()),
        }
    }

    fn lacks(&mut self, vertex: &Vertex, phrase: &str) {
        let kind: &Arc<str> = &vertex.kind;
        self.demand.refusals.push(Cause::new(
            Requirement::Resources,
            format!("the job asks for {kind}, and {phrase} {kind}"),
            vertex.count.least(),
            0,
        ));
    }
}

/// A count in bytes; GiB, the unit of Fluxion's ssd vertices, if it names none.
pub(super) fn bytes(vertex: &Vertex) -> Result<Bytes> {
    let unit = vertex.unit.as_deref().unwrap_or("GiB");
    let Some(size) = unit_size(unit) else {
        refuse!("the unit {unit:?} of {} is unknown", vertex.kind; "use a unit of bytes, such as GB, GiB or terabytes");
    };
    Ok(Bytes(size) * vertex.count.least())
}
