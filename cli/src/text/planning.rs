//! The answers of `fit`, `pack` and `size`.

use super::plan::{chassis, cut_short, refusal, why};
use super::{Parts, Table, brief, percent};
use itertools::Itertools;
use std::sync::Arc;
use warren_model::plan::Stop;
use warren_model::syntax::{counted, grouped, hostlist};
use warren_model::workload::Worth;
use warren_model::{Bytes, Cluster, Status};
use warren_solver::planning::{Binding, Find, Fit, Pack, Placed, Rejected, Size};

pub fn fit(fit: &Fit) -> String {
    fit_parts(fit).text()
}

pub fn pack(cluster: &Cluster, pack: &Pack) -> String {
    pack_parts(cluster, pack).text()
}

pub fn size(cluster: &Cluster, size: &Size) -> String {
    size_parts(cluster, size).text()
}

fn binding(binding: &[Binding]) -> Table {
    Table::list(
        "What binds, fullest first",
        binding
            .iter()
            .map(|limit| [limit.constraint.to_string(), limit.message.clone()]),
    )
}

fn losing(lost: &[Arc<str>]) -> String {
    let names = brief(hostlist::compress(lost.iter().map(|name| &**name)));
    if lost.is_empty() {
        String::new()
    } else {
        format!(
            ", with the worst {} lost ({names})",
            counted(lost.len() as u64, "rabbit")
        )
    }
}

/// Notes on layouts that differ from the wanted ones, and on a gap to the bound.
fn notes(departed: u64, noun: &str, status: Status, stopped: Option<Stop>) -> Vec<[String; 1]> {
    let mut notes = Vec::new();
    if departed > 0 {
        notes.push([format!(
            "{} departed from the wanted layout, in allocation counts, shares or alternative",
            counted(departed, noun)
        )]);
    }
    if let (Status::Feasible, Some(stop)) = (status, stopped) {
        notes.push([cut_short(stop, "the bound was met")]);
    }
    notes
}

pub fn fit_parts(fit: &Fit) -> Parts {
    let copies = format!(
        "{} at once{}",
        counted(fit.copies, "copy"),
        losing(&fit.lost)
    );
    let headline = match fit.status {
        Status::Optimal => format!("optimal: {copies}"),
        Status::Feasible => format!(
            "feasible: {copies}; at most {} could fit",
            grouped(fit.bound)
        ),
        Status::Busy if !fit.lost.is_empty() => format!("busy: {copies}"),
        status => refusal(status, fit.stopped, "a copy fits"),
    };
    let mut tables = fit.why.iter().flat_map(why).collect_vec();
    if fit.copies > 0 {
        for (table, title) in tables
            .iter_mut()
            .zip(["What stops one more", "What would fit beside them"])
        {
            table.title = title;
        }
    }
    Parts::new(headline)
        .with([binding(&fit.binding)])
        .with(tables)
        .with([Table::list(
            "Notes",
            notes(fit.departed, "copy", fit.status, fit.stopped),
        )])
}

fn placed(cluster: &Cluster, placed: &[Placed]) -> Table {
    let row = |Placed { plan, .. }: &Placed| {
        let sets = plan
            .servers
            .iter()
            .flat_map(|servers| &servers.spec.allocation_sets);
        let hosts = plan.r.iter().flat_map(|r| &r.execution.nodelist).join(",");
        [
            plan.name.clone(),
            grouped(plan.node_count()),
            grouped(chassis(&cluster.machine, plan)),
            sets.map(|set| set.allocation_size * set.count())
                .sum::<Bytes>()
                .to_string(),
            brief(hosts),
        ]
    };
    Table::new(
        "Who is where",
        ["placed", "nodes", "chassis", "storage", "hosts"],
        placed.iter().map(row),
    )
    .showing(15)
}

