//! When to stop.

use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

/// A moment after which no search goes on, and a flag that brings it forward.
#[derive(Debug, Clone, Copy)]
pub struct Deadline {
    until: Option<Instant>,
    interrupt: Option<&'static AtomicBool>,
}

impl Deadline {
    pub const NEVER: Self = Self {
        until: None,
        interrupt: None,
    };

    pub fn after(limit: Duration) -> Self {
        Self {
            until: Instant::now().checked_add(limit),
            interrupt: None,
        }
    }

    /// Also stops once `flag` is set, as by a Ctrl-C handler.
    pub fn or_when(self, flag: &'static AtomicBool) -> Self {
        Self {
            interrupt: Some(flag),
            ..self
        }
    }

    pub fn has_passed(&self) -> bool {
        self.interrupt
            .is_some_and(|flag| flag.load(Ordering::Relaxed))
            || self.until.is_some_and(|until| Instant::now() >= until)
    }

    /// The time left, if it is limited.
    pub fn left(&self) -> Option<Duration> {
        self.until
            .map(|until| until.saturating_duration_since(Instant::now()))
    }

    /// This deadline, or `limit` from now if that comes first.
    pub(crate) fn sooner(self, limit: Duration) -> Self {
        Self {
            until: Instant::now().checked_add(self.left().map_or(limit, |left| left.min(limit))),
            ..self
        }
    }

    /// A deadline after this share of the time that is left.
    pub(crate) fn share(self, share: f64) -> Self {
        Self {
            until: self.left().map(|left| Instant::now() + left.mul_f64(share)),
            ..self
        }
    }
}
