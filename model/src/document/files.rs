//! From paths to text.

use crate::{InputError, Result, limits};
use flate2::read::MultiGzDecoder;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

fn unreadable(error: io::Error) -> InputError {
    InputError::new(
        format!("cannot read it: {error}"),
        "check the path and its permissions",
    )
}

pub(crate) fn extension(path: &Path) -> String {
    path.extension()
        .unwrap_or_default()
        .to_string_lossy()
        .to_lowercase()
}

/// Hands the text of a file to `read`, unpacked if it is gzip; `-` is standard input. Errors name the file.
pub fn with_text<T>(path: &Path, read: impl FnOnce(&str) -> Result<T>) -> Result<T> {
    let decoded = |bytes: Vec<u8>| read(&encoding_rs::UTF_8.decode(&bytes).0);
    bytes(path)
        .and_then(decoded)
        .map_err(|e| e.in_file(display(path)))
}

pub(crate) fn display(path: &Path) -> String {
    if path == "-" {
        "standard input".into()
    } else {
        path.display().to_string()
    }
}

fn bytes(path: &Path) -> Result<Vec<u8>> {
    super::opened::record(path);
    let (source, size): (Box<dyn Read>, u64) = if path == "-" {
        (Box::new(io::stdin()), 0)
    } else {
        let file = File::open(path).map_err(unreadable)?;
        let size = file.metadata().map_err(unreadable)?.len();
        (Box::new(file), size)
    };
    // A pipe has no size to judge it by, so it gets the smaller limit.
    let may_be_graph = size > 0 && ["json", "jgf", "r", ""].contains(&extension(path).as_str());
    let limit = if may_be_graph {
        limits::JSON_BYTES
    } else {
        limits::TEXT_BYTES
    };
    let bytes = at_most(limit, source, size)
        .map_err(unreadable)?
        .ok_or_else(|| too_large("it is", limit))?;
    if bytes.starts_with(&GZIP_MAGIC) {
        unpacked(&bytes)
    } else {
        Ok(bytes)
    }
}

/// Like a pipe, gzip has no size to judge it by.
fn unpacked(gzip: &[u8]) -> Result<Vec<u8>> {
    let damaged = |error| {
        InputError::new(
            format!("cannot unpack it: {error}"),
            "copy or compress the file again",
        )
    };
    at_most(limits::TEXT_BYTES, MultiGzDecoder::new(gzip), 0)
        .map_err(damaged)?
        .ok_or_else(|| too_large("unpacked, it is", limits::TEXT_BYTES))
}

/// `None` if the source has more bytes than the limit. `size` is 0 if it is not known.
fn at_most(limit: u64, source: impl Read, size: u64) -> io::Result<Option<Vec<u8>>> {
    if size > limit {
        return Ok(None);
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(size as usize)?;
    source.take(limit + 1).read_to_end(&mut bytes)?;
    Ok((bytes.len() as u64 <= limit).then_some(bytes))
}

fn too_large(subject: &str, limit: u64) -> InputError {
    InputError::new(
        format!("{subject} larger than the limit of {}", crate::Bytes(limit)),
        "split it into several files",
    )
}

/// The files of a directory that may hold documents, by name. Subdirectories are left alone.
pub(crate) fn listing(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(directory).and_then(|entries| {
        entries
            .map(|entry| Ok(entry?.path()))
            .collect::<io::Result<Vec<_>>>()
    });
    let mut paths = entries.map_err(|error| unreadable(error).in_file(directory.display()))?;
    paths.retain(|path| {
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_uppercase();
        let known = ["json", "jsonl", "jgf", "yaml", "yml", "toml", "r", ""]
            .contains(&extension(path).as_str());
        known
            && !path.is_dir()
            && !name.starts_with(['.', '#'])
            && !name.ends_with('~')
            && !["README", "LICENSE", "NOTES", "MAKEFILE"].contains(&name.as_str())
    });
    paths.sort();
    Ok(paths)
}
