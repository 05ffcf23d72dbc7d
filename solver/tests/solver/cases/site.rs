//! A machine and what is held of it, as plain data.

use itertools::Itertools;

pub const QUEUES: [&str; 2] = ["batch", "debug"];
/// The name of a site's persistent xfs.
pub const INSTANCE: &str = "cache";

/// It has two sockets, each with one GPU.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Node {
    pub chassis: usize,
    /// Cores, and GiB of memory. The nodes of a chassis agree on it.
    pub per_socket: u64,
    /// In GiB, or 0 for none. The nodes of a chassis agree on it, and on their queue.
    pub drive: u64,
    pub queue: Option<&'static str>,
    pub down: bool,
    pub dead_link: bool,
    pub whole: bool,
    pub held_cores: [u64; 2],
    pub held_memory: u64,
    pub held_gpus: u64,
    pub held_drive: u64,
}

#[derive(Debug, Clone, Copy)]
pub struct Existing {
    pub bytes: u64,
    pub key: Option<&'static str>,
    pub persistent: bool,
}

#[derive(Debug, Clone, Default)]
pub struct Rabbit {
    pub capacity: u64,
    pub fast: bool,
    pub down: bool,
    pub existing: Vec<Existing>,
    /// Bytes that are given away for good, without counting as an allocation.
    pub set_aside: u64,
    /// The nodes that it can serve the site's persistent xfs to.
    pub mounts: u64,
    /// With any, it is a `storage_node`.
    pub cores: u64,
}

/// A pool that each rack has, or each chassis.
#[derive(Debug, Clone, Copy)]
pub struct Licenses {
    pub rack: bool,
    pub each: u64,
    /// Of the first group's.
    pub held: u64,
}

#[derive(Debug, Clone, Default)]
pub struct Site {
    pub nodes: Vec<Node>,
    /// One entry for each chassis.
    pub rabbits: Vec<Option<Rabbit>>,
    /// The last rack may have fewer.
    pub chassis_per_rack: usize,
    /// The most allocations on one rabbit.
    pub cap: Option<u64>,
    /// The most GiB per node of `xfs`, `raw` or `lustre`.
    pub maximum: Option<(&'static str, u64)>,
    /// The fewest and the most nodes that a job may name.
    pub node_limits: Option<(u64, u64)>,
    pub default_queue: Option<&'static str>,
    pub licenses: Option<Licenses>,
}

impl Node {
    pub fn idle(chassis: usize, per_socket: u64) -> Self {
        Self {
            chassis,
            per_socket,
            ..Self::default()
        }
    }

    fn as_built(&self) -> Self {
        Self {
            drive: self.drive,
            queue: self.queue,
            ..Self::idle(self.chassis, self.per_socket)
        }
    }

    pub fn is_held(&self) -> bool {
        let amounts = self.held_memory + self.held_gpus + self.held_drive;
        self.whole || self.held_cores != [0, 0] || amounts > 0
    }
}

impl Rabbit {
    pub fn used(&self) -> u64 {
        self.set_aside + self.existing.iter().map(|each| each.bytes).sum::<u64>()
    }

    pub fn free(&self) -> u64 {
        self.capacity.saturating_sub(self.used())
    }
}

impl Site {
    /// Once jobs have ended and hardware has returned.
    pub fn idle(&self) -> Self {
        let mut idle = self.clone();
        for node in &mut idle.nodes {
            *node = node.as_built();
        }
        if let Some(licenses) = &mut idle.licenses {
            licenses.held = 0;
        }
        for rabbit in idle.rabbits.iter_mut().flatten() {
            rabbit.down = false;
            rabbit.existing.retain(|existing| existing.persistent);
        }
        idle
    }

    pub fn has_drives(&self) -> bool {
        self.nodes.iter().any(|node| node.drive > 0)
    }

    pub fn has_queues(&self) -> bool {
        self.nodes.iter().any(|node| node.queue.is_some())
    }

    pub fn has_instance(&self) -> bool {
        self.rabbits
            .iter()
            .flatten()
            .any(|rabbit| rabbit.mounts > 0)
    }

    pub fn has_storage_nodes(&self) -> bool {
        self.rabbits.iter().flatten().any(|rabbit| rabbit.cores > 0)
    }

    pub fn nodes_in(&self, chassis: usize) -> impl Iterator<Item = &Node> {
        let nodes = self.nodes.iter();
        nodes.filter(move |node| node.chassis == chassis)
    }

    pub fn working_rabbit(&self, chassis: usize) -> Option<&Rabbit> {
        self.rabbits[chassis].as_ref().filter(|rabbit| !rabbit.down)
    }

    pub fn working_rabbits(&self) -> Vec<usize> {
        (0..self.rabbits.len())
            .filter(|&chassis| self.working_rabbit(chassis).is_some())
            .collect()
    }

    pub fn without_rabbits(&self, lost: &[usize]) -> Self {
        let mut site = self.clone();
        for &chassis in lost {
            site.rabbits[chassis].as_mut().unwrap().down = true;
        }
        site
    }

    /// The machine under each way to lose so many rabbits, or all if it has fewer.
    pub fn failures(&self, lose: u64) -> Vec<Self> {
        let working = self.working_rabbits();
        let lose = working.len().min(lose as usize);
        let choices = working.into_iter().combinations(lose);
        choices.map(|lost| self.without_rabbits(&lost)).collect()
    }

    /// An idle machine of so many chassis like the first.
    pub fn with_chassis(&self, count: usize) -> Self {
        let idle = self.idle();
        let copy = |chassis| idle.nodes_in(0).map(move |&node| Node { chassis, ..node });
        let rabbit = idle.rabbits[0].clone().map(|rabbit| Rabbit {
            existing: Vec::new(),
            ..rabbit
        });
        Self {
            nodes: (0..count).flat_map(copy).collect(),
            rabbits: vec![rabbit; count],
            licenses: idle.licenses,
            ..*self
        }
    }

    /// `None` if some rabbit holds more than that already.
    pub fn with_capacity(&self, capacity: u64) -> Option<Self> {
        let mut site = self.clone();
        for rabbit in site.rabbits.iter_mut().flatten() {
            if rabbit.used() > capacity {
                return None;
            }
            rabbit.capacity = capacity;
        }
        Some(site)
    }

    /// `None` if some working rabbit has less than that to give.
    pub fn with_headroom(&self, bytes: u64) -> Option<Self> {
        let mut site = self.clone();
        let rabbits = site.rabbits.iter_mut().flatten();
        for rabbit in rabbits.filter(|rabbit| !rabbit.down) {
            if rabbit.free() < bytes {
                return None;
            }
            rabbit.set_aside = bytes;
        }
        Some(site)
    }
}
