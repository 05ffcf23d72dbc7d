//! The checker, tested by breaking a valid plan one rule at a time.

mod form;
mod written;

use crate::{request, site, solve};
use itertools::Itertools;
use serde_json::{Value, json};
use warren_model::check::{Rule, Verdict, check};
use warren_model::{Cluster, Plan, Request, RequestBuilder};

const MACHINE: &str = "
kind: Machine
version: 1
maxAllocations: 6
chassis:
  - {count: 3, nodes: 4, cores: 8, gpus: 2, sockets: 2, memory: 16GiB, capacity: 1000GiB, labels: [tier=fast], properties: [good]}
  - {nodes: 4, cores: 8, gpus: 2, capacity: 1000GiB}
";

const JOB: &str = "
resources:
  - type: chassis
    count: 2
    with:
      - {type: node, count: 2, with: [{type: slot, label: task, count: 2, with: [{type: core, count: 2}, {type: memory, count: 2, unit: GiB}]}]}
attributes: {system: {constraints: {properties: [good]}}}
---
allocationSets: [{allocationStrategy: AllocatePerCompute, label: xfs, minimumCapacity: 100GiB}]
---
kind: DirectiveBreakdown
status:
  storage:
    allocationSets:
      - {allocationStrategy: AllocateAcrossServers, label: ost, minimumCapacity: 400GiB, constraints: {labels: [tier=fast]}}
      - {allocationStrategy: AllocateAcrossServers, label: mgtmdt, minimumCapacity: 5GiB, constraints: {count: 1, colocation: [{type: exclusive, key: lustre-mgt}]}}
  compute: {constraints: {location: [{access: [{type: physical, priority: mandatory}], reference: {fieldPath: 'servers.spec.allocationSets[0]'}}]}}
";

const OST: &str = "/servers/1/spec/allocationSets/0";

struct Case {
    cluster: Cluster,
    request: Request,
    plan: Value,
}

impl Case {
    fn new(job: &str) -> Self {
        Self::at(MACHINE, job)
    }

    fn at(machine: &str, job: &str) -> Self {
        let cluster = site(machine, "");
        let request = request(&cluster, RequestBuilder::default(), job);
        let case = Self {
            plan: serde_json::to_value(solve(&cluster, &request)).unwrap(),
            cluster,
            request,
        };
        case.passes();
        case
    }

    fn with(mut self, pointer: &str, value: Value) -> Self {
        *self.plan.pointer_mut(pointer).unwrap() = value;
        self
    }

    /// Moves the job to other ranks everywhere that the plan names them.
    fn on(self, ranks: &str) -> Self {
        let text = self.plan.to_string().replace("0-1,4-5", ranks);
        Self {
            plan: serde_json::from_str(&text).unwrap(),
            ..self
        }
    }

    fn beside(self, busy: &str) -> Self {
        Self {
            cluster: site(MACHINE, busy),
            ..self
        }
    }

    /// The same plan, offered as the answer to another job.
    fn offered_for(mut self, job: &str) -> Self {
        self.request = request(&self.cluster, RequestBuilder::default(), job);
        let resources = json!(self.request.resolved(&[]));
        self.with("/resources", resources)
    }

    /// Only R and Servers, as Flux writes them.
    fn bare(self) -> Self {
        self.with("/resources", Value::Null)
            .with("/holds", json!({}))
    }

    fn verdict(&self) -> Verdict {
        let plan: Plan = serde_json::from_value(self.plan.clone()).unwrap();
        check(&self.cluster, Some(&self.request), &plan).unwrap().0
    }

    /// The rules that are broken, and those that are warned of.
    fn findings(&self) -> (Vec<Rule>, Vec<Rule>) {
        let Verdict {
            violations,
            warnings,
        } = self.verdict();
        [violations, warnings]
            .map(|findings| {
                findings
                    .into_iter()
                    .map(|finding| finding.rule)
                    .dedup()
                    .collect()
            })
            .into()
    }

    #[track_caller]
    fn says(&self, message: &str) {
        let verdict = self.verdict();
        let mut messages = verdict.violations.iter().map(|finding| &*finding.message);
        assert!(messages.contains(&message), "{verdict:#?}");
    }

    #[track_caller]
    fn passes(&self) {
        assert_eq!(self.verdict(), Verdict::default());
    }

    #[track_caller]
    fn breaks(&self, rule: Rule) {
        assert!(self.findings().0.contains(&rule), "{:?}", self.findings());
    }

    #[track_caller]
    fn breaks_only(&self, rule: Rule) {
        assert_eq!(self.findings().0, [rule]);
    }
}

fn valid() -> Case {
    Case::new(JOB)
}

fn on(rabbits: &[(u32, u32)]) -> Value {
    rabbits
        .iter()
        .map(|(rabbit, count)| json!({ "name": format!("rabbit{rabbit}"), "allocationCount": count }))
        .collect()
}

fn servers(label: &str, gib: u64, count: u32) -> String {
    json!({ "spec": { "allocationSets": [{ "label": label, "allocationSize": gib << 30, "storage": on(&[(0, count)]) }] } }).to_string()
}

