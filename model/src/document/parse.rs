//! From text to values: JSON, JSON Lines, YAML streams and TOML.

use super::list::List;
use super::unread::{self, Items};
use crate::formats::jgf::Graph;
use crate::{InputError, Result, limits};
use rayon::prelude::*;
use serde::de::{MapAccess, SeqAccess, Visitor, value::SeqAccessDeserializer};
use serde::{Deserialize, Deserializer};
use serde_json::{Map, Value};

/// A document, with any resource graph taken out: that is too large to hold as a [`Value`].
#[derive(Default)]
pub(crate) struct Parsed {
    pub value: Value,
    pub graph: Option<Graph>,
}

impl<'de> Visitor<'de> for Parsed {
    type Value = Self;

    fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("a mapping or a list")
    }

    fn visit_unit<E>(self) -> std::result::Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> std::result::Result<Self, A::Error> {
        Ok(Self {
            value: Value::deserialize(SeqAccessDeserializer::new(items))?,
            graph: None,
        })
    }

    fn visit_map<A: MapAccess<'de>>(
        mut self,
        mut entries: A,
    ) -> std::result::Result<Self, A::Error> {
        let mut map = Map::new();
        while let Some(key) = entries.next_key::<String>()? {
            if key == "graph" {
                self.graph = Some(entries.next_value()?);
            } else if key == "scheduling" {
                let Self { value, graph } = entries.next_value()?;
                self.graph = graph;
                map.insert(key, value);
            } else if key == "items" {
                map.insert(key, entries.next_value_seed(unread::ITEMS)?);
            } else {
                map.insert(key, entries.next_value()?);
            }
        }
        Ok(Self {
            value: map.into(),
            ..self
        })
    }
}

impl<'de> Deserialize<'de> for Parsed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        deserializer.deserialize_any(Self::default())
    }
}

/// Every document in a text.
pub(crate) fn documents(text: &str) -> Result<Vec<Parsed>> {
    let first = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('#'))
        .unwrap_or_default();
    let is_key = |key: &str| {
        key.trim()
            .bytes()
            .all(|c| c.is_ascii_alphanumeric() || b"._-".contains(&c))
    };
    let is_table = first.starts_with('[')
        && first
            .trim_start_matches(['[', ' '])
            .starts_with(|c: char| c.is_ascii_alphabetic());
    if is_table || first.split_once('=').is_some_and(|(key, _)| is_key(key)) {
        return toml(text);
    }
    if !first.starts_with(['{', '[']) {
        return yaml(text);
    }
    // Flow-style YAML begins like JSON. It is typed by hand, and so is small.
    json(text).or_else(|error| {
        if text.len() < 1 << 20 {
            yaml(text).map_err(|_| error)
        } else {
            Err(error)
        }
    })
}

fn malformed(format: &str, message: &str, line: u64, column: u64) -> InputError {
    let message = message.split(" at line ").next().unwrap_or_default();
    InputError::from_serde(
        message,
        &format!("correct the {format} there, or write the file again"),
    )
    .at(format!("line {line}, column {column}"))
}

fn json(text: &str) -> Result<Vec<Parsed>> {
    let stream = serde_json::Deserializer::from_str(text).into_iter();
    stream
        .collect::<serde_json::Result<_>>()
        .map_err(|e| malformed("JSON", &e.to_string(), e.line() as u64, e.column() as u64))
}

/// The size limit bounds plain content; these bound what aliases and nesting make of it.
fn yaml_options(aliases: usize, depth: usize) -> serde_saphyr::Options {
    serde_saphyr::options! {
    strict_booleans: true,
    with_snippet: false,
    emit_comments: false,
    alias_limits: serde_saphyr::alias_limits! { max_total_replayed_events: limits::ALIAS_EVENTS },
    budget: serde_saphyr::budget! {
        max_depth: depth,
        max_events: usize::MAX,
        max_nodes: usize::MAX,
        max_documents: usize::MAX,
        max_aliases: aliases,
        max_merge_keys: limits::ALIAS_EVENTS,
        max_total_scalar_bytes: limits::TEXT_BYTES as usize,
        enforce_alias_anchor_ratio: false,
    }    }
}

/// `None` unless it is one List whose items stand by themselves. Parsing it whole then says why.
fn yaml_list(text: &str) -> Option<Parsed> {
    let List { frame, pieces } = List::of(text)?;
    let whole = serde_saphyr::from_multiple_with_options(&frame, yaml_options(0, limits::DEPTH));
    let [mut list]: [Parsed; 1] = whole.ok()?.try_into().ok()?;
    let parse = |piece| {
        serde_saphyr::from_str_with_options::<Items>(piece, yaml_options(0, limits::DEPTH - 1)).ok()
    };
    let pieces: Vec<_> = pieces.into_par_iter().map(parse).collect::<Option<_>>()?;
    *list.value.get_mut("items")? = pieces.into_iter().flat_map(|items| items.0).collect();
    Some(list)
}

fn yaml(text: &str) -> Result<Vec<Parsed>> {
    if let Some(list) = yaml_list(text) {
        return Ok(vec![list]);
    }
    serde_saphyr::from_multiple_with_options(
        text,
        yaml_options(limits::ALIAS_EVENTS, limits::DEPTH),
    )
    .map_err(|e| {
        let (line, column) = e.location().map_or((1, 1), |at| (at.line(), at.column()));
        malformed(
            "YAML",
            &e.render_with_formatter(&serde_saphyr::UserMessageFormatter),
            line,
            column,
        )
    })
}

fn toml(text: &str) -> Result<Vec<Parsed>> {
    let value = toml::from_str(text).map_err(|e| {
        let before = text
            .get(..e.span().map_or(0, |span| span.start))
            .unwrap_or_default();
        let column = before
            .rsplit('\n')
            .next()
            .unwrap_or_default()
            .chars()
            .count();
        malformed(
            "TOML",
            e.message(),
            before.matches('\n').count() as u64 + 1,
            column as u64 + 1,
        )
    })?;
    Ok(vec![Parsed { value, graph: None }])
}
