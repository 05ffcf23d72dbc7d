//! Reads a site's files into a [`Cluster`].

mod assemble;

mod dump;

mod inventory;
mod objects;
mod occupancy;

use crate::document::{Document, display, with_text};
use crate::formats::resource_set::{FLUX_R, ResourceSet};

use crate::error::refuse;
use crate::formats::machine_file::MachineFile;
use crate::{Cluster, InputError, Result};
use dump::Dump;
use inventory::Inventory;
use itertools::Itertools;
use std::path::{Path, PathBuf};
use std::sync::Arc;

const BUILT_IN: [(&str, &str); 2] = [
    ("tuolumne", include_str!("../../builtin/tuolumne.yaml")),
    ("elcapitan", include_str!("../../builtin/elcapitan.yaml")),
];

/// Where a machine and its state come from: the flags `--cluster`, `--busy` and `--down`.
#[derive(Debug, Clone, Default)]
pub struct Sources {
    /// Files, directories, built-in names and inline descriptions.
    pub cluster: Vec<String>,
    /// Files and directories of R, Servers, plans and pack results.
    pub busy: Vec<PathBuf>,
    /// Hostlists, or files that hold a hostlist or an R.
    pub down: Vec<String>,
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
        let mut loaded = build(dump, documents, Document::read(&self.busy)?)?;
        for down in &self.down {
            let hosts = if Path::new(down).is_file() {
                down_in_file(Path::new(down))?
            } else {
                down.clone()
            };
            loaded
                .cluster
                .set_down(&hosts)
                .map_err(|e| e.in_file("--down"))?;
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
        build(Dump::default(), cluster, busy)
    }
}

fn down_in_file(path: &Path) -> Result<String> {
    with_text(path, |text| {
        if !text.trim_start().starts_with('{') {
            return Ok(text.to_owned());
        }
        let lists = Document::parse(&display(path), text)?
            .into_iter()
            .map(|document| document.typed::<ResourceSet>(FLUX_R));
        lists
            .map_ok(|r| r.execution.nodelist)
            .flatten_ok()
            .process_results(|mut lists| lists.join(","))
    })
}

fn build(mut dump: Dump, cluster: Vec<Document>, busy: Vec<Document>) -> Result<Loaded> {
    for document in cluster {
        dump.describe(&document).map_err(|e| document.blame(e))?;
    }
    busy.into_iter()
        .try_for_each(|document| dump.occupy(document))?;
    let mut inventory = Inventory::new(dump.take_surveys())?;
    if inventory.hosts.is_empty() && inventory.rabbits.is_empty() && inventory.groups.is_empty() {
        refuse!("no source describes a node or a rabbit"; "give --cluster a directory of dumps, a machine file, or a built-in such as tuolumne");
    }
    for (file, list) in &dump.excludes {
        inventory
            .exclude(list)
            .map_err(|e| e.at("resource.exclude").in_file(file))?;
    }
    for (name, file, queue) in dump.queues.iter() {
        if let Some(hosts) = &queue.hosts {
            inventory
                .add_property(hosts, format!("+{name}").into())
                .map_err(|e| e.at(format!("queues.{name}.hosts")).in_file(file))?;
        }
    }
    let (machine, down) = assemble::assemble(&mut inventory);
    let mut cluster = Cluster::new(Arc::new(machine), Arc::new(dump.take_site()?));
    down.into_iter()
        .for_each(|node| cluster.set_node_down(node));
    occupancy::apply_health(&mut cluster, &dump);
    occupancy::occupy(&mut cluster, &mut dump, &inventory)?;
    Ok(Loaded {
        cluster,
        notes: [inventory.notes, dump.notes].concat(),
    })
}
