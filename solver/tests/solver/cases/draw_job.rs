//! Draws jobs for small machines.

use super::Draw;
use super::job::{Job, Set, Shape, Space, Span, Strategy, Tree};

/// Where in a job a tree stands.
#[derive(Clone, Copy, PartialEq)]
enum Under {
    Top,
    Rack,
    Chassis,
}

impl Draw {
    /// With `general`, any tree of compute; otherwise what a version 1 jobspec says, perhaps
    /// under chassis. Its storage is all in breakdowns.
    pub fn job(&mut self, general: bool, most_file_systems: u64) -> Job {
        let trees = if general {
            self.siblings(Under::Top)
        } else {
            vec![self.version_1()]
        };
        self.job_of(trees, most_file_systems)
    }

    /// Anything that the docs accept.
    pub fn any_job(&mut self, most_file_systems: u64) -> Job {
        let mut job = match self.from(0, 11) {
            0..=1 => self.job(false, most_file_systems),
            2..=5 => self.job(true, most_file_systems),
            6 => {
                let trees = self.sibling_slots(2, 4);
                self.job_of(trees, most_file_systems)
            }
            7..=8 => {
                let trees = self.whole_groups();
                self.job_of(trees, most_file_systems)
            }
            _ => self.job_with_space(most_file_systems),
        };
        if self.one_in(7) {
            job.as_flux = Some(self.chunks());
        }
        job
    }

    /// What a trace has: whole nodes, and storage that any rabbit will do for.
    ///
    /// These are the jobs that backfill compares with one another, so as not to try them all.
    pub fn batch_job(&mut self) -> Job {
        let nodes = self.pick(&[1, 1, 1, 2, 2, 3, 4]);
        let file_systems = self.pick(&[0, 1, 1, 1, 2]);
        Job {
            trees: vec![Tree::Nodes {
                count: (nodes, nodes),
                exclusive: true,
                shape: Shape::of_cores(1),
            }],
            file_systems: (0..file_systems).map(|_| self.batch_storage()).collect(),
            ..Job::default()
        }
    }

    fn batch_storage(&mut self) -> Vec<Set> {
        if self.one_in(3) {
            return vec![Set::new("xfs", Strategy::PerCompute, self.bytes(4, 20))];
        }
        let most = self.pick(&[8, 8, 40]);
        let data = Set::new("ost", Strategy::Scale(5), self.bytes(4, most));
        let metadata = Set {
            key: Some("lustre-mgt"),
            ..Set::new("mgtmdt", Strategy::Count(1), self.bytes(4, 5))
        };
        vec![data, metadata]
    }

    pub fn chunks(&mut self) -> u64 {
        self.pick(&[2, 3, 4, 8, 36])
    }

    pub(super) fn job_of(&mut self, trees: Vec<Tree>, most_file_systems: u64) -> Job {
        let file_systems = self.from(0, most_file_systems);
        Job {
            trees,
            file_systems: (0..file_systems).map(|_| self.file_system()).collect(),
            spread: self.one_in(4),
            avoids: self.one_in(8).then(|| self.index(4)),
            ..Job::default()
        }
    }

