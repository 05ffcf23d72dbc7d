//! The rabbit failures that could be the worst.
//!
//! Of two chassis that the jobs cannot otherwise tell apart, losing the rabbit with more free
//! bytes and more idle nodes is never better. So only sets that lose such rabbits first need trying.

use super::member::Candidate;
use super::scaling::scales;
use crate::classes::{Survey, View};
use crate::deadline::Deadline;
use crate::rabbit::needs_links;
use index_vec::IndexVec;
use itertools::Itertools;
use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::hash::Hash;
use std::sync::Arc;
use warren_model::demand::{Demand, Strategy};
use warren_model::machine::{ChassisId, GroupId, Machine, NodeId};
use warren_model::request::Vertex;
use warren_model::{Bytes, Cluster, limits};

const MOST_SCENARIOS: usize = 4096;
/// Where not all can be tried, a few give as good a bound.
const SAMPLED_SCENARIOS: usize = 3;

pub(super) struct Failures {
    pub scenarios: Vec<Vec<ChassisId>>,
    /// The worst failure is among `scenarios`.
    pub complete: bool,
    /// Losing all of these at once is at least as bad as any failure.
    pub all_at_risk: Vec<ChassisId>,
}

/// Rabbits that are wholly interchangeable.
struct Class {
    members: Vec<ChassisId>,
    /// The earlier classes that are worse to lose.
    worse: Vec<usize>,
}

pub(super) fn without(cluster: &Cluster, rabbits: &[ChassisId]) -> Cluster {
    let mut cluster = cluster.clone();
    rabbits
        .iter()
        .for_each(|&rabbit| cluster.lose_rabbit(rabbit));
    cluster
}

/// What the jobs can tell of a chassis, other than its free bytes and its number of idle nodes.
struct Kinship<'a> {
    cluster: &'a Cluster,
    forms: Vec<&'a Demand>,
    names_groups: bool,
    /// Whether any job's nodes depend on their rabbit.
    ties_nodes: bool,
    shares_nodes: bool,
    filtered: Vec<&'a Demand>,
    /// What the sets ask of a rabbit.
    labels: Vec<&'a [String]>,
    chunks: Option<IndexVec<ChassisId, (Bytes, u64)>>,
    barred: IndexVec<GroupId, bool>,
}

impl<'a> Kinship<'a> {
    fn new(cluster: &'a Cluster, jobs: &'a [Arc<Candidate>]) -> Self {
        let forms = jobs.iter().flat_map(|job| &job.forms).collect_vec();
        // A form may have left out the parents that are still to be chosen.
        let names_groups = jobs
            .iter()
            .flat_map(|job| job.request.resources())
            .flat_map(Vertex::walk)
            .any(|vertex| {
                let kind = cluster.machine.kind(&vertex.kind);
                kind.is_group || (kind.in_groups && !vertex.is_storage())
            });
        let needs = || forms.iter().flat_map(|form| &form.nodes);
        // Choices that are still open may bring sets or needs that a form lacks.
        let is_open = jobs.iter().any(|job| job.only_form().is_none());
        Self {
            ties_nodes: is_open
                || names_groups
                || needs().any(|need| need.on_rabbit)
                || forms
                    .iter()
                    .any(|form| needs_links(form) || form.flux.is_some()),
            labels: forms
                .iter()
                .flat_map(|form| &form.sets)
                .map(|set| &*set.labels)
                .unique()
                .collect(),
            shares_nodes: is_open || needs().any(|need| !need.exclusive),
            names_groups: names_groups || forms.iter().any(|form| !form.pools.is_empty()),
            filtered: forms
                .iter()
                .copied()
                .filter(|form| !form.filters.is_empty() || form.on.is_some())
                .collect(),
            chunks: forms
                .iter()
                .find_map(|form| form.flux)
                .map(|flux| cluster.free_chunks(flux.chunks)),
            barred: cluster.barred_groups(true),
            cluster,
            forms,
        }
    }

