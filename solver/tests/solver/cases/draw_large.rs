//! Draws machines that are too large to search exhaustively, and jobs to match.

use super::job::{Job, Shape, Span, Strategy, Tree};
use super::site::{Node, Rabbit, Site};
use super::{Draw, GIB};

/// How many times larger than on a small machine each kind of number is.
#[derive(Clone, Copy)]
struct Factors {
    /// For counts at the top of a job, and for the storage that all its nodes share.
    breadth: u64,
    nodes_in_chassis: u64,
    cores: u64,
    bytes: u64,
}

impl Draw {
    /// A few long runs of like chassis, so that there are more of a kind than a job can touch.
    pub fn large_site(&mut self, most_chassis: u64) -> Site {
        let mut site = Site {
            cap: self.one_in(10).then(|| self.from(4, 20)),
            chassis_per_rack: self.pick(&[2, 3, 4, 8]),
            ..Site::default()
        };
        let (chassis, runs) = (self.from(12, most_chassis), self.from(1, 3));
        let per_socket = self.pick(&[2, 2, 8, 24, 48]);
        for run in 0..runs {
            let has_rabbits = run == 0 || !self.one_in(8);
            self.add_run(&mut site, chassis / runs, per_socket, has_rabbits);
        }
        for _ in 0..self.pick(&[0, 1, 1, 2, 3]) {
            site = self.worsened(&site);
        }
        site
    }

    fn add_run(&mut self, site: &mut Site, length: u64, per_socket: u64, has_rabbits: bool) {
        let nodes = self.pick(&[2, 3, 4, 8, 16]);
        let rabbit = Rabbit {
            capacity: self.bytes(16 * nodes, 60 * nodes),
            fast: !self.one_in(3),
            ..Rabbit::default()
        };
        for _ in 0..length {
            let node = Node::idle(site.rabbits.len(), per_socket);
            site.nodes.extend(vec![node; nodes as usize]);
            site.rabbits.push(has_rabbits.then(|| rabbit.clone()));
        }
    }

    /// Any job, grown so that about `together` such jobs would fill this machine.
    pub fn large_job(&mut self, site: &Site, together: u64) -> Job {
        let mut job = self.any_job(2);
        let factors = self.factors(site, together);
        self.grow(&mut job, factors);
        job
    }

    /// A job of a trace, grown to this machine.
    pub fn large_batch_job(&mut self, site: &Site) -> Job {
        let mut job = self.batch_job();
        let factors = self.factors(site, 2);
        self.grow(
            &mut job,
            Factors {
                cores: 1,
                ..factors
            },
        );
        job
    }

    /// Three to eight sibling slots, which share a node of many cores in very many ways.
    pub fn mpmd_job(&mut self, site: &Site) -> Job {
        let trees = self.sibling_slots(3, 8);
        let mut job = self.job_of(trees, 1);
        let factors = self.factors(site, 2);
        // The smaller the slots, the more ways.
        let cores = self.pick(&[1, 1, factors.cores]);
        self.grow(&mut job, Factors { cores, ..factors });
        job
    }

    fn factors(&mut self, site: &Site, together: u64) -> Factors {
        let most_breadth = 1.max(site.rabbits.len() as u64 / together);
        let capacity = site.rabbits[0].as_ref().unwrap().capacity;
        Factors {
            breadth: self.pick(&[most_breadth, most_breadth, most_breadth.min(3)]),
            nodes_in_chassis: 1.max(site.nodes_in(0).count() as u64 / 2),
            cores: 1.max(site.nodes[0].per_socket / self.pick(&[2, 2, 6])),
            bytes: self.from(1, 1.max(capacity / (30 * GIB))),
        }
    }

    fn grow(&mut self, job: &mut Job, factors: Factors) {
        let breadth = self.from(1, factors.breadth);
        let factors = Factors { breadth, ..factors };
        let are_equal = job.trees.windows(2).all(|pair| pair[0] == pair[1]);
        for tree in &mut job.trees {
            let factor = match tree {
                Tree::Nodes { .. } | Tree::Slots { .. } => breadth * factors.nodes_in_chassis,
                _ => breadth,
            };
            self.grow_tree(tree, factor, factors);
        }
        if are_equal {
            job.trees = vec![job.trees[0].clone(); job.trees.len()];
        }
        for set in job.file_systems.iter_mut().flatten() {
            set.bytes *= factors.bytes;
            if set.label != "ost" || set.follows_nodes() {
                continue;
            }
            let rabbits = self.from(1, breadth);
            set.bytes *= rabbits;
            if let Strategy::Count(count) = &mut set.strategy {
                *count *= rabbits;
            }
        }
    }

    /// Not a plain multiple, so that remainders occur. A fixed count stays fixed.
    fn grown(&mut self, (least, most): Span, factor: u64) -> Span {
        let grown = least * factor - self.from(0, factor - 1);
        (grown, grown + (most - least) * factor)
    }

    fn grow_shape(&mut self, shape: &mut Shape, factors: Factors) {
        shape.cores = self.grown(shape.cores, factors.cores);
        shape.memory *= factors.cores;
        if let Some(space) = &mut shape.space {
            space.gib *= factors.bytes;
        }
    }

    fn grow_tree(&mut self, tree: &mut Tree, factor: u64, factors: Factors) {
        match tree {
            Tree::Group {
                rack, count, with, ..
            } => {
                let (own, inner) = if *rack {
                    (factor.div_ceil(8), 1)
                } else {
                    (factor.div_ceil(2), factors.nodes_in_chassis)
                };
                *count = self.grown(*count, own);
                for tree in with {
                    self.grow_tree(tree, inner, factors);
                }
            }
            Tree::Nodes { count, shape, .. } | Tree::Slots { count, shape } => {
                *count = self.grown(*count, factor);
                self.grow_shape(shape, factors);
            }
            Tree::SlotsOfNodes {
                count,
                nodes,
                space,
            } => {
                *count = self.grown(*count, factor);
                *nodes = self.grown(*nodes, factors.nodes_in_chassis);
                space.gib *= factors.bytes * factors.nodes_in_chassis;
            }
            Tree::Space(space) => space.gib *= factors.bytes * self.from(1, factor),
            Tree::CoresAcross { cores, .. } => *cores *= factor * factors.cores,
            Tree::NodesAcross { nodes, chassis, .. } => {
                *nodes *= factor;
                *chassis = chassis.map(|chassis| chassis * self.from(1, factor));
            }
            Tree::StorageNodes { .. } | Tree::Licenses(_) => {
                unreachable!("extras come after growth")
            }
            Tree::Either(both) => {
                for tree in both.iter_mut() {
                    self.grow_tree(tree, factor, factors);
                }
            }
        }
    }
}
