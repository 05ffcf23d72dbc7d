//! A job as plain data.

/// From the least to the most.
pub type Span = (u64, u64);

/// What a node or slot contains.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Shape {
    pub cores: Span,
    pub memory: u64,
    pub gpus: u64,
    /// The cores are then in each of so many sockets.
    pub sockets: u64,
    pub space: Option<Space>,
}

/// A `storage` vertex if it is a tier, and otherwise an `ssd`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Space {
    pub tier: bool,
    pub gib: u64,
    pub options: Option<TierOptions>,
}

/// A tier's entry in `attributes.storage`.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct TierOptions {
    /// For its label. That also names a persistent tier, so it must differ between jobs.
    pub number: u64,
    pub granularity: Option<&'static str>,
    pub striped: bool,
    /// Without one, the entry has the capacity.
    pub has_vertex: bool,
}

/// A `create_persistent` directive.
#[derive(Debug, Clone, Copy)]
pub struct Persistent {
    /// For its name, which must differ between jobs.
    pub number: u64,
    pub lustre: bool,
    pub gib: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Tree {
    /// Racks or chassis. Without children they stand for all their nodes.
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
    /// Slots that each lie within a node.
    Slots {
        count: Span,
        shape: Shape,
    },
    /// Slots that each have whole nodes, and space for those to share.
    SlotsOfNodes {
        count: Span,
        nodes: Span,
        space: Space,
    },
    /// At the top, or under a chassis.
    Space(Space),
    /// So many cores across any number of nodes, and those across any number of chassis.
    CoresAcross {
        cores: u64,
        balanced: bool,
        chassis: bool,
        balanced_chassis: bool,
    },
    /// Whole nodes across so many chassis, or any number.
    NodesAcross {
        nodes: u64,
        balanced: bool,
        chassis: Option<u64>,
    },
    Either(Box<[Tree; 2]>),
    /// Rabbits that run tasks, each with so many cores.
    StorageNodes {
        count: Span,
        exclusive: bool,
        cores: u64,
    },
    /// So many from the pools of the groups.
    Licenses(u64),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Strategy {
    PerCompute,
    PerServer,
    Single,
    Count(u64),
    Scale(u64),
    /// One on each instance of a chassis vertex. No breakdown can ask for this.
    PerChassis {
        vertex: usize,
        instances: u64,
    },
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

#[derive(Debug, Clone, Default)]
pub struct Job {
    pub trees: Vec<Tree>,
    pub file_systems: Vec<Vec<Set>>,
    pub spread: bool,
    /// A rank that a constraint rules out.
    pub avoids: Option<usize>,
    /// The chunks to a rabbit, when predicting Flux.
    pub as_flux: Option<u64>,
    pub queue: Option<&'static str>,
    /// Whether it has a `persistentdw` of the site's xfs.
    pub mounts: bool,
    pub creates: Option<Persistent>,
    /// The ranks of `--on`. A workload cannot give them.
    pub on: Option<Vec<usize>>,
    pub budget: Budget,
}

impl Space {
    pub fn is_per(self, granularity: &str) -> bool {
        self.options
            .is_some_and(|options| options.granularity == Some(granularity))
    }

    pub fn has_vertex(self) -> bool {
        self.options.is_none_or(|options| options.has_vertex)
    }

    pub fn is_striped(self) -> bool {
        self.options.is_some_and(|options| options.striped)
    }
}

impl Shape {
    pub fn of_cores(cores: u64) -> Self {
        Self {
            cores: (cores, cores),
            ..Self::default()
        }
    }
}

impl Set {
    pub fn new(label: &'static str, strategy: Strategy, bytes: u64) -> Self {
        Self {
            label,
            strategy,
            bytes,
            fast: false,
            key: None,
            physical: None,
        }
    }

    pub fn follows_nodes(&self) -> bool {
        matches!(self.strategy, Strategy::PerCompute | Strategy::PerServer)
    }
}

impl Tree {
    /// Whether it or any tree within it passes a test.
    pub fn any(&self, test: &dyn Fn(&Self) -> bool) -> bool {
        let inner = match self {
            Self::Group { with, .. } => &with[..],
            Self::Either(both) => &both[..],
            _ => &[],
        };
        test(self) || inner.iter().any(|tree| tree.any(test))
    }

    pub fn is_childless_group(&self) -> bool {
        matches!(self, Self::Group { with, .. } if with.is_empty())
    }

    pub fn is_across(&self) -> bool {
        matches!(self, Self::CoresAcross { .. } | Self::NodesAcross { .. })
    }

    pub fn space(&self) -> Option<Space> {
        match self {
            Self::Nodes { shape, .. } | Self::Slots { shape, .. } => shape.space,
            Self::SlotsOfNodes { space, .. } | Self::Space(space) => Some(*space),
            _ => None,
        }
    }

    pub fn spaces(&mut self) -> Vec<&mut Space> {
        match self {
            Self::Group { with, .. } => with.iter_mut().flat_map(Self::spaces).collect(),
            Self::Either(both) => both.iter_mut().flat_map(Self::spaces).collect(),
            Self::Nodes { shape, .. } | Self::Slots { shape, .. } => {
                shape.space.iter_mut().collect()
            }
            Self::SlotsOfNodes { space, .. } | Self::Space(space) => vec![space],
            _ => Vec::new(),
        }
    }

    fn spans(&mut self) -> Vec<&mut Span> {
        match self {
            Self::Group { count, with, .. } => {
                let inner = with.iter_mut().flat_map(Self::spans);
                [count].into_iter().chain(inner).collect()
            }
            Self::Nodes { count, shape, .. } | Self::Slots { count, shape } => {
                vec![count, &mut shape.cores]
            }
            Self::SlotsOfNodes { count, nodes, .. } => vec![count, nodes],
            Self::Either(both) => both.iter_mut().flat_map(Self::spans).collect(),
            Self::StorageNodes { count, .. } => vec![count],
            Self::Space(_)
            | Self::Licenses(_)
            | Self::CoresAcross { .. }
            | Self::NodesAcross { .. } => Vec::new(),
        }
    }
}

impl Job {
    /// The sets of its breakdowns.
    pub fn sets(&self) -> Vec<&Set> {
        self.file_systems.iter().flatten().collect()
    }

    pub fn has(&self, test: impl Fn(&Tree) -> bool) -> bool {
        self.trees.iter().any(|tree| tree.any(&test))
    }

    pub fn has_space(&self, test: impl Fn(Space) -> bool) -> bool {
        self.has(|tree| tree.space().is_some_and(&test))
    }

    /// Whether some of its storage stays when it ends.
    pub fn leaves_storage(&self) -> bool {
        self.creates.is_some() || self.has_space(|space| space.is_per("per-workflow"))
    }

    pub fn has_vertices(&self) -> bool {
        let is_written = |tree: &Tree| !matches!(tree, Tree::Space(space) if !space.has_vertex());
        self.trees.iter().any(is_written)
    }

    pub fn has_nodes(&self) -> bool {
        self.has(|tree| match tree {
            Tree::Group { with, .. } => with.is_empty(),
            Tree::Space(_) | Tree::StorageNodes { .. } | Tree::Licenses(_) => false,
            _ => true,
        })
    }

    /// Every count that is or could be a range.
    pub fn spans(&mut self) -> Vec<&mut Span> {
        self.trees.iter_mut().flat_map(Tree::spans).collect()
    }

    /// With each range at its least value, as `fit`, `pack` and `size` take it.
    pub fn least(&self) -> Self {
        let mut least = self.clone();
        for span in least.spans() {
            span.1 = span.0;
        }
        least
    }
}

/// What a job on chosen nodes may take.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Budget {
    #[default]
    Anywhere,
    /// What Flux would charge it.
    Predicted,
    /// The GiB of each rabbit that its R has.
    Given(Vec<u64>),
}
