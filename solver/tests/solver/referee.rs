//! The rules of docs/rules.md, applied by trying everything. It shares nothing with warren.

use crate::cases::{
    CHASSIS_PER_RACK, GIB, Job, Node, PER_SOCKET, Rabbit, Set, Shape, Site, Span, Strategy, Tree,
};
use itertools::Itertools;
use std::collections::{BTreeMap, BTreeSet};

/// The goals of the best placement, in order.
#[derive(Debug, PartialEq)]
pub struct Best {
    pub choices: Vec<u64>,
    /// Of the sets whose count is open.
    pub counts: Vec<u64>,
    pub nodes: u64,
    pub chassis: u64,
    pub remote: u64,
}

/// A tree with every count settled. Each instance is listed, and instances of one vertex stay apart.
#[derive(Debug, Clone)]
enum Plain {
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
}

/// What a job takes of one node.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    pub whole: bool,
    pub cores: u64,
    pub memory: u64,
    pub gpus: u64,
    /// Sockets wanted, and the cores in each.
    sockets: Vec<(u64, u64)>,
}

/// One way to place a job's compute side.
#[derive(Debug, Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Compute {
    pub nodes: BTreeMap<usize, Use>,
    /// The chassis inside its exclusive groups.
    pub fenced: BTreeSet<usize>,
    /// Groups that it names: whether a rack, and which.
    named: BTreeSet<(bool, usize)>,
}

/// Allocations of each set on each rabbit.
pub type Layout = Vec<Vec<u64>>;

impl Node {
    fn is_held(&self) -> bool {
        self.whole || self.held_cores != [0, 0] || self.held_memory + self.held_gpus > 0
    }

    fn holds(&self, taken: &Use) -> bool {
        let free = self.held_cores.map(|held| PER_SOCKET - held);
        let pins = taken.sockets.iter().map(|&(sockets, cores)| {
            if sockets == 2 {
                vec![[cores, cores]]
            } else {
                vec![[cores, 0], [0, cores]]
            }
        });
        let mut ways = pins.multi_cartesian_product();
        let barred = self.down || self.whole || (taken.whole && self.is_held());
        !barred
            && taken.cores <= free[0] + free[1]
            && taken.memory + self.held_memory <= 2 * PER_SOCKET
            && taken.gpus + self.held_gpus <= 2
            && ways.any(|way| {
                (0..2).all(|socket| {
                    way.iter().map(|cores| cores[socket]).sum::<u64>() <= free[socket]
                })
            })
    }
}

impl Site {
    /// Once jobs have ended and hardware has returned.
    pub fn idle(&self) -> Self {
        let node = |node: &Node| Node {
            down: false,
            dead_link: false,
            whole: false,
            held_cores: [0, 0],
            held_memory: 0,
            held_gpus: 0,
            ..*node
        };
        let rabbit = |rabbit: &Rabbit| Rabbit {
            down: false,
            existing: rabbit
                .existing
                .iter()
                .filter(|existing| existing.2)
                .copied()
                .collect(),
            ..*rabbit
        };
        Self {
            nodes: self.nodes.iter().map(node).collect(),
            rabbits: self
                .rabbits
                .iter()
                .map(|each| each.as_ref().map(rabbit))
                .collect(),
            ..*self
        }
    }

    fn labelled(&self, set: &Set) -> Vec<u64> {
        self.rabbits
            .iter()
            .flatten()
            .filter(|rabbit| rabbit.fast || !set.fast)
            .map(|rabbit| rabbit.capacity)
            .collect()
    }

    fn chassis_of(&self, rack: bool, group: usize) -> Vec<usize> {
        (0..self.rabbits.len())
            .filter(|chassis| {
                if rack {
                    chassis / CHASSIS_PER_RACK == group
                } else {
                    *chassis == group
                }
            })
            .collect()
    }

    fn add(
        &self,
        mut so_far: Compute,
        node: usize,
        exclusive: bool,
        shape: &Shape,
        barred: &BTreeSet<usize>,
    ) -> Option<Compute> {
        let shared_already = so_far.nodes.contains_key(&node);
        let taken = so_far.nodes.entry(node).or_default();
        if taken.whole
            || (exclusive && shared_already)
            || barred.contains(&self.nodes[node].chassis)
        {
            return None;
        }
        taken.whole = exclusive;
        taken.cores += shape.cores.0 * shape.sockets.max(1);
        (taken.memory, taken.gpus) = (taken.memory + shape.memory, taken.gpus + shape.gpus);
        taken
            .sockets
            .extend((shape.sockets > 0).then_some((shape.sockets, shape.cores.0)));
        self.nodes[node].holds(taken).then_some(so_far)
    }

