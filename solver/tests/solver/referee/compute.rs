//! Every way to place a job's trees.

use super::lower::Needs;
use super::settle::Plain;
use crate::cases::job::Shape;
use crate::cases::site::{Licenses, Node, Site};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// What is taken of one node.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Use {
    whole: bool,
    cores: u64,
    memory: u64,
    gpus: u64,
    drive: u64,
    /// Sockets wanted, and the cores in each.
    sockets: Vec<(u64, u64)>,
}

impl Use {
    fn of(shape: &Shape, whole: bool) -> Self {
        let pinned = (shape.sockets > 0).then_some((shape.sockets, shape.cores.0));
        Self {
            whole,
            cores: shape.cores.0 * shape.sockets.max(1),
            memory: shape.memory,
            gpus: shape.gpus,
            drive: shape.space.map_or(0, |space| space.gib),
            sockets: pinned.into_iter().collect(),
        }
    }

    /// Both on one node; `None` if it does not hold them.
    pub fn and(&self, more: &Self, node: &Node) -> Option<Self> {
        if self.whole || (more.whole && *self != Self::default()) {
            return None;
        }
        let sockets = self.sockets.iter().chain(&more.sockets);
        let both = Self {
            whole: more.whole,
            cores: self.cores + more.cores,
            memory: self.memory + more.memory,
            gpus: self.gpus + more.gpus,
            drive: self.drive + more.drive,
            sockets: sockets.copied().sorted().collect(),
        };
        if !both.fits(node) {
            None
        } else if both.whole {
            // What a whole node is used for no longer matters, but a tier may yet add to its drive.
            Some(Self {
                drive: both.drive,
                ..Self::of(&Shape::default(), true)
            })
        } else {
            Some(both)
        }
    }

    fn fits(&self, node: &Node) -> bool {
        let free = node.held_cores.map(|held| node.per_socket - held);
        let barred = node.down || node.whole || (self.whole && node.is_held());
        !barred
            && self.cores <= free[0] + free[1]
            && self.memory + node.held_memory <= 2 * node.per_socket
            && self.gpus + node.held_gpus <= 2
            && self.drive + node.held_drive <= node.drive
            && sockets_hold(&self.sockets, free)
    }
}

fn sockets_hold(wanted: &[(u64, u64)], free: [u64; 2]) -> bool {
    let Some((&(sockets, cores), rest)) = wanted.split_first() else {
        return true;
    };
    let holds = |first: u64, second: u64| {
        first <= free[0]
            && second <= free[1]
            && sockets_hold(rest, [free[0] - first, free[1] - second])
    };
    if sockets == 2 {
        holds(cores, cores)
    } else {
        holds(cores, 0) || holds(0, cores)
    }
}

/// One rack or chassis.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Group {
    rack: bool,
    number: usize,
}

impl Group {
    fn chassis(self, site: &Site) -> Range<usize> {
        let width = if self.rack { site.chassis_per_rack } else { 1 };
        self.number * width..site.rabbits.len().min((self.number + 1) * width)
    }

    fn is_within(self, outer: Self, site: &Site) -> bool {
        (outer.rack || !self.rack) && outer.chassis(site).contains(&self.chassis(site).start)
    }

    fn has_held_licenses(self, site: &Site) -> bool {
        site.licenses.is_some_and(|Licenses { rack, held, .. }| {
            held > 0 && Self { rack, number: 0 }.is_within(self, site)
        })
    }

    fn is_unused(self, site: &Site) -> bool {
        !self.has_held_licenses(site)
            && self.chassis(site).all(|chassis| {
                site.nodes_in(chassis).all(|node| !node.is_held())
                    && site.rabbits[chassis].iter().all(|each| each.used() == 0)
            })
    }
}

/// One way to place a job's compute side.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Compute {
    pub nodes: BTreeMap<usize, Use>,
    /// Its exclusive groups.
    fences: BTreeSet<Group>,
    named: BTreeSet<Group>,
    /// A space vertex, and a chassis that holds it.
    holders: BTreeSet<(usize, usize)>,
}

/// All of a placement that the storage rules depend on.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Footprint {
    /// The job's nodes in each chassis.
    pub hosts: Vec<u64>,
    pub holders: BTreeSet<(usize, usize)>,
}

impl Footprint {
    pub fn chassis(&self) -> u64 {
        self.hosts.iter().filter(|&&nodes| nodes > 0).count() as u64
    }
}

