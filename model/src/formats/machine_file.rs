//! warren's own compact description of a machine, as a file or inline.

use super::facts::{Facts, Host, Origin, RabbitFacts};
use crate::error::{excerpt, refuse};
use crate::machine::{Group, GroupId, Hardware, Pool, RABBIT_LABEL, canonical_label};
use crate::syntax::{Bytes, IdSet, counted, hostlist, typed};
use crate::{Result, limits};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Map, Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) const REMEDY: &str = "see docs/machines.md for the keys of a machine";

/// A machine, as blocks of equal chassis.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct MachineFile {
    /// `Machine`.
    pub kind: String,
    /// 1.
    pub version: u32,
    pub name: Option<String>,
    /// The most allocations that one rabbit takes.
    pub max_allocations: Option<u64>,
    /// Groups above the chassis, and how many chassis each holds, such as `rack: 8`.
    #[serde(default)]
    pub groups: BTreeMap<String, u32>,
    pub chassis: Vec<Block>,
}

/// Chassis that are built alike.
#[derive(Debug, Clone, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Block {
    /// How many chassis.
    #[serde(default = "default::<1>")]
    pub count: u32,
    /// Nodes in each chassis.
    #[serde(default = "default::<16>")]
    pub nodes: u32,
    /// Cores in each node.
    pub cores: u32,
    #[serde(default)]
    pub gpus: u32,
    /// Sockets in each node, which share its cores, GPUs and memory equally.
    pub sockets: Option<u32>,
    /// Memory in each node, with a unit.
    #[schemars(with = "Option<Size>")]
    pub memory: Option<Bytes>,
    /// Each node's own drive, with a unit.
    #[schemars(with = "Option<Size>")]
    pub drive: Option<Bytes>,
    /// Other things that each node has, such as `nic: 4`.
    #[serde(default)]
    pub pools: BTreeMap<String, u64>,
    #[serde(default)]
    pub properties: Vec<Arc<str>>,
    /// Each rabbit's capacity, with a unit. Without it the chassis have no rabbit.
    #[schemars(with = "Option<Size>")]
    pub capacity: Option<Bytes>,
    /// The rabbits' labels, as `key=value`, beside `storage=Rabbit`.
    #[serde(default)]
    pub labels: Vec<String>,
    /// Cores of each rabbit that run tasks.
    #[serde(default)]
    pub rabbit_cores: u32,
    /// A hostlist that names the nodes.
    pub hosts: Option<String>,
    /// A hostlist that names the rabbits.
    pub rabbits: Option<String>,
}

/// Bytes, or a number with a unit.
#[derive(JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes the schema")]
enum Size {
    Bytes(u64),
    WithUnit(String),
}

fn default<const N: u32>() -> u32 {
    N
}

impl Block {
    fn validate(&self, sockets: u32) -> Result<()> {
        if self.cores == 0
            || u64::from(self.cores.max(self.gpus).max(self.rabbit_cores)) > limits::CORES
        {
            refuse!("cores or gpus is out of range"; "give each node from 1 to {} cores", limits::CORES);
        }
        if sockets > 1024 || !self.cores.is_multiple_of(sockets) {
            refuse!("{} cores do not divide among {sockets} sockets", self.cores; "make cores a multiple of sockets, of which there are at most 1,024");
        }
        if let Some(size) = [self.memory, self.drive, self.capacity]
            .into_iter()
            .flatten()
            .find(|size| (1..1 << 20).contains(&size.0))
        {
            refuse!("a size is only {} bytes", size.0; "add its unit, such as GiB or TB");
        }
        Ok(())
    }

