//! Scenarios: folders of inputs with the commands to run on them, and their snapshots.

use crate::args::{Arguments, Test};
use crate::files::{self, Changes, unwritable};
use crate::{Exit, Result, text};
use clap::Parser;
use rayon::prelude::*;
use std::fmt::Write;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};
use warren_model::InputError;
use warren_model::document::with_text;
use warren_model::syntax::counted;

const SCRIPT: &str = "scenario.txt";
const SCRATCH: &str = "$OUT";
/// These lead into the transcript, or nowhere.
const STREAMS: [&str; 3] = ["/dev/stdout", "/dev/stderr", "/dev/null"];

/// A folder with a `scenario.txt`.
pub struct Scenario {
    pub name: String,
    folder: PathBuf,
}

impl Scenario {
    /// The scenarios in a folder, by name, or the folder itself if it is one.
    pub fn all_in(folder: &Path) -> std::result::Result<Vec<Self>, InputError> {
        let inside = std::fs::read_dir(folder)
            .into_iter()
            .flatten()
            .flatten()
            .map(|entry| entry.path());
        let mut folders: Vec<PathBuf> = inside
            .chain([folder.to_owned()])
            .filter(|path| path.join(SCRIPT).is_file())
            .filter_map(|path| path.canonicalize().ok())
            .collect();
        if folders.is_empty() {
            return Err(InputError::new(
                "there is no scenario in it",
                format!("give a folder whose subfolders each have a {SCRIPT}"),
            )
            .in_file(folder.display()));
        }
        folders.sort();
        Ok(folders
            .into_iter()
            .map(|folder| Self {
                name: folder
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into(),
                folder,
            })
            .collect())
    }

    /// Runs its commands with the `warren` binary at `program`. Returns each with its output and exit code.
    pub fn transcript(&self, program: &Path) -> std::result::Result<String, InputError> {
        let scratch =
            tempfile::tempdir().map_err(|error| unwritable(&std::env::temp_dir(), &error))?;
        with_text(&self.folder.join(SCRIPT), |script| {
            let mut transcript = String::new();
            for (index, line) in script
                .lines()
                .map(str::trim)
                .enumerate()
                .filter(|(_, line)| !line.is_empty())
            {
                let _ = match line.starts_with('#') {
                    true => writeln!(transcript, "{line}"),
                    false => writeln!(
                        transcript,
                        "$ {line}\n{}",
                        self.run(program, line, scratch.path())
                            .map_err(|e| e.at(format!("line {}", index + 1)))?
                    ),
                };
            }
            Ok(transcript.trim_end().to_owned())
        })
    }

    fn run(
        &self,
        program: &Path,
        line: &str,
        scratch: &Path,
    ) -> std::result::Result<String, InputError> {
        let (arguments, saved) = parse(line, scratch)?;
        confine(&arguments, saved.as_deref(), scratch)?;
        let scratch = scratch.to_string_lossy();
        let mut command = Command::new(program);
        command
            .args(arguments)
            .current_dir(&self.folder)
            .stdin(Stdio::null())
            .env("NO_COLOR", "1");
        let mut output = command.output().map_err(|error| {
            InputError::new(format!("cannot run warren: {error}"), "install it again")
        })?;
        if let Some(path) = saved {
            std::fs::write(&path, std::mem::take(&mut output.stdout))
                .map_err(|error| unwritable(&path, &error))?;
        }
        let printed = String::from_utf8_lossy(&[output.stderr, output.stdout].concat())
            .replace(&*scratch, SCRATCH);
        Ok(format!(
            "{printed}[exit {}]\n",
            output
                .status
                .code()
                .map_or("by a signal".into(), |code| code.to_string())
        ))
    }
}

/// There is no shell: a line is warren's arguments, and at most a `> $OUT/file` at its end.
fn parse(
    line: &str,
    scratch: &Path,
) -> std::result::Result<(Vec<String>, Option<PathBuf>), InputError> {
    let bad = |problem: &str| {
        InputError::new(
            problem,
            format!(
                "write one command to a line, such as: warren solve -c tuolumne -N 4 -o json > {SCRATCH}/plan.json"
            ),
        )
    };
    let words = shlex::split(line).ok_or_else(|| bad("a quote is not closed"))?;
    let (arguments, saved) = match &words[..] {
        [warren, command, ..] if warren != "warren" || command == "test" => {
            return Err(bad("a scenario runs only warren, and not `warren test`"));
        }
        [_, arguments @ .., arrow, file] if arrow == ">" => {
            let name = file
                .strip_prefix("$OUT/")
                .filter(|name| !name.contains('/'))
                .ok_or_else(|| bad("output can be saved only in $OUT"))?;
            (arguments, Some(scratch.join(name)))
        }
        [_, arguments @ ..] if !arguments.is_empty() => (arguments, None),
        _ => return Err(bad("the line is not a warren command")),
    };
    let expanded = |word: &String| word.replace(SCRATCH, &scratch.to_string_lossy());
    Ok((arguments.iter().map(expanded).collect(), saved))
}

