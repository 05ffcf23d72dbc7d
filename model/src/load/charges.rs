//! The `ssd` vertices in running jobs' R, which count once with the same jobs' Servers.

use crate::Result;
use crate::document::Document;
use crate::formats::ssds::{job_graph, on_rabbits};
use crate::machine::{Allocation, ChassisId, Holding, Lifetime, Machine};
use crate::syntax::{Bytes, hostlist};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};

/// What Fluxion gave one job.
pub(super) struct Charge {
    bytes: BTreeMap<ChassisId, Bytes>,
    nodes: BTreeMap<ChassisId, u64>,
}

impl Charge {
    /// From the graph in an R that holds `holding`.
    pub fn read(
        document: &Document,
        holding: &Holding,
        machine: &Machine,
        notes: &mut Vec<String>,
    ) -> Result<Option<Self>> {
        let Some(survey) = job_graph(document.graph.as_ref(), holding.nodes().count(), machine)?
        else {
            return Ok(None);
        };
        let (bytes, strays) = on_rabbits(&survey, machine);
        let mut unheld: BTreeSet<&str> = strays.then_some("ssd").into_iter().collect();
        let inside = survey.hosts.iter().flat_map(|host| &host.hardware.pools);
        let beside = survey.groups.iter().flat_map(|group| &group.pools);
        unheld.extend(
            inside
                .filter(|_| !holding.shared_nodes.is_empty())
                .map(|pool| &*pool.kind),
        );
        unheld.extend(beside.map(|pool| &*pool.kind).filter(|kind| *kind != "ssd"));
        if !unheld.is_empty() {
            notes.push(format!(
                "{}: the job's {} counts as free",
                document.file,
                unheld.iter().join(" and ")
            ));
        }
        let mut nodes = BTreeMap::new();
        for node in holding
            .nodes()
            .map(|node| &machine.nodes[node])
            .filter(|node| !node.is_rabbit)
        {
            *nodes.entry(node.chassis).or_default() += 1;
        }
        Ok((!bytes.is_empty()).then_some(Self { bytes, nodes }))
    }

    fn holding(&self, file: &str) -> Holding {
        let held = |(&at, &bytes)| Allocation::unnamed(file, at, bytes, Lifetime::Job);
        Holding {
            name: file.into(),
            allocations: self.bytes.iter().map(held).collect(),
            ..Holding::default()
        }
    }

    /// Whether flux-coral2 could have written these sets for this charge.
    fn covers(&self, sets: &[Allocation]) -> bool {
        let lies_within = |set: &Allocation| match &*set.label {
            "xfs" | "gfs2" | "raw" => set
                .counts
                .iter()
                .copied()
                .eq(self.nodes.iter().map(|(&at, &nodes)| (at, nodes))),
            _ => set.counts.iter().all(|(at, _)| self.bytes.contains_key(at)),
        };
        sets.iter().all(lies_within) && total(sets) <= self.bytes.values().copied().sum()
    }
}

/// The Servers of one job.
struct Workflow {
    id: Option<u64>,
    /// Their places in the list of all.
    parts: Vec<usize>,
    sets: Vec<Allocation>,
}

/// The jobs among some Servers, each under one of its rabbits.
fn workflows(servers: &[&mut Holding]) -> BTreeMap<ChassisId, Vec<Workflow>> {
    let name = |&at: &usize| match servers[at].name.rsplit_once('-') {
        Some((workflow, index)) if index.parse::<u8>().is_ok() => workflow,
        _ => &*servers[at].name,
    };
    let of_jobs = (0..servers.len()).filter(|&at| servers[at].lasting().is_none());
    let mut by_rabbit: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for (name, parts) in of_jobs.into_group_map_by(name).into_iter().sorted() {
        let sets = parts
            .iter()
            .flat_map(|&at| &servers[at].allocations)
            .cloned()
            .collect_vec();
        if let Some(&(rabbit, _)) = sets.iter().find_map(|set| set.counts.first()) {
            let id = hostlist::split_number(name).1;
            by_rabbit
                .entry(rabbit)
                .or_default()
                .push(Workflow { id, parts, sets });
        }
    }
    by_rabbit
}

/// Pairs each charge with the Servers of one job, which then say what it really uses.
/// A charge without any holds all its bytes, and is returned as a holding.
///
/// R has no job id. So the two go together if the layout fits the charge, and preferably if the file is named after the job.
pub(super) fn settle(charges: &[(&str, Charge)], servers: &mut [&mut Holding]) -> Vec<Holding> {
    if charges.is_empty() {
        return Vec::new();
    }
    let (mut by_rabbit, mut unmatched) = (workflows(servers), Vec::new());
    for (file, charge) in charges {
        let near = charge.bytes.keys().flat_map(|rabbit| {
            let there = by_rabbit.get(rabbit).into_iter().flatten().enumerate();
            there.map(move |(index, job)| (*rabbit, index, job))
        });
        let is_named = |job: &Workflow| job.id.is_some_and(|id| file.contains(&id.to_string()));
        let best = near
            .filter(|(.., job)| charge.covers(&job.sets))
            .max_by_key(|(.., job)| (is_named(job), total(&job.sets)))
            .map(|(rabbit, index, _)| (rabbit, index));
        let Some(job) =
            best.and_then(|(rabbit, index)| Some(by_rabbit.get_mut(&rabbit)?.remove(index)))
        else {
            unmatched.push(charge.holding(file));
            continue;
        };
        let mut ssds = charge.bytes.clone().into_iter().collect_vec();
        for at in job.parts {
            servers[at].ssds.clone_from(&ssds);
            // The first of the job's Servers has paid for them all.
            ssds.iter_mut().for_each(|(_, bytes)| *bytes = Bytes::ZERO);
        }
    }
    unmatched
}

fn total(sets: &[Allocation]) -> Bytes {
    sets.iter().map(Allocation::bytes).sum()
}
