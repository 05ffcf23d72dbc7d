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

/// The values of `type`.
pub const FILE_SYSTEMS: [&str; 4] = ["xfs", "gfs2", "raw", "lustre"];

const SERVICES: [&str; 2] = ["copy-offload", "user-container-auth"];

/// One valid directive.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Directive {
    pub command: &'static str,
    arguments: Vec<(String, String)>,
}

impl Directive {
    /// The directives in a string that may hold several. flux-coral2 splits it only where a space follows `#DW`.
    pub fn parse_all(text: &str) -> Result<Vec<Self>> {
        let parse = |part: &str| {
            if part.starts_with("#DW") {
                refuse!("no space follows #DW"; "write, for example, #DW jobdw type=xfs capacity=1TiB name=scratch");
            }
            part.parse()
        };
        let parts = text
            .split("#DW ")
            .map(str::trim)
            .filter(|part| !part.is_empty());
        parts
            .map(|part| parse(part).map_err(|e| e.at(format!("#DW {}", excerpt(part)))))
            .collect()
    }

    pub fn get(&self, key: &str) -> Option<&str> {
        self.arguments
            .iter()
            .find(|(name, _)| name == key)
            .map(|(_, value)| value.as_str())
    }

    /// The arguments that give a container its storage, such as `DW_JOB_scratch=name`.
    pub fn storages(&self) -> impl Iterator<Item = (&str, &str)> {
        let arguments = self.arguments.iter().map(|(key, value)| (&**key, &**value));
        arguments.filter(|(key, _)| key.starts_with("DW_"))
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
        "type" if !FILE_SYSTEMS.contains(&value) => {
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
        "name" | "profile" if !is_word(value, b'-') => {
            refuse!("NNF does not take {:?} as a {key}", excerpt(value); "use two or more lower-case letters, digits or hyphens, starting with a letter");
        }
        "requires"
            if !value.split(',').all(|word| SERVICES.contains(&word))
                || !value.split(',').all_unique() =>
        {
            refuse!("NNF does not take requires={}", excerpt(value); "list {} or both, once each", SERVICES.join(", "));
        }
        _ => {}
    }
    Ok(())
}

fn is_word(text: &str, joiner: u8) -> bool {
    let is_plain = |c: u8| c.is_ascii_lowercase() || c.is_ascii_digit() || c == joiner;
    text.len() > 1
        && text.bytes().all(is_plain)
        && text.starts_with(|c: char| c.is_ascii_lowercase())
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
            let starts = ["DW_JOB_", "DW_PERSISTENT_", "DW_GLOBAL_"];
            let storage = starts
                .iter()
                .find_map(|start| key.strip_prefix(start))
                .filter(|_| command == "container");
            if storage.is_some_and(|name| !is_word(name, b'_')) {
                refuse!("NNF does not take the key {:?}", excerpt(key); "end it in two or more lower-case letters, digits or underscores, starting with a letter");
            }
            if !(required.contains(&key) || optional.contains(&key) || storage.is_some()) {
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