/// Refuses a command that would write outside the scratch folder, or to the file that `>` names.
fn confine(
    arguments: &[String],
    saved: Option<&Path>,
    scratch: &Path,
) -> std::result::Result<(), InputError> {
    let words = std::iter::once("warren").chain(arguments.iter().map(String::as_str));
    // A command that does not parse writes nothing, and its error belongs in the transcript.
    let outputs = Arguments::try_parse_from(words).map(|parsed| parsed.command.outputs());
    for output in outputs.unwrap_or_default() {
        let is_inside = output
            .strip_prefix(scratch)
            .is_ok_and(|rest| rest.components().all(|part| part != Component::ParentDir));
        let problem = if saved == Some(&output) {
            "two outputs go to one file, and one would replace the other"
        } else if !is_inside && !STREAMS.iter().any(|stream| output == **stream) {
            "a scenario may write only in $OUT"
        } else {
            continue;
        };
        let remedy = format!("give each output its own name there, such as {SCRATCH}/plan");
        return Err(InputError::new(problem, remedy));
    }
    Ok(())
}

/// A stored snapshot as its header and its content. insta, which the project's own tests use, writes the header.
fn stored(path: &Path) -> Option<(String, String)> {
    // It is not read as an input, since `--update` is to replace it.
    let text = std::fs::read_to_string(path).ok()?;
    let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
    let header = text
        .strip_prefix("---\n")
        .and_then(|rest| rest.find("\n---\n"))
        .map_or(0, |end| end + "---\n\n---\n".len());
    Some((
        text[..header].to_owned(),
        text[header..].trim_end().to_owned(),
    ))
}

fn transcripts(scenarios: &[Scenario]) -> std::result::Result<Vec<String>, InputError> {
    let program = std::env::current_exe().map_err(|error| {
        InputError::new(
            format!("cannot find warren itself: {error}"),
            "run it by its path",
        )
    })?;
    scenarios
        .par_iter()
        .map(|scenario| scenario.transcript(&program))
        .collect()
}

pub(crate) fn test(args: &Test) -> Result<Exit> {
    let scenarios = Scenario::all_in(&args.folder)?;
    let transcripts = transcripts(&scenarios)?;
    let beside = scenarios[0]
        .folder
        .ancestors()
        .nth(2)
        .map(|root| root.join("snapshots"))
        .filter(|folder| folder.is_dir());
    let (mut printed, mut changes, mut differing) = (String::new(), Changes::default(), 0);
    for (scenario, transcript) in scenarios.iter().zip(transcripts) {
        let path = args
            .snapshots
            .as_ref()
            .or(beside.as_ref())
            .map_or(scenario.folder.join("expected.snap"), |folder| {
                folder.join(format!("{}.snap", scenario.name))
            });
        let (header, expected) = stored(&path).unwrap_or_default();
        if expected == transcript {
            let _ = writeln!(printed, "ok       {}", scenario.name);
            continue;
        }
        differing += 1;
        let (expected, transcript) = (expected + "\n", transcript + "\n");
        let diff = similar::TextDiff::from_lines(&expected, &transcript);
        let _ = writeln!(
            printed,
            "{} {}\n{}",
            if args.update { "updated " } else { "DIFFERS " },
            scenario.name,
            diff.unified_diff().header("snapshot", "now")
        );
        if args.update {
            changes.create_folder(files::folder_of(&path));
            changes.write(&path, header + &transcript);
        }
    }
    changes.apply()?;
    printed += &summary(args.update, scenarios.len() as u64, differing);
    files::print(&text::printable(&printed))?;
    Ok(if args.update || differing == 0 {
        Exit::Answered
    } else {
        Exit::No
    })
}

fn summary(update: bool, scenarios: u64, differing: u64) -> String {
    let passed = scenarios - differing;
    match (update, differing) {
        (true, _) => format!("{} updated\n", counted(differing, "snapshot")),
        (false, 0) => format!("{passed} passed, 0 failed\n"),
        (false, _) => format!(
            "{passed} passed, {differing} failed\nIf the changes are right, accept them with --update.\n"
        ),
    }
}
