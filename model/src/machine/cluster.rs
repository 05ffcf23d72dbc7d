//! A machine as it stands: what is held and what is down.

use super::{
    Chassis, ChassisId, GroupId, Holding, Machine, NodeId, Share, Site, Stretch, is_metadata,
};
use crate::Result;

use crate::syntax::Bytes;
use index_vec::{IndexVec, index_vec};
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;
use std::sync::Arc;

const DOWN: u8 = 1;
const WHOLE: u8 = 2;
const SHARED: u8 = 4;
/// Inside another job's exclusive group.
const FENCED: u8 = 8;
const DEAD_LINK: u8 = 16;

/// Numbers of cores and of GPUs.
pub type Processors = [u32; 2];

/// A receipt for a holding, with which to release it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HoldingId(u64);

/// A chassis's tallies, kept so that planning need not visit every node.
#[derive(Debug, Clone, Default)]
pub struct ChassisState {
    /// Nodes that are up and wholly free.
    pub idle: u32,
    /// Nodes that are partly held or whose link is dead.
    pub irregular: u32,
    pub rabbit_down: bool,
    /// Inside another job's exclusive group.
    pub fenced: bool,
    /// Its rabbit's, copied here so that a pass over the chassis reads little memory.
    capacity: Option<Bytes>,
    /// Wide enough that releasing always undoes taking.
    used: u128,
    pub allocations: u64,
    /// The chunks that holdings say Fluxion charged them.
    pub(super) chunks: u128,
    /// The metadata targets that it has, and all that it has had.
    pub metadata: (u64, u64),
    /// The exclusive colocation keys held here, once per holder.
    pub keys: Vec<Arc<str>>,
}

impl ChassisState {
    #[inline]
    pub fn serves(&self) -> bool {
        !self.rabbit_down && !self.fenced && self.capacity.is_some()
    }

    #[inline]
    fn used(&self) -> Bytes {
        Bytes(self.used.try_into().unwrap_or(u64::MAX))
    }

    #[inline]
    pub fn free(&self) -> Bytes {
        self.capacity.unwrap_or_default() - self.used()
    }
}

/// A machine, its site's policy, and what is held or down.
#[derive(Debug, Clone)]
pub struct Cluster {
    pub machine: Arc<Machine>,
    pub site: Arc<Site>,
    flags: IndexVec<NodeId, u8>,
    shared: FxHashMap<NodeId, Arc<Share>>,
    /// How many cores and GPUs those are. It is empty until a node is shared.
    processors: IndexVec<NodeId, Processors>,
    chassis: IndexVec<ChassisId, ChassisState>,
    pools: FxHashMap<(GroupId, usize), u64>,
    holdings: BTreeMap<HoldingId, Arc<Holding>>,
    taken: u64,
    /// How many of the holdings [state bytes](Holding::states_bytes).
    pub(super) in_bytes: u64,
}

impl Cluster {
    /// A machine with everything up and free.
    pub fn new(machine: Arc<Machine>, site: Arc<Site>) -> Self {
        let fresh = |chassis: &Chassis| ChassisState {
            idle: chassis.nodes.len() as u32,
            capacity: chassis.rabbit.as_ref().map(|rabbit| rabbit.capacity),
            ..ChassisState::default()
        };
        Self {
            flags: index_vec![0; machine.nodes.len()],
            chassis: machine.chassis.iter().map(fresh).collect(),
            shared: FxHashMap::default(),
            processors: IndexVec::new(),
            pools: FxHashMap::default(),
            holdings: BTreeMap::new(),
            taken: 0,
            in_bytes: 0,
            machine,
            site,
        }
    }

    /// The machine once running jobs have ended and down hardware has returned.
    pub fn idle(&self) -> Self {
        let mut idle = Self::new(self.machine.clone(), self.site.clone());
        for lasting in self.holdings().filter_map(|holding| holding.lasting()) {
            idle.take(lasting);
        }
        idle
    }

    /// The same holdings with all hardware up.
    pub fn repaired(&self) -> Self {
        let mut repaired = self.clone();
        self.machine
            .nodes
            .indices()
            .for_each(|node| repaired.flag(node, DOWN | DEAD_LINK, false));
        repaired
            .chassis
            .iter_mut()
            .for_each(|state| state.rabbit_down = false);
        repaired
    }

    /// The same storage and health, with no node held.
    pub fn vacated(&self) -> Self {
        let mut vacated = self.clone();
        self.machine
            .nodes
            .indices()
            .for_each(|node| vacated.flag(node, WHOLE | SHARED | FENCED, false));
        vacated.shared.clear();
        vacated.pools.clear();
        for holding in vacated
            .holdings
            .values_mut()
            .filter(|holding| holding.nodes().next().is_some() || !holding.groups.is_empty())
        {
            let holding = Arc::make_mut(holding);
            (holding.whole_nodes, holding.shared_nodes) = Default::default();
            (holding.groups, holding.pools) = Default::default();
        }
        vacated
    }

