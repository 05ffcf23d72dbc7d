//! The `policy` and `queues` tables of Flux's configuration (RFC 33).

use crate::error::refuse;
use crate::machine::{Policy, Queue};
use crate::syntax::{Constraint, parse_duration, text_of, texts};
use crate::{InputError, Result, limits};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use std::collections::BTreeMap;

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct PolicyTable {
    jobspec: Jobspec,
    limits: Limits,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Jobspec {
    defaults: Defaults,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Defaults {
    system: System,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct System {
    #[serde(deserialize_with = "duration")]
    duration: Option<f64>,
    queue: Option<String>,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

/// Flux does not start on a misspelt limit, and passing over one would lift it.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
struct Limits {
    #[serde(deserialize_with = "duration")]
    duration: Option<f64>,
    job_size: JobSize,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct JobSize {
    min: Size,
    max: Size,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Size {
    nnodes: Option<Bound>,
    ncores: Option<Bound>,
    ngpus: Option<Bound>,
}

/// `None` for -1, which lifts a limit.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "i64")]
struct Bound(Option<u64>);

impl TryFrom<i64> for Bound {
    type Error = &'static str;

    fn try_from(size: i64) -> std::result::Result<Self, Self::Error> {
        if size < -1 {
            return Err("a size is at least 0, or -1 for no limit");
        }
        Ok(Self(size.try_into().ok()))
    }
}

/// Zero is no limit.
fn duration<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> std::result::Result<Option<f64>, D::Error> {
    let text = text_of(&Value::deserialize(deserializer)?);
    let seconds = parse_duration(&text).map_err(InputError::into_serde)?;
    Ok(Some(if seconds == 0.0 {
        f64::INFINITY
    } else {
        seconds
    }))
}

impl Size {
    fn bounds(&self, lifted: u64) -> [Option<u64>; 3] {
        [self.nnodes, self.ncores, self.ngpus].map(|bound| Some(bound?.0.unwrap_or(lifted)))
    }
}

impl PolicyTable {
    pub fn policy(&self) -> Policy {
        Policy {
            default_duration: self.jobspec.defaults.system.duration,
            longest: self.limits.duration,
            least: self.limits.job_size.min.bounds(0),
            most: self.limits.job_size.max.bounds(u64::MAX),
        }
    }

    pub fn default_queue(&self) -> Option<&String> {
        self.jobspec.defaults.system.queue.as_ref()
    }

    /// The keys that warren does not apply.
    pub fn unread(&self) -> impl Iterator<Item = String> {
        let defaults = self.jobspec.defaults.system.others.keys();
        let defaults = defaults.map(|key| format!("policy.jobspec.defaults.system.{key}"));
        defaults.chain(self.others.keys().map(|key| format!("policy.{key}")))
    }
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct QueueTable {
    #[serde(deserialize_with = "texts")]
    requires: Vec<String>,
    pub hosts: Option<String>,
    parent: Option<String>,
    policy: PolicyTable,
    #[serde(flatten)]
    others: BTreeMap<String, Value>,
}

impl QueueTable {
    pub fn unread(&self) -> impl Iterator<Item = String> {
        self.others.keys().cloned().chain(self.policy.unread())
    }
}

/// The property that the hosts of a queue get.
pub fn membership(queue: &str) -> String {
    format!("+{queue}")
}

/// A queue with what it inherits from its parents and from the site's policy.
pub fn queue(name: &str, all: &BTreeMap<String, QueueTable>, site: Policy) -> Result<Queue> {
    let (mut name, mut nodes, mut policy) = (name, Vec::new(), Policy::default());
    for _ in 0..limits::DEPTH {
        let Some(table) = all.get(name) else { break };
        if nodes.is_empty() {
            nodes.extend(table.hosts.as_ref().map(|_| membership(name)));
            nodes.extend(table.requires.iter().cloned());
        }
        policy = policy.over(table.policy.policy());
        let Some(parent) = &table.parent else {
            return Ok(Queue {
                nodes: Constraint::Properties(nodes),
                policy: policy.over(site),
            });
        };
        name = parent;
    }
    refuse!("its parent {name} is no queue, or the parents form a circle"; "name another queue as its parent")
}