impl Compute {
    pub fn footprint(&self, site: &Site) -> Footprint {
        let mut hosts = vec![0; site.rabbits.len()];
        for &node in self.nodes.keys() {
            hosts[site.nodes[node].chassis] += 1;
        }
        let holders = self.holders.clone();
        Footprint { hosts, holders }
    }

    /// The chassis inside its exclusive groups.
    pub fn fenced(&self, site: &Site) -> Vec<usize> {
        let chassis = self.fences.iter().flat_map(|fence| fence.chassis(site));
        chassis.sorted().dedup().collect()
    }
}

/// The part of the machine in which some siblings are placed.
#[derive(Clone)]
struct Scope<'a> {
    needs: &'a Needs<'a>,
    linked: bool,
    chassis: Range<usize>,
    /// The exclusive groups that the siblings lie inside.
    own: Vec<Group>,
}

type Ways = BTreeSet<Compute>;

/// Every way to give each instance a member of `pool` to itself. Equal neighbours keep their order.
fn assignments<T: PartialEq>(pool: &[usize], each: &[T]) -> Vec<Vec<usize>> {
    (0..each.len()).fold(vec![Vec::new()], |so_far, at| {
        let repeats = at > 0 && each[at] == each[at - 1];
        let pairs = so_far.iter().cartesian_product(pool);
        pairs
            .filter(|(given, next)| !given.contains(next) && (!repeats || given[at - 1] < **next))
            .map(|(given, &next)| [&given[..], &[next]].concat())
            .collect()
    })
}

impl Scope<'_> {
    fn nodes(&self) -> Vec<usize> {
        let nodes = self.needs.site.nodes.iter();
        nodes
            .positions(|node| self.chassis.contains(&node.chassis))
            .collect()
    }

    fn foreign_fences<'a>(&'a self, way: &'a Compute) -> impl Iterator<Item = Group> + 'a {
        let fences = way.fences.iter().copied();
        fences.filter(|fence| !self.own.contains(fence))
    }

    fn add(&self, mut way: Compute, rank: usize, more: &Use) -> Option<Compute> {
        let (site, node) = (self.needs.site, &self.needs.site.nodes[rank]);
        let fences_off = |fence: Group| fence.chassis(site).contains(&node.chassis);
        if self.needs.avoids == Some(rank)
            || self
                .needs
                .queue
                .is_some_and(|queue| node.queue != Some(queue))
            || (self.linked && node.dead_link)
            || self.foreign_fences(&way).any(fences_off)
        {
            return None;
        }
        let taken = way.nodes.entry(rank).or_default();
        *taken = taken.and(more, node)?;
        Some(way)
    }

    /// Each of `ways`, with `uses` on the nodes of each of `choices`.
    fn add_each(&self, ways: &Ways, choices: &[Vec<usize>], uses: &[Use]) -> Ways {
        let add = |(way, ranks): (&Compute, &Vec<usize>)| {
            let mut pairs = ranks.iter().zip(uses);
            pairs.try_fold(way.clone(), |way, (&rank, more)| self.add(way, rank, more))
        };
        let pairs = ways.iter().cartesian_product(choices);
        pairs.filter_map(add).collect()
    }

    fn place_all(&self, ways: Ways, siblings: &[Plain]) -> Ways {
        let siblings = siblings.iter();
        siblings.fold(ways, |ways, plain| self.place(&ways, plain))
    }

    fn place(&self, ways: &Ways, plain: &Plain) -> Ways {
        let nodes = self.nodes();
        match plain {
            _ if ways.is_empty() => Ways::new(),
            Plain::Nodes { exclusive, each } => {
                let uses = each.iter().map(|shape| Use::of(shape, *exclusive));
                self.add_each(ways, &assignments(&nodes, each), &uses.collect_vec())
            }
            Plain::Slots { count, shape } => {
                let count = *count as usize;
                let choices = nodes.into_iter().combinations_with_replacement(count);
                let uses = vec![Use::of(shape, false); count];
                self.add_each(ways, &choices.collect_vec(), &uses)
            }
            Plain::AllNodes if nodes.is_empty() => Ways::new(),
            Plain::AllNodes => {
                let uses = vec![Use::of(&Shape::default(), true); nodes.len()];
                self.add_each(ways, &[nodes], &uses)
            }
            Plain::Holder { vertex } => {
                let hold = |mut way: Compute| {
                    way.holders.insert((*vertex, self.chassis.start));
                    way
                };
                ways.iter().cloned().map(hold).collect()
            }
            Plain::Groups {
                rack,
                exclusive,
                each,
            } => self.place_groups(ways, *rack, *exclusive, each),
        }
    }

    fn place_groups(&self, ways: &Ways, rack: bool, exclusive: bool, each: &[Vec<Plain>]) -> Ways {
        let site = self.needs.site;
        let width = if rack { site.chassis_per_rack } else { 1 };
        let numbers = self.chassis.clone().map(|chassis| chassis / width).dedup();
        let enter = |ways, (number, with): (usize, &Vec<Plain>)| {
            self.enter(ways, Group { rack, number }, exclusive, with)
        };
        assignments(&numbers.collect_vec(), each)
            .into_iter()
            .flat_map(|numbers| numbers.into_iter().zip(each).fold(ways.clone(), enter))
            .collect()
    }

    fn may_enter(&self, way: &Compute, group: Group, exclusive: bool) -> bool {
        let site = self.needs.site;
        let mut fences = self.foreign_fences(way);
        let is_inside = |&node: &usize| group.chassis(site).contains(&site.nodes[node].chassis);
        let is_entered = way.nodes.keys().any(is_inside)
            || way.named.iter().any(|named| named.is_within(group, site));
        !fences.any(|fence| group.is_within(fence, site))
            && (!exclusive || (!is_entered && group.is_unused(site)))
    }

    fn enter(&self, ways: Ways, group: Group, exclusive: bool, with: &[Plain]) -> Ways {
        let fence = exclusive.then_some(group);
        let admitted = ways
            .into_iter()
            .filter(|way| self.may_enter(way, group, exclusive))
            .update(|way| {
                way.named.insert(group);
                way.fences.extend(fence);
            });
        let inner = Self {
            chassis: group.chassis(self.needs.site),
            own: self.own.iter().copied().chain(fence).collect(),
            ..*self
        };
        inner.place_all(admitted.collect(), with)
    }
}

