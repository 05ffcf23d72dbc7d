//! The jobs that a packing leaves out, and why.

use super::member::Member;
use super::packing::Packing;
use crate::bounds::{Binding, Totals};
use crate::choices::{Miss, Search, refuted};
use crate::deadline::Deadline;
use crate::solve::refuse;
use crate::{Options, explain};
use itertools::Itertools;
use rayon::prelude::*;
use serde::Serialize;
use warren_model::Cluster;
use warren_model::demand::Cause;
use warren_model::plan::Why;

/// Past this many, a job's rejected copies are listed once, with their number.
const LISTED_COPIES: u64 = 1000;
/// A full explanation takes several searches. Further jobs get a total that they exceed, if there is one.
const FULLY_EXPLAINED: usize = 200;

#[derive(Debug, Clone, Serialize)]
pub struct Rejected {
    pub name: String,
    /// How many copies this entry stands for.
    pub copies: u64,
    pub why: Why,
}

/// A total that is exceeded, as a cause.
pub(super) fn exceeded(what: &str, over: &Binding) -> Cause {
    let message = format!("{what}; {}", over.message);
    Cause::new(over.constraint, message, over.needed, over.available)
}

/// The copies that are left out. `cluster` is the machine without any of the jobs.
pub(super) fn rejected(
    best: &Packing<'_>,
    cluster: &Cluster,
    deadline: Deadline<'_>,
) -> Vec<Rejected> {
    let jobs = best.members.iter().zip(&best.copies);
    let jobs = jobs.map(|(member, placed)| (member, member.copies() - placed));
    let jobs = jobs.filter(|(_, left)| *left > 0).collect_vec();
    let further = jobs
        .iter()
        .skip(FULLY_EXPLAINED)
        .map(|(member, _)| &member.candidate.forms[..]);
    let totals = (jobs.len() > FULLY_EXPLAINED && !deadline.has_passed())
        .then(|| Totals::new(&best.cluster, further, deadline));
    let by_totals = |position: usize| {
        let (over, _) = totals
            .as_ref()?
            .exceeded_by(position.checked_sub(FULLY_EXPLAINED)?)?;
        Some(Why {
            causes: vec![exceeded("too little is left", &over)],
            ..Why::default()
        })
    };
    let in_full = |member: &Member| {
        let job = &member.candidate;
        deadline.check().ok()?;
        match member.alone(deadline).err() {
            Some(Miss::Infeasible(proof)) => {
                refuse(cluster, &job.request, proof, &Options::default(), deadline).why
            }
            Some(Miss::GaveUp(_)) => None,
            None => {
                let proof = refuted(&Search::new(&best.cluster, &job.request, deadline).fits())?;
                Some(explain::causes(
                    &best.cluster,
                    &job.request,
                    proof,
                    deadline,
                ))
            }
        }
    };
    let reject = |(position, &(member, left)): (usize, &(&Member, u64))| {
        let why = by_totals(position)
            .or_else(|| in_full(member))
            .unwrap_or(Why {
                incomplete: true,
                ..Why::default()
            });
        let name = member.candidate.request.name.clone();
        let (entries, copies) = if left > LISTED_COPIES {
            (1, left)
        } else {
            (left, 1)
        };
        vec![Rejected { name, copies, why }; entries as usize]
    };
    jobs.par_iter().enumerate().flat_map_iter(reject).collect()
}
