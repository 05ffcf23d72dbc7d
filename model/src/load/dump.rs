//! The documents under `--cluster` and `--busy`, sorted by what they tell.

use super::objects::Objects;
use crate::document::{Document, Kind};
use crate::error::refuse;
use crate::formats::breakdown::Breakdown;
use crate::formats::facts::{Facts, Origin};
use crate::formats::flux_config::{FluxConfig, Queue};
use crate::formats::kube::{Key, Metadata, Persistent, Storage, SystemConfiguration};
use crate::formats::machine_file::{self, MachineFile};
use crate::formats::mapping::Mapping;
use crate::formats::resource_set::{FLUX_R, ResourceSet};
use crate::formats::servers::Servers;
use crate::formats::topology;
use crate::machine::{Profile, Site};
use crate::syntax::{Constraint, typed};
use crate::{Plan, Result};
use serde_json::Value;
use std::sync::Arc;

const KUBECTL: &str = "give the object as `kubectl get -o yaml` prints it";

#[derive(Default)]
pub(super) struct Dump {
    pub surveys: Vec<(Arc<str>, Facts)>,
    pub storages: Objects<Arc<str>, Storage>,
    /// With whether each came under `--busy`.
    pub servers: Objects<Key, (Servers, bool)>,
    pub breakdowns: Objects<Key, Breakdown>,
    pub persistent: Objects<Key, Persistent>,
    pub running: Vec<(Document, ResourceSet)>,
    pub plans: Vec<(Arc<str>, Plan)>,
    /// Each `resource.exclude`, with its file.
    pub excludes: Vec<(Arc<str>, String)>,
    pub queues: Objects<String, Queue>,
    default_queue: Objects<(), String>,
    presets: Objects<String, Vec<String>>,
    maximums: Objects<String, u64>,
    profiles: Objects<String, Profile>,
    max_allocations: Option<u64>,
    pub notes: Vec<String>,
}

impl Dump {
    pub fn add_machine(&mut self, file: &Arc<str>, machine: &MachineFile) -> Result<()> {
        self.max_allocations = machine.max_allocations;
        self.surveys.push((file.clone(), machine.survey()?));
        Ok(())
    }

    /// Adds a document given with `--cluster`.
    pub fn describe(&mut self, document: &Document) -> Result<()> {
        let Document { file, value, .. } = document;
        if let Some(graph) = &document.graph {
            self.surveys.push((file.clone(), graph.survey()?));
        }
        match document.kind {
            Kind::Graph => {}
            Kind::Machine => self.add_machine(file, &document.typed(machine_file::REMEDY)?)?,
            Kind::ResourceSet => {
                let mut survey = document.typed::<ResourceSet>(FLUX_R)?.survey()?;
                if let Some(children) = value["scheduling"].get("children") {
                    topology::apply(children, &mut survey)
                        .map_err(|e| e.at("scheduling.children"))?;
                }
                self.surveys.push((file.clone(), survey));
            }
            Kind::Mapping => {
                let mapping: Mapping = document.typed("write it with `flux rabbitmapping`")?;
                self.surveys.push((file.clone(), mapping.survey()?));
            }
            Kind::SystemConfiguration => {
                let system: SystemConfiguration = document.typed(KUBECTL)?;
                self.surveys.push((file.clone(), system.survey()));
            }
            Kind::Config => {
                self.add_config(file, document.typed("see flux-config(5) for this key")?)?
            }
            Kind::Storage => self.add_storage(file, document.typed(KUBECTL)?)?,
            // A pinned profile is one workflow's copy of another.
            Kind::Profile if value["data"]["pinned"] == true => {}
            Kind::Profile => self.add_profile(file, value)?,
            Kind::Plan | Kind::Pack => return Err(document.misplaced("a machine")),
            _ => self.add_object(document, false)?,
        }
        Ok(())
    }

    fn add_storage(&mut self, file: &Arc<str>, storage: Storage) -> Result<()> {
        let name = storage.metadata.name.clone();
        if name.is_empty() {
            refuse!("the Storage has no metadata.name"; "{KUBECTL}");
        }
        let what = format!("the Storage {name}");
        self.storages.add(file, name, storage, &what)
    }

    fn add_profile(&mut self, file: &Arc<str>, value: &Value) -> Result<()> {
        let Metadata { name, .. } =
            typed(&value["metadata"], KUBECTL).map_err(|e| e.at("metadata"))?;
        let profile = Profile::read(&value["data"]).map_err(|e| e.at("data"))?;
        let what = format!("the profile {name}");
        self.profiles.add(file, name.to_string(), profile, &what)
    }

    /// Adds a document given with `--busy`.
    pub fn occupy(&mut self, document: Document) -> Result<()> {
        match document.kind {
            Kind::ResourceSet => {
                let running = document.typed(FLUX_R)?;
                self.running.push((document, running));
            }
            Kind::Plan | Kind::Pack => self.plans.extend(
                Plan::all_in(&document)?
                    .into_iter()
                    .map(|plan| (document.file.clone(), plan)),
            ),
            _ => self
                .add_object(&document, true)
                .map_err(|e| document.blame(e))?,
        }
        Ok(())
    }

