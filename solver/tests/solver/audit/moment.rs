//! A machine with some plans on it, for warren and for the referee.

use crate::answers::number_in;
use crate::cases::GIB;
use crate::cases::site::{Existing, Node, Site};
use warren_model::Cluster;
use warren_model::machine::{Allocation, ChassisId, Holding, Share};

pub struct Moment<'a> {
    pub base: &'a Cluster,
    pub held: Vec<&'a Holding>,
    /// The chassis whose rabbits are out.
    pub lost: Vec<usize>,
}

fn add_share(node: &mut Node, share: &Share) {
    for core in share.cores.iter() {
        node.held_cores[(u64::from(core) / node.per_socket) as usize] += 1;
    }
    node.held_gpus += share.gpus.len();
    node.held_memory += share.pools.iter().sum::<u64>() / GIB;
}

impl Moment<'_> {
    pub fn cluster(&self) -> Cluster {
        let mut cluster = self.base.clone();
        for &holding in &self.held {
            cluster.take(holding.clone());
        }
        for rabbit in &self.lost {
            cluster.set_down(&format!("rabbit{rabbit}")).unwrap();
        }
        cluster
    }

    /// `base` is the site that the cluster was made from.
    pub fn site(&self, base: &Site) -> Site {
        let mut site = base.without_rabbits(&self.lost);
        for holding in &self.held {
            for node in holding.whole_nodes.iter().flat_map(|nodes| nodes.nodes()) {
                site.nodes[node.index()].whole = true;
            }
            for (node, share) in &holding.shared_nodes {
                add_share(&mut site.nodes[node.index()], share);
            }
            for allocation in &holding.allocations {
                self.add_allocation(&mut site, allocation);
            }
            self.add_fences(&mut site, holding);
        }
        site
    }

    fn number_of(&self, chassis: ChassisId) -> usize {
        number_in(&self.base.machine.chassis_name(chassis))
    }

    fn add_allocation(&self, site: &mut Site, allocation: &Allocation) {
        let has = |key: &&str| allocation.keys.iter().any(|held| **held == **key);
        let existing = Existing {
            bytes: allocation.size.0,
            key: ["lustre-mgt", ""].into_iter().find(has),
            persistent: false,
        };
        for &(chassis, count) in &allocation.counts {
            let rabbit = site.rabbits[self.number_of(chassis)].as_mut().unwrap();
            rabbit.existing.extend(vec![existing; count as usize]);
        }
    }

    /// To other jobs, an exclusive group is one whose nodes are held and whose rabbits are down.
    fn add_fences(&self, site: &mut Site, holding: &Holding) {
        let machine = &self.base.machine;
        for id in machine.chassis.indices() {
            let mut around = machine.lineage(machine.group_of(id).unwrap());
            if !around.any(|group| holding.groups.contains(&group)) {
                continue;
            }
            let chassis = self.number_of(id);
            for node in site.nodes.iter_mut().filter(|node| node.chassis == chassis) {
                node.whole = true;
            }
            if let Some(rabbit) = &mut site.rabbits[chassis] {
                (rabbit.down, rabbit.set_aside) = (true, rabbit.capacity);
            }
        }
    }
}