    fn hardware(&self) -> Result<Hardware> {
        let sockets = self.sockets.unwrap_or(1);
        self.validate(sockets)?;
        let mut hardware = Hardware::flat(IdSet::default(), IdSet::default());
        let sized = |kind: &str, domain, size| Pool {
            kind: kind.into(),
            domain,
            size,
            unit: Some(Bytes::GIB.0),
        };
        for socket in 0..sockets {
            let domain = if self.sockets.is_some() {
                hardware.add_domain("socket".into(), 0)
            } else {
                0
            };
            let part = |total: u32| {
                let start = |socket: u32| (total * socket).div_ceil(sockets);
                IdSet::span(start(socket), start(socket + 1) - start(socket))
            };
            hardware.add_processors(domain, &part(self.cores), &part(self.gpus));
            hardware.pools.extend(
                self.memory
                    .map(|memory| sized("memory", domain, memory.0 / u64::from(sockets))),
            );
        }
        hardware
            .pools
            .extend(self.drive.map(|drive| sized("storage", 0, drive.0)));
        for (kind, &size) in &self.pools {
            if [
                "core", "gpu", "node", "socket", "slot", "memory", "storage", "chassis",
            ]
            .contains(&kind.as_str())
            {
                refuse!("{kind} cannot be a pool"; "{REMEDY}");
            }
            hardware.pools.push(Pool {
                kind: kind.as_str().into(),
                domain: 0,
                size,
                unit: None,
            });
        }
        Ok(hardware)
    }
}

/// The hosts of `list`, or else `prefix` numbered from `first`.
fn names(list: &Option<String>, prefix: &str, first: usize, count: usize) -> Result<Vec<Arc<str>>> {
    let Some(list) = list else {
        return Ok((first..first + count)
            .map(|index| format!("{prefix}{index}").into())
            .collect());
    };
    let names = hostlist::expand(list)?;
    if names.len() != count {
        refuse!("{:?} has {}, not {count}", excerpt(list), counted(names.len() as u64, "name"); "give one name for each {prefix}");
    }
    Ok(names)
}

impl MachineFile {
    /// Reads `chassis=200,nodes=16,cores=96,gpus=4,capacity=30TB`.
    pub fn inline(text: &str) -> Result<Self> {
        let (mut block, mut groups) = (Map::new(), Map::new());
        for item in text
            .split(',')
            .map(str::trim)
            .filter(|item| !item.is_empty())
        {
            let Some((key, value)) = item.split_once('=') else {
                refuse!("{:?} has no value", excerpt(item); "write chassis=200,nodes=16,cores=96,gpus=4,capacity=30TB");
            };
            let value = value
                .trim()
                .parse::<u64>()
                .map_or_else(|_| value.trim().into(), Value::from);
            let before = match key.trim().to_lowercase().as_str() {
                "chassis" => block.insert("count".into(), value),
                group @ ("rack" | "switch" | "cluster") => groups.insert(group.into(), value),
                other => block.insert(other.replace("rabbitcores", "rabbitCores"), value),
            };
            if before.is_some() {
                refuse!("{key} is given twice"; "keep one");
            }
        }
        block.entry("cores").or_insert(96.into());
        let (block, groups) = (
            typed(&block.into(), REMEDY)?,
            typed(&json!(groups), REMEDY)?,
        );
        Ok(Self {
            kind: "Machine".into(),
            version: 1,
            name: None,
            max_allocations: None,
            groups,
            chassis: vec![block],
        })
    }

    /// The groups above the chassis, outermost first, with the chassis that each holds.
    fn levels(&self) -> Result<Vec<(&str, u32)>> {
        let familiar = |kind: &str| {
            ["cluster", "switch", "rack"]
                .iter()
                .position(|known| *known == kind)
                .unwrap_or(3)
        };
        let mut levels: Vec<_> = self
            .groups
            .iter()
            .map(|(kind, &size)| (kind.as_str(), size))
            .collect();
        levels.sort_by_key(|&(kind, size)| (u32::MAX - size, familiar(kind)));
        let nested = levels
            .iter()
            .tuple_windows()
            .all(|(outer, inner)| outer.1.is_multiple_of(inner.1));
        if !nested
            || levels.len() > limits::DEPTH
            || levels
                .iter()
                .any(|&(kind, size)| size == 0 || ["chassis", "node", "slot"].contains(&kind))
        {
            refuse!("the groups do not nest above the chassis"; "give each a number of chassis that divides that of the next larger group");
        }
        if !self.groups.contains_key("cluster") {
            levels.insert(0, ("cluster", u32::MAX));
        }
        Ok(levels)
    }

