//! The version 1 jobspec that makes stock Flux follow a plan, where there is one.

mod nodes;
mod resources;
mod storage;
mod task;
mod unpinned;

use crate::demand::Demand;
use crate::document::Document;
use crate::machine::{Cluster, Machine, Site};
use crate::plan::Plan;
use crate::request::{Request, RequestBuilder};
use crate::syntax::IdSet;
use nodes::Held;
use rustc_hash::FxHashSet;
use serde_json::{Map, Value, json};

/// An error is the reason why version 1 cannot say the job.
type Said<T> = Result<T, String>;

/// The nodes that a plan's jobspec may run on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum RunOn {
    PlannedNodes,
    /// Any that meet the request's own constraints.
    AnyNodes,
}

/// A planned job as version 1.
#[derive(Debug, Clone)]
pub struct Pinned {
    pub jobspec: Value,
    /// Where it differs from the plan, and what must happen before it is submitted.
    pub notes: Vec<String>,
    /// Its directives, but for those that need a file system that does not exist yet.
    submittable: Vec<String>,
}

/// A request with its plan.
struct Job<'a> {
    request: &'a Request,
    plan: &'a Plan,
    machine: &'a Machine,
    run_on: RunOn,
    demand: Demand,
    computes: Vec<Held>,
    rabbits: Vec<Held>,
}

impl Request {
    /// The planned job as version 1, or the reason why version 1 cannot say it.
    pub fn pinned_jobspec(
        &self,
        cluster: &Cluster,
        plan: &Plan,
        run_on: RunOn,
    ) -> Result<Pinned, String> {
        let job = Job::new(self, cluster, plan, run_on)?;
        job.check_holds()?;
        if run_on == RunOn::AnyNodes {
            job.check_any_nodes_do()?;
        }
        let (task, directives) = (job.task()?, job.directives()?);
        let shape = job.shape(!directives.all.is_empty())?;
        let mut attributes = json!({ "system": job.system(directives.all, &cluster.site) });
        if let Some(user) = job.document()["attributes"]["user"].as_object() {
            attributes["user"] = user.clone().into();
        }
        let jobspec = json!({
            "version": 1,
            "resources": [job.top_vertex(&shape, task.slot())?],
            "tasks": [task.on_slots(shape.total_slots())],
            "attributes": attributes,
        });
        Ok(Pinned {
            jobspec,
            notes: job
                .surplus(&shape)
                .into_iter()
                .chain(directives.notes)
                .collect(),
            submittable: directives.submittable,
        })
    }
}

impl Pinned {
    /// The request that Flux would see if the jobspec were submitted.
    pub fn submitted(&self, planned: &Request, cluster: &Cluster) -> crate::Result<Request> {
        let mut jobspec = self.jobspec.clone();
        jobspec["attributes"]["system"]["dw"] = self.submittable.clone().into();
        let documents = [Document::from_value("jobspec.json", jobspec)].into_iter();
        let builder = RequestBuilder {
            documents: documents.chain(planned.breakdowns().cloned()).collect(),
            ..RequestBuilder::default()
        };
        let predicted = RequestBuilder {
            as_flux: planned.as_flux.or(Some(cluster.chunks())),
            ..builder.clone()
        };
        // Some jobs that Flux takes cannot be predicted.
        predicted.build(cluster).or_else(|_| builder.build(cluster))
    }

    /// The same job in a queue that warren chose for it.
    pub fn in_queue(&self, queue: &str) -> Self {
        let mut pinned = self.clone();
        pinned.jobspec["attributes"]["system"]["queue"] = queue.into();
        pinned.notes.push(format!(
            "jobspec.json names the queue {queue}, since the site has no default one"
        ));
        pinned
    }

    pub fn has_queue(&self) -> bool {
        self.jobspec["attributes"]["system"]["queue"].is_string()
    }
}

impl<'a> Job<'a> {
    fn new(
        request: &'a Request,
        cluster: &'a Cluster,
        plan: &'a Plan,
        run_on: RunOn,
    ) -> Said<Self> {
        let machine = &*cluster.machine;
        let demand = request.demand(cluster, &plan.choices).ok().flatten();
        let (demand, held) = demand
            .zip(Held::all_in(plan, machine))
            .ok_or("the plan is for another request or machine")?;
        let is_rabbit = |held: &Held| machine.nodes[held.node].is_rabbit;
        let (rabbits, computes): (Vec<_>, Vec<_>) = held.into_iter().partition(is_rabbit);
        if computes.is_empty() {
            return Err("version 1 needs a compute node, and the plan has none".into());
        }
        Ok(Self {
            request,
            plan,
            machine,
            run_on,
            demand,
            computes,
            rabbits,
        })
    }

    fn document(&self) -> &Value {
        self.request.document.as_deref().unwrap_or(&Value::Null)
    }

    /// `attributes.system`, with the nodes that it may run on as its constraint.
    fn system(&self, directives: Vec<String>, site: &Site) -> Map<String, Value> {
        let mut system = stated_keys(&self.document()["attributes"]["system"]);
        system.retain(|key, _| !["storage", "dw", "constraints"].contains(&key.as_str()));
        system.insert(
            "duration".into(),
            self.request.duration.unwrap_or(0.0).into(),
        );
        let constraint = match self.run_on {
            RunOn::PlannedNodes => Some(self.constraint()),
            RunOn::AnyNodes => self.own_constraint(site),
        };
        system.extend(constraint.map(|constraint| ("constraints".into(), constraint)));
        if let Some(queue) = &self.request.queue {
            system.insert("queue".into(), queue.clone().into());
        }
        if !self.rabbits.is_empty() {
            system.insert("allow_rabbits".into(), true.into());
        }
        if !directives.is_empty() {
            system.insert("dw".into(), directives.into());
        }
        system
    }

    /// By name, unless other brokers run on the same hosts.
    fn constraint(&self) -> Value {
        let held = self.computes.iter().chain(&self.rabbits);
        let nodes = held.map(|held| &self.machine.nodes[held.node]);
        let names: FxHashSet<_> = nodes.clone().map(|node| &node.name).collect();
        let namesakes = self
            .machine
            .nodes
            .iter()
            .filter(|node| names.contains(&node.name));
        match &self.plan.r {
            Some(r) if namesakes.count() == nodes.clone().count() => {
                json!({ "hostlist": r.execution.nodelist })
            }
            _ => json!({ "ranks": [nodes.map(|node| node.rank).collect::<IdSet>()] }),
        }
    }
}

/// The keys of a mapping that have a value. warren reads `null` as absent, but Flux does not.
fn stated_keys(mapping: &Value) -> Map<String, Value> {
    let mut keys = mapping.as_object().cloned().unwrap_or_default();
    keys.retain(|_, value| !value.is_null());
    keys
}
