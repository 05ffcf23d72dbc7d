//! Fluxion's resource graph (JGF).
//!
//! El Capitan's graph has a million vertices, nearly all of them cores. They are folded into
//! idsets as they stream past, and containment is read from their paths.

use super::facts::{Facts, Host, Origin, RabbitFacts};
use crate::error::refuse;
use crate::machine::{Group, GroupId, Hardware, Pool};
use crate::syntax::{Bytes, IdSet, hostlist, unit_size};
use crate::{Result, limits};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use serde::de::{SeqAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};
use std::borrow::Cow;
use std::sync::Arc;

/// The value of a `graph` key.
#[derive(Debug, Clone, Deserialize)]
pub struct Graph {
    nodes: Vertices,
}

#[derive(Debug, Clone, Default)]
struct Vertices {
    /// All but cores and GPUs, by path.
    vertices: Vec<(String, Vertex)>,
    /// Runs of cores and GPUs, by their parent's path.
    processors: Vec<(String, [IdSet; 2])>,
}

#[derive(Debug, Clone)]
struct Vertex {
    kind: Arc<str>,
    name: Arc<str>,
    rank: Option<u32>,
    size: u64,
    unit: Option<u64>,
    down: bool,
    properties: Map<String, Value>,
}

#[derive(Deserialize)]
struct RawVertex<'a> {
    #[serde(borrow)]
    metadata: Metadata<'a>,
}

#[derive(Deserialize)]
struct Metadata<'a> {
    #[serde(rename = "type", borrow)]
    kind: Cow<'a, str>,
    #[serde(borrow)]
    paths: Paths<'a>,
    #[serde(default, borrow)]
    name: Cow<'a, str>,
    id: Option<i64>,
    rank: Option<i64>,
    size: Option<u64>,
    #[serde(default, borrow)]
    unit: Cow<'a, str>,
    #[serde(default)]
    status: u8,
    #[serde(default)]
    properties: Value,
}

#[derive(Deserialize)]
struct Paths<'a> {
    /// Empty for a vertex of another subsystem, such as power.
    #[serde(default, borrow)]
    containment: Cow<'a, str>,
}

impl Vertices {
    fn push(&mut self, vertex: Metadata<'_>) {
        let path = &vertex.paths.containment;
        let Some((parent, last)) = path.rsplit_once('/') else {
            return;
        };
        if let Some(which) = ["core", "gpu"]
            .iter()
            .position(|kind| kind.eq_ignore_ascii_case(&vertex.kind))
        {
            if self
                .processors
                .last()
                .is_none_or(|(path, _)| path != parent)
            {
                self.processors
                    .push((parent.to_owned(), Default::default()));
            }
            let id = vertex
                .id
                .and_then(|id| u32::try_from(id).ok())
                .or_else(|| hostlist::split_number(last).1?.try_into().ok());
            if let Some((_, ids)) = self.processors.last_mut() {
                ids[which].insert(id.unwrap_or(ids[which].len() as u32));
            }
            return;
        }
        let unit = unit_size(&vertex.unit);
        self.vertices.push((
            path.to_string(),
            Vertex {
                kind: vertex.kind.to_lowercase().into(),
                name: if vertex.name.is_empty() {
                    last.into()
                } else {
                    vertex.name.into()
                },
                rank: vertex.rank.and_then(|rank| rank.try_into().ok()),
                size: vertex.size.unwrap_or(1).saturating_mul(unit.unwrap_or(1)),
                unit,
                down: vertex.status != 0,
                properties: match vertex.properties {
                    Value::Object(properties) => properties,
                    names => crate::syntax::listed(&names)
                        .iter()
                        .map(|name| (crate::syntax::text_of(name), Value::Null))
                        .collect(),
                },
            },
        ));
    }
}

impl<'de> Visitor<'de> for Vertices {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a list of graph vertices")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut items: A) -> std::result::Result<Self, A::Error> {
        while let Some(RawVertex { metadata }) = items.next_element()? {
            self.push(metadata);
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Vertices {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_seq(Self::default())
    }
}

/// What a vertex became.
#[derive(Clone, Copy)]
enum Role {
    Group {
        id: GroupId,
        down: bool,
        rabbit: Option<usize>,
    },
    Inside {
        host: usize,
        domain: usize,
    },
}

fn parent_of(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(parent, _)| parent)
}

impl Graph {
    pub fn survey(&self) -> Result<Facts> {
        let Vertices {
            vertices,
            processors,
        } = &self.nodes;
        let parents: FxHashSet<&str> = vertices
            .iter()
            .map(|(path, _)| parent_of(path))
            .chain(processors.iter().map(|(path, _)| &**path))
            .collect();
        let containers: FxHashSet<&str> = vertices
            .iter()
            .filter(|(path, _)| parents.contains(&**path))
            .map(|(_, vertex)| &*vertex.kind)
            .collect();
        let mut builder = Builder::new();
        let mut roles: FxHashMap<&str, Role> = FxHashMap::default();
        for (path, vertex) in vertices
            .iter()
            .sorted_by_cached_key(|(path, _)| path.matches('/').count())
        {
            let parent = roles.get(parent_of(path)).copied();
            if path.matches('/').count() > limits::DEPTH {
                refuse!("the graph nests deeper than {} levels", limits::DEPTH; "check the containment paths");
            }
            if parent.is_none() && !parent_of(path).is_empty() {
                // What lies inside a core or a GPU is not planned.
                if ["/core", "/gpu"]
                    .iter()
                    .any(|kind| parent_of(path).contains(kind))
                {
                    continue;
                }
                refuse!("the vertex {path} has no parent in the graph"; "give the whole graph, from its root");
            }
            if let Some(role) = builder.add(vertex, parent, containers.contains(&*vertex.kind))
                && roles.insert(path, role).is_some()
            {
                refuse!("two vertices have the path {path}"; "give each vertex its own containment path");
            }
        }
        for (path, ids) in processors {
            let Some(&role) = roles.get(&**path) else {
                refuse!("cores or GPUs lie under {path}, which is not in the graph"; "give the whole graph, from its root");
            };
            builder.add_processors(role, ids);
        }
        Ok(builder.finish())
    }
}

