//! The resources that version 1 can ask for: equal slots, on a number of nodes or anywhere.

use super::nodes::Held;
use super::{Job, RunOn, Said};
use crate::demand::NodeNeed;
use crate::request::Vertex;
use crate::request::across::{self, Shares};
use crate::syntax::{counted, gcd};
use itertools::Itertools;
use serde_json::{Value, json};

pub(super) struct Shape {
    nodes: Option<u64>,
    exclusive: bool,
    /// For each node, if `nodes` is given.
    slots: u64,
    /// For each slot.
    cores: u64,
    gpus: u64,
}

impl Shape {
    pub fn total_slots(&self) -> u64 {
        self.slots * self.nodes.unwrap_or(1)
    }

    fn slot(&self, label: &str) -> Value {
        let mut inside = vec![json!({ "type": "core", "count": self.cores })];
        if self.gpus > 0 {
            inside.push(json!({ "type": "gpu", "count": self.gpus }));
        }
        json!({ "type": "slot", "count": self.slots, "label": label, "with": inside })
    }

    fn node(&self, count: u64, label: &str) -> Value {
        let mut node = json!({ "type": "node", "count": count, "with": [self.slot(label)] });
        if self.exclusive {
            node["exclusive"] = true.into();
        }
        node
    }
}

impl Job<'_> {
    pub(super) fn node_count(&self) -> u64 {
        self.computes.len() as u64
    }

    pub(super) fn nslots(&self) -> u64 {
        self.demand.nslots(self.node_count())
    }

    /// The job's only need, if its instances may lie on the job's nodes in any numbers.
    pub(super) fn movable(&self) -> Option<&NodeNeed> {
        let need = self.demand.nodes.iter().exactly_one().ok()?;
        (need.floating && self.demand.groups.is_empty()).then_some(need)
    }

    pub(super) fn shape(&self, has_directives: bool) -> Said<Shape> {
        if self.computes[0].is_whole {
            return Ok(self.whole_nodes());
        }
        let mut shares = self.computes.iter().map(|held| (held.cores, held.gpus));
        let is_even = shares.all_equal();
        let vertices = self.plan.resources.iter().flatten().flat_map(Vertex::walk);
        let is_balanced = vertices.into_iter().any(|vertex| vertex.balanced);
        match self.movable() {
            Some(need) if !is_even => Ok(self.instances(need, has_directives)),
            _ if is_even || is_balanced => Ok(self.largest_share()),
            _ => Err("version 1 asks the same of every node, and the job does not".into()),
        }
    }

    /// The job gets all of each node, so the slots need only fit the smallest.
    fn whole_nodes(&self) -> Shape {
        let least = |of: fn(&Held) -> u64| self.computes.iter().map(of).min().unwrap_or(0);
        let (cores, gpus) = (least(|held| held.cores), least(|held| held.gpus));
        let slots = self.nslots().div_ceil(self.node_count()).min(cores).max(1);
        let asked = |kind| self.instances_of(kind) / self.nslots().max(self.node_count());
        Shape {
            nodes: Some(self.node_count()),
            exclusive: true,
            slots,
            cores: asked("core").min(cores / slots).max(1),
            gpus: asked("gpu").min(gpus / slots),
        }
    }

    /// Every node is asked for the largest share, in as many of its task slots as divide that.
    fn largest_share(&self) -> Shape {
        let most = |of: fn(&Held) -> u64| self.computes.iter().map(of).max().unwrap_or(0);
        let (cores, gpus) = (most(|held| held.cores), most(|held| held.gpus));
        let slots = gcd(self.nslots().div_ceil(self.node_count()), gcd(cores, gpus));
        Shape {
            nodes: Some(self.node_count()),
            exclusive: false,
            slots,
            cores: (cores / slots).max(1),
            gpus: gpus / slots,
        }
    }

    /// A slot for each instance. flux-coral2 refuses any directive to a job with a slot at the top.
    fn instances(&self, need: &NodeNeed, has_directives: bool) -> Shape {
        let (totals, nodes) = (
            need.inside.totals(),
            has_directives.then(|| self.node_count()),
        );
        let each = |kind: &str| totals.get(kind).copied().unwrap_or(0);
        Shape {
            nodes,
            exclusive: false,
            slots: need.count.div_ceil(nodes.unwrap_or(1)),
            cores: each("core").max(1),
            gpus: each("gpu"),
        }
    }

    /// A note on what the shape takes of shared nodes beyond the plan, if it takes more.
    pub(super) fn surplus(&self, shape: &Shape) -> Option<String> {
        let beyond = |each: u64, of: fn(&Held) -> u64, noun| {
            let planned = self.computes.iter().map(of).sum();
            let more = (each * shape.total_slots()).saturating_sub(planned);
            (more > 0).then(|| counted(more, noun))
        };
        let cores = beyond(shape.cores, |held| held.cores, "core");
        let gpus = beyond(shape.gpus, |held| held.gpus, "GPU");
        let more = cores.iter().chain(&gpus).join(" and ");
        (!more.is_empty()).then(|| {
            format!("jobspec.json asks for {more} more than R.json, since version 1 has only equal slots, each with a core")
        })
    }

    /// Cores on the rabbits need a chassis at the top, as `--coral2-rabbit-cores` writes it.
    pub(super) fn top_vertex(&self, shape: &Shape, label: &str) -> Said<Value> {
        let spread = match self.run_on {
            RunOn::PlannedNodes => None,
            RunOn::AnyNodes => self.equal_chassis()?,
        };
        let Some(nodes) = shape.nodes else {
            return Ok(shape.slot(label));
        };
        let Some(rabbit) = self.rabbits.first() else {
            return Ok(match spread {
                Some(chassis) => in_chassis(chassis, &[shape.node(nodes / chassis, label)]),
                None => shape.node(nodes, label),
            });
        };
        let chassis_of = |held: &Held| self.machine.nodes[held.node].chassis;
        let (counts, chassis) = (
            self.computes.iter().counts_by(chassis_of),
            self.rabbits.len(),
        );
        let is_like_the_first = |held: &Held| {
            (held.cores, held.gpus) == (rabbit.cores, 0) && counts.contains_key(&chassis_of(held))
        };
        if counts.len() != chassis
            || !counts.values().all_equal()
            || !self.rabbits.iter().all(is_like_the_first)
        {
            return Err(
                "Flux gives cores on a rabbit only alike in each of the job's chassis".into(),
            );
        }
        let cores = json!({ "type": "core", "count": rabbit.cores, "exclusive": true });
        let with = [
            shape.node(nodes / chassis as u64, label),
            json!({ "type": "storage_node", "count": 1, "with": [cores] }),
        ];
        Ok(in_chassis(chassis as u64, &with))
    }

    /// How many of a type the request names in all, outside the rabbits.
    pub(super) fn instances_of(&self, kind: &str) -> u64 {
        let tree = self.request.resolved(&self.plan.choices);
        let expanded = |shares| across::expand(tree.clone(), self.machine, shares);
        let plain = expanded(Shares::Whole).or_else(|| expanded(Shares::RoundedDown));
        count(&plain.unwrap_or_default(), kind)
    }
}

fn in_chassis(count: u64, with: &[Value]) -> Value {
    json!({ "type": "chassis", "count": count, "with": with })
}

fn count(siblings: &[Vertex], kind: &str) -> u64 {
    let within = |vertex: &Vertex| match &*vertex.kind {
        own if own == kind => 1,
        "storage_node" => 0,
        _ => count(&vertex.with, kind),
    };
    let each = |vertex: &Vertex| vertex.count.least().saturating_mul(within(vertex));
    siblings.iter().map(each).fold(0, u64::saturating_add)
}
