//! Why a job does not fit, and what would.

use crate::demand::Cause;
use crate::request::Rewrite;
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
pub struct Fix {
    pub change: Change,
    pub message: String,
    /// What the user would write: a count, bytes before padding, or the constraint to drop.
    pub value: serde_json::Value,
    /// The flags or keys to write differently, all together.
    #[serde(default)]
    pub rewrites: Vec<Rewrite>,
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
