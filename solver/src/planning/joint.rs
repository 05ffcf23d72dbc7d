//! The program over all jobs together, chassis by chassis. It closes small cases.

use super::member::Member;
use super::packing::Packing;
use crate::bounds::{Infeasible, Outlook};
use crate::choices::{Found, Miss, combinations, count_options, sizings};
use crate::classes::{Survey, View};
use crate::decode::Decoded;
use crate::formulation::{Formulation, Goals, Settings, Task};
use crate::program::{Outcome, Program, Terms, Var, bounded, signed};
use itertools::Itertools;
use std::sync::Arc;
use warren_model::Cluster;
use warren_model::demand::Demand;
use warren_model::plan::Sizing;
use warren_model::syntax::gcd;

/// Past this many pairs of a job and a chassis, branching finds less than re-solving jobs does.
const MOST_CELLS: usize = 1500;
/// Node patterns double with each need that may share a node.
const MOST_SHARING: usize = 12;
const BRANCH_NODES: i32 = 20_000;

/// One way to lay a member out.
struct Layout {
    values: Vec<u64>,
    demand: Arc<Demand>,
    sizings: Vec<Option<Sizing>>,
    counts: Vec<u64>,
}

/// One copy of a member in one layout.
struct Variant<'a> {
    member: usize,
    copy: u64,
    layout: &'a Layout,
}

/// What the program showed about packings of at least some value.
pub(super) enum Joint<'a> {
    NoneExists(Infeasible),
    /// The best one found, if any was, and a bound on their value.
    Bounded(Option<Box<Packing<'a>>>, u64),
}

/// Every layout that `solve` allows a member; `None` if there are more than `most`.
fn layouts(member: &Member, alone: &Found, cluster: &Cluster, most: usize) -> Option<Vec<Layout>> {
    let (request, machine, mut layouts) = (&member.candidate.request, &cluster.machine, Vec::new());
    for values in combinations(request, machine, most)? {
        let lowered = request.demand(cluster, &values).ok()?;
        let Some(demand) = lowered
            .filter(|demand| demand.refusals.is_empty())
            .map(Arc::new)
        else {
            continue;
        };
        let sizings = if values == alone.values {
            wanted_layout(alone).sizings
        } else {
            let span = alone.placement.hosts(machine).len() as u64;
            sizings(&demand, (span > 0).then_some(span), machine)
        };
        let options = demand
            .sets
            .iter()
            .zip(&sizings)
            .map(|(set, sizing)| match sizing {
                Some(sizing) => count_options(set, sizing.wanted, machine),
                None => vec![set.fixed_count().unwrap_or(0)],
            });
        for counts in options.multi_cartesian_product() {
            layouts.push(Layout {
                values: values.clone(),
                demand: demand.clone(),
                sizings: sizings.clone(),
                counts,
            });
            (layouts.len() <= most).then_some(())?;
        }
    }
    Some(layouts)
}

/// Whether one program is exact for these demands, and its node patterns are few.
fn is_tractable(demands: &[&Demand]) -> bool {
    let sharing = demands
        .iter()
        .flat_map(|demand| &demand.nodes)
        .filter(|need| !need.exclusive);
    let is_plain = |demand: &&Demand| {
        demand.on.is_none() && demand.charge().is_none_or(|charge| charge.per_node)
    };
    !demands.is_empty() && sharing.count() <= MOST_SHARING && demands.iter().all(is_plain)
}

/// Each copy runs in one layout at most. Copies are interchangeable, so each runs only if the one before it does.
fn order_copies(program: &mut Program, variants: &[Variant<'_>], runs: &[Var]) {
    let mut previous = Terms::new();
    for ((_, copy), alike) in &variants
        .iter()
        .zip(runs)
        .chunk_by(|(variant, _)| (variant.member, variant.copy))
    {
        let one_of: Terms = alike.map(|(_, &runs)| (runs, 1)).collect();
        if copy == 0 {
            program.at_most(one_of.clone(), 1, String::new);
        } else {
            program.bound_by(&one_of, 1, &previous, String::new);
        }
        previous = one_of;
    }
}

fn wanted_layout(alone: &Found) -> Layout {
    let Found {
        values,
        demand,
        placement,
        ..
    } = alone;
    let sizings = placement.sets.iter().map(|layout| layout.sizing).collect();
    Layout {
        values: values.clone(),
        demand: demand.clone(),
        sizings,
        counts: placement.counts(),
    }
}

/// Looks for the best packing worth at least `least`, with `most` copies of each member. `None` if the case is too large.
pub(super) fn solve<'a>(empty: &Packing<'a>, most: &[u64], least: u64) -> Option<Joint<'a>> {
    let every = |member: &Member, alone: &Found, most| layouts(member, alone, &empty.cluster, most);
    solve_over(&every, empty, most, least).or_else(|| {
        // With one layout for each job it may still find a packing, but proves nothing.
        let wanted =
            |_: &Member, alone: &Found, most| (most > 0).then(|| vec![wanted_layout(alone)]);
        match solve_over(&wanted, empty, most, least)? {
            Joint::Bounded(packing, _) => Some(Joint::Bounded(packing, u64::MAX)),
            Joint::NoneExists(_) => None,
        }
    })
}

