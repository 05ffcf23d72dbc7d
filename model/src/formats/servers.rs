//! The DWS objects that record a placement: Servers and Computes.

use super::kube::Metadata;
use crate::machine::MGT_KEY;
use crate::syntax::{Bytes, or_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::sync::Arc;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Servers {
    pub api_version: Arc<str>,
    pub kind: Arc<str>,
    pub metadata: Metadata,
    #[serde(deserialize_with = "or_default")]
    pub spec: ServersSpec,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServersSpec {
    #[serde(default, deserialize_with = "or_default")]
    pub allocation_sets: Vec<ServersSet>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServersSet {
    pub label: Arc<str>,
    pub allocation_size: Bytes,
    #[serde(deserialize_with = "or_default")]
    pub storage: Vec<ServersEntry>,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct ServersEntry {
    pub name: Arc<str>,
    pub allocation_count: u32,
}

impl ServersSet {
    pub fn count(&self) -> u64 {
        self.storage
            .iter()
            .map(|entry| u64::from(entry.allocation_count))
            .sum()
    }

    /// The keys to assume where no breakdown says: Servers store none.
    pub fn assumed_keys(&self) -> Vec<Arc<str>> {
        let is_mgt = ["mgt", "mgtmdt"]
            .iter()
            .any(|label| self.label.eq_ignore_ascii_case(label));
        is_mgt.then(|| MGT_KEY.into()).into_iter().collect()
    }
}
