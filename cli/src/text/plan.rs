//! A plan, a refusal and a verdict.

use super::{Parts, Table, brief};
use itertools::Itertools;
use std::cmp::Reverse;
use warren_model::check::{Finding, Verdict};
use warren_model::demand::TierLocation;
use warren_model::formats::servers::ServersSet;
use warren_model::machine::Machine;
use warren_model::machine::describe_amount;
use warren_model::plan::{Stop, Why};
use warren_model::syntax::{IdSet, counted, grouped, hostlist};
use warren_model::{Cluster, Plan, Status};

pub fn plan(cluster: &Cluster, plan: &Plan) -> String {
    plan_parts(cluster, plan).text()
}

fn hosts(machine: &Machine, ranks: &IdSet) -> String {
    brief(machine.hostlist(ranks.iter().filter_map(|rank| machine.ranked(rank))))
}

/// The number of chassis that hold a plan's nodes.
pub(super) fn chassis(machine: &Machine, plan: &Plan) -> u64 {
    let members = plan.members(machine).unwrap_or_default().into_iter();
    members
        .map(|member| machine.like(member.nodes).chassis)
        .unique()
        .count() as u64
}

/// What `busy`, `never` and `unknown` mean.
pub(super) fn refusal(status: Status, stopped: Option<Stop>, subject: &str) -> String {
    match (status, stopped) {
        (Status::Busy, _) => {
            format!("busy: {subject} once running jobs end and down hardware returns")
        }
        (Status::Never, _) => "never: it does not fit this machine, even when idle".into(),
        (_, Some(stop)) => format!("unknown: {}", cut_short(stop, "any verdict")),
        (_, None) => "unknown: the search stopped before any verdict".into(),
    }
}

pub(super) fn cut_short(stop: Stop, goal: &str) -> String {
    let remedy = if stop == Stop::Time {
        "; raise --time-limit"
    } else {
        ""
    };
    format!("{stop} before {goal}{remedy}")
}

pub fn plan_parts(cluster: &Cluster, plan: &Plan) -> Parts {
    let machine = &cluster.machine;
    let mut headline = match (plan.status, &plan.r) {
        (status, _) if !status.is_placed() => refusal(status, plan.stopped, "it fits"),
        (status, None) => format!("{status}: no nodes"),
        (status, Some(r)) => {
            let slots = counted(r.execution.nslots.unwrap_or(0), "task slot");
            format!(
                "{status}: {} in {}, {slots}",
                counted(plan.node_count(), "node"),
                counted(chassis(machine, plan), "chassis")
            )
        }
    };
    if let (Status::Feasible, Some(stop)) = (plan.status, plan.stopped) {
        headline += &format!(" (valid, but {})", cut_short(stop, "it was proven best"));
    }
    if plan.prediction {
        headline += " (a prediction of today's Flux)";
    }
    let chosen = plan
        .resources
        .iter()
        .flatten()
        .filter(|_| !plan.choices.is_empty())
        .map(|vertex| [vertex.to_string()]);
    let tables = [
        Table::list("Chosen", chosen),
        nodes(machine, plan),
        slots(plan),
        pools(machine, plan),
        storage(plan),
        tiers(plan),
    ];
    Parts::new(headline)
        .with(tables)
        .with(plan.why.iter().flat_map(why))
        .with([Table::list(
            "Notes",
            plan.notes.iter().map(|note| [note.clone()]),
        )])
}

fn nodes(machine: &Machine, plan: &Plan) -> Table {
    let or_none = |ids: &IdSet| {
        if ids.is_empty() {
            "-".into()
        } else {
            brief(ids)
        }
    };
    let entries = plan
        .r
        .iter()
        .flat_map(|r| &r.execution.entries)
        .sorted_by_key(|entry| Reverse(entry.rank.len()));
    let rows = entries.map(|entry| {
        [
            grouped(entry.rank.len()),
            hosts(machine, &entry.rank),
            or_none(&entry.children.core),
            or_none(&entry.children.gpu),
        ]
    });
    Table::new("Nodes", ["nodes", "hosts", "cores", "GPUs"], rows).showing(6)
}

/// Slots, unless each node simply holds one.
fn slots(plan: &Plan) -> Table {
    let is_plain = plan
        .slots
        .values()
        .flatten()
        .all(|entry| entry.count == 1 && entry.spanning.is_none());
    let rows = plan
        .slots
        .iter()
        .filter(|_| !is_plain)
        .flat_map(|(label, entries)| {
            let (spanning, within): (Vec<_>, Vec<_>) =
                entries.iter().partition(|entry| entry.spanning.is_some());
            let by_count = within
                .into_iter()
                .into_grouping_map_by(|entry| Reverse(entry.count))
                .fold(0, |nodes, _, entry| nodes + entry.ranks.len());
            let spread = by_count
                .into_iter()
                .sorted()
                .map(|(Reverse(count), nodes)| {
                    format!(
                        "{count} on {}{}",
                        if nodes > 1 { "each of " } else { "" },
                        counted(nodes, "node")
                    )
                });
            let spans = spanning
                .iter()
                .filter_map(|entry| entry.spanning)
                .unique()
                .count() as u64;
            let spans = (spans > 0).then(|| {
                format!(
                    "{spans} over {}",
                    counted(
                        spanning
                            .iter()
                            .flat_map(|entry| entry.ranks.iter())
                            .unique()
                            .count() as u64,
                        "node"
                    )
                )
            });
            spread
                .chain(spans)
                .map(move |spread| [label.to_string(), spread])
        });
    Table::new("Slots", ["slot", "how many"], rows).showing(6)
}

