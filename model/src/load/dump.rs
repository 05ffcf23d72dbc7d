//! The documents under `--cluster` and `--busy`, sorted by what they tell.

use super::objects::Objects;
use super::settings::Settings;
use crate::document::{Document, Kind};
use crate::error::refuse;
use crate::formats::breakdown::Breakdown;
use crate::formats::facts::{Facts, Origin};
use crate::formats::kube::{Key, Metadata, Persistent, Storage, SystemConfiguration};
use crate::formats::machine_file::{self, MachineFile};
use crate::formats::mapping::Mapping;
use crate::formats::resource_set::{FLUX_R, ResourceSet};
use crate::formats::servers::Servers;
use crate::formats::topology;
use crate::machine::{Profile, Services, Site};
use crate::syntax::typed;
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
    pub settings: Settings,
    services: Services,
    profiles: Objects<String, Profile>,
    /// Profiles that outrank those.
    candidates: Vec<(String, Profile)>,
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
            Kind::Config => self.settings.add(document, false)?,
            Kind::Storage => self.add_storage(file, document.typed(KUBECTL)?)?,
            // A pinned profile is one workflow's copy of another.
            Kind::Profile if value["data"]["pinned"] == true => {}
            Kind::Profile => {
                let (name, profile) = profile(value)?;
                let what = format!("the profile {name}");
                self.profiles.add(file, name, profile, &what)?
            }
            Kind::OtherObject => self.services.add(value, KUBECTL)?,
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

    /// Adds a document given with `--override`, after those that it outranks.
    pub fn outrank(&mut self, document: &Document) -> Result<()> {
        match document.kind {
            Kind::Config => self.settings.add(document, true),
            Kind::Profile if document.value["data"]["pinned"] == true => Ok(()),
            Kind::Profile => {
                self.candidates.push(profile(&document.value)?);
                Ok(())
            }
            _ if is_other_config(document) => Ok(()),
            _ => Err(document.misplaced("Flux's configuration or an NnfStorageProfile")),
        }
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
                let mut instance: Persistent = document.typed(KUBECTL)?;
                instance.is_deleted = !document.value["metadata"]["deletionTimestamp"].is_null();
                let what = format!("the PersistentStorageInstance {}", instance.metadata.name);
                self.persistent
                    .add(file, instance.metadata.key(), instance, &what)
            }
            Kind::OtherObject | Kind::Computes => Ok(()),
            Kind::Jobspec | Kind::Workload if document.in_directory => Ok(()),
            _ if is_other_config(document) => Ok(()),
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

    /// Adds what Kubernetes says to the part of a site that Flux's configuration gave.
    pub fn take_site(&mut self, configured: Site) -> Site {
        let mut profiles = std::mem::take(&mut self.profiles).into_map();
        for (name, candidate) in self.candidates.drain(..) {
            if candidate.is_default {
                profiles
                    .values_mut()
                    .for_each(|other| other.is_default = false);
            }
            profiles.insert(name, candidate);
        }
        let state =
            |storage: &Storage| Some((storage.metadata.name.clone(), storage.fault()?.into()));
        Site {
            profiles,
            services: std::mem::take(&mut self.services),
            states: self.storages.values().filter_map(state).collect(),
            max_allocations: self.max_allocations,
            ..configured
        }
    }
}

/// Flux's configuration directory has many files that do not concern placement.
fn is_other_config(document: &Document) -> bool {
    document.kind == Kind::Unknown
        && document.in_directory
        && document.file.to_lowercase().ends_with(".toml")
}

fn profile(value: &Value) -> Result<(String, Profile)> {
    let Metadata { name, .. } = typed(&value["metadata"], KUBECTL).map_err(|e| e.at("metadata"))?;
    let profile = Profile::read(&value["data"]).map_err(|e| e.at("data"))?;
    Ok((name.to_string(), profile))
}