impl Needs<'_> {
    /// With `linked`, only on nodes whose link to their rabbit works.
    pub fn computes(&self, linked: bool) -> BTreeSet<Compute> {
        let linked = linked || self.mounts;
        let mut ways = match &self.on {
            Some(ranks) => self.chosen(ranks, linked).into_iter().collect(),
            None => self.placements(linked),
        };
        ways.retain(|way| !self.mounts || self.can_mount(way));
        ways
    }

    fn placements(&self, linked: bool) -> Ways {
        let machine = Scope {
            needs: self,
            linked,
            chassis: 0..self.site.rabbits.len(),
            own: Vec::new(),
        };
        let ways = machine.place_all([Compute::default()].into(), &self.plain);
        ways.into_iter()
            .filter_map(|way| self.with_drives(way))
            .collect()
    }

    /// The nodes are the job's own, so only their links can be wanting.
    fn chosen(&self, ranks: &[usize], linked: bool) -> Option<Compute> {
        let is_cut_off = |&rank: &usize| linked && self.site.nodes[rank].dead_link;
        (!ranks.iter().any(is_cut_off)).then(|| Compute {
            nodes: ranks.iter().map(|&rank| (rank, Use::default())).collect(),
            ..Compute::default()
        })
    }

    fn with_drives(&self, mut way: Compute) -> Option<Compute> {
        let has_room = |(&rank, taken): (&usize, &mut Use)| {
            taken.drive += self.drive;
            taken.fits(&self.site.nodes[rank])
        };
        way.nodes.iter_mut().all(has_room).then_some(way)
    }

    fn can_mount(&self, way: &Compute) -> bool {
        let mounts = |chassis| {
            self.site
                .working_rabbit(chassis)
                .map_or(0, |rabbit| rabbit.mounts)
        };
        let mut hosts = way.footprint(self.site).hosts.into_iter().enumerate();
        hosts.all(|(chassis, nodes)| nodes <= mounts(chassis))
    }

    pub fn footprints(&self, linked: bool) -> Vec<Footprint> {
        let computes = self.computes(linked);
        let footprints = computes.iter().map(|each| each.footprint(self.site));
        footprints.unique().collect()
    }
}
