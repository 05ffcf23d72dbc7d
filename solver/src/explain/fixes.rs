//! The nearest requests that do fit. Each is solved before it is offered.

use super::causes::set_title;
use super::requirements::{Atom, Facet};
use crate::bounds::Values;
use crate::choices::{Attempt, Bisection, Miss, Order, Search};
use crate::deadline::Deadline;
use itertools::Itertools;
use std::cell::Cell;
use warren_model::demand::{Demand, Strategy};
use warren_model::plan::{Change, Fix, Stop};
use warren_model::request::{Edit, Span, Vertex};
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
            fixes.extend(largest.and_then(|set| fixer.capacity(system, set)));
        }
    } else {
        fixes.extend(
            sets(Facet::Capacity).filter_map(|set| fixer.capacity(owners[set].0, owners[set].1)),
        );
    }
    fixes.extend(fixer.chassis().into_iter().chain(fixer.total()));
    fixes.extend(sets(Facet::Count).filter_map(|set| fixer.count(set, owners[set])));
    fixes.extend(fixer.balanced());
    let filters =
        (0..request.filters.len()).filter(|&filter| blamed.contains(&Atom::Filter(filter)));
    fixes.extend(filters.filter_map(|filter| fixer.without_filter(filter)));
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

    fn capacity(&self, system: usize, set: usize) -> Option<Fix> {
        let found = &self.demand.file_systems[system];
        let is_per_chassis = matches!(found.sets[set].strategy, Strategy::PerChassis { .. });
        let directive = if is_per_chassis {
            None
        } else {
            found.directive.as_ref()
        };
        let asked = match directive {
            None => found.sets[set].capacity,
            Some(directive) if set == 0 => directive.capacity()?,
            // A directive's capacity is that of its first set; the profile sizes the others.
            Some(_) => return None,
        };
        let sized = |gib: u64| {
            self.request.edited(Edit::Capacity {
                system,
                set,
                bytes: Bytes::GIB * gib,
            })
        };
        // Less is never harder, except that smaller sets may have to stay apart.
        let probe = |(least, most): Span, is_sharp| {
            let apart = match sized(most).least_demand(self.cluster) {
                Ok(Some(demand)) => demand.apart,
                _ => Vec::new(),
            };
            let relax = |demand: &mut Demand| demand.apart.retain(|target| apart.contains(target));
            self.search(&sized(least)).relaxed(&relax).probe(is_sharp)
        };
        let below = asked.pieces(Bytes::GIB).saturating_sub(1).max(1);
        let bytes = Bytes::GIB * self.nearest((1, below), &probe, |gib| Ok(sized(gib)))?;
        let scope = if found.sets[set].strategy == Strategy::PerCompute {
            " per node"
        } else {
            ""
        };
        let typed = match directive {
            _ if let Some(tier) = self
                .demand
                .tiers
                .iter()
                .find(|tier| tier.servers.as_ref() == Some(&found.name)) =>
            {
                format!(
                    "give the tier {} count: {}, unit: GiB",
                    tier.label,
                    bytes.holds(Bytes::GIB)
                )
            }
            Some(directive) => format!("--dw '{}'", (**directive).clone().with_capacity(bytes)),
            None => {
                format!(
                    "give {} ({}) minimumCapacity: {}",
                    found.title(),
                    found.sets[set].label,
                    bytes.0
                )
            }
        };
        Some(Fix {
            change: Change::Capacity,
            message: format!("{}{scope} fits: {typed}", bytes.in_gib()),
            value: bytes.0.into(),
        })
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
        let is_node = |vertex: &Vertex| &*vertex.kind == "node";
        let (change, message) = if is_node(&total)
            || (total.is_slot()
                && total
                    .with
                    .iter()
                    .filter(|child| is_node(child))
                    .map(|child| child.count.least())
                    .sum::<u64>()
                    == 1)
        {
            (
                Change::Nodes,
                format!(
                    "{}: -N {most}{}",
                    fit(most, "node"),
                    chassis.map_or(String::new(), |chassis| format!(" --chassis {chassis}"))
                ),
            )
        } else {
            (
                Change::Total,
                format!("{}: give that vertex count: {most}", fit(most, &total.kind)),
            )
        };
        Some(Fix {
            change,
            message,
            value: most.into(),
        })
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
        let chassis = nearest.find(|&chassis| {
            self.request
                .resized(total.clone(), Some(chassis))
                .is_ok_and(|request| self.fits(&request))
        })?;
        Some(Fix {
            change: Change::Chassis,
            message: format!("{}: --chassis {chassis}", fit(chassis, "chassis")),
            value: chassis.into(),
        })
    }

    fn count(&self, index: usize, (system, set): (usize, usize)) -> Option<Fix> {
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
        let place = if self.demand.file_systems[system].directive.is_some() {
            "a profile with "
        } else {
            ""
        };
        Some(Fix {
            change: Change::Count,
            message: format!(
                "{}: give {} {place}count: {count}",
                fit(count, "allocation"),
                set_title(&self.demand, index)
            ),
            value: count.into(),
        })
    }

    fn balanced(&self) -> Option<Fix> {
        let message =
            "shares that differ by one fit: give the `across` parent balanced: true".into();
        self.fits(&self.request.balanced()?).then(|| Fix {
            change: Change::Balanced,
            message,
            value: true.into(),
        })
    }

    fn without_filter(&self, index: usize) -> Option<Fix> {
        let mut request = self.request.clone();
        let filter = request.filters.remove(index);
        self.fits(&request).then(|| Fix {
            change: Change::Constraints,
            message: format!("it fits without {}", filter.title),
            value: filter.constraint.to_string().into(),
        })
    }
}

fn fit(number: u64, noun: &str) -> String {
    if number == 1 {
        format!("{} {noun} fits", grouped(number))
    } else {
        format!("{} fit", counted(number, noun))
    }
}
