//! Output files: written all together or not at all, and never over an input or each other.

use crate::{Result, stop};
use itertools::Itertools;
use std::collections::BTreeSet;
use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use tempfile::NamedTempFile;
use warren_model::InputError;
use warren_model::document::FileId;

/// Another warren holds a folder only while it renames a few files.
const LOCK_WAIT: Duration = Duration::from_secs(10);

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

/// Whether a path is a device or a pipe, which is written to and not replaced.
pub fn is_stream(path: &Path) -> bool {
    path.exists() && !path.is_file()
}

/// Where a file is or would be, with every link followed.
fn place_of(path: &Path) -> PathBuf {
    let in_real_folder = || Some(folder_of(path).canonicalize().ok()?.join(path.file_name()?));
    let place = path.canonicalize().ok().or_else(in_real_folder);
    place.unwrap_or_else(|| path.to_owned())
}

/// Changes to several files, made only once all of them are ready.
#[derive(Default)]
pub struct Changes<'a> {
    folders: Vec<PathBuf>,
    writes: Vec<(PathBuf, Box<dyn Read + 'a>)>,
    removals: Vec<PathBuf>,
}

impl<'a> Changes<'a> {
    pub fn create_folder(&mut self, path: &Path) {
        self.folders.push(path.to_owned());
    }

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
        let missing = self.folders.iter().flat_map(|folder| folder.ancestors());
        let missing = missing.filter(|folder| !folder.exists());
        let missing = missing.map(Path::to_owned).collect_vec();
        stop::undisturbed(|| {
            self.commit().inspect_err(|_| {
                // Only an empty folder can be removed this way.
                for folder in missing {
                    let _ = fs::remove_dir(folder);
                }
            })
        })
    }

    fn commit(self) -> Result<()> {
        for folder in &self.folders {
            fs::create_dir_all(folder).map_err(|error| unwritable(folder, &error))?;
        }
        let written = self.writes.iter().map(|(path, _)| path);
        protect(written.chain(&self.removals))?;
        let mut staged = Vec::new();
        for (path, mut content) in self.writes {
            staged.extend(stage(&path, &mut content).map_err(|error| unwritable(&path, &error))?);
        }
        let _locks = lock_folders(staged.iter().map(|(_, path)| path).chain(&self.removals))?;
        let present = |path: &&PathBuf| path.symlink_metadata().is_ok();
        for path in self.removals.iter().filter(present) {
            fs::remove_file(path).map_err(|error| unwritable(path, &error))?;
        }
        for (file, path) in staged {
            file.persist(&path)
                .map_err(|failure| unwritable(&path, &failure.error))?;
        }
        Ok(())
    }
}

/// Keeps other runs from mixing their files with these, until the result is dropped.
fn lock_folders<'a>(files: impl Iterator<Item = &'a PathBuf>) -> Result<Vec<File>> {
    let folders = files.map(|file| place_of(folder_of(file))).collect_vec();
    // One rename is whole by itself.
    if folders.len() < 2 {
        return Ok(Vec::new());
    }
    // Every run takes them in one order, so no two wait for each other.
    let ordered = folders.iter().sorted().dedup();
    ordered.map(|folder| lock(folder)).flatten_ok().collect()
}

/// `None` where the folder cannot be locked at all, as on Lustre without its `flock` option.
fn lock(folder: &Path) -> Result<Option<File>> {
    let Ok(file) = File::open(folder) else {
        return Ok(None);
    };
    let began = Instant::now();
    while began.elapsed() < LOCK_WAIT {
        match file.try_lock() {
            Ok(()) => return Ok(Some(file)),
            Err(TryLockError::Error(_)) => return Ok(None),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
        }
    }
    let remedy = "let that program finish, or write to another folder";
    let held = InputError::new("another program holds a lock on it", remedy);
    Err(held.in_file(folder.display()).into())
}

/// Writes content beside its place. A device or a pipe cannot be replaced, and is written at once.
fn stage(path: &Path, content: &mut dyn Read) -> io::Result<Option<(NamedTempFile, PathBuf)>> {
    if is_stream(path) {
        return io::copy(content, &mut File::options().write(true).open(path)?).map(|_| None);
    }
    let path = place_of(path);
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

/// Refuses an output that would replace a file that has been read, or another output.
///
/// [`Changes`] does so too. A command calls it sooner only to spare the user a long run.
pub fn protect<'a>(outputs: impl IntoIterator<Item = &'a PathBuf>) -> Result<()> {
    let printed_to = ["/dev/stdout", "/dev/stderr"].map(|stream| FileId::of(stream.as_ref()));
    let mut places = BTreeSet::new();
    for output in outputs.into_iter().filter(|output| !is_stream(output)) {
        let file = FileId::of(output);
        let problem = if file.is_some_and(FileId::was_read) {
            "it is an input, and the output would replace it"
        } else if file.is_some() && printed_to.contains(&file) {
            "what warren prints goes there too, and would be lost"
        } else if !places.insert(place_of(output)) {
            "two outputs go there, and one would replace the other"
        } else {
            continue;
        };
        let error = InputError::new(problem, "write to another place");
        return Err(error.in_file(output.display()).into());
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
