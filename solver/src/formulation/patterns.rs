//! The columns of a class of nodes: how many have each pattern.

use super::{Formulation, Item, Scope};
use crate::classes::loose::weighted;
use crate::program::{Terms, Var};
use itertools::Itertools;

/// `z[d, q]`, the nodes of a class that have one pattern.
pub struct PatternColumns {
    pub nodes: Var,
    /// By leaf, if the pattern has something spare: the loose instances on all those nodes.
    pub loose: Vec<Var>,
}

/// The nodes of all these patterns.
pub(super) fn nodes_in(patterns: &[PatternColumns]) -> Terms {
    patterns.iter().map(|pattern| (pattern.nodes, 1)).collect()
}

impl Formulation<'_> {
    /// Columns for each pattern of a class of `most` nodes, which supply that pattern's instances.
    pub(super) fn add_patterns(
        &mut self,
        scope: Scope,
        class: usize,
        most: u64,
        place: &str,
    ) -> Vec<PatternColumns> {
        let (survey, mut all) = (self.survey, Vec::new());
        for pattern in &survey.classes[class].patterns {
            let name = || {
                format!(
                    "nodes_of_class{class}{place}_holding_{}",
                    pattern.instances.iter().join("_")
                )
            };
            let nodes = self.program.var(most, 0, name);
            for (leaf, &instances) in survey.leaves.iter().zip(&pattern.instances) {
                if instances > 0 {
                    self.supplies[leaf.job].add(Item::Leaf(leaf.index), scope, nodes, instances);
                }
            }
            self.supplies[0].nodes.push((nodes, 1));
            let loose = pattern
                .spare
                .as_ref()
                .map(|spare| self.add_loose(scope, class, spare, nodes));
            all.push(PatternColumns {
                nodes,
                loose: loose.unwrap_or_default(),
            });
        }
        all
    }

    /// `weights . loose instances <= most * z[d, q]`, for each row that one such node obeys.
    fn add_loose(&mut self, scope: Scope, class: usize, spare: &[u64], nodes: Var) -> Vec<Var> {
        let (demand, bins) = (self.tasks[0].demand, self.survey.bins(class, spare));
        let mut columns = Vec::new();
        for (leaf, (need, &most)) in demand.nodes.iter().zip(&bins.most).enumerate() {
            let total = demand.total(need).saturating_mul(self.survey.copies);
            // The tie keeps out instances that nothing asks for, which would have to be dealt out too.
            columns.push(
                self.program
                    .var(if most > 0 { total } else { 0 }, 1, String::new),
            );
            self.supplies[0].add(Item::Leaf(leaf), scope, columns[leaf], 1);
        }
        let cuts = self.settings.cuts.iter().filter(|cut| cut.spare == spare);
        for (weights, most) in bins
            .rows()
            .chain(cuts.map(|cut| (cut.weights.clone(), cut.most)))
        {
            self.program.bound_by(
                &weighted(&columns, weights),
                most,
                &[(nodes, 1)],
                String::new,
            );
        }
        columns
    }
}
