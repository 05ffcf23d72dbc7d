//! DWS DirectiveBreakdowns.

use super::kube::{self, Key, Metadata, Reference};
use crate::demand::{Access, AllocationSet, FileSystem, Strategy};
use crate::error::refuse;
use crate::machine::{Lifetime, canonical_label};
use crate::syntax::{Bytes, or_default, typed};
use crate::{InputError, Result, limits};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::Value;
use std::sync::Arc;

const REMEDY: &str = "give the object as `kubectl get directivebreakdown -o yaml` prints it";

/// A whole object, or a bare `allocationSets:` fragment.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Breakdown {
    api_version: String,
    pub metadata: Metadata,
    spec: Value,
    #[serde(deserialize_with = "or_default")]
    status: Status,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Status {
    ready: Option<bool>,
    storage: Option<Storage>,
    #[serde(deserialize_with = "or_default")]
    compute: Compute,
    /// Where the reference stood before the present schema.
    servers: Option<Reference>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Storage {
    #[serde(deserialize_with = "or_default")]
    allocation_sets: Vec<Set>,
    lifetime: Option<Lifetime>,
    reference: Option<Reference>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Set {
    allocation_strategy: String,
    minimum_capacity: Bytes,
    label: String,
    #[serde(default, deserialize_with = "or_default")]
    constraints: SetConstraints,
}

/// An unknown constraint is refused: passing over it would break it silently.
#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct SetConstraints {
    #[serde(deserialize_with = "crate::syntax::texts")]
    labels: Vec<String>,
    count: Option<u64>,
    scale: Option<u64>,
    #[serde(deserialize_with = "or_default")]
    colocation: Vec<Colocation>,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
struct Colocation {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default, deserialize_with = "or_default")]
    key: Arc<str>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
struct Compute {
    #[serde(default, deserialize_with = "or_default")]
    constraints: ComputeConstraints,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
struct ComputeConstraints {
    #[serde(default, deserialize_with = "or_default")]
    location: Vec<Location>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Location {
    access: Vec<Route>,
    /// What stood for a mandatory `access` before 2023.
    #[serde(rename = "type")]
    kind: Option<String>,
    reference: Reference,
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
struct Route {
    #[serde(rename = "type")]
    kind: String,
    priority: Option<String>,
}

impl Location {
    fn access(&self) -> Result<Access> {
        let routes = self
            .access
            .iter()
            .map(|route| (&route.kind, route.priority.as_deref()));
        let mut strictest = Access::Network;
        for (kind, priority) in routes.chain(self.kind.iter().map(|kind| (kind, None))) {
            let priority = priority.unwrap_or("mandatory");
            strictest = strictest.max(match (kind.to_lowercase().as_str(), priority.to_lowercase().as_str()) {
                ("network", _) => Access::Network,
                ("physical", "mandatory") => Access::Physical,
                ("physical", "besteffort") => Access::PreferLocal,
                _ => refuse!("a location has the access {priority} {kind}"; "use the type physical or network, and the priority mandatory or bestEffort"),
            });
        }
        Ok(strictest)
    }

    /// The set that it points at; all of them if it names none.
    fn set(&self) -> Option<usize> {
        self.reference
            .field_path
            .strip_suffix(']')?
            .rsplit_once('[')?
            .1
            .parse()
            .ok()
    }
}

impl Set {
    fn lower(&self) -> Result<AllocationSet> {
        let SetConstraints {
            labels,
            count,
            scale,
            colocation,
        } = &self.constraints;
        // Go writes zero for a number that is unset.
        let (count, scale) = (
            count.filter(|&count| count > 0),
            scale.filter(|&scale| scale > 0),
        );
        if scale.is_some_and(|scale| scale > 10)
            || count.is_some_and(|count| count > limits::ALLOCATIONS)
        {
            refuse!("its scale or count is out of range"; "use a scale from 1 to 10, and a count of at most {}", limits::ALLOCATIONS);
        }
        if let Some(other) = colocation
            .iter()
            .find(|rule| !rule.kind.eq_ignore_ascii_case("exclusive"))
        {
            refuse!("the colocation type {:?} is unknown", other.kind; "use the type exclusive");
        }
        let label = self.label.to_lowercase();
        if !["raw", "xfs", "gfs2", "mgt", "mdt", "mgtmdt", "ost"].contains(&label.as_str()) {
            refuse!("the label {:?} is unknown", self.label; "use raw, xfs, gfs2, ost, mdt, mgt or mgtmdt");
        }
        let strategy = match self.allocation_strategy.to_lowercase().as_str() {
            "allocatepercompute" => Strategy::PerCompute,
            "allocateperserver" => Strategy::PerServer,
            "allocatesingleserver" => Strategy::Single,
            "allocateacrossservers" => Strategy::Across {
                count,
                scale: scale.unwrap_or(10),
                least: 1,
            },
            _ => {
                refuse!("the allocationStrategy {:?} is unknown", self.allocation_strategy; "use AllocatePerCompute, AllocateAcrossServers, AllocateSingleServer or AllocatePerServer")
            }
        };
        Ok(AllocationSet {
            labels: labels.iter().map(|label| canonical_label(label)).collect(),
            keys: colocation
                .iter()
                .map(|rule| rule.key.clone())
                .unique()
                .collect(),
            ..AllocationSet::new(&label, strategy, self.minimum_capacity)
        })
    }
}

impl Breakdown {
    pub(crate) fn read(value: &Value) -> Result<Self> {
        if value.get("allocationSets").is_none() {
            return typed(value, REMEDY);
        }
        let status = Status {
            storage: Some(typed(value, REMEDY)?),
            ..Status::default()
        };
        Ok(Self {
            status,
            ..Self::default()
        })
    }

    /// The Servers object that it asks to have filled in.
    pub fn servers(&self) -> Key {
        let reference = self
            .status
            .storage
            .as_ref()
            .and_then(|storage| storage.reference.as_ref())
            .or(self.status.servers.as_ref());
        let named = reference.filter(|reference| !reference.name.is_empty());
        named.map_or_else(
            || self.metadata.key(),
            |reference| kube::key(&reference.namespace, &reference.name),
        )
    }

    pub fn lifetime(&self) -> Lifetime {
        let stated = self
            .status
            .storage
            .as_ref()
            .and_then(|storage| storage.lifetime);
        stated
            .or_else(|| Lifetime::deserialize(&self.spec["lifetime"]).ok())
            .unwrap_or_default()
    }

    pub fn directive(&self) -> Option<&str> {
        self.spec["directive"].as_str()
    }

    /// The colocation keys of its set with this label.
    pub fn keys(&self, label: &str) -> Option<Vec<Arc<str>>> {
        let set = self
            .status
            .storage
            .as_ref()?
            .allocation_sets
            .iter()
            .find(|set| set.label.eq_ignore_ascii_case(label))?;
        Some(
            set.constraints
                .colocation
                .iter()
                .map(|rule| rule.key.clone())
                .collect(),
        )
    }

    /// Whether a location points at this breakdown's own Servers.
    fn owns(&self, location: &Location) -> bool {
        let own = self.servers().1;
        self.status.storage.is_some()
            && (own.is_empty()
                || location.reference.name.is_empty()
                || location.reference.name == own)
    }

    /// The persistent Servers that it mounts.
    pub fn mounts(&self) -> impl Iterator<Item = &Arc<str>> {
        let locations = self.status.compute.constraints.location.iter();
        locations
            .filter(|location| !self.owns(location))
            .map(|location| &location.reference.name)
            .unique()
    }

    /// What it asks for, if it asks for storage. `unnamed` names the Servers of a bare fragment.
    pub fn file_system(&self, unnamed: &str) -> Result<Option<FileSystem>> {
        let empty = self.status.storage.is_none() && self.mounts().next().is_none();
        if self.status.ready == Some(false) || (empty && self.status.ready.is_none()) {
            return Err(InputError::new(
                "the breakdown is not ready",
                "dump it again once its status.ready is true",
            )
            .at("status"));
        }
        let Some(storage) = self
            .status
            .storage
            .as_ref()
            .filter(|storage| !storage.allocation_sets.is_empty())
        else {
            return Ok(None);
        };
        let lowered = storage.allocation_sets.iter().enumerate().map(|(i, set)| {
            set.lower()
                .map_err(|e| e.at(format!("allocationSets[{i}]")))
        });
        let mut sets = lowered.collect::<Result<Vec<_>>>()?;
        for location in self
            .status
            .compute
            .constraints
            .location
            .iter()
            .filter(|location| self.owns(location))
        {
            let access = location
                .access()
                .map_err(|e| e.at("status.compute.constraints.location"))?;
            let range = location
                .set()
                .map_or(0..sets.len(), |index| index..index.saturating_add(1));
            let Some(located) = sets.get_mut(range) else {
                refuse!("a location points at {}, which does not exist", location.reference.field_path; "{REMEDY}");
            };
            located
                .iter_mut()
                .for_each(|set| set.access = set.access.max(access));
        }
        let (namespace, name) = self.servers();
        let mut system = FileSystem::new(if name.is_empty() { unnamed } else { &name }, sets);
        system.namespace = namespace;
        system.lifetime = self.lifetime();
        if self.api_version.contains('/') {
            system.api_version = self.api_version.as_str().into();
        }
        Ok(Some(system))
    }
}
