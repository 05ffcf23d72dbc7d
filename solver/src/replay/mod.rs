//! An event simulation of a batch scheduler, in which every placement comes from the solver.

mod backfill;
mod host;
mod jobs;
mod notes;
mod outage;
mod queue;
mod reservation;
mod results;
mod simulation;
mod storage_rule;
mod timeline;
mod waiting;

pub use jobs::{Arrivals, arrivals};
pub use notes::notes;
pub use outage::Outage;
pub use results::{Blocked, Percentiles, Ran, Rejection, Results, SizeClass, Stacking, Undecided};
pub use simulation::replay;
pub use storage_rule::StorageRule;
pub use timeline::Sample;

use crate::TimeLimit;
use serde::{Deserialize, Serialize};
use warren_model::machine::Site;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Policy {
    /// Jobs start in the order of submission.
    Fcfs,
    /// A later job may start first if it does not delay the first waiting one.
    #[default]
    Easy,
}

/// One replay's conditions.
#[derive(Debug, Clone)]
pub struct Scenario {
    pub policy: Policy,
    /// Only so many jobs from the front of the queue may start.
    pub queue_depth: Option<u64>,
    /// Divides the time between submissions.
    pub load: f64,
    /// Multiplies a trace's node counts.
    pub scale_nodes: f64,
    /// Adds storage to a trace's jobs.
    pub storage: Vec<StorageRule>,
    /// The profile of the added directives that name none.
    pub profile: Option<String>,
    pub seed: u64,
    pub outages: Vec<Outage>,
    /// Predict what Flux does, with this many chunks to a rabbit.
    pub as_flux: Option<u64>,
    pub limit: TimeLimit,
}

impl Scenario {
    /// The defaults, with the queue policy and depth of the site's Fluxion if its configuration is known.
    pub fn at(site: &Site) -> Self {
        let Some(queueing) = &site.queueing else {
            return Self::default();
        };
        Self {
            policy: match &*queueing.policy {
                "easy" | "hybrid" | "conservative" => Policy::Easy,
                _ => Policy::Fcfs,
            },
            queue_depth: Some(queueing.depth),
            ..Self::default()
        }
    }
}

impl Default for Scenario {
    fn default() -> Self {
        Self {
            policy: Policy::Easy,
            queue_depth: None,
            load: 1.0,
            scale_nodes: 1.0,
            storage: Vec::new(),
            profile: None,
            seed: 0,
            outages: Vec::new(),
            as_flux: None,
            limit: TimeLimit::NONE,
        }
    }
}
