//! What the cores and the queue of a recorded job mean on the machine that replays it.

use std::sync::Arc;
use warren_model::machine::Hardware;
use warren_model::trace::{Record, Trace};
use warren_model::{Cluster, RequestBuilder, limits};

/// A recorded job's nodes, and the queue that it takes them from.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Compute {
    pub nodes: u64,
    /// What it takes of each node, unless it takes them whole.
    pub part: Option<Part>,
    /// `None` for the site's default.
    pub queue: Option<Arc<str>>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Part {
    cores: u32,
    gpus: u32,
}

impl Compute {
    pub fn scaled(self, factor: f64) -> Self {
        let nodes = ((self.nodes as f64 * factor).round() as u64).clamp(1, limits::COUNT);
        Self { nodes, ..self }
    }

    pub fn builder(&self) -> RequestBuilder {
        let shaped = |Part { cores, gpus }| RequestBuilder {
            shape: Some(match gpus {
                0 => format!("node={}/slot/core={cores}", self.nodes),
                _ => format!("node={}/slot/[core={cores};gpu={gpus}]", self.nodes),
            }),
            ..RequestBuilder::default()
        };
        let whole = || RequestBuilder::nodes(self.nodes);
        RequestBuilder {
            queue: self.queue.as_deref().map(String::from),
            ..self.part.map_or_else(whole, shaped)
        }
    }
}

pub(super) struct Host<'a> {
    cluster: &'a Cluster,
    /// Of the traced machine's nodes where that is known, and else of this one's.
    pub node_cores: u64,
    /// What even the smallest compute node here has.
    least_cores: u64,
    least_gpus: u64,
}

impl<'a> Host<'a> {
    pub fn new(trace: &Trace, cluster: &'a Cluster) -> Self {
        let machine = &cluster.machine;
        let least = |amount: fn(&Hardware) -> u64| {
            let computes = machine.nodes.iter().filter(|node| !node.is_rabbit);
            let amounts = computes.map(|node| amount(&machine.hardware[node.hardware]));
            amounts.min().unwrap_or(0)
        };
        let least_cores = least(|hardware| hardware.cores().len());
        Self {
            cluster,
            node_cores: trace.node_cores.unwrap_or(least_cores),
            least_cores,
            least_gpus: least(|hardware| hardware.gpus().len()),
        }
    }

    pub fn compute(&self, record: &Record) -> Compute {
        Compute {
            nodes: record.nodes,
            part: self.part(record),
            queue: record.queue.as_ref().and_then(|name| self.queue(name)),
        }
    }

    /// A job shares nodes if it had fewer cores than one node has, and leaves some of a node here.
    pub fn part(&self, record: &Record) -> Option<Part> {
        let each = |total: u64| total.div_ceil(record.nodes.max(1));
        let (cores, gpus) = (each(record.cores), each(record.gpus));
        let is_small = (1..self.node_cores).contains(&record.cores);
        (is_small && cores < self.least_cores && gpus <= self.least_gpus).then_some(Part {
            cores: cores as u32,
            gpus: gpus as u32,
        })
    }

    /// The site's queue of this name. `sacct` cuts a long one, and ends it with a plus.
    pub fn queue(&self, name: &Arc<str>) -> Option<Arc<str>> {
        let queues = &self.cluster.site.queues;
        if queues.contains_key(&**name) {
            return Some(name.clone());
        }
        let kept = name.strip_suffix('+')?;
        let mut longer = queues.keys().filter(|queue| queue.starts_with(kept));
        let only = longer.next().filter(|_| longer.next().is_none());
        only.map(|queue| queue.as_str().into())
    }
}
