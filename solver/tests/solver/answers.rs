//! Puts drawn jobs to warren. Any error, such as a plan that the checker refuses, is a failure.

use crate::cases::Job;
use crate::cases::site::Site;
use crate::referee::Best;
use crate::{options, run};
use itertools::Itertools;
use serde_json::{Value, json};
use std::time::Duration;
use warren_model::check::check;
use warren_model::demand::Access;
use warren_model::document::Document;
use warren_model::{Cluster, Plan, Status, workload};
use warren_solver::planning::{self, Find, Fit, Pack, Size};
use warren_solver::{Error, Options};

/// For questions that must be answered in full.
pub const AMPLE: Duration = Duration::from_secs(120);

/// No machine that the referee searches has more chassis.
const FEW_CHASSIS: usize = 8;

/// For questions where a bound will do. Only on a large machine should it ever be reached.
pub fn limit(cluster: &Cluster) -> Duration {
    let is_small = cluster.machine.chassis.len() <= FEW_CHASSIS;
    Duration::from_millis(if is_small { 5000 } else { 500 })
}

/// One job of a workload.
#[derive(Clone)]
pub struct Entry {
    pub job: Job,
    pub copies: u64,
    pub weight: u64,
}

pub fn solve_with(cluster: &Cluster, job: &Job, options: &Options) -> Plan {
    warren_solver::solve(cluster, &job.request(cluster), options).unwrap()
}

pub fn solve(cluster: &Cluster, job: &Job) -> Plan {
    solve_with(cluster, job, &options(limit(cluster)))
}

/// `None` if there is no verdict.
pub fn is_placed(plan: &Plan) -> Option<bool> {
    (plan.status != Status::Unknown).then(|| plan.status.is_placed())
}

/// The status of something that does not fit now.
pub fn refusal(fits_idle: bool) -> Status {
    if fits_idle {
        Status::Busy
    } else {
        Status::Never
    }
}

/// What a plan achieves.
pub fn goals(cluster: &Cluster, job: &Job, plan: &Plan) -> Best {
    let machine = &cluster.machine;
    let holding = plan.holding(machine).unwrap();
    let hosts = holding.nodes().map(|node| machine.nodes[node].chassis);
    let hosts = hosts.unique().collect_vec();
    let demand = job.request(cluster).demand(cluster, &plan.choices);
    let sets = demand.unwrap().unwrap().sets;
    let of_osts = holding
        .allocations
        .iter()
        .filter(|set| &*set.label == "ost");
    let stacks = of_osts
        .flat_map(|set| set.counts.clone())
        .into_grouping_map()
        .sum();
    let (verdict, _) = check(cluster, Some(&job.request(cluster)), plan).unwrap();
    let is_stacked = verdict
        .warnings
        .iter()
        .any(|it| it.message.contains("OSTs are stacked"));
    let osts = stacks.into_values().max().filter(|_| is_stacked);
    let remote = (sets.iter().zip(&holding.allocations))
        .filter(|(set, _)| set.access == Access::PreferLocal)
        .flat_map(|(_, set)| &set.counts)
        .filter(|(chassis, _)| !hosts.contains(chassis));
    Best {
        osts: job.request(cluster).has_budget().then(|| osts.unwrap_or(1)),
        choices: active_choices(cluster, job, &plan.choices),
        counts: plan.sizing.iter().map(|sized| sized.count).collect(),
        nodes: plan.node_count(),
        chassis: hosts.len() as u64,
        remote: remote.map(|(_, count)| count).sum(),
    }
}

/// Without the values in an alternative that was not taken, which mean nothing.
pub fn active_choices(cluster: &Cluster, job: &Job, values: &[u64]) -> Vec<u64> {
    let request = job.request(cluster);
    let spans = values.iter().map(|&value| (value, value)).collect_vec();
    let choices = request.choices().iter().zip_eq(values);
    let active = choices.filter(|(choice, _)| request.is_active(choice, &spans));
    active.map(|(_, &value)| value).collect()
}

/// `None` for a job that takes nothing, whose copies have no end.
pub fn fit(cluster: &Cluster, job: &Job, lose: u64) -> Option<Fit> {
    let request = job.request(cluster);
    match planning::fit(cluster, &request, &run(lose, limit(cluster))) {
        Err(warren_solver::Error::Input(error)) => {
            let plan = crate::solve(cluster, &request);
            let takes_nothing =
                plan.r.is_none() && plan.servers.is_empty() && plan.holds == Default::default();
            assert!(plan.status.is_placed() && takes_nothing, "{error}");
            None
        }
        fit => Some(fit.unwrap()),
    }
}

/// A workload file of these entries, which it names `job0`, `job1` and so on.
pub fn workload_file(entries: impl Iterator<Item = Value>) -> Document {
    let named = entries.enumerate().map(|(index, mut entry)| {
        entry["name"] = format!("job{index}").into();
        entry
    });
    let file = json!({ "kind": "Workload", "jobs": named.collect_vec() });
    Document::from_value("workload", file)
}

/// The number in a name such as `job3` or `rabbit12`.
pub fn number_in(name: &str) -> usize {
    name.trim_start_matches(char::is_alphabetic)
        .parse()
        .unwrap()
}

fn jobs(cluster: &Cluster, entries: &[Entry]) -> Vec<workload::Job> {
    let file = workload_file(entries.iter().map(|entry| {
        let mut value = entry.job.entry();
        value["copies"] = entry.copies.into();
        value["weight"] = entry.weight.into();
        value
    }));
    workload::read(&[file], cluster, entries[0].job.as_flux).unwrap()
}

pub fn pack(cluster: &Cluster, entries: &[Entry]) -> Pack {
    planning::pack(cluster, &jobs(cluster, entries), &run(0, limit(cluster))).unwrap()
}

/// A sum of whole weights, as the output has it.
pub fn whole(worth: impl serde::Serialize) -> u64 {
    json!(worth).as_u64().unwrap()
}

/// An error here is a refusal of the question, such as of one that no machine tried can answer.
pub fn size(site: &Site, entries: &[Entry], find: Find, lose: u64) -> Result<Size, String> {
    let cluster = site.cluster();
    match planning::size(
        &cluster,
        &jobs(&cluster, entries),
        find,
        &run(lose, limit(&cluster)),
    ) {
        Err(Error::Input(refusal)) => Err(refusal.to_string()),
        answer => Ok(answer.unwrap()),
    }
}
