//! A job as warren's own input.

use super::job::Budget;
use super::job::{Job, Persistent, Set, Shape, Space, Span, Strategy, TierOptions, Tree};
use super::site::INSTANCE;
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

impl TierOptions {
    fn label(self) -> Value {
        format!("tier{}", self.number).into()
    }
}

impl Persistent {
    fn directive(self) -> String {
        let Self { number, gib, .. } = self;
        let kind = if self.lustre { "lustre" } else { "xfs" };
        format!("#DW create_persistent type={kind} capacity={gib}GiB name=kept{number}")
    }
}

impl Space {
    fn vertex(self) -> Value {
        let kind = if self.tier { "storage" } else { "ssd" };
        let mut vertex = json!({ "type": kind, "count": self.gib });
        if let Some(options) = self.options {
            vertex["label"] = options.label();
        }
        vertex
    }

    fn attribute(self) -> Option<Value> {
        let options = self.options?;
        let mut entry = json!({ "label": options.label() });
        if let Some(granularity) = options.granularity {
            entry["granularity"] = granularity.into();
        }
        if options.striped {
            entry["data-layout"] = "striped".into();
        }
        if !options.has_vertex {
            entry["capacity"] = format!("{}GiB", self.gib).into();
        }
        Some(entry)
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
            Tree::Space(space) if !space.has_vertex() => return Vec::new(),
            Tree::Space(space) => space.vertex(),
            Tree::StorageNodes {
                count: span,
                exclusive,
                cores,
            } => json!({
                "type": "storage_node", "count": count(span), "exclusive": exclusive,
                "with": [{ "type": "core", "count": cores }],
            }),
            Tree::Licenses(count) => json!({ "type": "license", "count": count }),
            Tree::CoresAcross {
                cores,
                balanced,
                chassis,
                balanced_chassis,
            } => {
                let mut nodes = parents("node", None, balanced);
                if chassis {
                    nodes["across"] = parents("chassis", None, balanced_chassis);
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

/// An R with the first core of each of these nodes.
fn resource_set(ranks: &[usize], budget: &Budget) -> Document {
    let ranks = ranks.iter().join(",");
    let execution = json!({
        "R_lite": [{ "rank": ranks, "children": { "core": "0" } }],
        "nodelist": [format!("node[{ranks}]")],
    });
    let mut r = json!({ "version": 1, "execution": execution });
    if let Budget::Given(gib) = budget {
        let vertex = |kind, path: &str| json!({ "type": kind, "paths": { "containment": path } });
        let mut vertices = vec![vertex("cluster", "/c")];
        for (index, gib) in gib.iter().enumerate().filter(|(_, gib)| **gib > 0) {
            let (mut chassis, mut ssd) = (
                vertex("chassis", &format!("/c/{index}")),
                vertex("ssd", &format!("/c/{index}/ssd")),
            );
            chassis["properties"]["rabbit"] = format!("rabbit{index}").into();
            ssd["size"] = (*gib).into();
            vertices.extend([chassis, ssd]);
        }
        let vertices = vertices
            .into_iter()
            .map(|vertex| json!({ "metadata": vertex }));
        r["scheduling"]["graph"]["nodes"] = vertices.collect();
    }
    Document::parse("R", &r.to_string()).unwrap().remove(0)
}

impl Job {
    fn jobspec(&self) -> Value {
        let mut jobspec = json!({ "resources": Writer::default().siblings(&self.trees) });
        let mut trees = self.trees.clone();
        let spaces = trees.iter_mut().flat_map(Tree::spaces);
        let tiers = spaces.filter_map(|space| space.attribute()).collect_vec();
        if !tiers.is_empty() {
            jobspec["attributes"]["storage"] = tiers.into();
        }
        jobspec
    }

    fn directives(&self) -> Vec<String> {
        let mount = self
            .mounts
            .then(|| format!("#DW persistentdw name={INSTANCE}"));
        let creation = self.creates.map(Persistent::directive);
        mount.into_iter().chain(creation).collect()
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
            "dw": self.directives(),
            "queue": self.queue,
        })
    }

    pub fn request(&self, cluster: &Cluster) -> Request {
        self.builder().build(cluster).unwrap()
    }

    pub fn builder(&self) -> RequestBuilder {
        let documents = [self.jobspec()].into_iter().chain(self.breakdowns());
        RequestBuilder {
            documents: documents
                .map(|value| Document::from_value("job", value))
                .collect(),
            requires: self.requires(),
            spread: self.spread,
            as_flux: self.as_flux,
            dw: self.directives(),
            queue: self.queue.map(String::from),
            on: self
                .on
                .as_deref()
                .map(|ranks| resource_set(ranks, &self.budget)),
            anywhere: self.budget == Budget::Anywhere,
            ..RequestBuilder::default()
        }
    }
}

impl fmt::Display for Job {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "job: {}", self.entry())?;
        if let Some(chunks) = self.as_flux {
            write!(f, " --as-flux --chunks {chunks}")?;
        }
        if let Some(ranks) = &self.on {
            write!(f, " --on node{ranks:?}, budget {:?}", self.budget)?;
        }
        Ok(())
    }
}
