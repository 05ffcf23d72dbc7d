//! What Flux's configuration does to the hosts: their ranks, exclusions and queues.

use super::inventory::Inventory;
use super::objects::conflict;
use super::settings::Settings;
use crate::formats::facts::{Facts, Origin};
use crate::formats::flux_config::FluxConfig;
use crate::formats::policy::membership;
use crate::syntax::{IdSet, hostlist};
use crate::{InputError, Result};
use itertools::Itertools;
use rustc_hash::{FxHashMap, FxHashSet};
use std::sync::Arc;

const BROKERS: &str = "/bootstrap/hosts";
const HOSTS: &str = "/resource/config";
const EXCLUDE: &str = "/resource/exclude";

type Surveys = Vec<(Arc<str>, Facts)>;

/// The hardware that the surveys and the configuration give together.
pub(super) fn inventory(
    mut surveys: Surveys,
    settings: &Settings,
    config: &FluxConfig,
) -> Result<Inventory> {
    let configured = config
        .survey()
        .map_err(|e| e.in_file(settings.file_of(HOSTS)))?;
    if settings.is_overridden(HOSTS) {
        // R and a graph's properties were made from the configuration that this one replaces.
        surveys.retain(|(_, survey)| survey.origin != Origin::ResourceSet);
        let hosts = surveys.iter_mut().flat_map(|(_, survey)| &mut survey.hosts);
        hosts.for_each(|host| host.properties.clear());
    }
    let brokers = config.brokers().map_err(|e| settings.blame(BROKERS, e))?;
    let is_complete = !brokers.is_empty() || !configured.hosts.is_empty();
    surveys.push((settings.file_of(HOSTS).into(), configured));
    if !brokers.is_empty() {
        rerank(&mut surveys, &brokers, settings.file_of(BROKERS))?;
    }
    let mut inventory = Inventory::new(surveys)?;
    let ranks = brokers.len() as u32;
    let ranked: FxHashSet<_> = inventory.hosts.values().map(|host| &host.name).collect();
    let bare = brokers
        .iter()
        .filter(|name| !ranked.contains(name))
        .cloned()
        .collect_vec();
    inventory.excluded.extend(bare);
    let unknown = exclude(&mut inventory, &config.exclude(), ranks)
        .map_err(|e| settings.blame(EXCLUDE, e))?;
    if is_complete && !unknown.is_empty() {
        let problem = format!("the site has no host or rank {unknown}, so Flux would not start");
        return Err(settings.blame(EXCLUDE, InputError::new(problem, "correct it")));
    }
    if !unknown.is_empty() {
        let remark =
            format!("has {unknown}, which no other file has: check it, unless R leaves it out");
        inventory.notes.push(settings.note(EXCLUDE, &remark));
    }
    mark_queues(&mut inventory, settings, config)?;
    Ok(inventory)
}

/// Flux ranks the hosts of `resource.config` and of an R by their place among the brokers.
fn rerank(surveys: &mut Surveys, brokers: &[Arc<str>], config: &str) -> Result<()> {
    let ranks: FxHashMap<_, _> = brokers.iter().zip(0..).collect();
    for (file, survey) in surveys {
        if !matches!(survey.origin, Origin::Config | Origin::ResourceSet) {
            continue;
        }
        for host in &mut survey.hosts {
            let Some(&rank) = ranks.get(&host.name) else {
                return Err(InputError {
                    remedy: "add it there, or correct its name".into(),
                    ..conflict(
                        file,
                        config,
                        format!("{} is not in bootstrap.hosts", host.name),
                    )
                });
            };
            host.rank = rank;
        }
    }
    Ok(())
}

/// Applies an idset of ranks or else a hostlist. Returns the part of it that matches nothing.
fn exclude(inventory: &mut Inventory, list: &str, brokers: u32) -> Result<String> {
    let Ok(ranks) = list.parse::<IdSet>() else {
        let names = hostlist::expand(list)?;
        let listed: FxHashSet<_> = names.iter().collect();
        inventory.exclude(|host| listed.contains(&host.name));
        let is_unknown = |name: &&Arc<str>| {
            !inventory.excluded.contains(*name) && !inventory.rabbits.contains_key(*name)
        };
        let unknown = hostlist::compress(names.iter().filter(is_unknown).map(|name| &**name));
        inventory.excluded.extend(names);
        return Ok(unknown);
    };
    let mut known = inventory.ranks();
    known.add(&IdSet::span(0, brokers));
    inventory.exclude(|host| ranks.contains(host.rank));
    Ok(ranks.without(&known).to_string())
}

/// Gives the hosts that a queue lists its property.
fn mark_queues(inventory: &mut Inventory, settings: &Settings, config: &FluxConfig) -> Result<()> {
    for (name, queue) in &config.queues {
        let Some(list) = &queue.hosts else { continue };
        let (key, property) = (format!("/queues/{name}/hosts"), Arc::from(membership(name)));
        let names = hostlist::expand(list).map_err(|e| settings.blame(&key, e))?;
        let listed: FxHashSet<_> = names.iter().collect();
        let mut unknown = listed.clone();
        for host in inventory.hosts.values_mut() {
            if list == "all" || listed.contains(&host.name) {
                host.properties.push(Arc::clone(&property));
                unknown.remove(&host.name);
            }
        }
        unknown.retain(|name| list != "all" && !inventory.excluded.contains(*name));
        if !unknown.is_empty() {
            let unknown = hostlist::compress(
                names
                    .iter()
                    .filter(|name| unknown.contains(name))
                    .map(|name| &**name),
            );
            inventory
                .notes
                .push(settings.note(&key, &format!("has {unknown}, which the machine lacks")));
        }
    }
    Ok(())
}
