//! Jobs placed together on a machine, one program at a time.

use super::member::Member;
use crate::Error;
use crate::choices::{Counts, Found, Search};
use crate::deadline::Deadline;
use crate::solve::{draft, verify};
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use serde::Serialize;
use std::cmp::Reverse;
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
}

/// How [`Packing::spread`] goes about it.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Spread {
    /// Each job leaves, for each node that stays idle, this share of what later jobs need per idle node.
    pub balance: f64,
    /// Open data sets take as many rabbits as they can, and so as little of each.
    pub widest: bool,
    /// No job departs from the layout that it has alone.
    pub keeps_layouts: bool,
    /// It ends at the first job that does not fit.
    pub needs_all: bool,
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
        self.placed
            .iter()
            .filter(|copy| self.members[copy.member].departs(&copy.found))
            .count() as u64
    }

    pub fn add(&mut self, index: usize, found: Arc<Found>) -> bool {
        let plan = draft(
            &self.cluster,
            &self.members[index].candidate.request,
            &found,
        );
        let Ok(holding) = plan.holding(&self.cluster.machine) else {
            return false;
        };
        self.placed.push(Running {
            member: index,
            found,
            receipt: self.cluster.take(holding),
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

    fn place_with(&mut self, index: usize, counts: Counts<'_>, reserve: Bytes) -> bool {
        // A single hard job must not use up the time of all the others.
        let mut search = Search::new(
            &self.cluster,
            &self.members[index].candidate.request,
            self.deadline.share(0.1),
        );
        search.view.reserve = reserve;
        search
            .counts(counts)
            .best()
            .is_ok_and(|found| self.add(index, Arc::new(found)))
    }

    /// Places one more copy of a member, as it is laid out alone if that fits, and as compactly as it goes.
    pub fn place(&mut self, index: usize) -> bool {
        let member = &self.members[index];
        let lacks_nodes = member.is_whole_nodes() && member.nodes() > self.cluster.idle_nodes();
        if (lacks_nodes && member.candidate.only_form().is_some()) || self.deadline.has_passed() {
            return false;
        }
        self.place_with(index, Counts::Kept(&member.alone), Bytes::ZERO)
            || (member.candidate.may_depart()
                && self.place_with(index, Counts::Near(&member.alone, 1), Bytes::ZERO))
    }

    /// Places as many further copies of each of these members as fit, in turn.
    pub fn fill(&mut self, order: impl IntoIterator<Item = usize>) {
        for index in order {
            while self.copies[index] < self.members[index].copies() && self.place(index) {}
        }
    }

    /// Places these copies, the hardest first, so that heavy and light jobs share chassis. Returns whether all fit.
    pub fn spread(&mut self, copies: &[u64], how: Spread) -> bool {
        let members = self.members;
        let hardness = |&index: &usize| {
            let (member, demand) = (&members[index], &members[index].alone.demand);
            let is_confined = !demand.groups.is_empty()
                || !demand.filters.is_empty()
                || !demand.mounts.is_empty();
            let targets = member
                .targets()
                .map(|(size, _)| if how.widest { Bytes::ZERO } else { size });
            Reverse((
                is_confined,
                member.is_whole_nodes(),
                targets.fold(demand.bytes_per_node(), Bytes::max),
                member.nodes(),
            ))
        };
        let mut later: Bytes = members
            .iter()
            .zip(copies)
            .map(|(member, &copies)| member.per_compute_bytes() * copies)
            .sum();
        for index in (0..members.len()).sorted_by_cached_key(hardness) {
            for _ in 0..copies[index] {
                later = later - members[index].per_compute_bytes();
                match self.place_leaving(index, later, how) {
                    true => {}
                    false if how.needs_all => return false,
                    false => break,
                }
            }
        }
        self.copies == copies
    }

    /// Places one copy, leaving as much of `later` as it can beside the nodes that stay idle.
    fn place_leaving(&mut self, index: usize, later: Bytes, how: Spread) -> bool {
        let member = &self.members[index];
        let counts = if how.widest {
            Counts::Near(&member.alone, u64::MAX)
        } else {
            Counts::Kept(&member.alone)
        };
        if member.is_whole_nodes() && !member.alone.demand.sets.is_empty() {
            let idle = self
                .cluster
                .idle_nodes()
                .saturating_sub(member.nodes())
                .max(1);
            let each = later.0 as f64 / idle as f64 * how.balance;
            let reserves =
                [1.0, 0.97, 0.9, 0.75, 0.5, 0.25].map(|part| Bytes((each * part) as u64));
            if reserves
                .into_iter()
                .any(|reserve| reserve > Bytes::ZERO && self.place_with(index, counts, reserve))
            {
                return true;
            }
        }
        if how.widest || how.keeps_layouts {
            self.place_with(index, counts, Bytes::ZERO)
        } else {
            self.place(index)
        }
    }

    fn chassis(&self, copy: &Running) -> u64 {
        copy.found.placement.hosts(&self.cluster.machine).len() as u64
    }

    pub fn chassis_used(&self) -> u64 {
        self.placed.iter().map(|copy| self.chassis(copy)).sum()
    }

    fn is_scattered(&self, copy: &Running) -> bool {
        self.chassis(copy) > self.members[copy.member].chassis
    }

    /// Places the same jobs afresh with less balancing, and keeps that if they all fit on fewer chassis.
    pub fn regroup(&mut self, cluster: &Cluster) {
        if !self.placed.iter().any(|copy| self.is_scattered(copy)) {
            return;
        }
        let afresh = |balance: f64| {
            let mut packing = Self::new(self.members, cluster, self.deadline.share(0.5));
            let how = Spread {
                balance,
                keeps_layouts: true,
                needs_all: true,
                widest: false,
            };
            packing.spread(&self.copies, how).then_some(packing)
        };
        let others: Vec<_> = [0.0, 0.3, 0.6, 0.85]
            .into_par_iter()
            .filter_map(afresh)
            .collect();
        if let Some(better) = others.into_iter().min_by_key(Self::chassis_used)
            && better.chassis_used() < self.chassis_used()
        {
            (self.cluster, self.placed) = (better.cluster, better.placed);
        }
    }

    /// Solves each job again among the others, back in its own layout if it can have that, and on fewer chassis.
    pub fn compact(&mut self) {
        for _ in 0..3 {
            let before = self.chassis_used();
            for receipt in self.placed.iter().map(|copy| copy.receipt).collect_vec() {
                match self.placed.iter().position(|copy| copy.receipt == receipt) {
                    Some(position) if !self.deadline.has_passed() => self.improve(position),
                    _ => return,
                }
            }
            if self.chassis_used() >= before {
                return;
            }
        }
    }

    fn improve(&mut self, position: usize) {
        let copy = &self.placed[position];
        let (index, member) = (copy.member, &self.members[copy.member]);
        if member.departs(&copy.found) || self.is_scattered(copy) {
            let old = self.remove(position).found;
            let _ = self.place_with(index, Counts::Kept(&member.alone), Bytes::ZERO)
                || self.place_with(index, Counts::Kept(&old), Bytes::ZERO)
                || self.add(index, old);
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
