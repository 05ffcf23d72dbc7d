//! A request with one thing changed, as explanations and `size` try it.

use super::{Request, Vertex};
use crate::Result;
use crate::demand::{AllocationSet, Demand, FileSystem, Strategy, break_down};
use crate::error::refuse;
use crate::machine::Cluster;
use crate::syntax::{Bytes, Count};
use itertools::Itertools;

/// A change to a request's storage. Sets go by their file system and their place in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Edit {
    /// What the user would write, so before any padding.
    Capacity {
        system: usize,
        set: usize,
        bytes: Bytes,
    },
    Count {
        system: usize,
        set: usize,
        count: u64,
    },
    /// One more xfs allocation for each compute node, beside whatever else is charged, unless its size is zero.
    /// The site's maximum for xfs is lifted, since that is what is being chosen.
    AddPerNode(Bytes),
}

impl Edit {
    pub(super) fn apply(self, demand: &mut Demand, cluster: &Cluster) -> Result<()> {
        let (system, index) = match self {
            Self::Capacity { system, set, .. } | Self::Count { system, set, .. } => (system, set),
            Self::AddPerNode(size) => {
                if size > Bytes::ZERO && demand.nodes.iter().any(|need| !need.on_rabbit) {
                    let set = AllocationSet::new("xfs", Strategy::PerCompute, size);
                    demand
                        .file_systems
                        .push(FileSystem::new("added-xfs", vec![set]));
                }
                return Ok(());
            }
        };
        // Another alternative of the request may have other storage.
        let Some(system) = demand.file_systems.get_mut(system) else {
            return Ok(());
        };
        let Some(set) = system.sets.get_mut(index) else {
            return Ok(());
        };
        match (self, &system.directive) {
            (Self::Capacity { bytes, .. }, Some(directive))
                if !matches!(set.strategy, Strategy::PerChassis { .. }) =>
            {
                let directive = (**directive).clone().with_capacity(bytes);
                set.capacity =
                    break_down(&directive, &cluster.site, &system.name)?.sets[index].capacity;
            }
            (Self::Capacity { bytes, .. }, _) => set.capacity = bytes,
            (Self::Count { count, .. }, _) => {
                set.strategy = Strategy::Across {
                    count: Some(count),
                    scale: 10,
                    least: 1,
                }
            }
            (Self::AddPerNode(_), _) => {}
        }
        Ok(())
    }
}

impl Request {
    /// The same job with its storage changed.
    #[doc(hidden)]
    pub fn edited(&self, edit: Edit) -> Self {
        let mut request = self.clone();
        request.edits.push(edit);
        request
    }

    /// The same job with its first equal `across` parent balanced; `None` if it has none to balance.
    pub fn balanced(&self) -> Option<Self> {
        fn balance(siblings: &mut [Vertex]) -> bool {
            siblings.iter_mut().any(|vertex| match &mut vertex.across {
                Some(parent) if parent.walk().all(|link| !link.balanced) => {
                    !std::mem::replace(&mut parent.balanced, true)
                }
                _ => balance(&mut vertex.with),
            })
        }
        let mut resources = self.resources.clone();
        balance(&mut resources).then(|| self.with_resources(resources).ok())?
    }

    /// The vertex that counts the job's nodes or slots: the one at the top, or under its one chassis vertex.
    fn counting(resources: &mut [Vertex]) -> Option<&mut Vertex> {
        resources
            .iter_mut()
            .filter(|top| !top.is_storage())
            .exactly_one()
            .ok()
    }

    /// The job as a total of nodes or slots, and the number of chassis that it names, if it has that form.
    pub fn size(&self) -> Option<(Vertex, Option<u64>)> {
        let mut resources = self.resources.clone();
        let (Some(top), None) = (Self::counting(&mut resources), &self.on) else {
            return None;
        };
        if let Some(parent) = top.across.take_if(|parent| {
            &*parent.kind == "chassis" && parent.across.is_none() && parent.count.fixed().is_some()
        }) {
            return Some((top.clone(), parent.count.fixed()));
        }
        match (
            &*top.kind,
            top.count.fixed(),
            &top.with
                .iter()
                .filter(|child| &*child.kind != "ssd" || self.charges_ssd())
                .collect_vec()[..],
        ) {
            ("chassis", Some(chassis), &[nodes])
                if top.exclusive.is_none() && top.across.is_none() && nodes.across.is_none() =>
            {
                Some((
                    Vertex {
                        count: Count::Fixed(nodes.count.fixed()?.checked_mul(chassis)?),
                        ..nodes.clone()
                    },
                    Some(chassis),
                ))
            }
            _ => Some((top.clone(), None)),
        }
    }

    /// The same job with `total` in place of its top vertex, over so many chassis.
    pub fn resized(&self, mut total: Vertex, chassis: Option<u64>) -> Result<Self> {
        let mut resources = self.resources.clone();
        let is_plain = chassis.is_none() || (total.across.is_none() && &*total.kind != "chassis");
        let (Some(top), true) = (Self::counting(&mut resources), is_plain) else {
            refuse!("--chassis needs a request with one node or slot vertex at the top"; "use -N, or put a chassis vertex in the request");
        };
        match (chassis, total.count.fixed()) {
            (Some(chassis), Some(nodes)) if nodes < chassis => {
                refuse!("{nodes} nodes cannot fill {chassis} chassis"; "ask for at most {nodes} chassis")
            }
            (Some(chassis), Some(nodes)) if nodes.is_multiple_of(chassis) => {
                total = Vertex::new(
                    "chassis",
                    Count::Fixed(chassis),
                    vec![Vertex {
                        count: Count::Fixed(nodes / chassis),
                        ..total
                    }],
                );
            }
            (Some(chassis), _) => {
                total.across = Some(Box::new(Vertex {
                    balanced: true,
                    ..Vertex::new("chassis", Count::Fixed(chassis), Vec::new())
                }))
            }
            (None, _) => {}
        }
        *top = total;
        self.with_resources(resources)
    }

    /// Directives and breakdowns take the place of `ssd` vertices.
    pub(super) fn charges_ssd(&self) -> bool {
        self.storage.is_empty() && self.directives.is_empty()
    }
}
