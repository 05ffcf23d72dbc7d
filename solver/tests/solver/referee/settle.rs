//! Gives each open value of a job's trees one value.

use crate::cases::job::{Shape, Space, Span};
use crate::cases::site::Site;
use crate::cases::{GIB, Job, Tree};
use itertools::Itertools;

/// A tree with every count settled. Each instance is listed, and instances of one vertex stay apart.
#[derive(Debug, Clone, PartialEq)]
pub enum Plain {
    Groups {
        rack: bool,
        exclusive: bool,
        each: Vec<Vec<Plain>>,
    },
    Nodes {
        exclusive: bool,
        each: Vec<Shape>,
    },
    Slots {
        count: u64,
        shape: Shape,
    },
    /// Every node of the group around it.
    AllNodes,
    /// The chassis around it holds the space of this vertex.
    Holder {
        vertex: usize,
    },
}

#[derive(Debug, Clone, Copy)]
pub enum Place {
    EachNode,
    EachChassis { instances: u64 },
    Anywhere,
}

/// An `ssd` or `storage` vertex, with its bytes for each node or chassis, or in all.
#[derive(Debug, Clone, Copy)]
pub struct PlacedSpace {
    pub tier: bool,
    pub bytes: u64,
    pub place: Place,
}

/// What can be said of a settled job without placing it.
#[derive(Debug, Clone, Default)]
pub struct Summary {
    /// In document order.
    pub spaces: Vec<PlacedSpace>,
    whole_nodes: u64,
    /// Of the vertex that has the most.
    shared_nodes: u64,
    /// Of all vertices, whether or not they share them.
    pub named_nodes: u64,
    has_floating_slots: bool,
    pub alternative: usize,
    /// The GiB that every node of the job gives of its drive.
    pub drive: u64,
}

impl Summary {
    /// The nodes that Flux and the site's maximums go by; `None` where slots leave that open.
    pub fn nodes(&self) -> Option<u64> {
        (!self.has_floating_slots).then_some(self.whole_nodes + self.shared_nodes)
    }

    fn add_nodes(&mut self, exclusive: bool, nodes: u64) {
        self.named_nodes += nodes;
        if exclusive {
            self.whole_nodes += nodes;
        } else {
            self.shared_nodes = self.shared_nodes.max(nodes);
        }
    }

    /// Returns its number.
    fn add_space(&mut self, space: Space, sharers: u64, place: Place) -> usize {
        self.spaces.push(PlacedSpace {
            tier: space.tier,
            bytes: (space.gib * GIB).div_ceil(sharers),
            place,
        });
        self.spaces.len() - 1
    }
}

/// Where a vertex stands: how deep, and in how many instances of the groups above.
#[derive(Clone, Copy)]
struct Level {
    depth: usize,
    instances: u64,
}

impl Level {
    fn below(self, levels: usize) -> Self {
        Self {
            depth: self.depth + levels,
            ..self
        }
    }
}

/// Takes a depth and the values on offer, best first, and returns one.
type Choose<'a> = &'a mut dyn FnMut(usize, Vec<u64>) -> u64;

/// Walks a job's trees in document order, and asks for each open value.
struct Settler<'a> {
    site: &'a Site,
    spread: bool,
    choose: Choose<'a>,
    summary: Summary,
}

