//! Output files, each written whole or not at all.

use crate::{Result, stop};
use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;
use warren_model::InputError;

pub fn unwritable(path: &Path, error: &io::Error) -> InputError {
    InputError::new(
        format!("cannot write it: {error}"),
        "check that its folder exists, is writable and has space",
    )
    .in_file(path.display())
}

/// The folder that a file is or would be in.
pub fn folder_of(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

/// Changes to several files, made only once all of them are ready.
#[derive(Default)]
pub struct Changes<'a> {
    writes: Vec<(PathBuf, Box<dyn Read + 'a>)>,
    removals: Vec<PathBuf>,
}

impl<'a> Changes<'a> {
    pub fn write(&mut self, path: &Path, content: impl Into<Vec<u8>>) {
        self.copy(path, io::Cursor::new(content.into()));
    }

    pub fn copy(&mut self, path: &Path, content: impl Read + 'a) {
        self.writes.push((path.to_owned(), Box::new(content)));
    }

    pub fn remove(&mut self, path: &Path) {
        self.removals.push(path.to_owned());
    }

    pub fn apply(self) -> Result<()> {
        stop::undisturbed(|| {
            let mut staged = Vec::new();
            for (path, mut content) in self.writes {
                staged
                    .extend(stage(&path, &mut content).map_err(|error| unwritable(&path, &error))?);
            }
            for path in self
                .removals
                .iter()
                .filter(|path| path.symlink_metadata().is_ok())
            {
                fs::remove_file(path).map_err(|error| unwritable(path, &error))?;
            }
            for (file, path) in staged {
                file.persist(&path)
                    .map_err(|failure| unwritable(&path, &failure.error))?;
            }
            Ok(())
        })
    }
}

/// Writes content beside its place. A device or a pipe cannot be replaced, and is written at once.
fn stage(path: &Path, content: &mut dyn Read) -> io::Result<Option<(NamedTempFile, PathBuf)>> {
    if path.exists() && !path.is_file() {
        return io::copy(content, &mut File::options().write(true).open(path)?).map(|_| None);
    }
    let path = path.canonicalize().unwrap_or_else(|_| path.to_owned());
    let mut builder = tempfile::Builder::new();
    builder.permissions(
        path.metadata()
            .map_or(fs::Permissions::from_mode(0o666), |old| old.permissions()),
    );
    // Its errors would name the temporary file, which means nothing to the user.
    let mut file = builder
        .tempfile_in(folder_of(&path))
        .map_err(|error| error.kind())?;
    io::copy(content, file.as_file_mut())?;
    Ok(Some((file, path)))
}

/// Refuses an output that would replace one of these inputs, or land in one that is a directory.
pub fn protect<'a>(outputs: impl IntoIterator<Item = &'a Path>, inputs: &[&Path]) -> Result<()> {
    let inputs: Vec<PathBuf> = inputs
        .iter()
        .filter_map(|input| input.canonicalize().ok())
        .collect();
    for output in outputs.into_iter().filter(|output| output.is_file()) {
        let is_read = |path: &Path| path.canonicalize().is_ok_and(|path| inputs.contains(&path));
        let is_document = output
            .extension()
            .is_some_and(|extension| extension == "json" || extension == "yaml");
        if is_read(output) || (is_document && is_read(folder_of(output))) {
            return Err(InputError::new(
                "it is an input, and the output would replace it",
                "write to another place",
            )
            .in_file(output.display())
            .into());
        }
    }
    Ok(())
}

/// Prints a result. A reader that has gone away, as `head` does, is no error.
pub fn print(text: &str) -> Result<()> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(unwritable(Path::new("standard output"), &error).into())
        }
        _ => Ok(()),
    }
}
