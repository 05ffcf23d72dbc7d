//! The nearest requests that do fit. Each is solved as the user would write it before it is offered.

use super::pasted;
use super::requirements::{Atom, Facet};
use crate::bounds::Values;
use crate::choices::{Attempt, Bisection, Miss, Order, Search};
use crate::deadline::Deadline;
use itertools::Itertools;
use serde_json::Value;
use std::cell::Cell;
use warren_model::demand::{Demand, SizedBy, Strategy};
use warren_model::plan::{Change, Fix, Stop};
use warren_model::request::{Edit, Restated, Span, Vertex};
use warren_model::syntax::{Count, counted, grouped};
use warren_model::{Bytes, Cluster, Request};

/// Counts at least this far from a fixed one are tried.
const STACKED: u64 = 16;

struct Fixer<'a> {
    cluster: &'a Cluster,
    request: &'a Request,
    demand: Demand,
    deadline: Deadline<'a>,
    /// Some probe was given up, so a nearer value may fit.
    unsure: Cell<bool>,
}

/// The fixes, and whether each is proven to be the nearest.
pub(super) fn find(
    cluster: &Cluster,
    request: &Request,
    blamed: &[Atom],
    deadline: Deadline<'_>,
) -> (Vec<Fix>, bool) {
    let Ok(Some(demand)) = request.least_demand(cluster) else {
        return (Vec::new(), true);
    };
    let fixer = Fixer {
        cluster,
        request,
        demand,
        deadline,
        unsure: Cell::new(false),
    };
    let owners = fixer.demand.owners().collect_vec();
    let sets = |facet| {
        (0..fixer.demand.sets.len()).filter(move |&set| blamed.contains(&Atom::Set(set, facet)))
    };
    let mut fixes = Vec::new();
    if blamed.is_empty() || request.as_flux.is_some() {
        // Flux's charge and the site's maximums blame no one set, so each file system's largest is tried.
        for (system, found) in fixer.demand.file_systems.iter().enumerate() {
            let largest = found.sets.iter().position_max_by_key(|set| set.capacity);
            fixes.extend(largest.and_then(|set| fixer.capacity((system, set))));
        }
    } else {
        fixes.extend(sets(Facet::Capacity).filter_map(|set| fixer.capacity(owners[set])));
    }
    fixes.extend(fixer.chassis().into_iter().chain(fixer.total()));
    fixes.extend(sets(Facet::Count).filter_map(|set| fixer.count(set, owners[set])));
    fixes.extend(fixer.balanced());
    let filters =
        (0..request.filters.len()).filter(|&filter| blamed.contains(&Atom::Filter(filter)));
    fixes.extend(filters.filter_map(|filter| fixer.without_filter(filter)));
    fixes.dedup_by(|a, b| a.rewrites == b.rewrites);
    (fixes, !fixer.unsure.get())
}