/// A member's layouts, given its placement alone, unless there are more than so many.
type Layouts<'a> = &'a dyn Fn(&Member, &Found, usize) -> Option<Vec<Layout>>;

fn solve_over<'a>(
    layouts: Layouts<'_>,
    empty: &Packing<'a>,
    most: &[u64],
    least: u64,
) -> Option<Joint<'a>> {
    let (members, cluster) = (empty.members, &empty.cluster);
    let mut room = MOST_CELLS / cluster.machine.chassis.len().max(8);
    let mut all = Vec::new();
    for (member, &copies) in members.iter().zip(most) {
        all.push(match (copies > 0).then(|| member.alone(empty.deadline)) {
            Some(Ok(alone)) => layouts(member, alone, room / copies as usize)?,
            Some(Err(Miss::GaveUp(_))) => return None,
            Some(Err(Miss::Infeasible(_))) | None => Vec::new(),
        });
        room -= all[all.len() - 1].len() * copies as usize;
    }
    let mut variants = Vec::new();
    for (member, layouts) in all
        .iter()
        .enumerate()
        .filter(|(_, layouts)| !layouts.is_empty())
    {
        variants.extend(
            (0..most[member])
                .cartesian_product(layouts)
                .map(|(copy, layout)| Variant {
                    member,
                    copy,
                    layout,
                }),
        );
    }
    let demands = variants
        .iter()
        .map(|variant| &*variant.layout.demand)
        .collect_vec();
    is_tractable(&demands).then_some(())?;
    let survey = Survey::new(cluster, &demands, View::new(empty.deadline).listing_all()).ok()?;
    let outlook =
        |job| Outlook::new(&survey, job).unwrap_or_else(|_| Outlook::without_bounds(&survey, job));
    let outlooks = (0..demands.len()).map(outlook).collect_vec();
    let tasks = variants
        .iter()
        .zip(&outlooks)
        .map(|(Variant { layout, .. }, outlook)| {
            Task::new(&layout.demand, outlook, &layout.counts, 1)
        })
        .collect_vec();
    let formulation = Formulation::new(
        &survey,
        &tasks,
        Settings {
            optional: true,
            ..Settings::new(Goals::Nothing, false)
        },
    );
    branch(formulation, &variants, empty, least)
}

fn branch<'a>(
    mut formulation: Formulation<'_>,
    variants: &[Variant<'_>],
    empty: &Packing<'a>,
    least: u64,
) -> Option<Joint<'a>> {
    let runs: Vec<Var> = (0..variants.len())
        .map(|job| formulation.runs(job))
        .collect::<Option<_>>()?;
    let unit = empty
        .members
        .iter()
        .map(|member| member.weight)
        .fold(0, gcd)
        .max(1);
    let weight = |variant: &Variant<'_>| signed(empty.members[variant.member].weight / unit);
    let value: Terms = variants
        .iter()
        .zip(&runs)
        .map(|(variant, &runs)| (runs, -weight(variant)))
        .collect();
    let all: i64 = variants
        .iter()
        .dedup_by(|a, b| (a.member, a.copy) == (b.member, b.copy))
        .map(weight)
        .sum();
    let program = &mut formulation.program;
    order_copies(program, variants, &runs);
    program.at_most(value.clone(), -signed(least.div_ceil(unit)), String::new);
    program.minimise(value, -all);
    let (outcome, bound) = bounded(program, BRANCH_NODES, empty.deadline);
    let bound = unit * bound.min(0).unsigned_abs();
    let values = match outcome {
        Outcome::Found(values, _) => values,
        Outcome::Infeasible(proof) => return Some(Joint::NoneExists(proof.into())),
        Outcome::GaveUp(_) => return Some(Joint::Bounded(None, bound)),
    };
    let Ok(Decoded::Placed(placements)) = formulation.decode(&values) else {
        return None;
    };
    let mut packing = empty.clone();
    for (Variant { member, layout, .. }, placement) in variants.iter().zip(placements) {
        let Some(mut placement) = placement else {
            continue;
        };
        for (set, sizing) in placement.sets.iter_mut().zip(&layout.sizings) {
            set.sizing = *sizing;
        }
        packing.add(
            *member,
            Arc::new(Found {
                values: layout.values.clone(),
                demand: layout.demand.clone(),
                placement,
                stopped: None,
            }),
        );
    }
    Some(Joint::Bounded(Some(Box::new(packing)), bound))
}

/// Improves on a value if it can, and tightens `bound`.
pub(super) fn improve<'a>(
    empty: &Packing<'a>,
    most: &[u64],
    value: u64,
    bound: &mut u64,
) -> Option<Packing<'a>> {
    let (better, proven) = match solve(empty, most, value + 1)? {
        Joint::NoneExists(_) => (None, value),
        Joint::Bounded(better, proven) => (better, proven.max(value)),
    };
    *bound = proven.min(*bound);
    better.map(|packing| *packing)
}
