//! What can be wrong with a Servers object, whatever request it answers.

use super::{Rule, Verdict};
use crate::demand::Target;
use crate::formats::servers::{Servers, ServersSet};
use crate::plan::Plan;
use crate::syntax::hostlist;
use itertools::Itertools;
use rustc_hash::{FxBuildHasher, FxHashSet};

/// More metadata targets than this make Lustre slower, not faster.
const MOST_MDTS: u64 = 50;

pub(super) fn check(plan: &Plan, verdict: &mut Verdict) {
    for servers in &plan.servers {
        let (name, sets) = (&servers.metadata.name, &servers.spec.allocation_sets);
        if sets.is_empty() {
            let fault = "has no allocation sets, so it places nothing";
            verdict.warn(Rule::Count, format!("{} {fault}", title(servers)));
        }
        for set in sets {
            for fault in faults(set) {
                let message = format!("{name} {}: {fault}", set.label);
                verdict.violate(Rule::Count, message.trim_start().into());
            }
        }
        check_mdts(servers, verdict);
    }
}

fn title(servers: &Servers) -> &str {
    match &*servers.metadata.name {
        "" => "the Servers",
        name => name,
    }
}

fn faults(set: &ServersSet) -> Vec<String> {
    if set.count() == 0 {
        return vec!["it has no allocation on any rabbit".into()];
    }
    let entries = set.storage.iter();
    let mut seen = FxHashSet::with_capacity_and_hasher(set.storage.len(), FxBuildHasher);
    let again = entries
        .clone()
        .map(|entry| &*entry.name)
        .filter(|name| !seen.insert(*name));
    let twice = hostlist::compress(again.sorted().dedup());
    let idle = entries.filter(|entry| entry.allocation_count == 0);
    let idle = hostlist::compress(idle.map(|entry| &*entry.name));
    [
        (
            twice,
            "more than once, where one entry must hold the whole count",
        ),
        (idle, "with a count of 0, which DWS refuses"),
    ]
    .into_iter()
    .filter(|(rabbits, _)| !rabbits.is_empty())
    .map(|(rabbits, fault)| format!("it lists {rabbits} {fault}"))
    .collect()
}

fn check_mdts(servers: &Servers, verdict: &mut Verdict) {
    let sets = servers.spec.allocation_sets.iter();
    let mdts = sets.filter(|set| Target::of(&set.label) == Some(Target::Mdt));
    let count: u64 = mdts.map(ServersSet::count).sum();
    if count > MOST_MDTS {
        let fault = format!("has {count} MDTs, and more than {MOST_MDTS} slow Lustre down");
        verdict.warn(Rule::Count, format!("{} {fault}", title(servers)));
    }
}