impl Fixer<'_> {
    fn search<'a>(&'a self, request: &'a Request) -> Search<'a> {
        Search::new(self.cluster, request, self.deadline).budgeted(1)
    }

    fn settled<T>(&self, attempt: Attempt<T>) -> Option<T> {
        if let Err(Miss::GaveUp(_)) = attempt {
            self.unsure.set(true);
        }
        attempt.ok()
    }

    fn fits(&self, request: &Request) -> bool {
        self.settled(self.search(request).fits()).is_some()
    }

    /// The largest value within a span whose request is shown to fit.
    fn nearest(
        &self,
        (least, most): Span,
        probe: &dyn Fn(Span, bool) -> Attempt<()>,
        request: impl Fn(u64) -> Attempt<Request>,
    ) -> Option<u64> {
        let bisection = Bisection {
            values: Values::Of(&Count::between(least, most)),
            order: Order::Largest,
            probe,
        };
        let attempt = |value| {
            self.deadline.check()?;
            self.search(&request(value)?).fits().map(|()| value)
        };
        let (value, stopped) = self.settled(bisection.first((least, most), attempt))?;
        self.unsure.set(self.unsure.get() || stopped.is_some());
        Some(value)
    }

    /// A fix, if the request fits once it is written that way.
    fn offer(
        &self,
        change: Change,
        claim: String,
        value: Value,
        restated: Restated<'_>,
    ) -> Option<Fix> {
        let message = format!("{claim}: {}", pasted::describe(&restated.rewrites)?);
        self.fits(&restated.request(self.cluster).ok()?)
            .then_some(Fix {
                change,
                message,
                value,
                rewrites: restated.rewrites,
            })
    }

    fn title(&self, (system, set): (usize, usize)) -> String {
        let found = &self.demand.file_systems[system];
        format!("{} ({})", found.title(), found.sets[set].label)
    }

    fn capacity(&self, owner @ (system, set): (usize, usize)) -> Option<Fix> {
        let systems = &self.demand.file_systems;
        let asked = self.request.stated_capacity(&systems[system], set)?;
        let gib = self.most_gib(owner, asked.pieces(Bytes::GIB).saturating_sub(1).max(1))?;
        let restated = self
            .request
            .restate_capacity(&self.cluster.site, systems, owner, gib)?;
        let (found, bytes) = (&systems[system], Bytes::GIB * gib);
        // Slots may multiply or share a vertex.
        let is_per_node = found.sets[set].strategy == Strategy::PerCompute
            && !matches!(found.sized_by, Some(SizedBy::Vertex(_)));
        let scope = if is_per_node { " per node" } else { "" };
        let mut claim = format!("{}{scope} fits", bytes.in_gib());
        // A directive names itself.
        if found.directive.is_none() || found.sized_by.is_some() {
            claim += &format!(" for {}", self.title(owner));
        }
        self.offer(Change::Capacity, claim, bytes.0.into(), restated)
    }

    fn most_gib(&self, owner: (usize, usize), limit: u64) -> Option<u64> {
        let sized = |gib| {
            let request = self
                .request
                .with_capacity(&self.demand.file_systems, owner, gib);
            request.ok_or(Miss::GaveUp(Stop::Limit))
        };
        // Less is never harder, except that smaller sets may have to stay apart, and are charged less.
        let probe = |(least, most): Span, is_sharp| {
            let (apart, budget) = match sized(most)?.least_demand(self.cluster) {
                Ok(Some(demand)) => (demand.apart, demand.budget),
                _ => (Vec::new(), None),
            };
            let relax = |demand: &mut Demand| {
                demand.apart.retain(|target| apart.contains(target));
                demand.budget.clone_from(&budget);
            };
            self.search(&sized(least)?).relaxed(&relax).probe(is_sharp)
        };
        self.nearest((1, limit), &probe, sized)
    }

    fn total(&self) -> Option<Fix> {
        let (total, chassis) = self.request.size()?;
        let sized = |count| {
            let request = self.request.resized(
                Vertex {
                    count,
                    ..total.clone()
                },
                chassis,
            );
            request.map_err(|_| Miss::GaveUp(Stop::Limit))
        };
        let probe = |(least, most): Span, is_sharp| {
            self.search(&sized(Count::between(least, most))?)
                .probe(is_sharp)
        };
        let most = self.nearest(
            (chassis.unwrap_or(1), total.count.least().checked_sub(1)?),
            &probe,
            |count| sized(Count::Fixed(count)),
        )?;
        let (change, noun) = if counts_nodes(&total) {
            (Change::Nodes, "node")
        } else {
            (Change::Total, &*total.kind)
        };
        let restated = self
            .request
            .restate_resources(&sized(Count::Fixed(most)).ok()?)?;
        self.offer(change, fit(most, noun), most.into(), restated)
    }

    fn chassis(&self) -> Option<Fix> {
        let (total, Some(asked)) = self.request.size()? else {
            return None;
        };
        self.request
            .resized(total.clone(), None)
            .ok()
            .filter(|anywhere| self.fits(anywhere))?;
        let nearest = (1..=total
            .count
            .least()
            .min(self.cluster.machine.chassis.len() as u64))
            .sorted_by_key(|&chassis| (chassis.abs_diff(asked), chassis));
        let mut nearest = nearest.take_while(|_| !self.deadline.has_passed());
        let (chassis, spread) = nearest.find_map(|chassis| {
            let spread = self.request.resized(total.clone(), Some(chassis)).ok()?;
            self.fits(&spread).then_some((chassis, spread))
        })?;
        let restated = self.request.restate_resources(&spread)?;
        self.offer(
            Change::Chassis,
            fit(chassis, "chassis"),
            chassis.into(),
            restated,
        )
    }

    fn count(&self, index: usize, owner @ (system, set): (usize, usize)) -> Option<Fix> {
        let asked = &self.demand.sets[index];
        let (fixed, rabbits) = (
            asked.fixed_count()?,
            self.cluster.machine.labelled(&[&asked.labels]).0,
        );
        // Counts above the number of rabbits stack, so there is no end to them.
        let around =
            fixed.saturating_sub(rabbits.max(STACKED)).max(1)..=fixed + rabbits.max(STACKED);
        let counts = (1..*around.start().min(&(rabbits + 1)))
            .chain(around.clone())
            .filter(|&count| count != fixed);
        let nearest = counts.sorted_by_key(|&count| (count.abs_diff(fixed), count < fixed));
        let mut nearest = nearest.take_while(|_| !self.deadline.has_passed());
        let count = nearest
            .find(|&count| self.fits(&self.request.edited(Edit::Count { system, set, count })))?;
        if !around.contains(&count) {
            self.unsure.set(true);
        }
        let (site, systems) = (&self.cluster.site, &self.demand.file_systems);
        let restated = self.request.restate_count(site, systems, owner, count)?;
        let claim = format!("{} for {}", fit(count, "allocation"), self.title(owner));
        self.offer(Change::Count, claim, count.into(), restated)
    }

    fn balanced(&self) -> Option<Fix> {
        let restated = self.request.restate_resources(&self.request.balanced()?)?;
        let claim = "shares that differ by one fit".into();
        self.offer(Change::Balanced, claim, true.into(), restated)
    }

    fn without_filter(&self, index: usize) -> Option<Fix> {
        let filter = &self.request.filters[index];
        let mut ways = self
            .request
            .restate_without(self.cluster, filter)
            .into_iter();
        ways.find_map(|restated| {
            let claim = format!("it fits without {}", filter.title);
            let value = filter.constraint.to_string().into();
            self.offer(Change::Constraints, claim, value, restated)
        })
    }
}

/// Whether a vertex is a node, or a slot of one node.
fn counts_nodes(total: &Vertex) -> bool {
    let is_node = |vertex: &&Vertex| &*vertex.kind == "node";
    let nodes = total.with.iter().filter(is_node);
    is_node(&total) || (total.is_slot() && nodes.map(|node| node.count.least()).sum::<u64>() == 1)
}

fn fit(number: u64, noun: &str) -> String {
    if number == 1 {
        format!("{} {noun} fits", grouped(number))
    } else {
        format!("{} fit", counted(number, noun))
    }
}
