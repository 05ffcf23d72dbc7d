//! The program over all jobs together, chassis by chassis. It closes small cases.

use super::member::Member;
use super::packing::Packing;
use crate::bounds::Outlook;
use crate::choices::{count_options, wanted_counts};
use crate::classes::Survey;
use crate::formulation::{Formulation, Goals, Settings, Task, gcd};
use crate::program::{Outcome, Terms, bounded, signed};
use crate::rabbit::{Allot, exclusions};
use itertools::Itertools;
use std::sync::Arc;
use warren_model::Bytes;

/// Past this many pairs of a job and a chassis, branching finds less than re-solving jobs does.
const MOST_CELLS: usize = 1500;
/// Node patterns double with each need that may share a node.
const MOST_SHARING: usize = 12;
const BRANCH_NODES: i32 = 20_000;

/// One copy of a member with one choice of counts.
struct Variant {
    member: usize,
    copy: u64,
    counts: Vec<u64>,
}

fn variants(empty: &Packing<'_>, most: &[u64]) -> Option<Vec<Variant>> {
    let machine = &empty.cluster.machine;
    let mut variants = Vec::new();
    for (index, member) in empty.members.iter().enumerate() {
        let options = |(set, (sizing, &count)): (_, (&Option<_>, &u64))| {
            if empty.departs && sizing.is_some() {
                count_options(set, count, machine)
            } else {
                vec![count]
            }
        };
        let options = member
            .demand
            .sets
            .iter()
            .zip(member.sizings.iter().zip(&member.counts))
            .map(options)
            .collect_vec();
        for copy in 0..most[index] {
            for counts in options
                .iter()
                .map(|options| options.iter().copied())
                .multi_cartesian_product()
            {
                variants.push(Variant {
                    member: index,
                    copy,
                    counts,
                });
                (variants.len() * machine.chassis.len().max(8) <= MOST_CELLS).then_some(())?;
            }
        }
    }
    Some(variants)
}

/// The best packing worth at least `least`, if one is found, and a bound on the value of any.
///
/// `most` limits each member's copies. `None` if the case is too large to try.
pub(super) fn solve<'a>(
    empty: &Packing<'a>,
    most: &[u64],
    least: u64,
) -> Option<(Option<Packing<'a>>, u64)> {
    let (members, cluster) = (empty.members, &empty.cluster);
    let variants = variants(empty, most)?;
    let member = |variant: &Variant| -> &Member { &members[variant.member] };
    let demands = variants
        .iter()
        .map(|variant| &members[variant.member].demand)
        .collect_vec();
    let rounds_by_chassis = demands
        .iter()
        .any(|demand| demand.flux.is_some_and(|flux| !flux.per_node) && !demand.sets.is_empty());
    let sharing = demands
        .iter()
        .flat_map(|demand| &demand.nodes)
        .filter(|need| !need.exclusive)
        .count();
    (!variants.is_empty()
        && !rounds_by_chassis
        && sharing <= MOST_SHARING
        && demands.iter().all(|demand| demand.on.is_none()))
    .then_some(())?;
    let survey = Survey::new(cluster, &demands, 1, Bytes::ZERO, empty.deadline)?;
    let outlooks = (0..demands.len())
        .map(|job| {
            Outlook::new(&survey, job).unwrap_or_else(|| Outlook::without_bounds(&survey, job))
        })
        .collect_vec();
    let task = |(variant, outlook): (&Variant, _)| {
        let Member {
            demand,
            sizings,
            chassis,
            ..
        } = &members[variant.member];
        let allots = demand
            .sets
            .iter()
            .zip(&variant.counts)
            .map(|(set, &count)| Allot::new(set, count, 1, &cluster.machine))
            .collect();
        Task {
            demand,
            outlook,
            allots,
            exclusions: exclusions(
                demand,
                &wanted_counts(demand, sizings, *chassis),
                1,
                &cluster.machine,
            ),
        }
    };
    let tasks = variants.iter().zip(&outlooks).map(task).collect_vec();
    let mut formulation = Formulation::new(
        &survey,
        &tasks,
        Settings {
            goals: Goals::Nothing,
            pooling: false,
            hopeful: false,
            optional: true,
            named: false,
        },
    );
    let runs = (0..tasks.len())
        .map(|job| formulation.runs(job))
        .collect::<Option<Vec<_>>>()?;
    let program = &mut formulation.program;
    let mut previous: Option<(usize, Terms)> = None;
    for ((index, _), alike) in &variants
        .iter()
        .zip(&runs)
        .chunk_by(|(variant, _)| (variant.member, variant.copy))
    {
        let one_of: Terms = alike.map(|(_, &runs)| (runs, 1)).collect();
        // Copies are interchangeable, so each runs only if the one before it does.
        match previous.filter(|(before, _)| *before == index) {
            Some((_, before)) => program.bound_by(&one_of, 1, &before, String::new),
            None => program.at_most(one_of.clone(), 1, String::new),
        }
        previous = Some((index, one_of));
    }
    let unit = members
        .iter()
        .map(|member| member.weight)
        .fold(0, gcd)
        .max(1);
    let value: Terms = variants
        .iter()
        .zip(&runs)
        .map(|(variant, &runs)| (runs, -signed(member(variant).weight / unit)))
        .collect();
    let all = members
        .iter()
        .zip(most)
        .map(|(member, most)| member.weight / unit * most)
        .sum::<u64>();
    program.at_most(value.clone(), -signed(least.div_ceil(unit)), String::new);
    program.minimise(value, -signed(all));
    let (outcome, bound) = bounded(program, BRANCH_NODES, empty.deadline);
    let below = least.div_ceil(unit).saturating_sub(1);
    let Outcome::Found { values, .. } = outcome else {
        return Some((
            None,
            unit * if outcome == Outcome::Infeasible {
                below
            } else {
                bound.min(0).unsigned_abs().max(below)
            },
        ));
    };
    let mut packing = empty.clone();
    for (variant, placement) in variants.iter().zip(formulation.decode(&values)) {
        if let Some(mut placement) = placement {
            placement
                .sets
                .iter_mut()
                .zip(&member(variant).sizings)
                .for_each(|(layout, sizing)| layout.sizing = *sizing);
            packing.add(variant.member, Arc::new(placement));
        }
    }
    Some((Some(packing), unit * bound.unsigned_abs()))
}
