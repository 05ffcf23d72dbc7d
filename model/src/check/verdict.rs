//! What the checker finds.

use crate::syntax::hostlist;
use serde::Serialize;

/// Broken rules, and what is valid but poor.
#[derive(Debug, Clone, Default, PartialEq, Serialize)]
pub struct Verdict {
    pub violations: Vec<Finding>,
    pub warnings: Vec<Finding>,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    pub rule: Rule,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Rule {
    /// The plan answers another request, or none.
    Request,
    Nodes,
    /// What is inside the nodes.
    Resources,
    Exclusive,
    Uniformity,
    Constraints,
    /// Something that it takes is held already.
    Busy,
    Health,
    Nslots,
    Computes,
    /// `holds` understates what the job takes.
    Holds,
    Capacity,
    /// It takes more of a rabbit than Fluxion charged it.
    Charge,
    Size,
    Count,
    Labels,
    Colocation,
    Location,
    Stacking,
    Policy,
}

impl std::fmt::Display for Rule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.pad(&format!("{self:?}").to_lowercase())
    }
}

impl Verdict {
    pub fn is_valid(&self) -> bool {
        self.violations.is_empty()
    }

    pub(super) fn breaks(&self, rule: Rule) -> bool {
        self.violations.iter().any(|finding| finding.rule == rule)
    }

    pub(super) fn violate(&mut self, rule: Rule, message: String) {
        self.violations.push(Finding { rule, message });
    }

    pub(super) fn warn(&mut self, rule: Rule, message: String) {
        self.warnings.push(Finding { rule, message });
    }

    pub(super) fn append(&mut self, mut other: Self) {
        self.violations.append(&mut other.violations);
        self.warnings.append(&mut other.warnings);
    }

    /// One violation for all the hosts that break a rule in the same way, if any do.
    pub(super) fn violate_on<'a>(
        &mut self,
        rule: Rule,
        hosts: impl IntoIterator<Item = &'a str>,
        fault: &str,
    ) {
        let hosts = hostlist::compress(hosts);
        if !hosts.is_empty() {
            self.violate(rule, format!("{hosts}: {fault}"));
        }
    }
}
