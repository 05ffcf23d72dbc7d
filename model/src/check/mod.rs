//! Verifies a placement from its documents. It shares no code with the formulation.

mod available;
mod compute;
mod storage;
mod totals;

use crate::Result;
use crate::demand::Demand;
use crate::document::{Document, Kind};
use crate::formats::resource_set::FLUX_R;
use crate::formats::resource_set::Member;
use crate::machine::{Cluster, Holding};
use crate::plan::{Plan, Status};
use crate::request::Request;
use crate::syntax::hostlist;
use serde::Serialize;

/// Broken rules, and what is valid but poor.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Verdict {
    pub violations: Vec<Finding>,
    pub warnings: Vec<Finding>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    pub rule: Rule,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Rule {
    /// The plan answers another request, or none.
    Request,
    Nodes,
    /// What is inside the nodes.
    Resources,
    Exclusive,
    Uniformity,
    Constraints,
    /// Something that it takes is held already.
    Busy,
    Health,
    Nslots,
    Computes,
    /// `holds` understates what the job takes.
    Holds,
    Capacity,
    Size,
    Count,
    Labels,
    Colocation,
    Location,
    Stacking,
    Policy,
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Verdict {
    pub fn is_valid(&self) -> bool {
        self.violations.is_empty()
    }

    fn violate(&mut self, rule: Rule, message: String) {
        self.violations.push(Finding { rule, message });
    }

    fn warn(&mut self, rule: Rule, message: String) {
        self.warnings.push(Finding { rule, message });
    }

    /// One violation for all the hosts that break a rule in the same way, if any do.
    fn violate_on<'a>(
        &mut self,
        rule: Rule,
        hosts: impl IntoIterator<Item = &'a str>,
        fault: &str,
    ) {
        let hosts = hostlist::compress(hosts);
        if !hosts.is_empty() {
            self.violate(rule, format!("{hosts}: {fault}"));
        }
    }
}

/// One plan under examination.
struct Case<'a> {
    cluster: &'a Cluster,
    plan: &'a Plan,
    holding: &'a Holding,
    /// R's ranks, ascending.
    members: &'a [Member],
}

impl Case<'_> {
    fn name(&self, member: &Member) -> &str {
        &self.cluster.machine.nodes[member.node].name
    }
}

/// Checks a plan against the machine and, if one is given, the request. Also returns what it holds.
pub fn check(
    cluster: &Cluster,
    request: Option<&Request>,
    plan: &Plan,
) -> Result<(Verdict, Holding)> {
    let mut verdict = Verdict::default();
    let members = plan.members(&cluster.machine)?;
    let mut holding = plan.holding_of(&members, &cluster.machine)?;
    if !plan.status.is_placed() {
        verdict.violate(
            Rule::Request,
            format!("the plan is {} and places nothing", plan.status),
        );
        return Ok((verdict, holding));
    }
    if members.len() as u64 != plan.node_count() {
        verdict.violate(Rule::Nodes, "R has hosts that the site excludes".into());
    }
    let demand = request
        .map(|request| demand_of(cluster, request, plan, &mut verdict))
        .transpose()?
        .flatten();
    let matched = demand
        .as_ref()
        .map(|demand| storage::match_sets(demand, plan, &mut holding, &mut verdict))
        .unwrap_or_default();
    let case = Case {
        cluster,
        plan,
        holding: &holding,
        members: &members,
    };
    if demand.as_ref().is_none_or(|demand| demand.on.is_none()) {
        available::check_nodes(&case, &mut verdict);
    }
    if let Some(demand) = &demand {
        demand
            .refusals
            .iter()
            .for_each(|cause| verdict.violate(Rule::Policy, cause.message.clone()));
        compute::check(&case, demand, &mut verdict);
    }
    let mut storage = Verdict::default();
    available::check_rabbits(&case, &mut storage);
    storage::check(&case, demand.as_ref(), &matched, &mut storage);
    if plan.prediction {
        // Flux does break these rules, and a prediction has to show it.
        storage.warnings.append(&mut storage.violations);
        demand.inspect(|demand| available::check_chunks(&case, demand, &mut storage));
    }
    verdict.violations.append(&mut storage.violations);
    verdict.warnings.append(&mut storage.warnings);
    Ok((verdict, holding))
}