    fn of_node(&self, id: NodeId, own: Option<GroupId>) -> impl Hash + Eq + use<'a> {
        let (cluster, node) = (self.cluster, &self.cluster.machine.nodes[id]);
        let admits = |form: &&Demand| {
            form.admits(&cluster.machine, id)
                && form
                    .on
                    .as_ref()
                    .is_none_or(|on| on.shares.contains_key(&id))
        };
        let inner = (self.names_groups && Some(node.group) != own).then_some(node.group);
        let admitted = self.filtered.iter().map(admits).collect_vec();
        (
            node.hardware,
            node.is_rabbit,
            inner,
            cluster.link_is_dead(id),
            cluster.held_share(id),
            admitted,
        )
    }

    fn of(&self, id: ChassisId) -> impl Hash + Eq + use<'a> {
        let (cluster, machine) = (self.cluster, &self.cluster.machine);
        let (chassis, state) = (&machine.chassis[id], cluster.state(id));
        // Where all idle nodes are alike to every job, having more of them only helps.
        let is_usable = |&&node: &&NodeId| {
            self.ties_nodes
                && (cluster.is_idle(node) || (self.shares_nodes && cluster.has_room(node)))
        };
        let is_regular = |&node: &NodeId| cluster.is_idle(node) && !cluster.link_is_dead(node);
        let usable = chassis.nodes.iter().filter(is_usable);
        let is_plain = self.ties_nodes
            && !self.names_groups
            && self.filtered.is_empty()
            && usable.clone().all(is_regular);
        let build = if is_plain {
            chassis.uniform.map(|(build, _)| build)
        } else {
            None
        };
        let usable = usable.filter(|_| build.is_none());
        let nodes = usable
            .map(|&node| self.of_node(node, chassis.group))
            .collect_vec();
        let as_group = |group: GroupId| {
            let pools = machine.groups[group]
                .pools
                .iter()
                .enumerate()
                .map(|(index, pool)| (pool, cluster.free_pool(group, index)));
            (
                machine.groups[group].parent,
                machine.computes_in(group),
                self.barred[group],
                pools.collect_vec(),
            )
        };
        let group = if self.names_groups {
            chassis.group.map(as_group)
        } else {
            None
        };
        let mounted = self
            .forms
            .iter()
            .flat_map(|form| &form.mounts)
            .map(|mount| mount.counts.get(&id))
            .collect_vec();
        let admitted = self
            .filtered
            .iter()
            .map(|form| form.admits_rabbit(id))
            .collect_vec();
        let sets = || self.forms.iter().flat_map(|form| &form.sets);
        let rabbit = chassis.rabbit.as_ref();
        let labels = self
            .labels
            .iter()
            .map(|labels| rabbit.is_some_and(|rabbit| rabbit.has_labels(labels)))
            .collect_vec();
        let keys = state
            .keys
            .iter()
            .filter(|key| sets().any(|set| set.keys.contains(key)));
        let keys = keys.sorted().dedup().collect_vec();
        let chunks = self.chunks.as_ref().map(|chunks| chunks[id]);
        (
            build,
            nodes,
            group,
            mounted,
            admitted,
            labels,
            keys,
            cluster.allocations_left(id),
            chunks,
        )
    }
}

fn classes(cluster: &Cluster, jobs: &[Arc<Candidate>]) -> Vec<Class> {
    let (kinship, mut classes) = (Kinship::new(cluster, jobs), Vec::new());
    let working = cluster
        .machine
        .chassis
        .indices()
        .filter(|&id| cluster.rabbit_serves(id));
    for kin in working
        .into_group_map_by(|&id| kinship.of(id))
        .into_values()
        .sorted()
    {
        let mut by_worth: BTreeMap<Reverse<(Bytes, u32)>, Vec<ChassisId>> = BTreeMap::new();
        for id in kin {
            let idle = if kinship.ties_nodes {
                cluster.state(id).idle
            } else {
                0
            };
            by_worth
                .entry(Reverse((cluster.free_bytes(id), idle)))
                .or_default()
                .push(id);
        }
        let (first, idle) = (
            classes.len(),
            by_worth.keys().map(|worth| worth.0.1).collect_vec(),
        );
        for (index, members) in by_worth.into_values().enumerate() {
            let worse = (0..index)
                .filter(|&other| idle[other] >= idle[index])
                .map(|other| first + other);
            classes.push(Class {
                members,
                worse: worse.collect(),
            });
        }
    }
    classes
}