pub fn pack_parts(cluster: &Cluster, pack: &Pack) -> Parts {
    let rejected: u64 = pack.rejected.iter().map(|job| job.copies).sum();
    let jobs = format!(
        "{} of {}, worth {}",
        grouped(pack.placed.len() as u64),
        counted(pack.placed.len() as u64 + rejected, "job"),
        pack.value
    );
    let headline = match pack.status {
        Status::Optimal => format!("optimal: {jobs}"),
        Status::Feasible => format!(
            "feasible: {jobs}; no choice is worth more than {} (a gap of {})",
            pack.bound,
            percent(pack.gap)
        ),
        status => refusal(status, pack.stopped, "they fit"),
    };
    let compactness = format!(
        "the jobs lie in {} in sum; each alone would take {}",
        counted(pack.chassis_used, "chassis"),
        grouped(pack.chassis_fewest)
    );
    Parts::new(headline).with([
        placed(cluster, &pack.placed),
        rejections(pack),
        baselines(pack),
        binding(&pack.binding),
        Table::list(
            "Notes",
            (!pack.placed.is_empty())
                .then_some([compactness])
                .into_iter()
                .chain(notes(pack.departed, "job", pack.status, pack.stopped)),
        ),
    ])
}

fn rejections(pack: &Pack) -> Table {
    let row = |copies: &[Rejected]| {
        let causes = copies[0].why.causes.iter();
        let mut causes = causes
            .map(|cause| cause.message.split("; held by").next().unwrap_or_default())
            .join("; ");
        if causes.is_empty() {
            causes = "it was not shown to fit, or not to".into();
        }
        [
            copies[0].name.clone(),
            grouped(copies.iter().map(|job| job.copies).sum()),
            causes,
        ]
    };
    let rows = pack.rejected.chunk_by(|a, b| a.name == b.name).map(row);
    Table::new(
        "Rejected",
        ["rejected", "copies", "why, beside the others"],
        rows,
    )
    .showing(10)
}

fn baselines(pack: &Pack) -> Table {
    let one = &pack.one_at_a_time;
    let orders = [
        ("in the given order", one.in_order),
        ("largest first", one.largest_first),
        ("by value density", one.by_density),
        ("as today's Flux, in order", one.as_flux),
    ];
    let gain = |other: Worth| {
        if other == Worth::default() {
            "-".into()
        } else {
            format!(
                "{:+.1}%",
                100.0 * (pack.value.as_f64() / other.as_f64() - 1.0)
            )
        }
    };
    let rows = orders
        .into_iter()
        .filter_map(|(order, value)| Some([order.into(), value?.to_string(), gain(value?)]));
    Table::new(
        "Against placing one at a time",
        ["one at a time", "value", "gain"],
        rows,
    )
}

pub fn size_parts(cluster: &Cluster, size: &Size) -> Parts {
    let spell = |value: u64| match size.find {
        Find::Chassis => counted(value, "chassis"),
        _ => format!("{} ({value} bytes)", Bytes(value).in_gib()),
    };
    let headline = match size.value.zip(size.bound) {
        Some((value, bound)) => {
            let (answer, beyond) = match size.find {
                Find::Chassis => ("hold all the jobs", "at least"),
                Find::Capacity => ("per rabbit holds all the jobs", "at least"),
                Find::Headroom => ("can be given away on every rabbit", "at most"),
                Find::PerNode => ("of xfs per node can be added to every job", "at most"),
            };
            let open = if value == bound {
                String::new()
            } else {
                format!("; the best is {beyond} {}", spell(bound))
            };
            format!(
                "{}: {} {answer}{}{open}",
                size.status,
                spell(value),
                losing(&size.lost)
            )
        }
        None => refusal(size.status, size.stopped, "the jobs fit together") + &losing(&size.lost),
    };
    Parts::new(headline)
        .with([binding(&size.binding), placed(cluster, &size.placed)])
        .with(size.why.iter().flat_map(why))
        .with([Table::list(
            "Notes",
            notes(size.departed, "job", size.status, size.stopped),
        )])
}
