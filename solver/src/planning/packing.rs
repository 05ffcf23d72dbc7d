//! Jobs placed together on a machine, one program at a time.

use super::member::{Member, departs};
use super::spread::Layout;
use crate::Error;
use crate::choices::{Counts, Found, Search};
use crate::deadline::Deadline;
use crate::rabbit::{Allowance, Stocks, room_for};
use crate::solve::{draft, verify};
use itertools::Itertools;
use rustc_hash::FxHashSet;
use serde::Serialize;
use std::sync::Arc;
use warren_model::formats::kube::object_name;
use warren_model::machine::HoldingId;
use warren_model::{Bytes, Cluster, Plan, Status};

#[derive(Debug, Clone, Serialize)]
pub struct Placed {
    pub name: String,
    pub plan: Plan,
}

#[derive(Clone)]
pub(super) struct Packing<'a> {
    pub members: &'a [Member],
    /// With everything in `placed` taken.
    pub cluster: Cluster,
    pub placed: Vec<Running>,
    /// How many copies of each member are placed.
    pub copies: Vec<u64>,
    pub deadline: Deadline<'a>,
}

#[derive(Clone)]
pub(super) struct Running {
    pub member: usize,
    pub found: Arc<Found>,
    receipt: HoldingId,
    departs: bool,
    chassis: u64,
    /// The chassis that it takes alone.
    fewest: u64,
}

/// What a job must leave for others.
#[derive(Clone, Copy, Default)]
pub(super) struct Within<'a> {
    /// For each node that stays idle.
    pub reserve: Bytes,
    pub allowances: &'a [Allowance],
}

impl<'a> Within<'a> {
    pub fn allowances(allowances: &'a [Allowance]) -> Self {
        Self {
            reserve: Bytes::ZERO,
            allowances,
        }
    }
}

impl<'a> Packing<'a> {
    pub fn new(members: &'a [Member], cluster: &Cluster, deadline: Deadline<'a>) -> Self {
        Self {
            members,
            cluster: cluster.clone(),
            placed: Vec::new(),
            copies: vec![0; members.len()],
            deadline,
        }
    }

    pub fn value(&self) -> u64 {
        self.members
            .iter()
            .zip(&self.copies)
            .map(|(member, copies)| member.weight * copies)
            .sum()
    }

    pub fn departed(&self) -> u64 {
        self.placed.iter().filter(|copy| copy.departs).count() as u64
    }

    pub fn add(&mut self, index: usize, found: Arc<Found>) -> bool {
        let (member, machine) = (&self.members[index], self.cluster.machine.clone());
        let plan = draft(&self.cluster, &member.candidate.request, &found);
        let (Ok(holding), Ok(alone)) = (plan.holding(&machine), member.alone(self.deadline)) else {
            return false;
        };
        self.placed.push(Running {
            member: index,
            receipt: self.cluster.take(holding),
            departs: departs(&found, alone),
            chassis: found.placement.hosts(&machine).len() as u64,
            fewest: alone.placement.hosts(&machine).len() as u64,
            found,
        });
        self.copies[index] += 1;
        true
    }

    pub fn remove(&mut self, position: usize) -> Running {
        let copy = self.placed.swap_remove(position);
        self.cluster.release(copy.receipt);
        self.copies[copy.member] -= 1;
        copy
    }

    fn place_with(&mut self, index: usize, counts: Counts<'_>, within: Within<'_>) -> bool {
        // A single hard job must not use up the time of all the others.
        let mut search = Search::new(
            &self.cluster,
            &self.members[index].candidate.request,
            self.deadline.share(0.1),
        );
        (search.view.reserve, search.view.allowances) = (within.reserve, within.allowances);
        search
            .counts(counts)
            .best()
            .is_ok_and(|found| self.add(index, Arc::new(found)))
    }

