//! Adds to a drawn machine what only some sites have, and to a drawn job what must suit its machine.

use super::job::{Budget, Job, Persistent, Shape, Space, TierOptions, Tree};
use super::site::{Licenses, QUEUES, Site};
use super::{Draw, GIB};
use itertools::Itertools;

type Extra = fn(&mut Draw, &mut Site);

/// The GiB that each node would get of the first rabbit.
fn gib_per_node(site: &Site) -> u64 {
    let capacity = site.rabbits[0].as_ref().unwrap().capacity;
    4.max(capacity / GIB / site.nodes_in(0).count() as u64)
}

/// About as many chassis as a job should touch.
fn breadth(site: &Site) -> u64 {
    2.max(site.rabbits.len() as u64 / 4)
}

impl Draw {
    /// The same machine, at times with drives, queues, a persistent xfs and so on.
    pub fn equipped(&mut self, mut site: Site) -> Site {
        let extras: [(u64, Extra); 7] = [
            (3, Self::add_drives),
            (5, Self::add_queues),
            (3, Self::add_instance),
            (5, Self::add_rabbit_cores),
            (5, Self::add_licenses),
            (10, Self::add_maximum),
            (10, Self::add_node_limits),
        ];
        for (odds, add) in extras {
            if self.one_in(odds) {
                add(self, &mut site);
            }
        }
        site
    }

    /// A value for each chassis: `usual`, but `other` in one run, so that many stay alike.
    fn by_chassis<T: Copy>(&mut self, site: &Site, usual: T, other: T) -> Vec<T> {
        let mut values = vec![usual; site.rabbits.len()];
        let start = 1 + self.index(values.len());
        let length = self.index(values.len() - start + 1);
        values[start..][..length].fill(other);
        values
    }

    fn add_drives(&mut self, site: &mut Site) {
        let most = 2 * gib_per_node(site);
        let (usual, other) = (self.from(4, most), self.from(0, 1) * self.from(4, most));
        let drives = self.by_chassis(site, usual, other);
        for node in &mut site.nodes {
            node.drive = drives[node.chassis];
            if node.is_held() && !node.whole {
                node.held_drive = self.from(0, node.drive);
            }
        }
    }

    fn add_queues(&mut self, site: &mut Site) {
        let queues = self.by_chassis(site, QUEUES[0], QUEUES[1]);
        for node in &mut site.nodes {
            node.queue = Some(queues[node.chassis]);
        }
        site.default_queue = self.one_in(3).then_some(QUEUES[0]);
    }

    fn add_instance(&mut self, site: &mut Site) {
        let nodes = site.nodes_in(0).count() as u64;
        let (usual, other) = (
            self.from(1, nodes + 1),
            self.from(0, 1) * self.from(1, nodes),
        );
        let counts = self.by_chassis(site, usual, other);
        for (rabbit, count) in site.rabbits.iter_mut().zip(counts) {
            rabbit.iter_mut().for_each(|rabbit| rabbit.mounts = count);
        }
    }

    fn add_rabbit_cores(&mut self, site: &mut Site) {
        let (usual, other) = (self.from(2, 4), self.from(0, 2));
        let cores = self.by_chassis(site, usual, other);
        for (rabbit, cores) in site.rabbits.iter_mut().zip(cores) {
            rabbit.iter_mut().for_each(|rabbit| rabbit.cores = cores);
        }
    }

    fn add_licenses(&mut self, site: &mut Site) {
        let each = self.from(1, 6);
        site.licenses = Some(Licenses {
            rack: self.one_in(2),
            each,
            held: self.from(0, 1) * self.from(0, each),
        });
    }

    fn add_maximum(&mut self, site: &mut Site) {
        let kind = self.pick(&["xfs", "raw", "lustre"]);
        site.maximum = Some((kind, self.from(4, gib_per_node(site))));
    }

    fn add_node_limits(&mut self, site: &mut Site) {
        let least = self.pick(&[0, 0, 0, 2]);
        site.node_limits = Some((least, self.from(2, 2 + site.nodes.len() as u64 / 2)));
    }

    /// The same job, at times with tier options, a directive, or a use for what the site has.
    pub fn extended(&mut self, mut job: Job, site: &Site) -> Job {
        if self.one_in(25) {
            job.trees = vec![self.balanced_chain(site)];
        }
        if site.has_drives() && self.one_in(2) {
            self.add_node_tiers(&mut job.trees, site);
        }
        self.configure_tiers(&mut job);
        if site.has_storage_nodes() && self.one_in(2) {
            self.add_storage_nodes(&mut job, site);
        }
        if site.licenses.is_some() && self.one_in(2) {
            let licenses = Tree::Licenses(self.from(1, 4));
            self.add_tree(&mut job.trees, licenses);
        }
        if self.one_in(6) {
            self.add_tier_without_vertex(&mut job, site);
        }
        if site.has_queues() && self.one_in(2) {
            job.queue = Some(self.pick(&[QUEUES[0], QUEUES[0], QUEUES[1]]));
        }
        self.add_directive(&mut job, site);
        job
    }

    fn tier(&mut self, site: &Site) -> Space {
        Space {
            tier: true,
            gib: self.from(2, gib_per_node(site)),
            options: None,
        }
    }