#[test]
fn compute_rules() {
    valid().on("0-2,4").breaks(Rule::Uniformity);
    valid().on("0-1,4").breaks(Rule::Nodes);
    valid()
        .with("/placement/groups/0/1", "rabbit0".into())
        .breaks(Rule::Uniformity);
    valid()
        .with("/R/execution/R_lite/0/children/core", "0-2".into())
        .breaks_only(Rule::Resources);
    valid()
        .with("/R/execution/R_lite/0/children/core", "0-2".into())
        .with("/placement/nodes/0/cores", "0-2".into())
        .breaks_only(Rule::Resources);
    valid()
        .with("/R/execution/R_lite/0/children/core", "6-9".into())
        .with("/placement/nodes/0/cores", "6-9".into())
        .breaks(Rule::Resources);
    valid()
        .with("/R/execution/nslots", 4.into())
        .breaks_only(Rule::Nslots);
    valid()
        .with("/slots/task/0/count", 1.into())
        .breaks_only(Rule::Nslots);
    valid()
        .with("/computes/data/0/name", "node3".into())
        .breaks_only(Rule::Computes);
    valid()
        .with("/holds/pools", json!([]))
        .breaks_only(Rule::Holds);
    valid()
        .with("/resources/0/count", 3.into())
        .breaks_only(Rule::Request);
    valid()
        .with("/status", "busy".into())
        .breaks_only(Rule::Request);
}

#[test]
fn exclusive_nodes_and_groups() {
    let whole = || {
        Case::new(
            "resources: [{type: node, count: 2, exclusive: true}]\nattributes: {system: {constraints: {properties: [good]}}}",
        )
    };
    whole()
        .with("/R/execution/R_lite/0/children/gpu", "0".into())
        .breaks_only(Rule::Exclusive);
    whole()
        .with("/holds/exclusive", "0".into())
        .breaks_only(Rule::Holds);
    whole()
        .with("/R/execution/nodelist", json!(["node[12-13]"]))
        .with("/computes", Value::Null)
        .breaks_only(Rule::Constraints);
    let sockets = Case::new(
        "resources: [{type: node, count: 1, with: [{type: socket, count: 2, with: [{type: core, count: 1}]}]}]",
    );
    sockets
        .with("/R/execution/R_lite/0/children/core", "0-1".into())
        .with("/placement/nodes/0/cores", "0-1".into())
        .breaks_only(Rule::Resources);
    let fenced = || {
        Case::new(
            "resources: [{type: chassis, count: 1, exclusive: true, with: [{type: node, count: 1}]}]",
        )
    };
    fenced()
        .with("/holds/groups", json!([]))
        .breaks_only(Rule::Holds);
    fenced()
        .beside(&servers("raw", 4, 1))
        .breaks_only(Rule::Exclusive);
}

#[test]
fn storage_rules() {
    valid()
        .with(
            &format!("{OST}/allocationSize"),
            ((200u64 << 30) - 1).into(),
        )
        .breaks_only(Rule::Size);
    valid()
        .with(&format!("{OST}/allocationSize"), (801u64 << 30).into())
        .breaks(Rule::Capacity);
    valid()
        .with(&format!("{OST}/storage"), on(&[(0, 1), (1, 1), (3, 1)]))
        .breaks_only(Rule::Labels);
    valid()
        .with(&format!("{OST}/storage"), on(&[(0, 1), (2, 1)]))
        .breaks_only(Rule::Location);
    valid()
        .with(
            "/servers/0/spec/allocationSets/0/storage",
            on(&[(0, 3), (1, 1)]),
        )
        .breaks_only(Rule::Count);
    valid()
        .with(
            "/servers/1/spec/allocationSets/1/storage",
            on(&[(0, 1), (1, 1)]),
        )
        .breaks_only(Rule::Count);
    valid()
        .with("/servers/1/spec/allocationSets/1/label", "mdt".into())
        .breaks(Rule::Count);
    valid()
        .with("/holds/keys", json!([]))
        .breaks_only(Rule::Holds);
    assert_eq!(
        valid()
            .with(&format!("{OST}/storage"), on(&[(0, 2), (1, 1)]))
            .findings(),
        (vec![], vec![Rule::Stacking])
    );
    let small = Case::new(
        "allocationSets: [{allocationStrategy: AllocateSingleServer, label: mgt, minimumCapacity: 1GiB}]",
    );
    small
        .with(
            "/servers/0/spec/allocationSets/0/allocationSize",
            (1 << 30).into(),
        )
        .breaks_only(Rule::Size);
}

#[test]
fn the_state_of_the_machine() {
    valid()
        .beside(&servers("mgt", 4, 1))
        .breaks_only(Rule::Colocation);
    valid()
        .beside(&servers("raw", 596, 1))
        .breaks_only(Rule::Capacity);
    valid()
        .beside(&servers("raw", 4, 3))
        .breaks_only(Rule::Policy);
    valid()
        .beside("{version: 1, execution: {R_lite: [{rank: '0', children: {core: '3'}}], nodelist: [node0]}}")
        .breaks_only(Rule::Busy);
    for down in ["node4", "rabbit1"] {
        let mut case = valid();
        case.cluster.set_down(down).unwrap();
        case.breaks_only(Rule::Health);
    }
    let mut case = valid();
    case.cluster
        .set_link_dead(case.cluster.machine.host("node5").unwrap());
    case.breaks_only(Rule::Health);
}

#[test]
fn a_bare_resource_set_is_checked_by_its_totals() {
    let bare = || valid().bare();
    bare().passes();
    bare().on("0-1,4").breaks(Rule::Nodes);
    bare().on("0-2,4").breaks(Rule::Uniformity);
    bare()
        .with("/R/execution/R_lite/0/children/core", "0-2".into())
        .breaks(Rule::Resources);
    bare()
        .with(&format!("{OST}/storage"), on(&[(0, 1)]))
        .breaks(Rule::Size);
}
