//! The jobspec that makes stock Flux follow a plan.

use crate::machine::{Cluster, Machine};
use crate::plan::Plan;
use crate::request::across::{self, Shares};
use crate::request::{Request, Vertex};
use itertools::Itertools;
use serde_json::{Value, json};

/// What a version 1 jobspec can say: equal slots, on a number of nodes or anywhere.
struct Shape {
    nodes: Option<u64>,
    exclusive: bool,
    /// For each node, if `nodes` is given.
    slots: u64,
    cores: u64,
    gpus: u64,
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
        let mut inside = vec![json!({ "type": "core", "count": shape.cores })];
        inside.extend((shape.gpus > 0).then(|| json!({ "type": "gpu", "count": shape.gpus })));
        let mut top =
            json!({ "type": "slot", "count": shape.slots, "label": task["slot"], "with": inside });
        if let Some(nodes) = shape.nodes {
            top = json!({ "type": "node", "count": nodes, "with": [top] });
            if shape.exclusive {
                top["exclusive"] = true.into();
            }
        }
        let mut system = document["attributes"]["system"]
            .as_object()
            .cloned()
            .unwrap_or_default();
        system.retain(|key, _| key != "storage" && key != "dw");
        system.insert("duration".into(), self.duration.unwrap_or(0.0).into());
        system.insert(
            "constraints".into(),
            json!({ "hostlist": execution.nodelist }),
        );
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
        system.extend((!directives.is_empty()).then(|| ("dw".into(), directives.into())));
        let mut attributes = json!({ "system": system });
        if let Some(user) = document["attributes"].get("user") {
            attributes["user"] = user.clone();
        }
        Some(json!({ "version": 1, "resources": [top], "tasks": [task], "attributes": attributes }))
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
        let sizes = || {
            execution
                .entries
                .iter()
                .map(|entry| (entry.children.core.len(), entry.children.gpu.len()))
        };
        let (cores, gpus) = (
            sizes().map(|size| size.0).min()?,
            sizes().map(|size| size.1).min()?,
        );
        let per_slot = |kind| {
            self.instances_of(kind, machine, plan)
                .map(|total| total / nslots)
        };
        let vertices = || plan.resources.iter().flatten().flat_map(Vertex::walk);
        let has =
            |kind: &str| vertices().any(|vertex| *vertex.kind == *kind && vertex.count.least() > 0);
        let (slot_cores, slot_gpus) = (
            per_slot("core")?.max(1),
            if has("gpu") { per_slot("gpu")? } else { 0 },
        );
        let even = nslots.is_multiple_of(nodes) && (exclusive || sizes().all_equal());
        // flux-coral2 refuses storage to a job with a slot at the top.
        if !even
            && !vertices().any(Vertex::is_node)
            && plan.servers.is_empty()
            && plan
                .placement
                .nodes
                .iter()
                .map(|seat| seat.need)
                .all_equal()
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
