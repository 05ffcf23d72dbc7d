//! The waiting jobs, indexed so that backfill finds the next candidate without visiting the rest.

use crate::bounds::Needs;
use std::collections::BTreeMap;
use std::ops::Range;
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

    /// The first job at these positions, under the tree's node `at`, that passes.
    fn find(
        &self,
        at: usize,
        within: &Range<usize>,
        passes: &mut impl FnMut(&Needs) -> bool,
    ) -> Option<usize> {
        let half = self.tree.len() / 2;
        let [first, end] = [at, at + 1].map(|node| (node << (half.ilog2() - at.ilog2())) - half);
        let is_outside = end <= within.start || first >= within.end;
        if is_outside || self.tree[at] == Needs::NO_JOB || !passes(&self.tree[at]) {
            return None;
        }
        if at >= half {
            Some(self.jobs[at - half])
        } else {
            self.find(2 * at, within, passes)
                .or_else(|| self.find(2 * at + 1, within, passes))
        }
    }
}

pub(super) struct Queued<T> {
    pub needs: Needs,
    pub value: T,
}

type BucketKey = (Option<u16>, u32, [bool; 4]);

/// Jobs are known by their place in the order of submission.
pub(super) struct Queue<T> {
    waiting: BTreeMap<usize, Queued<T>>,
    buckets: BTreeMap<BucketKey, Bucket>,
}

/// Unlike jobs are kept apart, or the least of their needs would describe none of them.
fn bucket_of(needs: &Needs) -> BucketKey {
    let size = ((needs.nodes as f64 + 1.0).log2() * 3.0) as u32;
    let is_divided = needs.bytes > needs.per_node * needs.nodes.max(1);
    (
        needs.part,
        size,
        [
            needs.per_node > Bytes::ZERO,
            is_divided,
            needs.keys != 0,
            needs.slots > 2,
        ],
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

    pub fn push(&mut self, job: usize, needs: Needs, value: T) {
        self.buckets
            .entry(bucket_of(&needs))
            .or_default()
            .push(job, needs);
        self.waiting.insert(job, Queued { needs, value });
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
            .and_then(|job| self.buckets.get_mut(&bucket_of(&job.needs)));
        bucket.into_iter().for_each(|bucket| {
            bucket.set(
                bucket.jobs.partition_point(|&other| other < job),
                Needs::NO_JOB,
            )
        });
    }

    /// The first job within a range that passes a test which smaller needs pass too.
    pub fn next(
        &self,
        jobs: Range<usize>,
        mut passes: impl FnMut(&Needs) -> bool,
    ) -> Option<usize> {
        let mut found = None;
        for bucket in self.buckets.values() {
            let position = |job: usize| bucket.jobs.partition_point(|&other| other < job);
            if bucket.tree[1] != Needs::NO_JOB && passes(&bucket.tree[1]) {
                let within = position(jobs.start)..position(found.unwrap_or(jobs.end));
                found = bucket.find(1, &within, &mut passes).or(found);
            }
        }
        found
    }

    /// In order.
    pub fn iter(&self) -> impl Iterator<Item = (usize, &T)> {
        self.waiting
            .iter()
            .map(|(&job, queued)| (job, &queued.value))
    }
}