    /// The same holdings with every rabbit of one capacity.
    pub fn with_capacity(&self, capacity: Bytes) -> Self {
        let mut resized = self.clone();
        resized.machine = Arc::new(self.machine.with_capacity(capacity));
        for state in &mut resized.chassis {
            state.capacity = state.capacity.map(|_| capacity);
        }
        resized
    }

    fn flag(&mut self, nodes: impl Into<Stretch>, bits: u8, on: bool) {
        let nodes = nodes.into();
        let state = &mut self.chassis[self.machine.like(nodes).chassis];
        let is_idle = |flags: u8| u32::from(flags & !DEAD_LINK == 0);
        let is_irregular = |flags: u8| u32::from(flags & (SHARED | DEAD_LINK) != 0);
        for alike in self.flags[nodes.ids()].raw.chunk_by_mut(u8::eq) {
            let (before, count) = (alike[0], alike.len() as u32);
            let after = if on { before | bits } else { before & !bits };
            alike.fill(after);
            state.idle = state.idle + count * is_idle(after) - count * is_idle(before);
            state.irregular =
                state.irregular + count * is_irregular(after) - count * is_irregular(before);
        }
    }

    /// Whether all these nodes are up and wholly free, with working links.
    #[inline]
    pub fn are_untouched(&self, nodes: Stretch) -> bool {
        self.flags[nodes.ids()]
            .iter()
            .fold(0, |all, flags| all | flags)
            == 0
    }

    pub fn set_node_down(&mut self, node: NodeId) {
        self.flag(node, DOWN, true);
    }

    pub fn set_link_dead(&mut self, node: NodeId) {
        self.flag(node, DEAD_LINK, true);
    }

    pub fn set_rabbit_down(&mut self, chassis: ChassisId, down: bool) {
        self.chassis[chassis].rabbit_down = down;
    }

    /// Takes a rabbit away: its storage, and its own node if it runs tasks.
    pub fn lose_rabbit(&mut self, chassis: ChassisId) {
        self.set_rabbit(chassis, true, |_| true);
    }

    /// Gives a rabbit, and its own node, the health that they have in `other`.
    pub fn restore_rabbit(&mut self, chassis: ChassisId, other: &Self) {
        self.set_rabbit(chassis, other.state(chassis).rabbit_down, |node| {
            other.is_down(node)
        });
    }

    fn set_rabbit(&mut self, chassis: ChassisId, down: bool, is_down: impl Fn(NodeId) -> bool) {
        self.set_rabbit_down(chassis, down);
        let machine = self.machine.clone();
        for &node in machine.chassis[chassis]
            .nodes
            .iter()
            .filter(|&&node| machine.nodes[node].is_rabbit)
        {
            self.flag(node, DOWN, is_down(node));
        }
    }

    /// Whether any node, link or rabbit is down.
    pub fn has_failures(&self) -> bool {
        self.flags
            .iter()
            .any(|flags| flags & (DOWN | DEAD_LINK) != 0)
            || self.chassis.iter().any(|state| state.rabbit_down)
    }

    /// Marks the nodes and rabbits of a hostlist as down.
    pub fn set_down(&mut self, hosts: &str) -> Result<()> {
        let machine = self.machine.clone();
        let names = machine.known(hosts)?;
        for node in machine.hosts_named(names.iter().map(|name| &**name)) {
            self.set_node_down(node);
        }
        for rabbit in names.iter().filter_map(|name| machine.rabbit_named(name)) {
            self.set_rabbit_down(rabbit, true);
        }
        Ok(())
    }

    /// Takes a holding, whether or not it is free: the checker is the judge of that.
    pub fn take(&mut self, holding: impl Into<Arc<Holding>>) -> HoldingId {
        let holding = holding.into();
        self.apply(&holding, true);
        self.taken += 1;
        self.holdings.insert(HoldingId(self.taken), holding);
        HoldingId(self.taken)
    }

    pub fn release(&mut self, id: HoldingId) -> Option<Arc<Holding>> {
        self.holdings
            .remove(&id)
            .inspect(|holding| self.apply(holding, false))
    }

    /// Releases the Servers object of this name, if it was given by itself.
    pub(crate) fn release_object(&mut self, name: &str) {
        let is_it = |holding: &Holding| *holding.name == *name && holding.nodes().next().is_none();
        if let Some(&id) = self.held_where(is_it).first() {
            self.release(id);
        }
    }