    /// Every way to add these siblings within some chassis. `own` are the fences that they lie inside.
    fn extend(
        &self,
        ways: BTreeSet<Compute>,
        siblings: &[Plain],
        within: &[usize],
        own: &BTreeSet<usize>,
        usable: &[usize],
    ) -> BTreeSet<Compute> {
        let nodes = usable
            .iter()
            .copied()
            .filter(|&node| within.contains(&self.nodes[node].chassis))
            .collect_vec();
        siblings.iter().fold(ways, |ways, plain| {
            let mut next = BTreeSet::new();
            for way in ways {
                let barred = &way.fenced - own;
                match plain {
                    Plain::Nodes { exclusive, each } => next.extend(
                        nodes
                            .iter()
                            .permutations(each.len())
                            .filter(|order| {
                                order
                                    .iter()
                                    .zip(each)
                                    .tuple_windows()
                                    .all(|(a, b)| a.1.cores != b.1.cores || a.0 < b.0)
                            })
                            .filter_map(|order| {
                                order.into_iter().zip(each).try_fold(
                                    way.clone(),
                                    |way, (&node, shape)| {
                                        self.add(way, node, *exclusive, shape, &barred)
                                    },
                                )
                            }),
                    ),
                    Plain::Slots { count, shape } => next.extend(
                        nodes
                            .iter()
                            .combinations_with_replacement(*count as usize)
                            .filter_map(|chosen| {
                                chosen.into_iter().try_fold(way.clone(), |way, &node| {
                                    self.add(way, node, false, shape, &barred)
                                })
                            }),
                    ),
                    Plain::Groups {
                        rack,
                        exclusive,
                        each,
                    } => {
                        let groups = within
                            .iter()
                            .map(|chassis| {
                                if *rack {
                                    chassis / CHASSIS_PER_RACK
                                } else {
                                    *chassis
                                }
                            })
                            .dedup();
                        for order in groups.permutations(each.len()) {
                            let enter = |ways, (group, with): (usize, &Vec<Plain>)| {
                                self.enter(ways, (*rack, group), *exclusive, with, own, usable)
                            };
                            next.extend(
                                order
                                    .into_iter()
                                    .zip(each)
                                    .fold([way.clone()].into(), enter),
                            );
                        }
                    }
                }
            }
            next
        })
    }

    fn enter(
        &self,
        ways: BTreeSet<Compute>,
        (rack, group): (bool, usize),
        exclusive: bool,
        with: &[Plain],
        own: &BTreeSet<usize>,
        usable: &[usize],
    ) -> BTreeSet<Compute> {
        let inside = self.chassis_of(rack, group);
        let is_unused = self
            .nodes
            .iter()
            .all(|node| !(inside.contains(&node.chassis) && node.is_held()))
            && inside.iter().all(|&chassis| {
                self.rabbits[chassis]
                    .iter()
                    .all(|rabbit| rabbit.existing.is_empty())
            });
        let admitted = ways.into_iter().filter_map(|mut way| {
            let foreign = &way.fenced - own;
            let entered = way
                .nodes
                .keys()
                .any(|&node| inside.contains(&self.nodes[node].chassis))
                || way.named.contains(&(rack, group));
            let may = if exclusive {
                is_unused && !entered && inside.iter().all(|chassis| !foreign.contains(chassis))
            } else {
                inside.iter().any(|chassis| !foreign.contains(chassis))
            };
            way.fenced.extend(inside.iter().filter(|_| exclusive));
            way.named.insert((rack, group));
            may.then_some(way)
        });
        let admitted = admitted.collect();
        // An exclusive chassis keeps out its siblings even inside the job's own exclusive rack.
        let own = own
            .iter()
            .chain(inside.iter().filter(|_| exclusive))
            .copied()
            .collect();
        self.extend(admitted, with, &inside, &own, usable)
    }

    fn computes(&self, job: &Job, plain: &[Plain], linked: bool) -> BTreeSet<Compute> {
        let usable = (0..self.nodes.len())
            .filter(|&node| job.avoids != Some(node) && !(linked && self.nodes[node].dead_link))
            .collect_vec();
        self.extend(
            [Compute::default()].into(),
            plain,
            &(0..self.rabbits.len()).collect_vec(),
            &BTreeSet::new(),
            &usable,
        )
    }

