//! DWS's Computes: the nodes of a job.

use super::kube::Metadata;
use crate::machine::{Machine, Stretch};
use itertools::Either;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use std::fmt;
use std::sync::Arc;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Computes {
    pub api_version: Arc<str>,
    pub kind: Arc<str>,
    pub metadata: Metadata,
    #[schemars(with = "Vec<Compute>")]
    pub data: Hosts,
}

#[derive(Serialize, Deserialize, JsonSchema)]
struct Compute {
    name: Arc<str>,
}

/// Host names in order. A machine's nodes are spelt out only when they are written.
#[derive(Clone)]
pub enum Hosts {
    Named(Vec<Arc<str>>),
    Nodes(Arc<Machine>, Vec<Stretch>),
}

impl Hosts {
    pub fn names(&self) -> impl Iterator<Item = &Arc<str>> + Clone {
        match self {
            Self::Named(names) => Either::Left(names.iter()),
            Self::Nodes(machine, stretches) => {
                let nodes = stretches.iter().flat_map(|stretch| stretch.nodes());
                Either::Right(nodes.map(|node| &machine.nodes[node].name))
            }
        }
    }
}

impl Default for Hosts {
    fn default() -> Self {
        Self::Named(Vec::new())
    }
}

impl PartialEq for Hosts {
    fn eq(&self, other: &Self) -> bool {
        self.names().eq(other.names())
    }
}

impl fmt::Debug for Hosts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.names()).finish()
    }
}

impl Serialize for Hosts {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let computes: Vec<_> = self
            .names()
            .map(|name| Compute { name: name.clone() })
            .collect();
        computes.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Hosts {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let computes = Vec::<Compute>::deserialize(deserializer)?.into_iter();
        Ok(Self::Named(computes.map(|compute| compute.name).collect()))
    }
}
