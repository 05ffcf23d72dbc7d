//! Another resource tree, as `-N`, `--shape`, `--chassis` or a jobspec's keys.

use super::{Restated, shape};
use crate::request::{Request, Vertex};
use crate::syntax::{item_path, listed, parse_shape};
use serde_json::{Value, json};

impl Request {
    /// What to write for the resources of `changed`.
    pub fn restate_resources(&self, changed: &Self) -> Option<Restated<'_>> {
        let (tree, chassis) = match changed.size() {
            Some((total, Some(chassis))) if self.wants_chassis_flag(changed) => {
                (changed.resized(total, None).ok()?.resources, Some(chassis))
            }
            _ => (changed.resources.clone(), None),
        };
        let mut restated = self.unchanged();
        if let Some((position, jobspec)) = self.origin.jobspec() {
            restated.set_resources(position, &jobspec["resources"], &tree)?;
        } else if let Some(stated) = &self.origin.builder.shape {
            restated.set_shape(stated, &tree)?;
        } else {
            restated.set_nodes(tree.first()?);
        }
        if let Some(chassis) = chassis {
            restated.builder.chassis = Some(chassis);
            let new = Some(chassis.to_string());
            restated.flag("--chassis", (None, new), ("chassis", chassis.into()));
        }
        Some(restated)
    }

    /// A shape can say `across`, but `--chassis` is far easier to read.
    fn wants_chassis_flag(&self, changed: &Self) -> bool {
        let builder = &self.origin.builder;
        let is_across = |request: &Self| request.resources.iter().any(|top| top.across.is_some());
        builder.chassis.is_some()
            || builder.nodes.is_some()
            || (builder.shape.is_some() && is_across(changed) && !is_across(self))
    }
}

impl Restated<'_> {
    fn set_nodes(&mut self, nodes: &Vertex) {
        if self.builder.nodes.as_ref() != Some(&nodes.count) {
            self.builder.nodes = Some(nodes.count.clone());
            let new = Some(nodes.count.to_string());
            self.flag("-N", (None, new), ("nodes", json!(nodes.count)));
        }
    }

    fn set_shape(&mut self, stated: &str, tree: &[Vertex]) -> Option<()> {
        let stated = Vertex::read_list(&parse_shape(stated).ok()?).ok()?;
        let text = shape::spell(tree);
        if text != shape::spell(&stated) {
            self.builder.shape = Some(text.clone());
            self.flag(
                "--shape",
                (None, Some(text.clone())),
                ("shape", text.into()),
            );
        }
        Some(())
    }

    fn set_resources(&mut self, jobspec: usize, written: &Value, tree: &[Vertex]) -> Option<()> {
        let stated = Vertex::read_list(written).ok()?;
        let mut changes = list_changes("resources", written, &stated, tree).into_iter();
        changes.try_for_each(|(path, value)| self.set(jobspec, &path, value))
    }
}

/// Paths, each with its new value.
type Changes = Vec<(String, Value)>;

fn list_changes(path: &str, written: &Value, stated: &[Vertex], new: &[Vertex]) -> Changes {
    if stated.len() != new.len() {
        return vec![(path.into(), json!(new))];
    }
    let vertices = listed(written).iter().zip(stated).zip(new).enumerate();
    vertices
        .flat_map(|(index, ((item, stated), new))| {
            vertex_changes(&item_path(path, written, index), item, stated, new)
        })
        .collect()
}

/// Single keys where the vertex keeps its form, and otherwise the whole of it.
fn vertex_changes(path: &str, written: &Value, stated: &Vertex, new: &Vertex) -> Changes {
    let form = |vertex: &Vertex| {
        let has_parent = vertex.across.is_some();
        json!([vertex.kind, vertex.label, vertex.exclusive, has_parent])
    };
    if form(stated) != form(new) {
        return vec![(path.into(), json!(new))];
    }
    let keys = [
        ("count", json!(stated.count), json!(new.count)),
        ("unit", json!(stated.unit), json!(new.unit)),
        ("balanced", json!(stated.balanced), json!(new.balanced)),
    ];
    let own = keys.into_iter().filter(|(_, old, new)| old != new);
    let own = own.map(|(key, _, new)| (format!("{path}.{key}"), new));
    let lists = [
        ("with", &stated.with[..], &new.with[..]),
        ("across", stated.parent(), new.parent()),
    ];
    let nested = lists.into_iter().flat_map(|(key, stated, new)| {
        list_changes(&format!("{path}.{key}"), &written[key], stated, new)
    });
    own.chain(nested).collect()
}
