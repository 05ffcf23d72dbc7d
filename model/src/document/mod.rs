//! Documents, recognised by their content.

mod files;
mod list;
mod opened;
mod parse;
mod unread;

pub(crate) use files::display;
pub use files::with_text;
pub use opened::FileId;

use crate::error::refuse;
use crate::formats::jgf::Graph;
use crate::syntax::typed;
use crate::{InputError, Result};
use itertools::Itertools;
use parse::Parsed;
use rayon::prelude::*;
use serde::de::DeserializeOwned;
use serde_json::Value;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// What a document is.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Kind {
    ResourceSet,
    Graph,
    Config,
    Mapping,
    Machine,
    SystemConfiguration,
    Storage,
    Servers,
    Computes,
    Persistent,
    Breakdown,
    Profile,
    Jobspec,
    Plan,
    Pack,
    Workload,
    /// A Kubernetes object that has no bearing on placement.
    OtherObject,
    Unknown,
}

/// One document of a file.
#[derive(Debug, Clone)]
pub struct Document {
    pub file: Arc<str>,
    /// Where it is in a file that holds several.
    pub place: String,
    pub kind: Kind,
    pub value: Value,
    /// It was found in a directory, not named by the user.
    pub in_directory: bool,
    pub(crate) graph: Option<Graph>,
}

const CONFIG_TABLES: [&str; 9] = [
    "bootstrap",
    "resource",
    "queues",
    "policy",
    "rabbit",
    "ingest",
    "job-manager",
    "sched-fluxion-resource",
    "sched-fluxion-qmanager",
];

fn recognise(value: &Value) -> Kind {
    let has = |key: &str| value.get(key).is_some();
    match value["kind"].as_str().map(str::to_lowercase).as_deref() {
        Some("machine") => Kind::Machine,
        Some("plan") => Kind::Plan,
        Some("pack" | "size") => Kind::Pack,
        Some("workload") => Kind::Workload,
        Some("systemconfiguration") => Kind::SystemConfiguration,
        Some("storage") => Kind::Storage,
        Some("servers") => Kind::Servers,
        Some("computes") => Kind::Computes,
        Some("persistentstorageinstance") => Kind::Persistent,
        Some("directivebreakdown") => Kind::Breakdown,
        Some("nnfstorageprofile") => Kind::Profile,
        Some(_) if has("metadata") || has("apiVersion") => Kind::OtherObject,
        _ if has("execution") => Kind::ResourceSet,
        _ if has("resources") || has("tasks") => Kind::Jobspec,
        _ if has("rabbits") || has("computes") => Kind::Mapping,
        _ if has("allocationSets")
            || value["status"]["storage"].get("allocationSets").is_some() =>
        {
            Kind::Breakdown
        }
        _ if value["spec"].get("allocationSets").is_some() => Kind::Servers,
        _ if has("jobs") => Kind::Workload,
        _ if CONFIG_TABLES.into_iter().any(has) => Kind::Config,
        _ => Kind::Unknown,
    }
}

impl Document {
    /// The documents in a text. `file` names it in errors.
    pub fn parse(file: &str, text: &str) -> Result<Vec<Self>> {
        let parsed = parse::documents(text).map_err(|e| e.in_file(file))?;
        let (file, several, mut documents) = (Arc::from(file), parsed.len() > 1, Vec::new());
        for (index, Parsed { value, graph }) in parsed.into_iter().enumerate() {
            let place = if several {
                format!("document {}", index + 1)
            } else {
                String::new()
            };
            let kind = if graph.is_some() && value.get("execution").is_none() {
                Kind::Graph
            } else {
                recognise(&value)
            };
            Self {
                file: Arc::clone(&file),
                place,
                kind,
                value,
                in_directory: false,
                graph,
            }
            .unpack(&mut documents);
        }
        Ok(documents)
    }

    /// A document that is already in memory.
    pub fn from_value(file: &str, value: Value) -> Self {
        Self {
            file: file.into(),
            place: String::new(),
            kind: recognise(&value),
            value,
            in_directory: false,
            graph: None,
        }
    }

