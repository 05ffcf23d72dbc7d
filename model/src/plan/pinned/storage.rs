//! The `#DW` directives that give a job all the storage of its plan.

use super::{Job, Said};
use crate::demand::{FileSystem, Granularity};
use crate::syntax::counted;

#[derive(Default)]
pub(super) struct Directives {
    pub all: Vec<String>,
    /// Those that Flux would take on the machine as it is.
    pub submittable: Vec<String>,
    pub notes: Vec<String>,
}

impl Job<'_> {
    pub(super) fn directives(&self) -> Said<Directives> {
        self.check_storage()?;
        self.check_exclusions()?;
        let stated: Vec<_> = self
            .request
            .directives
            .iter()
            .map(ToString::to_string)
            .collect();
        let mut directives = Directives {
            all: stated.clone(),
            submittable: stated,
            notes: Vec::new(),
        };
        for tier in &self.plan.tiers {
            match (tier.granularity, &tier.directives[..]) {
                (Granularity::PerWorkflow, [creation, uses @ ..]) => {
                    directives.all.extend_from_slice(uses);
                    directives.notes.push(format!(
                        "jobspec.json mounts {}, which a job of its own must first make with {creation}",
                        tier.label
                    ));
                }
                (_, own) => {
                    directives.all.extend_from_slice(own);
                    directives.submittable.extend_from_slice(own);
                }
            }
        }
        Ok(directives)
    }

    /// A constraint keeps a job off nodes, but nothing keeps its storage off their rabbits.
    fn check_exclusions(&self) -> Said<()> {
        let is_barred = |chassis: &_| {
            self.demand
                .filters
                .iter()
                .any(|filter| filter.barred.contains(chassis))
        };
        let mut own = self
            .computes
            .iter()
            .map(|held| self.machine.nodes[held.node].chassis);
        match own.find(is_barred) {
            Some(chassis) if !self.demand.file_systems.is_empty() => Err(format!(
                "Flux would put storage on {}, which is excluded; plan it with --as-flux",
                self.machine.chassis_name(chassis)
            )),
            _ => Ok(()),
        }
    }

    /// Flux makes a file system for each directive, and for nothing else.
    fn check_storage(&self) -> Said<()> {
        let is_ssd = |system: &FileSystem| system.sized_by.is_some() && system.directive.is_none();
        if self.demand.file_systems.iter().any(is_ssd) {
            return Err("version 1 has no ssd vertex; ask for that storage with --dw".into());
        }
        let directives = self.request.directives.iter();
        let asked = directives
            .filter(|directive| directive.takes_storage())
            .count();
        let planned = self.request.storage.len();
        if asked != planned {
            return Err(format!(
                "the breakdowns have {}, and the directives ask for {asked}; give each breakdown its spec.directive, and each directive its breakdown",
                counted(planned as u64, "file system")
            ));
        }
        Ok(())
    }
}
