//! Reports: one self-contained page without scripts, or its main picture by itself.

mod charts;
mod inside;
mod map;
mod page;
mod space;

pub use page::Page;

use crate::sweep::Sweep;
use crate::text;
use itertools::Itertools;
use map::Map;
use warren_model::check::Verdict;
use warren_model::machine::{ChassisId, Holding};
use warren_model::overview::Overview;
use warren_model::{Cluster, Plan};
use warren_solver::planning::{Fit, Pack, Placed, Size};
use warren_solver::replay::Results;

fn holdings<'a>(cluster: &Cluster, plans: impl IntoIterator<Item = &'a Plan>) -> Vec<Holding> {
    plans
        .into_iter()
        .filter(|plan| plan.status.is_placed())
        .filter_map(|plan| plan.holding(&cluster.machine).ok())
        .collect()
}

/// A page with the whole machine, and these jobs on it.
fn with_jobs(parts: text::Parts, cluster: &Cluster, jobs: &[Holding]) -> Page {
    let map = Map::new(cluster, jobs);
    let all = cluster.machine.chassis.indices().collect_vec();
    let touched = jobs
        .iter()
        .flat_map(|job| &job.allocations)
        .flat_map(|set| &set.counts)
        .map(|(chassis, _)| *chassis)
        .sorted()
        .dedup()
        .collect_vec();
    Page::new(parts, "The machine", map.picture(&all))
        .and("Space on the rabbits", space::table(&map, &touched))
}

pub fn plan(cluster: &Cluster, plan: &Plan) -> Page {
    with_jobs(
        text::plan_parts(cluster, plan),
        cluster,
        &holdings(cluster, [plan]),
    )
    .named(&plan.name)
    .and("Inside the nodes", inside::nodes(cluster, plan))
}

pub fn verdict(cluster: &Cluster, plans: &[Plan], verdict: &Verdict) -> Page {
    let inside = plans
        .iter()
        .exactly_one()
        .ok()
        .and_then(|plan| inside::nodes(cluster, plan));
    with_jobs(
        text::verdict_parts(verdict),
        cluster,
        &holdings(cluster, plans),
    )
    .and("Inside the nodes", inside)
}

pub fn overview(cluster: &Cluster, chassis: &[ChassisId], overview: &Overview) -> Page {
    let map = Map::new(cluster, &[]);
    let used = chassis
        .iter()
        .copied()
        .filter(|&id| cluster.state(id).allocations > 0)
        .collect_vec();
    Page::new(
        text::overview_parts(overview),
        "The machine",
        map.picture(chassis),
    )
    .and("Space on the rabbits", space::table(&map, &used))
}

pub fn fit(cluster: &Cluster, fit: &Fit) -> Page {
    let mut cluster = cluster.clone();
    for rabbit in fit
        .lost
        .iter()
        .filter_map(|name| cluster.machine.rabbit_named(name))
        .collect_vec()
    {
        cluster.set_rabbit_down(rabbit, true);
    }
    with_jobs(text::fit_parts(fit), &cluster, &fit.holdings).and(
        "Stranded capacity",
        space::stranded(&cluster, &fit.holdings),
    )
}

fn placed(parts: text::Parts, cluster: &Cluster, placed: &[Placed]) -> Page {
    let jobs = holdings(cluster, placed.iter().map(|job| &job.plan));
    with_jobs(parts, cluster, &jobs).and("Stranded capacity", space::stranded(cluster, &jobs))
}

pub fn pack(cluster: &Cluster, pack: &Pack) -> Page {
    placed(text::pack_parts(cluster, pack), cluster, &pack.placed)
}

pub fn size(cluster: &Cluster, size: &Size) -> Page {
    placed(text::size_parts(cluster, size), cluster, &size.placed)
}

pub fn replay(results: &Results) -> Page {
    let of = |value: fn(&_) -> f64| charts::series(results, value);
    let utilisation = charts::lines(
        &[
            ("nodes".into(), of(|at| at.nodes)),
            ("storage".into(), of(|at| at.storage)),
        ],
        text::percent,
    );
    let waits = results
        .by_size
        .iter()
        .map(|class| {
            (
                format!("{} nodes", class.nodes).replace("all nodes", "all jobs"),
                class.wait,
            )
        })
        .collect_vec();
    Page::new(text::replay_parts(results), "Utilisation", utilisation)
        .and(
            "Jobs waiting",
            Some(charts::lines(
                &[("jobs waiting".into(), of(|at| at.queue))],
                charts::whole,
            )),
        )
        .and("Waits", Some(charts::waits(&waits)))
}

pub fn sweep(sweep: &Sweep) -> Page {
    let named = sweep
        .runs
        .iter()
        .map(|run| {
            (
                run.settings
                    .keys()
                    .zip(run.values())
                    .map(|(key, value)| format!("{key}={value}"))
                    .join(" "),
                &run.results,
            )
        })
        .collect_vec();
    let waits = named
        .iter()
        .filter_map(|(name, results)| Some((name.clone(), results.by_size.first()?.wait)))
        .collect_vec();
    let over_time = |value: fn(&_) -> f64, spell| {
        let series = named
            .iter()
            .map(|(name, results)| (name.clone(), charts::series(results, value)))
            .collect_vec();
        Some(
            maud::html! { @for some in series.chunks(charts::MOST_SERIES).take(12) { (charts::lines(some, spell)) } },
        )
    };
    Page::new(text::sweep_parts(sweep), "Waits", charts::waits(&waits))
        .and("Node utilisation", over_time(|at| at.nodes, text::percent))
        .and(
            "Storage utilisation",
            over_time(|at| at.storage, text::percent),
        )
        .and("Jobs waiting", over_time(|at| at.queue, charts::whole))
}
