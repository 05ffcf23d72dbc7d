//! One job of a history.

use crate::error::refuse;
use crate::{Result, limits};
use std::sync::Arc;

/// A job that ran. Times are in seconds.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Record {
    pub name: String,
    pub nodes: u64,
    /// On all its nodes together; 0 if the trace does not say.
    pub cores: u64,
    pub gpus: u64,
    pub submit: f64,
    pub runtime: f64,
    /// The time that it was allowed, if it was limited.
    pub duration: Option<f64>,
    /// The time that it asked for, which differs once an administrator has changed its limit.
    pub requested: Option<f64>,
    pub queue: Option<Arc<str>>,
    /// `#DW` directives, or a preset.
    pub dw: Option<Arc<str>>,
}

impl Record {
    /// A job of which a log gives only the processors.
    pub(super) fn on_processors(processors: u64, per_node: u64) -> Self {
        Self {
            nodes: processors.div_ceil(per_node.max(1)),
            cores: if per_node > 1 { processors } else { 0 },
            ..Self::default()
        }
    }

    /// Logs write 0 or -1 for no limit.
    pub(super) fn limited_to(self, seconds: f64) -> Self {
        let duration = (seconds > 0.0 && seconds.is_finite()).then_some(seconds);
        Self {
            duration,
            requested: duration,
            ..self
        }
    }

    pub(super) fn check_range(&self) -> Result<()> {
        if !(self.submit.abs() <= limits::SECONDS && self.runtime <= limits::SECONDS) {
            refuse!("the job has a time above 10^12 seconds"; "give times in seconds");
        }
        if self.runtime < 0.0 {
            refuse!("the job ends before it starts"; "correct its times");
        }
        if self.nodes.max(self.cores).max(self.gpus) > limits::COUNT {
            refuse!("the job has more than 2^50 nodes, cores or GPUs"; "correct its size");
        }
        Ok(())
    }
}
