//! A change to a request, said in the form that the request had: flags, a jobspec, a breakdown or a workload.

mod filters;
mod shape;
mod storage;
mod tree;

use super::{Edit, Request, RequestBuilder};
use crate::Result;
use crate::document::{Document, Kind};
use crate::machine::Cluster;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::sync::Arc;

/// One thing to write differently.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Rewrite {
    /// The value for a place in a file, such as `resources[0].count`.
    Key {
        file: String,
        path: String,
        value: Value,
    },
    /// A flag's new value, or none to leave the flag out. `old` says which, where it may be repeated.
    Flag {
        flag: String,
        old: Option<String>,
        new: Option<String>,
    },
}

/// How a request was stated.
#[derive(Debug, Clone, Default)]
pub(super) struct Origin {
    builder: Arc<RequestBuilder>,
    /// For each of the request's file systems, which of the builder's breakdowns gave it.
    pub breakdowns: Vec<usize>,
    /// The file and the place of a workload's job, whose keys stand for flags.
    entry: Option<(Arc<str>, Arc<str>)>,
}

impl Origin {
    pub fn of(builder: &RequestBuilder) -> Self {
        Self {
            builder: Arc::new(builder.clone()),
            ..Self::default()
        }
    }

    /// Where the `nth` document of a kind is among the builder's.
    fn position(&self, kind: Kind, nth: usize) -> Option<usize> {
        let documents = self.builder.documents.iter().enumerate();
        let mut alike = documents.filter(|(_, document)| document.kind == kind);
        alike.nth(nth).map(|(position, _)| position)
    }

    fn jobspec(&self) -> Option<(usize, &Value)> {
        let position = self.position(Kind::Jobspec, 0)?;
        Some((position, &self.builder.documents[position].value))
    }
}

/// A request as it stands once some things are written differently.
#[derive(Clone)]
pub struct Restated<'a> {
    original: &'a Request,
    builder: RequestBuilder,
    /// Changes that lie outside the request's own files and flags.
    edits: Vec<Edit>,
    pub rewrites: Vec<Rewrite>,
}

impl Request {
    /// Marks it as a job of a workload, at this place in a document.
    pub(crate) fn listed_at(&mut self, document: &Document, place: &str) {
        self.origin.entry = Some((document.file.clone(), joined(&document.place, place).into()));
    }

    /// The DirectiveBreakdowns that it was given.
    pub(crate) fn breakdowns(&self) -> impl Iterator<Item = &Document> {
        let documents = self.origin.builder.documents.iter();
        documents.filter(|document| document.kind == Kind::Breakdown)
    }

    fn unchanged(&self) -> Restated<'_> {
        Restated {
            original: self,
            builder: (*self.origin.builder).clone(),
            edits: self.edits.clone(),
            rewrites: Vec::new(),
        }
    }
}

impl Restated<'_> {
    /// The request, read anew from what is now written.
    pub fn request(&self, cluster: &Cluster) -> Result<Request> {
        let mut request = self.builder.build(cluster)?;
        request.as_flux = self.original.as_flux;
        request.edits.clone_from(&self.edits);
        Ok(request)
    }

    /// Records what has been done to one of the builder's flags. A workload's job gets `key` instead.
    fn flag(
        &mut self,
        flag: &str,
        (old, new): (Option<String>, Option<String>),
        (key, value): (&str, Value),
    ) {
        self.rewrites.push(match &self.original.origin.entry {
            Some((file, place)) => Rewrite::Key {
                file: file.to_string(),
                path: joined(place, key),
                value,
            },
            None => Rewrite::Flag {
                flag: flag.into(),
                old,
                new,
            },
        });
    }

    /// Writes a value into one of the builder's documents.
    fn set(&mut self, document: usize, path: &str, value: Value) -> Option<()> {
        let document = &mut self.builder.documents[document];
        *entry_at(&mut document.value, path)? = value.clone();
        let path = joined(&document.place, path);
        let (file, path) = match &self.original.origin.entry {
            // A document without a file of its own stands within the workload's job.
            Some((file, place)) if document.file.is_empty() => (file, joined(place, &path)),
            _ => (&document.file, path),
        };
        let file = file.to_string();
        self.rewrites.push(Rewrite::Key { file, path, value });
        Some(())
    }
}

fn joined(outer: &str, inner: &str) -> String {
    let dot = if outer.is_empty() || inner.is_empty() {
        ""
    } else {
        "."
    };
    format!("{outer}{dot}{inner}")
}

/// The value at a path such as `resources[0].unit`, whose last key may be new.
fn entry_at<'a>(value: &'a mut Value, path: &str) -> Option<&'a mut Value> {
    let mut steps = path.split(['.', '[', ']']).filter(|step| !step.is_empty());
    steps.try_fold(value, |value, step| match value {
        Value::Array(items) => items.get_mut(step.parse::<usize>().ok()?),
        Value::Object(keys) => Some(keys.entry(step).or_insert(Value::Null)),
        _ => None,
    })
}
