//! The files that each command may write.

use crate::args::{Command, Replay, Solve};
use std::path::PathBuf;

/// `plan.json` comes last, so that it never stands beside an older plan's files.
const PLAN_FILES: [&str; 5] = [
    "R.json",
    "servers.yaml",
    "computes.yaml",
    "jobspec.json",
    "plan.json",
];

impl Command {
    /// The files that its flags name. `test` and `plugins` name their own.
    pub fn outputs(&self) -> Vec<PathBuf> {
        let output = match self {
            Self::Solve(args) => return args.outputs(),
            Self::Replay(args) => return args.outputs(),
            Self::Check(args) => &args.output,
            Self::Show(args) => &args.output,
            Self::Fit(args) => &args.output,
            Self::Pack(args) => &args.output,
            Self::Size(args) => &args.pack.output,
            Self::Merge(args) => &args.output,
            Self::Test(_)
            | Self::Plugins { .. }
            | Self::Schema { .. }
            | Self::Completions { .. }
            | Self::Man { .. } => {
                return Vec::new();
            }
        };
        output.report.iter().cloned().collect()
    }
}

impl Solve {
    /// The files of `--out`, each of which is written or removed.
    pub fn plan_files(&self) -> Option<[PathBuf; 5]> {
        let folder = self.out.as_ref()?;
        Some(PLAN_FILES.map(|name| folder.join(name)))
    }

    pub fn outputs(&self) -> Vec<PathBuf> {
        let named = self.write_model.iter().chain(&self.output.report).cloned();
        named
            .chain(self.plan_files().into_iter().flatten())
            .collect()
    }
}

impl Replay {
    pub fn outputs(&self) -> Vec<PathBuf> {
        let named = [&self.plans, &self.csv, &self.output.report];
        named.into_iter().flatten().cloned().collect()
    }
}