    pub fn hosts(&self, compute: &Compute) -> Vec<u64> {
        (0..self.rabbits.len())
            .map(|chassis| {
                compute
                    .nodes
                    .keys()
                    .filter(|&&node| self.nodes[node].chassis == chassis)
                    .count() as u64
            })
            .collect()
    }

    /// Every valid layout of these sets, with `counts` allocations, beside nodes on `hosts`.
    pub fn layouts(
        &self,
        sets: &[&Set],
        counts: &[u64],
        wanted: &[u64],
        hosts: &[u64],
    ) -> Vec<Layout> {
        let options = |(set, &count): (&&Set, &u64)| -> Vec<Vec<u64>> {
            let stack = if matches!(set.strategy, Strategy::Count(_)) {
                count.div_ceil(self.labelled(set).len().max(1) as u64)
            } else {
                1
            };
            let spread = hosts
                .iter()
                .map(|_| 0..=stack)
                .multi_cartesian_product()
                .filter(|on| on.iter().sum::<u64>() == count);
            match set.strategy {
                Strategy::PerCompute => vec![hosts.to_vec()],
                Strategy::PerServer => vec![hosts.iter().map(|&nodes| nodes.min(1)).collect()],
                _ => spread
                    .filter(|on| {
                        set.physical != Some("mandatory")
                            || on
                                .iter()
                                .zip(hosts)
                                .all(|(&here, &nodes)| here > 0 || nodes == 0)
                    })
                    .collect(),
            }
        };
        sets.iter()
            .zip(counts)
            .fold(vec![Vec::new()], |layouts, each| {
                let grown = layouts
                    .into_iter()
                    .cartesian_product(options(each))
                    .map(|(layout, on): (Layout, _)| [layout, vec![on]].concat());
                grown
                    .filter(|layout| {
                        (0..hosts.len())
                            .all(|chassis| self.takes(chassis, sets, counts, wanted, layout))
                    })
                    .collect()
            })
    }

    fn takes(
        &self,
        chassis: usize,
        sets: &[&Set],
        counts: &[u64],
        wanted: &[u64],
        layout: &Layout,
    ) -> bool {
        let here = sets
            .iter()
            .zip(counts)
            .zip(layout)
            .map(|((set, &count), on)| (*set, size(set, count), on[chassis]))
            .filter(|(.., count)| *count > 0)
            .collect_vec();
        let Some(rabbit) = self.rabbits[chassis]
            .as_ref()
            .filter(|rabbit| !rabbit.down && !here.is_empty())
        else {
            return here.is_empty();
        };
        let bytes = here
            .iter()
            .map(|(_, size, count)| size * count)
            .chain(rabbit.existing.iter().map(|existing| existing.0))
            .sum::<u64>();
        let holders = |key| {
            here.iter()
                .filter(|(set, ..)| set.key == Some(key))
                .map(|(.., count)| count)
                .sum::<u64>()
                + u64::from(
                    rabbit
                        .existing
                        .iter()
                        .any(|existing| existing.1 == Some(key)),
                )
        };
        let one_of = |labels: &[&str]| {
            let kind = sets
                .iter()
                .zip(wanted)
                .filter(|(set, _)| labels.contains(&set.label))
                .collect_vec();
            let allowed = kind
                .iter()
                .map(|(set, _)| self.labelled(set).len() as u64)
                .max()
                .unwrap_or(0);
            kind.iter().map(|(_, wanted)| **wanted).sum::<u64>() > allowed
                || here
                    .iter()
                    .filter(|(set, ..)| labels.contains(&set.label))
                    .map(|(.., count)| count)
                    .sum::<u64>()
                    <= 1
        };
        bytes <= rabbit.capacity
            && self.cap.is_none_or(|cap| {
                here.iter().map(|(.., count)| count).sum::<u64>() + rabbit.existing.len() as u64
                    <= cap
            })
            && here.iter().all(|(set, ..)| {
                (rabbit.fast || !set.fast) && set.key.is_none_or(|key| holders(key) == 1)
            })
            && one_of(&["ost"])
            && one_of(&["mdt", "mgtmdt"])
    }

