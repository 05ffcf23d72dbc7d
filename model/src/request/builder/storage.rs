//! A request's storage, from its `#DW` directives or its DirectiveBreakdowns.

use super::workflow::{self, unknown_instance};
use super::{RequestBuilder, blamed};
use crate::demand::{Mount, break_down};
use crate::document::{Document, Kind};
use crate::error::refuse;
use crate::formats::breakdown::Breakdown;
use crate::formats::kube::object_name;
use crate::machine::Site;
use crate::request::Request;
use crate::syntax::{Directive, listed, text_of};
use crate::{InputError, Result};
use itertools::Itertools;
use serde_json::Value;
use std::sync::Arc;

impl RequestBuilder {
    pub(super) fn add_storage(
        &self,
        request: &mut Request,
        site: &Site,
        jobspec: Option<&Document>,
    ) -> Result<()> {
        let attribute = jobspec.map_or(&Value::Null, |document| {
            &document.value["attributes"]["system"]["dw"]
        });
        let in_jobspec = |e: InputError| blamed(jobspec, e.at("attributes.system.dw"));
        let stated = listed(attribute)
            .iter()
            .map(|item| directives(&text_of(item), site).map_err(in_jobspec));
        request.directives = stated
            .chain(self.dw.iter().map(|item| directives(item, site)))
            .flatten_ok()
            .try_collect()?;
        let unchecked = workflow::check_references(request, site)?;
        request.notes.extend(unchecked);
        let mut mounted: Vec<String> = request
            .directives
            .iter()
            .filter(|directive| directive.command == "persistentdw")
            .map(|directive| directive.name().into())
            .collect();
        let is_breakdown = |document: &&Document| document.kind == Kind::Breakdown;
        let breakdowns = self.documents.iter().filter(is_breakdown).collect_vec();
        for (index, document) in breakdowns.iter().enumerate() {
            let breakdown = Breakdown::read(&document.value).map_err(|e| document.blame(e))?;
            mounted.extend(breakdown.mounts().map(|name| name.to_string()));
            let is_new =
                add_breakdown(request, &breakdown, index).map_err(|e| document.blame(e))?;
            request.origin.breakdowns.extend(is_new.then_some(index));
            adopt_directives(&mut request.directives, &breakdown);
        }
        if breakdowns.is_empty() {
            break_down_directives(request, site)?;
        }
        for name in mounted.into_iter().unique() {
            request.mounts.extend(mount(name, site)?);
        }
        Ok(())
    }
}

/// Returns whether the breakdown has a file system that the request lacked.
fn add_breakdown(request: &mut Request, breakdown: &Breakdown, index: usize) -> Result<bool> {
    let name = format!("{}-{index}", object_name(&request.name));
    let Some(mut system) = breakdown.file_system(&name)? else {
        return Ok(false);
    };
    let known = &mut request.storage;
    // Breakdowns of different workflows may ask for one name.
    if known.iter().any(|other| other.name == system.name) && !known.contains(&system) {
        system.name = format!("{}-{index}", system.name).into();
    }
    let is_new = !known.contains(&system);
    if is_new {
        known.push(system);
    }
    Ok(is_new)
}

/// Adds the directives that a breakdown came from. It is what is planned, so they outrank their namesakes.
fn adopt_directives(known: &mut Vec<Directive>, breakdown: &Breakdown) {
    let parsed = |text: &str| text.parse::<Directive>().ok();
    let mounts = breakdown.mounts();
    let mounts = mounts.filter_map(|name| parsed(&format!("persistentdw name={name}")));
    let position = |known: &[Directive], new: &Directive| {
        let is_namesake = |old: &Directive| (old.command, old.name()) == (new.command, new.name());
        known.iter().position(is_namesake)
    };
    if let Some(directive) = breakdown.directive().and_then(parsed) {
        match position(known, &directive) {
            Some(at) => known[at] = directive,
            None => known.push(directive),
        }
    }
    for mount in mounts {
        if position(known, &mount).is_none() {
            known.push(mount);
        }
    }
}

fn break_down_directives(request: &mut Request, site: &Site) -> Result<()> {
    workflow::check_lifetimes(&request.directives, site)?;
    let prefix = object_name(&request.name);
    let numbered = request.directives.iter().enumerate();
    for (index, directive) in numbered.filter(|(_, directive)| directive.takes_storage()) {
        let name = match directive.command {
            "jobdw" => format!("{prefix}-{index}"),
            _ => directive.name().into(),
        };
        let system = break_down(directive, site, &name).map_err(|e| e.at(directive))?;
        request.storage.push(system);
    }
    Ok(())
}

pub(in crate::request) fn directives(item: &str, site: &Site) -> Result<Vec<Directive>> {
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

/// Persistent Lustre is reached over the network, and so confines nothing.
fn mount(name: String, site: &Site) -> Result<Option<Arc<Mount>>> {
    let instance = site
        .instances
        .get(&name)
        .ok_or_else(|| unknown_instance(&name, site))?;
    if let Some(reason) = &instance.unusable {
        refuse!("the persistent file system {name} cannot be mounted: {reason}"; "dump it and its Servers again once it is Active");
    }
    Ok((instance.kind != "lustre").then(|| {
        Arc::new(Mount {
            name,
            counts: instance.counts.clone(),
        })
    }))
}
