//! Another capacity or allocation count, in the directive, vertex, tier, breakdown or profile that gave it.

use super::{Restated, Rewrite};
use crate::demand::{FileSystem, SizedBy, Strategy, Target};
use crate::document::Kind;
use crate::machine::Site;
use crate::request::builder::storage::directives;
use crate::request::{Edit, Request, Vertex, lower};
use crate::syntax::{Bytes, Count, Directive, item_path, listed, text_of};
use itertools::Itertools;
use serde_json::{Value, json};

impl Request {
    /// The capacity of a set as it is written, before slots multiply it or a profile pads it.
    pub fn stated_capacity(&self, system: &FileSystem, set: usize) -> Option<Bytes> {
        match (&system.sized_by, &system.directive) {
            // A directive's capacity is that of its first set; the profile sizes the others.
            (_, Some(_)) if set > 0 => None,
            (Some(SizedBy::Vertex(index)), _) => {
                let mut vertices = self.resources.iter().flat_map(Vertex::walk);
                lower::bytes(vertices.find(|vertex| vertex.index == *index)?).ok()
            }
            (_, Some(directive)) => directive.capacity(),
            (_, None) => Some(system.sets[set].capacity),
        }
    }

    /// The same job with so many GiB as a set's [`Self::stated_capacity`].
    pub fn with_capacity(
        &self,
        systems: &[FileSystem],
        (system, set): (usize, usize),
        gib: u64,
    ) -> Option<Self> {
        let Some(SizedBy::Vertex(index)) = systems[system].sized_by else {
            let bytes = Bytes::GIB * gib;
            return Some(self.edited(Edit::Capacity { system, set, bytes }));
        };
        let mut resources = self.resources.clone();
        let vertex = vertex_at(&mut resources, index)?;
        vertex.count = Count::Fixed(gib);
        // Without a unit it is in GiB already.
        vertex.unit = vertex.unit.as_ref().map(|_| "GiB".into());
        self.with_resources(resources).ok()
    }

    /// What to write for [`Self::with_capacity`].
    pub fn restate_capacity(
        &self,
        site: &Site,
        systems: &[FileSystem],
        owner @ (system, _): (usize, usize),
        gib: u64,
    ) -> Option<Restated<'_>> {
        let (mut restated, bytes) = (self.unchanged(), Bytes::GIB * gib);
        match (&systems[system].sized_by, &systems[system].directive) {
            (Some(SizedBy::Vertex(_)), _) => {
                return self.restate_resources(&self.with_capacity(systems, owner, gib)?);
            }
            (Some(SizedBy::Attribute(tier)), _) => {
                let (jobspec, _) = self.origin.jobspec()?;
                restated.set(
                    jobspec,
                    &format!("{tier}.capacity"),
                    bytes.as_directive().into(),
                )?
            }
            (None, Some(directive)) => restated.set_directive(site, directive, bytes)?,
            (None, None) => restated.set_in_breakdown(owner, "minimumCapacity", bytes.0.into())?,
        }
        Some(restated)
    }

    /// What to write for a set to have so many allocations.
    pub fn restate_count(
        &self,
        site: &Site,
        systems: &[FileSystem],
        owner @ (system, set): (usize, usize),
        count: u64,
    ) -> Option<Restated<'_>> {
        let (found, mut restated) = (&systems[system], self.unchanged());
        if !matches!(found.sets[set].strategy, Strategy::Across { .. }) {
            return None;
        }
        if let (Some(_), Some(Target::Ost)) = (self.layout, found.sets[set].target) {
            // A scale gives no fixed count to change.
            restated.builder.osts.replace(count)?;
            restated.flag(
                "--osts",
                (None, Some(count.to_string())),
                ("osts", count.into()),
            );
            return Some(restated);
        }
        let Some(directive) = &found.directive else {
            restated.set_in_breakdown(owner, "constraints.count", count.into())?;
            return Some(restated);
        };
        let label = &found.sets[set].label;
        let users = systems
            .iter()
            .filter(|other| other.profile == found.profile);
        let sets = users.flat_map(|other| &other.sets);
        // The profile would give the count to the job's other sets of this kind too.
        sets.filter(|other| other.label == *label)
            .exactly_one()
            .ok()?;
        restated
            .rewrites
            .push(in_profile(site, directive, label, count)?);
        restated.edits.push(Edit::Count { system, set, count });
        Some(restated)
    }
}

fn vertex_at(siblings: &mut [Vertex], index: usize) -> Option<&mut Vertex> {
    siblings.iter_mut().find_map(|vertex| {
        if vertex.index == index {
            return Some(vertex);
        }
        let parent = vertex.across.as_deref_mut().map(std::slice::from_mut);
        vertex_at(&mut vertex.with, index).or_else(|| vertex_at(parent?, index))
    })
}

/// `None` for a built-in profile, which nobody can edit.
fn in_profile(site: &Site, directive: &Directive, label: &str, count: u64) -> Option<Rewrite> {
    let named = directive.get("profile");
    let mut profiles = site.profiles.iter();
    let (name, _) = profiles
        .find(|(name, profile)| named.map_or(profile.is_default, |named| named == *name))?;
    let target = if label == "mgtmdt" { "mgtMdt" } else { label };
    Some(Rewrite::Key {
        file: format!("NnfStorageProfile/{name}"),
        path: format!("data.lustreStorage.{target}Options.count"),
        value: count.into(),
    })
}

impl Restated<'_> {
    fn set_in_breakdown(
        &mut self,
        (system, set): (usize, usize),
        key: &str,
        value: Value,
    ) -> Option<()> {
        let origin = &self.original.origin;
        let document = origin.position(Kind::Breakdown, *origin.breakdowns.get(system)?)?;
        let sets = match self.builder.documents[document].value.get("allocationSets") {
            Some(_) => "allocationSets",
            None => "status.storage.allocationSets",
        };
        self.set(document, &format!("{sets}[{set}].{key}"), value)
    }

    /// Replaces the string or the preset that holds a directive with all its directives, that one resized.
    fn set_directive(&mut self, site: &Site, directive: &Directive, bytes: Bytes) -> Option<()> {
        let rewritten = |(index, item): (usize, String)| {
            let mut all = directives(&item, site).ok()?;
            let found = all.iter_mut().find(|other| *other == directive)?;
            *found = directive.clone().with_capacity(bytes);
            Some((index, all.iter().join(" ")))
        };
        let flags = self.builder.dw.iter().cloned();
        if let Some((index, new)) = flags.enumerate().find_map(rewritten) {
            let old = std::mem::replace(&mut self.builder.dw[index], new.clone());
            self.flag(
                "--dw",
                (Some(old), Some(new)),
                ("dw", json!(self.builder.dw)),
            );
            return Some(());
        }
        let (jobspec, value) = self.original.origin.jobspec()?;
        let stated = &value["attributes"]["system"]["dw"];
        let (index, new) = listed(stated)
            .iter()
            .map(text_of)
            .enumerate()
            .find_map(rewritten)?;
        self.set(
            jobspec,
            &item_path("attributes.system.dw", stated, index),
            new.into(),
        )
    }
}
