//! The waiting jobs, indexed so that backfill finds the next candidate without visiting the rest.

use std::collections::BTreeMap;
use warren_model::Bytes;
use warren_model::demand::Demand;

/// The least that a job takes. For a group of jobs, the least of each over all of them.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Needs {
    /// Whole nodes.
    pub nodes: u64,
    pub duration: f64,
    pub per_node: Bytes,
    pub bytes: Bytes,
    /// It needs a rabbit without an MGT.
    pub holds_mgt: bool,
}

impl Needs {
    const NO_JOB: Self = Self {
        nodes: u64::MAX,
        duration: f64::INFINITY,
        per_node: Bytes(u64::MAX),
        bytes: Bytes(u64::MAX),
        holds_mgt: true,
    };

    /// `demand` is the job at its least, if it has only one such form.
    pub fn of(demand: Option<&Demand>, duration: f64) -> Self {
        let none = Self { nodes: 0, duration, per_node: Bytes::ZERO, bytes: Bytes::ZERO, holds_mgt: false };
        demand.map_or(none, |demand| {
            let nodes = demand
                .nodes
                .iter()
                .filter(|need| need.exclusive && !need.on_rabbit)
                .map(|need| demand.total(need))
                .fold(0, u64::saturating_add);
            let shared =
                demand.sets.iter().filter(|set| crate::formulation::is_counted(set)).map(|set| set.capacity);
            let holds_mgt = demand
                .sets
                .iter()
                .flat_map(|set| &set.keys)
                .any(|key| &**key == warren_model::formats::servers::MGT_KEY);
            Self {
                nodes,
                per_node: demand.bytes_per_node(),
                bytes: demand.bytes_per_node() * nodes + shared.sum(),
                holds_mgt,
                ..none
            }
        })
    }

    fn least(self, other: Self) -> Self {
        Self {
            nodes: self.nodes.min(other.nodes),
            duration: self.duration.min(other.duration),
            per_node: self.per_node.min(other.per_node),
            bytes: self.bytes.min(other.bytes),
            holds_mgt: self.holds_mgt && other.holds_mgt,
        }
    }
}

/// Jobs of about one size, in order, under a tree of their least needs.
#[derive(Default)]
struct Bucket {
    jobs: Vec<usize>,
    /// The root is at 1, and the leaves fill the second half.
    tree: Vec<Needs>,
}

impl Bucket {
    fn set(&mut self, position: usize, needs: Needs) {
        let mut at = self.tree.len() / 2 + position;
        self.tree[at] = needs;
        while at > 1 {
            at /= 2;
            self.tree[at] = self.tree[2 * at].least(self.tree[2 * at + 1]);
        }
    }

    fn push(&mut self, job: usize, needs: Needs) {
        let half = self.tree.len() / 2;
        if self.jobs.len() == half {
            let waiting: Vec<_> = self
                .jobs
                .drain(..)
                .zip(self.tree[half..].to_vec())
                .filter(|(_, needs)| *needs != Needs::NO_JOB)
                .collect();
            self.tree = vec![Needs::NO_JOB; 4 * (waiting.len() + 4).next_power_of_two()];
            waiting.into_iter().for_each(|(job, needs)| self.push(job, needs));
        }
        self.jobs.push(job);
        self.set(self.jobs.len() - 1, needs);
    }

    /// The first job from `first` on, under the tree's node `at`, that passes.
    fn find(&self, at: usize, first: usize, passes: &mut impl FnMut(&Needs) -> bool) -> Option<usize> {
        let half = self.tree.len() / 2;
        let last = ((at + 1) << (half.ilog2() - at.ilog2())) - 1 - half;
        if last < first || self.tree[at] == Needs::NO_JOB || !passes(&self.tree[at]) {
            return None;
        }
        if at >= half {
            Some(self.jobs[at - half])
        } else {
            self.find(2 * at, first, passes).or_else(|| self.find(2 * at + 1, first, passes))
        }
    }
}

/// Jobs are known by their place in the order of submission.
pub(super) struct Queue<T> {
    waiting: BTreeMap<usize, (Needs, T)>,
    buckets: BTreeMap<(u32, bool, bool), Bucket>,
}

/// Jobs that differ in kind are kept apart, or the least of their needs would describe none of them.
fn bucket_of(needs: &Needs) -> (u32, bool, bool) {
    (
        ((needs.nodes as f64 + 1.0).log2() * 3.0) as u32,
        needs.per_node > Bytes::ZERO,
        needs.bytes > Bytes::ZERO,
    )
}

impl<T> Queue<T> {
    pub fn new() -> Self {
        Self { waiting: BTreeMap::new(), buckets: BTreeMap::new() }
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn push(&mut self, job: usize, needs: Needs, value: T) {
        self.buckets.entry(bucket_of(&needs)).or_default().push(job, needs);
        self.waiting.insert(job, (needs, value));
    }

    pub fn head(&self) -> Option<usize> {
        self.waiting.keys().next().copied()
    }

    pub fn get(&self, job: usize) -> &(Needs, T) {
        &self.waiting[&job]
    }

    pub fn remove(&mut self, job: usize) {
        let bucket =
            self.waiting.remove(&job).and_then(|(needs, _)| self.buckets.get_mut(&bucket_of(&needs)));
        bucket
            .into_iter()
            .for_each(|bucket| bucket.set(bucket.jobs.partition_point(|&other| other < job), Needs::NO_JOB));
    }

    /// The first job from `first` on that passes a test which smaller needs pass too.
    pub fn next(&self, first: usize, mut passes: impl FnMut(&Needs) -> bool) -> Option<usize> {
        self.buckets
            .values()
            .filter_map(|bucket| bucket.find(1, bucket.jobs.partition_point(|&job| job < first), &mut passes))
            .min()
    }
}
