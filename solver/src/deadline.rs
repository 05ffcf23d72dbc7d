//! When to stop.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use warren_model::plan::Stop;

/// How long each call may search. The time counts from the start of the call.
#[derive(Debug, Clone, Default)]
pub struct TimeLimit {
    pub time: Option<Duration>,
    /// Ends the search once it is set, as by a Ctrl-C handler or another thread.
    pub interrupt: Option<Arc<AtomicBool>>,
}

impl TimeLimit {
    pub const NONE: Self = Self {
        time: None,
        interrupt: None,
    };

    pub fn of(time: Duration) -> Self {
        Self {
            time: Some(time),
            interrupt: None,
        }
    }

    pub(crate) fn start(&self) -> Clock {
        Clock {
            until: self.time.and_then(|time| Instant::now().checked_add(time)),
            interrupt: self.interrupt.clone(),
            ran_out: AtomicBool::new(false),
        }
    }
}

/// The time of one call.
#[derive(Debug)]
pub struct Clock {
    until: Option<Instant>,
    interrupt: Option<Arc<AtomicBool>>,
    /// Some step used up its share, so more time could change the answer.
    ran_out: AtomicBool,
}

impl Clock {
    pub fn deadline(&self) -> Deadline<'_> {
        Deadline {
            until: self.until,
            clock: self,
        }
    }

    fn is_interrupted(&self) -> bool {
        self.interrupt
            .as_ref()
            .is_some_and(|flag| flag.load(Relaxed))
    }

    /// What to blame for an answer that is not proven.
    pub fn blame(&self, otherwise: Stop) -> Stop {
        if self.is_interrupted() {
            Stop::Interrupt
        } else if self.ran_out.load(Relaxed) {
            Stop::Time
        } else {
            otherwise
        }
    }
}

/// The moment after which one step of a call does not go on.
#[derive(Debug, Clone, Copy)]
pub struct Deadline<'a> {
    until: Option<Instant>,
    clock: &'a Clock,
}

impl Deadline<'_> {
    pub fn check(&self) -> Result<(), Stop> {
        if self.clock.is_interrupted() {
            return Err(Stop::Interrupt);
        }
        if self.until.is_some_and(|until| Instant::now() >= until) {
            self.clock.ran_out.store(true, Relaxed);
            return Err(Stop::Time);
        }
        Ok(())
    }

    pub fn has_passed(&self) -> bool {
        self.check().is_err()
    }

    /// The time left, if it is limited.
    pub fn left(&self) -> Option<Duration> {
        self.until
            .map(|until| until.saturating_duration_since(Instant::now()))
    }

    /// This deadline, or `limit` from now if that comes first.
    pub fn sooner(self, limit: Duration) -> Self {
        let left = self.left().map_or(limit, |left| left.min(limit));
        Self {
            until: Instant::now().checked_add(left),
            ..self
        }
    }

    /// A deadline after this share of the time that is left.
    pub fn share(self, share: f64) -> Self {
        Self {
            until: self.left().map(|left| Instant::now() + left.mul_f64(share)),
            ..self
        }
    }
}
