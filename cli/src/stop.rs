//! The time limit and Ctrl-C.
//!
//! A search stops at its deadline with the best answer so far. Reading has no such answer, and
//! nothing has been written yet, so there the process simply exits.

use crate::{Exit, tell};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use warren_solver::Deadline;

/// How long reading may go on past the limit, so that a tiny limit still gets an answer of `unknown`.
const GRACE: Duration = Duration::from_millis(500);

static INTERRUPTED: AtomicBool = AtomicBool::new(false);
static READING: AtomicBool = AtomicBool::new(true);
static WRITING: AtomicBool = AtomicBool::new(false);

fn give_up(reason: &str) -> ! {
    tell("error", reason);
    std::process::exit(Exit::NoVerdict as i32)
}

/// Starts the clock and listens for Ctrl-C.
pub fn begin(limit: Option<Duration>) -> Deadline {
    // Without a handler, Ctrl-C just ends the process.
    let _ = ctrlc::set_handler(|| {
        if (INTERRUPTED.swap(true, SeqCst) || READING.load(SeqCst)) && !WRITING.load(SeqCst) {
            give_up("interrupted");
        }
    });
    if let Some(limit) = limit {
        let _ = std::thread::Builder::new().spawn(move || {
            std::thread::sleep(limit.saturating_add(GRACE));
            if READING.load(SeqCst) {
                give_up("the time limit came while the input was being read\n  help: raise --time-limit");
            }
        });
    }
    limit
        .map_or(Deadline::NEVER, Deadline::after)
        .or_when(&INTERRUPTED)
}

pub fn finished_reading() {
    READING.store(false, SeqCst);
}

/// Runs `write` to its end whatever happens, so that no file is left half made.
pub fn undisturbed<T>(write: impl FnOnce() -> T) -> T {
    WRITING.store(true, SeqCst);
    let result = write();
    WRITING.store(false, SeqCst);
    result
}
