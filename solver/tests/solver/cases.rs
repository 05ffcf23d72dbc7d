//! Random small machines and jobs, as plain data that the referee reads and as warren's own inputs.

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use serde_json::{Value, json};
use std::sync::Arc;
use warren_model::document::Document;
use warren_model::load::Loaded;
use warren_model::machine::{Allocation, ChassisId, Holding, Lifetime, NodeId, Share};
use warren_model::{Bytes, Cluster, Request, RequestBuilder};

pub const GIB: u64 = 1 << 30;
/// Each node has two sockets, each with this many cores and GiB of memory, and one GPU.
pub const PER_SOCKET: u64 = 2;
pub const CHASSIS_PER_RACK: usize = 2;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Node {
    pub chassis: usize,
    pub down: bool,
    pub dead_link: bool,
    pub whole: bool,
    pub held_cores: [u64; 2],
    pub held_memory: u64,
    pub held_gpus: u64,
}

#[derive(Debug, Clone)]
pub struct Rabbit {
    pub capacity: u64,
    pub fast: bool,
    pub down: bool,
    /// Each existing allocation: its size, its key, and whether it is persistent.
    pub existing: Vec<(u64, Option<&'static str>, bool)>,
}

#[derive(Debug, Clone)]
pub struct Site {
    pub nodes: Vec<Node>,
    pub rabbits: Vec<Option<Rabbit>>,
    pub cap: Option<u64>,
}

/// From the least to the most.
pub type Span = (u64, u64);

#[derive(Debug, Clone, Copy, Default)]
pub struct Shape {
    pub cores: Span,
    pub memory: u64,
    pub gpus: u64,
    /// The cores are then in each of so many sockets.
    pub sockets: u64,
}

#[derive(Debug, Clone)]
pub enum Tree {
    Group {
        rack: bool,
        count: Span,
        exclusive: bool,
        with: Vec<Tree>,
    },
    Nodes {
        count: Span,
        exclusive: bool,
        shape: Shape,
    },
    Slots {
        count: Span,
        shape: Shape,
    },
    /// So many cores across any number of nodes, and those across any number of chassis.
    Across {
        cores: u64,
        balanced: bool,
        chassis: bool,
    },
    Either(Box<[Tree; 2]>),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Strategy {
    PerCompute,
    PerServer,
    Single,
    Count(u64),
    Scale(u64),
}

#[derive(Debug, Clone)]
pub struct Set {
    pub label: &'static str,
    pub strategy: Strategy,
    pub bytes: u64,
    pub fast: bool,
    pub key: Option<&'static str>,
    /// `mandatory` or `bestEffort`.
    pub physical: Option<&'static str>,
}

#[derive(Debug, Clone)]
pub struct Job {
    pub trees: Vec<Tree>,
    pub file_systems: Vec<Vec<Set>>,
    pub spread: bool,
    /// A rank that a constraint rules out.
    pub avoids: Option<usize>,
}

pub struct Draw(pub ChaCha8Rng);

impl Draw {
    pub fn new(seed: u64) -> Self {
        Self(ChaCha8Rng::seed_from_u64(seed))
    }

    pub fn from(&mut self, least: u64, most: u64) -> u64 {
        self.0.random_range(least..=most)
    }

    pub fn one_in(&mut self, odds: u64) -> bool {
        self.from(1, odds) == 1
    }

    /// Whole GiB give or take a byte, so that exact fits and near misses both occur.
    fn bytes(&mut self, least: u64, most: u64) -> u64 {
        self.from(least, most) * GIB + [0, 1, 1, 1, 2][self.from(0, 4) as usize] - 1
    }

    fn key(&mut self) -> &'static str {
        ["lustre-mgt", "lustre-mgt", ""][self.from(0, 2) as usize]
    }

