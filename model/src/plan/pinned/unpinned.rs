//! What a jobspec must say for itself once no list of nodes says it.

use super::{Job, Said};
use crate::machine::Site;
use crate::syntax::Constraint;
use itertools::Itertools;
use serde_json::Value;

impl Job<'_> {
    /// The request's constraints, but for its queue's, which Flux adds.
    pub(super) fn own_constraint(&self, site: &Site) -> Option<Value> {
        let queue = self.request.queue.as_ref();
        let queue = queue.and_then(|name| site.queues.get(name));
        let terms = self.request.filters.iter().map(|filter| &filter.constraint);
        let own = terms.filter(|term| queue.is_none_or(|queue| queue.nodes != **term));
        let own = own.cloned().collect_vec();
        (!own.is_empty()).then(|| Constraint::And(own).to_value())
    }

    /// Refuses what only the choice of nodes gave the job.
    pub(super) fn check_any_nodes_do(&self) -> Said<()> {
        let computes = self.machine.nodes.iter().filter(|node| !node.is_rabbit);
        let pools = self.plan.holds.pools.iter().map(|hold| &*hold.kind);
        let insides = self.demand.nodes.iter().map(|need| &need.inside);
        let domains = insides.flat_map(|inside| &inside.domains);
        match pools.chain(domains.map(|need| &*need.kind)).next() {
            Some(kind) if !computes.map(|node| node.hardware).all_equal() => Err(format!(
                "version 1 cannot ask for {kind}, and the machine's nodes are not all alike"
            )),
            _ => Ok(()),
        }
    }

    /// The chassis that the job's nodes are spread over, if it names any.
    pub(super) fn equal_chassis(&self) -> Said<Option<u64>> {
        let is_beneath = self.demand.nodes.iter().all(|need| need.parent.is_some());
        let chassis = self.computes.iter();
        let counts = chassis.counts_by(|held| self.machine.nodes[held.node].chassis);
        let is_even = is_beneath && counts.values().all_equal();
        let is_filled = |count| counts.len() as u64 == count;
        match &self.demand.groups[..] {
            [] => Ok(None),
            [need]
                if &*need.kind == "chassis"
                    && !need.exclusive
                    && is_even
                    && is_filled(need.count) =>
            {
                Ok(Some(need.count))
            }
            _ => Err("Flux groups nodes only as equal numbers in shared chassis".into()),
        }
    }
}
