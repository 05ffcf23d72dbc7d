//! Reads a site's files into a [`Cluster`].

mod assemble;
mod charges;
mod down;
mod dump;
mod inventory;
mod objects;
mod occupancy;
mod ranks;
mod settings;

use crate::document::Document;
use crate::error::refuse;
use crate::formats::machine_file::MachineFile;
use crate::{Cluster, InputError, Result};
use dump::Dump;

use itertools::Itertools;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const BUILT_IN: [(&str, &str); 2] = [
    ("tuolumne", include_str!("../../builtin/tuolumne.yaml")),
    ("elcapitan", include_str!("../../builtin/elcapitan.yaml")),
];

/// Where a machine and its state come from: the command line's machine flags.
#[derive(Debug, Clone, Default)]
pub struct Sources {
    /// Files, directories, built-in names and inline descriptions.
    pub cluster: Vec<String>,
    /// Files and directories of R, Servers, plans and pack results.
    pub busy: Vec<PathBuf>,
    /// Hostlists, or files that hold a hostlist or an R.
    pub down: Vec<String>,
    /// Flux's configuration and profiles that outrank those of `cluster`.
    pub overrides: Vec<PathBuf>,
    /// Forget all that jobs hold.
    pub idle: bool,
    /// The most allocations that one rabbit takes.
    pub max_allocations: Option<u64>,
}

/// A cluster, and what the user should know about how its files were read.
#[derive(Debug)]
pub struct Loaded {
    pub cluster: Cluster,
    pub notes: Vec<String>,
}

impl Sources {
    /// One source, with nothing else busy or down.
    pub fn of(source: &str) -> Self {
        Self {
            cluster: vec![source.into()],
            ..Self::default()
        }
    }

    pub fn load(&self) -> Result<Loaded> {
        let (mut dump, mut documents, mut paths) = (Dump::default(), Vec::new(), Vec::new());
        for source in self.cluster.iter().sorted() {
            let built_in = BUILT_IN
                .iter()
                .find(|(name, _)| source.eq_ignore_ascii_case(name));
            if source == "-" || Path::new(source).exists() {
                paths.push(source);
            } else if let Some((name, text)) = built_in {
                documents.extend(Document::parse(name, text)?);
            } else if source.contains('=') {
                let added = MachineFile::inline(source)
                    .and_then(|machine| dump.add_machine(&source.as_str().into(), &machine));
                added.map_err(|e| {
                    InputError {
                        place: e.place.trim_start_matches("chassis[0]").into(),
                        ..e
                    }
                    .in_file(format!("--cluster {source}"))
                })?;
            } else {
                let remedy = "give a file, a directory, tuolumne, elcapitan, or hardware such as chassis=8,nodes=16,cores=96,capacity=16TiB";
                return Err(
                    InputError::new("there is no such file or built-in machine", remedy)
                        .in_file(source),
                );
            }
        }
        documents.extend(Document::read(&paths)?);
        let overrides = Document::read(&self.overrides)?;
        let mut loaded = build(dump, documents, &overrides, Document::read(&self.busy)?)?;
        for source in &self.down {
            let note = down::apply(source, &mut loaded.cluster).map_err(|e| e.in_file("--down"))?;
            loaded.notes.extend(note);
        }
        if self.idle {
            loaded.cluster.end_jobs();
        }
        if self.max_allocations.is_some() {
            Arc::make_mut(&mut loaded.cluster.site).max_allocations = self.max_allocations;
        }
        Ok(loaded)
    }
}

impl Loaded {
    /// Builds a cluster from documents that are already in memory.
    pub fn from_documents(cluster: Vec<Document>, busy: Vec<Document>) -> Result<Self> {
        build(Dump::default(), cluster, &[], busy)
    }
}

fn build(
    mut dump: Dump,
    cluster: Vec<Document>,
    overrides: &[Document],
    busy: Vec<Document>,
) -> Result<Loaded> {
    for document in cluster {
        dump.describe(&document).map_err(|e| document.blame(e))?;
    }
    for document in overrides {
        dump.outrank(document).map_err(|e| document.blame(e))?;
    }
    busy.into_iter()
        .try_for_each(|document| dump.occupy(document))?;
    let config = dump.settings.config()?;
    let mut inventory = ranks::inventory(dump.take_surveys(), &dump.settings, &config)?;
    if inventory.hosts.is_empty() && inventory.rabbits.is_empty() && inventory.groups.is_empty() {
        refuse!("no source describes a node or a rabbit"; "give --cluster a directory of dumps, a machine file, or a built-in such as tuolumne");
    }
    let unapplied = dump
        .settings
        .unapplied(&config, !inventory.rabbits.is_empty());
    let (machine, down) = assemble::assemble(&mut inventory);
    let site = dump.take_site(dump.settings.site(&config)?);
    let mut cluster = Cluster::new(Arc::new(machine), Arc::new(site));
    down.into_iter()
        .for_each(|node| cluster.set_node_down(node));
    occupancy::apply_health(&mut cluster, &dump);
    occupancy::occupy(&mut cluster, &mut dump, &inventory)?;
    Ok(Loaded {
        cluster,
        notes: [inventory.notes, unapplied, dump.notes].concat(),
    })
}
