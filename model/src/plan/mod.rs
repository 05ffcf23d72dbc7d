//! The plan: warren's answer for one job, as it is printed and stored.

mod emit;
mod held;
mod pinned;
mod placement;
mod prediction;
mod slots;
mod stop;
mod why;

pub use pinned::{Pinned, RunOn};
pub use placement::{Grant, Layout, Placement, Seat};
pub use stop::Stop;
pub use why::{Change, Fix, Why};

use crate::Result;
use crate::demand::Tier;
use crate::document::{Document, Kind};
use crate::error::refuse;
use crate::formats::computes::Computes;
use crate::formats::resource_set::ResourceSet;
use crate::formats::servers::Servers;
use crate::machine::Lifetime;
use crate::request::Vertex;
use crate::syntax::IdSet;
use crate::syntax::typed;
use crate::syntax::{listed, or_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Plan {
    /// `Plan`.
    pub kind: String,
    /// 1.
    pub version: u32,
    #[serde(default)]
    pub name: String,
    pub status: Status,
    /// What cut the search short, if the status is `feasible` or `unknown`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stopped: Option<Stop>,
    /// It says what today's Flux would do, not what is best.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub prediction: bool,
    /// Absent without a placement or without compute.
    #[serde(rename = "R")]
    pub r: Option<ResourceSet>,
    #[serde(default, deserialize_with = "or_default")]
    pub servers: Vec<Servers>,
    pub computes: Option<Computes>,
    /// The jobspec's `resources`, with every count resolved.
    pub resources: Option<Vec<Vertex>>,
    /// By slot label.
    #[serde(default)]
    pub slots: BTreeMap<Arc<str>, Vec<SlotEntry>>,
    #[serde(default)]
    pub holds: Holds,
    #[serde(default)]
    pub tiers: Vec<Tier>,
    /// How each open allocation count was arrived at.
    #[serde(default)]
    pub sizing: Vec<SetSizing>,
    pub why: Option<Why>,
    /// Remarks on the placement, for people.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
    /// The value of each range, `across` parent and xor alternative, in the order settled.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub choices: Vec<u64>,
    /// Which part of the request lies where, for the checker.
    #[serde(default, skip_serializing_if = "Witness::is_empty")]
    pub placement: Witness,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    /// Proven best.
    Optimal,
    /// Valid, but not proven best.
    Feasible,
    /// Proven not to fit now, and to fit once jobs end and hardware returns.
    Busy,
    /// Proven not to fit even then.
    Never,
    /// The search stopped before any verdict.
    Unknown,
}

/// Ranks that each hold `count` slots of one label, on the same cores and GPUs.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SlotEntry {
    pub ranks: IdSet,
    pub count: u64,
    pub cores: IdSet,
    #[serde(default, skip_serializing_if = "IdSet::is_empty")]
    pub gpus: IdSet,
    /// Set where one slot spans several ranks: its number. It may have several entries.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub spanning: Option<u64>,
}

/// What R and Servers cannot say.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Holds {
    /// Ranks that are held whole.
    #[serde(skip_serializing_if = "IdSet::is_empty")]
    pub exclusive: IdSet,
    /// Groups that are held whole; a chassis goes by its rabbit's name.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Arc<str>>,
    /// Memory and other pools, on shared nodes and in groups.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<PoolHold>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<KeyHold>,
    /// By the name of the Servers.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub lifetimes: BTreeMap<Arc<str>, Lifetime>,
    /// In a prediction: the chunks that Fluxion charges, by rabbit.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub chunks: BTreeMap<Arc<str>, u64>,
}

/// An amount of a pool, on each of some ranks or in one group.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PoolHold {
    #[serde(rename = "type")]
    pub kind: Arc<str>,
    /// In bytes for a pool that has a unit.
    pub amount: u64,
    #[serde(default, skip_serializing_if = "IdSet::is_empty")]
    pub ranks: IdSet,
    /// The socket or other domain, numbered from 1 in the node; 0 is the node itself.
    #[serde(default)]
    pub domain: usize,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub group: Option<Arc<str>>,
}

/// An exclusive colocation key, held wherever one set lies.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct KeyHold {
    pub key: Arc<str>,
    pub servers: Arc<str>,
    pub set: usize,
}

/// The counts that a set's `scale` picks between, and the one that it picks.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sizing {
    pub lo: u64,
    pub hi: u64,
    pub wanted: u64,
}

/// The sizing of one set, and the count that it got.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct SetSizing {
    pub servers: Arc<str>,
    pub set: usize,
    #[serde(flatten)]
    pub sizing: Sizing,
    pub count: u64,
}

/// The vertices that each need of the request was given. Needs are numbered in document order.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Witness {
    /// The names of the groups, for each vertex above the nodes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<Vec<Arc<str>>>,
    pub nodes: Vec<Seats>,
}

/// Ranks that each hold `instances` of one need, in the same way.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Seats {
    pub need: usize,
    pub ranks: IdSet,
    pub instances: u64,
    pub cores: IdSet,
    #[serde(default, skip_serializing_if = "IdSet::is_empty")]
    pub gpus: IdSet,
    /// An amount for each of the node's pools.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub pools: Vec<u64>,
}

impl Witness {
    pub fn is_empty(&self) -> bool {
        self.groups.is_empty() && self.nodes.is_empty()
    }
}

impl Status {
    pub fn is_placed(self) -> bool {
        matches!(self, Self::Optimal | Self::Feasible)
    }
}

impl std::fmt::Display for Status {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Plan {
    /// A plan without a placement.
    pub fn empty(name: &str, status: Status) -> Self {
        Self {
            kind: "Plan".into(),
            version: 1,
            name: name.into(),
            status,
            stopped: None,
            prediction: false,
            r: None,
            servers: Vec::new(),
            computes: None,
            resources: None,
            slots: BTreeMap::new(),
            holds: Holds::default(),
            tiers: Vec::new(),
            sizing: Vec::new(),
            why: None,
            notes: Vec::new(),
            choices: Vec::new(),
            placement: Witness::default(),
        }
    }

    /// The number of ranks in R.
    pub fn node_count(&self) -> u64 {
        self.r
            .iter()
            .flat_map(|r| &r.execution.entries)
            .map(|entry| entry.rank.len())
            .sum()
    }

    /// The plan in a document, or all the plans of a pack result.
    pub fn all_in(document: &Document) -> Result<Vec<Self>> {
        let read = |value: &Value| {
            if value["version"] != 1 {
                refuse!("the plan has version {}", value["version"]; "this warren reads version 1");
            }
            typed(value, "give the plan as warren wrote it")
        };
        let plans = match document.kind {
            Kind::Pack => {
                let placed = listed(&document.value["placed"]).iter().enumerate();
                placed
                    .map(|(index, job)| {
                        read(&job["plan"]).map_err(|e| e.at(format!("placed[{index}].plan")))
                    })
                    .collect()
            }
            _ => read(&document.value).map(|plan| vec![plan]),
        };
        plans.map_err(|e| document.blame(e))
    }
}
