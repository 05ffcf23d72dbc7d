//! Tells a Slurm job from its steps, which `sacct` lists beside it as `123.0` or `123.batch`.

use super::cells::{is_cut, says};
use super::columns::Field;
use super::job::Job;
use crate::Result;
use crate::trace::export;
use rustc_hash::FxHashSet;

const NAMED_STEPS: [&str; 3] = ["batch", "extern", "interactive"];

/// The ids without a dot. Other schedulers' jobs have ids like `123.server`, and no such job `123`.
#[derive(Default)]
pub(super) struct JobIds(FxHashSet<Box<str>>);

/// A raw id has no array index, and so keeps its dot in a narrow column.
fn id<'a>(job: &Job<'a>) -> &'a str {
    job.value(Field::RawId).unwrap_or(job.cell(Field::Id))
}

impl JobIds {
    pub fn add(&mut self, job: &Job<'_>) {
        let id = id(job);
        if !id.contains('.') {
            self.0.insert(id.into());
        }
    }

    pub fn is_step(&self, job: &Job<'_>) -> Result<bool> {
        let id = id(job);
        if let Some((parent, step)) = id.split_once('.') {
            let is_named = is_cut(step) || NAMED_STEPS.iter().any(|name| says(step, name));
            return Ok(self.0.contains(parent) || (is_named && job.columns.has_slurm_ids()));
        }
        if !is_cut(id) || !job.columns.has_slurm_ids() {
            return Ok(false);
        }
        // The cut took any dot with it, but a step also leaves these columns blank.
        let mut signs = [Field::Queue, Field::LimitInMinutes].into_iter();
        match signs.find(|&field| job.columns.has(field)) {
            Some(field) => Ok(job.cell(field).is_empty()),
            None => Err(job.fault(
                Field::Id,
                "is cut, and could be a job or a step",
                format!("export the table with `{}`", export::SACCT),
            )),
        }
    }
}
