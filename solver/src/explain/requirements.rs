//! A request as separate requirements, and the search for a set of them that cannot hold.

use crate::choices::{Attempt, Miss, Search, refuted};
use crate::deadline::Deadline;
use itertools::Itertools;
use std::cell::OnceCell;
use std::sync::Arc;
use warren_model::demand::{Access, Demand, Inside, Strategy};
use warren_model::{Bytes, Cluster, Request};

/// One requirement that can be dropped by itself.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Atom {
    /// Down hardware is not used.
    Health,
    /// The site's cap on allocations.
    Cap,
    /// Fluxion's charge, for a job on chosen nodes.
    Budget,
    /// One OST and one MDT to a rabbit, across the job's file systems.
    OneTarget,
    Set(usize, Facet),
    Mount(usize),
    Filter(usize),
    /// The groups that it names, and equal shares.
    Uniformity,
    /// What each node or slot must have.
    Shape,
    /// How many nodes or slots, and that they are free.
    Nodes,
    /// The site's policy or a missing type, which bars some values of its choices.
    Refusal,
    /// The limits on a job's size, where they bar only the larger values of its choices.
    SizeLimits,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Facet {
    Labels,
    Keys,
    Location,
    Count,
    Capacity,
}

pub(super) struct Trial<'a> {
    pub cluster: &'a Cluster,
    pub request: &'a Request,
    /// At the request's least values.
    pub demand: &'a Demand,
    balanced: Option<Request>,
    /// The cluster without each combination of health, nodes and cap.
    states: [OnceCell<Cluster>; 8],
    pub deadline: Deadline<'a>,
}

impl<'a> Trial<'a> {
    pub fn new(
        cluster: &'a Cluster,
        request: &'a Request,
        demand: &'a Demand,
        deadline: Deadline<'a>,
    ) -> Self {
        Self {
            cluster,
            request,
            demand,
            balanced: request.balanced(),
            states: Default::default(),
            deadline,
        }
    }

    /// Every requirement, in the order that they are dropped: what remains is then the plainest cause.
    fn atoms(&self) -> Vec<Atom> {
        let demand = self.demand;
        let mut atoms = Vec::from_iter(self.cluster.has_failures().then_some(Atom::Health));
        atoms.extend(self.cluster.site.max_allocations.map(|_| Atom::Cap));
        atoms.extend(demand.budget.as_ref().map(|_| Atom::Budget));
        atoms.extend((!demand.apart.is_empty()).then_some(Atom::OneTarget));
        for (index, set) in demand.sets.iter().enumerate().rev() {
            let facets = [
                (Facet::Labels, !set.labels.is_empty()),
                (Facet::Keys, !set.keys.is_empty()),
                (
                    Facet::Location,
                    set.access == Access::Physical && set.is_counted(),
                ),
                (
                    Facet::Count,
                    matches!(set.strategy, Strategy::Across { count: Some(_), .. }),
                ),
                (Facet::Capacity, true),
                // It remains only where the set is in the way at any size.
                (
                    Facet::Location,
                    matches!(set.strategy, Strategy::PerCompute | Strategy::PerServer),
                ),
            ];
            atoms.extend(
                facets
                    .into_iter()
                    .filter(|(_, has)| *has)
                    .map(|(facet, _)| Atom::Set(index, facet)),
            );
        }
        atoms.extend(
            (0..demand.mounts.len())
                .map(Atom::Mount)
                .chain((0..demand.filters.len()).map(Atom::Filter)),
        );
        atoms.extend(
            (!demand.groups.is_empty() || self.balanced.is_some()).then_some(Atom::Uniformity),
        );
        atoms.extend([Atom::Shape, Atom::Nodes]);
        atoms.extend(match demand.refusals.first() {
            Some(_) => Some(Atom::Refusal),
            None => self.request.size_limits().map(|_| Atom::SizeLimits),
        });
        atoms
    }

    /// The machine as the kept requirements see it.
    pub fn state(&self, kept: &[Atom]) -> &Cluster {
        let [health, nodes, cap] =
            [Atom::Health, Atom::Nodes, Atom::Cap].map(|atom| kept.contains(&atom));
        self.states[usize::from(health) | usize::from(nodes) << 1 | usize::from(cap) << 2]
            .get_or_init(|| {
                let cluster = if health {
                    self.cluster.clone()
                } else {
                    self.cluster.repaired()
                };
                let mut cluster = if nodes { cluster } else { cluster.vacated() };
                if !cap && cluster.site.max_allocations.is_some() {
                    Arc::make_mut(&mut cluster.site).max_allocations = None;
                }
                cluster
            })
    }

