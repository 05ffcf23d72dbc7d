//! Remarks on a job that fits: why its counts, what is remote, what is wasted, what Flux would do.

use super::causes::set_title;
use crate::choices::{Found, Miss, Search, refuted};
use crate::deadline::Deadline;
use itertools::Itertools;
use std::collections::BTreeMap;
use warren_model::demand::{Access, FileSystem, Strategy, Target};
use warren_model::machine::ChassisId;
use warren_model::plan::Sizing;
use warren_model::request::Preference;
use warren_model::syntax::{counted, grouped};
use warren_model::{Bytes, Cluster, Request};

pub fn notes(
    cluster: &Cluster,
    request: &Request,
    found: &Found,
    deadline: Deadline<'_>,
) -> Vec<String> {
    let mut notes = profiles(&found.demand.file_systems);
    if request.as_flux.is_none() {
        let mut hosts: BTreeMap<ChassisId, u64> = BTreeMap::new();
        let nodes = found
            .placement
            .stretches()
            .into_iter()
            .flat_map(|nodes| nodes.nodes());
        nodes.for_each(|node| {
            *hosts
                .entry(cluster.machine.nodes[node].chassis)
                .or_default() += u64::from(cluster.is_idle(node))
        });
        (0..found.demand.sets.len()).for_each(|set| notes.extend(on_set(found, set, &hosts)));
        notes.extend(stacked(found));
        notes.extend(stranded(cluster, found, &hosts));
        notes.extend(balanced(cluster, request, found, deadline));
        notes.extend(under_flux(cluster, request, found, deadline));
    }
    notes
}

/// Which profile each directive was broken down with.
pub fn profiles(systems: &[FileSystem]) -> Vec<String> {
    let used = systems
        .iter()
        .filter_map(|system| system.profile.as_ref())
        .unique();
    let users = |profile| {
        systems
            .iter()
            .filter(|system| system.profile.as_ref() == Some(profile))
            .map(FileSystem::title)
            .join(", ")
    };
    used.map(|profile| format!("{}: broken down with {profile}", users(profile)))
        .collect()
}

fn on_set(found: &Found, index: usize, hosts: &BTreeMap<ChassisId, u64>) -> Vec<String> {
    let (set, layout, title) = (
        &found.demand.sets[index],
        &found.placement.sets[index],
        set_title(&found.demand, index),
    );
    let count: u64 = layout.counts.iter().map(|(_, count)| count).sum();
    let mut notes = Vec::new();
    if let (Some(Sizing { lo, hi, wanted }), Strategy::Across { scale, .. }) =
        (layout.sizing, set.strategy)
    {
        let outcome = if count == wanted {
            String::new()
        } else {
            format!(", and {} is the nearest count that fits", grouped(count))
        };
        notes.push(format!(
            "{title}: scale {scale} between lo {} and hi {} makes wanted {}{outcome}",
            grouped(lo),
            grouped(hi),
            grouped(wanted)
        ));
    }
    let remote: u64 = layout
        .counts
        .iter()
        .filter(|(chassis, _)| !hosts.contains_key(chassis))
        .map(|(_, count)| count)
        .sum();
    if remote > 0 && !hosts.is_empty() {
        let reason = match set.access {
            _ if count - remote >= hosts.len() as u64 => {
                format!("the job has {}", counted(hosts.len() as u64, "rabbit"))
            }
            Access::PreferLocal => "no more fit on the job's own rabbits".into(),
            _ => "the set may lie on any rabbit".into(),
        };
        notes.push(format!(
            "{title}: {} of {} remote, since {reason}",
            grouped(remote),
            grouped(count)
        ));
    }
    let asked = if matches!(set.strategy, Strategy::Across { .. }) {
        set.capacity
    } else {
        set.capacity * count
    };
    if layout.size == set.floor && layout.size * count > asked {
        notes.push(format!(
            "{title}: {} more than asked for, since no allocation is below {}",
            layout.size * count - asked,
            set.floor
        ));
    }
    notes
}

fn stacked(found: &Found) -> impl Iterator<Item = String> {
    let nouns = Target::ALL.into_iter().zip(["OSTs", "MDTs"]);
    nouns.filter_map(|(target, noun)| {
        let depth = Some(found.demand.stacked.of(target)).filter(|&depth| depth > 1)?;
        Some(format!("{noun} are stacked, up to {depth} on a rabbit, since no layout with fewer stays within Fluxion's charge"))
    })
}

/// Idle nodes beside the job whose rabbit it leaves too full for another node like its own.
fn stranded(cluster: &Cluster, found: &Found, hosts: &BTreeMap<ChassisId, u64>) -> Option<String> {
    let mut used: BTreeMap<ChassisId, Bytes> = BTreeMap::new();
    found.placement.sets.iter().for_each(|layout| {
        layout
            .counts
            .iter()
            .for_each(|&(chassis, count)| *used.entry(chassis).or_default() += layout.size * count)
    });
    let per_node = found.demand.bytes_per_node();
    let is_full = |chassis: &ChassisId| {
        cluster.free_bytes(*chassis) - used.get(chassis).copied().unwrap_or_default() < per_node
    };
    let idle: u64 = hosts
        .iter()
        .filter(|(chassis, _)| is_full(chassis))
        .map(|(&chassis, taken)| u64::from(cluster.state(chassis).idle).saturating_sub(*taken))
        .sum();
    (idle > 0).then(|| {
        format!(
            "left idle beside the job: {}, on rabbits with less than {per_node} free",
            counted(idle, "node")
        )
    })
}

/// Equal shares can force many more parents than shares that differ by one.
fn balanced(
    cluster: &Cluster,
    request: &Request,
    found: &Found,
    deadline: Deadline<'_>,
) -> Option<String> {
    let at = request.choices().iter().position(|choice| {
        choice.preference == Preference::Parents && !choice.balanced && !request.spread
    })?;
    let other = Search::new(cluster, &request.balanced()?, deadline)
        .placement()
        .ok()?;
    let (equal, fewer, kind) = (
        found.values[at],
        *other.values.get(at)?,
        &request.choices()[at].kind,
    );
    (2 * fewer <= equal).then(|| {
        format!(
            "equal shares take {}; with balanced: true on that parent, {} would do",
            counted(equal, kind),
            grouped(fewer)
        )
    })
}

fn under_flux(
    cluster: &Cluster,
    request: &Request,
    found: &Found,
    deadline: Deadline<'_>,
) -> Option<String> {
    let mut request = request.clone();
    request.as_flux = Some(cluster.chunks());
    let attempt = |cluster: &Cluster| Search::new(cluster, &request, deadline).fits();
    // Flux has no way to ask for storage alone, so there is nothing to compare.
    if found.demand.nodes.is_empty() || refuted(&attempt(cluster)).is_none() {
        return None;
    }
    match attempt(&cluster.idle()) {
        Err(Miss::Infeasible(_)) => {
            Some("today's Flux would refuse this job; --as-flux says why".into())
        }
        Ok(()) => Some(
            "today's Flux would refuse to start this job now, and queue it; --as-flux says why"
                .into(),
        ),
        Err(Miss::GaveUp(_)) => None,
    }
}