struct Builder {
    survey: Facts,
    hardware: Vec<Hardware>,
    ranks: Vec<Option<u32>>,
}

impl Builder {
    fn new() -> Self {
        Self {
            survey: Facts::new(Origin::Graph),
            hardware: Vec::new(),
            ranks: Vec::new(),
        }
    }

    fn add(&mut self, vertex: &Vertex, parent: Option<Role>, is_container: bool) -> Option<Role> {
        let pool = |domain| Pool {
            kind: vertex.kind.clone(),
            domain,
            size: if vertex.down { 0 } else { vertex.size },
            unit: vertex.unit,
        };
        let (group, down, rabbit) = match parent {
            Some(Role::Inside { host, domain }) if is_container => {
                return Some(Role::Inside {
                    host,
                    domain: self.hardware[host].add_domain(vertex.kind.clone(), domain),
                });
            }
            Some(Role::Inside { host, domain }) => {
                pool(domain).join(&mut self.hardware[host].pools);
                return None;
            }
            Some(Role::Group { id, down, rabbit }) => (Some(id), down || vertex.down, rabbit),
            None => (None, vertex.down, None),
        };
        let survey = &mut self.survey;
        match (&*vertex.kind, group, rabbit) {
            ("node" | "storage_node", ..) => {
                return Some(self.add_host(vertex, group, down, rabbit));
            }
            // dws2jgf writes every ssd as down until Flux marks it up, so its status says nothing.
            ("ssd", _, Some(rabbit)) => {
                let size = if vertex.unit.is_some() {
                    Bytes(vertex.size)
                } else {
                    Bytes::GIB * vertex.size
                };
                let rabbit = &mut survey.rabbits[rabbit];
                *rabbit.capacity.get_or_insert_default() += size;
                let (count, smallest) = rabbit.chunks.unwrap_or((0, size));
                rabbit.chunks = Some((count + 1, smallest.min(size)));
            }
            (_, Some(group), _) if !is_container => pool(0).join(&mut survey.groups[group].pools),
            _ => return Some(self.add_group(vertex, group, down, rabbit)),
        }
        None
    }

    fn add_host(
        &mut self,
        vertex: &Vertex,
        group: Option<GroupId>,
        down: bool,
        rabbit: Option<usize>,
    ) -> Role {
        let empty = Hardware::flat(IdSet::default(), IdSet::default());
        let properties = vertex.properties.keys().map(|name| name.as_str().into());
        self.survey.hosts.push(Host {
            properties: properties.collect(),
            is_rabbit: &*vertex.kind == "storage_node",
            group,
            down,
            ..Host::new(vertex.name.clone(), 0, Arc::new(empty.clone()))
        });
        if let Some(rabbit) = rabbit {
            self.survey.rabbits[rabbit].hosts.push(vertex.name.clone());
        }
        self.hardware.push(empty);
        self.ranks.push(vertex.rank);
        Role::Inside {
            host: self.ranks.len() - 1,
            domain: 0,
        }
    }

    fn add_group(
        &mut self,
        vertex: &Vertex,
        parent: Option<GroupId>,
        down: bool,
        mut rabbit: Option<usize>,
    ) -> Role {
        let id = self.survey.groups.push(Group {
            kind: vertex.kind.clone(),
            name: vertex.name.clone(),
            parent,
            pools: Vec::new(),
        });
        if let Some(name) = vertex.properties.get("rabbit").and_then(Value::as_str) {
            rabbit = Some(self.survey.rabbits.len());
            self.survey.rabbits.push(RabbitFacts {
                name: name.into(),
                group: Some(id),
                ..RabbitFacts::default()
            });
        }
        Role::Group { id, down, rabbit }
    }

    fn add_processors(&mut self, parent: Role, [cores, gpus]: &[IdSet; 2]) {
        match parent {
            Role::Inside { host, domain } => {
                self.hardware[host].add_processors(domain, cores, gpus)
            }
            Role::Group { id, .. } => {
                for (kind, size) in [("core", cores.len()), ("gpu", gpus.len())] {
                    if size > 0 {
                        let pool = Pool {
                            kind: kind.into(),
                            domain: 0,
                            size,
                            unit: None,
                        };
                        pool.join(&mut self.survey.groups[id].pools);
                    }
                }
            }
        }
    }

    fn finish(mut self) -> Facts {
        // Generated graphs leave every rank at -1.
        let ranked = self.ranks.iter().all(Option::is_some) && self.ranks.iter().all_unique();
        let mut builds: FxHashSet<Arc<Hardware>> = FxHashSet::default();
        for (index, (host, hardware)) in self.survey.hosts.iter_mut().zip(self.hardware).enumerate()
        {
            host.rank = match self.ranks[index] {
                Some(rank) if ranked => rank,
                _ => index as u32,
            };
            host.hardware = builds
                .get(&hardware)
                .cloned()
                .unwrap_or_else(|| Arc::new(hardware));
            builds.insert(host.hardware.clone());
        }
        self.survey
    }
}
