//! Builds a request from files and flags.

pub(super) mod storage;

use super::jobspec::Jobspec;
use super::restate::Origin;
use super::{Request, Vertex, tiers};
use crate::demand::{Chosen, Filter};
use crate::document::{Document, Kind};
use crate::error::refuse;
use crate::machine::{Cluster, Site};
use crate::syntax::{Constraint, Count, parse_query, parse_shape};
use crate::{InputError, Result};
use itertools::Itertools;
use serde_json::Value;
use std::sync::Arc;

/// The parts of a request, named as the command line names them.
#[derive(Debug, Clone, Default)]
pub struct RequestBuilder {
    /// One jobspec and its DirectiveBreakdowns.
    pub documents: Vec<Document>,
    /// Whole nodes, as in `flux run -N`.
    pub nodes: Option<Count>,
    /// An RFC 46 shape.
    pub shape: Option<String>,
    /// `#DW` directives and preset names.
    pub dw: Vec<String>,
    /// Spread the nodes evenly over this many chassis.
    pub chassis: Option<u64>,
    /// RFC 35 queries.
    pub requires: Vec<String>,
    pub queue: Option<String>,
    /// In seconds.
    pub duration: Option<f64>,
    /// In seconds since the epoch.
    pub start: Option<f64>,
    /// An R whose nodes are chosen already.
    pub on: Option<Document>,
    /// Names the job's objects.
    pub name: Option<String>,
    pub spread: bool,
    /// Predict what Flux does, with this many chunks to a rabbit.
    pub as_flux: Option<u64>,
}

impl RequestBuilder {
    /// Whole nodes.
    pub fn nodes(count: u64) -> Self {
        Self {
            nodes: Some(Count::Fixed(count)),
            ..Self::default()
        }
    }

    /// Adds a `#DW` directive or a preset.
    pub fn dw(mut self, directive: &str) -> Self {
        self.dw.push(directive.into());
        self
    }

    /// Whether it names no resources and no storage.
    pub fn is_empty(&self) -> bool {
        self.documents.is_empty()
            && self.nodes.is_none()
            && self.shape.is_none()
            && self.dw.is_empty()
            && self.on.is_none()
    }

    /// Checks the parts against each other and against the site's queues, presets and profiles.
    pub fn build(&self, cluster: &Cluster) -> Result<Request> {
        let jobspec = self.jobspec()?;
        let blame = |error| blamed(jobspec, error);
        let mut request = Request {
            name: "job".into(),
            origin: Origin::of(self),
            spread: self.spread,
            as_flux: self.as_flux,
            start: self.start,
            ..Request::default()
        };
        if let Some(document) = jobspec {
            read_jobspec(&document.value, &mut request).map_err(blame)?;
        }
        request.name = self.name.clone().unwrap_or(request.name);
        request.duration = self
            .duration
            .or(request.duration)
            .filter(|seconds| *seconds > 0.0 && seconds.is_finite());
        request = self.add_resources(request, cluster).map_err(blame)?;
        self.add_filters(&mut request, &cluster.site)
            .map_err(blame)?;
        self.add_storage(&mut request, &cluster.site, jobspec)?;
        if request.resources.is_empty()
            && request.storage.is_empty()
            && request.directives.is_empty()
        {
            refuse!("the request asks for nothing"; "give a jobspec, -N NODES, --shape or --dw");
        }
        // Lowering finds the remaining faults, such as an unknown unit, in each alternative.
        for spans in request
            .alternatives()
            .unwrap_or_else(|| vec![request.spans()])
        {
            let least = spans.iter().map(|(least, _)| *least).collect_vec();
            request.rounded_demand(cluster, &least).map_err(blame)?;
        }
        request.check_chosen(cluster)?;
        Ok(request)
    }

    /// The one jobspec among the documents, if there is one.
    fn jobspec(&self) -> Result<Option<&Document>> {
        let is_usable = |document: &&Document| {
            matches!(
                document.kind,
                Kind::Jobspec | Kind::Breakdown | Kind::OtherObject | Kind::Computes
            )
        };
        if let Some(stray) = self.documents.iter().find(|document| !is_usable(document)) {
            return Err(stray.misplaced("a jobspec or a DirectiveBreakdown"));
        }
        let jobspecs: Vec<_> = self
            .documents
            .iter()
            .filter(|document| document.kind == Kind::Jobspec)
            .collect();
        if jobspecs.len() + usize::from(self.nodes.is_some()) + usize::from(self.shape.is_some())
            > 1
        {
            refuse!("the request gives its resources twice"; "use one of a jobspec, -N and --shape");
        }
        Ok(jobspecs.first().copied())
    }

