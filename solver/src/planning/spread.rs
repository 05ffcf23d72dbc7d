//! Places chosen jobs so that heavy and light ones share chassis.

use super::member::Member;
use super::packing::{Packing, Within};
use super::promises::{Needs, Promises};
use crate::rabbit::Allowance;
use itertools::Itertools;
use rayon::prelude::*;
use std::cmp::Reverse;
use warren_model::{Bytes, Cluster};

/// How [`Packing::spread`] goes about it.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Spread {
    /// Each job leaves what later ones need. Otherwise it takes its best place.
    pub balances: bool,
    pub layout: Layout,
    /// It ends at the first job that does not fit.
    pub needs_all: bool,
}

/// The allocation counts and choices that a job may have.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub(super) enum Layout {
    /// Those that it has alone.
    Own,
    #[default]
    Nearest,
    /// Open data sets take as many rabbits as they can, and so as little of each.
    Widest,
}

impl Packing<'_> {
    /// Places these copies, the hardest first. Returns whether all fit.
    pub fn spread(&mut self, copies: &[u64], how: Spread) -> bool {
        if self.deadline.has_passed() {
            return false;
        }
        let members = self.members;
        let chosen = copies.iter().positions(|&copies| copies > 0);
        let hardness = |&index: &usize| {
            let member = &members[index];
            let each = member.candidate.form().bytes_per_node();
            let targets = member.bytes() - member.per_compute_bytes();
            let largest = if how.balances {
                targets
            } else {
                Bytes(targets.0 / member.nodes().max(1)).max(each)
            };
            Reverse((member.is_whole_nodes(), largest, each, member.nodes()))
        };
        let (plain, others): (Vec<_>, Vec<_>) = chosen
            .sorted_by_cached_key(hardness)
            .partition(|&index| members[index].candidate.is_plain(&self.cluster));
        // Jobs that share nodes would break up idle ones, so where those are short they get what is left.
        let nodes = members.iter().zip(copies);
        let nodes = nodes.map(|(member, &copies)| member.nodes().saturating_mul(copies));
        let has_nodes_to_spare =
            nodes.fold(0, u64::saturating_add) < self.cluster.idle_nodes() / 10 * 9;
        let (first, last): (Vec<_>, Vec<_>) = others.into_iter().partition(|&index| {
            has_nodes_to_spare || members[index].is_whole_nodes() || members[index].is_confined()
        });
        let each = members.iter().zip(copies);
        let mut later: Bytes = each
            .map(|(member, &n)| member.per_compute_bytes() * n)
            .sum();
        let placed = self.in_turn(&first, copies, how, |packing, index| {
            later = later - members[index].per_compute_bytes();
            packing.place_leaving(
                index,
                if how.balances { later } else { Bytes::ZERO },
                how.layout,
            )
        });
        let unbalanced =
            |packing: &mut Self, index| packing.place_as(index, how.layout, Within::default());
        placed
            && match how.balances {
                true => self.place_promised(&plain, copies, how),
                false => self.in_turn(&plain, copies, how, unbalanced),
            }
            && self.in_turn(&last, copies, how, unbalanced)
            && self.copies == copies
    }

    /// Returns whether to go on.
    fn in_turn(
        &mut self,
        order: &[usize],
        copies: &[u64],
        how: Spread,
        mut place: impl FnMut(&mut Self, usize) -> bool,
    ) -> bool {
        const BATCH: usize = 64;
        let (members, deadline) = (self.members, self.deadline);
        order.chunks(BATCH).all(|batch| {
            // These do not depend on each other, as placements do.
            batch
                .par_iter()
                .for_each(|&index| _ = members[index].alone(deadline));
            let mut goes_on =
                |&index: &usize| (0..copies[index]).all(|_| place(self, index)) || !how.needs_all;
            batch.iter().all(&mut goes_on) && !deadline.has_passed()
        })
    }

    /// Sets aside bytes for every node first. Other allocations take what that leaves, if need be in many small parts.
    fn place_promised(&mut self, order: &[usize], copies: &[u64], how: Spread) -> bool {
        let jobs = self.members.iter().map(|member| &*member.candidate);
        let needs = Needs::of(jobs.zip(copies.iter().copied()), &self.cluster);
        let Some(promises) = needs.promise(&self.cluster, how.needs_all, self.deadline) else {
            return false;
        };
        let attempt = |layout| {
            let (mut packing, mut promises) = (self.clone(), promises.clone());
            let redeem = |packing: &mut Self, index| packing.redeem(index, &mut promises, layout);
            (packing.in_turn(order, copies, how, redeem), packing)
        };
        let (mut goes_on, mut best) = attempt(how.layout);
        let may_widen = |&index: &usize| {
            best.copies[index] < copies[index] && self.members[index].candidate.may_depart()
        };
        if how.layout == Layout::Nearest && order.iter().any(may_widen) {
            let widest = attempt(Layout::Widest);
            if widest.1.value() > best.value() {
                (goes_on, best) = widest;
            }
        }
        *self = best;
        goes_on
    }

    /// Places one copy on the nodes that it was promised, or else on any that no other job was.
    fn redeem(&mut self, index: usize, promises: &mut Promises, layout: Layout) -> bool {
        let member = &self.members[index];
        let own = promises.redeem(
            index,
            member.candidate.form().bytes_per_node(),
            member.nodes(),
        );
        let rest = promises.rest(&self.cluster);
        let own = own.map(|own| {
            let with = |(rest, nodes): (&Allowance, u64)| Allowance { nodes, ..*rest };
            rest.iter().zip(own).map(with).collect_vec()
        });
        let mut choices = own.iter().chain([&rest]);
        choices.any(|allowances| self.place_as(index, layout, Within::allowances(allowances)))
    }

    /// Places one copy, leaving as much of `later` as it can beside the nodes that stay idle.
    fn place_leaving(&mut self, index: usize, later: Bytes, layout: Layout) -> bool {
        let member = &self.members[index];
        let idle = self.cluster.idle_nodes().saturating_sub(member.nodes());
        let each = |part: f64| Bytes((later.0 as f64 / idle.max(1) as f64 * part) as u64);
        let tight = if layout == Layout::Nearest {
            Layout::Own
        } else {
            layout
        };
        let has_left = match member {
            _ if later == Bytes::ZERO || member.bytes() == Bytes::ZERO => false,
            _ if member.is_whole_nodes() => [1.0, 0.9, 0.75, 0.5, 0.25].into_iter().any(|part| {
                self.place_as(
                    index,
                    tight,
                    Within {
                        reserve: each(part),
                        allowances: &[],
                    },
                )
            }),
            // It need take no idle node, so it goes where those can use the bytes least.
            _ => [2.0, 1.0].into_iter().any(|part| {
                let allowances = beside_idle_nodes(&self.cluster, each(part));
                self.place_as(index, tight, Within::allowances(&allowances))
            }),
        };
        has_left || self.place_as(index, layout, Within::default())
    }

    /// Places the same jobs afresh without balancing, and keeps that if they all fit on fewer chassis.
    pub fn regroup(&mut self, cluster: &Cluster) {
        if self.chassis_used() <= self.chassis_fewest() {
            return;
        }
        let mut afresh = Self::new(self.members, cluster, self.deadline.share(0.5));
        let how = Spread {
            layout: Layout::Own,
            needs_all: true,
            ..Spread::default()
        };
        if afresh.spread(&self.copies, how) && afresh.chassis_used() < self.chassis_used() {
            (self.cluster, self.placed) = (afresh.cluster, afresh.placed);
        }
    }
}

impl Member {
    fn is_confined(&self) -> bool {
        let form = self.candidate.form();
        !form.groups.is_empty() || !form.filters.is_empty() || !form.mounts.is_empty()
    }
}

/// The bytes that are left once every idle node has `each`.
fn beside_idle_nodes(cluster: &Cluster, each: Bytes) -> Vec<Allowance> {
    let left = |id| Allowance {
        nodes: u64::MAX,
        bytes: cluster.free_bytes(id) - each * cluster.state(id).idle.into(),
    };
    cluster.machine.chassis.indices().map(left).collect()
}
