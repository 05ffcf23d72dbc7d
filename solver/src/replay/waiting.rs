//! The jobs that wait. Copies wait as one, and a long line keeps no requests, so memory stays small.

use super::jobs::Arrival;
use super::queue::Queue;
use crate::bounds::{Catalogue, Needs};
use std::ops::Range;
use std::sync::Arc;
use warren_model::request::Preference;
use warren_model::{Cluster, Request, Result};

/// Further back in the line, a request is built each time that it is needed.
const MOST_REQUESTS: usize = 100_000;

struct Entry {
    /// The first copy that has not started.
    copy: u64,
    request: Option<Arc<Request>>,
}

pub(super) struct Waiting<'a> {
    arrivals: &'a [Arrival],
    as_flux: Option<u64>,
    queue: Queue<Entry>,
    jobs: u64,

    pub catalogue: Catalogue,
}

impl<'a> Waiting<'a> {
    pub fn new(arrivals: &'a [Arrival], as_flux: Option<u64>) -> Self {
        Self {
            arrivals,
            as_flux,
            queue: Queue::new(),
            jobs: 0,

            catalogue: Catalogue::default(),
        }
    }

    /// How many wait, copies included.
    pub fn jobs(&self) -> u64 {
        self.jobs
    }

    pub fn head(&self) -> Option<usize> {
        self.queue.head()
    }

    pub fn needs(&self, job: usize) -> Needs {
        self.queue.get(job).needs
    }

    /// The copy whose turn it is.
    pub fn copy(&self, job: usize) -> u64 {
        self.queue.get(job).value.copy
    }

    pub fn request(&self, job: usize, cluster: &Cluster) -> Result<Arc<Request>> {
        let Entry { copy, request } = &self.queue.get(job).value;
        let build = || self.arrivals[job].request(*copy, cluster, self.as_flux);
        request.clone().map_or_else(|| build().map(Arc::new), Ok)
    }

    /// The first job within a range that passes a test which smaller needs pass too.
    pub fn next(&self, jobs: Range<usize>, passes: impl FnMut(&Needs) -> bool) -> Option<usize> {
        self.queue.next(jobs, passes)
    }

    /// The first job that has at least so many waiting ahead of it, or one past all.
    pub fn behind(&self, depth: Option<u64>) -> usize {
        let Some(mut left) = depth.filter(|&depth| depth < self.jobs) else {
            return usize::MAX;
        };
        let is_behind = |(job, entry): &(usize, &Entry)| {
            let is_behind = left == 0;
            left = left.saturating_sub(self.arrivals[*job].copies - entry.copy);
            is_behind
        };
        self.queue
            .iter()
            .find(is_behind)
            .map_or(usize::MAX, |(job, _)| job)
    }

    pub fn submit(&mut self, job: usize, cluster: &Cluster) -> Result<()> {
        let arrival = &self.arrivals[job];
        let request = arrival.request(0, cluster, self.as_flux)?;
        let choices = request.choices();
        let has_alternatives =
            (choices.iter()).any(|choice| choice.preference == Preference::First);
        let easiest = if has_alternatives {
            None
        } else {
            request.relaxation(cluster, &request.spans())?
        };
        let needs = match easiest {
            Some(demand) => (self.catalogue).needs(
                demand,
                choices.is_empty(),
                arrival.duration,
                &cluster.machine,
            ),
            None => Needs::unknown(arrival.duration),
        };
        let request = (self.queue.len() < MOST_REQUESTS).then(|| Arc::new(request));
        self.queue.push(job, needs, Entry { copy: 0, request });
        self.jobs += arrival.copies;
        Ok(())
    }

    /// Takes out the copy whose turn it is.
    pub fn take_one(&mut self, job: usize) {
        let copy = self.copy(job) + 1;
        self.jobs -= 1;
        if copy == self.arrivals[job].copies {
            self.queue.remove(job);
        } else {
            let request = None;
            self.queue.replace(job, Entry { copy, request });
        }
    }

    /// Takes out the job with all its copies, and says how many they were.
    pub fn take_all(&mut self, job: usize) -> u64 {
        let left = self.arrivals[job].copies - self.copy(job);
        self.jobs -= left;
        self.queue.remove(job);
        left
    }
}
