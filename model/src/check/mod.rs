//! Verifies a placement from its documents. It shares no code with the formulation.
//!
//! Where each part lies is checked against the request's lowering, which the solver uses too.
//! The totals are checked against the request as it is written, without that lowering.

mod available;
mod claim;
mod compute;
mod documents;
mod form;
mod nodes;
mod servers;
mod stacking;
mod storage;
mod totals;
mod tree;
mod verdict;
mod written;

pub use documents::plans_in;
pub use verdict::{Finding, Rule, Verdict};

use crate::Result;
use crate::formats::resource_set::{Entry, Member};
use crate::machine::{ChassisId, Cluster, Holding, Node, NodeId, Share};
use crate::plan::Plan;
use crate::request::Request;
use crate::syntax::summed;
use claim::Claim;

use servers::Match;
use std::borrow::Cow;

/// One plan under examination.
struct Case<'a> {
    cluster: &'a Cluster,
    plan: &'a Plan,
    holding: &'a Holding,
    /// R's ranks, ascending.
    members: &'a [Member],
    /// The job's chassis in order, each with its number of the job's compute nodes.
    hosts: &'a [(ChassisId, u64)],
}

impl Case<'_> {
    /// The node that stands for all of a member's.
    fn like(&self, member: &Member) -> &Node {
        self.cluster.machine.like(member.nodes)
    }

    fn name(&self, node: NodeId) -> &str {
        &self.cluster.machine.nodes[node].name
    }

    fn names(&self, member: &Member) -> impl Iterator<Item = &str> + use<'_> {
        member.nodes.nodes().map(|node| self.name(node))
    }

    /// The nodes that are not all up, free and linked, and some beside them.
    fn touched(&self) -> impl Iterator<Item = NodeId> {
        let stretches = self.members.iter().map(|member| member.nodes);
        let touched = stretches.filter(|&nodes| !self.cluster.are_untouched(nodes));
        touched.flat_map(|nodes| nodes.nodes())
    }

    fn entries(&self) -> &[Entry] {
        self.plan.r.as_ref().map_or(&[], |r| &r.execution.entries)
    }

    /// The cores and GPUs that R lists for one of its ranks.
    fn listed(&self, member: &Member) -> Share {
        Share::from(&self.entries()[member.entry].children)
    }

    fn compute_nodes(&self) -> u64 {
        self.hosts.iter().map(|(_, nodes)| nodes).sum()
    }

    fn has_nodes_in(&self, chassis: ChassisId) -> bool {
        self.hosts
            .binary_search_by_key(&chassis, |(host, _)| *host)
            .is_ok()
    }
}

fn node_count(members: &[Member]) -> u64 {
    members.iter().map(|member| member.nodes.count()).sum()
}

fn hosts_of(members: &[Member], cluster: &Cluster) -> Vec<(ChassisId, u64)> {
    let computes = |member: &Member| {
        let node = cluster.machine.like(member.nodes);
        (
            node.chassis,
            if node.is_rabbit {
                0
            } else {
                member.nodes.count()
            },
        )
    };
    summed(members.iter().map(computes).collect())
}

/// Checks a plan against the machine and, if one is given, the request. Also returns what it holds.
pub fn check(
    cluster: &Cluster,
    request: Option<&Request>,
    plan: &Plan,
) -> Result<(Verdict, Holding)> {
    let cluster = &*request.map_or(Cow::Borrowed(cluster), |request| {
        request.without_own_storage(cluster)
    });
    let mut verdict = Verdict::default();
    let members = plan.members(&cluster.machine)?;
    let hosts = hosts_of(&members, cluster);
    let mut holding = plan.holding_of(&members, &cluster.machine)?;
    if !plan.status.is_placed() {
        let fault = format!("the plan is {} and places nothing", plan.status);
        verdict.violate(Rule::Request, fault);
        return Ok((verdict, holding));
    }
    if node_count(&members) != plan.node_count() {
        verdict.violate(Rule::Nodes, "R has hosts that the site excludes".into());
    }
    let claim = match request {
        Some(request) => {
            let case = Case {
                cluster,
                plan,
                holding: &holding,
                members: &members,
                hosts: &hosts,
            };
            Claim::of(&case, request, &mut verdict)?
        }
        None => None,
    };
    let matches = match &claim {
        Some(claim) => servers::match_sets(&claim.demand, plan, &mut holding, &mut verdict),
        None => Vec::new(),
    };
    let case = Case {
        cluster,
        plan,
        holding: &holding,
        members: &members,
        hosts: &hosts,
    };
    if claim.as_ref().is_none_or(|claim| claim.demand.on.is_none()) {
        available::check_nodes(&case, &mut verdict);
    }
    if let Some(claim) = &claim {
        for cause in &claim.demand.refusals {
            verdict.violate(Rule::Policy, cause.message.clone());
        }
        compute::check(&case, claim, &mut verdict);
    }
    check_storage(&case, claim.as_ref(), &matches, &mut verdict);
    Ok((verdict, holding))
}

fn check_storage(
    case: &Case<'_>,
    claim: Option<&Claim<'_>>,
    matches: &[Match<'_>],
    verdict: &mut Verdict,
) {
    let known = verdict.violations.len();
    form::check(case.plan, verdict);
    available::check_rabbits(case, verdict);
    storage::check(case, claim, matches, verdict);
    if let Some(claim) = claim {
        written::storage::check_charges(case, &claim.written, claim.demand.on.is_some(), verdict);
    }
    if case.plan.prediction {
        // Flux does break these rules, and a prediction has to show it.
        verdict.warnings.extend(verdict.violations.drain(known..));
        if let Some(claim) = claim {
            available::check_chunks(case, &claim.demand, verdict);
        }
    }
}

/// Checks plans that are to run together: each against the machine and the plans before it.
pub fn check_together<'a>(
    cluster: &Cluster,
    plans: impl ExactSizeIterator<Item = (Option<&'a Request>, &'a Plan)>,
) -> Result<Verdict> {
    let (mut cluster, mut all, several) = (cluster.clone(), Verdict::default(), plans.len() > 1);
    for (request, plan) in plans {
        if plan.is_bare() {
            // Servers that Flux has written are in the site's dump too, and count once.
            plan.servers
                .iter()
                .for_each(|servers| cluster.release_object(&servers.metadata.name));
        }
        let (mut verdict, holding) = check(&cluster, request, plan)?;
        if several {
            verdict
                .violations
                .iter_mut()
                .chain(&mut verdict.warnings)
                .for_each(|finding| {
                    finding.message = format!("{}: {}", plan.name, finding.message)
                });
        }
        all.append(verdict);
        cluster.take(holding);
    }
    Ok(all)
}
