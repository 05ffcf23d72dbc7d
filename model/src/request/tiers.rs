//! Storage in the jobspec itself: `storage` tiers, and the `ssd` of flux-coral2's rewritten form.

use super::{Request, Vertex};
use crate::demand::break_down;
use crate::demand::{AllocationSet, Demand, FileSystem, SizedBy, Strategy, Take};
use crate::demand::{Granularity, Tier, TierLocation};
use crate::error::{excerpt, refuse};
use crate::formats::kube::object_name;
use crate::machine::{Cluster, Machine, Site};
use crate::syntax::Bytes;
use crate::syntax::Directive;
use crate::syntax::typed;
use crate::syntax::{item_path, listed, text_of};
use crate::{InputError, Result};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::sync::Arc;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Locality {
    Drive,
    Node,
    Chassis { family: usize },
    Anywhere,
}

/// A `storage` or `ssd` vertex, once its place in the tree is known.
pub(super) struct StorageVertex {
    index: usize,
    is_tier: bool,
    label: Option<Arc<str>>,
    locality: Locality,
    /// For each node or chassis, or in all.
    bytes: Bytes,
    chassis: u64,
}

impl StorageVertex {
    pub fn new(vertex: &Vertex, locality: Locality, bytes: Bytes, chassis: u64) -> Self {
        Self {
            index: vertex.index,
            is_tier: &*vertex.kind == "storage",
            label: vertex.label.clone(),
            locality,
            bytes,
            chassis,
        }
    }
}

/// One entry of `attributes.storage`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) struct TierConfig {
    label: Option<Arc<str>>,
    capacity: Option<Value>,
    mode: Option<String>,
    granularity: Option<Granularity>,
    #[serde(skip)]
    place: String,
    /// Carried into the plan as they are.
    #[serde(flatten)]
    others: Map<String, Value>,
}

const REMEDY: &str = "a tier has a label, and may have mode (scratch, cache), granularity (per-node, per-job, per-workflow), data-layout, stage-in and stage-out";

/// Reads `attributes.storage`, or `attributes.system.storage`.
pub(super) fn read_configs(attributes: &Value, resources: &[Vertex]) -> Result<Vec<TierConfig>> {
    let mut configs = Vec::new();
    for (place, value) in [
        ("attributes.storage", &attributes["storage"]),
        (
            "attributes.system.storage",
            &attributes["system"]["storage"],
        ),
    ] {
        for (index, entry) in listed(value).iter().enumerate() {
            let place = item_path(place, value, index);
            let config = TierConfig::read(entry, resources).map_err(|e| e.at(&place))?;
            configs.push(TierConfig { place, ..config });
        }
    }
    if let Some(label) = configs
        .iter()
        .map(|config| &config.label)
        .duplicates()
        .next()
    {
        refuse!("two tiers have the label {:?}", label.as_deref().unwrap_or_default(); "give each tier its own label");
    }
    Ok(configs)
}

impl TierConfig {
    fn read(entry: &Value, resources: &[Vertex]) -> Result<Self> {
        let mut config: Self = typed(entry, REMEDY)?;
        config.mode = config
            .mode
            .map(|mode| mode.to_lowercase())
            .filter(|mode| mode != "none");
        if let Some(mode) = config
            .mode
            .as_deref()
            .filter(|mode| !["scratch", "cache"].contains(mode))
        {
            return Err(InputError::new(
                format!("the mode {:?} is unknown", excerpt(mode)),
                REMEDY,
            )
            .at("mode"));
        }
        let tiers = || {
            resources
                .iter()
                .flat_map(Vertex::walk)
                .filter(|vertex| &*vertex.kind == "storage")
        };
        if config.label.is_none() && config.capacity.is_none() {
            config.label = tiers()
                .exactly_one()
                .ok()
                .and_then(|only| only.label.clone());
        }
        let has_vertex = tiers().any(|vertex| vertex.label == config.label);
        if has_vertex == config.capacity.is_some() {
            refuse!("the tier needs either a storage vertex with its label or a capacity, but not both"; "give its size in one place");
        }
        config.bytes().map_err(|e| e.at("capacity"))?;
        config.staging("checked").map(|_| config)
    }

