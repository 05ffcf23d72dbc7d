//! Puts each blamed requirement in the user's terms, with what is needed and what there is.

mod compute;
mod set;
mod storage;

use super::requirements::{Atom, Trial, keep_only};
use itertools::Itertools;
use std::cmp::Reverse;
use warren_model::Cluster;
use warren_model::demand::{Cause, Demand, Requirement};
use warren_model::machine::{ChassisId, Holding, NodeId};
use warren_model::syntax::{counted, hostlist};

const NAMED_HOLDERS: usize = 3;

/// The request with only the blamed requirements.
struct Scene<'a> {
    trial: &'a Trial<'a>,
    blamed: &'a [Atom],
    cluster: &'a Cluster,
    demand: Demand,
}

pub(super) fn describe(trial: &Trial<'_>, blamed: &[Atom]) -> Vec<Cause> {
    let mut demand = trial.demand.clone();
    keep_only(&mut demand, blamed);
    let scene = Scene {
        trial,
        blamed,
        cluster: trial.state(blamed),
        demand,
    };
    let cause = |atom: &Atom| {
        Some(match *atom {
            Atom::Health => scene.health(),
            Atom::Cap => scene.cap(),
            Atom::Budget => scene.budget()?,
            Atom::OneTarget => scene.one_target(),
            Atom::Set(set, facet) => scene.set(set, facet),
            Atom::Mount(mount) => scene.mount(mount),
            Atom::Filter(filter) => scene.filter(filter),
            Atom::Uniformity => scene.uniformity(),
            Atom::Shape => scene.shape(),
            Atom::Nodes => scene.nodes(),
            Atom::Refusal => trial.demand.refusals.first()?.clone(),
            Atom::SizeLimits => trial.request.size_limits()?,
        })
    };
    blamed.iter().rev().filter_map(cause).collect()
}

/// `scratch (ost)`: a set by the name that the user gave its file system.
pub(super) fn set_title(demand: &Demand, set: usize) -> String {
    match demand.owners().nth(set) {
        Some((system, _)) if demand.flux.is_none() => format!(
            "{} ({})",
            demand.file_systems[system].title(),
            demand.sets[set].label
        ),
        _ => "Flux's charge for the job's storage".into(),
    }
}

fn brief(hosts: String) -> String {
    hostlist::abridged(hosts, 60)
}

fn having(number: u64, noun: &str) -> String {
    format!(
        "{} {}",
        counted(number, noun),
        if number == 1 { "has" } else { "have" }
    )
}

impl Scene<'_> {
    /// A chassis's nodes that a job could use and that reach its rabbit.
    fn linked_nodes(&self, chassis: ChassisId) -> u64 {
        let (cluster, whole) = (
            self.cluster,
            self.demand.nodes.iter().all(|need| need.exclusive),
        );
        let is_free = |node| cluster.is_idle(node) || (!whole && cluster.has_room(node));
        cluster.machine.chassis[chassis]
            .nodes
            .iter()
            .filter(|&&node| is_free(node) && !cluster.link_is_dead(node))
            .count() as u64
    }

    /// Adds who holds the most of something to a cause.
    fn held_by(
        &self,
        mut cause: Cause,
        amount: impl Fn(&Holding) -> u64,
        spell: impl Fn(u64) -> String,
    ) -> Cause {
        let holders = self
            .trial
            .cluster
            .holdings()
            .map(|holding| (&holding.name, amount(holding)))
            .filter(|(_, amount)| *amount > 0);
        let holders = holders
            .into_grouping_map()
            .fold(0u64, |sum, _, amount| sum.saturating_add(amount));
        let largest = holders
            .iter()
            .k_smallest_by_key(NAMED_HOLDERS, |&(name, amount)| (Reverse(*amount), *name))
            .collect_vec();
        if !largest.is_empty() {
            let others = Some(holders.len() - largest.len())
                .filter(|&others| others > 0)
                .map(|others| format!(" and {}", counted(others as u64, "other")));
            let named = largest
                .iter()
                .map(|(name, amount)| format!("{name} ({})", spell(**amount)))
                .join(", ");
            cause.message = format!(
                "{}; held by {named}{}",
                cause.message,
                others.unwrap_or_default()
            );
            cause.holders = largest
                .into_iter()
                .map(|(name, _)| name.to_string())
                .collect();
        }
        cause
    }

    fn health(&self) -> Cause {
        let (cluster, machine) = (self.cluster, &self.cluster.machine);
        let names = |test: &dyn Fn(NodeId) -> bool| {
            machine
                .nodes
                .iter_enumerated()
                .filter(|(id, _)| test(*id))
                .map(|(_, node)| &*node.name)
                .collect_vec()
        };
        let rabbits = machine
            .rabbits()
            .filter(|(id, _)| {
                cluster.state(*id).rabbit_down
                    && !(self.demand.sets.is_empty() && self.demand.mounts.is_empty())
            })
            .map(|(_, rabbit)| &*rabbit.name)
            .collect_vec();
        let needs_links = crate::rabbit::needs_links(&self.demand);
        let (nodes, links) = (
            names(&|node| cluster.is_down(node)),
            names(&|node| needs_links && cluster.link_is_dead(node)),
        );
        let (needed, available) = match nodes.len() + links.len() {
            0 => (
                machine.rabbit_count(),
                machine.rabbit_count() - rabbits.len() as u64,
            ),
            lost => (
                self.demand.least_nodes(),
                (machine.nodes.len()).saturating_sub(lost) as u64,
            ),
        };
        let lists = [("node", nodes), ("rabbit", rabbits), ("link", links)]
            .into_iter()
            .filter(|(_, names)| !names.is_empty());
        let down = lists
            .map(|(noun, names)| {
                format!(
                    "{} ({})",
                    counted(names.len() as u64, noun),
                    brief(hostlist::compress(names))
                )
            })
            .join(", ");
        Cause::new(
            Requirement::Health,
            format!("hardware is down: {down}"),
            needed,
            available,
        )
    }
}
