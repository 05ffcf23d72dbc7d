//! Draws machines that are small enough to search exhaustively.

use super::site::{Existing, Node, Rabbit, Site};
use super::{Draw, GIB};

impl Draw {
    /// Chassis of up to three nodes, partly held and partly down.
    pub fn site(&mut self, most_chassis: u64) -> Site {
        let mut site = Site {
            cap: self.one_in(8).then(|| self.from(2, 5)),
            chassis_per_rack: self.pick(&[1, 2, 2, 2, 3]),
            ..Site::default()
        };
        let alike = self.one_in(3);
        for chassis in 0..self.from(2, most_chassis) as usize {
            let (nodes, per_socket) = if alike {
                (2, 2)
            } else {
                (self.nodes_of(chassis), self.pick(&[1, 2, 2, 2, 2, 3]))
            };
            for _ in 0..nodes {
                let node = self.node(Node::idle(chassis, per_socket), alike);
                site.nodes.push(node);
            }
            let has_rabbit = chassis == 0 || nodes == 0 || !self.one_in(12);
            site.rabbits.push(has_rabbit.then(|| self.rabbit(alike)));
        }
        site
    }

    /// As `site`, but at times idle, and at times with a maximum per node.
    pub fn any_site(&mut self, most_chassis: u64) -> Site {
        let mut site = self.site(most_chassis);
        if self.one_in(10) {
            site.maximum = Some((self.pick(&["xfs", "lustre"]), self.from(5, 20)));
        }
        if self.one_in(4) { site.idle() } else { site }
    }

    fn nodes_of(&mut self, chassis: usize) -> u64 {
        if chassis > 0 && self.one_in(20) {
            0
        } else {
            self.from(1, 3)
        }
    }

    fn node(&mut self, mut node: Node, alike: bool) -> Node {
        if !alike && self.one_in(4) {
            self.share(&mut node);
        } else {
            node.whole = self.one_in(7);
        }
        node.down = self.one_in(20);
        node.dead_link = self.one_in(15);
        node
    }

    /// Gives a part of an idle node to other jobs.
    pub(super) fn share(&mut self, node: &mut Node) {
        node.held_cores = [self.from(0, node.per_socket), self.from(0, 1)];
        node.held_memory = self.from(0, node.per_socket);
        node.held_gpus = self.from(0, 1);
        if node.drive > 0 {
            node.held_drive = self.from(0, node.drive);
        }
    }

    fn rabbit(&mut self, alike: bool) -> Rabbit {
        let allocations = self.from(0, 2) * self.from(0, 1);
        Rabbit {
            capacity: if alike { 40 * GIB } else { self.bytes(16, 60) },
            fast: alike || !self.one_in(3),
            down: self.one_in(15),
            existing: (0..allocations).map(|_| self.existing(14)).collect(),
            ..Rabbit::default()
        }
    }

    pub(super) fn existing(&mut self, most_gib: u64) -> Existing {
        Existing {
            bytes: self.bytes(4, most_gib),
            key: self.one_in(3).then(|| self.key()),
            persistent: self.one_in(4),
        }
    }

    /// The same machine with more of it down, or held by jobs.
    pub fn worsened(&mut self, site: &Site) -> Site {
        let mut worse = site.clone();
        let odds = self.pick(&[4, 8, 16, 64]);
        for node in &mut worse.nodes {
            match self.from(0, 4 * odds) {
                0 => node.down = true,
                1 => node.dead_link = true,
                2 => node.whole = true,
                3 if !node.is_held() => self.share(node),
                _ => {}
            }
        }
        for rabbit in worse.rabbits.iter_mut().flatten() {
            match self.from(0, odds) {
                0 => rabbit.down = true,
                1 => rabbit.existing.push(Existing {
                    persistent: false,
                    ..self.existing(4.max(rabbit.free() / GIB))
                }),
                _ => {}
            }
        }
        if let Some(licenses) = &mut worse.licenses {
            licenses.held = self.from(licenses.held, licenses.each);
        }
        worse
    }
}