/// The rabbits on which the most instances of a job's first need depend.
fn most_depended_on(
    cluster: &Cluster,
    form: &Demand,
    lose: u64,
    deadline: Deadline<'_>,
) -> Option<Vec<ChassisId>> {
    form.nodes.first()?;
    let working = cluster
        .machine
        .chassis
        .indices()
        .filter(|&id| cluster.rabbit_serves(id));
    let (working, demands) = (working.collect_vec(), [form]);
    let holds = |cluster: &Cluster| {
        let view = View {
            copies: limits::COUNT,
            ..View::new(deadline)
        };
        let survey = Survey::new(cluster, &demands, view).ok()?;
        let rooms = cluster.machine.chassis.indices().zip(survey.rooms(0));
        let held = rooms.map(|(id, room)| room.map_or(0, |room| survey.holds(0, id, room)));
        Some(held.collect::<IndexVec<ChassisId, u64>>())
    };
    let (with, lacking) = (holds(cluster)?, holds(&without(cluster, &working))?);
    let loss = |&id: &ChassisId| Reverse((with[id] - lacking[id], cluster.free_bytes(id)));
    let worst = working.into_iter().sorted_by_key(loss);
    Some(
        worst
            .take(lose.try_into().unwrap_or(usize::MAX))
            .sorted()
            .collect(),
    )
}

/// Whether copies fit just if the chassis hold enough instances in sum, so that each rabbit's loss is one number.
fn is_additive(form: &Demand, machine: &Machine) -> bool {
    matches!(&form.nodes[..], [need] if need.exclusive || need.floating || need.count == 1)
        && form.groups.is_empty()
        && form
            .sets
            .iter()
            .all(|set| set.strategy == Strategy::PerCompute)
        && scales(form, machine)
}

impl Failures {
    pub fn of(
        cluster: &Cluster,
        jobs: &[Arc<Candidate>],
        lose: u64,
        deadline: Deadline<'_>,
    ) -> Self {
        let (form, is_alone) = match jobs {
            [job] => (Some(job.form()), job.only_form().is_some()),
            _ => (None, false),
        };
        let likeliest = match form {
            Some(form) if lose > 0 => most_depended_on(cluster, form, lose, deadline),
            _ => None,
        };
        if let Some(worst) = &likeliest
            && is_alone
            && form.is_some_and(|form| is_additive(form, &cluster.machine))
        {
            return Self {
                scenarios: vec![worst.clone()],
                complete: true,
                all_at_risk: worst.clone(),
            };
        }
        let mut failures = Self::listed(cluster, jobs, lose);
        if !failures.complete {
            failures.scenarios.truncate(SAMPLED_SCENARIOS);
            failures.scenarios.splice(..0, likeliest);
        }
        failures
    }

    fn listed(cluster: &Cluster, jobs: &[Arc<Candidate>], lose: u64) -> Self {
        let classes = if lose == 0 {
            Vec::new()
        } else {
            classes(cluster, jobs)
        };
        let lose = classes
            .iter()
            .map(|class| class.members.len())
            .sum::<usize>()
            .min(lose.try_into().unwrap_or(usize::MAX));
        let ahead = |class: &Class| {
            class
                .worse
                .iter()
                .map(|&other| classes[other].members.len())
                .sum::<usize>()
        };
        let at_risk = classes
            .iter()
            .map(|class| class.members.len().min(lose.saturating_sub(ahead(class))))
            .collect_vec();
        let all_at_risk = classes
            .iter()
            .zip(&at_risk)
            .flat_map(|(class, &count)| &class.members[..count])
            .copied()
            .sorted()
            .collect();
        let mut failures = Self {
            scenarios: Vec::new(),
            complete: true,
            all_at_risk,
        };
        let mut steps = 64 * MOST_SCENARIOS;
        failures.extend(
            &classes,
            &at_risk,
            &mut vec![0; classes.len()],
            0,
            lose,
            &mut steps,
        );
        failures
    }

    /// Takes `left` more rabbits from the classes from `first` on.
    fn extend(
        &mut self,
        classes: &[Class],
        at_risk: &[usize],
        taken: &mut [usize],
        first: usize,
        left: usize,
        steps: &mut usize,
    ) {
        if left == 0 {
            return self.scenarios.push(
                classes
                    .iter()
                    .zip(&*taken)
                    .flat_map(|(class, &count)| &class.members[..count])
                    .copied()
                    .sorted()
                    .collect(),
            );
        }
        for index in first..classes.len() {
            if at_risk[index] == 0
                || classes[index]
                    .worse
                    .iter()
                    .any(|&other| taken[other] < classes[other].members.len())
            {
                continue;
            }
            let later: usize = at_risk[index + 1..].iter().sum();
            for count in (left.saturating_sub(later).max(1)..=left.min(at_risk[index])).rev() {
                self.complete &= self.scenarios.len() < MOST_SCENARIOS && *steps > 0;
                if !self.complete {
                    return;
                }
                (taken[index], *steps) = (count, *steps - 1);
                self.extend(classes, at_risk, taken, index + 1, left - count, steps);
                taken[index] = 0;
            }
        }
    }
}