    /// Pushes this document or, for a list, its items.
    fn unpack(mut self, documents: &mut Vec<Self>) {
        let item_kind = self.value["kind"]
            .as_str()
            .and_then(|kind| kind.strip_suffix("List"))
            .map(String::from);
        let (key, items) = match &mut self.value {
            Value::Null => return,
            Value::Array(items) => ("", std::mem::take(items)),
            Value::Object(list)
                if item_kind.is_some() || list.get("items").is_some_and(Value::is_array) =>
            {
                (
                    "items",
                    list.get_mut("items")
                        .and_then(Value::as_array_mut)
                        .map(std::mem::take)
                        .unwrap_or_default(),
                )
            }
            _ => return documents.push(self),
        };
        for (index, mut item) in items.into_iter().enumerate() {
            // The API server leaves `kind` off the items of a typed list.
            if let (Value::Object(object), Some(kind)) = (
                &mut item,
                item_kind.as_deref().filter(|kind| !kind.is_empty()),
            ) {
                object.entry("kind").or_insert(kind.into());
            }
            let place = format!(
                "{}{}{key}[{index}]",
                self.place,
                if self.place.is_empty() { "" } else { "." }
            );
            Self {
                file: self.file.clone(),
                place,
                kind: recognise(&item),
                value: item,
                in_directory: false,
                graph: None,
            }
            .unpack(documents);
        }
    }

    /// The documents in these files and directories; `-` is standard input. A file counts once.
    pub fn read(paths: &[impl AsRef<Path>]) -> Result<Vec<Self>> {
        let mut found: Vec<(PathBuf, bool)> = Vec::new();
        for path in paths.iter().map(AsRef::as_ref) {
            if path.is_dir() {
                found.extend(files::listing(path)?.into_iter().map(|file| (file, true)));
            } else {
                found.push((path.to_owned(), false));
            }
        }
        let found: Vec<_> = found
            .into_iter()
            .unique_by(|(path, _)| path.canonicalize().unwrap_or_else(|_| path.clone()))
            .collect();
        let read = |(path, in_directory): &(PathBuf, bool)| {
            let mut documents = with_text(path, |text| {
                // A failed dump leaves an empty file, which must not pass for an idle machine.
                if text.trim().is_empty() {
                    refuse!("the file is empty"; "run the command that wrote it again, or remove it");
                }
                Self::parse(&files::display(path), text)
            })?;
            documents
                .iter_mut()
                .for_each(|document| document.in_directory = *in_directory);
            Ok(documents)
        };
        let each: Vec<Result<_>> = if found.len() > 1 {
            found.par_iter().map(read).collect()
        } else {
            found.iter().map(read).collect()
        };
        each.into_iter().flatten_ok().collect()
    }

    /// Marks an error as one in this document.
    pub fn blame(&self, error: InputError) -> InputError {
        error.at(&self.place).in_file(&self.file)
    }

    pub fn typed<T: DeserializeOwned>(&self, remedy: &str) -> Result<T> {
        typed(&self.value, remedy).map_err(|e| self.blame(e))
    }

    /// The error for a document that has no use where it was given.
    pub fn misplaced(&self, wanted: &str) -> InputError {
        let (what, remedy) = match self.kind {
            Kind::Plan | Kind::Pack => {
                ("a plan", "give it with --busy, or with --plan to check it")
            }
            Kind::Servers | Kind::ResourceSet => (
                "an R or a Servers object",
                "give it with --cluster, --busy or --plan",
            ),
            Kind::Jobspec | Kind::Breakdown => (
                "part of a request",
                "give it as an argument of solve, check or fit",
            ),
            Kind::Workload => ("a workload", "give it to pack, size or replay"),
            Kind::OtherObject | Kind::Computes => (
                "another kind of Kubernetes object",
                "check its `kind`; for a Workflow, give its DirectiveBreakdowns, or its directives with --dw",
            ),
            Kind::Unknown => (
                "not a document that warren reads",
                "check the file's `kind` and its top-level keys",
            ),
            _ => ("part of a machine", "give it with --cluster"),
        };
        self.blame(InputError::new(
            format!("expected {wanted}, but this is {what}"),
            remedy,
        ))
    }
}