    fn add_resources(&self, mut request: Request, cluster: &Cluster) -> Result<Request> {
        let mut resources = std::mem::take(&mut request.resources);
        if self.nodes == Some(Count::Fixed(0)) || self.chassis == Some(0) {
            refuse!("the number of nodes or chassis is zero"; "ask for at least 1");
        }
        resources.extend(self.nodes.clone().map(Vertex::whole_nodes));
        if let Some(shape) = &self.shape {
            resources = parse_shape(shape)
                .and_then(|list| Vertex::read_list(&list))
                .map_err(|e| e.in_file("--shape"))?;
        }
        if let Some(document) = &self.on {
            let chosen = Chosen::read(document, &cluster.machine).map_err(|e| document.blame(e))?;
            if resources.is_empty() {
                resources.push(Vertex::whole_nodes(Count::Fixed(
                    chosen.compute_nodes.max(1),
                )));
            }
            request.on = Some(Arc::new(chosen));
        }
        request = request.with_resources(resources)?;
        match self.chassis {
            None => Ok(request),
            Some(chassis) => {
                let total = request
                    .size()
                    .filter(|(_, named)| named.is_none())
                    .map(|(total, _)| total);
                request.resized(
                    total.unwrap_or_else(|| Vertex::new("chassis", Count::Fixed(1), Vec::new())),
                    Some(chassis),
                )
            }
        }
    }

    fn add_filters(&self, request: &mut Request, site: &Site) -> Result<()> {
        for query in &self.requires {
            let constraint = parse_query(query)
                .and_then(|value| Constraint::from_value(&value))
                .map_err(|e| {
                    InputError {
                        place: String::new(),
                        ..e
                    }
                    .in_file("--requires")
                })?;
            request.filters.extend(filters(constraint));
        }
        let queue = match (&self.queue, &request.queue) {
            (Some(name), _) => Some(name),
            // A submitted jobspec carries its queue's constraint, so it needs no configuration.
            (None, Some(name)) if !site.queues.is_empty() => Some(name),
            _ if request.on.is_none() && !request.resources.is_empty() => {
                site.default_queue.as_ref()
            }
            _ => None,
        };
        if let Some(name) = queue.cloned() {
            let Some(constraint) = site.queues.get(&name).cloned() else {
                let known = if site.queues.is_empty() {
                    "add Flux's queue configuration with --cluster".into()
                } else {
                    format!("use one of {}", site.queues.keys().join(", "))
                };
                refuse!("there is no queue named {name}"; "{known}");
            };
            if constraint != Constraint::Properties(Vec::new()) {
                let repeated = constraint.clone().conjuncts();
                request
                    .filters
                    .retain(|filter| !repeated.contains(&filter.constraint));
                request.filters.push(Arc::new(Filter {
                    title: format!("the queue {name}"),
                    constraint,
                }));
            }
            request.queue = Some(name);
        }
        Ok(())
    }
}

fn blamed(jobspec: Option<&Document>, error: InputError) -> InputError {
    match jobspec {
        Some(document) => document.blame(error),
        None => error,
    }
}

fn filters(constraint: Constraint) -> impl Iterator<Item = Arc<Filter>> {
    constraint.conjuncts().into_iter().map(|constraint| {
        Arc::new(Filter {
            title: format!("the constraint {constraint}"),
            constraint,
        })
    })
}

fn read_jobspec(value: &Value, request: &mut Request) -> Result<()> {
    let Jobspec {
        resources,
        task_slots,
        constraint,
        duration,
        queue,
        name,
    } = Jobspec::read(value)?;
    request.tiers = tiers::read_configs(&value["attributes"], &resources)?;
    request
        .filters
        .extend(constraint.into_iter().flat_map(filters));
    request.name = name.unwrap_or(request.name.clone());
    request.document = Some(Arc::new(value.clone()));
    (
        request.resources,
        request.task_slots,
        request.duration,
        request.queue,
    ) = (resources, task_slots, duration, queue);
    Ok(())
}
