//! flux-coral2's rabbitmapping.

use super::facts::{Facts, Origin, RabbitFacts};
use crate::error::refuse;
use crate::syntax::{Bytes, hostlist};
use crate::{Result, limits};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use std::collections::BTreeMap;
use std::sync::Arc;

#[derive(Deserialize)]
pub struct Mapping {
    #[serde(default)]
    computes: FxHashMap<Arc<str>, Arc<str>>,
    rabbits: BTreeMap<Arc<str>, MappedRabbit>,
}

#[derive(Deserialize)]
struct MappedRabbit {
    capacity: Bytes,
    #[serde(default, deserialize_with = "crate::syntax::texts")]
    hostlist: Vec<String>,
}

impl Mapping {
    pub fn survey(mut self) -> Result<Facts> {
        let mut rabbits = BTreeMap::new();
        let mut listed = 0;
        for (name, rabbit) in self.rabbits {
            let hosts = hostlist::expand_all(&rabbit.hostlist)
                .map_err(|e| e.at(format!("rabbits.{name}.hostlist")))?;
            listed += hosts.len() as u64;
            if listed > limits::HOSTS {
                refuse!("the rabbits list more than {} hosts", limits::HOSTS; "check their hostlists");
            }
            for host in &hosts {
                if let Some(other) = self.computes.remove(host).filter(|other| *other != name) {
                    refuse!("rabbits.{name} lists {host}, but computes.{host} is {other}"; "write the file again with `flux rabbitmapping`");
                }
            }
            rabbits.insert(
                name.clone(),
                RabbitFacts {
                    name,
                    hosts,
                    capacity: Some(rabbit.capacity),
                    ..RabbitFacts::default()
                },
            );
        }
        for (host, name) in self.computes.into_iter().collect::<BTreeMap<_, _>>() {
            let Some(rabbit) = rabbits.get_mut(&name) else {
                refuse!("computes.{host} is {name}, which is not under rabbits"; "add that rabbit with its capacity");
            };
            rabbit.hosts.push(host);
        }
        Ok(Facts::of_rabbits(
            Origin::Mapping,
            rabbits.into_values().collect(),
        ))
    }
}