impl Settler<'_> {
    fn count(&mut self, at: Level, (least, most): Span) -> u64 {
        if least == most {
            least
        } else {
            (self.choose)(at.depth, (least..=most).rev().collect())
        }
    }

    fn parents(&mut self, at: Level, total: u64, on_machine: usize) -> u64 {
        let mut values = (1..=total.min(on_machine as u64)).collect_vec();
        if self.spread {
            values.reverse();
        }
        (self.choose)(at.depth, values)
    }

    fn shape(&mut self, at: Level, shape: Shape) -> Shape {
        let cores = self.count(at.below(1 + usize::from(shape.sockets > 0)), shape.cores);
        Shape {
            cores: (cores, cores),
            ..shape
        }
    }

    /// `None` if they fit no machine. All are walked even so, for their open values.
    fn siblings(&mut self, at: Level, trees: &[Tree]) -> Option<Vec<Plain>> {
        let each = trees.iter().map(|tree| self.tree(at, tree)).collect_vec();
        Some(each.into_iter().collect::<Option<Vec<_>>>()?.concat())
    }

    fn tree(&mut self, at: Level, tree: &Tree) -> Option<Vec<Plain>> {
        let plain = match *tree {
            Tree::Group {
                rack,
                count,
                exclusive,
                ref with,
            } => Plain::Groups {
                rack,
                exclusive,
                each: self.groups(at, rack, count, with)?,
            },
            Tree::Nodes {
                count,
                exclusive,
                shape,
            } => self.nodes(at, count, exclusive, shape)?,
            Tree::Slots { count, shape } => {
                self.summary.has_floating_slots = true;
                Plain::Slots {
                    count: self.count(at, count),
                    shape: self.shape(at, shape),
                }
            }
            Tree::SlotsOfNodes {
                count,
                nodes,
                space,
            } => {
                let (slots, nodes) = (self.count(at, count), self.count(at.below(1), nodes));
                self.summary.add_space(space, nodes, Place::EachNode);
                self.summary.add_nodes(true, at.instances * slots * nodes);
                whole_nodes(slots * nodes)
            }
            Tree::Space(space) if at.depth == 1 => {
                self.top_space(space);
                return Some(Vec::new());
            }
            Tree::Space(space) => {
                let instances = at.instances;
                let place = Place::EachChassis { instances };
                let vertex = self.summary.add_space(space, 1, place);
                Plain::Holder { vertex }
            }
            Tree::CoresAcross {
                cores,
                balanced,
                chassis,
                ..
            } => self.cores_across(at, cores, balanced, chassis)?,
            Tree::NodesAcross {
                nodes,
                balanced,
                chassis,
            } => self.nodes_across(at, nodes, balanced, chassis)?,
            Tree::Either(ref both) => return self.either(at, both),
            Tree::StorageNodes { .. } | Tree::Licenses(_) => unreachable!("it is not refereed"),
        };
        Some(vec![plain])
    }

    fn top_space(&mut self, space: Space) {
        if !space.is_per("per-node") {
            self.summary.add_space(space, 1, Place::Anywhere);
        } else if self.site.has_drives() {
            self.summary.drive += space.gib;
        } else {
            self.summary.add_space(space, 1, Place::EachNode);
        }
    }

    fn groups(
        &mut self,
        at: Level,
        rack: bool,
        count: Span,
        with: &[Tree],
    ) -> Option<Vec<Vec<Plain>>> {
        let count = self.count(at, count);
        let within = Level {
            instances: at.instances * count,
            ..at.below(1)
        };
        let inside = if with.is_empty() {
            let nodes = within.instances * smallest_group(self.site, rack);
            self.summary.add_nodes(true, nodes);
            vec![Plain::AllNodes]
        } else {
            self.siblings(within, with)?
        };
        Some(vec![inside; count as usize])
    }

    fn nodes(&mut self, at: Level, count: Span, exclusive: bool, shape: Shape) -> Option<Plain> {
        let count = self.count(at, count);
        let mut shape = self.shape(at, shape);
        self.summary.add_nodes(exclusive, at.instances * count);
        // No node has an `ssd`.
        if shape.space.is_some_and(|space| !space.tier) {
            return None;
        }
        // What stays in the shape is taken of the node's drive.
        if let Some(space) = shape.space.take_if(|_| !self.site.has_drives()) {
            self.summary.add_space(space, 1, Place::EachNode);
        }
        let each = vec![shape; count as usize];
        Some(Plain::Nodes { exclusive, each })
    }

    fn either(&mut self, at: Level, both: &[Tree; 2]) -> Option<Vec<Plain>> {
        let taken = (self.choose)(0, vec![0, 1]) as usize;
        self.summary.alternative = taken;
        let mut result = None;
        for (position, tree) in both.iter().enumerate() {
            let is_slot = matches!(tree, Tree::Slots { .. } | Tree::SlotsOfNodes { .. });
            let before = self.summary.clone();
            let plain = self.tree(at.below(usize::from(!is_slot)), tree);
            if position == taken {
                result = plain;
            } else {
                self.summary = before;
            }
        }
        result
    }

    fn cores_across(
        &mut self,
        at: Level,
        cores: u64,
        balanced: bool,
        chassis: bool,
    ) -> Option<Plain> {
        let nodes = self.parents(at.below(1), cores, self.site.nodes.len());
        let groups = chassis.then(|| self.parents(at.below(2), cores, self.site.rabbits.len()));
        self.summary.add_nodes(false, nodes);
        let shares = shares(cores, nodes, balanced)?;
        let every = |first: u64, step: u64| Plain::Nodes {
            exclusive: false,
            each: (first..nodes)
                .step_by(step as usize)
                .map(|node| Shape::of_cores(shares[node as usize]))
                .collect(),
        };
        match groups {
            None => Some(every(0, 1)),
            Some(groups) if nodes.is_multiple_of(groups) => {
                Some(in_chassis((0..groups).map(|first| every(first, groups))))
            }
            Some(_) => None,
        }
    }

    fn nodes_across(
        &mut self,
        at: Level,
        nodes: u64,
        balanced: bool,
        chassis: Option<u64>,
    ) -> Option<Plain> {
        let on_machine = self.site.rabbits.len();
        let chassis = chassis.unwrap_or_else(|| self.parents(at.below(1), nodes, on_machine));
        self.summary.add_nodes(true, nodes);
        let shares = shares(nodes, chassis, balanced)?;
        Some(in_chassis(shares.into_iter().map(whole_nodes)))
    }
}

