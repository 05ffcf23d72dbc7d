//! What a job asks for, from any of its input forms.

pub(crate) mod across;
mod admission;
mod budget;
mod builder;
mod choices;
mod chosen;
mod edit;
mod exclusive;
mod flux;
mod jobspec;
mod layout;
mod lower;
mod restate;
mod settle;
mod tiers;
mod vertex;

pub use builder::RequestBuilder;
pub use choices::{Choice, Preference, Span};
pub use edit::Edit;
pub use layout::OstLayout;

pub use restate::{Restated, Rewrite};
pub use vertex::Vertex;

use crate::Result;
use crate::demand::{Chosen, FileSystem, Filter, Mount};
use crate::syntax::Directive;
use serde_json::Value;
use std::sync::Arc;

/// A job's resources, storage and constraints. Build one with [`RequestBuilder`].
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub name: String,
    resources: Vec<Vertex>,
    choices: Vec<Choice>,
    /// The jobspec as it was given, for its tasks and attributes.
    pub(crate) document: Option<Arc<Value>>,
    origin: restate::Origin,
    task_slots: Vec<Arc<str>>,
    tiers: Vec<tiers::TierConfig>,
    /// From breakdowns or directives.
    pub storage: Vec<FileSystem>,
    pub directives: Vec<Directive>,
    pub mounts: Vec<Arc<Mount>>,
    pub filters: Vec<Arc<Filter>>,
    pub(crate) edits: Vec<Edit>,
    on: Option<Arc<Chosen>>,
    /// On chosen nodes, its storage is not held to Fluxion's charge.
    pub anywhere: bool,
    pub layout: Option<OstLayout>,
    pub(crate) queue: Option<String>,
    admission: Option<Arc<admission::Admission>>,
    renamed_from: Option<String>,
    /// Seconds, if limited.
    pub duration: Option<f64>,
    /// Seconds since the epoch, if R is to have times.
    pub start: Option<f64>,
    /// `across` takes the most parents, not the fewest.
    pub spread: bool,
    /// Predict what Flux does, with this many chunks to a rabbit.
    pub as_flux: Option<u64>,
    /// What the user should know about how it was read.
    pub notes: Vec<String>,
}

impl Request {
    pub fn resources(&self) -> &[Vertex] {
        &self.resources
    }

    /// The same request with another tree.
    pub fn with_resources(&self, mut resources: Vec<Vertex>) -> Result<Self> {
        let mut choices = choices::prepare(&mut resources)?;
        // Whoever chose the nodes has settled the ranges too.
        choices.retain(|choice| self.on.is_none() || choice.preference == Preference::First);
        Ok(Self {
            choices,
            resources,
            ..self.clone()
        })
    }

    /// The same job under another name, with Servers that are named after it.
    pub fn renamed(&self, name: &str) -> Self {
        Self {
            name: name.into(),
            renamed_from: Some(self.name.clone()),
            ..self.clone()
        }
    }
}
