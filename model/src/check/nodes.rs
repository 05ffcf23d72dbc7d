//! Whether each node gives what the plan's `placement` puts on it.

use super::tree::Tree;
use super::{Rule, Verdict};
use crate::demand::Inside;
use crate::formats::resource_set::Member;
use crate::machine::{Hardware, Share};
use crate::plan::Seats;
use itertools::Itertools;
use rustc_hash::FxHashMap;
use std::collections::BTreeMap;

type Fault = (Rule, &'static str);

impl Tree<'_> {
    pub fn check_nodes(&self, verdict: &mut Verdict) {
        let case = self.case;
        let held: FxHashMap<_, _> = case
            .holding
            .shared_nodes
            .iter()
            .map(|(node, share)| (*node, &**share))
            .collect();
        let mut faults: BTreeMap<&str, (Rule, Vec<&str>)> = BTreeMap::new();
        let mut last = None;
        for seats in self.seats.chunk_by(|a, b| a.0 == b.0) {
            let member = &case.members[seats[0].0];
            let (node, share) = (case.like(member), held.get(&member.nodes.first()).copied());
            // Neighbouring nodes are mostly alike, and then so is the finding.
            let likeness = (seats.len() == 1).then(|| {
                (
                    seats[0].1,
                    member.entry,
                    node.hardware,
                    node.is_rabbit,
                    share,
                )
            });
            let fault = match last {
                Some((known, fault)) if likeness.is_some() && known == likeness => fault,
                _ => self.check_node(member, seats, share).err(),
            };
            last = Some((likeness, fault));
            if let Some((rule, fault)) = fault {
                faults
                    .entry(fault)
                    .or_insert((rule, Vec::new()))
                    .1
                    .extend(case.names(member));
            }
        }
        faults
            .into_iter()
            .for_each(|(fault, (rule, hosts))| verdict.violate_on(rule, hosts, fault));
    }

    /// `held` is what the plan holds of the node; `None` for all of it.
    fn check_node(
        &self,
        member: &Member,
        seats: &[(usize, usize)],
        held: Option<&Share>,
    ) -> Result<(), Fault> {
        let (machine, demand) = (&self.case.cluster.machine, self.demand);
        let (node, hardware) = (
            self.case.like(member),
            machine.hardware_of(member.nodes.first()),
        );
        let listed = self.case.listed(member);
        let seats: Vec<_> = seats.iter().map(|&(_, entry)| self.entry(entry)).collect();
        let all = self.taken(hardware, &seats)?;
        let needs = seats
            .iter()
            .filter_map(|seats| Some((demand.nodes.get(seats.need)?, seats.instances)));
        let served = needs.clone().count();
        let exclusive = needs.clone().any(|(need, _)| need.exclusive);
        let distinct = needs.clone().filter(|(need, _)| !need.floating);
        let fault = if needs
            .clone()
            .any(|(need, _)| need.on_rabbit != node.is_rabbit)
        {
            (
                Rule::Nodes,
                "a node stands in for a storage_node, or the reverse",
            )
        } else if distinct.clone().any(|(_, instances)| instances != 1)
            || !distinct.map(|(need, _)| need.family).all_unique()
        {
            (Rule::Nodes, "it stands for two instances of one vertex")
        } else if !demand.per_node.is_empty() && !node.is_rabbit && served == seats.len() {
            (Rule::Resources, "it lacks the job's per-node storage")
        } else if !hardware.all_of(0).covers(&all) {
            (Rule::Resources, "it is given more than it has")
        } else if exclusive && served > 1 {
            (
                Rule::Exclusive,
                "two vertices of the job share this exclusive node",
            )
        } else {
            return check_records(hardware, exclusive, &all, &listed, held);
        };
        Err(fault)
    }

    /// All that the seats on one node take, if each has its own and enough.
    fn taken(&self, hardware: &Hardware, seats: &[&Seats]) -> Result<Share, Fault> {
        let mut all = Share::default();
        for seat in seats {
            let share = Share {
                cores: seat.cores.clone(),
                gpus: seat.gpus.clone(),
                pools: seat.pools.clone(),
            };
            if !share.cores.is_disjoint(&all.cores) || !share.gpus.is_disjoint(&all.gpus) {
                return Err((
                    Rule::Resources,
                    "two vertices of the job share a core or a GPU",
                ));
            }
            let need = self.demand.nodes.get(seat.need);
            let inside = need.map_or(&self.demand.per_node, |need| &need.inside);
            if !has_inside(hardware, &share, 0, inside, seat.instances) {
                return Err((
                    Rule::Resources,
                    "it is given less than the request has in a node or slot",
                ));
            }
            all.add(&share);
        }
        Ok(all)
    }
}

/// Whether R and `holds` record what the job takes of a node.
fn check_records(
    hardware: &Hardware,
    exclusive: bool,
    taken: &Share,
    listed: &Share,
    held: Option<&Share>,
) -> Result<(), Fault> {
    if exclusive && !hardware.is_all_of(listed) {
        Err((
            Rule::Exclusive,
            "R does not list all the cores and GPUs of this exclusive node",
        ))
    } else if exclusive && held.is_some() {
        Err((Rule::Holds, "the exclusive node is not in `holds`"))
    } else if !exclusive && (taken.cores != listed.cores || taken.gpus != listed.gpus) {
        Err((
            Rule::Resources,
            "R does not list exactly the cores and GPUs that the job takes",
        ))
    } else if held.is_some_and(|held| !held.covers(taken)) {
        Err((
            Rule::Holds,
            "`holds` has less of its pools than the job takes",
        ))
    } else {
        Ok(())
    }
}

/// Whether a share has, within a domain, the totals and the domains that `times` of `inside` take.
fn has_inside(
    hardware: &Hardware,
    share: &Share,
    domain: usize,
    inside: &Inside,
    times: u64,
) -> bool {
    let has_totals = inside
        .totals()
        .iter()
        .all(|(kind, amount)| hardware.amount(share, domain, kind) >= amount.saturating_mul(times));
    has_totals
        && inside.domains.iter().all(|need| {
            let candidates = (domain + 1..hardware.domains.len()).filter(|&inner| {
                hardware.domains[inner].kind == need.kind && hardware.contains(domain, inner)
            });
            let served = candidates.filter(|&inner| {
                (!need.exclusive || share.covers(&hardware.all_of(inner)))
                    && has_inside(hardware, share, inner, &need.inside, 1)
            });
            served.count() as u64 >= need.count.saturating_mul(times)
        })
}