    pub(crate) fn held_where(&self, test: impl Fn(&Holding) -> bool) -> Vec<HoldingId> {
        let passing = self.holdings.iter().filter(|(_, holding)| test(holding));
        passing.map(|(id, _)| *id).collect()
    }

    /// Releases all that jobs hold. What outlives them stays, and so does what is down.
    pub fn end_jobs(&mut self) {
        for id in self.held_where(|_| true) {
            if let Some(lasting) = self.release(id).and_then(|holding| holding.lasting()) {
                self.take(lasting);
            }
        }
    }

    fn count_chunks(&mut self, holding: &Holding, take: bool) {
        let in_bytes = u64::from(holding.states_bytes());
        self.in_bytes = if take {
            self.in_bytes + in_bytes
        } else {
            self.in_bytes - in_bytes
        };
        for &(chassis, chunks) in &holding.chunks {
            let (all, chunks) = (&mut self.chassis[chassis].chunks, u128::from(chunks));
            *all = if take { *all + chunks } else { *all - chunks };
        }
    }

    fn apply(&mut self, holding: &Holding, take: bool) {
        self.count_chunks(holding, take);
        for &nodes in &holding.whole_nodes {
            self.flag(nodes, WHOLE, take);
        }
        for (node, share) in &holding.shared_nodes {
            let held = match self.shared.remove(node) {
                Some(mut held) if take => {
                    Arc::make_mut(&mut held).add(share);
                    held
                }
                Some(held) => Arc::new(held.without(share)),
                None if take => share.clone(),
                None => continue,
            };
            self.flag(*node, SHARED, !held.is_empty());
            self.processors.resize(self.flags.len(), [0; 2]);
            self.processors[*node] = [held.cores.len() as u32, held.gpus.len() as u32];
            if !held.is_empty() {
                self.shared.insert(*node, held);
            }
        }
        if !holding.groups.is_empty() {
            self.fence(&holding.groups, take);
        }
        for &(group, pool, amount) in &holding.pools {
            let used = self.pools.entry((group, pool)).or_default();
            *used = if take {
                used.saturating_add(amount)
            } else {
                used.saturating_sub(amount)
            };
        }
        for set in &holding.allocations {
            for &(chassis, count) in &set.counts {
                let state = &mut self.chassis[chassis];
                let bytes = if set.netted {
                    0
                } else {
                    u128::from(set.size.0) * u128::from(count)
                };
                let count = if set.label.is_empty() { 0 } else { count };
                let metadata = if is_metadata(&set.label) { count } else { 0 };
                if take {
                    state.metadata = (state.metadata.0 + metadata, state.metadata.1 + metadata);
                    (state.used, state.allocations) =
                        (state.used + bytes, state.allocations + count);
                    state.keys.extend(set.keys.iter().cloned());
                    continue;
                }
                (state.used, state.allocations) = (state.used - bytes, state.allocations - count);
                state.metadata.0 -= metadata;
                for key in &set.keys {
                    state
                        .keys
                        .iter()
                        .position(|held| held == key)
                        .map(|at| state.keys.swap_remove(at));
                }
            }
        }
    }

    fn fence(&mut self, groups: &[GroupId], on: bool) {
        let machine = self.machine.clone();
        let inside = self.enclosed(groups.iter());
        for (id, _) in machine
            .nodes
            .iter_enumerated()
            .filter(|(_, node)| inside[node.group])
        {
            self.flag(id, FENCED, on);
        }
        for (id, _) in machine
            .chassis
            .iter_enumerated()
            .filter(|(_, chassis)| chassis.group.is_some_and(|group| inside[group]))
        {
            self.chassis[id].fenced = on;
        }
    }

    pub fn holdings(&self) -> impl Iterator<Item = &Arc<Holding>> {
        self.holdings.values()
    }

    #[inline]
    pub fn state(&self, chassis: ChassisId) -> &ChassisState {
        &self.chassis[chassis]
    }

    #[inline]
    pub fn states(&self) -> &IndexVec<ChassisId, ChassisState> {
        &self.chassis
    }

    #[inline]
    pub fn is_down(&self, node: NodeId) -> bool {
        self.flags[node] & DOWN != 0
    }

    /// Up, and not wholly held.
    #[inline]
    pub fn has_room(&self, node: NodeId) -> bool {
        !self.is_down(node) && !self.is_wholly_held(node)
    }

    /// Up and wholly free.
    #[inline]
    pub fn is_idle(&self, node: NodeId) -> bool {
        self.flags[node] & !DEAD_LINK == 0
    }

    /// Some job holds all of it, part of it, or a group around it.
    #[inline]
    pub fn is_held(&self, node: NodeId) -> bool {
        self.flags[node] & (WHOLE | SHARED | FENCED) != 0
    }

    /// Some job holds all of it, or a group around it.
    #[inline]
    pub fn is_wholly_held(&self, node: NodeId) -> bool {
        self.flags[node] & (WHOLE | FENCED) != 0
    }

