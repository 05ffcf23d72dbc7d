//! Why a job does not fit, and what would.

use crate::syntax::Bytes;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Why {
    /// Requirements that cannot hold together. Without any one of them, the rest can.
    pub causes: Vec<Cause>,
    /// The nearest requests that fit. Each was solved.
    pub fixes: Vec<Fix>,
    /// A search was cut short, so a cause may be needless, and a fix missing or not the nearest.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub incomplete: bool,
}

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

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Fix {
    pub change: Change,
    pub message: String,
    /// What the user would write: a count, bytes before padding, or the constraint to drop.
    pub value: serde_json::Value,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Change {
    Nodes,
    /// The count of a top vertex that is not a node, such as a slot.
    Total,
    Capacity,
    Chassis,
    Count,
    Balanced,
    Constraints,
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