/// The demand that the plan claims to meet.
fn demand_of(
    cluster: &Cluster,
    request: &Request,
    plan: &Plan,
    verdict: &mut Verdict,
) -> Result<Option<Demand>> {
    let adjusted;
    let request = if plan.prediction == request.as_flux.is_some() {
        request
    } else {
        let mut other = request.clone();
        other.as_flux = plan.prediction.then_some(crate::request::CHUNKS);
        adjusted = other;
        &adjusted
    };
    if plan.is_bare() {
        return totals::likeliest_demand(cluster, request, plan);
    }
    let choices = request.choices();
    let allowed = plan.choices.len() == choices.len()
        && choices
            .iter()
            .zip(&plan.choices)
            .all(|(choice, &value)| choice.count.allows(value));
    let resolved = allowed.then(|| request.resolved(&plan.choices));
    let demand = if allowed {
        request.demand(cluster, &plan.choices)?
    } else {
        None
    };
    if demand.is_none()
        || !resolved
            .iter()
            .zip(&plan.resources)
            .all(|(asked, written)| same_tree(asked, written))
    {
        verdict.violate(
            Rule::Request,
            "the plan's resources are not a way to resolve the request's".into(),
        );
    }
    Ok(demand)
}

fn same_tree(asked: &[crate::request::Vertex], written: &[crate::request::Vertex]) -> bool {
    asked.len() == written.len()
        && asked.iter().zip(written).all(|(a, b)| {
            let parents = |vertex: &'_ crate::request::Vertex| {
                vertex
                    .across
                    .iter()
                    .map(|parent| (**parent).clone())
                    .collect::<Vec<_>>()
            };
            (&a.kind, &a.count, &a.unit) == (&b.kind, &b.count, &b.unit)
                && same_tree(&a.with, &b.with)
                && same_tree(&parents(a), &parents(b))
        })
}

/// The plans among `--plan` documents. A bare R and its Servers together make one.
pub fn plans_in(documents: &[Document]) -> Result<Vec<Plan>> {
    let mut plans = Vec::new();
    for document in documents
        .iter()
        .filter(|document| matches!(document.kind, Kind::Plan | Kind::Pack))
    {
        plans.extend(Plan::all_in(document)?);
    }
    let (whole, mut bare) = (
        documents
            .iter()
            .any(|document| matches!(document.kind, Kind::Plan | Kind::Pack)),
        Plan::empty("job", Status::Feasible),
    );
    // `--out` writes a plan's parts beside it.
    for document in documents
        .iter()
        .filter(|document| !(whole && document.in_directory))
    {
        match document.kind {
            Kind::Plan | Kind::Pack | Kind::OtherObject => {}
            Kind::Jobspec if document.in_directory => {}
            Kind::ResourceSet if bare.r.is_none() => bare.r = Some(document.typed(FLUX_R)?),
            Kind::Servers => bare
                .servers
                .push(document.typed("give the Servers as `kubectl get -o yaml` prints it")?),
            Kind::Computes => {
                bare.computes =
                    Some(document.typed("give the Computes as `kubectl get -o yaml` prints it")?)
            }
            _ => return Err(document.misplaced("a plan, or one R and its Servers")),
        }
    }
    let is_part_of = |plan: &Plan| {
        (bare.r.is_none() || bare.r == plan.r)
            && bare
                .servers
                .iter()
                .all(|servers| plan.servers.contains(servers))
    };
    if (bare.r.is_some() || !bare.servers.is_empty()) && !plans.iter().any(is_part_of) {
        plans.push(bare);
    }
    Ok(plans)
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
        all.violations.append(&mut verdict.violations);
        all.warnings.append(&mut verdict.warnings);
        cluster.take(holding);
    }
    Ok(all)
}
