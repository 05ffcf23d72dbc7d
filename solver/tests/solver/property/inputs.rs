//! Draws a case's inputs, records them, and marks what kinds they are.

use super::Case;
use crate::answers::Entry;
use crate::cases::kinds::{REFEREED, UNREFEREED};
use crate::cases::site::Site;
use crate::cases::{Job, Tree};
use crate::referee;
use itertools::Itertools;

impl Case {
    pub fn small_site(&mut self, most_chassis: u64) -> Site {
        let site = self.draw.any_site(most_chassis);
        self.input(site)
    }

    pub fn equipped_site(&mut self, most_chassis: u64) -> Site {
        let site = self.draw.any_site(most_chassis);
        let site = self.draw.equipped(site);
        self.input(site)
    }

    pub fn small_job(&mut self, site: &Site, most_file_systems: u64) -> Job {
        let job = self.draw.any_job(most_file_systems);
        let job = self.refereed(job, site);
        self.job(job)
    }

    /// The job with extras, unless the referee does not know those that were drawn.
    pub fn refereed(&mut self, job: Job, site: &Site) -> Job {
        let extended = self.draw.extended(job.clone(), site);
        if referee::knows(site, &extended) {
            extended
        } else {
            job
        }
    }

    /// Counts the case under each kind of extra that a job has, if the job was placed.
    pub fn mark_extras(&mut self, site: &Site, job: &Job, is_placed: bool) {
        for (kind, is_of_kind) in REFEREED.into_iter().chain(UNREFEREED) {
            self.mark(kind, is_placed && is_of_kind(site, job));
        }
    }

    /// Records a job that was drawn in another way.
    pub fn job(&mut self, job: Job) -> Job {
        let has_options = |tree: &Tree| tree.is_across() || matches!(tree, Tree::Either(_));
        self.mark("xor or across", job.has(has_options));
        self.mark("whole groups", job.has(Tree::is_childless_group));
        self.mark("space vertices", job.has(|tree| tree.space().is_some()));
        self.mark("as Flux", job.as_flux.is_some());
        self.input(job)
    }

    pub fn small_workload(&mut self, site: &Site, least: u64, most: u64) -> Vec<Entry> {
        let jobs = (0..self.draw.from(least, most)).map(|_| {
            let job = if self.draw.one_in(2) {
                self.draw.any_job(1)
            } else {
                self.draw.job(false, 1)
            };
            self.refereed(job, site)
        });
        let jobs = jobs.collect();
        self.workload(jobs, &[1, 1, 1, 2])
    }

    /// Gives each job a weight, and one of these numbers of copies.
    pub fn workload(&mut self, jobs: Vec<Job>, copies: &[u64]) -> Vec<Entry> {
        // `--as-flux` is for a whole workload.
        let as_flux = self.draw.one_in(8).then(|| self.draw.chunks());
        let entry = |job: Job| {
            let job = self.job(Job { as_flux, ..job });
            let (copies, weight) = (self.draw.pick(copies), self.draw.from(1, 9));
            self.input(format!("  copies: {copies}, weight: {weight}"));
            Entry {
                job,
                copies,
                weight,
            }
        };
        jobs.into_iter().map(entry).collect_vec()
    }

    pub fn lose(&mut self, options: &[u64]) -> u64 {
        let lose = self.draw.pick(options);
        self.input(format!("--lose {lose}"));
        lose
    }
}
