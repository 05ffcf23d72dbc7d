//! Storage tiers, as a plan reports them.

use crate::syntax::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use std::sync::Arc;

/// One `storage` request.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Tier {
    pub label: Arc<str>,
    pub mode: Option<String>,
    pub granularity: Granularity,
    pub location: TierLocation,
    /// For each node or chassis, or in all, as `location` implies.
    pub capacity: Bytes,
    /// The name of its Servers.
    pub servers: Option<Arc<str>>,
    /// The directives that it equals, staging included.
    pub directives: Vec<String>,
    /// Its other keys, as they were given.
    #[serde(flatten)]
    pub others: Map<String, Value>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Granularity {
    PerNode,
    PerJob,
    PerWorkflow,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum TierLocation {
    NodeDrive,
    NodeRabbit,
    ChassisRabbit,
    AnyRabbits,
}
