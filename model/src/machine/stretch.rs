//! Nodes that are handled as one, so that the cost of a plan follows its chassis and not its nodes.

use super::{Machine, Node, NodeId};
use crate::syntax::hostlist;
use index_vec::IndexVec;
use std::ops::{Range, RangeInclusive};

/// One or more nodes in a row that differ only in their ranks and in the numbers in their names.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Stretch {
    first: NodeId,
    count: u32,
}

impl From<NodeId> for Stretch {
    fn from(first: NodeId) -> Self {
        Self { first, count: 1 }
    }
}

impl Stretch {
    #[inline]
    pub fn first(self) -> NodeId {
        self.first
    }

    #[inline]
    pub fn count(self) -> u64 {
        self.count.into()
    }

    #[inline]
    pub fn ids(self) -> Range<NodeId> {
        self.first..NodeId::from_raw(self.first.raw() + self.count)
    }

    #[inline]
    pub fn nodes(self) -> impl Iterator<Item = NodeId> + Clone {
        (self.first.raw()..self.first.raw() + self.count).map(NodeId::from_raw)
    }

    /// Its first `count` nodes, or one at least, and those that are left.
    #[inline]
    pub fn split(self, count: u64) -> (Self, Option<Self>) {
        let count = count.clamp(1, self.count()) as u32;
        let rest = Self {
            first: NodeId::from_raw(self.first.raw() + count),
            count: self.count - count,
        };
        (Self { count, ..self }, (rest.count > 0).then_some(rest))
    }
}

fn follows(before: &Node, node: &Node) -> bool {
    let build = |node: &Node| (node.hardware, node.group, node.chassis, node.is_rabbit);
    build(before) == build(node)
        && node.rank.checked_sub(before.rank) == Some(1)
        && before.properties == node.properties
        && hostlist::follows(&before.name, &node.name)
}

/// For each node, the length of the longest stretch that begins with it.
pub(super) fn lengths(nodes: &IndexVec<NodeId, Node>) -> IndexVec<NodeId, u32> {
    let mut lengths = vec![1; nodes.len()];
    for (at, pair) in nodes.raw.windows(2).enumerate().rev() {
        if follows(&pair[0], &pair[1]) {
            lengths[at] += lengths[at + 1];
        }
    }
    lengths.into()
}

impl Machine {
    /// The longest stretch that begins with a node.
    #[inline]
    pub fn stretch_from(&self, first: NodeId) -> Stretch {
        let count = self.stretches[first];
        Stretch { first, count }
    }

    /// The stretch with one more node, if that is its next.
    #[inline]
    pub fn extended(&self, stretch: Stretch, node: NodeId) -> Option<Stretch> {
        let count = stretch.count + 1;
        (stretch.ids().end == node && count <= self.stretches[stretch.first])
            .then_some(Stretch { count, ..stretch })
    }

    /// The first node of a stretch, which stands for them all.
    #[inline]
    pub fn like(&self, stretch: Stretch) -> &Node {
        &self.nodes[stretch.first]
    }

    #[inline]
    pub fn ranks(&self, stretch: Stretch) -> RangeInclusive<u32> {
        let first = self.like(stretch).rank;
        first..=first + (stretch.count - 1)
    }

    pub fn hostlist<S: Into<Stretch>>(&self, nodes: impl IntoIterator<Item = S>) -> String {
        let named = |nodes: Stretch| (&*self.like(nodes).name, nodes.count());
        hostlist::compress_runs(nodes.into_iter().map(|nodes| named(nodes.into())))
    }
}
