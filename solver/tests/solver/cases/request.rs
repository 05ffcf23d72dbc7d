//! A job as warren's own input.

use super::job::{Job, Set, Shape, Space, Span, Strategy, Tree};
use itertools::Itertools;
use serde_json::{Value, json};
use std::fmt;
use warren_model::document::Document;
use warren_model::{Cluster, Request, RequestBuilder};

fn count((least, most): Span) -> Value {
    if least == most {
        least.into()
    } else {
        json!({ "min": least, "max": most })
    }
}

impl Space {
    fn vertex(self) -> Value {
        json!({ "type": if self.tier { "storage" } else { "ssd" }, "count": self.gib })
    }
}

impl Shape {
    fn vertices(&self) -> Vec<Value> {
        let mut cores = json!({ "type": "core", "count": count(self.cores) });
        if self.sockets > 0 {
            cores = json!({
                "type": "socket", "count": self.sockets, "exclusive": false, "with": [cores],
            });
        }
        let mut vertices = vec![cores];
        if self.memory > 0 {
            vertices.push(json!({ "type": "memory", "count": self.memory, "unit": "GiB" }));
        }
        vertices.push(json!({ "type": "gpu", "count": self.gpus }));
        vertices.extend(self.space.map(Space::vertex));
        vertices
    }
}

/// Writes trees as vertices, with a label of its own for each slot.
#[derive(Default)]
struct Writer {
    slots: u32,
}

impl Writer {
    fn siblings(&mut self, trees: &[Tree]) -> Vec<Value> {
        trees.iter().flat_map(|tree| self.tree(tree)).collect()
    }

    fn slot(&mut self, span: Span, with: Vec<Value>) -> Value {
        self.slots += 1;
        let label = format!("slot{}", self.slots);
        json!({ "type": "slot", "label": label, "count": count(span), "with": with })
    }

    fn alternative(&mut self, tree: &Tree) -> Value {
        let mut vertex = self.tree(tree).remove(0);
        if vertex["type"] != "slot" {
            vertex = self.slot((1, 1), vec![vertex]);
        }
        vertex["type"] = "xor_slot".into();
        vertex
    }

    fn group(&mut self, rack: bool, span: Span, exclusive: bool, with: &[Tree]) -> Value {
        let kind = if rack { "rack" } else { "chassis" };
        let mut vertex = json!({ "type": kind, "count": count(span) });
        if !with.is_empty() {
            vertex["with"] = self.siblings(with).into();
        }
        // A group without children is exclusive by default.
        if !(with.is_empty() && exclusive) {
            vertex["exclusive"] = exclusive.into();
        }
        vertex
    }

    fn tree(&mut self, tree: &Tree) -> Vec<Value> {
        vec![match *tree {
            Tree::Group {
                rack,
                count,
                exclusive,
                ref with,
            } => self.group(rack, count, exclusive, with),
            Tree::Nodes {
                count: span,
                exclusive,
                shape,
            } => json!({
                "type": "node", "count": count(span), "exclusive": exclusive,
                "with": shape.vertices(),
            }),
            Tree::Slots { count, shape } => self.slot(count, shape.vertices()),
            Tree::SlotsOfNodes {
                count: span,
                nodes,
                space,
            } => {
                let nodes = json!({ "type": "node", "count": count(nodes) });
                self.slot(span, vec![nodes, space.vertex()])
            }
            Tree::Space(space) => space.vertex(),
            Tree::CoresAcross {
                cores,
                balanced,
                chassis,
            } => {
                let mut nodes = parents("node", None, balanced);
                if chassis {
                    nodes["across"] = parents("chassis", None, false);
                }
                json!({ "type": "core", "count": cores, "across": nodes })
            }
            Tree::NodesAcross {
                nodes,
                balanced,
                chassis,
            } => json!({
                "type": "node", "count": nodes, "across": parents("chassis", chassis, balanced),
            }),
            Tree::Either(ref both) => {
                return both.iter().map(|tree| self.alternative(tree)).collect();
            }
        }]
    }
}

fn parents(kind: &str, count: Option<u64>, balanced: bool) -> Value {
    let count = count.map_or("1+".into(), Value::from);
    json!({ "type": kind, "count": count, "balanced": balanced })
}

fn allocation_set(set: &Set) -> Value {
    let (strategy, mut constraints) = match set.strategy {
        Strategy::PerCompute => ("AllocatePerCompute", json!({})),
        Strategy::PerServer => ("AllocatePerServer", json!({})),
        Strategy::Single => ("AllocateSingleServer", json!({})),
        Strategy::Count(count) => ("AllocateAcrossServers", json!({ "count": count })),
        Strategy::Scale(scale) => ("AllocateAcrossServers", json!({ "scale": scale })),
        Strategy::PerChassis { .. } => unreachable!("only a vertex asks for this"),
    };
    if let Some(key) = set.key {
        constraints["colocation"] = json!([{ "type": "exclusive", "key": key }]);
    }
    if set.fast {
        constraints["labels"] = json!(["tier=fast"]);
    }
    json!({
        "allocationStrategy": strategy,
        "label": set.label,
        "minimumCapacity": set.bytes,
        "constraints": constraints,
    })
}

fn breakdown(sets: &[Set]) -> Value {
    let location = |(index, set): (usize, &Set)| {
        Some(json!({
            "access": [{ "type": "physical", "priority": set.physical? }],
            "reference": { "fieldPath": format!("servers.spec.allocationSets[{index}]") },
        }))
    };
    let locations = sets.iter().enumerate().filter_map(location).collect_vec();
    json!({
        "kind": "DirectiveBreakdown",
        "status": {
            "ready": true,
            "storage": { "allocationSets": sets.iter().map(allocation_set).collect_vec() },
            "compute": { "constraints": { "location": locations } },
        },
    })
}

impl Job {
    fn jobspec(&self) -> Value {
        json!({ "resources": Writer::default().siblings(&self.trees) })
    }

    fn breakdowns(&self) -> Vec<Value> {
        let file_systems = self.file_systems.iter();
        file_systems.map(|sets| breakdown(sets)).collect()
    }

    fn requires(&self) -> Vec<String> {
        let avoided = self.avoids.iter();
        avoided.map(|rank| format!("-rank:{rank}")).collect()
    }

    /// As a job of a workload file.
    pub fn entry(&self) -> Value {
        json!({
            "jobspec": self.jobspec(),
            "breakdowns": self.breakdowns(),
            "requires": self.requires(),
            "spread": self.spread,
        })
    }

    pub fn request(&self, cluster: &Cluster) -> Request {
        let documents = [self.jobspec()].into_iter().chain(self.breakdowns());
        let builder = RequestBuilder {
            documents: documents
                .map(|value| Document::from_value("job", value))
                .collect(),
            requires: self.requires(),
            spread: self.spread,
            as_flux: self.as_flux,
            ..RequestBuilder::default()
        };
        builder.build(cluster).unwrap()
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job: {}", self.entry())?;
        if let Some(chunks) = self.as_flux {
            write!(f, " --as-flux --chunks {chunks}")?;
        }
        Ok(())
    }
}