    pub fn attempt(&self, kept: &[Atom]) -> Attempt<()> {
        let request = match &self.balanced {
            Some(balanced) if !kept.contains(&Atom::Uniformity) => balanced,
            _ => self.request,
        };
        let is_lifted = self.demand.refusals.is_empty() && !kept.contains(&Atom::SizeLimits);
        let lifted = request
            .size_limits()
            .filter(|_| is_lifted)
            .map(|_| request.without_size_limits());
        let request = lifted.as_ref().unwrap_or(request);
        let relax = |demand: &mut Demand| {
            // Only a refusal that the causes can name may be dropped.
            if !kept.contains(&Atom::Refusal) && !self.demand.refusals.is_empty() {
                demand.refusals.clear();
            }
            keep_only(demand, kept);
        };
        // A requirement is kept if these do not settle whether it is needed.
        Search::new(self.state(kept), request, self.deadline)
            .budgeted(10)
            .relaxed(&relax)
            .fits()
    }

    /// Requirements that cannot hold together, and whether each is proven to be needed.
    pub fn irreducible(&self) -> (Vec<Atom>, bool) {
        let (mut kept, mut complete) = (self.atoms(), true);
        let mut drop_all = |kept: &mut Vec<Atom>, test: &dyn Fn(&Atom) -> bool| {
            let rest = kept
                .iter()
                .copied()
                .filter(|atom| !test(atom))
                .collect_vec();
            match (rest.len() < kept.len()).then(|| self.attempt(&rest)) {
                Some(Err(Miss::Infeasible(_))) => *kept = rest,
                Some(Err(Miss::GaveUp(_))) => complete = false,
                _ => {}
            }
        };
        // Most refusals have nothing to do with most sets.
        drop_all(&mut kept, &|atom| matches!(atom, Atom::Set(..)));
        for set in (0..self.demand.sets.len()).rev() {
            drop_all(
                &mut kept,
                &|atom| matches!(atom, Atom::Set(of, _) if *of == set),
            );
        }
        loop {
            let before = kept.clone();
            before
                .iter()
                .for_each(|&dropped| drop_all(&mut kept, &|atom| *atom == dropped));
            if kept == before {
                break;
            }
        }
        // Another alternative may have requirements that the first, which these are of, has not.
        let is_shown = kept.len() < self.atoms().len() || refuted(&self.attempt(&kept)).is_some();
        (kept, complete && is_shown)
    }
}

/// Drops every other requirement from a demand.
pub(super) fn keep_only(demand: &mut Demand, kept: &[Atom]) {
    let keeps = |atom| kept.contains(&atom);
    let retained = |atom: fn(usize) -> Atom| {
        let mut index = 0..;
        move || index.next().is_some_and(|index| keeps(atom(index)))
    };
    let (mut filter, mut mount) = (retained(Atom::Filter), retained(Atom::Mount));
    demand.filters.retain(|_| filter());
    demand.mounts.retain(|_| mount());
    keep_sets(demand, kept);
    if !keeps(Atom::Budget) {
        demand.budget = None;
    }
    if !keeps(Atom::OneTarget) {
        demand.apart.clear();
    }
    if !keeps(Atom::Uniformity) {
        let instances = (0..demand.groups.len())
            .map(|need| demand.instances(Some(need)))
            .collect_vec();
        let lift = |parent: &mut Option<usize>, count: &mut u64| {
            *count = count.saturating_mul(parent.take().map_or(1, |parent| instances[parent]))
        };
        demand.nodes.iter_mut().for_each(|need| {
            need.fills = None;
            lift(&mut need.parent, &mut need.count)
        });
        demand
            .pools
            .iter_mut()
            .for_each(|need| lift(&mut need.parent, &mut need.amount));
        demand.groups.clear();
        demand
            .sets
            .iter_mut()
            .filter(|set| matches!(set.strategy, Strategy::PerChassis { .. }))
            .for_each(|set| set.strategy = Strategy::PerServer);
    }
    if !keeps(Atom::Shape) {
        demand
            .nodes
            .iter_mut()
            .filter(|need| !need.inside.is_empty())
            .for_each(|need| need.inside = Inside::one_core());
        (demand.pools, demand.per_node) = Default::default();
    }
    if !keeps(Atom::Nodes) {
        demand.on = None;
        demand
            .nodes
            .iter_mut()
            .for_each(|need| (need.count, need.fills) = (1, None));
        if !keeps(Atom::Shape) && !keeps(Atom::Uniformity) {
            demand.nodes.truncate(1);
        }
    }
}

fn keep_sets(demand: &mut Demand, kept: &[Atom]) {
    let sets = std::mem::take(&mut demand.sets).into_iter().enumerate();
    for (index, mut set) in sets.filter(|(index, _)| {
        kept.iter()
            .any(|atom| matches!(atom, Atom::Set(of, _) if of == index))
    }) {
        let drops = |facet| !kept.contains(&Atom::Set(index, facet));
        if drops(Facet::Labels) {
            set.labels = Arc::default();
        }
        if drops(Facet::Keys) {
            set.keys.clear();
        }
        if drops(Facet::Location) {
            set.access = Access::Network;
        }
        if let (Strategy::Across { count, .. }, true) = (&mut set.strategy, drops(Facet::Count)) {
            *count = None;
        }
        if drops(Facet::Capacity) {
            (set.capacity, set.floor) = (Bytes::ZERO, Bytes::ZERO);
        }

        demand.sets.push(set);
    }
}
