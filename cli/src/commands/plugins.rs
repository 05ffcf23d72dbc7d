//! `warren plugins`: the Python that lets Flux call warren.

use crate::files::{self, Changes};
use crate::{Exit, Result, stop};
use std::collections::BTreeMap;
use std::path::Path;
use warren_model::InputError;

/// Begins every plugin, and so tells warren's files from others of the same name.
const MARK: &str = "# Written by `warren plugins`, which replaces it.";

macro_rules! modules {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../plugins/", $name, ".py")))),*]
    };
}

const PLUGINS: [(&str, &str); 3] = modules!("coral2_warren", "warren_validator", "warren_request");

/// Flux loads a plugin by its path, where it could not import these. So each gets a copy.
const PARTS: [(&str, &str); 5] = modules!(
    "warren_call",
    "warren_decision",
    "warren_kept",
    "warren_log",
    "warren_site"
);

pub fn write(folder: &Path) -> Result<Exit> {
    stop::begin(None);
    let mut changes = Changes::default();
    changes.create_folder(folder);
    let mut written = String::new();
    for (name, source) in PLUGINS {
        let path = folder.join(name).with_extension("py");
        refuse_if_foreign(&path)?;
        let whole = with_parts(source, &mut PARTS.into());
        let version = env!("CARGO_PKG_VERSION");
        changes.write(&path, format!("{MARK} Version {version}.\n{whole}"));
        written += &format!("{}\n", path.display());
    }
    changes.apply()?;
    files::print(&written).map(|()| Exit::Answered)
}

fn refuse_if_foreign(path: &Path) -> Result<()> {
    let is_marked = |text: Vec<u8>| text.starts_with(MARK.as_bytes());
    let is_own = || path.is_file() && std::fs::read(path).is_ok_and(is_marked);
    if path.symlink_metadata().is_err() || is_own() {
        return Ok(());
    }
    let remedy = "move it away, or write to another folder";
    let foreign = InputError::new("it exists, and warren did not write it", remedy);
    Err(foreign.in_file(path.display()).into())
}

/// A module with each part's source in place of its first import, and without its later ones.
fn with_parts(source: &str, unused: &mut BTreeMap<&str, &str>) -> String {
    let mut whole = String::new();
    for line in source.split_inclusive('\n') {
        match imported_part(line).map(|name| unused.remove(name)) {
            Some(Some(part)) => whole += &format!("\n{}\n", with_parts(part, unused)),
            Some(None) => {}
            None => whole += line,
        }
    }
    whole
}

fn imported_part(line: &str) -> Option<&str> {
    let (name, _) = line.strip_prefix("from ")?.split_once(" import ")?;
    PARTS.iter().any(|(part, _)| *part == name).then_some(name)
}