    /// It spares most of a large workload's jobs their searches.
    fn is_too_full_for(&self, member: &Member) -> bool {
        let (cluster, form) = (&self.cluster, member.candidate.form());
        let served = || {
            let (stocks, room) = (Stocks::new(cluster, form, Bytes::ZERO), room_for(form));
            let open = cluster
                .states()
                .iter_enumerated()
                .filter(|(_, state)| state.idle > 0);
            let served =
                open.filter_map(|(id, state)| Some(room(&stocks.of(id))?.min(state.idle.into())));
            served.sum::<u64>()
        };
        member.candidate.only_form().is_some()
            && ((member.is_whole_nodes() && member.nodes() > served())
                || (form.flux.is_none() && member.bytes() > cluster.usable_bytes()))
    }

    /// Places one more copy of a member, as compactly as it goes.
    pub fn place_as(&mut self, index: usize, layout: Layout, within: Within<'_>) -> bool {
        let member = &self.members[index];
        if self.deadline.has_passed() || self.is_too_full_for(member) {
            return false;
        }
        let Ok(alone) = member.alone(self.deadline) else {
            return false;
        };
        if layout == Layout::Widest {
            return self.place_with(index, Counts::Near(alone, u64::MAX), within);
        }
        self.place_with(index, Counts::Kept(alone), within)
            || (layout == Layout::Nearest
                && member.candidate.may_depart()
                && self.place_with(index, Counts::Near(alone, 1), within))
    }

    pub fn place(&mut self, index: usize) -> bool {
        self.place_as(index, Layout::Nearest, Within::default())
    }

    /// Places as many further copies of each of these members as fit, in turn.
    pub fn fill(&mut self, order: impl IntoIterator<Item = usize>) {
        for index in order {
            while self.copies[index] < self.members[index].copies() && self.place(index) {}
        }
    }

    pub fn chassis_used(&self) -> u64 {
        self.placed.iter().map(|copy| copy.chassis).sum()
    }

    pub fn chassis_fewest(&self) -> u64 {
        self.placed.iter().map(|copy| copy.fewest).sum()
    }

    /// Solves each job again among the others, back in its own layout if it can have that, and on fewer chassis.
    pub fn compact(&mut self) {
        for _ in 0..3 {
            let before = self.chassis_used();
            // Removal fills the gap from the end, where the jobs have had their turn.
            for position in (0..self.placed.len()).rev() {
                if self.deadline.has_passed() {
                    return;
                }
                self.improve(position);
            }
            if self.chassis_used() >= before {
                return;
            }
        }
    }

    fn improve(&mut self, position: usize) {
        let copy = &self.placed[position];
        if copy.departs || copy.chassis > copy.fewest {
            let old = self.remove(position);
            let _ = self.place(old.member) || self.add(old.member, old.found);
        }
    }

    /// A checked plan for each copy, in workload order, on `cluster` as it was before any of them.
    pub fn plans(&self, cluster: &Cluster) -> Result<Vec<Placed>, Error> {
        let mut cluster = cluster.clone();
        let requests = self.members.iter().map(|member| &member.candidate.request);
        let mut names: FxHashSet<String> =
            requests.map(|request| object_name(&request.name)).collect();
        let mut plans = Vec::new();
        for (index, copies) in &self
            .placed
            .iter()
            .sorted_by_key(|copy| copy.member)
            .chunk_by(|copy| copy.member)
        {
            let (member, name) = (
                &self.members[index],
                &self.members[index].candidate.request.name,
            );
            let stem: String = name.chars().take(150).collect();
            let mut numbered = (1..)
                .map(|number| format!("{stem}-{number}"))
                .filter(|name| names.insert(object_name(name)));
            for Running { found, .. } in copies {
                let own = if member.copies() == 1 {
                    None
                } else {
                    numbered.next()
                };
                let request = member
                    .candidate
                    .request
                    .renamed(own.as_ref().unwrap_or(name));
                let demand = request.demand(&cluster, &found.values)?.unwrap_or_default();
                let plan = Plan::placed(
                    &cluster,
                    &request,
                    &found.values,
                    &demand,
                    &found.placement,
                    Status::Feasible,
                );
                cluster.take(verify(&cluster, Some(&request), &plan)?);
                plans.push(Placed {
                    name: name.clone(),
                    plan,
                });
            }
        }
        Ok(plans)
    }
}
