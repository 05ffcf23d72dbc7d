//! A request without one of its constraints, or in another queue.

use super::Restated;
use crate::demand::Filter;
use crate::machine::Cluster;
use crate::request::Request;
use crate::syntax::{Constraint, parse_query};
use itertools::Itertools;
use serde_json::{Value, json};

impl Request {
    /// The ways to write it so that a filter no longer applies, the least change first.
    pub fn restate_without(&self, cluster: &Cluster, filter: &Filter) -> Vec<Restated<'_>> {
        let is_rid = |restated: &Restated<'_>| {
            let request = restated.request(cluster);
            request.is_ok_and(|request| request.filters.iter().all(|left| **left != *filter))
        };
        let mut dropped = self.unchanged();
        dropped.drop_term(&filter.constraint);
        // `allow_rabbits` makes each stated term the first of two alternatives.
        if let (Constraint::Or(terms), []) = (&filter.constraint, &dropped.rewrites[..])
            && let [stated, _] = &terms[..]
        {
            dropped.drop_term(stated);
        }
        if is_rid(&dropped) {
            return vec![dropped];
        }
        let others = cluster.site.queues.keys().cloned().map(Some);
        let queues = others.chain(dropped.builder.queue.is_some().then_some(None));
        let moved = queues.map(|queue| dropped.clone().in_queue(queue));
        moved.filter(is_rid).collect()
    }
}

/// The other terms of a constraint; `None` if `term` is not one of them.
fn other_terms(constraint: &Value, term: &Constraint) -> Option<Vec<Constraint>> {
    let terms = Constraint::from_value(constraint).ok()?.conjuncts();
    let has_term = terms.contains(term);
    has_term.then(|| terms.into_iter().filter(|other| other != term).collect())
}

impl Restated<'_> {
    fn drop_term(&mut self, term: &Constraint) {
        self.drop_from_queries(term);
        self.drop_from_jobspec(term);
        self.drop_exclusions(term);
    }

    /// Together they are one term.
    fn drop_exclusions(&mut self, term: &Constraint) {
        let hosts = Constraint::hosts(&self.builder.exclude.join(","));
        if hosts.is_ok_and(|hosts| Constraint::Not(vec![hosts]) == *term) {
            for old in std::mem::take(&mut self.builder.exclude) {
                self.flag("--exclude", (Some(old), None), ("exclude", json!([])));
            }
        }
    }

    fn drop_from_queries(&mut self, term: &Constraint) {
        for index in (0..self.builder.requires.len()).rev() {
            let query = parse_query(&self.builder.requires[index]).ok();
            let Some(rest) = query.and_then(|query| other_terms(&query, term)) else {
                continue;
            };
            let new = (!rest.is_empty()).then(|| rest.iter().join(" and "));
            let old = self
                .builder
                .requires
                .splice(index..=index, new.clone())
                .next();
            let all = json!(self.builder.requires);
            self.flag("--requires", (old, new), ("requires", all));
        }
    }

    fn drop_from_jobspec(&mut self, term: &Constraint) -> Option<()> {
        let (jobspec, value) = self.original.origin.jobspec()?;
        let rest = match &other_terms(&value["attributes"]["system"]["constraints"], term)?[..] {
            [] => json!({}),
            [only] => written(only),
            several => written(&Constraint::And(several.to_vec())),
        };
        self.set(jobspec, "attributes.system.constraints", rest)
    }

    fn in_queue(mut self, queue: Option<String>) -> Self {
        let old = std::mem::replace(&mut self.builder.queue, queue.clone());
        let left_out = old.filter(|_| queue.is_none());
        self.flag("-q", (left_out, queue.clone()), ("queue", queue.into()));
        self
    }
}

/// In the JSON form of RFC 31.
fn written(constraint: &Constraint) -> Value {
    let all = |terms: &[Constraint]| terms.iter().map(written).collect_vec();
    match constraint {
        Constraint::Properties(names) => json!({ "properties": names }),
        Constraint::Hosts(list, _) => json!({ "hostlist": [list] }),
        Constraint::Ranks(ranks) => json!({ "ranks": [ranks.to_string()] }),
        Constraint::And(terms) => json!({ "and": all(terms) }),
        Constraint::Or(terms) => json!({ "or": all(terms) }),
        Constraint::Not(terms) => json!({ "not": all(terms) }),
    }
}
