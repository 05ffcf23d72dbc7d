//! Jobs placed together on a machine, one program at a time.

use super::member::Member;
use crate::choices::{Attempt, Conditions, Effort, Found, Placer};
use crate::solve::checked_plan;
use crate::{Deadline, Error};
use itertools::Itertools;
use rayon::prelude::*;
use rustc_hash::FxHashSet;
use std::cmp::Reverse;
use std::sync::Arc;
use warren_model::formats::kube::object_name;
use warren_model::machine::HoldingId;
use warren_model::plan::Placement;
use warren_model::{Bytes, Cluster, Plan, Status};

#[derive(Clone)]
pub(super) struct Packing<'a> {
    pub members: &'a [Member],
    /// With everything in `placed` taken.
    pub cluster: Cluster,
    pub placed: Vec<Running>,
    /// How many copies of each member are placed.
    pub copies: Vec<u64>,
    /// Open counts may differ from those that a job has alone.
    pub departs: bool,
    pub deadline: Deadline,
}

#[derive(Clone)]
pub(super) struct Running {
    pub member: usize,
    pub placement: Arc<Placement>,
    receipt: HoldingId,
}

impl<'a> Packing<'a> {
    pub fn new(
        members: &'a [Member],
        cluster: &Cluster,
        departs: bool,
        deadline: Deadline,
    ) -> Self {
        Self {
            members,
            cluster: cluster.clone(),
            placed: Vec::new(),
            copies: vec![0; members.len()],
            departs,
            deadline,
        }
    }

    pub fn value(&self) -> u64 {
        self.members
            .iter()
            .zip(&self.copies)
            .map(|(member, copies)| member.weight.saturating_mul(*copies))
            .fold(0, u64::saturating_add)
    }

    pub fn is_complete(&self) -> bool {
        self.members
            .iter()
            .zip(&self.copies)
            .all(|(member, &copies)| copies == member.copies)
    }