fn shares(total: u64, parents: u64, balanced: bool) -> Option<Vec<u64>> {
    let divides = total >= parents && (balanced || total.is_multiple_of(parents));
    let share = |parent| total / parents + u64::from(parent < total % parents);
    divides.then(|| (0..parents).map(share).collect())
}

fn whole_nodes(count: u64) -> Plain {
    Plain::Nodes {
        exclusive: true,
        each: vec![Shape::of_cores(1); count as usize],
    }
}

fn in_chassis(each: impl Iterator<Item = Plain>) -> Plain {
    Plain::Groups {
        rack: false,
        exclusive: false,
        each: each.map(|plain| vec![plain]).collect(),
    }
}

/// The nodes of the smallest rack or chassis that has any.
fn smallest_group(site: &Site, rack: bool) -> u64 {
    let width = if rack { site.chassis_per_rack } else { 1 };
    let sizes = site.nodes.iter().counts_by(|node| node.chassis / width);
    sizes.into_values().min().unwrap_or(0) as u64
}

fn walk(site: &Site, job: &Job, choose: Choose<'_>) -> Option<(Vec<Plain>, Summary)> {
    let mut settler = Settler {
        site,
        spread: job.spread,
        choose,
        summary: Summary::default(),
    };
    let top = Level {
        depth: 1,
        instances: 1,
    };
    Some((settler.siblings(top, &job.trees)?, settler.summary))
}

/// The open values in order of priority: each with its place in the document, and its values.
fn choices(site: &Site, job: &Job) -> Vec<(usize, Vec<u64>)> {
    let mut found = Vec::new();
    walk(site, job, &mut |depth, values| {
        let any = values[0];
        found.push((depth, found.len(), values));
        any
    });
    let by_priority = found.into_iter().sorted();
    by_priority
        .map(|(_, place, values)| (place, values))
        .collect()
}

/// Every way to give a job's open values one each, the best first.
pub fn combinations(site: &Site, job: &Job) -> Vec<Vec<u64>> {
    let values = choices(site, job).into_iter().map(|(_, values)| values);
    values.multi_cartesian_product().collect()
}

/// The trees under one of the job's combinations; `None` if they then fit no machine.
pub fn settle(site: &Site, job: &Job, values: &[u64]) -> Option<(Vec<Plain>, Summary)> {
    let places = choices(site, job).into_iter().map(|(place, _)| place);
    let mut in_document = places.zip(values).sorted().map(|(_, value)| *value);
    walk(site, job, &mut |_, _| in_document.next().unwrap())
}
