//! The nearest requests that do fit. Each is solved before it is offered.

use super::causes::set_title;
use super::requirements::{Atom, Facet};
use crate::Deadline;
use crate::choices::{Attempt, Conditions, Effort, Search, count_options};
use crate::classes::largest;
use itertools::Itertools;
use std::cell::Cell;
use warren_model::demand::{Demand, Strategy};
use warren_model::plan::{Change, Fix};
use warren_model::request::{Edit, Vertex};
use warren_model::syntax::{Count, Operator, counted, grouped};
use warren_model::{Bytes, Cluster, Request};

struct Fixer<'a> {
    cluster: &'a Cluster,
    request: &'a Request,
    demand: Demand,
    deadline: Deadline,
    /// Some probe was given up, so a nearer value may fit.
    unsure: Cell<bool>,
}

/// The fixes, and whether each is proven to be the nearest.
pub(super) fn find(
    cluster: &Cluster,
    request: &Request,
    blamed: &[Atom],
    deadline: Deadline,
) -> (Vec<Fix>, bool) {
    let Ok(Some(demand)) = request.monotone_demand(cluster, &request.least_values()) else {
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
        blamed
            .iter()
            .filter_map(move |atom| {
                if let Atom::Set(set, of) = *atom {
                    (of == facet).then_some(set)
                } else {
                    None
                }
            })
            .sorted()
    };
    // Flux's charge and the site's maximums blame no one set, so each file system's largest is tried.
    let sized = if blamed.is_empty() || request.as_flux.is_some() {
        fixer
            .demand
            .file_systems
            .iter()
            .enumerate()
            .filter_map(|(system, found)| {
                Some((
                    system,
                    found.sets.iter().position_max_by_key(|set| set.capacity)?,
                ))
            })
            .collect_vec()
    } else {
        sets(Facet::Capacity).map(|set| owners[set]).collect()
    };
    let filters = blamed.iter().filter_map(|atom| {
        if let Atom::Filter(filter) = *atom {
            fixer.without_filter(filter)
        } else {
            None
        }
    });
    let fixes = sized
        .into_iter()
        .filter_map(|(system, set)| fixer.capacity(system, set));
    let fixes = fixes
        .chain(fixer.chassis())
        .chain(fixer.total())
        .chain(sets(Facet::Count).filter_map(|set| fixer.count(set, owners[set])));
    (
        fixes.chain(fixer.balanced()).chain(filters).collect(),
        !fixer.unsure.get(),
    )
}

impl Fixer<'_> {
    fn search<'a>(&'a self, request: &'a Request, effort: Effort) -> Search<'a> {
        Search::new(
            self.cluster,
            request,
            Conditions {
                tries: super::tries(self.cluster),
                ..Conditions::new(effort, self.deadline)
            },
        )
    }

    fn fits(&self, request: &Request, effort: Effort) -> bool {
        let attempt = self.search(request, effort).run();
        let is_open = matches!(attempt, Attempt::Unknown);
        self.unsure
            .set(self.unsure.get() || (is_open && effort != Effort::Screen));
        attempt.fits() || (is_open && effort == Effort::Screen)
    }

    /// The largest value from `least` to `top` that is shown to fit. It is mostly at or just below `top`.
    fn nearest(
        &self,
        least: u64,
        mut top: u64,
        request: impl Fn(u64) -> Option<Request>,
    ) -> Option<u64> {
        let fits = |value| request(value).is_some_and(|request| self.fits(&request, Effort::Any));
        let (mut value, mut step) = (top, (top / 256).max(1));
        while !fits(value) {
            top = value
                .checked_sub(1)
                .filter(|&top| top >= least && !self.deadline.has_passed())?;
            (value, step) = (value.saturating_sub(step).max(least), step * 4);
        }
        Some(largest(value, top, |value| {
            !self.unsure.get() && fits(value)
        }))
    }

    fn edited(&self, edit: Edit) -> Request {
        let mut request = self.request.clone();
        request.edits.push(edit);
        request
    }

    fn capacity(&self, system: usize, set: usize) -> Option<Fix> {
        let found = &self.demand.file_systems[system];
        let directive = found
            .directive
            .as_ref()
            .filter(|_| !matches!(found.sets[set].strategy, Strategy::PerChassis { .. }));
        // A directive's capacity is that of its first set; the profile sizes the others.
        let asked = directive.map_or(Some(found.sets[set].capacity), |directive| {
            directive.capacity().filter(|_| set == 0)
        })?;
        let sized = |gib: u64| {
            self.edited(Edit::Capacity {
                system,
                set,
                bytes: Bytes::GIB * gib,
            })
        };
        self.fits(&sized(1), Effort::Screen).then_some(())?;
        let top = largest(1, asked.pieces(Bytes::GIB).saturating_sub(1), |gib| {
            self.fits(&sized(gib), Effort::Screen)
        });
        let bytes = Bytes::GIB * self.nearest(1, top, |gib| Some(sized(gib)))?;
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
        let (min, max) = (chassis.unwrap_or(1), total.count.least() - 1);
        let range = Count::Range {
            min,
            max: Some(max),
            operator: Operator::Add,
            operand: 1,
        };
        let request = self
            .request
            .resized(
                Vertex {
                    count: range,
                    ..total.clone()
                },
                chassis,
            )
            .ok()
            .filter(|_| min <= max)?;
        let sized = |count| {
            self.request
                .resized(
                    Vertex {
                        count: Count::Fixed(count),
                        ..total.clone()
                    },
                    chassis,
                )
                .ok()
        };
        // The range search knows the rules under which fewer nodes are harder.
        let top = match self
            .search(&request, Effort::Screen)
            .with_least(false)
            .run()
        {
            Attempt::Fits(found, _) => request
                .resolved(&found.values)
                .iter()
                .find(|top| top.kind == total.kind)?
                .count
                .least(),
            Attempt::No => return None,
            Attempt::Unknown => largest(min, max, |count| {
                sized(count).is_some_and(|request| self.fits(&request, Effort::Screen))
            }),
        };
        let most = self.nearest(min, top, sized)?;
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
            .filter(|anywhere| self.fits(anywhere, Effort::Any))?;
        let nearest = (1..=total
            .count
            .least()
            .min(self.cluster.machine.chassis.len() as u64))
            .sorted_by_key(|&chassis| (chassis.abs_diff(asked), chassis));
        let mut nearest = nearest.take_while(|_| !self.deadline.has_passed());
        let chassis = nearest.find(|&chassis| {
            self.request
                .resized(total.clone(), Some(chassis))
                .is_ok_and(|request| self.fits(&request, Effort::Any))
        })?;
        Some(Fix {
            change: Change::Chassis,
            message: format!("{}: --chassis {chassis}", fit(chassis, "chassis")),
            value: chassis.into(),
        })
    }

    fn count(&self, index: usize, (system, set): (usize, usize)) -> Option<Fix> {
        let asked = &self.demand.sets[index];
        let mut nearest = count_options(asked, asked.fixed_count()?, &self.cluster.machine)
            .into_iter()
            .take_while(|_| !self.deadline.has_passed());
        let count = nearest.find(|&count| {
            self.fits(
                &self.edited(Edit::Count { system, set, count }),
                Effort::Any,
            )
        })?;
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
        self.fits(&self.request.balanced()?, Effort::Any)
            .then(|| Fix {
                change: Change::Balanced,
                message,
                value: true.into(),
            })
    }

    fn without_filter(&self, index: usize) -> Option<Fix> {
        let mut request = self.request.clone();
        let filter = request.filters.remove(index);
        self.fits(&request, Effort::Any).then(|| Fix {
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