fn pools(machine: &Machine, plan: &Plan) -> Table {
    let in_nodes = plan
        .holds
        .pools
        .iter()
        .filter(|hold| hold.group.is_none())
        .flat_map(|hold| {
            hold.ranks
                .iter()
                .map(move |rank| ((rank, &hold.kind), hold.amount))
        });
    let by_amount = in_nodes
        .into_grouping_map()
        .sum()
        .into_iter()
        .map(|((rank, kind), amount)| ((kind, amount), rank))
        .into_group_map();
    let in_nodes =
        by_amount
            .into_iter()
            .sorted_by_key(|(key, _)| *key)
            .map(|((kind, amount), ranks)| {
                [
                    describe_amount(machine, kind, amount),
                    format!("each of {}", hosts(machine, &ranks.into_iter().collect())),
                ]
            });
    let in_groups = plan.holds.pools.iter().filter_map(|hold| {
        Some([
            describe_amount(machine, &hold.kind, hold.amount),
            hold.group.as_ref()?.to_string(),
        ])
    });
    let groups = (!plan.holds.groups.is_empty()).then(|| {
        [
            "everything".into(),
            brief(hostlist::compress(
                plan.holds.groups.iter().map(|name| &**name),
            )),
        ]
    });
    Table::new(
        "Also held",
        ["also holds", "in"],
        in_nodes.chain(in_groups).chain(groups),
    )
    .showing(6)
}

/// `16 each on rabbit[1-4]; 3 on rabbit5`.
fn spread(set: &ServersSet) -> String {
    let by_count = set
        .storage
        .iter()
        .map(|entry| (Reverse(entry.allocation_count), &*entry.name))
        .into_group_map();
    let fewest_and_most = by_count.keys().map(|count| count.0).minmax().into_option();
    let list = |names: Vec<&str>| brief(hostlist::compress(names));
    match fewest_and_most {
        Some((1, 1)) | None => list(set.storage.iter().map(|entry| &*entry.name).collect()),
        Some((fewest, most)) if by_count.len() > 3 => format!(
            "{fewest} to {most} each on {}",
            list(set.storage.iter().map(|entry| &*entry.name).collect())
        ),
        _ => by_count
            .into_iter()
            .sorted()
            .map(|(Reverse(count), names)| {
                format!(
                    "{count} {}on {}",
                    if names.len() > 1 { "each " } else { "" },
                    list(names)
                )
            })
            .join("; "),
    }
}

fn storage(plan: &Plan) -> Table {
    let sets = plan.servers.iter().flat_map(|servers| {
        servers
            .spec
            .allocation_sets
            .iter()
            .map(move |set| (&servers.metadata.name, set))
    });
    let rows = sets.map(|(name, set)| {
        [
            name.to_string(),
            set.label.to_string(),
            format!("{} x {}", grouped(set.count()), set.allocation_size),
            spread(set),
        ]
    });
    Table::new(
        "Storage",
        ["Servers", "set", "allocations", "rabbits"],
        rows,
    )
    .showing(24)
}

fn tiers(plan: &Plan) -> Table {
    let rows = plan.tiers.iter().map(|tier| {
        let place = match tier.location {
            TierLocation::NodeDrive => "on each node's drive",
            TierLocation::NodeRabbit => "for each node, on its rabbit",
            TierLocation::ChassisRabbit => "on each chassis's rabbit",
            TierLocation::AnyRabbits => "of Lustre",
        };
        let staged = ["stage-in", "stage-out"]
            .into_iter()
            .filter(|key| tier.others.contains_key(*key))
            .join(", ");
        [
            tier.label.to_string(),
            tier.mode.clone().unwrap_or("-".into()),
            format!("{} {place}", tier.capacity),
            staged,
        ]
    });
    Table::new("Tiers", ["tier", "mode", "holds", "staging"], rows)
}

pub(super) fn why(why: &Why) -> [Table; 3] {
    [
        Table::list(
            if why.causes.len() > 1 { "These cannot all hold" } else { "Cause" },
            why.causes.iter().map(|cause| [cause.constraint.to_string(), cause.message.clone()]),
        ),
        Table::list("What would fit", why.fixes.iter().map(|fix| [fix.message.clone()])),
        Table::list(
            "Incomplete",
            why.incomplete.then(|| {
                ["a search was cut short, so a cause may be needless, and a fix missing or not the nearest".into()]
            }),
        ),
    ]
}

pub fn verdict(verdict: &Verdict, without_request: bool) -> String {
    let unchecked = without_request
        .then(|| ["no request was given, so the plan was checked only against the machine".into()]);
    verdict_parts(verdict)
        .with([Table::list("Notes", unchecked)])
        .text()
}

pub fn verdict_parts(verdict: &Verdict) -> Parts {
    let (violations, warnings) = (
        counted(verdict.violations.len() as u64, "violation"),
        counted(verdict.warnings.len() as u64, "warning"),
    );
    let list = |title, findings: &[Finding]| {
        Table::list(
            title,
            findings
                .iter()
                .map(|finding| [finding.rule.to_string(), finding.message.clone()]),
        )
        .showing(30)
    };
    let headline = if verdict.is_valid() {
        format!("valid: {warnings}")
    } else {
        format!("invalid: {violations}, {warnings}")
    };
    Parts::new(headline).with([
        list("Violations", &verdict.violations),
        list("Warnings", &verdict.warnings),
    ])
}
