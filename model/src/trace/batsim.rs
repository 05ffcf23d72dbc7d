//! Workloads of the Batsim simulator.

use super::ledger::{Ledger, Row};
use super::record::Record;
use crate::document::Document;
use crate::error::{excerpt, refuse};
use crate::syntax::{listed, text_of, typed};
use crate::{Result, limits};
use rustc_hash::FxHashMap;
use serde::Deserialize;
use serde_json::Value;
use std::num::NonZeroU64;

const KEYS: [&str; 5] = ["id", "subtime", "res", "profile", "walltime"];

#[derive(Deserialize)]
struct Job {
    id: Value,
    subtime: f64,
    res: NonZeroU64,
    profile: Value,
    walltime: Option<f64>,
}

/// Batsim 5 renamed the types.
#[derive(Deserialize)]
#[serde(tag = "type")]
enum Profile {
    #[serde(rename = "DelayProfile", alias = "delay")]
    Delay { delay: f64 },
    #[serde(rename = "SequentialCompositionProfile", alias = "composed")]
    Sequence {
        seq: Vec<String>,
        #[serde(alias = "nb")]
        repeat: Option<u32>,
    },
    #[serde(other)]
    Simulated,
}

struct Profiles<'a> {
    by_name: &'a Value,
    /// Sequences may share their members, which would otherwise be summed over and over.
    lengths: FxHashMap<String, Result<f64>>,
}

impl Profiles<'_> {
    fn seconds(&mut self, name: &str, depth: usize) -> Result<f64> {
        if let Some(known) = self.lengths.get(name) {
            return known.clone();
        }
        let seconds = self.add_up(name, depth);
        self.lengths.insert(name.into(), seconds.clone());
        seconds
    }

    fn add_up(&mut self, name: &str, depth: usize) -> Result<f64> {
        let Some(profile) = self.by_name.get(name) else {
            refuse!("there is no profile named {:?}", excerpt(name); "define it under `profiles`");
        };
        if depth > limits::DEPTH {
            refuse!("the profile {:?} holds itself, or nests deeper than {} levels", excerpt(name), limits::DEPTH; "flatten its sequence");
        }
        let profile = typed(profile, "give a profile its type, and its delay or seq");
        match profile.map_err(|e| e.at(format!("profiles.{}", excerpt(name))))? {
            Profile::Delay { delay } => Ok(delay),
            Profile::Sequence { seq, repeat } => {
                let once = seq.iter().map(|member| self.seconds(member, depth + 1));
                Ok(once.sum::<Result<f64>>()? * f64::from(repeat.unwrap_or(1)))
            }
            Profile::Simulated => {
                refuse!("the profile {:?} is no delay or sequence, so its length depends on Batsim's platform", excerpt(name); "use delay profiles, or sequences of them")
            }
        }
    }
}

fn row(job: &Value, profiles: &mut Profiles<'_>, per_node: u64) -> Result<Row> {
    let job: Job = typed(job, "a Batsim job has id, subtime, res and profile")?;
    let record = Record {
        name: text_of(&job.id),
        submit: job.subtime,
        runtime: profiles.seconds(&text_of(&job.profile), 0)?,
        ..Record::on_processors(job.res.get(), per_node)
    };
    Ok(Row::Job(record.limited_to(job.walltime.unwrap_or(0.0))))
}

pub(super) fn read(documents: &[Document], per_node: u64) -> Result<Ledger> {
    let (mut ledger, mut number) = (Ledger::default(), 0);
    for document in documents {
        let Some(jobs) = document.value.get("jobs") else {
            refuse!("the Batsim workload has no `jobs`"; "give the whole file, with its jobs and profiles");
        };
        let mut profiles = Profiles {
            by_name: &document.value["profiles"],
            lengths: FxHashMap::default(),
        };
        for job in listed(jobs) {
            number += 1;
            let row = row(job, &mut profiles, per_node);
            ledger.enter(format_args!("job {number}"), row)?;
        }
    }
    let lists = documents.iter().map(|document| &document.value["jobs"]);
    ledger.list_keys(lists.flat_map(listed), &KEYS);
    Ok(ledger)
}
