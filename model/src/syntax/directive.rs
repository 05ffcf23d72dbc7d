//! `#DW` directives, held to the rules that nnf-sos installs.

use crate::Result;
use crate::error::{excerpt, refuse};
use crate::syntax::Bytes;
use itertools::Itertools;
use std::{fmt, str::FromStr};

/// Each command with its required and its optional keys.
const COMMANDS: [(&str, &[&str], &[&str]); 7] = [
    (
        "jobdw",
        &["type", "capacity", "name"],
        &["profile", "requires"],
    ),
    (
        "create_persistent",
        &["type", "name"],
        &["capacity", "profile"],
    ),
    ("destroy_persistent", &["name"], &[]),
    ("persistentdw", &["name"], &["requires"]),
    ("copy_in", &["source", "destination"], &["profile"]),
    ("copy_out", &["source", "destination"], &["profile"]),
    ("container", &["name", "profile"], &[]),
];

/// One valid directive.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Directive {
    pub command: &'static str,
    arguments: Vec<(String, String)>,
}

impl Directive {
    /// The directives in a string that may hold several.
    pub fn parse_all(text: &str) -> Result<Vec<Self>> {
        let parts = text
            .split("#DW")
            .map(str::trim)
            .filter(|part| !part.is_empty());
        parts
            .map(|part| {
                part.parse()
                    .map_err(|e: crate::InputError| e.at(format!("#DW {}", excerpt(part))))
            })
            .collect()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.arguments
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value.as_str())
    }

    pub fn name(&self) -> &str {
        self.get("name").unwrap_or_default()
    }

    pub fn capacity(&self) -> Option<Bytes> {
        self.get("capacity")?.parse().ok()
    }

    /// The same directive with another capacity.
    pub fn with_capacity(mut self, capacity: Bytes) -> Self {
        for (_, value) in self
            .arguments
            .iter_mut()
            .filter(|(key, _)| key == "capacity")
        {
            *value = capacity.as_directive();
        }
        self
    }

    pub fn takes_storage(&self) -> bool {
        matches!(self.command, "jobdw" | "create_persistent")
    }
}

fn check_value(key: &str, value: &str) -> Result<()> {
    match key {
        "type" if !["raw", "xfs", "gfs2", "lustre"].contains(&value) => {
            refuse!("{:?} is not a file system type", excerpt(value); "use xfs, gfs2, raw or lustre")
        }
        "capacity" => {
            let bytes: Bytes = value.parse()?;
            let unit = value.trim_start_matches(|c: char| c.is_ascii_digit());
            if !["KB", "MB", "GB", "TB", "KiB", "MiB", "GiB", "TiB"].contains(&unit) {
                refuse!("NNF takes a capacity only as a whole number of KB to TB or KiB to TiB"; "write capacity={}", bytes.as_directive());
            }
            if bytes == Bytes::ZERO {
                refuse!("the capacity is zero"; "ask for at least 1GiB");
            }
        }
        "name" | "profile" => {
            let plain = value
                .bytes()
                .all(|c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == b'-');
            if !plain || value.len() < 2 || !value.starts_with(|c: char| c.is_ascii_lowercase()) {
                refuse!("NNF does not take {:?} as a {key}", excerpt(value); "use two or more lower-case letters, digits or hyphens, starting with a letter");
            }
        }
        _ => {}
    }
    Ok(())
}

impl FromStr for Directive {
    type Err = crate::InputError;

    fn from_str(text: &str) -> Result<Self> {
        let mut words = text.split_whitespace().skip_while(|word| *word == "#DW");
        let first = words.next().unwrap_or_default();
        let Some(&(command, required, optional)) =
            COMMANDS.iter().find(|(command, ..)| *command == first)
        else {
            refuse!("{:?} is neither a #DW command nor one of the site's presets", excerpt(first); "use {}", COMMANDS.iter().map(|(command, ..)| command).join(", "));
        };
        let mut directive = Self {
            command,
            arguments: Vec::new(),
        };
        for word in words {
            let Some((key, value)) = word.split_once('=').filter(|(_, value)| !value.is_empty())
            else {
                refuse!("{:?} has no value", excerpt(word); "write key=value, without spaces");
            };
            let mounts = command == "container"
                && ["DW_JOB_", "DW_PERSISTENT_", "DW_GLOBAL_"]
                    .iter()
                    .any(|start| key.starts_with(start));
            if !(required.contains(&key) || optional.contains(&key) || mounts) {
                refuse!("{command} takes no key {:?}", excerpt(key); "its keys are {}", required.iter().chain(optional).join(", "));
            }
            if directive.get(key).is_some() {
                refuse!("{key} is given twice"; "keep one");
            }
            check_value(key, value)?;
            directive.arguments.push((key.into(), value.into()));
        }
        if let Some(key) = required.iter().find(|key| directive.get(key).is_none()) {
            refuse!("{command} needs {key}"; "add {key}=...");
        }
        Ok(directive)
    }
}

impl fmt::Display for Directive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#DW {}", self.command)?;
        self.arguments
            .iter()
            .try_for_each(|(key, value)| write!(f, " {key}={value}"))
    }
}