    fn bytes(&self) -> Result<Option<Bytes>> {
        // A bare number is in GiB, as a storage vertex without a unit is.
        let read = |value: &Value| {
            format!(
                "{}{}",
                text_of(value),
                if value.is_number() { "GiB" } else { "" }
            )
            .parse()
        };
        self.capacity.as_ref().map(read).transpose()
    }

    /// The `copy_in` and `copy_out` directives for a file system mounted at `$mount`.
    fn staging(&self, mount: &str) -> Result<Vec<String>> {
        let mut directives = Vec::new();
        for key in ["stage-in", "stage-out"] {
            for entry in listed(self.others.get(key).unwrap_or(&Value::Null)) {
                let named = ["directory", "file", "list", "path"]
                    .into_iter()
                    .find_map(|kind| entry.get(kind));
                let path = named.unwrap_or(entry).as_str().filter(|path| {
                    !path.is_empty() && !path.contains(char::is_whitespace) && !path.contains("#DW")
                });
                let Some(path) = path else {
                    return Err(InputError::new(
                        "it names no path that a #DW directive can carry",
                        "give a directory, file or list, without spaces",
                    )
                    .at(key));
                };
                directives.push(match key {
                    "stage-in" => format!("#DW copy_in source={path} destination=${mount}"),
                    _ => format!("#DW copy_out source=${mount} destination={path}"),
                });
            }
        }
        Ok(directives)
    }
}

impl Request {
    fn tier_config(&self, label: Option<&str>) -> Option<&TierConfig> {
        self.tiers
            .iter()
            .find(|config| config.label.as_deref() == label && config.capacity.is_none())
    }

    /// Whether a node's tier goes on its own drive. What outlives the job cannot.
    pub(super) fn uses_drives(&self, label: Option<&str>, machine: &Machine) -> bool {
        machine.kind("storage").in_nodes
            && self
                .tier_config(label)
                .is_none_or(|config| config.granularity != Some(Granularity::PerWorkflow))
    }

    /// Adds the file systems and tiers that these vertices, and the tiers without one, stand for.
    pub(super) fn lower_storage(
        &self,
        mut vertices: Vec<StorageVertex>,
        is_open: bool,
        cluster: &Cluster,
        demand: &mut Demand,
    ) -> Result<()> {
        // The variants of a balanced parent repeat a vertex.
        vertices.sort_by_key(|vertex| vertex.index);
        vertices.dedup_by(|next, first| {
            let same = next.index == first.index;
            if same {
                (first.bytes, first.chassis) = (
                    first.bytes.max(next.bytes),
                    first.chassis.saturating_add(next.chassis),
                );
            }
            same
        });
        let unconfigured = TierConfig::default();
        for mut vertex in vertices {
            if is_open {
                // The more chassis share a profile's padding, the less each pays. This many also leave nothing to round.
                vertex.chassis = (cluster.machine.chassis.len() as u64)
                    .max(1)
                    .next_multiple_of(1024);
            }
            if vertex.is_tier {
                let config = self
                    .tier_config(vertex.label.as_deref())
                    .unwrap_or(&unconfigured);
                add_tier(vertex, config, cluster, demand)?;
            } else if self.charges_ssd() {
                let name = Some(demand.file_systems.len())
                    .filter(|&index| index > 0)
                    .map_or("ssd".into(), |index| format!("ssd-{index}"));
                demand.file_systems.push(FileSystem {
                    sized_by: Some(SizedBy::Vertex(vertex.index)),
                    ..FileSystem::new(&name, vec![raw_set(&vertex)])
                });
            }
        }
        for config in &self.tiers {
            if let Some(bytes) = config.bytes()? {
                let vertex = StorageVertex {
                    index: 0,
                    is_tier: true,
                    label: config.label.clone(),
                    locality: Locality::Anywhere,
                    bytes,
                    chassis: 1,
                };
                add_tier(vertex, config, cluster, demand)?;
            }
        }
        Ok(())
    }
}