    /// The count that each set wants; `None` if the nodes do not fit even with only their own storage.
    pub fn wanted(&self, job: &Job, choices: &[u64]) -> Option<Vec<u64>> {
        let own = job
            .sets()
            .into_iter()
            .filter(|set| set.strategy == Strategy::PerCompute)
            .collect_vec();
        let zeros = vec![0; own.len()];
        let hosts = self
            .computes(job, &job.plain(choices)?, !own.is_empty())
            .iter()
            .map(|compute| self.hosts(compute))
            .unique()
            .collect_vec();
        let span = hosts
            .iter()
            .filter(|hosts| !self.layouts(&own, &zeros, &zeros, hosts).is_empty())
            .map(|hosts| occupied(hosts))
            .min()?;
        let wanted = |set: &Set| match set.strategy {
            Strategy::PerCompute => 0,
            Strategy::PerServer => span,
            Strategy::Single => 1,
            Strategy::Count(count) => count,
            Strategy::Scale(scale) => {
                let lo = set
                    .bytes
                    .div_ceil(self.labelled(set).into_iter().max().unwrap_or(set.bytes));
                let hi = lo.max(span.min(set.bytes / (4 * GIB)));
                lo + ((hi - lo) as f64 * (scale - 1) as f64 / 9.0).round() as u64
            }
        };
        Some(job.sets().into_iter().map(wanted).collect())
    }

    /// Every choice of counts, the preferred first.
    pub fn count_choices(&self, job: &Job, wanted: &[u64]) -> Vec<Vec<u64>> {
        let options = |(set, &wanted): (&Set, &u64)| match set.strategy {
            Strategy::Scale(_) => (1..=self.rabbits.len() as u64)
                .sorted_by_key(|count| (count.abs_diff(wanted), u64::MAX - count))
                .collect_vec(),
            _ => vec![wanted],
        };
        job.sets()
            .into_iter()
            .zip(wanted)
            .map(options)
            .multi_cartesian_product()
            .collect()
    }

    pub fn all_computes(&self, job: &Job, choices: &[u64]) -> BTreeSet<Compute> {
        let linked = job.sets().iter().any(|set| {
            set.physical == Some("mandatory")
                || matches!(set.strategy, Strategy::PerCompute | Strategy::PerServer)
        });
        job.plain(choices)
            .map_or(BTreeSet::new(), |plain| self.computes(job, &plain, linked))
    }

    pub fn best_with(&self, job: &Job, choices: &[u64]) -> Option<(Best, Vec<u64>)> {
        let (sets, wanted) = (job.sets(), self.wanted(job, choices)?);
        let hosts = self
            .all_computes(job, choices)
            .iter()
            .map(|compute| self.hosts(compute))
            .unique()
            .collect_vec();
        self.count_choices(job, &wanted)
            .into_iter()
            .find_map(|counts| {
                let goals = hosts.iter().filter_map(|hosts| {
                    let remote = |layout: &Layout| {
                        let best_effort = sets
                            .iter()
                            .zip(layout)
                            .filter(|(set, _)| set.physical == Some("bestEffort"));
                        best_effort
                            .flat_map(|(_, on)| on.iter().zip(hosts))
                            .filter(|(_, nodes)| **nodes == 0)
                            .map(|(count, _)| count)
                            .sum::<u64>()
                    };
                    Some((
                        hosts.iter().sum(),
                        occupied(hosts),
                        self.layouts(&sets, &counts, &wanted, hosts)
                            .iter()
                            .map(remote)
                            .min()?,
                    ))
                });
                let (nodes, chassis, remote) = goals.min()?;
                let open = sets
                    .iter()
                    .zip(&counts)
                    .filter(|(set, _)| matches!(set.strategy, Strategy::Scale(_)))
                    .map(|(_, count)| *count)
                    .collect();
                Some((
                    Best {
                        choices: choices.to_vec(),
                        counts: open,
                        nodes,
                        chassis,
                        remote,
                    },
                    counts,
                ))
            })
    }

    pub fn best(&self, job: &Job) -> Option<Best> {
        let mut choices = job
            .choices()
            .into_iter()
            .map(|(_, values)| values)
            .multi_cartesian_product();
        choices
            .find_map(|choices| self.best_with(job, &choices))
            .map(|(best, _)| best)
    }
}

fn occupied(hosts: &[u64]) -> u64 {
    hosts.iter().filter(|&&nodes| nodes > 0).count() as u64
}

pub fn size(set: &Set, count: u64) -> u64 {
    let parts = if matches!(set.strategy, Strategy::Count(_) | Strategy::Scale(_)) {
        count
    } else {
        1
    };
    set.bytes.div_ceil(parts).max(4 * GIB)
}

