//! Runs the commands that the README, the docs and `--help` show.
//!
//! Those that need Flux are run by the conformance suite, and those that build warren by `.ci/install`.

use crate::support::{Folder, blocks, root};
use itertools::Itertools;
use std::path::PathBuf;

fn pages() -> Vec<PathBuf> {
    std::fs::read_dir(root().join("docs"))
        .unwrap()
        .map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|end| end == "md"))
        .chain([root().join("README.md")])
        .collect()
}

#[test]
fn every_command_in_the_docs_runs_and_prints_what_is_shown() {
    let mut run = 0;
    for page in pages() {
        let folder = Folder::new();
        for (language, body) in blocks(&page) {
            let body = body.replace("scripts/cargo run --release --", "warren");
            if language == "console" {
                let (command, shown) = body
                    .strip_prefix("$ ")
                    .unwrap()
                    .replace("\\\n", "")
                    .split_once('\n')
                    .map(|(command, shown)| (command.to_owned(), shown.to_owned()))
                    .unwrap();
                assert_eq!(folder.sh(&command).stdout, shown, "{page:?}: {command}");
                run += 1;
            }
            for command in body.replace("\\\n", "").lines().filter(|line| {
                language == "sh" && line.starts_with("warren ") && !body.contains("flux ")
            }) {
                let ran = folder.sh(command);
                assert_eq!(ran.code, 0, "{page:?}: {command}\n{ran:?}");
                run += 1;
            }
        }
    }
    assert!(run > 25, "only {run} commands were found");
}

#[test]
fn every_example_in_the_help_runs() {
    let folder = Folder::new();
    for command in [
        "", "solve", "check", "show", "fit", "pack", "size", "replay",
    ] {
        let help = folder.sh(&format!("warren {command} --help")).succeeds();
        let examples = help
            .lines()
            .filter(|line| line.starts_with("  warren "))
            .collect_vec();
        assert!(!examples.is_empty(), "{command}");
        examples
            .into_iter()
            .for_each(|example| drop(folder.sh(example).succeeds()));
    }
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    for page in pages() {
        let text = std::fs::read_to_string(&page).unwrap();
        for (label, target) in text
            .split('[')
            .filter_map(|rest| rest.split_once("]("))
            .map(|(label, rest)| (label, rest.split([')', '#']).next().unwrap()))
            .filter(|(_, target)| !target.starts_with("http"))
        {
            let target = page.parent().unwrap().join(target);
            assert!(target.exists(), "{page:?}: {target:?}");
            // A link to source names a function in it.
            if let Some(function) = label
                .strip_prefix('`')
                .and_then(|label| label.strip_suffix("()`"))
            {
                assert!(
                    std::fs::read_to_string(&target)
                        .unwrap()
                        .contains(&format!("fn {function}")),
                    "{page:?}: {function}"
                );
            }
        }
    }
}
