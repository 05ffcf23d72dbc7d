//! Reads documents back as what they hold.

use super::Plan;
use crate::error::refuse;
use crate::formats::resource_set::{Member, ResourceSet};
use crate::formats::servers::ServersSet;
use crate::machine::{Allocation, ChassisId, Holding, Lifetime, Machine, Share};
use crate::syntax::summed;
use crate::{InputError, Result};
use std::sync::Arc;

fn unknown(what: &str, name: &str) -> InputError {
    InputError::new(
        format!("the machine has no {what} named {name}"),
        "give the --cluster that this was planned for",
    )
}

impl Allocation {
    /// One set of a Servers object. `stranger` hears of each rabbit that the machine lacks.
    pub(crate) fn of(
        owner: &Arc<str>,
        set: &ServersSet,
        keys: Vec<Arc<str>>,
        lifetime: Lifetime,
        machine: &Machine,
        stranger: &mut impl FnMut(&Arc<str>) -> Result<()>,
    ) -> Result<Self> {
        let mut counts: Vec<(ChassisId, u64)> = Vec::new();
        for entry in set
            .storage
            .iter()
            .filter(|entry| entry.allocation_count > 0)
        {
            match machine.rabbit_named(&entry.name) {
                Some(chassis) => counts.push((chassis, entry.allocation_count.into())),
                None => stranger(&entry.name)?,
            }
        }
        // A rabbit may be listed twice.
        let counts = summed(counts);
        Ok(Self {
            owner: owner.clone(),
            label: set.label.clone(),
            size: set.allocation_size,
            counts,
            keys,
            lifetime,
            netted: false,
        })
    }
}

impl Holding {
    /// A bare R. A node that it lists with all its cores and GPUs is held whole.
    pub(crate) fn of_resource_set(name: &str, r: &ResourceSet, machine: &Machine) -> Result<Self> {
        Plan {
            r: Some(r.clone()),
            ..Plan::empty(name, super::Status::Feasible)
        }
        .holding(machine)
    }
}

impl Plan {
    /// Whether it is only an R and Servers, as Flux writes them.
    pub fn is_bare(&self) -> bool {
        self.resources.is_none() || (self.placement.is_empty() && self.r.is_some())
    }

    /// Everything that the plan takes.
    pub fn holding(&self, machine: &Machine) -> Result<Holding> {
        self.holding_of(&self.members(machine)?, machine)
    }

    /// The ranks of its R, found in a machine. The plan says the same of all the ranks of one member.
    pub fn members(&self, machine: &Machine) -> Result<Vec<Member>> {
        let Some(r) = &self.r else {
            return Ok(Vec::new());
        };
        let pools = self.holds.pools.iter().map(|hold| &hold.ranks);
        let seats = self.placement.nodes.iter().map(|seats| &seats.ranks);
        let sets = pools.chain(seats).chain([&self.holds.exclusive]);
        let mut cuts = Vec::new();
        for ranks in sets.flat_map(|set| set.ranges()) {
            cuts.extend([u64::from(*ranks.start()), u64::from(*ranks.end()) + 1]);
        }
        cuts.sort();
        let members = r.members_cut_at(machine, &cuts);
        members.map_err(|e| if self.is_bare() { e } else { e.at("R") })
    }

    pub(crate) fn holding_of(&self, members: &[Member], machine: &Machine) -> Result<Holding> {
        let mut holding = Holding {
            name: self.name.as_str().into(),
            ..Holding::default()
        };
        if let Some(r) = &self.r {
            self.hold_nodes(r, members, machine, &mut holding)?;
        }
        let group_named = |name: &str| {
            machine
                .group_named(name)
                .ok_or_else(|| unknown("group", name))
        };
        for name in &self.holds.groups {
            holding.groups.push(group_named(name)?);
        }
        for hold in &self.holds.pools {
            let Some(name) = &hold.group else { continue };
            let group = group_named(name)?;
            let pool = machine.groups[group]
                .pools
                .iter()
                .position(|pool| pool.kind == hold.kind)
                .ok_or_else(|| unknown("pool", &hold.kind))?;
            holding.pools.push((group, pool, hold.amount));
        }
        self.hold_allocations(machine, &mut holding)?;
        for (name, &chunks) in &self.holds.chunks {
            holding.chunks.push((
                machine
                    .rabbit_named(name)
                    .ok_or_else(|| unknown("rabbit", name))?,
                chunks,
            ));
        }
        Ok(holding)
    }

    fn hold_allocations(&self, machine: &Machine, holding: &mut Holding) -> Result<()> {
        for servers in &self.servers {
            let name = &servers.metadata.name;
            let stated = self.holds.lifetimes.get(name);
            for (index, set) in servers.spec.allocation_sets.iter().enumerate() {
                let held = self
                    .holds
                    .keys
                    .iter()
                    .filter(|hold| hold.servers == *name && hold.set == index);
                let keys = if stated.is_some() {
                    held.map(|hold| hold.key.clone()).collect()
                } else {
                    set.assumed_keys()
                };
                let lifetime = stated.copied().unwrap_or_default();
                holding.allocations.push(Allocation::of(
                    name,
                    set,
                    keys,
                    lifetime,
                    machine,
                    &mut |rabbit| Err(unknown("rabbit", rabbit)),
                )?);
            }
        }
        Ok(())
    }

    fn hold_nodes(
        &self,
        r: &ResourceSet,
        members: &[Member],
        machine: &Machine,
        holding: &mut Holding,
    ) -> Result<()> {
        let shares: Vec<_> = r
            .execution
            .entries
            .iter()
            .map(|entry| Arc::new(Share::from(&entry.children)))
            .collect();
        let bare = self.is_bare();
        let mut exclusive = self.holds.exclusive.ranges().peekable();
        for member in members {
            let hardware = machine.hardware_of(member.nodes.first());
            while exclusive
                .next_if(|ranks| *ranks.end() < member.rank)
                .is_some()
            {}
            if exclusive
                .peek()
                .is_some_and(|ranks| ranks.contains(&member.rank))
                || (bare && hardware.is_all_of(&shares[member.entry]))
            {
                holding.whole_nodes.push(member.nodes);
                continue;
            }
            let mut share = shares[member.entry].clone();
            for hold in self
                .holds
                .pools
                .iter()
                .filter(|hold| hold.ranks.contains(member.rank))
            {
                let Some(pool) = hardware
                    .pools
                    .iter()
                    .position(|pool| pool.kind == hold.kind && pool.domain == hold.domain)
                else {
                    refuse!("{} has no {} where the plan holds it", machine.like(member.nodes).name, hold.kind; "give the --cluster that this was planned for");
                };
                Arc::make_mut(&mut share).add_pool(pool, hold.amount);
            }
            holding
                .shared_nodes
                .extend(member.nodes.nodes().map(|node| (node, share.clone())));
        }
        Ok(())
    }
}
