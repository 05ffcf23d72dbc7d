//! A requirement that stands in a job's way.

use crate::syntax::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Cause {
    pub constraint: Requirement,
    pub message: String,
    pub needed: u64,
    pub available: u64,
    /// `bytes`, where the figures are sizes.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub unit: Option<String>,
    /// The jobs and file systems that hold the most of what is needed.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub holders: Vec<String>,
}

#[derive(
    Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema,
)]
#[serde(rename_all = "lowercase")]
pub enum Requirement {
    Policy,
    Resources,
    Labels,
    Colocation,
    Count,
    Location,
    Constraints,
    Capacity,
    Health,
    Uniformity,
    Nodes,
}

impl Cause {
    pub fn new(constraint: Requirement, message: String, needed: u64, available: u64) -> Self {
        Self {
            constraint,
            message,
            needed,
            available,
            unit: None,
            holders: Vec::new(),
        }
    }

    pub fn in_bytes(
        constraint: Requirement,
        message: String,
        needed: Bytes,
        available: Bytes,
    ) -> Self {
        Self {
            unit: Some("bytes".into()),
            ..Self::new(constraint, message, needed.0, available.0)
        }
    }
}

impl std::fmt::Display for Requirement {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}
