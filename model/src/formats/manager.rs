//! `[sched-fluxion-qmanager]`: how Fluxion works through its queue.

use crate::machine::Queueing;
use serde::Deserialize;
use serde::de::IgnoredAny;
use std::num::NonZeroU64;

const DEPTH: u64 = 32;
const MOST_DEPTH: u64 = 1_000_000;

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
pub struct Manager {
    queue_policy: Option<String>,
    queue_params: Parameters,
    queue_policy_per_queue: Option<IgnoredAny>,
    queue_params_per_queue: Option<IgnoredAny>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Parameters {
    queue_depth: Option<NonZeroU64>,
    max_queue_depth: Option<NonZeroU64>,
}

impl Manager {
    /// With Fluxion's defaults.
    pub fn queueing(&self) -> Queueing {
        let Parameters {
            queue_depth,
            max_queue_depth,
        } = self.queue_params;
        Queueing {
            policy: self.queue_policy.clone().unwrap_or_else(|| "fcfs".into()),
            depth: queue_depth
                .map_or(DEPTH, u64::from)
                .min(max_queue_depth.map_or(MOST_DEPTH, u64::from)),
            differs_by_queue: self.queue_policy_per_queue.is_some()
                || self.queue_params_per_queue.is_some(),
        }
    }
}