    pub(crate) fn survey(&self) -> Result<Facts> {
        if self.version != 1 {
            refuse!("the machine file has version {}", self.version; "this warren reads version 1");
        }
        let size = |block: &Block| u64::from(block.count) * u64::from(block.nodes.max(1));
        if !(1..=limits::HOSTS)
            .contains(&self.chassis.iter().map(size).fold(0, u64::saturating_add))
        {
            refuse!("the machine has no chassis, or more than {} nodes", limits::HOSTS; "check the counts of chassis and nodes");
        }
        let mut survey = Facts::new(Origin::MachineFile);
        let mut tree = Tree {
            levels: self.levels()?,
            open: Vec::new(),
            chassis: 0,
        };
        let mut rabbit_hosts = Vec::new();
        for (index, block) in self.chassis.iter().enumerate() {
            add_block(block, &mut tree, &mut survey, &mut rabbit_hosts)
                .map_err(|e| e.at(format!("chassis[{index}]")))?;
        }
        for host in rabbit_hosts {
            survey.hosts.push(Host {
                rank: survey.hosts.len() as u32,
                ..host
            });
        }
        let rabbits = survey.rabbits.iter().map(|rabbit| &rabbit.name);
        if let Some(twice) = survey
            .hosts
            .iter()
            .filter(|host| !host.is_rabbit)
            .map(|host| &host.name)
            .chain(rabbits)
            .duplicates()
            .next()
        {
            refuse!("two nodes or rabbits are named {twice}"; "give each its own name");
        }
        Ok(survey)
    }
}

/// The groups that are being filled with chassis.
struct Tree<'a> {
    levels: Vec<(&'a str, u32)>,
    open: Vec<GroupId>,
    chassis: u32,
}

impl Tree<'_> {
    fn next_chassis(&mut self, survey: &mut Facts) -> GroupId {
        let lasting = self
            .levels
            .iter()
            .take_while(|(_, size)| !self.chassis.is_multiple_of(*size))
            .count();
        self.open.truncate(lasting);
        for &(kind, size) in self.levels[lasting..].iter().chain(&[("chassis", 1)]) {
            let name = format!("{kind}{}", self.chassis / size).into();
            self.open.push(survey.groups.push(Group {
                kind: kind.into(),
                name,
                parent: self.open.last().copied(),
                pools: Vec::new(),
            }));
        }
        self.chassis += 1;
        survey.groups.last_idx()
    }
}

fn add_block(
    block: &Block,
    tree: &mut Tree<'_>,
    survey: &mut Facts,
    rabbit_hosts: &mut Vec<Host>,
) -> Result<()> {
    let hardware = Arc::new(block.hardware()?);
    let rabbit_cores = IdSet::span(0, block.rabbit_cores);
    let rabbit_hardware = Arc::new(Hardware::flat(rabbit_cores, IdSet::default()));
    let (count, nodes) = (block.count as usize, block.nodes as usize);
    let hosts = names(&block.hosts, "node", survey.hosts.len(), count * nodes)
        .map_err(|e| e.at("hosts"))?;
    let rabbits = names(&block.rabbits, "rabbit", tree.chassis as usize, count)
        .map_err(|e| e.at("rabbits"))?;
    let labels = block.labels.iter().map(|label| canonical_label(label));
    let labels: Arc<BTreeSet<_>> = Arc::new(labels.chain([RABBIT_LABEL.into()]).collect());
    for (index, name) in rabbits.into_iter().enumerate() {
        let group = Some(tree.next_chassis(survey));
        let hosts = &hosts[index * nodes..][..nodes];
        for host in hosts {
            let plain = Host::new(host.clone(), survey.hosts.len() as u32, hardware.clone());
            survey.hosts.push(Host {
                properties: block.properties.clone(),
                group,
                ..plain
            });
        }
        if block.capacity.is_none() {
            continue;
        }
        if block.rabbit_cores > 0 {
            rabbit_hosts.push(Host {
                properties: vec!["rabbit".into()],
                group,
                is_rabbit: true,
                ..Host::new(name.clone(), 0, rabbit_hardware.clone())
            });
        }
        survey.rabbits.push(RabbitFacts {
            build: None,
            name,
            hosts: hosts.to_vec(),
            capacity: block.capacity,
            labels: Some(labels.clone()),
            group,
            chunks: None,
        });
    }
    Ok(())
}
