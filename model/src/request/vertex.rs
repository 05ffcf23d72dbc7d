//! The `resources` tree of a jobspec (RFC 14), with `across`.

use crate::error::{excerpt, refuse};
use crate::syntax::typed;
use crate::syntax::{Count, parse_bool};
use crate::{InputError, Result};
use itertools::Itertools;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use std::sync::Arc;

#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
pub struct Vertex {
    #[serde(rename = "type")]
    pub kind: Arc<str>,
    #[schemars(with = "u64")]
    pub count: Count,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unit: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub label: Option<Arc<str>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exclusive: Option<bool>,
    /// As an `across` parent, its shares may differ by one.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub balanced: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub with: Vec<Vertex>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub across: Option<Box<Vertex>>,
    /// Its place in document order.
    #[serde(skip)]
    pub index: usize,
}

const KEYS: &str =
    "a vertex has type and count, and may have unit, label, exclusive, with, across and balanced";

fn flag(value: &Value) -> Result<bool> {
    parse_bool(&crate::syntax::text_of(value)).ok_or_else(|| {
        InputError::new(
            format!("{} is not a boolean", excerpt(&value.to_string())),
            "write true or false",
        )
    })
}

fn text(value: &Value) -> Result<Arc<str>> {
    value.as_str().map(Arc::from).ok_or_else(|| {
        InputError::new(
            format!("{} is not a string", excerpt(&value.to_string())),
            "write one word, in quotes if it is a number",
        )
    })
}

impl Vertex {
    pub fn new(kind: &str, count: Count, with: Vec<Vertex>) -> Self {
        Self {
            kind: kind.into(),
            count,
            unit: None,
            label: None,
            exclusive: None,
            balanced: false,
            with,
            across: None,
            index: 0,
        }
    }

    /// Whole nodes, as `flux run -N` asks for them.
    pub fn whole_nodes(count: Count) -> Self {
        let slot = Self {
            label: Some("task".into()),
            ..Self::new(
                "slot",
                Count::Fixed(1),
                vec![Self::new("core", Count::Fixed(1), Vec::new())],
            )
        };
        Self {
            exclusive: Some(true),
            ..Self::new("node", count, vec![slot])
        }
    }

    pub fn is_slot(&self) -> bool {
        matches!(&*self.kind, "slot" | "xor_slot")
    }

    pub fn is_node(&self) -> bool {
        matches!(&*self.kind, "node" | "storage_node")
    }

    pub fn is_storage(&self) -> bool {
        matches!(&*self.kind, "storage" | "ssd")
    }

    /// Its `across` parent, as a list of at most one.
    pub(crate) fn parent(&self) -> &[Self] {
        self.across.as_deref().map_or(&[], std::slice::from_ref)
    }

    /// This vertex and all that it names, in document order.
    pub fn walk(&self) -> Box<dyn Iterator<Item = &Self> + '_> {
        Box::new(
            [self].into_iter().chain(
                self.with
                    .iter()
                    .chain(self.across.as_deref())
                    .flat_map(Self::walk),
            ),
        )
    }

    /// Reads a list of vertices.
    pub(crate) fn read_list(value: &Value) -> Result<Vec<Self>> {
        let Value::Array(items) = value else {
            refuse!("{} is not a list of vertices", excerpt(&value.to_string()); "write each vertex as a list item with type and count");
        };
        items
            .iter()
            .enumerate()
            .map(|(index, item)| Self::read(item, false).map_err(|e| e.at(format!("[{index}]"))))
            .collect()
    }

    fn read(value: &Value, is_parent: bool) -> Result<Self> {
        let Value::Object(keys) = value else {
            refuse!("the vertex is not a mapping"; "{KEYS}")
        };
        if let Some(missing) = ["type", "count"]
            .into_iter()
            .find(|key| !keys.contains_key(*key))
        {
            refuse!("the vertex has no {missing}"; "{KEYS}");
        }
        let mut vertex = Self::new("", Count::Fixed(1), Vec::new());
        for (key, value) in keys {
            vertex.set(key, value).map_err(|e| e.at(excerpt(key)))?;
        }
        if vertex.count == Count::Fixed(0) && &*vertex.kind != "gpu" {
            return Err(InputError::new(
                "the count is zero",
                "ask for at least 1, or leave the vertex out",
            )
            .at("count"));
        }
        if vertex.is_slot() && !is_parent && (vertex.label.is_none() || vertex.with.is_empty()) {
            refuse!("a slot needs a label and a `with`"; "add, for example, label: task and with: [{{type: core, count: 1}}]");
        }
        if vertex.balanced && !is_parent {
            refuse!("only an `across` parent can be balanced"; "move `balanced` to the vertex under `across`");
        }
        Ok(vertex)
    }

    fn set(&mut self, key: &str, value: &Value) -> Result<()> {
        match key {
            "type" => self.kind = text(value)?.to_lowercase().into(),
            "count" if value.is_array() => {
                refuse!("a count is not a list"; "write the allowed values as one string, such as \"3,5\", or a range such as \"3-5\"")
            }
            "count" => self.count = typed(value, KEYS)?,
            "unit" => self.unit = Some(text(value)?).filter(|unit| !unit.is_empty()),
            "label" => self.label = Some(text(value)?),
            "exclusive" => self.exclusive = Some(flag(value)?),
            "balanced" => self.balanced = flag(value)?,
            "with" => self.with = Self::read_list(value)?,
            "across" => match crate::syntax::listed(value) {
                [parent] => self.across = Some(Box::new(Self::read(parent, true)?)),
                _ => {
                    refuse!("`across` takes one parent vertex"; "to spread further, give that parent an `across` of its own")
                }
            },
            "id" => {
                refuse!("resources cannot be chosen by id"; "choose nodes with --requires host:NAME or a hostlist constraint")
            }
            _ => refuse!("a vertex has no such key"; "{KEYS}"),
        }
        Ok(())
    }
}

/// In the manner of an RFC 46 shape.
impl std::fmt::Display for Vertex {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(
            f,
            "{}={}{}",
            self.kind,
            self.count,
            self.unit.as_deref().unwrap_or_default()
        )?;
        match &self.with[..] {
            [] => {}
            [only] if self.across.is_none() => write!(f, "/{only}")?,
            several => write!(f, "/[{}]", several.iter().format(";"))?,
        }
        self.across
            .iter()
            .try_for_each(|parent| write!(f, " across {parent}"))
    }
}

impl<'de> Deserialize<'de> for Vertex {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        Self::read(&Value::deserialize(deserializer)?, false).map_err(InputError::into_serde)
    }
}
