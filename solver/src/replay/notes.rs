//! Where a replay on this machine departs from what its trace says.

use super::host::Host;
use super::{Policy, Scenario};
use itertools::Itertools;
use warren_model::Cluster;
use warren_model::syntax::{counted, grouped};
use warren_model::trace::{Record, Trace};

const QUEUES_SHOWN: usize = 5;

/// What the user should know beyond the trace's own notes.
pub fn notes(trace: &Trace, cluster: &Cluster, scenario: &Scenario) -> Vec<String> {
    let (host, records) = (Host::new(trace, cluster), &trace.records[..]);
    let notes = [
        from_the_site(cluster, scenario),
        unknown_queues(records, &host, cluster),
        one_line(records, &host),
        sharing(trace, &host),
        rounded_up(records, &host),
        own_storage(records, scenario),
    ];
    notes.into_iter().flatten().collect()
}

/// What the replay takes from Fluxion's configuration, and where it departs from that.
fn from_the_site(cluster: &Cluster, scenario: &Scenario) -> Option<String> {
    let (queueing, own) = (cluster.site.queueing.as_ref()?, Scenario::at(&cluster.site));
    let mut parts = Vec::new();
    if scenario.policy == own.policy {
        parts.push(match &*queueing.policy {
            known @ ("fcfs" | "easy") => format!("the policy {known}"),
            other if own.policy == Policy::Fcfs => {
                format!("the policy {other:?}, which it does not know and takes as fcfs")
            }
            other => format!("the policy {other}, which is replayed as easy, with one reservation"),
        });
    }
    if scenario.queue_depth == own.queue_depth && scenario.policy == Policy::Easy {
        parts.push(format!("a queue depth of {}", grouped(queueing.depth)));
    }
    let unread = if queueing.differs_by_queue {
        "; its settings for single queues are not replayed"
    } else {
        ""
    };
    (!parts.is_empty()).then(|| format!("the site's Fluxion has {}{unread}", parts.join(", and ")))
}

/// Such as `3 jobs`, if there are any.
fn jobs(records: &[Record], test: impl Fn(&Record) -> bool) -> Option<String> {
    let count = records.iter().filter(|record| test(record)).count() as u64;
    (count > 0).then(|| counted(count, "job"))
}

fn unknown_queues(records: &[Record], host: &Host<'_>, cluster: &Cluster) -> Option<String> {
    let is_unknown = |name: &_| host.queue(name).is_none();
    let jobs = jobs(records, |record| record.queue.iter().any(is_unknown))?;
    let names = records.iter().filter_map(|record| record.queue.as_ref());
    let mut names = names.filter(|name| is_unknown(name)).unique();
    let shown = names.by_ref().take(QUEUES_SHOWN).join(", ");
    let more = if names.next().is_some() { ", ..." } else { "" };
    let instead = match &cluster.site.default_queue {
        Some(default) => format!("go to the default queue, {default}"),
        None => "may run on any node".into(),
    };
    Some(format!(
        "the machine lacks the queue of {jobs} ({shown}{more}); such jobs {instead}"
    ))
}

fn one_line(records: &[Record], host: &Host<'_>) -> Option<String> {
    let queues = records.iter().filter_map(|record| record.queue.as_ref());
    let queues = queues.unique().filter_map(|name| host.queue(name));
    let queues = queues.unique().count() as u64;
    (queues > 1).then(|| {
        format!(
            "the jobs of {} wait in one line, each for the nodes of its own queue",
            counted(queues, "queue")
        )
    })
}

fn sharing(trace: &Trace, host: &Host<'_>) -> Option<String> {
    let jobs = jobs(&trace.records, |record| host.part(record).is_some())?;
    let remedy = match trace.node_cores {
        Some(_) => "",
        None => "; if the traced nodes had another size, give --processors-per-node",
    };
    Some(format!(
        "{jobs} had fewer cores than a node's {}, and may share nodes{remedy}",
        grouped(host.node_cores)
    ))
}

fn rounded_up(records: &[Record], host: &Host<'_>) -> Option<String> {
    let jobs = jobs(records, |record| {
        let all_cores = record.nodes.saturating_mul(host.node_cores);
        (1..all_cores).contains(&record.cores) && host.part(record).is_none()
    })?;
    Some(format!(
        "{jobs} had fewer than {} cores on a node, but will hold whole nodes",
        grouped(host.node_cores)
    ))
}

fn own_storage(records: &[Record], scenario: &Scenario) -> Option<String> {
    let jobs = jobs(records, |record| record.dw.is_some())?;
    let note = format!("--storage passes over the {jobs} with storage in the trace");
    (!scenario.storage.is_empty()).then_some(note)
}