/// An `ssd` vertex says how much is charged, but not for what.
fn raw_set(vertex: &StorageVertex) -> AllocationSet {
    let strategy = match vertex.locality {
        Locality::Drive | Locality::Node => Strategy::PerCompute,
        Locality::Chassis { family } => Strategy::PerChassis { family },
        Locality::Anywhere => Strategy::Across {
            count: None,
            scale: 1,
            least: 1,
        },
    };
    AllocationSet::new("raw", strategy, vertex.bytes)
}

fn add_tier(
    mut vertex: StorageVertex,
    config: &TierConfig,
    cluster: &Cluster,
    demand: &mut Demand,
) -> Result<()> {
    if vertex.locality == Locality::Anywhere && config.granularity == Some(Granularity::PerNode) {
        let on_drive = cluster.machine.kind("storage").in_nodes;
        vertex.locality = if on_drive {
            Locality::Drive
        } else {
            Locality::Node
        };
        demand.per_node.takes.extend(on_drive.then(|| Take {
            kind: "storage".into(),
            amount: vertex.bytes.0,
            slot: None,
        }));
    }
    let unlabelled = || {
        if demand.tiers.is_empty() {
            "storage".into()
        } else {
            format!("storage-{}", demand.tiers.len()).into()
        }
    };
    let (location, usual) = match vertex.locality {
        Locality::Drive => (TierLocation::NodeDrive, Granularity::PerNode),
        Locality::Node => (TierLocation::NodeRabbit, Granularity::PerNode),
        Locality::Chassis { .. } => (TierLocation::ChassisRabbit, Granularity::PerJob),
        Locality::Anywhere => (TierLocation::AnyRabbits, Granularity::PerJob),
    };
    let mut tier = Tier {
        label: vertex.label.clone().unwrap_or_else(unlabelled),
        mode: config.mode.clone(),
        granularity: config.granularity.unwrap_or(usual),
        location,
        capacity: vertex.bytes,
        servers: None,
        directives: Vec::new(),
        others: config.others.clone(),
    };
    if location != TierLocation::NodeDrive {
        demand
            .file_systems
            .push(on_rabbits(&vertex, config, &cluster.site, &mut tier)?);
    }
    demand.tiers.push(tier);
    Ok(())
}

/// Breaks a tier down like the directive that it equals.
fn on_rabbits(
    vertex: &StorageVertex,
    config: &TierConfig,
    site: &Site,
    tier: &mut Tier,
) -> Result<FileSystem> {
    let name = object_name(&tier.label);
    let persistent = tier.granularity == Granularity::PerWorkflow;
    let (kind, capacity) = match vertex.locality {
        Locality::Chassis { .. } => ("lustre", vertex.bytes * vertex.chassis),
        Locality::Anywhere => ("lustre", vertex.bytes),
        _ => ("xfs", vertex.bytes),
    };
    let command = if persistent {
        "create_persistent"
    } else {
        "jobdw"
    };
    let capacity = capacity.min(Bytes(crate::limits::BYTES)).as_directive();
    let directive: Directive =
        format!("{command} type={kind} capacity={capacity} name={name}").parse()?;
    let mut system = break_down(&directive, site, &name)?;
    system.sized_by = Some(match config.capacity {
        Some(_) => SizedBy::Attribute(config.place.clone()),
        None => SizedBy::Vertex(vertex.index),
    });
    let striped = config
        .others
        .get("data-layout")
        .is_some_and(|layout| text_of(layout).eq_ignore_ascii_case("striped"));
    let data = &mut system.sets[0];
    match vertex.locality {
        Locality::Chassis { family } => {
            (data.strategy, data.capacity) = (
                Strategy::PerChassis { family },
                data.capacity.share(vertex.chassis),
            )
        }
        Locality::Anywhere if striped => {
            data.strategy = Strategy::Across {
                count: None,
                scale: 10,
                least: 2,
            }
        }
        _ => {}
    }
    tier.servers = Some(system.name.clone());
    tier.directives.push(directive.to_string());
    tier.directives
        .extend(persistent.then(|| format!("#DW persistentdw name={name}")));
    let mount = format!(
        "DW_{}_{}",
        if persistent { "PERSISTENT" } else { "JOB" },
        name.replace('-', "_")
    );
    tier.directives.extend(config.staging(&mount)?);
    Ok(system)
}
