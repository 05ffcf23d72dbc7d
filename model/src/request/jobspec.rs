//! A jobspec document: whole if it has a `version`, otherwise a sketch.

use super::Vertex;
use crate::error::{excerpt, refuse};
use crate::syntax::{Constraint, typed};
use crate::{InputError, Result};
use itertools::Itertools;
use serde::Deserialize;
use serde_json::{Map, Value};
use std::num::NonZeroU64;
use std::sync::Arc;

const REMEDY: &str = "see RFC 14 for the form of this key";

pub(super) struct Jobspec {
    pub resources: Vec<Vertex>,
    /// The slot labels that tasks name.
    pub task_slots: Vec<Arc<str>>,
    pub constraint: Option<Constraint>,
    pub duration: Option<f64>,
    pub queue: Option<String>,
    pub name: Option<String>,
    /// The rabbits' own nodes pass its constraints.
    pub allow_rabbits: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Task {
    command: Vec<String>,
    slot: Arc<str>,
    count: Map<String, Value>,
    #[serde(rename = "distribution")]
    _distribution: Option<String>,
    #[serde(rename = "attributes")]
    _attributes: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PerResource {
    #[serde(rename = "type")]
    kind: String,
    #[serde(rename = "count")]
    _count: NonZeroU64,
}

#[derive(Default, Deserialize)]
#[serde(deny_unknown_fields)]
struct Attributes {
    system: Option<System>,
    #[serde(rename = "user")]
    _user: Option<Map<String, Value>>,
    #[serde(rename = "storage")]
    _storage: Option<Value>,
}

#[derive(Default, Deserialize)]
struct System {
    duration: Option<f64>,
    queue: Option<String>,
    constraints: Option<Value>,
    #[serde(default)]
    job: Value,
    #[serde(default)]
    allow_rabbits: Value,
    #[serde(rename = "dependencies")]
    _dependencies: Option<Vec<Dependency>>,
    #[serde(rename = "cwd")]
    _cwd: Option<String>,
    #[serde(rename = "environment")]
    _environment: Option<Map<String, Value>>,
}

#[derive(Deserialize)]
struct Dependency {
    #[serde(rename = "scheme")]
    _scheme: String,
    #[serde(rename = "value")]
    _value: String,
}

impl Task {
    fn check(&self, resources: &[Vertex]) -> Result<()> {
        if self.command.is_empty() {
            return Err(
                InputError::new("the command is empty", "name the program to run").at("command"),
            );
        }
        let vertices = || resources.iter().flat_map(Vertex::walk);
        // Under `across` a slot may go unlabelled, or be left out.
        let implied = vertices().any(|vertex| vertex.across.is_some())
            && vertices().all(|vertex| !vertex.is_slot() || vertex.label.is_none());
        if !implied
            && !vertices()
                .any(|vertex| vertex.is_slot() && vertex.label.as_ref() == Some(&self.slot))
        {
            return Err(InputError::new(
                format!("no slot has the label {:?}", excerpt(&self.slot)),
                "name the label of a slot in `resources`",
            )
            .at("slot"));
        }
        let counted = match self.count.iter().collect::<Vec<_>>()[..] {
            [(key, value)] if key == "per_slot" || key == "total" => {
                typed::<NonZeroU64>(value, "write a positive integer").map(drop).map_err(|e| e.at(key))
            }
            [(key, value)] if key == "per_resource" => typed::<PerResource>(value, REMEDY)
                .and_then(|per| {
                    if !vertices().any(|vertex| *vertex.kind == per.kind) {
                        refuse!("the job has no resource of type {}", per.kind; "name a type in `resources`");
                    }
                    Ok(())
                })
                .map_err(|e| e.at(key)),
            _ => Err(InputError::new(
                "a task count needs exactly one of per_slot, per_resource and total",
                "keep one",
            )),
        };
        counted.map_err(|e| e.at("count"))
    }
}

impl Jobspec {
    pub fn read(value: &Value) -> Result<Self> {
        check_keys(value)?;
        let resources = Vertex::read_list(&value["resources"]).map_err(|e| e.at("resources"))?;
        if resources.is_empty() {
            return Err(
                InputError::new("the list is empty", "ask for at least one resource")
                    .at("resources"),
            );
        }
        let tasks: Vec<Task> = value
            .get("tasks")
            .map_or(Ok(Vec::new()), |tasks| typed(tasks, REMEDY))
            .map_err(|e| e.at("tasks"))?;
        for (index, task) in tasks.iter().enumerate() {
            task.check(&resources)
                .map_err(|e| e.at(format!("tasks[{index}]")))?;
        }
        let attributes: Option<Attributes> =
            typed(&value["attributes"], REMEDY).map_err(|e| e.at("attributes"))?;
        let system = attributes.unwrap_or_default().system.unwrap_or_default();
        if system.duration.is_some_and(|duration| duration < 0.0) {
            return Err(InputError::new(
                "the duration is negative",
                "give seconds, or 0 for no limit",
            )
            .at("attributes.system.duration"));
        }
        let constraint = system
            .constraints
            .map(|value| Constraint::from_value(&value))
            .transpose()
            .map_err(|e| e.at("attributes.system.constraints"))?;
        Ok(Self {
            task_slots: tasks.into_iter().map(|task| task.slot).collect(),
            duration: system.duration,
            queue: system.queue,
            allow_rabbits: system.allow_rabbits == true || system.allow_rabbits == 1,
            name: system.job["name"].as_str().map(String::from),
            resources,
            constraint,
        })
    }
}

/// Points a task that names no slot at the job's only one, as Flux does. Returns a note for each.
pub(super) fn name_only_slot(value: &mut Value) -> Vec<String> {
    let resources = Vertex::read_list(&value["resources"]).unwrap_or_default();
    let slots = || {
        resources
            .iter()
            .flat_map(Vertex::walk)
            .filter(|vertex| vertex.is_slot())
    };
    // flux-coral2 wraps a job in a slot of its own.
    let own =
        slots().filter(|slot| slot.label.as_deref() != Some("rabbit") || slots().count() == 1);
    let Ok(Some(label)) = own.map(|slot| slot.label.as_deref()).exactly_one() else {
        return Vec::new();
    };
    let tasks = value.get_mut("tasks").and_then(Value::as_array_mut);
    let rename = |slot: &mut Value| {
        let named = slot
            .as_str()
            .filter(|named| slots().all(|slot| slot.label.as_deref() != Some(named)))?;
        let note = format!(
            "no slot has the label {:?}, so its task runs on the only one, {:?}",
            excerpt(named),
            excerpt(label)
        );
        *slot = label.into();
        Some(note)
    };
    tasks
        .into_iter()
        .flatten()
        .filter_map(|task| task.get_mut("slot"))
        .filter_map(rename)
        .collect()
}

fn check_keys(value: &Value) -> Result<()> {
    let whole = value
        .get("version")
        .map(|version| {
            typed::<NonZeroU64>(version, "write a positive integer, such as 1")
                .map_err(|e| e.at("version"))
        })
        .transpose()?;
    let required = ["resources", "tasks", "attributes"];
    if let Some(key) = required[..if whole.is_some() { 3 } else { 1 }]
        .iter()
        .find(|key| value.get(key).is_none())
    {
        refuse!("the jobspec has no {key}"; "add it; a sketch, which has no `version`, needs only `resources`");
    }
    let mut keys = value.as_object().into_iter().flat_map(Map::keys);
    if let Some(key) = keys.find(|key| *key != "version" && !required.contains(&key.as_str())) {
        refuse!("a jobspec has no key {:?}", excerpt(key); "its keys are version, resources, tasks and attributes");
    }
    Ok(())
}