    pub fn add(&mut self, index: usize, placement: Arc<Placement>) -> bool {
        let member = &self.members[index];
        let plan = Plan::placed(
            &self.cluster,
            &member.request,
            &member.values,
            &member.demand,
            &placement,
            Status::Feasible,
        );
        let Ok(holding) = plan.holding(&self.cluster.machine) else {
            return false;
        };
        self.placed.push(Running {
            member: index,
            placement,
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

    /// A single hard job must not use up the time of all the others.
    fn conditions(&self, index: usize, effort: Effort) -> Conditions<'a> {
        self.members[index].conditions(effort, self.deadline.share(0.1))
    }

    fn place_on(&mut self, index: usize, conditions: Conditions<'_>) -> bool {
        match Placer::place(&self.cluster, &self.members[index].demand, conditions) {
            Attempt::Fits(placement, _) => self.add(index, Arc::new(placement)),
            _ => false,
        }
    }

    /// Places one more copy of a member, as compactly as it goes.
    pub fn place(&mut self, index: usize) -> bool {
        let (conditions, member) = (self.conditions(index, Effort::Best), &self.members[index]);
        let may_depart = self.departs && member.sizings.iter().any(Option::is_some);
        let has_nodes = !member.is_whole_nodes()
            || member.nodes() <= self.cluster.idle_nodes()
            || member.demand.on.is_some();
        has_nodes
            && !self.deadline.has_passed()
            && (self.place_on(index, conditions)
                || (may_depart
                    && self.place_on(
                        index,
                        Conditions {
                            counts: None,
                            ..conditions
                        },
                    )))
    }

    /// Places as many further copies of each of these members as fit, in turn.
    pub fn fill(&mut self, order: impl IntoIterator<Item = usize>) {
        for index in order {
            while self.copies[index] < self.members[index].copies && self.place(index) {}
        }
    }

    /// Places these copies so that bytes are balanced across the rabbits.
    ///
    /// The hardest go first, and each leaves on every rabbit, for each node that stays idle, `balance`
    /// times what the jobs after it need per idle node. That is what makes heavy and light jobs share chassis.
    pub fn spread(&mut self, copies: &[u64], balance: f64) {
        let members = self.members;
        let hardness = |&index: &usize| {
            let member = &members[index];
            let is_confined = !member.demand.groups.is_empty()
                || !member.demand.filters.is_empty()
                || !member.demand.mounts.is_empty();
            Reverse((
                is_confined,
                member.is_whole_nodes(),
                member
                    .targets()
                    .map(|(size, _)| size)
                    .fold(member.demand.bytes_per_node(), Bytes::max),
                member.nodes(),
            ))
        };
        let per_compute = |member: &Member| member.demand.bytes_per_node() * member.nodes();
        let mut later: Bytes = members
            .iter()
            .zip(copies)
            .map(|(member, &copies)| per_compute(member) * copies)
            .sum();
        for index in (0..members.len()).sorted_by_key(hardness) {
            let member = &members[index];
            for _ in 0..copies[index] {
                later = later - per_compute(member);
                let each = later.0 as f64
                    / self
                        .cluster
                        .idle_nodes()
                        .saturating_sub(member.nodes())
                        .max(1) as f64
                    * balance;
                let mut reserves = [1.0, 0.97, 0.9, 0.75, 0.5, 0.25]
                    .into_iter()
                    .map(|part| Bytes((each * part) as u64))
                    .filter(|&reserve| reserve > Bytes::ZERO);
                let balanced = member.is_whole_nodes()
                    && !member.demand.sets.is_empty()
                    && reserves.any(|reserve| {
                        self.place_on(
                            index,
                            Conditions {
                                reserve,
                                ..self.conditions(index, Effort::Best)
                            },
                        )
                    });
                if !balanced && !self.place(index) {
                    break;
                }
            }
        }
    }

    fn chassis(&self, placement: &Placement) -> u64 {
        placement.hosts(&self.cluster.machine).len() as u64
    }

    pub fn chassis_used(&self) -> u64 {
        self.placed
            .iter()
            .map(|copy| self.chassis(&copy.placement))
            .sum()
    }

    /// Places the same jobs afresh with less balancing, and keeps that if they all fit on fewer chassis.
    pub fn regroup(&mut self, cluster: &Cluster) {
        if self
            .placed
            .iter()
            .all(|copy| self.chassis(&copy.placement) <= self.members[copy.member].chassis)
        {
            return;
        }
        let afresh = |balance: f64| {
            let mut packing = Self::new(self.members, cluster, false, self.deadline.share(0.5));
            packing.spread(&self.copies, balance);
            (packing.copies == self.copies).then_some(packing)
        };
        let others: Vec<_> = [0.0, 0.3, 0.6, 0.85]
            .into_par_iter()
            .filter_map(afresh)
            .collect();
        if let Some(better) = others
            .into_iter()
            .min_by_key(Self::chassis_used)
            .filter(|other| other.chassis_used() < self.chassis_used())
        {
            (self.cluster, self.placed) = (better.cluster, better.placed);
        }
    }

    /// Solves each job again among the others, back at its own counts if it can have them, and on fewer chassis.
    pub fn compact(&mut self) {
        for _ in 0..3 {
            let before = self.chassis_used();
            for receipt in self.placed.iter().map(|copy| copy.receipt).collect_vec() {
                let Some(position) = self
                    .placed
                    .iter()
                    .position(|copy| copy.receipt == receipt)
                    .filter(|_| !self.deadline.has_passed())
                else {
                    return;
                };
                let Running {
                    member: index,
                    placement,
                    ..
                } = &self.placed[position];
                let (index, counts) = (*index, placement.counts());
                let departed = self.members[index]
                    .sizings
                    .iter()
                    .zip(&counts)
                    .zip(&self.members[index].counts)
                    .any(|((sizing, own), alone)| sizing.is_some() && own != alone);
                if departed || self.chassis(placement) > self.members[index].chassis {
                    let (old, conditions) =
                        (self.remove(position), self.conditions(index, Effort::Best));
                    let _ = self.place_on(index, conditions)
                        || self.place_on(
                            index,
                            Conditions {
                                counts: Some(&counts),
                                ..conditions
                            },
                        )
                        || self.add(index, old.placement);
                }
            }
            if self.chassis_used() >= before {
                return;
            }
        }
    }

    /// A checked plan for each copy, in workload order, on `cluster` as it was before any of them.
    pub fn plans(&self, cluster: &Cluster) -> Result<Vec<(usize, Plan)>, Error> {
        let mut cluster = cluster.clone();
        let mut names: FxHashSet<String> = self
            .members
            .iter()
            .map(|member| object_name(&member.request.name))
            .collect();
        let mut plans = Vec::new();
        for (index, copies) in &self
            .placed
            .iter()
            .sorted_by_key(|copy| copy.member)
            .chunk_by(|copy| copy.member)
        {
            let member = &self.members[index];
            let mut numbered = (1..).map(|number| {
                format!(
                    "{}-{number}",
                    member.request.name.chars().take(150).collect::<String>()
                )
            });
            for copy in copies {
                let name = if member.copies == 1 {
                    Some(member.request.name.clone())
                } else {
                    numbered.find(|name| names.insert(object_name(name)))
                };
                let request = member.request.renamed(&name.unwrap_or_default());
                let demand = request
                    .demand(&cluster, &member.values)?
                    .unwrap_or_default();
                let found = Found {
                    values: member.values.clone(),
                    demand,
                    placement: (*copy.placement).clone(),
                };
                let (plan, holding) = checked_plan(&cluster, &request, &found, false)?;
                cluster.take(holding);
                plans.push((member.job, plan));
            }
        }
        Ok(plans)
    }
}
