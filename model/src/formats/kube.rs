//! The DWS objects that describe a site, in every API version and under both groups.

use super::facts::{Facts, Origin, RabbitFacts};
use crate::machine::RabbitBuild;
use crate::machine::canonical_label;
use crate::syntax::{Bytes, or_default};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: Arc<str>,
    pub namespace: Arc<str>,
    #[serde(
        deserialize_with = "or_default",
        skip_serializing_if = "BTreeMap::is_empty"
    )]
    pub labels: BTreeMap<String, Value>,
    #[serde(deserialize_with = "or_default", skip_serializing_if = "Vec::is_empty")]
    pub owner_references: Vec<Reference>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Reference {
    pub kind: String,
    pub name: Arc<str>,
    #[serde(skip_serializing)]
    pub namespace: Arc<str>,
    #[serde(skip_serializing)]
    pub field_path: String,
}

/// What tells an object from the others of its kind: namespace and name.
pub type Key = (Arc<str>, Arc<str>);

/// The key of an object, in the `default` namespace if it names none.
pub fn key(namespace: &Arc<str>, name: &Arc<str>) -> Key {
    (
        if namespace.is_empty() {
            "default".into()
        } else {
            namespace.clone()
        },
        name.clone(),
    )
}

/// `text` as a name that both Kubernetes and `#DW` accept.
pub fn object_name(text: &str) -> String {
    let plain: String = text
        .chars()
        .take(200)
        .map(|c| {
            if c.is_ascii_alphanumeric() {
                c.to_ascii_lowercase()
            } else {
                '-'
            }
        })
        .collect();
    match plain.trim_matches('-') {
        name if name.len() > 1 && name.starts_with(|c: char| c.is_ascii_lowercase()) => {
            name.to_owned()
        }
        name => format!("job-{name}").trim_end_matches('-').to_owned(),
    }
}

/// Whether an object belongs to one of Flux's jobs.
pub fn is_flux_job(name: &str) -> bool {
    name.starts_with("fluxjob-")
}

impl Metadata {
    pub fn named(namespace: &Arc<str>, name: &Arc<str>) -> Self {
        let (namespace, name) = key(namespace, name);
        Self {
            name,
            namespace,
            ..Self::default()
        }
    }

    pub fn key(&self) -> Key {
        key(&self.namespace, &self.name)
    }