    #[inline]
    pub fn link_is_dead(&self, node: NodeId) -> bool {
        self.flags[node] & DEAD_LINK != 0
    }

    /// The part that jobs hold of a shared node.
    #[inline]
    pub fn held_share(&self, node: NodeId) -> Option<&Arc<Share>> {
        (self.flags[node] & SHARED != 0).then(|| self.shared.get(&node))?
    }

    /// How many cores and GPUs that part has.
    #[inline]
    pub fn held_processors(&self, node: NodeId) -> Option<Processors> {
        (self.flags[node] & SHARED != 0).then(|| self.processors[node])
    }

    /// The cores and GPUs that a job could have of a node.
    #[inline]
    pub fn free_processors(&self, node: NodeId) -> Processors {
        if !self.has_room(node) {
            return [0; 2];
        }
        let (hardware, held) = (
            self.machine.hardware_of(node),
            self.held_processors(node).unwrap_or_default(),
        );
        let all = [hardware.cores().len() as u32, hardware.gpus().len() as u32];
        [0, 1].map(|kind| all[kind].saturating_sub(held[kind]))
    }

    /// What no job holds of a node, whether it is up or down.
    pub fn free_share(&self, node: NodeId) -> Share {
        let all = self.machine.hardware_of(node).all_of(0);
        match self.held_share(node) {
            _ if self.is_wholly_held(node) => Share::default(),
            Some(held) => all.without(held),
            None => all,
        }
    }

    pub fn idle_nodes(&self) -> u64 {
        self.chassis.iter().map(|state| u64::from(state.idle)).sum()
    }

    /// Whether the chassis has a rabbit that takes allocations.
    #[inline]
    pub fn rabbit_serves(&self, chassis: ChassisId) -> bool {
        self.chassis[chassis].serves()
    }

    pub fn used_bytes(&self, chassis: ChassisId) -> Bytes {
        self.chassis[chassis].used()
    }

    /// The unallocated bytes of a rabbit, whether it is up or down.
    #[inline]
    pub fn free_bytes(&self, chassis: ChassisId) -> Bytes {
        self.chassis[chassis].free()
    }

    /// How many more allocations a rabbit may take under the site's cap.
    #[inline]
    pub fn allocations_left(&self, chassis: ChassisId) -> u64 {
        self.site.max_allocations.map_or(u64::MAX, |most| {
            most.saturating_sub(self.chassis[chassis].allocations)
        })
    }

    /// The free bytes of all rabbits that take allocations.
    pub fn usable_bytes(&self) -> Bytes {
        self.chassis
            .indices()
            .filter(|&id| self.rabbit_serves(id))
            .map(|id| self.free_bytes(id))
            .sum()
    }

    /// What is free of a group's pool.
    pub fn free_pool(&self, group: GroupId, pool: usize) -> u64 {
        self.machine.groups[group].pools[pool]
            .size
            .saturating_sub(self.pools.get(&(group, pool)).copied().unwrap_or(0))
    }

    /// For each group, whether a job holds it or a group around it; with `or_used`, or anything in it.
    pub fn barred_groups(&self, or_used: bool) -> IndexVec<GroupId, bool> {
        let machine = &self.machine;
        let mut barred = self.enclosed(self.holdings().flat_map(|holding| &holding.groups));
        if !or_used {
            return barred;
        }
        let nodes = machine
            .nodes
            .iter_enumerated()
            .filter(|&(id, _)| self.is_held(id))
            .map(|(_, node)| node.group);
        let rabbits = machine
            .chassis
            .iter_enumerated()
            .filter(|&(id, _)| self.chassis[id].used > 0 || self.chassis[id].allocations > 0);
        let pools = self
            .pools
            .iter()
            .filter(|(_, used)| **used > 0)
            .map(|((group, _), _)| *group);
        nodes
            .chain(rabbits.filter_map(|(_, chassis)| chassis.group))
            .chain(pools)
            .for_each(|group| barred[group] = true);
        for (id, group) in machine.groups.iter_enumerated().rev() {
            if let Some(parent) = group.parent {
                barred[parent] |= barred[id];
            }
        }
        barred
    }

    /// For each group, whether it is one of these or lies in one.
    fn enclosed<'a>(&self, groups: impl Iterator<Item = &'a GroupId>) -> IndexVec<GroupId, bool> {
        let mut inside: IndexVec<GroupId, bool> = index_vec![false; self.machine.groups.len()];
        groups.for_each(|&group| inside[group] = true);
        for (id, group) in self.machine.groups.iter_enumerated() {
            inside[id] |= group.parent.is_some_and(|parent| inside[parent]);
        }
        inside
    }
}