    pub fn site(&mut self, most_chassis: u64) -> Site {
        let mut site = Site {
            nodes: Vec::new(),
            rabbits: Vec::new(),
            cap: self.one_in(8).then(|| self.from(2, 5)),
        };
        let (alike, chassis) = (self.one_in(3), self.from(2, most_chassis) as usize);
        for chassis in 0..chassis {
            for _ in 0..if alike { 2 } else { self.from(1, 3) } {
                let shared = !alike && self.one_in(4);
                let mut held = |most| if shared { self.from(0, most) } else { 0 };
                let (held_cores, held_memory, held_gpus) =
                    ([held(PER_SOCKET), held(1)], held(PER_SOCKET), held(1));
                let whole = !shared && self.one_in(7);
                site.nodes.push(Node {
                    chassis,
                    down: self.one_in(20),
                    dead_link: self.one_in(15),
                    whole,
                    held_cores,
                    held_memory,
                    held_gpus,
                });
            }
            let existing = (0..self.from(0, 2) * self.from(0, 1))
                .map(|_| {
                    (
                        self.bytes(4, 14),
                        self.one_in(3).then(|| self.key()),
                        self.one_in(4),
                    )
                })
                .collect();
            let rabbit = Rabbit {
                capacity: if alike { 40 * GIB } else { self.bytes(16, 60) },
                fast: alike || !self.one_in(3),
                down: self.one_in(15),
                existing,
            };
            site.rabbits
                .push(Some(rabbit).filter(|_| chassis == 0 || !self.one_in(12)));
        }
        site
    }

    fn count(&mut self, most: u64, ranges: bool) -> Span {
        let least = self.from(1, most);
        (
            least,
            if ranges && self.one_in(4) {
                least + self.from(1, 3)
            } else {
                least
            },
        )
    }

    fn shape(&mut self, ranges: bool, topology: bool) -> Shape {
        let sockets = if topology && self.one_in(5) {
            self.from(1, 2)
        } else {
            0
        };
        Shape {
            cores: self.count(if sockets > 0 { 2 } else { 3 }, ranges),
            memory: self.from(0, 2) * self.from(0, 1),
            gpus: self.one_in(6).into(),
            sockets,
        }
    }

    fn leaf(&mut self, most: u64, general: bool) -> Tree {
        match self.from(0, 3) {
            0 => Tree::Slots {
                count: self.count(most + 1, general),
                shape: self.shape(general, false),
            },
            kind => Tree::Nodes {
                count: self.count(most, general),
                exclusive: kind > 1,
                shape: self.shape(general, general),
            },
        }
    }

    fn tree(&mut self, depth: u64) -> Tree {
        let rack = depth == 0 && self.one_in(3);
        match self.from(0, 9) {
            0..=3 if depth < 2 => {
                let with = (0..1 + u64::from(self.one_in(3)))
                    .map(|_| self.tree(if rack { 1 } else { 2 }))
                    .collect();
                Tree::Group {
                    rack,
                    count: self.count(2, true),
                    exclusive: self.one_in(6),
                    with,
                }
            }
            4 if depth == 0 => Tree::Across {
                cores: self.from(2, 12),
                balanced: self.one_in(2),
                chassis: self.one_in(2),
            },
            5 if depth == 0 => Tree::Either(Box::new([self.leaf(4, false), self.leaf(2, true)])),
            _ => self.leaf(if depth == 0 { 3 } else { 2 }, true),
        }
    }

    fn set(&mut self, label: &'static str, strategy: Strategy, least: u64, most: u64) -> Set {
        let physical = [
            None,
            None,
            Some("bestEffort"),
            Some("bestEffort"),
            Some("bestEffort"),
            Some("mandatory"),
        ][self.from(0, 5) as usize];
        let keyed = self.one_in(if label.starts_with('m') { 2 } else { 15 });
        Set {
            label,
            strategy,
            bytes: self.bytes(least, most),
            fast: self.one_in(6),
            key: keyed.then(|| self.key()),
            physical: physical.filter(|_| label == "ost" || self.one_in(4)),
        }
    }

    fn file_system(&mut self) -> Vec<Set> {
        let spread = if self.one_in(3) {
            Strategy::Count(self.from(1, 5))
        } else {
            Strategy::Scale(self.from(1, 10))
        };
        match self.from(0, 9) {
            0..=2 => vec![self.set("xfs", Strategy::PerCompute, 2, 16)],
            3 => {
                let label = if self.one_in(2) { "ost" } else { "raw" };
                vec![self.set(label, Strategy::PerServer, 4, 16)]
            }
            4..=5 => vec![self.set("ost", spread, 4, 60)],
            6..=8 => vec![
                self.set("ost", spread, 4, 50),
                self.set("mgtmdt", Strategy::Count(1), 1, 6),
            ],
            _ => vec![
                self.set("ost", spread, 4, 40),
                self.set("mdt", Strategy::Scale(10), 1, 9),
                self.set("mgt", Strategy::Single, 1, 5),
            ],
        }
    }

