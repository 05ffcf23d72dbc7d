//! Each command: read, ask the library, print.

mod check;
mod manual;
mod planning;
mod plugins;
mod replay;
mod solve;
mod sweep;

use crate::args::{Command, Format, MachineArgs, OutputArgs, RequestArgs, Show};
use crate::files::{self, Changes};
use crate::report::{self, Page};
use crate::{Exit, Result, scenario, stop, tell, text};
use indicatif::{ProgressBar, ProgressStyle};
use itertools::Itertools;
use serde::Serialize;
use std::path::{Path, PathBuf};
use warren_model::document::Document;
use warren_model::overview::{self, Overview};
use warren_model::{Cluster, InputError, Request, RequestBuilder, Sources};
use warren_solver::Error;

/// Seconds, unless `--time-limit` says otherwise.
const TIME_LIMIT: f64 = 30.0;

pub fn run(command: Command) -> Result<Exit> {
    match command {
        Command::Solve(args) => solve::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Show(args) => show(&args),
        Command::Fit(args) => planning::fit(&args),
        Command::Pack(args) => planning::pack(&args),
        Command::Size(args) => planning::size(&args),
        Command::Replay(args) => replay::run(&args),
        Command::Merge(args) => sweep::merge(&args),
        Command::Test(args) => scenario::test(&args),
        Command::Plugins { folder } => plugins::write(&folder),
        Command::Schema { file } => manual::schema(file),
        Command::Completions { shell } => manual::completions(shell),
        Command::Man { command } => manual::man(command.as_deref()),
    }
}

fn show(args: &Show) -> Result<Exit> {
    stop::begin(None);
    let cluster = args.machine.load()?;
    let chassis = overview::select(&cluster, &[&args.rabbit[..], &args.host].concat())?;
    let overview = Overview::of(&cluster, &chassis);
    args.output.deliver(
        &overview,
        Changes::default(),
        || text::overview(&overview),
        || report::overview(&cluster, &chassis, &overview),
    )?;
    Ok(Exit::Answered)
}

impl MachineArgs {
    fn load(&self) -> Result<Cluster> {
        let loaded = Sources {
            cluster: self.cluster.clone(),
            busy: self.busy.clone(),
            down: self.down.clone(),
            overrides: self.overrides.clone(),
            idle: self.idle,
            max_allocations: self.max_allocations,
        }
        .load()?;
        loaded.notes.iter().for_each(|note| tell("note", note));
        Ok(loaded.cluster)
    }
}

impl RequestArgs {
    fn builder(&self, as_flux: Option<u64>) -> Result<RequestBuilder> {
        let mut on = Document::read(self.on.as_slice())?;
        if self.on.is_some() && on.len() != 1 {
            return Err(InputError::new(
                "it must be one R",
                "give the file that `flux job info ID R` wrote",
            )
            .in_file("--on")
            .into());
        }
        let documents = Document::read(&self.files)?;
        // Only a file that gave nothing is read again, to tell it from one that was named twice.
        let is_named = |path: &&PathBuf| {
            *path == "-"
                && documents
                    .iter()
                    .any(|document| &*document.file == "standard input")
                || documents
                    .iter()
                    .any(|document| Path::new(&*document.file).starts_with(path))
        };
        for path in self.files.iter().filter(|path| !is_named(path)) {
            if path == "-" || Document::read(&[path])?.is_empty() {
                let error = InputError::new(
                    "it holds no request",
                    "give a jobspec or its DirectiveBreakdowns",
                );
                return Err(error.in_file(path.display()).into());
            }
        }
        Ok(RequestBuilder {
            documents,
            nodes: self.nodes.clone(),
            shape: self.shape.clone(),
            dw: self.dw.clone(),
            chassis: self.chassis,
            requires: self.requires.clone(),
            exclude: self.exclude.clone(),
            queue: self.queue.clone(),
            duration: self.duration,
            start: None,
            on: on.pop(),
            anywhere: self.anywhere,
            osts: self.osts,
            scale: self.scale,
            name: self.name.clone(),
            spread: self.spread,
            as_flux,
        })
    }
}

/// For the commands whose result has no notes of its own. Each note is told once, and only the first few.
fn tell_notes<'a>(requests: impl IntoIterator<Item = &'a Request>) {
    let mut notes = requests
        .into_iter()
        .flat_map(|request| &request.notes)
        .unique();
    notes.by_ref().take(10).for_each(|note| tell("note", note));
    if let more @ 1.. = notes.count() {
        tell(
            "note",
            &format!("and {more} more, which `solve` gives for each job"),
        );
    }
}

fn unprintable(error: impl std::fmt::Display) -> Error {
    Error::Unsound(format!("it cannot be written out: {error}"))
}

fn json(value: &impl Serialize) -> Result<String> {
    Ok(serde_json::to_string_pretty(value).map_err(unprintable)? + "\n")
}

fn yaml(value: &impl Serialize) -> Result<String> {
    let options =
        serde_saphyr::ser_options! { prefer_block_scalars: false, no_lang_directive: true };
    serde_saphyr::to_string_with_options(value, options).map_err(unprintable)
}

impl OutputArgs {
    /// Writes the report and any other files, and then prints the result.
    fn deliver(
        &self,
        result: &impl Serialize,
        mut changes: Changes<'_>,
        text: impl FnOnce() -> String,
        page: impl FnOnce() -> Page,
    ) -> Result<()> {
        let printed = match self.output {
            Format::Text => text::highlighted(&text::printable(&text())),
            Format::Json => json(result)?,
            Format::Yaml => yaml(result)?,
        };
        if let Some(path) = &self.report {
            let is_picture = path
                .extension()
                .is_some_and(|extension| extension.eq_ignore_ascii_case("svg"));
            changes.write(
                path,
                if is_picture {
                    page().picture()
                } else {
                    page().html()
                },
            );
        }
        changes.apply()?;
        files::print(&printed)
    }
}

/// A line of progress on standard error, drawn only on a terminal, and cleared when dropped.
fn progress(length: Option<u64>) -> ProgressBar {
    let template = if length.is_some() {
        "{bar:30} {percent}% {elapsed} {msg}"
    } else {
        "{spinner} {elapsed} {msg}"
    };
    let bar = ProgressBar::new(length.unwrap_or(0)).with_style(
        ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_spinner()),
    );
    if !bar.is_hidden() {
        bar.enable_steady_tick(std::time::Duration::from_millis(200));
    }
    bar.with_finish(indicatif::ProgressFinish::AndClear)
}
