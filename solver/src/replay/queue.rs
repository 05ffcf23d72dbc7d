//! The waiting jobs, indexed so that backfill finds the next candidate without visiting the rest.

use crate::bounds::Needs;
use std::collections::BTreeMap;
use warren_model::Bytes;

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
            self.tree = vec![Needs::NO_JOB; 4 * waiting.len().max(4).next_power_of_two()];
            waiting
                .into_iter()
                .for_each(|(job, needs)| self.push(job, needs));
        }
        self.jobs.push(job);
        self.set(self.jobs.len() - 1, needs);
    }

    /// The first job from `first` on, under the tree's node `at`, that passes.
    fn find(
        &self,
        at: usize,
        first: usize,
        passes: &mut impl FnMut(&Needs) -> bool,
    ) -> Option<usize> {
        let half = self.tree.len() / 2;
        let last = ((at + 1) << (half.ilog2() - at.ilog2())) - 1 - half;
        if last < first || self.tree[at] == Needs::NO_JOB || !passes(&self.tree[at]) {
            return None;
        }
        if at >= half {
            Some(self.jobs[at - half])
        } else {
            self.find(2 * at, first, passes)
                .or_else(|| self.find(2 * at + 1, first, passes))
        }
    }
}

/// Jobs of one kind ask for the same parts of nodes in the same queue.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Kind {
    pub number: u16,
    pub has_storage: bool,
}

pub(super) struct Queued<T> {
    pub kind: Option<Kind>,
    pub needs: Needs,
    pub value: T,
}

type BucketKey = (Option<Kind>, u32, bool, bool);

/// Jobs are known by their place in the order of submission.
pub(super) struct Queue<T> {
    waiting: BTreeMap<usize, Queued<T>>,
    buckets: BTreeMap<BucketKey, Bucket>,
}

/// Unlike jobs are kept apart, or the least of their needs would describe none of them.
fn bucket_of(kind: Option<Kind>, needs: &Needs) -> BucketKey {
    (
        kind,
        ((needs.nodes as f64 + 1.0).log2() * 3.0) as u32,
        needs.per_node > Bytes::ZERO,
        needs.bytes > Bytes::ZERO,
    )
}

impl<T> Queue<T> {
    pub fn new() -> Self {
        Self {
            waiting: BTreeMap::new(),
            buckets: BTreeMap::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.waiting.len()
    }

    pub fn push(&mut self, job: usize, kind: Option<Kind>, needs: Needs, value: T) {
        self.buckets
            .entry(bucket_of(kind, &needs))
            .or_default()
            .push(job, needs);
        self.waiting.insert(job, Queued { kind, needs, value });
    }

    pub fn head(&self) -> Option<usize> {
        self.waiting.keys().next().copied()
    }

    pub fn get(&self, job: usize) -> &Queued<T> {
        &self.waiting[&job]
    }

    pub fn replace(&mut self, job: usize, value: T) {
        self.waiting.entry(job).and_modify(|job| job.value = value);
    }

    pub fn remove(&mut self, job: usize) {
        let bucket = self
            .waiting
            .remove(&job)
            .and_then(|job| self.buckets.get_mut(&bucket_of(job.kind, &job.needs)));
        bucket.into_iter().for_each(|bucket| {
            bucket.set(
                bucket.jobs.partition_point(|&other| other < job),
                Needs::NO_JOB,
            )
        });
    }

    /// The first job from `first` on that passes a test which smaller needs pass too.
    pub fn next(
        &self,
        first: usize,
        mut passes: impl FnMut(Option<Kind>, &Needs) -> bool,
    ) -> Option<usize> {
        self.buckets
            .iter()
            .filter_map(|(&(kind, ..), bucket)| {
                bucket.find(
                    1,
                    bucket.jobs.partition_point(|&job| job < first),
                    &mut |needs| passes(kind, needs),
                )
            })
            .min()
    }
}
