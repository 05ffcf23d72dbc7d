//! The one task that version 1 has.

use super::{Job, Said, stated_keys};
use crate::request::Vertex;
use crate::syntax::{counted, listed};
use itertools::Itertools;
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub(super) struct Task {
    keys: Value,
    /// How many of it run in all.
    total: u64,
}

impl Task {
    pub fn slot(&self) -> &str {
        self.keys["slot"].as_str().unwrap_or_default()
    }

    /// Flux's shell takes no `per_slot` but 1.
    pub fn on_slots(&self, slots: u64) -> Value {
        let mut task = self.keys.clone();
        task["count"] = if self.total == slots {
            json!({ "per_slot": 1 })
        } else {
            json!({ "total": self.total })
        };
        task
    }
}

fn slots_in(tree: &[Vertex]) -> impl Iterator<Item = &Vertex> {
    tree.iter()
        .flat_map(Vertex::walk)
        .filter(|vertex| vertex.is_slot())
}

impl Job<'_> {
    /// The task that runs on the planned slots. A job without any starts a Flux instance.
    pub(super) fn task(&self) -> Said<Task> {
        let stated = listed(&self.document()["tasks"]);
        if stated.is_empty() {
            return Ok(Task {
                keys: json!({ "command": ["flux", "start"], "slot": "task" }),
                total: self.nslots().max(self.node_count()),
            });
        }
        let placed = stated
            .iter()
            .filter_map(|task| Some((task, self.slot_of(task)?)));
        let (task, label) = match placed.collect_vec()[..] {
            [only] => only,
            [] => return Err("no task names a slot of the alternative that was chosen".into()),
            ref several => {
                return Err(format!(
                    "version 1 has one task, and the job has {}",
                    several.len()
                ));
            }
        };
        let total = self.total(&task["count"], label);
        self.check_spread(label, total)?;
        let mut keys = stated_keys(task);
        keys.insert("slot".into(), label.into());
        Ok(Task {
            keys: keys.into(),
            total,
        })
    }

    /// The label of the planned slot that a task runs on. Where there is no choice, any name means that one.
    fn slot_of<'a>(&'a self, task: &'a Value) -> Option<&'a str> {
        let named = task["slot"].as_str()?;
        let mut labels =
            slots_in(self.request.resources()).filter_map(|slot| slot.label.as_deref());
        match (labels.next(), labels.next()) {
            (only, None) => Some(only.unwrap_or(named)),
            _ => slots_in(self.plan.resources.as_deref()?)
                .any(|slot| slot.label.as_deref() == Some(named))
                .then_some(named),
        }
    }

    fn total(&self, count: &Value, label: &str) -> u64 {
        let per_resource = &count["per_resource"];
        if let Some(each) = count["per_slot"].as_u64() {
            let slots = self
                .demand
                .slots
                .iter()
                .filter(|slot| *slot.label == *label);
            let slots = slots.map(|slot| slot.total).reduce(u64::saturating_add);
            each.saturating_mul(slots.unwrap_or(self.nslots()))
        } else if let Some(kind) = per_resource["type"].as_str() {
            let each = per_resource["count"].as_u64().unwrap_or(1);
            each.saturating_mul(self.instances_of(kind))
        } else {
            count["total"].as_u64().unwrap_or(1)
        }
    }

    /// Flux deals tasks out to all of a job's nodes in turn.
    fn check_spread(&self, label: &str, total: u64) -> Said<()> {
        if self.movable().is_some() {
            return Ok(());
        }
        if total < self.node_count() {
            let (tasks, nodes) = (counted(total, "task"), self.node_count());
            return Err(format!(
                "version 1 runs a task on every node, and the job has {tasks} on {nodes} nodes"
            ));
        }
        let mut slots: BTreeMap<u32, u64> = BTreeMap::new();
        for entry in self.plan.slots.get(label).into_iter().flatten() {
            for rank in entry.ranks.iter() {
                *slots.entry(rank).or_default() += entry.count;
            }
        }
        let Some((fewest, most)) = slots.values().minmax().into_option() else {
            return Ok(());
        };
        let ranks = self
            .computes
            .iter()
            .map(|held| &self.machine.nodes[held.node].rank);
        if most - fewest > 1 || !slots.keys().eq(ranks) {
            return Err(format!(
                "version 1 spreads tasks evenly over all compute nodes, and the slot {label} does not lie that way"
            ));
        }
        Ok(())
    }
}
