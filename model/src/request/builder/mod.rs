//! Builds a request from files and flags.

mod filters;
pub(super) mod storage;
mod workflow;

use super::jobspec::{Jobspec, name_only_slot};
use super::restate::Origin;
use super::{OstLayout, Request, Vertex, tiers};
use crate::demand::{Chosen, Demand};
use crate::document::{Document, Kind};
use crate::error::refuse;
use crate::machine::{Cluster, Site};
use crate::syntax::{Count, parse_shape};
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
    /// Hostlists of nodes and rabbits that the job stays off.
    pub exclude: Vec<String>,
    pub queue: Option<String>,
    /// In seconds.
    pub duration: Option<f64>,
    /// In seconds since the epoch.
    pub start: Option<f64>,
    /// An R whose nodes are chosen already.
    pub on: Option<Document>,
    /// With `on`: the storage may lie beyond what Fluxion charged the job.
    pub anywhere: bool,
    /// So many OSTs in each Lustre file system.
    pub osts: Option<u64>,
    /// The `scale` of each Lustre file system's OSTs, from 1 to 10.
    pub scale: Option<u64>,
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
        let mut request = Request {
            name: "job".into(),
            origin: Origin::of(self),
            spread: self.spread,
            as_flux: self.as_flux,
            start: self.start,
            anywhere: self.anywhere,
            layout: OstLayout::of(self.osts, self.scale)?,
            ..Request::default()
        };
        let jobspec = self.jobspec(&mut request.notes)?;
        let blame = |error| blamed(jobspec, error);
        let allows_rabbits = match jobspec {
            Some(document) => read_jobspec(document.value.clone(), &mut request).map_err(blame)?,
            None => false,
        };
        request.name = self.name.clone().unwrap_or(request.name);
        request = self.add_resources(request, cluster).map_err(blame)?;
        self.add_storage(&mut request, &cluster.site, jobspec)?;
        let is_whole = jobspec.is_some_and(|document| document.value.get("version").is_some());
        self.add_filters(&mut request, cluster, allows_rabbits, is_whole)
            .map_err(blame)?;
        request.admit(&cluster.site, self.duration.or(request.duration), is_whole);
        if request.resources.is_empty()
            && request.storage.is_empty()
            && request.directives.is_empty()
        {
            refuse!("the request asks for nothing"; "give a jobspec, -N NODES, --shape or --dw");
        }
        request.review(cluster).map_err(blame)?;
        request.check_chosen(cluster)?;
        Ok(request)
    }

    /// The one jobspec among the documents, if there is one.
    fn jobspec(&self, notes: &mut Vec<String>) -> Result<Option<&Document>> {
        let (usable, others): (Vec<_>, Vec<_>) = self
            .documents
            .iter()
            .partition(|document| matches!(document.kind, Kind::Jobspec | Kind::Breakdown));
        for other in others
            .into_iter()
            .unique_by(|other| (&other.file, other.kind))
        {
            // kubectl lists a workflow's other objects beside its breakdowns.
            let is_beside = usable.iter().any(|document| {
                document.file == other.file || (other.in_directory && document.in_directory)
            });
            if !is_beside || !matches!(other.kind, Kind::OtherObject | Kind::Computes) {
                return Err(other.misplaced("a jobspec or a DirectiveBreakdown"));
            }
            notes.push(format!(
                "{}: objects that are neither a jobspec nor a DirectiveBreakdown were passed over",
                other.file
            ));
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
}

impl Request {
    /// Lowers each alternative, which finds the remaining faults, such as an unknown unit, and notes.
    fn review(&mut self, cluster: &Cluster) -> Result<()> {
        let mut is_laid_out = false;
        for spans in self.alternatives().unwrap_or_else(|| vec![self.spans()]) {
            let least = spans.iter().map(|(least, _)| *least).collect_vec();
            let Some(demand) = self.rounded_demand(cluster, &least)? else {
                continue;
            };
            is_laid_out |= OstLayout::bears_on(&demand);
            for note in departure(self, &demand, &cluster.site).into_iter().chain(
                self.budget_notes(&demand, &cluster.machine)
                    .into_iter()
                    .flatten(),
            ) {
                if !self.notes.contains(&note) {
                    self.notes.push(note);
                }
            }
        }
        if self.layout.is_some() && !is_laid_out {
            self.notes.push("the job has no OSTs whose number can be chosen, so the layout that was given is not used".into());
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

/// Where warren and Flux would treat the job differently, and the verdict does not show it.
fn departure(request: &Request, demand: &Demand, site: &Site) -> Option<String> {
    let shares_nodes = demand
        .nodes
        .iter()
        .any(|need| !need.exclusive && !need.on_rabbit);
    match request.as_flux {
        _ if request.on.is_some() => None,
        None if site.node_exclusive && shares_nodes => Some(
            "the site's match policy gives every job whole nodes, which only --as-flux follows"
                .into(),
        ),
        Some(_) if !request.mounts.is_empty() => Some(
            "Flux does not keep a job to the rabbits of the persistent file systems that it mounts"
                .into(),
        ),
        _ => None,
    }
}

/// Returns whether the jobspec has `allow_rabbits`.
fn read_jobspec(mut value: Value, request: &mut Request) -> Result<bool> {
    request.notes.extend(name_only_slot(&mut value));
    let jobspec = Jobspec::read(&value)?;
    request.tiers = tiers::read_configs(&value["attributes"], &jobspec.resources)?;
    request
        .filters
        .extend(jobspec.constraint.into_iter().flat_map(filters::of));
    request.name = jobspec.name.unwrap_or(request.name.clone());
    request.document = Some(Arc::new(value));
    (request.resources, request.task_slots) = (jobspec.resources, jobspec.task_slots);
    (request.duration, request.queue) = (jobspec.duration, jobspec.queue);
    Ok(jobspec.allow_rabbits)
}
