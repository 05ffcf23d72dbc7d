//! The rules that nnf-sos holds a workflow's directives to as a whole.

use crate::error::{excerpt, refuse};
use crate::machine::Site;
use crate::request::{Request, Vertex};
use crate::syntax::Directive;
use crate::{InputError, Result};
use itertools::Itertools;
use std::collections::BTreeSet;

/// The rules on making and destroying file systems, which a breakdown shows to have been met.
pub(super) fn check_lifetimes(directives: &[Directive], site: &Site) -> Result<()> {
    let making = directives
        .iter()
        .filter(|directive| directive.takes_storage());
    if let Some(name) = making.map(Directive::name).duplicates().next() {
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

pub(super) fn unknown_instance(name: &str, site: &Site) -> InputError {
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

/// Checks what staging and containers refer to. Returns a note on what the site's files do not tell.
pub(super) fn check_references(request: &Request, site: &Site) -> Result<Option<String>> {
    let mut references = References {
        request,
        site,
        lacking: BTreeSet::new(),
    };
    let containers = request
        .directives
        .iter()
        .filter(|directive| directive.command == "container");
    if containers.count() > 1 {
        refuse!("the job has several container directives, and NNF takes one"; "keep one");
    }
    for directive in &request.directives {
        let checked = match directive.command {
            "copy_in" | "copy_out" => references.staging(directive),
            "container" => references.container(directive),
            _ => Ok(()),
        };
        checked.map_err(|e| e.at(excerpt(&directive.to_string())))?;
    }
    let lacking = references.lacking.iter().join(" or ");
    Ok((!lacking.is_empty()).then(|| format!("the site's files have no {lacking}, so what the directives name of those is not checked")))
}

struct References<'a> {
    request: &'a Request,
    site: &'a Site,
    /// The kinds of object that a check needed and no file gave.
    lacking: BTreeSet<&'static str>,
}

impl<'a> References<'a> {
    /// The type of the file system that a directive of the job makes or mounts; `None` if a tier may make it.
    fn kind(&self, command: &str, name: &str) -> Result<Option<&'a str>> {
        let mut directives = self.request.directives.iter();
        let mut vertices = self.request.resources.iter().flat_map(Vertex::walk);
        match directives.find(|it| it.command == command && it.name() == name) {
            Some(found) if command == "jobdw" => Ok(found.get("type")),
            Some(_) => match self.site.instances.get(name) {
                Some(instance) => Ok(Some(&instance.kind)),
                None => Err(unknown_instance(name, self.site)),
            },
            None if vertices.any(|vertex| &*vertex.kind == "storage") => Ok(None),
            None => {
                refuse!("the job has no {command} named {}", excerpt(name); "add that directive, or correct the name")
            }
        }
    }

    fn global(&mut self, path: &str) -> Result<()> {
        let roots = &self.site.services.mount_roots;
        if roots.is_empty() {
            self.lacking.insert("LustreFileSystem");
        } else if !roots.iter().any(|root| path.starts_with(root)) {
            refuse!("{} is on no global Lustre file system", excerpt(path); "use a path under {}", roots.iter().join(" or "));
        }
        Ok(())
    }

    fn staging(&mut self, directive: &Directive) -> Result<()> {
        for path in ["source", "destination"]
            .into_iter()
            .filter_map(|key| directive.get(key))
        {
            let Some((command, rest)) = own_storage(path, "$") else {
                self.global(path)?;
                continue;
            };
            let name = rest.split('/').next().unwrap_or(rest).replace('_', "-");
            if self.kind(command, &name)? == Some("raw") {
                refuse!("NNF moves no data to or from {name}, which is raw"; "use xfs, gfs2 or lustre");
            }
        }
        let profiles = &self.site.services.movement_profiles;
        match directive.get("profile") {
            Some(_) if profiles.is_empty() => drop(self.lacking.insert("NnfDataMovementProfile")),
            Some(name) if !profiles.contains(name) => {
                refuse!("there is no data movement profile named {name}"; "use one of {}", profiles.iter().join(", "))
            }
            _ => {}
        }
        Ok(())
    }

    fn container(&mut self, directive: &Directive) -> Result<()> {
        for (key, value) in directive.storages() {
            let Some((command, _)) = own_storage(key, "") else {
                self.global(value)?;
                continue;
            };
            if self.kind(command, value)? == Some("xfs") {
                refuse!("a container cannot mount {value}, which is xfs"; "use gfs2, lustre or raw");
            }
        }
        let (profiles, name) = (
            &self.site.services.containers,
            directive.get("profile").unwrap_or_default(),
        );
        if profiles.is_empty() {
            self.lacking.insert("NnfContainerProfile");
            return Ok(());
        }
        let Some(storages) = profiles.get(name) else {
            refuse!("there is no container profile named {name}"; "use one of {}", profiles.keys().join(", "));
        };
        if let Some((key, _)) = directive
            .storages()
            .find(|(key, _)| !storages.contains_key(*key))
        {
            refuse!("the container profile {name} has no storage {key}"; "leave it out, or use a profile that has it");
        }
        match storages
            .iter()
            .find(|&(key, &optional)| !optional && directive.get(key).is_none())
        {
            Some((key, _)) => refuse!("the container profile {name} needs {key}"; "add {key}=..."),
            None => Ok(()),
        }
    }
}

/// For a word such as `$DW_JOB_name`: the command that it refers to, and what follows its prefix.
fn own_storage<'a>(word: &'a str, sigil: &str) -> Option<(&'static str, &'a str)> {
    let word = word.strip_prefix(sigil)?;
    [("jobdw", "DW_JOB_"), ("persistentdw", "DW_PERSISTENT_")]
        .into_iter()
        .find_map(|(command, prefix)| Some((command, word.strip_prefix(prefix)?)))
}
