//! A demand's needs on named vertices: what the solver finds, before it becomes documents.

use super::Sizing;
use crate::machine::{ChassisId, GroupId, Share, Stretch};
use crate::syntax::Bytes;
use std::sync::Arc;

/// Each list runs parallel to the demand's list of the same name.
#[derive(Debug, Clone, Default)]
pub struct Placement {
    pub groups: Vec<Vec<GroupId>>,
    /// In order of parent and rank. A last extra list holds the demand's `per_node`.
    pub nodes: Vec<Vec<Seat>>,
    /// A group, the index of its pool, and an amount.
    pub pools: Vec<Vec<(GroupId, usize, u64)>>,
    pub sets: Vec<Layout>,
}

impl Placement {
    /// The chassis that hold its nodes, in order.
    pub fn hosts(&self, machine: &crate::machine::Machine) -> Vec<ChassisId> {
        let mut hosts: Vec<_> = self
            .nodes
            .iter()
            .flatten()
            .map(|seat| machine.like(seat.nodes).chassis)
            .collect();
        hosts.dedup();
        hosts.sort_unstable();
        hosts.dedup();
        hosts
    }

    /// Its nodes, in order.
    pub fn stretches(&self) -> Vec<Stretch> {
        let mut all: Vec<_> = self.nodes.iter().flatten().map(|seat| seat.nodes).collect();
        all.sort_unstable();
        all.dedup();
        all
    }

    /// The number of allocations of each set.
    pub fn counts(&self) -> Vec<u64> {
        self.sets
            .iter()
            .map(|layout| layout.counts.iter().map(|(_, count)| count).sum())
            .collect()
    }
}

/// Instances of one need on each of some nodes. Two seats have the same nodes, or none in common.
#[derive(Debug, Clone)]
pub struct Seat {
    pub nodes: Stretch,
    pub instances: u64,
    pub grant: Arc<Grant>,
}

/// What those instances get.
#[derive(Debug, Clone, Default, PartialEq, Eq, Hash)]
pub struct Grant {
    pub share: Share,
    /// The part of it that lies directly in each slot.
    pub slots: Vec<(usize, Share)>,
}

/// Where the allocations of one set go.
#[derive(Debug, Clone, Default)]
pub struct Layout {
    pub size: Bytes,
    pub counts: Vec<(ChassisId, u64)>,
    /// How the count was arrived at, where the request left it open.
    pub sizing: Option<Sizing>,
}
