//! Whether Servers and `holds` have every byte, and every other pool, that the request names.

use super::{Asked, Role, Written};
use crate::check::{Case, Rule, Verdict};
use crate::demand::{FileSystem, Strategy};
use crate::formats::servers::Servers;
use crate::machine::{Machine, Profile, describe_amount};
use crate::request::{Edit, Vertex};
use crate::syntax::{Bytes, summed, text_of, unit_size};
use itertools::Itertools;
use serde_json::Value;
use std::collections::BTreeMap;

/// Space on the rabbits that needs a Servers object of its own.
struct Charge {
    title: String,
    bytes: Bytes,
    /// Whether `bytes` is for each of the job's compute nodes, or for the whole job.
    per_node: bool,
    /// What the job has in all, on however few nodes.
    in_all: Bytes,
    /// A tier is broken down with the site's profile, which may scale it.
    is_tier: bool,
}

/// All that a request's vertices and tiers take besides processors.
#[derive(Default)]
struct Bill<'a> {
    charges: Vec<Charge>,
    /// Drives, memory and the like, in the whole job.
    pools: BTreeMap<&'a str, u64>,
    /// What each compute node's drive gives besides.
    on_each_drive: Bytes,
}

impl<'a> Bill<'a> {
    /// `chosen` says that `--on` gave the nodes, so that the tree's own counts no longer hold.
    fn of(written: &'a Written<'_>, chosen: bool, machine: &Machine) -> Self {
        let (mut bill, request) = (Self::default(), written.request);
        let has_rabbits = machine.rabbit_count() > 0;
        // Breakdowns and directives take the place of `ssd` vertices.
        let has_file_systems = !request.storage.is_empty() || !request.directives.is_empty();
        for asked in &written.vertices {
            let kind = machine.kind(&asked.vertex.kind);
            let is_beside = asked.role == Role::Beside;
            match &*asked.vertex.kind {
                "storage" if has_rabbits || !kind.in_groups => {
                    bill.add_tier(written, asked, chosen, machine)
                }
                "ssd" if has_rabbits && is_beside && has_file_systems => {}
                "ssd" if has_rabbits && is_beside => {
                    bill.charges.push(written.charge(asked, chosen, machine))
                }
                "core" | "gpu" if kind.in_nodes => {}
                _ if kind.in_nodes || kind.in_groups => bill.add_pool(asked, machine),
                _ => {}
            }
        }
        for tier in written.tiers() {
            let capacity = &tier["capacity"];
            let unit = if capacity.is_number() { "GiB" } else { "" };
            if let Ok(bytes) = format!("{}{unit}", text_of(capacity)).parse() {
                let title = format!("the tier {}", text_of(&tier["label"]))
                    .trim_end()
                    .into();
                let charge = Charge {
                    title,
                    bytes,
                    per_node: false,
                    in_all: bytes,
                    is_tier: true,
                };
                bill.add_for_job(charge, tier["granularity"].as_str(), machine);
            }
        }
        bill
    }

    fn add_tier(
        &mut self,
        written: &Written<'_>,
        asked: &'a Asked,
        chosen: bool,
        machine: &Machine,
    ) {
        let granularity = written.granularity(&asked.vertex);
        let charge = written.charge(asked, chosen, machine);
        // What outlives the job cannot lie on a node's drive.
        let may_use_drive = machine.kind("storage").in_nodes && granularity != Some("per-workflow");
        if asked.role == Role::Inside && may_use_drive {
            self.add_pool(asked, machine);
        } else if charge.per_node || written.chassis_above(asked, machine).is_some() {
            self.charges.push(charge);
        } else {
            self.add_for_job(charge, granularity, machine);
        }
    }

    /// A tier that stands under no node or chassis may still be for each node.
    fn add_for_job(&mut self, charge: Charge, granularity: Option<&str>, machine: &Machine) {
        let per_node = granularity == Some("per-node");
        if per_node && machine.kind("storage").in_nodes {
            self.on_each_drive += charge.bytes;
        } else {
            self.charges.push(Charge { per_node, ..charge });
        }
    }

