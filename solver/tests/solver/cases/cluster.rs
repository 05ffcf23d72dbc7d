//! A site as warren's own input.

use super::GIB;
use super::site::{INSTANCE, Licenses, Node, QUEUES, Rabbit, Site};
use itertools::Itertools;
use serde_json::{Value, json};
use std::fmt;
use std::sync::Arc;
use warren_model::document::Document;
use warren_model::load::Loaded;
use warren_model::machine::{
    Allocation, ChassisId, Holding, Instance, Lifetime, Machine, NodeId, Pool, Share,
};
use warren_model::{Bytes, Cluster};

impl Node {
    fn held_share(&self) -> Share {
        let [first, second] = self.held_cores;
        let cores = (0..first).chain(self.per_socket..self.per_socket + second);
        // The memory of each socket comes before the drive.
        let mut pools = vec![self.held_memory * GIB];
        if self.held_drive > 0 {
            pools.extend([0, self.held_drive * GIB]);
        }
        Share {
            cores: cores.map(|core| core as u32).collect(),
            gpus: (0..self.held_gpus as u32).collect(),
            pools,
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
                "held {:?} cores, {} GiB, {} GPUs, {} GiB of drive",
                self.held_cores, self.held_memory, self.held_gpus, self.held_drive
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

impl Licenses {
    /// A machine file cannot give a group a pool, so this adds them as a JGF would.
    fn added_to(self, cluster: &Cluster) -> Cluster {
        let Machine {
            nodes,
            mut groups,
            chassis,
            hardware,
            ..
        } = (*cluster.machine).clone();
        for group in groups
            .iter_mut()
            .filter(|group| *group.kind == *self.holder())
        {
            group.pools.push(Pool {
                kind: "license".into(),
                domain: 0,
                size: self.each,
                unit: None,
            });
        }
        let machine = Machine::new(nodes, groups, chassis, hardware);
        Cluster::new(Arc::new(machine), cluster.site.clone())
    }

    fn holder(self) -> &'static str {
        if self.rack { "rack" } else { "chassis" }
    }

    fn mark(self, cluster: &Cluster, others: &mut Holding) {
        let first = cluster
            .machine
            .groups
            .position(|group| !group.pools.is_empty());
        if self.held > 0 {
            others.pools.push((first.unwrap(), 0, self.held));
        }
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
        if let Some(node) = self.nodes_in(chassis).next() {
            if node.drive > 0 {
                block["drive"] = (node.drive * GIB).into();
            }
            if let Some(queue) = node.queue {
                block["properties"] = json!([queue]);
            }
        }
        if let Some(rabbit) = &self.rabbits[chassis] {
            if rabbit.cores > 0 {
                block["rabbitCores"] = rabbit.cores.into();
            }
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

    fn flux_config(&self) -> Value {
        let mut config = json!({ "rabbit": {} });
        if let Some((kind, gib)) = self.maximum {
            config["rabbit"]["policy"]["maximums"][kind] = gib.into();
        }
        if let Some((least, most)) = self.node_limits {
            config["policy"]["limits"]["job-size"] =
                json!({ "min": { "nnodes": least }, "max": { "nnodes": most } });
        }
        if self.has_queues() {
            for queue in QUEUES {
                config["queues"][queue]["requires"] = json!([queue]);
            }
        }
        if let Some(queue) = self.default_queue {
            config["policy"]["jobspec"]["defaults"]["system"]["queue"] = queue.into();
        }
        config
    }

    /// Each chassis that holds some of the persistent xfs, and its allocations there.
    fn instance_counts(&self) -> impl Iterator<Item = (usize, u64)> {
        let each = self.rabbits.iter().enumerate();
        each.filter_map(|(chassis, rabbit)| Some((chassis, rabbit.as_ref()?.mounts)))
            .filter(|&(_, mounts)| mounts > 0)
    }

    fn add_instance(&self, cluster: &mut Cluster) {
        let id = |chassis| cluster.machine.rabbit_named(&format!("rabbit{chassis}"));
        let counts = self
            .instance_counts()
            .map(|(chassis, count)| (id(chassis).unwrap(), count));
        let instance = Instance {
            kind: "xfs".into(),
            unusable: None,
            counts: counts.collect(),
        };
        let instances = &mut Arc::make_mut(&mut cluster.site).instances;
        instances.insert(INSTANCE.into(), instance);
    }

    fn as_built(&self) -> Cluster {
        let files = vec![
            Document::from_value("machine", self.machine_file()),
            Document::from_value("config", self.flux_config()),
        ];
        let mut cluster = Loaded::from_documents(files, Vec::new()).unwrap().cluster;
        if let Some(licenses) = self.licenses {
            cluster = licenses.added_to(&cluster);
        }
        if self.has_instance() {
            self.add_instance(&mut cluster);
        }
        cluster
    }

    pub fn cluster(&self) -> Cluster {
        let mut cluster = self.as_built();
        let mut others = Holding {
            name: "others".into(),
            ..Holding::default()
        };
        self.mark_nodes(&mut cluster, &mut others);
        self.mark_rabbits(&mut cluster, &mut others);
        if let Some(licenses) = self.licenses {
            licenses.mark(&cluster, &mut others);
        }
        cluster.take(others);
        cluster
    }

    fn mark_nodes(&self, cluster: &mut Cluster, others: &mut Holding) {
        for (rank, node) in self.nodes.iter().enumerate() {
            let id = NodeId::new(rank);
            if node.whole {
                others.whole_nodes.push(id.into());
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
        write!(f, "\n  config: {}", self.flux_config())?;
        if let Some(licenses) = self.licenses {
            write!(f, "\n  {licenses:?}")?;
        }
        if self.has_instance() {
            let counts = self.instance_counts().collect_vec();
            write!(f, "\n  {INSTANCE}, by rabbit: {counts:?}")?;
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
