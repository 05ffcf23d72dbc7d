//! Builds a request from files and flags.

use super::jobspec::Jobspec;
use super::{Request, Vertex, tiers};
use crate::demand::Chosen;
use crate::demand::break_down;
use crate::demand::{Filter, Mount};
use crate::document::{Document, Kind};
use crate::error::refuse;
use crate::formats::breakdown::Breakdown;
use crate::formats::kube::object_name;
use crate::machine::{Cluster, Site};
use crate::syntax::Directive;
use crate::syntax::{Constraint, Count, parse_query, parse_shape};
use crate::syntax::{listed, text_of};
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
        let blame = |error| {
            jobspecs
                .iter()
                .fold(error, |error, document| document.blame(error))
        };
        let mut request = Request {
            name: "job".into(),
            spread: self.spread,
            as_flux: self.as_flux,
            start: self.start,
            ..Request::default()
        };
        if let Some(document) = jobspecs.first() {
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
        self.add_storage(&mut request, cluster, jobspecs.first().copied())?;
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
            resources.extend(
                resources
                    .is_empty()
                    .then(|| Vertex::whole_nodes(Count::Fixed(chosen.compute_nodes.max(1)))),
            );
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
        // A submitted jobspec carries its queue's constraint, so it needs no configuration.
        let submitted = request.queue.clone().filter(|_| !site.queues.is_empty());
        let by_default = site
            .default_queue
            .clone()
            .filter(|_| request.on.is_none() && !request.resources.is_empty());
        if let Some(name) = self.queue.clone().or(submitted).or(by_default) {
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

    fn add_storage(
        &self,
        request: &mut Request,
        cluster: &Cluster,
        jobspec: Option<&Document>,
    ) -> Result<()> {
        let site = &cluster.site;
        let attribute = jobspec.map_or(&Value::Null, |document| {
            &document.value["attributes"]["system"]["dw"]
        });
        let in_jobspec = |e: InputError| {
            jobspec
                .iter()
                .fold(e.at("attributes.system.dw"), |e, document| {
                    document.blame(e)
                })
        };
        let stated = listed(attribute)
            .iter()
            .map(|item| directives(&text_of(item), site).map_err(in_jobspec));
        request.directives = stated
            .chain(self.dw.iter().map(|item| directives(item, site)))
            .flatten_ok()
            .try_collect()?;
        let prefix = object_name(&request.name);
        let mut mounted: Vec<String> = request
            .directives
            .iter()
            .filter(|directive| directive.command == "persistentdw")
            .map(|directive| directive.name().into())
            .collect();
        let breakdowns: Vec<_> = self
            .documents
            .iter()
            .filter(|document| document.kind == Kind::Breakdown)
            .collect();
        for (index, document) in breakdowns.iter().enumerate() {
            let breakdown = Breakdown::read(&document.value).map_err(|e| document.blame(e))?;
            mounted.extend(breakdown.mounts().map(|name| name.to_string()));
            if let Some(mut system) = breakdown
                .file_system(&format!("{prefix}-{index}"))
                .map_err(|e| document.blame(e))?
            {
                // Breakdowns of different workflows may ask for one name.
                if request
                    .storage
                    .iter()
                    .any(|other| other.name == system.name)
                    && !request.storage.contains(&system)
                {
                    system.name = format!("{}-{index}", system.name).into();
                }
                if !request.storage.contains(&system) {
                    request.storage.push(system);
                    request.directives.extend(
                        breakdown
                            .directive()
                            .filter(|_| attribute.is_null() && self.dw.is_empty())
                            .and_then(|text| text.parse().ok()),
                    );
                }
            }
        }
        if breakdowns.is_empty() {
            check_together(&request.directives, site)?;
            for (index, directive) in request
                .directives
                .iter()
                .enumerate()
                .filter(|(_, directive)| directive.takes_storage())
            {
                let name = if directive.command == "jobdw" {
                    format!("{prefix}-{index}")
                } else {
                    directive.name().into()
                };
                request
                    .storage
                    .push(break_down(directive, site, &name).map_err(|e| e.at(directive))?);
            }
        }
        for name in mounted.into_iter().unique() {
            request.mounts.extend(mount(name, site)?);
        }
        Ok(())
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

fn directives(item: &str, site: &Site) -> Result<Vec<Directive>> {
    match site.presets.get(item.trim()) {
        Some(preset) if preset.iter().all(|text| text.trim().is_empty()) => {
            refuse!("the preset {item} is empty"; "give it a #DW directive in `rabbit.presets`")
        }
        Some(preset) => preset
            .iter()
            .map(|text| {
                Directive::parse_all(text).map_err(|e| e.in_file(format!("the preset {item}")))
            })
            .flatten_ok()
            .collect(),
        None => Directive::parse_all(item),
    }
}

/// The rules that nnf-sos holds a workflow's directives to as a whole.
fn check_together(directives: &[Directive], site: &Site) -> Result<()> {
    if let Some(name) = directives
        .iter()
        .filter(|directive| directive.takes_storage())
        .map(Directive::name)
        .duplicates()
        .next()
    {
        refuse!("two directives are named {name}"; "give each its own name");
    }
    for directive in directives {
        let (command, name) = (directive.command, directive.name());
        if matches!(command, "create_persistent" | "destroy_persistent") && directives.len() > 1 {
            refuse!("{command} must be a job's only directive"; "plan it by itself, and give that plan to later jobs with --busy");
        }
        match (command, site.instances.contains_key(name)) {
            ("create_persistent", true) => {
                refuse!("a persistent file system named {name} exists already"; "choose another name")
            }
            ("destroy_persistent", false) => return Err(unknown_instance(name, site)),
            _ => {}
        }
    }
    Ok(())
}

fn unknown_instance(name: &str, site: &Site) -> InputError {
    let known = if site.instances.is_empty() {
        String::new()
    } else {
        format!(
            "use one of {}, or ",
            site.instances.keys().take(10).join(", ")
        )
    };
    InputError::new(
        format!("there is no persistent file system named {name}"),
        format!("{known}add its PersistentStorageInstance and Servers with --cluster"),
    )
}

/// Persistent Lustre is reached over the network, and so confines nothing.
fn mount(name: String, site: &Site) -> Result<Option<Arc<Mount>>> {
    let instance = site
        .instances
        .get(&name)
        .ok_or_else(|| unknown_instance(&name, site))?;
    if let Some(reason) = &instance.unusable {
        refuse!("the persistent file system {name} cannot be mounted: {reason}"; "dump it and its Servers again once it is Active");
    }
    Ok((!instance.is_lustre).then(|| {
        Arc::new(Mount {
            name,
            counts: instance.counts.clone(),
        })
    }))
}