    fn add_pool(&mut self, asked: &'a Asked, machine: &Machine) {
        let own = machine.kind(&asked.vertex.kind).unit;
        let unit = own.map_or(1, |own| unit_of(&asked.vertex).unwrap_or(own));
        let amount = self.pools.entry(&asked.vertex.kind).or_default();
        *amount = amount.saturating_add(asked.total.saturating_mul(unit));
    }
}

fn unit_of(vertex: &Vertex) -> Option<u64> {
    unit_size(vertex.unit.as_deref()?)
}

impl Written<'_> {
    fn tiers(&self) -> impl Iterator<Item = &Value> {
        let in_system = self.stated("/attributes/system/storage");
        self.stated("/attributes/storage").iter().chain(in_system)
    }

    /// A tier without a label configures the request's only `storage` vertex.
    fn granularity(&self, vertex: &Vertex) -> Option<&str> {
        let all = self.request.resources().iter().flat_map(Vertex::walk);
        let is_only = all.filter(|other| other.kind == vertex.kind).count() == 1;
        let configures = |tier: &&Value| {
            let label = tier["label"].as_str();
            tier["capacity"].is_null()
                && (label == vertex.label.as_deref() || (label.is_none() && is_only))
        };
        self.tiers().find(configures)?["granularity"].as_str()
    }

    fn chassis_above(&self, asked: &Asked, machine: &Machine) -> Option<&Asked> {
        let group = self.above(asked).find(|above| above.role == Role::Group);
        group.filter(|group| machine.kind(&group.vertex.kind).is_chassis)
    }

    /// What a vertex takes of the rabbits. Nodes that stand above it, or beside it in a slot, share it.
    fn charge(&self, asked: &Asked, chosen: bool, machine: &Machine) -> Charge {
        let Vertex { kind, label, .. } = &asked.vertex;
        let unit = Bytes(unit_of(&asked.vertex).unwrap_or(Bytes::GIB.0));
        let parent = asked.parent.map(|at| (at, &self.vertices[at]));
        let nodes = match parent {
            Some((at, slot)) if slot.role == Role::OuterSlot => super::total(
                self.children(at)
                    .filter(|child| &*child.vertex.kind == "node"),
            ),
            _ => super::total(
                self.above(asked)
                    .find(|above| matches!(above.role, Role::Node | Role::Floating)),
            ),
        };
        let parts = match self.chassis_above(asked, machine) {
            // On chosen nodes shares need not divide, so only some storage is sure to be there.
            _ if chosen && self.has_shares => u64::MAX,
            _ if nodes > 0 => nodes,
            // The chosen nodes may lie in one chassis, however many the tree has.
            Some(chassis) if chosen => chassis.total,
            _ => 1,
        };
        let in_all = unit * asked.total;
        Charge {
            title: label.as_ref().map_or_else(
                || format!("the {kind} vertex"),
                |label| format!("the {kind} vertex {label}"),
            ),
            bytes: Bytes(in_all.0 / parts.max(1)),
            per_node: nodes > 0,
            in_all,
            is_tier: &**kind == "storage",
        }
    }
}