    /// With `general`, any tree; otherwise what a version 1 jobspec says, perhaps under chassis.
    pub fn job(&mut self, general: bool, most_file_systems: u64) -> Job {
        let mut trees = match general {
            true => (0..1 + u64::from(self.one_in(3)))
                .map(|_| self.tree(0))
                .collect(),
            false if self.one_in(5) => vec![Tree::Group {
                rack: false,
                count: self.count(2, false),
                exclusive: self.one_in(8),
                with: vec![self.leaf(2, false)],
            }],
            false => vec![self.leaf(4, false)],
        };
        // All xor_slots among siblings are alternatives of one another.
        trees.dedup_by(|a, b| matches!((a, b), (Tree::Either(_), Tree::Either(_))));
        let file_systems = (0..self.from(0, most_file_systems))
            .map(|_| self.file_system())
            .collect();
        Job {
            trees,
            file_systems,
            spread: self.one_in(4),
            avoids: self.one_in(8).then(|| self.from(0, 3) as usize),
        }
    }
}

impl Site {
    pub fn cluster(&self) -> Cluster {
        let block = |(chassis, rabbit): (usize, &Option<Rabbit>)| {
            json!({
                "nodes": self.nodes.iter().filter(|node| node.chassis == chassis).count(),
                "cores": 2 * PER_SOCKET, "gpus": 2, "sockets": 2, "memory": 2 * PER_SOCKET * GIB,
                "capacity": rabbit.as_ref().map(|rabbit| rabbit.capacity),
                "labels": if rabbit.as_ref().is_some_and(|rabbit| rabbit.fast) { vec!["tier=fast"] } else { Vec::new() },
            })
        };
        let blocks: Vec<_> = self.rabbits.iter().enumerate().map(block).collect();
        let file = json!({ "kind": "Machine", "version": 1, "maxAllocations": self.cap, "groups": { "rack": CHASSIS_PER_RACK }, "chassis": blocks });
        let mut cluster =
            Loaded::from_documents(vec![Document::from_value("machine", file)], Vec::new())
                .unwrap()
                .cluster;
        let mut others = Holding {
            name: "others".into(),
            ..Holding::default()
        };
        for (id, node) in self
            .nodes
            .iter()
            .enumerate()
            .map(|(index, node)| (NodeId::new(index), node))
        {
            let cores = (0..node.held_cores[0])
                .chain(PER_SOCKET..PER_SOCKET + node.held_cores[1])
                .map(|core| core as u32)
                .collect();
            let share = Share {
                cores,
                gpus: (0..node.held_gpus as u32).collect(),
                pools: vec![node.held_memory * GIB],
            };
            others
                .shared_nodes
                .extend((!share.is_empty()).then(|| (id, Arc::new(share))));
            others.whole_nodes.extend(node.whole.then_some(id));
            node.down.then(|| cluster.set_node_down(id));
            node.dead_link.then(|| cluster.set_link_dead(id));
        }
        for (id, rabbit) in self
            .rabbits
            .iter()
            .enumerate()
            .filter_map(|(index, rabbit)| Some((ChassisId::new(index), rabbit.as_ref()?)))
        {
            cluster.set_rabbit_down(id, rabbit.down);
            others
                .allocations
                .extend(
                    rabbit
                        .existing
                        .iter()
                        .map(|&(size, key, persistent)| Allocation {
                            label: "raw".into(),
                            keys: key.map(Arc::from).into_iter().collect(),
                            ..Allocation::unnamed(
                                "older",
                                id,
                                Bytes(size),
                                if persistent {
                                    Lifetime::Persistent
                                } else {
                                    Lifetime::Job
                                },
                            )
                        }),
                );
        }
        cluster.take(others);
        cluster
    }
}

fn count((least, most): Span) -> Value {
    if least == most {
        least.into()
    } else {
        json!({ "min": least, "max": most })
    }
}

impl Shape {
    fn vertices(&self) -> Vec<Value> {
        let cores = json!({ "type": "core", "count": count(self.cores) });
        let mut vertices = vec![if self.sockets > 0 {
            json!({ "type": "socket", "count": self.sockets, "exclusive": false, "with": [cores] })
        } else {
            cores
        }];
        vertices.extend(
            (self.memory > 0)
                .then(|| json!({ "type": "memory", "count": self.memory, "unit": "GiB" })),
        );
        vertices.push(json!({ "type": "gpu", "count": self.gpus }));
        vertices
    }
}

impl Tree {
    fn vertices(&self, labels: &mut std::ops::RangeFrom<u32>) -> Vec<Value> {
        let label = format!("slot{}", labels.next().unwrap());
        vec![match self {
            Self::Group {
                rack,
                count: span,
                exclusive,
                with,
            } => {
                let with: Vec<_> = with.iter().flat_map(|tree| tree.vertices(labels)).collect();
                json!({ "type": if *rack { "rack" } else { "chassis" }, "count": count(*span), "exclusive": exclusive, "with": with })
            }
            Self::Nodes {
                count: span,
                exclusive,
                shape,
            } => {
                json!({ "type": "node", "count": count(*span), "exclusive": exclusive, "with": shape.vertices() })
            }
            Self::Slots { count: span, shape } => {
                json!({ "type": "slot", "label": label, "count": count(*span), "with": shape.vertices() })
            }
            Self::Across {
                cores,
                balanced,
                chassis,
            } => {
                let mut nodes = json!({ "type": "node", "count": "1+", "balanced": balanced });
                if *chassis {
                    nodes["across"] = json!({ "type": "chassis", "count": "1+" });
                }
                json!({ "type": "core", "count": cores, "across": nodes })
            }
            Self::Either(both) => {
                let alternative = |tree: &Tree| {
                    let mut vertex = tree.vertices(labels).remove(0);
                    if vertex["type"] == "slot" {
                        vertex["type"] = "xor_slot".into();
                        return vertex;
                    }
                    json!({ "type": "xor_slot", "label": label, "count": 1, "with": [vertex] })
                };
                return both.iter().map(alternative).collect();
            }
        }]
    }
}

fn breakdown(sets: &[Set]) -> Value {
    let set = |set: &Set| {
        let (strategy, count, scale) = match set.strategy {
            Strategy::PerCompute => ("AllocatePerCompute", None, None),
            Strategy::PerServer => ("AllocatePerServer", None, None),
            Strategy::Single => ("AllocateSingleServer", None, None),
            Strategy::Count(count) => ("AllocateAcrossServers", Some(count), None),
            Strategy::Scale(scale) => ("AllocateAcrossServers", None, Some(scale)),
        };
        let colocation: Vec<_> = set
            .key
            .iter()
            .map(|key| json!({ "type": "exclusive", "key": key }))
            .collect();
        let labels = if set.fast {
            vec!["tier=fast"]
        } else {
            Vec::new()
        };
        json!({ "allocationStrategy": strategy, "label": set.label, "minimumCapacity": set.bytes, "constraints": { "count": count, "scale": scale, "colocation": colocation, "labels": labels } })
    };
    let location = |(index, set): (usize, &Set)| {
        Some(
            json!({ "access": [{ "type": "physical", "priority": set.physical? }], "reference": { "fieldPath": format!("servers.spec.allocationSets[{index}]") } }),
        )
    };
    let (location, sets): (Vec<_>, Vec<_>) = (
        sets.iter().enumerate().filter_map(location).collect(),
        sets.iter().map(set).collect(),
    );
    json!({ "kind": "DirectiveBreakdown", "status": { "ready": true, "storage": { "allocationSets": sets }, "compute": { "constraints": { "location": location } } } })
}

impl Job {
    pub fn request(&self, cluster: &Cluster) -> Request {
        let mut labels = 0..;
        let resources: Vec<_> = self
            .trees
            .iter()
            .flat_map(|tree| tree.vertices(&mut labels))
            .collect();
        let documents = [json!({ "resources": resources })]
            .into_iter()
            .chain(self.file_systems.iter().map(|sets| breakdown(sets)));
        RequestBuilder {
            documents: documents
                .map(|value| Document::from_value("job", value))
                .collect(),
            requires: self
                .avoids
                .iter()
                .map(|rank| format!("-rank:{rank}"))
                .collect(),
            spread: self.spread,
            ..RequestBuilder::default()
        }
        .build(cluster)
        .unwrap()
    }
}