    /// The kind and name of its owner, by reference or by label.
    pub fn owner(&self) -> Option<(String, Arc<str>)> {
        let label = |end: &str| {
            self.labels
                .iter()
                .find(|(name, _)| name.ends_with(end))
                .map(|(_, value)| crate::syntax::text_of(value))
        };
        let referenced = self
            .owner_references
            .first()
            .map(|owner| (owner.kind.clone(), owner.name.clone()));
        referenced.or_else(|| {
            Some((
                label("/owner.kind")?,
                label("/owner.name").unwrap_or_default().into(),
            ))
        })
    }
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
struct Named {
    name: Arc<str>,
    #[serde(default, deserialize_with = "or_default")]
    status: String,
}

fn is_ready(status: &str) -> bool {
    status.eq_ignore_ascii_case("Ready")
}

/// One rabbit.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(crate) struct Storage {
    pub metadata: Metadata,
    #[serde(default, deserialize_with = "or_default")]
    spec: StorageSpec,
    #[serde(default, alias = "data", deserialize_with = "or_default")]
    status: StorageStatus,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
struct StorageSpec {
    state: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct StorageStatus {
    capacity: Option<Bytes>,
    #[serde(deserialize_with = "or_default")]
    status: String,
    #[serde(deserialize_with = "or_default")]
    devices: Vec<Device>,
    #[serde(deserialize_with = "or_default")]
    access: Access,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct Device {
    capacity: Bytes,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
struct Access {
    #[serde(default, deserialize_with = "or_default")]
    computes: Vec<Named>,
}

impl Storage {
    pub fn facts(&self) -> RabbitFacts {
        let drives: Bytes = self
            .status
            .devices
            .iter()
            .map(|device| device.capacity)
            .sum();
        // A dead rabbit reports no capacity, which says nothing of what it has once it returns.
        let reported = self
            .status
            .capacity
            .filter(|&capacity| capacity > Bytes::ZERO || self.is_up());
        let labels = self.metadata.labels.iter().map(|(name, value)| {
            canonical_label(&format!("{name}={}", crate::syntax::text_of(value)))
        });
        RabbitFacts {
            name: self.metadata.name.clone(),
            hosts: self.links().map(|link| link.name.clone()).collect(),
            capacity: if drives > Bytes::ZERO {
                Some(drives)
            } else {
                reported
            },
            labels: Some(Arc::new(labels.collect())),
            build: Some(RabbitBuild {
                drives: self
                    .status
                    .devices
                    .iter()
                    .filter(|device| device.capacity > Bytes::ZERO)
                    .count() as u64,
                links: self.links().count() as u64,
            }),
            ..RabbitFacts::default()
        }
    }

    fn links(&self) -> impl Iterator<Item = &Named> {
        // An empty bay is listed without a name.
        self.status
            .access
            .computes
            .iter()
            .filter(|link| !link.name.is_empty())
    }

    /// The bytes that were unallocated at the last refresh.
    pub fn unallocated(&self) -> Option<Bytes> {
        self.status.capacity
    }

    pub fn is_up(&self) -> bool {
        self.fault().is_none()
    }

    /// The state that keeps it from taking allocations, if it is in one.
    pub fn fault(&self) -> Option<&str> {
        let disabled = self
            .spec
            .state
            .as_deref()
            .filter(|state| !state.eq_ignore_ascii_case("Enabled"));
        disabled.or(match self.status.status.as_str() {
            "" => Some("Unknown"),
            status => Some(status).filter(|status| !is_ready(status)),
        })
    }

    pub fn dead_links(&self) -> impl Iterator<Item = &str> {
        self.links()
            .filter(|link| !is_ready(&link.status))
            .map(|link| &*link.name)
    }
}

#[derive(Deserialize)]
pub(crate) struct SystemConfiguration {
    spec: SystemSpec,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SystemSpec {
    #[serde(default, deserialize_with = "or_default")]
    storage_nodes: Vec<StorageNode>,
    #[serde(default, deserialize_with = "or_default")]
    external_compute_nodes: Vec<Named>,
    /// Before v1alpha2, every compute node.
    #[serde(default, deserialize_with = "or_default")]
    compute_nodes: Vec<Named>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct StorageNode {
    name: Arc<str>,
    #[serde(default, deserialize_with = "or_default")]
    computes_access: Vec<Named>,
}

impl SystemConfiguration {
    pub fn survey(self) -> Facts {
        let names = |nodes: Vec<Named>| nodes.into_iter().map(|node| node.name);
        let rabbit = |node: StorageNode| RabbitFacts {
            name: node.name,
            hosts: names(node.computes_access).collect(),
            ..RabbitFacts::default()
        };
        Facts {
            external: names(self.spec.external_compute_nodes)
                .chain(names(self.spec.compute_nodes))
                .collect(),
            ..Facts::of_rabbits(
                Origin::SystemConfiguration,
                self.spec.storage_nodes.into_iter().map(rabbit).collect(),
            )
        }
    }
}

/// A PersistentStorageInstance.
#[derive(Debug, Clone, PartialEq, Deserialize)]
pub(crate) struct Persistent {
    pub metadata: Metadata,
    #[serde(default, deserialize_with = "or_default")]
    spec: PersistentSpec,
    #[serde(default, deserialize_with = "or_default")]
    status: PersistentStatus,
    #[serde(skip)]
    pub is_deleted: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct PersistentSpec {
    fs_type: String,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
struct PersistentStatus {
    servers: Option<Reference>,
    state: String,
}

impl Persistent {
    pub fn servers(&self) -> Key {
        let named = self
            .status
            .servers
            .as_ref()
            .filter(|servers| !servers.name.is_empty());
        named.map_or_else(
            || self.metadata.key(),
            |servers| key(&servers.namespace, &servers.name),
        )
    }

    pub fn kind(&self) -> String {
        self.spec.fs_type.to_lowercase()
    }

    /// Why nnf-sos would not let a job mount it.
    pub fn unusable(&self) -> Option<String> {
        let state = &self.status.state;
        if self.is_deleted {
            return Some("it is being deleted".into());
        }
        (!state.is_empty() && !state.eq_ignore_ascii_case("Active"))
            .then(|| format!("it is {state}"))
    }
}
