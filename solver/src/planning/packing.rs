//! Jobs placed together on a machine, one program at a time.

use super::item::Item;
use crate::search::{Attempt, Effort, Found, Placer, Terms};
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
    pub items: &'a [Item],
    /// With everything in `placed` taken.
    pub cluster: Cluster,
    pub placed: Vec<Copy>,
    /// How many copies of each item are placed.
    pub copies: Vec<u64>,
    /// Open counts may differ from those that a job has alone.
    pub departs: bool,
    pub deadline: Deadline,
}

#[derive(Clone)]
pub(super) struct Copy {
    pub item: usize,
    pub placement: Arc<Placement>,
    receipt: HoldingId,
}

impl<'a> Packing<'a> {
    pub fn new(items: &'a [Item], cluster: &Cluster, departs: bool, deadline: Deadline) -> Self {
        Self {
            items,
            cluster: cluster.clone(),
            placed: Vec::new(),
            copies: vec![0; items.len()],
            departs,
            deadline,
        }
    }

    pub fn value(&self) -> u64 {
        self.items
            .iter()
            .zip(&self.copies)
            .map(|(item, copies)| item.weight.saturating_mul(*copies))
            .fold(0, u64::saturating_add)
    }

    pub fn is_complete(&self) -> bool {
        self.items
            .iter()
            .zip(&self.copies)
            .all(|(item, &copies)| copies == item.copies)
    }

    pub fn add(&mut self, index: usize, placement: Arc<Placement>) -> bool {
        let item = &self.items[index];
        let plan = Plan::placed(
            &self.cluster,
            &item.request,
            &item.values,
            &item.demand,
            &placement,
            Status::Feasible,
        );
        let Ok(holding) = plan.holding(&self.cluster.machine) else {
            return false;
        };
        self.placed.push(Copy {
            item: index,
            placement,
            receipt: self.cluster.take(holding),
        });
        self.copies[index] += 1;
        true
    }

    pub fn remove(&mut self, position: usize) -> Copy {
        let copy = self.placed.swap_remove(position);
        self.cluster.release(copy.receipt);
        self.copies[copy.item] -= 1;
        copy
    }

    /// A single hard job must not use up the time of all the others.
    fn terms(&self, index: usize, effort: Effort) -> Terms<'a> {
        self.items[index].terms(effort, self.deadline.share(0.1))
    }

    fn place_on(&mut self, index: usize, terms: Terms<'_>) -> bool {
        match Placer::place(&self.cluster, &self.items[index].demand, terms) {
            Attempt::Fits(placement, _) => self.add(index, Arc::new(placement)),
            _ => false,
        }
    }

    /// Places one more copy of an item, as compactly as it goes.
    pub fn place(&mut self, index: usize) -> bool {
        let (terms, item) = (self.terms(index, Effort::Best), &self.items[index]);
        let may_depart = self.departs && item.sizings.iter().any(Option::is_some);
        let has_nodes = !item.is_whole_nodes()
            || item.nodes() <= self.cluster.idle_nodes()
            || item.demand.on.is_some();
        has_nodes
            && !self.deadline.has_passed()
            && (self.place_on(index, terms)
                || (may_depart
                    && self.place_on(
                        index,
                        Terms {
                            counts: None,
                            ..terms
                        },
                    )))
    }

    /// Places as many further copies of each of these items as fit, in turn.
    pub fn fill(&mut self, order: impl IntoIterator<Item = usize>) {
        for index in order {
            while self.copies[index] < self.items[index].copies && self.place(index) {}
        }
    }

    /// Places these copies so that bytes are balanced across the rabbits.
    ///
    /// The hardest go first, and each leaves on every rabbit, for each node that stays idle, `balance`
    /// times what the jobs after it need per idle node. That is what makes heavy and light jobs share chassis.
    pub fn spread(&mut self, copies: &[u64], balance: f64) {
        let items = self.items;
        let hardness = |&index: &usize| {
            let item = &items[index];
            let is_confined = !item.demand.groups.is_empty()
                || !item.demand.filters.is_empty()
                || !item.demand.mounts.is_empty();
            Reverse((
                is_confined,
                item.is_whole_nodes(),
                item.targets()
                    .map(|(size, _)| size)
                    .fold(item.demand.bytes_per_node(), Bytes::max),
                item.nodes(),
            ))
        };
        let per_compute = |item: &Item| item.demand.bytes_per_node() * item.nodes();
        let mut later: Bytes = items
            .iter()
            .zip(copies)
            .map(|(item, &copies)| per_compute(item) * copies)
            .sum();
        for index in (0..items.len()).sorted_by_key(hardness) {
            let item = &items[index];
            for _ in 0..copies[index] {
                later = later - per_compute(item);
                let each = later.0 as f64
                    / self
                        .cluster
                        .idle_nodes()
                        .saturating_sub(item.nodes())
                        .max(1) as f64
                    * balance;
                let mut reserves = [1.0, 0.97, 0.9, 0.75, 0.5, 0.25]
                    .into_iter()
                    .map(|part| Bytes((each * part) as u64))
                    .filter(|&reserve| reserve > Bytes::ZERO);
                let balanced = item.is_whole_nodes()
                    && !item.demand.sets.is_empty()
                    && reserves.any(|reserve| {
                        self.place_on(
                            index,
                            Terms {
                                reserve,
                                ..self.terms(index, Effort::Best)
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
            .all(|copy| self.chassis(&copy.placement) <= self.items[copy.item].chassis)
        {
            return;
        }
        let afresh = |balance: f64| {
            let mut packing = Self::new(self.items, cluster, false, self.deadline.share(0.5));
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
                let Copy {
                    item: index,
                    placement,
                    ..
                } = &self.placed[position];
                let (index, counts) = (*index, placement.counts());
                let departed = self.items[index]
                    .sizings
                    .iter()
                    .zip(&counts)
                    .zip(&self.items[index].counts)
                    .any(|((sizing, own), alone)| sizing.is_some() && own != alone);
                if departed || self.chassis(placement) > self.items[index].chassis {
                    let (old, terms) = (self.remove(position), self.terms(index, Effort::Best));
                    let _ = self.place_on(index, terms)
                        || self.place_on(
                            index,
                            Terms {
                                counts: Some(&counts),
                                ..terms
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
            .items
            .iter()
            .map(|item| object_name(&item.request.name))
            .collect();
        let mut plans = Vec::new();
        for (index, copies) in &self
            .placed
            .iter()
            .sorted_by_key(|copy| copy.item)
            .chunk_by(|copy| copy.item)
        {
            let item = &self.items[index];
            let mut numbered = (1..).map(|number| {
                format!(
                    "{}-{number}",
                    item.request.name.chars().take(150).collect::<String>()
                )
            });
            for copy in copies {
                let name = if item.copies == 1 {
                    Some(item.request.name.clone())
                } else {
                    numbered.find(|name| names.insert(object_name(name)))
                };
                let request = item.request.renamed(&name.unwrap_or_default());
                let demand = request.demand(&cluster, &item.values)?.unwrap_or_default();
                let found = Found {
                    values: item.values.clone(),
                    demand,
                    placement: (*copy.placement).clone(),
                };
                let (plan, holding) = checked_plan(&cluster, &request, &found, false)?;
                cluster.take(holding);
                plans.push((item.job, plan));
            }
        }
        Ok(plans)
    }
}
