//! The jobs that wait. Copies wait as one, and a long line keeps no requests, so memory stays small.

use super::host::Compute;
use super::jobs::{Arrival, Ask};
use super::queue::{Kind, Queue};
use crate::bounds::{Catalogue, Needs};
use rustc_hash::FxHashMap;
use std::sync::Arc;
use warren_model::request::Preference;
use warren_model::{Cluster, Request, Result};

/// Further back in the line, a request is built each time that it is needed.
const MOST_REQUESTS: usize = 100_000;
/// Each search of the line visits every kind.
const MOST_KINDS: usize = 512;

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
    kinds: FxHashMap<(&'a Compute, bool), Kind>,
    pub catalogue: Catalogue,
}

impl<'a> Waiting<'a> {
    pub fn new(arrivals: &'a [Arrival], as_flux: Option<u64>) -> Self {
        Self {
            arrivals,
            as_flux,
            queue: Queue::new(),
            jobs: 0,
            kinds: FxHashMap::default(),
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

    pub fn kind(&self, job: usize) -> Option<Kind> {
        self.queue.get(job).kind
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

    /// The first job from `first` on that passes a test which smaller needs of its kind pass too.
    pub fn next(
        &self,
        first: usize,
        passes: impl FnMut(Option<Kind>, &Needs) -> bool,
    ) -> Option<usize> {
        self.queue.next(first, passes)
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
        let is_admitted = easiest
            .as_ref()
            .is_some_and(|demand| demand.refusals.is_empty());
        let kind = is_admitted.then(|| self.kind_of(arrival)).flatten();
        let needs = match easiest {
            Some(demand) => (self.catalogue).needs(demand, choices.is_empty(), arrival.duration),
            None => Needs::unknown(arrival.duration),
        };
        let request = (self.queue.len() < MOST_REQUESTS).then(|| Arc::new(request));
        self.queue
            .push(job, kind, needs, Entry { copy: 0, request });
        self.jobs += arrival.copies;
        Ok(())
    }

    /// Needs count only whole nodes, so jobs that share nodes are told apart by kind.
    fn kind_of(&mut self, arrival: &'a Arrival) -> Option<Kind> {
        let Ask::Recorded { compute, dw, .. } = &arrival.ask else {
            return None;
        };
        let (key, number) = ((compute, !dw.is_empty()), self.kinds.len());
        if compute.part.is_some() && number < MOST_KINDS {
            self.kinds.entry(key).or_insert(Kind {
                number: number as u16,
                has_storage: key.1,
            });
        }
        self.kinds.get(&key).copied()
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
