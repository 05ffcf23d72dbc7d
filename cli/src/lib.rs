//! The command line: arguments, files, and text and HTML output. It has no planning logic.

mod args;
mod commands;
mod files;
mod outputs;
mod report;
pub mod scenario;
mod stop;
mod sweep;
mod text;

use clap::Parser;
use std::io::Write;
use warren_model::Status;
use warren_solver::Error;

/// The only ways that warren exits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    Answered = 0,
    /// The job does not fit, or a check failed.
    No = 1,
    BadInput = 2,
    /// The search stopped before any verdict.
    NoVerdict = 3,
    /// A fault of warren's own.
    Fault = 4,
}

impl From<Exit> for std::process::ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

impl From<Status> for Exit {
    fn from(status: Status) -> Self {
        match status {
            Status::Optimal | Status::Feasible => Self::Answered,
            Status::Busy | Status::Never => Self::No,
            Status::Unknown => Self::NoVerdict,
        }
    }
}

impl From<&Error> for Exit {
    fn from(error: &Error) -> Self {
        match error {
            Error::Input(_) => Self::BadInput,
            Error::Unsound(_) => Self::Fault,
        }
    }
}

type Result<T> = std::result::Result<T, Error>;

/// Writes to standard error. If that is closed too, there is nobody left to tell.
fn tell(prefix: &str, message: &str) {
    let _ = writeln!(std::io::stderr(), "{prefix}: {}", text::printable(message));
}

/// Runs the command that the process was started with.
pub fn main() -> Exit {
    let arguments = match args::Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return if error.use_stderr() {
                Exit::BadInput
            } else {
                Exit::Answered
            };
        }
    };
    std::panic::set_hook(Box::new(|panic| {
        tell(
            "error",
            &format!("{panic}\n  help: this is a fault in warren; report it with these inputs"),
        )
    }));
    match std::panic::catch_unwind(|| commands::run(arguments.command)) {
        Ok(Ok(exit)) => exit,
        Ok(Err(error)) => {
            tell("error", &error.to_string());
            Exit::from(&error)
        }
        Err(_) => Exit::Fault,
    }
}
