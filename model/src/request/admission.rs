//! What Flux makes of a job at submission: its default duration, and the limits that it is held to.

use super::{Request, Span, Vertex};
use crate::demand::{Cause, Requirement};
use crate::machine::{MEASURES, Machine, Policy, Site};
use crate::syntax::{counted, exact_duration, grouped};
use itertools::Itertools;
use std::sync::Arc;

#[derive(Debug, Clone)]
pub(super) struct Admission {
    /// `the queue batch`, or `the site`.
    owner: String,
    policy: Policy,
    /// Why Flux rejects the job at any size.
    rejection: Option<Cause>,
}

impl Request {
    /// Gives the job its queue's defaults and limits. `stated` is its duration, where zero is no limit.
    ///
    /// A sketch need not have all that a submission must, so `is_whole` says which this is.
    pub(super) fn admit(&mut self, site: &Site, stated: Option<f64>, is_whole: bool) {
        let is_limit = |seconds: &f64| *seconds > 0.0 && seconds.is_finite();
        self.duration = stated.filter(is_limit);
        if self.on.is_some() || self.resources.is_empty() {
            return;
        }
        let queue = self
            .queue
            .as_ref()
            .and_then(|name| site.queues.get_key_value(name));
        let (owner, policy) = match queue {
            Some((name, queue)) => (format!("the queue {name}"), queue.policy),
            None => ("the site".into(), site.policy),
        };
        self.duration = self.duration.or(policy.default_duration.filter(is_limit));
        let mut rejection = None;
        if let Some(longest) = policy.longest.filter(is_limit) {
            if self.duration.is_none() && stated.is_none() && !is_whole {
                self.duration = Some(longest);
                self.notes.push(format!(
                    "{owner} takes no job without a duration, so this one has its limit of {}",
                    exact_duration(longest)
                ));
            }
            rejection = too_long(self.duration, longest, &owner);
        }
        if queue.is_none() && !site.queues.is_empty() {
            let remark = format!(
                "the site has no default queue, so Flux takes a job only with one of {}",
                site.queues.keys().join(", ")
            );
            if is_whole && self.as_flux.is_some() {
                rejection = Some(Cause::new(Requirement::Policy, remark, 1, 0));
            } else {
                self.notes
                    .push(format!("{remark}; this one may use the nodes of all"));
            }
        }
        let has_sizes = policy.least.iter().chain(&policy.most).any(Option::is_some);
        self.admission = (has_sizes || rejection.is_some()).then(|| {
            Arc::new(Admission {
                owner,
                policy,
                rejection,
            })
        });
    }

    /// Its upper limits on size as one cause, if it has any and they could decide among its choices.
    pub fn size_limits(&self) -> Option<Cause> {
        let Admission { owner, policy, .. } = &**self
            .admission
            .as_ref()
            .filter(|_| !self.choices.is_empty())?;
        let limits = policy.most.into_iter().zip(MEASURES);
        let limits = limits
            .filter_map(|(most, noun)| Some((most.filter(|&most| most < u64::MAX)?, noun)))
            .collect_vec();
        let &(first, _) = limits.first()?;
        let list = limits
            .iter()
            .map(|&(most, noun)| counted(most, noun))
            .join(" and ");
        Some(Cause::new(
            Requirement::Policy,
            format!("{owner} allows a job at most {list}"),
            first + 1,
            first,
        ))
    }

    /// Whether the site may reject it for its size.
    pub fn is_limited(&self) -> bool {
        self.admission.is_some()
    }

    pub fn without_size_limits(&self) -> Self {
        let mut request = self.clone();
        if let Some(admission) = &mut request.admission {
            Arc::make_mut(admission).policy.most = [None; 3];
        }
        request
    }
}

fn too_long(duration: Option<f64>, longest: f64, owner: &str) -> Option<Cause> {
    let asked = match duration {
        Some(seconds) if seconds <= longest => return None,
        Some(seconds) => format!("asks for {}", exact_duration(seconds)),
        None => "has no time limit".into(),
    };
    let message = format!(
        "the job {asked}, and {owner} allows {}",
        exact_duration(longest)
    );
    let needed = duration.unwrap_or(longest + 1.0).ceil();
    Some(Cause::new(
        Requirement::Policy,
        message,
        needed as u64,
        longest as u64,
    ))
}

impl Admission {
    /// Why Flux rejects every job that this tree could be.
    pub fn refusals(&self, tree: &[Vertex], machine: &Machine) -> Vec<Cause> {
        let mut size = [(0, 0); 3];
        tree.iter()
            .for_each(|vertex| measure(vertex, (1, 1), machine, &mut size));
        // Flux has no job without a core on each node.
        size[1] = (size[1].0.max(size[0].0), size[1].1.max(size[0].1));
        let outside = |(at, (least, most)): (usize, Span)| {
            let (asked, verb, limit) = match (self.policy.least[at], self.policy.most[at]) {
                (_, Some(limit)) if least > limit => (least, "allows", limit),
                (Some(limit), _) if most < limit => (most, "requires at least", limit),
                _ => return None,
            };
            let message = format!(
                "the job asks for {}, and {} {verb} {}",
                counted(asked, MEASURES[at]),
                self.owner,
                grouped(limit)
            );
            Some(Cause::new(
                Requirement::Policy,
                message,
                asked.max(limit),
                asked.min(limit),
            ))
        };
        let sizes = size.into_iter().enumerate().filter_map(outside);
        self.rejection.iter().cloned().chain(sizes).collect()
    }
}

/// Adds up what a vertex names, as Flux does. So a job of cores alone has no nodes, and a whole node one core.
fn measure(vertex: &Vertex, times: Span, machine: &Machine, size: &mut [Span; 3]) {
    let scaled = |(least, most): Span, (low, high): Span| {
        (least.saturating_mul(low), most.saturating_mul(high))
    };
    for (index, link) in
        std::iter::successors(Some(vertex), |link| link.across.as_deref()).enumerate()
    {
        let total = scaled(times, (link.count.least(), link.count.most()));
        let is_whole_group =
            index == 0 && link.with.is_empty() && machine.kind(&link.kind).is_group;
        let counted = match &*link.kind {
            "node" => Some((0, total)),
            "core" => Some((1, total)),
            "gpu" => Some((2, total)),
            kind if is_whole_group => machine
                .group_sizes(kind)
                .map(|(fewest, _)| (0, scaled(total, (fewest, fewest)))),
            _ => None,
        };
        if let Some((at, (least, most))) = counted {
            size[at] = (
                size[at].0.saturating_add(least),
                size[at].1.saturating_add(most),
            );
        }
        link.with
            .iter()
            .for_each(|child| measure(child, total, machine, size));
    }
}
