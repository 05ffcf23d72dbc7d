//! What a plan holds of each node, and whether cores and GPUs are all there is to say of that.

use super::{Job, Said};
use crate::machine::{Machine, NodeId};
use crate::plan::Plan;
use itertools::Itertools;
use rustc_hash::FxHashSet;

/// What the job has of one node.
pub(super) struct Held {
    pub node: NodeId,
    pub cores: u64,
    pub gpus: u64,
    pub is_whole: bool,
}

impl Held {
    pub fn all_in(plan: &Plan, machine: &Machine) -> Option<Vec<Self>> {
        let entries = plan.r.as_ref().map_or(&[][..], |r| &r.execution.entries);
        let members = plan.members(machine).ok()?.into_iter();
        let nodes = members.flat_map(|member| member.nodes.nodes().map(move |node| (node, member)));
        let held = nodes.map(|(node, member)| Self {
            node,
            cores: entries[member.entry].children.core.len(),
            gpus: entries[member.entry].children.gpu.len(),
            is_whole: plan.holds.exclusive.contains(member.rank),
        });
        Some(held.collect())
    }
}

impl Job<'_> {
    /// Refuses what takes more to say than numbers of cores and GPUs.
    pub(super) fn check_holds(&self) -> Said<()> {
        if !self.computes.iter().map(|held| held.is_whole).all_equal() {
            return Err("version 1 cannot take some nodes whole and share others".into());
        }
        if let Some(kind) = self.other_resource() {
            return Err(format!(
                "version 1 can ask only for cores, GPUs and whole nodes, and the job asks for {kind}"
            ));
        }
        self.check_groups()
    }

    /// Memory, a socket or the like, unless it comes along with nodes on which no other job finds a core.
    fn other_resource(&self) -> Option<&str> {
        let has_all_cores =
            |held: &Held| held.cores == self.machine.hardware_of(held.node).cores().len();
        let is_alone = self.computes.iter().chain(&self.rabbits).all(has_all_cores);
        let pools = self.plan.holds.pools.iter();
        let pools = pools.filter(|hold| hold.group.is_some() || !is_alone);
        let shared = self
            .demand
            .nodes
            .iter()
            .filter(|need| !need.exclusive && !is_alone);
        let domains = shared.flat_map(|need| &need.inside.domains);
        let mut kinds = pools
            .map(|hold| &*hold.kind)
            .chain(domains.map(|need| &*need.kind));
        kinds.next()
    }

    /// The job holds a group under version 1 only by having all its nodes.
    fn check_groups(&self) -> Said<()> {
        let machine = self.machine;
        let names = self.plan.holds.groups.iter();
        let groups: FxHashSet<_> = names.filter_map(|name| machine.group_named(name)).collect();
        let whole = self.computes.iter().filter(|held| held.is_whole);
        let whole: FxHashSet<_> = whole.map(|held| held.node).collect();
        let nodes = machine.nodes.iter_enumerated();
        let others = nodes.filter(|(id, node)| !node.is_rabbit && !whole.contains(id));
        let mut around = others.flat_map(|(_, node)| machine.lineage(node.group));
        match around.find(|group| groups.contains(group)) {
            Some(group) => Err(format!(
                "version 1 cannot keep other jobs out of the rest of a {}",
                machine.groups[group].kind
            )),
            None => Ok(()),
        }
    }
}
