//! A resource tree as an RFC 46 shape that reads back as the same tree.

use crate::request::Vertex;
use crate::syntax::Count;
use itertools::Itertools;
use serde_json::json;

pub(super) fn spell(tree: &[Vertex]) -> String {
    let vertices = tree.iter().flat_map(Vertex::walk);
    list(
        tree,
        vertices.filter(|vertex| vertex.is_slot()).count() == 1,
    )
}

fn list(siblings: &[Vertex], has_one_slot: bool) -> String {
    let spelt = |each| vertex(each, has_one_slot);
    match siblings {
        [only] => spelt(only),
        several => format!("[{}]", several.iter().map(spelt).join(";")),
    }
}

fn vertex(vertex: &Vertex, has_one_slot: bool) -> String {
    let mut text = word(&vertex.kind);
    if vertex.count != Count::Fixed(1) {
        text += &format!("={}", vertex.count);
    }
    let items = items(vertex);
    let is_implied = has_one_slot && items == ["default"];
    if !items.is_empty() && !is_implied {
        text += &format!("{{{}}}", items.join(","));
    }
    if !vertex.with.is_empty() {
        text += &format!("/{}", list(&vertex.with, has_one_slot));
    }
    text
}

/// What stands in braces. A slot's label comes first, without a key.
fn items(vertex: &Vertex) -> Vec<String> {
    let label = vertex.label.as_deref().map(|label| match vertex.is_slot() {
        true => word(label),
        false => format!("label:{}", word(label)),
    });
    let items = [
        label,
        vertex
            .unit
            .as_ref()
            .map(|unit| format!("unit:{}", word(unit))),
        vertex
            .exclusive
            .map(|is| if is { "+x" } else { "-x" }.into()),
        vertex
            .across
            .as_ref()
            .map(|to| format!("across:{}", json!(to))),
    ];
    items.into_iter().flatten().collect()
}

/// A name, in quotes if it would be read as anything else.
fn word(name: &str) -> String {
    let is_plain = name.starts_with(|c: char| c.is_ascii_alphabetic())
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
        && !["true", "false", "null"].contains(&name);
    if is_plain {
        name.into()
    } else {
        format!("\"{name}\"")
    }
}
