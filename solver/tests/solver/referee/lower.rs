//! What a job needs of one machine, once its open values are settled.

use super::flux::{self, Charge};
use super::settle::{Place, PlacedSpace, Plain, Summary, settle};
use crate::cases::job::{Persistent, Set};
use crate::cases::site::Site;
use crate::cases::{GIB, Job, Strategy};

/// What the built-in profile adds to each xfs allocation.
const XFS_PADDING: u64 = 300 << 20;

#[derive(Clone)]
pub struct Needs<'a> {
    pub site: &'a Site,
    pub plain: Vec<Plain>,
    pub avoids: Option<usize>,
    pub queue: Option<&'static str>,
    pub on: Option<Vec<usize>>,
    /// The bytes that it may take of each rabbit.
    pub budget: Option<Vec<u64>>,
    /// The most OSTs and MDTs on a rabbit, where those are above one.
    pub depths: [u64; 2],
    pub mounts: bool,
    /// The GiB that each of its nodes gives of its drive, beyond what their vertices ask.
    pub drive: u64,
    /// Empty when predicting Flux, which has its charge instead.
    pub sets: Vec<Set>,
    pub charge: Option<Charge>,
    /// Whether its nodes need working links to their rabbits.
    pub linked: bool,
}

impl<'a> Needs<'a> {
    /// `None` if no state of this machine takes the job with these values.
    ///
    /// `added` is a further allocation for each node, in bytes, or 0.
    pub fn of(site: &'a Site, job: &Job, values: &[u64], added: u64) -> Option<Self> {
        let (plain, summary) = settle(site, job, values)?;
        let mut sets = sets_of(job, &summary);
        if added > 0 && job.has_nodes() {
            sets.push(Set::new("xfs", Strategy::PerCompute, added));
        }
        if flux::exceeds_maximum(site, &sets, summary.nodes())
            || !flux::is_admitted(site, job, &summary)
        {
            return None;
        }
        let is_local = |set: &Set| set.follows_nodes() || set.physical == Some("mandatory");
        let needs = Self {
            site,
            plain,
            avoids: job.avoids,
            queue: job.queue.or(site.default_queue),
            on: job.on.clone(),
            budget: flux::budget(site, job, &sets),
            depths: [1, 1],
            mounts: job.mounts,
            drive: summary.drive,
            linked: sets.iter().any(is_local),
            sets,
            charge: None,
        };
        match job.as_flux {
            Some(chunks) => flux::rewrite(needs, job, &summary, chunks),
            None => Some(needs),
        }
    }
}

fn sets_of(job: &Job, summary: &Summary) -> Vec<Set> {
    let mut sets = job.file_systems.concat();
    sets.extend(job.creates.into_iter().flat_map(created));
    let charges_ssd = sets.is_empty() && !job.mounts;
    for (vertex, space) in summary.spaces.iter().enumerate() {
        if space.tier {
            sets.extend(tier(vertex, space));
        } else if charges_ssd {
            sets.push(Set::new("raw", strategy(vertex, space, 1), space.bytes));
        }
    }
    sets
}

fn strategy(vertex: usize, space: &PlacedSpace, scale: u64) -> Strategy {
    match space.place {
        Place::EachNode => Strategy::PerCompute,
        Place::EachChassis { instances } => Strategy::PerChassis { vertex, instances },
        Place::Anywhere => Strategy::Scale(scale),
    }
}

/// It outlasts the job, and so has no liking for the job's rabbits.
fn created(persistent: Persistent) -> Vec<Set> {
    let space = PlacedSpace {
        tier: true,
        bytes: persistent.gib * GIB,
        place: if persistent.lustre {
            Place::Anywhere
        } else {
            Place::EachNode
        },
    };
    let anywhere = |set| Set {
        physical: None,
        ..set
    };
    tier(0, &space).into_iter().map(anywhere).collect()
}

/// As the built-in profile breaks it down.
fn tier(vertex: usize, space: &PlacedSpace) -> Vec<Set> {
    let strategy = strategy(vertex, space, 5);
    if strategy == Strategy::PerCompute {
        // A directive states its capacity in whole KB or KiB.
        let unit = if space.bytes.is_multiple_of(1000) {
            1000
        } else {
            1024
        };
        let bytes = space.bytes.next_multiple_of(unit) + XFS_PADDING;
        return vec![Set::new("xfs", strategy, bytes)];
    }
    let data = Set {
        physical: Some("bestEffort"),
        ..Set::new("ost", strategy, space.bytes)
    };
    let metadata = Set {
        key: Some("lustre-mgt"),
        ..Set::new("mgtmdt", Strategy::Count(1), 5 * GIB)
    };
    vec![data, metadata]
}
