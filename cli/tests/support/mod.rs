//! Running the binary as a user would, in a scratch copy of `examples/`.

use serde_json::Value;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

pub const WARREN: &str = env!("CARGO_BIN_EXE_warren");

pub fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..")
}

pub struct Folder(tempfile::TempDir);

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder
            .sh(&format!("cp -R '{}'/examples/. .", root().display()))
            .succeeds();
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path().join(name), content).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap()
    }

    /// Runs a shell script here, with `warren` on the path.
    pub fn sh(&self, script: &str) -> Ran {
        let path = format!(
            "{}:{}",
            Path::new(WARREN).parent().unwrap().display(),
            std::env::var("PATH").unwrap()
        );
        let output = Command::new("sh")
            .args(["-ec", script])
            .env("PATH", path)
            .current_dir(self.path())
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Ran {
            code: output.status.code().unwrap(),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    /// Runs `warren ARGUMENTS -o json`, which must answer yes or no.
    pub fn json(&self, arguments: &str) -> Value {
        let ran = self.sh(&format!("warren {arguments} -o json"));
        assert!(ran.code <= 1, "{arguments}: {ran:?}");
        serde_json::from_str(&ran.stdout).unwrap()
    }
}

impl Ran {
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.code, 0, "{self:?}");
        self.stdout
    }
}

/// The fenced blocks of a page, each with its language.
pub fn blocks(page: &Path) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(page).unwrap();
    text.split("```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap())
        .map(|(language, body)| (language.into(), body.into()))
        .collect()
}