/// Names say little, since copies of a job are renamed and Flux has its own. So each charge takes
/// the smallest Servers that holds it, which leaves one over only if no pairing serves them all.
pub(in crate::check) fn check_charges(
    case: &Case<'_>,
    written: &Written<'_>,
    chosen: bool,
    verdict: &mut Verdict,
) {
    let charges = Bill::of(written, chosen, &case.cluster.machine).charges;
    let request = written.request;
    // Another edit overrides what is written. Only the trials behind a refusal's fixes have one.
    let is_addition = |edit: &Edit| matches!(edit, Edit::AddPerNode(_));
    if (charges.is_empty() && request.storage.is_empty()) || !request.edits.iter().all(is_addition)
    {
        return;
    }
    let nodes = case.compute_nodes();
    let mut sizes = case
        .plan
        .servers
        .iter()
        .map(bytes_in)
        .sorted()
        .collect_vec();
    let mut take = |bytes: Bytes| {
        let at = sizes.iter().position(|&size| size >= bytes);
        at.map(|at| sizes.remove(at)).is_some()
    };
    // The sets of breakdowns and directives have been checked one by one, with better messages.
    let is_reported = verdict.breaks(Rule::Size) || verdict.breaks(Rule::Count);
    let mut lacks = |title: &str, bytes: Bytes| {
        verdict.violate(Rule::Size, format!("no Servers has the {bytes} of {title}"));
    };
    for system in &request.storage {
        if !take(least_bytes(system, nodes)) && !is_reported {
            lacks(system.title(), least_bytes(system, nodes));
        }
    }
    for edit in &request.edits {
        if let Edit::AddPerNode(each) = *edit
            && each * nodes > Bytes::ZERO
            && !take(each * nodes)
        {
            lacks("the added xfs", each * nodes);
        }
    }
    for mut charge in charges {
        // Vertices that come to share a node do not share their bytes.
        if charge.per_node && !chosen && nodes > 0 {
            charge.bytes = charge.bytes.max(Bytes(charge.in_all.0 / nodes));
        }
        let bytes = charge.scaled(case) * if charge.per_node { nodes } else { 1 };
        if !take(bytes) {
            lacks(&charge.title, bytes);
        }
    }
}

impl Charge {
    /// Padding is left out, but a profile whose factor is below 1 does give less than was asked.
    fn scaled(&self, case: &Case<'_>) -> Bytes {
        if !self.is_tier {
            return self.bytes;
        }
        let label = if self.per_node { "xfs" } else { "ost" };
        Profile::find(&case.cluster.site, None).map_or(self.bytes, |(profile, _)| {
            profile.options[label]
                .scaled_and_padded(self.bytes)
                .min(self.bytes)
        })
    }
}

fn bytes_in(servers: &Servers) -> Bytes {
    let sets = servers.spec.allocation_sets.iter();
    sets.map(|set| set.allocation_size * set.count()).sum()
}

fn least_bytes(system: &FileSystem, nodes: u64) -> Bytes {
    let copies = |strategy| match strategy {
        Strategy::PerCompute => nodes,
        _ => 1,
    };
    system
        .sets
        .iter()
        .map(|set| set.capacity * copies(set.strategy))
        .sum()
}

pub(in crate::check) fn check_pools(case: &Case<'_>, written: &Written<'_>, verdict: &mut Verdict) {
    let Bill {
        mut pools,
        on_each_drive,
        ..
    } = Bill::of(written, false, &case.cluster.machine);
    if on_each_drive > Bytes::ZERO {
        let drives = pools.entry("storage").or_default();
        *drives = drives.saturating_add((on_each_drive * case.compute_nodes()).0);
    }
    for (kind, asked) in pools {
        let held = held_of(case, kind);
        if held < asked {
            let [held, asked] =
                [held, asked].map(|amount| describe_amount(&case.cluster.machine, kind, amount));
            verdict.violate(
                Rule::Holds,
                format!("`holds` has {held}, but the job asks for {asked}"),
            );
        }
    }
}

fn held_of(case: &Case<'_>, kind: &str) -> u64 {
    let (machine, holding) = (&case.cluster.machine, case.holding);
    let builds = holding
        .whole_nodes
        .iter()
        .map(|&nodes| (machine.like(nodes).hardware, nodes.count()));
    let whole = summed(builds.collect()).into_iter().map(|(build, nodes)| {
        let hardware = &machine.hardware[build];
        hardware
            .amount(&hardware.all_of(0), 0, kind)
            .saturating_mul(nodes)
    });
    let shared = holding
        .shared_nodes
        .iter()
        .map(|(node, share)| machine.hardware_of(*node).amount(share, 0, kind));
    let in_groups = holding
        .pools
        .iter()
        .filter(|&&(group, pool, _)| *machine.groups[group].pools[pool].kind == *kind)
        .map(|&(.., amount)| amount);
    whole
        .chain(shared)
        .chain(in_groups)
        .fold(0, u64::saturating_add)
}