    pub(super) fn count(&mut self, most: u64, ranges: bool) -> Span {
        let least = self.from(1, most);
        if ranges && self.one_in(4) {
            (least, least + self.from(1, 3))
        } else {
            (least, least)
        }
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
            space: None,
        }
    }

    fn slots(&mut self, most: u64, ranges: bool) -> Tree {
        Tree::Slots {
            count: self.count(most, ranges),
            shape: self.shape(ranges, false),
        }
    }

    fn leaf(&mut self, most: u64, general: bool) -> Tree {
        match self.from(0, 3) {
            0 => self.slots(most + 1, general),
            kind => Tree::Nodes {
                count: self.count(most, general),
                exclusive: kind > 1,
                shape: self.shape(general, general),
            },
        }
    }

    fn version_1(&mut self) -> Tree {
        if !self.one_in(5) {
            return self.leaf(4, false);
        }
        Tree::Group {
            rack: false,
            count: self.count(2, false),
            exclusive: self.one_in(8),
            with: vec![self.leaf(2, false)],
        }
    }

    fn group(&mut self, rack: bool, with: Vec<Tree>) -> Tree {
        Tree::Group {
            rack,
            count: self.count(2, true),
            exclusive: self.one_in(6) != with.is_empty(),
            with,
        }
    }

    fn siblings(&mut self, under: Under) -> Vec<Tree> {
        let mut trees = vec![self.tree(under)];
        if self.one_in(3) {
            trees.push(self.tree(under));
        }
        // All xor_slots among siblings are alternatives of one another.
        trees.dedup_by(|a, b| matches!((a, b), (Tree::Either(_), Tree::Either(_))));
        trees
    }

    fn tree(&mut self, under: Under) -> Tree {
        match (self.from(0, 10), under) {
            (0..=3, Under::Top | Under::Rack) => {
                let rack = under == Under::Top && self.one_in(3);
                let with = self.siblings(if rack { Under::Rack } else { Under::Chassis });
                self.group(rack, with)
            }
            (4, Under::Top) => Tree::CoresAcross {
                cores: self.from(2, 12),
                balanced: self.one_in(2),
                chassis: self.one_in(2),
                balanced_chassis: false,
            },
            (5, Under::Top) => Tree::NodesAcross {
                nodes: self.from(2, 5),
                balanced: self.one_in(2),
                chassis: self.one_in(3).then(|| self.from(1, 3)),
            },
            (6..=7, Under::Top) => self.either(),
            (_, Under::Top) => self.leaf(3, true),
            _ => self.leaf(2, true),
        }
    }

    fn either(&mut self) -> Tree {
        let first = if self.one_in(5) {
            self.group(false, Vec::new())
        } else {
            self.leaf(4, false)
        };
        Tree::Either(Box::new([first, self.leaf(2, true)]))
    }

    /// An MPMD job, whose slots are at times all equal.
    pub(super) fn sibling_slots(&mut self, least: u64, most: u64) -> Vec<Tree> {
        let siblings = self.from(least, most) as usize;
        if self.one_in(4) {
            return vec![self.slots(2, false); siblings];
        }
        (0..siblings).map(|_| self.slots(2, false)).collect()
    }

    fn whole_groups(&mut self) -> Vec<Tree> {
        let rack = self.one_in(3);
        let whole = self.group(rack, Vec::new());
        match self.from(0, 5) {
            0 if !rack => vec![self.group(true, vec![whole])],
            1 => vec![whole, self.leaf(2, false)],
            2 if !rack => vec![self.group(false, Vec::new()), whole],
            _ => vec![whole],
        }
    }

    /// A job with `ssd` or `storage` vertices.
    fn job_with_space(&mut self, most_file_systems: u64) -> Job {
        let mut trees = self.trees_with_space();
        if self.one_in(6) {
            trees.push(Tree::Space(self.space(40)));
        }
        // Breakdowns outrank `ssd` vertices, so most of these jobs go without.
        let file_systems = if self.one_in(4) { most_file_systems } else { 0 };
        let mut job = self.job_of(trees, file_systems);
        if !job.has_nodes() {
            let without_nodes = |sets: &Vec<Set>| !sets.iter().any(Set::follows_nodes);
            job.file_systems.retain(without_nodes);
        }
        job
    }

    fn space(&mut self, most_gib: u64) -> Space {
        Space {
            tier: self.one_in(2),
            gib: self.from(2, most_gib),
            options: None,
        }
    }

    fn trees_with_space(&mut self) -> Vec<Tree> {
        match self.from(0, 11) {
            0..=2 => vec![self.slots_of_nodes()],
            3 => {
                let both = [self.slots_of_nodes(), self.leaf(2, false)];
                vec![Tree::Either(Box::new(both))]
            }
            4..=5 => vec![self.nodes_with_space()],
            6..=8 => self.chassis_with_space(),
            9 => vec![Tree::Space(self.space(90))],
            _ => vec![self.tree(Under::Top), Tree::Space(self.space(70))],
        }
    }

    fn slots_of_nodes(&mut self) -> Tree {
        let least = self.from(1, 2);
        Tree::SlotsOfNodes {
            count: self.count(2, true),
            nodes: (least, least + self.pick(&[0, 0, 1, 3])),
            space: self.space(70),
        }
    }

    fn nodes_with_space(&mut self) -> Tree {
        let space = Space {
            // No node contains an `ssd`, so one here is simply refused.
            tier: !self.one_in(10),
            gib: self.from(2, 20),
            options: None,
        };
        Tree::Nodes {
            count: self.count(3, true),
            exclusive: self.one_in(2),
            shape: Shape {
                space: Some(space),
                ..self.shape(false, false)
            },
        }
    }

    fn chassis_with_space(&mut self) -> Vec<Tree> {
        let mut with = vec![Tree::Space(self.space(40))];
        if !self.one_in(3) {
            with.insert(0, self.leaf(2, true));
        }
        let chassis = self.group(false, with);
        match self.from(0, 5) {
            0 => vec![self.group(true, vec![chassis])],
            1 => vec![chassis, self.leaf(2, false)],
            _ => vec![chassis],
        }
    }

    fn set(&mut self, label: &'static str, strategy: Strategy, least: u64, most: u64) -> Set {
        let mut set = Set::new(label, strategy, self.bytes(least, most));
        set.fast = self.one_in(6);
        if self.one_in(if label.starts_with('m') { 2 } else { 15 }) {
            set.key = Some(self.key());
        }
        if label == "ost" || self.one_in(4) {
            set.physical = match self.from(0, 5) {
                0..=1 => None,
                2..=4 => Some("bestEffort"),
                _ => Some("mandatory"),
            };
        }
        set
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
                let label = self.pick(&["ost", "raw"]);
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
}
