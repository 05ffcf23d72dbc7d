//! Flux's configuration, as far as it bears on placement.

use super::facts::{Facts, Host, Origin};
use super::manager::Manager;
use super::policy::{PolicyTable, QueueTable};
use super::resource_set::Children;
use crate::error::refuse;
use crate::machine::Hardware;
use crate::syntax::FILE_SYSTEMS;
use crate::syntax::{IdSet, hostlist, listed, text_of, texts};
use crate::{Result, limits};
use itertools::Itertools;
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;
use std::collections::BTreeMap;
use std::sync::Arc;

pub const REMEDY: &str = "see flux-config(5) for this key";

/// The keys that [`FluxConfig`] reads, as JSON pointers.
pub const KEYS: [&str; 10] = [
    "/bootstrap/hosts",
    "/resource/config",
    "/resource/exclude",
    "/queues",
    "/policy",
    "/rabbit/presets",
    "/rabbit/policy",
    "/rabbit/drain_compute_nodes",
    "/sched-fluxion-resource/match-policy",
    "/sched-fluxion-qmanager",
];

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct FluxConfig {
    bootstrap: Bootstrap,
    resource: Resource,
    pub queues: BTreeMap<String, QueueTable>,
    pub policy: PolicyTable,
    rabbit: Rabbit,
    #[serde(rename = "sched-fluxion-resource")]
    fluxion: Fluxion,
    #[serde(rename = "sched-fluxion-qmanager")]
    pub manager: Option<Manager>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Bootstrap {
    hosts: Vec<Broker>,
}

#[derive(Deserialize)]
struct Broker {
    host: String,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "kebab-case")]
struct Fluxion {
    match_policy: String,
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

#[derive(Default, Deserialize)]
#[serde(default)]
struct Rabbit {
    presets: BTreeMap<String, Value>,
    policy: RabbitPolicy,
    drain_compute_nodes: Option<bool>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct RabbitPolicy {
    maximums: BTreeMap<String, u64>,
}

impl FluxConfig {
    /// The hosts of `resource.config`. Entries accumulate, and are ranked by first appearance.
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

    /// The hosts in order of rank; empty if the configuration does not say.
    pub fn brokers(&self) -> Result<Vec<Arc<str>>> {
        let lists = self.bootstrap.hosts.iter().map(|entry| entry.host.clone());
        // A host may be listed again, to give it a parent or an address.
        Ok(hostlist::expand_all(&lists.collect_vec())?
            .into_iter()
            .unique()
            .collect())
    }

    pub fn is_node_exclusive(&self) -> bool {
        let mut words = self.fluxion.match_policy.split_whitespace();
        words.any(|word| {
            matches!(
                word,
                "lonodex" | "hinodex" | "firstnodex" | "node_exclusive=true"
            )
        })
    }

    pub fn keeps_unlinked(&self) -> bool {
        self.rabbit.drain_compute_nodes == Some(false)
    }

    /// The keys within its tables that warren does not apply.
    pub fn unread(&self) -> impl Iterator<Item = String> {
        let queues = self.queues.iter().flat_map(|(name, queue)| {
            queue
                .unread()
                .map(move |key| format!("queues.{name}.{key}"))
        });
        let maximums = self
            .maximums()
            .filter(|(kind, _)| !FILE_SYSTEMS.contains(&kind.as_str()));
        let maximums = maximums.map(|(kind, _)| format!("rabbit.policy.maximums.{kind}"));
        self.policy.unread().chain(queues).chain(maximums)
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
