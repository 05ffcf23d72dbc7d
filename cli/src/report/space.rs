//! What fills each rabbit, and what is left where no job can use it.

use super::map::Map;
use super::page::svg;
use itertools::Itertools;
use maud::{Markup, html};
use warren_model::machine::{ChassisId, Holding};
use warren_model::syntax::counted;
use warren_model::{Bytes, Cluster};

const MOST_RABBITS: usize = 720;
const MOST_LISTED: usize = 8;

/// These rabbits, each with its allocations; the planned ones are in bold.
pub fn table(map: &Map<'_>, rabbits: &[ChassisId]) -> Option<Markup> {
    let row = |&id: &ChassisId| {
        let segments = map.segments(id);
        let planned: Bytes = segments
            .iter()
            .filter(|segment| segment.job.is_some())
            .map(|segment| segment.bytes)
            .sum();
        html! { tr {
            td { (map.cluster.machine.chassis_name(id)) }
            td { (svg(121, 7, 2.0, "its space", map.bar(id, 1, 120, 5))) }
            td style="white-space:nowrap" { (map.cluster.free_bytes(id) - planned) }
            td {
                @for (index, segment) in segments.iter().rev().take(MOST_LISTED).enumerate() {
                    @if index > 0 { "; " }
                    @if segment.job.is_some() { b { (segment.text) } } @else { (segment.text) }
                }
                @if segments.len() > MOST_LISTED { "; and " (segments.len() - MOST_LISTED) " more" }
            }
        } }
    };
    (!rabbits.is_empty()).then(|| html! {
        div.rows { table { tr { th { "rabbit" } th { "space" } th { "left" } th { "allocations" } } @for id in rabbits.iter().take(MOST_RABBITS) { (row(id)) } } }
        @if rabbits.len() > MOST_RABBITS { p { "The first " (MOST_RABBITS) " of " (rabbits.len()) "." } }
    })
}

/// Bytes behind chassis without an idle node, and idle nodes beside rabbits that are nearly full.
pub fn stranded(cluster: &Cluster, jobs: &[Holding]) -> Option<Markup> {
    let mut after = cluster.clone();
    for job in jobs {
        after.take(job.clone());
    }
    let per_compute = jobs
        .iter()
        .flat_map(|job| &job.allocations)
        .filter(|set| ["xfs", "gfs2", "raw"].contains(&&*set.label));
    let least = per_compute
        .map(|set| set.size)
        .min()
        .unwrap_or(warren_model::demand::MIN_ALLOCATION);
    let (full, open): (Vec<_>, Vec<_>) = after
        .machine
        .rabbits()
        .map(|(id, _)| id)
        .partition(|&id| after.state(id).idle == 0);
    let bytes: Bytes = full.iter().map(|&id| after.free_bytes(id)).sum();
    let starved = open
        .into_iter()
        .filter(|&id| after.free_bytes(id) < least || !after.rabbit_serves(id))
        .collect_vec();
    let nodes: u64 = starved
        .iter()
        .map(|&id| u64::from(after.state(id).idle))
        .sum();
    (!jobs.is_empty()).then(|| html! { ul {
        li { "Free behind the " (counted(full.len() as u64, "chassis")) " without an idle node: " b { (bytes) } ". Only remote allocations can use it." }
        li { "Idle beside the " (counted(starved.len() as u64, "rabbit")) " without " (least) " to give: " b { (counted(nodes, "node")) } ". Only jobs without local storage can use them." }
    } })
}
