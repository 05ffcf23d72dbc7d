//! The plugins on a real control plane: Flux, Fluxion, flux-coral2, DWS and nnf-sos.
//!
//! It has three rabbits of 36 TiB, and ranks 0-15 are on rabbit0, 16-31 on rabbit1 and 32-47 on rabbit2.

pub mod faults;
pub mod mixed;
pub mod safety;
pub mod submission;

use crate::support::{Folder, Ran};
use itertools::Itertools;
use serde_json::Value;
use std::sync::{Mutex, MutexGuard, PoisonError};

const SERVICE: &str = "\"$UPSTREAM/flux-coral2/src/modules/coral2_dws.py\"";
const LAUNCHER: &str = "flux python \"$PWD/plugins/coral2_warren.py\" --keep \"$PWD/kept\"";

/// A stack takes both cores of a small machine.
static TURN: Mutex<()> = Mutex::new(());

struct Stack {
    folder: Folder,
    _turn: MutexGuard<'static, ()>,
}

/// A job that has started or died.
#[derive(Debug)]
struct Job {
    id: u64,
    /// Why it died, or nothing.
    failure: String,
}

impl Stack {
    fn stock() -> Self {
        Self::up(Folder::new(), &format!("flux python {SERVICE}"))
    }

    fn launched(flags: &str) -> Self {
        Self::up(Folder::new(), &format!("{LAUNCHER} {flags} {SERVICE}"))
    }

    fn up(folder: Folder, service: &str) -> Self {
        let _turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let stack = Self { folder, _turn };
        stack.folder.sh("warren plugins plugins").succeeds();
        // With a shorter interval its watches leave the service no time for jobs.
        stack.script(&format!("up {service} -w3")).succeeds();
        stack
    }

    fn script(&self, call: &str) -> Ran {
        let script = format!("STACK=\"$PWD/stack\" \"$WARREN_STACK\"/{call}");
        self.folder.sh(&script)
    }

    fn sh(&self, script: &str) -> Ran {
        self.folder.write("inside.sh", script);
        self.script("in sh -e inside.sh")
    }

    /// Submits a job that keeps these ranks until it is cancelled.
    fn hold(&self, ranks: &str, directive: &str) -> Job {
        let script = format!(
            "nodes=$(flux R encode -r {ranks} | flux R decode --count=node)
            id=$(flux submit -S exec.test.run_duration=1h -N$nodes --requires=rank:{ranks} -S dw='#DW jobdw {directive} name=data' true)
            flux job wait-event -t 120 $id start > /dev/null || flux job wait-event -t 1 $id exception > /dev/null
            flux jobs -no '{{id.dec}} {{exception.note}}' $id"
        );
        let printed = self.sh(&script).succeeds();
        let (id, failure) = printed.split_once(' ').unwrap();
        Job {
            id: id.parse().unwrap(),
            failure: failure.trim().into(),
        }
    }

    fn cancel_all(&self) {
        self.sh("flux cancel --all; flux queue idle -t 120s")
            .succeeds();
    }

    /// The allocations of a running job's set, by rabbit, as Kubernetes has them.
    #[track_caller]
    fn allocations(&self, job: &Job, label: &str) -> String {
        assert_eq!(job.failure, "");
        let servers = self.sh(&format!("kubectl get -o json servers fluxjob-{}-0", job.id));
        let servers: Value = serde_json::from_str(&servers.succeeds()).unwrap();
        let sets = list(&servers["spec"]["allocationSets"]);
        let set = sets.iter().find(|set| set["label"] == label).unwrap();
        let entry = |on: &Value| format!("{} on {}", on["allocationCount"], text(&on["name"]));
        list(&set["storage"]).iter().map(entry).join(", ")
    }

    /// The job itself is told only that its storage could not be allocated.
    fn had_two_mgts(&self, id: u64) -> bool {
        let (log, name) = (self.folder.read("stack/nnf.log"), format!("fluxjob-{id}"));
        log.lines()
            .any(|line| line.contains(&name) && line.contains("multiple MGTs found"))
    }

    /// The launcher's lines, from among the service's own.
    fn log(&self) -> Vec<Value> {
        let log = self.folder.read("stack/coral2.log");
        let lines = log.lines().filter(|line| line.starts_with("{\"warren\":"));
        lines.map(|line| line.parse().unwrap()).collect()
    }

    fn decision(&self, id: u64) -> Value {
        let lines = self.log().into_iter().filter(|line| line["job"] == id);
        let events = || self.sh(&format!("flux job eventlog {id}")).stdout;
        let line = lines.exactly_one();
        line.unwrap_or_else(|lines| panic!("{} decisions for\n{}", lines.count(), events()))
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        self.script("down");
    }
}

fn list(value: &Value) -> &[Value] {
    value.as_array().unwrap()
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap()
}
