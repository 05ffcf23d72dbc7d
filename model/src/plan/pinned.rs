//! The jobspec that makes stock Flux follow a plan.

use crate::machine::{Cluster, Machine};
use crate::plan::Plan;
use crate::request::across::{self, Shares};
use crate::request::{Request, Vertex};
use itertools::Itertools;
use serde_json::{Map, Value, json};

/// What a version 1 jobspec can say: equal slots, on a number of nodes or anywhere.
struct Shape {
    nodes: Option<u64>,
    exclusive: bool,
    /// For each node, if `nodes` is given.
    slots: u64,
    cores: u64,
    gpus: u64,
}

impl Shape {
    fn vertex(&self, label: &Value) -> Value {
        let mut inside = vec![json!({ "type": "core", "count": self.cores })];
        if self.gpus > 0 {
            inside.push(json!({ "type": "gpu", "count": self.gpus }));
        }
        let slot = json!({ "type": "slot", "count": self.slots, "label": label, "with": inside });
        let Some(nodes) = self.nodes else { return slot };
        let mut node = json!({ "type": "node", "count": nodes, "with": [slot] });
        if self.exclusive {
            node["exclusive"] = true.into();
        }
        node
    }
}

impl Request {
    /// The planned job as version 1, pinned to its nodes; `None` for a plan without compute.
    ///
    /// Where nodes hold unlike shares, each is asked for the smallest one, which they all have.
    pub fn pinned_jobspec(&self, cluster: &Cluster, plan: &Plan) -> Option<Value> {
        let execution = &plan.r.as_ref()?.execution;
        let nslots = execution.nslots.unwrap_or(1);
        let shape = self.version_1_shape(&cluster.machine, plan)?;
        let document = self.document.as_deref().unwrap_or(&Value::Null);
        let mut task = document["tasks"].get(0).cloned().unwrap_or_else(
            || json!({ "command": ["flux", "start"], "slot": "task", "count": { "per_slot": 1 } }),
        );
        let asked = shape.slots * shape.nodes.unwrap_or(1);
        let tasks = match (&task["count"]["per_slot"], &task["count"]["total"]) {
            (Value::Number(each), _) => each.as_u64()?.saturating_mul(nslots),
            (_, Value::Number(total)) => total.as_u64()?,
            _ => self
                .instances_of(
                    task["count"]["per_resource"]["type"].as_str()?,
                    &cluster.machine,
                    plan,
                )?
                .saturating_mul(task["count"]["per_resource"]["count"].as_u64()?),
        };
        task["count"] = if tasks == asked {
            json!({ "per_slot": 1 })
        } else {
            json!({ "total": tasks })
        };
        let top = shape.vertex(&task["slot"]);
        let system = self.pinned_system(document, plan, &execution.nodelist);
        let mut attributes = json!({ "system": system });
        if let Some(user) = document["attributes"].get("user") {
            attributes["user"] = user.clone();
        }
        Some(json!({ "version": 1, "resources": [top], "tasks": [task], "attributes": attributes }))
    }

    /// `attributes.system`, with the plan's hosts as its constraint.
    fn pinned_system(
        &self,
        document: &Value,
        plan: &Plan,
        nodelist: &[String],
    ) -> Map<String, Value> {
        let mut system = document["attributes"]["system"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        system.retain(|key, _| key != "storage" && key != "dw");
        system.insert("duration".into(), self.duration.unwrap_or(0.0).into());
        system.insert("constraints".into(), json!({ "hostlist": nodelist }));
        system.extend(
            self.queue
                .clone()
                .map(|queue| ("queue".into(), queue.into())),
        );
        // create_persistent must run as a job of its own; the plan's tier lists it.
        let tiers = plan
            .tiers
            .iter()
            .flat_map(|tier| &tier.directives)
            .filter(|text| !text.starts_with("#DW create_persistent"));
        let directives = self
            .directives
            .iter()
            .map(ToString::to_string)
            .chain(tiers.cloned())
            .collect_vec();
        if !directives.is_empty() {
            system.insert("dw".into(), directives.into());
        }
        system
    }

    fn instances_of(&self, kind: &str, machine: &Machine, plan: &Plan) -> Option<u64> {
        fn count(siblings: &[Vertex], kind: &str) -> u64 {
            let each = |vertex: &Vertex| {
                vertex
                    .count
                    .least()
                    .saturating_mul(if *vertex.kind == *kind {
                        1
                    } else {
                        count(&vertex.with, kind)
                    })
            };
            siblings.iter().map(each).fold(0, u64::saturating_add)
        }
        Some(
            count(
                &across::expand(self.resolved(&plan.choices), machine, Shares::RoundedDown)?,
                kind,
            )
            .max(1),
        )
    }

    fn version_1_shape(&self, machine: &Machine, plan: &Plan) -> Option<Shape> {
        let execution = &plan.r.as_ref()?.execution;
        let (nodes, nslots) = (plan.node_count(), execution.nslots.unwrap_or(1));
        let exclusive = plan.holds.exclusive.len() == nodes;
        let children = execution.entries.iter().map(|entry| &entry.children);
        let sizes = children.map(|children| (children.core.len(), children.gpu.len()));
        let cores = sizes.clone().map(|size| size.0).min()?;
        let gpus = sizes.clone().map(|size| size.1).min()?;
        let per_slot = |kind| Some(self.instances_of(kind, machine, plan)? / nslots);
        let vertices = || plan.resources.iter().flatten().flat_map(Vertex::walk);
        let has =
            |kind: &str| vertices().any(|vertex| *vertex.kind == *kind && vertex.count.least() > 0);
        let slot_cores = per_slot("core")?.max(1);
        let slot_gpus = if has("gpu") { per_slot("gpu")? } else { 0 };
        let mut needs = plan.placement.nodes.iter().map(|seat| seat.need);
        let even = nslots.is_multiple_of(nodes) && (exclusive || sizes.clone().all_equal());
        // flux-coral2 refuses storage to a job with a slot at the top.
        if !even && !vertices().any(Vertex::is_node) && plan.servers.is_empty() && needs.all_equal()
        {
            return Some(Shape {
                nodes: None,
                exclusive,
                slots: nslots,
                cores: slot_cores,
                gpus: slot_gpus,
            });
        }
        let slots = nslots.div_ceil(nodes).min(cores).max(1);
        let (cores, gpus) = (cores / slots, gpus / slots);
        let (cores, gpus) = if exclusive {
            (cores.min(slot_cores), gpus.min(slot_gpus))
        } else {
            (cores, gpus)
        };
        Some(Shape {
            nodes: Some(nodes),
            exclusive,
            slots,
            cores: cores.max(1),
            gpus,
        })
    }
}
