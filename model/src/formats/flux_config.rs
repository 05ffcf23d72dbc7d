//! Flux's configuration: the `resource`, `queues`, `policy` and `rabbit` tables.

use super::facts::{Facts, Host, Origin};
use super::resource_set::Children;
use crate::error::refuse;
use crate::machine::Hardware;
use crate::syntax::{IdSet, hostlist, listed, text_of, texts};
use crate::{Result, limits};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FluxConfig {
    resource: Resource,
    pub queues: BTreeMap<String, Queue>,
    policy: Value,
    rabbit: Rabbit,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resource {
    config: Vec<Entry>,
    exclude: Value,
}

#[derive(Deserialize)]
struct Entry {
    hosts: String,
    #[serde(default)]
    cores: IdSet,
    #[serde(default)]
    gpus: IdSet,
    #[serde(default, deserialize_with = "texts")]
    properties: Vec<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Queue {
    #[serde(deserialize_with = "texts")]
    pub requires: Vec<String>,
    pub hosts: Option<String>,
    pub parent: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rabbit {
    presets: BTreeMap<String, Value>,
    policy: RabbitPolicy,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RabbitPolicy {
    maximums: BTreeMap<String, u64>,
}

impl FluxConfig {
    /// The hosts of `resource.config`. Entries accumulate, and ranks follow first appearance.
    pub fn survey(&self) -> Result<Facts> {
        let mut survey = Facts::new(Origin::Config);
        let mut ranks: FxHashMap<Arc<str>, usize> = FxHashMap::default();
        let empty = Arc::new(Hardware::flat(IdSet::default(), IdSet::default()));
        let mut listed = 0;
        for (index, entry) in self.resource.config.iter().enumerate() {
            let located = |e: crate::InputError| e.at(format!("resource.config[{index}]"));
            Children {
                core: entry.cores.clone(),
                gpu: entry.gpus.clone(),
            }
            .within_limit()
            .map_err(located)?;
            let names = hostlist::expand(&entry.hosts).map_err(located)?;
            listed += names.len() as u64;
            if listed > limits::HOSTS {
                refuse!("resource.config lists more than {} hosts", limits::HOSTS; "check its hostlists");
            }
            let properties: Vec<Arc<str>> = entry
                .properties
                .iter()
                .map(|name| name.as_str().into())
                .collect();
            let mut grown: FxHashMap<Arc<Hardware>, Arc<Hardware>> = FxHashMap::default();
            for name in names {
                let rank = *ranks.entry(name.clone()).or_insert(survey.hosts.len());
                if rank == survey.hosts.len() {
                    survey
                        .hosts
                        .push(Host::new(name, rank as u32, empty.clone()));
                }
                let host = &mut survey.hosts[rank];
                host.properties.extend(properties.iter().cloned());
                host.hardware = grown
                    .entry(host.hardware.clone())
                    .or_insert_with_key(|before| {
                        let mut hardware = (**before).clone();
                        hardware.add_processors(0, &entry.cores, &entry.gpus);
                        Arc::new(hardware)
                    })
                    .clone();
            }
        }
        if let Some(host) = survey
            .hosts
            .iter()
            .find(|host| host.hardware.cores().is_empty())
        {
            refuse!("resource.config gives {} no cores", host.name; "add an entry with its cores, or correct the host's name");
        }
        Ok(survey)
    }

    /// `resource.exclude`: ranks or hosts.
    pub fn exclude(&self) -> String {
        text_of(&self.resource.exclude)
    }

    pub fn default_queue(&self) -> Option<String> {
        self.policy["jobspec"]["defaults"]["system"]["queue"]
            .as_str()
            .map(String::from)
    }

    pub fn presets(&self) -> impl Iterator<Item = (String, Vec<String>)> {
        self.rabbit.presets.iter().map(|(name, directives)| {
            (
                name.clone(),
                listed(directives).iter().map(text_of).collect(),
            )
        })
    }

    pub fn maximums(&self) -> impl Iterator<Item = (String, u64)> {
        self.rabbit
            .policy
            .maximums
            .iter()
            .map(|(kind, gib)| (kind.to_lowercase(), *gib))
    }
}