/// Walks a job's trees in document order, asking `choose` for each open value: its depth and its values, best first.
struct Settler<'a> {
    spread: bool,
    choose: &'a mut dyn FnMut(usize, Vec<u64>) -> u64,
}

impl Settler<'_> {
    fn count(&mut self, depth: usize, (least, most): Span) -> u64 {
        if least == most {
            least
        } else {
            (self.choose)(depth, (least..=most).rev().collect())
        }
    }

    fn parents(&mut self, depth: usize, most: u64) -> u64 {
        (self.choose)(
            depth,
            if self.spread {
                (1..=most).rev().collect()
            } else {
                (1..=most).collect()
            },
        )
    }

    fn shape(&mut self, depth: usize, shape: &Shape) -> Shape {
        let cores = self.count(depth + 1 + usize::from(shape.sockets > 0), shape.cores);
        Shape {
            cores: (cores, cores),
            ..*shape
        }
    }

    fn tree(&mut self, depth: usize, tree: &Tree) -> Option<Plain> {
        Some(match tree {
            Tree::Group {
                rack,
                count,
                exclusive,
                with,
            } => {
                let count = self.count(depth, *count) as usize;
                let with = with
                    .iter()
                    .map(|tree| self.tree(depth + 1, tree))
                    .collect_vec();
                Plain::Groups {
                    rack: *rack,
                    exclusive: *exclusive,
                    each: vec![with.into_iter().collect::<Option<_>>()?; count],
                }
            }
            Tree::Nodes {
                count,
                exclusive,
                shape,
            } => {
                let count = self.count(depth, *count) as usize;
                Plain::Nodes {
                    exclusive: *exclusive,
                    each: vec![self.shape(depth, shape); count],
                }
            }
            Tree::Slots { count, shape } => Plain::Slots {
                count: self.count(depth, *count),
                shape: self.shape(depth, shape),
            },
            Tree::Either(both) => {
                let first = (self.choose)(0, vec![0, 1]) == 0;
                let [one, other] = [&both[0], &both[1]].map(|tree| {
                    self.tree(
                        depth + usize::from(matches!(tree, Tree::Nodes { .. })),
                        tree,
                    )
                });
                (if first { one } else { other })?
            }
            Tree::Across {
                cores,
                balanced,
                chassis,
            } => {
                let nodes = self.parents(depth + 1, *cores);
                let groups = if *chassis {
                    self.parents(depth + 2, 4)
                } else {
                    1
                };
                ((*balanced || cores.is_multiple_of(nodes)) && nodes.is_multiple_of(groups))
                    .then_some(())?;
                let share = |node: u64| cores / nodes + u64::from(node < cores % nodes);
                let of = |group| Plain::Nodes {
                    exclusive: false,
                    each: (group..nodes)
                        .step_by(groups as usize)
                        .map(|node| Shape {
                            cores: (share(node), share(node)),
                            ..Shape::default()
                        })
                        .collect(),
                };
                if *chassis {
                    Plain::Groups {
                        rack: false,
                        exclusive: false,
                        each: (0..groups).map(|group| vec![of(group)]).collect(),
                    }
                } else {
                    of(0)
                }
            }
        })
    }
}

impl Job {
    pub fn sets(&self) -> Vec<&Set> {
        self.file_systems.iter().flatten().collect()
    }

    fn settle(&self, choose: &mut dyn FnMut(usize, Vec<u64>) -> u64) -> Option<Vec<Plain>> {
        let mut settler = Settler {
            spread: self.spread,
            choose,
        };
        self.trees
            .iter()
            .map(|tree| settler.tree(1, tree))
            .collect_vec()
            .into_iter()
            .collect()
    }

    /// The open values in order of priority: each with its place in the document, and its values, best first.
    pub fn choices(&self) -> Vec<(usize, Vec<u64>)> {
        let mut found = Vec::new();
        self.settle(&mut |depth, values| {
            found.push((depth, found.len(), values));
            1
        });
        found
            .into_iter()
            .sorted()
            .map(|(_, place, values)| (place, values))
            .collect()
    }

    fn plain(&self, values: &[u64]) -> Option<Vec<Plain>> {
        let mut in_document = self
            .choices()
            .into_iter()
            .map(|(place, _)| place)
            .zip(values)
            .sorted()
            .map(|(_, value)| *value);
        self.settle(&mut |_, _| in_document.next().unwrap())
    }
}
