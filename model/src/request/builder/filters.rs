//! The nodes and rabbits that a request may use: its constraints, its queue and its exclusions.

use super::RequestBuilder;
use crate::demand::Filter;
use crate::error::refuse;
use crate::machine::{Cluster, Machine, Site};
use crate::request::{Request, Vertex};
use crate::syntax::{Constraint, hostlist, parse_query};
use crate::{InputError, Result};
use itertools::Itertools;
use std::sync::Arc;

/// One filter for each term, so that each can be blamed by itself.
pub(super) fn of(constraint: Constraint) -> impl Iterator<Item = Arc<Filter>> {
    let filter = |term| Arc::new(Filter::new(format!("the constraint {term}"), term));
    constraint.conjuncts().into_iter().map(filter)
}

/// What flux-coral2 does to the constraints of a job with `allow_rabbits`.
fn admit_rabbits(filter: &mut Arc<Filter>) {
    let terms = vec![
        filter.constraint.clone(),
        Constraint::Properties(vec!["rabbit".into()]),
    ];
    Arc::make_mut(filter).constraint = Constraint::Or(terms);
}

impl RequestBuilder {
    pub(super) fn add_filters(
        &self,
        request: &mut Request,
        cluster: &Cluster,
        allows_rabbits: bool,
        is_whole: bool,
    ) -> Result<()> {
        for query in &self.requires {
            let constraint = parse_query(query).and_then(|value| Constraint::from_value(&value));
            let in_flag = |e| {
                InputError {
                    place: String::new(),
                    ..e
                }
                .in_file("--requires")
            };
            request.filters.extend(of(constraint.map_err(in_flag)?));
        }
        request
            .notes
            .extend(unmatched_hosts(&request.filters, &cluster.machine));
        let mut queue = self.queue_filter(request, &cluster.site)?;
        let mut vertices = request.resources.iter().flat_map(Vertex::walk);
        if allows_rabbits && !(request.directives.is_empty() && request.storage.is_empty()) {
            request
                .filters
                .iter_mut()
                .chain(&mut queue)
                .for_each(admit_rabbits);
        } else if !is_whole && vertices.any(|vertex| &*vertex.kind == "storage_node") {
            // Flux's own flag for cores on rabbits sets that attribute.
            queue.iter_mut().for_each(admit_rabbits);
        }
        request.filters.extend(queue);
        // It comes first, since it alone is left where the nodes are chosen.
        let exclusion = self
            .exclusion(request, &cluster.machine)
            .map_err(|e| e.in_file("--exclude"))?;
        request.filters.splice(..0, exclusion);
        Ok(())
    }

    /// Settles the request's queue, and returns the filter for its nodes unless it has all.
    fn queue_filter(&self, request: &mut Request, site: &Site) -> Result<Option<Arc<Filter>>> {
        let queue = match (&self.queue, &request.queue) {
            (Some(name), _) => Some(name),
            // A submitted jobspec carries its queue's constraint, so it needs no configuration.
            (None, Some(name)) if site.queues.is_empty() => {
                request.notes.push(format!("no file gives the nodes or limits of the queue {name}, so only the jobspec's own constraints hold"));
                None
            }
            (None, Some(name)) => Some(name),
            _ if request.on.is_none() && !request.resources.is_empty() => {
                site.default_queue.as_ref()
            }
            _ => None,
        };
        let Some(name) = queue.cloned() else {
            return Ok(None);
        };
        let Some(queue) = site.queues.get(&name) else {
            let known = if site.queues.is_empty() {
                "add Flux's queue configuration with --cluster".into()
            } else {
                format!("use one of {}", site.queues.keys().join(", "))
            };
            refuse!("there is no queue named {name}"; "{known}");
        };
        let terms = queue.nodes.clone().conjuncts();
        request
            .filters
            .retain(|filter| !terms.contains(&filter.constraint));
        let filter = Filter::new(format!("the queue {name}"), queue.nodes.clone());
        request.queue = Some(name);
        Ok((!terms.is_empty()).then(|| Arc::new(filter)))
    }

    fn exclusion(&self, request: &Request, machine: &Machine) -> Result<Option<Arc<Filter>>> {
        let list = self.exclude.join(",");
        let names = machine.known(&list)?;
        if names.is_empty() {
            return Ok(None);
        }
        let is_chosen = |node: &_| {
            request
                .on
                .as_ref()
                .is_some_and(|on| on.shares.contains_key(node))
        };
        if let Some(node) = machine
            .hosts_named(names.iter().map(|name| &**name))
            .into_iter()
            .find(is_chosen)
        {
            refuse!("{} is in the R of --on", machine.nodes[node].name; "exclude only rabbits there");
        }
        let constraint = Constraint::Not(vec![Constraint::hosts(&list)?]);
        Ok(Some(Arc::new(Filter {
            barred: names
                .iter()
                .filter_map(|name| machine.rabbit_named(name))
                .collect(),
            ..Filter::new(
                format!("--exclude {}", hostlist::abridged(list, 60)),
                constraint,
            )
        })))
    }
}

/// Notes on the names in constraints that do not mean what they seem to.
fn unmatched_hosts(filters: &[Arc<Filter>], machine: &Machine) -> Vec<String> {
    let lists = filters
        .iter()
        .flat_map(|filter| filter.constraint.hostlists());
    let names = || lists.clone().flatten().map(|name| &**name);
    let listed = |test: &dyn Fn(&str) -> bool| {
        let sorted = names()
            .filter(|name| test(name))
            .sorted_by_key(|name| (hostlist::split_number(name), *name));
        Some(hostlist::abridged(hostlist::compress(sorted.dedup()), 60))
            .filter(|list| !list.is_empty())
    };
    let rabbits = listed(&|name| machine.rabbit_named(name).is_some())
        .map(|list| format!("a constraint picks nodes, so naming the rabbit {list} says nothing of where storage goes; --exclude keeps a job off a rabbit"));
    let unknown = listed(&|name| !machine.knows(name))
        .map(|list| format!("a constraint names {list}, which the machine lacks"));
    rabbits.into_iter().chain(unknown).collect()
}
