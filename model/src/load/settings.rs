//! Flux's configuration files, joined into one.

use super::objects::conflict;
use crate::document::Document;
use crate::formats::flux_config::{FluxConfig, KEYS, REMEDY};
use crate::formats::policy;
use crate::machine::Site;
use crate::syntax::{listed, text_of, typed};
use crate::{InputError, Result};
use itertools::Itertools;
use serde_json::{Map, Value};
use std::sync::Arc;

#[derive(Default)]
pub(super) struct Settings {
    /// Each with whether it outranks the others. Those that do come last.
    files: Vec<(Arc<str>, Value, bool)>,
    joined: Value,
}

/// Lays `from` over `into`. Fails with the pointer to a key on which the two differ.
fn join(into: &mut Value, from: &Value, outranks: bool) -> std::result::Result<(), String> {
    match (into, from) {
        (Value::Object(into), Value::Object(from)) => from.iter().try_for_each(|(key, value)| {
            join(into.entry(key).or_insert(Value::Null), value, outranks)
                .map_err(|below| format!("/{key}{below}"))
        }),
        (into, _) if into.is_null() || *into == "" || outranks => {
            *into = from.clone();
            Ok(())
        }
        (into, _) if into == from || *from == "" => Ok(()),
        _ => Err(String::new()),
    }
}

fn dotted(pointer: &str) -> String {
    pointer.trim_start_matches('/').replace('/', ".")
}

impl Settings {
    pub fn add(&mut self, document: &Document, outranks: bool) -> Result<()> {
        document.typed::<FluxConfig>(REMEDY)?;
        for key in KEYS {
            let Some(value) = document.value.pointer(key) else {
                continue;
            };
            let nest =
                |inner, name: &str| Value::Object(Map::from_iter([(name.to_owned(), inner)]));
            let nested = key[1..].rsplit('/').fold(value.clone(), nest);
            join(&mut self.joined, &nested, outranks).map_err(|pointer| InputError {
                remedy: "leave one out, or give the one that should hold with --override".into(),
                ..conflict(
                    self.file_of(&pointer),
                    &document.file,
                    format!("they give {} differently", dotted(&pointer)),
                )
            })?;
        }
        self.files
            .push((document.file.clone(), document.value.clone(), outranks));
        Ok(())
    }

    pub fn config(&self) -> Result<FluxConfig> {
        Ok(typed::<Option<_>>(&self.joined, REMEDY)?.unwrap_or_default())
    }

    fn setting(&self, pointer: &str) -> Option<&(Arc<str>, Value, bool)> {
        self.files
            .iter()
            .rfind(|(_, value, _)| value.pointer(pointer).is_some())
    }

    /// The file whose value for a key holds.
    pub fn file_of(&self, pointer: &str) -> &str {
        self.setting(pointer).map_or("", |(file, ..)| file)
    }

    pub fn is_overridden(&self, pointer: &str) -> bool {
        self.setting(pointer)
            .is_some_and(|(.., outranks)| *outranks)
    }

    /// Marks an error as one in a key.
    pub fn blame(&self, pointer: &str, error: InputError) -> InputError {
        error.at(dotted(pointer)).in_file(self.file_of(pointer))
    }

    pub fn note(&self, pointer: &str, remark: &str) -> String {
        format!("{}: {} {remark}", self.file_of(pointer), dotted(pointer))
    }

    /// The part of a site that Flux's configuration gives.
    pub fn site(&self, config: &FluxConfig) -> Result<Site> {
        let (policy, default_queue) = (config.policy.policy(), config.policy.default_queue());
        let queue = |name: &String| match policy::queue(name, &config.queues, policy) {
            Ok(queue) => Ok((name.clone(), queue)),
            Err(error) => Err(self.blame(&format!("/queues/{name}"), error)),
        };
        Ok(Site {
            queues: config.queues.keys().map(queue).try_collect()?,
            default_queue: default_queue.cloned(),
            policy,
            node_exclusive: config.is_node_exclusive(),
            queueing: config.manager.as_ref().map(|manager| manager.queueing()),
            keeps_unlinked: config.keeps_unlinked(),
            presets: config.presets().collect(),
            maximums: config.maximums().collect(),
            ..Site::default()
        })
    }

    /// What the files say that could change Flux's answer, and that warren does not apply.
    pub fn unapplied(&self, config: &FluxConfig, has_rabbits: bool) -> Vec<String> {
        let unread = config
            .unread()
            .map(|key| format!("/{}", key.replace('.', "/")));
        let mut notes = unread
            .map(|key| self.note(&key, "is not applied"))
            .collect_vec();
        let value = |pointer| {
            self.setting(pointer)
                .and_then(|(_, value, _)| value.pointer(pointer))
                .map_or(&[][..], listed)
        };
        let key = "/ingest/frobnicator/plugins";
        let mut others = value(key).iter().map(text_of).collect_vec();
        others.retain(|name| {
            let stem = name
                .rsplit('/')
                .next()
                .unwrap_or(name)
                .trim_end_matches(".py");
            !["defaults", "constraints", "rabbit"].contains(&stem)
        });
        if !others.is_empty() {
            notes.push(self.note(
                key,
                &format!(
                    "has {}, whose changes to a job are not applied",
                    others.join(", ")
                ),
            ));
        }
        let key = "/ingest/frobnicator/disable";
        if value(key) == [true] {
            notes.push(self.note(
                key,
                "is not applied: jobs get their queue's defaults and nodes",
            ));
        }
        let key = "/job-manager/plugins";
        let drops_limits = |plugin: &Value| text_of(&plugin["remove"]).contains("limit");
        if value(key).iter().any(drops_limits) {
            notes.push(self.note(key, "removes a limit plugin, but the limits are applied"));
        }
        let key = "/rabbit/mapping";
        if !has_rabbits && !value(key).is_empty() {
            notes.push(self.note(key, "names a file that was not given, so the machine has no rabbits: add it with --cluster"));
        }
        notes
    }
}
