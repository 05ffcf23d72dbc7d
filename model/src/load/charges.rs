//! The `ssd` vertices in running jobs' R, which count once with the same jobs' Servers.

use crate::Result;
use crate::document::Document;
use crate::formats::facts::Facts;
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
        let Some(graph) = &document.graph else {
            return Ok(None);
        };
        let survey = graph.survey().map_err(|e| e.at("scheduling.graph"))?;
        // With more nodes than R, it is the whole instance's graph, and not what the job holds.
        if survey
            .hosts
            .iter()
            .filter(|host| machine.host(&host.name).is_some())
            .count()
            > holding.nodes().count()
        {
            return Ok(None);
        }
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

    /// Where the machine's graph is not known, chunks are worked out from bytes later.
    fn chunks(&self, machine: &Machine) -> Vec<(ChassisId, u64)> {
        let chunks = |(&chassis, bytes): (&ChassisId, &Bytes)| {
            let (count, all) = machine.chassis[chassis].rabbit.as_ref()?.in_graph?;
            Some((chassis, bytes.pieces(all.share(count))))
        };
        self.bytes
            .iter()
            .map(chunks)
            .collect::<Option<_>>()
            .unwrap_or_default()
    }

    /// Whether flux-coral2 could have written these sets for this charge.
    fn covers<'a>(&self, sets: impl Iterator<Item = &'a Allocation> + Clone) -> bool {
        let lies_within = |set: &Allocation| match &*set.label {
            "xfs" | "gfs2" | "raw" => set
                .counts
                .iter()
                .copied()
                .eq(self.nodes.iter().map(|(&at, &nodes)| (at, nodes))),
            _ => set.counts.iter().all(|(at, _)| self.bytes.contains_key(at)),
        };
        sets.clone().all(lies_within)
            && sets.map(Allocation::bytes).sum::<Bytes>() <= self.bytes.values().copied().sum()
    }
}

/// The bytes on each rabbit, and whether there are others that lie on none of the machine's.
fn on_rabbits(survey: &Facts, machine: &Machine) -> (BTreeMap<ChassisId, Bytes>, bool) {
    let named = survey
        .rabbits
        .iter()
        .filter_map(|rabbit| Some((machine.rabbit_named(&rabbit.name), rabbit.capacity?)));
    // Fluxion may leave out a chassis's properties. Then its nodes tell which it is.
    let beside: BTreeMap<_, _> = survey
        .hosts
        .iter()
        .filter_map(|host| {
            Some((
                host.group?,
                machine.nodes[machine.host(&host.name)?].chassis,
            ))
        })
        .collect();
    let unnamed = survey.groups.iter_enumerated().flat_map(|(id, group)| {
        let chassis = beside
            .get(&id)
            .copied()
            .filter(|&at| machine.chassis[at].rabbit.is_some());
        let ssds = group.pools.iter().filter(|pool| &*pool.kind == "ssd");
        ssds.map(move |pool| {
            (
                chassis,
                Bytes(pool.size) * pool.unit.map_or(Bytes::GIB.0, |_| 1),
            )
        })
    });
    let (mut bytes, mut strays) = (BTreeMap::new(), false);
    for (chassis, size) in named.chain(unnamed) {
        match chassis {
            Some(chassis) => *bytes.entry(chassis).or_default() += size,
            None => strays = true,
        }
    }
    (bytes, strays)
}

/// Pairs each charge with the Servers of one workflow, which then say what the job really uses.
/// A charge without any holds all its bytes, and is returned as a holding.
///
/// R has no job id. So the two go together if the layout fits the charge, and preferably if the file is named after the job.
pub(super) fn settle(
    charges: &[(&str, Charge)],
    servers: &mut [&mut Holding],
    machine: &Machine,
) -> Vec<Holding> {
    let is_job = |holding: &Holding| {
        !holding.allocations.is_empty()
            && holding
                .allocations
                .iter()
                .all(|set| set.lifetime == Lifetime::Job)
    };
    let workflow = |at: &usize| {
        let name = &*servers[*at].name;
        name.rsplit_once('-')
            .filter(|(_, index)| index.len() < 4 && index.parse::<u8>().is_ok())
            .map_or(name, |(workflow, _)| workflow)
            .to_owned()
    };
    let workflows = (0..servers.len())
        .filter(|&at| !charges.is_empty() && is_job(servers[at]))
        .into_group_map_by(workflow);
    let mut by_rabbit: BTreeMap<ChassisId, BTreeMap<String, Vec<usize>>> = BTreeMap::new();
    for (name, parts) in workflows {
        let mut counts = parts
            .iter()
            .flat_map(|&at| &servers[at].allocations)
            .flat_map(|set| &set.counts);
        if let Some(&(first, _)) = counts.next() {
            by_rabbit.entry(first).or_default().insert(name, parts);
        }
    }
    let mut unmatched = Vec::new();
    for (file, charge) in charges {
        let sets = |parts: &[usize]| {
            parts
                .iter()
                .flat_map(|&at| &servers[at].allocations)
                .collect_vec()
        };
        let near = charge
            .bytes
            .keys()
            .filter_map(|at| Some((*at, by_rabbit.get(at)?)));
        let best = near
            .flat_map(|(at, workflows)| {
                workflows.iter().map(move |(name, parts)| (at, name, parts))
            })
            .filter(|(.., parts)| charge.covers(sets(parts).into_iter()))
            .max_by_key(|(_, name, parts)| {
                let is_named = hostlist::split_number(name)
                    .1
                    .is_some_and(|id| file.contains(&id.to_string()));
                (
                    is_named,
                    sets(parts)
                        .into_iter()
                        .map(Allocation::bytes)
                        .sum::<Bytes>(),
                )
            })
            .map(|(at, name, _)| (at, name.clone()));
        let mut chunks = charge.chunks(machine);
        let Some(parts) = best.and_then(|(at, name)| by_rabbit.get_mut(&at)?.remove(&name)) else {
            let held = |(&at, &bytes)| Allocation::unnamed(file, at, bytes, Lifetime::Job);
            unmatched.push(Holding {
                name: (*file).into(),
                allocations: charge.bytes.iter().map(held).collect(),
                chunks,
                ..Holding::default()
            });
            continue;
        };
        for at in parts {
            servers[at].chunks.clone_from(&chunks);
            // The first of the job's Servers has paid for them all.
            chunks.iter_mut().for_each(|(_, count)| *count = 0);
        }
    }
    unmatched
}
