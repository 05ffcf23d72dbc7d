//! Needs that each take nodes of their own within one chassis.

use super::Survey;
use itertools::Itertools;
use warren_model::machine::{ChassisId, NodeId};

/// Every subset of them is tried.
pub const MOST_MATCHED: usize = 6;

/// Which of some leaves each node could serve, and how many nodes each leaf still lacks.
pub struct Matching<'a> {
    survey: &'a Survey<'a>,
    leaves: Vec<usize>,
    lacking: Vec<u64>,
    /// By the leaves that they suit, one bit for each: how many nodes are left.
    nodes: Vec<u64>,
}

impl<'a> Matching<'a> {
    /// For the leaves of a chassis need; `None` if the chassis is no group.
    pub fn new(survey: &'a Survey<'a>, need: usize, chassis: ChassisId) -> Option<Self> {
        let machine = &survey.cluster.machine;
        let group = machine.chassis[chassis].group?;
        let leaves = survey
            .leaves
            .iter()
            .positions(|leaf| leaf.need.parent == Some(need))
            .collect_vec();
        let mut matching = Self {
            lacking: leaves
                .iter()
                .map(|&leaf| survey.leaves[leaf].need.count_in(group, machine))
                .collect(),
            nodes: vec![0; 1 << leaves.len()],
            survey,
            leaves,
        };
        for entry in survey.entries(chassis) {
            let suits = matching.suits(entry.class);
            matching.nodes[suits] += entry.count;
        }
        Some(matching)
    }

    fn suits(&self, class: usize) -> usize {
        let most = &self.survey.classes[class].most;
        self.leaves
            .iter()
            .positions(|&leaf| most[leaf] > 0)
            .map(|bit| 1 << bit)
            .sum()
    }

    pub fn nodes(&self) -> u64 {
        self.lacking.iter().copied().fold(0, u64::saturating_add)
    }

    /// Hall's condition: any of the leaves together have as many nodes that suit one of them as they lack.
    pub fn exists(&self) -> bool {
        (1..self.nodes.len()).all(|some| {
            let lacking = self
                .lacking
                .iter()
                .enumerate()
                .filter(|(bit, _)| some >> bit & 1 == 1);
            let suitable = self
                .nodes
                .iter()
                .enumerate()
                .filter(|(suits, _)| suits & some != 0);
            lacking
                .map(|(_, nodes)| *nodes)
                .fold(0, u64::saturating_add)
                <= suitable.map(|(_, nodes)| nodes).sum()
        })
    }

    /// Each node that is used with its leaf, the earliest nodes first. A matching must exist.
    pub fn assign(mut self, nodes: impl Iterator<Item = (NodeId, usize)>) -> Vec<(NodeId, usize)> {
        let mut assigned = Vec::new();
        for (node, class) in nodes {
            let suits = self.suits(class);
            self.nodes[suits] -= 1;
            for bit in (0..self.leaves.len()).filter(|bit| suits >> bit & 1 == 1) {
                if self.lacking[bit] > 0 {
                    self.lacking[bit] -= 1;
                    if self.exists() {
                        assigned.push((node, self.leaves[bit]));
                        break;
                    }
                    self.lacking[bit] += 1;
                }
            }
        }
        assigned
    }
}