    fn add_object(&mut self, document: &Document, busy: bool) -> Result<()> {
        let file = &document.file;
        match document.kind {
            Kind::Servers => self.add_servers(document, busy),
            Kind::Breakdown => {
                let breakdown = Breakdown::read(&document.value)?;
                let key = breakdown.metadata.key();
                if key.1.is_empty() {
                    return Err(document.misplaced("a machine or what it holds"));
                }
                let what = format!("the DirectiveBreakdown {}", key.1);
                self.breakdowns.add(file, key, breakdown, &what)
            }
            Kind::Persistent => {
                let instance: Persistent = document.typed(KUBECTL)?;
                let what = format!("the PersistentStorageInstance {}", instance.metadata.name);
                self.persistent
                    .add(file, instance.metadata.key(), instance, &what)
            }
            Kind::OtherObject | Kind::Computes => Ok(()),
            Kind::Jobspec | Kind::Workload if document.in_directory => Ok(()),
            // Flux's configuration directory has many files that do not concern placement.
            Kind::Unknown if document.in_directory && file.to_lowercase().ends_with(".toml") => {
                Ok(())
            }
            Kind::Unknown if document.in_directory && !busy => {
                self.notes.push(format!(
                    "{file} is not a document that warren reads, and was passed over"
                ));
                Ok(())
            }
            _ => Err(document.misplaced(if busy {
                "an R, Servers or a plan"
            } else {
                "a machine"
            })),
        }
    }

    fn add_servers(&mut self, document: &Document, busy: bool) -> Result<()> {
        let file = &document.file;
        let mut servers: Servers = document.typed(KUBECTL)?;
        let nameless = servers.metadata.name.is_empty();
        if nameless {
            servers.metadata.name = format!("{file} {}", document.place).trim_end().into();
        }
        let what = format!("the Servers {}", servers.metadata.name);
        // Nothing says that a rabbitmapping is net of a bare fragment, so it counts in full.
        self.servers.add_by(
            file,
            servers.metadata.key(),
            (servers, busy || nameless),
            &what,
            |a, b| a.0.spec == b.0.spec,
        )
    }

    fn add_config(&mut self, file: &Arc<str>, config: FluxConfig) -> Result<()> {
        self.surveys.push((file.clone(), config.survey()?));
        self.excludes.push((file.clone(), config.exclude()));
        if let Some(queue) = config.default_queue() {
            self.default_queue
                .add(file, (), queue, "the default queue")?;
        }
        for (name, directives) in config.presets() {
            self.presets.add(
                file,
                name.clone(),
                directives,
                &format!("the preset {name}"),
            )?;
        }
        for (kind, gib) in config.maximums() {
            self.maximums
                .add(file, kind.clone(), gib, &format!("the maximum for {kind}"))?;
        }
        for (name, queue) in config.queues {
            self.queues
                .add(file, name.clone(), queue, &format!("the queue {name}"))?;
        }
        Ok(())
    }

    /// Takes out every survey, the Storage objects among them.
    pub fn take_surveys(&mut self) -> Vec<(Arc<str>, Facts)> {
        let storages = self.storages.iter().map(|(_, file, storage)| {
            (
                file.clone(),
                Facts::of_rabbits(Origin::Storage, vec![storage.facts()]),
            )
        });
        self.surveys.drain(..).chain(storages).collect()
    }

    /// The nodes of a queue: its own, or else its parent's.
    fn queue(&self, name: &str) -> Result<Constraint> {
        let mut name = name.to_owned();
        for _ in 0..crate::limits::DEPTH {
            let Some(queue) = self.queues.get(&name) else {
                break;
            };
            match (&queue.hosts, &queue.parent) {
                (Some(_), _) => {
                    return Ok(Constraint::Properties(
                        [format!("+{name}")]
                            .into_iter()
                            .chain(queue.requires.clone())
                            .collect(),
                    ));
                }
                (None, Some(parent)) if queue.requires.is_empty() => name = parent.clone(),
                _ => return Ok(Constraint::Properties(queue.requires.clone())),
            }
        }
        refuse!("its parent {name} is no queue, or the parents form a circle"; "name another queue as its parent")
    }

    /// Takes out the site's policy.
    pub fn take_site(&mut self) -> Result<Site> {
        let queue = |(name, file, _): (&String, &Arc<str>, _)| {
            Ok((
                name.clone(),
                self.queue(name)
                    .map_err(|e| e.at(format!("queues.{name}")).in_file(file))?,
            ))
        };
        Ok(Site {
            queues: self.queues.iter().map(queue).collect::<Result<_>>()?,
            default_queue: self.default_queue.get(&()).cloned(),
            presets: std::mem::take(&mut self.presets).into_map(),
            maximums: std::mem::take(&mut self.maximums).into_map(),
            profiles: std::mem::take(&mut self.profiles).into_map(),
            max_allocations: self.max_allocations,
            ..Site::default()
        })
    }
}
