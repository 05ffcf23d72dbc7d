//! Which Servers answers which of a request's file systems.

use super::{Rule, Verdict};
use crate::demand::{AllocationSet, Demand, FileSystem};
use crate::machine::Holding;
use crate::plan::Plan;
use crate::syntax::counted;
use itertools::Itertools;

/// A set of the request and the allocation of the plan that answers it.
pub(super) struct Match<'a> {
    pub set: &'a AllocationSet,
    pub allocation: usize,
}

/// Pairs the request's sets with the plan's, and gives the plan's the keys that the request states.
pub(super) fn match_sets<'a>(
    demand: &'a Demand,
    plan: &Plan,
    holding: &mut Holding,
    verdict: &mut Verdict,
) -> Vec<Match<'a>> {
    let systems = &demand.file_systems;
    let name = |index: &usize| &plan.servers[*index].metadata.name;
    let is_unclaimed = |index: &usize| systems.iter().all(|other| other.name != *name(index));
    let mut unused: Vec<usize> = (0..plan.servers.len()).collect();
    let mut matches = Vec::new();
    for system in systems {
        let named = unused.iter().position(|index| *name(index) == system.name);
        match named.or_else(|| unused.iter().position(is_unclaimed)) {
            Some(at) => matches.extend(pair(system, plan, unused.remove(at), holding, verdict)),
            None => verdict.violate(
                Rule::Count,
                format!("there is no Servers for {}", system.title()),
            ),
        }
    }
    let any_will_do = plan.is_bare() && systems.is_empty();
    if !unused.is_empty() && !any_will_do {
        let extra = counted(unused.len() as u64, "Servers object");
        verdict.violate(
            Rule::Count,
            format!("the request has no storage for {extra}"),
        );
    }
    matches
}

/// Pairs the sets of one file system with those of the plan's Servers at `index`.
fn pair<'a>(
    system: &'a FileSystem,
    plan: &Plan,
    index: usize,
    holding: &mut Holding,
    verdict: &mut Verdict,
) -> Vec<Match<'a>> {
    let servers = &plan.servers[index];
    let (name, written) = (&servers.metadata.name, &servers.spec.allocation_sets);
    let asked = system.sets.iter().map(|set| &set.label);
    let found = written.iter().map(|set| &set.label);
    if !asked.clone().sorted().eq(found.clone().sorted()) {
        let (title, asked, found) = (system.title(), asked.format(", "), found.format(", "));
        let fault = format!("{title} needs the sets {asked}, but its Servers has {found}");
        verdict.violate(Rule::Count, fault);
        return Vec::new();
    }
    if !plan.is_bare() && plan.holds.lifetimes.get(name) != Some(&system.lifetime) {
        verdict.violate(
            Rule::Holds,
            format!("`holds` does not have the lifetime of {name}"),
        );
    }
    let before = plan.servers[..index].iter();
    let first: usize = before.map(|other| other.spec.allocation_sets.len()).sum();
    let mut positions: Vec<usize> = (0..written.len()).collect();
    let mut matches = Vec::new();
    for set in &system.sets {
        let label = &set.label;
        let at = positions.iter().position(|&at| written[at].label == *label);
        let allocation = first + positions.remove(at.unwrap_or(0));
        let keys = &mut holding.allocations[allocation].keys;
        if *keys != set.keys && !plan.is_bare() {
            let fault = format!("`holds` does not have the colocation keys of {name} {label}");
            verdict.violate(Rule::Holds, fault);
        }
        keys.clone_from(&set.keys);
        matches.push(Match { set, allocation });
    }
    matches
}
