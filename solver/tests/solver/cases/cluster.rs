//! A site as warren's own input.

use super::GIB;
use super::site::{Node, Rabbit, Site};
use itertools::Itertools;
use serde_json::{Value, json};
use std::fmt;
use std::sync::Arc;
use warren_model::document::Document;
use warren_model::load::Loaded;
use warren_model::machine::{Allocation, ChassisId, Holding, Lifetime, NodeId, Share};
use warren_model::{Bytes, Cluster};

impl Node {
    fn held_share(&self) -> Share {
        let [first, second] = self.held_cores;
        let cores = (0..first).chain(self.per_socket..self.per_socket + second);
        Share {
            cores: cores.map(|core| core as u32).collect(),
            gpus: (0..self.held_gpus as u32).collect(),
            pools: vec![self.held_memory * GIB],
        }
    }

    /// What sets it apart from an idle node, if anything does.
    fn state(&self) -> Option<String> {
        let flags = [
            (self.down, "down"),
            (self.dead_link, "dead link"),
            (self.whole, "held"),
        ];
        let set = flags.iter().filter(|(is_set, _)| *is_set);
        let mut words = set.map(|(_, word)| word.to_string()).collect_vec();
        if self.is_held() && !self.whole {
            words.push(format!(
                "held {:?} cores, {} GiB, {} GPUs",
                self.held_cores, self.held_memory, self.held_gpus
            ));
        }
        (!words.is_empty()).then(|| words.join(", "))
    }
}

impl Rabbit {
    fn allocations(&self, id: ChassisId) -> Vec<Allocation> {
        let mut allocations = Vec::new();
        for existing in &self.existing {
            let lifetime = if existing.persistent {
                Lifetime::Persistent
            } else {
                Lifetime::Job
            };
            allocations.push(Allocation {
                label: "raw".into(),
                keys: existing.key.map(Arc::from).into_iter().collect(),
                ..Allocation::unnamed("older", id, Bytes(existing.bytes), lifetime)
            });
        }
        if self.set_aside > 0 {
            let bytes = Bytes(self.set_aside);
            allocations.push(Allocation::unnamed("aside", id, bytes, Lifetime::System));
        }
        allocations
    }
}

impl Site {
    fn block(&self, chassis: usize) -> Value {
        let per_socket = self
            .nodes_in(chassis)
            .next()
            .map_or(1, |node| node.per_socket);
        let mut block = json!({
            "nodes": self.nodes_in(chassis).count(),
            "cores": 2 * per_socket,
            "gpus": 2,
            "sockets": 2,
            "memory": 2 * per_socket * GIB,
        });
        if let Some(rabbit) = &self.rabbits[chassis] {
            block["capacity"] = rabbit.capacity.into();
            if rabbit.fast {
                block["labels"] = json!(["tier=fast"]);
            }
        }
        block
    }

    fn machine_file(&self) -> Value {
        let each = (0..self.rabbits.len()).map(|chassis| self.block(chassis));
        let blocks = each.dedup_with_count().map(|(count, mut block)| {
            block["count"] = count.into();
            block
        });
        json!({
            "kind": "Machine",
            "version": 1,
            "maxAllocations": self.cap,
            "groups": { "rack": self.chassis_per_rack },
            "chassis": blocks.collect_vec(),
        })
    }

    pub fn cluster(&self) -> Cluster {
        let file = Document::from_value("machine", self.machine_file());
        let loaded = Loaded::from_documents(vec![file], Vec::new());
        let mut cluster = loaded.unwrap().cluster;
        if let Some((kind, gib)) = self.maximum {
            let maximums = &mut Arc::make_mut(&mut cluster.site).maximums;
            maximums.insert(kind.into(), gib);
        }
        let mut others = Holding {
            name: "others".into(),
            ..Holding::default()
        };
        self.mark_nodes(&mut cluster, &mut others);
        self.mark_rabbits(&mut cluster, &mut others);
        cluster.take(others);
        cluster
    }

    fn mark_nodes(&self, cluster: &mut Cluster, others: &mut Holding) {
        for (rank, node) in self.nodes.iter().enumerate() {
            let id = NodeId::new(rank);
            if node.whole {
                others.whole_nodes.push(id);
            } else if node.is_held() {
                others.shared_nodes.push((id, Arc::new(node.held_share())));
            }
            if node.down {
                cluster.set_node_down(id);
            }
            if node.dead_link {
                cluster.set_link_dead(id);
            }
        }
    }

    fn mark_rabbits(&self, cluster: &mut Cluster, others: &mut Holding) {
        for (chassis, rabbit) in self.rabbits.iter().enumerate() {
            if let Some(rabbit) = rabbit {
                let id = cluster.machine.rabbit_named(&format!("rabbit{chassis}"));
                cluster.set_rabbit_down(id.unwrap(), rabbit.down);
                others.allocations.extend(rabbit.allocations(id.unwrap()));
            }
        }
    }
}

/// The machine file, and then all that is not idle.
impl fmt::Display for Site {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "machine: {}", self.machine_file())?;
        if let Some((kind, gib)) = self.maximum {
            write!(f, "\n  at most {gib} GiB of {kind} per node")?;
        }
        let states = self.nodes.iter().enumerate();
        let states = states.filter_map(|(rank, node)| Some((node.state()?, rank)));
        for (state, ranks) in states.into_group_map().into_iter().sorted() {
            write!(f, "\n  node{ranks:?}: {state}")?;
        }
        for (chassis, rabbit) in self.rabbits.iter().enumerate() {
            let Some(rabbit) = rabbit else { continue };
            if rabbit.down {
                write!(f, "\n  rabbit{chassis}: down")?;
            }
            if !rabbit.existing.is_empty() {
                write!(f, "\n  rabbit{chassis}: {:?}", rabbit.existing)?;
            }
        }
        Ok(())
    }
}