    fn add_node_tiers(&mut self, trees: &mut [Tree], site: &Site) {
        for tree in trees {
            match tree {
                Tree::Nodes { shape, .. } | Tree::Slots { shape, .. } => {
                    shape.space = Some(self.tier(site))
                }
                Tree::Group { with, .. } => self.add_node_tiers(with, site),
                Tree::Either(both) => self.add_node_tiers(&mut both[..], site),
                _ => {}
            }
        }
    }

    /// Storage for each node needs a job with nodes.
    fn tier_options(&mut self, has_nodes: bool) -> TierOptions {
        let per_node = has_nodes.then_some("per-node");
        TierOptions {
            number: self.from(0, u32::MAX.into()),
            granularity: self.pick(&[
                None,
                per_node,
                per_node,
                Some("per-job"),
                Some("per-workflow"),
            ]),
            striped: self.one_in(3),
            has_vertex: true,
        }
    }

    fn configure_tiers(&mut self, job: &mut Job) {
        let has_nodes = job.has_nodes();
        let is_in_slots =
            job.has(|tree| matches!(tree, Tree::Slots { .. }) && tree.space().is_some());
        for space in job.trees.iter_mut().flat_map(Tree::spaces) {
            if space.tier && self.one_in(2) {
                let mut options = self.tier_options(has_nodes);
                // It would lie on the rabbits, which slots without a node cannot ask for.
                options
                    .granularity
                    .take_if(|granularity| is_in_slots && *granularity == "per-workflow");
                space.options = Some(options);
            }
        }
    }

    fn add_tier_without_vertex(&mut self, job: &mut Job, site: &Site) {
        let mut space = self.tier(site);
        space.options = Some(TierOptions {
            has_vertex: false,
            ..self.tier_options(job.has_nodes())
        });
        if !space.is_per("per-node") {
            space.gib *= self.from(1, 2 * breadth(site));
        }
        job.trees.push(Tree::Space(space));
    }

    /// Beside these trees, or within the first if that is a group with children.
    fn add_tree(&mut self, trees: &mut Vec<Tree>, tree: Tree) {
        match &mut trees[0] {
            Tree::Group { with, .. } if !with.is_empty() && !self.one_in(4) => {
                self.add_tree(with, tree)
            }
            _ => trees.push(tree),
        }
    }

    fn add_storage_nodes(&mut self, job: &mut Job, site: &Site) {
        let most = self.pick(&[1, breadth(site)]);
        let tree = Tree::StorageNodes {
            count: self.count(most, true),
            exclusive: self.one_in(2),
            cores: self.from(1, 3),
        };
        if self.one_in(4) {
            job.trees = vec![tree];
            job.file_systems
                .retain(|sets| !sets.iter().any(|set| set.follows_nodes()));
        } else {
            self.add_tree(&mut job.trees, tree);
        }
    }

    fn add_directive(&mut self, job: &mut Job, site: &Site) {
        if site.has_instance() && self.one_in(2) {
            job.mounts = true;
        } else if self.one_in(12) {
            let lustre = !job.has_nodes() || self.one_in(2);
            let shares = if lustre { 2 * breadth(site) } else { 1 };
            job.creates = Some(Persistent {
                number: self.from(0, u32::MAX.into()),
                lustre,
                gib: self.from(2, shares * gib_per_node(site)),
            });
            // Breakdowns would outrank the directive.
            job.file_systems.clear();
        }
    }

    /// Only one parent of a chain may be balanced.
    fn balanced_chain(&mut self, site: &Site) -> Tree {
        let nodes = self.from(2, site.nodes.len() as u64 / 2 + 2);
        Tree::CoresAcross {
            cores: nodes * self.from(1, 2 * site.nodes[0].per_socket),
            balanced: false,
            chassis: true,
            balanced_chassis: true,
        }
    }

    /// The job's own storage, on nodes that are chosen already.
    pub fn on_chosen_nodes(&mut self, mut job: Job, site: &Site) -> Job {
        let draws = self.from(1, site.nodes.len() as u64);
        let ranks = (0..draws).map(|_| self.index(site.nodes.len()));
        let ranks = ranks.sorted().dedup().collect_vec();
        let count = ranks.len() as u64;
        let nodes = Tree::Nodes {
            count: (count, count),
            exclusive: true,
            shape: Shape::of_cores(1),
        };
        job.trees.retain(|tree| matches!(tree, Tree::Space(_)));
        job.trees.insert(0, nodes);
        // Mostly with little to spare, since that is what forces stacking.
        let asked: u64 = job
            .sets()
            .iter()
            .map(|set| set.bytes.div_ceil(GIB).max(4))
            .sum();
        let each = asked.div_ceil(count) + self.pick(&[0, 1, 2, gib_per_node(site)]);
        let mut gib = vec![0; site.rabbits.len()];
        for chassis in ranks.iter().map(|&rank| site.nodes[rank].chassis) {
            if site.rabbits[chassis].is_some() {
                gib[chassis] += each;
            }
        }
        let budget = match self.from(0, 3) {
            0 => Budget::Anywhere,
            1 | 2 if gib.iter().any(|&gib| gib > 0) => Budget::Given(gib),
            _ => Budget::Predicted,
        };
        Job {
            budget,
            on: Some(ranks),
            ..job
        }
    }
}
